"""An interval for a mean over tasks, which allows for neighbouring tasks being alike."""

import math
from collections.abc import Sequence

import attrs
import numpy as np
import scipy

from lltk.reports.text import number, percent

FEWEST_TASKS = 10  # for an interval: five blocks of two
LEVEL = 0.95
OUTSIZED = 3  # times the median task's loss
_BLOCK_POWER, _FEWEST_BLOCKS, _MOST_BLOCKS = 0.4, 5, 30  # T tasks make T^0.4 blocks, within these

Losses = Sequence[float | None] | np.ndarray


@attrs.frozen
class Gain:
    """How far the mean loss over tasks lies below a baseline's, in the loss's own units.

    Attributes
    ----------
    mean, interval
        The gain, and an approximate 95% interval for it, which is None with too few tasks.
    baseline
        The baseline's mean loss.
    tasks, harmed
        How many tasks were compared, and how many of them did worse than under the baseline.
    capped
        If some task's loss is over `OUTSIZED` times the median task's, the same comparison with
        each such task scaled down to the size of the rest. It then sets `direction`.
    """

    mean: float
    interval: tuple[float, float] | None
    baseline: float
    tasks: int
    harmed: int
    capped: "Gain | None" = None

    @property
    def share(self) -> float | None:
        """The gain as a share of the baseline's loss, unless that is zero."""
        return self.mean / self.baseline if self.baseline > 0 else None

    @property
    def direction(self) -> int:
        """1 if the whole interval lies above zero, -1 if it lies below, and otherwise 0."""
        low, high = (self.capped or self).interval or (0.0, 0.0)
        return (low > 0) - (high < 0)

    def written(self, value: float) -> str:
        """A gain in per cent of the baseline's loss, or as it is where that loss is zero.

        An interval's end may lie past 100%, where no gain can: a loss is never negative.
        """
        return percent(min(value / self.baseline, 1)) if self.baseline > 0 else number(value)


def paired_gain(losses: Losses, baseline: Losses) -> Gain | None:
    """Compare losses of shape (tasks,), in the table's order. Tasks with a NaN are left out."""
    own, other = np.asarray(losses, dtype=float), np.asarray(baseline, dtype=float)
    known = np.isfinite(own) & np.isfinite(other)
    if not known.any():
        return None
    own, other = own[known], other[known]
    gain, weights = _gain(own, other), _capping_weights(own, other)
    if (weights == 1).all():
        return gain
    return attrs.evolve(gain, capped=_gain(weights * own, weights * other))


def _capping_weights(own: np.ndarray, other: np.ndarray) -> np.ndarray:
    """Factors that bring each outsized task's loss and gain within those of the other tasks.

    They treat both losses alike, so capping favours neither.
    """
    sizes, weights = own + other, np.ones(len(own))
    outsized = sizes > OUTSIZED * np.median(sizes[sizes > 0] if sizes.any() else sizes)
    for measure in (sizes, np.abs(other - own)):
        limit = measure[~outsized].max()
        beyond = measure > limit
        weights[beyond] = np.minimum(weights[beyond], limit / measure[beyond])
    return weights


def _gain(own: np.ndarray, other: np.ndarray) -> Gain:
    gains = differences(own, other)
    mean, harmed = float(gains.mean()), int((gains < 0).sum())
    return Gain(mean, block_interval(gains), float(other.mean()), len(gains), harmed)


def differences(losses: Losses, baseline: Losses) -> np.ndarray:
    """Each task's gain over the baseline. A difference that is only rounding is no gain."""
    own, other = np.asarray(losses, dtype=float), np.asarray(baseline, dtype=float)
    return np.where(np.isclose(own, other, rtol=1e-9, atol=0), 0.0, other - own)


def block_interval(values: np.ndarray) -> tuple[float, float] | None:
    """Student's interval on the means of consecutive blocks: the method of batch means.

    Tasks that are alike mostly fall into one block, so the blocks are nearly independent.
    """
    if len(values) < FEWEST_TASKS:
        return None
    blocks = min(max(round(len(values) ** _BLOCK_POWER), _FEWEST_BLOCKS), _MOST_BLOCKS)
    means = [block.mean() for block in np.array_split(values, blocks)]
    error = math.hypot(*(means - np.mean(means))) / math.sqrt(blocks * (blocks - 1))
    reach = float(scipy.special.stdtrit(blocks - 1, (1 + LEVEL) / 2)) * error
    return float(values.mean()) - reach, float(values.mean()) + reach
