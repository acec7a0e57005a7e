"""Which domains go to which wrong contexts, with examples."""

from collections import Counter
from itertools import islice
from typing import Any

from tddi.data.chat import chats_as_text
from tddi.data.validation import plain
from tddi.io.layout import Rows

_LISTED, _EXAMPLES, _LONGEST_EXAMPLE = 20, 3, 200
_PAIRS_WITH_EXAMPLES = 5000


class Confusions:
    """Every pair is counted. Where there are very many, the rarer ones lose their examples."""

    def __init__(self) -> None:
        self._counts = Counter[tuple[str, str]]()
        self._examples: dict[tuple[str, str], list[dict[str, Any]]] = {}

    def add(self, domain: str, context: str, rows: Rows, row: int) -> None:
        self._counts[domain, context] += 1
        examples = self._examples.setdefault((domain, context), [])
        if len(examples) < _EXAMPLES:
            example = {"place": rows.place(row), "input": _excerpt(rows.inputs[row])}
            examples.append(example | ({"id": str(rows.ids[row])} if rows.ids else {}))
        if len(self._examples) > _PAIRS_WITH_EXAMPLES:
            kept = sorted(self._examples, key=self._counts.__getitem__)[-_PAIRS_WITH_EXAMPLES // 2 :]
            self._examples = {pair: self._examples[pair] for pair in kept}

    def commonest(self) -> list[dict[str, Any]]:
        return [
            {"domain": pair[0], "context": pair[1], "rows": count, "examples": self._examples.get(pair, [])}
            for pair, count in self._counts.most_common(_LISTED)
        ]


def _excerpt(sequence: Any) -> str:
    """The start of a text or of its tokens. A signal is only described."""
    [sequence] = chats_as_text([sequence])
    if isinstance(sequence, str):
        text = sequence
    elif not isinstance(sequence, list | tuple) and not getattr(sequence, "ndim", 0):
        text = repr(sequence)  # something that only the user's encoder reads
    else:
        steps = [plain(step) for step in islice(sequence, _LONGEST_EXAMPLE)]
        if not all(isinstance(step, str | int) for step in steps):
            return f"{len(sequence):,} steps"
        text = " ".join(map(str, steps))
    return text if len(text) <= _LONGEST_EXAMPLE else text[: _LONGEST_EXAMPLE - 1] + "…"
