"""The fingerprints of the rows in a frame."""

from functools import partial

import attrs
import numpy as np
import polars as pl

from lltk.core.batches import RawVisits
from lltk.core.hashing import Hashes, hashed
from lltk.core.schemas import Schema
from lltk.journal.fingerprints import PeriodHashes, with_tasks
from lltk.tables.parts import Parts
from lltk.tables.records import LABELLED, PLACE, STAMP, in_order, named, values_of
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
