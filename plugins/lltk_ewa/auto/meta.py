"""Integrated EWA-LL (Algorithm 5 of Alquier, Mai and Pontil 2017) over lifelong learners."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import attrs
import numpy as np

from lltk import (
    Array,
    Batch,
    Context,
    Forecast,
    Hedge,
    Knowledge,
    LltkError,
    MetaUpdater,
    Step,
    Task,
    build,
    state_type,
)
from lltk_ewa.auto.blending import Blend
from lltk_ewa.auto.candidates import (
    BOOSTED,
    BOOSTED_WEIGHT,
    Choice,
    EnsembleMember,
    applies,
    as_choices,
    keeps_rows,
    names_of,
    usable_defaults,
)
from lltk_ewa.auto.periods import TimedEnsemble, timed_defaults

_BLEND_PRIOR = (
    0.998  # the blend's first weight: a single candidate takes over only if it clearly leads
)
_SHARE_DECAY = 0.9  # the shares that are shown average over about ten visits

Memory = tuple[tuple[Any, ...], Array]
"""Each candidate's memory of a task, and the task's recent losses in the blend."""


@state_type("lltk_ewa.Panel")
@attrs.frozen(eq=False)
class Ensemble:
    """The state of `auto`: its candidates, their states and their weights.

    `hedge` weighs the candidates and their `blend`, which is the last of the `names`. `shares` are
    the candidates' recent parts in the predictions, directly and through the blend.
    """

    candidates: tuple[EnsembleMember, ...]
    names: tuple[str, ...]
    states: tuple[Any, ...]
    hedge: Hedge
    blend: Blend
    shares: Array

    def members(
        self, memory: Memory | None, ctx: Context
    ) -> Iterator[tuple[MetaUpdater, Any, Any, Context]]:
        """Each candidate's meta-updater, state, memory and context."""
        for k, candidate in enumerate(self.candidates):
            yield candidate.meta, self.states[k], memory and memory[0][k], candidate.context(k, ctx)

    def mixed(
        self, memory: Memory | None, advice: Sequence[Array | None], y: Array, ctx: Context
    ) -> tuple[Blend, Array, Array, Array]:
        """The new blend and recent losses, the scores of all the `names`, and the shares."""
        scores = np.empty((len(self.names), len(y)))
        idle = [k for k, member in enumerate(self.candidates) if not applies(member.meta, ctx)]
        for k, given in enumerate(advice):
            own = advice[0] if k in idle else given
            if np.shape(own) != y.shape:  # type: ignore[arg-type]
                raise LltkError(f"The candidate {self.names[k]} returned no score for each row.")
            scores[k] = own
        if not np.isfinite(scores[:-1]).all():
            name = self.names[int(np.argmin(np.isfinite(scores).all(axis=1)))]
            raise LltkError(f"The candidate {name} returned scores that are not finite.")
        recent = memory[1] if memory else None
        blend = self.blend.without(idle) if idle else self.blend
        blend, recent, scores[-1], within = blend.run(recent, scores[:-1], y, ctx.loss.family)
        weights = self.hedge.weights
        return blend, recent, scores, weights[:-1] + weights[-1] * within


