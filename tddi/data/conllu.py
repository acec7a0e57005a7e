"""Parse CoNLL-U, the format of Universal Dependencies treebanks."""

import re
from collections.abc import Iterable, Iterator
from itertools import groupby

from tddi.data.batches import Entry, Record

_WORD_FIELDS = ("tokens", "lemmas", "upos", "xpos", "feats", "heads", "deprels", "deps", "misc")
# Not `text`, which would be the default input although the tags belong to `tokens`.
_COMMENTS = {"sent_id": "sent_id", "text": "sentence"}
_RANGE_OR_EMPTY_NODE = re.compile(r"\d+[-.]\d+")


def parse_conllu(lines: Iterable[str]) -> Iterator[Entry]:
    """A record for each sentence, with a list for each field of its syntactic words."""
    for is_blank, numbered_lines in groupby(enumerate(lines, start=1), lambda numbered: not numbered[1].strip()):
        block = [] if is_blank else list(numbered_lines)
        if record := _sentence(block):
            yield f"line {block[0][0]}", record, None


def _sentence(block: list[tuple[int, str]]) -> Record | None:
    record: Record = dict.fromkeys(_COMMENTS.values())
    words: list[list[str]] = []
    for number, line in block:
        if line.lstrip().startswith("#"):
            key, _, value = line.strip().removeprefix("#").partition("=")
            if key.strip() in _COMMENTS:
                record[_COMMENTS[key.strip()]] = value.strip()
            continue
        index, *fields = line.strip().split("\t")
        if len(fields) != len(_WORD_FIELDS):
            raise ValueError(f"line {number} has {len(fields) + 1} fields, but CoNLL-U has 10, separated by tabs")
        if index == str(len(words) + 1):
            words.append(fields)
        elif not _RANGE_OR_EMPTY_NODE.fullmatch(index):
            raise ValueError(f"line {number} is word {index!r}, not {len(words) + 1}; a blank line ends a sentence")
    if not words:
        return None
    return record | dict(zip(_WORD_FIELDS, map(list, zip(*words, strict=True)), strict=True))
