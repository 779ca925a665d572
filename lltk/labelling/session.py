"""Certify a table as far as its labels allow, and write down what a person must label next."""

from __future__ import annotations

import logging
import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Self

from lltk.certificates.ledger import Ledger, Mode, RequestLog
from lltk.components import Certifier, MetaUpdater
from lltk.core.errors import LltkError
from lltk.core.foreign import TRUST_ADVICE
from lltk.core.records import Certificate, Result
from lltk.core.results import Report
from lltk.core.specs import parse_spec
from lltk.core.tasks import Task
from lltk.engine import Engine
from lltk.labelling.requests import RequestFile
from lltk.labelling.table_file import CellFile
from lltk.labelling.tracking import Tracker
from lltk.registry.lookup import find
from lltk.registry.options import construct
from lltk.state.files import locked
from lltk.workflows.resuming import check_outputs, opened

log = logging.getLogger(__name__)

_DEFAULT_META = "vote-sequential"
_QUEUED = Certificate(certified=False, reason="It is waiting for labels, after earlier tasks.")

StrPath = str | os.PathLike[str]
Progress = Callable[[Collection[Task]], Iterable[Task]]


class Session(ABC):
    """What certifying a file involves, whatever its shape: the state, its terms, and the loop."""

    def __init__(
        self,
        table: StrPath,
        *,
        claims: dict[str, float | None],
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
        trust: bool = False,
        **reading: Any,
    ) -> None:
        if (budget or 0) < 0:
            raise LltkError("A budget must be 0 or more.")
        table, terms = Path(table), {"epsilon": epsilon, "delta": delta, **claims}
        self.state = Path(state or table.with_name(f"{table.stem}.certify.lltk"))
        self._saves = bool(state) or self.state.exists()
        with ExitStack() as stack:
            held = self.state if self._saves else None
            engine = stack.enter_context(
                opened(held, trust=trust, learner=learner, ground=ground, seed=seed)
            )
            if resumed := self._saves and self.state.exists():
                _check_terms(engine, self.state, meta, terms, mode)
            file = self._read(table, engine, reading)
            if not resumed:
                chosen = _certifier(meta, terms)
                if hasattr(chosen, "for_tasks"):
                    chosen = chosen.for_tasks(len(self._tasks()))
                engine = Engine(**{**engine.choices, "meta": chosen}, mode=mode or "pool")
            self.engine, self._ledger = engine, engine.attachment("labels", Ledger)
            self.mode, self._log = self._ledger.mode, engine.attachment("requests", RequestLog)
            self._earlier = self._earlier_requests(requests, trust=trust)
            self.requests = self._remembered(Path(requests)) if requests else self._earlier
            check_outputs([table], self.state, self.requests)
            if self._saves:
                engine.check_saveable()
            self._locks = stack.pop_all()
        if budget is not None:
            self._ledger.budget = budget
        self._tracker = Tracker(file, self._tasks(), self._ledger, self._log)
        self._queued, self._open = set[str](), True

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._open = False
        self._locks.close()

    def run(
        self,
        *,
        stopping: Callable[[], bool] = lambda: False,
        progress: Progress = iter,
    ) -> int:
        """Enter the answers, certify what can be, save, and write the next requests.

        The state is saved before the request file is replaced, and a file that somebody has
        saved meanwhile is read again first. So every answer is always in one of the two.

        Parameters
        ----------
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
        if self._log.requests and self._earlier.resolve() != self.requests.resolve():
            self._collect(self._earlier)
        self._earlier = self.requests
        while True:
            file = self._collect(self.requests)
            for _ in self._advance(progress):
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
        for task in self._tasks():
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

    def _earlier_requests(self, named: StrPath | None, *, trust: bool) -> Path:
        """The last run's request file. One that only the state names is not touched untrusted."""
        usual = self.state.with_name(f"{self.state.stem}.requests.csv")
        earlier = self.state.parent / (self._log.file or usual.name)
        if trust or earlier == usual:
            return earlier
        if not named:
            raise LltkError(
                f"{self.state} keeps its requests in {earlier}, and a file that only a state names "
                f"is not read or written unasked. Add --requests {earlier} (requests= in Python). "
                f"{TRUST_ADVICE}."
            )
        if earlier.resolve() != Path(named).resolve():
            raise LltkError(
                f"{self.state} keeps its requests in {earlier}, which may hold answers. Name that "
                f"file, or trust the state so that it can be read first. {TRUST_ADVICE}."
            )
        return earlier

    def _remembered(self, requests: Path) -> Path:
        """Have the state remember a request file, so that no later run overlooks its answers."""
        if requests.suffix.lower() != ".csv":
            raise LltkError(f"Requests are written as CSV, so {requests} must end in .csv.")
        try:
            self._log.file = os.path.relpath(requests.resolve(), self.state.resolve().parent)
        except ValueError:  # on Windows, no relative path leads to another drive
            self._log.file = str(requests.resolve())
        return requests

    @abstractmethod
    def _read(self, path: Path, engine: Engine, options: dict[str, Any]) -> CellFile:
        """Read the table with these options, as it goes on from the engine's."""

    @abstractmethod
    def _tasks(self) -> Collection[Task]:
        """The table's tasks."""

    @abstractmethod
    def _collect(self, path: Path) -> RequestFile:
        """Enter the labels in the table and in this request file."""

    @abstractmethod
    def _advance(self, progress: Progress) -> Iterable[object]:
        """Certify what can be, in steps between which it is safe to stop."""


def _certifier(meta: str | None, terms: dict[str, float | None]) -> MetaUpdater:
    name, options = _spec(meta or _DEFAULT_META, terms)
    kind = find("meta", name)
    if not (issubclass(kind, MetaUpdater) and issubclass(kind, Certifier)):
        raise LltkError(f"{name} does not certify tasks: use `lltk run`.")
    return construct(kind, options)


def _check_terms(
    engine: Engine, state: Path, meta: str | None, terms: dict[str, float | None], mode: Mode | None
) -> None:
    """Refuse other terms than the state's, since trying terms until a task passes voids δ."""
    saved = engine.choices["meta"]
    if not isinstance(saved, Certifier):
        raise LltkError(f"{state} was made with {saved.name}, which does not certify tasks.")
    name, options = _spec(meta or saved.name, terms)
    if "epsilon" in options and any(getattr(saved, key, None) for key in ("recall", "precision")):
        raise LltkError(f"{state} certifies recall or precision. Leave --epsilon out.")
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
    if "epsilon" in options and options.keys() & {"recall", "precision"}:
        raise LltkError("Certify either an error, with --epsilon, or --recall and --precision.")
    return name, options
