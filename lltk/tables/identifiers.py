"""Leave out the columns that only identify a row or a task."""

import re

import numpy as np
import polars as pl

from lltk.core.arrays import Array
from lltk.tables.cells import RawColumn, TextCells, VectorCells
from lltk.tables.table import Indices

_ENOUGH = 20  # the rows it takes to judge a column by its cells alone
_ENOUGH_FOR_KEY = 3  # or if it is named as an identifier
_ENOUGH_TASKS, _ENOUGH_TASKS_FOR_KEY = 10, 2  # likewise, the tasks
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
    name = spaced(name)
    numbered = _NUMBERED.fullmatch(name) and not _MEASURE.fullmatch(name)
    return bool(numbered or _KEY.fullmatch(name))


def leave_out_identifier(column: RawColumn, tasks: Indices) -> pl.Series | None:
    """Leave a column out if it has no name, or only tells the rows or their `tasks` apart.

    Returns its cells if it has a name and is left out.
    """
    if not column.name:
        if column.cells.filled_rows().any():
            column.note("it has no name, like a row identifier, and is left out.")
            column.description = "has no name"
    elif isinstance(column.cells, VectorCells):
        return None
    elif (rows := _identifies_rows(column, tasks)) or _restates_tasks(column, tasks):
        column.description = "looks like a row identifier" if rows else "only restates the task"
        keep = column.kind_option("category" if isinstance(column.cells, TextCells) else "number")
        if isinstance(column.cells, TextCells) and column.cells.words.str.contains(" .* ").any():
            keep = f"{column.kind_option('text')} reads it as text, and {keep}"
        column.note(f"it {column.description}, and is left out. {keep} keeps it.")
    else:
        return None
    cells, column.role = column.cells, "left out"
    del column.cells
    own = cells.words.gather(cells.codes) if isinstance(cells, TextCells) else cells.values
    return pl.Series(column.name, own) if column.name else None


def _identifies_rows(column: RawColumn, tasks: Indices) -> bool:
    """Whether nearly every row has its own word, or its own number under the name of a key.

    Numbers that count the rows identify them too, unless they are named as a time or a measure.
    """
    cells, enough = column.cells, _ENOUGH_FOR_KEY if is_key(column.name) else _ENOUGH
    if isinstance(cells, TextCells):
        filled = int(cells.filled_rows().sum())
        distinct = cells.words.hash().filter(~cells.missing).n_unique()
        return filled >= enough and distinct >= _DISTINCT * filled
    if is_key(column.name):
        values, share = cells.values[cells.filled_rows()], _DISTINCT
    else:
        values, share = cells.values, 1.0
        consecutive = values.max() == values.min() + len(values) - 1
        if not consecutive or not tasks.any() or _MEASURE.fullmatch(spaced(column.name)):
            return False
    whole = cells.kind == "number" and bool((values == np.round(values)).all())
    return whole and len(values) >= enough and _count(values) >= share * len(values)


def _restates_tasks(column: RawColumn, tasks: Indices) -> bool:
    """Whether text or ids are nearly one to one with the tasks. Other numbers may describe them."""
    cells, name = column.cells, column.name
    if not isinstance(cells, TextCells) and (cells.kind != "number" or not is_key(name)):
        return False
    filled = cells.filled_rows()
    values = (cells.deduplicated().codes if isinstance(cells, TextCells) else cells.values)[filled]
    count, named = _count(tasks := tasks[filled]), is_key(name) or _NAME.fullmatch(spaced(name))
    enough = _ENOUGH_TASKS_FOR_KEY if named else _ENOUGH_TASKS
    if count < enough or _count(values) < _DISTINCT * count:
        return False
    codes = np.unique(values, return_inverse=True)[1]
    return _DISTINCT * _count(codes * (int(tasks.max()) + 1) + tasks) <= count


def spaced(name: str) -> str:
    """studentID and student_id both become "student id"."""
    parted = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Za-z])(?=\d)", " ", name)
    return " ".join(re.findall(r"[^\W_]+|#", parted.lower()))


def _count(values: Array | Indices) -> int:
    """The number of distinct values."""
    ordered = np.sort(values)
    return 1 + int(np.count_nonzero(ordered[1:] != ordered[:-1]))
