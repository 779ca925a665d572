"""Tasks: rows with their labels, or a source of rows and an oracle that labels them."""

import copy
from collections.abc import Callable
from typing import Any, ClassVar, TypeVar

import attrs
import numpy as np
from numpy.typing import ArrayLike, NDArray

from lltk.core.arrays import LARGEST, Array, read_only
from lltk.core.errors import LltkError
from lltk.core.names import task_name
from lltk.core.schemas import Schema

MAX_SPARSE_COLUMNS = 5_000  # each task's rows are made dense
RANGE_RULES = {
    "weight": "A weight is a finite number, 0 or more.",
    "exposure": "An exposure is a finite number above 0.",
}


def is_frame(X: object) -> bool:
    """Whether this is a pandas or polars dataframe, told without importing either."""
    return hasattr(type(X), "columns")


def check_aligned(X: Any, y: Any, what: str = "y") -> None:
    """Refuse pandas rows `X` and labels `y` whose indexes differ: either order may be meant."""
    both = hasattr(X, "iloc") and hasattr(y, "iloc") and len(X) == len(y)
    if both and not X.index.equals(y.index):
        raise LltkError(
            f"X and {what} have different indexes, so rows might be paired wrongly. Pass "
            f"{what}.loc[X.index] to pair them by index, "
            f"or {what}.to_numpy() to pair them by position."
        )


def as_rows(X: ArrayLike, what: str = "X") -> Array:
    """A read-only matrix of one row per example."""
    rows = _as_numbers(X, what)
    if rows.ndim != 2:
        raise LltkError(
            f"{what} must have two dimensions, rows and columns, but has shape {rows.shape}. "
            "Use X.reshape(-1, 1) for one column, or X.reshape(1, -1) for one row."
        )
    return rows


def refuse_extremes(values: Array, what: str, *, allow_nan: bool) -> bool:
    """Raise at the first value that would spoil later arithmetic. Return whether any is NaN."""
    if (total := float(np.vdot(values, values))) <= LARGEST:
        return False
    bad = np.abs(values) > LARGEST if allow_nan else ~(np.abs(values) <= LARGEST)
    if bad.any():
        index = tuple(int(i) for i in np.argwhere(bad)[0])
        raise LltkError(
            f"{what}{list(index)} is {values[index]:g}. "
            f"Values must be finite numbers, and at most {LARGEST:g} in size."
        )
    return total != total


def _dense(sparse: Any, what: str) -> Any:
    if sparse.shape[-1] > MAX_SPARSE_COLUMNS:
        raise LltkError(
            f"{what} is a sparse matrix of {sparse.shape[-1]:,} columns. The limit is "
            f"{MAX_SPARSE_COLUMNS:,}. Drop the rare ones, or reduce them, as TruncatedSVD does."
        )
    return sparse.toarray()


def _as_numbers(values: ArrayLike, what: str) -> Array:
    if hasattr(values, "toarray"):
        values = _dense(values, what)
    try:
        array = np.asarray(values)
        if array.dtype.kind == "c":
            raise TypeError("complex numbers are not supported")
        return read_only(array)
    except (TypeError, ValueError) as error:
        raise LltkError(
            f"{what} must be an array of numbers ({error}). Pass a dataframe to use text."
        ) from None


def _per_row(values: ArrayLike | None, X: Any, what: str, task: str) -> Array | None:
    """A task's checked weights or exposures, one for each row of X."""
    if values is None:
        return None
    check_aligned(X, values, what)
    numbers = _as_numbers(values, f"Task {task!r}: {what}")
    if numbers.shape != (rows := np.shape(X)[0],):
        raise LltkError(f"Task {task!r} has {rows} rows, but {what} has shape {numbers.shape}.")
    if (bad := are_out_of_range(numbers, what)).any():
        row = int(bad.argmax())
        raise LltkError(f"Task {task!r}: {what}[{row}] is {numbers[row]:g}. {RANGE_RULES[what]}")
    return numbers


def are_out_of_range(values: Array, what: str) -> NDArray[np.bool_]:
    """Which values break the rule for a "weight" or an "exposure"."""
    return ~(((values >= 0) if what == "weight" else (values > 0)) & (values < LARGEST))


