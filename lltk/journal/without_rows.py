"""Judge a table by a state's fingerprints alone, where the journal's rows are not there."""

from __future__ import annotations

import math

import attrs
import numpy as np
import polars as pl

from lltk.core.arrays import Array
from lltk.core.errors import LltkError
from lltk.core.hashing import scrambled
from lltk.core.results import Tally
from lltk.core.schemas import Schema
from lltk.core.times import written
from lltk.journal.fingerprints import PeriodHashes, TaughtRows
from lltk.journal.hashes import id_hashes, moments_of, period_hashes, row_hashes_of
from lltk.journal.index import Mode
from lltk.journal.matching import precedes
from lltk.journal.moments import TaskMoments, chance_of
from lltk.journal.pairing import MARKS, Match, paired
from lltk.journal.resemblance import RARE
from lltk.journal.revisions import Revision
from lltk.state.engine_state import EngineState
from lltk.tables.parts import Parts
from lltk.tables.records import LABEL, LABELLED, ROW, STAMP, TASK, WEIGHT
from lltk.tables.sums import sums_of

_MOST = 0.8  # a table with this share of its tasks' learned rows may be meant to have them all
_UNUSUAL = 0.01  # a chance that is low enough to ask about such a table


def refusal(what: str) -> LltkError:
    return LltkError(
        f"{what}, and the state has no journal of its rows from which to learn again. Put its "
        "folder STATE.rows back beside it, or give the whole history with `replace=True`."
    )


def label_counts(state: EngineState, rows: pl.DataFrame) -> pl.DataFrame:
    """Each task's number of labels: those `learned`, those `seen` at all, and those `here`."""
    tasks = state.visits.results()
    learned, unlearned = tasks.counts(Tally.LABELS), tasks.counts(Tally.UNLEARNED)
    ours = pl.DataFrame({TASK: list(tasks.names), "learned": learned, "seen": learned + unlearned})
    theirs = rows.filter(_counted(rows)).group_by(TASK).len("here").cast({"here": pl.Int64})
    return ours.group_by(TASK).sum().join(theirs, TASK, how="full", coalesce=True).fill_null(0)


def covers(state: EngineState, rows: pl.DataFrame) -> bool:
    """Whether these rows have as many labels as each task has taught, over all the time learned."""
    counts = label_counts(state, rows)
    if clock := state.timeline and state.timeline.latest:
        times = rows.filter(pl.col(LABEL).is_not_null())[STAMP].to_numpy()
        if not (len(times) and times.min() <= clock.start and times.max() >= clock.now):
            return False
    return bool((counts["here"] >= counts["learned"]).all())


def match_rows(
    state: EngineState, taught: TaughtRows, new: pl.DataFrame, schema: Schema, id: str | None
) -> Match:
    """Pair the rows of a table that has no time column with the fingerprints."""
    ours, theirs = taught.hashes, row_hashes_of(new, schema)
    if id and id == taught.id and len(taught.ids) == len(ours):
        ids = id_hashes(new[id])
        partners = paired(taught.ids, ids)
        same = (partners >= 0) & (
            paired(scrambled(taught.ids) ^ ours, scrambled(ids) ^ theirs) >= 0
        )
    else:
        id, partners = None, paired(ours, theirs)
        same = partners >= 0
    known, rows = partners >= 0, Match.none(Parts.of(new), 0).rows
    rows = rows.with_columns(pl.lit(known).alias(MARKS[0]), pl.lit(same).alias(MARKS[1]))
    twins = len(ours) - len(np.unique(ours))
    found = Match(rows, len(ours), int(known.sum()), int(same.sum()), twins=twins, id=id)
    if id and found.same < found.known / 4:
        return attrs.evolve(found, doubt=f"Most rows whose {id!r} was learned have other values.")
    if id or not (found.same and found.absent):
        return found
    present = label_counts(state, new.filter(same)).filter(pl.col(TASK).is_in(new[TASK].implode()))
    lacking = present.filter(pl.col("here") < pl.col("learned"))[TASK]
    unknown = ~same & (new[TASK].is_in(lacking.implode()) & new[LABEL].is_not_null()).to_numpy()
    if present["here"].sum() < _MOST * float(present["learned"].sum()):
        unknown &= precedes(new, same)
    return attrs.evolve(found, edit=new[ROW].filter(unknown)[0] if unknown.any() else None)


