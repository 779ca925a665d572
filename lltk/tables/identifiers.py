"""Leave out the columns that only identify a row or a task."""

import re
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from lltk.core.hashing import scrambled
from lltk.tables.cells import RawColumn, TextCells, VectorCells
from lltk.tables.table import Indices
from lltk.tables.words import MISSING

_ENOUGH = 20  # the rows it takes to judge a column by its cells alone
_ENOUGH_FOR_KEY = 3  # or if it is named as an identifier
_ENOUGH_TASKS, _ENOUGH_TASKS_FOR_KEY = 10, 2  # likewise, the tasks
_DISTINCT = 0.9  # not 1, since an export may repeat some rows
_HASHES = 2**18  # that are kept to count a large table's values
_ALL = 0.99  # a share that such a count cannot tell from 1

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


def leave_out_identifier(
    column: RawColumn, tasks: Indices, key: Sequence[RawColumn] = ()
) -> pl.Series | None:
    """Leave a column out if it has no name, or only tells the rows or their `tasks` apart.

    The `key` names the tasks. Returns its cells if it has a name and is left out.
    """
    census = _Census(column, tasks, key)
    if not column.name:
        if column.cells.filled_rows().any():
            column.note("it has no name, like a row identifier, and is left out.")
            column.description = "has no name"
    elif isinstance(column.cells, VectorCells):
        return None
    elif (rows := _identifies_rows(column, tasks, census)) or _restates_tasks(column, census):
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


class _Census:
    """Counts over the rows in which a column is filled: those of the whole table, in a sample."""

    def __init__(self, column: RawColumn, tasks: Indices, key: Sequence[RawColumn]) -> None:
        self._column, self._tasks, self._key = column, tasks, key

    @cached_property
    def _parts(self) -> list[pl.LazyFrame]:
        column, cells = self._column, self._column.cells
        if not column.source.whole:
            own = cells.words.hash()[cells.codes] if isinstance(cells, TextCells) else cells.values
            rows = pl.DataFrame({"value": own, "task": self._tasks})
            return [rows.filter(cells.filled_rows()).lazy()]
        value = pl.nth(column.index)
        if isinstance(cells, TextCells):
            value = value.cast(pl.String).str.strip_chars()
            value = pl.when(~value.str.to_lowercase().is_in(MISSING)).then(value)
        else:
            value = value.cast(pl.Float64, strict=False).fill_nan(None)
        task = pl.struct(pl.nth([own.index for own in self._key])).hash() if self._key else 0
        return [own.select(value=value, task=task).drop_nulls() for own in column.source.whole]

    def figure(self, expression: pl.Expr) -> Any:
        return pl.concat(self._parts).select(expression).collect().item()

    def distinct(self, *columns: str) -> float:
        """Past `_HASHES` in a large table, it is estimated from the least hashes (to 0.2%)."""
        least = np.zeros(0, np.uint64)
        for part in self._parts:
            hashes = part.select(pl.struct(columns).hash().unique()).collect().to_series()
            if not self._column.source.whole:
                return len(hashes)
            least = np.union1d(least, np.sort(scrambled(hashes.to_numpy()))[:_HASHES])[:_HASHES]
        return len(least) if len(least) < _HASHES else _HASHES * 2.0**64 / float(least[-1])


def _identifies_rows(column: RawColumn, tasks: Indices, census: _Census) -> bool:
    """Whether nearly every row has its own word, or its own number under the name of a key.

    Numbers that count the rows identify them too, unless they are named as a time or a measure.
    """
    cells, named, share = column.cells, is_key(column.name), _DISTINCT
    if not isinstance(cells, TextCells):
        values = cells.values[cells.filled_rows()] if named else cells.values
        if cells.kind != "number" or not all((v == v.round()).all() for v in (values[:9], values)):
            return False
        if not named:
            value, share = pl.col("value"), _ALL if column.source.whole else 1.0
            is_measure = not tasks.any() or _MEASURE.fullmatch(spaced(column.name))
            if is_measure or not census.figure(value.max() == value.min() + pl.len() - 1):
                return False
    filled: int = census.figure(pl.len())
    enough = _ENOUGH_FOR_KEY if named else _ENOUGH
    return filled >= enough and census.distinct("value") >= share * filled


def _restates_tasks(column: RawColumn, census: _Census) -> bool:
    """Whether text or ids are nearly one to one with the tasks. Other numbers may describe them."""
    cells, name = column.cells, column.name
    if not isinstance(cells, TextCells) and (cells.kind != "number" or not is_key(name)):
        return False
    count, named = census.distinct("task"), is_key(name) or _NAME.fullmatch(spaced(name))
    enough = _ENOUGH_TASKS_FOR_KEY if named else _ENOUGH_TASKS
    if count < enough or census.distinct("value") < _DISTINCT * count:
        return False
    return _DISTINCT * census.distinct("value", "task") <= count


def spaced(name: str) -> str:
    """studentID and student_id both become "student id"."""
    parted = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Za-z])(?=\d)", " ", name)
    return " ".join(re.findall(r"[^\W_]+|#", parted.lower()))
