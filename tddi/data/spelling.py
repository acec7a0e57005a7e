"""What the letters of a word say, in any script. Saved models depend on all of it."""

from collections.abc import Sequence
from unicodedata import category

import numpy as np

from tddi.data.arrays import MIXER
from tddi.data.sequences import Sequences
from tddi.data.tokenizer import stable_hash

# Or one long address or code would outweigh its sentence.
MOST_LETTERS = 24
_LONGEST_ENDING = 4


def letters(words: Sequence[str]) -> Sequences:
    """Each word's code points in lower case, and a space."""
    spelled = [word[-MOST_LETTERS:].lower() + " " for word in words]
    points = np.frombuffer("".join(spelled).encode("utf-32-le", "surrogatepass"), np.uint32)
    return Sequences(points.astype(np.int64), np.fromiter(map(len, spelled), np.int64, len(spelled)))


def shapes(words: Sequence[str]) -> np.ndarray:
    """A number for each of: lower case, capitalised, upper case, with digits, other letters, and each first sign."""
    return np.fromiter(map(_shape, words), np.int64, len(words))


def are_punctuation(words: Sequence[str]) -> np.ndarray:
    """Whether each holds nothing else."""
    return np.array([not word[:1].isalpha() and all(category(sign)[0] == "P" for sign in word) for word in words], bool)


def lower_keys(words: Sequence[str], keys: np.ndarray) -> np.ndarray:
    """The keys of the words in lower case, given their own."""
    pairs = zip(words, map(str.lower, words), keys.tolist(), strict=True)
    return np.array([key if lower == word else stable_hash(lower) for word, lower, key in pairs], np.int64)


def clues(words: Sequence[str], keys: np.ndarray) -> np.ndarray:
    """Ever closer descriptions, `[words, 6]`: the shape, with the last 1 to 4 letters, and the word in lower case."""
    spelled, chain = letters(words), [shapes(words)]
    for letter in spelled.around(range(-1, -_LONGEST_ENDING - 1, -1), spelled.ends - 1).T:
        chain.append(chain[-1] * MIXER + letter)
    return np.stack([*chain, lower_keys(words, keys)], axis=1)


def _shape(word: str) -> int:
    if word.islower():
        return 1
    if word.istitle():
        return 2
    if word.isupper():
        return 3
    if any(map(str.isdigit, word)):
        return 4
    return 5 if not word or any(map(str.isalpha, word)) else 6 + ord(word[0])
