"""The ground classes `linear` and `finite`."""

from collections.abc import Callable, Iterable

import attrs
import numpy as np
import scipy
from attrs.validators import gt, optional
from numpy.typing import ArrayLike

from lltk import Array, Context, Fit, GroundClass, LltkError

_SMOOTHING = 0.01  # the width over which a loss's corner is rounded, as a share of a typical label
_FAINT_PENALTY = 1e-6  # keeps the weights finite on separable classes
_MAX_LOG_COUNT = 300.0  # above that of any label, and keeps a wild trial step finite
_INSIDE = 0.99  # a descent starts just inside the ball, where the projection is smooth


@attrs.frozen
class Linear(GroundClass):
    """Linear scores θ·x, with ‖θ‖ at most `radius` (the paper's B) if that is given."""

    linear = True
    families = ("real", "binary", "count")
    example_runs = ({"ground": "linear:radius=1"},)
    radius: float | None = attrs.field(default=None, validator=optional(gt(0)))

    def fit(self, X: Array, y: Array, ctx: Context) -> Fit:
        if ctx.loss.name == "square":
            return Fit(self._least_squares(X, y), exact=True)
        return Fit(self._descend(X, y, ctx.loss.name), exact=False)

    def predict(self, params: Array, X: Array) -> Array:
        return X @ params

    def sample(self, d: int, rng: np.random.Generator) -> Array:
        return self._projected(rng.standard_normal(d))

    def vc_dimension(self, d: int) -> int:
        return d

    def norm_limit(self) -> float | None:
        return self.radius

    def _projected(self, theta: Array) -> Array:
        norm = float(np.linalg.norm(theta))
        return theta * (self.radius / norm) if self.radius and norm > self.radius else theta

    def _least_squares(self, X: Array, y: Array) -> Array:
        """Within a ball, least squares is ridge, with the least penalty that fits in the ball."""
        U, s, Vt = np.linalg.svd(X, full_matrices=False)
        kept = s > s.max(initial=0.0) * max(X.shape) * np.finfo(float).eps
        s, Vt = s[kept], Vt[kept]
        pull = s * (y @ U[:, kept])
        radius = self.radius or np.inf

        def excess(penalty: float) -> float:
            return float(np.linalg.norm(pull / (s * s + penalty))) - radius

        penalty = 0.0
        if excess(0.0) > 0:
            upper = 2 * float(np.linalg.norm(pull)) / radius
            penalty = scipy.optimize.brentq(excess, 0.0, upper, xtol=1e-300, maxiter=2000)
        return self._projected(pull / (s * s + penalty) @ Vt)

    def _descend(self, X: Array, y: Array, loss: str) -> Array:
        """Minimise a smooth stand-in for the loss, over θ = the projection of a free vector."""
        width = _SMOOTHING * (float(np.abs(y).mean()) or 1.0)

        def objective(free: Array) -> tuple[float, Array]:
            theta = self._projected(free)
            losses, slopes = _smoothed(loss, X @ theta, y, width)
            gradient = slopes @ X / len(y)
            if theta is not free:
                along = free / np.linalg.norm(free)
                gradient = (
                    (gradient - along * (along @ gradient)) * (theta @ along) / (free @ along)
                )
            faint = 0.0 if loss == "absolute" else _FAINT_PENALTY
            return float(losses.mean() + faint * free @ free), gradient + 2 * faint * free

        start = self._least_squares(X, np.log(y + 0.5) if loss == "poisson" else y) * _INSIDE
        solution = scipy.optimize.minimize(
            objective, start, jac=True, method="L-BFGS-B", options={"maxiter": 200}
        )
        return self._projected(solution.x)


def _smoothed(loss: str, scores: Array, y: Array, width: float) -> tuple[Array, Array]:
    """Each row's smoothed loss, and its slope in the score."""
    if loss == "absolute":
        losses = np.hypot(scores - y, width)
        return losses, (scores - y) / losses
    if loss == "poisson":
        means = np.exp(np.minimum(scores, _MAX_LOG_COUNT))
        return means - y * scores, means - y
    margin, width = (1.0, width) if loss == "hinge" else (0.0, 1.0)
    shortfall = (margin - y * scores) / width
    return width * np.logaddexp(0.0, shortfall), -y * scipy.special.expit(shortfall)


Hypothesis = Callable[[Array], ArrayLike]


def _as_tuple(hypotheses: Iterable[Hypothesis] | None) -> tuple[Hypothesis, ...] | None:
    if hypotheses is None:
        return None
    if not (listed := tuple(hypotheses)) or not all(map(callable, listed)):
        raise ValueError("hypotheses must be a list of functions, with at least one.")
    return listed


@attrs.frozen
class Finite(GroundClass):
    """A list of `hypotheses`, functions from rows to scores. By default, each column is one."""

    default_learner = "ewa"
    hypotheses: tuple[Hypothesis, ...] | None = attrs.field(default=None, converter=_as_tuple)

    def fit(self, X: Array, y: Array, ctx: Context) -> Fit:
        losses = [ctx.loss.mean(self.predict(h, X), y) for h in self.members(X.shape[1])]
        return Fit(int(np.argmin(losses)), exact=True)

    def predict(self, params: int, X: Array) -> Array:
        if self.hypotheses is None:
            return X[:, params].copy()
        scores = np.asarray(self.hypotheses[params](X), dtype=np.float64)
        if scores.shape not in ((), (len(X),)):
            raise LltkError(f"Hypothesis {params} must return one score for each row of a matrix.")
        return np.broadcast_to(scores, len(X)).copy()

    def sample(self, d: int, rng: np.random.Generator) -> int:
        return int(rng.integers(len(self.members(d))))

    def members(self, d: int) -> range:
        return range(d if self.hypotheses is None else len(self.hypotheses))

    def vc_dimension(self, d: int) -> int:
        return max(1, len(self.members(d)).bit_length() - 1)
