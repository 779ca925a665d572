"""The columns that every task is regressed on: a constant, time, seasons and features.

A column joins when it first varies, or when the clock first shows its season. Each link has its
own version of the features: where labels are logged, so are features that have been positive.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import attrs
import numpy as np
from numpy.typing import NDArray

from lltk import Array, Clock, kernel, state_type
from lltk.numerics import Indices, Moments, read_only

CONSTANT, TIME, FIXED = 1, 2, 3
"""The columns after the label, and the count so far. The features follow, and then the seasons."""
MOST_FEATURES = 32
"""A task's cost grows with the cube of its columns, so only this many features get its own."""
_SHORT_SEASON = 24  # periods: a season no longer than this gets all its harmonics
_HARMONICS = {64: 20, 256: 12, 1024: 6, math.inf: 3}  # a longer one's, by the most tasks
_LEAST_HARMONICS = 2  # of a season that a task samples at scattered moments
_SMOOTH_SEASON = 200  # periods: one that is longer still, as a year of days is, gets half as many
_TREND_STEPS = 10  # a trend is expected to do as much in this many steps as a feature does
_TREND_DAMPING = 0.95  # what a trend keeps of its slope, for each step into the future
_SHOWN = 3.0  # the standard errors of an effect that earn a waiting feature its place
_ROUNDING, _TINY = 1e-9, 1e-300

Wave = tuple[str, int, bool]
"""A season's name, a harmonic of it, and whether this is its sine or its cosine."""


@state_type("lltk_dynamic.Design")
@attrs.frozen(eq=False)
class Design:
    """Which columns are in use, and how they are made.

    Attributes
    ----------
    moments, low
        The moments and the least value of every feature so far.
    features, centres
        The features in use, and the value of each that counts as 0.
    waves
        The seasonal columns.
    left_out
        The features that vary, but have no place yet.
    """

    moments: Moments
    low: Array
    features: Indices
    centres: Array
    waves: tuple[Wave, ...] = ()
    left_out: tuple[int, ...] = ()

    @classmethod
    def start(cls, width: int) -> Design:
        moments = Moments.empty(width)
        return cls(moments, np.full(width, np.inf), np.zeros(0, np.intp), np.zeros(0))

    @property
    def width(self) -> int:
        return FIXED + len(self.features) + len(self.waves)

    def updated(
        self, moments: Moments, low: Array, scores: Array, clock: Clock, tasks: int
    ) -> Design:
        """The design after a block, given what has been `Seen` of the features.

        Where there is no room for all that vary, each waits until the errors show its effect.
        """
        varies = np.sqrt(moments.variance) > _ROUNDING * np.abs(moments.mean)
        varies[self.features] = False
        new, room = np.flatnonzero(varies), MOST_FEATURES - len(self.features)
        if len(new) > room or self.left_out:
            shown = np.abs(scores[0]) / np.sqrt(scores[1] + _TINY) * varies
            new = np.argsort(-shown, kind="stable")[: min(np.count_nonzero(shown > _SHOWN), room)]
        varies[new] = False
        left_out = tuple(np.flatnonzero(varies).tolist())
        centres = (self.moments if self.moments.count else moments).mean[new]
        return Design(
            moments,
            low,
            np.concatenate([self.features, new]),
            np.concatenate([self.centres, centres]),
            _waves(clock, next(n for limit, n in _HARMONICS.items() if tasks <= limit)),
            left_out,
        )

    def sources(self, old: Design) -> Indices:
        """Where each column stood in an older design, or -1 if it is new."""
        places = {key: j for j, key in enumerate([*old.features.tolist(), *old.waves], FIXED)}
        found = [places.get(key, -1) for key in [*self.features.tolist(), *self.waves]]
        return np.array([*range(FIXED), *found], dtype=np.intp)

    def rows(self, X: Array, times: Array, local: Array, clock: Clock, links: int) -> Array:
        """The design of some rows, indexed (row, link, column), with 0 for the label."""
        rows = np.zeros((len(X), links, self.width))
        rows[:, :, CONSTANT] = 1.0
        rows[:, :, TIME] = (times - (clock.start or 0.0))[:, None]
        own = slice(FIXED, FIXED + len(self.features))
        values = X[:, self.features]
        rows[:, :, own] = (values - self.centres)[:, None]
        if links > 1 and (positive := self._positive()).any():
            # Scaled to agree with the plain column near its centre, which it becomes if it must.
            centres, least = self.centres[positive], self.low[self.features][positive] / 2
            logged = centres * np.log(np.maximum(values[:, positive], least) / centres)
            rows[:, 1, FIXED + np.flatnonzero(positive)] = logged
        if self.waves:
            same = (local == local[0]).all()
            rows[:, :, own.stop :] = self.seasonal(local[:1] if same else local, clock)[:, None]
        return rows

    def seasonal(self, local: Array, clock: Clock) -> Array:
        """The seasonal columns at some local times."""
        names, harmonics, sines = zip(*self.waves, strict=True)
        phases = {season.name: clock.phases(season, local) for season in clock.seasons}
        turns = np.array(list(map(phases.get, names))).T * harmonics
        return np.asarray(np.cos(2 * np.pi * (turns - np.array(sines) / 4)))

    def spreads(self, clock: Clock) -> Array:
        """The usual size of each column but the label."""
        features = np.sqrt(self.moments.variance[self.features])
        time = _TREND_STEPS * (clock.step or 1.0)
        return np.concatenate([[1.0, time], features, np.ones(len(self.waves))])

    def known(self, clock: Clock) -> int:
        """How many of the first columns can be learned yet.

        Until a season has come round, its waves would only extrapolate whatever has happened.
        """
        span = 0.0 if clock.now is None or clock.start is None else clock.now - clock.start
        waiting = [s.name for s in clock.seasons if span < s.length * (1 - 1.5 / s.periods)]
        return self.width - sum(name in waiting for name, _, _ in self.waves)

    def _positive(self) -> NDArray[np.bool_]:
        return self.low[self.features] > _ROUNDING * np.abs(self.centres)


