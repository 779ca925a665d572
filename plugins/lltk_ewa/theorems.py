"""The rates and bounds of Alquier, Mai and Pontil (2017), as corrected in docs/ewa-ll.md.

They need no data, so they also serve for planning. A `bound` is on the mean loss over tasks, and a
`regret` on its excess over the best representation's. The paper's symbols are: `tasks` T, `rows`
m, `learning_rate` η, `loss_bound` C, `radius` B, `lipschitz` L, `slope` Φ, `concavity` ζ₀,
`hypotheses` |H|, `features` d, and K for both `representations` and `atoms`.

For each representation g, `comparators` holds the mean over tasks of the best hypothesis's loss,
and `regrets` the mean of the within-task regret bound β(g, m).
"""

from math import inf, log, sqrt

import numpy as np
from numpy.typing import ArrayLike

from lltk import Array, Hedge, LltkError


def lifelong_bound(
    comparators: ArrayLike,
    regrets: ArrayLike,
    *,
    learning_rate: float,
    loss_bound: float,
    tasks: int,
    prior: ArrayLike | None = None,
) -> float:
    """Theorems 3.1 and 5.1, for a finite set, with the infimum over ρ in closed form.

    It bounds the expected loss of Algorithm 1 and, under a convex loss, the loss of Algorithm 5.
    """
    _require({"learning_rate": learning_rate, "tasks": tasks}, loss_bound=loss_bound)
    losses, sharpness = _ceilings(comparators, regrets), learning_rate * tasks
    masses, least = Hedge.start(len(losses), prior=prior).weights, float(losses.min())
    with np.errstate(over="ignore"):
        soft_least = least - log(masses @ np.exp(-sharpness * (losses - least))) / sharpness
    return max(soft_least, least) + learning_rate * loss_bound * loss_bound / 8


def lifelong_oga_bound(
    comparators: ArrayLike,
    *,
    radius: float,
    lipschitz: float,
    rows: ArrayLike,
    learning_rate: float,
    loss_bound: float,
    tasks: int,
    prior: ArrayLike | None = None,
) -> float:
    """Corollary 3.2: β = BL√(2/m), for projected OGA. `rows` is one m, or one for each task."""
    _require({"rows": np.min(rows)}, radius=radius, lipschitz=lipschitz)
    beta = radius * lipschitz * np.sqrt(2 / np.asarray(rows)).mean()
    return lifelong_bound(
        comparators,
        beta,
        learning_rate=learning_rate,
        loss_bound=loss_bound,
        tasks=tasks,
        prior=prior,
    )


def lifelong_ewa_bound(
    comparators: ArrayLike,
    *,
    hypotheses: int,
    concavity: float,
    rows: ArrayLike,
    learning_rate: float,
    loss_bound: float,
    tasks: int,
    prior: ArrayLike | None = None,
) -> float:
    """Corollary 3.3: β = ln|H|/(ζ₀m), for EWA. `rows` is one m, or one for each task."""
    beta = _ewa_regret(hypotheses, concavity, rows)
    return lifelong_bound(
        comparators,
        beta,
        learning_rate=learning_rate,
        loss_bound=loss_bound,
        tasks=tasks,
        prior=prior,
    )


def finite_rate(*, representations: int, loss_bound: float, tasks: int) -> float:
    """Theorem 4.1's η = (2/C)√(2 ln K / T). It is 0 for a single representation."""
    _require({"representations": representations, "loss_bound": loss_bound, "tasks": tasks})
    return 2 / loss_bound * sqrt(2 * log(representations) / tasks)


def finite_bound(
    comparators: ArrayLike, regrets: ArrayLike, *, loss_bound: float, tasks: int
) -> float:
    """Theorem 4.1, for its η and a uniform prior: the best comparator plus β, plus C√(ln K/2T)."""
    losses = _ceilings(comparators, regrets)
    return float(losses.min()) + _choice_regret(len(losses), loss_bound, tasks)


def finite_ewa_regret(
    *,
    representations: int,
    hypotheses: int,
    concavity: float,
    rows: int,
    loss_bound: float,
    tasks: int,
) -> float:
    """Corollary 4.2: ln|H|/(ζ₀m) + C√(ln K/2T), for Theorem 4.1's η and prior."""
    choice = _choice_regret(representations, loss_bound, tasks)
    return _ewa_regret(hypotheses, concavity, rows) + choice


def dictionary_rate(*, atoms: int, features: int, loss_bound: float, tasks: int) -> float:
    """Theorem 4.3's η = (2/C)√(Kd/T)."""
    _require({"atoms": atoms, "features": features, "loss_bound": loss_bound, "tasks": tasks})
    return 2 / loss_bound * sqrt(atoms * features / tasks)


