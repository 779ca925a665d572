"""Many results as columns, so that a million visits cost no Python work each."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from enum import IntEnum
from functools import cached_property
from typing import Any, overload
from weakref import WeakValueDictionary

import attrs
import numpy as np

from lltk.core.arrays import Array, Indices
from lltk.core.backtests import Backtest
from lltk.core.notices import Notice
from lltk.core.printable import Printable
from lltk.core.records import Coverage, Guarantee, Result

USUAL_LEVEL = 0.8
"""The level of the ranges whose coverage goes on record."""

SORTABLE_COLUMNS = 52
"""The features that a tally can mark as sorted, each by one bit of a float."""


class Tally(IntEnum):
    """The columns of a tally, which has a row for each visit or task. `Result` explains them.

    `WEIGHT` is that of the scored rows. The summed losses of the model and of each baseline come
    last, from `LOSSES` on.
    """

    ROWS, LABELS, UNLEARNED, SCORED, WEIGHT, RANGED, COVERED = range(7)
    FIRST_ROW, LAST_ROW, SORTED, SORTED_COLUMNS, LOSSES = range(7, 12)


_EXTRAS = ("certificate", "facts", "observed")
_SHOWN = 5  # results in a repr


def tally_of(result: Result, baselines: Sequence[str]) -> list[float]:
    """A result's row of a tally."""
    coverage = (result.coverage.rows, result.coverage.covered) if result.coverage else (0, 0)
    counts = result.rows, result.labels, result.unlearned, result.scored, result.scored, *coverage
    losses = result.loss, *map(result.baselines.get, baselines)
    sums = [np.nan if loss is None else loss * result.scored for loss in losses]
    return [*counts, *(result.span or (0, 0)), result.sorted_target, 0, *sums]


def extras_of(result: Result) -> dict[str, Any]:
    """The fields of a result that no tally has room for."""
    return {name: value for name in _EXTRAS if (value := getattr(result, name))}


@attrs.frozen(eq=False, repr=False)
class Results(Sequence[Result]):
    """A sequence of results, like a tuple, but each is built when it is asked for.

    Attributes
    ----------
    names, tally
        Each result's task, and its row of numbers.
    baselines, features, level
        The names of the baselines and of the features, and the level of the ranges.
    extras
        Further fields of some results, by position.
    """

    names: Sequence[str]
    tally: Array
    baselines: tuple[str, ...] = ()
    features: tuple[str, ...] = ()
    level: float = USUAL_LEVEL
    extras: Mapping[int, Mapping[str, Any]] = attrs.field(factory=dict)

    @classmethod
    def of(cls, results: Iterable[Result]) -> Results:
        """These results as columns. Only the ranges at the last one's level count."""
        if isinstance(results, Results):
            return results
        given = list(results)
        baselines = tuple(dict.fromkeys(name for result in given for name in result.baselines))
        features = tuple(dict.fromkeys(name for own in given for name in own.sorted_columns))
        levels = [result.coverage.level if result.coverage else None for result in given]
        level = next(filter(None, levels[::-1]), USUAL_LEVEL)
        tally = np.array([tally_of(result, baselines) for result in given], float)
        tally = tally.reshape(len(given), Tally.LOSSES + 1 + len(baselines))
        tally[np.array(levels, float) != level, Tally.RANGED : Tally.COVERED + 1] = 0
        tally[:, Tally.SORTED_COLUMNS] = [
            sum(2**j for j, name in enumerate(features[:SORTABLE_COLUMNS]) if name in own)
            for own in (result.sorted_columns for result in given)
        ]
        extras = {k: found for k, result in enumerate(given) if (found := extras_of(result))}
        return cls([result.name for result in given], tally, baselines, features, level, extras)

    def __len__(self) -> int:
        return len(self.tally)

    def __repr__(self) -> str:
        shown = [*map(repr, self[:_SHOWN]), *["…"] * (len(self) > _SHOWN)]
        return f"Results({', '.join(shown)})"

    def __add__(self, other: Iterable[Result]) -> tuple[Result, ...]:
        return (*self, *other)

    def __radd__(self, other: Iterable[Result]) -> tuple[Result, ...]:
        return (*other, *self)

    def __iter__(self) -> Iterator[Result]:
        return map(self.__getitem__, range(len(self)))

    @overload
    def __getitem__(self, index: int) -> Result: ...
    @overload
    def __getitem__(self, index: slice) -> tuple[Result, ...]: ...
    def __getitem__(self, index: int | slice) -> Result | tuple[Result, ...]:
        if isinstance(index, slice):
            return tuple(map(self.__getitem__, range(len(self))[index]))
        index = range(len(self))[index]
        return self._in_use.get(index) or self._in_use.setdefault(index, self._built(index))

    @cached_property
    def _in_use(self) -> WeakValueDictionary[int, Result]:
        """Results compare by identity, so one that a caller holds is given again."""
        return WeakValueDictionary()

    def _built(self, index: int) -> Result:
        row = self.tally[index].tolist()
        counts, weight = list(map(int, row[: Tally.LOSSES])), row[Tally.WEIGHT]
        loss, *others = (s / weight if weight and s == s else None for s in row[Tally.LOSSES :])
        ranged, marks = counts[Tally.RANGED], counts[Tally.SORTED_COLUMNS]
        span = counts[Tally.FIRST_ROW], counts[Tally.LAST_ROW]
        return Result(
            name=self.names[index],
            rows=counts[Tally.ROWS],
            labels=counts[Tally.LABELS],
            unlearned=counts[Tally.UNLEARNED],
            scored=counts[Tally.SCORED],
            loss=loss,
            baselines=dict(zip(self.baselines, others, strict=True)),
            coverage=Coverage(self.level, counts[Tally.COVERED], ranged) if ranged else None,
            sorted_target=bool(counts[Tally.SORTED]),
            sorted_columns=tuple(name for j, name in enumerate(self.features) if marks >> j & 1)
            if marks
            else (),
            span=span if span[0] else None,
            **self.extras.get(index, {}),
        )

    def counts(self, column: Tally) -> Indices:
        """One column of the tally, as whole numbers."""
        return self.tally[:, column].astype(np.intp)

    @cached_property
    def losses(self) -> Array:
        """The mean loss of the model and then of each baseline: (results, models). NaN for none."""
        sums, weight = self.tally[:, Tally.LOSSES :], self.tally[:, [Tally.WEIGHT]]
        return np.divide(sums, weight, out=np.full(sums.shape, np.nan), where=weight > 0)  # type: ignore[no-any-return]

    def by_task(self) -> Results:
        """One result for each task: counts add up, losses are averaged, and the last decides."""
        names = self.names[: len(self)]
        numbers = {name: k for k, name in enumerate(dict.fromkeys(names))}
        if len(numbers) == len(self):
            return self
        owners = np.fromiter(map(numbers.__getitem__, names), np.intp, len(self))
        last = np.zeros(len(numbers), np.intp)
        np.maximum.at(last, owners, np.arange(len(self)))
        tally, scored = self.tally[last], self.tally[:, Tally.SCORED] > 0
        for column in (*range(Tally.FIRST_ROW), *range(Tally.LOSSES, tally.shape[1])):
            values = self.tally[:, column]
            values = np.where(scored, values, 0.0) if column >= Tally.LOSSES else values
            tally[:, column] = np.bincount(owners, values)
        kept = (k for k in self.extras if k < len(self) and last[owners[k]] == k)
        extras = {int(owners[k]): self.extras[k] for k in kept}
        return attrs.evolve(self, names=list(numbers), tally=tally, extras=extras)


