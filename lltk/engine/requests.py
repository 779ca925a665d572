"""Read what `Engine.predict` and its kin are given: a task, and rows in any form."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from lltk.core.arrays import Array, Indices, read_only
from lltk.core.batches import RawVisits
from lltk.core.errors import LltkError, cause
from lltk.core.notices import log_notices
from lltk.core.schemas import Schema
from lltk.core.tasks import Task, as_rows, is_frame
from lltk.predictions.serving import Served, at_times, parts_of, past_rows
from lltk.state.engine_state import EngineState

if TYPE_CHECKING:
    from lltk.tables.rows import RowReader


class RequestReader:
    """Reads rows like those of a `schema`. It keeps the reader of the last one, which is quick."""

    def __init__(self) -> None:
        self._reader: RowReader | None = None

    def rows(self, name: str, X: Any, like: Schema | None) -> RawVisits:
        """A matrix, a dataframe, a dict, a list of dicts or a task, as the rows of one visit."""
        if isinstance(X, Task):
            return RawVisits.of_task(name, X)
        X = _framed(X)
        if not (is_frame(X) or isinstance(X, Mapping)):
            return RawVisits.of_rows(name, as_rows(X), None)
        if self._reader is None or self._reader.like is not like:
            from lltk.tables.rows import RowReader

            self._reader = RowReader(like)
        offset = _offsets(X, like) if like and like.exposure else None
        return RawVisits.of_rows(name, *self._reader.read(X), offset=offset)


class Request:
    """One task's rows, served. With a time column, `X` may say when they are."""

    def __init__(self, state: EngineState, raw: RawVisits, X: Any) -> None:
        self._state, self._raw = state, raw
        self._back: Indices | slice = slice(None)
        if state.timeline and len(raw.y):
            self._raw, self._back = at_times(state, raw, _times(X, state.encoder.schema))
        parts = parts_of(state, self._raw) if len(raw.y) else []
        self._parts = [(Served(state, part), rows) for part, rows in parts]
        log_notices(notice for served, _ in self._parts for notice in served.screening.notices)
        log_notices(past_rows(state, self._raw))

    def predictions(self) -> Array:
        return self._gathered([served.predictions for served, _ in self._parts], ())

    def scores(self) -> Array:
        shape = self._state.encoder.target.shape
        return self._gathered([served.scores for served, _ in self._parts], shape)

    def quantiles(self, levels: Array) -> Array:
        return self._gathered([served.quantiles(levels) for served, _ in self._parts], levels.shape)

    def _gathered(self, values: list[Array], shape: tuple[int, ...]) -> Array:
        whole = np.empty((len(self._raw.y), *shape))
        for (_, rows), own in zip(self._parts, values, strict=True):
            whole[rows] = own
        return whole[self._back]


def _offsets(X: Any, schema: Schema) -> Array | None:
    from lltk.tables.reading import read_exposures
    from lltk.tables.rows import as_frame

    exposures = read_exposures(as_frame(X), schema)
    return None if exposures is None else read_only(np.log(exposures))


def _times(X: Any, schema: Schema | None) -> Array | None:
    from lltk.tables.reading import read_times
    from lltk.tables.rows import as_frame

    X = as_frame(_framed(X))
    return read_times(X, schema) if schema and is_frame(X) else None


def _framed(X: Any) -> Any:
    """A list of dicts as a frame, with a blank for each absent key. Anything else stays."""
    if not (isinstance(X, list | tuple) and X and all(isinstance(row, Mapping) for row in X)):
        return X
    import polars as pl

    keys = dict.fromkeys(key for row in X for key in row)
    try:
        return pl.DataFrame({str(key): [row.get(key) for row in X] for key in keys}, strict=False)
    except (TypeError, ValueError, OverflowError, pl.exceptions.PolarsError) as error:
        raise LltkError(
            f"Each dict is one row, with a value for each column: {cause(error)}"
        ) from None
