"""Each task's latest one-step errors, which show how far tasks err together."""

from __future__ import annotations

import attrs
import numpy as np

from lltk.core.arrays import Array, padded
from lltk.core.batches import Batch
from lltk.core.state_types import state_type

_BLOCKS = 64  # enough to know the variance of a total to about a fifth
_LARGEST = float(np.finfo(np.float32).max)


@state_type("lltk.RecentErrors")
@attrs.frozen(eq=False)
class RecentErrors:
    """The errors of the latest blocks, oldest first. Where tasks share times, a block is a period.

    Attributes
    ----------
    closed, times
        For each block that has ended, every task's error by its number, and the latest time.
        NaN marks a task that had no label, or no forecast.
    present
        The same errors for the block that has begun.
    """

    closed: tuple[Array, ...] = ()
    times: tuple[float, ...] = ()
    present: Array = attrs.field(factory=lambda: np.zeros(0, np.float32))

    def updated(self, batch: Batch, errors: Array) -> RecentErrors:
        """The record after a batch whose rows had these `errors`, in the target's units."""
        tasks = batch.numbers[batch.starts]
        present = padded(self.present, tasks.max() + 1, np.nan).astype(np.float32)
        present[tasks] = batch.means(errors).clip(-_LARGEST, _LARGEST)
        if not batch.closes:
            return attrs.evolve(self, present=present)
        assert batch.time is not None
        return RecentErrors(
            (*self.closed, present)[-_BLOCKS:], (*self.times, batch.time)[-_BLOCKS:]
        )

    def matrix(self, tasks: int) -> Array:
        """The closed blocks, of shape (blocks, tasks)."""
        matrix = np.full((len(self.closed), tasks), np.nan)
        for row, errors in zip(matrix, self.closed, strict=True):
            row[: len(errors)] = errors
        return matrix
