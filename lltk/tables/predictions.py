"""The predictions file: one line for each row of a table, in the table's order."""

import logging
import os
from collections.abc import Callable, Collection, Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from lltk.core.arrays import Array, Mask
from lltk.core.batches import RawVisits
from lltk.core.errors import LltkError
from lltk.core.losses import loss_named
from lltk.core.names import split_key
from lltk.core.periods import Panel, Period
from lltk.core.records import RANGE_COLUMNS, Result
from lltk.core.schemas import Level, Schema, Target
from lltk.core.tasks import Task, is_frame
from lltk.core.times import written
from lltk.tables.classes import level_name
from lltk.tables.formats import open_source
from lltk.tables.parts import Parts
from lltk.tables.table import Indices, Table, row_numbers, rows_by_task

log = logging.getLogger(__name__)

# What became of a row. One that was taught in an earlier run is skipped, and has no prediction.
_STATUSES = ("skipped", "predicted", "learned")
_PREFIX = "p_"  # of the title of a class's probability
_MAX_WHOLE = 2.0**62  # what a column of whole numbers can hold


class Predictions:
    """Collects a table's predictions task by task, and gives them row by row."""

    def __init__(self, table: Table | Panel, *, ranges: bool = False) -> None:
        self._table: Table = table.by_task if isinstance(table, Panel) else table
        numbers = row_numbers(self._table)
        self._first, size = int(numbers[0]), int(numbers[-1] - numbers[0]) + 1
        self._panel = table if isinstance(table, Panel) and table.schema.is_reshaped else None
        self._values = np.full(size, np.nan)
        self._statuses = np.zeros(size, dtype=np.uint8)
        self._extras = {title: np.full(size, np.nan) for title in RANGE_COLUMNS if ranges}

    def add(
        self,
        task: Task | Period | RawVisits,
        predictions: Array,
        extras: Mapping[str, Array] | None = None,
        *,
        learned: bool | Mask,
    ) -> None:
        """Take the predictions for a task's rows, whose labels were then `learned` or not.

        `extras` are further columns, by title.
        """
        assert task.rows is not None
        self.put(task.rows, predictions, statuses_of(task.y, learned), extras or {})

    def put(self, rows: Indices, values: Array, statuses: Any, extras: Mapping[str, Array]) -> None:
        """Take the predictions for the rows of these numbers, and the codes of their statuses."""
        rows = rows - self._first
        for title, own in extras.items():
            if title not in self._extras:
                self._extras[title] = np.full(len(self._values), np.nan)
            self._extras[title][rows] = own
        self._values[rows], self._statuses[rows] = values, statuses

    def of(self, raw: RawVisits) -> tuple[Array, dict[str, Array]]:
        """The predictions and extras so far for some rows, with NaN where there is none."""
        assert raw.rows is not None
        rows = raw.rows - self._first
        return self._values[rows], {title: values[rows] for title, values in self._extras.items()}

    def lines(self, loss: str) -> Parts:
        return Parts.of(self.frame(loss))

    def frame(
        self, loss: str, words: Mapping[float, str] | None = None, answers: pl.Series | None = None
    ) -> pl.DataFrame:
        """The columns of the predictions file. A key of several columns adds one for each part.

        If the `loss` predicts classes, they are spelt as in the table, or by `words` for ±1.
        `answers` has a text for each row of the file, and takes the place of the statuses.
        """
        table, owners = self._table, np.full(len(self._values), -1, dtype=np.int32)
        places, numbers = rows_by_task(table)
        owners[row_numbers(table)[places] - self._first] = numbers
        rows = np.flatnonzero(owners >= 0)
        values = pl.Series(self._values[rows], nan_to_null=True)
        extras = {
            title: pl.Series(own[rows], nan_to_null=True) for title, own in self._extras.items()
        }
        if loss_named(loss).family == "categorical":
            values, extras = _likeliest(values, extras)
        elif loss_named(loss).predicts_labels:
            values = _spelt(values, table.schema.target, words)
        statuses = pl.Series(_STATUSES, dtype=pl.Enum(_STATUSES)).gather(self._statuses[rows])
        columns = {
            "row": pl.Series(rows + self._first),
            "task": pl.Series(table.names, dtype=pl.Enum(table.names)).gather(owners[rows]),
            **({"time": _times(self._panel).gather(rows)} if self._panel else {}),
            "prediction": values,
            **extras,
            **(
                {"status": statuses}
                if answers is None
                else {"label": answers.gather(rows + self._first - 1)}
            ),
        }
        if loss_named(loss).family == "count":
            for end in self._extras.keys() & RANGE_COLUMNS:
                columns[end] = columns[end].clip(upper_bound=_MAX_WHOLE).cast(pl.Int64)
        key = table.schema.task_columns
        for j, title in enumerate(key if len(key) > 1 else ()):
            while title in columns:
                title += "_"
            parts = pl.Series([split_key(name)[j] for name in table.names])
            columns[title] = parts.gather(owners[rows])
        return pl.DataFrame(columns)


def statuses_of(y: Array, learned: bool | Mask) -> Indices:
    """The code of the status of each row that was predicted."""
    return np.asarray(1 + (learned & ~np.isnan(y)), np.uint8)


