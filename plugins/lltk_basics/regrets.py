"""Rates and regret bounds β of the within-task learners, for planning and for checking a run.

They are from section 3.3 of Alquier, Mai and Pontil (2017), as corrected in docs/ewa-ll.md.
`rows` is the paper's m, and every β bounds the mean loss per row. Under a prior that is not
uniform, `hypotheses` is 1 over its least weight.
"""

from math import log, sqrt


def oga_step_size(radius: float, lipschitz: float, rows: int) -> float:
    """Corollary 3.2's step, ζ = B / (L√(2m))."""
    return radius / (lipschitz * sqrt(2 * rows))


def oga_regret(radius: float, lipschitz: float, rows: int, step_size: float | None = None) -> float:
    """β = B²/(2ζm) + ζL²/2 for any step ζ. With none given, Corollary 3.2's BL√(2/m)."""
    if step_size is None:
        return radius * lipschitz * sqrt(2 / rows)
    return radius * radius / (2 * step_size * rows) + step_size * lipschitz * lipschitz / 2


def square_loss_concavity(limit: float) -> float:
    """ζ₀ = 1/(8B²): the square loss is ζ₀-exp-concave for labels and predictions within ±B."""
    return 1 / (8 * limit * limit)


def ewa_regret_exp_concave(hypotheses: float, concavity: float, rows: int) -> float:
    """Corollary 3.3's β = ln|H| / (ζ₀m), for the rate ζ₀ and a uniform prior."""
    return log(hypotheses) / (concavity * rows)


def ewa_rate_convex(hypotheses: float, loss_bound: float, rows: int) -> float:
    """The rate √(8 ln|H| / m) / C, for a convex loss in [0, C]."""
    return sqrt(8 * log(hypotheses) / rows) / loss_bound


def ewa_regret_convex(
    hypotheses: float, loss_bound: float, rows: int, rate: float | None = None
) -> float:
    """β = ln|H|/(ζm) + ζC²/8 for any rate ζ. With none given, C√(ln|H|/2m), at the rate above."""
    if rate is None:
        return loss_bound * sqrt(log(hypotheses) / (2 * rows))
    return log(hypotheses) / (rate * rows) + rate * loss_bound * loss_bound / 8
