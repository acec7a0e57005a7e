"""Turn text into tokens, and tokens into integer keys."""

import hashlib
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

import numpy as np

from tddi.settings import check_choice, check_count

Style = Literal["words", "recipes"]

# Not \w, which would cut Indic words at their vowel signs.
_PUNCTUATION = r"!-/:-@\[-`{-~\xa1\xab\xbb\xbf\u060c\u061f\u0964\u2010-\u205e\u3001-\u303f"
_UNSPACED_SCRIPTS = r"\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"[^\s{_PUNCTUATION}{_UNSPACED_SCRIPTS}]+|\S")
_UNBROKEN = re.compile(r"(?<!\S)([!-~]{25,})(?!\S)")
_TOKENS_AN_UNBROKEN_STRING = 2
_SHORTEST_CODE, _LONGEST_WORD, _PIECE = 64, 24, re.compile(".{1,16}")
_DIGITS = re.compile(r"[0-9]+")
_DROPPED = re.compile(r"[,;&()]")


@dataclass(frozen=True)
class Tokenizer:
    """Splits strings and hashes tokens. It learns nothing, so any later context can bring new words.

    Args:
        style: `words` splits at spaces and punctuation, and scripts without spaces into characters.
            `recipes` is the paper's: a run of digits becomes `N`, and `,;&().` are dropped.
        lowercase: Whether letter case is ignored.
        buckets: Hash into the ids `1` to `buckets - 1`, not into 64 bits.
        cuts_codes: Whether a text that is one long word, such as DNA, becomes its distinct pieces of 16 letters.

    >>> Tokenizer().split("Bake 20 minutes, covered.")
    ['bake', '20', 'minutes', ',', 'covered', '.']
    >>> Tokenizer(style="recipes").split("Bake 20 minutes, covered.")
    ['bake', 'N', 'minutes', 'covered']
    """

    style: Style = "words"
    lowercase: bool = True
    buckets: int | None = None
    cuts_codes: bool = True

    def __post_init__(self) -> None:
        check_choice("style", self.style, Style)
        if self.buckets is not None:
            check_count("buckets", self.buckets, least=2)

    def split(self, text: str) -> list[str]:
        if self.style == "recipes":
            return [token for sentence in self.sentences(text) for token in sentence]
        tokens = _WORD.findall(self._normalise(text))
        if (
            self.cuts_codes
            and len(text) >= _SHORTEST_CODE
            and all(len(own) > _LONGEST_WORD for own in tokens[:-1] or tokens)
        ):
            return list(dict.fromkeys(_PIECE.findall("".join(tokens))))
        return tokens

    def shares(self, text: str) -> list[float]:
        """How much each token of `split` counts, or nothing if all count in full.

        A link or an encoded blob falls into many tokens, which together count as two.
        """
        if self.style != "words" or not _UNBROKEN.search(text):
            return []
        counts = [len(_WORD.findall(self._normalise(part))) for part in _UNBROKEN.split(text)]
        if sum(counts) != (pieces := len(self.split(text))):
            counts = [0, pieces]
        return [
            min(1, _TOKENS_AN_UNBROKEN_STRING / size) if part % 2 else 1
            for part, size in enumerate(counts)
            for _ in range(size)
        ]

    def sentences(self, text: str) -> list[list[str]]:
        """The tokens between full stops, in the `recipes` style."""
        cleaned = _DROPPED.sub(" ", _DIGITS.sub(" N ", self._normalise(text)))
        return [tokens for sentence in cleaned.split(".") if (tokens := sentence.split())]

    def keys(self, tokens: Sequence[str]) -> np.ndarray:
        """The key of each token, the same in every process."""
        return self.keys_and_words(tokens)[0]

    def keys_and_words(self, tokens: Sequence[str]) -> tuple[np.ndarray, dict[int, str]]:
        """`keys`, and the word that each stands for."""
        spellings = list(set(tokens))
        # Most text is in normal form already, which one call can tell.
        joined = " ".join(spellings)
        words = spellings if self._normalise(joined) == joined else list(map(self._normalise, spellings))
        keys = list(map(stable_hash, words))
        if self.buckets is not None:
            keys = [1 + key % (self.buckets - 1) for key in keys]
        key_of = dict(zip(spellings, keys, strict=True))
        return np.fromiter(map(key_of.__getitem__, tokens), np.int64, len(tokens)), dict(zip(keys, words, strict=True))

    def _normalise(self, text: str) -> str:
        text = unicodedata.normalize("NFC", text)
        return text.lower() if self.lowercase else text


@lru_cache(2**16)
def stable_hash(text: str) -> int:
    """A non-negative 63-bit hash."""
    digest = hashlib.blake2b(text.encode(errors="surrogatepass"), digest_size=8).digest()
    return int.from_bytes(digest) >> 1


RECIPE_BUCKETS = 4096
RECIPE_TOKENIZER = Tokenizer(style="recipes", buckets=RECIPE_BUCKETS)
