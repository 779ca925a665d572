"""The meta-updater: when the prior is fitted, and how a learner goes on from it."""

from __future__ import annotations

from typing import cast

import attrs
import numpy as np
from attrs.validators import ge

from lltk import (
    Array,
    Context,
    CountGaussian,
    Forecast,
    Gaussian,
    Knowledge,
    MetaUpdater,
    Predictor,
    Representation,
    Step,
    Task,
    WideGaussian,
    state_type,
)
from lltk_prior.low_rank.fitting import INTERCEPT, NOISE, SLOPES, LowRankEstimate, fit_low_rank
from lltk_prior.low_rank.model import LowRankModel, rescaled, scale_of, unscaled
from lltk_prior.low_rank.rows import RotatedRows, RowStack, rotate

_GROWTH = 0.25  # the prior is fitted again when its rows have grown by this share
_MAX_TASKS, _MAX_CELLS, _MIN_TASKS = 4096, 2**25, 32  # limits on the recent tasks that it fits
_MAX_EXPLAINED = 2_048  # columns, for which `explain` spells out the covariance
_STALE = 4  # a learner's own state is given up for a prior from this many times the rows


@state_type("lltk_prior.LowRankState")
@attrs.frozen(eq=False)
class LowRankState:
    """The `recent` tasks, and the `estimate` and `model` fitted once `fitted` of the `rows` came.

    The estimate is in the model's columns, and in multiples of `unit`. The next fit is `due` at so
    many rows. For counts, `dispersion` is the evidence of a `CountGaussian`.
    """

    recent: dict[str, RotatedRows] = attrs.field(factory=dict)
    estimate: LowRankEstimate | None = None
    model: LowRankModel | None = None
    unit: float = 1.0
    rows: int = 0
    fitted: int = 0
    due: float = 0.0
    dispersion: Array | None = None


@state_type("lltk_prior.LowRankMemory")
@attrs.frozen(eq=False)
class LowRankMemory:
    """A task's `rows`, and any `predictor` of its learner, begun under a prior of `fitted` rows."""

    rows: RotatedRows
    predictor: Predictor | None = None
    fitted: int = 0


@attrs.frozen
class LowRankPrior(MetaUpdater):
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
    families = ("real", "binary", "count")
    scales_arrays = True
    needs_offset = True
    example_runs = ({"learner": "oga", "loss": "logistic"},)
    max_rank: int = attrs.field(default=32, validator=ge(0))

    @property
    def reads_ahead(self) -> bool:
        return False

    def init(self, ctx: Context) -> LowRankState:
        counts = ctx.loss.family == "count"
        return LowRankState(dispersion=CountGaussian.isotropic(0).evidence if counts else None)

    def predict(
        self, state: LowRankState, memory: LowRankMemory | None, X: Array, ctx: Context
    ) -> Array:
        return self.forecast(state, memory, X, ctx).scores

    def forecast(
        self, state: LowRankState, memory: LowRankMemory | None, X: Array, ctx: Context
    ) -> Forecast:
        return _TaskBelief(state, memory, ctx).forecast(X)

    def learn(
        self, state: LowRankState, memory: LowRankMemory | None, task: Task, ctx: Context
    ) -> Step:
        visit = _TaskBelief(state, memory, ctx)
        memory, forecast = visit.learn(task.X, task.y)
        recent = {name: rows for name, rows in state.recent.items() if name != task.name}
        recent[task.name] = memory.rows
        rows, dispersion = state.rows + ctx.rows, getattr(visit.belief.likelihood, "evidence", None)
        state = attrs.evolve(state, recent=recent, rows=rows, dispersion=dispersion)
        state = self._refitted(state, ctx) if state.rows >= state.due else state
        return Step(state, memory, forecast.scores, variances=forecast.variances)

    def explain(self, state: LowRankState, memory: LowRankMemory | None, ctx: Context) -> Knowledge:
        visit = _TaskBelief(state, memory, ctx)
        model, scale = visit.model, (visit.model.centre, visit.model.factor)
        means = unscaled(np.column_stack([model.mean, visit.weights()]), *scale)
        own = means[:, 1] if memory else None
        if len(means) > _MAX_EXPLAINED:
            return Knowledge(shared=means[:, 0], own=own)
        variances = (state.estimate or _first_guess(ctx)).variances
        spreads = _spreads(variances, len(model.mean)) * state.unit
        root = unscaled(np.hstack([model.loadings, np.diag(spreads)]), *scale)
        return Knowledge(shared=means[:, 0], covariance=root @ root.T, own=own)

    def _refitted(self, state: LowRankState, ctx: Context) -> LowRankState:
        cells = np.cumsum([rows.X.size for rows in reversed(state.recent.values())])
        count = min(max(int(np.searchsorted(cells, _MAX_CELLS)), _MIN_TASKS), _MAX_TASKS)
        recent = dict(list(state.recent.items())[-count:])
        (centre, factor), (level, unit) = scale_of(ctx), _target_scale(ctx)
        stack = RowStack(list(recent.values()), centre, factor, unit)
        stack.y -= stack.X[:, :, 0].astype(np.float64) * (level / unit)

        start = guess = _first_guess(ctx)
        if state.estimate and state.model:
            old = np.column_stack([state.model.mean, state.model.loadings])
            weights = rescaled(
                unscaled(old, state.model.centre, state.model.factor), centre, factor
            )
            weights[0, 0] -= level
            start = attrs.evolve(state.estimate, weights=weights / unit)
            if max(unit / state.unit, state.unit / unit) > _STALE:
                start = guess
        estimate = fit_low_rank(stack, start, guess, self.max_rank, not ctx.loss.residuals, ctx.rng)
        due = state.rows + _GROWTH * sum(rows.count for rows in recent.values())
        model, rows = _model(estimate, ctx), state.rows
        return LowRankState(recent, estimate, model, unit, rows, rows, due, state.dispersion)


