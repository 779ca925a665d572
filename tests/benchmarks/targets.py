"""Counts, classes, ids and ranges, on held-out rows, beside the best peer's recorded score.

    python -m tests.benchmarks.targets FOLDER [--kind KIND]... [--only NAME]...

FOLDER, or its parent, holds CSV files with the columns `task` and `y`. Its `reference.json` has the
peers' scores, by kind and table. In the second half of the tasks, the second half of each task's
rows is held out. `lltk run --state` learns all the others, and `lltk predict` predicts those. A
score is the mean over tasks of a task's mean. The output is Markdown.
"""

import argparse
import io
import json
import tempfile
from collections.abc import Callable
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from statistics import geometric_mean, median

import attrs
import polars as pl

from lltk.cli import application

LEVEL = 0.8
LEAST_PROBABILITY = 1e-6


@attrs.frozen
class Kind:
    """A kind of table: the options of both commands, and the figures of a predicted row.

    `figures` gets the predictions with their labels `y`. The first figure is the score.
    """

    figures: Callable[[pl.DataFrame], dict[str, pl.Series]]
    run: tuple[str, ...] = ()
    predict: tuple[str, ...] = ()


def range_figures(rows):
    outside = (rows["lower"] - rows["y"]).clip(0) + (rows["y"] - rows["upper"]).clip(0)
    score = rows["upper"] - rows["lower"] + 2 / (1 - LEVEL) * outside
    return {"interval score": score, "coverage": outside == 0}


def number_figures(rows):
    return {"squared error": (rows["prediction"] - rows["y"]) ** 2}


def count_figures(rows):
    y, mean = rows["y"], rows["prediction"]
    return {"deviance": 2 * (y * (y.clip(1) / mean).log() - y + mean)}


def class_figures(rows):
    own = pl.Series([row.get(f"p_{row['y']}", 0.0) for row in rows.iter_rows(named=True)])
    return {"log loss": -own.clip(LEAST_PROBABILITY).log()}


KINDS = {
    "count": Kind(count_figures, run=("--loss", "poisson")),
    "classes": Kind(class_figures),
    "crossed": Kind(number_figures),
    "range": Kind(range_figures, predict=("--interval", str(LEVEL))),
}


def split(path):
    """The rows to learn, and those that are held out."""
    table = pl.read_csv(path, infer_schema_length=None)
    names = table["task"].unique(maintain_order=True)
    late = pl.col("task").is_in(names[len(names) // 2 :].implode())
    held = late & (pl.int_range(pl.len()) >= (pl.len() + 1) // 2).over("task")
    return table.filter(~held), table.filter(held)


def lltk(*arguments):
    with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
        application()([str(argument) for argument in arguments], standalone_mode=False)


def measure(path, kind):
    """The figures of one table, and the size of its state in megabytes."""
    taught, held = split(path)
    with tempfile.TemporaryDirectory() as folder:
        train, test, state, out = (Path(folder, n) for n in ("a.csv", "b.csv", "s.lltk", "p.csv"))
        taught.write_csv(train)
        held.drop("y").write_csv(test)
        lltk("run", train, "--task", "task", "--target", "y", "--state", state, *kind.run)
        lltk("predict", state, test, "--predictions", out, *kind.predict)
        rows = pl.read_csv(out, infer_schema_length=None).with_columns(held["y"])
        size = state.stat().st_size / 1e6
    figures = pl.DataFrame(kind.figures(rows)).group_by(held["task"]).mean().drop("task").mean()
    return figures.row(0, named=True) | {"state, MB": size}


def report(folder, name, tables):
    ratios = []
    for table, peers in tables.items():
        paths = (place / f"{table}.csv" for place in (folder, folder.parent))
        figures = measure(next(filter(Path.exists, paths)), KINDS[name])
        scores = {peer: score for peer, score in peers.items() if not peer.endswith("_covers")}
        ratios.append(next(iter(figures.values())) / min(scores.values()))
        cells = figures | scores | {"over the best peer": ratios[-1]}
        if len(ratios) == 1:
            print(f"\n| {name} | {' | '.join(cells)} |\n|---|{'--:|' * len(cells)}")
        print(f"| {table} | {' | '.join(f'{cell:.4g}' for cell in cells.values())} |", flush=True)
    print(f"\nGeometric mean {geometric_mean(ratios):.3f}, median {median(ratios):.3f}.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--kind", action="append", choices=list(KINDS))
    parser.add_argument("--only", action="append")
    options = parser.parse_args()
    reference = json.loads((options.folder / "reference.json").read_text())
    for name in options.kind or KINDS:
        chosen = {t: peers for t, peers in reference[name].items() if t in (options.only or [t])}
        if chosen:
            report(options.folder.resolve(), name, chosen)
