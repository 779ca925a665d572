"""Exponentially weighted aggregation within a task: Algorithm 3 of Alquier, Mai and Pontil."""

from collections.abc import Iterable
from typing import Literal

import attrs
import numpy as np
from attrs.validators import gt, optional

from lltk import Array, Context, Hedge, Loss, OnlineLearner, UnmetNeed, state_type
from lltk_basics.regrets import ewa_rate_convex, ewa_regret_convex, ewa_regret_exp_concave


@state_type("lltk_basics.Standings")
@attrs.frozen(eq=False)
class EwaState:
    """The fields of a `Hedge` over the members. A `rate` of 0 is AdaHedge's."""

    behind: Array
    rate: float
    gap: float = 0.0
    prior: Array | None = None

    @property
    def hedge(self) -> Hedge:
        size = len(self.behind)
        prior = np.full(size, 1 / size) if self.prior is None else self.prior
        return Hedge(prior, self.behind, self.rate or None, self.gap)

    @property
    def hypotheses(self) -> float:
        """What takes the place of |H| in rates and bounds: 1 over the least prior weight."""
        return len(self.behind) if self.prior is None else float(1 / self.prior.min())

    def after(self, hedge: Hedge) -> "EwaState":
        return EwaState(hedge.behind, self.rate, hedge.gap, self.prior)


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

    def init(self, d: int, ctx: Context) -> EwaState:
        size = len(ctx.ground.members(d) or ())
        if self.prior and len(self.prior) != size:
            raise UnmetNeed(
                f"ewa needs a prior weight for each of the {size} members of {ctx.ground.name}, "
                f"and was given {len(self.prior)}."
            )
        prior = Hedge.start(size, prior=self.prior).prior if self.prior else None
        start = EwaState(np.zeros(size), 0.0, prior=prior)
        return attrs.evolve(start, rate=self._rate(start.hypotheses, ctx.rows, ctx.loss))

    def predict(self, state: EwaState, Z: Array, offset: Array, ctx: Context) -> Array:
        return _advice(Z, offset, ctx) @ state.hedge.weights

    def update(self, state: EwaState, z: Array, y: float, offset: float, ctx: Context) -> EwaState:
        advice = _advice(z[None], np.array([offset]), ctx)[0]
        return state.after(state.hedge.updated(ctx.loss(advice, np.array(y))))

    def run(
        self, state: EwaState, Z: Array, y: Array, offset: Array, ctx: Context
    ) -> tuple[EwaState, Array]:
        advice = _advice(Z, offset, ctx)
        hedge, weights = state.hedge.run(ctx.loss(advice, y[:, None]))
        return state.after(hedge), (weights * advice).sum(axis=1)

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
        if not start.rate:
            return best, start.hedge.run(losses)[0].regret_bound() / rows
        regret = ewa_regret_convex(start.hypotheses, worst, rows, start.rate)
        if ctx.loss.name == "square" and 2 * worst * start.rate <= 1:
            regret = min(regret, ewa_regret_exp_concave(start.hypotheses, start.rate, rows))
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
