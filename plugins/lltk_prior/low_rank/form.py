"""`low-rank-prior`: the form of the prior whose time and memory are linear in the columns."""

from __future__ import annotations

from collections.abc import Sequence

import attrs
import numpy as np
from attrs.validators import ge

from lltk import Array, Batch, Context, Forecast, Knowledge, state_type
from lltk.numerics import Likelihood, WideGaussian
from lltk_prior.handover import Posterior
from lltk_prior.low_rank.fitting import INTERCEPT, NOISE, SLOPES, LowRankEstimate, fit_low_rank
from lltk_prior.low_rank.model import LowRankModel, rescaled, scale_of, unscaled
from lltk_prior.low_rank.rows import RotatedRows, RowStack, rotate
from lltk_prior.meta import Form, HierarchicalPrior, Passed, Population, TaskMemory

_WAIT = 5  # the wait between fits is the recent tasks over this
_MAX_TASKS, _MAX_CELLS, _MIN_TASKS = 4096, 2**25, 32  # limits on the recent tasks that it fits
_MAX_EXPLAINED = 2_048  # columns, for which `explain` spells out the covariance
_STALE = 4  # a fit starts afresh once the labels' spread has changed by this factor


@state_type("lltk_prior.LowRankFit")
@attrs.frozen(eq=False)
class LowRankFit:
    """The latest `estimate`. It is in the prior's columns, and in multiples of `unit`."""

    estimate: LowRankEstimate
    unit: float


@attrs.frozen
class LowRank(Form):
    """w = μ + Lv + ε, with at most `max_rank` columns in L. A summary is a task's `RotatedRows`."""

    max_rank: int

    def run(
        self, state: Population, memories: Sequence[TaskMemory | None], batch: Batch, ctx: Context
    ) -> Passed:
        model, likelihood = state.prior or _model(_first_guess(ctx), ctx), state.likelihood
        numbers, sd, summaries = ctx.loss.residuals, model.noise**0.5, []
        scores, variances = np.empty((2, len(batch.y)))
        for memory, rows in zip(memories, batch.slices(), strict=True):
            X, y, weight, given = (
                a[rows] for a in (batch.X, batch.y, batch.weights, batch.offsets)
            )
            summary, (Z, mean) = memory.summary if memory else None, model(X)
            belief, offset = _belief(model, summary, likelihood), (mean + given) / sd
            if not batch.labelled[rows].any():
                scores[rows], variances[rows] = (
                    belief.predict(Z, offset, not numbers),
                    belief.variances(Z),
                )
                continue
            passed = belief.run(Z, y / sd, offset, not numbers, weight)
            scores[rows], variances[rows], likelihood = (
                passed.scores,
                passed.variances,
                passed.likelihood,
            )
            # A class or a count is kept as the Gaussian that stands in for it.
            scales, y = np.sqrt(passed.precisions), y - given if numbers else passed.sites + mean
            summaries.append(rotate(X * scales[:, None], y * scales, scale_of(ctx)[1], summary))
        forecast = Forecast(sd * scores, model.noise * (1 + variances))
        return Passed(forecast, summaries, [model] * len(memories), likelihood)

    def posterior(
        self, state: Population, prior: LowRankModel, summary: RotatedRows | None, ctx: Context
    ) -> Posterior:
        weights = prior.weights(_belief(prior, summary, state.likelihood).mean)
        mean = unscaled(weights[:, None], prior.centre, prior.factor)[:, 0]
        return Posterior(
            mean, attrs.evolve(prior, mean=weights).pruned(), summary.count if summary else 0
        )

    def progress(self, summaries: Sequence[RotatedRows], batch: Batch) -> Array:
        return np.ones(len(summaries))

    def refitted(self, state: Population, changed: int, ctx: Context) -> Population:
        cells = np.cumsum([rows.X.size for rows in reversed(state.recent.values())])
        count = min(max(int(np.searchsorted(cells, _MAX_CELLS)), _MIN_TASKS), _MAX_TASKS)
        recent = dict(list(state.recent.items())[-count:])
        (centre, factor), (level, unit) = scale_of(ctx), _target_scale(ctx)
        stack = RowStack(list(recent.values()), centre, factor, unit)
        stack.y -= stack.X[:, :, 0].astype(np.float64) * (level / unit)
        start = guess = _first_guess(ctx)
        if (old := state.prior) and max(unit / state.fit.unit, state.fit.unit / unit) <= _STALE:
            weights = np.column_stack([old.mean, old.loadings])
            weights = rescaled(unscaled(weights, old.centre, old.factor), centre, factor)
            weights[0, 0] -= level
            start = attrs.evolve(state.fit.estimate, weights=weights / unit)
        estimate = fit_low_rank(stack, start, guess, self.max_rank, not ctx.loss.residuals, ctx.rng)
        prior, fit = _model(estimate, ctx), LowRankFit(estimate, unit)
        return attrs.evolve(state, prior=prior, fit=fit, recent=recent, wait=len(recent) / _WAIT)

    def explain(self, state: Population, memory: TaskMemory | None, ctx: Context) -> Knowledge:
        model, fit = state.prior or _model(_first_guess(ctx), ctx), state.fit
        shared = unscaled(model.mean[:, None], model.centre, model.factor)[:, 0]
        own = self.posterior(state, model, memory.summary, ctx).mean if memory else None
        if len(shared) > _MAX_EXPLAINED:
            return Knowledge(shared=shared, own=own)
        estimate, unit = (fit.estimate, fit.unit) if fit else (_first_guess(ctx), 1.0)
        spreads = _spreads(estimate.variances, len(shared)) * unit
        root = unscaled(np.hstack([model.loadings, np.diag(spreads)]), model.centre, model.factor)
        return Knowledge(shared=shared, covariance=root @ root.T, own=own)


