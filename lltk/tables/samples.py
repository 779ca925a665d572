"""A few rows of a large table that show all that decides how its columns are read."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

import polars as pl

from lltk.tables.parts import Parts, mapped

HEAD = 20_000
"""The first rows, which are all in a sample."""

_VALUES = 2_000  # a column that has more than these is judged by so many


def sample_of(rows: Parts) -> pl.DataFrame:
    """All the rows if they are in memory, and else a `sample`."""
    if not rows.folders:
        return rows.collect()
    return sample(pl.LazyFrame.collect, rows.frames, rows.lazy.head(HEAD).collect())


def sample(
    load: Callable[[Any], pl.DataFrame], parts: Sequence[Any], head: pl.DataFrame
) -> pl.DataFrame:
    """The `head` of a table, and the later rows that first show a value, a gap or an extreme."""
    few = [
        j
        for j, cells in enumerate(head)
        if not cells.dtype.is_nested() and cells.n_unique() < _VALUES
    ]
    found = head
    for own in mapped(partial(_telling_of, load, few), parts, "Scanning"):
        found = _telling(pl.concat([found, own]), few, keep=len(head))
    return found


def _telling_of(load: Callable[[Any], pl.DataFrame], few: list[int], part: Any) -> pl.DataFrame:
    return _telling(load(part), few)


def _telling(frame: pl.DataFrame, few: Iterable[int], keep: int = 0) -> pl.DataFrame:
    turn = pl.int_range(pl.len())
    rows = [turn.head(keep), *(pl.nth(j).arg_unique().sort().head(_VALUES) for j in few)]
    for j, kind in enumerate(frame.dtypes):
        rows += [pl.nth(j).is_null().arg_max(), pl.nth(j).is_null().arg_min()]
        if kind.is_numeric() or kind.is_temporal():
            rows += [pl.nth(j).arg_min(), pl.nth(j).arg_max()]
    found = frame.select(own.cast(pl.Int64).implode().alias(str(k)) for k, own in enumerate(rows))
    return (
        frame[pl.concat(own[0] for own in found).drop_nulls().unique().sort()]
        if len(frame)
        else frame
    )