def _waves(clock: Clock, harmonics: int) -> tuple[Wave, ...]:
    """Each season's harmonics, less those that a shorter season has or the spacing hides."""
    frequencies: list[float] = []
    waves: list[Wave] = []
    for season in (seasons := clock.seasons):
        most = harmonics
        if season.periods > _SMOOTH_SEASON and season is not seasons[0]:
            most = (most + 1) // 2
        elif season.periods <= _SHORT_SEASON or (season is seasons[0] and len(seasons) > 1):
            most = _SHORT_SEASON // 2
        if (
            not clock.between_periods.regular
        ):  # a task has fewer visits in a season than it has periods
            most = min(most, max(int(season.length / (clock.step or 1.0) / 2), _LEAST_HARMONICS))
        for harmonic in range(1, min(int(season.periods / 2), most) + 1):
            frequency = harmonic / season.length
            if any(abs(frequency - other) < _ROUNDING * other for other in frequencies):
                continue
            frequencies.append(frequency)
            waves.append((season.name, harmonic, False))
            if 2 * harmonic < season.periods:
                waves.append((season.name, harmonic, True))
    return tuple(waves)


def damped(ahead: Array, clock: Clock) -> Array:
    """The time that a damped trend loses over so many steps `ahead`. It loses none in the first."""
    ahead = np.maximum(ahead, 1.0)
    return np.asarray(
        (clock.step or 0.0) * (ahead - (1 - _TREND_DAMPING**ahead) / (1 - _TREND_DAMPING))
    )


class Leads(NamedTuple):
    """How far some rows lie from where their coefficients were taken.

    A slope adds `carried` times itself, and the trend of a filter that is `fading` loses `lost`.
    """

    carried: Array
    lost: Array
    fading: Array


def linear(coefficients: Array, owners: Indices, design: Array, leads: Leads) -> Array:
    """The filters' z, indexed (row, filter), from the coefficients of each row's owner.

    Those are indexed (owner, filter, column). The constant's holds the level too, and in the
    label's place stands the level's slope.
    """
    z = np.empty((len(design), coefficients.shape[1]))
    _linear(read_only(coefficients), owners, design, *leads, z)
    return z


@kernel
def _linear(
    coefficients: Array,
    owners: Indices,
    design: Array,
    carried: Array,
    lost: Array,
    fading: Array,
    z: Array,
) -> None:
    for row in range(len(z)):
        for c in range(z.shape[1]):
            i, link, k = owners[row], c // len(fading), c % len(fading)
            total = coefficients[i, c, 0] * carried[row]
            total -= coefficients[i, c, TIME] * lost[row] * fading[k]
            for j in range(1, design.shape[2]):
                total += coefficients[i, c, j] * design[row, link, j]
            z[row, c] = total
