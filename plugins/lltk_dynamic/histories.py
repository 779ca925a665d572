"""The little that is kept of each task beside its filters, and what is drawn from it.

That is its noise, which is shrunk toward that of tasks of its size, its record of matured
forecasts, and its latest labels.
"""

from __future__ import annotations

from functools import cached_property
from itertools import repeat
from operator import attrgetter

import attrs
import numpy as np

from lltk import Array, state_type
from lltk.numerics import Indices, Mask, rows_at, with_rows
from lltk_dynamic.weighing import BANDS, Record

_FIRST_NOISE = 0.1  # as a share of the labels' variance, before any error has been seen
_LEAST_NOISE = 1e-12  # as such a share
_PRIOR_PERIODS = 2.0, 20.0  # the range of what other tasks' noise is worth, in a task's periods
_SETTLED = 4.0  # a task with this many errors has half a say in the law of noise
_SLOPE_WEIGHT = 0.5  # the weight of the guess at how noise grows with size
_GUESS_TASKS, _GUESS_SPREAD = 2.0, 0.5  # and of the guess at the variance of log σ² about that
_END_CHANCE = 1e-4  # that a task ends in a given period, and is zero from then on
_LAUNCH_CHANCE = 0.01  # first zeros that are less likely than this came before a launch
_LEAST_WAIT = 16  # the periods that one more sale is spread over, in a younger task
SPARSE_PACE = 0.3
"""A task that sells in a smaller share of its periods is sparse."""
_TINY = 1e-300


@state_type("lltk_dynamic.Histories")
@attrs.frozen(eq=False)
class Histories:
    """A row for each task. Sums are discounted by age.

    Attributes
    ----------
    last
        The time of its latest label, or NaN.
    largest, sizes, exposures, periods
        Its largest |y|, the sums of |y| and of its exposures, and the count of periods in those.
    residuals, freedom
        The squared residuals of each filter's z, and their degrees of freedom.
    losses, expected, counts
        Its `Record`.
    jumps
        For each filter, the `Jumps.sizes` of its latest label.
    zeros
        The count of its periods, how many of those were all zero, and how many of the latest.
    features
        The recent mean and variance of each feature: (tasks, 2, features).
    windows
        Its latest labels.
    """

    last: Array
    largest: Array
    sizes: Array
    exposures: Array
    periods: Array
    losses: Array
    expected: Array
    counts: Array
    residuals: Array
    freedom: Array
    jumps: Array
    zeros: Array
    features: Array
    windows: Array

    @classmethod
    def blank(cls, filters: int, candidates: int, features: int, window: int) -> Histories:
        record = (BANDS, candidates), (BANDS,), (BANDS,)
        shapes = [*[()] * 5, *record, *[(filters,)] * 3, (3,), (2, features), (window,)]
        return cls(*(np.zeros((0, *shape)) for shape in shapes))

    @property
    def record(self) -> Record:
        return Record(self.losses, self.expected, self.counts)

    def take(self, tasks: Indices) -> Histories:
        """The histories of some tasks. One that is beyond the last has none."""
        if rows_at(self.last, tasks) is self.last:
            return self
        return Histories(*map(rows_at, _FIELDS(self), repeat(tasks), _BLANKS))

    def put(self, tasks: Indices, some: Histories) -> Histories:
        """These histories, with those of some tasks replaced."""
        if with_rows(self.last, tasks, some.last) is some.last:
            return some
        return Histories(*map(with_rows, _FIELDS(self), repeat(tasks), _FIELDS(some), _BLANKS))

    def log_sizes(self, offset: float) -> Array:
        return np.log(self.sizes / (self.periods + _TINY) + offset)[:, None]

    def alive(self, zero_share: float) -> Array:
        """The chance that each task has begun and not ended, given how rare its run of zeros is."""
        periods, zeros, run = self.zeros.T
        chance = ((zeros - run + 1) / (periods - run + 1)) ** run
        going = chance / (chance + _END_CHANCE * (run > 0) * (zeros < periods))
        return np.asarray(going * ~self.unlaunched(zero_share))

    def relative(self, exposure: Array) -> Array:
        """Exposures over their tasks' usual ones."""
        known = self.exposures > 0
        return np.divide(exposure * self.periods, self.exposures, np.ones(len(known)), where=known)

    @cached_property
    def pace(self) -> Array:
        """About the share of each task's periods that are not zero, as a power of two.

        Sparse demand shows its level only when it sells. So its level drifts, and its past fades,
        at this pace, as in Croston's method.
        """
        periods, zeros, _ = self.zeros.T
        return np.asarray(2 ** np.rint(np.log2(1 - zeros / (periods + 2))))

    def zero_share(self) -> float:
        """The share of the periods that were all zero, among tasks that have had another label."""
        periods, zeros, _ = self.zeros[self.largest > 0].sum(axis=0)
        return float((zeros + 1) / (periods + 2))

    def unlaunched(self, zero_share: float) -> Mask:
        """Which tasks have had nothing but zeros, and more of them than chance would give."""
        return np.asarray((self.largest == 0) & (zero_share ** self.zeros[:, 0] < _LAUNCH_CHANCE))


