import numpy as np
import pytest
import torch
from torch import nn

from tddi.encoders import as_encoder, check_identity, encode, identity


def test_a_text_in_which_the_encoder_finds_nothing_has_no_steps():
    blank, words = encode(lambda text: [[len(word), 1] for word in text.split()], [" ", "to be"])
    assert (blank.shape, words.tolist()) == ((0, 2), [[2, 1], [2, 1]])


def test_a_module_runs_in_evaluation_mode_and_gets_its_modes_back():
    module = nn.Sequential(nn.Embedding(5, 3), nn.Dropout(0.9), nn.Identity().eval())
    rows = [[1, 2], np.array([4], np.uint8), torch.tensor([0, 3], dtype=torch.int32), []]
    for ids, vectors in zip([[1, 2], [4], [0, 3], []], encode(module, rows), strict=True):
        np.testing.assert_array_equal(vectors, module[0].weight.detach()[ids])
    with pytest.raises(ValueError, match=r"inputs\[1\].*out of range"):
        encode(module, [[1], [5]])
    assert [part.training for part in module.modules()] == [True, True, True, False]


def test_floats_arrive_as_a_float32_copy_and_autocast_is_ignored():
    row, linear = torch.randn(4, 3, generator=torch.Generator().manual_seed(0)), nn.Linear(3, 2)
    before = row.clone()
    with torch.autocast("cpu"):
        results = encode(nn.Sequential(nn.ReLU(inplace=True), linear), [row, row.double().numpy(), row.tolist()])
    np.testing.assert_allclose(results, [linear(before.relu()).detach()] * 3, atol=1e-6)
    assert torch.equal(row, before)


@pytest.mark.parametrize(
    ("second", "cause"),
    [([np.nan, 0], "NaN"), ([1, 2, 3], "3 features"), (np.zeros((1, 1, 2)), r"shape \[1, 1, 2\]"), ({}, "dict")],
)
def test_a_bad_result_names_its_row(second, cause):
    with pytest.raises(ValueError, match=rf"inputs\[1\].*{cause}"):
        encode({"a": [0, 1], "b": second}.get, ["a", "b"])


@pytest.mark.parametrize("value", [3, nn.Identity])
def test_what_cannot_encode_is_refused(value):
    with pytest.raises(TypeError, match="encoder must be"):
        as_encoder(value)


def test_a_function_is_known_by_its_numbers_up_to_rounding():
    def sparse(text):
        return np.eye(1000)[len(text)] / 3

    record = identity(sparse)
    check_identity(record, lambda text: torch.tensor(sparse(text)).bfloat16())
    for other in (
        lambda text: sparse(text + " "),
        lambda text: 1.1 * sparse(text),
        lambda text: [1.0],
        nn.Linear(2, 2),
    ):
        with pytest.raises(ValueError, match=r"'sparse', but was given '(<lambda>|Linear)'"):
            check_identity(record, other)


def test_an_identity_that_was_saved_earlier_still_holds():
    sentence = "The quick brown fox doesn't jump over 12 lazy dogs, does it?"
    probe = np.random.RandomState(0).standard_normal(16).tolist()
    record = {"kind": None, "name": "one", "pooling": None, "shape": [1, 1], "probe": probe}
    check_identity(record, lambda text: [float(text == sentence)])


def test_an_encoder_of_numbers_or_a_random_one_has_no_identity():
    rng = np.random.default_rng(0)
    assert identity(nn.Embedding(5, 3)) is None
    assert identity(lambda text: rng.normal(size=4)) is None
