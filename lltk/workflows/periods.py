"""Go on with a panel night after night: learn the periods after the last one that was learned."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterable
from itertools import islice, repeat
from typing import TYPE_CHECKING, Any

import numpy as np

from lltk.core.hashing import scrambled
from lltk.core.periods import Panel
from lltk.core.results import Tally
from lltk.core.times import written
from lltk.engine.base import EngineBase
from lltk.engine.runs import Run
from lltk.reports.text import counted

if TYPE_CHECKING:
    from lltk.tables.predictions import Predictions

log = logging.getLogger(__name__)

_UNWRITTEN = "unwritten periods"  # the predictions of a run that was stopped


def learn_new_periods(
    run: Run,
    panel: Panel,
    collected: Predictions | None,
    stop: Callable[[], bool],
    progress: Callable[[Any], Iterable[Any]],
) -> tuple[bool, int]:
    """Whether the panel was finished, and the number of rows skipped."""
    from lltk.engine.tables import collect

    engine, panel = run.engine, run.engine._with_names(panel)
    clock = engine._state.timeline.latest if engine._state and engine._state.timeline else None
    first = int(np.searchsorted(panel.times, clock.now or 0.0, "right")) if clock else 0
    old, new = panel[:first], panel[first:]
    if clock and old:
        _warn_of_late_rows(engine, old, written(clock.now or 0.0, clock.dates))
    held: dict[str, Any] = engine.attachment(_UNWRITTEN, dict)
    if collected and held and held["key"] == _key(panel, run.interval):
        done = panel[held["first"] : first].stacked()[0]
        collected.add(done, held["predictions"], held["extras"], learned=True)
    ticks, learned = iter(progress(new.times)), first
    for outcome in run.learn(run.visits(new), backtest=True):
        if collected:
            collect(collected, outcome)
        learned += len(list(islice(ticks, len(outcome.raw.periods) - 1)))
        if outcome.learned.any() and stop():
            break
    else:
        next(ticks, None)  # lets the progress end
        held.clear()
        return True, old.rows
    if collected:
        key = _key(panel, run.interval)
        start = held["first"] if held.get("key") == key else first
        predictions, extras = collected.of(panel[start:learned].stacked()[0])
        held.update(key=key, first=start, predictions=predictions, extras=extras)
    return False, old.rows


def _warn_of_late_rows(engine: EngineBase, old: Panel, now: str) -> None:
    """Count the labels that cannot have been learned: too many for their task, or too recent."""
    rows, times = old.stacked()
    state = engine._begun()
    assert state.timeline
    tasks = state.visits.results()
    counts = dict(zip(tasks.names, tasks.counts(Tally.LABELS).tolist(), strict=True))
    labels = np.fromiter(map(counts.get, old.names, repeat(0)), int)
    last = np.append(state.timeline.last, -np.inf)[state.numbers(old.names)]
    labelled = ~np.isnan(rows.y) & (rows.weight is None or rows.weight > 0)
    given = np.bincount(rows.owners, labelled, len(labels))
    recent = np.bincount(rows.owners, labelled & (times > last[rows.owners]), len(labels))
    if late := int(np.maximum(given - labels, recent).sum()):
        log.warning(
            "Warning: at least %s came too late, and cannot be learned: the state has learned up "
            "to %s, and time only goes forward. To use them, learn the table into a new state.",
            *(counted(late, "labelled row"), now),
        )


def _key(panel: Panel, interval: float | None) -> str:
    """What tells this table and these ranges from another run's."""
    rows, times = panel.stacked()
    cells: Any = np.concatenate([times, np.nan_to_num(rows.y), [interval or 0.0]]).view(np.uint64)
    return f"{int(scrambled(cells + np.arange(len(cells), dtype=np.uint64)).sum()):016x}"
