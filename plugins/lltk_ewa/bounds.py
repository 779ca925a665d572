"""Bound calculators for runs of exponential weights. They read any meta-updater's facts."""

from collections.abc import Mapping
from decimal import Decimal
from typing import Any

import attrs
import numpy as np

from lltk import (
    Array,
    Bound,
    Context,
    Guarantee,
    Hedge,
    Record,
    Representation,
    Step,
    Task,
    UnmetNeed,
    state_type,
)
from lltk.numerics import running_total
from lltk_ewa.rates import Rated
from lltk_ewa.theorems import hoeffding_term, lifelong_bound

_ROUNDING = 1e-9  # the share of a loss that a bound allows for rounding errors
_DELTA = 0.05  # the probability with which `sampled-mixture` may fail
_NOT_CONVEX = (
    "{} the mixture lost more than its candidates did on average, "
    "and the proof needs a convex loss to rule that out."
)
_FACTS = ("weights", "losses", "mixed_loss")


@attrs.frozen(eq=False)
class _MixtureRun:
    """A run's facts, with a row for each visit.

    `weights` and `losses` are the candidates'. `mixed` is the loss that was suffered, or expected
    over a draw. `learning_rate` is None for AdaHedge, and `draws` is None if nothing was drawn.
    """

    weights: Array
    losses: Array
    mixed: Array
    learning_rate: float | None
    draws: int | None

    @classmethod
    def read(cls, record: Record, ctx: Context) -> "_MixtureRun":
        for visit in record.visits:
            _require_finite_set(visit.facts, ctx)
        weights, losses, mixed = (np.array(record.facts(key)) for key in _FACTS)
        if (mixed > (weights * losses).sum(axis=1) * (1 + _ROUNDING)).any():
            raise UnmetNeed(_NOT_CONVEX.format("On some visit"))
        first = record.visits[0].facts
        return cls(weights, losses, mixed, first.get("learning_rate"), first.get("draws"))

    @property
    def quantity(self) -> str:
        return "mean loss per visit" + (", expected over one draw" if self.draws else "")

    def guarantee(self, bound: float, measured: float, quantity: str) -> Guarantee:
        """A bound on a mean loss. It is vacuous if no weights could break it."""
        bound += 2 * _ROUNDING * float((self.weights * self.losses).sum(axis=1).mean())
        return Guarantee(
            value=bound,
            measured=measured,
            quantity=quantity,
            vacuous=bool(bound >= self.losses.max(axis=1).mean()),
        )


def _require_finite_set(facts: Mapping[str, Any], ctx: Context) -> None:
    if isinstance(ctx.meta, Rated) and ctx.meta.uses_metropolis:
        raise UnmetNeed(
            "No theorem covers a finite number of Metropolis steps: they give neither exact nor "
            "independent draws."
        )
    if not all(key in facts for key in _FACTS):
        raise UnmetNeed(f"{ctx.meta.name} keeps no exponential weights over a finite set.")


