"""Integrated EWA-LL (Algorithm 5 of Alquier, Mai and Pontil 2017) over lifelong learners."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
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
from lltk_ewa.auto.blending import Blend, Blended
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
from lltk_ewa.auto.proportional import Proportional
from lltk_ewa.auto.rota import Rota
from lltk_ewa.auto.small_tasks import drawn_in

_BLEND_PRIOR = (
    0.998  # the blend's first weight: a single candidate takes over only if it clearly leads
)
_SHARE_DECAY = 0.9  # the shares that are shown average over about ten visits
_FEW_ROWS = 8  # a task that comes back after no more is given to every candidate

Memory = tuple[Any, ...]
"""Each candidate's memory of a task, its recent losses in the blend, and perhaps who took it."""


@state_type("lltk_ewa.Panel")
@attrs.frozen(eq=False)
class Ensemble:
    """The state of `auto`: its candidates, their states and their weights.

    `hedge` weighs the candidates and their `blend`, which is the last of the `names`. `shares` are
    the candidates' recent parts in the predictions, directly and through the blend. Without a
    `rota`, no candidate rests. The first one answers for any that does not run.
    """

    candidates: tuple[EnsembleMember, ...]
    names: tuple[str, ...]
    states: tuple[Any, ...]
    hedge: Hedge
    blend: Blend
    shares: Array
    rota: Rota | None = None

    def members(
        self, memory: Memory | None, ctx: Context, *, learning: bool = False
    ) -> Iterator[tuple[int, MetaUpdater, tuple[Any, Any], Context]]:
        """The position, meta-updater, state and memory, and context of each candidate that runs.

        A task keeps the candidates that it began with, since no others know its rows.
        """
        running: Sequence[int] = range(len(self.candidates))
        if self.rota and memory is None:
            running = self.rota.awake
        elif memory and len(memory) > 2 and not (learning and memory[1][-1] <= _FEW_ROWS):
            running = memory[2]
        for k in running:
            candidate = self.candidates[k]
            if applies(candidate.meta, ctx):
                known = self.states[k], memory and memory[0][k]
                yield k, candidate.meta, known, candidate.context(k, ctx)

    def mixed(
        self, memory: Memory | None, advice: Mapping[int, Array | None], y: Array, ctx: Context
    ) -> tuple[Blended, Array, Array]:
        """The blend of the `advice` by position, the scores of all the `names`, and the shares."""
        scores = np.empty((len(self.names), len(y)))
        absent = [k for k in range(len(self.candidates)) if k not in advice]
        for k, own in advice.items():
            if np.shape(own) != y.shape:  # type: ignore[arg-type]
                raise LltkError(f"The candidate {self.names[k]} returned no score for each row.")
            scores[k] = own
        scores[absent] = scores[0]
        if not np.isfinite(scores[:-1]).all():
            name = self.names[int(np.argmin(np.isfinite(scores).all(axis=1)))]
            raise LltkError(f"The candidate {name} returned scores that are not finite.")
        blend, recent = self.blend, memory and memory[1]
        guide = next((k for k in advice if isinstance(self.candidates[k].meta, Proportional)), None)
        if guide is not None:
            errors, saved = drawn_in(blend.errors, scores[:-1], guide, y, memory is not None, ctx)
            blend = attrs.evolve(blend, errors=errors) if errors is not blend.errors else blend
        blended = blend.run(recent, scores[:-1], y, ctx.loss.family, absent)
        if guide is not None:
            blended.worth[guide] += saved
        scores[-1], weights = blended.scores, self.hedge.weights
        shares = weights[:-1] + weights[-1] * blended.weights
        if absent:
            shares[0] += shares[absent].sum()
            shares[absent] = 0.0
        return blended, scores, shares

    def learn(self, memory: Memory | None, task: Task, ctx: Context) -> Step:
        """Run the candidates on a visit, mix their scores, and weigh them again."""
        size, y, weights = len(self.candidates), task.y, self.hedge.weights
        states, memories, steps = list(self.states), [None] * size, {}
        for k, meta, known, own in self.members(memory, ctx, learning=True):
            steps[k] = step = meta.learn(*known, task, own)
            states[k], memories[k] = step.state, step.memory
        if self.rota and len(steps) == 1:  # all scores are the first one's, so no weight moves
            assert steps[0].scores is not None
            mixed, hedge, worth, shares = steps[0].scores, self.hedge, None, np.zeros(size)
            blend, recent = self.blend.skipped(memory and memory[1], y, ctx.rows)
            loss, shares[0] = ctx.loss.mean(mixed, y), 1.0
            losses = np.full(size + 1, loss)
        else:
            advice = {k: step.scores for k, step in steps.items()}
            (blend, recent, *_, worth), scores, shares = self.mixed(memory, advice, y, ctx)
            labelled = slice(None) if ctx.rows == len(y) else ~np.isnan(y)
            mixed, losses = (
                weights @ scores,
                ctx.loss(scores[:, labelled], y[labelled]).mean(axis=1),
            )
            loss, hedge = ctx.loss.mean(mixed, y), self.hedge.updated(losses)
        facts = {
            "candidates": self.names,
            "weights": weights,
            "shares": shares,
            "losses": losses,
            "mixed_loss": loss,
            "learning_rate": None,
        }
        rota = self.rota.updated(worth, loss, ctx.rows) if self.rota and not memory else self.rota
        shown = shares + _SHARE_DECAY * (self.shares - shares)
        after = Ensemble(self.candidates, self.names, tuple(states), hedge, blend, shown, rota)
        memory = tuple(memories), recent, tuple(steps)
        return Step(after, memory, mixed, facts, variances=steps[0].variances)


