"""Measure lltk beside other online learners: python -m tests.benchmarks.speed [PART ...]

The parts are peers, default, serving, ids, scaling, memory and start. They need
`pip install vowpalwabbit lightgbm`. Work is timed in CPU seconds and in alternation, on one thread,
after compilation.
"""

import argparse
import os
import platform
import subprocess
import sys
import tempfile
import time
import tracemalloc
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

import lltk
from lltk.datasets.exam import exam_table
from lltk.datasets.simulation import simulate
from tests.benchmarks import speed_peers as peers

DICTIONARY = "ewa-ll-dictionary:atoms=2,proposals=10"


def stream(tasks, rows, d=10):
    """Related linear tasks, made as they are asked for."""
    rng = np.random.default_rng(0)
    shared = rng.normal(size=d)
    for t in range(tasks):
        X = rng.normal(size=(rows, d))
        yield lltk.Task(t, X, X @ (shared + 0.3 * rng.normal(size=d)) + rng.normal(size=rows))


def ours(tasks, meta, learner=None):
    return lambda: lltk.Engine(meta, learner=learner).run(tasks)


def seconds(work):
    start, before = time.process_time(), os.times()
    work()
    after = os.times()
    children = after.children_user + after.children_system
    return time.process_time() - start + children - before.children_user - before.children_system


def race(works, turns):
    """The best time of each piece of work."""
    times = [{name: seconds(work) for name, work in works.items()} for _ in range(turns)]
    return {name: min(turn[name] for turn in times) for name in works}


def against_peers():
    simulation, long = simulate().tasks, list(stream(200, 1000))
    plain = {
        "river, plain SGD": peers.river(long, scaled=False),
        "Vowpal Wabbit, from its cache": peers.vowpal_wabbit(long),
        "scikit-learn, SGD": peers.scikit_learn(long),
        "NumPy, row by row": peers.numpy_sgd(long),
    }
    vectorised = {"NumPy, vectorised across tasks": peers.numpy_dictionary(simulation)}
    report(
        (DICTIONARY, "oga:step_size=0.1", simulation, vectorised),
        (DICTIONARY, "oga", simulation, vectorised),
        ("alone", "oga", long, plain),
    )


def default():
    short, lines = list(stream(1000, 100)), []
    for tasks in (short, short[:200]):
        pipeline = {"river, scaler and linear model": peers.river(tasks, scaled=True)}
        lines += [(meta, None, tasks, pipeline) for meta in ("learned-prior", "auto")]
    report(*lines)


def report(*lines):
    print("| Work | Tasks × rows | Rows a second | Peer | Its rows a second | Ratio |")
    print("|---|---|--:|---|--:|--:|")
    for meta, learner, tasks, others in lines:
        work = ours(tasks, meta, learner)
        work()
        times, rows = race({"lltk": work, **others}, turns=5), sum(len(t.y) for t in tasks)
        for name in others:
            own, theirs = rows / times["lltk"], rows / times[name]
            title = f"`{meta}`" + (f" with `{learner}`" if learner else "")
            title += f" | {len(tasks):,} × {len(tasks[0].y):,}"
            print(f"| {title} | {own:,.0f} | {name} | {theirs:,.0f} | {own / theirs:.1f} |")


def table(tasks, rows, categories):
    """Ten numbers, of which one has a curved effect, and a column of `categories`, if any."""
    rng, task = np.random.default_rng(0), np.repeat(np.arange(tasks), rows)
    frame = pd.DataFrame(rng.normal(size=(len(task), 10))).add_prefix("x")
    y = frame["x0"] + frame["x1"] ** 2 + rng.normal(size=tasks)[task] + rng.normal(size=len(task))
    if categories:
        item = rng.permutation(len(task)) % categories
        frame["item"] = pd.Categorical([f"item {k}" for k in item])
        y += rng.normal(size=categories)[item]
    return frame.assign(task=task, y=y)