@attrs.frozen(eq=False, init=False)
class Task:
    """One visit's rows `X` and labels `y`, in the order in which they are learned.

    Parameters
    ----------
    name
        Anything that `task_name` takes.
    X
        A matrix, which may be sparse, or a dataframe, of shape (rows, columns).
    y
        The labels, of shape (rows,). NaN marks a row that is only predicted.
    weight
        How many times each row counts, of shape (rows,). None counts each row once.
    exposure
        What multiplies the mean of each row's count, such as its hours, of shape (rows,).
    schema, rows, peers
        For a task of a table: the table's schema, the task's rows in it, counted from 1, and the
        names of all its tasks. With `peers`, an engine recognises names that were spelt anew.

    Examples
    --------
    A store with two labelled rows, and one more to predict:

    >>> task = Task("north", X=[[1.0, 0.0], [2.0, 1.0], [3.0, 0.0]], y=[10, 12, np.nan])
    >>> task.X.shape, task.y
    ((3, 2), array([10., 12., nan]))
    """

    name: str
    X: Array
    y: Array
    schema: Schema | None
    rows: NDArray[np.integer[Any]] | None
    peers: tuple[str, ...] = attrs.field(default=(), repr=False)
    weight: Array | None = None
    exposure: Array | None = None

    # The reader of tables lies above the core, so the package hands it in when it is imported.
    _read_frame: ClassVar[Callable[[Any, Any], tuple[Any, Any, Schema]]]

    def __init__(
        self,
        name: object,
        X: Any,
        y: ArrayLike,
        *,
        weight: ArrayLike | None = None,
        exposure: ArrayLike | None = None,
        schema: Schema | None = None,
        rows: NDArray[np.integer[Any]] | None = None,
        peers: tuple[str, ...] = (),
    ) -> None:
        name = str(name) if peers else task_name(name)
        given = X
        if is_frame(X):
            X, y, schema = Task._read_frame(X, y)
        X = as_rows(X, f"Task {name!r}: X")
        labels = _as_numbers(y, f"Task {name!r}: y")
        if labels.shape != (len(X),):
            raise LltkError(
                f"Task {name!r} has {len(X)} rows in X, so y must hold {len(X)} labels "
                f"in one dimension, but has shape {labels.shape}."
            )
        if not len(X):
            raise LltkError(f"Task {name!r} has no rows.")
        weight = _per_row(weight, given, "weight", name)
        exposure = _per_row(exposure, given, "exposure", name)
        self.__attrs_init__(name, X, labels, schema, rows, peers, weight, exposure)

    @classmethod
    def _of_checked(cls, name: str, X: Array, y: Array) -> "Task":
        """A task of read-only arrays whose shapes are known to be right."""
        task = cls.__new__(cls)
        task.__attrs_init__(name, X, y, None, None)
        return task

    def take(self, index: NDArray[Any] | slice) -> "Task":
        """The same task with only the rows that `index`, a slice, mask or positions, selects."""
        optional = {"rows": self.rows, "weight": self.weight, "exposure": self.exposure}
        taken: dict[str, Any] = {k: own[index] for k, own in optional.items() if own is not None}
        X, y = self.X[index], self.y[index]
        return Task(self.name, X, y, schema=self.schema, peers=self.peers, **taken)


@attrs.frozen(eq=False)
class OracleTask:
    """A task whose rows are free and whose labels are counted.

    Parameters
    ----------
    name
        Anything that `task_name` takes.
    sample
        `sample(n, rng)` returns n fresh, independent rows, of shape (n, columns).
    label
        `label(X)` returns ±1 for each row, in the shape (rows,).
    """

    name: str = attrs.field(converter=task_name)
    sample: Callable[[int, np.random.Generator], ArrayLike]
    label: Callable[[Array], ArrayLike]


_AnyTask = TypeVar("_AnyTask", bound=Task | OracleTask)


def renamed(task: _AnyTask, name: str) -> _AnyTask:
    """The same task under exactly this name, which may be one that an old state holds."""
    if name != task.name:
        task = copy.copy(task)
        object.__setattr__(task, "name", name)
    return task
