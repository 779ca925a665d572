"""The Gaussian filter for counts: negative binomial regression, one row at a time."""

from __future__ import annotations

import math
from typing import Self

import attrs
import numpy as np

from lltk.core.arrays import Array
from lltk.core.errors import LltkError
from lltk.core.gaussian import FilterPass, Gaussian
from lltk.core.kernels import kernel

# The values of ln α that are weighed, one apart, and a normal prior over them.
_LEAST_LOG, _GRID_SIZE = -12.0, 16
_USUAL_LOG, _LOG_VARIANCE = -1.5, 9.0
_DECAY = 0.9995  # of the evidence, so that the misses of an early, poor model fade
_EARLY_ROWS, _WEIGH_EVERY = 1000, 8  # after the early rows, a sample is enough to follow α
_FAR = 2.0  # standard deviations of a score

_NODES, _WEIGHTS = np.polynomial.hermite_e.hermegauss(7)
_NEWTON_STEPS, _NEWTON_TOLERANCE = 50, 1e-3
_MAX_HEIGHT = 50.0  # ln of a node's mass over the mode's, which only rounding could pass
_MAX_SPREAD = 2.0  # the most variance that may raise a mean: a log-normal tail is too heavy beyond
_MIN_VARIANCE, _MIN_CAVITY, _MIN_PRECISION = 1e-8, 1e-12, 1e-12
_MIN_SHARE = 0.1  # of the curvature at the mode, that a site keeps whatever the quadrature says


@attrs.define(eq=False)
class CountGaussian(Gaussian):
    """A `Gaussian` belief about weights, which counts update in place.

    A count has the mean μ = exp(z·w + offset) and the variance μ + αμ². Its update matches the
    posterior's mean and covariance, and a score is the logarithm of the expected count. The
    dispersion α is the one under which the counts so far were best predicted.

    Where the methods are told `classes=False`, the labels are numbers as for any `Gaussian`.

    Parameters
    ----------
    mean, root
        As for `Gaussian`.
    evidence
        What the counts so far say of α. Another belief may start from it: it is never changed.

    Examples
    --------
    >>> belief = CountGaussian.isotropic(1, precision=0.1)
    >>> _ = belief.run(np.ones((90, 1)), np.tile([0.0, 2.0, 10.0], 30), np.zeros(90), True)
    >>> np.exp(belief.mean).round(), round(belief.dispersion)
    (array([4.]), 2)
    """

    evidence: Array = attrs.field(factory=lambda: np.zeros(_GRID_SIZE + 1))

    def __deepcopy__(self, _: object) -> Self:
        return type(self)(self.mean.copy(), self.root.copy(), self.evidence)

    @property
    def dispersion(self) -> float:
        """α. It is near 0 for Poisson counts."""
        return _dispersion(self.evidence)

    def predict(self, Z: Array, offset: Array, classes: bool) -> Array:
        scores = super().predict(Z, offset, False)
        return scores + np.minimum(self.variances(Z), _MAX_SPREAD) / 2 if classes else scores

    def run(
        self, Z: Array, y: Array, offset: Array, classes: bool, sites: Array | None = None
    ) -> FilterPass:
        if not classes:
            return super().run(Z, y, offset, False)
        if Z.shape != (len(y), len(self.mean)) or len(offset) != len(y):
            raise LltkError(f"Give a label, an offset and {len(self.mean)} features for each row.")
        out, self.evidence = np.zeros((5, len(y))), self.evidence.copy()
        if sites is not None:
            out[3:] = sites
        rows = Z.copy(), y.copy(), offset.copy()  # one memory layout, so one compiled kernel
        _filter(self.mean, self.root, self.evidence, *rows, sites is None, out)
        self.last_pass = FilterPass(out[0], out[1], out[2], out[3:])
        return self.last_pass


