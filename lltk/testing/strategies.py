"""Hypothesis strategies for tasks, streams, finite distributions and hypotheses.

They shrink toward few tasks, few rows, few columns and whole numbers.
"""

from typing import Any

import attrs
import numpy as np
from hypothesis import strategies as st

from lltk.core.arrays import Array, read_only
from lltk.core.losses import sign
from lltk.core.tasks import OracleTask, Task
from lltk.registry.lookup import build

__all__ = [
    "distributions",
    "hypotheses",
    "hypothesis_sets",
    "members",
    "oracle_streams",
    "points",
    "seeds",
    "streams",
    "tasks",
]

LARGEST_SEED = 2**16
_PLAIN = st.sampled_from((0.0, 1.0, -1.0, 0.5, -0.5, 2.0, -2.0, 3.0, -3.0))
_COLUMNS = st.integers(1, 5)


def seeds() -> st.SearchStrategy[int]:
    """Seeds for an engine or a random generator."""
    return st.integers(0, LARGEST_SEED)


@st.composite
def points(
    draw: st.DrawFn, *, columns: int | None = None, min_rows: int = 1, max_rows: int = 8
) -> Array:
    """A read-only matrix: Gaussian rows, whole numbers with many ties, or one row repeated.

    Parameters
    ----------
    columns
        The number of columns. By default it is drawn from 1 to 5.
    min_rows, max_rows
        The range of the number of rows.
    """
    shape = draw(st.integers(min_rows, max_rows)), columns or draw(_COLUMNS)
    X = np.random.default_rng(draw(seeds())).standard_normal(shape)
    style = draw(st.sampled_from(("whole", "gaussian", "gaussian", "gaussian", "repeated")))
    X = X.round(0 if style == "whole" else 2) + 0.0
    row = st.lists(_PLAIN, min_size=shape[1], max_size=shape[1])
    for i, chosen in enumerate(draw(st.lists(row, max_size=min(shape[0], 2)))):
        X[i] = chosen
    return read_only(np.broadcast_to(X[0], shape) if style == "repeated" else X)


@st.composite
def tasks(
    draw: st.DrawFn,
    *,
    name: str = "a",
    columns: int | None = None,
    min_rows: int = 1,
    max_rows: int = 70,
    classes: bool = False,
    bounded: bool = False,
    unlabelled: bool = False,
) -> Task:
    """A task whose labels are noise, linear, alternating, or linear with a change of sign.

    Parameters
    ----------
    name
        The task's name.
    columns, min_rows, max_rows
        The shape of X, as for `points`.
    classes
        Whether the labels are ±1.
    bounded
        Whether ‖x‖ ≤ 1 and |y| ≤ 1.
    unlabelled
        Whether some labels may be NaN.
    """
    X = draw(points(columns=columns, min_rows=min_rows, max_rows=max_rows))
    rng, order = np.random.default_rng(draw(seeds())), np.arange(len(X))
    linear = X @ rng.standard_normal(X.shape[1]) / np.sqrt(X.shape[1])
    noise, chance = rng.standard_normal((len(X), 2)).T
    labellings = (
        noise.round(),
        linear,
        linear + 0.5 * noise,
        (-1.0) ** order,
        np.where(order <= len(X) / 2, linear, -linear),
    )
    y = labellings[draw(st.integers(0, len(labellings) - 1))].round(2) + 0.0
    if bounded:
        X, y = within_unit_ball(X), y.clip(-1, 1)
    y = sign(y) if classes else y
    if unlabelled:
        y = np.where(chance < draw(st.sampled_from((-np.inf, -1.0, -0.5, 0.5))), np.nan, y)
    return Task(name, X, y)


@st.composite
def streams(
    draw: st.DrawFn,
    /,
    *,
    columns: int | None = None,
    min_tasks: int = 1,
    max_tasks: int = 4,
    returning: bool = True,
    **options: Any,
) -> list[Task]:
    """A list of visits, all with the same number of columns.

    Parameters
    ----------
    columns
        The number of columns. By default it is drawn from 1 to 5.
    min_tasks, max_tasks
        The range of the number of visits.
    returning
        Whether a task's name may come back.
    options
        Further parameters of `tasks`.
    """
    columns = columns or draw(_COLUMNS)
    stream: list[Task] = []
    for i in range(draw(st.integers(min_tasks, max_tasks))):
        back = draw(st.integers(0, 1)) * draw(st.integers(0, i)) if returning else 0
        name = stream[-back].name if back else f"t{i + 1}"
        stream.append(draw(tasks(name=name, columns=columns, **options)))
    return stream


@attrs.frozen
class Concept:
    """Gaussian rows times `spread`, labelled sign(x·normal). A share `noise` is mislabelled."""

    normal: tuple[float, ...]
    noise: float = 0.0
    spread: float | tuple[float, ...] = 1.0

    def sample(self, n: int, rng: np.random.Generator) -> Array:
        return rng.standard_normal((n, len(self.normal))) * self.spread

    def label(self, X: Array) -> Array:
        # A far decimal of the row decides: the label is fixed, and cannot be learned.
        flipped = np.abs(X.sum(axis=1)) * 1e6 % 1 < self.noise
        return sign(X @ self.normal) * np.where(flipped, -1.0, 1.0)

    def task(self, name: str) -> OracleTask:
        return OracleTask(name, self.sample, self.label)


@st.composite
def oracle_streams(
    draw: st.DrawFn, *, columns: int | None = None, max_tasks: int = 3, noise: float = 0.0
) -> list[OracleTask]:
    """Oracles that label Gaussian rows by one of two halfspaces through the origin.

    Each mislabels a share `noise` of the rows, so that no predictor's error is below that.
    """
    shape = 2, columns or draw(_COLUMNS)
    normals = np.random.default_rng(draw(seeds())).standard_normal(shape).round(2).tolist()
    chosen = draw(st.lists(st.sampled_from(normals), min_size=1, max_size=max_tasks))
    return [Concept(tuple(normal), noise).task(f"t{i + 1}") for i, normal in enumerate(chosen)]


def distributions(size: int) -> st.SearchStrategy[Array]:
    """Probabilities of shape (size,), which sum to 1. Zeros and ties are common."""
    counts = st.lists(st.sampled_from((1, 0, 2, 3, 10, 100)), min_size=size, max_size=size)
    return counts.filter(any).map(lambda counts: np.array(counts) / sum(counts))


def hypotheses(size: int) -> st.SearchStrategy[Array]:
    """A hypothesis as `lltk.distances` takes it: its class, ±1, on each of `size` points."""
    return st.lists(st.sampled_from((1.0, -1.0)), min_size=size, max_size=size).map(np.array)


def hypothesis_sets(size: int, *, min_size: int = 1, max_size: int = 4) -> st.SearchStrategy[Array]:
    """A matrix of shape (min_size to max_size, size), with a hypothesis in each row."""
    listed = st.lists(hypotheses(size), min_size=min_size, max_size=max_size)
    return listed.map(lambda rows: np.reshape(rows, (len(rows), size)))


def members(ground: object, columns: int) -> st.SearchStrategy[Any]:
    """The params of a member of a ground class, given by name or as an object."""
    built = build("ground", ground)
    return seeds().map(lambda seed: built.sample(columns, np.random.default_rng(seed)))


def within_unit_ball(X: Array) -> Array:
    """The rows, each shortened if need be, and cut to two decimals so that rounding keeps it in."""
    lengths = np.linalg.norm(X, axis=1, keepdims=True)
    inside: Array = np.trunc(100 * X / np.maximum(lengths, 1.0)) / 100 + 0.0
    return inside
