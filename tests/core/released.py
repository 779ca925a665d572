"""Write state files of today's version: python -m tests.core.released NEW_FOLDER [NAME ...]

Run it once for a release that saves new types, with the names of the commands that use them.
`test_released.py` opens every such folder.
"""

import contextlib
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl

import lltk
from tests.labelling.people import answer, answer_sheet
from tests.streams import predicting_metas, shop_table

RUN = ["run", "shops.csv", "--task", "shop", "--target", "sales", "--drop", "busy"]
CLASSIFY = ["run", "shops.csv", "--task", "shop", "--target", "busy", "--drop", "sales"]
CERTIFY = ["certify", *CLASSIFY[1:], "--epsilon", "0.3"]
ASK = ["certify", "blank.csv", *CERTIFY[2:]]
ITEMS = ["run", "items.csv", "--task", "shop", "--drop", "colour"]
PANEL = ["run", "panel.csv", "--task", "shop", "--time", "quarter", "--drop", "day"]
RIDGE = "sklearn:estimator=sklearn.linear_model.Ridge"
COMMANDS = {
    **{meta: [*RUN, "--meta", meta] for meta in predicting_metas()},
    "chains": [*RUN, "--meta", "ewa-ll-integrated:atoms=2,draws=2", "--learner", "oga"],
    "prior-oga": [*CLASSIFY, "--meta", "learned-prior:window=8", "--learner", "oga"],
    "alone-ewa": [*CLASSIFY, "--meta", "alone", "--learner", "ewa"],
    "alone-erm": [*CLASSIFY, "--meta", "alone", "--learner", "erm", "--ground", "stumps"],
    "certify": CERTIFY,
    "certify-kernel": [*CERTIFY, "--learner", "kernel-logistic:landmarks=8"],
    "waiting": ASK,
    "ids": [*ITEMS, "--target", "sales", "--drop", "units", "--drop", "band"],
    "counts": [*ITEMS, "--target", "units", "--drop", "band", "--loss", "poisson"],
    "classes": [*ITEMS, "--target", "band", "--drop", "units", "--meta", "learned-prior"],
    "wide": ["run", "items.csv", "--task", "item", "--target", "sales", "--meta", "alone"],
    "sklearn": [*CLASSIFY, "--meta", "learned-prior", "--learner", "sklearn"],
    "forecasts": [*PANEL, "--target", "sales"],
    "ridge-forecasts": [*PANEL, "--target", "sales", "--meta", "learned-prior", "--learner", RIDGE],
    "questions": ["certify", "questions.csv", "--questions", "--recall", "0.8"],
}
FIRST_SHOPS, ROWS = 4, 100


def oracle(name):
    return lltk.OracleTask(
        name, lambda n, rng: rng.normal(size=(n, 2)), lambda X: lltk.sign(X[:, 0])
    )


def contents(path):
    """What a user can see of a state file: its tasks, its record, and some predictions."""
    engine = lltk.Engine.load(path)
    rows = _rows(path) if engine.schema else np.eye(2) - 0.5
    report = engine.report()
    served = [task.name for task in report.tasks if task.certified or not task.certificate]
    return {
        "meta": engine.choices["meta"].name,
        "tasks": list(engine.tasks),
        "labels": report.labels,
        "losses": [report.loss or 0.0, *report.baselines.values()],
        "predictions": [p for name in served for p in engine.predict(name, rows).tolist()],
    }


def _rows(path):
    """Some rows of the file's table. Questions answer only their whole pool."""
    table = COMMANDS[path.stem][1].replace("blank", "shops")
    rows = pl.read_csv(path.with_name(table))
    return rows.select("price", "size") if table == "questions.csv" else rows[:3]


def respond():
    """Answer every request file in the working folder."""
    shops = pl.read_csv("shops.csv")
    for requests in Path().glob("*.requests.csv"):
        if requests.name.startswith("questions"):
            truth = {"cheap": shops["busy"], "dear": np.where(shops["price"] > 11, "yes", "no")}
            answer_sheet(requests, truth)
        else:
            answer(requests, shops["busy"].to_list(), target="busy")


def _tables():
    """Each table, of which the states learn only the first rows."""
    row, plain = pl.int_range(pl.len()), shop_table(shops=6, rows=ROWS)
    shops = plain.with_columns(
        busy=pl.when(pl.col("price") < 10).then(pl.lit("yes")).otherwise(pl.lit("no")),
        size=pl.when(row % 17 > 0).then("size"),
    )
    items = plain.with_columns(
        sales=pl.when(row == 250).then(1e6).otherwise("sales"),
        item=pl.format("item {}", row // 11),
        colour=pl.format("colour {}", row * 3 % 29),
        units=(pl.col("sales") / 10).round(),
        band=pl.col("sales").cut([68, 75], labels=["low", "middling", "high"]),
    )
    quarter = pl.date(2000 + row % ROWS // 4, 1 + row % 4 * 3, 1)
    late = (pl.col("shop") == "s5") & (row % ROWS < 80)  # so the first rows are 80 whole periods
    panel = plain.with_columns(quarter=quarter).filter(~late).sort("quarter", "shop")
    questions = shops.select("price", "size", cheap=None, dear=None)[: FIRST_SHOPS * ROWS]
    blank = shops.with_columns(busy=None)[: FIRST_SHOPS * ROWS]
    return {"shops": shops, "items": items, "panel": panel, "questions": questions, "blank": blank}


def _write_files(names):
    tables = _tables()
    for name, table in tables.items():
        table[: FIRST_SHOPS * ROWS].write_csv(f"{name}.csv")
    for name in names or COMMANDS:
        rounds = {"waiting": 2, "questions": 2}.get(name)
        for _ in range(rounds or 1):
            respond()
            command = [sys.executable, "-m", "lltk", *COMMANDS[name], "--state", f"{name}.lltk"]
            assert subprocess.run(command).returncode == (3 if rounds else 0)
    for name, table in tables.items():
        table.write_csv(f"{name}.csv")
    for meta in () if names else ("vote", "vote-sequential"):
        engine = lltk.Engine(f"{meta}:epsilon=0.4")
        engine.run(map(oracle, "ab"))
        engine.save(f"{meta}.lltk")


if __name__ == "__main__":
    folder = Path(sys.argv[1]).resolve()
    folder.mkdir(parents=True)
    with contextlib.chdir(folder):
        _write_files(sys.argv[2:])
    for lock in folder.glob(".*.lock"):
        lock.unlink()
    files = {
        path.name: {"command": COMMANDS.get(path.stem), "contents": contents(path)}
        for path in sorted(folder.glob("*.lltk"))
    }
    lines = ",\n".join(f"{json.dumps(name)}: {json.dumps(file)}" for name, file in files.items())
    (folder / "expected.json").write_text(f"{{\n{lines}\n}}\n")
