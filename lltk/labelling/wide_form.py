"""A wide table, whose questions share their rows and advance side by side."""

from __future__ import annotations

import logging
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import cache, lru_cache
from typing import Any

import attrs
import numpy as np
import polars as pl

from lltk.certificates.covers import Answers
from lltk.certificates.ledger import POOL, Account
from lltk.certificates.rounds import BLOCKED
from lltk.core.errors import LltkError, suggest
from lltk.core.records import Certificate, Result
from lltk.core.tasks import Task
from lltk.engine import Engine
from lltk.labelling import results
from lltk.labelling.answers import Spelling, is_unsure
from lltk.labelling.forms import Form, Progress, settle
from lltk.labelling.requests import Answer, RequestFile
from lltk.labelling.table_file import QuestionFile
from lltk.labelling.tracking import Request, Tracker
from lltk.tables.answers import NOTHING, TICKS, chosen
from lltk.tables.words import name_key

log = logging.getLogger(__name__)

SKIP = "skip"  # in a cell that needs no answer
_YES_OR_NO = Spelling({-1.0: "no", 1.0: "yes"})
_SECONDS_BETWEEN_LINES = 5  # of progress


class WideForm(Form):
    """Yes-or-no questions, or one choice among the table's options."""

    file: QuestionFile

    def __init__(self, file: QuestionFile, tracker: Tracker, engine: Engine) -> None:
        super().__init__(tracker, engine)
        self.file, self.table = file, file.table

    def titles(self, request: Request) -> list[str]:
        return [self.table.titles[name] for name in request.tasks]

    def choices(self) -> str:
        return "one of the options" if self.table.options else "yes or no"

    def checker(self) -> Callable[[str], object]:
        return cache(self._label)

    def sheet(self, requests: Sequence[Request]) -> dict[str, list[Any]]:
        columns = self.file.visible([request.row for request in requests])
        for name, title in self.table.titles.items():
            if any(name in request.tasks for request in requests):
                columns[title] = [None if name in request.tasks else SKIP for request in requests]
        return columns

    def enter(self, sheet: RequestFile, journal: list[Answer]) -> None:
        tracker, accounts = self.tracker, self.ledger.accounts
        names = {name_key(name): name for name in accounts}
        written, rows = list(self._written(sheet, names)), tracker.all_rows()
        keys = {a.request: sheet.key_of(a)[1] for a in (*journal, *written)}
        if not written:
            sheet.note_copies()
        sheet.check(written, rows)
        in_table = {task.name: ~np.isnan(task.y) for task in self.table.tasks}
        given, labels = defaultdict[str, dict[int, float]](dict), dict[str, float]()
        oracle, undone = set[tuple[str, int]](), list[tuple[str, int]]()
        for answer in (*written, *journal):
            if name_key(answer.title) not in names:
                raise LltkError(f"{answer.place}: this state has no question {answer.title!r}.")
            name, key = names[name_key(answer.title)], keys[answer.request]
            if name in in_table and (POOL, key) in rows and in_table[name][rows[POOL, key] - 1]:
                continue
            if not answer.text:
                undone += [(name, key)] * (key in accounts[name].paid and key not in given[name])
                continue
            if answer.text not in labels:
                labels[answer.text] = self._label(answer.text, f"{answer.place}, under {name!r}: ")
            if (
                given[name].setdefault(key, labels[answer.text]) != labels[answer.text]
                and answer.line
            ):
                raise LltkError(f"{answer.place}: an earlier line answers {name!r} otherwise.")
            oracle |= {(name, key)} if answer.oracle else set()

        asked = self._asked()
        read = {
            key for name, own in given.items() for key in own.keys() - accounts[name].paid.keys()
        }
        for name, key in undone:
            self.engine.forget(name)
            accounts[name].withdraw(key, ask=(POOL, key) in rows)
        settle(given, oracle, tracker, self.engine)
        self.ledger.shown += len(read - asked) + len(read & self._asked())  # unasked, or to return

    def advance(self, progress: Progress) -> Iterator[None]:
        table, order = self.table, self.tracker.order(POOL)
        tasks = [Task(task.name, task.X, task.y[order], schema=task.schema) for task in table.tasks]
        rounds = self.engine.learn_questions(
            tasks,
            options=table.options,
            hints=table.hints,
            mentions=table.mentions,
            guesses={name: guess[order] for name, guess in table.guesses.items()},
        )
        shown = time.monotonic()
        for labels in rounds:
            if time.monotonic() - shown > _SECONDS_BETWEEN_LINES:
                done = sum(self.ledger.accounts[task.name].certified for task in tasks)
                log.info("Certifying: %d/%d questions, %s labels", done, len(tasks), f"{labels:,}")
                shown = time.monotonic()
            yield

    def described(self, result: Result) -> Result:
        answers, account = self.answers(result.name), self._account(result.name)
        certificate = result.certificate or Certificate(certified=False, reason=BLOCKED)
        facts = {
            **result.facts,
            "forecast": account.forecast,
            "queued": certificate.reason == BLOCKED,
        }
        facts["covered"] = int(answers.covered.sum())
        if result.certified and not self.table.options:
            facts |= {"yes": int(np.sum(answers.delivered > 0)), **answers.estimates()}
        return attrs.evolve(result, certificate=certificate, facts=facts)

    def effort(self) -> tuple[int, int]:
        read = [~np.isnan(self.answers(name).labels) for name in self.table.names]
        return int(np.any(read, axis=0).sum()), self.ledger.shown

    def predictions(self) -> pl.DataFrame:
        return results.predictions(self.table, self._outcomes())

    def filled(self) -> pl.DataFrame:
        """The table with its questions answered, and after each a column that says by whom."""
        return results.filled(self.table, self._outcomes())

    def answers(self, name: str) -> Answers:
        """A question's answers, in the table's order."""
        answers = Answers.of(self._account(name), self.tracker.index(POOL))
        return answers.take(np.argsort(self.tracker.order(POOL)))

    def _outcomes(self) -> list[results.Outcome]:
        """Each question's answers. While it waits, the model's count only where proved."""
        outcomes = []
        for name in self.table.names:
            account, answers = self._account(name), self.answers(name)
            if account.asked or not account.certificate or account.certificate.reason == BLOCKED:
                answers.model[~answers.covered] = np.nan
            by_oracle = np.zeros(self.table.rows, bool)
            by_oracle[list(self.tracker.places(POOL, account.by_oracle).values())] = True
            outcomes.append(results.Outcome(answers, by_oracle))
        return outcomes

    def _account(self, name: str) -> Account:
        return self.ledger.accounts.get(name) or Account(0)

    def _asked(self) -> set[int]:
        return {key for name in self.table.names for key in self._account(name).asked}

    def _label(self, text: str, place: str = "") -> float:
        """What an answer means: ±1 or an option's number, or 0 for "cannot tell"."""
        if options := self.table.options:
            label = float(chosen(pl.Series([text]), options)[0]) + 1
            if np.isnan(label) and not is_unsure(text):
                raise LltkError(
                    f"{place}{text!r} is no option. {suggest(text, options)} If it is a new one, "
                    "name it with `option=`."
                )
            return float(np.nan_to_num(label))
        if (meaning := _meaning(text)) is None:
            raise LltkError(
                f"{place}{text!r} is no answer. Write yes or no, ? if you cannot tell, or {SKIP} "
                "if the cell was not empty."
            )
        return meaning

    def _written(self, sheet: RequestFile, names: dict[str, str]) -> Iterator[Answer]:
        """A sheet's answers, asked for or not. Beside a tick or `none`, a blank is a no."""
        accounts, columns = self.ledger.accounts, sheet.columns()
        absent = [n for n, a in accounts.items() if a.asked and name_key(n) not in columns]
        ours = {*names, *(name_key(reading.name) for reading in self.file.readings)}
        for title, answers in columns.items():
            words = {answer.text for answer in answers} - {""}
            if absent and title not in ours and any(map(self._is_answer, words)):
                raise LltkError(  # they would be taken for comments, and lost
                    f"{sheet.path} has answers under {answers[0].title!r}, which is no question. "
                    f"Restore its header. Was it {absent[0]!r}?"
                )
        skipped = {SKIP} - set(map(name_key, self.table.options))
        for line in zip(*(columns[title] for title in columns if title in names), strict=True):
            closed = not self.table.options and any(
                a.text.lower() in (*TICKS, NOTHING) for a in line
            )
            for answer in line:
                if (answer.text or closed) and answer.text.lower() not in skipped:
                    yield answer._replace(text=answer.text or "no")

    def _is_answer(self, text: str) -> bool:
        return bool(name_key(text) in map(name_key, self.table.options) or _meaning(text))


@lru_cache
def _meaning(text: str) -> float | None:
    if text.lower() in (*TICKS, NOTHING):
        return 1.0 if text.lower() in TICKS else -1.0
    return _YES_OR_NO.meaning(text)
