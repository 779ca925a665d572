"""Go on with a panel night after night: learn the periods after the last one that was learned."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import numpy as np

from lltk.core.errors import LltkError
from lltk.core.hashing import scrambled
from lltk.core.periods import Panel, Period
from lltk.core.records import Report, Result
from lltk.core.times import written
from lltk.engine import Engine
from lltk.reports.text import counted

if TYPE_CHECKING:
    from lltk.tables.predictions import Predictions

log = logging.getLogger(__name__)

_UNWRITTEN = "unwritten periods"  # the predictions of a run that was stopped


class _Stopped(Exception):
    """Leaves `Engine.run` between two periods."""


def learn_new_periods(
    engine: Engine,
    panel: Panel,
    collected: Predictions | None,
    interval: float | None,
    stop: Callable[[], bool],
    progress: Callable[[Any], Iterable[Period]],
) -> tuple[Report | None, int]:
    """Return the report, or None if `stop` ended the run, and the number of rows skipped."""
    from lltk.tables.predictions import extras_of

    clock = engine.inspect()[2].clock if engine.tasks else None
    first = int(np.searchsorted(panel.times, clock.now or 0.0, "right")) if clock else 0
    old, new = panel[:first], panel[first:]
    if clock and old:
        _warn_of_late_rows(engine, old, written(clock.now or 0.0, clock.dates))
    held: dict[str, Any] = engine.attachment(_UNWRITTEN, dict)
    if collected and held and held["key"] == _key(panel, interval):
        done = panel[held["first"] : first].stacked()[0]
        collected.add(done, held["predictions"], held["extras"], learned=True)
    periods, learned = iter(progress(new)), first

    def collect(result: Result) -> None:
        nonlocal learned
        period, learned = next(periods), learned + 1
        if collected and result.predictions is not None:
            collected.add(period, result.predictions, extras_of(result), learned=True)
        if result.labels and stop():
            raise _Stopped

    with suppress(_Stopped):
        report = engine.run(new, each=collect, interval=interval)
        next(periods, None)  # lets the progress end
        if not engine.tasks:
            raise LltkError(
                f"No row has a value in {panel.schema.target.name!r}: nothing to learn."
            )
        held.clear()
        return report, old.rows
    if collected:
        key = _key(panel, interval)
        start = held["first"] if held.get("key") == key else first
        predictions, extras = collected.of(panel[start:learned].stacked()[0])
        held.update(key=key, first=start, predictions=predictions, extras=extras)
    return None, old.rows


def _warn_of_late_rows(engine: Engine, old: Panel, now: str) -> None:
    """Count the labels that cannot have been learned: too many for their task, or too recent."""
    rows, times = old.stacked()
    known = {task.name: (task.labels, task.facts["last"]) for task in engine.report().tasks}
    labels, last = np.array([known.get(name, (0, -np.inf)) for name in old.names]).T
    labelled = ~np.isnan(rows.y)
    counts = np.bincount(rows.owners, labelled, len(labels))
    recent = np.bincount(rows.owners, labelled & (times > last[rows.owners]), len(labels))
    if late := int(np.maximum(counts - labels, recent).sum()):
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
