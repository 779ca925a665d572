"""Certify a table as far as its labels allow, and write down what a person must label next."""

from __future__ import annotations

import logging
import os
from collections.abc import Callable, Collection, Iterable
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Self

import numpy as np
import polars as pl

from lltk import certifying
from lltk.certifying.ledger import Ledger, Mode, RequestLog, Status
from lltk.components import MetaUpdater
from lltk.core.errors import LltkError
from lltk.core.records import Certificate, Report, Result
from lltk.core.specs import parse_spec
from lltk.core.tasks import OracleTask, Task
from lltk.engine import Engine
from lltk.registry.lookup import find
from lltk.registry.options import construct
from lltk.state.files import locked
from lltk.tables.predictions import Predictions
from lltk.tables.table import row_numbers
from lltk.tables.writing import write_csv
from lltk.workflows.labelling.answers import Spelling
from lltk.workflows.labelling.collecting import collect
from lltk.workflows.labelling.requests import RequestFile
from lltk.workflows.labelling.table_file import TableFile
from lltk.workflows.labelling.tracking import Tracker
from lltk.workflows.resuming import check_outputs, opened

log = logging.getLogger(__name__)

_DEFAULT_META = "vote-sequential"
_QUEUED = Certificate(certified=False, reason="It is waiting for labels, after earlier tasks.")

StrPath = str | os.PathLike[str]


class LabellingSession:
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

    def __init__(
        self,
        table: StrPath,
        *,
        target: str,
        state: StrPath | None = None,
        requests: StrPath | None = None,
        epsilon: float | None = None,
        delta: float | None = None,
        mode: Mode | None = None,
        meta: str | None = None,
        learner: object = None,
        ground: object = None,
        seed: int | None = None,
        budget: int | None = None,
        batch: int = 300,
        **reading: Any,
    ) -> None:
        if batch < 1 or (budget or 0) < 0:
            raise LltkError("The batch must be 1 or more, and a budget 0 or more.")
        table, terms = Path(table), {"epsilon": epsilon, "delta": delta}
        self.state = Path(state or table.with_name(f"{table.stem}.certify.lltk"))
        self._saves, self._batch = bool(state) or self.state.exists(), batch
        with ExitStack() as stack:
            held = self.state if self._saves else None
            engine = stack.enter_context(opened(held, learner=learner, ground=ground, seed=seed))
            if resumed := self._saves and self.state.exists():
                _check_terms(engine, self.state, meta, terms, mode)
            self._file = TableFile(table, engine, target=target, **reading)
            self.table = self._file.table
            if not resumed:
                chosen = _certifier(meta, terms).for_tasks(len(self.table))
                engine = Engine(**{**engine.choices, "meta": chosen}, mode=mode or "pool")
            self.engine, self._ledger = engine, engine.attachment("labels", Ledger)
            self.mode, self._log = self._ledger.mode, engine.attachment("requests", RequestLog)
            self._earlier = self.state.parent / (
                self._log.file or f"{self.state.stem}.requests.csv"
            )
            self.requests = self._remembered(Path(requests)) if requests else self._earlier
            check_outputs([table], self.state, self.requests)
            if self._saves:
                engine.check_saveable()
            self._locks = stack.pop_all()
        if budget is not None:
            self._ledger.budget = budget
        if not self._log.spelling and self._file.names_classes:
            Spelling(self._log.spelling).adopt(self.table.schema.target)
        self._tracker = Tracker(self._file, self._ledger, self._log)
        self._asked, self._queued, self._open = 0, set[str](), True

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._open = False
        self._locks.close()

    @property
    def choices(self) -> str:
        """What a person may answer, in words, such as "yes or no"."""
        return Spelling(self._log.spelling).choices()

    def run(
        self,
        *,
        stopping: Callable[[], bool] = lambda: False,
        progress: Callable[[Collection[Task]], Iterable[Task]] = iter,
    ) -> int:
        """Enter the answers, certify what can be, save, and write the next requests.

        The state is saved before the request file is replaced, and a file that somebody has
        saved meanwhile is read again first. So every answer is always in one of the two.

        Parameters
        ----------
        stopping
            Asked after each task whether to leave the rest for a later run.
        progress
            Wraps the tasks to show progress, as `tqdm` does.

        Returns
        -------
        int
            How many rows wait for a label in the file `requests`.
        """
        if not self._open:
            raise LltkError("The session has ended. Call run inside its `with` block.")
        if self._log.requests and self._earlier.resolve() != self.requests.resolve():
            self._collect(self._earlier)
        self._earlier = self.requests
        while True:
            file = self._collect(self.requests)
            self._asked, self._queued = 0, set()
            tasks = map(self._tracker.arranged, progress(self.table))
            for _ in certifying.run(self._visit, tasks, self.engine.inspect):
                if stopping():
                    break
            waiting = self._tracker.issue()
            if waiting and not self._saves:
                self._locks.enter_context(locked(self.state))
                self._saves = True
            if self._saves:
                self.engine.save(self.state)
            if file.replace(waiting) if waiting else not file.changed:
                return len(waiting)

    def report(self) -> Report:
        """One result for each of the table's tasks, with all the labels that it has cost.

        The fact "waiting" lists the task's rows whose labels it waits for, as under `Engine.learn`.
        The fact "queued" says that it has not had its turn.
        """
        facts = {visit.name: visit.facts for visit in self.engine.report().visits}
        results = []
        for task in self.table:
            account = self._ledger.accounts.get(task.name)
            certificate = account.certificate if account else None
            queued = task.name in self._queued or certificate is None
            waiting = sorted(
                self._tracker.places(task.name, account.asked if account else ()).values()
            )
            results.append(
                Result(
                    name=task.name,
                    rows=len(task.y),
                    labels=account.labels if account else 0,
                    certificate=_QUEUED if queued else certificate,
                    facts={**facts.get(task.name, {}), "waiting": waiting, "queued": queued},
                )
            )
        return self.engine.report(results)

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

    def _remembered(self, requests: Path) -> Path:
        """Have the state remember a request file, so that no later run overlooks its answers."""
        if requests.suffix.lower() != ".csv":
            raise LltkError(f"Requests are written as CSV, so {requests} must end in .csv.")
        try:
            self._log.file = os.path.relpath(requests.resolve(), self.state.resolve().parent)
        except ValueError:  # on Windows, no relative path leads to another drive
            self._log.file = str(requests.resolve())
        return requests

    def _collect(self, path: Path) -> RequestFile:
        file = RequestFile(path, self._file)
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


