"""What became of a batch's rows, and the tallies and results that follow from that."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from itertools import pairwise
from typing import Any

import attrs
import numpy as np

from lltk.core.arrays import Array, Indices, Mask
from lltk.core.batches import RawVisits
from lltk.core.notices import Notice
from lltk.core.records import Result
from lltk.core.results import Results
from lltk.core.schemas import Level
from lltk.core.times import written
from lltk.predictions.tallies import tally_rows
from lltk.state.log import VisitLog


@attrs.define(eq=False, kw_only=True)
class Outcome:
    """What became of the n rows of some visits. NaN marks a figure that a row lacks.

    Attributes
    ----------
    predictions, probabilities
        Of shape (n,). With many classes, there is a vector of probabilities for each.
    usual, asked
        The ends of the ranges that go on record, and of any that were asked for: (n, 2).
    losses
        Those of the model and then of each baseline, of shape (models, n).
    learned
        The rows whose labels were learned.
    extras
        Further fields of some visits' results, by position.
    """

    raw: RawVisits
    predictions: Array
    probabilities: dict[Level, Array] | None = None
    usual: Array
    asked: Array | None = None
    losses: Array
    learned: Mask
    notices: tuple[Notice, ...] = ()
    extras: Mapping[int, Mapping[str, Any]] = attrs.field(factory=dict)
    _tallies: dict[tuple[bool, bool], Array] = attrs.field(factory=dict, init=False)

    @classmethod
    def blank(cls, raw: RawVisits, models: int, *, asked: bool) -> Outcome:
        """The outcome of rows that have no figures yet."""
        n = len(raw.y)
        return cls(
            raw=raw,
            predictions=np.full(n, np.nan),
            usual=np.full((n, 2), np.nan),
            asked=np.full((n, 2), np.nan) if asked else None,
            losses=np.full((models, n), np.nan),
            learned=np.zeros(n, bool),
        )

    def put(self, rows: Indices | slice, other: Outcome, own: slice = slice(None)) -> None:
        """Give some `rows` the figures of another outcome's `own` rows."""
        self.predictions[rows], self.usual[rows] = other.predictions[own], other.usual[own]
        self.losses[:, rows] = other.losses[:, own]
        if self.asked is not None and other.asked is not None:
            self.asked[rows] = other.asked[own]
        for level, values in (other.probabilities or {}).items():
            self.probabilities = self.probabilities or {}
            shares = self.probabilities.setdefault(level, np.zeros(len(self.predictions)))
            shares[rows] = values[own]

    def tally(self, *, asked: bool = False, order: bool = False) -> Array:
        """A row for each visit, with the coverage of the ranges that were `asked` for, if any.

        With `order`, it notes the visits whose labels are sorted. The outcome must be complete.
        """
        key = asked and self.asked is not None, order
        if key not in self._tallies:
            ends = self.asked if asked and self.asked is not None else self.usual
            self._tallies[key] = tally_rows(self.raw, self.learned, ends, self.losses, order=order)
        return self._tallies[key]

    def results(self, log: VisitLog) -> Iterator[Result]:
        """A full result for each visit or, with a time column, for each period."""
        raw, tally = self.raw, self.tally(asked=True, order=bool(log.baselines))
        names, bounds = raw.names, raw.bounds
        if raw.times is not None:
            dates = bool(raw.schema and raw.schema.time and raw.schema.time.kind == "date")
            bounds = raw.periods
            names = [written(time, dates) for time in raw.times[bounds[:-1]].tolist()]
            tally = np.add.reduceat(tally, np.searchsorted(raw.starts, bounds[:-1]))
        results = Results(names, tally, log.baselines, log.features, log.level, self.extras)
        notices: dict[int, list[Notice]] = {}
        for notice in self.notices:  # each goes with the first visit that it is about
            about = raw.times is None and notice.task in names
            place = names.index(notice.task) if about else len(names) - 1
            notices.setdefault(place, []).append(notice)
        for k, (result, span) in enumerate(zip(results, pairwise(bounds.tolist()), strict=True)):
            rows, shares = slice(*span), self.probabilities
            yield attrs.evolve(
                result,
                predictions=self.predictions[rows].copy(),
                probabilities=shares and {level: own[rows].copy() for level, own in shares.items()},
                ranges=None if self.asked is None else self.asked[rows].copy(),
                notices=tuple(notices.get(k, ())),
            )
