"""Small seeded tasks, and models trained on them once."""

import copy
import gc

import numpy as np
import pytest
import torch

from tddi import TDDI, Training

# The networks are tiny, and threads that wait for each other crawl on a busy machine.
torch.set_num_threads(1)

# The libraries make a million objects that stay, and the collector would walk them again and again.
gc.set_threshold(200_000)

# Importing it replaces the device for the whole process.
collect_ignore = ["pretend_gpu.py"]

VOCABULARY = 40
QUICK = Training(pretrain_steps=120, learn_steps=60, center_units=48, action_units=64)


class Language:
    """A Markov chain with two successors an id. Every id is as frequent, so only order tells domains apart."""

    def __init__(self):
        rng = np.random.default_rng(0)
        self.successors = np.stack([rng.permutation(VOCABULARY) for _ in range(2)], axis=1)

    def sample(self, count, domain=None, seed=0, length=12):
        """Inputs, permuted by the name of a domain, and the unpermuted ids as targets."""
        rng = np.random.default_rng([seed, *(domain or "").encode()])
        targets = [rng.integers(VOCABULARY, size=count)]
        while len(targets) < length:
            targets.append(self.successors[targets[-1], rng.integers(2, size=count)])
        targets = np.stack(targets, axis=1)
        ids = np.random.default_rng(list(domain.encode())).permutation(VOCABULARY) if domain else None
        return (targets if ids is None else ids[targets]), targets


@pytest.fixture(scope="session")
def language():
    return Language()


@pytest.fixture(scope="session")
def quick():
    return QUICK


@pytest.fixture(scope="session")
def train_cloze(language):
    def train(domains="abc", **options):
        model = TDDI(**{"width": 16, "mask_current": True, "training": QUICK, **options})
        model.pretrain(*language.sample(1500))
        for domain in domains:
            model.learn(*language.sample(200, domain), domain=domain)
        return model

    return train


@pytest.fixture(scope="session")
def trained(train_cloze):
    return {preset: train_cloze(preset=preset) for preset in ("default", "paper")}


@pytest.fixture
def model(trained):
    """A default cloze model with contexts a, b and c, free to change."""
    return copy.copy(trained["default"])


@pytest.fixture(params=["default", "paper"])
def each_preset(trained, request):
    return copy.copy(trained[request.param])
