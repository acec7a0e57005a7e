import numpy as np
import pytest
import torch

from tddi.baselines.learners.catalogue import find
from tddi.baselines.learners.loop import Convergence


def schedule(margin, most_steps=3000):
    """The rates, where `margin(step)` is how far each held-out example's label leads the other."""
    rates = []

    def check():
        margins = torch.as_tensor(margin(len(rates)), dtype=torch.float32).reshape(-1)
        return torch.column_stack([margins, 0 * margins]), torch.zeros(len(margins), dtype=torch.int64)

    for rate in Convergence(torch.nn.Identity(), check, most_steps=most_steps):
        rates.append(rate)
    return np.array(rates)


@pytest.mark.parametrize("last", [0, 100, 700])
@pytest.mark.parametrize("improving", ["accuracy", "loss"])
def test_the_rate_holds_until_the_last_improvement_and_then_falls_to_nothing(improving, last):
    def margin(step):
        progress = min(step, last) / 700
        return 0.1 + 3 * progress if improving == "loss" else 1e-3 * np.sign(progress - np.linspace(0, 1, 1000))

    rates = schedule(margin)
    assert (rates[9 : max(last, 50)] == 1).all()
    assert len(rates) <= 100 + 2.5 * last
    assert (np.diff(rates[9:]) <= 0).all()
    assert rates[-1] < 0.05


def test_endless_improvement_ends_at_the_cap():
    assert 290 <= len(schedule(lambda step: np.sign(step - np.arange(1000.0)), most_steps=300)) <= 300


def test_held_out_examples_are_trained_on_only_once_the_rate_falls(toy):
    lesson, dealt = toy.lesson(0, count=10), []
    lesson.inputs.values[:] = np.arange(lesson.inputs.size)
    method = find("finetune")(toy.setup(steps=None, ids=lesson.inputs.size))
    backward = method.backward
    method.backward = lambda batch: (dealt.append(batch.windows[:, 3, 0].numpy()), backward(batch))
    method.learn(lesson)
    assert len(np.unique(dealt[: 2 * len(dealt) // 3])) == lesson.inputs.size - lesson.inputs.size // 10
    assert len(np.unique(dealt[-5:])) == lesson.inputs.size


@pytest.mark.parametrize(("name", "count"), [("replay", 40), ("joint", 2)])
def test_without_a_number_of_steps_both_stages_are_learned_however_few_the_examples(name, count, toy):
    method = find(name)(toy.setup(steps=None))
    lessons = [toy.lesson(stage, count=count) for stage in (0, 1)]
    for lesson in lessons:
        method.learn(lesson)
    assert min(np.mean(method.predict(lesson.inputs, None) == lesson.labels) for lesson in lessons) > 0.85
