"""How often the 80% ranges of totals hold, by simulation: `python -m tests.benchmarks.totals`."""

import argparse
import logging

import numpy as np
import polars as pl

import lltk

DISTANCES = (1, 4, 8)
SHOCKS = {
    "none shared": {},
    "shared by all, passing": {"passing": 1.0},
    "shared by all, lasting": {"lasting": 0.4},
    "shared in each store, passing": {"passing": 1.0, "by_store": True},
    "shared in each store, lasting": {"lasting": 0.4, "by_store": True},
}


def sales(rng, stores, products, periods, passing=0.0, lasting=0.0, by_store=False):
    """Series of different sizes that drift, with noise of their own and any shocks in common."""
    shape, common = (periods, stores, products), (periods, stores if by_store else 1, 1)
    own = rng.normal(size=shape) + 0.2 * rng.normal(size=shape).cumsum(axis=0)
    shared = passing * rng.normal(size=common) + lasting * rng.normal(size=common).cumsum(axis=0)
    y = np.exp(rng.normal(0, 0.5, shape[1:])) * (100 + 3 * (own + shared))
    keys = dict(zip(("week", "store", "product"), np.indices(shape).reshape(3, -1), strict=True))
    return pl.DataFrame(keys | {"sold": y.ravel()})


def coverage(seeds, origins, stores=6, products=8, history=50, **shocks):
    """For "all" and for "store", the share of totals in their ranges at each of the distances."""
    held, horizon = [], max(DISTANCES)
    for seed in range(seeds):
        table = sales(
            np.random.default_rng(seed), stores, products, history + origins + horizon, **shocks
        )
        panel = lltk.read_tasks(table, task=["store", "product"], target="sold", time="week")
        named = table.with_columns(pl.col("store").cast(str), all=pl.lit("all"), time="week")
        engine = lltk.Engine(baselines=False)
        engine.run(iter(panel[:history]))
        for period in panel[history : history + origins]:
            engine.learn(period)
            for by in ("all", "store"):
                truth = named.group_by("time", task=by).agg(pl.sum("sold"))
                made = engine.forecast(horizon, total_by=by).join(truth, on=["task", "time"])
                inside = pl.col("sold").is_between("lower", "upper")
                held.append(made.select("ahead", by=pl.lit(by), held=inside))
    shares = pl.concat(held).filter(pl.col("ahead").is_in(DISTANCES)).group_by("by", "ahead").mean()
    return {by: own["held"].to_list() for (by,), own in shares.sort("by", "ahead").group_by("by")}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=6)
    parser.add_argument("--origins", type=int, default=25)
    options = parser.parse_args()
    logging.getLogger("lltk").setLevel(logging.ERROR)
    print(f"Coverage at {DISTANCES} periods ahead\n{'shocks':32}{'all':16}store")
    for name, shocks in SHOCKS.items():
        found = coverage(options.seeds, options.origins, **shocks)
        cells = (" ".join(f"{share:.0%}" for share in found[by]) for by in ("all", "store"))
        print(f"{name:32}", *(f"{cell:16}" for cell in cells), sep="", flush=True)
