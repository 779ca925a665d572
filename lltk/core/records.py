"""What an engine keeps on record: each visit's result, and the guarantees drawn from them."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from statistics import fmean
from typing import Any

import attrs

from lltk.core.arrays import Array
from lltk.core.errors import UnmetNeed
from lltk.core.periods import Backtest
from lltk.core.schemas import Level
from lltk.core.state_types import state_type

BASELINES = ("alone", "pooled")
"""The meta-updaters that a run is compared with."""

RANGE_COLUMNS = ("lower", "upper")
"""What a table of predictions calls the ends of a range."""

BOUND_FAILED = "The bound failed"
"""How the reason begins of a bound that crashed, as against one whose assumptions do not hold."""


@state_type("lltk.Certificate")
@attrs.frozen(kw_only=True)
class Certificate:
    """How a task ended: certified by some `route`, with its `claim`, or not, for a `reason`.

    `scope` names the rows that the claim is about. A `warning` says why a true claim may be of
    little use.
    """

    certified: bool
    route: str | None = None
    claim: str | None = None
    reason: str | None = None
    scope: str | None = None
    warning: str | None = None


@state_type("lltk.Coverage")
@attrs.frozen
class Coverage:
    """Of so many labelled `rows`, those `covered` by ranges that should hold the share `level`."""

    level: float
    covered: int
    rows: int

    @property
    def share(self) -> float:
        """The share that was covered."""
        return self.covered / self.rows


@state_type("lltk.Screened")
@attrs.frozen
class Screened:
    """What a visit kept from being learned.

    Attributes
    ----------
    values
        Its first wild values, each as (row, column, value). Empty if all doubts were lifted.
    unlearned
        How many labels were left out: the wild ones, and those of rows with a wild cell.
    loss
        The model's mean loss on the other rows.
    """

    values: tuple[tuple[int, str, float], ...]
    unlearned: int
    loss: float | None


@state_type("lltk.Result")
@attrs.frozen(eq=False, kw_only=True)
class Result:
    """One visit to a task.

    Attributes
    ----------
    name, rows
        The task's name, and the number of rows in this visit.
    labels, scored
        How many labels the visit used, and how many of those `loss` averages over.
    loss, baselines
        The model's mean loss, and each baseline's on the same rows.
    predictions
        Of shape (rows,). A result on record has none.
    probabilities
        For many classes, each one's probability, of shape (rows,). A result on record has none.
    ranges
        If an interval was asked for, each row's lower and upper end, of shape (rows, 2). They are
        NaN until there has been an error to go by. A result on record has none.
    coverage
        For numbers and counts, how the ranges did: those asked for, or else 80% ones, as on record.
    screened
        What was not learned, if any value was wild or in doubt. `loss` still counts those rows.
    certificate
        How a certifying visit ended.
    sorted_target, sorted_columns
        Whether the labels only rise or only fall, and the features that then do so too.
    span
        The first and last table row of the visit.
    facts, observed
        What the meta-updater, and each bound, put on record.
    """

    name: str
    rows: int
    labels: int
    scored: int = 0
    loss: float | None = None
    predictions: Array | None = attrs.field(default=None, repr=False)
    probabilities: Mapping[Level, Array] | None = attrs.field(default=None, repr=False)
    ranges: Array | None = attrs.field(default=None, repr=False)
    coverage: Coverage | None = None
    baselines: Mapping[str, float | None] = attrs.field(factory=dict)
    screened: Screened | None = attrs.field(default=None, repr=False)
    certificate: Certificate | None = None
    sorted_target: bool = attrs.field(default=False, repr=False)
    sorted_columns: tuple[str, ...] = attrs.field(default=(), repr=False)
    span: tuple[int, int] | None = attrs.field(default=None, repr=False)
    facts: Mapping[str, Any] = attrs.field(factory=dict, repr=False)
    observed: Mapping[str, Mapping[str, Any]] = attrs.field(factory=dict, repr=False)

    @property
    def certified(self) -> bool:
        """Whether the visit ended with a certificate of low error."""
        return self.certificate is not None and self.certificate.certified


@attrs.frozen
class Record:
    """The visits that a bound is evaluated on: all that the meta-updater has learned from."""

    visits: Sequence[Result]
    _bound: str

    def facts(self, key: str, otherwise: str | None = None) -> list[Any]:
        """One fact from every visit: the bound's own observation, or else the meta-updater's.

        Parameters
        ----------
        key
            The fact's name.
        otherwise
            The reason to give, as an `UnmetNeed`, if any visit lacks the fact.
        """
        found = []
        for visit in self.visits:
            own = visit.observed.get(self._bound, {})
            if key not in own and key not in visit.facts:
                raise UnmetNeed(otherwise or f"The run did not record {key!r} for every visit.")
            found.append(own[key] if key in own else visit.facts[key])
        return found

    def certified_rows(self) -> str:
        """The rows that the certificates are about, in words. With none, it raises `UnmetNeed`."""
        ends = (visit.certificate for visit in self.visits if visit.certificate and visit.certified)
        scopes = dict.fromkeys(end.scope or "the rows that its claim names" for end in ends)
        if not scopes:
            raise UnmetNeed("No task is certified.")
        return " or ".join(scopes)


@attrs.frozen(kw_only=True)
class Guarantee:
    """What a bound says of a run: the `quantity` is at most `value`.

    Attributes
    ----------
    value, measured
        The bound, or None where it does not apply; and the same quantity as this run had it.
    quantity
        What is bounded, in words.
    assumptions
        Those that the data cannot show.
    vacuous
        Whether the bound, though true, says no more than was known without it.
    reason
        Why it does not apply.
    name
        The bound's name, which the engine fills in.
    """

    value: float | None
    measured: float | None = None
    quantity: str = ""
    assumptions: tuple[str, ...] = ()
    vacuous: bool = False
    reason: str | None = None
    name: str = ""

    @property
    def applies(self) -> bool:
        """Whether the bound's checkable assumptions held."""
        return self.value is not None


