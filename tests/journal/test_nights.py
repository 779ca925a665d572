"""Over random nights, a corrected or deleted row leaves the model as if it had always been so."""

import shutil
import tempfile
from importlib import import_module
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    precondition,
    rule,
    run_state_machine_as_test,
)

import lltk
from lltk.journal import segments
from lltk.workflows import learn_new_rows

SHOPS = ("ash", "birch", "cedar", "elm")
PICK = st.integers(0, 999)


class Nights(RuleBasedStateMachine):
    """`rows` is the true table. Each of its rows knows the night on which it first came."""

    def __init__(self, meta, timed):
        super().__init__()
        self.meta, self.timed, self.rng = meta, timed, np.random.default_rng(0)
        self.folder = Path(tempfile.mkdtemp())
        self.engine, self.rows, self.night, self.day, self.count = lltk.Engine(meta), [], 0, 0, 0

    def teardown(self):
        shutil.rmtree(self.folder)

    def add(self, shop, day):
        price, self.count = self.rng.normal(), self.count + 1
        sales = 50 + len(shop) - 3 * price + self.rng.normal()
        row = {"order_id": self.count, "shop": shop, "day": day, "price": price, "sales": sales}
        self.rows.append({**row, "night": self.night + 1})

    def read(self, engine, rows):
        frame = pl.DataFrame(rows).drop("night", "order_id" if self.timed else "day")
        time = "day" if self.timed else None
        return engine.read_tasks(frame, task="shop", target="sales", time=time)

    def run(self, rows, **options):
        self.night += 1
        update = learn_new_rows(self.engine, self.read(self.engine, rows), **options)
        self.check()
        return update.new, update.changed, update.deleted

    def check(self):
        right = lltk.Engine(self.meta)
        for night in [None] if self.timed else sorted({row["night"] for row in self.rows}):
            rows = [row for row in self.rows if night in (None, row["night"])]
            right.run(self.read(right, rows))
        assert self.engine.tasks == right.tasks
        assert self.engine.report().labels == len(self.rows)
        for shop in SHOPS:
            ours, theirs = (own.predict(shop, {"price": 0.5}) for own in (self.engine, right))
            assert ours.tolist() == theirs.tolist()

    def grow(self, days):
        start = len(self.rows)
        for day in range(self.day, self.day + days):
            for shop in SHOPS:
                if day < 3 or self.rng.random() < 0.8 or shop == SHOPS[day % 4]:
                    self.add(shop, day)
        self.day += days
        return self.rows[start:]

    @initialize()
    def first_night(self):
        self.run(self.grow(6))

    @rule(days=st.integers(1, 3), whole=st.booleans())
    def new_rows(self, days, whole):
        new = self.grow(days)
        assert self.run(self.rows if whole else new, merge=not whole) == (len(new), 0, 0)

    @rule(pick=PICK)
    def late_row(self, pick):
        taken = {(row["shop"], row["day"]) for row in self.rows}
        if free := [(s, d) for d in range(self.day) for s in SHOPS if (s, d) not in taken]:
            self.add(*free[-1 - pick % len(free)])
            assert self.run(self.rows[-1:], merge=True) == (1, 0, 0)

    @rule(pick=PICK, whole=st.booleans())
    def edit(self, pick, whole):
        row = self.rows[-1 - pick % len(self.rows)]
        row["sales"] += 1.0
        assert self.run(self.rows if whole else [row], merge=not whole) == (0, 1, 0)

    @precondition(lambda self: len(self.rows) > 12)
    @rule(pick=PICK)
    def delete(self, pick):
        del self.rows[-1 - pick % len(self.rows)]
        assert self.run(self.rows, replace=True) == (0, 0, 1)

    @rule()
    def restart(self):
        self.engine.save(self.folder / "state")
        self.engine = lltk.Engine.load(self.folder / "state")

    @precondition(lambda self: len(self.engine.tasks) > 2)
    @rule(shop=st.sampled_from(SHOPS))
    def forget(self, shop):
        self.engine.forget(shop)
        self.rows = [row for row in self.rows if row["shop"] != shop]
        self.restart()
        self.check()
        assert shop.encode() + b'"' not in (self.folder / "state").read_bytes()


@pytest.mark.parametrize("timed", [False, True])
@pytest.mark.parametrize("meta", ["auto", "head-start"])
def test_revisions_leave_the_model_as_if_the_rows_had_always_been_so(meta, timed, monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "docs" / "examples")
    monkeypatch.setattr(lltk.registry.lookup, "_registered", {})
    monkeypatch.setattr(segments, "_ROWS", 8)
    monkeypatch.setattr("lltk.engine.base.Journal", lambda: lltk.journal.index.Journal(lag=2))
    for component in import_module("lltk_tutorial").lltk_meta_updaters():
        lltk.register(component)
    quick = settings(max_examples=3, stateful_step_count=8)
    run_state_machine_as_test(lambda: Nights(meta, timed), settings=quick)
