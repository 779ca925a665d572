"""The three ways to read a table: as tasks, as one task's arrays, and as cells."""

import logging
import os
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from numbers import Integral
from typing import Any, overload

import numpy as np
import polars as pl

from lltk import workers
from lltk.core.arrays import Array
from lltk.core.errors import LltkError
from lltk.core.periods import Panel
from lltk.core.schemas import Schema, Target
from lltk.core.tasks import check_aligned, is_frame
from lltk.tables.files import ParquetFiles, are_many
from lltk.tables.formats import open_source
from lltk.tables.frames import FrameSource, as_series
from lltk.tables.large import AnyTable, LargeTable, are_too_large, read_large, shuffled
from lltk.tables.layouts import plan_for
from lltk.tables.roles import Roles
from lltk.tables.stages import read_table
from lltk.tables.sums import summed
from lltk.tables.table import Table, shared
from lltk.tables.targets import read_target
from lltk.tables.times import read_times as times_of
from lltk.tables.weights import assign_measure, read_measure

_log = logging.getLogger(__name__)


@overload
def read_tasks(source: Any, *, time: None = None, **options: Any) -> Table: ...
@overload
def read_tasks(
    source: Any, *, time: str | Sequence[str] | None, **options: Any
) -> Table | Panel: ...
def read_tasks(  # type: ignore[misc]
    source: str | os.PathLike[str] | Any,
    *,
    task: str | Sequence[str] | None = None,
    target: str | None = None,
    weight: str | None = None,
    exposure: str | None = None,
    drop: str | Iterable[str] = (),
    shuffle: bool | None = None,
    seed: int = 0,
    like: Schema | None = None,
    kinds: Mapping[str, str] | None = None,
    encoding: str | None = None,
    skip_missing_task: bool = False,
    time: str | Sequence[str] | None = None,
    seasons: float | Iterable[float] | None = None,
    date_format: str | None = None,
    zone: str | None = None,
    sum_by: str | None = None,
    may_be_number: bool = False,
    in_memory: bool | None = None,
    jobs: int = 1,
    scheduler: object = None,
) -> Table | Panel | LargeTable:
    """Read a table as a sequence of tasks.

    Every column but the task and the target is a feature, except for row identifiers and columns
    that restate the task. Subtotal rows are left out. `Table.notices` says what was left out.

    Parameters
    ----------
    source
        The path of a CSV, TSV, JSON, Parquet or xlsx file, or a pandas or polars dataframe. Or a
        folder of Parquet files, or a pattern such as "sales/*.parquet".
    task
        The column that names each row's task. Several columns give a task for each combination
        of their values, with a name like "north|7". With `time` alone, it is one series.
    target
        The column to predict. Without it, the table has a column for each series if only `time`
        is given, or a column for each period if only `task` is.
    weight
        The column that says how many times each row counts. Rows without a label need none.
    exposure
        The column that multiplies the mean of each row's count, such as its hours or patients.
    drop
        Columns to leave out.
    shuffle, seed
        Whether to draw the order of the tasks, and of each one's rows, from `seed`. Otherwise
        tasks come in order of first appearance, and rows in file order. By default, rows that are
        sorted by the target get a random order of their own, with a notice.
    like
        The schema of an earlier table, so that the columns are read as they were there. `task` and
        `target` are then optional. Without `target`, the table need not have that column.
    kinds
        Maps a column's name to "number", "category", "date" or "text", in place of the guess.
        "text:MODEL" names the sentence model, as a folder or on the Hugging Face hub.
    encoding
        The encoding of a text file that is not Unicode, such as "cp1251".
    skip_missing_task
        Whether to leave out rows that have no task. Otherwise they are an error.
    time
        The column that gives each row's time, as a number, a date, a timestamp or a label such as
        2024 Q1. Or several columns, such as a year and a week.
    seasons
        The lengths of the seasons, in periods, or 1 for none. By default, dates decide them.
    date_format
        How the times are written, as for `strptime`, where that is ambiguous or unusual.
    zone
        The time zone whose clock the seasons follow, such as "Europe/Paris", for times in UTC.
    sum_by
        "hour", "day", "week", "month", "quarter" or "year". Each task's labels are added up by
        that period, and one without rows is 0.
    may_be_number
        Whether a target that had two values in `like` may have a third. It is then a number, or
        has many classes.
    in_memory
        Whether to hold all the rows of Parquet files. By default, only those of a single file are.
    jobs, scheduler
        Who reads the rows that are not held: so many local processes, or a Dask cluster.

    Returns
    -------
    Table, Panel or LargeTable
        The tasks. Each has `X` of shape (rows, features) and `y` of shape (rows,). With a time
        column, it is the periods in order, each with the rows of all tasks. Many Parquet files
        of over four million cells make a `LargeTable`, which keeps its rows on disk.

    Examples
    --------
    >>> frame = pl.DataFrame({"shop": list("aba"), "price": ["$2", "$3", ""], "sold": [9, 4, 7]})
    >>> table = read_tasks(frame, task="shop", target="sold")
    >>> table.names, table[0].X.tolist(), table[0].y.tolist()
    (('a', 'b'), [[2.0], [nan]], [9.0, 7.0])
    """
    if not isinstance(seed, Integral) or seed < 0:
        raise LltkError(f"The seed must be a whole number, 0 or more, not {seed!r}.")
    timing: dict[str, Any] = {"date_format": date_format, "zone": zone, "sum_by": sum_by}
    plan = plan_for(like, task=task, target=target, time=time, seasons=seasons, **timing)
    if plan.is_timed and shuffle:
        raise LltkError("Rows that have a time are learned in its order, and cannot be shuffled.")
    drop = [drop] if isinstance(drop, str) else list(map(str, () if drop is None else drop))
    if not isinstance(kinds := {} if kinds is None else kinds, Mapping):
        raise LltkError(f'kinds= is a dict such as {{"zip": "category"}}, not {kinds!r}.')
    wanted = [*plan.task, *plan.time, *([] if target is None else [str(target)])]
    if is_frame(source):  # any column that is named may be a level of a pandas index
        measures = filter(None, [like.weight, like.exposure] if like else [])
        wanted += [*drop, *map(str, [*kinds, weight, exposure]), *(c.name for c in measures)]
    read = partial(
        _read_whole,
        plan=plan,
        wanted=wanted,
        encoding=encoding,
        may_be_number=may_be_number,
        target=target,
        weight=weight,
        exposure=exposure,
        drop=drop,
        kinds=kinds,
        skip_missing_task=skip_missing_task,
        shuffle=shuffle,
        seed=seed,
    )
    is_held = not are_many(source) if in_memory is None else in_memory
    is_held = is_held or plan.layout.endswith("in columns")
    with workers.using(jobs, scheduler):
        table: AnyTable
        if is_held or not (files := ParquetFiles.open(source)):
            table = read(source, like=like)
        elif are_too_large(files):
            table = read_large(files, read, like)
            table = shuffled(table, seed) if shuffle else table
        else:
            table = read(files.source() if are_many(source) else source, like=like)
        return summed(table, like) if plan.sum_by else table


