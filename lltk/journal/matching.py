"""Pair a table's rows with their earlier versions, and tell a window from a deletion."""

from __future__ import annotations

from collections.abc import Sequence

import attrs
import numpy as np
import polars as pl

from lltk.core.arrays import Indices, Mask
from lltk.core.errors import LltkError
from lltk.core.hashing import Hashes, embeds
from lltk.core.schemas import EMPTY, Schema
from lltk.journal.frames import EXPOSURE, LABEL, ROW, STAMP, TASK, WEIGHT, unused_columns
from lltk.journal.index import Mode
from lltk.journal.resemblance import resemble
from lltk.tables.identifiers import is_key

ADVICE = (
    "Say what the table is: `append=True` if all its rows are new, `merge=True` if absent rows "
    "stay, or `replace=True` if it is the whole history."
)
ID_ADVICE = "`id=` names a column by which an edited row is known."
_RESEMBLANCE = (
    "The table's rows differ from the learned ones, but follow them closely. They may be new, or "
    "the same rows with other values."
)


@attrs.frozen(eq=False)
class Match:
    """How the n rows of a table stand to the m earlier rows.

    Attributes
    ----------
    partners, same
        Each row's earlier version or −1, and whether it equals that. Both have shape (n,).
    absent, superseded
        The earlier rows without a partner, and those of them whose key the table has. Shape (m,).
    id
        The column that paired them, if any did.
    doubt
        What cannot be told without the user's word, if anything.
    """

    partners: Indices
    same: Mask
    absent: Mask
    superseded: Mask
    id: str | None = None
    doubt: str | None = None

    @classmethod
    def none(cls, old: pl.DataFrame, new: pl.DataFrame) -> Match:
        """That of a table whose rows are all new."""
        absent = np.ones(len(old), bool)
        return cls(np.full(len(new), -1), np.zeros(len(new), bool), absent, ~absent)

    def deleted(self, mode: Mode | None) -> Mask:
        """The earlier rows that go."""
        if self.doubt and mode is None:
            raise LltkError(f"{self.doubt} {ADVICE}" + f" {ID_ADVICE}" * (self.id is None))
        return self.absent if mode == "replace" else self.superseded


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
    return frame.select(name for name in names if name in frame).hash_rows().to_numpy()


def find_id(new: pl.DataFrame, schema: Schema, old: pl.DataFrame | None = None) -> str | None:
    """A column that is no feature and tells all the rows apart, best one that is named as a key."""
    frames = [new] if old is None or not len(old) else [new, old]
    for name in sorted(unused_columns(new, schema), key=lambda name: not is_key(name)):
        if all(name in own and own[name].drop_nulls().n_unique() == len(own) for own in frames):
            return name
    return None


def match(old: pl.DataFrame, new: pl.DataFrame, schema: Schema, named: str | None) -> Match:
    """Pair rows by the id that is `named`, by task and time, by an id that shows, or by value."""
    columns = [column for column in schema.columns if not embeds(column)]
    features = [TASK, *(column.name for column in columns if column.notation != EMPTY)]
    values = [*features, LABEL, WEIGHT, EXPOSURE, *[STAMP] * bool(schema.time)]
    content = list(dict.fromkeys([*values, *(column.name for column in columns)]))
    slot = [TASK, STAMP]
    if not len(old):
        return attrs.evolve(Match.none(old, new), id=named or find_id(new, schema))
    if named:
        if old[named].has_nulls():  # those rows are known by their values
            places = pl.Series(paired(hashes(new, values), hashes(old, values))).replace(-1, None)
            old = old.with_columns(old[named].fill_null(new[named].gather(places)))
        return _judged(old, new, _by_key(old, new, [named], content), schema, named)
    is_single = bool(schema.time) and not any(own[slot].is_duplicated().any() for own in (old, new))
    if (not is_single or schema.sum_by) and (id := find_id(new, schema, old)):
        found = _judged(old, new, _by_key(old, new, [id], content), schema, id)
        kept = features if len(features) > 1 or schema.time else [TASK, LABEL]
        doubt = _doubt_of_id(old, new, found, [*kept, *[STAMP] * bool(schema.time)], values)
        if not doubt:
            return found
        by_value = _by_key(old, new, slot if schema.time else values, content)
        advice = f"If it does name each row for good, say `id={id!r}`."
        superseded = by_value.superseded & bool(schema.time)
        return attrs.evolve(by_value, superseded=superseded, doubt=f"{doubt} {advice}")
    if not schema.time:
        by_value = _by_key(old, new, values, content)
        by_value = attrs.evolve(by_value, superseded=np.zeros(len(old), bool))
        found = _judged(old, new, by_value, schema, None)
        unknown = new.filter(pl.Series(found.partners < 0) & pl.col(LABEL).is_not_null())
        if not found.doubt and resemble(old.filter(found.absent), unknown, features[1:]):
            return attrs.evolve(found, doubt=_RESEMBLANCE)
        return found
    found = _by_key(old, new, slot, content)
    edited = (found.partners >= 0) & ~found.same
    if (not is_single or schema.sum_by) and (count := edited.sum() + found.superseded.sum()):
        doubt = (
            f"{count:,} learned row(s) are not in this table, which has others of the same task "
            "and time. Those may be corrections, or further rows."
        )
        return attrs.evolve(found, doubt=doubt)
    return _judged(old, new, found, schema, None)