@kernel
def _filter(
    mean: Array,
    root: Array,
    evidence: Array,
    Z: Array,
    y: Array,
    offset: Array,
    fresh: bool,
    out: Array,
) -> None:
    """Replace each row's site in `out`. Only `fresh` rows add to the `evidence` and its count."""
    d = len(mean)
    projected, size = np.zeros(d), 1 / _dispersion(evidence)
    for i in range(len(y)):
        score, variance = offset[i], 0.0
        projected[:] = 0.0
        for j in range(d):
            score += Z[i, j] * mean[j]
            for k in range(d):
                projected[k] += Z[i, j] * root[j, k]
        for k in range(d):
            variance += projected[k] * projected[k]
        out[0, i], out[1, i] = score + min(variance, _MAX_SPREAD) / 2, variance
        if y[i] != y[i]:
            continue

        old_precision, old_pull = out[4, i], out[4, i] * (out[3, i] - score)
        widened = max(variance / max(1 - old_precision * variance, _MIN_CAVITY), _MIN_VARIANCE)
        cavity = score - widened * old_pull
        if fresh:
            evidence[-1] += 1
            # A first count that is far off speaks against the prior, not for a wide dispersion.
            far = evidence[-1] == 1 and (math.log(y[i] + 0.5) - cavity) ** 2 > _FAR**2 * widened
            if not far and (evidence[-1] < _EARLY_ROWS or evidence[-1] % _WEIGH_EVERY == 0):
                for k in range(_GRID_SIZE):
                    own = _site(cavity, widened, y[i], math.exp(-_LEAST_LOG - k))[0]
                    evidence[k] = _DECAY * evidence[k] + own
                size = 1 / _dispersion(evidence)
        _, out[3, i], out[4, i] = _site(cavity, widened, y[i], size)

        added = out[4, i] - old_precision
        kept = 1 / max(1 + added * variance, _MIN_CAVITY)
        slope = (out[4, i] * (out[3, i] - score) - old_pull) * kept
        shrink = added * kept / (1 + math.sqrt(kept))
        for j in range(d):
            gain = 0.0
            for k in range(d):
                gain += root[j, k] * projected[k]
            mean[j] += slope * gain
            for k in range(d):
                root[j, k] -= shrink * gain * projected[k]


@kernel
def _dispersion(evidence: Array) -> float:
    """The likeliest α: the top of a parabola through the best ln α and its neighbours."""
    best, top = 1, -np.inf
    for k in range(1, _GRID_SIZE - 1):
        height = evidence[k] - (_LEAST_LOG + k - _USUAL_LOG) ** 2 / (2 * _LOG_VARIANCE)
        if height > top:
            best, top = k, height
    log = _LEAST_LOG + best
    slope = (evidence[best + 1] - evidence[best - 1]) / 2 - (log - _USUAL_LOG) / _LOG_VARIANCE
    bend = max(2 * evidence[best] - evidence[best + 1] - evidence[best - 1], 0.0)
    return math.exp(log + min(max(slope / (bend + 1 / _LOG_VARIANCE), -1.0), 1.0))


@kernel
def _site(mean: float, variance: float, y: float, size: float) -> tuple[float, float, float]:
    """For ln μ ~ N(mean, variance) and α = 1/size: ln P(y), and the mean and precision of y's site.

    ln P(y) leaves out ln y!. The integrals are by Gauss-Hermite quadrature about the mode.
    """
    trust = variance / (1 / (y + 0.5) + 1 / size + variance)
    mode, log_size, curvature = mean + trust * (math.log(y + 0.5) - mean), math.log(size), 0.0
    for _ in range(_NEWTON_STEPS):
        share, rest = 1 / (1 + math.exp(log_size - mode)), 1 / (1 + math.exp(mode - log_size))
        curvature = (y + size) * share * rest
        step = (y * rest - size * share - (mode - mean) / variance) / (curvature + 1 / variance)
        mode += min(max(step, -1.0), 1.0)
        if abs(step) < _NEWTON_TOLERANCE:
            break

    width, top = 1 / math.sqrt(curvature + 1 / variance), _log_kernel(mode - log_size, y, size)
    total, first, second = 0.0, 0.0, 0.0
    for k in range(len(_NODES)):
        away = width * _NODES[k]
        prior = away * (away + 2 * (mode - mean)) / variance
        height = _log_kernel(mode + away - log_size, y, size) - top + (_NODES[k] ** 2 - prior) / 2
        mass = _WEIGHTS[k] * math.exp(min(height, _MAX_HEIGHT))
        total, first, second = total + mass, first + mass * away, second + mass * away * away
    moved, spread = mode + first / total - mean, second / total - (first / total) ** 2
    precision = 1 / max(spread, _MIN_SHARE * width * width) - 1 / variance
    precision = max(precision, _MIN_SHARE * curvature, _MIN_PRECISION)
    log_mass = math.log(total * width / math.sqrt(2 * math.pi * variance))
    log_mass += (
        top - (mode - mean) ** 2 / (2 * variance) + math.lgamma(y + size) - math.lgamma(size)
    )
    return log_mass, mean + moved * (1 + 1 / (variance * precision)), precision


@kernel
def _log_kernel(log_odds: float, y: float, size: float) -> float:
    """ln pʸ(1 − p)^size, where p has these log-odds."""
    tail = math.log1p(math.exp(-abs(log_odds)))
    return y * min(log_odds, 0.0) - size * max(log_odds, 0.0) - (y + size) * tail
