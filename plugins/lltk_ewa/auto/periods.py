"""`auto` in time: exponential weights over forecasters, with a round for each period."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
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
    Step,
    build,
    state_type,
)
from lltk_ewa.auto.candidates import Choice, EnsembleMember, names_of, usable_defaults
from lltk_ewa.auto.proportional import Proportional

# The dynamic prior is a blend already, so another takes over only if it clearly leads.
_LEADER, _LEADER_WEIGHT = "dynamic-prior", 1.0
_INSURANCE_WEIGHT = 0.001
_MANY_COLUMNS = 32  # the leader leaves columns out beyond this, so `pooled` joins, which has all


def timed_defaults(ctx: Context) -> list[tuple[Choice, float]]:
    """The default candidates in time.

    The leader has a filter of its own. Any other learner runs beside it, in the usual candidates.
    """
    usable: list[tuple[Choice, float]] = []
    plain = build("learner", "bayes")
    with suppress(LltkError):
        leader = build("meta", _LEADER)
        choice: Choice = leader if ctx.learner == plain else (leader, plain)
        EnsembleMember.of(choice, ctx)
        usable.append((choice, _LEADER_WEIGHT))
        usable.append((build("meta", "seasonal-naive"), _INSURANCE_WEIGHT))
    if usable and ctx.learner == plain:
        wide = len(ctx.columns) > _MANY_COLUMNS
        return usable + [(build("meta", "pooled"), _INSURANCE_WEIGHT)] * wide
    share = _INSURANCE_WEIGHT if usable else 1.0
    usual = usable_defaults(ctx)
    return usable + [(meta, share * w) for meta, w in usual if not isinstance(meta, Proportional)]


@attrs.frozen(eq=False, kw_only=True)
class MixedForecast(Forecast):
    """The weighted mean of the candidates' forecasts, which are its `parts`."""

    parts: tuple[Forecast, ...]
    weights: Array
    floor: float | None

    def quantiles(self, levels: Array) -> Array | None:
        """Those of the weightiest candidate that has its own, moved with the mean.

        One that is at the `floor` stays there, so that a range which held 0 still does.
        """
        for k in np.argsort(-self.weights, kind="stable"):
            if (found := self.parts[k].quantiles(levels)) is not None:
                moved: Array = found + (self.scores - self.parts[k].scores)[:, None]
                return moved if self.floor is None else np.where(found > self.floor, moved, found)
        return None


@state_type("lltk_ewa.TimedEnsemble")
@attrs.frozen(eq=False)
class TimedEnsemble:
    """The state of `auto` in time. A task's memory is a tuple of the candidates' memories."""

    candidates: tuple[EnsembleMember, ...]
    names: tuple[str, ...]
    states: tuple[Any, ...]
    hedge: Hedge

    @classmethod
    def start(cls, choices: Sequence[tuple[Choice, float]], ctx: Context) -> TimedEnsemble:
        listed, weights = zip(*choices, strict=True)
        candidates = tuple(EnsembleMember.of(choice, ctx) for choice in listed)
        states = tuple(c.meta.init(c.context(k, ctx)) for k, c in enumerate(candidates))
        return cls(
            candidates, tuple(names_of(listed)), states, Hedge.start(len(listed), prior=weights)
        )

    def forecast(self, memories: Sequence[Any], batch: Batch, ctx: Context) -> MixedForecast:
        parts = tuple(
            own.meta.predict_batch(state, kept, batch, own)
            for state, kept, own in self._members(memories, ctx)
        )
        for name, part in zip(self.names, parts, strict=True):
            if np.shape(part.scores) != batch.y.shape or not np.isfinite(part.scores).all():
                raise LltkError(f"The candidate {name} returned no finite score for each row.")
        weights = self.hedge.weights
        return MixedForecast(
            weights @ [part.scores for part in parts], parts=parts, weights=weights, floor=ctx.floor
        )

    def learn(
        self, memories: Sequence[Any], batch: Batch, forecast: Forecast, ctx: Context
    ) -> Step:
        assert isinstance(forecast, MixedForecast)
        steps = [
            own.meta.learn_batch(state, kept, batch, part, own)
            for (state, kept, own), part in zip(
                self._members(memories, ctx), forecast.parts, strict=True
            )
        ]
        hedge, facts = self.hedge, {}
        if ctx.clock and ctx.clock.now != ctx.clock.start:  # nothing can forecast the first period
            losses = np.array([ctx.loss.mean(part.scores, batch.y) for part in forecast.parts])
            hedge = hedge.updated(losses)
            facts = {
                "candidates": self.names,
                "weights": forecast.weights,
                "losses": losses,
                "mixed_loss": ctx.loss.mean(forecast.scores, batch.y),
                "learning_rate": None,
            }
        after = attrs.evolve(self, states=tuple(step.state for step in steps), hedge=hedge)
        kept = zip(*(step.memory or [None] * len(memories) for step in steps), strict=True)
        return Step(after, list(kept), facts=facts)

    def explain(self, memory: Any, ctx: Context) -> Knowledge:
        """The effects of the first candidate that has any, and the candidates' weights."""
        each = (own.meta.explain(s, kept[0], own) for s, kept, own in self._members([memory], ctx))
        effects = next((known for known in each if known.shared is not None), Knowledge())
        weights = dict(zip(self.names, self.hedge.weights.tolist(), strict=True))
        return attrs.evolve(effects, weights=weights)

    def _members(self, memories: Sequence[Any], ctx: Context) -> Iterator[tuple[Any, Any, Context]]:
        """Each candidate's state, memories and context."""
        none = (None,) * len(self.candidates)
        by_candidate = zip(*[memory or none for memory in memories], strict=True)
        for k, (candidate, kept) in enumerate(zip(self.candidates, by_candidate, strict=True)):
            yield self.states[k], kept, candidate.context(k, ctx)