@attrs.frozen(eq=False, kw_only=True, repr=False)
class Report:
    """The `visits` of one run, and the `bounds`, which cover the engine's whole life.

    With a time column, there is one visit for each task, and a `backtest`.
    """

    meta: str
    learner: str
    loss_name: str
    visits: tuple[Result, ...]
    bounds: tuple[Guarantee, ...]
    backtest: Backtest | None = None

    @cached_property
    def tasks(self) -> tuple[Result, ...]:
        """One result per task, in order of first appearance, with its visits merged."""
        by_name: dict[str, list[Result]] = {}
        for visit in self.visits:
            by_name.setdefault(visit.name, []).append(visit)
        return tuple(_merged(visits) for visits in by_name.values())

    @property
    def loss(self) -> float | None:
        """The mean over tasks of each task's mean loss, in the target's own units."""
        return _mean([task.loss for task in self.tasks])

    @property
    def baselines(self) -> dict[str, float | None]:
        """The same mean for each baseline."""
        tasks = self.tasks
        names = dict.fromkeys(name for task in tasks for name in task.baselines)
        return {name: _mean([task.baselines.get(name) for task in tasks]) for name in names}

    @property
    def coverage(self) -> Coverage | None:
        """How often a row's range, made before its label was seen, held that label."""
        return _total_coverage(self.visits)

    @property
    def labels(self) -> int:
        """The number of labels used."""
        return sum(visit.labels for visit in self.visits)

    def __repr__(self) -> str:
        return (
            f"Report(meta={self.meta!r}, tasks={len(self.tasks)}, labels={self.labels}, "
            f"loss={self.loss}, baselines={self.baselines})"
        )


def _mean(losses: Sequence[float | None], weights: Sequence[int] | None = None) -> float | None:
    pairs = zip(losses, weights or [1] * len(losses), strict=True)
    known = [(loss, weight) for loss, weight in pairs if loss is not None]
    return fmean([loss for loss, _ in known], [weight for _, weight in known]) if known else None


def _total_coverage(visits: Sequence[Result]) -> Coverage | None:
    """The sum over the visits that have the last one's level."""
    known = [visit.coverage for visit in visits if visit.coverage]
    if not known:
        return None
    same = [own for own in known if own.level == known[-1].level]
    return Coverage(same[0].level, sum(c.covered for c in same), sum(c.rows for c in same))


def _merged(visits: list[Result]) -> Result:
    """Several visits as one: counts add up, losses are averaged by row, and the last decides."""
    if len(visits) == 1:
        return visits[0]
    scored = [visit.scored for visit in visits]
    return attrs.evolve(
        visits[-1],
        rows=sum(visit.rows for visit in visits),
        labels=sum(visit.labels for visit in visits),
        scored=sum(scored),
        coverage=_total_coverage(visits),
        loss=_mean([visit.loss for visit in visits], scored),
        baselines={
            name: _mean([visit.baselines.get(name) for visit in visits], scored)
            for name in visits[-1].baselines
        },
    )
