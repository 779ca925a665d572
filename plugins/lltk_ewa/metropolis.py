"""Step iii of Algorithm 4: a Metropolis chain over matrices whose columns have length 1."""

from __future__ import annotations

from collections.abc import Callable
from math import exp

import attrs
import numpy as np

from lltk import Array, kernel, state_type

_ACCEPTANCE = 0.25  # the share of accepted proposals that a self-tuned width aims for
_WIDTHS = (1e-6, 2.0)  # wider proposals are all but uniform
_TUNING_RATE = 0.1  # of the width's logarithm, for each proposal


@state_type("lltk_ewa.Chain")
@attrs.frozen(eq=False)
class MetropolisChain:
    """The current `dictionary`, its total `loss` on the history, and the proposals' `width` σ."""

    dictionary: Array
    width: float
    loss: float = 0.0

    @classmethod
    def start(
        cls, features: int, atoms: int, width: float, rng: np.random.Generator
    ) -> MetropolisChain:
        """A draw from the prior π₁, under which each column is uniform on the sphere."""
        shape = features, atoms
        return cls(normalised(np.zeros(shape), rng.standard_normal(shape)), width)

    def moved(
        self,
        loss_of: Callable[[Array], float],
        temperature: float,
        proposals: int,
        rng: np.random.Generator,
    ) -> tuple[MetropolisChain, int]:
        """The chain after some steps toward π ∝ exp(−loss/temperature), and how many it took."""
        dictionary, loss, accepted = self.dictionary, self.loss, 0
        jumps = rng.normal(0.0, self.width, (proposals, *dictionary.shape))
        # A rise r is below such an allowance with probability min{1, exp(−r/temperature)}.
        allowances = rng.exponential(temperature, proposals).tolist()
        for jump, allowance in zip(jumps, allowances, strict=True):
            proposal = normalised(dictionary, jump)
            proposed_loss = loss_of(proposal)
            if proposed_loss - loss <= allowance:
                dictionary, loss, accepted = proposal, proposed_loss, accepted + 1
        return MetropolisChain(dictionary, self.width, loss), accepted

    def tuned(self, accepted: int, proposals: int) -> MetropolisChain:
        """With wider proposals if many were accepted, and narrower ones if few were."""
        rate = min(_TUNING_RATE * proposals, 1.0)
        width = self.width * exp(rate * (accepted / proposals - _ACCEPTANCE))
        return MetropolisChain(self.dictionary, min(max(width, _WIDTHS[0]), _WIDTHS[1]), self.loss)


@kernel
def normalised(matrix: Array, jump: Array) -> Array:
    """`matrix + jump`, with each column divided by its length."""
    result = np.empty(matrix.shape)
    for k in range(matrix.shape[1]):
        squares = 0.0
        for j in range(matrix.shape[0]):
            result[j, k] = matrix[j, k] + jump[j, k]
            squares += result[j, k] * result[j, k]
        for j in range(matrix.shape[0]):
            result[j, k] /= np.sqrt(squares)
    return result
