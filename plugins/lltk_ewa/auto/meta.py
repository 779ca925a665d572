"""Integrated EWA-LL (Algorithm 5 of Alquier, Mai and Pontil 2017) over lifelong learners."""

from __future__ import annotations

from collections.abc import Sequence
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
    MetaUpdater,
    Step,
    Task,
    build,
)
from lltk_ewa.auto.blending import Blend
from lltk_ewa.auto.candidates import (
    BOOSTED,
    BOOSTED_WEIGHT,
    Choice,
    EnsembleMember,
    as_choices,
    keeps_rows,
    names_of,
    usable_defaults,
)
from lltk_ewa.auto.ensemble import Ensemble, Memory
from lltk_ewa.auto.periods import TimedEnsemble, timed_defaults
from lltk_ewa.auto.rota import Rota

_BLEND_PRIOR = 0.998  # the blend's first weight: one candidate takes over only if it clearly leads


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
        # On counts a few rare, large labels decide which candidate is best, so no trial can tell.
        rests = not (self.candidates or self.boosted or ctx.loss.family == "count")
        rota = Rota.start(size) if rests else None
        return Ensemble(candidates, names, states, hedge, Blend.start(prior), prior, rota)

    def predict(self, state: Ensemble, memory: Memory | None, X: Array, ctx: Context) -> Array:
        return state.predict(memory, X, ctx)

    def forecast(self, state: Ensemble, memory: Memory | None, X: Array, ctx: Context) -> Forecast:
        """The mixed scores, with the variances of the first candidate, which never rests."""
        _, meta, known, own = next(state.members([0], memory, ctx))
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
        shares, awake = state.shares, state.awake(memory, ctx)
        members = list(state.members(awake, memory, ctx))
        if memory:
            advice = {k: np.zeros(1) for k, *_ in members}
            *_, shares = state.mixed(awake, memory, advice, np.full(1, np.nan), ctx)
        each = (meta.explain(*known, own) for _, meta, known, own in members)
        effects = next((known for known in each if known.shared is not None), Knowledge())
        weights = dict(zip(state.names[:-1], shares.tolist(), strict=True))
        return attrs.evolve(effects, weights=weights)

    def _choices(self, ctx: Context) -> list[tuple[Choice, float]]:
        """The candidates, with their prior weights in the blend."""
        defaults = timed_defaults if ctx.clock else usable_defaults
        listed = [(choice, 1.0) for choice in self.candidates or ()] or defaults(ctx)
        return [*listed, (build("meta", BOOSTED), BOOSTED_WEIGHT)] if self.boosted else listed
