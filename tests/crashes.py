"""Kill writers of a model at random moments: python tests/crashes.py FOLDER KILLS. Prints what each left behind."""

import json
import os
import random
import resource
import signal
import sys
import time
from collections import Counter
from itertools import cycle
from pathlib import Path

import torch

import tddi
from tddi.cli import main


def in_a_child(work):
    if child := os.fork():
        return child
    try:
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        work()
    finally:
        os._exit(0)


def killed(work, seconds):
    child = in_a_child(work)
    time.sleep(random.uniform(0, seconds))
    os.kill(child, signal.SIGKILL)
    os.waitpid(child, 0)


def crash(folder, kills):
    model, data = folder / "model", folder / "data.csv"
    data.write_text("text,domain\nle chat dort,fr\nun chien court,fr\n")
    old = tddi.DomainRouter(width=4, training=tddi.Training(pretrain_steps=2, learn_steps=2))
    old.learn(["the cat sleeps", "a dog runs"], domain="en").save(model)

    def learn():
        main(["learn", str(model), str(data)])

    def save():
        for version in cycle([new, old]):
            version.save(model, overwrite=True)

    def learn_on_a_full_disk():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (random.randrange(20_000),) * 2)
        learn()

    start = time.perf_counter()
    os.waitpid(in_a_child(learn), 0)
    new, seconds = tddi.load(model), time.perf_counter() - start
    accidents = {
        "save": lambda: killed(save, 0.05),
        "learn": lambda: killed(learn, 1.2 * seconds),
        "full disk": lambda: os.waitpid(in_a_child(learn_on_a_full_disk), 0),
    }
    found = {name: Counter() for name in accidents}
    for name, accident in accidents.items():
        for _ in range(kills):
            old.save(model, overwrite=True)
            accident()
            found[name][" ".join(tddi.load(model).route(["the cat", "le chat"]).domains)] += 1
    return found


if __name__ == "__main__":
    torch.set_num_threads(1)
    print(json.dumps(crash(Path(sys.argv[1]), int(sys.argv[2]))))
