"""A long table, whose tasks have rows of their own and take their turns one after another."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from functools import cache
from typing import Any

import attrs
import numpy as np
import polars as pl

from lltk import certificates
from lltk.certificates.ledger import Account, Status
from lltk.core.arrays import Array
from lltk.core.errors import LltkError
from lltk.core.forecasts import as_forecast
from lltk.core.losses import loss_named
from lltk.core.records import Certificate, Result
from lltk.core.tasks import OracleTask, Task
from lltk.engine import Engine
from lltk.labelling.answers import Spelling
from lltk.labelling.collecting import collect
from lltk.labelling.forms import Form, Progress
from lltk.labelling.requests import Answer, RequestFile
from lltk.labelling.table_file import TableFile
from lltk.labelling.tracking import Request, Tracker
from lltk.tables.predictions import Predictions
from lltk.tables.table import row_numbers

_QUEUED = Certificate(certified=False, reason="It is waiting for labels, after earlier tasks.")


class LongForm(Form):
    """It asks for about a `batch` of labels at once."""

    file: TableFile

    def __init__(self, file: TableFile, tracker: Tracker, engine: Engine, batch: int) -> None:
        super().__init__(tracker, engine)
        self.file, self._batch, self._asked, self._queued = file, batch, 0, set[str]()
        self._table = file.table  # with the labels that were written as words
        if not tracker.log.spelling and file.names_classes:
            Spelling(tracker.log.spelling).adopt(file.table.schema.target)

    def titles(self, request: Request) -> list[str]:
        return self.file.targets

    def choices(self) -> str:
        return Spelling(self.tracker.log.spelling).choices()

    def checker(self) -> Callable[[str], object]:
        return cache(Spelling(dict(self.tracker.log.spelling)).read)

    def sheet(self, requests: Sequence[Request]) -> dict[str, list[Any]]:
        cells = self.file.cells[[request.row - 1 for request in requests]]
        others = cells.drop(self.file.target, pl.selectors.nested()).to_dict(as_series=False)
        return {self.file.target: [None] * len(requests), **others}

    def enter(self, sheet: RequestFile, journal: list[Answer]) -> None:
        self._table = collect(sheet, journal, self.file, self.tracker, self.engine)

    def advance(self, progress: Progress) -> Iterable[Result]:
        self._asked, self._queued = 0, set()
        tasks = (task.take(self.tracker.order(task.name)) for task in progress(self._table))
        return certificates.run(self._visit, tasks, self.engine.inspect)

    def described(self, result: Result) -> Result:
        if result.name in self._queued or result.certificate is None:
            return attrs.evolve(result, certificate=_QUEUED, facts={**result.facts, "queued": True})
        return result

    def effort(self) -> tuple[int, int]:
        accounts = self.ledger.accounts.values()
        read = sum(account.labels for account in accounts)
        return read, read + sum(len(account.asked) for account in accounts)

    def predictions(self) -> pl.DataFrame:
        table, spelling = self._table, Spelling(self.tracker.log.spelling)
        predictions, size = Predictions(table), int(row_numbers(table)[-1])
        labels = np.full(size, np.nan)
        certified, oracle = np.zeros((2, size), bool)
        greater = (table.schema.target.classes or (0, 1))[1]
        for task in table:
            assert task.rows is not None
            if account := self.ledger.accounts.get(task.name):
                for key, row in self.tracker.rows(task.name, account.paid).items():
                    labels[row - 1] = account.paid[key]
                for row in self.tracker.rows(task.name, account.by_oracle).values():
                    oracle[row - 1] = True
                certified[task.rows - 1] = account.certified
                if (classes := self._classes(task, account)) is not None:
                    predictions.add(task, classes, learned=False)
            given = ~np.isnan(task.y)
            labels[task.rows[given] - 1] = np.where(task.y[given] == greater, 1, -1)
        answers = pl.Series(list(map(spelling.of, labels.tolist())), dtype=pl.String)
        words = {label: str(spelling.of(label)) for label in (-1.0, 1.0)}
        frame = predictions.frame("zero-one", words, answers)
        rows = frame["row"].to_numpy() - 1
        by = pl.Series([None, "person", "oracle"]).gather((~np.isnan(labels) * (1 + oracle))[rows])
        return frame.with_columns(certified=pl.Series(certified[rows]), by=by)

    def _classes(self, task: Task, account: Account) -> Array | None:
        """A task's certified predictions or, if it has ended without, the best that there are."""
        if account.certified:
            return self.engine.predict(task)
        if not account.encoder or account.asked or task.name in self._queued:
            return None
        shared, memories, ctx = self.engine.inspect()
        if (memory := memories.get(task.name)) is None:
            return None
        try:
            made = ctx.meta.predict(shared, memory, account.encoder.rows(task.X, task.schema), ctx)
        except LltkError:  # the meta-updater has nothing to go by
            return None
        return account.encoder.target.decode(as_forecast(made).scores, loss_named("zero-one"))

    def _visit(self, task: Task | OracleTask) -> Result:
        """Visit a task, unless it might ask for labels when the batch is full."""
        assert isinstance(task, Task)
        account = self.ledger.account(task.name)
        if self._asked >= self._batch and account.status is Status.OPEN and np.isnan(task.y).any():
            self._queued.add(task.name)
            return Result(name=task.name, rows=len(task.y), labels=0, facts={"queued": True})
        result = self.engine.learn(task)
        self._asked += len(account.asked)
        return result
