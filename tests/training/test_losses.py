import numpy as np
import pytest
import torch
from torch.nn import functional

from tddi.statistics.counts import Counts
from tddi.training.losses import cross_entropy, sampled_cross_entropy
from tddi.training.optimizer import RotatedAdam


def random(*shapes):
    generator = torch.Generator().manual_seed(0)
    return [torch.randn(shape, generator=generator, requires_grad=True) for shape in shapes]


def test_cross_entropy_and_its_gradients_match_torch():
    tensors = random((9, 4), (5, 4), (5,))
    answers = np.arange(9) % 5
    loss, partition = cross_entropy(*tensors, answers)
    logits = functional.linear(*tensors)
    ours = loss + partition.square().sum()
    theirs = functional.cross_entropy(logits, torch.tensor(answers)) + logits.logsumexp(1).square().sum()
    torch.testing.assert_close(ours, theirs)
    torch.testing.assert_close(torch.autograd.grad(ours, tensors), torch.autograd.grad(theirs, tensors))


def test_the_sampled_softmax_estimates_the_entropy_of_a_long_tail():
    shares = 1 / np.arange(1, 3001)
    shares /= shares.sum()
    labels = np.random.default_rng(0).choice(3000, size=2000, p=shares)
    bias = torch.tensor(np.log(shares), dtype=torch.float32)
    loss = sampled_cross_entropy(torch.zeros(2000, 1), torch.zeros(3000, 1), bias, labels, shares)
    # A label's own weight is raised with its rivals'; the partition must still come to one.
    inclusion = 1 - (1 - shares[labels]) ** 2000
    assert loss.item() == pytest.approx(-np.log(shares[labels] / inclusion).mean(), abs=0.02)


def test_least_squares_matches_a_solver():
    (prototypes,) = random((3, 2))
    pairs = np.array([[0, 0, 3], [0, 2, 1], [1, 1, 1], [2, 2, 1], [3, 7, 5]])
    embedding = Counts(np.arange(4), pairs).least_squares(prototypes.detach())
    tokens, labels = np.repeat(pairs[:4, :2], pairs[:4, 2], axis=0).T
    solution = np.linalg.lstsq(np.eye(3)[tokens], prototypes.detach().numpy()[labels])[0]
    seen_once = solution[1:].mean(0)
    np.testing.assert_allclose(embedding, [*solution, seen_once, seen_once], rtol=1e-5)


def minimise(make_step, steps):
    mixing, goal = (tensor.detach() for tensor in random((12, 12), (12, 12)))
    inputs = mixing * torch.logspace(0, -2, 12) @ torch.linalg.qr(goal).Q
    weight = torch.zeros(12, 12, requires_grad=True)
    step = make_step(weight)
    for _ in range(steps):
        weight.grad = None
        (inputs @ (weight - goal).T).square().sum().backward()
        step()
    return weight.detach(), (weight - goal).norm().item()


def rotated_adam(hidden):
    return lambda weight: RotatedAdam([weight], 0.05, hidden).step


def test_without_rotation_the_optimizer_is_adam():
    theirs, _ = minimise(lambda weight: torch.optim.Adam([weight], 0.05, betas=(0.8, 0.99)).step, 20)
    torch.testing.assert_close(minimise(rotated_adam(False), 20)[0], theirs)


def test_a_hidden_matrix_too_wide_to_rotate_follows_adamw(monkeypatch):
    monkeypatch.setattr("tddi.training.optimizer._LARGEST_ROTATION", 11)
    theirs, _ = minimise(lambda weight: torch.optim.AdamW([weight], 0.05, (0.8, 0.99), weight_decay=0.1).step, 20)
    torch.testing.assert_close(minimise(rotated_adam(True), 20)[0], theirs)


def test_rotation_solves_correlated_inputs_sooner():
    assert minimise(rotated_adam(True), 150)[1] < minimise(rotated_adam(False), 150)[1] / 2
