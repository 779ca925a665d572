"""Certify a table as far as its labels allow, and get the labels that are needed next."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Self

import polars as pl

from lltk.certificates.ledger import Account, Ledger, Mode, RequestLog
from lltk.core.errors import LltkError
from lltk.core.records import Result
from lltk.core.results import Report
from lltk.labelling.forms import Form, Progress
from lltk.labelling.journal import Journal
from lltk.labelling.long_form import LongForm
from lltk.labelling.oracle import Ask, consult
from lltk.labelling.requests import PRIVATE, RequestFile, request_paths
from lltk.labelling.table_file import QuestionFile, TableFile
from lltk.labelling.terms import Terms, check_shape
from lltk.labelling.tracking import Request, Tracker
from lltk.labelling.wide_form import WideForm
from lltk.state.files import locked
from lltk.tables.writing import write_csv
from lltk.workflows.resuming import check_outputs, opened

StrPath = str | os.PathLike[str]

_BATCH = 300


class LabellingSession:
    """Certify a table's file, asking a person or a function for the labels that are empty.

    This is `lltk certify`. Use it in a `with` block, which holds the state file for this process.
    The table is read once, on opening, and the request file at each `run`.

    Parameters
    ----------
    table
        A CSV, TSV, Parquet or xlsx file. Give one of `target`, `questions` and `choice`.
    target
        In a long table, the column of labels. It has two classes, and may have empty cells.
    questions
        Whether each column that holds only yes, no or nothing is a question, worded by its header.
    choice, option
        A column that holds one category of many; and the categories, if it does not name them all.
    state
        The file to resume from and save to. By default it is `NAME.certify.lltk` beside the
        table, and is written only if somebody is asked for labels.
    requests
        The CSV file in which labels are asked for. By default, it lies beside the state.
    epsilon, recall, precision, pooled
        The claim. A state that is given another keeps its labels, and is tested again.
    ask
        "rows" to ask every question of a row at once, or "cells" for the fewest answers.
    learner, ground
        As for `Engine`. A state that is given others keeps its labels too.
    delta, mode, meta, seed
        What the certificates rest on; `meta` is text. A state fixes these, and refuses others.
    budget
        The most labels, over all runs on the state. A later session may raise it.
    batch
        In a long table, about how many labels to ask for at once: 300.
    serve
        Whether `run` asks in a page in the browser.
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
    >>> parts = pl.DataFrame({"line": "a", "size": [i / 400 for i in range(400)], "ok": None})
    >>> parts.write_csv("parts.csv")
    >>> with LabellingSession("parts.csv", task="line", target="ok", epsilon=0.2) as session:
    ...     while session.run():  # a rule stands in for the person
    ...         asked = pl.read_csv(session.requests)
    ...         asked.with_columns(ok=pl.col("size") < 0.6).write_csv(session.requests)
    >>> session.report().tasks[0].certified
    True
    """

    def __init__(
        self,
        table: StrPath,
        *,
        target: str | None = None,
        questions: bool = False,
        choice: str | None = None,
        option: Sequence[str] = (),
        state: StrPath | None = None,
        requests: StrPath | None = None,
        epsilon: float | None = None,
        recall: float | None = None,
        precision: float | None = None,
        pooled: bool = False,
        ask: str | None = None,
        delta: float | None = None,
        mode: Mode | None = None,
        meta: str | None = None,
        learner: object = None,
        ground: object = None,
        seed: int | None = None,
        budget: int | None = None,
        batch: int | None = None,
        serve: bool = False,
        trust: bool = False,
        **reading: Any,
    ) -> None:
        wide = {"recall": recall, "precision": precision, "pooled": pooled or None, "ask": ask}
        long = {"batch": batch, **{key: reading.get(key) for key in ("task", "skip_missing_task")}}
        check_shape(target, questions, choice, long, {**wide, "option": option, "serve": serve})
        if (budget or 0) < 0 or (batch is not None and batch < 1):
            raise LltkError("A budget must be 0 or more, and a batch 1 or more.")
        terms = Terms(meta, {"epsilon": epsilon, "delta": delta, **wide}, mode, learner, ground)
        path = Path(table)
        self.state = Path(state or path.with_name(f"{path.stem}.certify.lltk"))
        self._saves = bool(state) or self.state.exists()
        with ExitStack() as stack:
            held = self.state if self._saves else None
            engine = stack.enter_context(opened(held, trust=trust, seed=seed))
            if resumed := self._saves and self.state.exists():
                terms.check(engine, self.state)
            file: TableFile | QuestionFile
            if target is None:
                file = QuestionFile(path, engine, choice=choice, option=option, **reading)
            else:
                file = TableFile(path, engine, target=target, **reading)
            engine = (
                terms.resume(engine, self.state)
                if resumed
                else terms.begin(engine, len(file.tasks))
            )
            self._ledger = engine.attachment("labels", Ledger)
            log = engine.attachment("requests", RequestLog)
            self._earlier, self.requests = request_paths(self.state, log, requests, trust=trust)
            check_outputs([path], self.state, self.requests)
            if self._saves:
                engine.check_saveable()
            self._locks = stack.pop_all()
        if budget is not None:
            self._ledger.budget = budget
        self.engine, self.table, self.mode = engine, file.table, self._ledger.mode
        tracker = Tracker(file, file.tasks, self._ledger, log, shared=target is None)
        self._form: Form
        if isinstance(file, TableFile):
            self._form = LongForm(file, tracker, engine, batch or _BATCH)
        else:
            self._form = WideForm(file, tracker, engine)
        self._journal = Journal(self.state.with_name(f"{self.state.stem}.answers.jsonl"))
        self._serves, self._open = serve, True

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._open = False
        self._locks.close()

    @property
    def choices(self) -> str:
        """What a person may answer, in words, such as "yes or no"."""
        return self._form.choices()

    @property
    def rows_read(self) -> int:
        """How many rows have a label that was used."""
        return self._form.effort()[0]

    @property
    def rows_shown(self) -> int:
        """How often a row was put before the person. One that came back counts again."""
        return self._form.effort()[1]

    def run(
        self,
        *,
        oracle: Ask | None = None,
        stopping: Callable[[], bool] = lambda: False,
        progress: Progress = iter,
    ) -> int:
        """Enter the answers, certify what can be, save, and write the next requests.

        The state is saved before the request file is replaced, and a file that somebody has
        saved meanwhile is read again first. So every answer is always in one of the two.

        Parameters
        ----------
        oracle
            `oracle(rows, questions)` answers in a person's place. It gets a polars frame of some
            rows, and the titles to answer. It returns a frame with a column for each title, and
            the rows in the same order. What it leaves empty goes to the request file.
        stopping
            Asked after each task or round whether to leave the rest for a later run.
        progress
            Wraps the tasks to show progress, as `tqdm` does.

        Returns
        -------
        int
            How many labels are waited for in the file `requests`.
        """
        if not self._open:
            raise LltkError("The session has ended. Call run inside its `with` block.")
        form, journal = self._form, self._journal
        if self._serves:
            from lltk.labelling import page

            page.require_flask()
        if form.tracker.log.requests and self._earlier.resolve() != self.requests.resolve():
            form.enter(RequestFile(self._earlier, form.file, form.tracker.log), [])
        self._earlier = self.requests
        waiting = self._round(stopping, progress)
        while (
            oracle
            and waiting
            and not stopping()
            and consult(oracle, waiting, form, journal, stopping)
        ):
            waiting = self._round(stopping, progress)
        if self._serves and waiting and not stopping():
            assert isinstance(form, WideForm)
            page.serve(
                form, journal, waiting, lambda kept: self._round(stopping, iter, kept), stopping
            )
            waiting = self._round(stopping, progress)
        return sum(len(request.tasks) for request in waiting)

    def report(self) -> Report:
        """One result for each of the table's tasks, with all the labels that it has cost.

        The fact "waiting" lists the task's rows whose labels it waits for, as under `Engine.learn`.
        "queued" says that it has not had its turn, and "by_oracle" counts a function's labels.

        Questions have more. "forecast" is about how many more labels one needs, or None if it is
        too early to tell, and "covered" counts its certified rows. Once certified, it has the
        number of "yes" answers, and a "recall" and "precision", each with a 95% interval.
        """
        recorded, results = {v.name: v.facts for v in self.engine.report().visits}, []
        for task in self._form.file.tasks:
            account = self._ledger.accounts.get(task.name) or Account(0)
            waiting = sorted(self._form.tracker.places(task.name, account.asked).values())
            facts = {"waiting": waiting, "queued": False, "by_oracle": len(account.by_oracle)}
            result = Result(
                name=task.name,
                rows=len(task.y),
                labels=account.labels,
                certificate=account.certificate,
                facts={**recorded.get(task.name, {}), **facts},
            )
            results.append(self._form.described(result))
        return self.engine.report(results)

    def write_predictions(self, path: StrPath) -> None:
        """Write `row,task,prediction,label` as CSV. A choice has no `task`.

        If any prediction is not `certified`, a column of that name says which. If a function gave
        labels, the column `by` says who gave each answer.
        """
        frame = self._form.predictions()
        if frame.filter(pl.col("prediction").is_not_null())["certified"].all():
            frame = frame.drop("certified")
        if not (frame["by"] == "oracle").any():
            frame = frame.drop("by")
        write_csv(path, frame.to_dict())

    def filled(self) -> pl.DataFrame:
        """A wide table with its questions answered, and after each a column that says by whom.

        That holds "person", "oracle", "model" or "model (uncertified)".
        """
        if not isinstance(self._form, WideForm):
            raise LltkError("Only questions and choices are filled in. Use write_predictions.")
        return self._form.filled()

    def write_filled(self, path: StrPath) -> None:
        """Write `filled()` as CSV, without any column of lists. A new file is private."""
        columns = self.filled().drop(pl.selectors.nested()).to_dict()
        check_outputs([], Path(path))
        if not Path(path).exists():
            Path(path).touch(PRIVATE)
        write_csv(path, columns, marked=True)

    def _round(
        self, stopping: Callable[[], bool], progress: Progress, kept: int = 0
    ) -> list[Request]:
        """One `run` with nobody to ask. The journal's last `kept` lines are left for the next."""
        form, tracker = self._form, self._form.tracker
        while True:
            sheet = RequestFile(self.requests, form.file, tracker.log)
            form.enter(sheet, self._journal.take(kept))
            for _ in form.advance(progress):
                if stopping():
                    break
            waiting = tracker.waiting()
            if waiting and not self._saves:
                self._locks.enter_context(locked(self.state))
                self._saves = True
            if self._saves:
                if self._serves:
                    tracker.spare()  # their ids must be saved before anybody answers them
                tracker.remember()
                self.engine.save(self.state)
                self._journal.release()
            if sheet.replace(waiting, form.sheet(waiting)) if waiting else not sheet.changed:
                return waiting


class QuestionSession(LabellingSession):
    """A `LabellingSession` for a wide table: for its questions, unless it is given a `choice`.

    Examples
    --------
    >>> pl.DataFrame({"size": [i / 400 for i in range(400)], "small": None}).write_csv("sizes.csv")
    >>> with QuestionSession("sizes.csv") as session:
    ...     session.run(oracle=lambda rows, questions: rows.select(small=pl.col("size") < 0.3))
    0
    >>> session.filled().columns, session.filled()["small"][0]
    (['size', 'small', 'small (by)'], 'yes')
    """

    def __init__(self, table: StrPath, **options: Any) -> None:
        super().__init__(table, **{"questions": options.get("choice") is None, **options})
