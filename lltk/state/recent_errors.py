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
    closed, ends
        Each task's error in each block that has ended, of shape (tasks, blocks), and the blocks'
        latest times. NaN marks a task that had no label, and the places that no block has filled.
    present
        The same errors for the block that has begun.
    """

    closed: Array = attrs.field(factory=lambda: np.zeros((0, _BLOCKS), np.float32))
    ends: Array = attrs.field(factory=lambda: np.full(_BLOCKS, np.nan))
    present: Array = attrs.field(factory=lambda: np.zeros(0))

    def updated(self, batch: Batch, errors: Array) -> RecentErrors:
        """The record after a batch whose rows had these `errors`, in the target's units."""
        tasks = batch.tasks
        present = padded(self.present, max(tasks.max() + 1, len(self.closed)), np.nan)
        present[tasks] = batch.means(errors).clip(-_LARGEST, _LARGEST)
        if not batch.closes:
            return attrs.evolve(self, present=present)
        closed = np.full((len(present), _BLOCKS), np.nan, self.closed.dtype)
        closed[: len(self.closed), :-1], closed[:, -1] = self.closed[:, 1:], present
        return RecentErrors(closed, np.append(self.ends[1:], batch.time or 0.0))

    @property
    def times(self) -> Array:
        """The latest time of each block on record."""
        return self.ends[~np.isnan(self.ends)]

    def matrix(self, tasks: int) -> Array:
        """The errors of the blocks on record, of shape (blocks, tasks)."""
        return padded(self.closed, tasks, np.nan).T[~np.isnan(self.ends)].astype(float)
