"""Enter a long table's labels, whose two classes may be any two words."""

from __future__ import annotations

import logging
from collections import Counter, defaultdict
from typing import NamedTuple

from lltk.core.errors import LltkError
from lltk.engine import Engine
from lltk.labelling.answers import Spelling
from lltk.labelling.forms import settle
from lltk.labelling.requests import Answer, RequestFile
from lltk.labelling.table_file import TableFile
from lltk.labelling.tracking import Tracker, listed
from lltk.tables import Table
from lltk.tables.words import name_key

log = logging.getLogger(__name__)

RowKey = tuple[str, int]  # a task's name, and the key of one of its rows


class _Word(NamedTuple):
    """A label as it is written in one place, for this many rows."""

    text: str
    place: str
    rows: int = 1


def collect(
    file: RequestFile, journal: list[Answer], source: TableFile, tracker: Tracker, engine: Engine
) -> Table:
    """Enter all the labels or none, and return the table with its own.

    A label in the table overrides an answer. One that has changed voids its task's certificate.
    """
    accounts, rows = tracker.ledger.accounts, tracker.all_rows()
    column = source.words(Spelling(tracker.log.spelling))
    in_table = {key: word for key, row in rows.items() if (word := column[row - 1])}
    answers = [answer for answer in file.columns().get(name_key(source.target), ()) if answer.text]
    if not answers:
        file.note_copies()
    answers = [answer for answer in answers if file.key_of(answer) not in in_table]
    file.check(answers, rows)
    written = {*in_table, *map(file.key_of, answers)}
    answers += [answer for answer in journal if file.key_of(answer) not in written]

    written |= set(map(file.key_of, journal))
    stored = defaultdict[float, dict[RowKey, int | None]](dict)  # labels that only the state has
    for name, account in accounts.items():
        for key, label in account.paid.items():
            if (name, key) not in written:
                stored[label][name, key] = rows.get((name, key))
    words = [_Word(text, f"{source.path}, row {row}", n) for text, n, row in source.counted(column)]
    words += [_Word(answer.text, answer.place) for answer in answers]
    spelling = Spelling(dict(tracker.log.spelling))
    labels, slips = _read(words, spelling, stored)

    given = defaultdict[str, dict[int, float]](dict)
    counts = Counter(answer.text for answer in answers)  # the order of entry is that of training
    for answer in sorted(answers, key=lambda answer: -counts[answer.text]):
        (name, key), label = file.key_of(answer), labels[answer.text]
        if given[name].setdefault(key, label) != label:
            raise LltkError(f"{answer.place}: an earlier line has another answer for this row.")
    for (name, key), text in in_table.items():
        if key in accounts[name].paid:
            given[name][key] = labels[text]

    tracker.log.spelling = spelling.words
    settle(given, {file.key_of(answer) for answer in answers if answer.oracle}, tracker, engine)
    for label, text in slips.items():
        for (name, key), row in stored[label].items():
            engine.forget(name)
            accounts[name].withdraw(key, ask=row is not None)
        if again := list(filter(None, stored[label].values())):
            log.warning("Note: %r is taken for a slip. Please label %s again.", text, listed(again))
    return source.labelled(column, labels)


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
