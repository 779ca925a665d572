"""The state that all tasks share, and when its prior is fitted again."""

from __future__ import annotations

import math
from collections.abc import Sequence
from weakref import WeakKeyDictionary

import attrs

from lltk import Array, Context, state_type
from lltk_prior import sharpness
from lltk_prior.estimation import Archive, Estimate, archived, estimate
from lltk_prior.inference import MixedModel, mixed_model
from lltk_prior.posterior import Prior
from lltk_prior.summaries import Summary
from lltk_prior.threads import one_thread
from lltk_prior.variances import ModelSpec, Variances

# Change detection.
_BURN_IN, _MOMENT_WINDOW = 8, 64  # visits before any is judged, and visits that the moments recall
_SLACK, _MAX_STEP, _THRESHOLD = 0.5, 2.5, 8.0  # in standard deviations

# A task with more rows than this, and than twice its rank, counts for less toward a refit.
_SHORT_TASK, _MIN_REFIT_WEIGHT = 24, 0.25

# Σ is fitted to a number of recent tasks.
_RECENT_TASKS, _RECENT_EXPANDED_TASKS = 256, 40  # the second where most columns are added ones
_RECENT_ROWS = 2048  # small tasks are kept until their ranks sum to this
_MAX_CELLS, _MIN_RECENT_TASKS = 2**22, 8  # large ones until their summaries hold this many numbers

# A refit is costly beyond so many columns, or so many numbers in a long task's summary.
_WIDE, _HEAVY = 128, 1500
# The pause between refits is the visits so far over one of these, up to some turnovers of tasks.
_HEAVY_PAUSE, _WIDE_PAUSE, _LATE_PAUSE, _EARLY_PAUSE = 2, 3, 4, 8
_EARLY_VISITS, _MAX_TURNOVERS = 64, 4

# The most steps of a fit, and the relative change at which it stops.
_REFIT_STEPS, _REFIT_TOLERANCE = 8, 0.1
_CAREFUL_STEPS, _WIDE_STEPS = 50, 2

_MIXED_MODELS: WeakKeyDictionary[TaskPopulation, MixedModel] = WeakKeyDictionary()


@state_type("lltk_prior.Watch")
@attrs.frozen
class Cusum:
    """Page's (1954) test for a lasting rise, on the logarithms of the visits' losses.

    `mean` and `variance` standardise them. `excess` is the cumulative sum, which has been above
    zero for the last `run` of the `count` visits.
    """

    count: int = 0
    mean: float = 0.0
    variance: float = 0.0
    excess: float = 0.0
    run: int = 0

    def updated(self, loss: float) -> Cusum:
        if not loss > 0:
            return self
        step, excess = math.log(loss) - self.mean, 0.0
        if self.count >= _BURN_IN and self.variance > 0:
            excess = max(self.excess + min(step / self.variance**0.5, _MAX_STEP) - _SLACK, 0.0)
        share = 1 / min(self.count + 1, _MOMENT_WINDOW)
        mean, variance = self.mean + share * step, (1 - share) * (self.variance + share * step**2)
        return Cusum(self.count + 1, mean, variance, excess, self.run + 1 if excess else 0)


def _refit_weight(summary: Summary) -> float:
    """How much a visit counts toward the next refit. A long task depends little on the prior."""
    return min(max(max(2 * summary.rank, _SHORT_TASK) / summary.count, _MIN_REFIT_WEIGHT), 1.0)