def may_repeat(state: EngineState, taught: TaughtRows, match: Match, schema: Schema) -> bool:
    """Whether a table of mostly unknown rows may be a changed export of learned ones.

    One that is large enough to be the whole history may. Only after a single table is that size
    usual for new rows too, and then the moments may show that they are new.
    """
    rows = match.rows.filter(LABELLED)
    if 2 * match.same >= rows.count():
        return False
    pairs = [(old, moments_of(rows, schema, old.tasks)) for old in taught.moments]
    dates = tuple(column.name for column in schema.columns if column.kind == "date")
    if any(_are_later(*pair, dates) for pair in pairs[:1]):
        return False
    chances = [chance_of(*pair) for pair in pairs]
    if 2 * match.same < match.old and covers(state, rows.collect()):
        return len(chances) != 1 or chances[0] is None or chances[0] < _UNUSUAL
    return any(chance is not None and chance < RARE for chance in chances)


def _are_later(old: TaskMoments, new: TaskMoments, dates: tuple[str, ...]) -> bool:
    """Whether the new rows' dates in some column lie beyond the spread of the old ones."""
    (n, a, A), (m, b, B) = (own.of(new.tasks, dates) for own in (old, new))
    spreads = np.sqrt(A / np.maximum(n, 1)) + np.sqrt(B / np.maximum(m, 1))
    return len(n) > 0 and bool(((n > 0) & (b - a > spreads)).all(axis=0).any())


def rebuilds_panel(state: EngineState, found: Revision, mode: Mode | None) -> bool:
    """Take a whole history as the journal. Otherwise check the rows of lost periods, and skip them.

    Periods that have no hashes may hide a correction. So a model that takes on their rows learns
    them again, which waits until it has something else to learn.
    """
    new, schema, taught = found.rows.collect(), found.schema, found.taught
    sums, is_lost = sums_of(Parts.of(new), schema).collect(), pl.col(STAMP) <= found.history.lost
    whole = mode == "replace" or (found.journal.mode != "append" and covers(state, sums))
    sums = sums if whole else sums.filter(is_lost)
    theirs = period_hashes(sums, schema)
    differing, late = _differences(taught, theirs, found.now, whole), _late(state, taught, sums)
    coming, is_blind = theirs.times[theirs.times > found.now], taught.unhashed > -math.inf
    if mode == "append" or (late and not whole):
        differing = theirs.times
    if not whole and len(differing):
        dates = schema.time is not None and schema.time.kind == "date"
        start = written(differing[0], dates)
        raise refusal(f"From {start} on, the table's rows differ from those that were learned")
    if not whole or (is_blind and not (mode == "replace" or late or len(differing) or len(coming))):
        found.rows = found.rows.filter(~is_lost)
        return False
    found.history.discard()
    labelled, is_old = new[LABEL].is_not_null().to_numpy(), new[STAMP].to_numpy() <= found.now
    changed = np.isin(new[STAMP].to_numpy(), differing)
    found.new, found.changed = (
        int((labelled & ~is_old).sum()) + late,
        int((labelled & changed).sum()),
    )
    numbers = new[ROW] * pl.Series(np.where(is_old & ~changed, -1, 1))
    found.rows, found.restarts = Parts.of(new.with_columns(numbers)), is_blind
    found.since = float(np.append(differing, coming).min(initial=math.inf))
    found.rewrite = taught.unhashed = -math.inf
    taught.periods = theirs.where((theirs.times < found.since) & (theirs.times <= found.now))
    return True


def _differences(taught: TaughtRows, theirs: PeriodHashes, now: float, whole: bool) -> Array:
    """The times of the hashed periods that differ. Absent ones count only for a `whole` history."""
    ours = taught.periods
    is_hashed = (theirs.times > taught.unhashed) | np.isin(theirs.times, ours.times)
    theirs = theirs.where(is_hashed & (theirs.times <= now))
    return (ours if whole else ours.where(np.isin(ours.times, theirs.times))).differences(theirs)


def _late(state: EngineState, taught: TaughtRows, rows: pl.DataFrame) -> int:
    """How many labels of periods without hashes are too many for their task, or too recent."""
    assert state.timeline
    rows = rows.filter(pl.col(STAMP) <= taught.unhashed, _counted(rows))
    if not len(rows):
        return 0
    counts = label_counts(state, rows)
    last = np.append(state.timeline.last, -math.inf)[state.numbers(rows[TASK].to_list())]
    recent = (rows[STAMP].to_numpy() > last).sum() - (counts["seen"] - counts["learned"]).sum()
    return int(max(recent, (counts["here"] - counts["seen"]).clip(lower_bound=0).sum()))


def _counted(rows: pl.DataFrame) -> pl.Expr:
    return pl.col(LABEL).is_not_null() & (pl.col(WEIGHT) > 0 if WEIGHT in rows else True)
