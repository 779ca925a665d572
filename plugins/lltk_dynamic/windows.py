"""Forecasts from a task's latest labels alone: seasonal naive, Theta and a shared autoregression.

A *window* holds a task's label at each of its latest steps, oldest first. A step without a label
repeats the one before it, and NaN marks the steps before the task began.
"""

from __future__ import annotations

import math

import attrs
import numpy as np

from lltk import Array, Clock, kernel, state_type
from lltk.numerics import Indices, Mask, read_only, spans, spread
from lltk_dynamic.weighing import BANDS

NAMES = ("seasonal naive", "theta", "shared autoregression")
NAIVE, THETA, AUTOREGRESSION, CENTRE, SCALE = range(5)
"""The channels of `forecasts`: those three, the last season's mean, and the usual change."""
ORIGINS = 8
"""The latest origins that a window has room for, each with its lags and all its labels ahead."""

_LONGEST = 200  # steps in a season, and about the most lags
_LEAST_LAGS, _LEAST_REACH, _YEARS_OF_LAGS = 6, 16, 64
_LEAST_AGE = 12  # steps: a younger task does better to lean on the others, as the filters do
_THETA_STEPS = 96  # Theta reads so many steps, or four seasons
_RATES = np.array([0.05, 0.15, 0.3, 0.5, 0.75, 1.0])  # of its exponential smoothing
_TINY, _MAX_LOG = 1e-200, 300.0