def _as_results(visits: Iterable[Result]) -> Results:
    return Results.of(visits)


@attrs.frozen(eq=False, kw_only=True, repr=False)
class Report(Printable):
    """What one run found. `print` shows its verdict, as `lltk run` does.

    Attributes
    ----------
    meta, learner, loss_name
        The names of the meta-updater, the learner and the loss.
    visits
        A `Result` for each visit. With a time column, there is one for each task.
    bounds
        A `Guarantee` from each bound. These cover the engine's whole life, and not only this run.
    backtest
        With a time column, the losses by distance ahead.
    notices
        The first 64 of the run's notices.
    """

    meta: str
    learner: str
    loss_name: str
    visits: Results = attrs.field(converter=_as_results)
    bounds: tuple[Guarantee, ...]
    backtest: Backtest | None = None
    notices: tuple[Notice, ...] = ()

    @cached_property
    def tasks(self) -> Results:
        """One result per task, in order of first appearance, with its visits merged."""
        return self.visits.by_task()

    @property
    def loss(self) -> float | None:
        """The mean over tasks of each task's mean loss, in the target's own units."""
        return _mean(self.tasks.losses[:, 0])

    @property
    def baselines(self) -> dict[str, float | None]:
        """The same mean for each baseline."""
        losses = self.tasks.losses[:, 1:].T
        return dict(zip(self.tasks.baselines, map(_mean, losses), strict=True))

    @property
    def coverage(self) -> Coverage | None:
        """How often a row's range, made before its label was seen, held that label.

        It has the ranges' `level`, the counts of `rows` and of those `covered`, and their `share`.
        """
        rows, covered = (int(self.visits.counts(c).sum()) for c in (Tally.RANGED, Tally.COVERED))
        return Coverage(self.visits.level, covered, rows) if rows else None

    @property
    def labels(self) -> int:
        """The number of labels used."""
        return int(self.visits.counts(Tally.LABELS).sum())

    def __repr__(self) -> str:
        return (
            f"Report(meta={self.meta!r}, tasks={len(self.tasks)}, labels={self.labels}, "
            f"loss={self.loss}, baselines={self.baselines})"
        )


def _mean(losses: Array) -> float | None:
    known = losses[~np.isnan(losses)]
    return float(known.mean()) if len(known) else None
