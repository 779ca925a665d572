"""The times of a panel: their spacing and their seasons, judged from the periods so far."""

from __future__ import annotations

import math
from functools import cached_property

import attrs
import numpy as np
from numpy.typing import NDArray

from lltk.core.arrays import Array
from lltk.core.days import (
    hour_of,
    month_bounds,
    months_of,
    on_workday,
    utc_offsets,
    weekday_of,
    whole_seconds,
)
from lltk.core.state_types import state_type

HOUR, DAY, WEEK, YEAR = 1 / 24, 1.0, 7.0, 365.2425
MONTH = YEAR / 12
_UNITS = {
    "second": HOUR / 3600,
    "minute": HOUR / 60,
    "hour": HOUR,
    "day": DAY,
    "week": WEEK,
    "month": MONTH,
    "quarter": 3 * MONTH,
    "year": YEAR,
}
_BINS_PER_DOUBLING = 8  # gaps within about 9% of each other count as equal
_TYPICAL = 0.25  # the quantile of the gaps that is typical: skipped periods only lengthen gaps
_SLACK = 0.1  # this near to a whole number of steps is that number: months and days vary in length
_ALL_DAYS, _ALL_HOURS, _WEEKEND = 2**7 - 1, 2**24 - 1, 0b1100000
_HABIT = 10 * DAY  # a weekday or an hour that has had no period for this long is taken to have none
_MOST_SLOTS = 400  # the places that a season is divided into


@state_type("lltk.Gaps")
@attrs.frozen
class Gaps:
    """A histogram of gaps between times: for each bin, its count and its first gap."""

    bins: dict[int, tuple[int, float]] = attrs.field(factory=dict)

    def updated(self, gaps: list[float], counts: list[int]) -> Gaps:
        bins = dict(self.bins)
        for gap, count in zip(gaps, counts, strict=True):
            key = round(_BINS_PER_DOUBLING * math.log2(gap))
            earlier, first = bins.get(key, (0, gap))
            bins[key] = earlier + count, first
        return Gaps(bins)

    @cached_property
    def typical(self) -> float | None:
        """The usual gap where no period is skipped, or None before any gap.

        Scattered gaps fall short of it as often as they exceed it, so it is their median.
        """
        below = (_TYPICAL if self.regular else 0.5) * sum(count for count, _ in self.bins.values())
        for _, (count, gap) in sorted(self.bins.items()):
            if (below := below - count) <= 0:
                return gap
        return None

    @cached_property
    def regular(self) -> bool:
        """Whether a good share of the gaps are equal, and not scattered."""
        counts = [count for count, _ in self.bins.values()]
        return bool(counts) and 3 * max(counts) >= sum(counts)


@attrs.frozen
class Season:
    """A cycle that lasts `length` in the time column's units, which is `periods` periods."""

    name: str
    length: float
    periods: float


