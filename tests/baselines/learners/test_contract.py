import numpy as np
import pytest
import torch

from tddi.baselines.learners.catalogue import DEFAULT, find
from tddi.baselines.learners.method import Method
from tddi.devices import seeded

ON_RECIPES = ("lookup", "closed_form")
WITHOUT_A_TASK = ("l2p", "multihead", "cwr", "cwr_plus", "ar1", "expert_gate")
NAMES = [name for name in DEFAULT if name not in ON_RECIPES]


def small(name):
    return {"units": 64} if name == "ranpac" else {}


@pytest.mark.parametrize(
    ("name", "kind"),
    [(name, kind) for name in NAMES for kind in ("text", "signals") if (name, kind) != ("l2p", "signals")],
)
def test_it_learns_is_seeded_and_takes_nothing_from_a_test(name, kind, toy, request):
    settings = {"model": request.getfixturevalue("transformer")} if name == "l2p" else small(name)
    setup, test = toy.setup(kind, steps=12), toy.lesson(0, kind, seed=1)
    chance = np.bincount(test.labels).max() / len(test.labels)
    first, task = (0, 1) if find(name).needs_task else (None, None)
    # Inputs that no label follows from show the least difference between two models.
    probe = toy.lesson(2, kind).inputs if kind == "text" else test.inputs.holding(test.inputs.values % 0.3)
    answers = []
    for examined in (False, True):
        with seeded(torch.device("cpu"), setup.seed):  # as a comparison does
            method = find(name)(setup, **settings)
            method.learn(toy.lesson(0, kind))
            if examined and not method.offline:
                assert np.mean(method.predict(test.inputs, first) == test.labels) > chance + 0.15
                method.predict(probe, first)
            method.learn(toy.lesson(1, kind))
            answers.append(method.predict(probe, task))
    assert answers[0].tolist() == answers[1].tolist()
    # A sequence's answer owes nothing to its neighbours, bar the rounding of another batch size.
    rows = np.arange(len(probe))[::-2]
    expected = answers[0][rows if setup.per_sequence else probe.steps_of(rows)]
    assert np.mean(method.predict(probe.select(rows), task) == expected) > 0.9
    stores = name in ("joint", "window", "replay", "derpp", "gem", "agem", "neighbours", "ewc+replay")
    assert (method.parameters() > 0, method.stored_bytes() > 0) == (True, stores)


@pytest.mark.parametrize("name", [name for name in NAMES if name not in WITHOUT_A_TASK or find(name).needs_task])
def test_a_method_that_is_told_the_task_answers_with_its_classes_only(name, toy):
    # One step leaves the heads almost at random.
    setup = toy.setup("signals", task_given=name != "multihead", steps=1)
    method = toy.taught(find(name)(setup, **small(name)))
    for task in (0, 1):
        answers = method.predict(toy.lesson(1 - task, "signals", seed=1).inputs, task)
        assert set(answers.tolist()) <= {2 * task, 2 * task + 1}


def test_a_method_that_does_not_count_its_parameters_claims_no_number(toy):
    assert Method.parameters(find("finetune")(toy.setup())) is None


def test_another_seed_gives_other_weights(toy):
    first, second = (toy.taught(find("finetune")(toy.setup(seed=seed, steps=2))) for seed in (0, 1))
    assert not torch.equal(first.weights, second.weights)
