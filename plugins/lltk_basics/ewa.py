"""Exponentially weighted aggregation within a task: Algorithm 3 of Alquier, Mai and Pontil."""

from collections.abc import Iterable
from typing import Literal

import attrs
import numpy as np
from attrs.validators import gt, optional

from lltk import Array, Context, Hedge, Loss, OnlineLearner, UnmetNeed
from lltk_basics.regrets import ewa_rate_convex, ewa_regret_convex, ewa_regret_exp_concave


def _hypotheses(hedge: Hedge) -> float:
    """What takes the place of |H| in rates and bounds: 1 over the least prior weight."""
    return len(hedge.prior) if np.ptp(hedge.prior) == 0 else float(1 / hedge.prior.min())


def _as_prior(masses: Iterable[float] | None) -> tuple[float, ...] | None:
    if masses is None:
        return None
    listed = isinstance(masses, Iterable) and not isinstance(masses, str)
    if not (prior := tuple(map(float, masses)) if listed else ()) or not all(
        0 < p < np.inf for p in prior
    ):
        raise ValueError("prior must be a list with a weight above 0 for each member.")
    return prior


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
    prior
        μ₁, a weight for each member, in their order. They are equal by default.
    """

    takes_offset = True
    example_runs = (
        {"learner": "ewa:learning_rate=0.5"},
        {"learner": "ewa:learning_rate=theorem,loss_bound=4"},
        {"learner": "ewa:prior=[9,1,2]", "columns": 3},
    )
    learning_rate: float | Literal["theorem"] | None = attrs.field(default=None)
    loss_bound: float | None = attrs.field(default=None, validator=optional(gt(0)))
    prior: tuple[float, ...] | None = attrs.field(default=None, converter=_as_prior)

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

    def init(self, d: int, ctx: Context) -> Hedge:
        size = len(ctx.ground.members(d) or ())
        if self.prior and len(self.prior) != size:
            raise UnmetNeed(
                f"ewa needs a prior weight for each of the {size} members of {ctx.ground.name}, "
                f"and was given {len(self.prior)}."
            )
        start = Hedge.start(size, prior=self.prior)
        return attrs.evolve(
            start, learning_rate=self._rate(_hypotheses(start), ctx.rows, ctx.loss) or None
        )

    def predict(self, state: Hedge, Z: Array, offset: Array, ctx: Context) -> Array:
        return _advice(Z, offset, ctx) @ state.weights

    def update(self, state: Hedge, z: Array, y: float, offset: float, ctx: Context) -> Hedge:
        advice = _advice(z[None], np.array([offset]), ctx)[0]
        return state.updated(ctx.loss(advice, np.array(y)))

    def run(
        self, state: Hedge, Z: Array, y: Array, offset: Array, ctx: Context
    ) -> tuple[Hedge, Array]:
        advice = _advice(Z, offset, ctx)
        hedge, weights = state.run(ctx.loss(advice, y[:, None]))
        return hedge, (weights * advice).sum(axis=1)

    def regret(self, Z: Array, y: Array, ctx: Context) -> float:
        return self.comparator_and_regret(Z, y, np.zeros(len(y)), ctx)[1]

    def comparator_and_regret(
        self, Z: Array, y: Array, offset: Array, ctx: Context
    ) -> tuple[float, float]:
        if not ctx.loss.convex:
            raise UnmetNeed(f"ewa has no regret bound β under the {ctx.loss.name} loss.")
        losses, rows = ctx.loss(_advice(Z, offset, ctx), y[:, None]), len(y)
        start = self.init(Z.shape[1], attrs.evolve(ctx, rows=rows))
        best, worst = float(losses.mean(axis=0).min()), float(losses.max())
        if not start.learning_rate:
            return best, start.run(losses)[0].regret_bound() / rows
        regret = ewa_regret_convex(_hypotheses(start), worst, rows, start.learning_rate)
        if ctx.loss.name == "square" and 2 * worst * start.learning_rate <= 1:
            regret = min(
                regret, ewa_regret_exp_concave(_hypotheses(start), start.learning_rate, rows)
            )
        return best, regret

    def _rate(self, size: float, rows: int, loss: Loss) -> float:
        if self.learning_rate != "theorem":
            return float(self.learning_rate or 0.0)
        bound = self.loss_bound or 1.0
        return 1 / (2 * bound) if loss.name == "square" else ewa_rate_convex(size, bound, rows)


def _advice(Z: Array, offset: Array, ctx: Context) -> Array:
    """Each member's score, one row per example."""
    members = ctx.ground.members(Z.shape[1]) or ()
    return np.column_stack([ctx.ground.predict(member, Z) for member in members]) + offset[:, None]
