from types import SimpleNamespace

import datasets
import numpy as np
import pytest
import torch
from PIL import Image
from sklearn.datasets import load_digits

import tddi
from tddi.studies.named import named_rows


def of_stage(rows, name):
    return rows.select(row for row, domain in enumerate(rows.domains) if domain == name)


@pytest.mark.parametrize("data", [None, "digits", "split-digits.csv", ["split-digits"], np.zeros((2, 2))])
def test_other_data_is_not_a_named_benchmark(data):
    assert named_rows(data, 0) is None


def test_split_digits_shares_out_every_image_once_whatever_the_seed():
    named, digits = named_rows("split-digits", 0), load_digits()
    found = [
        (label, *(16 * image).ravel())
        for rows in (named.train, named.test)
        for image, label in zip(rows.inputs, rows.targets, strict=True)
    ]
    assert sorted(found) == sorted(map(tuple, np.column_stack([digits.target, digits.data])))
    assert named.by_class
    assert list(dict.fromkeys(named.train.domains)) == ["0, 1", "2, 3", "4, 5", "6, 7", "8, 9"]
    assert set(of_stage(named.test, "4, 5").targets) == {4, 5}
    assert np.abs(np.bincount(named.test.targets) - np.bincount(digits.target) / 4).max() < 1
    assert np.array_equal(named.test.inputs, named_rows("split-digits", 1).test.inputs)


def test_mnist_is_permuted_alike_in_training_and_test_and_anew_for_each_stage_and_seed(monkeypatch):
    images = np.random.default_rng(0).integers(256, size=(10, 28, 28), dtype=np.uint8)

    def load_dataset(name, config, split):
        assert name.endswith("ylecun/mnist")
        count = {"train": 10, "test": 4}[split]
        columns = {"image": list(map(Image.fromarray, images[:count])), "label": list(range(count))}
        return datasets.Dataset.from_dict(columns).cast_column("image", datasets.Image())

    monkeypatch.setattr(datasets, "load_dataset", load_dataset)
    named = named_rows("permuted-mnist", 0)
    stages = [np.array(of_stage(named.train, f"permutation {number}").inputs) for number in range(1, 6)]
    assert not named.by_class
    assert named.train.targets == list(range(10)) * 5
    assert len({stage.tobytes() for stage in stages}) == 5
    for number, stage in enumerate(stages, 1):
        assert (stage.shape, stage.dtype) == ((10, 28, 28), np.float32)
        pixels = np.round(255 * stage).reshape(10, -1).T
        assert sorted(map(tuple, pixels)) == sorted(map(tuple, images.reshape(10, -1).T))
        assert np.array_equal(of_stage(named.test, f"permutation {number}").inputs, stage[:4])
    assert np.array_equal(named.train.inputs, named_rows("permuted-mnist", 0).train.inputs)
    assert not np.array_equal(named.train.inputs, named_rows("permuted-mnist", 1).train.inputs)
    assert np.allclose(named_rows("split-mnist", 0).train.inputs, images / 255)


def benchmark(train, test, example=(0.5, 1.5)):
    """The labels of each experience. As in Avalanche, an item is an input, a label and a task."""

    def experience(labels):
        items = [(example, torch.tensor(label), 0) for label in labels]
        return SimpleNamespace(dataset=SimpleNamespace(eval=lambda: items))

    return SimpleNamespace(train_stream=map(experience, train), test_stream=map(experience, test))


def test_experiences_are_stages_and_one_test_is_shared_out_by_class():
    named = named_rows(benchmark([[3, 1], [0, 2]], [[0, 1, 2, 3]]), 0)
    assert named.by_class
    assert of_stage(named.train, "experience 0").targets == [3, 1]
    assert of_stage(named.test, "experience 0").targets == [1, 3]
    named = named_rows(benchmark([[0, 1], [0, 1]], [[1], [1, 0]]), 0)
    assert not named.by_class
    assert of_stage(named.test, "experience 1").targets == [1, 0]


@pytest.mark.parametrize(
    ("example", "sequence"),
    [
        (torch.arange(8.0).reshape(2, 2, 2), [[0, 4, 1, 5], [2, 6, 3, 7]]),
        (Image.fromarray(np.arange(6, dtype=np.uint8).reshape(2, 1, 3)), [[0, 1, 2], [3, 4, 5]]),
        (torch.ones(3, 1), [[1], [1], [1]]),
        (torch.tensor([0.5, 1.5]), [[0.5, 1.5]]),
        (torch.tensor([7, 9]), [7, 9]),
    ],
)
def test_an_example_becomes_a_sequence(example, sequence):
    assert np.array_equal(named_rows(benchmark([[0], [1]], [[0], [1]], example), 0).train.inputs[0], sequence)


@pytest.mark.parametrize(
    ("train", "test", "cause"),
    [
        ([[0, 1], [0, 1]], [[0, 1]], "2 training and 1 test"),
        ([[0, 1]], [[0, 1]], "at least 2 stages"),
        ([[0], [1]], [[0, 1, 2]], "tests the class 2"),
        ([[0], []], [[0]], "experience 1"),
        ([[0.5], [1]], [[1]], "one class each"),
        ([[[0, 1]], [1]], [[1]], "one class each"),
    ],
)
def test_a_benchmark_that_cannot_be_studied_is_refused(train, test, cause):
    with pytest.raises(ValueError, match=cause):
        named_rows(benchmark(train, test), 0)


def test_an_experiment_takes_colour_images_without_asking_about_their_layout():
    def experience(label):
        images = torch.rand(12, 3, 8, 8, generator=torch.Generator().manual_seed(label)).cumsum(3) + 9 * label
        return SimpleNamespace(dataset=SimpleNamespace(eval=lambda: [(image, label, 0) for image in images]))

    stages = [experience(0), experience(1)]
    options = {"rivals": False, "controls": False, "width": 4, "training": {"pretrain_steps": 2, "learn_steps": 2}}
    results = tddi.experiment(SimpleNamespace(train_stream=stages, test_stream=stages), **options)
    assert results["data"]["test_sequences"] == [12, 12]
