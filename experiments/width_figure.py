"""Draw the README's figure from the output folders of sweeps.

python experiments/width_figure.py docs/width.svg runs/width runs/width_paper
"""

import json
import sys
from pathlib import Path

from matplotlib.figure import Figure

from tddi.studies.reporting.figures import add_legend
from tddi.studies.reporting.sweep import by_task, draw


def main(picture: str, *sweeps: str) -> None:
    cells = [cell for folder in sweeps for cell in json.loads(Path(folder, "results.json").read_bytes())["cells"]]
    tasks = by_task(cells)
    rows = -(-len(tasks) // 2)
    figure = Figure(figsize=(10, 0.6 + 3.2 * rows), layout="constrained")
    for place, task in enumerate(sorted(tasks, key=lambda name: "windows" in name), start=1):
        axes = figure.add_subplot(rows, 2, place)
        draw(axes, tasks[task])
        axes.set(title=task, ylabel=axes.get_title())
    add_legend(figure)
    figure.savefig(picture, metadata={"Date": None} if picture.endswith(".svg") else None)


if __name__ == "__main__":
    main(*sys.argv[1:])
