"""Sample complexity: Theorem 1, equation (5), and the labels that Algorithms 1 and 2 need.

docs/majority-votes.md lists where these differ from the formulas as printed, and why.
"""

from bisect import bisect_left
from functools import lru_cache
from math import e, log, sqrt

import attrs
from attrs.validators import ge, gt, lt, optional

from lltk import LltkError


def deviation(
    vc_dimension: float, delta: float, rows: float, constant: float | None = None
) -> float:
    """Δ = 4(G(2n) + ln(8/δ))/n, where G is Sauer's bound on the log of the growth function.

    With probability 1 − δ, inequalities (1) and (2) hold with this Δ for the whole class.

    Parameters
    ----------
    vc_dimension, delta, rows
        The class's VC dimension, the chance of failure δ, and the size n of the sample.
    constant
        A value of C, to get equation (4) as printed: C(vc·ln n + ln(1/δ))/n. That is for
        comparison only, since the paper gives no C, and C = 1 is false.

    Examples
    --------
    >>> round(deviation(20, 0.05, 10_000), 4)
    0.0653
    """
    vc_dimension, delta, rows = _checked(vc_dimension, delta, rows)
    if constant is not None:
        return float(constant) * (vc_dimension * log(rows) - log(delta)) / rows
    return 4 * (_log_growth(vc_dimension, 2 * rows) + log(8 / delta)) / rows


def excess_deviation(vc_dimension: float, delta: float, rows: float) -> float:
    """Δ = 12(G(2n) + ln(12/δ))/n, which also gives (3), for a minimiser of the training error.

    The parameters are those of `deviation`.
    """
    vc_dimension, delta, rows = _checked(vc_dimension, delta, rows)
    return 12 * (_log_growth(vc_dimension, 2 * rows) + log(12 / delta)) / rows


def error_bound(error: float, deviation: float) -> float:
    """L + √(LΔ) + Δ, the right-hand side of inequalities (1) to (3).

    Parameters
    ----------
    error, deviation
        The error L that is known, such as a training error, and Δ.

    Examples
    --------
    >>> error_bound(0.25, 0.0625)
    0.4375
    """
    error, deviation = float(error), float(deviation)
    return error + sqrt(error * deviation) + deviation


@lru_cache(maxsize=1024)
def rows_needed(
    vc_dimension: int, delta: float, target: float, constant: float | None = None
) -> int:
    """The fewest rows, 3 or more, whose `deviation` is at most `target`.

    Parameters
    ----------
    vc_dimension, delta, constant
        As in `deviation`.
    target
        The largest Δ allowed, above 0 and at most 1.

    Examples
    --------
    >>> rows_needed(20, 0.05 / 50, 0.1)
    6319
    """
    if not 0 < target <= 1:
        raise LltkError(f"The target must be above 0 and at most 1, not {target}.")

    def enough(rows: int) -> bool:
        return deviation(vc_dimension, delta, rows, constant) <= float(target)

    if not enough(limit := 2**62):
        raise LltkError(f"No feasible number of rows brings the deviation down to {target:g}.")
    return bisect_left(range(limit), True, lo=3, key=enough)


def votes_vc_dimension(voters: int, vc_dimension: int) -> float:
    """Equation (5): VC(MV(H, k)) ≤ k(vc + 1)(3 ln(k(vc + 1)) + 2), with k and vc raised to 3.

    This is for voters that range over H. Votes over k fixed voters have VC dimension k at most.

    Parameters
    ----------
    voters, vc_dimension
        The number of voters k, and the VC dimension of H.
    """
    size = max(float(voters), 3) * (max(float(vc_dimension), 3) + 1)
    return size * (3 * log(size) + 2)


def _log_growth(vc_dimension: float, points: float) -> float:
    """G(m): Sauer's bound on the logarithm of the number of labellings of m points."""
    if points <= vc_dimension:
        return points * log(2)
    return vc_dimension * log(e * points / vc_dimension)


