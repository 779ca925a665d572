"""Infer the schema again from all the rows, so that the first table does not decide for good."""

from __future__ import annotations

from collections.abc import Hashable, Sequence

import attrs
import polars as pl

from lltk.core.schemas import EMPTY, MAX_INDICATORS, Column, Schema, Target
from lltk.journal.frames import (
    LABEL,
    ROW,
    TASK,
    as_text,
    frame_of,
    unused_columns,
    values_of,
    widened,
)
from lltk.journal.index import Journal
from lltk.tables import read_tasks
from lltk.tables.classes import as_classes
from lltk.tables.frames import FrameSource
from lltk.tables.reshaping import fixed_features
from lltk.tables.words import name_key


def shape_of(schema: Schema) -> dict[str, Hashable]:
    """What decides each column's encoding. A model learns on only while these stay the same."""
    target = schema.target
    classes = None if target.is_amount else target.classes
    shapes: dict[str, Hashable] = {target.name: (classes, frozenset(target.levels))}
    for column in schema.columns:
        is_id = len(column.categories) > MAX_INDICATORS
        words = None if is_id else frozenset(column.categories)
        shapes[column.name] = column.kind, column.notation == EMPTY, column.has_missing, words
    return shapes


def is_stale(schema: Schema, read: Schema, table: pl.DataFrame, removed: pl.DataFrame) -> bool:
    """Whether a `table` that was `read` so, or the loss of those `removed`, may change a schema."""
    if shape_of(widened(schema, table)) != shape_of(schema) or (
        read.target.word_levels and not schema.target.word_levels
    ):
        return True
    labels, target = table[LABEL].drop_nulls(), schema.target
    if labels.dtype == pl.Float64 and (target.classes or target.levels):
        if not labels.is_in(list(target.classes or target.levels)).all():
            return True
    elif len(removed) and labels.n_unique() <= 2 and not target.classes:
        return True
    if target.levels and set(removed[LABEL].unique()) - set(labels.unique()):
        return True
    for column in schema.columns:
        ours, gone = table[column.name], removed[column.name]
        if column.notation == EMPTY and ours.count():
            return True
        if gone.has_nulls() and not ours.has_nulls():
            return True
        if 0 < len(column.categories) <= MAX_INDICATORS and set(gone.unique()) - set(ours.unique()):
            return True
    return False


def inferred(
    frame: pl.DataFrame, like: Schema, journal: Journal, order: Sequence[str], *, many_classes: bool
) -> tuple[pl.DataFrame, Schema]:
    """The schema that one run would give these rows, and the rows as it reads them.

    What `like` says of the files, such as their units, stays. The features come in this `order`.
    """
    known = {column.name: column for column in like.columns}
    settled = {name for name, column in known.items() if column.vector}
    left_out = {*map(name_key, journal.dropped), name_key(journal.id or "")}
    names = [*known, *unused_columns(frame, like)]
    places = {name_key(name): k for k, name in enumerate(order)}
    names.sort(key=lambda n: places.get(name_key(known[n].vector if n in settled else n), 1e9))
    names = [name for name in names if name_key(name) not in left_out]
    given = {name_key(name): kind for name, kind in journal.kinds.items()}
    kinds = {name: given[name_key(name)] for name in names if name_key(name) in given}
    cells = {TASK: frame[TASK].rank("dense"), LABEL: frame[LABEL]}
    for name in (name for name in names if name not in settled):
        cells[name], column = frame[name], known.get(name)
        if column and frame[name].dtype == pl.String:
            cells[name] = frame[name].cast(pl.Categorical)
        elif column and (column.kind != "number" or name in kinds):
            kinds[name] = "number"
    kinds = {name: kind for name, kind in kinds.items() if name in cells}
    if given.get(name_key(like.target.name)) in ("number", "date") or like.is_reshaped:
        kinds[LABEL] = "number" if frame[LABEL].dtype == pl.Float64 else "category"
    table = read_tasks(pl.DataFrame(cells), task=TASK, target=LABEL, kinds=kinds)
    table = as_classes(table) if many_classes else table
    found = {column.name: column for column in table.schema.columns}
    columns = [
        attrs.evolve(known[name], has_missing=frame[name].has_nulls())
        if name in settled
        else _kept(found[name], known.get(name))
        for name in names
        if name in settled or name in found
    ]
    read = frame_of(table, 0.0).sort(ROW)
    frame = frame.with_columns(read[name] for name in (LABEL, *found))
    schema = attrs.evolve(like, columns=tuple(columns), target=_target(table.schema.target, like))
    if schema.sum_by:
        fixed = fixed_features(FrameSource(frame[:0], ()), values_of(frame, schema), schema.columns)
        schema = attrs.evolve(schema, columns=tuple(schema.columns[j] for j in fixed))
    frame = frame.with_columns(as_text(frame[name]) for name in unused_columns(frame, schema))
    return frame, widened(schema, frame)


def _kept(found: Column, before: Column | None) -> Column:
    """A column as it was `found` now, with what the files showed of it `before`."""
    if before is None or found.notation == EMPTY:
        return found
    if before.notation == EMPTY:
        kind = "date" if before.kind == "date" else found.kind
        return attrs.evolve(found, kind=kind, unit=None)
    if "category" in (found.kind, before.kind):
        return found
    return attrs.evolve(before, has_missing=found.has_missing)


def _target(found: Target, like: Schema) -> Target:
    before = like.target
    if like.is_reshaped and not before.levels and not before.classes:
        return before
    return attrs.evolve(found, name=before.name, notation=before.notation, unit=before.unit)
