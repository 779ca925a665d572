"""The earlier tasks, laid out so that Algorithm 4 can replay them all at once."""

from __future__ import annotations

import attrs
import numpy as np

from lltk import Array, Context, state_type

_BLOCK_TASKS = 256  # the most tasks in a block
_BLOCK_CELLS = 2**19  # a block of 4 MB at most is all that adding or dropping a task copies


@state_type("lltk_ewa.Page")
@attrs.frozen(eq=False)
class TaskBlock:
    """Tasks of like length, as `X` (row, feature, task) and `y` (row, task).

    Shorter tasks are padded with zero features and NaN labels. `scales` turns each task's loss
    into the target's units.
    """

    names: tuple[str, ...]
    X: Array
    y: Array
    scales: Array

    def __attrs_post_init__(self) -> None:
        self.X.setflags(write=False)
        self.y.setflags(write=False)

    @classmethod
    def of(cls, name: str, X: Array, y: Array, scale: float) -> TaskBlock:
        """A block that holds one task."""
        return cls((name,), X[:, :, None].copy(), y[:, None].copy(), np.array([scale]))

    def takes(self, rows: int) -> bool:
        """Whether it has room for a task of this length, which padding would not double."""
        alike = (rows - 1).bit_length() == (len(self.y) - 1).bit_length()
        return alike and len(self.names) < _BLOCK_TASKS and self.X.size < _BLOCK_CELLS

    def joined(self, other: TaskBlock) -> TaskBlock:
        rows = max(len(self.y), len(other.y))
        return TaskBlock(
            self.names + other.names,
            np.concatenate([_padded(block.X, rows, 0.0) for block in (self, other)], axis=2),
            np.concatenate([_padded(block.y, rows, np.nan) for block in (self, other)], axis=1),
            np.concatenate([self.scales, other.scales]),
        )

    def without(self, name: str) -> TaskBlock:
        place = self.names.index(name)
        X, y, scales = (np.delete(part, place, axis=-1) for part in (self.X, self.y, self.scales))
        names = self.names[:place] + self.names[place + 1 :]
        return TaskBlock(names, np.ascontiguousarray(X), np.ascontiguousarray(y), scales)

    def task(self, name: str) -> tuple[Array, Array, float]:
        """One task's features, labels and scale."""
        place = self.names.index(name)
        rows = ~np.isnan(self.y[:, place])
        return self.X[rows, :, place], self.y[rows, place], float(self.scales[place])

    def loss(self, matrix: Array, ctx: Context) -> float:
        """The sum over its tasks of a fresh learner's mean loss on the features x·`matrix`."""
        return float(ctx.learner.online().replay(self.X, self.y, matrix, ctx).dot(self.scales))


@state_type("lltk_ewa.History")
@attrs.frozen(eq=False)
class History:
    """The labelled rows of `tasks` tasks, `rows` in all, in blocks (`pages`) that copies share.

    `recent` names the tasks, oldest first, where a window limits how many are kept.
    """

    pages: tuple[TaskBlock, ...] = ()
    tasks: int = 0
    rows: int = 0
    recent: tuple[str, ...] = ()

    def loss(self, matrix: Array, ctx: Context) -> float:
        """Σₕ L̂ₕ(g), for the features x·`matrix`."""
        total = 0.0
        for block in self.pages:
            total += block.loss(matrix, ctx)
        return total

    def find(self, name: str) -> TaskBlock | None:
        """The block that holds a task, if any does."""
        return next((block for block in self.pages if name in block.names), None)

    def added(self, task: TaskBlock, window: int | None) -> History:
        """With one more task, and without the oldest if that overfills the window."""
        pages, rows = list(self.pages), len(task.y)
        place = next((p for p in reversed(range(len(pages))) if pages[p].takes(rows)), None)
        if place is None:
            pages.append(task)
        else:
            pages[place] = pages[place].joined(task)
        recent = self.recent + task.names if window else ()
        history = History(tuple(pages), self.tasks + 1, self.rows + rows, recent)
        return history.without(recent[0]) if window and history.tasks > window else history

    def without(self, name: str) -> History:
        """Without a task, if it holds one of that name."""
        holder = self.find(name)
        if holder is None:
            return self
        pages = (block.without(name) if block is holder else block for block in self.pages)
        return History(
            tuple(block for block in pages if block.names),
            self.tasks - 1,
            self.rows - len(holder.task(name)[1]),
            tuple(other for other in self.recent if other != name),
        )


def _padded(values: Array, rows: int, filler: float) -> Array:
    if len(values) == rows:
        return values
    return np.concatenate([values, np.full((rows - len(values), *values.shape[1:]), filler)])
