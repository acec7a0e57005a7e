import copy
import json
import logging as logs
import pickle
import shutil
import socket
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import torch
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer.modules import Dense, Normalize, Pooling, StaticEmbedding, Transformer
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, processors
from transformers import (
    BertConfig,
    BertModel,
    ByT5Tokenizer,
    PreTrainedTokenizerFast,
    RobertaConfig,
    RobertaModel,
    T5Config,
    T5Model,
    XLNetConfig,
    XLNetModel,
)
from transformers.utils import logging

from tddi import DomainRouter, HuggingFaceEncoder, load
from tddi.encoders import SentenceEncoder, as_encoder, check_identity, encode, identity

PIECES = ["[UNK]", "[CLS]", "[SEP]", "the", "cat", "dog", "run", "##s", "##ning", "."]
SIZES = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2}


def word_pieces():
    pieces = Tokenizer(models.WordPiece({piece: number for number, piece in enumerate(PIECES)}, unk_token="[UNK]"))
    pieces.normalizer, pieces.pre_tokenizer = normalizers.BertNormalizer(), pre_tokenizers.BertPreTokenizer()
    pieces.post_processor = processors.BertProcessing(("[SEP]", 2), ("[CLS]", 1))
    return PreTrainedTokenizerFast(tokenizer_object=pieces)


def saved(folder, architecture, config, tokenizer=None, seed=0):
    """A random model, saved in the folder with its tokenizer."""
    torch.manual_seed(seed)
    model = architecture(config).eval().requires_grad_(False)
    model.save_pretrained(folder)
    (tokenizer or word_pieces()).save_pretrained(folder)
    return model


@pytest.fixture(scope="module")
def bert(tmp_path_factory):
    """A random BERT that reads 8 tokens at most, and its folder."""
    folder = tmp_path_factory.mktemp("bert")
    config = BertConfig(vocab_size=len(PIECES), max_position_embeddings=8, initializer_range=0.5, **SIZES)
    model = saved(folder, BertModel, config)

    def states(text):
        ids = [PIECES.index(piece) for piece in f"[CLS] {text} [SEP]".split()]
        return model(torch.tensor([ids])).last_hidden_state[0].detach().numpy()

    return str(folder), states


def test_a_word_is_the_mean_of_its_pieces(bert):
    folder, states = bert
    pieces = states("the cat ##s run .")
    expected = np.stack([pieces[1], pieces[2:4].mean(0), pieces[4], pieces[5]])
    for vectors in encode(HuggingFaceEncoder(folder), ["The cats run.", ["the", "cats", "run", "."]]):
        np.testing.assert_allclose(vectors, expected, atol=1e-5)


def test_words_without_pieces_keep_their_place(bert):
    folder, states = bert
    vectors, nothing, blank = encode(HuggingFaceEncoder(folder), [["", "cat", "\u200b", "the dog", " "], [], " "])
    pieces, zeros = states("cat the dog"), np.zeros(8)
    np.testing.assert_allclose(vectors, [zeros, pieces[1], zeros, pieces[2:4].mean(0), zeros], atol=1e-5)
    assert nothing.shape == blank.shape == (0, 8)


def test_a_long_text_is_encoded_in_parts(bert):
    folder, states = bert
    [vectors] = encode(HuggingFaceEncoder(folder), ["the cat the dog the running cat the dog the cat the dog ."])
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


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "transformers", None)
    with pytest.raises(ImportError, match=r"tddi\[hf\]"):
        as_encoder("any/name", words=True)


def byte_states(model, text):
    return model.encoder(torch.tensor([[byte + 3 for byte in text.encode()] + [1]])).last_hidden_state[0].numpy()


def test_roberta_with_no_declared_length_reads_two_tokens_fewer_than_it_has_positions(tmp_path):
    model = saved(
        tmp_path, RobertaModel, RobertaConfig(vocab_size=10, max_position_embeddings=8, pad_token_id=1, **SIZES)
    )
    [vectors] = encode(HuggingFaceEncoder(tmp_path), ["the cat the dog run the cat"])
    parts = [[1, 3, 4, 3, 5, 2], [1, 6, 3, 4, 2]]
    expected = [model(torch.tensor([ids])).last_hidden_state[0, 1:-1] for ids in parts]
    np.testing.assert_allclose(vectors, torch.cat(expected), atol=1e-5)