def serving(calls=200):
    """One row of each task in turn, beside LightGBM's scikit-learn model on the same frames."""
    from lightgbm import LGBMRegressor

    print("| Columns | LightGBM, µs | Frame, µs | Dict, µs |\n|---|--:|--:|--:|")
    for categories in (0, 1000):
        frame, engine = table(calls, 50, categories), lltk.Engine()
        engine.run(lltk.read_tasks(frame, task="task", target="y"))
        X = frame.drop(columns=["task", "y"])
        rival = LGBMRegressor(n_jobs=1, verbose=-1).fit(X, frame["y"])
        frames = [X.iloc[[50 * t]] for t in range(calls)]
        dicts = [row.iloc[0].to_dict() for row in frames]
        works = {
            "rival": partial(consume, rival.predict, frames),
            "frame": partial(consume, engine.predict, range(calls), frames),
            "dict": partial(consume, engine.predict, range(calls), dicts),
        }
        cells = " | ".join(f"{1e6 * own / calls:,.0f}" for own in race(works, turns=5).values())
        print(f"| 10 numbers{' and an id' * bool(categories)} | {cells} |")


def consume(function, *arguments):
    return list(map(function, *arguments))


def ids():
    print("| Categories | Rows | Seconds | State, MB |\n|--:|--:|--:|--:|")
    ours(lltk.read_tasks(table(20, 50, 100), task="task", target="y"), "auto")()
    for categories, tasks in [(100, 200), (1_000, 200), (100_000, 4_000)]:
        frame, engine = table(tasks, 50, categories), lltk.Engine()
        took = seconds(partial(engine.run, lltk.read_tasks(frame, task="task", target="y")))
        with tempfile.TemporaryDirectory() as folder:
            engine.save(state := Path(folder, "state"))
            size = state.stat().st_size / 1e6
        print(f"| {categories:,} | {len(frame):,} | {took:.2f} | {size:.1f} |")


def scaling():
    print("| Work | Tasks × rows | Seconds | Ten times the rows | Ten times the tasks |")
    print("|---|---|---|---|---|")
    for meta, learner, tasks, rows in [
        ("alone", "oga", 10_000, 100),
        ("learned-prior", None, 10_000, 100),
        ("auto", None, 10_000, 100),
        (f"{DICTIONARY},window=50", None, 1_000, 100),
    ]:
        ours(stream(30, rows), meta, learner)()
        small = [(tasks, rows)] * 3  # a short run is noisy, so these surround the long ones
        sizes = [*small, (tasks, 10 * rows), *small, (10 * tasks, rows), *small]
        times = [seconds(ours(list(stream(*size)), meta, learner)) for size in sizes]
        more, longer, base = times.pop(7), times.pop(3), np.mean(times)
        ratios = f"{longer / base:.1f} | {more / base:.1f}"
        print(f"| `{meta}` | {tasks:,} × {rows} | {base:.2f} | {ratios} |")


def memory():
    """Peak allocation over a generated stream, after ten times the rows in as many tasks."""
    ours(stream(30, 100), "auto")()
    for visits in (100, 1_000):
        tasks = (
            lltk.Task(t % 100, task.X, task.y) for t, task in enumerate(stream(visits, 10_000))
        )
        tracemalloc.start()
        lltk.Engine().run(tasks)
        peak = tracemalloc.get_traced_memory()[1] / 1e6
        tracemalloc.stop()
        print(f"auto, {visits * 10_000:,} generated rows in 100 tasks: peak {peak:.1f} MB")


def start():
    with tempfile.TemporaryDirectory() as folder:
        exam_table().write_csv(exam := Path(folder, "exam.csv"))
        # Both sides keep their bytecode, as after a plain installation.
        env = {**os.environ, "NUMBA_CACHE_DIR": folder, "PYTHONDONTWRITEBYTECODE": ""}

        def python(*arguments):
            command = [sys.executable, *arguments]
            return partial(subprocess.run, command, env=env, check=True, capture_output=True)

        run = python("-m", "lltk", "run", exam, "--task", "school", "--target", "score")
        print(f"lltk run on Exam, compiling: {seconds(run):.1f} s")
        times = race({"run": run, "import": python("-c", "import sklearn.linear_model")}, turns=7)
    print(f"lltk run on Exam, warm: {times['run']:.2f} s")
    print(f"import sklearn.linear_model: {times['import']:.2f} s")
    print(f"ratio: {times['run'] / times['import']:.2f}")


PARTS = {"peers": against_peers} | {
    part.__name__: part for part in (default, serving, ids, scaling, memory, start)
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART")
    parts = parser.parse_args().parts or PARTS
    if unknown := set(parts) - set(PARTS):
        parser.error(f"there is no part {unknown.pop()}")
    print(f"{platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}")
    with threadpool_limits(1):
        for part in parts:
            print()
            PARTS[part]()
