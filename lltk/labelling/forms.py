"""What a session needs of a table, be it long or wide."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any

import polars as pl

from lltk.core.records import Result
from lltk.core.tasks import Task
from lltk.engine import Engine
from lltk.labelling.requests import Answer, RequestFile
from lltk.labelling.table_file import CellFile
from lltk.labelling.tracking import Request, Tracker

Progress = Callable[[Collection[Task]], Iterable[Task]]


class Form(ABC):
    """A table's `file`, whose rows the `tracker` knows and whose tasks the `engine` certifies."""

    file: CellFile

    def __init__(self, tracker: Tracker, engine: Engine) -> None:
        self.tracker, self.engine, self.ledger = tracker, engine, tracker.ledger

    @abstractmethod
    def titles(self, request: Request) -> list[str]:
        """The columns in which a request is answered."""

    @abstractmethod
    def choices(self) -> str:
        """What may be answered, in words."""

    @abstractmethod
    def checker(self) -> Callable[[str], object]:
        """A function that refuses a word that is no answer."""

    @abstractmethod
    def sheet(self, requests: Sequence[Request]) -> dict[str, list[Any]]:
        """The request file's columns after the id and the row."""

    @abstractmethod
    def enter(self, sheet: RequestFile, journal: list[Answer]) -> None:
        """Enter all the labels or none. The table overrules the sheet, and that the journal."""

    @abstractmethod
    def advance(self, progress: Progress) -> Iterable[object]:
        """Certify what can be, in steps between which it is safe to stop."""

    @abstractmethod
    def described(self, result: Result) -> Result:
        """A task's result, with what only this form knows of it."""

    @abstractmethod
    def predictions(self) -> pl.DataFrame:
        """The predictions file, with the columns `certified` and `by`."""

    @abstractmethod
    def effort(self) -> tuple[int, int]:
        """How many rows have a label that was used, and how often a row was put before a person."""


def settle(
    given: Mapping[str, dict[int, float]],
    by_oracle: Collection[tuple[str, int]],
    tracker: Tracker,
    engine: Engine,
) -> None:
    """Enter labels, by task and key. One that has changed voids its task's certificate."""
    for name, answers in given.items():
        account = tracker.ledger.accounts[name]
        changed = {key for key, label in answers.items() if account.paid.get(key, label) != label}
        if changed:
            engine.forget(name)
        new = [key for key in answers if key not in account.paid and (name, key) in by_oracle]
        account.by_oracle = [key for key in account.by_oracle if key not in changed] + new
        account.settle(answers)