def test_xlnet_which_has_no_length_limit_reads_512_tokens_at_once(tmp_path):
    model = saved(tmp_path, XLNetModel, XLNetConfig(vocab_size=10, d_model=8, n_layer=1, n_head=2, d_inner=8))
    long, short = encode(HuggingFaceEncoder(tmp_path), ["cat " * 510 + "the dog", "dog"])
    for vectors, ids in [(long[:510], [4] * 510), (long[510:], [3, 5]), (short, [5])]:
        np.testing.assert_allclose(vectors, model(torch.tensor([[1, *ids, 2]])).last_hidden_state[0, 1:-1], atol=1e-5)


def test_byt5_averages_the_bytes_of_each_word(tmp_path):
    config = T5Config(vocab_size=384, d_model=8, d_kv=4, d_ff=8, num_layers=1, num_heads=2)
    model = saved(tmp_path, T5Model, config, ByT5Tokenizer(model_max_length=8))
    short, long, blank = encode(HuggingFaceEncoder(tmp_path), [["né", "", "ox"], "the cats", " "])
    states = byte_states(model, "né ox")
    np.testing.assert_allclose(short, [states[:3].mean(0), np.zeros(8), states[3:6].mean(0)], atol=1e-5)
    first, second = byte_states(model, "the cat"), byte_states(model, "s")
    np.testing.assert_allclose(long, [first[:3].mean(0), (first[3:7].sum(0) + second[0]) / 5], atol=1e-5)
    assert blank.shape == (0, 8)
    np.testing.assert_allclose(HuggingFaceEncoder(tmp_path, pooled=True)("né ox"), [states.mean(0)], atol=1e-5)


def declared(source, folder, pooling="mean", after=(), safe=True, **settings):
    """A folder in the format of sentence-transformers, which reads 6 tokens at most."""
    modules = [Transformer(source, max_seq_length=6), Pooling(8, pooling), *after]
    model = SentenceTransformer(modules=modules, device="cpu", **settings)
    model.save(str(folder), create_model_card=False, safe_serialization=safe)
    return folder


def texts_read(encoder, monkeypatch):
    """The list of every string that will reach the library."""
    seen, original = [], encoder.model.encode
    monkeypatch.setattr(
        encoder.model, "encode", lambda texts, **options: seen.extend(texts) or original(texts, **options)
    )
    return seen


def test_a_plain_checkpoint_embeds_a_sentence_as_the_mean_of_its_tokens(bert):
    folder, states = bert
    encoder = SentenceEncoder(folder)
    vectors = encoder.embed(["Dogs run.", "", ["the", "cat"], " \n", [], "Dogs run."])
    dogs, zeros = states("dog ##s run .").mean(0), np.zeros(8)
    np.testing.assert_allclose(vectors, [dogs, zeros, states("the cat").mean(0), zeros, zeros, dogs], atol=1e-5)
    assert (encoder.name, encoder.pooling, vectors.dtype) == (folder, "mean", np.float32)
    assert (encoder.embed([]).shape, encoder.embed([""]).shape) == ((0, 8), (1, 8))
    np.testing.assert_allclose(encode(encoder, ["Dogs run."]), [[dogs]], atol=1e-5)


def test_declared_pooling_normalisation_prompt_and_length_are_followed(bert, tmp_path):
    declared(bert[0], tmp_path, "cls", [Normalize()], prompts={"query": "the "}, default_prompt_name="query")
    encoder, expected = SentenceEncoder(tmp_path), bert[1]("the cat dog run")[0]
    np.testing.assert_allclose(encoder.embed(["cat dog run cat ."]), [expected / np.linalg.norm(expected)], atol=1e-5)
    assert encoder.pooling == "cls"


def test_static_embeddings_pool_their_own_way(tmp_path):
    table = np.arange(20, dtype=np.float32).reshape(10, 2)
    model = SentenceTransformer(modules=[StaticEmbedding(word_pieces(), table)], device="cpu")
    model.save(str(tmp_path), create_model_card=False)
    encoder = SentenceEncoder(tmp_path)
    assert (encoder.pooling, encoder.embed(["the dog"]).tolist()) == ("own", [[8, 9]])


@pytest.mark.parametrize(
    ("architecture", "config", "read"),
    [
        (RobertaModel, RobertaConfig(vocab_size=10, max_position_embeddings=8, pad_token_id=1, **SIZES), 4),
        (XLNetModel, XLNetConfig(vocab_size=10, d_model=8, n_layer=1, n_head=2, d_inner=8), 510),
    ],
)
def test_a_sentence_encoder_with_no_declared_length_truncates(tmp_path, architecture, config, read):
    expected = saved(tmp_path, architecture, config)(torch.tensor([[1, *[4] * read, 2]])).last_hidden_state.mean(1)
    np.testing.assert_allclose(SentenceEncoder(tmp_path).embed(["cat " * 600]), expected, atol=1e-5)


