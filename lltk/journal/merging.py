"""Merge a table into the journal, and find from where the model has to learn again."""

from __future__ import annotations

import logging
import math

import attrs
import numpy as np
import polars as pl

from lltk.core.arrays import Mask
from lltk.core.errors import LltkError, suggest
from lltk.core.periods import Panel
from lltk.core.schemas import EMPTY
from lltk.journal import columns, frames, matching, without_rows
from lltk.journal.far_times import refuse_far_times
from lltk.journal.fingerprints import TaughtRows
from lltk.journal.frames import LABEL, ROW, STAMP, TASK
from lltk.journal.index import Journal, Mode
from lltk.journal.matching import Match
from lltk.journal.revisions import Revision
from lltk.journal.segments import History
from lltk.state.engine_state import EngineState
from lltk.state.folder import RowFolder
from lltk.tables.identifiers import is_key
from lltk.tables.table import Table
from lltk.tables.words import name_key

log = logging.getLogger(__name__)

_FEW_ROWS = 50_000  # up to these, every change has the schema inferred again
_LABELLED = pl.col(LABEL).is_not_null()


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

    def revise(self, table: Table | Panel) -> Revision:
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
            refuse_far_times(new, np.append(found.taught.periods.times, ends), found.schema)
        if found.checksum == found.taught.appending:  # it goes on from an interruption
            done = pl.col(TASK).is_in(list(found.taught.appended))
            found.rows = new.filter(
                ~(_LABELLED & (pl.col(STAMP) <= found.now if found.schema.time else done))
            )
        removed = new[:0]
        if history.is_whole or (found.schema.time and not self._rebuilds(found)):
            removed = self._merge(found)
        elif not found.schema.time:
            self._merge_by_hashes(found)
        found.skipped = len(new) - int((found.rows[ROW] > 0).sum())
        self._judge_columns(found, table, new, removed)
        found.rows = found.rows.with_columns(pl.col(ROW).clip(lower_bound=0))
        if found.schema.sum_by and len(found.rows):
            found.schema = frames.widened(found.schema, found.rows)
            theirs = frames.period_hashes(frames.sums_of(found.rows, found.schema), found.schema)
            times, floor = (
                found.taught.periods.differences(theirs),
                max(history.lost, found.taught.unhashed),
            )
            first = float(times[times > floor].min(initial=math.inf))
            found.since = min(first, found.since) if found.since <= floor else first
        return found

    def _begun(self, table: Table | Panel) -> Revision:
        """A revision whose rows are the table's."""
        state, journal, taught = self.state, self.journal, attrs.evolve(self.taught)
        rest = (table.by_task if isinstance(table, Panel) else table)._remainder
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
        schema, new = table.schema, frames.frame_of(table, max(now, 0.0) + 1)
        if state and (first := state.encoder.schema):
            own = {column.name: column for column in schema.columns}
            filled = (own.get(c.name, c) if c.notation == EMPTY else c for c in first.columns)
            schema = attrs.evolve(first, columns=tuple(filled), target=schema.target)
        unwanted, unused = set(map(name_key, dropped)), frames.unused_columns(new, schema)
        new = new.drop(name for name in unused if name_key(name) in unwanted)
        new = new.with_columns(frames.as_text(new[name]) for name in unused if name in new)
        schema, id = frames.widened(schema, new), journal.id and _checked_id(new, journal.id)
        return Revision(
            journal=attrs.evolve(journal, id=id, mode=self.mode or journal.mode),
            taught=taught,
            history=History(journal.segments, self.folder),
            schema=schema,
            rows=new,
            now=now,
            id=id or matching.find_id(new, schema),
            checksum=f"{int(frames.row_hashes_of(new, schema).sum()):016x}",
        )

    def _merge(self, found: Revision) -> pl.DataFrame:
        """Merge the table into the journal's rows, and return the versions that go."""
        new, schema, named = found.rows, found.schema, found.journal.id
        has_ids = found.id and (named or new[TASK, STAMP].is_duplicated().any())
        is_local = schema.time and not (has_ids or schema.sum_by or found.journal.mode == "replace")
        since = new[STAMP].to_numpy().min(initial=math.inf) if is_local else -math.inf
        old = found.history.before(new[:0], since)
        if len(old) and (set(new.columns) - set(old.columns) or (named and old[named].has_nulls())):
            found.rewrite = -math.inf
        if schema.time and not new[LABEL].count():  # it is only to be forecast, and erases nothing
            new = new.filter(pl.col(STAMP) > found.journal.last)
        both = frames.stacked([old, new])
        old, new = both[: len(old)], both[len(old) :]
        found.schema = schema = frames.widened(schema, both)
        match = (
            matching.match(old, new, schema, named) if new[LABEL].count() else Match.none(old, new)
        )
        content = matching.hashes(
            old, [name for name in old.columns if name != STAMP or schema.time]
        )
        mode = self._mode(found, match, len(np.unique(content)) == len(old))
        match = Match.none(old, new) if mode == "append" else match
        deleted, known = match.deleted(mode), match.partners >= 0
        fresh = self._counted(found, new, match, int(deleted.sum()))
        edited = deleted.copy()
        edited[match.partners[known & ~match.same]] = True
        places = np.arange(len(old))
        places[match.partners[known]] = len(old) + np.flatnonzero(known)
        unplaced = mode == "replace" and not schema.time and (match.doubt or not match.id)
        if unplaced and found.new and found.deleted:  # some are edits, of which rows is not known
            found.rows, found.since, found.rewrite = (
                frames.marked(new, match.same),
                -math.inf,
                -math.inf,
            )
            return old.filter(edited)
        both = pl.concat([old, frames.marked(new, match.same)])
        rows = both[np.append(places[~deleted], len(old) + np.flatnonzero(~known))]
        if not schema.time:  # a corrected row stays in its visit
            rows = rows.with_columns(
                pl.concat([old[STAMP].filter(~deleted), new[STAMP].filter(~known)])
            )
        stamps = np.append(old[STAMP].filter(edited), new[STAMP].filter(fresh))
        found.rows, first = rows, float(stamps.min(initial=math.inf))
        found.since, found.rewrite = min(found.since, first), min(found.rewrite, first)
        return old.filter(edited)

    def _merge_by_hashes(self, found: Revision) -> None:
        """Without a time column or a journal, skip known rows, or start again from the table."""
        assert self.state
        new, taught = found.rows, found.taught
        match = without_rows.match_rows(self.state, taught, new, found.schema, found.id)
        mode = self._mode(found, match, len(np.unique(taught.hashes)) == len(taught.hashes))
        match = Match.none(pl.DataFrame(taught.hashes), new) if mode == "append" else match
        self._counted(found, new, match, int(match.deleted(mode).sum()))
        known, found.rows = match.partners >= 0, frames.marked(new, match.same)
        is_whole = not match.absent.any() and without_rows.covers(self.state, new.filter(known))
        found.since = found.rewrite = found.now + 1 if found.new else math.inf
        if is_whole or mode == "replace":
            found.history.discard()
            found.rewrite, found.journal = -math.inf, attrs.evolve(found.journal, checkpoints=())
            if found.changed or not is_whole:
                found.since = -math.inf
            else:
                earlier = found.rows.filter(known).with_columns(pl.lit(found.now).alias(STAMP))
                found.rows = pl.concat([earlier, found.rows.filter(~known)])
        elif found.changed:
            raise without_rows.refusal(f"{found.changed:,} learned row(s) have changed")
        else:  # the new rows join those of the last segment, if that is still there
            found.rows = found.history.before(found.rows.filter(~known), math.inf)

    def _rebuilds(self, found: Revision) -> bool:
        assert self.state
        return without_rows.rebuilds_panel(self.state, found, self.mode)

    def _mode(self, found: Revision, match: Match, are_distinct: bool) -> Mode | None:
        """The user's word for this table, or their last one unless the table belies it."""
        mode, repeats = found.journal.mode, int(match.same.sum())
        if not found.rows[LABEL].count():
            return None
        is_resumed = found.checksum == found.taught.appending
        is_repeat = found.checksum == found.taught.checksum or (
            repeats > 1 and (are_distinct or not match.absent.any())
        )
        if mode == "append" and is_repeat and not (is_resumed or self.mode):
            return None
        if self.mode == "append" and (is_repeat or match.same.all()) and repeats and not is_resumed:
            log.warning(
                "Warning: an earlier run already taught %s rows of this table, and `append=True` "
                "teaches every row again, which flatters the loss. `merge=True` skips known rows.",
                f"{repeats:,}",
            )
        if mode == "replace" and not self.mode and match.absent.sum() > len(match.absent) / 2:
            raise LltkError(
                f"An earlier table was the whole history, but this one lacks most of the "
                f"{len(match.absent):,} learned rows. {matching.ADVICE}"
            )
        if mode is None and len(match.absent) and not (found.schema.time or match.id or repeats):
            log.warning(
                "Note: no row matched one that an earlier run taught, so all are learned as new. "
                "If the table holds new rows only, say so with `append=True`."
            )
        found.appends = mode == "append"
        return mode

    def _counted(self, found: Revision, new: pl.DataFrame, match: Match, deleted: int) -> Mask:
        """Count the rows, and return which are new or changed."""
        known = match.partners >= 0
        added = ~known & (new[LABEL].is_not_null().to_numpy() | bool(found.schema.sum_by))
        found.new, found.changed = int(added.sum()), int((known & ~match.same).sum())
        found.deleted = deleted
        return np.asarray(added | (known & ~match.same))

    def _judge_columns(
        self, found: Revision, table: Table | Panel, new: pl.DataFrame, removed: pl.DataFrame
    ) -> None:
        """Infer the schema again if it may have changed, and whenever the rows have doubled."""
        journal, before = found.journal, self.state.encoder.schema if self.state else None
        unused = tuple(frames.unused_columns(new, found.schema))
        size = len(found.rows) + sum(segment.rows for segment in found.history.unread)
        is_due = any(column.name == journal.id for column in found.schema.columns)
        if before is None:
            found.journal = attrs.evolve(journal, unused=unused, judged=size)
        elif not set(unused) <= set(journal.unused) or journal.kinds != self.journal.kinds:
            is_due = True
        elif found.new or found.changed or found.deleted:
            is_due |= size <= _FEW_ROWS or size >= 2 * journal.judged
            is_due = is_due or columns.is_stale(before, found.schema, new, removed)
        if is_due and found.history.is_whole and found.rows[LABEL].count():
            order = [reading.name for reading in table.readings]
            found.infer(order, many_classes=self.many_classes, before=before)
            found.since = found.since if before else -math.inf
        elif before and before.target.classes and not before.target.is_amount:
            is_logistic = self.state and self.state.loss.classes
            if is_logistic and not found.schema.target.classes:
                raise without_rows.refusal(f"{before.target.name!r} has a third value")


def _checked_id(new: pl.DataFrame, name: str) -> str:
    """The id column's name as the table has it."""
    names = {name_key(own): own for own in new.columns if own not in frames.OWN}
    if (found := names.get(name_key(name))) is None:
        raise LltkError(
            f"`id=` needs a column {name!r} that is not dropped, and is not the task, the "
            f"time or the target. {suggest(name, names.values())}"
        )
    if len(bad := new.filter(pl.col(found).is_null() | ~pl.col(found).is_first_distinct())):
        raise LltkError(
            f"Row {bad[ROW][0]}: its {found!r} is empty, or is an earlier row's too. With `id=`, "
            "every row needs its own."
        )
    return found