class _TaskBelief:
    """One task's `belief` about the weights of the latest `model`'s features, given its rows."""

    def __init__(self, state: LowRankState, memory: LowRankMemory | None, ctx: Context) -> None:
        self.memory, self.fitted, self.ctx = memory, state.fitted, ctx
        self.model = state.model or _model(_first_guess(ctx), ctx)
        self.sd = self.model.noise**0.5
        self.belief = WideGaussian.isotropic(self.model.width)
        if state.dispersion is not None:
            self.belief.likelihood = CountGaussian(np.zeros(0), np.zeros((0, 0)), state.dispersion)
        if memory:
            Z, offset = self.model(memory.rows.X.astype(np.float64))
            self.belief.run(Z, (memory.rows.y - offset) / self.sd, np.zeros(len(Z)), False)
        learner, belief = ctx.learner.online(), cast(Gaussian, self.belief)
        self.conjugate = learner.conjugate and learner.follow(None, belief, ctx) is belief

    def weights(self) -> Array:
        """The task's expected weights."""
        return self.model.weights(self.belief.mean)

    def observations(self, X: Array, y: Array) -> tuple[Array, Array, Array, Array | float]:
        """The belief's features, labels and offsets, and what to add to its scores."""
        Z, offset = self.model(X)
        if not self.ctx.loss.residuals:
            return Z, y, offset, 0.0
        return Z, (y - offset) / self.sd, np.zeros(len(y)), offset

    def start(self) -> Representation | Predictor:
        """Where a learner that keeps its own state goes on from."""
        memory = self.memory
        if memory and memory.predictor and self.fitted <= _STALE * memory.fitted:
            return memory.predictor
        return attrs.evolve(self.model, mean=self.weights()).pruned()

    def forecast(self, X: Array) -> Forecast:
        if not self.conjugate:
            return self.ctx.forecast(self.start(), X)
        Z, _, offset, shift = self.observations(X, np.zeros(len(X)))
        scores = self.ctx.learner.online().predict(self.belief, Z, offset, self.ctx)
        return self._in_units(scores, self.belief.variances(Z), shift)

    def learn(self, X: Array, y: Array) -> tuple[LowRankMemory, Forecast]:
        ctx, predictor, fitted = self.ctx, None, self.fitted
        Z, labels, offset, shift = self.observations(X, y)
        belief, as_sites = self.belief, not ctx.loss.residuals
        belief.last_pass = None
        if self.conjugate:
            scores = ctx.learner.online().run(belief, Z, labels, offset, ctx)[1]
            variances = (belief.last_pass or belief.run(Z, labels, offset, as_sites)).variances
            forecast = self._in_units(scores, variances, shift)
        else:
            predictor, forecast = ctx.run_forecast(start := self.start(), X, y)
            fitted = self.memory.fitted if self.memory and isinstance(start, Predictor) else fitted
        if as_sites:  # a class or a count is kept as the Gaussian that stands in for it
            means, precisions = (belief.last_pass or belief.run(Z, labels, offset, True)).sites
            scales = np.sqrt(precisions)
            X, y = X * scales[:, None], np.where(np.isnan(y), np.nan, means * scales)
        rotated = rotate(X, y, scale_of(ctx)[1], self.memory.rows if self.memory else None)
        return LowRankMemory(rotated, predictor, fitted), forecast

    def _in_units(self, scores: Array, variances: Array, shift: Array | float) -> Forecast:
        return Forecast(shift + self.sd * scores, self.model.noise * (1 + variances))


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
