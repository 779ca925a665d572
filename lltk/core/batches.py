"""The unit of all work: a batch of visits, each to a different task."""

from __future__ import annotations

import operator
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import pairwise
from typing import Any, ClassVar, NamedTuple, Self, TypeVar

import attrs
import numpy as np

from lltk.core.arrays import Array, Indices, Mask, read_only, run_bounds
from lltk.core.schemas import Schema
from lltk.core.state_types import state_type
from lltk.core.tasks import Task

T = TypeVar("T")
_FIRST = np.zeros(1, np.intp)


class Factor(NamedTuple):
    """A column of ids: its distinct `keys`, and each row's index among them, or −1 for none."""

    keys: list[str]
    codes: Indices

    def take(self, rows: Indices | slice) -> Factor:
        """The factor of some rows, with only their keys, in order of first appearance."""
        present, first, places = np.unique(self.codes[rows], True, True)
        order = [k for k in np.argsort(first).tolist() if present[k] >= 0]
        renumbered = np.full(len(present), -1)
        renumbered[order] = np.arange(len(order))
        return Factor([self.keys[present[k]] for k in order], renumbered[places])


@attrs.frozen(eq=False, kw_only=True)
class Visits:
    """The n rows of k visits, with each visit's rows side by side.

    Attributes
    ----------
    names, starts
        The visits' tasks, and where the rows of each begin, of shape (k,).
    X, y
        Shapes (n, d) and (n,). NaN in `y` marks a row that is only predicted.
    weight
        How many times each row counts, or None for once each.
    offset
        What is added to each row's score, such as the logarithm of its exposure, or None.
    times, local
        With a time column, each row's time, and that time on a local clock. Otherwise None.
    """

    names: Sequence[str]
    starts: Indices
    X: Array
    y: Array
    weight: Array | None = None
    offset: Array | None = None
    times: Array | None = None
    local: Array | None = None

    _BY_ROW: ClassVar[tuple[str, ...]] = ("X", "y", "weight", "offset", "times", "local")

    @cached_property
    def bounds(self) -> Indices:
        """`starts`, and then the number of rows."""
        return np.concatenate([self.starts, [len(self.y)]])

    @cached_property
    def sizes(self) -> Indices:
        """The number of rows in each visit."""
        return self.bounds[1:] - self.starts

    @cached_property
    def owners(self) -> Indices:
        """The position of each row's visit."""
        return np.arange(len(self.starts)).repeat(self.sizes)

    @cached_property
    def weights(self) -> Array:
        """`weight`, or ones."""
        return read_only(np.ones(len(self.y)) if self.weight is None else self.weight)

    @cached_property
    def offsets(self) -> Array:
        """`offset`, or zeros."""
        return read_only(np.zeros(len(self.y)) if self.offset is None else self.offset)

    @cached_property
    def labelled(self) -> Mask:
        """Which rows have a label."""
        return ~np.isnan(self.y)

    @cached_property
    def has_labels(self) -> bool:
        return bool(np.count_nonzero(self.labelled))

    @cached_property
    def labels(self) -> Array:
        """The total weight of each visit's labelled rows."""
        if self.weight is None and self.labelled.all():
            return self.sizes.astype(np.float64)
        return self.sums(self.labelled * self.weights)

    @cached_property
    def periods(self) -> Indices:
        """Where the rows of each time begin, and where the last ones end."""
        assert self.times is not None
        return run_bounds(self.times)

    @cached_property
    def by_period(self) -> Self:
        """The same rows, with each period as one nameless visit."""
        starts = self.periods[:-1]
        return attrs.evolve(self, names=[""] * len(starts), starts=starts)

    def earlier(self, rows: Mask) -> Indices:
        """For each row, how many of these `rows` come before it in its visit."""
        counts: Indices = np.cumsum(rows) - rows
        return np.asarray(counts - counts[self.starts][self.owners])

    def slices(self) -> Iterator[slice]:
        """The rows of each visit."""
        return (slice(*span) for span in pairwise(self.bounds.tolist()))

    def sums(self, values: Any) -> Array:
        """The sum over each visit's rows of `values`, which has shape (n,)."""
        if len(self.starts) and self.sizes.all():
            return np.add.reduceat(values, self.starts, dtype=np.float64)
        return np.bincount(self.owners, values, len(self.starts))  # type: ignore[return-value]

    def means(self, values: Array) -> Array:
        """The weighted mean over each visit's labelled rows of `values`, which has shape (n,)."""
        values = values if self.weight is None else values * self.weight
        return self.sums(np.where(self.labelled, values, 0.0)) / self.labels

    def rows_of(self, visits: Indices | slice) -> Indices | slice:
        """The rows of some visits."""
        if isinstance(visits, slice):
            first, last, _ = visits.indices(len(self.starts))
            return slice(self.bounds[first], self.bounds[last])
        sizes = self.sizes[visits]
        skipped = self.starts[visits] - (np.cumsum(sizes) - sizes)
        rows: Indices = np.repeat(skipped, sizes) + np.arange(sizes.sum())
        return rows

    def take(self, visits: Indices | slice) -> Self:
        """Only some of the visits."""
        if isinstance(visits, slice):
            if visits.indices(len(self.names))[:2] == (0, len(self.names)):
                return self
            names, starts = self.names[visits], self.starts[visits]
            return self.with_rows(self.rows_of(visits), names, starts - starts[0])
        sizes, names = self.sizes[visits], [self.names[k] for k in visits.tolist()]
        return self.with_rows(self.rows_of(visits), names, np.cumsum(sizes) - sizes)

    def split(self, keys: Any) -> Iterator[tuple[list[int], Indices | slice, Self]]:
        """For each of the visits' different `keys`: those visits, their rows, and only them."""
        if (keys == keys[0]).all():
            yield list(range(len(keys))), slice(None), self
            return
        for visits in (np.flatnonzero(keys == key) for key in np.unique(keys)):
            yield visits.tolist(), self.rows_of(visits), self.take(visits)

    def where(self, rows: Mask) -> Self:
        """Only some of the rows. A visit that is left with none goes."""
        owners = self.owners[rows]
        starts = np.flatnonzero(np.diff(owners, prepend=-1))
        names = [self.names[k] for k in owners[starts].tolist()]
        return self.with_rows(np.flatnonzero(rows), names, starts)

    def with_rows(
        self, rows: Indices | slice, names: Sequence[str], starts: Indices, **changes: Any
    ) -> Self:
        for name in self._BY_ROW:
            if (values := getattr(self, name)) is not None:
                changes[name] = read_only(values[rows]) if values.dtype == float else values[rows]
        return attrs.evolve(self, names=names, starts=starts, **changes)


