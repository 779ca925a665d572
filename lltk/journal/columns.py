"""Infer the schema again from all the rows, so that the first table does not decide for good."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from functools import partial

import attrs
import polars as pl

from lltk.core.schemas import EMPTY, MAX_INDICATORS, Column, Schema, Target
from lltk.journal.index import Journal
from lltk.tables import Table, read_tasks
from lltk.tables.classes import as_classes
from lltk.tables.frames import FrameSource
from lltk.tables.large import whole_schema
from lltk.tables.parts import Parts
from lltk.tables.records import (
    LABEL,
    ROW,
    TASK,
    frame_of,
    in_order,
    named,
    unused_columns,
    widened,
)
from lltk.tables.samples import sample_of
from lltk.tables.sums import varying_features
from lltk.tables.words import as_text, name_key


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


def is_stale(schema: Schema, read: Schema, new: Parts, lost: Parts) -> bool:
    """Whether `new` rows that were `read` so, or the `lost` ones, may change a schema."""
    table, removed = sample_of(new), sample_of(lost)
    if shape_of(widened(schema, Parts.of(table))) != shape_of(schema) or (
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
    rows: Parts, like: Schema, journal: Journal, order: Sequence[str], *, many_classes: bool
) -> tuple[Schema, Callable[[], tuple[Parts, Schema]]]:
    """The shape of the schema that one run would give these rows, and how to read them so.

    What `like` says of the files, such as their units, stays. The features come in this `order`.
    """
    known = {column.name: column for column in like.columns}
    settled = {name for name, column in known.items() if column.vector}
    left_out = {*map(name_key, journal.dropped), name_key(journal.id or "")}
    names = [*known, *unused_columns(rows, like)]
    places = {name_key(name): k for k, name in enumerate(order)}
    names.sort(key=lambda n: places.get(name_key(known[n].vector if n in settled else n), 1e9))
    names = [name for name in names if name_key(name) not in left_out]
    given = {name_key(name): kind for name, kind in journal.kinds.items()}
    kinds = {n: given[name_key(n)] for n in names if name_key(n) in given and n not in settled}
    sample, cells = sample_of(rows), [pl.col(TASK).hash(), pl.col(LABEL)]
    for name in (name for name in names if name not in settled):
        column, is_text = known.get(name), sample[name].dtype == pl.String
        cells.append(named(name).cast(pl.Categorical) if column and is_text else named(name))
        if column and not is_text and (column.kind != "number" or name in kinds):
            kinds[name] = "number"
    if given.get(name_key(like.target.name)) in ("number", "date") or like.is_reshaped:
        kinds[LABEL] = "number" if sample[LABEL].dtype == pl.Float64 else "category"
    source = FrameSource(sample.select(cells), ())
    source.whole = rows.select(*cells).frames if rows.folders else ()
    table = read_tasks(source, task=TASK, target=LABEL, kinds=kinds, shuffle=False)
    table = as_classes(table) if many_classes else table
    found = {column.name: column for column in table.schema.columns}
    columns = [
        attrs.evolve(known[name], has_missing=sample[name].has_nulls())
        if name in settled
        else _kept(found[name], known.get(name))
        for name in names
        if name in settled or name in found
    ]
    schema = attrs.evolve(like, columns=tuple(columns), target=_target(table.schema.target, like))
    sample = _with_values(sample, table)
    if schema.sum_by:
        whole = Parts.of(sample)
        if rows.folders:
            whole = rows.map(partial(_read_as, table.schema, cells, []), "Reading again")
        varying = varying_features(whole, schema.columns)
        schema = attrs.evolve(schema, columns=tuple(c for c in schema.columns if c not in varying))
    unused = unused_columns(sample, schema)

    def read() -> tuple[Parts, Schema]:
        parts = Parts.of(sample.with_columns(as_text(sample[name]) for name in unused))
        if rows.folders:
            parts = rows.map(partial(_read_as, table.schema, cells, unused), "Reading again")
        return parts, whole_schema(schema, None, parts)

    return widened(schema, Parts.of(sample)), read


def _read_as(
    schema: Schema, cells: list[pl.Expr], unused: list[str], frame: pl.DataFrame
) -> pl.DataFrame:
    frame = _with_values(frame, read_tasks(frame.select(cells), like=schema, shuffle=False))
    return frame.with_columns(as_text(frame[name]) for name in unused)


def _with_values(frame: pl.DataFrame, table: Table) -> pl.DataFrame:
    """The rows, with the labels and the features of the `table` that was read from them."""
    read = in_order(frame_of(table, 0.0), ROW)
    return frame.with_columns(read[LABEL], *(read[column.name] for column in table.schema.columns))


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
