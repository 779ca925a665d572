"""How a label depends on its score: the observation models that every filter shares.

A filter believes that a row's score s is N(mean, variance). A label then enters as its *site*: the
Gaussian factor exp(pull·(s − mean) − precision·(s − mean)²/2) that gives the posterior the right
mean and variance. For a number that is exact.
"""

from __future__ import annotations

import math

import attrs
import numpy as np

from lltk.core.arrays import Array, read_only
from lltk.core.kernels import kernel
from lltk.core.losses import Loss
from lltk.core.state_types import state_type

NORMAL, BERNOULLI, MODERATED, NEGATIVE_BINOMIAL = range(4)

# The logistic function is Σ share·Φ(scale·x), to within 3·10⁻⁹ (Monahan and Stefanski 1992).
_SHARES = (0.003246343272134, 0.051517477033972, 0.195077912673858, 0.315569823632818,
           0.274149576158423, 0.131076880695470, 0.027912418727972, 0.001449567805354)  # fmt: skip
_SCALES = (1.365340806296348, 1.059523971016916, 0.830791313765644, 0.650732166639391,
           0.508135425366489, 0.396313345166341, 0.308904252267995, 0.238212616409306)  # fmt: skip
_MAX_MARGIN = 4.5  # in standard deviations of the widest Φ, beyond which the sum's tail is too thin
_MAX_EXPONENT = 700.0  # exp of more would overflow
_MAX_COPIES = 16  # a heavier row is learned as this many copies, each with a share of its weight
MIN_PRECISION = 1e-12

# The values of ln α that are weighed, one apart, and a normal prior over them.
_LEAST_LOG, _GRID_SIZE, _USUAL_LOG, _LOG_VARIANCE = -12.0, 16, -1.5, 9.0
_DECAY = 0.9995  # of the evidence, so that the misses of an early, poor model fade
_EARLY_ROWS, _WEIGH_EVERY = 1000, 8  # after the early rows, a sample is enough to follow α
_NODES, _WEIGHTS = np.polynomial.hermite_e.hermegauss(7)
_NEWTON_STEPS, _NEWTON_TOLERANCE = 50, 1e-3
_MAX_HEIGHT = 50.0  # ln of a node's mass over the mode's, which only rounding could pass
_MAX_SPREAD = 2.0  # the most variance that may raise a mean: a log-normal tail is too heavy beyond
_MIN_VARIANCE = 1e-8
_MIN_SHARE = 0.1  # of the curvature at the mode, that a site keeps whatever the quadrature says
_NO_EVIDENCE = read_only(np.zeros(_GRID_SIZE + 1))


@state_type("lltk.Likelihood")
@attrs.frozen(eq=False)
class Likelihood:
    """An observation model.

    Attributes
    ----------
    kind
        `NORMAL`: the label is the score plus noise. `BERNOULLI`: it is ±1, with the score as its
        log-odds. `MODERATED`: the same, by MacKay's (1992) cheaper integral, which suits small
        variances. `NEGATIVE_BINOMIAL`: it is a count of mean μ = exp(score) and variance μ + αμ².
    evidence
        What the counts say of α: a log-likelihood for each value on a grid, and their number.
    """

    kind: int = BERNOULLI
    evidence: Array = attrs.field(factory=lambda: _NO_EVIDENCE)

    @classmethod
    def of(cls, loss: Loss, *, moderated: bool = False) -> Likelihood:
        """The model for a loss's kind of target."""
        if loss.family == "binary":
            return cls(MODERATED if moderated else BERNOULLI)
        return cls(NEGATIVE_BINOMIAL if loss.family == "count" else NORMAL)

    @property
    def dispersion(self) -> float:
        """α, under which the counts so far were best predicted. It is near 0 for Poisson counts."""
        return dispersion(self.evidence.copy())

    def scores(self, means: Array, variances: Array) -> Array:
        """What to predict for scores ~ N(means, variances): a number, log-odds or a log-mean."""
        if self.kind == NORMAL:
            return means
        scores: Array = self._observed(means, variances, np.full(len(means), np.nan), None)[0]
        return scores

    def sites(
        self, means: Array, variances: Array, y: Array, weight: Array | None = None
    ) -> tuple[Array, Array]:
        """The mean and the precision of each label's site. All arrays have the shape (n,)."""
        _, pulls, precisions = self._observed(means, variances, y, weight)
        return means + pulls / np.maximum(precisions, MIN_PRECISION), precisions

    def _observed(self, means: Array, variances: Array, y: Array, weight: Array | None) -> Array:
        weight = np.ones(len(y)) if weight is None else weight
        rows = read_only(means), read_only(variances), read_only(y), read_only(weight)
        return _observe_each(self.kind, *rows, 1 / self.dispersion)


@kernel
def _observe_each(
    kind: int, means: Array, variances: Array, y: Array, weight: Array, size: float
) -> Array:
    out = np.empty((3, len(y)))
    for i in range(len(y)):
        out[0, i], out[1, i], out[2, i] = observe(
            kind, means[i], variances[i], y[i], weight[i], size
        )
    return out


