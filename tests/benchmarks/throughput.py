"""The default model beside river, from a frame: python -m tests.benchmarks.throughput [PART ...]

The parts are long, short, timestamps and million. lltk's time runs from the frame to the learned
engine, with its baselines. River's is only its loop over rows that are dicts already, with a scaler
and a linear model for each task. Both are CPU seconds on one thread, after compilation.
"""

import os

os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", POLARS_MAX_THREADS="1")

import resource
import sys
import tempfile
import time
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import polars as pl

import lltk
from tests.benchmarks.panel_speed import river_seconds

FEATURES, RIVER_ROWS = 10, 100_000


def table(tasks, rows):
    """Related linear tasks, one after another."""
    rng, owners = np.random.default_rng(0), np.repeat(np.arange(tasks), rows)
    columns, y = {"task": owners}, rng.normal(size=len(owners))
    for j in range(FEATURES):
        columns[f"x{j}"] = x = rng.normal(size=len(owners))
        y += x * rng.normal(rng.normal(), 0.3, tasks)[owners]
    return pl.DataFrame(columns | {"y": y})


def learned(frame, **roles):
    engine = lltk.Engine()
    engine.run(lltk.read_tasks(frame, task="task", target="y", **roles))
    return engine


def state_bytes(engine):
    with tempfile.TemporaryDirectory() as folder:
        engine.save(path := Path(folder, "state.lltk"))
        return path.stat().st_size


def report(name, frame, **roles):
    learned(frame.head(5_000), **roles)
    start = time.process_time()
    engine = learned(frame, **roles)
    rate, head = len(frame) / (time.process_time() - start), frame.head(RIVER_ROWS)
    ratio, size = rate * river_seconds(head) / len(head), state_bytes(engine)
    each = size / frame["task"].n_unique()
    print(f"{name}: {rate:,.0f} rows a second, {ratio:.2f} times river's, {each:,.0f} bytes a task")


def long():
    report("20,000 tasks × 100 rows", table(20_000, 100))


def short():
    report("100,000 tasks × 5 rows", table(100_000, 5))


def timestamps(days=50):
    """Each task reports once a day, at a moment of its own."""
    for tasks in (60, 2_000):
        frame = table(tasks, days)
        seconds = np.tile(86_400 * np.arange(days), tasks)
        seconds += np.random.default_rng(0).integers(0, 86_400, len(frame))
        times = np.datetime64("2020-01-06", "ms") + 1000 * seconds
        frame = frame.with_columns(time=times).sort("time")
        report(f"{tasks:,} series with a timestamp for each row", frame, time="time")


def write_million(path):
    frame = table(1_000_000, 10)
    frame.write_parquet(path / "rows.parquet")
    frame.gather_every(10).drop("y").write_parquet(path / "asked.parquet")


def million():
    """From Parquet. Run this part by itself, since the peak is the whole process's."""
    with tempfile.TemporaryDirectory() as folder:
        writer = get_context("spawn").Process(target=write_million, args=[Path(folder)])
        writer.start()
        writer.join()
        start, engine = time.process_time(), learned(Path(folder, "rows.parquet"))
        size = state_bytes(engine)
        engine.predict_table(Path(folder, "asked.parquet"))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    took = time.process_time() - start
    print(f"A million tasks: {took:.0f} s, {size / 1e6:,.0f} bytes a task, peak {peak:.2f} GB")


if __name__ == "__main__":
    for part in sys.argv[1:] or ("long", "short", "timestamps"):
        globals()[part]()
