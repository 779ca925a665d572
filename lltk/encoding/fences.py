"""Tell wild values, such as typos and codes for "missing", from rare but real ones.

A column's *usual* values span a range. A value is usual if it lies within a few such ranges of
them, and then it widens the range. Any other is *wild*. The fence stands further out while few
values have been seen, and moves out as wild ones keep coming, so a heavy tail is soon believed.
"""

from __future__ import annotations

import logging
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import attrs
import numpy as np
from numpy.typing import NDArray

from lltk.core.arrays import Array, read_only
from lltk.core.kernels import kernel
from lltk.core.state_types import state_type

log = logging.getLogger(__name__)

Mask = NDArray[np.bool_]

NEAREST, FARTHEST = 5.0, 100.0
"""The fence's distance from the usual range, in ranges: after many values, and after few."""
EARLY = 12
"""The first so many values are judged again as the others come."""
CLAMPED = "Such values are put at its edge."
_FREE_STRIKES, _VALUES_PER_STRIKE = 3, 2000  # wild values that do not move the fence
_MAX_DOUBLINGS = 500  # more would overflow
_PAIR = 10  # the range of two values alone counts as this much wider: they may be close by chance
_FEWEST_PEERS = 4  # distinct values, before one is judged by them alone
_NAMED = 5  # values that one notice lists


class WildValue(NamedTuple):
    """A wild value, with its row's position in a visit."""

    row: int
    column: str
    value: float


def log_wild(
    task: str, cells: Sequence[WildValue], rows: NDArray[np.integer[Any]] | None, outcome: str
) -> None:
    """Log a notice for each column. `rows` are the numbers of the visit's rows in their table."""
    for column in dict.fromkeys(cell.column for cell in cells):
        own = [cell for cell in cells if cell.column == column]
        places = [
            f"{value:.15g} in " + (f"its row {i + 1}" if rows is None else f"row {rows[i]}")
            for i, _, value in own[:_NAMED]
        ]
        log.warning(
            "Note: in task %r, %d value(s) of %r lie far outside that column's usual range: %s. %s",
            *(task, len(own), column, ", ".join(places + ["…"] * (len(own) > _NAMED)), outcome),
        )


def reach(count: Array | float, strikes: Array | float) -> Array:
    """The fence's distance in ranges, after `count` usual values and `strikes` wild ones.

    The last of n smoothly spread values lies F ranges beyond the rest with a chance near F^(1−n).
    """
    base = np.minimum(NEAREST * FARTHEST ** (1 / np.maximum(count - 1, 1)), FARTHEST)
    excess = np.maximum(strikes - _FREE_STRIKES - count / _VALUES_PER_STRIKE, 0.0)
    distance: Array = base * 2 ** np.minimum(excess, _MAX_DOUBLINGS)
    return distance


