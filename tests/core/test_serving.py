"""One row at a time, as a dict or a frame."""

import datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest

import lltk
from lltk.tables import rows

RNG = np.random.default_rng(0)
TABLE = pl.DataFrame(
    {
        "task": np.arange(240) // 40,
        "price": RNG.normal(size=240),
        "open": RNG.choice(["yes", "no"], 240),
        "region": RNG.choice(["north", "south", "7"], 240),
        "item": [f"i{k % 60}" for k in range(240)],
        "y": RNG.normal(size=240),
    }
)
ROW = {"price": 0.3, "open": "yes", "region": "north", "item": "i3"}


def learned(table=TABLE):
    engine = lltk.Engine()
    engine.run(lltk.read_tasks(table, task="task", target="y"))
    return engine


@pytest.fixture(scope="module")
def engine():
    return learned()


@pytest.mark.parametrize(
    "change",
    [
        {},
        *({"price": cell} for cell in (2, None, np.nan, np.inf, 1e37, "0.5", np.float32(0.1))),
        *({"open": cell} for cell in (True, 0, "NO", None, "maybe")),
        *({"region": cell} for cell in (7, 7.0, " north ", "North", "east", "NA", "none", None)),
        *({"item": cell} for cell in ("new", "i3.", "é")),
        {"extra": "ignored"},
    ],
    ids=str,
)
def test_every_form_of_a_row_is_read_as_a_table_is(engine, change):
    row = ROW | change
    frame = pl.DataFrame({name: [cell] for name, cell in row.items()})
    expected = engine.predict_table(frame.with_columns(task=2))["prediction"].to_numpy()
    for form in (row, frame, pd.DataFrame([row])):
        np.testing.assert_allclose(engine.predict(2, form), expected, rtol=1e-12)


def test_a_plain_row_skips_the_reader_of_tables(engine, monkeypatch):
    monkeypatch.delattr(rows, "read_frame")
    for row in (ROW, ROW | {"item": "new"}):
        for form in (row, pl.DataFrame([row]), pd.DataFrame([row, row])):
            assert np.isfinite(engine.predict(2, form)).all()


def test_a_dict_may_hold_a_date():
    engine = learned(TABLE.with_columns(day=pl.int_range(240).cast(pl.Date)))
    row = ROW | {"day": datetime.date(1970, 3, 1)}
    assert engine.predict(2, row) == engine.predict(2, pl.DataFrame([row]))


@pytest.mark.parametrize(
    "row", [{}, {"price": 1.0}, ROW | {"price": object()}, ROW | {"price": [1, 2]}]
)
def test_a_bad_dict_is_refused(engine, row):
    with pytest.raises(lltk.LltkError):
        engine.predict(2, row)


def test_serving_follows_what_is_learned_next():
    served, fresh = learned(TABLE.head(200)), learned(TABLE.head(200))
    before = served.predict(2, ROW)
    for engine in (served, fresh):
        engine.run(engine.read_tasks(TABLE.tail(40).with_columns(task=2), target="y"))
    assert served.predict(2, ROW) == fresh.predict(2, ROW) != before
