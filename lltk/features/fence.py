"""The one rule for outliers, in labels and in features, with a time column or without.

A column's *usual* values span a range. A value that lies within a few such ranges of them is usual
too, and widens the range. Any other is *far*. Far values are believed, and the range takes them in,
once there is evidence that they are real:

- most of a visit's cells, or of a period's labels, lie there;
- a task has two such labels in a row;
- different ones keep coming, as in a heavy tail. For a cell, its row's label must be unusual too.

A far value that comes again and again is a *code* for "missing", and is never evidence.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import attrs
import numpy as np
from numpy.typing import NDArray

from lltk.core.arrays import Array, Indices, read_only
from lltk.core.kernels import kernel
from lltk.core.state_types import state_type

USUAL, FAR, CODE = range(3)
"""The verdicts on a value."""

ENOUGH = 3.0
"""The evidence on which far values are believed. A long stream needs more, as it has more typos."""

_NEAREST, _FARTHEST = 5.0, 100.0  # the fence's distance in ranges, after many values and after few
_VALUES_PER_TYPO, _COMMON_SHARE = 2000, 0.1
_REMEMBERED, _SEEDS = 4, 9  # far values of a column; and values whose median starts its range

# A column's record. The doubted values below and above the range have had no evidence for them.
LOW, HIGH, COUNT, MARGIN, DOUBTED_BELOW, DOUBTED_ABOVE, _EVIDENCE, _NEXT, _VALUES = range(9)
_REPEATS = _VALUES + _REMEMBERED


class Ruling(NamedTuple):
    """What a fence made of n rows of m columns."""

    verdicts: NDArray[np.int8]
    """Shape (n, m)."""
    limits: Array
    """For each far value, the nearest one that a model should be shown. Shape (n, m)."""
    excess: Array
    """How many ranges each row lay outside the earlier ones, scaled as if those had been many."""
    fence: Fence


@state_type("lltk.Fence")
@attrs.frozen(eq=False)
class Fence:
    """The `records` of m columns, the `tasks` so far, and the latest label of each, if far."""

    records: Array
    tasks: int = 0
    suspects: dict[str, float] = attrs.field(factory=dict)

    @classmethod
    def empty(cls, m: int) -> Fence:
        records = np.zeros((m, _REPEATS + _REMEMBERED))
        records[:, LOW], records[:, HIGH], records[:, _VALUES:_REPEATS] = np.inf, -np.inf, np.nan
        return cls(records)

    @classmethod
    def open(cls, m: int) -> Fence:
        """A fence that finds every value usual."""
        fence = cls.empty(m)
        fence.records[:, LOW], fence.records[:, HIGH] = -np.inf, np.inf
        return fence

    @classmethod
    def about(cls, values: Array) -> Fence:
        """The fence about the usual ones of a stream's first `values`, judged all together."""
        found = cls.empty(values.shape[1]).cells(values, np.array([0, len(values)])).fence
        fence = cls.empty(values.shape[1])
        fence.records[:, : MARGIN + 1] = found.records[:, : MARGIN + 1]
        return fence

    def holds(self, values: Array) -> bool:
        """Whether all the `values` (n, m) lie within the usual ranges."""
        outside = (values < self.records[:, LOW]) | (values > self.records[:, HIGH])
        return not np.count_nonzero(outside)

    def judge(self, values: Array) -> Ruling:
        """Judge each of the `values` (n, m) apart from the others, and learn nothing."""
        return self._ruled(values, np.zeros(0, np.intp))

    def cells(self, values: Array, groups: Indices, evidence: Array | None = None) -> Ruling:
        """Judge and learn cells, a group of rows at a time, given the `groups`' bounds.

        `evidence` is what each row's label says for a far cell. By default that is 1.
        """
        return self._ruled(values, groups, evidence)

    def labels(
        self, y: Array, groups: Indices, names: list[str], owners: Indices, new: NDArray[np.bool_]
    ) -> Ruling:
        """Judge and learn labels. `owners` index the tasks' `names`, some of which are `new`."""
        suspects = np.full(len(names), np.nan)
        if self.suspects:
            suspects[:] = [self.suspects.get(name, np.nan) for name in names]
        cleared = [names[k] for k in np.flatnonzero(suspects == suspects).tolist()]
        # A new task's first label is its level, and each earlier task has shown only one level.
        levels = np.where(new, self.tasks + np.cumsum(new) - 1.0, np.inf)
        ruling = self._ruled(y[:, None], groups, None, (owners, suspects, levels))
        after = {
            names[k]: float(suspects[k]) for k in np.flatnonzero(suspects == suspects).tolist()
        }
        kept = self.suspects
        if cleared or after:
            kept = {name: kept[name] for name in sorted(kept.keys() - cleared)} | after
        return ruling._replace(fence=Fence(ruling.fence.records, self.tasks + int(new.sum()), kept))

    def _ruled(
        self,
        values: Array,
        groups: Indices,
        evidence: Array | None = None,
        tasks: tuple[Indices, Array, Array] | None = None,
    ) -> Ruling:
        records = self.records.copy() if len(groups) else self.records
        found = np.zeros(values.shape, np.int8), np.zeros(values.shape), np.zeros(len(values))
        evidence = np.ones(len(values)) if evidence is None else evidence
        tasks = tasks or (np.zeros(0, np.intp), np.zeros(0), np.zeros(0))
        _rule(records, read_only(values), groups, evidence, *tasks, *found)
        return Ruling(*found, attrs.evolve(self, records=records) if len(groups) else self)