@state_type("lltk.RawVisits")
@attrs.frozen(eq=False, kw_only=True)
class RawVisits(Visits):
    """Visits as a user gave them. A table's have its `schema`, and their `rows` in it, from 1."""

    schema: Schema | None = None
    rows: Indices | None = None

    _BY_ROW = (*Visits._BY_ROW, "rows")

    @classmethod
    def of_rows(cls, name: str, X: Array, schema: Schema | None, **fields: Any) -> RawVisits:
        """One task's rows, without labels."""
        blank = read_only(np.full(len(X), np.nan))
        return cls(names=[name], starts=_FIRST, X=X, y=blank, schema=schema, **fields)

    @classmethod
    def of_task(cls, name: str, task: Task) -> RawVisits:
        """One task's visit, under this name."""
        offset = None if task.exposure is None else read_only(np.log(task.exposure))
        rows = None if task.rows is None else task.rows.astype(np.intp, copy=False)
        by_row: dict[str, Any] = {"X": task.X, "y": task.y, "weight": task.weight, "rows": rows}
        return cls(names=[name], starts=_FIRST, offset=offset, schema=task.schema, **by_row)


@attrs.frozen(eq=False, kw_only=True)
class Batch(Visits):
    """Encoded visits, as a meta-updater sees them. With a time column, they are whole periods.

    Beside the attributes of `Visits`, it has these.

    Attributes
    ----------
    numbers
        The number of each row's task, of shape (n,). Tasks are numbered from 0 as they are first
        learned, so a state can hold arrays with a row for each. Within a period, they rise.
    serials
        The number of each row's visit in the stream, which fixes its random draws.
    closes
        Whether the batch ends a block. What tasks share should be fitted again only then.
    changed
        If it does so because the loss has risen, how many of the latest visits came after the
        change. Otherwise 0.
    ids
        The columns that have too many categories for indicators, by name.
    running
        The last columns of X hold the effects of those ids from before the visit. Here they also
        draw on the visit's earlier labels. See `online`.
    unknown
        With a time column, the cells of X whose values are not known yet, or None.
    centre, spread, origin
        The way back to the table's units: `centre + spread * X`, and `origin + y` for numbers.
    """

    numbers: Indices
    serials: Indices | None = None
    closes: bool = False
    changed: int = 0
    ids: Mapping[str, Factor] = attrs.field(factory=dict)
    running: Array | None = None
    unknown: Mask | None = None
    centre: Array | None = None
    spread: Array | None = None
    origin: float = 0.0
    _shared: list[Any] = attrs.field(factory=list, init=False, repr=False)

    _BY_ROW = (*Visits._BY_ROW, "numbers", "serials", "running", "unknown")

    @classmethod
    def of_visit(cls, name: str, X: Array, y: Array, **fields: Any) -> Batch:
        """One visit, as a block of its own."""
        rows: dict[str, Any] = {"X": read_only(X), "y": read_only(y)}
        numbers = np.zeros(len(y), np.intp)
        return cls(names=[name], starts=_FIRST, numbers=numbers, closes=True, **rows, **fields)

    @cached_property
    def tasks(self) -> Indices:
        """The number of each visit's task, of shape (k,)."""
        return self.numbers[self.starts]

    @property
    def time(self) -> float | None:
        """The time of the latest period, or None without a time column."""
        return None if self.times is None else float(self.times.max())

    @property
    def online(self) -> Batch:
        """The batch with the `running` effects in X, for a model that never reads a later row."""
        return self if self.running is None else self._with_running  # to cache self is a cycle

    @cached_property
    def _with_running(self) -> Batch:
        assert self.running is not None
        X = np.column_stack([self.X[:, : -self.running.shape[1]], self.running])
        return attrs.evolve(self, X=read_only(X), running=None)

    def shared(self, key: Hashable, inputs: Sequence[Any], work: Callable[[], T]) -> T:
        """The result of some `work`, which is done once for all the models that ask for it.

        They must give equal keys and the very same `inputs`, and must not change the result.
        """
        for other, earlier, result in self._shared:
            if other == key and all(map(operator.is_, earlier, inputs)):
                return result  # type: ignore[no-any-return]
        self._shared.append((key, inputs, done := work()))
        return done

    def of_no_rows(self, visits: int) -> Batch:
        """A batch of so many empty visits."""
        return self.with_rows(slice(0), [""] * visits, np.zeros(visits, np.intp))

    def blank(self) -> Batch:
        """The batch without its labels."""
        return attrs.evolve(self, y=read_only(np.full(len(self.y), np.nan)), running=None)

    def with_rows(
        self, rows: Indices | slice, names: Sequence[str], starts: Indices, **changes: Any
    ) -> Batch:
        ids = {name: factor.take(rows) for name, factor in self.ids.items()}
        return super().with_rows(rows, names, starts, ids=ids, **changes)