@attrs.frozen
class LowRankPrior(HierarchicalPrior):
    """Learn the few directions in which tasks with wide rows differ, and start each from them.

    A task's weights are μ + Lv + ε. L is the dictionary of Alquier, Mai and Pontil (2017), fitted
    by empirical Bayes with μ, its rank and the variance of ε. Time and memory are linear in the
    number of columns.

    Parameters
    ----------
    max_rank
        The most columns that L may have.
    """

    name = "low-rank-prior"

    max_rank: int = attrs.field(default=32, validator=ge(0))

    @property
    def _form(self) -> LowRank:
        return LowRank(self.max_rank)


def _belief(model: LowRankModel, rows: RotatedRows | None, likelihood: Likelihood) -> WideGaussian:
    """The posterior of the weights of the model's features, given a task's rows."""
    belief = WideGaussian.isotropic(model.width, likelihood=likelihood)
    if rows:
        Z, offset = model(rows.X.astype(np.float64))
        belief.run(Z, (rows.y - offset) / model.noise**0.5, np.zeros(len(Z)), classes=False)
    return belief


def _first_guess(ctx: Context) -> LowRankEstimate:
    slopes = max(int(ctx.in_use.sum()) - 1, 1)
    return LowRankEstimate.first_guess(len(ctx.columns), slopes, ctx.loss)


def _target_scale(ctx: Context) -> tuple[float, float]:
    return ctx.scale.offset or 0.0, ctx.unit or 1.0


def _spreads(variances: Array, d: int) -> Array:
    spreads: Array = np.sqrt(np.append(variances[INTERCEPT], np.full(d - 1, variances[SLOPES])))
    return spreads


def _model(estimate: LowRankEstimate, ctx: Context) -> LowRankModel:
    """A new task's prior, in the target's own units."""
    level, unit = _target_scale(ctx)
    mean, loadings = estimate.weights[:, 0] * unit, estimate.weights[:, 1:] * unit
    mean[0] += level
    spreads = _spreads(estimate.variances + estimate.doubts, len(mean)) * unit
    noise = float(estimate.variances[NOISE]) * unit**2
    return LowRankModel(*scale_of(ctx), mean, loadings, spreads, noise)