@kernel
def is_nines(value: float) -> bool:
    """Whether a number is written with two or more nines and nothing else, as −999 or 99.9."""
    for decimals in (1.0, 0.1, 0.01):
        rounded = abs(value) + decimals
        if rounded > 99 and abs(10 ** round(math.log10(rounded)) - rounded) < 1e-6:
            return True
    return False


@kernel
def _rule(
    records: Array,
    values: Array,
    groups: Indices,
    evidence: Array,
    owners: Indices,
    suspects: Array,
    levels: Array,
    verdicts: NDArray[np.int8],
    limits: Array,
    excess: Array,
) -> None:
    """With no `groups`, each value is only judged. With `owners`, the one column holds labels."""
    learn, outside = len(groups) > 0, np.zeros(len(records), np.bool_)
    for g in range(len(groups) - 1 if learn else 1):
        start, stop = (groups[g], groups[g + 1]) if learn else (0, len(values))
        for i in range(start, stop):
            for j in range(len(records)):
                low, high, value = records[j, LOW], records[j, HIGH], values[i, j]
                if value < low or value > high:
                    outside[j] = True
                    if high > low:
                        ranges = max(low - value, value - high) / records[j, MARGIN] * _NEAREST
                        excess[i] = max(excess[i], ranges)
        for j in range(len(records)):
            if outside[j]:
                record, outside[j] = records[j], False
                if learn:
                    _widen(record, values, j, start, stop, owners, suspects, levels)
                for i in range(start, stop):
                    verdicts[i, j], limits[i, j] = _verdict(record, values[i, j], learn)
                for i in range(start, stop if learn else start):
                    if verdicts[i, j]:
                        _remember(record, values[i, j], evidence[i])
        for i in range(start, stop if learn else start):
            for j in range(len(records)):
                # Values that are alike say little of the range, so the least are not counted.
                records[j, COUNT] += not verdicts[i, j] and values[i, j] > records[j, LOW]
            if len(owners) and values[i, 0] == values[i, 0]:
                suspects[owners[i]] = values[i, 0] if verdicts[i, 0] else np.nan
                levels[owners[i]] = np.inf


@kernel
def _reach(count: float) -> float:
    """The last of n smooth values lies F ranges beyond the rest with a chance near F^(1−n)."""
    return float(min(_NEAREST * _FARTHEST ** (1 / max(count - 1, 1.0)), _FARTHEST))


@kernel
def _is_code(record: Array, value: float, times: float) -> bool:
    """Whether a far value is written like a code, or has come so many `times` already."""
    for k in range(_REMEMBERED):
        if value and record[_VALUES + k] == value and record[_REPEATS + k] >= times:
            return True
    return is_nines(value)


