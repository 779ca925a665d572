"""Rows in parts that each fit in memory. A single part is held there. More lie on disk."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar, copy_context
from functools import partial
from itertools import groupby, pairwise, takewhile
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import attrs
import polars as pl

from lltk import workers
from lltk.tables.scratch import Scratch, leave, scan, spill, take
from lltk.tables.words import as_text

T = TypeVar("T")
Step = Callable[[pl.DataFrame], pl.DataFrame]

MOST_CELLS = 2**22
"""About the most cells in a part."""

progress: ContextVar[Callable[[Collection[Any], str], Iterable[Any]]] = ContextVar(
    "progress", default=lambda parts, doing: parts
)
"""Wraps the parts of a long step, given what is being done to them."""

HELD = 4
"""Rows that come one frame after another stay in memory until they fill so many parts."""

_SAMPLES = 256  # of a part's keys, from which the bounds of new parts are chosen
_OVERLAP = 3  # parts are cut anew as they are, if that reads each at most so often
_KEY = "<key>"
# For `pl.len()`, polars would open all the files of a part at once, at some megabytes each.
_LENGTH = pl.nth(-1).count() + pl.nth(-1).null_count()


def rows_per_part(columns: int) -> int:
    return max(MOST_CELLS // max(columns, 1), 1)


@attrs.frozen(eq=False)
class Parts:
    """Some `frames` that have the same columns. Those that are on disk lie in the `folders`."""

    frames: tuple[pl.LazyFrame, ...]
    folders: tuple[Scratch, ...] = ()

    @classmethod
    def of(cls, frame: pl.DataFrame) -> Parts:
        return cls((frame.lazy(),))

    @classmethod
    def stacked(cls, tables: Sequence[Parts]) -> Parts:
        """One below another. A column that has numbers in one and words in another is text."""
        if not any(own.folders for own in tables):
            return cls.of(pl.concat(_aligned([own.frames[0] for own in tables])).collect())
        written: list[Parts] = []
        for is_held, group in groupby(tables, lambda own: not own.folders):
            run = list(group)
            written += [cls.stacked(run).spilled()] if is_held else run
        frames = _aligned([frame for own in written for frame in own.frames])
        return cls(tuple(frames), tuple(folder for own in written for folder in own.folders))

    @classmethod
    def made(
        cls, function: Callable[[T], tuple[pl.DataFrame, Any]], items: Collection[T], doing: str
    ) -> tuple[Parts, list[Any]]:
        """The part that workers make of each item, and whatever else they have to say of it."""
        folder = Scratch()
        made = mapped(partial(_make, function, folder.path), items, doing)
        paths, remarks = zip(*made, strict=True)
        return cls(tuple(_aligned(list(map(scan, paths)))), (folder,)), list(remarks)

    @property
    def lazy(self) -> pl.LazyFrame:
        """All the rows, for a query that this process runs itself."""
        return pl.concat(self.frames) if len(self.frames) > 1 else self.frames[0]

    @property
    def columns(self) -> list[str]:
        return self.frames[0].collect_schema().names()

    def collect(self) -> pl.DataFrame:
        """All the rows, in memory."""
        return self.lazy.collect()

    def spilled(self) -> Parts:
        """Rows that are in memory, on disk, where workers can read them."""
        rows, folder = self.collect(), Scratch()
        count = max(len(rows) // rows_per_part(rows.width), 1)
        slices = rows.iter_slices(-(-len(rows) // count)) if len(rows) else [rows]
        return Parts(tuple(scan(spill(own, folder.path)) for own in slices), (folder,))

    def filled(self) -> list[pl.LazyFrame]:
        """The frames that have rows."""
        return [frame for frame in self.frames if frame.select(pl.len()).collect().item()]

    def count(self, condition: pl.Expr | None = None) -> int:
        """The number of rows, or of those that meet a `condition`."""
        return int(self.totals(_LENGTH if condition is None else condition.sum())[0])

    def totals(self, *counts: pl.Expr) -> tuple[Any, ...]:
        """The sum of each of these `counts` over the parts."""
        rows = self.select(*(own.cast(pl.Int64).alias(str(k)) for k, own in enumerate(counts)))
        return rows.reduced(pl.DataFrame.sum).row(0)

    def min(self, cells: pl.Expr) -> Any:
        """The least of these cells, or None if all are null."""
        return self.select(cells.min()).reduced(pl.DataFrame.min).item()

    def max(self, cells: pl.Expr) -> Any:
        """The greatest of these cells, or None if all are null."""
        return self.select(cells.max()).reduced(pl.DataFrame.max).item()

    def least(self, keys: list[str], **figures: pl.Expr) -> pl.DataFrame:
        """For each value of the `keys`, its number of rows as `len`, and each figure's minimum."""
        rows = self.then(lambda own: own.select(*keys, len=pl.lit(1, pl.UInt32), **figures))
        merged = pl.col("len").sum(), pl.col(list(figures)).min()
        return rows.reduced(lambda own: own.group_by(keys).agg(merged), doing="Counting")

    def reduced(
        self, reduce: Step, first: Step = lambda part: part, doing: str = ""
    ) -> pl.DataFrame:
        """What `reduce`, which must also merge its results, makes of the rows after `first`.

        Workers merge runs of parts, so that of n parts the driver merges only about √n results.
        Their number is a power of two, which the usual numbers of workers share evenly.
        """
        if not self.folders:
            return reduce(first(self.collect()))
        count = 2 ** (len(self.frames).bit_length() // 2)
        ends = (k * len(self.frames) // count for k in range(count + 1))
        runs = [self.frames[start:stop] for start, stop in pairwise(ends)]
        return _merged(reduce, mapped(partial(_reduced, reduce, first), runs, doing))

    def then(self, step: Callable[[pl.LazyFrame], pl.LazyFrame]) -> Parts:
        """The parts after a `step`, which is taken whenever one is read from disk."""
        frames = tuple(map(step, self.frames))
        return Parts(frames, self.folders) if self.folders else Parts.of(frames[0].collect())

    def filter(self, condition: pl.Expr) -> Parts:
        return self.then(lambda frame: frame.filter(condition))

    def with_columns(self, *columns: pl.Expr) -> Parts:
        return self.then(lambda frame: frame.with_columns(columns))

    def select(self, *columns: str | pl.Expr) -> Parts:
        return self.then(lambda frame: frame.select(columns))

    def each(self, function: Callable[[pl.DataFrame], T], doing: str = "") -> Iterator[T]:
        """What a function gives for each part, in order. Workers do those that are on disk."""
        if self.folders:
            yield from mapped(partial(_apply, function), self.frames, doing)
        else:
            yield function(self.collect())

    def fetched(self, function: Callable[[pl.DataFrame], T]) -> Iterator[T]:
        """`each` for results as large as the parts, which a file passes on faster than a pipe."""
        if not self.folders or workers.current().count == 1:
            yield from self.each(function)
            return
        folder = Scratch()
        path = folder.path  # the folder itself stays with this process
        yield from map(take, self.each(lambda part: leave(function(part), path)))

    def map(self, function: Step, doing: str) -> Parts:
        """The parts that a function makes of these."""
        if not self.folders:
            return Parts.of(function(self.collect()))
        return Parts.made(partial(_apply_only, function), self.frames, doing)[0]

    def grouped(self, key: pl.Expr) -> Parts:
        """The rows in parts that each have a range of a `key`, which is never null.

        The ranges rise from part to part. Within one, only rows of equal keys keep their order.
        A cluster shuffles scattered rows itself. Otherwise each new part reads its range from disk.
        """
        if not self.folders:
            return self
        size = rows_per_part(len(self.columns))
        step, keyed = max(size // _SAMPLES, 1), self.with_columns(key.alias(_KEY))
        spans = list(keyed.select(_KEY).each(partial(_span, step)))
        keys = pl.concat(span.sample for span in spans).sort()
        cuts = keys.gather_every(size // step).unique(maintain_order=True)[1:]
        bounds = [None, *cuts, None]
        sources = [
            [k for k, span in enumerate(spans) if span.meets(*ends)] for ends in pairwise(bounds)
        ]
        is_scattered = sum(map(len, sources)) > _OVERLAP * max(len(sources), len(spans))
        if is_scattered and hasattr(pool := workers.current(), "shuffle"):
            folder, items = Scratch(), list(enumerate(keyed.frames))
            steps = partial(_pieces, cuts), items, partial(_joined, folder.path)
            paths = pool.shuffle(*steps, lambda own: progress.get()(own, "Sorting"))
            return Parts(tuple(map(scan, paths)), (folder,))
        if is_scattered and not all(span.is_sorted for span in spans):
            keyed = keyed.map(_by_key, "Sorting")
        frames = (
            pl.concat([keyed.frames[k].filter(_within(*ends)) for k in own or [0]]).drop(_KEY)
            for own, ends in zip(sources, pairwise(bounds), strict=True)
        )
        return Parts(tuple(frames), keyed.folders)


class Spool:
    """Gathers frames as they come, and writes them to disk whenever they fill a part."""

    def __init__(self) -> None:
        self._written: list[Parts] = []
        self._held: list[Parts] = []
        self._cells = 0

    def add(self, frame: pl.DataFrame) -> None:
        if self._cells > MOST_CELLS * (1 if self._written else HELD):
            self._write()
        self._held.append(Parts.of(frame))
        self._cells += frame.width * len(frame)

    def parts(self) -> list[Parts]:
        """All that was added, to be stacked."""
        if self._written and self._held:
            self._write()
        return self._written or self._held

    def _write(self) -> None:
        self._written.append(Parts.stacked(self._held).spilled())
        self._held, self._cells = [], 0


class Meanwhile:
    """Some work on parts that a thread hands to the workers, while the caller does other things."""

    def __init__(self, work: Callable[[], Any]) -> None:
        context, thread, self._is_wanted = copy_context(), ThreadPoolExecutor(1), True
        context.run(progress.set, lambda parts, _: takewhile(lambda _: self._is_wanted, parts))
        self._future = thread.submit(context.run, work)
        thread.shutdown(wait=False)

    def result(self) -> Any:
        return self._future.result()

    def abandon(self) -> None:
        """End it after the part in hand."""
        self._is_wanted = False
        self._future.exception()


def mapped(function: Callable[[Any], T], items: Collection[Any], doing: str) -> Iterator[T]:
    """The workers' results for some parts, with the progress shown if there is a word for it."""
    shown = progress.get()(items, doing) if doing and len(items) > 1 else items
    for _, result in zip(shown, workers.current().map(function, items), strict=True):
        yield result


def _aligned(frames: list[pl.LazyFrame]) -> list[pl.LazyFrame]:
    """The frames, each with the columns of all."""
    schemas = [frame.collect_schema() for frame in frames]
    kinds = {name: kind for schema in schemas for name, kind in schema.items()}
    kinds |= {name: kind for own in schemas for name, kind in own.items() if kind == pl.String}

    def column(name: str, schema: pl.Schema) -> pl.Expr:
        if name not in schema:
            return pl.repeat(None, pl.len(), dtype=kinds[name]).alias(name)
        if kinds[name] == pl.String != schema[name]:
            return pl.nth(schema.names().index(name)).map_batches(as_text, pl.String)
        return pl.nth(schema.names().index(name)).cast(kinds[name])

    return [
        frame
        if list(schema.items()) == list(kinds.items())
        else frame.select(column(name, schema) for name in kinds)
        for frame, schema in zip(frames, schemas, strict=True)
    ]


def _make(function: Callable[[Any], Any], folder: Path, item: Any) -> tuple[Path, Any]:
    frame, remark = function(item)
    return spill(frame, folder), remark


def _apply(function: Callable[[pl.DataFrame], T], frame: pl.LazyFrame) -> T:
    return function(frame.collect())


def _apply_only(function: Callable[[pl.DataFrame], T], frame: pl.LazyFrame) -> tuple[T, None]:
    return function(frame.collect()), None


def _reduced(reduce: Step, first: Step, frames: Iterable[pl.LazyFrame]) -> pl.DataFrame:
    return _merged(reduce, (reduce(first(frame.collect())) for frame in frames))


def _merged(reduce: Step, results: Iterable[pl.DataFrame]) -> pl.DataFrame:
    """They are merged whenever they have doubled, which bounds both the memory and the work."""
    found: list[pl.DataFrame] = []
    for own in results:
        found.append(own)
        if sum(map(len, found)) > 2 * len(found[0]):
            found = [reduce(pl.concat(found))]
    return reduce(pl.concat(found)) if len(found) > 1 else found[0]


class _Span(NamedTuple):
    """A part's least and greatest key, a sample of its keys, and whether they are in order."""

    low: Any
    high: Any
    sample: pl.Series
    is_sorted: bool

    def meets(self, start: Any, stop: Any) -> bool:
        if self.low is None:
            return False
        return (start is None or self.high >= start) and (stop is None or self.low < stop)


def _span(step: int, frame: pl.DataFrame) -> _Span:
    keys = frame[_KEY]
    return _Span(
        keys.min(), keys.max(), keys.sample(-(-len(keys) // step), seed=0), keys.is_sorted()
    )


def _pieces(cuts: pl.Series, item: tuple[int, pl.LazyFrame]) -> list[tuple[int, tuple[int, bytes]]]:
    """A numbered part's rows for each range between the `cuts`, with that number."""
    number, frame = item[0], item[1].collect()
    frame = frame.with_columns(cuts.search_sorted(frame[_KEY], "right").alias(_KEY))
    return [
        (key[0], (number, rows.write_ipc(None, compression="lz4").getvalue()))
        for key, rows in frame.partition_by(_KEY, include_key=False, as_dict=True).items()
    ]


def _joined(folder: Path, pieces: list[tuple[int, bytes]]) -> Path:
    return spill(pl.concat(pl.read_ipc(content) for _, content in sorted(pieces)), folder)


def _by_key(frame: pl.DataFrame) -> pl.DataFrame:
    return frame.sort(_KEY, maintain_order=True)


def _within(start: Any, stop: Any) -> pl.Expr:
    from_start = pl.lit(True) if start is None else pl.col(_KEY) >= pl.lit(start)
    return from_start if stop is None else from_start & (pl.col(_KEY) < pl.lit(stop))
