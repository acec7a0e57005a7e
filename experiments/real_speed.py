"""Time a router beside its closest rival on a real data set.

python experiments/real_speed.py FOLDER      # one with train.* and test.* files that have a domain column
"""

from pathlib import Path

import numpy as np
from benchmark import Rival, seconds, timed
from jsonargparse import auto_cli

import tddi
from tddi.io.layout import Columns
from tddi.io.rows import read_rows


def main(folder: Path) -> None:
    train, test = (read_rows(next(folder.glob(f"{part}.*")), Columns()) for part in ("train", "test"))
    is_text = isinstance(train.inputs[0][0], str)
    prepare = " ".join if is_text else lambda frames: np.asarray(frames, np.float32)
    router, rival, learning = tddi.DomainRouter(), Rival("text" if is_text else "floats"), []
    for name in dict.fromkeys(train.domains):
        inputs = [prepare(row) for row, domain in zip(train.inputs, train.domains, strict=True) if domain == name]
        learning.append([seconds(router.learn, inputs, domain=name), seconds(rival.learn, inputs)])
    inputs = list(map(prepare, test.inputs))
    router.route(inputs[:100])  # builds the look-up tables
    ours, routing = timed(router.route, inputs)
    unknown, (theirs, choices) = seconds(lambda: routing.unknown), timed(rival.route, inputs)
    errors = [np.mean(np.array(router.contexts)[best] != test.domains) for best in (routing.best, choices)]
    print("errors, ours and the rival's: {:.2%} and {:.2%}".format(*errors))
    print("median `learn`: {:.2f} s and {:.2f} s".format(*np.median(learning, axis=0)))
    print(f"`route`: {ours:.2f} s, with `unknown` {ours + unknown:.2f} s, and {theirs:.2f} s")


if __name__ == "__main__":
    auto_cli(main)
