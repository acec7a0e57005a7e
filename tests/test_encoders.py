import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, processors
from torch import nn
from transformers import BertConfig, BertModel, PreTrainedTokenizerFast
from transformers.utils import logging

from tddi import HuggingFaceEncoder
from tddi.encoders import as_encoder, encode

PIECES = ["[UNK]", "[CLS]", "[SEP]", "the", "cat", "dog", "run", "##s", "##ning", "."]


@pytest.fixture(scope="module")
def bert(tmp_path_factory):
    """A random BERT that reads 8 tokens at most, and its folder."""
    folder = tmp_path_factory.mktemp("bert")
    pieces = Tokenizer(models.WordPiece({piece: number for number, piece in enumerate(PIECES)}, unk_token="[UNK]"))
    pieces.normalizer, pieces.pre_tokenizer = normalizers.BertNormalizer(), pre_tokenizers.BertPreTokenizer()
    pieces.post_processor = processors.BertProcessing(("[SEP]", 2), ("[CLS]", 1))
    PreTrainedTokenizerFast(tokenizer_object=pieces).save_pretrained(folder)
    torch.manual_seed(0)
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2}
    model = BertModel(BertConfig(vocab_size=len(PIECES), max_position_embeddings=8, initializer_range=0.5, **sizes))
    model.eval().save_pretrained(folder)

    def states(text):
        ids = [PIECES.index(piece) for piece in f"[CLS] {text} [SEP]".split()]
        return model(torch.tensor([ids])).last_hidden_state[0].detach().numpy()

    return str(folder), states


def test_a_word_is_the_mean_of_its_pieces(bert):
    folder, states = bert
    pieces = states("the cat ##s run .")
    expected = np.stack([pieces[1], pieces[2:4].mean(0), pieces[4], pieces[5]])
    for vectors in encode(as_encoder(folder), ["The cats run.", ["the", "cats", "run", "."]]):
        np.testing.assert_allclose(vectors, expected, atol=1e-5)


def test_words_without_pieces_keep_their_place(bert):
    folder, states = bert
    vectors, nothing, blank = encode(as_encoder(folder), [["", "cat", "\u200b", "the dog", " "], [], " "])
    pieces, zeros = states("cat the dog"), np.zeros(8)
    np.testing.assert_allclose(vectors, [zeros, pieces[1], zeros, pieces[2:4].mean(0), zeros], atol=1e-5)
    assert nothing.shape == blank.shape == (0, 8)


def test_a_long_text_is_encoded_in_parts(bert):
    folder, states = bert
    [vectors] = encode(as_encoder(folder), ["the cat the dog the running cat the dog the cat the dog ."])
    first, second, third = states("the cat the dog the run"), states("##ning cat the dog the cat"), states("the dog .")
    expected = [*first[1:6], (first[6] + second[1]) / 2, *second[2:7], *third[1:4]]
    np.testing.assert_allclose(vectors, expected, atol=1e-5)


def test_pooling_averages_every_token(bert):
    folder, states = bert
    for vectors in encode(HuggingFaceEncoder(folder, pooled=True), ["dogs run", ["dogs", "run"]]):
        np.testing.assert_allclose(vectors, states("dog ##s run").mean(0, keepdims=True), atol=1e-5)


@pytest.mark.parametrize("pooled", [False, True])
def test_padding_changes_nothing(bert, pooled):
    encoder, rng = HuggingFaceEncoder(bert[0], pooled=pooled), np.random.default_rng(0)
    texts = [" ".join(rng.choice(["the", "cats", "running", "."], rng.integers(1, 12))) for _ in range(20)]
    for text, vectors in zip(texts, encode(encoder, texts), strict=True):
        np.testing.assert_allclose(vectors, encoder(text), atol=1e-5)


def test_a_text_encoder_names_the_row_that_holds_ids(bert):
    with pytest.raises(ValueError, match=r"inputs\[2\].*not numbers"):
        encode(as_encoder(bert[0]), ["the cat", "", [3, 4]])


def test_loading_is_quiet_and_leaves_the_users_bars_on(bert, capfd):
    capfd.readouterr()
    as_encoder(Path(bert[0]))
    assert capfd.readouterr() == ("", "")
    assert logging.is_progress_bar_enabled()


def test_a_model_that_lacks_weights_is_refused(bert, tmp_path):
    shutil.copytree(bert[0], tmp_path, dirs_exist_ok=True)
    BertConfig.from_pretrained(tmp_path, num_hidden_layers=2).save_pretrained(tmp_path)
    with pytest.raises(ValueError, match=r"lacks weights such as encoder\.layer\.1"):
        as_encoder(tmp_path)


def test_a_folder_without_a_model_is_named(tmp_path):
    with pytest.raises(ValueError, match=f"^cannot load the encoder '{tmp_path}'.*$"):
        as_encoder(tmp_path)


def test_a_text_in_which_the_encoder_finds_nothing_has_no_steps():
    blank, words = encode(lambda text: [[len(word), 1] for word in text.split()], [" ", "to be"])
    assert (blank.shape, words.tolist()) == ((0, 2), [[2, 1], [2, 1]])


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "transformers", None)
    with pytest.raises(ImportError, match=r"tddi\[hf\]"):
        as_encoder("any/name")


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
