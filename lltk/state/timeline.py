"""What an engine keeps of its periods: totals for each task, and nothing for each period."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

import attrs
import numpy as np

from lltk.core.arrays import Array, padded
from lltk.core.periods import Indices
from lltk.core.records import Coverage, Result
from lltk.core.state_types import state_type
from lltk.core.times import Clock

ROWS, LABELS, SCORED, RANGED, COVERED, LOSSES_AT = range(6)
"""The columns of a tally. The summed losses of the model and of each baseline come last."""


@state_type("lltk.Timeline")
@attrs.frozen(eq=False)
class Timeline:
    """The `clock`, the count of `periods` learned, and a row for each task, by its number.

    Attributes
    ----------
    tally
        Each task's counts and summed losses.
    last
        The time of each task's latest label.
    totals
        What each bound has accumulated.
    """

    clock: Clock
    tally: Array
    last: Array = attrs.field(factory=lambda: np.zeros(0))
    periods: int = 0
    totals: dict[str, Any] = attrs.field(factory=dict)

    def last_seen(self, numbers: Indices) -> Array:
        """The time of each of these tasks' latest label, or NaN."""
        return np.append(self.last, np.nan)[np.minimum(numbers, len(self.last))]

    def results(self, names: Iterable[str], baselines: Iterable[str], level: float) -> list[Result]:
        """A result for each task, over all periods. Its fact "last" is its latest label's time."""
        pairs = zip(
            task_results(names, self.tally, baselines, level), self.last.tolist(), strict=True
        )
        return [attrs.evolve(result, facts={"last": last}) for result, last in pairs]

    def updated(
        self, clock: Clock, numbers: Indices, tally: Array, totals: dict[str, Any]
    ) -> Timeline:
        """The timeline after a period, with a row of `tally` for each of its tasks."""
        sums, last = padded(self.tally, numbers[-1] + 1), padded(self.last, numbers[-1] + 1)
        sums[numbers] += tally
        last[numbers] = clock.now
        return Timeline(clock, sums, last, self.periods + 1, totals)


def task_results(
    names: Iterable[str], tally: Array, baselines: Iterable[str], level: float
) -> list[Result]:
    """A result for each task that has rows in the tally, whose ranges had this `level`."""
    results = []
    for name, (*counts, sums) in zip(names, _split(tally), strict=True):
        rows, labels, scored, ranged, covered = counts
        loss, *others = (total / scored if scored else None for total in sums)
        result = Result(
            name=name,
            rows=rows,
            labels=labels,
            scored=scored,
            loss=loss,
            baselines=dict(zip(baselines, others, strict=True)),
            coverage=Coverage(level, covered, ranged) if ranged else None,
        )
        results += [result] * bool(rows)
    return results


def _split(tally: Array) -> Iterator[tuple[Any, ...]]:
    return ((*map(int, row[:LOSSES_AT]), row[LOSSES_AT:]) for row in tally.tolist())
