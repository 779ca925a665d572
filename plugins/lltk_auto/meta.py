"""Integrated EWA-LL (Algorithm 5 of Alquier, Mai and Pontil 2017) over lifelong learners."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from typing import Any

import attrs
import numpy as np

from lltk import Batch, BatchMetaUpdater, Context, Forecast, Hedge, Knowledge, Step, build
from lltk.numerics import joined
from lltk_auto.blending import Blend
from lltk_auto.candidates import Candidate, Choice, as_choices, keeps_rows, meta_of, names_of
from lltk_auto.defaults import BOOSTED, BOOSTED_WEIGHT, defaults
from lltk_auto.ensemble import Ensemble, Memory, MixedForecast
from lltk_auto.scheduler import Scheduler

_BLEND_PRIOR = 0.998  # the blend's first weight: one candidate takes over only if it clearly leads
_NOTABLE = 0.25  # the share from which a candidate that is not linear is explained


@attrs.frozen
class Auto(BatchMetaUpdater):
    """Run several lifelong learners, and weigh them by how well they have done.

    Parameters
    ----------
    candidates
        A list of meta-updaters, or of pairs of one and its own learner. By default they are
        learned priors, learned curves, `alone`, `pooled` and, while the target has never been
        negative, a learned prior on its logarithm. With a time column, they are `dynamic-prior`,
        `seasonal-naive` and `pooled`. Default ones that add nothing rest; listed ones never do.
    boosted
        Add `boosted-prior`, which gives the shared trees to any learner.
    """

    families = ("real", "binary", "count")
    scales_arrays = borrows = True
    example_runs = ({"meta": "auto:candidates=[alone,[pooled,oga]],boosted=true"},)
    candidates: tuple[Choice, ...] | None = attrs.field(default=None, converter=as_choices)
    boosted: bool = False

    @property
    def retains_rows(self) -> bool:
        return any(map(keeps_rows, self.candidates or ()))

    @property
    def spans_periods(self) -> bool:
        return all(meta_of(choice).spans_periods for choice in self.candidates or ())

    def check(self, ctx: Context) -> None:
        super().check(ctx)
        for choice, _ in self._choices(ctx):
            Candidate.of(choice, ctx)

    def init(self, ctx: Context) -> Ensemble:
        choices, weights = zip(*self._choices(ctx), strict=True)
        first, *others = (Candidate.of(choice, ctx) for choice in choices)
        candidates = first, *(candidate.as_follower() for candidate in others)
        size, prior = len(candidates), np.array(weights) / sum(weights)
        # On counts a few rare, large labels decide which candidate is best, so no trial can tell.
        rests = not (self.candidates or self.boosted or ctx.clock or ctx.loss.family == "count")
        return Ensemble(
            candidates=candidates,
            names=(*names_of(choices), "blend"),
            states=tuple(c.meta.init(c.context(k, ctx)) for k, c in enumerate(candidates)),
            hedge=Hedge.start(size + 1, prior=[*(1 - _BLEND_PRIOR) * prior, _BLEND_PRIOR]),
            blend=Blend.start(prior),
            scheduler=Scheduler.start(sum(not c.rests_itself for c in candidates))
            if rests
            else None,
            recent=np.zeros((0, size + 2)) if ctx.clock else None,
        )

    def predict_batch(
        self, state: Ensemble, memories: Sequence[Memory | None], batch: Batch, ctx: Context
    ) -> Forecast:
        return state.predict(memories, batch, ctx)

    def learn_batch(
        self,
        state: Ensemble,
        memories: Sequence[Memory | None],
        batch: Batch,
        forecast: Forecast | None,
        ctx: Context,
    ) -> Step:
        assert forecast is None or isinstance(forecast, MixedForecast)
        new = (memory is None for memory in memories)
        end = state.scheduler.trial_end(np.fromiter(new, bool), batch) if state.scheduler else None
        if end is None:
            return state.learn(memories, batch, forecast, ctx)
        if end == len(memories):
            return state.learn(memories, attrs.evolve(batch, closes=True), None, ctx)
        trial = attrs.evolve(batch.take(slice(end)), closes=True, changed=0)
        first = state.learn(memories[:end], trial, None, ctx)
        rest = self.learn_batch(
            first.state, memories[end:], batch.take(slice(end, None)), None, ctx
        )
        facts = {key: _chained(first.facts[key], values) for key, values in rest.facts.items()}
        return Step(
            rest.state, first.memory + rest.memory, joined([first.forecast, rest.forecast]), facts
        )

    def settled(self, state: Ensemble, ctx: Context) -> Ensemble:
        pairs = enumerate(zip(state.candidates, state.states, strict=True))
        return attrs.evolve(
            state, states=tuple(c.meta.settled(own, c.context(k, ctx)) for k, (c, own) in pairs)
        )

    def explain(self, state: Ensemble, memory: Memory | None, ctx: Context) -> Knowledge:
        """The effects of the first candidate that has any, and the shares: a task's, if given.

        Curves and a task's level come from a candidate that is not linear, if it has much weight.
        """
        shares, usual = state.shares(memory, ctx), state.shares(None, attrs.evolve(ctx, task=None))

        @cache
        def known(k: int) -> Knowledge:
            candidate, own = state.candidates[k], memory and memory.parts[k]
            return candidate.meta.explain(state.states[k], own, candidate.context(k, ctx))

        each = (known(k) for k in range(len(shares)) if shares[k] or not k)
        effects = next((own for own in each if own.shared is not None), Knowledge())
        heavy = [k for k in np.argsort(-usual).tolist() if usual[k] >= _NOTABLE]
        return attrs.evolve(
            effects,
            weights=dict(zip(state.names[:-1], shares.tolist(), strict=True)),
            curves=next((known(k).curves for k in heavy if known(k).curves), {}),
            level=next((known(k).level for k in heavy if known(k).level), None),
        )

    def _choices(self, ctx: Context) -> list[tuple[Choice, float]]:
        """The candidates, with their prior weights in the blend."""
        listed = [(choice, 1.0) for choice in self.candidates or ()] or defaults(ctx)
        return [*listed, (build("meta", BOOSTED), BOOSTED_WEIGHT)] if self.boosted else listed


def _chained(first: Any, second: Any) -> Any:
    return first + second if isinstance(first, list) else np.concatenate([first, second])