@kernel
def observe(
    kind: int, mean: float, variance: float, y: float, weight: float, size: float
) -> tuple[float, float, float]:
    """The prediction, and the pull and precision of the label's site. `size` is 1/α.

    A row of weight k teaches what k equal rows would. A label of NaN teaches nothing.
    """
    if kind == NORMAL:
        return mean, weight * (y - mean), weight
    copies = 1 if y != y else min(max(math.ceil(weight), 1), _MAX_COPIES)
    score, pull, precision = 0.0, 0.0, 0.0
    for copy in range(copies):
        left = variance / (1 + precision * variance)
        moved = left * pull
        if kind == NEGATIVE_BINOMIAL:
            own, own_pull, own_precision = mean + min(variance, _MAX_SPREAD) / 2, 0.0, 0.0
            if y == y:
                _, own_pull, own_precision = _count_site(mean + moved, left, y, size)
        else:
            own, own_pull, own_precision = _class_site(kind, mean + moved, left, y)
        score = score if copy else own
        pull += (own_pull + own_precision * moved) * weight / copies
        precision += own_precision * weight / copies
    return score, pull, precision


@kernel
def _class_site(kind: int, mean: float, variance: float, y: float) -> tuple[float, float, float]:
    """The log-odds, and the site, from the slope and curvature of ln P(y) in the mean."""
    sign = -1.0 if y < 0 else 1.0
    if kind == MODERATED:
        moderation = 1 / math.sqrt(1 + math.pi / 8 * variance)
        miss = 1 / (1 + math.exp(min(sign * moderation * mean, _MAX_EXPONENT)))
        log_odds, slope = moderation * mean, moderation * miss
        curvature = moderation * slope * (1 - miss)
    else:
        limit = _MAX_MARGIN * math.sqrt(variance + _SCALES[-1] ** -2)
        margin = min(max(sign * mean, -limit), limit)
        rarer, first, second = 0.0, 0.0, 0.0
        for k in range(len(_SHARES)):
            scale = 1 / math.sqrt(variance + 1 / (_SCALES[k] * _SCALES[k]))
            z = scale * margin
            density = _SHARES[k] * scale * math.exp(-z * z / 2) / math.sqrt(2 * math.pi)
            rarer += _SHARES[k] * math.erfc(abs(z) / math.sqrt(2)) / 2
            first += density
            second -= density * scale * z
        right, wrong = (rarer, 1 - rarer) if margin < 0 else (1 - rarer, rarer)
        log_odds, slope = sign * math.log(right / wrong), first / right
        curvature = slope * slope - second / right if abs(margin) < limit else 0.0
        # No logistic label has more curvature than 1 / (4 + variance).
        curvature = min(max(curvature * (4 + variance), MIN_PRECISION), 0.999) / (4 + variance)
    left = 1 - curvature * variance
    return log_odds, sign * slope / left, curvature / left


@kernel
def _count_site(mean: float, variance: float, y: float, size: float) -> tuple[float, float, float]:
    """ln P(y) less ln y!, and the site, by Gauss-Hermite quadrature about the mode."""
    variance = max(variance, _MIN_VARIANCE)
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
        height = _log_kernel(mode + away - log_size, y, size) - top
        mass = _WEIGHTS[k] * math.exp(
            min(height + (_NODES[k] * _NODES[k] - prior) / 2, _MAX_HEIGHT)
        )
        total, first, second = total + mass, first + mass * away, second + mass * away * away
    first, second = first / total, second / total
    precision = 1 / max(second - first * first, _MIN_SHARE * width * width) - 1 / variance
    precision = max(precision, _MIN_SHARE * curvature, MIN_PRECISION)
    log_mass = math.log(total * width / math.sqrt(2 * math.pi * variance)) + top
    log_mass += math.lgamma(y + size) - math.lgamma(size) - (mode - mean) ** 2 / (2 * variance)
    return log_mass, (mode + first - mean) * (precision + 1 / variance), precision


@kernel
def _log_kernel(log_odds: float, y: float, size: float) -> float:
    """ln pʸ(1 − p)^size, where p has these log-odds."""
    tail = math.log1p(math.exp(-abs(log_odds)))
    return y * min(log_odds, 0.0) - size * max(log_odds, 0.0) - (y + size) * tail


@kernel
def weigh_count(evidence: Array, mean: float, variance: float, y: float, weight: float) -> float:
    """Add a count to the `evidence` of α, in place, and return 1/α."""
    evidence[-1] += 1
    # A first count that is far off speaks against the prior, not for a wide dispersion.
    far = evidence[-1] == 1 and (math.log(y + 0.5) - mean) ** 2 > 4 * variance
    if not far and (evidence[-1] < _EARLY_ROWS or evidence[-1] % _WEIGH_EVERY == 0):
        for k in range(_GRID_SIZE):
            own = _count_site(mean, variance, y, math.exp(-_LEAST_LOG - k))[0]
            evidence[k] = _DECAY * evidence[k] + weight * own
    return 1 / dispersion(evidence)


@kernel
def dispersion(evidence: Array) -> float:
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