@attrs.frozen
class Auto(MetaUpdater):
    """Run several lifelong learners, and weigh them by how well they have done.

    Parameters
    ----------
    candidates
        A list of meta-updaters, or of pairs of one and its own learner. By default they are
        learned priors, learned curves, `alone`, `pooled` and, while the target has never been
        negative, a learned prior on its logarithm. With a time column, they are `dynamic-prior`,
        `seasonal-naive` and `pooled`. Default ones that add nothing rest; listed ones never do.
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

    @property
    def reads_ahead(self) -> bool:
        listed = self.candidates or ()
        return any((c[0] if isinstance(c, tuple) else c).reads_ahead for c in listed)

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
        rota = None if self.candidates or self.boosted else Rota.start(size)
        return Ensemble(candidates, names, states, hedge, Blend.start(prior), prior, rota)

    def predict(self, state: Ensemble, memory: Memory | None, X: Array, ctx: Context) -> Array:
        members = state.members(memory, ctx)
        advice = {k: meta.predict(*known, X, own) for k, meta, known, own in members}
        if state.rota and len(advice) == 1:
            return advice[0]
        return state.hedge.weights @ state.mixed(memory, advice, np.full(len(X), np.nan), ctx)[1]

    def forecast(self, state: Ensemble, memory: Memory | None, X: Array, ctx: Context) -> Forecast:
        """The mixed scores, with the variances of the first candidate, which never rests."""
        _, meta, known, own = next(state.members(memory, ctx))
        return Forecast(
            self.predict(state, memory, X, ctx), meta.forecast(*known, X, own).variances
        )

    def learn(self, state: Ensemble, memory: Memory | None, task: Task, ctx: Context) -> Step:
        return state.learn(memory, task, ctx)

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
        shares, members = state.shares, list(state.members(memory, ctx))
        if memory:
            advice = {k: np.zeros(1) for k, *_ in members}
            *_, shares = state.mixed(memory, advice, np.full(1, np.nan), ctx)
        each = (meta.explain(*known, own) for _, meta, known, own in members)
        effects = next((known for known in each if known.shared is not None), Knowledge())
        weights = dict(zip(state.names[:-1], shares.tolist(), strict=True))
        return attrs.evolve(effects, weights=weights)

    def _choices(self, ctx: Context) -> list[tuple[Choice, float]]:
        """The candidates, with their prior weights in the blend."""
        defaults = timed_defaults if ctx.clock else usable_defaults
        listed = [(choice, 1.0) for choice in self.candidates or ()] or defaults(ctx)
        return [*listed, (build("meta", BOOSTED), BOOSTED_WEIGHT)] if self.boosted else listed
