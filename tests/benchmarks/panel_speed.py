"""The speed of `lltk run --time` beside river's, and the growth of its state.

    python -m tests.benchmarks.panel_speed [TASKS [PERIODS]]

lltk's time is the whole command's, from starting Python to the saved state. River's is only its
loop over rows that are dicts already, with one scaler and linear model for each task.
"""

import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl
from river import linear_model, preprocessing

FEATURES = 10
TIMES = {
    "numbers": lambda periods: periods,
    "weekly dates": lambda periods: np.datetime64("2020-01-06") + 7 * periods,
    "daily dates": lambda periods: np.datetime64("2020-01-06") + periods,
}


def panel(tasks, periods):
    """Tasks with drifting levels and similar effects."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(periods, tasks, FEATURES))
    effects = rng.normal(size=FEATURES) + rng.normal(0, 0.3, (tasks, FEATURES))
    levels = rng.normal(50, 3, tasks) + rng.normal(0, 0.2, (periods, tasks)).cumsum(axis=0)
    y = levels + (X * effects).sum(axis=2) + rng.normal(size=levels.shape)
    columns = {"task": np.tile(np.arange(tasks), periods), "time": np.arange(periods).repeat(tasks)}
    columns |= {f"x{j}": X[:, :, j].ravel().round(4) for j in range(FEATURES)}
    return pl.DataFrame(columns | {"y": y.ravel().round(4)})


def river_seconds(table):
    rows = list(zip(table["task"], table.select("^x.*$").to_dicts(), table["y"], strict=True))
    start, models = time.process_time(), {}
    for task, x, y in rows:
        if task not in models:
            models[task] = preprocessing.StandardScaler() | linear_model.LinearRegression()
        models[task].predict_one(x)
        models[task].learn_one(x, y)
    return time.process_time() - start


def lltk_seconds_and_bytes(table):
    def spent():
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    with tempfile.TemporaryDirectory() as folder:
        table.write_csv(source := Path(folder, "table.csv"))
        state, start = Path(folder, "state.lltk"), spent()
        arguments = ["--task", "task", "--target", "y", "--time", "time", "--state", state]
        command = [sys.executable, "-m", "lltk", "run", source, *arguments]
        subprocess.run(command, check=True, capture_output=True)
        return spent() - start, state.stat().st_size


def main(tasks=2000, periods=150):
    numbered = panel(tasks, periods)
    lltk_seconds_and_bytes(numbered.head(3 * tasks))  # compiles the kernels
    for name, times in TIMES.items():
        table = numbered.with_columns(time=times(numbered["time"].to_numpy()))
        half = len(table) // 2
        (seconds, size), peer = lltk_seconds_and_bytes(table), river_seconds(numbered)
        growth = (size - lltk_seconds_and_bytes(table.head(half))[1]) / (len(table) - half)
        print(
            f"{name}: {len(table) / seconds:,.0f} rows a CPU second, {peer / seconds:.2f} times "
            f"river's. The state has {size / 1e6:.1f} MB, and grew by {growth:.3f} bytes a row."
        )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