@state_type("lltk_dynamic.Lags")
@attrs.frozen
class Lags:
    """The steps in the shortest `season`, which are 1 for none, and the `count` of lags."""

    season: int = 1
    count: int = _LEAST_LAGS

    @classmethod
    def of(cls, clock: Clock) -> Lags:
        """The lags span eight days of hours or weeks of days, or up to three years."""
        lengths = [round(season.length / (clock.step or 1.0)) for season in clock.seasons]
        season, *longer = [length for length in lengths if length > 1] or [1]
        if season > _LONGEST:
            return cls()
        cycles = min(8, _LONGEST // season) if longer else min(3, _YEARS_OF_LAGS // season)
        return cls(season, max(max(cycles, 1) * season + 2, _LEAST_LAGS))

    @property
    def bands(self) -> int:
        """The bands of distance that are followed."""
        return min(max(self.count, _LEAST_REACH).bit_length(), BANDS)

    @property
    def reach(self) -> int:
        """The furthest distance in those bands."""
        return (1 << self.bands) - 1

    @property
    def window(self) -> int:
        return self.count + self.reach + ORIGINS

    def usable(self, windows: Array) -> Mask:
        """Whether each task is old enough for each of the three forecasts: (tasks, 3)."""
        grown = min(max(2 * self.season + 1, _LEAST_AGE), self.window)
        ages = np.array([self.season, grown, grown])
        return ~np.isnan(windows[:, -ages])

    def resized(self, windows: Array) -> Array:
        """Windows of any length, with the length for these lags."""
        blank = np.full((len(windows), self.window), np.nan)
        return np.hstack([blank, windows])[:, -self.window :].copy()

    def forecasts(self, windows: Array, distances: Indices, coefficients: Array) -> Array:
        """The channels at some distances, of shape (tasks, distances, 5). NaN for a new task.

        Parameters
        ----------
        distances
            Whole steps from the end of each window, of shape (tasks, distances).
        coefficients
            Those of the autoregression, of shape (reach, count + 1). Beyond its reach, it repeats
            its last season.
        """
        found = np.full((*distances.shape, SCALE + 1), np.nan)
        windows, distances, shared = read_only(windows), distances.copy(), read_only(coefficients)
        spread(
            lambda own: _forecast(windows[own], distances[own], self.season, shared, found[own]),
            spans(len(windows), len(_RATES) * windows.size),
        )
        return found


def advanced(windows: Array, steps: Indices, labels: Array) -> Array:
    """The windows so many `steps` later, with these labels at their ends."""
    length = windows.shape[1]
    after = np.roll(windows, -1, axis=1)
    if len(late := np.flatnonzero(steps > 1)):
        places = np.minimum(np.arange(length) + steps[late, None], length - 1)
        after[late] = np.take_along_axis(windows[late], places, 1)
    after[:, -1] = labels
    return after


@kernel
def begun(window: Array) -> Array:
    """A window without the steps before its task began."""
    first = 0
    while first < len(window) and math.isnan(window[first]):
        first += 1
    return window[first:]


@kernel
def is_positive(labels: Array) -> bool:
    least = np.inf
    for label in labels:
        least = min(least, label)
    return least > 0


@kernel
def standardise(labels: Array, season: int, logged: bool, x: Array) -> tuple[float, float]:
    """Fill `x` with the latest labels or their logarithms, less a centre, over a scale, and a 1.

    The centre is the last season's mean, and the scale is the mean absolute change. A history
    that is too short repeats its first season.
    """
    lags = len(x) - 1
    known, centre, scale = min(len(labels), lags), 0.0, 0.0
    for j in range(lags - 1, -1, -1):
        if j < lags - known:
            x[j] = x[j + min(season, known)]
            continue
        x[j] = math.log(labels[j - lags]) if logged else labels[j - lags]
        scale += abs(x[j + 1] - x[j]) / (known - 1) if j < lags - 1 else 0.0
    for j in range(lags - season, lags):
        centre += x[j] / season
    for j in range(lags):
        x[j] = (x[j] - centre) / (scale + _TINY) if scale else 0.0
    x[lags] = 1.0
    return centre, scale


@kernel
def _seasonal_factors(y: Array, factors: Array, counts: Array) -> None:
    """Each place's mean ratio to a moving average, shrunk as far as noise could explain it."""
    season, half = len(factors), len(factors) // 2
    for place in range(season):
        factors[place] = counts[place] = 0.0
    squares = explained = total = 0.0
    if season > 1 and len(y) > 2 * season and is_positive(y):
        for t in range(2 * half):
            total += y[t]
        for t in range(half, len(y) - half):
            total += y[t + half]
            ends = (y[t - half] + y[t + half]) / 2 * (season % 2 == 0)
            ratio, place = y[t] * season / (total - ends) - 1, t % season
            factors[place], counts[place] = factors[place] + ratio, counts[place] + 1
            squares, total = squares + ratio * ratio, total - y[t - half]
        for place in range(season):
            explained += factors[place] ** 2 / counts[place]
    noise = (squares - explained) / max(len(y) - 2 * half - season, 1)
    share = max(1 - season * noise / (explained + _TINY), 0.0)
    for place in range(season):
        factors[place] = 1 + share * factors[place] / max(counts[place], 1.0)


@kernel
def _theta(y: Array, factors: Array, scratch: Array) -> tuple[float, float]:
    """The Theta method's next level and its drift, on labels without their seasonal `factors`.

    That is exponential smoothing, with half the slope of a straight line (Hyndman and Billah 2003).
    Its rates are averaged by their likelihoods.
    """
    n, levels, errors, lags = len(y), scratch[0], scratch[1], scratch[2]
    first, slope, place = 0.0, 0.0, 0
    for t in range(min(n, 3)):
        first += y[t] / factors[t % len(factors)] / min(n, 3)
    for k in range(len(_RATES)):
        levels[k], errors[k], lags[k] = first, 0.0, 0.0
    for t in range(n):
        z, place = y[t] / factors[place], place + 1 if place + 1 < len(factors) else 0
        slope += (t - (n - 1) / 2) * z
        for k in range(len(_RATES)):
            miss = z - levels[k]
            levels[k], errors[k] = levels[k] + _RATES[k] * miss, errors[k] + miss * miss
            lags[k] = (1 - _RATES[k]) * lags[k] + 1  # the steps by which the level trails a line
    drift, least, level, total = 6 * slope / max(n * (n * n - 1), 1), np.inf, 0.0, 0.0
    for k in range(len(_RATES)):
        least = min(least, errors[k])
    for k in range(len(_RATES)):
        weight = math.sqrt((least + _TINY) / (errors[k] + _TINY)) ** n
        level, total = level + weight * (levels[k] + drift * lags[k]), total + weight
    return level / total, drift


@kernel
def _forecast(
    windows: Array, distances: Indices, season: int, coefficients: Array, found: Array
) -> None:
    x, factors, counts = np.empty(coefficients.shape[1]), np.empty(season), np.empty(season)
    scratch = np.empty((3, len(_RATES)))
    for i in range(len(windows)):
        y = begun(windows[i])
        if not len(y):
            continue
        recent, logged = y[-min(len(y), max(_THETA_STEPS, 4 * season)) :], is_positive(y)
        _seasonal_factors(recent, factors, counts)
        level, drift = _theta(recent, factors, scratch)
        usual, change = standardise(y, season, False, x)
        centre, scale = standardise(y, season, logged, x)
        for k in range(distances.shape[1]):
            h, z, own = distances[i, k] - 1, 0.0, found[i, k]
            beyond = max(h - len(coefficients) + season, 0) // season * season
            for j in range(len(x)):
                z += coefficients[h - beyond, j] * x[j]
            z = centre + scale * z
            own[NAIVE] = y[h % season - season] if season - h % season <= len(y) else y[-1]
            own[THETA] = (level + drift * h) * factors[(len(recent) + h) % season]
            own[AUTOREGRESSION] = math.exp(min(z, _MAX_LOG)) if logged else z
            own[CENTRE], own[SCALE] = usual, change
