"""The name of a task, and how a name that was spelt anew is matched to a known one."""

import ast
import csv
import logging
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Hashable, Iterable, Sized
from contextlib import suppress
from datetime import UTC, datetime
from decimal import Decimal
from functools import lru_cache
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
_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|\.\d+)(e[+-]?\d{1,3})?", re.IGNORECASE | re.ASCII)
_THOUSANDS = re.compile(r"[1-9]\d{0,2}(,\d{3})+")
_DATE = re.compile(r"\w{1,4}[-/. ]\w{1,4}([-/. ]\d{1,4}( [\d:]+)?)?")
_DATE_FORMATS = ("%Y/%m/%d", "%Y/%m", "%d/%b/%Y", "%d/%b/%y", "%b/%y", "%b/%Y")
_DAY_FIRST, _MONTH_FIRST = ("%d/%m/%Y", "%d/%m/%y"), ("%m/%d/%Y", "%m/%d/%y")
_LOCAL_BOOLEANS = {
    **dict.fromkeys(("wahr", "vrai", "verdadero"), "true"),
    **dict.fromkeys(("falsch", "faux", "falso"), "false"),
}
_CACHED = 1 << 16  # names whose meaning is kept, as every unknown name is held against them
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


def saved_names(known: Iterable[str]) -> dict[str, str]:
    """The known names that `task_name` would spell otherwise, by that spelling.

    The first release named a task `str(value)`, so its states may hold "7.0" or "('a', 1)".
    """
    saved = {}
    for name in known:
        spelling = task_name(name)
        if name.startswith("("):
            with suppress(ValueError, SyntaxError, TypeError):
                spelling = task_name(ast.literal_eval(re.sub(r"np\.\w+\(", "(", name)))
        if spelling != name:
            saved[spelling] = name
    return saved


def match_names(names: Collection[str], known: Collection[str]) -> tuple[dict[str, str], list[str]]:
    """Find the known tasks that a table spells in another way, as a spreadsheet does 007.

    Only a new name and a known one that the table lacks are paired, and only if neither has
    another partner. Returns the known name for each paired one, and notices for the user.
    """
    new = {name for name in names if name not in known}
    if not new or not (absent := set(known).difference(names)):
        return {}, []
    renamed = {name: saved for name, saved in saved_names(absent).items() if name in new}
    unmatched = [name for name in names if name in new and name not in renamed]
    absent -= set(renamed.values())

    # Dates are read day first and month first, unless one way reads more of the table's names.
    dates = {
        order: sum(isinstance(part, datetime) for name in names for part in _meaning(name, order))
        for order in (_DAY_FIRST, _MONTH_FIRST)
    }
    partners: dict[str, set[str]] = {name: set() for name in unmatched}
    for order in (order for order, count in dates.items() if count == max(dates.values())):
        by_meaning: dict[Hashable, set[str]] = {}
        for name in absent:
            by_meaning.setdefault(_meaning(name, order), set()).add(name)
        for name in unmatched:
            partners[name] |= by_meaning.get(_meaning(name, order), set())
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
    return renamed | sure, notices


class NameFinder:
    """Finds tasks among an engine's `known` names. It holds only what can be worked out again."""

    def __init__(self, known: Iterable[str]) -> None:
        self._saved = saved_names(known)
        self._peers: tuple[str, ...] = ()
        self._matches: dict[str, str] = {}

    def of_task(self, name: str, peers: tuple[str, ...], known: Collection[str]) -> str:
        """The name to learn a task under. `peers` are the names of its table's tasks, if any."""
        if name in known:
            return name
        if not peers:
            return self._saved.get(name, name)
        if peers is not self._peers:  # a table is matched once, as a whole
            self._peers, self._matches = peers, _matched_aloud(peers, known)
        return self._matches.get(name, name)

    def of_argument(self, value: object, known: Collection[str], columns: tuple[str, ...]) -> str:
        """The name that a caller means by `value`, where these `columns` name the tasks."""
        name = task_name(value)
        if str(value) in known:
            return str(value)
        if name in known:
            return name
        if columns and isinstance(value, tuple) and len(value) != len(columns):
            raise LltkError(f"A task is named by {' and '.join(columns)}, so {value} is no name.")
        if value is not None and len(split_key(name)) < len(columns) > 1:
            _log.warning("Note: %r is no task, as a key is a tuple (%s).", name, ", ".join(columns))
        return self._saved.get(name) or _matched_aloud([name], known).get(name, name)


def _matched_aloud(names: Collection[str], known: Collection[str]) -> dict[str, str]:
    matches, notices = match_names(names, known)
    for notice in notices:
        _log.warning("Note: %s", notice)
    return matches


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
    return str(_naive(value) if isinstance(value, datetime) else value)


def _naive(moment: datetime) -> datetime:
    return moment.astimezone(UTC).replace(tzinfo=None) if moment.tzinfo else moment


@lru_cache(maxsize=_CACHED)
def _meaning(name: str, order: tuple[str, ...]) -> tuple[Hashable, ...]:
    """What a spreadsheet takes each part of a name for."""
    return tuple(_value(" ".join(part.split()), order) for part in split_key(task_name(name)))


def _value(text: str, order: tuple[str, ...]) -> Hashable:
    if _NUMBER.fullmatch(text) or _THOUSANDS.fullmatch(text):
        return Decimal(text.replace(",", "" if _THOUSANDS.fullmatch(text) else "."))
    with suppress(ValueError, OverflowError):
        return _naive(datetime.fromisoformat(text))
    if _DATE.fullmatch(text) and re.match(r"\d|[A-Za-z]{3}\W", text):
        for day in (*order, *_DATE_FORMATS):
            for time in ("/%H:%M", "/%H:%M:%S") if ":" in text else ("",):
                with suppress(ValueError):
                    return datetime.strptime(re.sub(r"[-. ]", "/", text), day + time)
    return _LOCAL_BOOLEANS.get(text.lower(), text)


def _listed(items: list[str]) -> str:
    more = f", and {len(items) - _EXAMPLES:,} more" if len(items) > _EXAMPLES else ""
    return ", ".join(items[:_EXAMPLES]) + more
