"""Wide tasks: the last third's loss over that of an oracle that knows the true prior.

python -m tests.benchmarks.wide [META [CASE ...]]
"""

import sys
import tempfile
import time
from pathlib import Path

import attrs
import numpy as np
import polars as pl

import lltk


@attrs.frozen
class Case:
    """Weights are μ + Lv + ε, and those parts give the scores the variances below."""

    tasks: int = 300
    rows: int = 50
    columns: int = 400
    rank: int = 4
    shared: float = 0.0
    subspace: float = 1.0
    own: float = 0.0
    decay: float = 0.0  # the columns' kth principal variance is k to the power of minus this
    relevant: int | None = None  # the number of columns that matter
    classes: bool = False
    table: bool = False


CASES = {
    "subspace": Case(),
    "table": Case(table=True),
    "100": Case(columns=100, table=True),
    "1000": Case(columns=1000, table=True),
    "strong": Case(subspace=4.0),
    "short": Case(tasks=1000, rows=10, columns=200),
    "long": Case(tasks=60, rows=250, columns=150),
    "rank-12": Case(rank=12, columns=200),
    "correlated": Case(decay=1.0, shared=1.0, own=0.1),
    "few-columns": Case(tasks=100, shared=1.0, relevant=8),
    "unrelated": Case(tasks=100, subspace=0.0, own=1.0),
    "identical": Case(tasks=100, subspace=0.0, shared=1.0),
    "classes": Case(columns=200, subspace=9.0, shared=2.0, classes=True),
}
NOISE = 0.5


def simulate(case, seed=0):
    """Each task's rows and labels, the true μ, and a root of the weights' covariance."""
    rng, d = np.random.default_rng(seed), case.columns
    mixing = np.eye(d)
    if case.decay:
        spectrum = np.arange(1.0, d + 1) ** -case.decay
        mixing = (
            np.sqrt(spectrum / spectrum.mean())[:, None] * np.linalg.qr(rng.normal(size=(d, d)))[0]
        )
    parts = rng.normal(size=(d, 1 + case.rank)) * (np.arange(d) < (case.relevant or d))[:, None]
    parts /= np.linalg.norm(mixing @ parts, axis=0)
    mean, root = parts[:, 0] * case.shared**0.5, parts[:, 1:] * (case.subspace / case.rank) ** 0.5
    if case.own:
        root = np.hstack([root, np.eye(d) * (case.own / d) ** 0.5])
    tasks = []
    for _ in range(case.tasks):
        X = rng.normal(size=(case.rows, d))
        X = X @ mixing if case.decay else X
        scores = X @ (mean + root @ rng.normal(size=root.shape[1]))
        noise = rng.logistic(size=len(X)) if case.classes else rng.normal(0, NOISE, len(X))
        tasks.append((X, np.sign(scores + noise) if case.classes else scores + noise))
    return tasks, mean, root


def oracle_loss(X, y, mean, root, classes):
    belief, sd = lltk.Gaussian.isotropic(root.shape[1]), 1.0 if classes else NOISE
    scores = belief.run(X @ root / sd, y / sd, X @ mean / sd, classes).scores * sd
    return np.mean(np.logaddexp(0, -y * scores) if classes else (scores - y) ** 2)


def measure(meta, case):
    """The ratio of losses, the state's size over the rows', and the CPU seconds."""
    tasks, mean, root = simulate(case)
    start = time.process_time()
    if case.table:
        X, y = map(np.concatenate, zip(*tasks, strict=True))
        names = np.repeat(np.arange(case.tasks), case.rows)
        stream = lltk.read_tasks(pl.DataFrame({"t": names, "x": X, "y": y}), task="t", target="y")
    else:
        stream = (lltk.Task(k, X, y) for k, (X, y) in enumerate(tasks))
    engine = lltk.Engine(meta, loss="logistic" if case.classes else None, scale=True)
    visits, last = engine.run(stream).visits, case.tasks // 3
    seconds = time.process_time() - start
    with tempfile.TemporaryDirectory() as folder:
        engine.save(path := Path(folder, "state"))
        size = path.stat().st_size / sum(X.nbytes for X, _ in tasks)
    best = np.mean([oracle_loss(*task, mean, root, case.classes) for task in tasks[-last:]])
    return np.mean([visit.loss for visit in visits[-last:]]) / best, size, seconds


if __name__ == "__main__":
    meta, *names = sys.argv[1:] or ["auto"]
    measure(meta, Case(tasks=6, rows=20, columns=100, table=True))  # compiles the loops
    print("| Case | Loss / oracle's | State / rows | CPU seconds |\n|---|--:|--:|--:|")
    for name in names or CASES:
        print(
            "| {} | {:.2f} | {:.2f} | {:.1f} |".format(name, *measure(meta, CASES[name])),
            flush=True,
        )