def _checked(vc_dimension: float, delta: float, rows: float) -> tuple[float, float, float]:
    """The arguments as Python's floats, since NumPy's scalars may overflow or round."""
    if not (vc_dimension >= 1 and rows >= 1 and 0 < delta < 1):
        raise LltkError(
            "The VC dimension and the rows must be 1 or more, and delta between 0 and 1, "
            f"not {vc_dimension}, {rows} and {delta}."
        )
    return float(vc_dimension), float(delta), float(rows)


@attrs.frozen(kw_only=True)
class LabelPlan:
    """The most labels that `vote` can need.

    Attributes
    ----------
    base, vote
        For one base hypothesis, and for one vote.
    total
        For all tasks together.
    isolation
        For learning each task alone, to the same ε and δ by the same bound.
    """

    base: int
    vote: int
    total: int
    isolation: int


@attrs.frozen
class Schedule:
    """How δ and ε are shared out: as in Algorithm 1 given `horizon` and `dimension`, else as in 2.

    Tasks and base hypotheses are counted from 1.
    """

    epsilon: float = attrs.field(default=0.1, validator=[gt(0), lt(1)])
    delta: float = attrs.field(default=0.05, validator=[gt(0), lt(1)])
    horizon: int | None = attrs.field(default=None, validator=optional(ge(1)))
    dimension: int | None = attrs.field(default=None, validator=optional(ge(1)))

    def confidence(self, task: int, attempt: int = 1) -> float:
        """δ′ or δᵢ: the chance of failure that each of this task's two estimates may have.

        The paper has only first attempts. A certificate rests on inequality (1) alone, which fails
        with half this chance, so later attempts share the other half: Σ 1/(j(j − 1)) = 1.
        """
        if self.horizon and self.dimension:
            first = self.delta / (2.0 * self.horizon)
        else:
            first = self.delta / (2 if task == 1 else 4 ** (_log2(task) + 1))
        return first / max(1, int(attempt) * (int(attempt) - 1))

    def base_accuracy(self, base: int) -> float:
        """ε′: the deviation to which this base hypothesis is learned."""
        if self.horizon and self.dimension:
            return self.epsilon / (8.0 * self.dimension)
        return self.epsilon / (16 * 4.0 ** _log2(base))

    def vote_accuracy(self) -> float:
        """The deviation to which a vote is learned."""
        return self.epsilon / 40

    def plan_labels(
        self,
        vc_dimension: int,
        *,
        tasks: int | None = None,
        bases: int | None = None,
        constant_voter: bool = True,
    ) -> LabelPlan:
        """The label counts of Theorem 2 or 3. They hold wherever in the stream the bases come.

        Parameters
        ----------
        vc_dimension
            The ground class's.
        tasks, bases
            The number of tasks, and of those that need a base hypothesis. They default to the
            horizon and the dimension.
        constant_voter
            Whether votes have one, as in `vote`. The paper's have none.

        Examples
        --------
        >>> Schedule(epsilon=0.1, delta=0.05, horizon=50, dimension=3).plan_labels(20).base
        220515
        """
        tasks, bases = int(tasks or self.horizon or 0), int(bases or self.dimension or 0)
        if tasks < 1 or bases < 1:
            raise LltkError("A plan needs tasks and bases, 1 or more, or a horizon and dimension.")
        bases, accuracy = min(bases, tasks), self.vote_accuracy()
        # Votes are dearest if the bases come first, and bases if they come last.
        votes = [
            rows_needed(min(task - 1, bases) + constant_voter, self.confidence(task), accuracy)
            for task in range(2, tasks + 1)
        ]
        latest = [1, *range(tasks - bases + 2, tasks + 1)]
        fits = [
            rows_needed(vc_dimension, self.confidence(task), self.base_accuracy(base))
            for base, task in enumerate(latest, start=1)
        ]
        total = sum(fits) + sum(votes)
        alone = tasks * rows_needed(vc_dimension, self.delta / tasks, self.epsilon)
        return LabelPlan(base=max(fits), vote=max(votes, default=0), total=total, isolation=alone)


def _log2(count: int) -> int:
    """⌊log₂ count⌋. With natural logarithms, Algorithm 2 would overspend δ."""
    return int(count).bit_length() - 1
