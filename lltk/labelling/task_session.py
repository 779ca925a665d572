"""Certify a long table, whose tasks take their turns one after another."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from lltk import certificates
from lltk.certificates.ledger import Ledger, Status
from lltk.core.errors import LltkError
from lltk.core.records import Result
from lltk.core.tasks import OracleTask, Task
from lltk.engine import Engine
from lltk.labelling.answers import Spelling
from lltk.labelling.collecting import collect
from lltk.labelling.requests import RequestFile
from lltk.labelling.session import Progress, Session, StrPath
from lltk.labelling.table_file import TableFile
from lltk.tables.predictions import Predictions
from lltk.tables.table import row_numbers
from lltk.tables.writing import write_csv


class LabellingSession(Session):
    """Certify the tasks of a table's file, asking a person for the labels that are empty.

    This is `lltk certify`. Use it in a `with` block, which holds the state file for this process.
    The table is read once, on opening, and the request file at each `run`.

    Parameters
    ----------
    table
        A CSV, TSV, Parquet or xlsx file.
    target
        The column of labels, which has two classes and may be partly or wholly empty.
    state
        The file to resume from and save to. By default it is `NAME.certify.lltk` beside the
        table, and is written only if a person is asked for labels.
    requests
        The CSV file in which labels are asked for. By default, it lies beside the state.
    epsilon, delta, mode, meta, learner, ground, seed
        What the certificates rest on; `meta` is text. A state fixes these, and refuses others.
    budget
        The most labels, over all runs on the state. A later session may raise it.
    batch
        About how many labels to ask for at once.
    trust
        As for `Engine.load`.
    **reading
        `task`, `drop` and the other options of `read_tasks`.

    Attributes
    ----------
    engine, table
        The engine, and the table's tasks.
    state, requests
        The paths of the two files.
    mode
        "pool" or "population".

    Examples
    --------
    >>> parts = pl.DataFrame({"line": "a", "size": np.linspace(0, 1, 400), "ok": None})
    >>> parts.write_csv("parts.csv")
    >>> with LabellingSession("parts.csv", task="line", target="ok", epsilon=0.2) as session:
    ...     while session.run():  # a rule stands in for the person
    ...         asked = pl.read_csv(session.requests)
    ...         asked.with_columns(ok=pl.col("size") < 0.6).write_csv(session.requests)
    >>> session.report().tasks[0].certified
    True
    """

    def __init__(self, table: StrPath, *, target: str, batch: int = 300, **options: Any) -> None:
        if batch < 1:
            raise LltkError("The batch must be 1 or more.")
        self._batch, self._asked = batch, 0
        super().__init__(table, claims={}, target=target, **options)
        if not self._log.spelling and self._file.names_classes:
            Spelling(self._log.spelling).adopt(self.table.schema.target)

    @property
    def choices(self) -> str:
        """What a person may answer, in words, such as "yes or no"."""
        return Spelling(self._log.spelling).choices()

    def write_predictions(self, path: StrPath) -> None:
        """Write a CSV file with each row's prediction, if its task is certified, and any label."""
        predictions, spelling = Predictions(self.table), Spelling(self._log.spelling)
        labels = np.full(row_numbers(self.table)[-1], np.nan)
        greater = (self.table.schema.target.classes or (0, 1))[1]
        for task in self.table:
            assert task.rows is not None
            if account := self._ledger.accounts.get(task.name):
                for key, row in self._tracker.rows(task.name, account.paid).items():
                    labels[row - 1] = account.paid[key]
                if account.certified:
                    predictions.add(task, self.engine.predict(task), learned=False)
            given = ~np.isnan(task.y)
            labels[task.rows[given] - 1] = np.where(task.y[given] == greater, 1, -1)
        answers = pl.Series(list(map(spelling.of, labels.tolist())), dtype=pl.String)
        words = {label: str(spelling.of(label)) for label in (-1.0, 1.0)}
        write_csv(path, predictions.frame("zero-one", words, answers).to_dict())

    def _read(self, path: Path, engine: Engine, options: dict[str, Any]) -> TableFile:
        if engine.schema and engine.attachment("labels", Ledger).questions:
            raise LltkError(f"{self.state} certifies a table of questions: add --questions.")
        self._file = TableFile(path, engine, **options)
        self.table = self._file.table
        return self._file

    def _tasks(self) -> Collection[Task]:
        return self.table

    def _advance(self, progress: Progress) -> Iterable[Result]:
        self._asked, self._queued = 0, set()
        tasks = map(self._tracker.arranged, progress(self.table))
        return certificates.run(self._visit, tasks, self.engine.inspect)

    def _collect(self, path: Path) -> RequestFile:
        file = RequestFile(path, self._file, self._file.targets)
        self.table = collect(file, self._file, self._tracker, self.engine)
        return file

    def _visit(self, task: Task | OracleTask) -> Result:
        """Visit a task, unless it might ask for labels when the batch is full."""
        assert isinstance(task, Task)
        account = self._ledger.account(task.name)
        if self._asked >= self._batch and account.status is Status.OPEN and np.isnan(task.y).any():
            self._queued.add(task.name)
            return Result(name=task.name, rows=len(task.y), labels=0, facts={"queued": True})
        result = self.engine.learn(task)
        self._asked += len(account.asked)
        return result
