"""Read a row to predict, as a dict or a tiny frame, in microseconds.

Only cells that need no parsing and no notice are read here. Any other sends the whole row to
`reading.read_frame`, so the two always agree.
"""

import math
import re
from collections.abc import Mapping, Sequence
from typing import Any

import attrs
import numpy as np
import polars as pl

from lltk.core.arrays import Array, read_only
from lltk.core.errors import LltkError, cause
from lltk.core.schemas import EMPTY, Column, Schema
from lltk.tables.features import HUGE
from lltk.tables.reading import read_frame
from lltk.tables.words import MISSING, lookalike_keys

_FEW_ROWS = 32
_PLAIN_WORD = re.compile(r"[A-Za-z0-9]+([_\- ][A-Za-z0-9]+)*")  # which no cleaning would change
_NUMBERS = {float, int, np.float64, np.int64, np.int32, np.int16, np.int8}


class _NotPlain(Exception):
    pass


class RowReader:
    """Reads rows as the table with the schema `like` was read, if there was one."""

    def __init__(self, like: Schema | None) -> None:
        self.like = like
        columns = like.columns if like else ()
        self._is_plain = bool(like) and not any(
            c.unit or c.vector or c.kind == "date" or c.notation == EMPTY for c in columns
        )
        self._codes = [{word: float(k) for k, word in enumerate(c.categories)} for c in columns]
        self._lookalikes = [
            set(lookalike_keys(pl.Series(c.categories))) if c.categories else set() for c in columns
        ]

    def read(self, X: Any) -> tuple[Array, Schema]:
        """The numbers of a dataframe's rows or a dict's one row, and their schema."""
        try:
            if self._is_plain and (rows := _as_dicts(X)):
                return self._plain(rows)
        except (_NotPlain, KeyError):
            pass
        numbers, _, schema = read_frame(as_frame(X), like=self.like)
        return read_only(numbers), schema

    def _plain(self, rows: Sequence[Mapping[Any, Any]]) -> tuple[Array, Schema]:
        assert self.like
        columns, values = list(self.like.columns), []
        for j, column in enumerate(columns):
            cells = [row[column.name] for row in rows]
            if column.kind == "category":
                codes, columns[j] = self._categories(j, column, cells)
                values.append(codes)
            else:
                values.append([self._number(j, column, cell) for cell in cells])
        same = all(new is old for new, old in zip(columns, self.like.columns, strict=True))
        schema = self.like if same else attrs.evolve(self.like, columns=tuple(columns))
        return read_only(np.array(values).reshape(len(columns), len(rows)).T), schema

    def _number(self, j: int, column: Column, cell: Any) -> float:
        kind = type(cell)
        if cell is None or (kind is float and cell != cell):
            return math.nan
        if column.kind == "boolean":
            if kind is str and cell in self._codes[j]:
                return self._codes[j][cell]
            if kind in (bool, np.bool_, int) and cell in (0, 1):
                return float(cell)
        elif kind in _NUMBERS and -HUGE < cell < HUGE:
            return float(cell) + 0.0
        elif kind is np.float32 and -HUGE < cell < HUGE:  # as it prints
            return float(str(cell)) + 0.0
        raise _NotPlain

    def _categories(self, j: int, column: Column, cells: list[Any]) -> tuple[list[float], Column]:
        """Each cell's code, and the column that they index: a small one, if any word is new."""
        words: list[str | None] = []
        for cell in cells:
            if cell is None or (type(cell) is float and cell != cell):
                words.append(None)
            elif isinstance(cell, str | int | np.integer) and type(cell) is not bool:
                words.append(str(cell))
            else:
                raise _NotPlain
        codes = self._codes[j]
        if new := {word for word in words if word is not None and word not in codes}:
            keys = {word.lower().replace(" ", "") for word in new}
            plain = all(_PLAIN_WORD.fullmatch(w) and w.lower() not in MISSING for w in new)
            if not plain or len(keys) < len(new) or not keys.isdisjoint(self._lookalikes[j]):
                raise _NotPlain
            own = tuple(dict.fromkeys(word for word in words if word is not None))
            codes, column = (
                {w: float(k) for k, w in enumerate(own)},
                attrs.evolve(column, categories=own),
            )
        return [math.nan if word is None else codes[word] for word in words], column


def as_frame(X: Any) -> Any:
    """A dict as a frame of one row. Anything else stays as it is."""
    if not isinstance(X, Mapping):
        return X
    try:
        return pl.DataFrame({str(name): [cell] for name, cell in X.items()})
    except (TypeError, ValueError, OverflowError, pl.exceptions.PolarsError) as error:
        raise LltkError(
            f"A dict is one row, with a value for each column: {cause(error)}"
        ) from None


def _as_dicts(X: Any) -> Sequence[Mapping[Any, Any]]:
    """The rows of a dict or of a small frame, with each cell in its own type."""
    if isinstance(X, Mapping):
        return [X]
    if isinstance(X, pl.DataFrame) and len(X) <= _FEW_ROWS:
        names, rows, single = X.columns, X.rows(), [dtype == pl.Float32 for dtype in X.dtypes]
    elif hasattr(X, "iloc") and len(X) <= _FEW_ROWS and X.columns.is_unique:
        names, rows = X.columns.tolist(), X.to_numpy(object).tolist()
        single = [dtype.type is np.float32 for dtype in X.dtypes.tolist()]
    else:
        return []
    if any(single):
        rows = [
            tuple(
                np.float32(c) if s and type(c) is float else c
                for c, s in zip(row, single, strict=True)
            )
            for row in rows
        ]
    return [dict(zip(names, row, strict=True)) for row in rows]
