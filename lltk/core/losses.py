"""The losses that score predictions. Class labels are ±1, and sign(0) is +1."""

from collections.abc import Callable

import attrs
import numpy as np

from lltk.core.arrays import Array
from lltk.core.errors import LltkError, suggest


def sign(scores: Array) -> Array:
    """The class, ±1, of each score. A tie goes to +1."""
    return np.where(scores >= 0, 1.0, -1.0)


@attrs.frozen
class Loss:
    """A loss ℓ(score, label). Call it on arrays to get the loss of each row.

    `degree` is the power of the target's unit in which the loss is measured.
    """

    name: str
    _value: Callable[[Array, Array], Array] = attrs.field(repr=False)
    classes: bool
    convex: bool = True
    degree: int = 0
    _derivative: Callable[[Array, Array], Array] | None = attrs.field(default=None, repr=False)

    def __call__(self, scores: Array, y: Array) -> Array:
        return self._value(scores, y)

    def __reduce__(self) -> tuple[Callable[[str], "Loss"], tuple[str]]:
        return loss_named, (self.name,)

    @property
    def predicts_labels(self) -> bool:
        """Whether users get a class, rather than a number or a probability."""
        return self.classes and self.name != "logistic"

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
        if not self.convex:
            return np.inf
        return 2 * (score_limit + label_limit) if self.degree == 2 else 1.0


def _logistic(scores: Array, y: Array) -> Array:
    margins = y * scores
    losses: Array = np.log1p(np.exp(-np.abs(margins))) + np.maximum(-margins, 0.0)
    return losses


def _logistic_slope(scores: Array, y: Array) -> Array:
    return -y * np.exp(-np.logaddexp(0.0, y * scores))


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
    )
}


def loss_named(name: str) -> Loss:
    """The loss with this name."""
    if not isinstance(name, str) or name not in LOSSES:
        raise LltkError(f"There is no loss {name!r}. {suggest(str(name), LOSSES)}")
    return LOSSES[name]
