"""The log-determinant regret of `bayes`, which docs/ewa-ll.md proves."""

import numpy as np

from lltk import Array, Gaussian, Loss, UnmetNeed
from lltk.numerics import WideGaussian

_CURVATURE = 0.25  # the most that the logistic loss has


def comparator_and_regret(
    belief: Gaussian | WideGaussian, penalty: float, Z: Array, y: Array, offset: Array, loss: Loss
) -> tuple[float, float]:
    """The mean loss of the weights θ that a pass ends with, and a bound on the pass's excess.

    `belief` is N(0, I/λ) for the `penalty` λ, and the pass uses it up. In total, the bound is
    λ‖θ‖² + Σ eᵢ² ln(1 + vᵢ) under the square loss, for errors eᵢ and variances vᵢ, where the
    logarithms sum to ln det(I + ZᵀZ/λ). Under the logistic loss it is exact inference's
    λ‖θ‖²/2 + ½ ln det(I + ZᵀZ/4λ) (Kakade and Ng 2004), plus whatever the filter lost beyond that.
    """
    if loss.name not in ("square", "logistic"):
        raise UnmetNeed(f"bayes has no regret bound β under the {loss.name} loss.")
    passed = belief.run(Z, y, offset, loss.classes)
    comparator = loss.mean(Z @ belief.mean + offset, y)
    size = penalty * float(belief.mean @ belief.mean)
    if not loss.classes:
        return comparator, (
            size + float(loss(passed.scores, y) @ np.log1p(passed.variances))
        ) / len(y)
    eigenvalues = np.linalg.svd(Z, compute_uv=False) ** 2
    exact = (size + float(np.log1p(_CURVATURE * eigenvalues / penalty).sum())) / 2 / len(y)
    return comparator, max(exact, loss.mean(passed.scores, y) - comparator)
