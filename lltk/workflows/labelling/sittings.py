"""Certify a table as far as its labels allow, and gather what a person must label next."""

from __future__ import annotations

import logging
import os
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable
from pathlib import Path

import attrs
import numpy as np

from lltk.certifying import visits
from lltk.certifying.ledger import Desk, open_ledger
from lltk.certifying.pools import Sheet
from lltk.core.errors import LltkError
from lltk.core.records import Certificate, Report, Result
from lltk.core.tasks import OracleTask, Task
from lltk.engine import Engine
from lltk.tables.predictions import by_row
from lltk.tables.table import row_numbers
from lltk.tables.writing import write_csv
from lltk.workflows.labelling.answers import Spelling
from lltk.workflows.labelling.labelled import TableFile
from lltk.workflows.labelling.requests import RequestFile
from lltk.workflows.labelling.tracking import TaskRows, listed

log = logging.getLogger(__name__)

_QUEUED = Certificate(certified=False, reason="It is waiting for labels, after earlier tasks.")

RowKey = tuple[str, int]  # a task's name, and the key of one of its rows


class Sitting:
    """One run of `lltk certify`. It stops asking once about `batch` rows are waited for."""

    def __init__(
        self, engine: Engine, source: TableFile, state: Path, requests: Path | None, batch: int
    ) -> None:
        self.engine, self.table, self._source, self._batch = engine, source.table, source, batch
        target = self.table.schema.target
        if target.classes is None:
            raise LltkError(f"Certificates are for two classes, and {target.name!r} has more.")
        if (old := engine.schema) and old.target.name.casefold() != target.name.casefold():
            raise LltkError(f"The state certifies {old.target.name!r}, not {target.name!r}.")
        self.ledger = open_ledger(engine._attachments)
        self.desk: Desk = engine._attachments.setdefault("requests", Desk())
        if not self.desk.spelling and source.names_classes:
            self.spelling.adopt(target)

        self._earlier = state.parent / (self.desk.file or f"{state.stem}.requests.csv")
        self.requests = requests or self._earlier
        if requests:
            if requests.suffix.lower() != ".csv":
                raise LltkError(f"Requests are written as CSV, so {requests} must end in .csv.")
            try:
                self.desk.file = os.path.relpath(requests.resolve(), state.resolve().parent)
            except ValueError:  # on Windows, no relative path leads to another drive
                self.desk.file = str(requests.resolve())
        self._asked, self._queued = 0, set[str]()

    @property
    def spelling(self) -> Spelling:
        return Spelling(self.desk.spelling)

    def run(
        self,
        save: Callable[[int], None],
        stopping: Callable[[], bool],
        progress: Callable[[Collection[Task]], Iterable[Task]],
    ) -> int:
        """Enter the answers, certify, save, and write the next requests. Return how many wait.

        The state is saved before the request file is replaced, and a file that somebody has
        saved meanwhile is read again first. So an answer is always in one or the other.
        """
        for rows in self._task_rows().values():
            rows.follow()
        requested = {name for name, _ in self.desk.requests.values()}
        if absent := sorted(requested - set(self.table.names)):
            log.warning(
                "Note: %d task(s) that you were asked about are not in the table, such as %r. "
                "Their answers are kept, in case they return.",
                *(len(absent), absent[0]),
            )
        if requested and self._earlier.resolve() != self.requests.resolve():
            self._collect(self._earlier)
        while True:
            file = self._collect(self.requests)
            self._asked, self._queued = 0, set()
            for _ in visits.run(self._visit, progress(self.table)):
                if stopping():
                    break
            waiting: dict[str, int] = {}
            for rows in self._task_rows().values():
                waiting |= rows.issue()
            save(len(waiting))
            if file.replace(waiting) if waiting else not file.changed:
                return len(waiting)

    def report(self) -> Report:
        """Where each of the table's tasks stands, with all the labels that it has cost."""
        whole = self.engine.report()
        facts = {visit.name: visit.facts for visit in whole.visits}
        results = []
        for task in self.table:
            account = self.ledger.accounts.get(task.name)
            certificate = account.certificate if account else None
            queued = task.name in self._queued or certificate is None
            waits = {"waiting": True} if queued or (account and account.asked) else {}
            results.append(
                Result(
                    name=task.name,
                    rows=len(task.y),
                    labels=account.labels if account else 0,
                    certificate=_QUEUED if queued else certificate,
                    facts={**facts.get(task.name, {}), "waiting": False, **waits},
                )
            )
        return attrs.evolve(whole, visits=tuple(results))

    def write_predictions(self, path: Path) -> None:
        """A line for each row: its certified task's prediction, and the label if there is one."""
        kept = row_numbers(self.table) - 1
        predictions, labels = np.full((2, kept[-1] + 1), np.nan)
        greater = (self.table.schema.target.classes or (0, 1))[1]
        for task in self.table:
            assert task.rows is not None
            rows, account = task.rows - 1, self.ledger.accounts.get(task.name)
            if account:
                labels[rows] = Sheet.of(task).paid(account)
            given = ~np.isnan(task.y)
            labels[rows[given]] = np.where(task.y[given] == greater, 1, -1)
            if account and account.certified:
                classes = self.engine.predict(task)
                predictions[rows] = np.where(classes == greater, 1, -1)
        spelt = self.spelling.of
        columns: dict[str, Iterable[object]] = {
            "prediction": list(map(spelt, predictions[kept].tolist())),
            "label": list(map(spelt, labels[kept].tolist())),
        }
        write_csv(path, by_row(self.table, columns))

    def _visit(self, task: Task | OracleTask) -> Result:
        assert isinstance(task, Task)
        account = self.ledger.account(task.name)
        settled = account.certified or account.asked or not np.isnan(task.y).any()
        if self._asked >= self._batch and not settled:
            self._queued.add(task.name)
            return Result(name=task.name, rows=len(task.y), labels=0, facts={"waiting": True})
        result = self.engine.learn(task)
        self._asked += len(account.asked)
        return result

    def _task_rows(self) -> dict[str, TaskRows]:
        """The table's tasks that have cost or asked for anything, earliest first."""
        keys = defaultdict[str, dict[str, int]](dict)
        for request, (name, key) in self.desk.requests.items():
            keys[name][request] = key
        places = {name: i for i, name in enumerate(self.table.names)}
        return {
            name: TaskRows(self.table[places[name]], account, keys[name], self.desk, self._source)
            for name, account in self.ledger.accounts.items()
            if name in places
        }

    def _collect(self, path: Path) -> RequestFile:
        """Enter the labels in the table and the answers in a request file, all or none."""
        file, source = RequestFile(path, self._source), self._source
        rows = {
            (name, key): row
            for name, task in self._task_rows().items()
            for key, row in task.rows().items()
        }
        words = source.words(self.spelling)
        in_table = {key: words[row - 1] for key, row in rows.items() if words[row - 1]}
        answers: list[tuple[RowKey, str, str]] = []
        for line, request, answer in file.answers():
            if (key := self.desk.requests.get(request)) is None:
                raise LltkError(
                    f"{file.place(line)}: this state made no request {request!r}. Restore the id, "
                    "or give the --state that the file was written for. Failing that, move the "
                    "answer to its row of the table."
                )
            if key in in_table:
                continue  # a label in the table itself has the last word
            if key in rows:
                file.check(line, rows[key])
            answers.append((key, answer, file.place(line)))

        earlier = defaultdict[float, list[RowKey]](list)  # labels that are written nowhere now
        written = {*in_table, *(key for key, _, _ in answers)}
        for name, account in self.ledger.accounts.items():
            for row_key, label in account.paid.items():
                if (name, row_key) not in written:
                    earlier[label].append((name, row_key))
        counts, places = Counter[str](), dict[str, str]()
        for word, count, row in source.counted(words):
            counts[word], places[word] = count, f"{source.path}, row {row}"
        for _, answer, place in answers:
            counts[answer] += 1
            places.setdefault(answer, place)

        # The commonest words go first, so that a slip does not name a class if another word can.
        spelling, slips = Spelling(dict(self.desk.spelling)), dict[float, str]()
        unwritten = spelling.words.keys() - set(map(spelling.meaning, counts))
        labels: dict[str, float] = {}
        for word, count in counts.most_common():
            doubted = {label: len(earlier[label]) for label in unwritten - slips.keys()}
            if spelling.meaning(word) is None and (
                slip := spelling.make_room(word, count, doubted)
            ):
                slips[slip] = self.desk.spelling[slip]
            try:
                labels[word] = spelling.read(word)
            except LltkError as error:
                remedies = [
                    f" If {spelling.of(label)!r} was the slip, write the right label in the table, "
                    f"in {listed(rows[key] for key in earlier[label] if key in rows)}."
                    for label in sorted(doubted, key=doubted.__getitem__)
                    if earlier[label]
                ]
                raise LltkError(f"{places[word]}: {error}{''.join(remedies[:1])}") from None
        given: dict[RowKey, float] = {}
        for key, answer, place in answers:
            if given.setdefault(key, labels[answer]) != labels[answer]:
                raise LltkError(f"{place}: an earlier line has another answer to this request.")
        for (name, row_key), word in in_table.items():
            if row_key in self.ledger.accounts[name].paid:
                given[name, row_key] = labels[word]

        self.desk.spelling = spelling.words
        self.table = source.labelled(words, labels)
        self._enter(given)
        for label, word in slips.items():
            self._ask_again(word, earlier[label], rows)
        return file

    def _enter(self, given: dict[RowKey, float]) -> None:
        """Enter labels. One that has changed voids its task's certificate."""
        tasks = defaultdict[str, dict[int, float]](dict)
        for (name, key), label in given.items():
            tasks[name][key] = label
        for name, labels in tasks.items():
            account = self.ledger.accounts[name]
            if any(account.paid.get(key, label) != label for key, label in labels.items()):
                visits.void(self.engine._begun(), name, account)
            account.settle(labels)

    def _ask_again(self, word: str, keys: list[RowKey], rows: dict[RowKey, int]) -> None:
        """Take back the answers that were a slip, and whatever rests on them."""
        for name, key in keys:
            account = self.ledger.accounts[name]
            visits.void(self.engine._begun(), name, account)
            del account.paid[key]
            account.labels -= 1
            if (name, key) in rows:
                account.asked.append(key)
        if again := [rows[key] for key in keys if key in rows]:
            log.warning("Note: %r is taken for a slip. Please label %s again.", word, listed(again))
