"""What a sweep's workers do. Everything travels by value, so they need no shared disk."""

from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

import torch

from tddi.model import TDDI
from tddi.studies.benchmark import make_benchmark
from tddi.studies.cells import code_digest
from tddi.studies.corpus import Corpus
from tddi.studies.recipe_study import Clock, Results, new_model, own_parts, pretrain, run
from tddi.studies.settings import ExperimentSettings


@dataclass(frozen=True)
class Pretrained:
    """The files of a saved model that has no context yet, and how long it took."""

    files: dict[str, bytes]
    seconds: float


def pretraining_of(cell: ExperimentSettings) -> ExperimentSettings:
    """The same for all cells that can share one pretraining."""
    return replace(cell, shift="permuted", domains=2, contexts=None, interleave=False)


def pretrain_task(corpus: Corpus, cell: ExperimentSettings, device: str, code: str) -> Pretrained:
    prepare_worker(code)
    model, clock = new_model(cell, device=device), Clock()
    pretrain(model, make_benchmark(corpus, cell), clock)
    with TemporaryDirectory() as folder:
        model.save(folder)
        return Pretrained({path.name: path.read_bytes() for path in Path(folder).iterdir()}, clock.seconds["pretrain"])


def cell_task(corpus: Corpus, cell: ExperimentSettings, device: str, code: str, pretrained: Pretrained) -> Results:
    prepare_worker(code)
    with TemporaryDirectory() as folder:
        for name, content in pretrained.files.items():
            (Path(folder) / name).write_bytes(content)
        model = TDDI.load(folder, device=device, **own_parts(cell))
    return run(model, corpus, make_benchmark(corpus, cell), cell, Clock(pretrain=pretrained.seconds), shares=[1.0])


def prepare_worker(code: str) -> None:
    if code != code_digest():
        raise RuntimeError("the worker has another version of tddi than the client")
    # Workers then never compete for cores, and their number does not change a result.
    torch.set_num_threads(1)