def test_strings_reach_the_model_untouched_and_once(bert, monkeypatch):
    encoder = SentenceEncoder(bert[0])
    seen = texts_read(encoder, monkeypatch)
    encoder.embed([" Don't , STOP!", "", "e\u0301 ", " Don't , STOP!", "cat\ud83d"])
    assert seen == [" Don't , STOP!", "e\u0301 ", "cat?"]


def test_tokens_are_joined_as_they_were_written(bert, monkeypatch):
    encoder = SentenceEncoder(bert[0])
    seen = texts_read(encoder, monkeypatch)
    split = ["I do n't know , it 's late ...", "don ' t ( ever ) stop !", "use .NET for ' tea '", "你 好 cat"]
    encoder.embed([text.split() for text in split])
    assert seen == ["I don't know, it's late...", "don't (ever) stop!", "use .NET for ' tea '", "你好 cat"]


@pytest.mark.parametrize(("side", "kept"), [("right", "dog cat cat cat cat cat"), ("left", "cat cat cat cat cat run")])
def test_a_huge_string_is_cut_before_it_is_tokenized(bert, tmp_path, monkeypatch, side, kept):
    shutil.copytree(bert[0], tmp_path, dirs_exist_ok=True)
    PreTrainedTokenizerFast.from_pretrained(tmp_path, truncation_side=side).save_pretrained(tmp_path)
    encoder = SentenceEncoder(tmp_path)
    seen = texts_read(encoder, monkeypatch)
    vectors = encoder.embed([" " * 5000 + "dog " + "cat " * 2_500_000 + "run" + " " * 5000])
    np.testing.assert_allclose(vectors, [bert[1](kept).mean(0)], atol=1e-5)
    assert len(seen[0]) < 1000


@pytest.mark.parametrize(
    ("row", "cause"), [([3, 4], "numbers"), (np.ones(2), "numbers"), (1.5, "numbers"), (None, "None"), (b"a", "bytes")]
)
def test_a_sentence_encoder_names_the_row_that_is_not_text(bert, row, cause):
    with pytest.raises(ValueError, match=rf"^inputs\[2\].*not {cause}$"):
        SentenceEncoder(bert[0]).embed(["the cat", "", row])


def test_one_string_is_not_a_list_of_texts(bert):
    with pytest.raises(TypeError, match="put it in a list"):
        SentenceEncoder(bert[0]).embed("the cat")


def test_threads_copies_and_autocast_change_no_embedding(bert):
    encoder, batches = SentenceEncoder(bert[0]), [["cat " * count, "the dog"] for count in range(1, 25)]
    expected = [encoder.embed(batch) for batch in batches]
    with ThreadPoolExecutor(6) as pool:
        np.testing.assert_array_equal(list(pool.map(encoder.embed, batches)), expected)
    for twin in (copy.deepcopy(encoder), pickle.loads(pickle.dumps(encoder))):
        with torch.autocast("cpu"):
            np.testing.assert_array_equal(twin.embed(batches[0]), expected[0])
    assert not any(weights.requires_grad for weights in encoder.parameters())


def test_a_folder_loads_quietly_and_offline(bert, tmp_path, capfd, caplog, recwarn, monkeypatch):
    declared(bert[0], tmp_path / "model", prompts={"query": "the "}, default_prompt_name="query")
    caplog.set_level(logs.INFO)
    monkeypatch.chdir(tmp_path)  # A relative path could be a name on the Hub.
    monkeypatch.setattr(socket, "getaddrinfo", lambda *_, **__: pytest.fail("the network was used"))
    capfd.readouterr(), caplog.clear(), recwarn.clear()
    SentenceEncoder("model").embed(["the cat"])
    assert (capfd.readouterr(), caplog.records, recwarn.list) == (("", ""), [], [])
    assert logging.is_progress_bar_enabled()
    assert logs.getLogger("sentence_transformers").isEnabledFor(logs.WARNING)


def test_a_sentence_encoder_may_lack_only_weights_that_it_never_uses(bert, tmp_path):
    shutil.copytree(bert[0], tmp_path, dirs_exist_ok=True)
    BertModel.from_pretrained(bert[0], add_pooling_layer=False).save_pretrained(tmp_path)
    SentenceEncoder(tmp_path)
    BertConfig.from_pretrained(tmp_path, num_hidden_layers=2).save_pretrained(tmp_path)
    with pytest.raises(ValueError, match=r"lacks weights such as encoder\.layer\.1"):
        SentenceEncoder(tmp_path)


