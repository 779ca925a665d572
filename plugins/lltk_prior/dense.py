"""The dense form of the prior, w ~ N(μ, Σ), and when it is fitted again."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from typing import Literal
from weakref import WeakKeyDictionary

import attrs
import numpy as np

from lltk import Array, Batch, Context, Forecast, Gaussian, Knowledge, TaskLevel, state_type
from lltk.numerics import COUNT, NORMAL, RANK, Likelihood, Summary, SummaryRows, summarise
from lltk_prior import sharpness
from lltk_prior.estimation import Archive, archived, estimate
from lltk_prior.handover import Posterior
from lltk_prior.inference import MixedModel, mixed_model
from lltk_prior.meta import Form, Passed, Population, TaskMemory
from lltk_prior.priors import Prior, TaskBeliefs, Whitened, filtered
from lltk_prior.variances import ModelSpec, Variances

_DECISIVE = 3.0  # the log-odds by which a task's rows must prefer its old prior to keep it
_MOST_CACHED = 48  # columns, of a task whose posterior is kept for serving
_NARROW = 32  # with more columns, a short task does not keep a prior that outweighs its rows

# A task with more rows than this, and than twice its columns, counts for less toward a fit.
_SHORT_TASK, _LEAST_PROGRESS = 24, 0.25

# Σ is fitted to a number of recent tasks.
_RECENT_TASKS, _RECENT_EXPANDED_TASKS = 256, 40  # the second where most columns are added ones
_RECENT_ROWS = 2048  # small tasks are kept until their ranks sum to this
_MAX_CELLS, _MIN_RECENT_TASKS = 2**22, 8  # large ones until their summaries hold this many numbers

# A fit is costly beyond so many columns, or so many numbers in a long task's summary. The wait
# between fits is the visits so far over one of these, up to some turnovers of the recent tasks.
_WIDE, _HEAVY = 128, 1500
_HEAVY_WAIT, _WIDE_WAIT, _USUAL_WAIT, _MAX_TURNOVERS = 2, 3, 8, 4

# The most steps of a fit, and the relative change at which it stops.
_STEPS, _CAREFUL_STEPS, _WIDE_STEPS, _TOLERANCE = 8, 50, 2, 0.1

_MIXED_MODELS: WeakKeyDictionary[Population, MixedModel] = WeakKeyDictionary()


@state_type("lltk_prior.DenseFit")
@attrs.frozen(eq=False)
class DenseFit:
    """The `archive` of older tasks, which counts toward μ, and the `variances` to go on from.

    For two classes, `history` tells how sharp the earlier priors were.
    """

    archive: Archive
    variances: Variances | None = None
    history: sharpness.History = ()


class _Effort:
    """What a fit may spend. It takes long if the tasks are `wide`, or `heavy`: long and large."""

    def __init__(self, model: ModelSpec, summaries: Sequence[Summary]) -> None:
        rank = int(max(summary[RANK] for summary in summaries))
        width, linear = model.width - model.spare, model.linear - model.spare
        tasks = _RECENT_TASKS if width < 2 * linear else _RECENT_EXPANDED_TASKS
        wanted, cells = max(tasks, _RECENT_ROWS // max(rank, 1)), max(rank, 1) * width
        long = sum(summary[COUNT] for summary in summaries) > 2 * width * len(summaries)
        self.capacity = max(min(wanted, _MAX_CELLS // cells), _MIN_RECENT_TASKS)
        self.wide = width > _WIDE
        self.heavy = long and (self.wide or cells > _HEAVY)
        self.wait = _HEAVY_WAIT if self.heavy else _WIDE_WAIT if self.wide else _USUAL_WAIT


@attrs.frozen
class Dense(Form):
    """A full mean and covariance. The options are those of `LearnedPrior`."""

    covariance: Literal["shrunk", "full", "diagonal", "intercept"]
    task_noise: bool
    window: int | None

    def run(
        self, state: Population, memories: Sequence[TaskMemory | None], batch: Batch, ctx: Context
    ) -> Passed:
        summaries = [memory.summary if memory else None for memory in memories]
        learns = batch.has_labels
        if not learns and len(memories) == 1 and memories[0] and batch.X.shape[1] <= _MOST_CACHED:
            served = _served(
                memories[0], state.prior or self._priors(state, [None], ctx)[0], state.likelihood
            )
            return Passed(served.forecast(batch), summaries, [served.prior], state.likelihood)
        priors = self._priors(state, memories, ctx)
        passed, noises = filtered(priors, summaries, batch, state.likelihood, sweep=learns)
        if learns:
            sites = None if state.likelihood.kind == NORMAL else (passed.sites, passed.precisions)
            summaries = summarise(summaries, batch, sites)  # type: ignore[assignment]
        forecast = Forecast(passed.scores, noises + passed.variances)
        return Passed(forecast, summaries, priors, passed.likelihood)

    def _priors(
        self, state: Population, memories: Sequence[TaskMemory | None], ctx: Context
    ) -> list[Prior]:
        latest = state.prior or _first_prior(self._model(state, ctx), ctx)
        return _chosen(memories, latest, state.likelihood)

    def keeps_prior(self, summary: Summary, width: int) -> bool:
        return width <= _NARROW or width <= 2 * summary[COUNT]

    def posterior(
        self, state: Population, prior: Prior, summary: Summary | None, ctx: Context
    ) -> Posterior:
        features, unit = prior.representation, prior.noise**0.5
        belief = Gaussian.isotropic(len(prior.mean), likelihood=state.likelihood)
        rows = SummaryRows.of([summary], len(prior.mean))
        Z, offset = features(rows.X)
        belief.run(Z, (rows.y - offset) / unit, np.zeros(len(Z)), classes=False)
        mean = prior.mean + prior.root @ belief.mean
        afresh, count = Whitened(mean, features.root @ belief.root), float(rows.counts[0])
        return Posterior(
            mean, afresh, count, belief, features, unit if ctx.loss.residuals else None
        )

    def progress(self, summaries: Sequence[Summary], batch: Batch) -> Array:
        """A long task depends little on the prior."""
        counts, ranks = (np.array([own[k] for own in summaries]) for k in (COUNT, RANK))
        progress: Array = np.clip(np.maximum(2 * ranks, _SHORT_TASK) / counts, _LEAST_PROGRESS, 1.0)
        return progress

    def refitted(self, state: Population, changed: int, ctx: Context) -> Population:
        """Given a `window`, it forgets all older tasks, and all those from before a change."""
        model, window = self._model(state, ctx), self.window
        old: DenseFit = state.fit or DenseFit(Archive.empty(model.width))
        if window and changed:
            recent = dict(list(state.recent.items())[-changed:])
            state = attrs.evolve(state, recent=recent, tasks=len(recent), visits=len(recent))
            old = DenseFit(old.archive)
        fresh = sharpness.fresh(state.recent, old.history, state.visits)
        summaries = [summary for _, summary in fresh]
        effort = _Effort(model, summaries[-_RECENT_TASKS:])
        capacity, archive = window or effort.capacity, old.archive
        leaving = max(len(summaries) - capacity, 0)
        recent = dict(fresh[leaving:])
        tolerance = max(len(recent) ** -0.5, _TOLERANCE)  # less drowns in sampling error
        if not effort.wide and sharpness.is_rising(
            old.history, state.visits, len(fresh) / state.tasks
        ):
            tolerance, effort.wait = tolerance / 4, 2 * effort.wait
        if leaving and old.variances and not window:
            # A sample of heavy tasks is enough to settle μ.
            older = summaries[:leaving][-capacity if effort.heavy else 0 :]
            archive = archived(model, older, archive, old.variances)
            # A task that came back may have been archived twice, and must count once.
            archive = archive.discounted_to(state.tasks - len(recent))
        steps = _WIDE_STEPS if effort.wide else _STEPS
        found = estimate(model, summaries[leaving:], archive, old.variances, steps, tolerance)
        history = old.history
        if model.binary:
            history = sharpness.recorded(history, state.visits, sharpness.sharpness(found, model))
        wait = min(
            state.visits // effort.wait, (window or _MAX_TURNOVERS * capacity) * _LEAST_PROGRESS
        )
        fit = DenseFit(archive, found.variances, history)
        return attrs.evolve(state, prior=found.prior, fit=fit, recent=recent, wait=float(wait))

    def explain(self, state: Population, memory: TaskMemory | None, ctx: Context) -> Knowledge:
        """A careful fit to every task so far, for people to read. It is made once."""
        if not state.recent:
            return Knowledge()
        if state not in _MIXED_MODELS:
            model, summaries = self._model(state, ctx), list(state.recent.values())
            fit: DenseFit = state.fit or DenseFit(Archive.empty(model.width))
            steps = _WIDE_STEPS if _Effort(model, summaries).wide else _CAREFUL_STEPS
            _MIXED_MODELS[state] = mixed_model(model, summaries, fit.archive, fit.variances, steps)
        found = _MIXED_MODELS[state]
        return found.of_task(memory.summary) if memory else found.known

    def level(self, state: Population, summary: Summary) -> TaskLevel | None:
        means = SummaryRows.of([summary], len(state.prior.mean)).X[:1]
        if not means[:, 0].any():
            return None
        row = Batch.of_visit("", means / means[0, 0], np.full(1, np.nan))
        own, typical = (
            filtered([state.prior], [rows], row, Likelihood(NORMAL))[0] for rows in (summary, None)
        )
        error = float(np.sqrt(own.variances[0]))
        return TaskLevel(float(own.scores[0] - typical.scores[0]), error, float(typical.scores[0]))

    def _model(self, state: Population, ctx: Context) -> ModelSpec:
        return ModelSpec(
            width=len(ctx.columns) + state.expansion.added,
            linear=len(ctx.columns),
            spare=int((~ctx.in_use).sum()),
            centre=ctx.scale.centre,
            factor=ctx.scale.factor,
            covariance=self.covariance,
            classes=not ctx.loss.residuals,
            binary=ctx.loss.classes,
            task_noise=self.task_noise,
        )


def _first_prior(model: ModelSpec, ctx: Context) -> Prior:
    """The prior before any task: the first guess, on the engine's standardised columns."""
    d, added = model.linear, model.width - model.linear
    guess = model.first_guess(np.append(ctx.in_use, np.ones(added, bool)))
    scaling, mean = np.eye(model.width), np.zeros(model.width)
    scaling[:d, :d] = np.diag(model.factor)
    scaling[0, :d] -= model.centre * model.factor
    mean[0] = ctx.scale.offset or 0.0
    noise = 1.0 if model.classes else guess.noise * (ctx.unit or 1.0) ** 2
    covariance = scaling @ (guess.between + np.diag(guess.shared)) @ scaling.T
    return Prior(mean, covariance * (noise / guess.noise), noise)


