"""The name of a task, and how a name that was spelt anew is matched to a known one."""

import csv
import logging
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Reversible, Sized
from contextlib import suppress
from datetime import UTC, datetime
from itertools import filterfalse, islice
from typing import Any

import numpy as np

from lltk.core.errors import LltkError

_log = logging.getLogger(__name__)

_EDGES = re.compile(r"^[\s\x00\u200b\ufeff]+|[\s\x00\u200b\ufeff]+$")
# Each pattern matches a whole name, and its groups are what is kept.
_SPELLINGS = re.compile(
    r"""="(.*)"|'([=+\-@].*)"""  # guards for spreadsheets
    r"|(0|-?[1-9][0-9]*)(?:\.0+|,00?)"
    r"|(\d{4}-\d\d-\d\d)[ T](?:00:00:00|(\d\d:\d\d:\d\d))(?:\.0+)?"
)
LOCAL_BOOLEANS = (("falsch", "wahr"), ("faux", "vrai"), ("falso", "verdadero"))
"""False and true, as spreadsheets in other languages write them."""

# A name that no spreadsheet would respell has only whole numbers and words as its parts.
_MONTH = r"\b(?:jan|feb|ma[ry]|apr|ju[nl]|aug|sep|oct|nov|dec)[a-z]*\W+\d"
_WORDS = rf'(?![^|]*{_MONTH})(?=[^\W\d]|[^|]*[^\W\de])[^\s|":]+(?: [^\s|":]+)*'
_BOOLEAN = "|".join(map("|".join, LOCAL_BOOLEANS))
_PLAIN_PART = rf"(?:0|[1-9][0-9]*|(?!(?:{_BOOLEAN})\b)(?:[a-z]\w*|{_WORDS}))"
_PLAIN = re.compile(rf"{_PLAIN_PART}(?:\|{_PLAIN_PART})*", re.IGNORECASE)
_EXAMPLES = 3  # the names that one notice shows


def task_name(value: object) -> str:
    """The name of the task that a cell or an argument stands for.

    Parameters
    ----------
    value
        Text, a number, a date or a boolean; or a tuple of those, for a key of several columns.

    Examples
    --------
    >>> [task_name(value) for value in (7, 7.0, " 7.0 ", "007", True, ("north", 7.0))]
    ['7', '7', '7', '007', 'true', 'north|7']
    """
    if isinstance(value, tuple):
        return join_key([task_name(part) for part in value])
    text = value if type(value) is str else _as_text(value)
    if not (text.isascii() and text.isalnum()):
        text = unicodedata.normalize("NFC", _EDGES.sub("", text))
        text = text.replace("\xa0", " ").replace("\u202f", " ")
        if match := _SPELLINGS.fullmatch(text):
            kept = " ".join(filter(None, match.groups()))
            return text if kept == text else task_name(kept)
    return text.lower() if text.lower() in ("true", "false") else text


def join_key(parts: list[str]) -> str:
    """One name for the parts of a key. They are quoted as in a CSV file, so no two keys collide."""
    if len(parts) == 1:
        return parts[0]
    return "|".join(
        '"' + part.replace('"', '""') + '"' if re.search(r'[|"\r\n]', part) else part
        for part in parts
    )


def split_key(name: str) -> list[str]:
    """The parts that `join_key` was given, if there were several."""
    with suppress(csv.Error):
        return next(csv.reader([name], delimiter="|"))
    return [name]


def match_names(names: Collection[str], known: Collection[str]) -> tuple[dict[str, str], list[str]]:
    """Find the known tasks that a table spells in another way, as a spreadsheet does 007.

    Only a new name and a known one that the table lacks are paired, and only if neither has
    another partner. Returns the known name for each paired one, and notices for the user.
    `known` should be a dict or a set. To match against the same names often, keep a `NameFinder`.
    """
    return NameFinder().match(names, known)


