"""The losses that score predictions. Class labels are ±1, and sign(0) is +1."""

from collections.abc import Callable
from typing import Literal

import attrs
import numpy as np

from lltk.core.arrays import Array
from lltk.core.errors import LltkError, suggest

Family = Literal["real", "binary", "count", "categorical"]
"""The kinds of target. Each gives labels and scores their meaning:

- real: a label is a number, and a score is an estimate of it;
- binary: a label is ±1, and a score is its log-odds or margin;
- count: a label is a whole number, 0 or more, and a score is the logarithm of its mean;
- categorical: a label is a class's position, and a row has a log-probability for each class.
"""

_MAX_LOG_COUNT = 230.0  # e to this power is the largest label, and squares of it stay finite
_LEAST_PROBABILITY = 1e-6  # at which a class is scored, so that a new one has a finite loss


def sign(scores: Array) -> Array:
    """The class, ±1, of each score. A tie goes to +1."""
    return np.where(scores >= 0, 1.0, -1.0)


@attrs.frozen
class Loss:
    """A loss ℓ(score, label). Call it on arrays to get the loss of each row.

    `family` is its kind of target, and `classes` says whether that is "binary". `degree` is the
    power of the target's unit in which the loss is measured.
    """

    name: str
    _value: Callable[[Array, Array], Array] = attrs.field(repr=False)
    classes: bool
    convex: bool = True
    degree: int = 0
    _derivative: Callable[[Array, Array], Array] | None = attrs.field(default=None, repr=False)
    family: Family = attrs.field(kw_only=True)

    @family.default
    def _real_or_binary(self) -> Family:
        return "binary" if self.classes else "real"

    def __call__(self, scores: Array, y: Array) -> Array:
        return self._value(scores, y)

    def __reduce__(self) -> tuple[Callable[[str], "Loss"], tuple[str]]:
        return loss_named, (self.name,)

    @property
    def residuals(self) -> bool:
        """Whether scores are in the labels' own units, so that an offset may be subtracted."""
        return self.family == "real"

    @property
    def predicts_labels(self) -> bool:
        """Whether users get a class, rather than a number or a probability."""
        return self.family == "categorical" or (self.classes and self.name != "logistic")

    def mean(self, scores: Array, y: Array) -> float:
        """The mean loss over the rows that have a label."""
        total = float(np.add.reduce(self._value(scores, y)))
        if total == total:
            return total / len(y)
        labelled = ~np.isnan(y)
        return float(self._value(scores[labelled], y[labelled]).mean())

    def derivative(self, scores: Array, y: Array) -> Array:
        """Each row's slope in the score: a subgradient at a corner.

        The 0-1 loss is flat, so it gives the slope of the logistic loss, which stands in for it.
        """
        if self._derivative is None:
            raise LltkError(f"The {self.name} loss has no derivative.")
        return self._derivative(scores, y)

    def ceiling(self, score_limit: float, label_limit: float = 1.0) -> float:
        """C: the largest loss of a score and a label within these magnitudes."""
        return float(self._value(np.array(score_limit), np.array(-label_limit)))

    def lipschitz(self, score_limit: float, label_limit: float = 1.0) -> float:
        """Φ: a bound on the loss's slope in the score, within these magnitudes."""
        if not self.convex or self.family == "count":
            return np.inf
        return 2 * (score_limit + label_limit) if self.degree == 2 else 1.0


def _logistic(scores: Array, y: Array) -> Array:
    margins = y * scores
    losses: Array = np.log1p(np.exp(-np.abs(margins))) + np.maximum(-margins, 0.0)
    return losses


def _logistic_slope(scores: Array, y: Array) -> Array:
    return -y * np.exp(-np.logaddexp(0.0, y * scores))


def expected_counts(scores: Array) -> Array:
    """The means whose logarithms are these scores."""
    means: Array = np.exp(np.minimum(scores, _MAX_LOG_COUNT))
    return means


def _poisson_deviance(scores: Array, y: Array) -> Array:
    deviances: Array = 2 * (y * (np.log(np.maximum(y, 1.0)) - scores) - y + expected_counts(scores))
    return np.maximum(deviances, 0.0)


def _multinomial(scores: Array, y: Array) -> Array:
    own = scores[np.arange(len(y)), np.nan_to_num(y).astype(np.intp)]
    return np.where(np.isnan(y), np.nan, -np.maximum(own, np.log(_LEAST_PROBABILITY)))


LOSSES = {
    loss.name: loss
    for loss in (
        Loss(
            "square",
            lambda s, y: np.square(s - y),
            False,
            degree=2,
            derivative=lambda s, y: 2 * (s - y),
        ),
        Loss(
            "absolute",
            lambda s, y: np.abs(s - y),
            False,
            degree=1,
            derivative=lambda s, y: np.sign(s - y),
        ),
        Loss("logistic", _logistic, True, derivative=_logistic_slope),
        Loss(
            "hinge",
            lambda s, y: np.maximum(1 - y * s, 0.0),
            True,
            derivative=lambda s, y: -y * (y * s < 1),
        ),
        Loss(
            "zero-one",
            lambda s, y: np.abs(sign(s) - y) / 2,
            True,
            convex=False,
            derivative=_logistic_slope,
        ),
        Loss(
            "poisson",
            _poisson_deviance,
            False,
            derivative=lambda s, y: 2 * (expected_counts(s) - y),
            family="count",
        ),
        Loss("multinomial", _multinomial, False, family="categorical"),
    )
}


def loss_named(name: str) -> Loss:
    """The loss with this name."""
    if not isinstance(name, str) or name not in LOSSES:
        raise LltkError(f"There is no loss {name!r}. {suggest(str(name), LOSSES)}")
    return LOSSES[name]