@kernel
def _widen(
    record: Array,
    values: Array,
    j: int,
    start: int,
    stop: int,
    owners: Indices,
    suspects: Array,
    levels: Array,
) -> None:
    """Grow a column's range over each of a group's values that is usual, or is shown to be real."""
    low, high, count = record[LOW], record[HIGH], record[COUNT]
    if low > high:
        low = high = _middle(values, j, start, stop)
    for i in range(start, stop if len(owners) else start):
        before, value = suspects[owners[i]], values[i, j]
        count = min(count, levels[owners[i]])
        if before == before and value == value:
            times = 2.0 if before == value else 1.0
            if not _is_code(record, value, times) and not _is_code(record, before, 2.0):
                low, high = min(low, max(before, value)), max(high, min(before, value))
    while True:
        width, usual, above, below, known = high - low, 0, 0, 0, 0
        new_low, new_high, next_low, next_high = low, high, -np.inf, np.inf
        for i in range(start, stop):
            value = values[i, j]
            known += value == value
            usual += low < value <= high
            if not (value < low or value > high):
                continue
            if (not width or value < 0 <= low) and is_nines(value):
                continue
            if low - _NEAREST * width <= value <= high + _NEAREST * width:
                new_low, new_high = min(new_low, value), max(new_high, value)
            elif not _is_code(record, value, 1.0):
                above, below = above + (value > high), below + (value < low)
                next_high = min(next_high, value) if value > high else next_high
                next_low = max(next_low, value) if value < low else next_low
        if new_low == low and new_high == high:
            margin = width * _reach(count + usual) if width else np.inf
            most = max(known / 2, 1.0)
            if above and (above > most or next_high - high <= min(margin, low - next_low)):
                new_high = next_high
            elif below and (below > most or low - next_low <= margin):
                new_low = next_low
            else:
                break
        low, high = new_low, new_high
    record[LOW], record[HIGH] = low, high
    record[MARGIN] = (high - low) * _reach(record[COUNT] + usual)


@kernel
def _middle(values: Array, j: int, start: int, stop: int) -> float:
    """The median of a column's first few values. One that is written like a code comes last."""
    seeds, count, fallback = np.empty(_SEEDS), 0, np.nan
    for i in range(start, stop):
        if count < _SEEDS and values[i, j] == values[i, j]:
            fallback = seeds[count] = values[i, j]
            count += not is_nines(fallback)
    for k in range(count):
        less = equal = 0
        for other in range(count):
            less, equal = less + (seeds[other] < seeds[k]), equal + (seeds[other] == seeds[k])
        if less <= count // 2 < less + equal:
            return float(seeds[k])
    return fallback


@kernel
def _verdict(record: Array, value: float, widened: bool) -> tuple[int, float]:
    """The verdict, and where to clip a far value: at the fence, so that more is never less.

    On a side where far values have been doubted, that is the edge of the range.
    """
    low, high = record[LOW], record[HIGH]
    if low > high or not (value < low or value > high):
        return USUAL, 0.0
    margin = record[MARGIN] if high > low else np.inf
    far = widened or value < low - margin or value > high + margin
    if (far or value < 0 <= low) and _is_code(record, value, 1.0 if far else np.inf):
        return CODE, 0.0
    if record[DOUBTED_BELOW if value < low else DOUBTED_ABOVE] >= 2:
        far, margin = True, 0.0
    return FAR if far else USUAL, min(max(value, low - margin), high + margin)


@kernel
def _remember(record: Array, value: float, evidence: float) -> None:
    """Note a far value. With enough evidence, the range takes in the nearest that is no code."""
    for k in range(_REMEMBERED):
        if record[_VALUES + k] == value:
            record[_REPEATS + k] += 1
            return
    if is_nines(value):
        return
    place = int(record[_NEXT])
    record[_VALUES + place], record[_REPEATS + place] = value, 1.0
    record[_NEXT] = (place + 1) % _REMEMBERED
    above = value > record[HIGH]
    record[_EVIDENCE] += evidence
    record[DOUBTED_ABOVE if above else DOUBTED_BELOW] += not evidence
    common = record[DOUBTED_ABOVE] + record[DOUBTED_BELOW] > ENOUGH + _COMMON_SHARE * record[COUNT]
    typos = 0.0 if evidence >= ENOUGH else record[COUNT] // _VALUES_PER_TYPO
    if common or (evidence and record[_EVIDENCE] >= ENOUGH + typos):
        for k in range(_REMEMBERED):
            other = record[_VALUES + k]
            if record[_REPEATS + k] == 1 and (
                record[HIGH] < other < value or value < other < record[LOW]
            ):
                value = other
        record[LOW], record[HIGH] = min(record[LOW], value), max(record[HIGH], value)
        record[MARGIN] = (record[HIGH] - record[LOW]) * _reach(record[COUNT])
        record[DOUBTED_ABOVE if above else DOUBTED_BELOW] = record[_EVIDENCE] = 0.0
