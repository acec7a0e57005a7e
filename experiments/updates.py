"""Does a context that gets its data in ten updates, in file order, do as well as one that gets it at once?"""

import copy

import numpy as np
from jsonargparse import auto_cli

from tddi import TDDI
from tddi.io.layout import Columns
from tddi.studies.natural.evaluation import Trial
from tddi.studies.reading import read_benchmark


def updates(data: str, parts: int = 10, domains: int | None = None) -> None:
    """Print routing error and task accuracy both ways, under one pretraining.

    Args:
        data: What `tddi experiment --shift natural` reads, with a target.
        parts: The number of updates.
        domains: Use only the first few domains.
    """
    split = read_benchmark(data, Columns())
    trains = [split.train.select(rows) for rows in split.by_domain(split.train)[:domains]]
    test = split.test.select(np.concatenate(split.by_domain(split.test)[:domains]))
    split = type(split)(split.name, split.train.select(np.concatenate(split.by_domain(split.train)[:domains])), test)
    pretrained = TDDI().pretrain(trains[0].inputs, trains[0].targets)
    for count in (1, parts):
        model = copy.copy(pretrained)
        for name, train in zip(split.names, trains, strict=True):
            for part in map(train.select, np.array_split(np.arange(len(train)), count)):
                model.learn(part.inputs, part.targets, domain=name)
        trial = Trial(model, np.eye(len(trains)), split, test)
        error, accuracy = np.mean(trial.choices != trial.truth), trial.task()["accuracy_routed"]
        print(f"{split.name}, {count} a context: routing error {error:.2%}, accuracy {accuracy:.2%}", flush=True)


if __name__ == "__main__":
    auto_cli(updates)
