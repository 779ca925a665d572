"""The same rows give the same bits, wherever batches are cut and however many threads there are."""

from concurrent.futures import ThreadPoolExecutor
from functools import cache
from itertools import pairwise

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_array_equal
from threadpoolctl import threadpool_limits

import lltk


def rows_of(task, **columns):
    """A table with these tasks, and a noisy `score` from which to make labels."""
    rng, n = np.random.default_rng(0), len(task)
    x, z, day = rng.normal(size=n), rng.normal(size=n), rng.integers(3, size=n)
    level, slope = rng.normal(size=(2, task.max() + 1))[:, task]
    score = level + (1 + 0.3 * slope) * x + 0.5 * day + 0.5 * rng.normal(size=n)
    days = np.array(["week", "saturday", "sunday"])[day]
    return pl.DataFrame({"task": task, "x": x, "z": z, "day": days, **columns}), score


def grouped(labels, tasks=70, **options):
    sizes = np.random.default_rng(1).integers(1, 9, tasks)
    frame, score = rows_of(np.repeat(np.arange(tasks), sizes))
    return lltk.read_tasks(labels(frame, score), task="task", target="y", **options)


def numbers():
    return grouped(lambda frame, score: frame.with_columns(y=20 + score))


def two_classes():
    return grouped(lambda frame, score: frame.with_columns(y=score > 0.5))


def counts():
    draw = np.random.default_rng(2).poisson
    return grouped(lambda frame, score: frame.with_columns(y=draw(np.exp(score / 2 + 1))))


def many_classes():
    words = np.array(["bus", "car", "train"])
    return grouped(lambda frame, s: frame.with_columns(y=words[np.digitize(s, [0, 1])]), 40)


def ids():
    def rated(frame, score):
        film = np.random.default_rng(2).integers(60, size=len(score))
        return frame.with_columns(film=film, y=score + np.sin(film))

    return grouped(rated, kinds={"film": "category"})


def untidy():
    """Far values, blanks, a late category, tasks without labels, and a first negative label."""

    def spoilt(frame, score):
        row, y = pl.int_range(pl.len()), 20 + score
        y[[3, 100, 101, 250]], y[200], y[::17] = 99999, -1, np.nan
        return frame.with_columns(
            x=pl.when(row == 150).then(1e6).when(row != 180).then("x"),
            day=pl.when(row > 220, row % 3 == 0).then(pl.lit("holiday")).otherwise("day"),
            y=pl.when(~pl.col("task").is_in([30, 31, 55])).then(pl.Series(y)),
        )

    return grouped(spoilt)


def returning():
    rng = np.random.default_rng(0)
    levels, Xs = rng.normal(size=15), rng.normal(size=(70, 4, 2))
    return [
        lltk.Task(name, X, levels[name] + X @ [1, -1] + rng.normal(size=4) / 2)
        for name, X in zip(rng.integers(15, size=70).tolist(), Xs, strict=True)
    ]


def change():
    rng = np.random.default_rng(0)
    return [
        lltk.Task(t, X, X @ [2, -1] * (1 if t < 66 else -1) + rng.normal(size=6) / 4)
        for t, X in enumerate(rng.normal(size=(90, 6, 2)))
    ]


def panel():
    frame, score = rows_of(np.tile(np.arange(6), 24), week=np.arange(24).repeat(6))
    frame = frame.with_columns(y=20 + score).filter(pl.int_range(pl.len()) % 11 != 3)
    return lltk.read_tasks(frame, task="task", target="y", time="week")


def timestamps():
    rng = np.random.default_rng(3)
    when = np.datetime64("2024-01-01", "ms") + 1000 * np.cumsum(rng.integers(1, 9000, 120))
    frame, score = rows_of(rng.integers(12, size=120), when=when)
    return lltk.read_tasks(frame.with_columns(y=20 + score), task="task", target="y", time="when")


STREAMS = [numbers, two_classes, counts, many_classes, ids, untidy, returning, change]
STREAMS += [panel, timestamps]


def options_for(stream):
    """Those of the engine, and those of each call."""
    interval = None if stream in (two_classes, many_classes) else 0.9
    return {"loss": "poisson" if stream is counts else None}, {"interval": interval}


def figures(engine, results):
    """All the numbers that a user can get from the results, the record and what is served."""
    found = {"predictions": np.concatenate([result.predictions for result in results])}
    if results[-1].ranges is not None:
        found["ranges"] = np.concatenate([result.ranges for result in results])
    report = engine.report()
    for name, visits in (("results", results), ("record", report.visits)):
        losses = [(visit.loss, *visit.baselines.values()) for visit in visits]
        found[name] = np.array(losses, float)
    found["bounds"] = np.array([(bound.value, bound.measured) for bound in report.bounds], float)
    row = {"x": 1.0, "z": 0.5, "day": "week", "film": 3} if engine.schema else [[1.0, 0.5]]
    found["served"] = np.array([engine.predict(task, row) for task in (*engine.tasks[::5], "new")])
    return found


def assert_same_bits(found, expected):
    for name, values in expected.items():
        assert_array_equal(found[name], values, err_msg=name)


@cache
def in_one_run(stream, **more):
    settings, asked = options_for(stream)
    engine, results = lltk.Engine(**settings, **more), []
    engine.run(stream(), each=results.append, **asked)
    return figures(engine, results)


@pytest.mark.parametrize("stream", STREAMS)
def test_one_by_one_in_one_run_and_resumed_are_the_same(stream, tmp_path):
    (settings, asked), tasks, expected = options_for(stream), stream(), in_one_run(stream)
    engine = lltk.Engine(**settings)
    assert_same_bits(figures(engine, [engine.learn(task, **asked) for task in tasks]), expected)

    engine, results = lltk.Engine(**settings), []
    cuts = np.random.default_rng(0).choice(np.arange(2, len(tasks) - 3), 5, replace=False)
    for start, stop in pairwise([0, 1, *sorted(cuts), len(tasks) - 3, len(tasks)]):
        engine.run(tasks[start:stop], each=results.append, **asked)
        engine.save(tmp_path / "state")
        engine = lltk.Engine.load(tmp_path / "state")
    assert_same_bits(figures(engine, results), expected)


def test_an_executor_changes_no_bit():
    with ThreadPoolExecutor(3) as executor:
        assert_same_bits(in_one_run(numbers, executor=executor), in_one_run(numbers))


def test_the_number_of_threads_changes_no_bit():
    rng = np.random.default_rng(0)
    Xs = rng.normal(size=(6, 130, 110))  # large enough for a BLAS to share them out
    tasks = [lltk.Task(t, X, X[:, :9].sum(axis=1) + rng.normal(size=130)) for t, X in enumerate(Xs)]

    def made(threads):
        engine, results = lltk.Engine(baselines=True), []
        with threadpool_limits(threads):
            report = engine.run(tasks, each=results.append, interval=0.8)
            return {
                "ranges": np.concatenate([result.ranges for result in results]),
                "losses": report.visits.losses,
                "served": engine.quantiles(3, Xs.reshape(-1, 110), [0.1, 0.5]),
            }

    assert_same_bits(made(2), made(1))