def _read_whole(
    source: Any, *, like: Schema | None, wanted: list[str], encoding: str | None, **options: Any
) -> Table | Panel:
    with open_source(source, wanted + _feature_names(like), encoding) as opened:
        return read_table(Roles(opened, like), **options)


def read_frame(X: Any, y: Any = None, *, like: Schema | None = None) -> tuple[Array, Any, Schema]:
    """Read one task's dataframe and labels as numbers. Notices go to the `lltk` logger.

    Parameters
    ----------
    X
        A pandas or polars dataframe. Every column is a feature, except the one `y` was taken from.
    y
        The labels, of shape (rows,). They are classes only if they are booleans or words.
    like
        The schema of an earlier table, so that the columns are read as they were there.

    Returns
    -------
    tuple
        The features, of shape (rows, features); the labels as numbers, or None; and the schema.

    Examples
    --------
    >>> X, y, schema = read_frame(pl.DataFrame({"size": ["S", "L", "S"]}), ["no", "yes", "yes"])
    >>> X.tolist(), y.tolist(), schema.columns[0].categories
    ([[0.0], [1.0], [0.0]], [0.0, 1.0, 1.0], ('S', 'L'))
    """
    check_aligned(X, y)
    source = FrameSource(X, _feature_names(like))
    if like:  # the features are settled, so the index goes unused like any other extra column
        source.notices.clear()
    source.names = list(map(source.title, range(len(source.names))))
    roles, labels = Roles(source, like), None if y is None else _as_labels(y)
    roles.assign_features(() if labels is None else _copies(source, labels), quietly=True)
    roles.load()
    rows, columns = roles.read_features(source.rows)
    target = like.target if like else Target("y")
    if labels is not None:
        roles = Roles(FrameSource(labels.to_frame(), (), "The labels"), like)
        column = roles.assign(0, "target")
        roles.load()
        y, target = read_target(column, like.target if like else None, whole=False)
        source.notices += roles.source.notices
    for notice in source.notices:
        _log.warning(notice)
    return rows, y, shared(Schema(columns, target, like.task if like else None), like)


def read_times(X: Any, like: Schema) -> Array | None:
    """The times and local times of a dataframe's rows, (2, rows), if it has the time column."""
    names = like.time_columns
    roles = Roles(FrameSource(X, names), like)
    if all(roles.source.find(name) is None for name in names) or not len(X):
        return None
    columns = roles.assign_times(names)
    roles.load(times=columns, date_format=like.date_format)
    times = times_of(columns, like.time, like.date_format, like.zone)
    return np.array([times.utc, times.local])


def read_exposures(X: Any, like: Schema) -> Array | None:
    """The exposures of a dataframe's rows, of shape (rows,), if the first table had any."""
    roles = Roles(FrameSource(X, [like.exposure.name] if like.exposure else []), like)
    column = assign_measure(roles, "exposure", None)
    roles.load()
    return read_measure(column)[0]


def read_cells(
    source: str | os.PathLike[str] | Any, *, having: Iterable[str] = (), encoding: str | None = None
) -> pl.DataFrame:
    """Read a table's cells as the user wrote them.

    Parameters
    ----------
    source, encoding
        As for `read_tasks`.
    having
        Names that the header is known to have, which help to find it.

    Returns
    -------
    polars.DataFrame
        The data rows. The row that `Task.rows` and messages call n has the index n - 1.
    """
    with open_source(source, list(having), encoding) as opened:
        return opened.cells()


def _feature_names(like: Schema | None) -> list[str]:
    return [column.name for column in like.columns] if like else []


def _copies(source: FrameSource, labels: pl.Series) -> list[str]:
    """The name of the column that the labels were taken from, which would give each one away."""
    j = source.find(labels.name)
    return [labels.name] if j is not None and next(source.blocks([j]))[j].equals(labels) else []


def _as_labels(y: Any) -> pl.Series:
    name = getattr(y, "name", None)
    if not hasattr(y, "dtype"):
        y = np.array(y, dtype=object)
    if len(y.shape) != 1:
        raise LltkError(f"y must hold its labels in one dimension, but has shape {y.shape}.")
    return as_series(y).alias(name if name and isinstance(name, str) else "y")
