"""Small seeded streams and tables that many tests share."""

import numpy as np
import polars as pl

import lltk

BARE = {"baselines": False, "bounds": ()}
"""Options for an engine whose own predictions are all that a test reads."""


def related_tasks(count=10, rows=20, d=3, *, classes=False, seed=0):
    """Linear tasks whose weights lie near one another."""
    rng = np.random.default_rng(seed)
    shared = rng.normal(size=d)
    tasks = []
    for t in range(count):
        X = rng.normal(size=(rows, d))
        y = X @ (shared + 0.2 * rng.normal(size=d)) + 0.3 * rng.normal(size=rows)
        tasks.append(lltk.Task(f"t{t}", X, lltk.sign(y) if classes else y))
    return tasks


def shop_table(shops=10, rows=20, *, seed=0):
    """Sales by shop, from a price, a size and a kind of day."""
    rng = np.random.default_rng(seed)
    shop = np.repeat(np.arange(shops), rows)
    price, size = rng.normal(10, 2, len(shop)), rng.normal(size=len(shop))
    day = rng.integers(3, size=len(shop))
    sales = 100 - 3 * price + size + 2 * day + rng.normal(size=shops)[shop]
    return pl.DataFrame(
        {
            "shop": [f"s{s}" for s in shop],
            "price": price.round(3),
            "size": size.round(3),
            "day": np.array(["week", "saturday", "sunday"])[day],
            "sales": (sales + 0.5 * rng.normal(size=len(shop))).round(3),
        }
    )


def read_shops(frame, **options):
    return lltk.read_tasks(frame, task="shop", target="sales", **options)


def online_predictions(engine, tasks):
    return np.concatenate([engine.learn(task).predictions for task in tasks])


def built_in(kind):
    """The names of the default plugins' components of one kind."""
    offers = lltk.registry.lookup.offers(kind)
    return [cls.name for plugin, cls in offers if plugin.name.startswith("lltk_")]


def predicting_metas():
    """Those that predict, and need no time column."""
    metas = [lltk.build("meta", name) for name in built_in("meta")]
    return [meta.name for meta in metas if meta.learns and not isinstance(meta, lltk.Forecaster)]
