"""Pair a table's rows with their earlier versions. Both kinds are in the same parts."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

import attrs
import numpy as np
import polars as pl

from lltk.core.arrays import Indices
from lltk.core.hashing import Hashes
from lltk.tables.parts import Parts
from lltk.tables.records import OWN, PLACE, STAMP, TASK, in_order, named

IS_NEW = pl.col(PLACE) >= 0
"""Whether a row is the table's."""

MARKS = ("<known>", "<same>", "<alike>", "<superseded>", "<twin>", "<partner>", "<its stamp>")
KNOWN, SAME, ALIKE, SUPERSEDED, TWIN, PARTNER, PARTNERS_STAMP = map(pl.col, MARKS)
"""What pairing says of a row. It is known if it has a partner, the same if it equals that, and
alike if it does in some columns. An old row is superseded if it has none though the table has its
key, and a twin if it equals another. The last two are the place and the stamp of a partner.
"""
ABSENT = ~IS_NEW & ~KNOWN


@attrs.frozen(eq=False)
class Match:
    """How a table stands to the `old` rows.

    Attributes
    ----------
    rows
        Both, with their `MARKS`.
    known, same, alike, superseded, twins
        How many of the `old` rows have each mark.
    id
        The column that paired them, if any did.
    doubt
        What cannot be told without the user's word, if anything.
    edit
        The first row that may be an edit, of which row is not known.
    """

    rows: Parts
    old: int
    known: int = 0
    same: int = 0
    alike: int = 0
    superseded: int = 0
    twins: int = 0
    id: str | None = None
    doubt: str | None = None
    edit: int | None = None

    @classmethod
    def none(cls, rows: Parts, old: int) -> Match:
        """That of a table whose rows are all new."""
        values = *[pl.lit(False)] * 5, pl.col(PLACE), pl.col(STAMP)
        return cls(rows.with_columns(*map(pl.Expr.alias, values, MARKS)), old)

    @property
    def absent(self) -> int:
        """The number of old rows that have no partner."""
        return self.old - self.known


def by_key(rows: Parts, key: list[str], content: list[str], kept: Sequence[str] = ()) -> Match:
    """Pair rows of equal `content` first, and then those that are left and have the same `key`.

    Partners are alike if they agree in the columns that are `kept`.
    """
    rows = rows.grouped(_part_key(key)).map(partial(_marked, key, content, kept), "Matching")
    counts = (mark.sum() for mark in (KNOWN, SAME, ALIKE, SUPERSEDED, TWIN))
    return Match(rows, *rows.filter(~IS_NEW).totals(pl.len(), *counts))


def with_ids(rows: Parts, id: str, values: list[str]) -> Parts:
    """The rows, where an old one without an id gets that of a table's row with the same values."""
    return rows.grouped(_part_key(values)).map(partial(_with_ids, id, values), "Matching")


def paired(old: Hashes, new: Hashes) -> Indices:
    """For each new hash, the place of an equal old one, or −1. The latest old copies are taken."""
    order, ranks = np.argsort(old, kind="stable"), np.argsort(new, kind="stable")
    ours, theirs = old[order], new[ranks]
    start, stop = np.searchsorted(ours, theirs), np.searchsorted(ours, theirs, "right")
    first, last = np.searchsorted(theirs, theirs), np.searchsorted(theirs, theirs, "right")
    places = np.maximum(start, stop - (last - first)) + np.arange(len(new)) - first
    partners = np.full(len(new), -1)
    partners[ranks[places < stop]] = order[places[places < stop]]
    return partners


def hashes(frame: pl.DataFrame, names: Sequence[str]) -> Hashes:
    """A hash of these cells of each row, which holds within this process."""
    return frame.select(named(name) for name in names if name in frame).hash_rows().to_numpy()


def sides(frame: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The old rows and the table's, each in their order."""
    frame = in_order(frame, PLACE)
    count = frame[PLACE].search_sorted(0)
    return frame[:count], frame[count:]


def _part_key(key: list[str]) -> pl.Expr:
    """What rows have in common if they have the same key."""
    if TASK in key:
        return pl.col(STAMP if STAMP in key else TASK)
    return named(key[0]).cast(pl.String).fill_null("")


def _marked(
    key: list[str], content: list[str], kept: Sequence[str], frame: pl.DataFrame
) -> pl.DataFrame:
    old, new = sides(frame)
    both = list(dict.fromkeys([*key, *content]))
    partners = paired(hashes(old, both), hashes(new, both))
    same, absent = partners >= 0, np.ones(len(old), bool)
    absent[partners[same]] = False
    ours, theirs, left = hashes(old, key), hashes(new, key), np.flatnonzero(absent)
    partners[~same] = np.append(left, -1)[paired(ours[left], theirs[~same])]
    known, is_same, alike = partners >= 0, ~absent, np.zeros(len(old), bool)
    absent[partners[known]] = False
    if kept:
        alike[partners[known]] = hashes(old, kept)[partners[known]] == hashes(new, kept)[known]
    cells = [name for name in old.columns if name not in OWN]
    twins = pl.Series(hashes(old, list(dict.fromkeys([*both, *cells])))).is_duplicated()
    superseded, no = absent & np.isin(ours, theirs), np.zeros(len(new), bool)
    earlier = (old[name].gather(pl.Series(partners).replace(-1, None)) for name in (PLACE, STAMP))
    marks: tuple[tuple[pl.DataFrame, Any], ...] = (
        (old, (~absent, is_same, alike, superseded, twins, old[PLACE], old[STAMP])),
        (new, (known, same, no, no, no, *earlier)),
    )
    return pl.concat(own.hstack(list(map(pl.Series, MARKS, values))) for own, values in marks)


def _with_ids(id: str, values: list[str], frame: pl.DataFrame) -> pl.DataFrame:
    old, new = sides(frame)
    places = pl.Series(paired(hashes(new, values), hashes(old, values))).replace(-1, None)
    return pl.concat([old.with_columns(old[id].fill_null(new[id].gather(places))), new])
