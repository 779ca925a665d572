"""The Gaussian filter: Bayesian linear and logistic regression, one row at a time."""

from __future__ import annotations

import math
from typing import ClassVar, NamedTuple, Self

import attrs
import numpy as np

from lltk.core.arrays import Array, read_only
from lltk.core.errors import LltkError
from lltk.core.kernels import kernel

_NUMBERS, _APPROXIMATE, _EXACT = range(3)  # how a label is observed

# The logistic function is Σ share·Φ(scale·x), to within 3·10⁻⁹ (Monahan and Stefanski 1992).
_SHARES = (0.003246343272134, 0.051517477033972, 0.195077912673858, 0.315569823632818,
           0.274149576158423, 0.131076880695470, 0.027912418727972, 0.001449567805354)  # fmt: skip
_SCALES = (1.365340806296348, 1.059523971016916, 0.830791313765644, 0.650732166639391,
           0.508135425366489, 0.396313345166341, 0.308904252267995, 0.238212616409306)  # fmt: skip
_MAX_MARGIN = 4.5  # in standard deviations of the widest Φ, beyond which the sum's tail is too thin
_MIN_CURVATURE, _MAX_CURVATURE = 1e-12, 0.999  # as shares of the most that a logistic label has
_MIN_CAVITY = 1e-6  # the least share of a score's precision that removing its site may leave
_MAX_EXPONENT = 700.0  # exp of more would overflow


class FilterPass(NamedTuple):
    """What `Gaussian.run` found for each row, before it saw that row's label."""

    scores: Array
    """The predicted numbers, or the log-odds."""
    variances: Array
    """The variances of z·w. They leave out the noise."""
    log_densities: Array
    """For numbers, each label's log-density up to a constant. It is 0 for a missing label."""
    sites: Array
    """For classes, the mean and precision of the Gaussian that stands in for each label: (2, n)."""


@attrs.define(eq=False)
class Gaussian:
    """A belief that weights w ~ N(mean, root·rootᵀ), which labels update in place.

    A number is z·w + offset plus noise of variance 1, and its update is exact. A class has those
    log-odds, and its update matches the posterior's mean and covariance. Keeping a root of the
    covariance (Potter's filter) keeps variances positive at any scale.

    Parameters
    ----------
    mean
        Shape (d,).
    root
        Shape (d, d).

    Examples
    --------
    >>> belief = Gaussian.isotropic(1)
    >>> belief.run(np.ones((2, 1)), np.array([4.0, 5.0]), np.zeros(2), classes=False).scores
    array([0., 2.])
    >>> belief.mean.round(6), belief.last_pass.variances.round(6)
    (array([3.]), array([1. , 0.5]))
    """

    exact: ClassVar[bool] = True
    """False takes the cheaper E σ(a) ≈ σ(E a / √(1 + π·Var a / 8)) for classes, with no sites."""
    mean: Array
    root: Array
    last_pass: FilterPass | None = attrs.field(default=None, init=False, repr=False)
    """The result of the latest `run`. It is neither copied nor saved."""

    @classmethod
    def isotropic(cls, d: int, precision: float = 1.0) -> Self:
        """The belief N(0, I/`precision`) about d weights."""
        root = np.zeros((d, d))
        root.ravel()[:: d + 1] = precision**-0.5
        return cls(np.zeros(d), root)

    def __deepcopy__(self, _: object) -> Self:
        return type(self)(self.mean.copy(), self.root.copy())

    def variances(self, Z: Array) -> Array:
        """The variance of z·w for each row of Z, which has shape (n, d)."""
        variances: Array = np.square(Z @ self.root).sum(axis=1)
        return variances

    def predict(self, Z: Array, offset: Array, classes: bool) -> Array:
        """Each row's expected number, or its log-odds, for Z (n, d) and `offset` (n,)."""
        means = Z @ self.mean + offset
        return _log_odds(means, self.variances(Z), self.exact) if classes else means

    def run(
        self, Z: Array, y: Array, offset: Array, classes: bool, sites: Array | None = None
    ) -> FilterPass:
        """Predict each row, and then learn its label.

        Parameters
        ----------
        Z, y, offset
            Shapes (n, d), (n,) and (n,). A row whose label is NaN is only predicted.
        classes
            Whether the labels are ±1.
        sites
            Those of an earlier pass over the same rows. Each is then replaced, given all the
            others: a sweep of expectation propagation (Minka 2001).
        """
        if Z.shape != (len(y), len(self.mean)) or len(offset) != len(y):
            raise LltkError(f"Give a label, an offset and {len(self.mean)} features for each row.")
        out = np.zeros((5, len(y)))
        if sites is not None:
            out[3:] = sites
        rows = read_only(Z), read_only(y), read_only(offset)
        _filter(self.mean, self.root, *rows, self._rule(classes), out)
        self.last_pass = FilterPass(out[0], out[1], out[2], out[3:])
        return self.last_pass

    def replay(self, Z: Array, y: Array, classes: bool) -> Array:
        """The scores (task, row) of a pass from this belief over each task in Z (task, row, d)."""
        if Z.shape != (*y.shape, len(self.mean)):
            raise LltkError(f"Give a label and {len(self.mean)} features for each row.")
        rows = read_only(Z), read_only(y), read_only(np.zeros(y.shape[1]))
        return _filter_each(self.mean, self.root, *rows, self._rule(classes))

    def _rule(self, classes: bool) -> int:
        return (_EXACT if self.exact else _APPROXIMATE) if classes else _NUMBERS


