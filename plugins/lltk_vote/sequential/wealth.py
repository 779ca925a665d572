"""The sequential test of "this frozen predictor's error is at most ε".

The test bets that the error is below ε. Its wealth is a mixture of Bernoulli likelihood ratios,
which is a nonnegative supermartingale whenever the error is ε or more. By Ville's inequality it
then reaches 1/α with probability at most α, however long the test runs and whenever it gives up.
"""

import math
from bisect import bisect_left
from collections.abc import Callable

import attrs
import numpy as np
from numpy.typing import ArrayLike

from lltk import Array, state_type

_ALTERNATIVES = np.array([0.0, 0.15, 0.35, 0.55, 0.75, 0.9])  # error rates, as shares of ε
_MIXTURE = np.array([0.3, 0.25, 0.2, 0.13, 0.09, 0.03])  # the weight of each alternative
_FIRST_BAR = math.log(0.1)  # at first, the test gives up where its log wealth falls to this
FEWEST_ASKED = 25  # the fewest rows worth a request to a person


@state_type("lltk_vote.SequentialTest")
@attrs.frozen
class SequentialTest:
    """A test of "the error is below `epsilon`", at level `alpha`, within `patience` draws."""

    epsilon: float
    alpha: float
    patience: int

    @property
    def goal(self) -> float:
        """The logarithm of the wealth that passes."""
        return -math.log(self.alpha)

    def log_wealth(self, draws: ArrayLike, errors: ArrayLike) -> Array:
        """The logarithm of the wealth after so many draws, with so many errors among them."""
        errors = np.asarray(errors)[..., None]
        right = np.asarray(draws)[..., None] - errors
        gain = np.log1p(-self.epsilon * _ALTERNATIVES) - math.log1p(-self.epsilon)
        loss = np.log(np.maximum(_ALTERNATIVES, 1e-300))
        log_ratios = np.log(_MIXTURE) + right * gain + errors * loss
        wealth: Array = np.logaddexp.reduce(log_ratios, axis=-1)
        return wealth

    def verdicts(self, draws: ArrayLike, errors: ArrayLike) -> Array:
        """+1 to pass, -1 to give up and 0 to go on. The bar for going on rises to the goal."""
        wealth = self.log_wealth(draws, errors)
        bar = _FIRST_BAR + (self.goal - _FIRST_BAR) * (np.asarray(draws) / self.patience) ** 2
        return np.where(wealth >= self.goal, 1.0, np.where(wealth <= bar, -1.0, 0.0))

    def expected_draws(self, error: float) -> float:
        """About how long a predictor with this error takes to pass."""
        if error >= self.epsilon:
            return math.inf
        error = max(error, 1e-9)
        growth = error * math.log(error / self.epsilon)
        growth += (1 - error) * (math.log1p(-error) - math.log1p(-self.epsilon))
        return (self.goal + 1) / growth

    def fewest_draws(self, draws: int = 0, errors: int = 0) -> int:
        """How many more draws it takes to pass, if none of them is an error."""

        more = range(self.patience)
        return bisect_left(more, self.goal, key=lambda n: float(self.log_wealth(draws + n, errors)))

    def run(self, mistakes: Callable[[int], ArrayLike], *, in_bulk: bool = False) -> bool:
        """Whether the predictor passes. `mistakes(n)` says which of n fresh rows it gets wrong.

        No row beyond the one that passes is asked for, unless few requests matter more (`in_bulk`).
        """
        draws = errors = 0
        while True:
            wrong = np.cumsum(mistakes(self._next(draws, errors, in_bulk)))
            verdicts = self.verdicts(draws + 1 + np.arange(len(wrong)), errors + wrong)
            if verdicts.any():
                return bool(verdicts[verdicts != 0][0] > 0)
            draws, errors = draws + len(wrong), errors + int(wrong[-1])

    def _next(self, draws: int, errors: int, in_bulk: bool) -> int:
        """How many rows to ask for: enough to pass, unless giving up would waste many of them.

        That is at most half the draws so far, or 0.5/ε. In bulk it is four times them, or 3/ε.
        """
        if in_bulk:  # allow for more errors, at about the rate so far
            most = max(FEWEST_ASKED, math.ceil(3 / self.epsilon), 4 * draws)
            ahead = np.arange(FEWEST_ASKED, most + 1)
            expected = ahead * (errors + 1) / (draws + 3 / self.epsilon)
        else:
            ahead = np.arange(1, max(math.ceil(0.5 / self.epsilon), draws // 2) + 1)
            expected = np.zeros(len(ahead))
        passes = self.log_wealth(draws + ahead, errors + expected) >= self.goal
        return int(ahead[passes.argmax() if passes.any() else -1])
