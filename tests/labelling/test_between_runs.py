"""Whatever people do between runs, answers stay with their rows and tests draw afresh."""

import shutil
import tempfile
from pathlib import Path
from unittest.mock import patch

import numpy as np
import polars as pl
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule

import lltk
from lltk.certificates.pools import PoolOracle
from tests.labelling.people import read_lines, write_lines

EPSILON, SEEDS = 0.2, st.integers(0, 100)
FORMS = {
    "rows": {"questions": True, "pooled": True},
    "cells": {"questions": True, "ask": "cells"},
    "long": {"task": "desk", "target": "a"},
}


class Labelling(RuleBasedStateMachine):
    """Many rows have equal features, and differ only in their ids and their true answers."""

    @initialize(form=st.sampled_from(list(FORMS)))
    def begin(self, form):
        self.folder, self.form, self.options = Path(tempfile.mkdtemp()), form, FORMS[form]
        self.names = ["a"] if form == "long" else ["a", "b"]
        self.truth, self.given, self.certified = {}, set(), {}
        self.table = self.new_rows(160, 0)
        self.streams, self.spent = set(), set()  # the tests' random streams
        self.certify()

    def new_rows(self, count, seed):
        rng, ids = np.random.default_rng(seed), [f"t{len(self.truth) + i}" for i in range(count)]
        size = rng.integers(30, size=count)
        yes = (size[:, None] > [12, 18]) ^ (rng.random((count, 1)) < 0.04)
        words = np.where(yes, "yes", "no").tolist()
        self.truth |= {i: dict(zip("ab", w, strict=True)) for i, w in zip(ids, words, strict=True)}
        rows = pl.DataFrame({"id": ids, "size": size / 2, "desk": "d"})
        return rows.with_columns(pl.lit(None, pl.String).alias(name) for name in self.names)

    def certify(self):
        def order(pool, trial, real=lltk.QuestionPool.order):
            self.streams.add((pool.seed, trial))
            return real(pool, trial)

        def stream(oracle, *key, real=PoolOracle._stream):
            self.streams |= {(oracle._seed, key)} if key[0] and oracle._replay.size == 0 else set()
            return real(oracle, *key)

        self.table.write_csv(path := self.folder / "t.csv")
        with (
            patch.object(lltk.QuestionPool, "order", order),
            patch.object(PoolOracle, "_stream", stream),
            lltk.LabellingSession(path, drop="id", epsilon=EPSILON, **self.options) as session,
        ):
            self.waiting = session.run()
        assert not self.streams & self.spent, "a test draws the rows that an earlier one labelled"
        self.sheet, self.state = session.requests, session.state
        session.write_predictions(self.folder / "p.csv")
        self.lines = read_lines(self.folder / "p.csv")
        self.check(session.report())

    def check(self, report):
        ids, words = self.table["id"], {"0": "no", "1": "yes"}
        labelled, wrong, certified = set(), 0, {}
        for line in self.lines:
            cell = row, name = ids[int(line["row"]) - 1], line["task"].replace("d", "a")
            if line["label"]:
                assert words.get(line["label"], line["label"]) == self.truth[row][name]
                labelled.add(cell)
            elif line["prediction"] and line.get("certified") != "false":
                certified[cell] = words.get(line["prediction"], line["prediction"])
                wrong += certified[cell] != self.truth[row][name]
        assert {cell for cell in self.given if cell[0] in set(ids)} <= labelled
        assert all(self.certified.get(cell, word) == word for cell, word in certified.items())
        if all(task.certified for task in report.tasks):
            assert wrong <= EPSILON * len(self.lines)
        self.certified = {} if self.form == "long" else certified

    @rule(share=st.sampled_from([0.5, 1, 1]), rounds=st.integers(1, 6))
    def answer(self, share, rounds):
        for _ in range(rounds):
            if self.waiting and self.sheet.exists():
                lines = read_lines(self.sheet)
                for line in lines[: round(share * len(lines))]:
                    for name in [name for name in self.names if line.get(name) == ""]:
                        line[name] = self.truth[line["id"]][name]
                        self.given.add((line["id"], name))
                write_lines(self.sheet, lines)
            self.certify()

    @rule(seed=SEEDS)
    def sort(self, seed):
        self.table = self.table.sample(fraction=1, shuffle=True, seed=seed)

    @rule(count=st.sampled_from([1, 20]), seed=SEEDS)
    def append(self, count, seed):
        self.table = pl.concat([self.table, self.new_rows(count, seed)])

    @rule(row=SEEDS)
    def edit(self, row):
        self.table = self.table.with_columns(self.table["size"].scatter(row, 20 + row / 7))
        self.given = {cell for cell in self.given if cell[0] != self.table["id"][row]}
        self.certified = {}

    @rule()
    def restart_with_the_labels(self):
        self.certify()
        labels = {
            name: [
                self.truth[i][name] if (i, name) in self.given else None for i in self.table["id"]
            ]
            for name in self.names
        }
        self.table = self.table.with_columns(pl.DataFrame(labels).cast(pl.String))
        if not self.waiting and self.table.null_count().sum_horizontal().item():
            self.spent |= self.streams
        self.streams, self.certified = set(), {}
        self.given = set()  # the table has them now, and is read only as far as is needed
        self.state.unlink(missing_ok=True)
        self.sheet.unlink(missing_ok=True)
        self.certify()

    @rule(learner=st.sampled_from(["logistic", "bayes"]))
    def change_the_learner(self, learner):
        self.options, self.certified = self.options | {"learner": learner}, {}

    @rule()
    def lose_the_request_file(self):
        self.sheet.unlink(missing_ok=True)

    def teardown(self):
        if hasattr(self, "folder"):
            self.certify()
            shutil.rmtree(self.folder)


TestLabelling = Labelling.TestCase
TestLabelling.settings = settings(max_examples=12, stateful_step_count=8)
