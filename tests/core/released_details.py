"""Write states that each hold one thing that a migration could lose.

Run it with the release that a case is for: python -m tests.core.released_details FOLDER NAME ...
`names` is for the first release, and the others for the second.
"""

import json
import sys
from copy import deepcopy
from pathlib import Path

import polars as pl

import lltk
from tests.streams import related_tasks, shop_table

ROLES = {"task": "shop", "target": "sales"}
OLD_NAMES = [("a", 1), 7.0, "plain"]
ROW = pl.int_range(pl.len())


def shops(count=4, rows=20):
    return shop_table(count, rows).select("shop", "price", "size", "sales")


def repeated_rows():
    return pl.concat([shops(), shops()[:3], shops()[:1]])


def far_cells():
    """Rows to predict. Their sizes lie within the fence, beyond it, and at codes for "missing"."""
    return pl.DataFrame({"price": 10.0, "size": [1.0, 8.0, -4.0, 99.0, -999.0, 1e4, -1e7]})


def panel():
    table = shops(8, 40).with_columns(time=ROW % 40)
    return table.with_columns(pl.col("sales") * (1 + ROW // 40) ** 2).sort("time", "shop")


def ranges(engine):
    rows = panel().filter(pl.col("time") == 30)
    return engine.predict_table(rows, interval=0.8).select("lower", "upper").to_numpy()


def guarantees(engine):
    return {own.name: [own.value, own.measured] for own in engine.report().bounds if own.applies}


def names():
    engine = lltk.Engine("ewa-ll-dictionary")
    tasks = related_tasks(3, 10)
    engine.run(lltk.Task(name, own.X, own.y) for name, own in zip(OLD_NAMES, tasks, strict=True))
    return engine, [engine.predict(name, tasks[0].X).tolist() for name in engine.tasks]


def certified():
    engine = lltk.Engine("vote-sequential:epsilon=0.3")
    table = shops(1, 300).with_columns(sales=pl.col("price") + pl.col("size") / 4 > 10)
    engine.run(lltk.read_tasks(table, **ROLES))
    account = engine.attachment("labels", dict).accounts["s0"]
    return engine, account.encoder.rows(far_cells().to_numpy()).tolist()


def stopped():
    from lltk.workflows import learn_new_rows

    engine = lltk.Engine("alone")
    table, options = lltk.read_tasks(repeated_rows(), **ROLES), {"predictions": True}
    learn_new_rows(engine, table, stop=lambda: len(engine.tasks) >= 2, interval=0.8, **options)
    copy = deepcopy(engine)
    whole = learn_new_rows(copy, table, interval=0.8, **options).predictions
    return engine, whole.filter(pl.col("task") < "s2").select("prediction", "upper").rows()


def forecasts():
    engine = lltk.Engine()
    engine.run(lltk.read_tasks(panel().filter(pl.col("time") < 30), time="time", **ROLES))
    return engine, {"ranges": ranges(engine).tolist(), "bounds": guarantees(engine)}


def wild():
    """The first label is wild, so learning begins afresh. A later one is only left out."""
    sales = pl.when(ROW == 2).then(1e9).when(ROW == 40).then(1e6).otherwise("sales")
    engine = lltk.Engine("auto:candidates=[alone,pooled]")
    engine.run(lltk.read_tasks(shops(15, 3).with_columns(sales=sales)[2:], **ROLES))
    return engine, guarantees(engine)


if __name__ == "__main__":
    (folder := Path(sys.argv[1])).mkdir(exist_ok=True)
    for name in sys.argv[2:]:
        engine, seen = globals()[name]()
        engine.save(folder / f"{name}.lltk")
        (folder / f"{name}.json").write_text(json.dumps(seen) + "\n")
