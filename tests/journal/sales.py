"""A small table of sales, and its nights."""

import datetime as dt
import pickle

import numpy as np
import polars as pl
import pytest

import lltk
from lltk.workflows import learn_new_rows

c = pl.col


def sales(stores=4, days=30):
    rng, day = np.random.default_rng(0), np.repeat(np.arange(days), stores)
    store, price = np.tile(np.arange(stores), days), rng.normal(size=len(day))
    return pl.DataFrame(
        {
            "store": [f"store {k}" for k in store],
            "date": [dt.date(2024, 1, 1) + dt.timedelta(int(k)) for k in day],
            "price": price,
            "y": 100 + 5 * store - 3 * price + rng.normal(size=len(day)),
        }
    )


PANEL = sales()
ROWS = PANEL.drop("date")
ORDERS = ROWS.with_row_index("order_id")


def run(frame, engine=None, read=(), **options):
    engine = engine or lltk.Engine("pooled", baselines=False, bounds=())
    time = "date" if "date" in frame else None
    table = engine.read_tasks(frame, task="store", target="y", time=time, **dict(read))
    update = learn_new_rows(engine, table, **options)
    return engine, (update.new, update.changed, update.deleted, update.skipped)


def assert_as_one_run(engine, frame, **options):
    once = run(frame, **options)[0]
    assert engine.report().labels == once.report().labels
    ours, theirs = (own.predict_table(frame)["prediction"].to_numpy() for own in (engine, once))
    assert ours == pytest.approx(theirs, rel=1e-9)


def edited(frame, row):
    return frame.with_columns(c("y") + (pl.int_range(pl.len()) == row))


def shipped(engine):
    """The engine without its journal."""
    return pickle.loads(pickle.dumps(engine))
