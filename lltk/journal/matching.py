"""Choose the key by which a table's rows are known, and tell a window from a deletion."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import attrs
import numpy as np
import polars as pl

from lltk.core.arrays import Mask
from lltk.core.hashing import embeds
from lltk.core.schemas import EMPTY, Schema
from lltk.journal.pairing import ABSENT, IS_NEW, KNOWN, Match, by_key, hashes, sides, with_ids
from lltk.tables.identifiers import is_key
from lltk.tables.parts import Parts
from lltk.tables.records import (
    EXPOSURE,
    LABEL,
    LABELLED,
    PLACE,
    ROW,
    STAMP,
    TASK,
    WEIGHT,
    named,
    unused_columns,
)


def find_ids(new: Parts, schema: Schema) -> list[str]:
    """The columns that are no features and tell all the rows apart, first those named as keys."""
    names = sorted(unused_columns(new, schema), key=lambda name: not is_key(name))
    return [name for name in names if first_repeat(new, name) is None]


def first_repeat(rows: Parts, *names: str) -> int | None:
    """The first row in which these columns are blank, or are as in an earlier row. None if none."""
    key = named(names[0])
    if (blank := rows.min(pl.when(key.is_null()).then(ROW))) is not None:
        return int(blank)
    parts = rows.select(ROW, *map(named, names)).grouped(key).each(_first_repeat)
    return min((row for row in parts if row is not None), default=None)


def _first_repeat(frame: pl.DataFrame) -> int | None:
    repeats = frame[ROW].filter(~frame.drop(ROW).to_struct().is_first_distinct())
    return repeats.min()  # type: ignore[return-value]


def match(rows: Parts, schema: Schema, id: str | None, ids: Sequence[str]) -> Match:
    """Pair rows by the `id` that is named, by task and time, by one of the `ids`, or by value."""
    columns = [column for column in schema.columns if not embeds(column)]
    features = [TASK, *(column.name for column in columns if column.notation != EMPTY)]
    values = [*features, LABEL, WEIGHT, EXPOSURE, *[STAMP] * bool(schema.time)]
    content = list(dict.fromkeys([*values, *(column.name for column in columns)]))
    slot, old, new = [STAMP, TASK], rows.filter(~IS_NEW), rows.filter(IS_NEW)
    if id:
        rows = with_ids(rows, id, values) if old.count(named(id).is_null()) else rows
        return _judged(by_key(rows, [id], content), schema, id)
    is_single = schema.time and all(first_repeat(own, *slot) is None for own in (old, new))
    lasting = (name for name in ids if first_repeat(old, name) is None)
    if (not is_single or schema.sum_by) and (id := next(lasting, None)):
        kept = features if len(features) > 1 or schema.time else [TASK, LABEL]
        found = by_key(rows, [id], content, [*kept, *[STAMP] * bool(schema.time)])
        doubt = None
        if found.alike < found.known / 2:  # as when each export counts its rows from 1
            doubt = f"Most rows whose {id!r} was learned before have other values now."
        elif found.known or not 1 < found.old <= new.count():
            return _judged(found, schema, id)
        by_value = by_key(rows, slot if schema.time else values, content)
        if not doubt and (by_value.same if schema.time else by_value.known) < found.old:
            return _judged(found, schema, id)
        doubt = (
            doubt or f"The table repeats all {found.old:,} learned rows, but under other {id!r}s."
        )
        doubt += f" If it does name each row for good, say `id={id!r}`."
        return attrs.evolve(by_value, doubt=doubt)
    if not schema.time:
        return _with_edit(_judged(by_key(rows, values, content), schema, None), schema)
    found = by_key(rows, slot, content)
    if (not is_single or schema.sum_by) and (count := found.known - found.same + found.superseded):
        doubt = (
            f"{count:,} learned row(s) are not in this table, which has others of the same task "
            "and time. Those may be corrections, or further rows."
        )
        return attrs.evolve(found, doubt=doubt)
    return _judged(found, schema, None)


def _judged(found: Match, schema: Schema, id: str | None) -> Match:
    """The match, with a doubt unless the table lacks only whole tasks and the oldest rows."""
    found, rows = attrs.evolve(found, id=id), found.rows.lazy
    if not (found.known and found.absent):
        return found
    age, stays = pl.col(STAMP if schema.time else PLACE), pl.when(KNOWN & ~IS_NEW)
    figures = {"<oldest>": stays.then(age), "<gone>": ~IS_NEW}
    tasks, is_gap = found.rows.least([TASK], **figures).drop("len"), age >= pl.col("<oldest>")
    if not schema.time:  # a task that has only new rows left may have lost recent ones
        is_gap |= ~pl.col("<gone>") & (pl.col(STAMP) > found.rows.min(stays.then(STAMP)))
    gaps = rows.filter(ABSENT).select(TASK, STAMP, PLACE).join(tasks.lazy(), TASK).filter(is_gap)
    count, task = gaps.select(pl.len(), pl.col(TASK).min_by(PLACE)).collect().row(0)
    if not count:
        return found
    doubt = (
        f"The table lacks {count:,} learned row(s) that are not the oldest, such as "
        f"one of the task {task!r}. They may be deleted, or the export may be partial."
    )
    return attrs.evolve(found, doubt=doubt)


class _Signs(NamedTuple):
    """What some tasks show of edits among rows that are known only by their values.

    These are the table's unknown rows that stand before a known one, and those that have an absent
    row's features; and whether the features tell the old rows apart.
    """

    early: list[int]
    relabelled: list[int]
    are_keys: bool


def _with_edit(found: Match, schema: Schema) -> Match:
    if not (found.known and found.absent):
        return found
    signs = list(found.rows.each(partial(_signs, schema)))
    edits = [row for own in signs for row in own.early]
    if all(own.are_keys for own in signs):
        edits += [row for own in signs for row in own.relabelled]
    return attrs.evolve(found, edit=min(edits, default=None))


def _signs(schema: Schema, frame: pl.DataFrame) -> _Signs:
    old, new = sides(frame)
    absent, known = old.filter(ABSENT), new.select(KNOWN).to_series().to_numpy()
    lacking = pl.col(TASK).is_in(absent[TASK].unique().implode())
    unknown = new.select(lacking & ~KNOWN & LABELLED).to_series().to_numpy()
    cells = [TASK, *(column.name for column in schema.columns)]
    relabelled = np.isin(hashes(new, cells), hashes(absent, cells))
    return _Signs(
        new[ROW].filter(unknown & precedes(new, known)).sort()[:1].to_list(),
        new[ROW].filter(unknown & relabelled).sort()[:1].to_list(),
        pl.Series(hashes(old, cells)).n_unique() == len(old),
    )


def precedes(new: pl.DataFrame, known: Mask) -> Mask:
    """Which rows of a table stand before a `known` row of their task."""
    last = pl.col(ROW).filter(pl.col("known")).max().over(TASK)
    rows = new.select(TASK, ROW, known=pl.Series(known))
    return rows.select((pl.col(ROW) < last).fill_null(False)).to_series().to_numpy()