def test_pickled_weights_are_refused(bert, tmp_path):
    with pytest.raises(ValueError, match=r"2_Dense.pytorch_model\.bin is a pickle"):
        SentenceEncoder(declared(bert[0], tmp_path / "dense", after=[Dense(8, 4)], safe=False))
    plain = shutil.copytree(bert[0], tmp_path / "plain", ignore=shutil.ignore_patterns("*.safetensors"))
    torch.save(BertModel.from_pretrained(bert[0]).state_dict(), plain / "pytorch_model.bin")
    with pytest.raises(OSError, match=r"cannot load the encoder.*model\.safetensors"):
        SentenceEncoder(plain)


def test_code_that_comes_with_a_model_is_not_run(bert, tmp_path):
    listing = declared(bert[0], tmp_path) / "modules.json"
    first, second = json.loads(listing.read_text())
    listing.write_text(json.dumps([first, second | {"type": "custom.Pooling"}]))
    (tmp_path / "custom.py").write_text("raise SystemExit('it ran')")
    with pytest.raises(ValueError, match=r"cannot load the encoder.*custom\.Pooling"):
        SentenceEncoder(tmp_path)


@pytest.mark.parametrize("make", [SentenceEncoder, HuggingFaceEncoder])
def test_damaged_weights_name_their_encoder(bert, tmp_path, make):
    shutil.copytree(bert[0], tmp_path, dirs_exist_ok=True)
    (tmp_path / "model.safetensors").write_bytes(b"cut short")
    with pytest.raises(ValueError, match=f"^cannot load the encoder '{tmp_path}'"):
        make(tmp_path)


def test_missing_sentence_transformers_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "sentence_transformers", None)
    with pytest.raises(ImportError, match=r"pip install 'tddi\[hf\]'"):
        SentenceEncoder("any/name")


@pytest.mark.parametrize("make", [SentenceEncoder, HuggingFaceEncoder])
def test_an_identity_knows_a_moved_model_from_another_in_its_place(bert, tmp_path, make):
    folder = shutil.copytree(bert[0], tmp_path / "first")
    text = json.dumps(identity(make(folder)))
    assert len(text) < 500
    check_identity(json.loads(text), make(folder.rename(tmp_path / "moved")))
    saved(folder, BertModel, BertConfig.from_pretrained(bert[0]), seed=1)
    with pytest.raises(ValueError, match=r"first.*first.*other vectors.*pass the first as encoder="):
        check_identity(json.loads(text), make(folder))


def test_the_same_model_pooled_another_way_is_refused(bert, tmp_path):
    mean, cls = SentenceEncoder(bert[0]), SentenceEncoder(declared(bert[0], tmp_path, "cls"))
    words, pooled = HuggingFaceEncoder(bert[0]), HuggingFaceEncoder(bert[0], pooled=True)
    for first, second, names in [
        (mean, cls, "mean pooling.*cls pooling"),
        (words, mean, "pooled=False.*mean pooling"),
        (pooled, words, "pooled=True.*pooled=False"),
    ]:
        with pytest.raises(ValueError, match=f"{names}.*pools another way"):
            check_identity(identity(first), second)


def test_a_name_adds_the_sentence_embedding_beside_the_text_terms(bert, tmp_path):
    texts, tests = (
        {"cats": ["the cat runs.", "the cats run"], "other": ["run the run", "the."]},
        ["cats run", "", "the"],
    )
    router = DomainRouter(encoder=bert[0])
    for name, rows in texts.items():
        router.learn(rows, domain=name)
    assert {"bottom_up", "profile", "embedding"} <= set(router.describe()["terms"])
    mean = np.mean([row / np.linalg.norm(row) for row in SentenceEncoder(bert[0]).embed(texts["cats"])], axis=0)
    np.testing.assert_allclose(router._snapshot.contexts["cats"].statistics["embedding"]["mean"], mean, atol=1e-5)
    router.observe(["the cat"], window=10).save(tmp_path / "model")
    loaded = load(tmp_path / "model", encoder=bert[0])
    np.testing.assert_allclose(loaded.route(tests).discrepancy, router.route(tests).discrepancy, atol=1e-4)
    assert sum(context["steps"] for context in loaded.flush().describe()["contexts"]) == 14
    with pytest.raises(ValueError, match="pools another way"):
        load(tmp_path / "model", encoder=HuggingFaceEncoder(bert[0], pooled=True))


def test_a_model_of_word_vectors_gets_them_again_from_the_name(bert, tmp_path):
    router = DomainRouter(encoder=HuggingFaceEncoder(bert[0])).learn(["the cat runs.", "the cats run"], domain="a")
    router.save(tmp_path / "model")
    np.testing.assert_array_equal(
        load(tmp_path / "model", encoder=bert[0]).terms(["cats run"]), router.terms(["cats run"])
    )
