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
    words = {LABEL: schema.target.word_levels or schema.target.words}
    words |= {column.name: column.categories for column in schema.columns[: COLUMNS - 1]}
    kinds = rows.frames[0].collect_schema()
    cells = [
        named(name).cast(pl.Enum(own or ()), strict=False).to_physical()
        if kinds[name] == pl.String
        else named(name)
        for name, own in words.items()
    ]
    cells = [own.cast(float).alias(str(k)) for k, own in enumerate(cells)]
    wanted = pl.col(TASK).unique().bottom_k(TASKS).implode() if tasks is None else list(tasks)
    rows = rows.then(
        lambda own: own.filter(LABELLED).filter(pl.col(TASK).is_in(wanted)).select(TASK, *cells)
    )
    found, *others = rows.each(partial(_moments_of_part, tuple(words)), "Measuring")
    for own in others:
        found = found.plus(own, sorted({*found.tasks, *own.tasks}))
    # Single precision hides the order in which the parts were summed.
    arrays = np.array([found.counts, found.means, found.squares], np.float32)
    return TaskMoments(found.tasks, found.columns, *arrays)


def _moments_of_part(columns: tuple[str, ...], frame: pl.DataFrame) -> TaskMoments:
    first, count = pl.all().drop_nulls().first(), pl.all().count()
    mean = first + (pl.all() - first).mean()  # exact for a constant
    squares = count * pl.all().var(ddof=0)
    figures = count, mean.name.suffix(" mean"), squares.name.suffix(" squares")
    found = frame.group_by(TASK).agg(figures).sort(TASK)
    arrays = np.hsplit(found.drop(TASK).cast(pl.Float64).fill_null(0).to_numpy(), 3)
    return TaskMoments(tuple(found[TASK]), columns, *arrays)


def extended(earlier: Hashes, rows: Parts, schema: Schema, id: str | None = None) -> Hashes:
    """Some fingerprints, and then those of these rows in their order, or of their ids."""
    found, end = np.empty(len(earlier) + rows.count(), np.uint64), len(earlier)
    found[:end] = earlier
    rows = rows.select(STAMP, PLACE, named(id)) if id else rows
    for own in rows.each(partial(_in_order, schema, id), "Hashing"):
        found[end : (end := end + len(own))] = own
    return found


def _in_order(schema: Schema, id: str | None, frame: pl.DataFrame) -> Hashes:
    frame = in_order(frame, STAMP, PLACE)
    return id_hashes(frame[id]) if id else row_hashes_of(frame, schema)
