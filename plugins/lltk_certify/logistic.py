"""Two batch classifiers that waste few labels on separable classes: linear, and with a kernel."""

from typing import Any

import attrs
import numpy as np
import scipy
from attrs.validators import ge, gt, optional

from lltk import Array, BatchLearner, Context, UnmetNeed

CLASS_LOSSES = ("zero-one", "logistic", "hinge")

_NEWTON_WIDTH = 64  # beyond this many columns, forming the Hessian costs more than it saves
_INTERCEPT = 0.3  # its prior's spread, as a share of that of the other terms together
_NEWTON_STEPS, _NEWTON_DECREMENT = 50, 1e-3  # it stops after so many steps, or one so small
_LEAST_EIGENVALUE = 1e-6  # of the landmarks' kernel matrix; smaller ones are rounding


class _LogisticLearner(BatchLearner):
    losses = CLASS_LOSSES

    def check(self, ctx: Context) -> None:
        super().check(ctx)
        if not ctx.ground.linear or ctx.ground.norm_limit() is not None:
            raise UnmetNeed(
                f"{self.name} needs a linear ground class with no radius, not {ctx.ground}."
            )


@attrs.frozen
class Logistic(_LogisticLearner):
    """Batch logistic regression with an intercept, on columns that it standardises itself.

    Parameters
    ----------
    sharpness
        The size of score that the prior expects. Under the 0-1 loss the default is max(20, 2.7√d),
        which gives nearly the largest margin. Other losses punish bold scores, and get 1.5.
    """

    sharpness: float | None = attrs.field(default=None, validator=optional(gt(0)))

    def fit(self, Z: Array, y: Array, offset: Array, ctx: Context) -> Array:
        centre, factor = _standardiser(Z)
        theta = _most_probable((Z - centre) * factor, y, self.sharpness or _sharpness(Z, ctx))
        weights = theta[:-1] * factor
        return np.append(weights, theta[-1] - weights @ centre)

    def predict(self, state: Array, Z: Array, offset: Array, ctx: Context) -> Array:
        scores: Array = Z @ state[:-1] + state[-1]
        return scores

    def linear_weights(self, state: Array, ctx: Context) -> tuple[Array, float]:
        return state[:-1], float(state[-1])


@attrs.frozen
class KernelLogistic(_LogisticLearner):
    """Batch logistic regression with a Gaussian kernel, for classes that no plane separates.

    Parameters
    ----------
    width
        The kernel's, as a share of the usual length of a standardised row.
    landmarks
        The most rows that it keeps (Nyström's method).
    sharpness
        As in `logistic`.
    """

    name = "kernel-logistic"
    retains_rows = True
    width: float = attrs.field(default=0.7, validator=gt(0))
    landmarks: int = attrs.field(default=256, validator=ge(1))
    sharpness: float | None = attrs.field(default=None, validator=optional(gt(0)))

    def fit(self, Z: Array, y: Array, offset: Array, ctx: Context) -> tuple[Array, ...]:
        centre, factor = _standardiser(Z)
        factor /= self.width
        rows = (Z - centre) * factor
        marks = rows[np.linspace(0, len(y) - 1, min(self.landmarks, len(y))).astype(int)]
        values, vectors = np.linalg.eigh(_gaussian(marks, marks))
        kept = values > _LEAST_EIGENVALUE
        whitening = vectors[:, kept] / np.sqrt(values[kept])
        features = _gaussian(rows, marks) @ whitening
        theta = _most_probable(features, y, self.sharpness or _sharpness(Z, ctx))
        return centre, factor, marks, np.append(whitening @ theta[:-1], theta[-1])

    def predict(self, state: tuple[Array, ...], Z: Array, offset: Array, ctx: Context) -> Array:
        centre, factor, marks, weights = state
        scores: Array = _gaussian((Z - centre) * factor, marks) @ weights[:-1] + weights[-1]
        return scores


def penalised_loss(theta: Array, signed: Array, offset: Array | float = 0.0) -> tuple[float, Array]:
    """The logistic loss on rows y·z plus ‖θ‖²/2, and each row's chance of the other label.

    An `offset` is added to each row's margin.
    """
    losses = np.logaddexp(0.0, -(signed @ theta + offset))
    return float(losses.sum() + theta @ theta / 2), -np.expm1(-losses)


def newton(signed: Array, offset: Array | float = 0.0) -> tuple[Array, Array]:
    """The θ with the least `penalised_loss`, and the Hessian there."""
    theta, identity = np.zeros(signed.shape[1]), np.eye(signed.shape[1])
    loss, wrong = penalised_loss(theta, signed, offset)
    for _ in range(_NEWTON_STEPS):
        hessian = identity + (signed.T * (wrong * (1 - wrong))) @ signed
        slope = theta - wrong @ signed
        step = np.linalg.solve(hessian, slope)
        if step @ slope < _NEWTON_DECREMENT:
            break
        while (trial := penalised_loss(theta - step, signed, offset))[0] > loss:
            step /= 2
        theta, (loss, wrong) = theta - step, trial
    return theta, hessian


def _quasi_newton(signed: Array) -> Array:
    """The same θ by L-BFGS, in units that make the Hessian's diagonal about 1."""
    sizes: Array = np.sqrt(1 + np.einsum("ij,ij->j", signed, signed) / 16)

    def objective(scaled: Array) -> tuple[float, Array]:
        loss, wrong = penalised_loss(theta := scaled / sizes, signed)
        return loss, (theta - wrong @ signed) / sizes

    limits: Any = {"maxiter": 200, "ftol": 1e-5}
    fit = scipy.optimize.minimize(objective, 0 * sizes, jac=True, method="L-BFGS-B", options=limits)
    return fit.x / sizes


def _sharpness(Z: Array, ctx: Context) -> float:
    """The default that `Logistic` documents."""
    return max(20.0, 2.7 * Z.shape[1] ** 0.5) if ctx.loss.name == "zero-one" else 1.5


def _most_probable(features: Array, y: Array, sharpness: float) -> Array:
    """The posterior's mode, as weights and then an intercept, for rows of about unit length."""
    signed = np.column_stack([features, np.full(len(y), _INTERCEPT)])
    signed *= sharpness * y[:, None]
    theta = newton(signed)[0] if features.shape[1] <= _NEWTON_WIDTH else _quasi_newton(signed)
    theta[-1] *= _INTERCEPT
    return theta * sharpness


def _standardiser(Z: Array) -> tuple[Array, Array]:
    """The centre and factors that give all varying columns one spread, and rows unit length."""
    centre, spread = Z.mean(axis=0), Z.std(axis=0)
    varies = spread > 1e-12 * np.abs(centre)
    factor = np.zeros(len(spread))
    factor[varies] = 1 / (np.sqrt(varies.sum()) * spread[varies])
    return centre, factor


def _gaussian(rows: Array, marks: Array) -> Array:
    halves = np.square(rows).sum(axis=1)[:, None] / 2 + np.square(marks).sum(axis=1) / 2
    similarities: Array = np.exp(np.minimum(rows @ marks.T - halves, 0.0))
    return similarities
