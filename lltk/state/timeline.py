"""What an engine keeps of time: its clock, and when each task was last seen."""

from __future__ import annotations

import attrs
import numpy as np

from lltk.core.arrays import Array, Indices, padded, run_bounds
from lltk.core.batches import Batch, RawVisits
from lltk.core.state_types import state_type
from lltk.core.times import Clock
from lltk.numerics.schedule import Schedule
from lltk.state.recent_errors import RecentErrors

_GROWTH = 2  # a block of periods adds at most one part in so many to the visits
_NEARLY = 0.9  # of a step, as months and days vary in length


@state_type("lltk.Timeline")
@attrs.frozen(eq=False)
class Timeline:
    """The time that has been learned.

    Attributes
    ----------
    clock, latest
        The clock as the last block left it, which components see, and as it is now.
    last
        The time of each task's latest label, by the task's number.
    periods
        How many have been learned.
    tasks
        How many there were when the present block began.
    errors
        Each task's latest errors, for totals.
    """

    clock: Clock
    latest: Clock
    last: Array = attrs.field(factory=lambda: np.zeros(0))
    periods: int = 0
    tasks: int = 0
    errors: RecentErrors = attrs.field(factory=RecentErrors)

    def closing_period(self, raw: RawVisits, schedule: Schedule) -> int | None:
        """Which of these periods ends the present block, if any does.

        That is one a usual step after the last block. So where tasks share their times, each
        period is a block. Where they do not, a block has at most about a visit for each task.
        """
        assert raw.times is not None
        taught = np.add.reduceat(raw.labels > 0, np.searchsorted(raw.starts, raw.periods[:-1]))
        visits = schedule.visits - schedule.begun + np.cumsum(taught)
        closes = visits >= min(self.tasks, schedule.begun // _GROWTH)
        if (step := self.clock.within_tasks.typical) and self.clock.now is not None:
            closes |= raw.times[raw.periods[:-1]] >= self.clock.now + _NEARLY * step
        found = np.flatnonzero(closes & (taught > 0))
        return int(found[0]) if len(found) else None

    def updated(self, batch: Batch) -> Timeline:
        """The timeline after a batch of periods."""
        assert batch.times is not None
        assert batch.local is not None
        numbers: Indices = batch.tasks
        times, local = batch.times[batch.starts], batch.local[batch.starts]
        last, clock = padded(self.last, numbers.max() + 1, np.nan), self.latest
        bounds = run_bounds(times)
        previous, last[numbers] = last[numbers], times
        clock = clock.updated(times[bounds[:-1]], local[bounds[:-1]], times - previous, local)
        periods = self.periods + len(bounds) - 1
        if batch.closes:
            return Timeline(clock, clock, last, periods, len(last), self.errors)
        return Timeline(self.clock, clock, last, periods, self.tasks, self.errors)

    def with_errors(self, batch: Batch, errors: Array) -> Timeline:
        """The timeline with a record of the errors of a batch's rows."""
        return attrs.evolve(self, errors=self.errors.updated(batch, errors))
