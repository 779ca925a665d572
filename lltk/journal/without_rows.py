"""Judge a table by a state's fingerprints alone, where the journal's rows are not there."""

from __future__ import annotations

import math

import attrs
import numpy as np
import polars as pl

from lltk.core.errors import LltkError
from lltk.core.hashing import scrambled
from lltk.core.results import Tally
from lltk.core.schemas import Schema
from lltk.core.times import written
from lltk.journal.fingerprints import TaughtRows
from lltk.journal.frames import LABEL, STAMP, TASK, WEIGHT, id_hashes, period_hashes, row_hashes_of
from lltk.journal.matching import Match, edit_doubt, paired, precedes
from lltk.state.engine_state import EngineState

_MOST = 0.8  # a table with this share of its tasks' learned rows may be meant to have them all


def refusal(what: str) -> LltkError:
    return LltkError(
        f"{what}, and the state has no journal of its rows from which to learn again. Put its "
        "folder STATE.rows back beside it, or give the whole history with --replace (replace=True)."
    )


def label_counts(state: EngineState, rows: pl.DataFrame) -> pl.DataFrame:
    """Each task's number of labels: those `learned`, those `seen` at all, and those `here`."""
    tasks = state.visits.results()
    learned, unlearned = tasks.counts(Tally.LABELS), tasks.counts(Tally.UNLEARNED)
    ours = pl.DataFrame({TASK: list(tasks.names), "learned": learned, "seen": learned + unlearned})
    counted = pl.col(LABEL).is_not_null() & (pl.col(WEIGHT) > 0 if WEIGHT in rows else True)
    theirs = rows.filter(counted).group_by(TASK).len("here")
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
    absent = np.ones(len(ours), bool)
    absent[partners[partners >= 0]] = False
    found = Match(partners, same, absent, np.zeros(len(ours), bool), id)
    if id and same.sum() < (partners >= 0).sum() / 4:
        return attrs.evolve(found, doubt=f"Most rows whose {id!r} was learned have other values.")
    if id or not (same.any() and absent.any()):
        return found
    present = label_counts(state, new.filter(same)).filter(pl.col(TASK).is_in(new[TASK].implode()))
    lacking = present.filter(pl.col("here") < pl.col("learned"))[TASK]
    unknown = ~same & (new[TASK].is_in(lacking.implode()) & new[LABEL].is_not_null()).to_numpy()
    if present["here"].sum() < _MOST * float(present["learned"].sum()):
        unknown &= precedes(new, same)
    return attrs.evolve(found, doubt=edit_doubt(new, unknown)) if unknown.any() else found


def first_change(
    state: EngineState, taught: TaughtRows, sums: pl.DataFrame, schema: Schema, *, whole: bool
) -> float:
    """The first learned time at which a panel's rows differ from those taught, or infinity.

    Unless they are the `whole` history, only their own periods count. Where the state has no
    hashes, it can tell only a label too many, or one that is later than its task's last.
    """
    assert state.timeline
    now, ours, theirs = (
        state.timeline.latest.now or 0.0,
        taught.periods,
        period_hashes(sums, schema),
    )
    theirs = theirs.where((theirs.times > taught.unhashed) & (theirs.times <= now))
    ours = ours if whole else ours.where(np.isin(ours.times, theirs.times))
    first = float(ours.differences(theirs).min(initial=math.inf))
    old = sums.filter((pl.col(STAMP) <= taught.unhashed) & pl.col(LABEL).is_not_null())
    if WEIGHT in old:
        old = old.filter(pl.col(WEIGHT) > 0)
    if len(old):
        counts = label_counts(state, sums.filter(pl.col(STAMP) <= now))
        last = np.append(state.timeline.last, -math.inf)[state.numbers(old[TASK].to_list())]
        is_late = (old[STAMP].to_numpy() > last).any() and not (
            counts["seen"] > counts["learned"]
        ).any()
        if is_late or (math.isinf(first) and (counts["here"] > counts["seen"]).any()):
            return float(old[STAMP].to_numpy().min())
    return first


def changed_at(time: float, schema: Schema) -> str:
    dates = schema.time is not None and schema.time.kind == "date"
    return f"From {written(time, dates)} on, the table's rows differ from those that were learned"
