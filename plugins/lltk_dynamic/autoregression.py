"""One ridge regression for all tasks, from a window's lags to its label at each distance.

Each band of distances learns from the latest origins whose labels in that band have all come. The
lags are standardised, and logged where they are positive, so tasks of any size teach each other.
The ridge pulls toward the first step, repeated, which is all that a short history has.
"""

from __future__ import annotations

import math

import attrs
import numpy as np

from lltk import Array, kernel, state_type
from lltk.numerics import read_only
from lltk_dynamic.windows import ORIGINS, Lags, begun, is_positive, standardise

_CELLS = 40_000  # about the most lags that a refit reads for each band
_GROWTH = 1.06  # it is solved again when its rows have grown by this factor
# A window's weight falls with this power of its error, which is at least a share of the median.
_POWER, _LEAST_ERROR = 1.5, 0.3


@state_type("lltk_dynamic.Autoregression")
@attrs.frozen(eq=False)
class Autoregression:
    """The regression for some `lags`. Until it has learned, it is the seasonal naive forecast.

    Attributes
    ----------
    coefficients
        A row for each distance, with a column for each lag and then for the constant.
    products, moments
        The weighted sums of xxᵀ for each band, and of x·label for each distance.
    until, solved
        The latest time in those sums, and the weight of their rows when they were last solved.
    """

    lags: Lags
    coefficients: Array
    products: Array
    moments: Array
    until: float = -math.inf
    solved: float = 0.0

    @classmethod
    def start(cls, lags: Lags) -> Autoregression:
        naive = _naive(lags)
        return cls(lags, naive, np.zeros((lags.bands, *[lags.count + 1] * 2)), 0 * naive)

    def updated(self, windows: Array, origins: int, until: float) -> Autoregression:
        """The regression after so many new `origins` of some windows, which are in random order."""
        lags, origins = self.lags, min(max(origins, 1), ORIGINS)
        windows = read_only(windows[: max(_CELLS // (lags.count * origins), 1)])
        products, moments, rows = self.products.copy(), self.moments.copy(), len(windows) * origins
        for band, own in enumerate(_bands(lags)):
            X, Y = np.empty((rows, lags.count + 1)), np.empty((rows, 2**band))
            X, Y = X[: (found := _examples(windows, origins, lags.season, X, Y))], Y[:found]
            errors = np.sqrt(np.mean(np.square(Y - X @ self.coefficients[own].T), axis=1))
            if found and (usual := float(np.median(errors))):
                weighted = X * (usual / np.maximum(errors, _LEAST_ERROR * usual))[:, None] ** _POWER
                products[band] += weighted.T @ X
                moments[own] += Y.T @ weighted
        after = attrs.evolve(self, products=products, moments=moments, until=until)
        return after._solved() if products[0, -1, -1] > _GROWTH * self.solved else after

    def _solved(self) -> Autoregression:
        lags = self.lags
        penalty, coefficients = math.sqrt(lags.count), _naive(lags)
        for band, own in enumerate(_bands(lags)):
            curvature = self.products[band] + penalty * np.eye(lags.count + 1)
            pulled = self.moments[own] + penalty * coefficients[own]
            coefficients[own] = np.linalg.solve(curvature, pulled.T).T
            if not band:
                coefficients[1:] = _iterated(coefficients[0], lags)[1:]
        return attrs.evolve(self, coefficients=coefficients, solved=float(self.products[0, -1, -1]))


def _bands(lags: Lags) -> list[slice]:
    """The rows of the coefficients that each band has."""
    return [slice(2**band - 1, 2 ** (band + 1) - 1) for band in range(lags.bands)]


def _naive(lags: Lags) -> Array:
    return np.eye(lags.count + 1)[lags.count - lags.season + np.arange(lags.reach) % lags.season]


def _iterated(first: Array, lags: Lags) -> Array:
    """The coefficients at each distance, if the `first` step were taken again and again."""
    step, paths = first[:-1].copy(), np.eye(lags.count + lags.reach, lags.count + 1)
    step[-lags.season :] += (1 - step.sum()) / lags.season  # the centre moves along
    for k in range(lags.reach):
        path = step @ paths[k : k + lags.count]
        path[-1] += first[-1]
        paths[k + lags.count] = path.clip(-k - 2, k + 2)  # no faster than a straight line
    return paths[lags.count :]


@kernel
def _examples(windows: Array, origins: int, season: int, X: Array, Y: Array) -> int:
    """Fill in standardised lags, and their labels in one band. Return the count of rows."""
    rows, nearest = 0, Y.shape[1]
    for i in range(len(windows)):
        y = begun(windows[i])
        logged = is_positive(y)
        for back in range(origins):
            end = len(y) - back - (2 * nearest - 1)
            if end <= max(season, 2):
                break
            centre, scale = standardise(y[:end], season, logged, X[rows])
            for k in range(nearest):
                label = y[end + nearest - 1 + k]
                Y[rows, k] = ((math.log(label) if logged else label) - centre) / scale
            rows += scale > 1e-9 * abs(centre)
    return rows
