"""The state of `auto`, and how a visit runs, mixes and weighs its candidates."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import attrs
import numpy as np

from lltk import Array, Context, Hedge, LltkError, MetaUpdater, Step, Task, state_type
from lltk_ewa.auto.blending import Blend, Blended
from lltk_ewa.auto.candidates import EnsembleMember, applies
from lltk_ewa.auto.proportional import Proportional
from lltk_ewa.auto.rota import Rota
from lltk_ewa.auto.small_tasks import drawn_in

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
    `rota`, no candidate rests. One that rests has no part in the blend, and the first one answers
    for it in the hedge. Only `alone` runs even then, so that the bound is about its real scores.
    """

    candidates: tuple[EnsembleMember, ...]
    names: tuple[str, ...]
    states: tuple[Any, ...]
    hedge: Hedge
    blend: Blend
    shares: Array
    rota: Rota | None = None

    @property
    def guard(self) -> int:
        """The position of `alone`, or 0 if it is no candidate."""
        return self.names.index("alone") if "alone" in self.names else 0

    def awake(self, memory: Memory | None, ctx: Context, *, learning: bool = False) -> list[int]:
        """The positions of the candidates that are blended.

        A task keeps those that it began with, since no others know its rows.
        """
        awake: Sequence[int] = range(len(self.candidates))
        if self.rota and memory is None:
            awake = self.rota.awake
        elif memory and len(memory) > 2 and not (learning and memory[1][-1] <= _FEW_ROWS):
            awake = memory[2]
        return [k for k in awake if applies(self.candidates[k].meta, ctx)]

    def members(
        self, awake: list[int], memory: Memory | None, ctx: Context
    ) -> Iterator[tuple[int, MetaUpdater, tuple[Any, Any], Context]]:
        """The position, meta-updater, state and memory, and context of each candidate that runs."""
        for k in sorted({*awake, self.guard}):
            candidate, known = self.candidates[k], (self.states[k], memory and memory[0][k])
            yield k, candidate.meta, known, candidate.context(k, ctx)

    def mixed(
        self,
        awake: list[int],
        memory: Memory | None,
        advice: Mapping[int, Array | None],
        y: Array,
        ctx: Context,
    ) -> tuple[Blended, Array, Array]:
        """The blend of the `advice` by position, the scores of all the `names`, and the shares."""
        for k, own in advice.items():
            if np.shape(own) != y.shape:  # type: ignore[arg-type]
                raise LltkError(f"The candidate {self.names[k]} returned no score for each row.")
        scores = np.empty((len(self.names), len(y)))
        scores[:] = advice[0]
        for k, own in advice.items():
            scores[k] = own
        if not math.isfinite(np.vdot(scores, scores)) and not np.isfinite(scores).all():
            name = self.names[int(np.argmin(np.isfinite(scores).all(axis=1)))]
            raise LltkError(f"The candidate {name} returned scores that are not finite.")
        if ctx.floor is not None:  # as the engine will, so that the bound is about what users get
            held = np.cumsum(y < ctx.floor) <= (y < ctx.floor)
            np.maximum(scores, ctx.floor, out=scores, where=held)
        if self.rota and len(awake) == 1:
            blended = self.blend.of_first(memory[1] if memory else None, scores[0], ctx.rows)
        else:
            alone = scores[self.guard].copy()
            blended = self._blended(awake, memory, scores[:-1], y, ctx)
            scores[-1] = blended.scores
            if self.guard:
                scores[self.guard] = alone
        weights = self.hedge.weights
        shares = weights[-1] * blended.weights
        for k, weight in enumerate(weights[:-1].tolist()):
            shares[k if k in advice else 0] += weight
        return blended, scores, shares

    def _blended(
        self, awake: list[int], memory: Memory | None, scores: Array, y: Array, ctx: Context
    ) -> Blended:
        """The blend of the candidates' `scores`, which it may amend."""
        blend, saved = self.blend, 0.0
        guide = next((k for k in awake if isinstance(self.candidates[k].meta, Proportional)), None)
        if guide is not None:
            errors, saved = drawn_in(blend.errors, scores, guide, y, memory is not None, ctx)
            blend = attrs.evolve(blend, errors=errors) if errors is not blend.errors else blend
        absent = [k for k in range(len(scores)) if k not in awake]
        blended = blend.run(memory[1] if memory else None, scores, y, ctx.loss.family, absent)
        if guide is not None:
            blended.worth[guide] += saved
        return blended

    def predict(self, memory: Memory | None, X: Array, ctx: Context) -> Array:
        awake = self.awake(memory, ctx)
        members = self.members(awake, memory, ctx)
        advice = {k: meta.predict(*known, X, own) for k, meta, known, own in members}
        scores = self.mixed(awake, memory, advice, np.full(len(X), np.nan), ctx)[1]
        return self.hedge.weights @ scores

    def learn(self, memory: Memory | None, task: Task, ctx: Context) -> Step:
        """Run the candidates on a visit, mix their scores, and weigh them again."""
        y, weights, awake = task.y, self.hedge.weights, self.awake(memory, ctx, learning=True)
        states, memories, steps = list(self.states), [None] * len(self.states), {}
        for k, meta, known, own in self.members(awake, memory, ctx):
            steps[k] = step = meta.learn(*known, task, own)
            states[k], memories[k] = step.state, step.memory
        advice = {k: step.scores for k, step in steps.items()}
        blended, scores, shares = self.mixed(awake, memory, advice, y, ctx)
        mixed = weights.dot(scores)
        if ctx.rows < len(y):
            scores, y = scores[:, ~np.isnan(y)], y[~np.isnan(y)]
        losses = np.add.reduce(ctx.loss(scores, y), axis=1) / len(y)
        loss = ctx.loss.mean(mixed, task.y)
        facts = {
            "candidates": self.names,
            "weights": weights,
            "shares": shares,
            "losses": losses,
            "mixed_loss": loss,
            "learning_rate": None,
        }
        rota = self.rota
        if rota and not memory:
            rota = rota.updated(blended.worth, loss, ctx.rows)
            for k in rota.awake:  # those that wake learn the task that woke them
                if k not in steps and applies((woken := self.candidates[k]).meta, ctx):
                    states[k] = woken.meta.learn(states[k], None, task, woken.context(k, ctx)).state
        hedge, shown = self.hedge.updated(losses), shares + _SHARE_DECAY * (self.shares - shares)
        parts = tuple(states), hedge, blended.blend, shown, rota
        after = Ensemble(self.candidates, self.names, *parts)
        memory = tuple(memories), blended.recent, tuple(awake)
        return Step(after, memory, mixed, facts, variances=steps[0].variances)
