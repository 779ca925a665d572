"""An interval for a mean over tasks, which allows for neighbouring tasks being alike."""

from collections.abc import Sequence

import attrs
import numpy as np

from lltk.reports.text import number, percent

FEWEST_TASKS = 10
LEVEL = 0.95
_BLOCK_POWER, _FEWEST_BLOCKS, _MOST_BLOCKS = 0.45, 6, 16  # T tasks make T^0.45 blocks, within these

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
    """

    mean: float
    interval: tuple[float, float] | None
    baseline: float
    tasks: int
    harmed: int

    @property
    def share(self) -> float | None:
        """The gain as a share of the baseline's loss, unless that is zero."""
        return self.mean / self.baseline if self.baseline > 0 else None

    @property
    def direction(self) -> int:
        """1 if the whole interval lies above zero, -1 if it lies below, and otherwise 0."""
        low, high = self.interval or (0.0, 0.0)
        return (low > 0) - (high < 0)

    def written(self, value: float) -> str:
        """A gain in per cent of the baseline's loss, or as it is where that loss is zero.

        A loss is never negative, so an interval's end that lies past 100% is written as that.
        """
        return percent(min(value / self.baseline, 1)) if self.baseline > 0 else number(value)


def paired_gain(losses: Losses, baseline: Losses) -> Gain | None:
    """Compare losses of shape (tasks,), in the table's order. Tasks with a NaN are left out."""
    own, other = np.asarray(losses, dtype=float), np.asarray(baseline, dtype=float)
    known = np.isfinite(own) & np.isfinite(other)
    if not known.any():
        return None
    gains = differences(own[known], other[known])
    mean, harmed = float(gains.mean()), int((gains < 0).sum())
    return Gain(mean, block_interval(gains), float(other[known].mean()), len(gains), harmed)


def differences(losses: Losses, baseline: Losses) -> np.ndarray:
    """Each task's gain over the baseline. A difference that is only rounding is no gain."""
    own, other = np.asarray(losses, dtype=float), np.asarray(baseline, dtype=float)
    return np.where(np.isclose(own, other, rtol=1e-9, atol=0), 0.0, other - own)


def block_interval(values: np.ndarray) -> tuple[float, float] | None:
    """An interval for the mean, from the means of all subsets of blocks.

    Tasks that are alike mostly fall into one block of neighbours, so the blocks are nearly
    independent. The interval leaves out zero just when a test that flips the blocks' signs
    rejects. So a large gain on one task adds to the evidence, where it would swell the standard
    error of Student's interval, and yet it proves nothing by itself.
    """
    if len(values) < FEWEST_TASKS:
        return None
    blocks = min(max(round(len(values) ** _BLOCK_POWER), _FEWEST_BLOCKS), _MOST_BLOCKS)
    sums, sizes = np.zeros(1), np.zeros(1)
    for block in np.array_split(values, blocks):
        sums, sizes = np.append(sums, sums + block.sum()), np.append(sizes, sizes + len(block))
    means = np.sort(sums[1:] / sizes[1:])
    tail = int(len(sums) * (1 - LEVEL) / 2)
    return float(means[tail - 1]), float(means[-tail])
