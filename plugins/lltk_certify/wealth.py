"""The sequential test of "this frozen predictor errs less often than ε", and its level.

The test bets on each draw being right. Let p be the chance of an error at the edge of the null: ε
for independent draws, and errors left over rows left for draws from a pile. A bet multiplies the
wealth by a share a on an error, and by (1 − ap)/(1 − p) otherwise. Under the null that has mean 1
at most, so a mixture of such bets is a nonnegative supermartingale. By Ville's inequality it
reaches 1/α with probability at most α, however long the test runs and whenever it gives up.
A draw that is a fraction x of an error gets x times the first factor and 1 − x times the second.
That is linear and falling in x, so the same holds.
"""

import math
from bisect import bisect_left
from collections.abc import Callable

import attrs
import numpy as np
import scipy
from numpy.typing import ArrayLike

from lltk import Array, state_type

_ALTERNATIVES = np.array([0.0, 0.15, 0.35, 0.55, 0.75, 0.9])  # error rates, as shares of ε
_MIXTURE = np.array([0.3, 0.25, 0.2, 0.13, 0.09, 0.03])  # the weight of each alternative
_FIRST_BAR = math.log(0.1)  # at first, the test gives up where its log wealth falls to this
_ALMOST_ONE = 1 - 1e-12
FEWEST_ASKED = 25  # the fewest rows worth a request to a person


def recycled_level(delta: float, failures: int) -> float:
    """δγ(F), with γ(F) = 4/((F + 4)(F + 5)): the level of a test after F that have not passed.

    Until a test passes falsely, the k-th one with a true null has F ≥ k − 1. As γ falls and sums
    to 1, the chance of any false pass is at most δ, however many tests there are.

    >>> recycled_level(0.05, failures=0)
    0.01
    """
    return delta * 4 / ((failures + 4) * (failures + 5))


def expected_draws(error: ArrayLike, epsilon: ArrayLike, alpha: float) -> Array:
    """About how many independent draws it takes to pass, or infinity if `error` is ε or more."""
    error, epsilon = np.asarray(error), np.minimum(epsilon, _ALMOST_ONE)
    growth = scipy.special.rel_entr(error, epsilon) + scipy.special.rel_entr(1 - error, 1 - epsilon)
    return np.where(error < epsilon, (1 - math.log(alpha)) / np.maximum(growth, 1e-300), np.inf)


@state_type("lltk_vote.SequentialTest")
@attrs.frozen
class SequentialTest:
    """A test of "the error is below `epsilon`", at level `alpha`, within `patience` draws.

    Draws are independent, or else are made without replacement from a pile of so many `rows`.
    A pile's draws may be `fractions` of an error, from 0 to 1.
    """

    epsilon: float
    alpha: float
    patience: int
    rows: int | None = None
    fractions: bool = False

    @property
    def goal(self) -> float:
        """The logarithm of the wealth that passes."""
        return -math.log(self.alpha)

    def log_wealth(self, draws: ArrayLike, errors: ArrayLike) -> Array:
        """The logarithm of the wealth after so many independent draws and errors among them."""
        right = np.asarray(draws) - np.asarray(errors)
        return _mixed(right[..., None] * _gains(self.epsilon), errors)

    def path(self, wrong: ArrayLike) -> Array:
        """The logarithm of the wealth after each draw, given which of them were `wrong`.

        For a pile, it is +∞ once counting shows the null false, and −∞ once it shows it true.
        """
        wrong = np.asarray(wrong, dtype=np.float64)
        draws, errors = np.arange(1, len(wrong) + 1), np.cumsum(wrong)
        if self.rows is None:
            return self.log_wealth(draws, errors)
        errors_left, rows_left = round(self.epsilon * self.rows, 10) - errors, self.rows - draws
        chances = np.clip((errors_left + wrong) / (rows_left + 1), 0, _ALMOST_ONE)
        shares, gains = wrong[:, None], _gains(chances)
        if self.fractions:
            factors = shares * _ALTERNATIVES + (1 - shares) * np.exp(gains)
            wealth = _mixed(np.cumsum(np.log(np.maximum(factors, 1e-300)), axis=0), 0)
        else:
            wealth = _mixed(np.cumsum((1 - shares) * gains, axis=0), errors)
        return np.select([errors_left <= 0, errors_left > rows_left], [-np.inf, np.inf], wealth)

    def bar(self, draws: ArrayLike) -> Array:
        """The logarithm of the wealth at which to give up. It rises to the goal."""
        spent = np.asarray(draws, dtype=np.float64) / self.patience
        return _FIRST_BAR + (self.goal - _FIRST_BAR) * spent**2

    def verdicts(self, draws: ArrayLike, errors: ArrayLike) -> Array:
        """+1 to pass, -1 to give up and 0 to go on, after so many independent draws and errors."""
        wealth = self.log_wealth(draws, errors)
        return np.where(wealth >= self.goal, 1.0, np.where(wealth <= self.bar(draws), -1.0, 0.0))

    def verdict(self, wrong: ArrayLike) -> bool | None:
        """After a batch of draws: True to pass, False to give up, and None to go on."""
        if not len(wealth := self.path(wrong)):
            return None
        if wealth.max() >= self.goal and wealth[-1] > -np.inf:
            return True
        return False if wealth[-1] <= self.bar(len(wealth)) else None

    def draws_to_pass(self, wrong: ArrayLike, rate: float, most: int) -> int:
        """How many more draws would pass if errors came at this `rate`, up to `most`."""
        past = np.asarray(wrong, dtype=np.float64)
        most = most if self.rows is None else min(most, self.rows - len(past))
        passes = self.path(np.append(past, np.full(most, rate)))[len(past) :] >= self.goal
        return int(passes.argmax()) + 1 if passes.any() else most

    def expected_draws(self, error: float) -> float:
        """About how long a predictor with this error takes to pass."""
        return float(expected_draws(max(error, 1e-9), self.epsilon, self.alpha))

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


def _gains(chance: ArrayLike) -> Array:
    """The logarithm of what each bet gains on a right draw, where an error has this chance."""
    chance = np.asarray(chance)[..., None]
    gains: Array = np.log1p(-chance * _ALTERNATIVES) - np.log1p(-chance)
    return gains


def _mixed(gains: Array, errors: ArrayLike) -> Array:
    """The logarithm of the mixture's wealth, from each bet's summed gains and the errors."""
    losses = np.asarray(errors)[..., None] * np.log(np.maximum(_ALTERNATIVES, 1e-300))
    wealth: Array = np.logaddexp.reduce(np.log(_MIXTURE) + gains + losses, axis=-1)
    return wealth
