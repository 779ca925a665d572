"""The ways in which a task's level may drift, and what each does over a stretch of time.

With σ² the task's noise, the level l and its slope b follow, for each step,

    l ← l + b + N(0, q·σ²),    b ← δ·b + N(0, q_b·σ²),    label = x·w + l + N(0, r·σ²),

in continuous time, so that a gap need not be a whole number of steps.
"""

from __future__ import annotations

from functools import lru_cache

import attrs
import numpy as np

from lltk import Array, state_type

_DAMPING = 0.9  # δ
_SETTLING_STEPS = 200
CARRY, DAMP, LEVEL_NOISE, CROSS_NOISE, SLOPE_NOISE, LABEL_NOISE = range(6)
"""The entries of a transition: the slope's effect on the level, δʰ, the added covariance, and r."""


@state_type("lltk_dynamic.Drift")
@attrs.frozen(cache_hash=True)
class Drift:
    """One way to drift: q, q_b and r, and what the regression beside it does.

    It `forgets` old rows or not, and has a straight `trend` in time or not. One that `doubts`
    follows a sudden jump only once a second label bears it out. A trend that `lasts` is not damped.
    """

    name: str
    level: float
    slope: float = 0.0
    noise: float = 1.0
    forgets: bool = True
    trend: bool = True
    doubts: bool = False
    lasts: bool = False

    def normalised(self) -> Drift:
        """The same drift, scaled so that the variance of a one-step error settles at σ²."""
        carry, damp, level, cross, slope, noise = transitions((self,), np.ones(1))[0, 0]
        move, added = np.array([[1, carry], [0, damp]]), np.array([[level, cross], [cross, slope]])
        covariance = np.zeros((2, 2))
        for _ in range(_SETTLING_STEPS):
            covariance = move @ covariance @ move.T + added
            total = covariance[0, 0] + noise
            covariance -= np.outer(covariance[0], covariance[0]) / total
        return attrs.evolve(
            self,
            level=float(self.level / total),
            slope=float(self.slope / total),
            noise=float(noise / total),
        )


_ALL = (
    Drift("steady", 0.0, lasts=True),
    Drift("slow", 0.02, forgets=False, trend=False),
    Drift("moderate", 0.3),
    Drift("fast", 1.0, noise=0.2, forgets=False, doubts=True),
    Drift("turning", 1.0, slope=0.3, noise=0.1, trend=False, doubts=True),
    Drift("smooth", 0.1, slope=1.0, noise=0.01, trend=False, doubts=True),
)
_LARGE, _SPARED = 1024, ("moderate", "smooth")  # a panel of more tasks goes without, for speed


def carried(steps: Array) -> Array:
    """What a slope of 1 adds to the level over so many steps."""
    return np.asarray((1 - _DAMPING**steps) / -np.log(_DAMPING))


def drifts_for(tasks: int) -> tuple[Drift, ...]:
    """The normalised drifts for a panel that begins with this many tasks."""
    return tuple(
        _normalised(drift) for drift in _ALL if tasks <= _LARGE or drift.name not in _SPARED
    )


def transitions(drifts: tuple[Drift, ...], steps: Array) -> Array:
    """Each drift's transition over each row's `steps`, indexed (row, drift, entry)."""
    if (steps == steps[0]).all():
        return _over(drifts, float(steps[0])).repeat(len(steps), axis=0)
    return _over_each(drifts, steps)


def _over_each(drifts: tuple[Drift, ...], steps: Array) -> Array:
    level, slope, noise = np.array([(own.level, own.slope, own.noise) for own in drifts]).T
    moves, steps = np.empty((len(steps), len(drifts), LABEL_NOISE + 1)), steps[:, None]
    rate, damp = -np.log(_DAMPING), _DAMPING**steps
    carry, spread = carried(steps), (1 - damp**2) / (2 * rate)
    bend = np.maximum(steps - 2 * carry + spread, 0.0) / rate**2
    moves[..., CARRY], moves[..., DAMP], moves[..., LABEL_NOISE] = carry, damp, noise
    moves[..., LEVEL_NOISE] = level * steps + slope * bend
    moves[..., CROSS_NOISE], moves[..., SLOPE_NOISE] = slope * carry**2 / 2, slope * spread
    return moves


@lru_cache(maxsize=64)
def _over(drifts: tuple[Drift, ...], steps: float) -> Array:
    return _over_each(drifts, np.array([steps]))


_normalised = lru_cache(Drift.normalised)
