"""The fingerprints of the rows in a frame."""

from collections.abc import Sequence
from functools import partial

import attrs
import numpy as np
import polars as pl

from lltk.core.batches import RawVisits
from lltk.core.hashing import Hashes, hashed
from lltk.core.schemas import Schema
from lltk.journal.fingerprints import PeriodHashes, with_tasks
from lltk.journal.moments import COLUMNS, TASKS, TaskMoments
from lltk.tables.parts import Parts
from lltk.tables.records import LABEL, LABELLED, PLACE, STAMP, TASK, in_order, named, values_of
from lltk.tables.words import as_text


def row_hashes_of(frame: pl.DataFrame, schema: Schema) -> Hashes:
    """The fingerprint of each row."""
    if not len(frame):
        return np.zeros(0, np.uint64)
    rows = values_of(frame, schema)
    offset = None if rows.exposure is None else np.log(rows.exposure)
    raw = RawVisits.of_rows("", rows.X, schema, weight=rows.weight, offset=offset)
    raw = attrs.evolve(raw, y=rows.y, times=rows.utc if schema.time else None)
    return with_tasks(raw, rows.names, rows.tasks.astype(np.intp))


def period_hashes(frame: pl.DataFrame, schema: Schema) -> PeriodHashes:
    """The fingerprint of the labelled rows of each period."""
    frame = in_order(frame.filter(LABELLED), STAMP)
    times, starts = np.unique(frame[STAMP].to_numpy(), return_index=True)
    return PeriodHashes(times, np.add.reduceat(row_hashes_of(frame, schema), starts))


def id_hashes(ids: pl.Series) -> Hashes:
    """The fingerprint of each id."""
    return np.fromiter(map(hashed, as_text(ids).fill_null("")), np.uint64, len(ids))


def moments_of(rows: Parts, schema: Schema, tasks: Sequence[str] | None = None) -> TaskMoments:
    """The moments of the labelled rows of some `tasks`, by default of the first by name."""
    lazy, target = rows.lazy.filter(LABELLED), schema.target
    if tasks is None:
        names = lazy.select(TASK).unique().collect(engine="streaming")[TASK]
        tasks = names.bottom_k(TASKS).to_list()
    words = {LABEL: target.word_levels or target.words}
    words |= {column.name: column.categories for column in schema.columns[: COLUMNS - 1]}
    kinds = lazy.collect_schema()
    cells = (
        named(name).cast(pl.Enum(own or ()), strict=False).to_physical()
        if kinds[name] == pl.String
        else named(name)
        for name, own in words.items()
    )
    lazy = lazy.filter(pl.col(TASK).is_in(list(tasks)))
    lazy = lazy.select(TASK, *(own.cast(float).alias(str(k)) for k, own in enumerate(cells)))
    count, mean, variance = pl.all().count(), pl.all().mean(), pl.all().var(ddof=0)
    figures = count, mean.name.suffix(" mean"), (count * variance).name.suffix(" squares")
    found = lazy.group_by(TASK).agg(figures).sort(TASK).collect(engine="streaming")
    # Single precision hides the order in which the parts were summed.
    arrays = np.hsplit(found.drop(TASK).cast(pl.Float32).fill_null(0).to_numpy(), 3)
    return TaskMoments(tuple(found[TASK]), tuple(words), *arrays)


def extended(earlier: Hashes, rows: Parts, schema: Schema, id: str | None = None) -> Hashes:
    """Some fingerprints, and then those of these rows in their order, or of their ids."""
    found, end = np.empty(len(earlier) + rows.value(pl.len()), np.uint64), len(earlier)
    found[:end] = earlier
    rows = rows.select(STAMP, PLACE, named(id)) if id else rows
    for own in rows.each(partial(_in_order, schema, id), "Hashing"):
        found[end : (end := end + len(own))] = own
    return found


def _in_order(schema: Schema, id: str | None, frame: pl.DataFrame) -> Hashes:
    frame = in_order(frame, STAMP, PLACE)
    return id_hashes(frame[id]) if id else row_hashes_of(frame, schema)
