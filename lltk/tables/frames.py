"""Sources whose columns have types already: Parquet, JSON, and polars and pandas frames."""

import os
import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import polars as pl

from lltk.core.arrays import Array
from lltk.core.errors import LltkError
from lltk.tables.sources import Source
from lltk.tables.words import name_key, quoted

_BLOCK = 1 << 20  # the cells of a Parquet file to read at once, or else one column
_SECONDS_A_DAY = 86_400
# Without this variable, polars panics at a time zone that is only an offset, like +05:30.
_ANY_TIME_ZONE = "POLARS_IGNORE_TIMEZONE_PARSE_ERROR"


class ParquetSource(Source):
    def __init__(self, label: str, frame: pl.LazyFrame) -> None:
        super().__init__(label)
        self._frame = frame
        self.name_columns(self._select(pl.all(), rows=0).columns)

    def blocks(self, columns: Sequence[int]) -> Iterator[dict[int, pl.Series]]:
        step = max(1, _BLOCK // max(1, self._select(pl.len()).item()))
        for start in range(0, len(columns), step):
            some = columns[start : start + step]
            yield dict(zip(some, map(_without_offset, self._select(pl.nth(some))), strict=True))

    def utc_offsets(self, column: int) -> Array | None:
        return _utc_offsets(self._select(pl.nth(column)).to_series())

    def zone(self, column: int) -> str | None:
        return _zone(self._select(pl.nth(column), rows=0).dtypes[0])

    def _select(self, columns: pl.Expr, rows: int | None = None) -> pl.DataFrame:
        with any_time_zone():
            return self._frame.slice(0, rows).select(columns).collect()


@contextmanager
def any_time_zone() -> Iterator[None]:
    """Let polars read a Parquet file whose time zone is only an offset."""
    was_unset = _ANY_TIME_ZONE not in os.environ
    os.environ.setdefault(_ANY_TIME_ZONE, "1")
    try:
        yield
    finally:
        if was_unset:
            os.environ.pop(_ANY_TIME_ZONE, None)


def _without_offset(cells: pl.Series) -> pl.Series:
    """The same instants in UTC, if their zone is only an offset, which polars cannot print."""
    dtype = cells.dtype
    if isinstance(dtype, pl.Datetime) and re.search(r"[+-]\d\d:?\d\d", dtype.time_zone or ""):
        return cells.to_physical().cast(pl.Datetime(dtype.time_unit))
    return cells


def _zone(dtype: Any) -> str | None:
    name = str(getattr(dtype, "time_zone", None) or getattr(dtype, "tz", None))
    return name if re.fullmatch(r"[A-Z]\w+(/[A-Za-z_-]+)+", name) else None


def _utc_offsets(cells: pl.Series) -> Array | None:
    if not isinstance(cells.dtype, pl.Datetime) or not cells.dtype.time_zone:
        return None
    if fixed := re.search(r"([+-])(\d\d):?(\d\d)", cells.dtype.time_zone):
        return np.full(len(cells), float(f"{fixed[1]}{int(fixed[2]) + int(fixed[3]) / 60}") / 24)
    ahead = cells.dt.base_utc_offset() + cells.dt.dst_offset()
    return np.asarray(ahead.dt.total_seconds().to_numpy() / _SECONDS_A_DAY)


class FrameSource(Source):
    """A dataframe. A level of a pandas index is a column if `wanted`, and otherwise noted."""

    def __init__(self, frame: Any, wanted: Collection[str], label: str = "The dataframe") -> None:
        super().__init__(label)
        if isinstance(frame, pl.LazyFrame):
            frame = frame.collect()
        if isinstance(frame, pl.DataFrame):
            columns = [(cells.name, cells) for cells in frame]
        elif hasattr(frame, "iloc"):
            columns = [(str(name), cells) for name, cells in frame.items()]
            columns += self._levels(frame.index, wanted, {name_key(name) for name, _ in columns})
        else:
            raise self.error(f"lltk reads pandas and polars frames, not {type(frame).__name__}.")
        self.rows = len(frame)
        self._columns = [cells for _, cells in columns]
        self.name_columns([name for name, _ in columns])

    def blocks(self, columns: Sequence[int]) -> Iterator[dict[int, pl.Series]]:
        for j in columns:
            yield {j: as_series(self._columns[j])}

    def utc_offsets(self, column: int) -> Array | None:
        cells: Any = self._columns[column]
        if getattr(cells.dtype, "tz", None):
            ahead = cells.array.tz_localize(None) - cells.array.tz_convert(None)
            return np.asarray(ahead.total_seconds() / _SECONDS_A_DAY)
        return _utc_offsets(cells) if isinstance(cells, pl.Series) else None

    def zone(self, column: int) -> str | None:
        return _zone(self._columns[column].dtype)

    def _levels(
        self, index: Any, wanted: Collection[str], taken: Collection[str]
    ) -> Iterator[tuple[str, Any]]:
        for level, name in enumerate(index.names):
            only_counts_rows = name is None and index.nlevels == 1 and index.dtype.kind in "iu"
            if only_counts_rows or name_key(str(name)) in taken:
                continue
            if name is not None and name_key(str(name)) in map(name_key, wanted):
                yield str(name), index.get_level_values(level)
            else:
                title = f"level {level}" if name is None else quoted(str(name))
                self.note(f"{title} of the index is left out. To use it, call reset_index().")


class JsonSource(FrameSource):
    """JSON Lines, or an array of records, which may be the only such array in an object."""

    def __init__(self, label: str, text: str) -> None:
        is_lines = re.match(r"\s*\{.*\}\s*\n\s*\{", text)
        try:
            read = pl.read_ndjson if is_lines else pl.read_json
            frame = read(text.encode(), infer_schema_length=None)
        except pl.exceptions.PolarsError as error:
            problem = str(error).partition("\n")[0]
            raise LltkError(f"{label}: its JSON is damaged or cut off ({problem}).") from None
        if not is_lines and text.lstrip().startswith("{"):
            arrays = [
                c for c in frame if isinstance(c.dtype, pl.List) and c.dtype.inner == pl.Struct
            ]
            if len(arrays) == 1:
                frame = arrays[0].explode().struct.unnest()
            elif all(dtype.is_nested() for dtype in frame.dtypes):
                raise LltkError(
                    f"{label}: a table in JSON is an array of records, or a record on each line. "
                    'In pandas, write it with orient="records".'
                )
        super().__init__(frame, (), label)


def as_series(cells: Any) -> pl.Series:
    """A polars, pandas or NumPy column as a polars one. `pl.from_pandas` would need pyarrow."""
    if isinstance(cells, pl.Series):
        return cells
    if getattr(cells.dtype, "tz", None):
        cells = cells.array.tz_convert(None)
    if cells.dtype.kind in "biuf" and hasattr(cells.dtype, "numpy_dtype"):  # it has a mask of gaps
        zero = cells.dtype.numpy_dtype.type()
        values = pl.Series(cells.to_numpy(zero.dtype, na_value=zero))
        return values.set(pl.Series(np.asarray(cells.isna())), None)
    if isinstance(cells.dtype, np.dtype) and cells.dtype.kind in "biufmM":
        layout = {"m": "m8[us]", "M": "M8[us]"}.get(cells.dtype.kind, cells.dtype.newbyteorder("="))
        return pl.Series(np.asarray(cells).astype(layout, copy=False))
    objects = cells.tolist()
    if cells.dtype.name != "category" and set(map(type, objects)) == {str}:
        return pl.Series(objects, dtype=pl.String)
    missing = np.asarray(cells.isna()) if hasattr(cells, "isna") else [o is None for o in objects]
    if (vectors := _as_vectors(objects, missing)) is not None:
        return vectors
    text = [None if gap else str(o) for o, gap in zip(objects, missing, strict=True)]
    return pl.Series(text, dtype=pl.Categorical if cells.dtype.name == "category" else pl.String)


def _as_vectors(objects: list[Any], missing: Any) -> pl.Series | None:
    """The cells as a column of lists, if each is missing or a list or array of numbers."""
    vectors: list[Any] = []
    for cell, gap in zip(objects, missing, strict=True):
        if not gap and not isinstance(cell, list | np.ndarray):
            return None
        try:
            vectors.append(np.asarray(() if gap else cell, np.float64))
        except (TypeError, ValueError):
            return None
    if not any(vector.size for vector in vectors) or any(vector.ndim != 1 for vector in vectors):
        return None
    return pl.Series(vectors, dtype=pl.List(pl.Float64))