def _chosen(
    memories: Sequence[TaskMemory | None], latest: Prior, likelihood: Likelihood
) -> list[Prior]:
    """Each task takes the latest prior, unless its rows clearly prefer the one that it had."""
    priors = [latest] * len(memories)
    moved = {k: own for k, own in enumerate(memories) if own and own.prior not in (None, latest)}
    if moved:
        summaries, none = [own.summary for own in moved.values()], _no_rows(len(moved), latest)
        old, new = (
            filtered(each, summaries, none, likelihood)[0].evidence
            for each in ([own.prior for own in moved.values()], priors[: len(moved)])
        )
        for (k, own), stays in zip(moved.items(), (old > new + _DECISIVE).tolist(), strict=True):
            priors[k] = own.prior if stays else latest
    return priors


@lru_cache(maxsize=4096)
def _served(memory: TaskMemory, latest: Prior, likelihood: Likelihood) -> TaskBeliefs:
    """A server is asked about the same tasks again and again, so the recent ones are kept."""
    (prior,) = _chosen([memory], latest, likelihood)
    return TaskBeliefs.of(prior, memory.summary, _no_rows(1, latest), likelihood)


def _no_rows(visits: int, prior: Prior) -> Batch:
    return Batch.of_visit("", np.zeros((0, len(prior.mean))), np.zeros(0)).of_no_rows(visits)
