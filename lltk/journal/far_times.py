"""Refuse a mistyped time, after which every true one would be late."""

from typing import get_args

import numpy as np
import polars as pl

from lltk.core.arrays import Array
from lltk.core.errors import LltkError
from lltk.core.schemas import Schema
from lltk.core.times import HOUR, written
from lltk.journal.index import Mode
from lltk.tables.parts import Parts
from lltk.tables.records import LABELLED, ROW, STAMP, TASK

_STRAYS = 3  # more times than these after a gap show that the data do go on there
_GAPS = 20  # a far time follows a gap of this many times the longest before it
_WITNESSES = 5  # the gaps that it takes to judge by the history's length alone
_WRONG_YEAR = 300  # days


def refuse_far_times(new: Parts, learned: Array, schema: Schema, mode: Mode | None) -> None:
    """Raise if the last few labelled rows lie far beyond the others and the `learned` times.

    Any other `mode` than the one that a state remembers would accept them.
    """
    rows, dates = new.lazy.filter(LABELLED), bool(schema.time and schema.time.kind == "date")
    # Rows that are to be summed may each have their own time. The last of each hour will do.
    key = (pl.col(STAMP) // HOUR if schema.sum_by else pl.col(STAMP)).alias("key")
    stamps = new.filter(LABELLED).select(STAMP)
    distinct = stamps.reduced(lambda own: own.group_by(key).max().select(STAMP))
    times = np.union1d(learned, distinct[STAMP].to_numpy())
    gaps = np.diff(times)
    for k in range(max(len(gaps) - _STRAYS, 1), len(gaps)):
        is_long = k >= _WITNESSES and gaps[k] > times[k] - times[0]
        is_far = gaps[k] > _GAPS * gaps[:k].max() and (is_long or (dates and gaps[k] > _WRONG_YEAR))
        if is_far and times[k + 1] > learned.max(initial=-np.inf):
            row = rows.filter(pl.col(STAMP) == times[k + 1]).head(1).collect().row(0, named=True)
            raise LltkError(
                f"The time of row {row[ROW]}, of the task {row[TASK]!r}, is "
                f"{written(times[k + 1], dates)}, and the latest before it is "
                f"{written(times[k], dates)}. Correct it. If it is right, say so by giving "
                + " or ".join(f"`{own}=True`" for own in get_args(Mode) if own != mode)
                + "."
            )
