"""A table whose later rows bring what its first ones do not show, and its files."""

import datetime as dt
import shutil
from pathlib import Path

import numpy as np
import polars as pl

import lltk
from lltk.workflows import learn_new_rows

c = pl.col


def shops(count=12, days=40):
    rng, day = np.random.default_rng(0), np.repeat(np.arange(days), count)
    shop, price = np.tile(np.arange(count), days), rng.normal(size=len(day))
    frame = pl.DataFrame(
        {
            "order_id": np.arange(len(day)),
            "shop": [f"shop {k}" for k in shop],
            "date": [dt.date(2024, 1, 1) + dt.timedelta(int(k)) for k in day],
            "price": price,
            "offer": rng.choice(["none", "half", "gift"], len(day)),
            "y": 100 + 5 * shop - 3 * price + rng.normal(size=len(day)),
        }
    )
    return frame.with_columns(
        offer=pl.when(c("order_id") % 150 == 149).then(pl.lit("late")).otherwise("offer"),
        price=pl.when(c("order_id") != 333).then("price"),
        y=pl.when(c("order_id") % 101 > 0).then("y"),
    )


PANEL = shops()
SCATTERED = PANEL.sample(fraction=1, shuffle=True, seed=0)


def folder(frame, name="files", rows=70):
    shutil.rmtree(name, ignore_errors=True)
    Path(name).mkdir()
    for k, part in enumerate(frame.iter_slices(rows)):
        part.write_parquet(f"{name}/part-{k}.parquet")
    return name


def run(source, engine=None, read=(), **options):
    """Learn a frame or a folder, by its dates if it has any."""
    engine = engine or lltk.Engine("pooled", baselines=False)
    names = source if isinstance(source, pl.DataFrame) else pl.read_parquet(source, n_rows=0)
    time = "date" if "date" in names else None
    table = engine.read_tasks(source, task="shop", target="y", time=time, **dict(read))
    assert isinstance(table, lltk.tables.LargeTable) == isinstance(source, str)
    return engine, learn_new_rows(engine, table, predictions=True, **options)


def summary(update):
    """All that a run says."""
    counts = update.new, update.changed, update.deleted, update.skipped
    return counts, update.predictions.rows(named=True), repr(update.report)
