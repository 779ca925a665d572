"""Teach an engine a revision of its journal: the new rows, after any that it must learn again."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Generator, Iterator
from copy import deepcopy
from functools import partial
from itertools import pairwise

import attrs
import numpy as np
import polars as pl

from lltk import workers
from lltk.core.arrays import Array
from lltk.core.periods import Panel
from lltk.engine.base import EngineBase
from lltk.engine.runs import Run, count_of
from lltk.journal import checkpoints, without_rows
from lltk.journal.fingerprints import TaughtRows
from lltk.journal.index import JOURNAL, TAUGHT
from lltk.journal.recording import record
from lltk.journal.revisions import Revision
from lltk.journal.segments import Damaged, History
from lltk.predictions.outcomes import Outcome
from lltk.tables import records
from lltk.tables.large import AnyTable
from lltk.tables.parts import Meanwhile, Parts
from lltk.tables.records import ROW, STAMP, TASK
from lltk.tables.streams import Stream
from lltk.tables.table import Table

_MOST_LAG = 64  # a revision that reaches further back is taken for an exception


class Replay:
    """Takes an engine back to before a `revision`'s first change, and then through its stream.

    Attributes
    ----------
    stream
        What there is to learn. The rows of the `table` that are to be predicted have their numbers.
    done
        How many of its visits or periods are learned.
    """

    def __init__(
        self,
        engine: EngineBase,
        revision: Revision,
        table: AnyTable | None,
        horizon: int | None = None,
    ) -> None:
        self._engine, self._revision, self.done = engine, revision, 0
        self._finished: list[str] = []
        self._state, self._start = engine._state, revision.now
        self._checkpoints = list(revision.journal.checkpoints)
        if revision.restarts or revision.since <= revision.now:
            self._go_back()
        elif revision.schema.sum_by:  # a part of its periods has no rows that could be kept
            self._state = deepcopy(self._state)
        if revision.history.read or revision.schema.sum_by:
            revision.schema = records.widened(revision.schema, revision.rows)
        rows, since = revision.rows, min(revision.since, np.nextafter(revision.now, math.inf))
        if revision.schema.sum_by:
            rows = Parts.of(_numbered(revision.sums, since, table))
        rows = rows.filter(pl.col(STAMP) > self._start)
        self.stream = Stream(rows, revision.schema, horizon, revision.journal.mixed)
        is_as_read = not (engine._state or revision.restarts or revision.schema.sum_by)
        self._parts = [table] if is_as_read and isinstance(table, Panel) else self.stream
        self._first = int(np.searchsorted(self.stream.stamps, since))

    def _go_back(self) -> None:
        engine, revision = self._engine, self._revision
        since = -math.inf if revision.restarts else revision.since
        self._checkpoints = [own for own in self._checkpoints if own.last < since]
        found = checkpoints.restore(self._checkpoints, engine._folder, trust=engine.trusted)
        self._state, self._start = found or (None, -math.inf)
        if self._start < revision.history.lost:
            raise without_rows.refusal("Rows that were learned have changed")
        revision.rows = revision.history.before(revision.rows, self._start)

    def learn(self, run: Run, stop: Callable[[], bool]) -> Generator[Outcome, None, None]:
        """Yield the outcomes from the first change on, and then commit what was learned.

        If it stops or fails before the model has caught up, the engine stays as it was.
        """
        engine, stamps = self._engine, self.stream.stamps
        before, mark = (engine._state, engine._monitor), self._plan_checkpoint()
        if self._state is not engine._state:
            engine._state, engine._monitor = self._state, None
        is_panel = bool(self._revision.schema.time)
        cut = 0 if is_panel else int(np.searchsorted(stamps, mark, "right"))
        rows, whole = self._revision.rows, None
        if rows.folders and workers.current().count > 1:  # they would wait while the model learns
            whole = Meanwhile(partial(record, self._revision, rows, self._start))
        try:
            for items in self._pieces(self._first, cut):
                own = run if self.done >= self._first else Run(engine)
                is_last = own is run and self.done + len(items) == len(stamps)
                for outcome in own.learn_part(items, is_last=is_last):
                    self.done += count_of(outcome)
                    stamp, ends = stamps[self.done - 1], self.done == len(stamps)
                    if self._start < mark <= stamp and (ends or stamps[self.done] > stamp):
                        mark = math.inf
                        self._checkpoint(float(stamp))
                    if own is run:
                        self._finished += () if is_panel else outcome.raw.names
                        yield outcome
                    if not ends and outcome.learned.any() and stop():
                        return
        finally:
            if whole and self.done < len(stamps):
                whole.abandon()
                whole = None
            if self._has_caught_up():
                self._commit(whole)
            else:
                engine._state, engine._monitor = before
                self.done = 0
                engine._folder.retain(engine._journal.files)

    def _pieces(self, *cuts: int) -> Iterator[Table | Panel]:
        """The stream's parts, which also end before the visits or periods of these numbers."""
        for part in self._parts:
            ends = {0, len(part), *(min(max(cut - self.done, 0), len(part)) for cut in cuts)}
            yield from (part[first:last] for first, last in pairwise(sorted(ends)))

    def _has_caught_up(self) -> bool:
        revision, rest = self._revision, self.stream.stamps[self.done :]
        if not len(rest):
            return True
        is_all_or_none = revision.schema.sum_by or revision.since == -math.inf
        return bool(self.done and rest[0] > revision.now and not is_all_or_none)

    def _plan_checkpoint(self) -> float:
        """The stamp after which one is due. If the stream does not pass it, one may be due now."""
        revision, journal, stream = self._revision, self._revision.journal, self.stream
        stamps: Array = revision.taught.periods.times
        if not revision.schema.time:
            stamps = np.arange(1.0, max(revision.now, 0) + 1)
        depth = int((stamps >= revision.since).sum())
        if depth < min(_MOST_LAG, len(stamps) // 2):
            journal = revision.journal = attrs.evolve(journal, lag=max(journal.lag, depth + 1))
        stamps = np.union1d(stamps[stamps <= self._start], stream.labelled)[::-1]
        ripe, stale = (
            stamps[k] if k < len(stamps) else -math.inf for k in (journal.lag, 2 * journal.lag)
        )
        self._ripe = ripe
        newest = max((own.last for own in self._checkpoints), default=-math.inf)
        is_old = newest < stale and ripe <= self._start
        if self._state and len(stream.labelled) and (is_old or newest < revision.history.lost):
            self._checkpoint(self._start, self._state)
        return float(ripe)

    def _checkpoint(self, last: float, state: object = None) -> None:
        state = state or self._engine._state
        if state and not self._revision.journal.no_rows:
            self._checkpoints += checkpoints.take(state, last, self._engine._folder)

    def _commit(self, whole: Meanwhile | None) -> None:
        """Record the rows that were learned. The record of the `whole` may be under way."""
        engine, revision, stream = self._engine, self._revision, self.stream
        journal, rows, stamp = revision.journal, revision.rows, pl.col(STAMP)
        if not (is_done := self.done == len(stream.stamps)):
            last, finished = stream.stamps[self.done], pl.col(TASK).is_in(self._finished)
            rows = rows.filter((stamp < last) | (stamp == last) & finished)
        taught, segments = whole.result() if whole else record(revision, rows, self._start)
        revision.taught, taught.checksum = taught, revision.checksum if is_done else None
        if is_done or not revision.appends:
            taught.appending, taught.appended = None, {}
        else:
            earlier = taught.appended if taught.appending == revision.checksum else {}
            taught.appending = revision.checksum
            taught.appended = earlier | dict.fromkeys(self._finished)
        state = engine._state
        if journal.no_rows and state:
            now = state.timeline.latest.now if state.timeline else max(revision.now, 0.0) + 1
            journal = journal.without_rows(now or 0.0)
        else:
            kept = checkpoints.thinned(self._checkpoints, self._ripe)
            journal = attrs.evolve(journal, segments=segments, checkpoints=kept)
        journal = attrs.evolve(journal, visits=state.learned if state else 0)
        engine._attachments.update({JOURNAL: journal, TAUGHT: taught})
        engine._folder.retain(journal.files)


def _numbered(sums: pl.DataFrame, since: float, table: AnyTable | None) -> pl.DataFrame:
    """Sums, of which those from `since` on have the numbers that the sums of the `table` have."""
    if not isinstance(table, Panel):
        return sums
    period, times = table.stacked()
    names = pl.Series(period.names).gather(period.owners)
    own = pl.DataFrame({TASK: names, STAMP: times, ROW: period.rows.astype(np.int64)})
    own = own.filter(pl.col(STAMP) >= since)
    return sums.drop(ROW).join(own, [TASK, STAMP], "left", maintain_order="left")


def forget(engine: EngineBase, names: Collection[str]) -> int | None:
    """Learn again without some tasks. Returns their number of rows, or None without a journal."""
    journal, schema = engine._journal, engine.schema
    history = History(journal.segments, engine._folder)
    if not (schema and history.is_whole and engine._begun().learned == journal.visits):
        return None
    try:
        before = Parts.stacked(history.earlier())
    except Damaged:
        return None
    rows = before.filter(~pl.col(TASK).is_in(list(names)))
    count, left = before.count(), rows.count()
    if not left:
        emptied = attrs.evolve(journal, segments=(), checkpoints=(), visits=0)
        engine._state = engine._monitor = None
        engine._attachments.update({JOURNAL: emptied, TAUGHT: TaughtRows()})
        engine._folder.retain(())
        return int(count)
    found = Revision(
        journal=journal,
        taught=TaughtRows(),
        history=history,
        schema=records.widened(schema, rows),
        rows=rows,
        now=math.inf if schema.time else journal.last,
        ids=list(filter(None, [engine.attachment(TAUGHT, TaughtRows).id])),
    )
    found.infer([], many_classes=engine._has_many_classes, before=None)
    found.since, run = -math.inf, Run(engine)
    for _ in Replay(engine, found, None).learn(run, lambda: False):
        pass
    run.finish()
    return int(count - left)
