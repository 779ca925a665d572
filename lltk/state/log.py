"""The record of an engine's visits, or of one run's."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import count, filterfalse
from typing import Any

import attrs
import numpy as np

from lltk.core.arrays import Array
from lltk.core.buffers import Buffer
from lltk.core.notices import Notice
from lltk.core.records import Result
from lltk.core.results import USUAL_LEVEL, Results, Tally, extras_of, tally_of
from lltk.core.state_types import state_type

_MOST_NOTICES = 64


@state_type("lltk.VisitLog")
@attrs.define(eq=False, kw_only=True)
class VisitLog:
    """The parts of `Results`, as they grow, and the first `notices`.

    With a time column it is kept `by_task`, so that it does not grow with the periods.
    """

    baselines: tuple[str, ...] = ()
    features: tuple[str, ...] = ()
    level: float = USUAL_LEVEL
    by_task: bool = False
    names: list[str] = attrs.field(factory=list)
    tally: Buffer = attrs.field()
    extras: dict[int, Mapping[str, Any]] = attrs.field(factory=dict)
    notices: tuple[Notice, ...] = ()
    _places: dict[str, int] = attrs.field(factory=dict, init=False)

    @tally.default
    def _no_rows(self) -> Buffer:
        return Buffer(np.zeros((0, Tally.LOSSES + 1 + len(self.baselines))))

    def __len__(self) -> int:
        return len(self.names)

    def __getitem__(self, index: int) -> Result:
        return self.results()[index]

    def emptied(self, level: float = USUAL_LEVEL) -> VisitLog:
        """A log of the same form, with nothing in it."""
        form: dict[str, Any] = {"baselines": self.baselines, "features": self.features}
        return VisitLog(level=level, by_task=self.by_task, **form)

    def results(self) -> Results:
        """What it holds now. Later additions do not change that."""
        names, tally = self.names, self.tally.rows
        tally = tally.copy() if self.by_task else tally
        return Results(names, tally, self.baselines, self.features, self.level, self.extras)

    def keep_figures(self, first: VisitLog) -> None:
        """For visits that were learned again, put back the `first` losses and ranges."""
        places = [first.names.index(name) for name in self.names] if self.by_task else slice(None)
        for columns in (slice(Tally.SCORED, Tally.COVERED + 1), slice(Tally.LOSSES, None)):
            self.tally.rows[:, columns] = first.tally.rows[places, columns]

    def append(self, result: Result) -> None:
        """Add one visit."""
        extras = {0: found} if (found := extras_of(result)) else {}
        self.extend([result.name], np.array([tally_of(result, self.baselines)], float), extras)

    def extend(
        self,
        names: Sequence[str],
        tally: Array,
        extras: Mapping[int, Mapping[str, Any]],
        notices: Sequence[Notice] = (),
    ) -> None:
        """Add visits to different tasks. The `extras` are by position among those."""
        self.notices = (*self.notices, *notices)[:_MOST_NOTICES]
        if not self.by_task:
            self.extras.update({len(self) + k: own for k, own in extras.items()})
            self.names += names
            self.tally.append(tally)
            return
        places = self._places
        if len(places) < len(self.names):
            places.update(zip(self.names, range(len(self.names)), strict=True))
        new = list(filterfalse(places.__contains__, names))
        places.update(zip(new, count(len(places)), strict=False))
        self.names += new
        rows = np.fromiter(map(places.__getitem__, names), np.intp, len(names))
        self.tally.put(rows, self.tally.take(rows) + tally)
