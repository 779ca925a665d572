"""The one measure that a report speaks in: the mean loss, in the target's units where it can be."""

import attrs
import numpy as np
from numpy.typing import ArrayLike

from lltk.core.arrays import Array
from lltk.reports.text import number, percent

_NAMES = {
    "square": "root mean squared error",
    "absolute": "mean absolute error",
    "logistic": "log loss",
    "multinomial": "log loss",
    "zero-one": "error rate",
    "poisson": "mean Poisson deviance",
}


@attrs.frozen
class Measure:
    """How a mean of the loss `loss_name` is put to people. It rises with that mean."""

    loss_name: str

    @property
    def name(self) -> str:
        return _NAMES.get(self.loss_name, f"mean {self.loss_name} loss")

    def values(self, losses: ArrayLike) -> Array:
        """The measure for each of these mean losses."""
        means = np.asarray(losses, dtype=float)
        return np.sqrt(means) if self.loss_name == "square" else means

    def written(self, loss: float | None) -> str:
        if loss is None:
            return number(None)
        return percent(loss) if self.loss_name == "zero-one" else number(float(self.values(loss)))
