"""Small synthetic streams, and what tests ask of them."""

import numpy as np

import lltk


def linear_tasks(
    seed=0, *, tasks=30, rows=15, mean=(2.0, -1.0, 0.0), spread=0.3, noise=0.3, bend=0.0, prefix=""
):
    """Tasks with weights ~ N(mean, spread²), plus `bend` times the first column's square."""
    rng, stream = np.random.default_rng(seed), []
    for t in range(tasks):
        X = rng.standard_normal((rows, len(mean)))
        weights = np.add(mean, np.multiply(spread, rng.standard_normal(len(mean))))
        y = X @ weights + bend * X[:, 0] ** 2 + noise * rng.standard_normal(rows)
        stream.append(lltk.Task(f"{prefix}{t}", X, y))
    return stream


def as_classes(tasks):
    return [lltk.Task(task.name, task.X, lltk.sign(task.y)) for task in tasks]


def nightly(tasks):
    """The same rows, one to a visit: every task's first, then every task's second, and so on."""
    rows = range(len(tasks[0].y))
    return [lltk.Task(t.name, t.X[i : i + 1], t.y[i : i + 1]) for i in rows for t in tasks]


def trained(meta, tasks, **options):
    engine = lltk.Engine(meta, **options)
    engine.run(tasks)
    return engine


def late_loss(meta, tasks, **options):
    """The mean loss on the second half of the visits."""
    visits = lltk.Engine(meta, **options).run(tasks).visits
    return np.mean([visit.loss for visit in visits[len(visits) // 2 :]])
