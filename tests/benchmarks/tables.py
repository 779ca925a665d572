"""Real tables: lltk beside a hierarchical model, river, Vowpal Wabbit and GPBoost.

    python -m tests.benchmarks.tables FOLDER [--only NAME]...

FOLDER holds CSV files with the columns `task` and `y`. The output is Markdown: each method's loss
over the hierarchical model's, under two protocols. Each peer gets its best setting for the table,
picked in hindsight, and scaling from the whole table.
"""

import argparse
import json
import warnings
from functools import partial
from pathlib import Path

import attrs
import numpy as np
import polars as pl

import lltk
from tests.benchmarks import peers
from tests.benchmarks.hierarchical import hierarchical

WARM_UP, SHOTS = 5, 10


@attrs.frozen
class Stream:
    """A table under one protocol: the labels that are `shown`, and the rows that are `scored`."""

    tasks: list[lltk.Task]
    standardised: list[np.ndarray]
    shown: list[np.ndarray]
    scored: list[np.ndarray]
    classes: bool

    @classmethod
    def of(cls, path, few_shot):
        table = lltk.read_tasks(path, task="task", target="y")
        frame = pl.read_csv(path, infer_schema_length=None).drop("task", "y")
        words = [name for name, kind in frame.schema.items() if kind == pl.String]
        X = (frame.to_dummies(words) if words else frame).to_numpy().astype(float)
        X = (X - X.mean(axis=0)) / np.where(X.std(axis=0) > 0, X.std(axis=0), 1.0)
        tasks, shown, scored = list(table), [], []
        for t, task in enumerate(tasks):
            hidden = (np.arange(len(task.y)) >= SHOTS) & (few_shot and t >= len(tasks) // 2)
            shown.append(np.where(hidden, np.nan, task.y))
            scored.append(hidden if few_shot else np.full(len(hidden), t >= WARM_UP))
        classes = table.schema.target.classes is not None
        return cls(tasks, [X[task.rows - 1] for task in tasks], shown, scored, classes)

    def loss(self, predictions):
        """The mean over tasks of each task's mean squared error, or log loss."""
        means = []
        for task, guess, rows in zip(self.tasks, predictions, self.scored, strict=True):
            if rows.any():
                error = np.abs(guess[rows] - task.y[rows])
                losses = -np.log(np.maximum(1 - error, 1e-12)) if self.classes else error**2
                means.append(losses.mean())
        return float(np.mean(means))


def ours(stream, meta):
    engine = lltk.Engine(meta, baselines=False)
    pairs = zip(stream.tasks, stream.shown, strict=True)
    tasks = (lltk.Task(task.name, task.X, y, schema=task.schema) for task, y in pairs)
    return stream.loss(engine.learn(task).predictions for task in tasks)


def theirs(stream, settings):
    labels = np.concatenate(stream.shown)
    centre, unit = (0.0, 1.0) if stream.classes else (np.nanmean(labels), np.nanstd(labels))
    pairs = zip(stream.standardised, stream.shown, strict=True)
    tasks = [(X, (y - centre) / unit) for X, y in pairs]
    with warnings.catch_warnings(action="ignore"):  # some settings diverge
        runs = ((p * unit + centre for p in setting(tasks, stream.classes)) for setting in settings)
        return float(np.nanmin([stream.loss(run) for run in runs]))


METHODS = {
    "auto": partial(ours, meta="auto"),
    "boosted": partial(ours, meta="auto:boosted=true"),
    **{
        name: partial(ours, meta=name)
        for name in ("learned-prior", "alone", "pooled", "ewa-ll-integrated", "ewa-ll-dictionary")
    },
    **{name: partial(ours, meta=name) for name in ("ella", "reptile")},
    "river": partial(theirs, settings=peers.RIVER),
    "Vowpal Wabbit": partial(theirs, settings=peers.VOWPAL_WABBIT),
    "GPBoost": partial(theirs, settings=peers.GPBOOST),
}


def report(folder, protocol, methods):
    """Print one protocol's table. The folder's reference.json, if any, gives the yardstick."""
    given = folder / "reference.json"
    reference = json.loads(given.read_text()) if given.exists() else {}
    print(f"\n| {protocol} | hierarchical | {' | '.join(methods)} |")
    print("|---" + "|--:" * (len(methods) + 1) + "|")
    table = []
    for path in sorted(folder.glob("*.csv")):
        stream = Stream.of(path, few_shot=protocol == "few_shot")
        if sum(rows.any() for rows in stream.scored) < 5:
            continue
        yardstick = reference.get(path.stem, {}).get(protocol, {}).get("hierarchical")
        yardstick = yardstick or theirs(stream, [hierarchical])
        table.append([METHODS[name](stream) / yardstick for name in methods])
        print(f"| {path.stem} | {yardstick:.4g} | {_cells(table[-1])} |", flush=True)
    print(f"| geometric mean | | {_cells(np.exp(np.log(table).mean(axis=0)))} |")
    print(f"| median | | {_cells(np.median(table, axis=0))} |")


def _cells(ratios):
    return " | ".join(f"{ratio:.3f}" if ratio < 10 else f"{ratio:.1f}" for ratio in ratios)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", action="append", choices=METHODS)
    arguments = parser.parse_args()
    methods = arguments.only or list(METHODS)
    report(arguments.folder, "online", [name for name in methods if name != "GPBoost"])
    report(arguments.folder, "few_shot", methods)


if __name__ == "__main__":
    main()
