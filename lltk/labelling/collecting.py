"""Enter the labels that a person has written, in the table and in the request file."""

from __future__ import annotations

import logging
from collections import Counter, defaultdict
from collections.abc import Mapping
from typing import NamedTuple

from lltk.core.errors import LltkError
from lltk.engine import Engine
from lltk.labelling.answers import Spelling
from lltk.labelling.requests import RequestFile
from lltk.labelling.table_file import TableFile
from lltk.labelling.tracking import Tracker, listed
from lltk.tables import Table

log = logging.getLogger(__name__)

RowKey = tuple[str, int]  # a task's name, and the key of one of its rows


class _Word(NamedTuple):
    """A label as it is written in one place, for this many rows."""

    text: str
    place: str
    rows: int = 1


def collect(file: RequestFile, source: TableFile, tracker: Tracker, engine: Engine) -> Table:
    """Enter all the labels or none, and return the table with its own.

    A label in the table overrides an answer. One that has changed voids its task's certificate.
    """
    accounts, requests, rows = tracker.ledger.accounts, tracker.log.requests, tracker.all_rows()
    column = source.words(Spelling(tracker.log.spelling))
    in_table = {key: word for key, row in rows.items() if (word := column[row - 1])}
    lines = [(requests[r], line, text) for r, line, text in file.answers(requests, source.target)]
    if not lines:
        file.note_copies()
    lines = [(key, line, text) for key, line, text in lines if key not in in_table]
    file.check({line: rows[key] for key, line, _ in lines if key in rows})

    written = {*in_table, *(key for key, _, _ in lines)}
    stored = defaultdict[float, dict[RowKey, int | None]](dict)  # labels that only the state has
    for name, account in accounts.items():
        for key, label in account.paid.items():
            if (name, key) not in written:
                stored[label][name, key] = rows.get((name, key))
    words = [_Word(text, f"{source.path}, row {row}", n) for text, n, row in source.counted(column)]
    words += [_Word(text, file.place(line)) for _, line, text in lines]
    spelling = Spelling(dict(tracker.log.spelling))
    labels, slips = _read(words, spelling, stored)

    given = defaultdict[str, dict[int, float]](dict)
    counts = Counter(text for _, _, text in lines)  # the order of entry is that of training
    for (name, key), line, text in sorted(lines, key=lambda line: -counts[line[2]]):
        if given[name].setdefault(key, labels[text]) != labels[text]:
            raise LltkError(f"{file.place(line)}: an earlier line has another answer for this row.")
    for (name, key), text in in_table.items():
        if key in accounts[name].paid:
            given[name][key] = labels[text]

    tracker.log.spelling = spelling.words
    enter(given, tracker, engine)
    for label, text in slips.items():
        for (name, key), row in stored[label].items():
            engine.forget(name)
            accounts[name].withdraw(key, ask=row is not None)
        if again := list(filter(None, stored[label].values())):
            log.warning("Note: %r is taken for a slip. Please label %s again.", text, listed(again))
    return source.labelled(column, labels)


def enter(given: Mapping[str, dict[int, float]], tracker: Tracker, engine: Engine) -> None:
    """Enter labels, by task and key. One that has changed voids its task's certificate."""
    for name, answers in given.items():
        account = tracker.ledger.accounts[name]
        if any(account.paid.get(key, label) != label for key, label in answers.items()):
            engine.forget(name)
        account.settle(answers)


def _read(
    words: list[_Word], spelling: Spelling, stored: dict[float, dict[RowKey, int | None]]
) -> tuple[dict[str, float], dict[float, str]]:
    """The label of each word, and the former name of each class that a slip had named.

    The commonest words go first, so that a slip names no class that another word can.
    """
    counts, names = Counter[str](), dict(spelling.words)
    for word in words:
        counts[word.text] += word.rows
    unwritten = {
        label: len(stored[label]) for label in names if not spelling.is_among(label, counts)
    }
    labels, slips = dict[str, float](), dict[float, str]()
    for text, count in counts.most_common():
        if spelling.meaning(text) is None and (slip := spelling.make_room(text, count, unwritten)):
            slips[slip] = names[slip]
            del unwritten[slip]
        try:
            labels[text] = spelling.read(text)
        except LltkError as error:
            place = next(word.place for word in words if word.text == text)
            message = f"{place}: {error}"
            if rarer := min(filter(unwritten.get, unwritten), key=unwritten.__getitem__, default=0):
                message += (
                    f" If {names[rarer]!r} was the slip, write the right label in the table, "
                    f"in {listed(filter(None, stored[rarer].values()))}."
                )
            raise LltkError(message) from None
    return labels, slips
