"""Exponential weights over a finite list of experts, with a fixed rate or AdaHedge's."""

from __future__ import annotations

import math

import attrs
import numpy as np
from numpy.typing import ArrayLike

from lltk.core.arrays import Array, read_only
from lltk.core.errors import LltkError
from lltk.core.kernels import kernel
from lltk.core.state_types import state_type

_MAX_EXPONENT = 700.0  # exp(−700) is still a normal number, so no weight underflows


@state_type("lltk.Hedge")
@attrs.frozen(eq=False)
class Hedge:
    """Immutable weights π ∝ prior · exp(−η · total loss) over K experts. Begin with `start`.

    Parameters
    ----------
    prior
        The first weights, of shape (K,).
    behind
        How far each expert's total loss lies above the least, of shape (K,). Keeping this, and
        not the weights, lets an expert recover from any deficit.
    learning_rate
        η, or None for AdaHedge's ln K / gap (de Rooij, van Erven, Grünwald and Koolen 2014).
    gap
        The sum of the mixability gaps so far or, for a fixed η, of Hoeffding's bounds on them.

    Examples
    --------
    >>> Hedge.start(2, learning_rate=np.log(3)).updated(np.array([0.0, 1.0])).weights.round(6)
    array([0.75, 0.25])
    """

    prior: Array
    behind: Array
    learning_rate: float | None = None
    gap: float = 0.0
    weights: Array = attrs.field(init=False)

    @weights.default
    def _current_weights(self) -> Array:
        weights = np.empty(len(self.prior))
        _weigh(self.prior, self.behind, self._temperature(), weights)
        return read_only(weights)

    @classmethod
    def start(
        cls, size: int, learning_rate: float | None = None, prior: ArrayLike | None = None
    ) -> Hedge:
        """The weights of `size` experts before any loss: in proportion to `prior`, or equal."""
        masses = np.ones(size) if prior is None else np.asarray(prior, dtype=np.float64)
        if size < 1 or masses.shape != (size,) or not (np.isfinite(masses) & (masses > 0)).all():
            raise LltkError(f"The prior needs a weight above 0 for each of {size} candidates.")
        return cls(masses / masses.sum(), np.zeros(size), learning_rate)

    def updated(self, losses: Array) -> Hedge:
        """The weights after one round in which the experts had these `losses`, of shape (K,)."""
        if not math.isfinite(losses.sum()):
            raise LltkError("A candidate's loss is not finite. Nothing was learned.")
        return self.run(losses[None])[0]

    def run(self, losses: Array) -> tuple[Hedge, Array]:
        """Play many rounds. Return the weights after them, and those that each round used.

        `losses` and the second result have shape (rounds, K). A round with NaN teaches nothing.
        """
        if losses.shape[1:] != self.prior.shape:
            raise LltkError(f"Each round needs a loss for each of {len(self.prior)} candidates.")
        behind, rate = self.behind.copy(), float(self.learning_rate or 0)
        weights, gap = _run(self.prior, behind, rate, float(self.gap), read_only(losses))
        return Hedge(self.prior, behind, self.learning_rate, gap), weights

    def regret_bound(self) -> float:
        """The most by which the weighted losses so far, summed, exceed the best expert's.

        The mix losses of rates that never rise sum to at most any expert's total plus
        ln(1/prior)/η, and the gaps make up the rest. For AdaHedge that is twice the gap.
        """
        return float((self.behind - np.log(self.prior) * self._temperature()).min()) + self.gap

    def _temperature(self) -> float:
        return _temperature.python(self.learning_rate or 0.0, self.gap, len(self.prior))


@kernel
def _temperature(rate: float, gap: float, size: int) -> float:
    """1/η, where a `rate` of 0 stands for AdaHedge. It is 0 while that follows the leader."""
    if rate:
        return 1 / rate
    return gap / math.log(size) if gap and size > 1 else 0.0


@kernel
def _weigh(prior: Array, behind: Array, temperature: float, weights: Array) -> float:
    """Fill in the `weights`, and return the soft minimum −ln Σ prior·exp(−η·behind) / η."""
    total = 0.0
    for k in range(len(prior)):
        weights[k] = prior[k]
        if behind[k] > 0:
            weights[k] *= math.exp(-min(behind[k] / temperature, _MAX_EXPONENT)) * (temperature > 0)
        total += weights[k]
    for k in range(len(prior)):
        weights[k] /= total
    return -temperature * math.log(total)


@kernel
def _run(
    prior: Array, behind: Array, rate: float, gap: float, losses: Array
) -> tuple[Array, float]:
    """Each round's weights, and the gap after them all. It updates `behind` in place."""
    rounds, size = losses.shape
    weights, excess, scratch = np.empty((rounds, size)), np.empty(size), np.empty(size)
    for t in range(rounds):
        temperature = _temperature(rate, gap, size)
        before = _weigh(prior, behind, temperature, weights[t])
        least, most, expected, lead = np.inf, -np.inf, 0.0, np.inf
        for k in range(size):
            least, most = min(least, losses[t, k]), max(most, losses[t, k])
        for k in range(size):
            excess[k] = losses[t, k] - least
            expected += weights[t, k] * excess[k]
        if expected != expected:
            continue
        for k in range(size):
            behind[k] += excess[k]
            lead = min(lead, behind[k])
        for k in range(size):
            behind[k] -= lead
        if rate:
            gap += (most - least) * min(rate * (most - least) / 8, 1.0)
        else:
            mix_loss = lead + _weigh(prior, behind, temperature, scratch) - before
            gap += max(expected - mix_loss, 0.0)
    return weights, gap
