"""The classifier for rows that were not in the pool. No certificate covers what it says."""

import attrs
import numpy as np
import scipy

from lltk import Array, Context, state_type
from lltk_certify.logistic import Logistic

_SHARPNESS = 6.0  # the size of score that its prior expects


@state_type("lltk_certify.LinearClassifier")
@attrs.frozen(eq=False)
class LinearClassifier:
    """A logistic regression for each of k questions. `weights` (d + 1, k) end with intercepts."""

    weights: Array

    @classmethod
    def fit(cls, X: Array, yes: Array, ctx: Context) -> "LinearClassifier":
        """Fit it to rows (n, d) and their answers (n, k), which are 0 or 1."""
        learner, offset = Logistic(_SHARPNESS), np.zeros(len(X))
        return cls(np.column_stack([learner.fit(X, 2 * y - 1, offset, ctx) for y in yes.T]))

    def __call__(self, X: Array) -> Array:
        chances: Array = scipy.special.expit(X @ self.weights[:-1] + self.weights[-1])
        return chances
