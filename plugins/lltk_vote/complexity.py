"""Theorem 1 and equation (5): how far a training error can be from the true one.

docs/majority-votes.md lists where these differ from the formulas as printed, and why.
"""

from bisect import bisect_left
from functools import lru_cache
from math import e, log, sqrt

from lltk import LltkError


def deviation(
    vc_dimension: float, delta: float, rows: float, constant: float | None = None
) -> float:
    """Δ = 4(G(2n) + ln(8/δ))/n: with probability 1 − δ, (1) and (2) hold for the whole class.

    With a `constant` C, it is instead equation (4) as printed, C(vc·ln n + ln(1/δ))/n. That is for
    comparison only: the paper gives no C, and C = 1 is false.
    """
    vc_dimension, delta, rows = _checked(vc_dimension, delta, rows)
    if constant is not None:
        return float(constant) * (vc_dimension * log(rows) - log(delta)) / rows
    return 4 * (_log_growth(vc_dimension, 2 * rows) + log(8 / delta)) / rows


def excess_deviation(vc_dimension: float, delta: float, rows: float) -> float:
    """Δ = 12(G(2n) + ln(12/δ))/n, which also gives (3), for a minimiser of the training error."""
    vc_dimension, delta, rows = _checked(vc_dimension, delta, rows)
    return 12 * (_log_growth(vc_dimension, 2 * rows) + log(12 / delta)) / rows


def error_bound(error: float, deviation: float) -> float:
    """L + √(LΔ) + Δ, the right-hand side of inequalities (1) to (3)."""
    error, deviation = float(error), float(deviation)
    return error + sqrt(error * deviation) + deviation


@lru_cache(maxsize=1024)
def rows_needed(
    vc_dimension: int, delta: float, target: float, constant: float | None = None
) -> int:
    """The fewest rows, 3 or more, whose `deviation` is at most `target`."""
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