def dictionary_regret(
    *,
    atoms: int,
    features: int,
    radius: float,
    slope: float,
    regret: float,
    loss_bound: float,
    tasks: int,
    eigenvalue: float = 1.0,
) -> float:
    """Theorem 4.3, for its η, exact draws from π and rows with ‖x‖ ≤ 1. `regret` is β(m).

    `eigenvalue` is the mean over tasks of the largest eigenvalue of XᵀX/m, which is at most 1.
    """
    _require(
        {"atoms": atoms, "features": features, "tasks": tasks},
        radius=radius,
        slope=slope,
        regret=regret,
        loss_bound=loss_bound,
        eigenvalue=eigenvalue,
    )
    search = loss_bound / 4 * sqrt(atoms * features / tasks) * (log(tasks) + 7)
    return search + regret + radius * slope * sqrt(eigenvalue / tasks)


def dictionary_oga_step_size(*, atoms: int, radius: float, slope: float, rows: int) -> float:
    """Corollary 4.4's ζ = B/(Φ√(2mK))."""
    _require({"atoms": atoms, "radius": radius, "slope": slope, "rows": rows})
    return radius / (slope * sqrt(2 * rows * atoms))


def dictionary_oga_regret(
    *,
    atoms: int,
    features: int,
    radius: float,
    slope: float,
    rows: int,
    loss_bound: float,
    tasks: int,
) -> float:
    """Corollary 4.4: Theorem 4.3 with projected OGA, whose β is ΦB√(2K/m)."""
    _require({"atoms": atoms, "rows": rows})
    return dictionary_regret(
        atoms=atoms,
        features=features,
        radius=radius,
        slope=slope,
        regret=slope * radius * sqrt(2 * atoms / rows),
        loss_bound=loss_bound,
        tasks=tasks,
    )


def hoeffding_term(
    *, draws: int, delta: float, loss_bound: float, tasks: int, pooled: bool = False
) -> float:
    """What N independent `draws` a task add to Theorem 5.1, with probability 1 − δ.

    Section 5's C√(ln(T/δ)/2N) holds for every task at once. `pooled` gives C√(ln(1/δ)/2NT), which
    holds for their mean and is not in the paper. Neither holds for a Markov chain.
    """
    _require(
        {"draws": draws, "tasks": tasks, "delta": delta, "1 − delta": 1 - delta},
        loss_bound=loss_bound,
    )
    if pooled:
        return loss_bound * sqrt(log(1 / delta) / (2 * draws * tasks))
    return loss_bound * sqrt(log(tasks / delta) / (2 * draws))


def transfer_risk_bound(
    risks: ArrayLike,
    regrets: ArrayLike,
    *,
    learning_rate: float,
    loss_bound: float,
    tasks: int,
    prior: ArrayLike | None = None,
) -> float:
    """Theorem 6.1: the expected loss of `learn_to_learn` on a new row of a new task.

    `risks` holds each representation's least risk within a task, averaged over the environment.
    The expectation covers the data and all draws: it says nothing of one run or its last iterate.
    """
    return lifelong_bound(
        risks, regrets, learning_rate=learning_rate, loss_bound=loss_bound, tasks=tasks, prior=prior
    )


def _ewa_regret(hypotheses: int, concavity: float, rows: ArrayLike) -> float:
    _require({"hypotheses": hypotheses, "concavity": concavity, "rows": np.min(rows)})
    return log(hypotheses) / concavity * float(np.mean(1 / np.asarray(rows)))


def _choice_regret(representations: int, loss_bound: float, tasks: int) -> float:
    _require({"representations": representations, "tasks": tasks}, loss_bound=loss_bound)
    return loss_bound * sqrt(log(representations) / (2 * tasks))


def _ceilings(comparators: ArrayLike, regrets: ArrayLike) -> Array:
    """The most that the learner can lose on each representation."""
    losses, betas = np.atleast_1d(comparators), np.atleast_1d(regrets)
    if losses.ndim != 1 or not len(losses) or betas.shape not in ((1,), losses.shape):
        raise LltkError("Give a loss for each representation, and one regret for each or for all.")
    _require({}, comparators=losses.min(), regrets=betas.min())
    return np.asarray(losses + betas, dtype=np.float64)


def _require(above_zero: dict[str, float], **zero_or_more: float) -> None:
    for name, value in {**above_zero, **zero_or_more}.items():
        if not 0 <= value < inf or (value == 0 and name in above_zero):
            least = "above 0" if name in above_zero else "0 or more"
            raise LltkError(f"{name} must be a finite number, {least}, not {value}.")
