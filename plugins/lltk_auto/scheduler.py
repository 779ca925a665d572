"""Which of the default candidates run. One that adds nothing to the first one rests.

A candidate's *worth* is the share of the first one's loss that is saved by blending just those two.
After a trial, it rests whenever its mean worth is next to nothing. Where some candidate is worth
much, the first is a poor yardstick, and none rests. All are tried again once the stream has grown a
few times as long, and at once after a change.
"""

from __future__ import annotations

import attrs
import numpy as np

from lltk import Array, Batch, state_type
from lltk.numerics import Mask, running_total

_LEAST_WORTH, _GREAT_WORTH = 0.002, 0.03
_DECAY = 0.995  # of a worth, with each task
_BURN_IN = 4  # tasks, whose losses say little of later ones
_FIRST_TRIAL, _LATER_TRIAL, _TRIAL_AFTER_CHANGE = 12, 6, 96  # in tasks
_TRIAL_ROWS = 100  # a shorter task leans more on its prior, and counts as its share, squared
_LEAST_CREDIT = _FIRST_TRIAL / 1024  # so the first trial ends even if tasks have one row
_GROWTH, _TRIAL_SHARE = 4, 0.02  # of the stream between trials, and the least that a trial takes


@state_type("lltk_auto.Scheduler")
@attrs.frozen(eq=False, kw_only=True)
class Scheduler:
    """The candidates that take the next new task. They change only at the end of a block or trial.

    Attributes
    ----------
    awake
        Their positions, of which 0 is always the first.
    sums
        Shape (4, candidates). Since each one woke: its worths, its tasks, the loss that it saved,
        and the whole loss.
    trial, least
        Before any may rest, so much credit must still come, and there must be so many tasks.
    tasks, judged, next_trial
        The number of tasks so far, at the last decision, and when all wake.
    """

    awake: tuple[int, ...]
    sums: Array
    trial: float = _FIRST_TRIAL
    least: float = 0.0
    tasks: int = 0
    judged: int = 0
    next_trial: int = 0

    @classmethod
    def start(cls, size: int) -> Scheduler:
        return cls(awake=tuple(range(size)), sums=np.zeros((4, size)))

    @property
    def on_trial(self) -> bool:
        return self.trial > 0 or self.tasks < self.least

    def trial_end(self, new: Mask, batch: Batch) -> int | None:
        """The number of a batch's visits after which the present trial ends, if it does."""
        if not self.on_trial:
            return None
        left = np.cumsum(np.append(self.trial, -self._credits(new, batch)))[1:]
        ended = np.flatnonzero((left <= 0) & (self.tasks + np.cumsum(new) >= self.least))
        return int(ended[0]) + 1 if len(ended) else None

    def updated(self, new: Mask, batch: Batch, worth: Array, losses: Array) -> Scheduler:
        """The scheduler after a batch, given each visit's loss and the candidates' `worth`."""
        after = attrs.evolve(self, tasks=self.tasks + int(new.sum()))
        if len(self.awake) > 1:
            credits, losses = self._credits(new, batch), losses[:, None]
            terms = np.stack(np.broadcast_arrays(worth, 1.0, losses * worth, losses), axis=1)
            sums = running_total(self.sums, credits[:, None, None] * terms * self._running)
            trial = float(running_total(np.array(self.trial), -credits))
            after = attrs.evolve(after, sums=sums, trial=trial)
        if batch.changed:
            everyone = Scheduler.start(self.sums.shape[1])
            return attrs.evolve(everyone, trial=_TRIAL_AFTER_CHANGE, tasks=after.tasks)
        return after._decided() if batch.closes else after

    @property
    def _running(self) -> Mask:
        return np.bincount(self.awake, minlength=self.sums.shape[1]) > 0

    def _credits(self, new: Mask, batch: Batch) -> Array:
        """How much each visit counts toward a trial."""
        credits = np.clip(np.square(batch.labels / _TRIAL_ROWS), _LEAST_CREDIT, 1.0)
        return np.where(new & (self.tasks + np.cumsum(new) > _BURN_IN), credits, 0.0)

    def _decided(self) -> Scheduler:
        size, tasks = self.sums.shape[1], self.tasks
        after = attrs.evolve(self, sums=self.sums * _DECAY ** (tasks - self.judged), judged=tasks)
        if len(self.awake) < size and tasks >= self.next_trial:
            return attrs.evolve(
                after,
                awake=tuple(range(size)),
                sums=after.sums * self._running,
                trial=_LATER_TRIAL,
                least=(1 + _TRIAL_SHARE) * tasks,
            )
        if self.on_trial or len(self.awake) == 1:
            return after
        next_trial = _GROWTH * tasks if len(self.awake) == size else self.next_trial
        return attrs.evolve(after, awake=self._worth_running(), next_trial=next_trial)

    def _worth_running(self) -> tuple[int, ...]:
        """A worth is the mean over tasks or, if that is more, the mean weighted by their losses."""
        worths, tasks, saved, losses = self.sums[:, list(self.awake)]
        weighted = np.divide(saved, losses, out=0 * saved, where=losses > 0)
        worths = np.maximum(worths / tasks, weighted)
        kept = (worths >= _LEAST_WORTH) | (worths.max() >= _GREAT_WORTH)
        return tuple(k for k, stays in zip(self.awake, kept, strict=True) if stays or not k)
