"""Merge a table into the journal, and find from where the model has to learn again."""

from __future__ import annotations

import logging
import math
from functools import partial

import attrs
import numpy as np
import polars as pl

from lltk.core.errors import LltkError, suggest
from lltk.core.schemas import EMPTY, Schema
from lltk.journal import columns, hashes, matching, resemblance, without_rows
from lltk.journal.doubts import settle
from lltk.journal.far_times import refuse_far_times
from lltk.journal.fingerprints import TaughtRows
from lltk.journal.index import Journal, Mode
from lltk.journal.pairing import (
    ABSENT,
    IS_NEW,
    KNOWN,
    MARKS,
    PARTNER,
    PARTNERS_STAMP,
    SAME,
    SUPERSEDED,
    Match,
)
from lltk.journal.revisions import Revision
from lltk.journal.segments import History
from lltk.state.engine_state import EngineState
from lltk.state.folder import RowFolder
from lltk.tables import order, records
from lltk.tables.identifiers import is_key
from lltk.tables.large import AnyTable, records_of, remainder_of
from lltk.tables.parts import Parts
from lltk.tables.records import LABELLED, PLACE, ROW, STAMP, TASK
from lltk.tables.words import as_text, name_key

log = logging.getLogger(__name__)

_FEW_ROWS = 50_000  # up to these, every change has the schema inferred again
_NUMBERED = pl.when(SAME).then(-pl.col(ROW)).otherwise(ROW).alias(ROW)  # a skipped row gets a minus