@kernel
def _filter(
    mean: Array, root: Array, Z: Array, y: Array, offset: Array, rule: int, out: Array
) -> None:
    """One pass. It updates `mean` and `root`, and fills `out` with the rows of a `FilterPass`.

    A label takes gain·stepᵀ off the root. That waits for the next row's loop over the root.
    """
    d = len(mean)
    projected, gain, step = np.zeros(d), np.zeros(d), np.zeros(d)
    for i in range(len(y)):
        score, variance = offset[i], 0.0
        for k in range(d):
            projected[k] = 0.0
        for j in range(d):
            z, own = Z[i, j], gain[j]
            score, gain[j] = score + z * mean[j], 0.0
            for k in range(d):
                entry = root[j, k] - own * step[k]
                root[j, k] = entry
                projected[k] += z * entry
        for k in range(d):
            variance += projected[k] * projected[k]
        out[1, i] = variance

        # The slope and the curvature are those of ln P(y) in the score's mean.
        if rule == _NUMBERS:
            kept = curvature = 1 / (1 + variance)
            out[0, i], slope = score, (y[i] - score) * curvature
        else:
            if rule == _EXACT:
                out[0, i], slope, curvature = _replace_site(score, variance, y[i], out[3:, i])
            else:
                out[0, i], slope, curvature = _approximate_moments(score, variance, y[i])
            kept = max(1 - curvature * variance, 0.0)
        if y[i] != y[i]:
            continue
        if rule == _NUMBERS:
            out[2, i] = (math.log(curvature) - slope * (y[i] - score)) / 2

        shrink = curvature / (1 + math.sqrt(kept))
        for j in range(d):
            own = 0.0
            for k in range(d):
                own += root[j, k] * projected[k]
            mean[j] += slope * own
            gain[j], step[j] = own, shrink * projected[j]
    for j in range(d):
        for k in range(d):
            root[j, k] -= gain[j] * step[k]


@kernel
def _filter_each(mean: Array, root: Array, Z: Array, y: Array, offset: Array, rule: int) -> Array:
    scores, out = np.empty(y.shape), np.zeros((5, len(offset)))
    for task in range(len(y)):
        out[3:] = 0.0
        _filter(mean.copy(), root.copy(), Z[task], y[task], offset, rule, out)
        for i in range(len(offset)):
            scores[task, i] = out[0, i]
    return scores


@kernel
def _log_odds(means: Array, variances: Array, exact: bool) -> Array:
    for i in range(len(means)):
        given = means[i], variances[i], 1.0
        means[i] = (_exact_moments(*given) if exact else _approximate_moments(*given))[0]
    return means


@kernel
def _approximate_moments(mean: float, variance: float, y: float) -> tuple[float, float, float]:
    """For a score ~ N(mean, variance): the log-odds, the slope and the curvature (MacKay 1992)."""
    moderation = 1 / math.sqrt(1 + math.pi / 8 * variance)
    miss = 1 / (1 + math.exp(min(y * moderation * mean, _MAX_EXPONENT)))
    return moderation * mean, y * moderation * miss, moderation * moderation * miss * (1 - miss)


@kernel
def _exact_moments(mean: float, variance: float, y: float) -> tuple[float, float, float]:
    """The same, by integrating the logistic function. A missing label counts as +1."""
    sign = -1.0 if y < 0 else 1.0
    limit = _MAX_MARGIN * math.sqrt(variance + _SCALES[-1] ** -2)
    margin = min(max(sign * mean, -limit), limit)
    rarer, first, second = 0.0, 0.0, 0.0
    for k in range(len(_SHARES)):
        scale = 1 / math.sqrt(variance + _SCALES[k] ** -2)
        z = scale * margin
        density = _SHARES[k] * scale * math.exp(-z * z / 2) / math.sqrt(2 * math.pi)
        rarer += _SHARES[k] * math.erfc(abs(z) / math.sqrt(2)) / 2
        first += density
        second -= density * scale * z
    right, wrong = (rarer, 1 - rarer) if margin < 0 else (1 - rarer, rarer)
    slope = first / right
    curvature = slope * slope - second / right if abs(margin) < limit else 0.0
    share = min(max(curvature * (4 + variance), _MIN_CURVATURE), _MAX_CURVATURE)
    return sign * math.log(right / wrong), sign * slope, share / (4 + variance)


@kernel
def _replace_site(
    mean: float, variance: float, y: float, site: Array
) -> tuple[float, float, float]:
    """The same, for taking a row's `site` out of the belief and putting a new one in its place."""
    precision, pull = site[1], site[1] * (mean - site[0])
    widen = 1 / max(1 - precision * variance, _MIN_CAVITY)
    mean, variance = mean + widen * variance * pull, widen * variance
    log_odds, slope, curvature = _exact_moments(mean, variance, y)
    site[0], site[1] = mean + slope / curvature, curvature / (1 - curvature * variance)
    return log_odds, widen * (pull + slope), widen * (widen * curvature - precision)
