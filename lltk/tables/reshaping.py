"""Give a table a row for each task and period, by unpivoting its columns."""

import attrs
import numpy as np

from lltk.core.arrays import Array
from lltk.tables.table import Indices


@attrs.frozen(eq=False)
class Rows:
    """A table's values: for each of n rows, its task's index in `names`, X, y and its times."""

    names: list[str]
    tasks: Indices
    X: Array
    y: Array
    utc: Array
    local: Array
    weight: Array | None = None
    exposure: Array | None = None


def by_series(rows: Rows, names: list[str], values: Array) -> Rows:
    """A row for each cell of `values`, of shape (n, series), whose columns are the tasks."""
    each = np.repeat(np.arange(len(values)), len(names))
    tasks = np.tile(np.arange(len(names)), len(values))
    return Rows(names, tasks, rows.X[each], values.ravel(), rows.utc[each], rows.local[each])


def by_period(rows: Rows, values: Array) -> Rows:
    """A row for each cell of `values`, of shape (n, periods). `rows` has the columns' times."""
    each = np.repeat(np.arange(len(values)), values.shape[1])
    utc, local = (np.tile(times, len(values)) for times in (rows.utc, rows.local))
    return Rows(rows.names, rows.tasks[each], rows.X[each], values.ravel(), utc, local)