class _RefitSchedule:
    """Spends effort where it lowers the loss. Σ is fitted to at most `capacity` recent tasks.

    A refit takes long if the tasks are `wide`, or `heavy`: long, and large in summary too.
    """

    def __init__(self, model: ModelSpec, summaries: Sequence[Summary]) -> None:
        rank = max(summary.rank for summary in summaries)
        width, linear = model.width - model.spare, model.linear - model.spare
        tasks = _RECENT_TASKS if width < 2 * linear else _RECENT_EXPANDED_TASKS
        wanted, cells = max(tasks, _RECENT_ROWS // rank), rank * width
        long = sum(summary.count for summary in summaries) > 2 * width * len(summaries)
        self.capacity = max(min(wanted, _MAX_CELLS // cells), _MIN_RECENT_TASKS)
        self.wide = width > _WIDE
        self.heavy = long and (self.wide or cells > _HEAVY)

    def pause(self, visits: int) -> int:
        """The total refit weight of the visits that must pass before the next refit."""
        if self.heavy or self.wide:
            return visits // (_HEAVY_PAUSE if self.heavy else _WIDE_PAUSE)
        return visits // (_EARLY_PAUSE if visits < _EARLY_VISITS else _LATE_PAUSE)


@state_type("lltk_prior.Population")
@attrs.frozen(eq=False)
class TaskPopulation:
    """The tasks so far. Σ is fitted to the `recent` ones, and μ to the `archive` as well.

    Each visit shortens the `wait` for the next refit. `watch` detects a change in the stream.
    `dispersion` is the `evidence` of the latest `CountGaussian`, which all tasks share.
    For two classes, `history` tells how sharp the earlier priors were.
    """

    archive: Archive
    recent: dict[str, Summary] = attrs.field(factory=dict)
    prior: Prior | None = None
    variances: Variances | None = None
    tasks: int = 0
    visits: int = 0
    wait: float = 0.0
    watch: Cusum = attrs.field(factory=Cusum)
    dispersion: Array | None = None
    history: sharpness.History = ()

    def updated(self, name: str, summary: Summary, new: bool, loss: float | None) -> TaskPopulation:
        """The population with this summary in place of any that the task had.

        Given the visit's `loss`, it looks for a change, and on finding one drops the tasks before.
        """
        recent = self.recent.copy()
        recent.pop(name, None)
        recent[name] = summary
        watch = self.watch if loss is None else self.watch.updated(loss)
        if watch.excess > _THRESHOLD:  # the later half of the rise surely came after the change
            recent = dict(list(recent.items())[-((watch.run + 1) // 2) :])
            return TaskPopulation(self.archive, recent, tasks=len(recent), visits=len(recent))
        counts = self.tasks + new, self.visits + 1, self.wait - _refit_weight(summary)
        return TaskPopulation(
            self.archive, recent, self.prior, self.variances, *counts, watch, history=self.history
        )

    def mixed_model(self, model: ModelSpec) -> MixedModel:
        """A careful fit to every task so far, for people to read. It is made once."""
        if self not in _MIXED_MODELS:
            summaries = list(self.recent.values())
            steps = _WIDE_STEPS if _RefitSchedule(model, summaries).wide else _CAREFUL_STEPS
            _MIXED_MODELS[self] = mixed_model(model, summaries, self.archive, self.variances, steps)
        return _MIXED_MODELS[self]

    def refitted(self, model: ModelSpec, window: int | None, ctx: Context) -> TaskPopulation:
        """The population with a new prior. Given a `window`, it forgets all older tasks."""
        fresh = sharpness.fresh(self.recent, self.history, self.visits)
        summaries = [summary for _, summary in fresh]
        schedule = _RefitSchedule(model, summaries)
        capacity = window or schedule.capacity
        leaving = max(len(summaries) - capacity, 0)
        recent, archive = dict(fresh[leaving:]), self.archive
        if leaving and self.variances and not window:
            # A sample of heavy tasks is enough to settle μ.
            older = summaries[:leaving][-capacity if schedule.heavy else 0 :]
            with one_thread():
                archive = archived(model, older, archive, self.variances)
            # A task that came back may have been archived twice, and must count once.
            archive = archive.discounted_to(self.tasks - len(recent))
        steps = _WIDE_STEPS if schedule.wide else _REFIT_STEPS
        tolerance = max(len(recent) ** -0.5, _REFIT_TOLERANCE)  # less drowns in sampling error
        kept = len(fresh) / max(self.tasks, 1)
        haste = 1 if schedule.wide else sharpness.haste(self.history, self.visits, kept)
        tolerance /= haste**2

        def fitted(archive: Archive, start: Variances | None, *latest: Summary) -> Estimate:
            with one_thread():
                return estimate(model, latest, archive, start, steps, tolerance)

        # Until a window drops a task, its fit is that of a prior without one.
        key = "prior", model.covariance, model.task_noise, steps, tolerance
        fit = ctx.once(key, fitted, archive, self.variances, *summaries[leaving:])
        longest = (window or _MAX_TURNOVERS * capacity) * _refit_weight(summaries[-1])
        counts = self.tasks, self.visits, min(schedule.pause(self.visits) // haste, longest)
        history = self.history
        if model.binary:
            history = sharpness.recorded(history, self.visits, sharpness.sharpness(fit, model))
        return TaskPopulation(
            archive, recent, fit.prior, fit.variances, *counts, self.watch, history=history
        )
