"""Exponentially weighted aggregation within a task: Algorithm 3 of Alquier, Mai and Pontil."""

from typing import Literal

import attrs
import numpy as np
from attrs.validators import gt, optional

from lltk import Array, Context, Hedge, Loss, OnlineLearner, UnmetNeed, state_type
from lltk_basics.regrets import ewa_rate_convex, ewa_regret_convex, ewa_regret_exp_concave


@state_type("lltk_basics.Standings")
@attrs.frozen(eq=False)
class EwaState:
    """The fields of a `Hedge` over the members, from equal weights. A `rate` of 0 is AdaHedge's."""

    behind: Array
    rate: float
    gap: float = 0.0

    @property
    def hedge(self) -> Hedge:
        prior = np.full(len(self.behind), 1 / len(self.behind))
        return Hedge(prior, self.behind, self.rate or None, self.gap)


@attrs.frozen
class Ewa(OnlineLearner):
    """Exponentially weighted average of a finite class's members (Algorithm 3).

    Parameters
    ----------
    learning_rate
        ζ. It is a number; or "theorem", for ζ₀ = 1/(2C) under the square loss and
        √(8 ln|H|/m)/C under others; or by default AdaHedge's.
    loss_bound
        C, the largest loss. Only "theorem" uses it.
    """

    takes_offset = True
    example_runs = (
        {"learner": "ewa:learning_rate=0.5"},
        {"learner": "ewa:learning_rate=theorem,loss_bound=4"},
    )
    learning_rate: float | Literal["theorem"] | None = attrs.field(default=None)
    loss_bound: float | None = attrs.field(default=None, validator=optional(gt(0)))

    @learning_rate.validator
    def _check_learning_rate(self, _: object, rate: float | str | None) -> None:
        if rate == "theorem":
            if self.loss_bound is None:
                raise ValueError("learning_rate=theorem needs loss_bound, the largest loss C.")
        elif rate is not None and not float(rate) > 0:
            raise ValueError(f"learning_rate must be above 0, not {rate}.")

    def default_ground(self, loss: Loss) -> str:
        return "finite"

    def check(self, ctx: Context) -> None:
        super().check(ctx)
        if ctx.ground.members(len(ctx.columns)) is None:
            raise UnmetNeed(f"ewa needs a finite ground class, and {ctx.ground.name} is not one.")

    def init(self, d: int, ctx: Context) -> EwaState:
        size = len(ctx.ground.members(d) or ())
        return EwaState(np.zeros(size), self._rate(size, ctx.rows, ctx.loss))

    def predict(self, state: EwaState, Z: Array, offset: Array, ctx: Context) -> Array:
        return _advice(Z, offset, ctx) @ state.hedge.weights

    def update(self, state: EwaState, z: Array, y: float, offset: float, ctx: Context) -> EwaState:
        advice = _advice(z[None], np.array([offset]), ctx)[0]
        hedge = state.hedge.updated(ctx.loss(advice, np.array(y)))
        return EwaState(hedge.behind, state.rate, hedge.gap)

    def run(
        self, state: EwaState, Z: Array, y: Array, offset: Array, ctx: Context
    ) -> tuple[EwaState, Array]:
        advice = _advice(Z, offset, ctx)
        hedge, weights = state.hedge.run(ctx.loss(advice, y[:, None]))
        return EwaState(hedge.behind, state.rate, hedge.gap), (weights * advice).sum(axis=1)

    def regret(self, Z: Array, y: Array, ctx: Context) -> float:
        if not ctx.loss.convex:
            raise UnmetNeed(f"ewa has no regret bound β under the {ctx.loss.name} loss.")
        advice = _advice(Z, np.zeros(len(y)), ctx)
        losses, (rows, size) = ctx.loss(advice, y[:, None]), advice.shape
        rate, worst = self._rate(size, rows, ctx.loss), float(losses.max())
        if not rate:  # AdaHedge's regret is at most twice its gap (their Lemma 3)
            return 2 * Hedge.start(size).run(losses)[0].gap / len(y)
        convex = ewa_regret_convex(size, worst, rows, rate)
        if ctx.loss.name == "square" and 2 * worst * rate <= 1:
            return min(convex, ewa_regret_exp_concave(size, rate, rows))
        return convex

    def _rate(self, size: int, rows: int, loss: Loss) -> float:
        if self.learning_rate != "theorem":
            return float(self.learning_rate or 0.0)
        bound = self.loss_bound or 1.0
        return 1 / (2 * bound) if loss.name == "square" else ewa_rate_convex(size, bound, rows)


def _advice(Z: Array, offset: Array, ctx: Context) -> Array:
    """Each member's score, one row per example."""
    members = ctx.ground.members(Z.shape[1]) or ()
    return np.column_stack([ctx.ground.predict(member, Z) for member in members]) + offset[:, None]