class NameFinder:
    """Finds tasks among an engine's `known` names. It holds only what can be worked out again.

    The known names are indexed when a name first proves unknown, and from then on only new ones.
    """

    def __init__(self) -> None:
        self._by_meaning = _Index(_meanings)
        self._by_looks = _Index(lambda names: ((name, (_looks(name),)) for name in names))
        self._peers: tuple[str, ...] = ()
        self._matches: dict[str, str] = {}

    def of_task(self, name: str, peers: tuple[str, ...], known: Collection[str]) -> str:
        """The name to learn a task under. `peers` are the names of its table's tasks, if any."""
        if name in known or not peers:
            return name
        if peers is not self._peers:  # a table is matched once, as a whole
            self._peers, self._matches = peers, self._matched_aloud(peers, known)
        return self._matches.get(name, name)

    def of_argument(self, value: object, known: Collection[str], columns: tuple[str, ...]) -> str:
        """The name that a caller means by `value`, where these `columns` name the tasks."""
        if (name := task_name(value)) in known:
            return name
        if columns and isinstance(value, tuple) and len(value) != len(columns):
            raise LltkError(f"A task is named by {' and '.join(columns)}, so {value} is no name.")
        if value is not None and len(split_key(name)) < len(columns) > 1:
            _log.warning("Note: %r is no task, as a key is a tuple (%s).", name, ", ".join(columns))
        return self._matched_aloud([name], known).get(name, name)

    def lookalike(self, name: str, known: Collection[str]) -> str | None:
        """A known name that differs from this one only in letter case or spacing."""
        return min(self._by_looks.updated(known).find(0, _looks(name)), default=None)

    def match(
        self, names: Collection[str], known: Collection[str]
    ) -> tuple[dict[str, str], list[str]]:
        """As `match_names`."""
        new = list(filterfalse(known.__contains__, names)) if known else []
        if not new or len(names) - len(new) == len(known):
            return {}, []
        index = self._by_meaning.updated(known)
        meanings = dict(_meanings(new))
        partners: dict[str, set[str]] = {}
        # Dates are read day first and month first, unless one way reads more of the table's names.
        read = [sum(keys[order] != name for name, keys in meanings.items()) for order in (0, 1)]
        for order in (order for order in (0, 1) if read[order] == max(read)):
            for name in new if index.keys[order] else filter(meanings.__contains__, new):
                if olds := index.find(order, meanings[name][order] if name in meanings else name):
                    partners.setdefault(name, set()).update(olds)
        present = set(names) if partners else set()
        return _paired({name: olds - present for name, olds in partners.items()})

    def _matched_aloud(self, names: Collection[str], known: Collection[str]) -> dict[str, str]:
        matches, notices = self.match(names, known)
        for notice in notices:
            _log.warning("Note: %s", notice)
        return matches


_Keyed = Iterable[tuple[str, tuple[str, ...]]]  # names, each with its key in each way of reading it


class _Index:
    """Known names by their keys. A name that is its own key takes no room."""

    def __init__(self, keyed: Callable[[Iterable[str]], _Keyed]) -> None:
        self._keyed = keyed
        self._known: Collection[str] = ()
        self._count, self._last = 0, ""
        self.keys: list[dict[str, tuple[str, ...]]] = [{}, {}]

    def updated(self, known: Collection[str]) -> "_Index":
        """Take in the names that were added at the end, or all again after any other change."""
        newest = reversed(known) if isinstance(known, Reversible) else iter(known)
        added = list(islice(newest, max(0, len(known) - self._count)))
        if len(known) < self._count or next(newest, "") != self._last:
            added, self.keys = list(known)[::-1], [{}, {}]
        for name, keys in self._keyed(added):
            for way, key in zip(self.keys, keys, strict=False):
                if key != name:
                    way[key] = (*way.get(key, ()), name)
        self._known, self._count, self._last = known, len(known), added[0] if added else self._last
        return self

    def find(self, way: int, key: str) -> tuple[str, ...]:
        return self.keys[way].get(key, ()) + (key,) * (key in self._known)


def _meanings(names: Iterable[str]) -> _Keyed:
    """What a spreadsheet takes each odd name for, with dates read day first and month first."""
    others = []
    for name in filterfalse(_PLAIN.fullmatch, names):
        if name.isdigit():
            yield name, (name.lstrip("0") or "0",) * 2
        else:
            others.append(name)
    if others:
        from lltk.tables.spellings import meanings

        yield from zip(others, meanings(others), strict=True)


def _looks(name: str) -> str:
    return "".join(name.casefold().split())


def _paired(partners: dict[str, set[str]]) -> tuple[dict[str, str], list[str]]:
    """Each new name's only partner, if no other name has it too, and notices."""
    claims = Counter(old for olds in partners.values() for old in olds)
    sure = {
        name: min(olds)
        for name, olds in partners.items()
        if sum(map(claims.__getitem__, olds)) == 1
    }
    doubtful = [
        f"{name!r} may be {' or '.join(map(repr, sorted(olds)))}"
        for name, olds in partners.items()
        if olds and name not in sure
    ]
    notices = []
    if sure:
        pairs = [f"{name!r} is taken for {old!r}" for name, old in sure.items()]
        notices.append(f"known tasks are spelt in another way here: {_listed(pairs)}.")
    if doubtful:
        notices.append(
            f"{_listed(doubtful)}. With no one match, such a task is taken for a new one. "
            "Spell it as before if it is not."
        )
    return sure, notices


def _as_text(value: Any) -> str:
    if isinstance(value, np.ndarray) and not value.ndim:
        value = value[()]
    if isinstance(value, Sized) and not isinstance(value, str | bytes | frozenset):
        raise LltkError(
            f"A task's name is one value, not a {type(value).__name__} of {len(value):,}. Take "
            "one task at a time, and write a key of several columns as a tuple. For a frame of "
            "many tasks, use lltk.read_tasks."
        )
    if not isinstance(value, str) and str(value) in ("nan", "NaT", "<NA>"):
        raise LltkError(f"A task needs a name, and {value} is a missing value.")
    if isinstance(value, np.datetime64):
        value = value.astype("M8[us]").item()
    if isinstance(value, datetime) and value.tzinfo:
        value = value.astimezone(UTC).replace(tzinfo=None)
    return str(value)


def _listed(items: list[str]) -> str:
    more = f", and {len(items) - _EXAMPLES:,} more" if len(items) > _EXAMPLES else ""
    return ", ".join(items[:_EXAMPLES]) + more