@attrs.frozen
class Auto(MetaUpdater):
    """Run several lifelong learners, and weigh them by how well they have done.

    Parameters
    ----------
    candidates
        A list of meta-updaters, or of pairs of one and its own learner. By default they are
        learned priors, learned curves, `alone`, `pooled` and, while the target has never been
        negative, a learned prior on its logarithm. With a time column, they are `dynamic-prior`,
        `seasonal-naive` and `pooled`.
    boosted
        Add boosted trees, which keep a bounded sample of rows.
    """

    families = ("real", "binary", "count")
    scales_arrays = True
    example_runs = ({"meta": "auto:candidates=[alone,[pooled,oga]],boosted=true"},)
    candidates: tuple[Choice, ...] | None = attrs.field(default=None, converter=as_choices)
    boosted: bool = False

    @property
    def retains_rows(self) -> bool:
        return self.boosted or any(map(keeps_rows, self.candidates or ()))

    def check(self, ctx: Context) -> None:
        super().check(ctx)
        for choice, _ in self._choices(ctx):
            EnsembleMember.of(choice, ctx)

    def init(self, ctx: Context) -> Ensemble | TimedEnsemble:
        if ctx.clock:
            return TimedEnsemble.start(self._choices(ctx), ctx)
        choices, weights = zip(*self._choices(ctx), strict=True)
        candidates = tuple(EnsembleMember.of(choice, ctx) for choice in choices)
        states = tuple(c.meta.init(c.context(k, ctx)) for k, c in enumerate(candidates))
        size, prior = len(candidates), np.array(weights) / sum(weights)
        hedge = Hedge.start(size + 1, prior=[*(1 - _BLEND_PRIOR) * prior, _BLEND_PRIOR])
        names = (*names_of(choices), "blend")
        return Ensemble(candidates, names, states, hedge, Blend.start(prior), prior)

    def predict(self, state: Ensemble, memory: Memory | None, X: Array, ctx: Context) -> Array:
        advice = [
            meta.predict(s, m, X, own) if applies(meta, ctx) else None
            for meta, s, m, own in state.members(memory, ctx)
        ]
        _, _, scores, _ = state.mixed(memory, advice, np.full(len(X), np.nan), ctx)
        return state.hedge.weights @ scores

    def learn(self, state: Ensemble, memory: Memory | None, task: Task, ctx: Context) -> Step:
        steps = [
            meta.learn(s, m, task, own) if applies(meta, ctx) else Step(None, None)
            for meta, s, m, own in state.members(memory, ctx)
        ]
        blend, recent, scores, shares = state.mixed(memory, [s.scores for s in steps], task.y, ctx)
        weights = state.hedge.weights
        mixed = weights @ scores
        labelled = slice(None) if ctx.rows == len(task.y) else ~np.isnan(task.y)
        losses = ctx.loss(scores[:, labelled], task.y[labelled]).mean(axis=1)
        facts = {
            "candidates": state.names,
            "weights": weights,
            "shares": shares,
            "losses": losses,
            "mixed_loss": ctx.loss.mean(mixed, task.y),
            "learning_rate": None,
        }
        after = Ensemble(
            state.candidates,
            state.names,
            tuple(step.state for step in steps),
            state.hedge.updated(losses),
            blend,
            shares + _SHARE_DECAY * (state.shares - shares),
        )
        return Step(after, (tuple(step.memory for step in steps), recent), mixed, facts)

    def predict_batch(
        self, state: TimedEnsemble, memories: Sequence[Any], batch: Batch, ctx: Context
    ) -> Forecast:
        return state.forecast(memories, batch, ctx)

    def learn_batch(
        self,
        state: TimedEnsemble,
        memories: Sequence[Any],
        batch: Batch,
        forecast: Forecast,
        ctx: Context,
    ) -> Step:
        return state.learn(memories, batch, forecast, ctx)

    def explain(
        self, state: Ensemble | TimedEnsemble, memory: Memory | None, ctx: Context
    ) -> Knowledge:
        """The effects of the first candidate that has any, and the shares: a task's, if given."""
        if isinstance(state, TimedEnsemble):
            return state.explain(memory, ctx)
        shares = state.shares
        if memory:
            advice = [np.zeros(1)] * len(state.candidates)
            *_, shares = state.mixed(memory, advice, np.full(1, np.nan), ctx)
        each = (meta.explain(s, m, own) for meta, s, m, own in state.members(memory, ctx))
        effects = next((known for known in each if known.shared is not None), Knowledge())
        weights = dict(zip(state.names[:-1], shares.tolist(), strict=True))
        return attrs.evolve(effects, weights=weights)

    def _choices(self, ctx: Context) -> list[tuple[Choice, float]]:
        """The candidates, with their prior weights in the blend."""
        defaults = timed_defaults if ctx.clock else usable_defaults
        listed = [(choice, 1.0) for choice in self.candidates or ()] or defaults(ctx)
        return [*listed, (build("meta", BOOSTED), BOOSTED_WEIGHT)] if self.boosted else listed
