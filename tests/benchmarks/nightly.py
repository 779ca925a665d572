"""What a night that restates the last week costs, and what the journal takes, by length of history.

    python -m tests.benchmarks.nightly [--series 2000] [--periods 150 1500] [--meta auto]

A night loads the state, reads seven restated days and a new one, learns them and saves the state.
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl

import lltk
from lltk.workflows import learn_new_rows

RESTATED, NIGHTS = 7, 3


def sales(series, periods):
    rng = np.random.default_rng(0)
    day, store = np.repeat(np.arange(periods), series), np.tile(np.arange(series), periods)
    price = rng.normal(10, 1, len(day)).round(2)
    level = rng.uniform(50, 150, series)[store] * (1 + 0.1 * np.sin(2 * np.pi * day / 7))
    y = (level - 3 * price + 5 * rng.normal(size=len(day))).round(2)
    frame = pl.DataFrame({"store": store, "day": day, "price": price, "sales": y})
    return frame.with_columns(pl.format("s{}", "store").alias("store"), pl.col("day").cast(pl.Date))


def measure(series, periods, meta, folder):
    """The median night's CPU seconds, and the bytes of the table, the rows and the checkpoints."""
    frame, state, seconds = sales(series, periods + NIGHTS), folder / "state", []
    engine = lltk.Engine(meta)
    first = frame[: series * periods]
    learn_new_rows(engine, engine.read_tasks(first, task="store", target="sales", time="day"))
    engine.save(state)
    for night in range(NIGHTS):
        week = frame.slice(series * (periods + night - RESTATED), series * (RESTATED + 1))
        start = time.process_time()
        engine = lltk.Engine.load(state)
        restated = engine.read_tasks(week.with_columns(pl.col("sales") + night + 1))
        assert learn_new_rows(engine, restated).changed == series * RESTATED
        engine.save(state)
        seconds.append(time.process_time() - start)
    frame.write_parquet(folder / "table.parquet")
    patterns = "table.parquet", "state.rows/*.parquet", "state.rows/*.checkpoint", "state"
    sizes = [sum(path.stat().st_size for path in folder.glob(own)) for own in patterns]
    return np.median(seconds), *sizes


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--series", type=int, default=2000)
    parser.add_argument("--periods", type=int, nargs="+", default=[150, 1500])
    parser.add_argument("--meta", default="auto")
    given = parser.parse_args()
    print("| Periods | A night | Table as Parquet | Journal's rows | Checkpoint | State |")
    for periods in given.periods:
        with tempfile.TemporaryDirectory() as folder:
            seconds, *sizes = measure(given.series, periods, given.meta, Path(folder))
        shown = " | ".join(f"{size / 1e6:.1f} MB" for size in sizes)
        print(f"| {periods:,} | {seconds:.2f} s | {shown} |", flush=True)


if __name__ == "__main__":
    main()
