import random
import re
from collections import Counter

import numpy as np
import pytest

from tddi.data.synthetic import synthetic_recipes


@pytest.fixture(scope="module")
def recipes():
    return synthetic_recipes()


@pytest.fixture(scope="module")
def sentences(recipes):
    return [sentence.lower().split() for recipe in recipes for sentence in recipe.split(".")[:-1]]


def test_the_seed_alone_decides():
    state = random.getstate()
    assert synthetic_recipes(5, seed=1) == synthetic_recipes(5, seed=1) != synthetic_recipes(5, seed=2)
    assert random.getstate() == state


def test_the_count_may_be_zero_but_not_negative():
    assert synthetic_recipes(0) == []
    with pytest.raises(ValueError, match="count"):
        synthetic_recipes(-1)


def test_recipes_are_distinct_runs_of_plain_sentences(recipes, sentences):
    assert len(set(recipes)) == 4000
    assert all(re.fullmatch(r"([A-Z][a-z0-9 ]+\.\n)+", recipe + "\n") for recipe in recipes)
    assert 7.5 < len(sentences) / len(recipes) < 8.5
    assert all(6 <= len(sentence) <= 20 for sentence in sentences)


def test_word_counts_are_long_tailed(sentences):
    counts = sorted(Counter(word for sentence in sentences for word in sentence).values(), reverse=True)
    assert len(counts) > 1500
    slope, _ = np.polyfit(np.log(np.arange(1, 1501)), np.log(counts[:1500]), 1)
    assert -2 < slope < -0.8


def test_verbs_select_their_foods_and_tools(sentences):
    def words_with(verb):
        return {word for sentence in sentences if verb in sentence for word in sentence}

    assert {"chicken", "skillet"} <= words_with("sear") - words_with("sift")
    assert {"flour", "bowl"} <= words_with("sift") - words_with("sear")