def probability_columns(probabilities: Mapping[Level, Array]) -> dict[str, Array]:
    """The columns of many classes' probabilities, by title."""
    return {_PREFIX + level_name(level): own for level, own in probabilities.items()}


def _times(panel: Panel) -> pl.Series:
    """Each row's local time as people write it, which tells what a reshaped table's row is."""
    times, places = np.unique(panel._whole.local, return_inverse=True)
    dates = panel.schema.time is not None and panel.schema.time.kind == "date"
    return pl.Series([written(time, dates) for time in times.tolist()]).gather(places)


def check_keepable(schema: Schema, keep: object) -> None:
    """Refuse to copy columns to predictions that are not for the table's own rows."""
    if keep and schema.is_reshaped:
        raise LltkError(
            "No column can be kept with `keep=`: the predictions are for each task and period, "
            "and not for the table's own rows."
        )


def read_kept(
    source: Any, names: str | Iterable[str], having: Iterable[str], encoding: str | None
) -> pl.DataFrame:
    """The cells of these columns as they are written, with row n at the index n - 1.

    The header is found by `having` other names.
    """
    names = [names] if isinstance(names, str) else list(map(str, names))
    if not names:
        return pl.DataFrame()
    if isinstance(source, str | os.PathLike) and Path(source).is_fifo():
        raise LltkError(f"Keeping columns reads {source} twice, so it must be a file, not a pipe.")
    with open_source(source, [*having, *(names if is_frame(source) else ())], encoding) as opened:
        columns = list(dict.fromkeys(opened.require(name, " to keep") for name in names))
        blocks = list(opened.blocks(columns))
    kept = pl.DataFrame(
        pl.concat(block[j] for block in blocks if j in block).alias(opened.title(j))
        for j in columns
    )
    for title, dtype in () if is_frame(source) else kept.schema.items():
        if dtype.is_nested() or dtype in (pl.Binary, pl.Duration):
            raise opened.error(f"{title!r} cannot be kept: a CSV file has no place for a {dtype}.")
    return kept


def with_kept(frame: pl.DataFrame, kept: pl.DataFrame, start: int = 0) -> pl.DataFrame:
    """The predictions and then the `kept` columns, which begin at the index `start` of their table.

    One whose title is taken gets an underscore, unless the two columns read the same.
    """
    for cells in kept:
        own, title = cells.gather(frame["row"] - 1 - start), cells.name
        if title in frame and not own.dtype.is_nested() and _same_text(frame[title], own):
            continue
        while title in frame:
            title += "_"
        frame = frame.with_columns(own.alias(title))
    return frame


def _same_text(first: pl.Series, second: pl.Series) -> bool:
    return first.cast(pl.String).equals(second.cast(pl.String, strict=False))


def predict_tasks(
    table: Table | Panel,
    predict: Callable[[Any], Result],
    known: Collection[str],
    *,
    may_refuse: bool,
) -> Predictions:
    """Predict each task, and log which are refused, or not `known` and so predicted zero-shot.

    A refusal is an error unless `may_refuse`: a vote serves its certified tasks, and no others.
    """
    predictions, refusals = Predictions(table), []
    for task in table:
        try:
            result = predict(task)
            assert result.predictions is not None
            predictions.add(task, result.predictions, learned=False)
        except LltkError as refusal:
            refusals.append(refusal)
            if not may_refuse or len(refusals) == len(table):
                raise refusals[0] from refusals[0].__cause__
    for reason in refusals:
        log.warning("Note: %s", reason)
    if not refusals and (new := len(set(table.names).difference(known))):
        log.warning(
            f"Note: {new:,} of {len(table.names):,} tasks are new, and predicted zero-shot."
        )
    return predictions


def _likeliest(
    values: pl.Series, probabilities: dict[str, pl.Series]
) -> tuple[pl.Series, dict[str, pl.Series]]:
    """Each predicted row's likeliest class, and the probabilities, with 0 for a class to come."""
    if not probabilities:
        return values.cast(str), probabilities
    shares = pl.DataFrame(probabilities).fill_null(0.0)
    names = _whole_if_all_are(pl.Series([title.removeprefix(_PREFIX) for title in probabilities]))
    skipped = values.is_null().arg_true()
    likeliest = names.gather(shares.to_numpy().argmax(axis=1)).scatter(skipped, None)
    return likeliest, {own.name: own.scatter(skipped, None) for own in shares}


def _spelt(labels: pl.Series, target: Target, words: Mapping[float, str] | None) -> pl.Series:
    """Classes as they are written: as whole numbers if both are, and otherwise as text."""
    lesser, greater = target.classes or (0, 1)
    written = target.words or (f"{lesser:.15g}", f"{greater:.15g}")
    spelling = {-1.0: written[0], 1.0: written[1], **(words or {})}
    text = (labels == greater).replace_strict({False: spelling[-1.0], True: spelling[1.0]})
    return _whole_if_all_are(text)


def _whole_if_all_are(text: pl.Series) -> pl.Series:
    whole = text.cast(pl.Int64, strict=False)
    return whole if whole.cast(pl.String).equals(text) else text
