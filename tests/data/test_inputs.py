import hashlib

import numpy as np
import pytest
from datasets import Dataset

from tddi import Tokenizer
from tddi.data.inputs import pack_inputs
from tddi.data.targets import pack_targets


@pytest.mark.parametrize(
    ("text", "tokens"),
    [
        ("Don't STOP—now", ["don", "'", "t", "stop", "—", "now"]),
        ("Cafe\u0301\xa0noir", ["café", "noir"]),
        ("हिन्दी भाषा।", ["हिन्दी", "भाषा", "।"]),
        ("我爱AI。", ["我", "爱", "ai", "。"]),
    ],
)
def test_words_of_several_scripts(text, tokens):
    assert Tokenizer().split(text) == tokens


def test_the_papers_sentences():
    text = "Heat to 350F (175 C); stir.\nAdd salt & 1/2 egg..."
    expected = [["heat", "to", "N", "f", "N", "c", "stir"], ["add", "salt", "N", "/", "N", "egg"]]
    assert Tokenizer(style="recipes").sentences(text) == expected


def test_keys_are_the_documented_hash():
    key = int(hashlib.blake2b(b"oven", digest_size=8).hexdigest(), 16) // 2
    assert Tokenizer().keys(["Oven", "oven"]).tolist() == [key, key]
    assert Tokenizer(buckets=4096).keys(["oven"]).tolist() == [1 + key % 4095]


def test_a_string_and_its_tokens_are_the_same_sequence():
    sequences, form = pack_inputs(["Stir well.", ["stir", "Well", "."]], Tokenizer())
    assert form == "text"
    assert np.array_equal(*sequences)


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ("one text", r"put it in a list: \[text\]"),
        ([1, 2, 3], r"put a single sequence in a list"),
        (np.zeros((2, 3)), "2-D float array"),
        ([[1], None], r"inputs\[1\] is None"),
        ([[1], [2.5]], r"inputs\[1\] holds the float 2.5"),
        ([["a"], [1]], r"inputs\[1\] holds the int 1"),
        ([[2**70]], "64 bits"),
        ({"text": ["a"]}, "pass a list"),
        (Dataset.from_dict({"text": ["a"]}), "one of its columns"),
    ],
)
def test_bad_inputs_name_the_row_and_the_fix(inputs, message):
    with pytest.raises((TypeError, ValueError), match=message):
        pack_inputs(inputs, Tokenizer())


@pytest.mark.parametrize(
    ("targets", "message"),
    [
        (["a", None], r"targets\[1\] holds None"),
        ([0.5, float("nan")], r"targets\[1\] holds NaN"),
        ([0.5, "a"], r"targets\[1\] holds the str 'a'; regression needs numbers"),
        ([0.0, 1.0], "pass task="),
        ([["a"], "b"], "one or the other"),
        (None, "targets is None"),
    ],
)
def test_bad_targets_name_the_row(targets, message):
    with pytest.raises((TypeError, ValueError), match=message):
        pack_targets(targets, pack_inputs([[1], [2]], Tokenizer())[0])
