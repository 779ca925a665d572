"""What an engine keeps on record: each visit's result, and the guarantees drawn from them."""

from collections.abc import Mapping, Sequence
from typing import Any

import attrs

from lltk.core.arrays import Array
from lltk.core.errors import UnmetNeed
from lltk.core.notices import Notice
from lltk.core.printable import Printable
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


@attrs.frozen(eq=False, kw_only=True)
class Result(Printable):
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
    unlearned, notices
        How many labels were not learned, for lying far out, and what lltk did with any such values.
        `loss` still counts those rows. A result on record has no notices.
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
    unlearned: int = attrs.field(default=0, repr=False)
    notices: tuple[Notice, ...] = attrs.field(default=(), repr=False)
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
