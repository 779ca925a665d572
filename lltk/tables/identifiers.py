"""Tell a column that only identifies its rows or tasks from one that says something about them."""

import re

import numpy as np

from lltk.core.arrays import Array
from lltk.tables.table import Indices

_ENOUGH = 20  # the rows it takes to judge a column by its cells alone
_ENOUGH_TASKS = 10  # likewise, the tasks
_DISTINCT = 0.9  # not 1, since an export may repeat some rows

# These match a name's words, in lower case and with single spaces.
_KEY = re.compile(
    r"(.* )?(id|uuid|guid|key|identifier|serial)|id .*|(row ?)?(index|idx|#)|row ?(num|names?)?"
    r"|(row|user|record|order|customer|patient|student|item)id"
)
_NAME = re.compile(r"(.* )?(name|title|code)")
_NUMBERED = re.compile(r"(.* )?(no|nr|number)")
_MEASURE = re.compile(
    r"[a-z]( \d+)?|\d+|(.* )?(time|timestamp|date|epoch|sec|ms|(second|minute|hour|day|week|month"
    r"|quarter|year|period|step|trial|wave|round|visit|session|cycle|age|rank|dose|feature)s?)"
    r"( .*)?"
)


def is_key(name: str) -> bool:
    """Whether a column is named as an identifier is: visit_id and order_no, but not week_no."""
    name = _spaced(name)
    numbered = _NUMBERED.fullmatch(name) and not _MEASURE.fullmatch(name)
    return bool(numbered or _KEY.fullmatch(name))


def text_identifies(name: str, distinct: int, filled: int) -> bool:
    """Whether text with this many distinct words in its filled cells is one word to a row."""
    enough = 3 if is_key(name) else _ENOUGH
    return filled >= enough and distinct >= _DISTINCT * filled


def numbers_identify(name: str, values: Array, tasks: int) -> bool:
    """Whether these are whole numbers, one to a row, that are named as a key or count the rows.

    A count that starts again in each task, or has the name of a time or a measure, is a feature.
    """
    if is_key(name):
        filled = values[~np.isnan(values)]
        return len(filled) >= 3 and _whole(filled) and _count(filled) >= _DISTINCT * len(filled)
    if tasks < 2 or len(values) < _ENOUGH or _MEASURE.fullmatch(_spaced(name)):
        return False
    spans_rows = values.max() == values.min() + len(values) - 1
    return bool(spans_rows and _whole(values) and _count(values) == len(values))


def restates_tasks(name: str, values: Array | Indices, tasks: Indices) -> bool:
    """Whether a column's values and the tasks are nearly one to one, as names and ids are.

    `values` and `tasks` have an entry for each row in which the column is filled.
    """
    count = _count(tasks)
    enough = 2 if is_key(name) or _NAME.fullmatch(_spaced(name)) else _ENOUGH_TASKS
    if count < enough or _count(values) < _DISTINCT * count:
        return False
    codes = np.unique(values, return_inverse=True)[1]
    return _DISTINCT * _count(codes * (int(tasks.max()) + 1) + tasks) <= count


def _spaced(name: str) -> str:
    """studentID and student_id both become "student id"."""
    parted = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Za-z])(?=\d)", " ", name)
    return " ".join(re.findall(r"[^\W_]+|#", parted.lower()))


def _whole(values: Array) -> bool:
    return bool((values == np.round(values)).all())


def _count(values: Array | Indices) -> int:
    ordered = np.sort(values)
    return 1 + int(np.count_nonzero(ordered[1:] != ordered[:-1]))
