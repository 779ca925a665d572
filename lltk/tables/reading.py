"""The three ways to read a table: as tasks, as one task's numbers, and as cells."""

import logging
import os
from collections.abc import Iterable, Mapping, Sequence
from numbers import Integral
from typing import Any

import numpy as np
import polars as pl

from lltk.core.arrays import Array
from lltk.core.errors import LltkError
from lltk.core.schemas import Schema, Target
from lltk.core.tasks import check_aligned, is_frame
from lltk.tables.frames import Frame, as_series
from lltk.tables.keys import find_key, key_names
from lltk.tables.roles import Roles
from lltk.tables.sources import opened
from lltk.tables.table import Table, grouped

_log = logging.getLogger(__name__)


def read_tasks(
    source: str | os.PathLike[str] | Any,
    *,
    task: str | Sequence[str] | None = None,
    target: str | None = None,
    drop: str | Iterable[str] = (),
    shuffle: bool = False,
    seed: int = 0,
    like: Schema | None = None,
    kinds: Mapping[str, str] | None = None,
    encoding: str | None = None,
    skip_missing_task: bool = False,
) -> Table:
    """Read a CSV, TSV, Parquet or xlsx file, or a pandas or polars dataframe, as tasks.

    The column `task` names each row's task, and `target` is the one to predict. The others are
    features, bar those in `drop` and row identifiers. Tasks come in order of first appearance and
    rows in file order, unless `shuffle` draws both orders from `seed`.

    Several `task` columns give a task for each combination, named as in "north|7". Subtotals are
    left out. A row with no task is an error, unless `skip_missing_task` leaves it out too.

    With `like`, the schema of an earlier table, the columns are read as that table's were. `task`
    and `target` may then be left out, and if `target` is, the table need not have that column.

    `kinds` maps a column's name to "number", "category" or "date", in place of lltk's guess.
    `encoding` is that of a text file, such as "cp1251".
    """
    if not isinstance(seed, Integral) or seed < 0:
        raise LltkError(f"The seed must be a whole number, 0 or more, not {seed!r}.")
    key = key_names(task, like)
    if target is None and like is None:
        raise LltkError("Say which column to predict, with target=.")
    drop = [drop] if isinstance(drop, str) else list(() if drop is None else drop)
    wanted = [str(name) for name in (*key, target) if name is not None]
    if is_frame(source):  # any column that is named may be a level of a pandas index
        wanted += map(str, [*drop, *(kinds if isinstance(kinds, Mapping) else ())])
    with opened(source, wanted + _feature_names(like), encoding) as sheet:
        roles = Roles(sheet, like)
        task_columns = [roles.assign(j, "task") for j in find_key(sheet, key, like)]
        target_column = roles.assign_target(target, drop)
        roles.assign_features(drop)
        roles.declare({} if kinds is None else kinds)
        roles.load(task_columns, skip_missing_task=skip_missing_task)

    names, codes = roles.tasks(task_columns)
    turns, order, spans = grouped(codes, np.random.default_rng(seed) if shuffle else None)
    if target_column is None:
        assert like is not None
        y, labels = np.full(len(order), np.nan), like.target
    else:
        y, labels = roles.target(target_column, whole=True)
    if like is None:
        roles.leave_out_identifiers(codes)
    del codes
    X, columns = roles.features(len(order))
    key = (like.task_columns if like else ()) or tuple(sheet.names[j] for j in task_columns)
    schema = Schema(columns, labels, key if len(key) > 1 else key[0])
    return Table(
        schema=like if like and schema == like else schema,
        notices=tuple(sheet.notices),
        readings=tuple(reading for _, reading in sorted(roles.readings.items())),
        names=tuple(names.gather(turns)),
        X=X,
        y=y,
        order=order,
        spans=spans,
        kept=sheet.kept,
    )


def read_frame(X: Any, y: Any = None, *, like: Schema | None = None) -> tuple[Array, Any, Schema]:
    """One task's dataframe and labels as numbers, and their schema. Notices go to the log.

    Every column is a feature, but the labels' own. They are classes only if boolean or words.
    """
    check_aligned(X, y)
    sheet = Frame(X, _feature_names(like))
    if like:  # the features are settled, so the index goes unused like any other extra column
        sheet.notices.clear()
    sheet.names = [name or sheet.title(j) for j, name in enumerate(sheet.names)]
    roles = Roles(sheet, like)
    given = None if y is None else _labels(y)
    roles.assign_features(() if given is None else _copies(sheet, given.to_series()), quietly=True)
    roles.load()
    rows, columns = roles.features(sheet.rows)
    notices, labels = sheet.notices, like.target if like else Target("y")
    if given is not None:
        roles = Roles(Frame(given, (), "The labels"), like)
        roles.assign(0, "target")
        roles.load()
        y, labels = roles.target(0, whole=False)
        notices += roles.sheet.notices
    for notice in notices:
        _log.warning(notice)
    schema = Schema(columns, labels, like.task if like else None)
    return rows, y, like if like and schema == like else schema


def read_cells(
    source: str | os.PathLike[str] | Any, *, having: Iterable[str] = (), encoding: str | None = None
) -> pl.DataFrame:
    """A table's cells as the user wrote them. Data row n is the frame's row n - 1.

    `having` names columns that the header has, as `task` and `target` do for `read_tasks`.
    """
    with opened(source, list(having), encoding) as sheet:
        columns: dict[int, list[pl.Series]] = {j: [] for j in range(len(sheet.names))}
        for block in sheet.blocks(list(columns)):
            for j, cells in block.items():
                columns[j].append(cells)
    whole = {j: pl.concat(parts or [pl.Series(dtype=pl.String)]) for j, parts in columns.items()}
    return pl.DataFrame(
        cells.alias(sheet.title(j))
        for j, cells in whole.items()
        if sheet.names[j] or (cells.cast(pl.String) != "").any()
    )


def _feature_names(like: Schema | None) -> list[str]:
    return [column.name for column in like.columns] if like else []


def _copies(sheet: Frame, labels: pl.Series) -> list[str]:
    """The name of the column that the labels were taken from, which would give each one away."""
    j = sheet.find(labels.name)
    same = j is not None and next(sheet.blocks([j]))[j].equals(labels)
    return [labels.name] if same else []


def _labels(y: Any) -> pl.DataFrame:
    name = getattr(y, "name", None)
    if not hasattr(y, "dtype"):
        y = np.array(y, dtype=object)
    if len(y.shape) != 1:
        raise LltkError(f"y must hold its labels in one dimension, but has shape {y.shape}.")
    return as_series(y).to_frame(name if name and isinstance(name, str) else "y")