@state_type("lltk_ewa.RegretTotal")
@attrs.frozen(eq=False)
class RegretTotal:
    """What `best-candidate` needs of some `rounds`.

    `hedge` has the weights that the losses call for. The rest are sums: of the candidates'
    `losses`, and of the `mixed` loss, the weighted one, the worst one, and the charge for `moved`
    weight.
    """

    hedge: Hedge
    losses: Array
    rounds: int = 0
    mixed: float = 0.0
    weighted: float = 0.0
    worst: float = 0.0
    moved: float = 0.0

    @classmethod
    def start(cls, prior: Array, learning_rate: float | None) -> "RegretTotal":
        return cls(Hedge.start(len(prior), learning_rate, prior), np.zeros(len(prior)))

    def updated(self, weights: Array, losses: Array, mixed: Array) -> "RegretTotal":
        """The total after rounds with these `weights`, `losses` (rounds, K) and `mixed` losses."""
        hedge, called_for = self.hedge.run(losses)
        moved = np.abs(weights - called_for).sum(axis=1) / 2 * np.ptp(losses, axis=1)
        terms = np.column_stack([mixed, (weights * losses).sum(axis=1), losses.max(axis=1), moved])
        sums = running_total(np.array([self.mixed, self.weighted, self.worst, self.moved]), terms)
        return RegretTotal(
            hedge, running_total(self.losses, losses), self.rounds + len(losses), *sums.tolist()
        )

    def guarantee(self, quantity: str, loss_name: str) -> Guarantee:
        best = float(self.losses.min())
        excess = self.hedge.regret_bound() + self.moved + 2 * _ROUNDING * self.weighted
        own, other = (Decimal(f"{loss / self.rounds:.4g}") for loss in (self.mixed, best))
        return Guarantee(
            value=excess / self.rounds,
            measured=(self.mixed - best) / self.rounds,
            quantity=f"{quantity}, above the best candidate's. Those {loss_name} losses are "
            f"{own:,f} and {other:,f}.",
            vacuous=best + excess >= self.worst,
        )


@attrs.frozen
class BestCandidate(Bound):
    """Regret of exponential weights against the best candidate, for any rate and range of losses.

    It computes the weights again from the losses. A visit that used others, as a task that comes
    back does, is charged the share of weight that they moved, times the range of its losses.
    """

    name = "best-candidate"
    families = ("real", "binary", "count")
    example_runs = ({"meta": "ewa-ll"}, {"meta": "ewa-ll-integrated:learning_rate=2"})

    def evaluate(self, record: Record, ctx: Context) -> Guarantee:
        run = _MixtureRun.read(record, ctx)
        total = RegretTotal.start(run.weights[0], run.learning_rate)
        total = total.updated(run.weights, run.losses, run.mixed)
        return total.guarantee(run.quantity, ctx.loss.name)

    def accumulate(self, total: RegretTotal | None, step: Step, ctx: Context) -> RegretTotal:
        if not all(key in step.facts for key in _FACTS):
            when = "from period to period" if ctx.clock else "over a finite set"
            raise UnmetNeed(f"{ctx.meta.name} keeps no exponential weights {when}.")
        weights, losses, mixed = (np.asarray(step.facts[key]) for key in _FACTS)
        weights, losses, mixed = np.atleast_2d(weights), np.atleast_2d(losses), np.atleast_1d(mixed)
        if (mixed > (weights * losses).sum(axis=1) * (1 + _ROUNDING)).any():
            raise UnmetNeed(_NOT_CONVEX.format("In some period" if ctx.clock else "On some visit"))
        rate = np.ravel(step.facts.get("learning_rate", [None]))[0]
        return (total or RegretTotal.start(weights[0], rate)).updated(weights, losses, mixed)

    def evaluate_total(self, total: RegretTotal, ctx: Context) -> Guarantee:
        return total.guarantee(f"mean loss per {'period' if ctx.clock else 'visit'}", ctx.loss.name)