@state_type("lltk.Clock")
@attrs.frozen(kw_only=True)
class Clock:
    """What the periods so far have shown about time. It never looks at a later period.

    Attributes
    ----------
    dates
        Whether times are days since 1970, and not plain numbers.
    chosen
        The seasons that the user named, each as a number of periods. None infers them.
    start, now
        The first and the latest time learned, or None before any.
    local
        The latest time, as a local clock showed it.
    between_periods, within_tasks
        The gaps from one period to the next, and from one of a task's periods to its next.
        They differ where each task keeps its own times.
    weekdays, hours
        A bit for each day of the week from Monday, and each hour of the day, that has had a period.
    zone
        The name of the local clock's time zone, if it is known.
    """

    dates: bool = False
    chosen: tuple[float, ...] | None = None
    start: float | None = None
    now: float | None = None
    local: float | None = None
    between_periods: Gaps = Gaps()
    within_tasks: Gaps = Gaps()
    weekdays: int = 0
    hours: int = 0
    zone: str | None = None

    def updated(self, times: Array, local: Array, gaps: Array, gaps_local: Array) -> Clock:
        """The clock after periods at these `times`, which a local clock showed as `local`.

        `gaps` has, for each visit, the time since its task's last one or NaN, and `gaps_local` its
        own local time.
        """
        between = np.diff(times, prepend=np.nan if self.now is None else self.now)
        dated = local if self.dates else local[:0]
        return attrs.evolve(
            self,
            start=float(times[0]) if self.start is None else self.start,
            now=float(times[-1]),
            local=float(local[-1]),
            between_periods=self._with_gaps(self.between_periods, between, local),
            within_tasks=self._with_gaps(self.within_tasks, gaps, gaps_local),
            weekdays=self.weekdays | int(np.bitwise_or.reduce(1 << weekday_of(dated))),
            hours=self.hours | int(np.bitwise_or.reduce(1 << hour_of(dated))),
        )

    def _with_gaps(self, histogram: Gaps, gaps: Array, local: Array) -> Gaps:
        pairs, counts = np.unique((local + 1j * gaps)[gaps > 0], return_counts=True)
        tidy = [self._tidy(pair.imag, pair.real) for pair in pairs.tolist()]
        return histogram.updated(tidy, counts.tolist())

    @property
    def weekends(self) -> bool:
        """Whether any period has fallen on a Saturday or Sunday."""
        return bool(self.weekdays & _WEEKEND)

    @cached_property
    def step(self) -> float | None:
        """The usual time from one of a task's periods to its next."""
        return self.within_tasks.typical or self.between_periods.typical

    def steps(self, gaps: Array) -> Array:
        """Lengths of time in steps. Before the step is known, any gap is one step."""
        if self.step is None:
            return np.sign(gaps)
        steps = gaps / self.step
        whole = np.rint(steps)
        return np.where((np.abs(steps - whole) < _SLACK) & (whole > 0), whole, steps)

    @cached_property
    def seasons(self) -> tuple[Season, ...]:
        """The seasons, shortest first: those that were chosen, or those that the spacing has."""
        gap = self.between_periods.typical
        if gap is None:
            return ()
        if self.chosen is not None:
            return tuple(self._of_periods(n, gap) for n in sorted(set(self.chosen)) if n > 1)
        if not self.dates:  # years with decimals, such as 1998.25, are the only numbers with one
            fractions = [n for n in (4, 12) if abs(n * gap - 1) < _SLACK / 2]
            return tuple(Season("year", 1.0, n) for n in fractions if self.between_periods.regular)
        names = ("day", "week") if gap < DAY * (1 - _SLACK) else ("week", "year")
        seasons = (Season(name, _UNITS[name], _whole(_UNITS[name] / gap)) for name in names)
        return tuple(season for season in seasons if season.periods >= 2)

    def phases(self, season: Season, local: Array) -> Array:
        """How far through a season each local time is, from 0 to 1."""
        return self._even(local) / season.length % 1.0

    def slots(self, season: Season, local: Array) -> tuple[NDArray[np.intp], int]:
        """The place of each local time among the periods of a season, and the count of places.

        Times a whole number of periods apart share a place: 52 weeks stand for a year.
        """
        count = min(round(season.periods), _MOST_SLOTS)
        width = season.length / min(season.periods, _MOST_SLOTS)
        # The quarter keeps times at the start or in the middle of a period away from an edge.
        return np.floor(self._even(local) / width + 0.25).astype(np.intp) % count, count

    def upcoming(self, count: int) -> tuple[Array, Array]:
        """The times of the next `count` periods, and the same on a local clock.

        They keep the calendar of the periods so far: working days and opening hours, months' ends,
        and the zone's summer time.

        Examples
        --------
        >>> ends = {"start": 19_753.0, "now": 19_782.0, "local": 19_782.0}  # to 29 February 2024
        >>> clock = Clock(dates=True, within_tasks=Gaps().updated([MONTH], [1]), **ends)
        >>> [written(time, dates=True) for time in clock.upcoming(2)[0]]
        ['2024-03-31', '2024-04-30']
        """
        step = self.step or 1.0
        if not self.dates:
            if any(season.length == 1 and season.periods == 12 for season in self.seasons):
                step = round(12 * step) / 12  # months as years with decimals, which are rounded
            times = (self.now or 0.0) + step * np.arange(1, count + 1)
            return times, times
        if step >= MONTH and not _whole(step / MONTH) % 1:
            local = self._coming_months(count, round(step / MONTH))
            return self._in_utc(local), local
        return self._open_times(count, step)

    def following(self) -> tuple[float, float]:
        """The time of the next period, and the same on a local clock."""
        times, local = self.upcoming(1)
        return float(times[0]), float(local[0])

    def describe(self, steps: float = 1) -> str:
        """A number of steps in words, such as "3 weeks"."""
        if self.dates and self.step:
            for name, unit in reversed(_UNITS.items()):
                if (count := _whole(self.step / unit)) == round(count) and count >= 1:
                    return f"{steps * count:g} {name}{'s' * (steps * count != 1)}"
        return f"{steps:g} period{'s' * (steps != 1)}"

    def _of_periods(self, count: float, gap: float) -> Season:
        """A chosen season. Where times are scattered, it counts days or the column's own units."""
        period = gap if self.between_periods.regular else 1.0
        length = count * period
        if self.dates and period == DAY and count % 5 == 0 and not self.weekends:
            length *= 7 / 5  # working days
        elif self.dates and abs(length / YEAR - 1) < 0.005:
            length = YEAR  # 52 weeks, or 365 days
        elif not self.dates and abs(length - 1) < _SLACK / 2:
            length = 1.0  # rounded twelfths
        return Season(f"{count:g} periods", length, _whole(length / gap))

    def _even(self, local: Array) -> Array:
        """Local times on an axis where, if periods are whole months, all months are equal."""
        gap = self.between_periods.typical
        if not self.dates or gap is None or _whole(gap / MONTH) % 1 or gap < MONTH:
            return local
        return months_of(local) * MONTH

    def _tidy(self, gap: float, local: float) -> float:
        """A gap without the unevenness of calendars, summer time and rounding."""
        if not self.dates:
            return float(f"{gap:.9g}")
        if 27.5 < gap < 29.5 and months_of(np.array(local)) % 12 in (1, 2):
            return MONTH  # February
        for unit, slack in ((MONTH, 2.5), (DAY, 1.5 * HOUR), (_UNITS["second"], 1e-9)):
            count = round(gap / unit)
            if count and abs(gap - count * unit) < slack and (unit != MONTH or gap > 29.5):
                return count * unit
        return gap

    def _open_times(self, count: int, step: float) -> tuple[Array, Array]:
        """The coming steps, but for those on a weekday or in an hour that never has a period."""
        now, local = self.now or 0.0, self.local or 0.0
        has_habits = now - (self.start or 0.0) >= _HABIT and step <= DAY
        weekdays = self.weekdays if has_habits else _ALL_DAYS
        hours = self.hours if has_habits and step <= HOUR * (1 + _SLACK) else _ALL_HOURS
        size = count
        while True:
            ahead = step * np.arange(1, size + 1)
            times, locals_ = whole_seconds(now + ahead), whole_seconds(local + ahead)
            if self._changes_offset and step < DAY:  # hours pass in UTC, and days on a local clock
                locals_ = times + utc_offsets(times, str(self.zone))
            else:
                times = self._in_utc(locals_)
            is_open = (weekdays >> weekday_of(locals_)) & (hours >> hour_of(locals_)) & 1 > 0
            if is_open.sum() >= count or not (weekdays and hours):
                rows = np.flatnonzero(is_open)[:count] if is_open.any() else np.arange(count)
                return times[rows], locals_[rows]
            size *= 4

    def _coming_months(self, count: int, months: int) -> Array:
        """The same local day and time of coming months, or their last day if periods end them."""
        local = self.local or 0.0
        first = (self.start or 0.0) + local - (self.now or 0.0)
        seen = np.floor(np.array([first + HOUR, local]))  # summer time may have moved the first
        starts, ends = month_bounds(months_of(seen))
        coming, coming_ends = month_bounds(months_of(seen[1]) + months * np.arange(1, count + 1))
        day = (seen - starts).max() if seen[1] == ends[1] else seen[1] - starts[1]
        days = coming_ends if (seen == ends).all() else np.minimum(coming + day, coming_ends)
        if not self.weekends and local - first >= 11 * months * MONTH:
            if (seen == on_workday(ends, "backward")).all():
                days = on_workday(coming_ends, "backward")
            elif (seen == on_workday(starts, "forward")).all():
                days = on_workday(coming, "forward")
        return days + local % 1

    @property
    def _changes_offset(self) -> bool:
        """Whether the local clock is the zone's. Dates without a time of day have no offset."""
        now = np.array([self.now or 0.0])
        offset = (self.local or 0.0) - now[0]
        return bool(self.zone and abs(utc_offsets(now, self.zone)[0] - offset) < HOUR / 60) and (
            bool(offset) or self.hours > 1 or (self.step or DAY) < DAY
        )

    def _in_utc(self, local: Array) -> Array:
        times = local + ((self.now or 0.0) - (self.local or 0.0))
        if self._changes_offset:
            times = local - utc_offsets(local - utc_offsets(times, str(self.zone)), str(self.zone))
        return whole_seconds(times)


def written(time: float, dates: bool) -> str:
    """A time as people write it.

    >>> written(19000.5, dates=True)
    '2022-01-08 12:00'
    """
    if not dates:
        return f"{time:.15g}"
    text = str(np.datetime64(round(time * 86_400), "s")).replace("T", " ")
    return text.removesuffix(" 00:00:00").removesuffix(":00")


def _whole(value: float) -> float:
    """The value, without rounding error if it is a whole number."""
    return float(round(value)) if abs(value - round(value)) < 1e-6 * value else value
