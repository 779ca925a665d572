"""What each part of the default model buys: python -m tests.benchmarks.ablations

Each part is switched off in turn, on simulated data of the kind that it is for, and on plain data.
The figures are the error without it over the error with it, as geometric means over the seeds.
"""

import logging
from functools import cache
from unittest.mock import patch

import numpy as np
import polars as pl

import lltk
from lltk.features.fence import Fence
from lltk.numerics.schedule import Cusum
from lltk_auto import defaults
from lltk_auto.scheduler import Scheduler
from lltk_dynamic import refitting
from lltk_dynamic.histories import Histories
from lltk_dynamic.origins import Slot
from lltk_prior.trees import refining

SEEDS = (11, 12, 13)


@cache
def stream(kind, seed, tasks=120, rows=16):
    """A frame, and the true mean of each row. Only the later tasks are scored."""
    rng, task = np.random.default_rng(seed), np.repeat(np.arange(tasks), rows)
    X, weights = rng.normal(size=(len(task), 4)), rng.normal([1, -1, 0.5, 0], 0.3, (tasks, 4))
    if kind == "a change":
        weights[tasks // 2 :] *= -1
    mean, noise = (X * weights[task]).sum(axis=1), rng.normal(0, 0.5, len(task))
    mean += (kind == "curves") * X[:, 0] ** 2 + (kind == "an interaction") * X[:, 0] * X[:, 1]
    y = mean + noise
    if kind == "sizes from 1 to 10,000":
        mean = 10 ** rng.uniform(0, 4, tasks)[task] * np.exp(mean / 5)
        y = mean * (1 + noise / 10)
    clean = rng.random(len(y)) > 0.01 * (kind == "1% of labels −999")
    return pl.DataFrame(X).with_columns(task=task, y=np.where(clean, y, -999)), mean


def stream_error(kind, seed):
    (frame, mean), made = stream(kind, seed), []
    table = lltk.read_tasks(frame, task="task", target="y")
    lltk.Engine(baselines=False).run(table, each=lambda result: made.append(result.predictions))
    late = (frame["task"] >= 75).to_numpy()
    return np.mean(
        (np.concatenate(made) - np.where(frame["y"] > -999, frame["y"], mean))[late] ** 2
    )


def served_error(kind, seed, tasks=80, rows=60):
    """The error after a run, on half the tasks, which are new, and on more rows of the others."""
    rng = np.random.default_rng(seed)
    X, levels = rng.normal(size=(tasks, 2 * rows, 4)), rng.normal(size=(tasks, 1))
    if kind == TELLING:
        X[..., 3] = rng.normal(size=(tasks, 1))
    y = levels + X[..., 0] * X[..., 1] + rng.normal(0, 0.5, X.shape[:2])
    y += (kind == FOLLOWING) * np.sign(levels) * np.abs(X[..., 2])
    engine = lltk.Engine(baselines=False)
    engine.run(lltk.Task(t, X[t, :rows], y[t, :rows]) for t in range(tasks // 2))
    return np.mean([(engine.predict(t, X[t, rows:]) - y[t, rows:]) ** 2 for t in range(tasks)])


def panel_error(kind, seed, tasks=20, periods=48, ahead=12):
    daily = kind == "a peak on a day of the month"
    periods *= 5 if daily else 2 if kind in (SPARSE, RARE) else 1  # rare events take long to learn
    tasks *= 10 if kind in (SPARSE, RARE) else 1
    rng, shape = np.random.default_rng(seed), (periods + ahead, tasks)
    y = 100 + rng.normal(0, 1, shape).cumsum(axis=0) + rng.normal(0, 2, shape)
    if kind == "noisy waves":
        turns = np.arange(len(y))[:, None] / rng.uniform(12, 30, tasks) + rng.random(tasks)
        y = 100 + 20 * np.sin(2 * np.pi * turns) + rng.normal(0, 3, shape)
    if kind.startswith("sales"):
        y = (rng.random(shape) < (0.1 if kind == SPARSE else 0.04)) * rng.lognormal(
            1, 0.7, shape
        ).round()
        y[periods:] = y.mean()
    if kind == "lone shocks":
        y = 100 + rng.normal(0.5, 0.1, shape).cumsum(axis=0)
        y[:periods] -= 10 * (rng.random((periods, tasks)) < 0.02)
    if kind == "steps three periods ago":
        y[periods - 3 :, ::5] += 30
    if kind == "huge spikes three periods ago":
        y[periods - 3, ::5] += 200
    if kind == "late launches":
        y[:42, ::3] = 0.0
    if kind == "products that end":
        y *= 1 + np.sin(np.arange(len(y)) * np.pi / 6)[:, None] / 2
        y[40:, ::3] = 0.0
    time, task = np.indices(shape).reshape(2, -1)
    time = (np.datetime64("2015-01-01" if daily else "2015-01") + time).astype("datetime64[D]")
    y = y.ravel() * (1 + daily * ((time - time.astype("M8[M]")).astype(int) == 4) / 2)
    frame, engine = pl.DataFrame({"task": task, "time": time, "y": y}), lltk.Engine(baselines=False)
    engine.run(lltk.read_tasks(frame.head(periods * tasks), task="task", target="y", time="time"))
    future = frame.tail(ahead * tasks)
    errors = engine.predict_table(future.drop("y"))["prediction"] - future["y"]
    return errors.mean() ** 2 if kind.endswith("in total") else (errors**2).mean()


def without(name):
    usual = defaults._usual
    return patch.object(
        defaults, "_usual", lambda ctx: [pair for pair in usual(ctx) if name not in str(pair[0])]
    )


STREAM_PARTS = {
    "the curves": ("curves", without("learned-curves")),
    "the shared trees": ("an interaction", without("shared-trees")),
    "the prior on logarithms": ("sizes from 1 to 10,000", without("proportional")),
    "the prior with a window": ("a change", without("window")),
    "the change detector": ("a change", patch.object(Cusum, "updated", lambda c, *_: (c, None))),
    "the fences": (
        "1% of labels −999",
        patch.object(Fence, "about", lambda values: Fence.open(values.shape[1])),
    ),
    "resting": ("curves", patch.object(Scheduler, "_worth_running", lambda own: own.awake)),
}
TELLING, FOLLOWING = "a column that tells tasks apart", "curves that follow a task's level"
SERVED_PARTS = {
    "the trees for new tasks": (TELLING, patch.object(refining, "_APART_SHARE", 0.0)),
    "the trees for large tasks": (FOLLOWING, patch.object(refining, "_LEAST_ROWS", np.inf)),
}
SPARSE, RARE = "sales in 10% of periods", "sales in 4% of periods, in total"
PANEL_PARTS = {
    "the record by distance": ("noisy waves", patch.object(Slot, "put", lambda own, *_: own)),
    "the forecasts from lags": (
        "noisy waves",
        patch.object(refitting, "_WINDOW_PRIOR", (1e-99,) * 2),
    ),
    "the trees in time": (
        "a peak on a day of the month",
        patch("lltk_dynamic.corrections._fitted", lambda *_: None),
    ),
    "doubting a jump": ("lone shocks", patch("lltk_dynamic.jumps._JUMP", np.inf)),
    "following a step": ("steps three periods ago", patch("lltk_dynamic.jumps._BORNE_OUT", 1e12)),
    "the limit on a jump": (
        "huge spikes three periods ago",
        patch("lltk_dynamic.jumps._WILD", 1e12),
    ),
    "the noise of one more sale": (RARE, patch("lltk_dynamic.histories.SPARSE_PACE", 0.0)),
    "the slower pace of sparse series": (
        SPARSE,
        patch.object(Histories, "pace", property(lambda own: np.ones(len(own.last)))),
    ),
    "no logarithms for sparse labels": (
        RARE,
        patch.object(refitting, "_SPARSE_SHARE", 1.0),
    ),
    "the chance that a task has ended": (
        "products that end",
        patch.object(Histories, "alive", lambda own, _: np.ones(len(own.last))),
    ),
    "forgetting zeros before a launch": (
        "late launches",
        patch("lltk_dynamic.histories._LAUNCH_CHANCE", 0.0),
    ),
}


def main():
    logging.disable(logging.WARNING)
    print("| Without | Data that it is for | Error there | On plain data |\n|---|---|--:|--:|")
    groups = {stream_error: STREAM_PARTS, served_error: SERVED_PARTS, panel_error: PANEL_PARTS}
    for error, parts in groups.items():
        usual = cache(error)
        for name, (kind, switch) in parts.items():
            cells = []
            for data in (kind, "plain"):
                with switch:
                    errors = [error(data, seed) for seed in SEEDS]
                logs = np.log(errors) - np.log([usual(data, seed) for seed in SEEDS])
                cells.append(f"{np.exp(logs.mean()):,.3f}")
            print(f"| {name} | {kind} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
