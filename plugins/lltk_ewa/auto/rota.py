"""Which of the default candidates run. One that adds nothing to the first one rests.

A candidate's *worth* is the share of the first one's loss that is saved by blending just those two.
After a trial, it rests whenever its mean worth is next to nothing. Where some candidate is worth
much, the first is a poor yardstick, and none rests. All are tried again once the stream has grown a
few times as long, and at once if the loss jumps, or rises for long.
"""

from __future__ import annotations

import math

import attrs
import numpy as np

from lltk import Array, state_type

_LEAST_WORTH, _GREAT_WORTH = 0.002, 0.03
_DECAY = 0.995  # of a worth, with each task
_BURN_IN = 4  # tasks, whose losses say little of later ones
_FIRST_TRIAL, _LATER_TRIAL, _TRIAL_AFTER_RISE = 12, 6, 96  # in tasks
_TRIAL_ROWS = 100  # a shorter task leans more on its prior, and counts as its share, squared
_GROWTH, _TRIAL_SHARE = 4, 0.02  # of the stream between trials, and the least that a trial takes
_SLACK, _MAX_STEP, _THRESHOLD, _JUMP = 0.25, 2.5, 14.0, 4.0  # of Page's test, in deviations


@state_type("lltk_ewa.LossWatch")
@attrs.frozen
class LossWatch:
    """Page's test of the tasks' log-losses against the mean of all, so that a slow rise counts."""

    count: int = 0
    mean: float = 0.0
    squares: float = 0.0
    excess: float = 0.0

    def updated(self, loss: float) -> LossWatch:
        if not loss > 0:
            return self
        count, step, excess = self.count + 1, math.log(loss) - self.mean, 0.0
        if self.count > _BURN_IN and self.squares > 0:
            rise = step / math.sqrt(self.squares / self.count)
            excess = max(self.excess + min(rise, _MAX_STEP) - _SLACK, 0.0)
            excess = math.inf if rise > _JUMP and self.count > _FIRST_TRIAL else excess
        squares = self.squares + step * step * self.count / count
        return LossWatch(count, self.mean + step / count, squares, excess)


@state_type("lltk_ewa.Rota")
@attrs.frozen(eq=False)
class Rota:
    """The candidates that take the next new task.

    Attributes
    ----------
    awake
        Their positions, of which 0 is always the first.
    sums
        Shape (4, candidates). Since each one woke: its worths, its tasks, the loss that it saved,
        and the whole loss.
    trial
        The tasks that must still come before any may rest.
    tasks, next_trial
        The number of tasks so far, and the number at which all wake.
    """

    awake: tuple[int, ...]
    sums: Array
    trial: float = _FIRST_TRIAL
    tasks: int = 0
    next_trial: int = 0
    watch: LossWatch = LossWatch()

    @classmethod
    def start(cls, size: int) -> Rota:
        return cls(tuple(range(size)), np.zeros((4, size)))

    def updated(self, worth: Array, loss: float, rows: int) -> Rota:
        """The rota after a new task's first visit, given each one's `worth` in it."""
        awake, sums, trial, next_trial = self.awake, self.sums, self.trial, self.next_trial
        tasks, size = self.tasks + 1, sums.shape[1]
        if tasks <= _BURN_IN:
            return attrs.evolve(self, tasks=tasks)
        watch = self.watch.updated(loss)
        if len(awake) > 1:
            weight, running = min(rows / _TRIAL_ROWS, 1.0) ** 2, np.zeros(size)
            running[list(awake)] = weight
            terms = np.array([worth, np.ones(size), loss * worth, np.full(size, loss)])
            sums, trial = _DECAY * sums + running * terms, trial - weight
            if trial <= 0:
                awake = _worth_running(awake, sums)
            if len(self.awake) == size:
                next_trial = _GROWTH * tasks
        if watch.excess > _THRESHOLD:
            awake, sums, trial = tuple(range(size)), np.zeros_like(sums), _TRIAL_AFTER_RISE
            watch = LossWatch()
        elif len(awake) < size and tasks >= next_trial:
            sums = sums * np.isin(np.arange(size), awake)
            awake, trial = tuple(range(size)), max(_LATER_TRIAL, _TRIAL_SHARE * tasks)
        return Rota(awake, sums, trial, tasks, next_trial, watch)


def _worth_running(awake: tuple[int, ...], sums: Array) -> tuple[int, ...]:
    """A worth is the mean over tasks or, if that is more, the mean weighted by their losses."""
    worths, tasks, saved, losses = sums[:, list(awake)]
    worths = np.maximum(worths / tasks, np.divide(saved, losses, out=0 * saved, where=losses > 0))
    kept = (worths >= _LEAST_WORTH) | (worths.max() >= _GREAT_WORTH)
    return tuple(k for k, stays in zip(awake, kept, strict=True) if stays or not k)
