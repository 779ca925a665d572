"""Put the rows that were learned in the journal, and take their fingerprints."""

from __future__ import annotations

import math
from functools import partial

import attrs
import polars as pl

from lltk.journal import hashes
from lltk.journal.fingerprints import TaughtRows
from lltk.journal.index import Segment
from lltk.journal.moments import TaskMoments
from lltk.journal.revisions import Revision
from lltk.tables.parts import Parts
from lltk.tables.records import LABELLED, PLACE, STAMP, named


def record(revision: Revision, rows: Parts, start: float) -> tuple[TaughtRows, tuple[Segment, ...]]:
    """The fingerprints and the segments, once these `rows` are learned after the stamp `start`."""
    schema, taught, stamp = revision.schema, attrs.evolve(revision.taught), pl.col(STAMP)
    latest = schema.sum_by and rows.max(pl.when(LABELLED).then(stamp))
    rows = rows.filter(stamp <= latest if schema.sum_by else LABELLED)
    if schema.time:
        rows = rows.grouped(stamp)
        learned = Parts.of(revision.sums) if schema.sum_by else rows
        taught.periods = taught.periods.where(taught.periods.times <= start)
        period_hashes = partial(hashes.period_hashes, schema=schema)
        for own in learned.filter(stamp > start).each(period_hashes, "Hashing"):
            taught.periods = taught.periods.followed_by(own)
    else:
        taught.moments = _moments(revision, rows)
        rows = _hash_rows(revision, rows, taught)
    if revision.journal.no_rows or revision.rewrite == math.inf:
        return taught, revision.journal.segments
    return taught, revision.history.rewritten(rows, revision.rewrite, timed=bool(schema.time))


def _moments(revision: Revision, rows: Parts) -> tuple[TaskMoments, ...]:
    """Those of all the rows that are learned, and of the latest of them if those are not all."""
    stamp, earlier, is_whole = pl.col(STAMP), revision.taught.moments, revision.history.is_whole
    first, last = rows.min(stamp), rows.max(stamp)
    if last is None or (last <= revision.now and not is_whole):
        return () if is_whole else earlier
    latest = hashes.moments_of(rows.filter(stamp == last), revision.schema)
    if is_whole:
        return (hashes.moments_of(rows, revision.schema), latest) if first < last else (latest,)
    return (earlier[0].plus(latest), latest) if earlier else (latest,)


def _hash_rows(revision: Revision, rows: Parts, taught: TaughtRows) -> Parts:
    """Hash the rows that have no hashes yet. Returns at least those to write, in order."""
    history, schema, id, count = revision.history, revision.schema, revision.id, 0
    is_filled = id and id in rows.columns and not rows.count(named(id).is_null())
    id, total = id if is_filled else None, sum(own.rows for own in revision.journal.segments)
    if history.is_whole and history.read and (id, total) == (taught.id, len(taught.hashes)):
        start = history.kept(revision.rewrite)[1]
        rows, count = rows.filter(pl.col(PLACE) >= start), total + start
    fresh = rows = rows.grouped(pl.col(PLACE))
    if not history.is_whole:
        fresh, count = rows.filter(pl.col(STAMP) > revision.now), len(taught.hashes)
    if id and (history.is_whole or id == taught.id):
        taught.id, taught.ids = id, hashes.extended(taught.ids[:count], fresh, schema, id)
    elif fresh.count():
        taught.id, taught.ids = None, taught.ids[:0]
    taught.hashes = hashes.extended(taught.hashes[:count], fresh, schema)
    return rows
