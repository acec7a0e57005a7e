"""Numbers and tables as text, for a terminal, a spreadsheet or LaTeX."""

import csv
import io
from collections.abc import Sequence
from typing import Any

Table = list[list[str]]  # the first row is the header

_Z = 1.959964
_LATEX = {sign: "\\" + sign for sign in "&%$#_{}"} | {sign: "{" + sign + "}" for sign in "[]*"}
_LATEX |= {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"}
_LATEX |= {"<": r"\textless{}", ">": r"\textgreater{}"}


def percent(fraction: float | None) -> str:
    return "" if fraction is None else f"{fraction:z.{3 if abs(fraction) < 0.01 else 2}%}"


def with_interval(fraction: float, low: float, high: float) -> str:
    return f"{percent(fraction)} [{percent(low)[:-1]}, {percent(high)[:-1]}]"


def rate(fraction: float | None, sequences: int, of_steps: bool = False) -> str:
    """A rate with its 95% Wilson interval and its count. A sequence's steps depend on each other, and count as one."""
    if fraction is None:
        return ""
    prior = _Z**2 / sequences
    middle, half = fraction + prior / 2, (prior * fraction * (1 - fraction) + prior**2 / 4) ** 0.5
    count = f"n={sequences:,}" if of_steps else f"{round(fraction * sequences):,}/{sequences:,}"
    return f"{with_interval(fraction, (middle - half) / (1 + prior), (middle + half) / (1 + prior))} {count}"


def as_csv(columns: Sequence[str], rows: Sequence[dict[str, Any]]) -> str:
    table = io.StringIO()
    writer = csv.DictWriter(table, columns)
    writer.writeheader()
    writer.writerows(rows)
    return table.getvalue()


def as_text(table: Sequence[Sequence[str]]) -> str:
    first, *widths = (max(map(len, column)) for column in zip(*table, strict=True))
    lines = ["  ".join([name.ljust(first), *map(str.rjust, cells, widths)]).rstrip() for name, *cells in table]
    return "\n".join(lines)


def as_latex(table: Table) -> str:
    """A `tabular` for the booktabs package."""
    head, *body = (" & ".join(printable(cell).translate(str.maketrans(_LATEX)) for cell in row) for row in table)
    start = rf"\begin{{tabular}}{{l{'r' * (len(table[0]) - 1)}}}"
    rows = [rf"{head} \\", r"\midrule", *(rf"{row} \\" for row in body)]
    return "\n".join([start, r"\toprule", *rows, r"\bottomrule", r"\end{tabular}", ""])


def printable(value: Any) -> str:
    """A terminal would obey control characters, so they are spelled out."""
    text = str(value)
    return text if text.isprintable() else repr(text)


def in_words(adaptation: dict[str, Any]) -> str:
    """What `describe` holds of a context's map."""
    if adaptation["like"] is None:
        return "it could not be adapted, and has no head"
    return ". ".join(words.rstrip(".") for words in (adaptation["map"], adaptation["unsettled"]) if words)
