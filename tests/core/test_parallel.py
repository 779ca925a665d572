"""Threads share the compiled work of learning, and change no bit."""

import threading

import numpy as np
import polars as pl
import pytest

import lltk
from lltk.core import parallel


def test_parts_run_on_other_threads_only_where_asked_for():
    def threads():
        return set(parallel.spread(lambda _: threading.get_ident(), range(4)))

    with parallel.on_threads(2):
        assert threading.get_ident() not in threads()
        assert parallel.spans(5, 10**9) == [slice(0, 2), slice(2, 5)]
    assert threads() == {threading.get_ident()}


@pytest.mark.parametrize(
    ("tasks", "rows", "roles"), [(24, 30, {}), (300, 6, {"time": "time"})], ids=["trees", "time"]
)
def test_the_default_model_gives_the_same_bits_on_three_threads(tasks, rows, roles, monkeypatch):
    monkeypatch.setattr(parallel, "_LEAST_STEPS", 1)
    rng = np.random.default_rng(0)
    a, b, noise = rng.normal(size=(3, tasks * rows))
    columns = {"task": np.arange(tasks).repeat(rows), "a": a, "b": b, "y": a * b + noise / 4}
    frame = pl.DataFrame(columns | {"time": np.tile(np.arange(rows), tasks)})
    table = lltk.read_tasks(frame, task="task", target="y", **roles)

    def predictions(threads):
        made = []
        lltk.Engine().run(table, each=lambda result: made.append(result.predictions), jobs=threads)
        return np.concatenate(made)

    np.testing.assert_array_equal(predictions(3), predictions(1))
