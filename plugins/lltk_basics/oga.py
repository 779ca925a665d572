"""Online gradient descent: Algorithm 2 of Alquier, Mai and Pontil (2017), with its projection."""

from typing import Literal

import attrs
import numpy as np
from attrs.validators import gt, optional

from lltk import Array, Context, Gaussian, OnlineLearner, UnmetNeed, state_type
from lltk.numerics import read_only
from lltk_basics import oga_kernels as kernels
from lltk_basics.regrets import oga_regret, oga_step_size


@state_type("lltk_basics.Descent")
@attrs.frozen(eq=False)
class OgaState:
    """The weights θ, and the step ζ, which is 0 where it tunes itself.

    `tallies` are the count of the rows so far, Σ‖z‖² and Σ|y|.
    """

    theta: Array
    step_size: float
    tallies: Array


@attrs.frozen
class Oga(OnlineLearner):
    """Projected online gradient descent on a linear class (Algorithm 2).

    If the ground class has no radius, the ball follows the data's scale, and only keeps a large
    step from diverging. Under the 0-1 loss it descends the logistic loss.

    Parameters
    ----------
    step_size
        ζ. It is a number; or "theorem", for B/(L√(2m)) with B the ground class's radius; or by
        default a step that shrinks as 1/√i and follows the data's scale.
    lipschitz
        L, a bound on the gradients' norms. Only "theorem" uses it.
    """

    takes_offset = True
    proper = True
    example_runs = (
        {"learner": "oga:step_size=0.1", "ground": "linear:radius=1"},
        {"learner": "oga:step_size=theorem,lipschitz=4", "ground": "linear:radius=1"},
    )
    step_size: float | Literal["theorem"] | None = attrs.field(default=None)
    lipschitz: float | None = attrs.field(default=None, validator=optional(gt(0)))

    @step_size.validator
    def _check_step_size(self, _: object, step_size: float | str | None) -> None:
        if step_size == "theorem":
            if self.lipschitz is None:
                raise ValueError("step_size=theorem needs lipschitz, a bound L on gradient norms.")
        elif step_size is not None and not float(step_size) > 0:
            raise ValueError(f"step_size must be above 0, not {step_size}.")

    def check(self, ctx: Context) -> None:
        super().check(ctx)
        if not ctx.ground.linear:
            raise UnmetNeed(f"oga needs a linear ground class, and {ctx.ground.name} is not one.")
        if self.step_size == "theorem" and ctx.ground.norm_limit() is None:
            raise UnmetNeed("oga:step_size=theorem needs a ground class such as linear:radius=1.")

    def init(self, d: int, ctx: Context) -> OgaState:
        return OgaState(np.zeros(d), self._step(ctx.rows, ctx), np.zeros(3))

    def predict(self, state: OgaState, Z: Array, offset: Array, ctx: Context) -> Array:
        return Z @ state.theta + offset

    def update(self, state: OgaState, z: Array, y: float, offset: float, ctx: Context) -> OgaState:
        loss, length = kernels.LOSS_CODES[ctx.loss.name], float(z @ z)
        count, lengths, sizes = tallies = state.tallies + np.array([1.0, length, abs(y)])
        step = state.step_size or kernels.tuned_step.python(loss, length, count, lengths, sizes)
        gradient = ctx.loss.derivative(z @ state.theta + offset, np.array(y)) * z
        theta = state.theta - step * gradient
        radius = np.sqrt(kernels.ball.python(ctx.ground.norm_limit() or 0.0, count, lengths, sizes))
        return OgaState(_projected(theta, radius), state.step_size, tallies)

    def run(
        self, state: OgaState, Z: Array, y: Array, offset: Array, ctx: Context
    ) -> tuple[OgaState, Array]:
        loss, radius = kernels.LOSS_CODES[ctx.loss.name], float(ctx.ground.norm_limit() or 0)
        rows = read_only(Z), read_only(y), read_only(offset)
        return state, kernels.run(state.theta, state.tallies, *rows, loss, state.step_size, radius)

    def follow(self, state: OgaState | None, posterior: Gaussian, ctx: Context) -> OgaState | None:
        """Descend on from the posterior mean, with steps as small as they had become."""
        if state is None:
            return None
        theta = _projected(posterior.mean.copy(), ctx.ground.norm_limit() or np.inf)
        return OgaState(theta, state.step_size, state.tallies.copy())

    def replay(self, X: Array, y: Array, matrix: Array, ctx: Context) -> Array:
        loss, radius = kernels.LOSS_CODES[ctx.loss.name], float(ctx.ground.norm_limit() or 0)
        step, by_root = self._step(1, ctx), self.step_size == "theorem"
        return kernels.replay(X, y, matrix, loss, step, by_root, radius)

    def hypothesis(self, state: OgaState, ctx: Context) -> Array:
        return state.theta

    def regret(self, Z: Array, y: Array, ctx: Context) -> float:
        radius, step = ctx.ground.norm_limit(), self._step(len(y), ctx)
        if not step:
            raise UnmetNeed("oga has a regret bound β only for a fixed step_size.")
        if radius is None:
            raise UnmetNeed("oga has a regret bound β only on a ball, such as linear:radius=1.")
        if not ctx.loss.convex:
            raise UnmetNeed(f"oga has no regret bound β under the {ctx.loss.name} loss.")
        length = float(np.linalg.norm(Z, axis=1).max())
        slope = ctx.loss.lipschitz(radius * length, float(np.abs(y).max()))
        return oga_regret(radius, slope * length, len(y), step)

    def comparator_and_regret(
        self, Z: Array, y: Array, offset: Array, ctx: Context
    ) -> tuple[float, float]:
        """Offsets leave β as it is: no loss on classes has a slope above 1."""
        if not offset.any():
            return super().comparator_and_regret(Z, y, offset, ctx)
        regret, last = self.regret(Z, y, ctx), self.fit(Z, y, offset, ctx).theta
        return min(ctx.loss.mean(Z @ last + offset, y), ctx.loss.mean(offset, y)), regret

    def _step(self, rows: int, ctx: Context) -> float:
        if self.step_size == "theorem":
            return oga_step_size(ctx.ground.norm_limit() or 0.0, self.lipschitz or 1.0, rows)
        return float(self.step_size or 0.0)


def _projected(theta: Array, radius: float) -> Array:
    norm = float(np.linalg.norm(theta))
    return theta * (radius / norm) if norm > radius else theta