def usual_range(
    values: Array, low: float, high: float, count: float, strikes: float
) -> tuple[float, float]:
    """The range from `low` to `high`, grown over each of these `values` that is usual.

    What most of them share is usual wherever it lies, so a task may be far from all earlier ones.
    `count` and `strikes` are as for `reach`, without these values. None of the values is NaN.
    """
    ordered, first = np.sort(values), low > high
    if len(ordered) > 1 or first:
        middle = float(ordered[(len(ordered) - 1) // 2])
        low, high = min(low, float(ordered[len(ordered) // 2])), max(high, middle)
        low = min(low, high)
    while len(outside := ordered[(ordered < low) | (ordered > high)]):
        distances = np.maximum(low - outside, outside - high)
        near = outside[distances <= NEAREST * (high - low)]
        if not len(near):  # only the nearest is judged, as it may bring the fence in
            usual = count + len(np.unique(ordered)) - len(np.unique(outside))
            width = (high - low) * (_PAIR if first and usual <= 2 else 1)
            if width and distances.min() > width * reach(usual, strikes + len(outside)):
                break
            near = outside[[distances.argmin()]]
        low, high = min(low, float(near[0])), max(high, float(near[-1]))
    return low, high


def lone_outlier(values: Array) -> float | None:
    """The value, if any, that lies beyond the farthest fence about all the others."""
    distinct = np.unique(values[~np.isnan(values)])
    if len(distinct) <= _FEWEST_PEERS:
        return None
    for value, rest in ((distinct[0], distinct[1:]), (distinct[-1], distinct[:-1])):
        far = np.abs(rest - value).min() > FARTHEST * (rest[-1] - rest[0])
        if far and (values == value).sum() == 1:
            return float(value)
    return None


def with_early(early: Array | None, values: Array) -> Array | None:
    """A stream's first values, sorted within each column, or None once there were enough."""
    if early is None or len(early) >= EARLY or (not len(early) and len(values) >= EARLY):
        return None
    return np.sort(np.concatenate([early, values[: EARLY - len(early)]]), axis=0)


@state_type("lltk.LabelFence")
@attrs.frozen(eq=False)
class LabelFence:
    """The usual labels, from `low` to `high`.

    Attributes
    ----------
    count, tasks, strikes
        How many usual labels, tasks and wild labels there were.
    suspects
        The last label of each task whose last label was wild.
    early
        See `with_early`.
    """

    low: float = np.inf
    high: float = -np.inf
    count: int = 0
    tasks: int = 0
    strikes: int = 0
    suspects: dict[str, float] = attrs.field(factory=dict)
    early: Array | None = None

    def judged(self, name: str, y: Array, new: bool) -> tuple[list[tuple[int, Mask]], LabelFence]:
        """The rulings on a visit's labels, and the fence after it.

        A ruling marks the wild labels as they were known from some row on, and comes with that
        row. Each is drawn from earlier labels alone, and may overturn the one before. The last is
        the final one. There is none if no label was ever in doubt.
        """
        low, high, count = _widened(read_only(y), self.low, self.high)
        rulings: list[tuple[int, Mask]] = []
        suspects, strikes = self.suspects, 0
        if low < self.low or high > self.high or name in suspects:
            rulings = self._rulings(y, suspects.get(name), new)
            suspects = {task: label for task, label in suspects.items() if task != name}
        if rulings:
            wild, last = rulings[-1][1], np.flatnonzero(~np.isnan(y))[-1]
            suspects |= {name: float(y[last])} if wild[last] else {}
            y, strikes = y[~wild], int(wild.sum())
            low, high, count = _widened(read_only(y), self.low, self.high)
        early = None if self.early is None else with_early(self.early, y[~np.isnan(y)])
        counts = self.count + count, self.tasks + new, self.strikes + strikes
        return rulings, LabelFence(low, high, *counts, suspects, early)

    def judged_together(self, y: Array, name_of: Callable[[int], str]) -> tuple[Mask, LabelFence]:
        """The wild ones of labels that many tasks give at once, and the fence after them."""
        labels = y[~np.isnan(y)]
        low, high = min(self.low, float(labels.min())), max(self.high, float(labels.max()))
        wild = np.zeros(len(y), bool)
        if (low, high) != (self.low, self.high):
            low, high = self.low, self.high
            for i in np.flatnonzero((y < low) | (y > high)).tolist() if self.suspects else ():
                low, high = _confirmed(low, high, self.suspects.get(name_of(i)), float(y[i]))
            low, high = usual_range(labels, low, high, self.count, self.strikes)
            wild = (y < low) | (y > high)
        suspects = {name_of(i): float(y[i]) for i in np.flatnonzero(wild).tolist()}
        count, strikes = self.count + int((labels > low).sum()), self.strikes + int(wild.sum())
        return wild, LabelFence(low, high, count, self.tasks, strikes, suspects)

    def _rulings(self, y: Array, suspect: float | None, new: bool) -> list[tuple[int, Mask]]:
        rows = np.flatnonzero(~np.isnan(y))
        labels, wild, rulings = y[rows], np.zeros(len(y), bool), []
        low, high = believed = self.low, self.high
        previous = suspect
        for i, label in enumerate(labels.tolist()):
            believed = _confirmed(*believed, previous, label)
            seen = labels[: i + 1]
            in_doubt = i < EARLY and (low < self.low or high > self.high or wild.any())
            if in_doubt or not low - (high - low) <= label <= high + (high - low):
                # A new task's first label is its level, and each earlier task gave one level.
                count = self.tasks if new and not i else self.count
                low, high = usual_range(seen, *believed, count, self.strikes)
                ruling = np.zeros(len(y), bool)
                ruling[rows[: i + 1]] = (seen < low) | (seen > high)
                if (ruling != wild).any():
                    wild = ruling
                    rulings.append((int(rows[i]) + 1, wild))
            elif not low <= label <= high:
                low, high = min(low, label), max(high, label)
            previous = label if wild[rows[i]] else None
        return rulings


@kernel
def _widened(y: Array, low: float, high: float) -> tuple[float, float, int]:
    """The range with these labels, and how many of them lie above its lower end.

    Labels that are nearly all alike, as most claims are 0, say little of the range.
    """
    count = 0
    for label in y:
        low, high = label if label < low else low, label if label > high else high
    for label in y:
        count += label > low
    return low, high, count


def _confirmed(low: float, high: float, wild: float | None, label: float) -> tuple[float, float]:
    """The range, given a task's `wild` label and its next. Two in a row are the task's own level.

    The same value twice is more likely a code for "missing".
    """
    if wild is None or wild == label:
        return low, high
    return min(low, max(wild, label)), max(high, min(wild, label))
