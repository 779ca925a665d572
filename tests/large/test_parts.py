"""What is asked of all the rows is worked out part by part, and the driver sees the answers."""

import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import lltk
from lltk import workers
from lltk.journal import hashes
from lltk.journal.moments import TASKS
from lltk.tables.large import records_of
from lltk.tables.parts import Parts
from tests.large.shops import SCATTERED, c, folder, run, summary


@pytest.mark.parametrize("rows", [0, 1, 480])
def test_counts_and_extremes_are_those_of_the_whole(rows):
    frame = SCATTERED[:rows]
    parts = Parts.of(frame).spilled()
    assert parts.count() == rows
    assert parts.count(c("y").is_null()) == frame["y"].null_count()
    assert parts.totals(pl.len(), c("price").count()) == (rows, frame["price"].count())
    assert (parts.min(c("y")), parts.max(c("y"))) == (frame["y"].min(), frame["y"].max())
    assert parts.min(pl.when(c("y") < 0).then("y")) is None


def test_the_driver_merges_a_result_for_each_run_of_parts():
    parts = Parts.of(pl.DataFrame({"key": np.arange(100 * 500) % 7})).spilled()
    merged = []

    def distinct(frame):
        if threading.current_thread() is threading.main_thread():
            merged.append(len(frame))
        return frame.unique(maintain_order=True)

    with ThreadPoolExecutor(2) as threads, workers.using(executor=threads):
        assert parts.reduced(distinct)["key"].to_list() == list(range(7))
    assert len(parts.frames) == 100
    assert sum(merged) <= 2 * 10 * 7


def test_moments_are_those_of_the_first_tasks_wherever_their_rows_lie():
    rng, rows = np.random.default_rng(0), 1500
    task = rng.integers(2 * TASKS, size=rows)
    columns = {"shop": [f"shop {k}" for k in task], "size": 0.1 * task, "y": rng.normal(size=rows)}
    frame = pl.DataFrame(columns)
    table = lltk.read_tasks(folder(frame, rows=500), task="shop", target="y")
    found = hashes.moments_of(records_of(table, 1.0), table.schema)
    figures = pl.len(), c("y").mean(), (c("y").var(ddof=0) * pl.len()).alias("squares")
    names, *expected = frame.group_by("shop").agg(figures).sort("shop")[:TASKS]
    assert found.tasks == tuple(names)
    for ours, theirs in zip((found.counts, found.means, found.squares), expected, strict=True):
        np.testing.assert_allclose(ours[:, 0], theirs, rtol=1e-6)
    assert not found.squares[:, 1].any()  # so `size` is known to be constant in each task


def test_local_workers_give_the_same_state_without_a_time_column():
    source, found = folder(SCATTERED.drop("date")), []
    for jobs in (1, 2):
        engine, update = run(source, read={"jobs": jobs}, jobs=jobs, interval=0.8)
        engine.save(f"{jobs}.lltk")
        files = sorted(path.name for path in Path(f"{jobs}.lltk.rows").iterdir())
        found.append((summary(update), Path(f"{jobs}.lltk").read_bytes(), files))
    assert found[0] == found[1]
