"""What `vote-sequential` costs in labels, and how often its certificates are false.

    python -m tests.benchmarks.certificates [PART ...]

The parts are small, medium, wide, digits, truth, tables and person. All take about 45 minutes.
"""

import contextlib
import io
import json
import logging
import math
import sys
import tempfile
from pathlib import Path
from statistics import median

import numpy as np
import polars as pl

import lltk
from lltk.cli import application
from lltk.datasets.digits import digit_tasks
from lltk_certify.wealth import SequentialTest
from tests.certify.streams.streams import TRAPS, audit, chance_of_passing, stream
from tests.labelling.people import answer
from tests.vote.tables import KINDS, SETTINGS
from tests.vote.tables import audit as audit_table

DELTA = 0.05


def cost(title, make_tasks, epsilon, seeds, *, transfer=True, **yardsticks):
    """Print the median labels over the seeds, as multiples of each yardstick too."""
    labels, certified = [], []
    for seed in range(seeds):
        tasks = make_tasks(seed)
        options = f"epsilon={epsilon},delta={DELTA},horizon={len(tasks)},transfer={transfer}"
        report = lltk.Engine(f"vote-sequential:{options.lower()}", seed=seed).run(tasks)
        labels.append(report.labels)
        certified += [task.certified for task in report.tasks]
    ratios = "".join(f", {median(labels) / size:.3f} × {name}" for name, size in yardsticks.items())
    print(
        f"  {title:<16}{median(labels):>9,.0f} labels, {np.mean(certified):.1%} certified"
        f"{ratios} ({seeds} seeds)",
        flush=True,
    )
    return median(labels)


def synthetic(epsilon, d, tasks, k, seeds, other_seeds):
    floor = tasks * math.log(tasks / DELTA) / -math.log1p(-epsilon)
    print(f"ε = {epsilon}, d = {d}, {tasks} tasks, k = {k}: the floor is {floor:,.0f} labels")

    def of(kind):
        return lambda seed: stream(kind, epsilon, d, tasks, k, seed)

    # Alone, all halfspaces through the origin are alike, so this serves the last two kinds too.
    alone = cost("copies, alone", of("copies"), epsilon, seeds, transfer=False, floor=floor)
    cost("copies", of("copies"), epsilon, seeds, floor=floor, alone=alone)
    cost("votes", of("votes"), epsilon, seeds, floor=floor)
    for kind in ("unrelated", "subspace"):
        cost(kind, of(kind), epsilon, other_seeds, alone=alone)


def digits():
    print("Digits, ε = 0.1, pool certificates")

    def shuffled(seed):
        tasks = digit_tasks(seed)
        return [tasks[i] for i in np.random.default_rng(seed).permutation(len(tasks))]

    alone = cost("alone", digit_tasks, 0.1, 10, transfer=False)
    cost("in order", digit_tasks, 0.1, 10, alone=alone)
    cost("shuffled", shuffled, 0.1, 10, alone=alone)


def truth(runs=300):
    print(f"Runs with any false certificate, of {runs}, at ε = 0.1 and δ = {DELTA}")
    for kind in TRAPS:
        audits = [audit(kind, seed, delta=DELTA) for seed in range(runs)]
        false = sum(max(errors, default=0) > 0.1 for errors in audits)
        print(f"  {kind:<16}{false:>4}, with {sum(map(len, audits)):,} certificates", flush=True)
    worst = max(
        chance_of_passing(SequentialTest(epsilon, alpha, round(length / epsilon)), epsilon) / alpha
        for epsilon in (0.01, 0.05, 0.1, 0.3)
        for alpha in (0.025, 5e-4, 1e-6)
        for length in (60, 600)
    )
    print(f"The exact chance of a false pass is at most {worst:.3f} α")


def tables(runs=20):
    """The least error of the last task is just above ε, and then far enough below it to pass."""
    logging.disable(logging.WARNING)
    print(f"False certificates in {runs} runs at the boundary, and easy tasks certified")
    for meta, epsilon, rows in (
        (f"vote-sequential:epsilon=0.02,delta={DELTA},horizon=2", 0.02, 20_000),
        (f"vote:epsilon=0.3,delta={DELTA},horizon=2,dimension=1", 0.3, 80_000),
    ):
        print(meta)
        for kind in KINDS:
            cells = []
            for setting in SETTINGS:
                outside, inside = (
                    [audit_table(kind, setting, s, meta=meta, hard=hard, rows=rows) for s in seeds]
                    for hard, seeds in (
                        (2.1 * epsilon, range(runs)),
                        (epsilon / 8, range(3)),
                    )
                )
                false = sum(e is not None and e > epsilon for e in outside + inside)
                passed = sum(e is not None for e in inside)
                cells.append(f"{setting} {false} false, {passed}/{len(inside)} easy")
            print(f"  {kind:<10}{'; '.join(cells)}", flush=True)


def person():
    print("Digits as a table, through `lltk certify`")
    table = pl.concat(
        pl.DataFrame(task.X).with_columns(task=pl.lit(task.name), y=task.y.astype(int))
        for task in digit_tasks()
    )
    with tempfile.TemporaryDirectory() as folder:
        full, empty = Path(folder, "full.parquet"), Path(folder, "empty.parquet")
        table.write_parquet(full)
        table.with_columns(y=None).write_parquet(empty)
        batches, labels = [], table["y"].to_list()
        while (outcome := certify(empty))["waiting"]:
            batches.append(answer(Path(folder, "empty.certify.requests.csv"), labels))
        direct = certify(full)["labels"]
    asked = [row for batch in batches for row in batch]
    print(
        f"  {len(batches)} rounds, with a median of {median(map(len, batches)):.0f} rows; "
        f"{len(asked) - len(set(asked))} rows asked for twice; "
        f"{sum(task['certified'] for task in outcome['tasks'])} tasks certified\n"
        f"  {len(asked):,} labels, against {direct:,} from a full table: "
        f"{len(asked) / direct - 1:.0%} more"
    )


def certify(path):
    arguments = ["certify", str(path), "--task", "task", "--target", "y", "--json"]
    arguments += ["--epsilon", "0.1"]
    with (
        contextlib.redirect_stdout(io.StringIO()) as out,
        contextlib.redirect_stderr(io.StringIO()),
    ):
        application()(arguments, standalone_mode=False)
    return json.loads(out.getvalue())


PARTS = {
    "small": lambda: synthetic(0.1, 20, 50, 3, seeds=10, other_seeds=10),
    "medium": lambda: synthetic(0.05, 100, 200, 5, seeds=10, other_seeds=3),
    "wide": lambda: synthetic(0.1, 500, 100, 5, seeds=3, other_seeds=1),
    "digits": digits,
    "truth": truth,
    "tables": tables,
    "person": person,
}

if __name__ == "__main__":
    for part in sys.argv[1:] or PARTS:
        PARTS[part]()
