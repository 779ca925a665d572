"""Split the X of a scikit-learn call into each task's rows, and a frame of features."""

from collections.abc import Sequence
from functools import lru_cache
from numbers import Integral, Real
from typing import Any

import polars as pl

from lltk import LltkError, suggest, task_name

ONLY_TASK = "all"


def key_columns(task: object) -> list[Any]:
    """The names or positions of the task columns."""
    return list(task) if isinstance(task, list | tuple) else [] if task is None else [task]


def with_key_columns(X: Any, task: object) -> Any:
    """X, with the levels of a pandas index that name the task moved to its last columns."""
    if not hasattr(X, "iloc"):
        return X
    names = [name for name in key_columns(task) if isinstance(name, str)]
    levels = [name for name in names if name in X.index.names and name not in X.columns]
    return X.assign(**{name: X.index.get_level_values(name) for name in levels}) if levels else X


def split(X: Any, task: object, names: Sequence[str] | None) -> tuple[dict[str, list[int]], Any]:
    """The rows of each task, in order of first appearance, and a frame of the other columns.

    X is a pandas or polars frame, or a matrix whose columns have these `names`, if any.
    """
    labels = [f"x{j}" for j in range(X.shape[1])] if names is None else list(names)
    if isinstance(X, pl.DataFrame):
        frame = X.rename(dict(zip(X.columns, labels, strict=True)))
    elif hasattr(X, "set_axis"):
        frame = X.set_axis(labels, axis=1)
    else:
        frame = pl.DataFrame({label: _series(X[:, j]) for j, label in enumerate(labels)})
    key = [labels[_position(column, names, len(labels))] for column in key_columns(task)]
    if not key:
        return {ONLY_TASK: list(range(len(frame)))}, frame

    labels = [label for label in labels if label not in key]
    if not labels:
        raise LltkError(
            f"X has {len(key)} feature(s), the task column {task!r}, and needs another."
        )
    rows: dict[str, list[int]] = {}
    name_of = lru_cache(maxsize=None, typed=True)(lambda *cells: task_name(cells))
    for i, cells in enumerate(zip(*(frame[label].to_list() for label in key), strict=True)):
        if any(_is_missing(cell) or not name_of(cell) for cell in cells):
            raise LltkError(f"The task column {task!r} is empty in the row at index {i}.")
        rows.setdefault(name_of(*cells), []).append(i)
    features: Any = frame[labels]
    if hasattr(X, "iloc") and set(X.index.names) <= set(key):
        return rows, features.reset_index(drop=True)
    return rows, features


def _position(task: object, names: Sequence[str] | None, width: int) -> int:
    if hasattr(task, "shape") and not isinstance(task, Integral | str):
        raise LltkError("task names a column of X, and holds no ids itself: add them to X.")
    if isinstance(task, str):
        if names is None:
            raise LltkError(
                f"task={task!r} needs a dataframe, and X has no column names. Give the column's "
                'position, or keep the names in a pipeline with set_output(transform="pandas").'
            )
        if task not in names:
            raise LltkError(f"There is no task column {task!r}. {suggest(task, names)}")
        return list(names).index(task)
    if not isinstance(task, Integral) or not -width <= int(task) < width:
        raise LltkError(f"task must name a column, or be a position below {width}, not {task!r}.")
    return int(task) % width


def _series(cells: Any) -> pl.Series:
    """A matrix's column. Python objects become numbers if all are, and otherwise text."""
    if cells.dtype != object:
        return pl.Series(cells)
    known = [None if _is_missing(cell) else cell for cell in cells]
    if all(isinstance(cell, Real | None) for cell in known):
        return pl.Series(known, strict=False)
    return pl.Series([None if cell is None else str(cell) for cell in known])


def _is_missing(cell: Any) -> bool:
    try:
        return cell is None or bool(cell != cell)
    except TypeError:  # pandas.NA is neither equal nor unequal to itself
        return True