def _certifier(meta: str | None, terms: dict[str, float | None]) -> MetaUpdater:
    name, options = _spec(meta or _DEFAULT_META, terms)
    kind = find("meta", name)
    if not (issubclass(kind, MetaUpdater) and kind.certifies):
        raise LltkError(f"{name} does not certify tasks: use `lltk run`.")
    return construct(kind, options)


def _check_terms(
    engine: Engine, state: Path, meta: str | None, terms: dict[str, float | None], mode: Mode | None
) -> None:
    """Refuse other terms than the state's, since trying terms until a task passes voids δ."""
    saved = engine.choices["meta"]
    if not saved.certifies:
        raise LltkError(f"{state} was made with {saved.name}, which does not certify tasks.")
    name, options = _spec(meta or saved.name, terms)
    fixed = {"meta": saved.name, "mode": engine.attachment("labels", Ledger).mode}
    for key, value in {"meta": name, "mode": mode or fixed["mode"], **options}.items():
        if value != (old := fixed.get(key, getattr(saved, key, None))):
            raise LltkError(
                f"{state} was made with {key} {old}, not {value}, and its certificates rest "
                "on that. Leave the option out to go on with it, or name a new state file."
            )


def _spec(meta: str, terms: dict[str, float | None]) -> tuple[str, dict[str, Any]]:
    name, options = parse_spec(meta)
    for key, value in terms.items():
        if value is not None and options.setdefault(key, value) != value:
            raise LltkError(f"--{key} is {value}, but --meta sets it to {options[key]}.")
    return name, options
