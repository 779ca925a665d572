"""Certify a wide table, whose questions advance side by side."""

from __future__ import annotations

import logging
import time
from collections import defaultdict
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

import attrs
import numpy as np
import polars as pl

from lltk.certificates.ledger import Ledger
from lltk.certificates.questions import BLOCKED
from lltk.core.arrays import Array
from lltk.core.errors import LltkError
from lltk.core.results import Report
from lltk.core.tasks import Task
from lltk.engine import Engine
from lltk.labelling.collecting import enter
from lltk.labelling.session import Progress, Session, StrPath
from lltk.labelling.sheets import SKIP, YES_OR_NO, QuestionFile, RequestSheet
from lltk.tables.questions import SOURCE_SUFFIX
from lltk.tables.words import boolean_words, clean_text
from lltk.tables.writing import write_csv

log = logging.getLogger(__name__)

_SECONDS_BETWEEN_LINES = 5  # of progress


class QuestionSession(Session):
    """Certify a wide table's questions, asking a person for the answers that it needs.

    This is `lltk certify --questions`. Each column that holds only yes, no or nothing is a
    question, worded by its header, and the others are features.

    Parameters
    ----------
    table
        A CSV, TSV, Parquet or xlsx file.
    recall, precision
        What to certify of each question's yes answers, in place of `epsilon`.
    **options
        `drop`, `kinds` and `encoding`, as for `read_tasks`; and those of
        `LabellingSession` from `state` to `budget`.

    Examples
    --------
    >>> parts = pl.DataFrame({"size": np.linspace(0, 1, 400), "small": None})
    >>> parts.write_csv("parts.csv")
    >>> with QuestionSession("parts.csv", recall=0.8) as session:
    ...     while session.run():  # a rule stands in for the person
    ...         asked = pl.read_csv(session.requests)
    ...         asked.with_columns(small=pl.col("row") <= 200).write_csv(session.requests)
    >>> session.filled().columns, session.filled()["small"][0]
    (['size', 'small', 'small (by)'], 'yes')
    """

    def __init__(
        self,
        table: StrPath,
        *,
        recall: float | None = None,
        precision: float | None = None,
        **options: Any,
    ) -> None:
        super().__init__(table, claims={"recall": recall, "precision": precision}, **options)

    @property
    def rows_read(self) -> int:
        """How many rows have a label that was used, for any question."""
        used = [~np.isnan(self._labels(task)) for task in self._tasks()]
        return int(np.any(used, axis=0).sum())

    def report(self) -> Report:
        """As `LabellingSession.report`, with two more facts.

        "forecast" is about how many more labels a question needs, and "yes" how many of its
        certified answers are yes.
        """
        report, results = super().report(), []
        for task, result in zip(self._tasks(), report.visits, strict=True):
            account = self._ledger.accounts.get(task.name)
            facts = {**result.facts, "forecast": account.forecast if account else 0}
            if result.certified:
                facts["yes"] = int(np.sum(self._answers(task) > 0))
            elif result.certificate and result.certificate.reason == BLOCKED:
                facts["queued"] = True
            results.append(attrs.evolve(result, facts=facts))
        return attrs.evolve(report, visits=tuple(results))

    def filled(self) -> pl.DataFrame:
        """The table with its questions answered, and after each a column that says by whom.

        That holds "person" or "model". A question that is not certified has only a person's.
        """
        table, columns = self.table, dict[str, pl.Series]()
        tasks = {table.titles[task.name]: task for task in table.tasks}
        written = pl.concat(
            clean_text(table.cells[title]).unique(maintain_order=True) for title in tasks
        )
        for cells in table.cells:
            if (task := tasks.get(cells.name)) is None:
                columns[cells.name] = cells
                continue
            labels = np.where(np.isnan(task.y), self._labels(task), 2 * task.y - 1)
            told = np.abs(labels) == 1
            answers = np.where(told, labels, self._answers(task))
            no, yes = boolean_words(clean_text(cells)) or boolean_words(written) or ("no", "yes")
            columns[cells.name] = pl.Series([None, no, yes]).gather(
                (answers < 0) + 2 * (answers > 0)
            )
            whom = np.where(told, 1, 2 * ~np.isnan(answers))
            columns[cells.name + SOURCE_SUFFIX] = pl.Series([None, "person", "model"]).gather(whom)
        return pl.DataFrame(columns)

    def write_filled(self, path: StrPath) -> None:
        """Write `filled()` as CSV, without any column of lists."""
        write_csv(path, self.filled().drop(pl.selectors.nested()).to_dict(), marked=True)

    def write_predictions(self, path: StrPath) -> None:
        """Write `row,task,prediction,label` as CSV, for each row and question, as 0 and 1.

        A label is there only if it was used, and a prediction only if its question is certified.
        """
        tasks, rows = self.table.tasks, self.table.rows

        def bits(signs: list[Array]) -> pl.Series:
            column = np.column_stack(signs).ravel()
            return pl.Series([None, 0, 1]).gather((column < 0) + 2 * (column > 0))

        columns: dict[str, Any] = {
            "row": np.repeat(np.arange(1, rows + 1), len(tasks)),
            "task": [task.name for task in tasks] * rows,
            "prediction": bits([self._answers(task) for task in tasks]),
            "label": bits([self._labels(task) for task in tasks]),
        }
        write_csv(path, columns)

    def _labels(self, task: Task) -> Array:
        """The label that was used on each row: ±1, 0 for "cannot tell", or NaN."""
        labels = np.full(len(task.y), np.nan)
        if account := self._ledger.accounts.get(task.name):
            places = self._tracker.places(task.name, account.paid)
            labels[list(places.values())] = [account.paid[key] for key in places]
        return labels

    def _answers(self, task: Task) -> Array:
        """The certified answer on each row, as ±1, or NaN throughout if there is no certificate."""
        account = self._ledger.accounts.get(task.name)
        if account is None or account.answers is None:
            return np.full(len(task.y), np.nan)
        ranks, labels = np.argsort(np.argsort(self._tracker.keys(task.name))), self._labels(task)
        return np.where(np.abs(labels) == 1, labels, 2.0 * account.answers[ranks] - 1)

    def _read(self, path: Path, engine: Engine, options: dict[str, Any]) -> QuestionFile:
        ledger = engine.attachment("labels", Ledger) if engine.schema else Ledger()
        if engine.schema and not ledger.questions:
            raise LltkError(f"{self.state} certifies a long table: leave --questions out.")
        self._file = QuestionFile(path, engine, list(ledger.accounts), **options)
        self.table = self._file.table
        return self._file

    def _tasks(self) -> Collection[Task]:
        return self.table.tasks

    def _advance(self, progress: Progress) -> Iterator[None]:
        tasks = [
            Task(task.name, task.X, self._tracker.labels(task), schema=task.schema)
            for task in self.table.tasks
        ]
        shown = time.monotonic()
        for labels in self.engine.learn_questions(tasks, hints=self.table.hints):
            if time.monotonic() - shown > _SECONDS_BETWEEN_LINES:
                done = sum(self._ledger.accounts[task.name].certified for task in tasks)
                log.info("Certifying: %d/%d questions, %s labels", done, len(tasks), f"{labels:,}")
                shown = time.monotonic()
            yield

    def _collect(self, path: Path) -> RequestSheet:
        """Enter all of a sheet's answers, or none. A label in the table overrides an answer."""
        sheet, tracker = RequestSheet(path, self._file, self._tracker), self._tracker
        rows, given = tracker.all_rows(), defaultdict[str, dict[int, float]](dict)
        tasks = {task.name: (task.y, tracker.keys(task.name)) for task in self.table.tasks}
        cells = [(tracker.log.requests[cell[0]], *cell[1:]) for cell in sheet.cells()]
        if not cells:
            sheet.note_copies()
        sheet.check({line: rows[asked] for asked, line, _, _ in cells if asked in rows})
        meanings = {text: YES_OR_NO.meaning(text) for text in {cell[-1] for cell in cells}}
        for asked, line, name, text in cells:
            key = asked[1]  # unless the row is in the table, where each question has its own
            if asked in rows and name in tasks:
                y, keys = tasks[name]
                if not np.isnan(y[rows[asked] - 1]):
                    continue
                key = int(keys[rows[asked] - 1])
            if (label := meanings[text]) is None:
                raise LltkError(
                    f"{sheet.place(line)}, under {name!r}: {text!r} is no answer. Write yes or no, "
                    f"? if you cannot tell, or {SKIP} if the cell was not empty."
                )
            if given[name].setdefault(key, label) != label:
                raise LltkError(f"{sheet.place(line)}: an earlier line answers {name!r} otherwise.")
        enter(given, tracker, self.engine)
        return sheet