@attrs.frozen(eq=False, kw_only=True)
class Reviser:
    """Works out what a table changes in a `state` and its `journal`. It changes neither.

    `mode` is the user's word for this table, and `journal.mode` their last word before it.
    """

    state: EngineState | None
    journal: Journal
    taught: TaughtRows
    folder: RowFolder
    mode: Mode | None
    many_classes: bool

    def revise(self, table: AnyTable) -> Revision:
        """Raise `LltkError` if the table is ambiguous, or needs rows that were not kept."""
        found, state = self._begun(table), self.state
        new, history = found.rows, found.history
        if found.schema.time and self.mode in (None, self.journal.mode):
            clock = state and state.timeline and state.timeline.latest
            ends = (
                [clock.start or 0.0, clock.now or 0.0]
                if clock and found.taught.unhashed > -math.inf
                else []
            )
            learned = np.append(found.taught.periods.times, ends)
            refuse_far_times(new, learned, found.schema, self.journal.mode)
        if found.checksum == found.taught.appending:  # it goes on from an interruption
            done = pl.col(TASK).is_in(list(found.taught.appended))
            found.rows = new.filter(
                ~(LABELLED & (pl.col(STAMP) <= found.now if found.schema.time else done))
            )
        removed = Parts.of(new.lazy.head(0).collect())
        if history.is_whole or (found.schema.time and not self._rebuilds(found)):
            removed = self._merge(found)
        elif not found.schema.time:
            self._merge_by_hashes(found)
        self._note_order(found, remainder_of(table).is_sorted)
        found.skipped = new.count() - found.rows.count(pl.col(ROW) > 0)
        self._judge_columns(found, table, new, removed)
        found.rows = found.rows.with_columns(pl.col(ROW).clip(lower_bound=0))
        if found.schema.sum_by and found.rows.count():
            found.schema = records.widened(found.schema, found.rows)
            theirs = hashes.period_hashes(found.sums, found.schema)
            times = found.taught.periods.differences(theirs)
            floor = max(history.lost, found.taught.unhashed)
            first = float(times[times > floor].min(initial=math.inf))
            found.since = min(first, found.since) if found.since <= floor else first
        return found

    def _note_order(self, found: Revision, is_sorted: bool | None) -> None:
        """Have the new visits mixed if the table is sorted by its labels, or its new rows are."""
        stamp, mixed = max(found.now, 0.0) + 1, [s for s in found.journal.mixed if s <= found.now]
        if is_sorted is False and self.state and found.new:
            rows = found.rows.filter(pl.col(STAMP) == stamp)
            if is_sorted := records.are_sorted(rows, found.schema):
                log.warning("Note: among those that are new, %s", order.NOTICE)
        found.journal = attrs.evolve(found.journal, mixed=(*mixed, *[stamp] * bool(is_sorted)))

    def _begun(self, table: AnyTable) -> Revision:
        """A revision whose rows are the table's."""
        state, journal, taught = self.state, self.journal, attrs.evolve(self.taught)
        rest = remainder_of(table)
        now = state.timeline.latest.now if state and state.timeline else journal.last
        now, dropped = -math.inf if now is None else now, [*journal.dropped, *rest.dropped]
        if state and state.learned != journal.visits:  # it has learned rows that are not in it
            if not journal.visits:  # and nothing tells which columns were dropped
                dropped += [cells.name for cells in rest.cells if not is_key(cells.name)]
            now = now if state.timeline else max(now, 0.0) + 1
            journal = journal.without_rows(now)
            taught.unhashed = now
        dropped = [name for name in dropped if name_key(name) != name_key(journal.id or "")]
        kinds = {**journal.kinds, **rest.kinds}
        journal = attrs.evolve(journal, dropped=tuple(dict.fromkeys(dropped)), kinds=kinds)
        schema, new = table.schema, records_of(table, max(now, 0.0) + 1)
        if state and (first := state.encoder.schema):
            own = {column.name: column for column in schema.columns}
            filled = (own.get(c.name, c) if c.notation == EMPTY else c for c in first.columns)
            schema = attrs.evolve(first, columns=tuple(filled), target=schema.target)
        unwanted, unused = set(map(name_key, dropped)), records.unused_columns(new, schema)
        new = new.then(lambda part: part.drop(n for n in unused if name_key(n) in unwanted))
        numeric = (n for n, kind in new.frames[0].collect_schema().items() if kind != pl.String)
        new = new.with_columns(
            *(records.named(n).map_batches(as_text, pl.String) for n in numeric if n in unused)
        )
        schema = records.widened(schema, new) if state else schema
        id = journal.id and _checked_id(new, journal.id)
        if self.mode not in (None, journal.mode):
            journal = attrs.evolve(journal, answered=None)
        may_append = (self.mode or journal.mode) == "append" or taught.appending
        return Revision(
            journal=attrs.evolve(journal, id=id, mode=self.mode or journal.mode),
            taught=taught,
            history=History(journal.segments, self.folder),
            schema=schema,
            rows=new,
            now=now,
            ids=[id] if id else matching.find_ids(new, schema),
            checksum=_checksum(new, schema) if may_append else "",
        )

    def _merge(self, found: Revision) -> Parts:
        """Merge the table into the journal's rows, and return the versions that go."""
        new, schema, id = found.rows, found.schema, found.journal.id
        is_local = schema.time and not (id or schema.sum_by or found.journal.mode == "replace")
        is_local = is_local and not (found.id and matching.first_repeat(new, STAMP, TASK))
        since = _earliest(new) if is_local else -math.inf
        earlier, has_labels = found.history.earlier(since), new.count(LABELLED)
        if schema.time and not has_labels:  # it is only to be forecast, and erases nothing
            new = new.filter(pl.col(STAMP) > found.journal.last)
        match = Match.none(new, 0)
        if earlier:
            old = Parts.stacked(earlier)
            if set(new.columns) - set(old.columns) or (
                id and old.count(records.named(id).is_null())
            ):
                found.rewrite = -math.inf
            match = Match.none(both := Parts.stacked([old, new]), old.count())
            found.schema = schema = records.widened(schema, both)
            match = matching.match(both, schema, id, found.ids) if has_labels else match
        match, mode = settle(found, match, self.mode, resemblance.may_repeat)
        goes = ABSENT & (SUPERSEDED & bool(match.id or schema.time) | (mode == "replace"))
        is_edited, fresh = goes | (~IS_NEW & KNOWN & ~SAME), self._counted(found, match, mode)
        rows, removed = match.rows, match.rows.filter(is_edited).select(pl.exclude(MARKS))
        unplaced = mode == "replace" and not schema.time and (match.doubt or not match.id)
        if unplaced and found.new and found.deleted:  # some are edits, of which rows is not known
            rows, found.since, found.rewrite = rows.filter(IS_NEW), -math.inf, -math.inf
        else:
            first = _earliest(rows, is_edited | fresh)
            found.since, found.rewrite = min(found.since, first), min(found.rewrite, first)
            rows = rows.filter(IS_NEW | (ABSENT & ~goes)).with_columns(
                pl.coalesce(PARTNER, PLACE).alias(PLACE),
                # Without a time, a corrected row stays in its visit.
                pl.col(STAMP) if schema.time else pl.coalesce(PARTNERS_STAMP, STAMP).alias(STAMP),
            )
        found.rows = rows.with_columns(_NUMBERED).select(pl.exclude(MARKS))
        return removed

    def _merge_by_hashes(self, found: Revision) -> None:
        """Without a time column or a journal, skip known rows, or start again from the table."""
        assert self.state
        new = found.rows.collect()
        match = without_rows.match_rows(self.state, found.taught, new, found.schema, found.id)
        may_repeat = partial(without_rows.may_repeat, self.state, found.taught)
        match, mode = settle(found, match, self.mode, may_repeat)
        self._counted(found, match, mode)
        rows, known = match.rows.with_columns(_NUMBERED), match.rows.filter(KNOWN).collect()
        is_whole = not match.absent and without_rows.covers(self.state, known)
        found.since = found.rewrite = found.now + 1 if found.new else math.inf
        if is_whole or mode == "replace":
            found.history.discard()
            found.rewrite, found.journal = -math.inf, attrs.evolve(found.journal, checkpoints=())
            if found.changed or not is_whole:
                found.since = -math.inf
            else:
                rows = rows.with_columns(
                    pl.when(KNOWN).then(found.now).otherwise(STAMP).alias(STAMP)
                )
            found.rows = rows.select(pl.exclude(MARKS))
        elif found.changed:
            raise without_rows.refusal(f"{found.changed:,} learned row(s) have changed")
        else:  # the new rows join those of the last segment, if that is still there
            found.rows = found.history.before(
                rows.filter(~KNOWN).select(pl.exclude(MARKS)), math.inf
            )

    def _rebuilds(self, found: Revision) -> bool:
        assert self.state
        return without_rows.rebuilds_panel(self.state, found, self.mode)

    def _counted(self, found: Revision, match: Match, mode: Mode | None) -> pl.Expr:
        """Count the rows, and return which are new or changed."""
        added = IS_NEW & ~KNOWN & (LABELLED | bool(found.schema.sum_by))
        found.new, found.changed = match.rows.count(added), match.known - match.same
        superseded = match.superseded if match.id or found.schema.time else 0
        found.deleted = match.absent if mode == "replace" else superseded
        return added | (IS_NEW & KNOWN & ~SAME)

    def _judge_columns(self, found: Revision, table: AnyTable, new: Parts, removed: Parts) -> None:
        """Infer the schema again if it may have changed, and whenever the rows have doubled."""
        journal, before = found.journal, self.state.encoder.schema if self.state else None
        unused = tuple(records.unused_columns(new, found.schema))
        size = found.rows.count() + sum(segment.rows for segment in found.history.unread)
        is_due = any(column.name == journal.id for column in found.schema.columns)
        if before is None:
            found.journal = attrs.evolve(journal, unused=unused, judged=size)
        elif not set(unused) <= set(journal.unused) or journal.kinds != self.journal.kinds:
            is_due = True
        elif found.new or found.changed or found.deleted:
            is_due |= size <= _FEW_ROWS or size >= 2 * journal.judged
            is_due = is_due or columns.is_stale(before, found.schema, new, removed)
        if is_due and found.history.is_whole and found.rows.count(LABELLED):
            names = [reading.name for reading in table.readings]
            found.infer(names, many_classes=self.many_classes, before=before)
            found.since = found.since if before else -math.inf
        elif before and before.target.classes and not before.target.is_amount:
            is_logistic = self.state and self.state.loss.classes
            if is_logistic and not found.schema.target.classes:
                raise without_rows.refusal(f"{before.target.name!r} has a third value")


def _earliest(rows: Parts, condition: pl.Expr | bool = True) -> float:
    """The least stamp of the rows that meet a `condition`, or infinity."""
    stamp = rows.min(pl.when(condition).then(STAMP))
    return math.inf if stamp is None else float(stamp)


def _checksum(rows: Parts, schema: Schema) -> str:
    """What tells a table of new rows that is given again."""
    return f"{sum(rows.each(partial(_sum_of_hashes, schema), 'Hashing')) % 2**64:016x}"


def _sum_of_hashes(schema: Schema, frame: pl.DataFrame) -> int:
    return int(hashes.row_hashes_of(frame, schema).sum())


def _checked_id(new: Parts, name: str) -> str:
    """The id column's name as the table has it."""
    names = {name_key(own): own for own in new.columns if own not in records.OWN}
    if (found := names.get(name_key(name))) is None:
        raise LltkError(
            f"`id=` needs a column {name!r} that is not dropped, and is not the task, the "
            f"time or the target. {suggest(name, names.values())}"
        )
    if row := matching.first_repeat(new, found):
        raise LltkError(
            f"Row {row}: its {found!r} is empty, or is an earlier row's too. With `id=`, "
            "every row needs its own."
        )
    return found