@attrs.frozen
class BestRepresentation(Bound):
    """EWA-LL's loss, from the best representation's and the learner's β (Theorems 3.1 and 5.1).

    The proof holds for each sequence of losses and each η fixed in advance, so C is read off the
    run. AdaHedge has its own regret in place of the theorems' terms in η. Each comparator is the
    loss of a real hypothesis, so an inexact fit only loosens the bound.
    """

    name = "best-representation"
    example_runs = (
        {
            "meta": "ewa-ll:learning_rate=2",
            "learner": "oga:step_size=0.1",
            "ground": "linear:radius=1",
        },
        {"meta": "ewa-ll-integrated:learning_rate=2", "learner": "ewa"},
        {"meta": "ewa-ll"},
    )

    def observe(self, task: Task | None, step: Step, ctx: Context) -> Mapping[str, Any]:
        _require_finite_set(step.facts, ctx)
        if task is None or "starts" not in step.evidence:
            raise UnmetNeed(f"{ctx.meta.name} does not choose among representations.")
        if not (step.facts["draws"] or ctx.loss.convex):
            raise UnmetNeed(f"Theorem 5.1 needs a convex loss, and {ctx.loss.name} is not one.")
        starts, own = step.evidence["starts"], step.evidence["context"]
        if not isinstance(starts[0], Representation):
            raise UnmetNeed("A task came back, and β is proved only for a pass that starts afresh.")
        terms = np.array([_comparator_and_regret(start, task, own) for start in starts])
        return {"comparators": terms[:, 0].copy(), "regrets": terms[:, 1].copy()}

    def evaluate(self, record: Record, ctx: Context) -> Guarantee:
        run = _MixtureRun.read(record, ctx)
        comparators, regrets = (np.array(record.facts(key)) for key in ("comparators", "regrets"))
        if (run.losses > (comparators + regrets) * (1 + _ROUNDING)).any():
            raise UnmetNeed("On some task the learner's regret exceeded the β that it declares.")
        if run.learning_rate is None:
            hedge, _ = Hedge.start(run.losses.shape[1], prior=run.weights[0]).run(run.losses)
            best = float((comparators + regrets).mean(axis=0).min())
            bound = best + hedge.regret_bound() / len(run.losses)
            return run.guarantee(bound, float(run.mixed.mean()), run.quantity)
        bound = lifelong_bound(
            comparators.mean(axis=0),
            regrets.mean(axis=0),
            # Theorem 4.1's η is 0 for a single representation, where every η gives the same run.
            learning_rate=run.learning_rate or np.finfo(float).tiny,
            loss_bound=float(run.losses.max()),
            tasks=len(run.losses),
            prior=run.weights[0],
        )
        return run.guarantee(bound, float(run.mixed.mean()), run.quantity)


def _comparator_and_regret(start: Representation, task: Task, ctx: Context) -> tuple[float, float]:
    """The loss of a good hypothesis on a representation, and the learner's β against it."""
    offset, labelled = np.zeros(len(task.y)), ~np.isnan(task.y)
    if ctx.loss.residuals:
        Z, y, scale = ctx.view(start, task.X, task.y)
    else:
        (Z, head_start), y, scale = start(task.X), task.y, 1.0
        offset += 0.0 if head_start is None else head_start
    rows = Z[labelled], y[labelled], offset[labelled]
    comparator, regret = ctx.learner.comparator_and_regret(*rows, ctx)
    return scale * comparator, scale * regret


@attrs.frozen
class SampledMixture(Bound):
    """The loss of an average of N independent draws, from one draw's expected loss (section 5).

    Hoeffding's inequality covers all visits' draws at once, each with its own range of losses.
    """

    name = "sampled-mixture"
    example_runs = ({"meta": "ewa-ll-integrated:draws=20"},)

    def evaluate(self, record: Record, ctx: Context) -> Guarantee:
        run = _MixtureRun.read(record, ctx)
        if (run.draws or 1) == 1:
            raise UnmetNeed(f"{ctx.meta.name} did not average several draws for each task.")
        if not ctx.loss.convex:
            raise UnmetNeed(f"An average needs a convex loss, and {ctx.loss.name} is not one.")
        term = hoeffding_term(
            draws=run.draws or 1,
            delta=_DELTA,
            loss_bound=float(np.hypot.reduce(np.ptp(run.losses, axis=1))) / len(run.losses) ** 0.5,
            tasks=len(run.losses),
            pooled=True,
        )
        guarantee = run.guarantee(
            float(run.mixed.mean()) + term,
            float(np.mean(record.facts("drawn_loss"))),
            "mean loss per visit",
        )
        assumed = (
            f"It holds with probability {1 - _DELTA:.0%}, if no task depends on earlier draws."
        )
        return attrs.evolve(guarantee, assumptions=(assumed,))