def _by_key(old: pl.DataFrame, new: pl.DataFrame, key: list[str], content: list[str]) -> Match:
    """Pair equal rows first, and then those that are left and have the same key."""
    both = list(dict.fromkeys([*key, *content]))
    partners = paired(hashes(old, both), hashes(new, both))
    same, absent = partners >= 0, np.ones(len(old), bool)
    absent[partners[same]] = False
    ours, theirs, left = hashes(old, key), hashes(new, key), np.flatnonzero(absent)
    partners[~same] = np.append(left, -1)[paired(ours[left], theirs[~same])]
    absent[partners[partners >= 0]] = False
    return Match(partners, same, absent, absent & np.isin(ours, theirs))


def _doubt_of_id(
    old: pl.DataFrame, new: pl.DataFrame, found: Match, kept: list[str], values: list[str]
) -> str | None:
    """Why a column may be no lasting id, as when each export counts its rows from 1."""
    known = found.partners >= 0
    if known.any():
        if (hashes(old, kept)[found.partners[known]] == hashes(new, kept)[known]).mean() < 0.5:
            return f"Most rows whose {found.id!r} was learned before have other values now."
    elif len(old) > 1 and (paired(hashes(new, values), hashes(old, values)) >= 0).all():
        return f"The table repeats all {len(old):,} learned rows, but under other {found.id!r}s."
    return None


def _judged(
    old: pl.DataFrame, new: pl.DataFrame, found: Match, schema: Schema, id: str | None
) -> Match:
    """The match, with a doubt unless the table lacks only whole tasks and the oldest rows."""
    found, known = attrs.evolve(found, id=id), found.partners >= 0
    if not (known.any() and found.absent.any()):
        return found
    age = pl.col(STAMP) if schema.time else pl.int_range(pl.len())
    rows = old.with_columns(age.alias("<age>"), pl.Series("<absent>", found.absent))
    absent, age = pl.col("<absent>"), pl.col("<age>")
    is_gap = age >= age.filter(~absent).min().over(TASK)
    if not schema.time:  # a task that has only new rows left may have lost recent ones
        is_here = pl.col(TASK).is_in(new[TASK].unique().implode())
        is_gap |= is_here & (pl.col(STAMP) > pl.col(STAMP).filter(~absent).min())
    if len(gaps := rows.filter(absent & is_gap)):
        doubt = (
            f"The table lacks {len(gaps):,} learned row(s) that are not the oldest, such as one of "
            f"the task {gaps[TASK][0]!r}. They may be deleted, or the export may be partial."
        )
        return attrs.evolve(found, doubt=doubt)
    if schema.time or id:
        return found
    lacking = new[TASK].is_in(rows.filter(absent)[TASK].unique().implode()).to_numpy()
    unknown = lacking & ~known & new[LABEL].is_not_null().to_numpy()
    edits = unknown & precedes(new, known)
    features = [TASK, *(column.name for column in schema.columns)]
    if len(np.unique(ours := hashes(old, features))) == len(old):
        edits |= unknown & np.isin(hashes(new, features), ours[found.absent])
    return attrs.evolve(found, doubt=edit_doubt(new, edits)) if edits.any() else found


def precedes(new: pl.DataFrame, known: Mask) -> Mask:
    """Which rows of a table stand before a `known` row of their task."""
    last = pl.col(ROW).filter(pl.col("known")).max().over(TASK)
    rows = new.select(TASK, ROW, known=pl.Series(known))
    return rows.select((pl.col(ROW) < last).fill_null(False)).to_series().to_numpy()


def edit_doubt(new: pl.DataFrame, rows: Mask) -> str:
    return (
        f"Row {new[ROW].filter(rows)[0]:,} may be new, or an edit of a learned row that the table "
        "lacks."
    )
