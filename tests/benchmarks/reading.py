"""How fast frames of very many tasks are read, and names are found among a million known ones."""

import time
from contextlib import contextmanager

import numpy as np
import pandas as pd
import polars as pl

import lltk
from lltk.engine.names import NameFinder


@contextmanager
def timed(title, count=None):
    start = time.process_time()
    yield
    seconds = time.process_time() - start
    print(f"{title}: {seconds:.2f} CPU s" + (f", {count / seconds:,.0f} a second" if count else ""))


def frames(tasks, rows):
    rng = np.random.default_rng(0)
    numbers = {name: rng.normal(size=tasks * rows) for name in [*(f"x{j}" for j in range(10)), "y"]}
    frame = pl.DataFrame({"task": np.repeat(np.arange(tasks), rows), **numbers})
    named = frame.with_columns(task="shop_" + pl.col("task").cast(pl.String))
    yield "numbered", frame
    yield "named", named
    yield "named, interleaved", named.with_columns(pl.col("task").shuffle(0))
    yield "named, pandas", pd.DataFrame({"task": named["task"].to_list(), **numbers}, copy=False)


def main():
    lltk.read_tasks(next(frames(10, 2))[1], task="task", target="y")
    for tasks, rows in ((100_000, 5), (1_000_000, 10)):
        for kind, frame in frames(tasks, rows):
            with timed(f"{tasks:,} tasks of {rows} rows, {kind}", len(frame)):
                lltk.read_tasks(frame, task="task", target="y")
    for spelling in ("shop_{}", "{:08}"):
        known, finder = dict.fromkeys(map(spelling.format, range(10**6))), NameFinder()
        names = tuple(map(spelling.format, range(500_000, 1_500_000)))
        with timed(f"A million names like {names[0]}, half of them new"):
            NameFinder().match(names, known)
        with timed("The first unknown name"):
            finder.of_argument(names[-1], known, ())
        with timed("Further unknown names", 1_000):
            for name in names[-1_000:]:
                finder.of_argument(name, known, ())


if __name__ == "__main__":
    main()
