"""Simulated panels, and the predictions for a whole table."""

import numpy as np
import polars as pl

import lltk
from lltk.workflows import learn_new_rows


def stores(tasks=12, periods=30, seed=0):
    """Monthly sales with a yearly season, a drifting level and an effect of price."""
    rng = np.random.default_rng(seed)
    price = rng.uniform(1, 3, (periods, tasks))
    level = rng.normal(100, 10, tasks) + rng.normal(0, 1, (periods, tasks)).cumsum(axis=0)
    season = 10 * np.sin(2 * np.pi * np.arange(periods) / 12)[:, None]
    sales = level + season - rng.normal(8, 1, tasks) * price + rng.normal(0, 1, price.shape)
    months = (np.datetime64("2020-01") + np.arange(periods)).astype("datetime64[D]")
    names = [f"s{i}" for i in range(tasks)] * periods
    columns = {"store": names, "month": months.repeat(tasks), "price": price.ravel().round(2)}
    return pl.DataFrame(columns | {"sales": sales.ravel().round(2)})


def series(y, time=None):
    """One task, with no features."""
    time = np.arange(len(y)) if time is None else time
    return pl.DataFrame({"store": "a", "month": time, "sales": np.asarray(y, dtype=float)})


def forecasts(table, engine=None, interval=0.8, **options):
    """The table with the columns of `lltk run --predictions`."""
    engine = engine or lltk.Engine(baselines=False)
    panel = engine.read_tasks(table, task="store", target="sales", time="month", **options)
    made = learn_new_rows(engine, panel, predictions=True, interval=interval).predictions
    return table.hstack(made.drop("task"))


def blanked(table, last):
    """The table without the labels of its last periods."""
    late = pl.col("month").rank("dense", descending=True) <= last
    return table.with_columns(sales=pl.when(~late).then("sales"))


def error(made, truth=None):
    return float(
        np.sqrt((((made["sales"] if truth is None else truth) - made["prediction"]) ** 2).mean())
    )
