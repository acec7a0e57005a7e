"""Time the reading of CSV and JSON Lines beside pandas, on copies of a text set and on random sensor rows.

python experiments/reading.py ud_languages/train.jsonl.gz
"""

from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from timeit import repeat

import numpy as np
import pandas as pd
from jsonargparse import auto_cli

import tddi
from tddi.io.layout import Columns
from tddi.io.rows import read_rows

ROWS_A_MEGABYTE = {"text": 8000, "sensor": 17_000}


def table(kind: str, count: int, sentences: pd.DataFrame) -> pd.DataFrame:
    if kind == "text":
        drawn = sentences.sample(count, replace=True, random_state=0)
        return pd.DataFrame({"text": drawn.tokens.str.join(" "), "domain": drawn.domain})
    readings = pd.DataFrame(np.random.default_rng(0).normal(size=(count, 6)).round(5), columns=[*"abcxyz"])
    return readings.assign(domain=[f"person {row // 50_000}" for row in range(count)], id=np.arange(count) // 200)


def main(data: str) -> None:
    sentences = tddi.read(data).to_pandas()
    print("file, MB, and pandas' time over that of tddi.read and over that of the commands, which also make sequences")
    with TemporaryDirectory() as folder:
        for kind, rows in ROWS_A_MEGABYTE.items():
            columns = Columns(channels="a,b,c,x,y,z", id="id") if kind == "sensor" else Columns()
            for megabytes in (10, 100):
                frame, csv, lines = (
                    table(kind, rows * megabytes, sentences),
                    Path(folder, "a.csv"),
                    Path(folder, "a.jsonl"),
                )
                frame.to_csv(csv, index=False)
                frame[: len(frame) // (1 + (kind == "sensor"))].to_json(
                    lines, orient="records", lines=True, force_ascii=False
                )
                for path, peer in ((csv, pd.read_csv), (lines, partial(pd.read_json, lines=True))):
                    readers = peer, tddi.read, partial(read_rows, columns=columns)
                    theirs, *ours = (min(repeat(partial(reader, path), number=1, repeat=2)) for reader in readers)
                    print(kind, path.suffix, path.stat().st_size >> 20, *(f"{theirs / own:.2f}" for own in ours))


if __name__ == "__main__":
    auto_cli(main)