_FIELDS = attrgetter(*attrs.fields_dict(Histories))
_BLANKS = [np.nan if name in ("last", "windows") else 0.0 for name in attrs.fields_dict(Histories)]


@state_type("lltk_dynamic.NoiseLaw")
@attrs.frozen(eq=False)
class NoiseLaw:
    """For each candidate, the line log σ² = `height` + `slope` · (log size − `centre`).

    It is worth `strength` periods of a task's own errors: the more, the closer tasks keep to it.
    `sale` is a usual task's largest label.
    """

    centre: Array
    height: Array
    slope: Array
    strength: Array
    sale: float = 0.0

    @classmethod
    def fit(cls, tasks: Histories, offset: float, units: Array, slopes: Array) -> NoiseLaw:
        """Regress across tasks. `units` are the labels' variances, and `slopes` the guesses."""
        usable = tasks.residuals > _LEAST_NOISE**2 * units * tasks.freedom
        freedom = np.where(usable, tasks.freedom, 1.0)
        weights = usable * freedom / (freedom + _SETTLED)
        # The logarithm of a mean of f squares is too low by about 1/f, and has variance 2/f.
        logs = np.log(np.where(usable, tasks.residuals, 1.0) / freedom) + 1 / np.maximum(freedom, 1)
        sizes, total = tasks.log_sizes(offset), weights.sum(axis=0) + _LEAST_NOISE

        def summed(values: Array) -> Array:
            return np.asarray(np.einsum("ic,ic->c", weights, np.broadcast_to(values, logs.shape)))

        centre = (summed(sizes) + _LEAST_NOISE * sizes.mean()) / total
        height = (summed(logs) + _LEAST_NOISE * np.log(_FIRST_NOISE * units)) / total
        x, y = sizes - centre, logs - height
        slope = (summed(x * y) + _SLOPE_WEIGHT * slopes) / (summed(x * x) + _SLOPE_WEIGHT)
        excess = summed((y - slope * x) ** 2 - 2 / freedom) + _GUESS_TASKS * _GUESS_SPREAD
        strength = 2 * (total + _GUESS_TASKS) / np.maximum(excess, _LEAST_NOISE)
        sale = float(np.median(tasks.largest[tasks.largest > 0])) if tasks.largest.any() else 0.0
        return cls(centre, height, slope, np.clip(strength, *_PRIOR_PERIODS), sale)

    def noise(self, tasks: Histories, offset: float) -> tuple[Array, Array]:
        """σ² of each task and candidate, and its degrees of freedom.

        A sparse task that happens not to have sold looks free of noise, and would pull all others
        toward zero. So each is credited with the noise of one more sale.
        """
        away = (tasks.log_sizes(offset) - self.centre) * (tasks.periods[:, None] > 0)
        expected = np.exp(self.height + self.slope * away)
        freedom = self.strength + tasks.freedom
        noise = (self.strength * expected + tasks.residuals) / freedom
        if len(sparse := np.flatnonzero(tasks.pace < SPARSE_PACE)):
            sales = np.where(tasks.largest[sparse] > 0, tasks.largest[sparse], self.sale)
            z = np.column_stack([sales, np.log1p(sales / offset)])
            periods = np.maximum(tasks.zeros[sparse, :1], _LEAST_WAIT)
            noise[sparse] += z.repeat(noise.shape[1] // 2, axis=1) ** 2 / periods
        return noise, freedom
