"""The time and memory of `lltk run --state` on many Parquet files, and who does the work.

    python -m tests.benchmarks.many_files FOLDER --rows 50000000 --tasks 1000000
    python -m tests.benchmarks.many_files FOLDER --rows 50000000 --tasks 30000 --panel
    python -m tests.benchmarks.many_files FOLDER --rows 10000000 --tasks 100000 --jobs 1 2

The table is made in FOLDER, unless it is there. It has ten features, and every file has rows of all
the tasks. Further arguments go to `lltk run`. Memory is the peak of all the processes together.
N jobs are held to N cores where the system allows it, since polars would give one job all of them.
`--all-cores` lifts that. The exit status is 1 if the memory passes 4 GB.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from functools import partial
from itertools import count, takewhile
from pathlib import Path

import numpy as np
import polars as pl
import psutil

FEATURES, FILE, TARGET = 10, 1_000_000, 4e9


def write(folder, rows, tasks, panel):
    folder.mkdir(parents=True)
    rng = np.random.default_rng(0)
    weights = rng.normal(size=(FEATURES, 1)) + 0.3 * rng.normal(size=(FEATURES, tasks))
    for start in range(0, rows, FILE):
        index = np.arange(start, min(start + FILE, rows))
        task = index % tasks if panel else rng.integers(tasks, size=len(index))
        columns = {f"x{j}": rng.normal(size=len(index)).round(3) for j in range(FEATURES)}
        y = sum(w[task] * x for w, x in zip(weights, columns.values(), strict=True))
        columns["y"] = (y + rng.normal(size=len(index))).round(3)
        if panel:
            columns["date"] = pl.Series(18_000 + index // tasks).cast(pl.Date)
        frame = pl.DataFrame({"task": "store " + pl.Series(task).cast(pl.String), **columns})
        frame.write_parquet(folder / f"part-{start // FILE}.parquet")


def measure(title, cores, *arguments):
    """Run a command on any `cores`, and print what it took. Returns its peak bytes and seconds."""
    with tempfile.TemporaryFile("w+") as output:
        command, start = [sys.executable, "-m", "lltk", *map(str, arguments)], time.monotonic()
        hold = partial(os.sched_setaffinity, 0, cores) if cores else None
        driver = psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=output, preexec_fn=hold)
        peak, seconds, processes = 0, {}, [driver]
        for tick in takewhile(lambda _: driver.poll() is None, count()):
            with suppress(psutil.Error):
                if tick % 20 == 0:  # looking for them is slow
                    processes = [driver, *driver.children(recursive=True)]
                peak = max(peak, sum(own.memory_info().rss for own in processes))
                seconds |= {own.pid: sum(own.cpu_times()[:2]) for own in processes}
            time.sleep(0.1)
        if driver.returncode:
            output.seek(0)
            sys.exit(output.read())
    total, took = sum(seconds.values()), time.monotonic() - start
    print(
        f"{title:28}{peak / 1e6:6,.0f} MB {took:6.0f} s {total:6.0f} s of CPU, "
        f"{seconds[driver.pid] / total:.0%} on the driver",
        flush=True,
    )
    return peak, took


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0], allow_abbrev=False)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--tasks", type=int, default=100_000)
    parser.add_argument("--panel", action="store_true", help="give the rows dates")
    parser.add_argument("--jobs", type=int, nargs="+", default=[1])
    parser.add_argument("--again", action="store_true", help="also run the table on its own state")
    parser.add_argument("--serve", action="store_true", help="also predict, and any forecast")
    parser.add_argument("--all-cores", action="store_true", help="let any jobs use every core")
    options, further = parser.parse_known_args()
    table = (
        options.folder / f"{'panel' if options.panel else 'tasks'}-{options.rows}-{options.tasks}"
    )
    if not table.exists():
        write(table, options.rows, options.tasks, options.panel)
    columns, worst = ["--task", "task", "--target", "y", *["--time", "date"] * options.panel], 0
    is_held = hasattr(os, "sched_setaffinity") and not options.all_cores
    cores, first = sorted(os.sched_getaffinity(0)) if is_held else [], {}
    for jobs in options.jobs:
        with tempfile.TemporaryDirectory(dir=options.folder) as folder:
            state, out = Path(folder, "state"), ["--predictions", Path(folder, "out.parquet")]
            commands = {"run": ["run", table, *columns, "--state", state, *further]}
            if options.again:
                commands["run again"] = commands["run"]
            if options.serve:
                commands["predict"] = ["predict", state, table, *out]
            if options.serve and options.panel:
                commands["forecast"] = ["forecast", state, "--horizon", 28, *out]
            for name, arguments in commands.items():
                title, own = f"{name} --jobs {jobs}", cores[:jobs]
                peak, took = measure(title, own, *arguments, "--jobs", jobs)
                worst, (before, then) = max(worst, peak), first.setdefault(name, (jobs, took))
                if jobs != before:
                    print(f"{'':28}{then / took:.2f} times as fast as --jobs {before}")
    sys.exit(worst > TARGET)


if __name__ == "__main__":
    main()
