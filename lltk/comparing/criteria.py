"""What a comparison ranks by, and how one run measures it on rows that are held out."""

import re
from collections.abc import Sequence

import attrs
import numpy as np

from lltk.core.errors import LltkError
from lltk.core.tasks import Task
from lltk.engine import Engine
from lltk.engine.trials import held_out_rows, scratch_copy

_HELD_OUT = 4  # one in so many rows, or tasks
_CHECKPOINTS = 16  # in a run, at which every task so far is measured for forgetting

Measured = tuple[float, int]
"""A figure for one visit, and the number of labels that it rests on."""
_UNMEASURED: Measured = (0.0, 0)


@attrs.frozen
class Criterion:
    """The online loss, the loss on held-out rows, that after k `shots`, or forgetting."""

    kind: str = "online"
    shots: int = 0

    @classmethod
    def named(cls, name: object) -> "Criterion":
        if name in ("online", "held-out", "forgetting"):
            return cls(str(name))
        if isinstance(name, str) and (found := re.fullmatch(r"(\d+)-shot", name)):
            return cls("shot", int(found[1]))
        raise LltkError(
            f"Cannot rank by {name!r}. Choose online, held-out, forgetting, or a number of shots "
            "such as 5-shot."
        )

    def __str__(self) -> str:
        return f"{self.shots}-shot" if self.kind == "shot" else self.kind

    def check(self, visits: Sequence[Task]) -> None:
        """Refuse tasks on which no run could measure anything."""
        if self.kind != "held-out" and len({visit.name for visit in visits}) < 2:
            raise LltkError(f"Ranking by {self} takes two tasks or more.")
        needed = self.shots + 1 if self.kind == "shot" else 2
        if (most := max(len(_labelled(visit)) for visit in visits)) < needed:
            raise LltkError(
                f"Ranking by {self} takes a task with {needed:,} labels, and the most is {most:,}."
            )

    def measure(self, engine: Engine, visits: Sequence[Task], seed: int) -> list[Measured]:
        """Teach the engine, and measure each visit. A task's visits stand side by side.

        The seed alone decides what is held out, so all pairs are measured on the same rows.
        """
        rng = np.random.default_rng([seed, 1])
        shuffled = [rng.permutation(_labelled(visit)) for visit in visits]
        if self.kind == "shot":
            return _few_shot(engine, visits, shuffled, self.shots)
        train, test = zip(*map(_split, visits, shuffled), strict=True)
        if self.kind == "forgetting":
            return _forgetting(engine, train, test)
        engine.run(train)
        return [_loss(engine, task) for task in test]


def _labelled(task: Task) -> np.ndarray:
    """The positions of the rows whose labels count."""
    return np.flatnonzero(~np.isnan(task.y) & (task.weight is None or task.weight > 0))


def _split(task: Task, shuffled: np.ndarray) -> tuple[Task, Task | None]:
    """The rows to learn, in their own order, and those to hold out. A lone label is learned."""
    if len(shuffled) < 2:
        return task, None
    held = np.isin(np.arange(len(task.y)), shuffled[: max(len(shuffled) // _HELD_OUT, 1)])
    return task.take(~held), task.take(held)


def _loss(engine: Engine, task: Task | None) -> Measured:
    if task is None:
        return _UNMEASURED
    rows = held_out_rows(engine, task)
    return float(np.average(rows.loss(rows.scores, rows.y), weights=task.weight)), len(task.y)


def _few_shot(
    engine: Engine, visits: Sequence[Task], shuffled: Sequence[np.ndarray], shots: int
) -> list[Measured]:
    """Hold out the last tasks that are long enough. Each shows `shots` rows to its own copy."""
    names = len({visit.name for visit in visits})
    long = {v.name: i for i, v in enumerate(visits) if len(shuffled[i]) > shots}
    new = dict(list(long.items())[-max(names // _HELD_OUT, 1) :])
    engine.run([visit for visit in visits if visit.name not in new])
    measured = [_UNMEASURED] * len(visits)
    for i in new.values():
        adapted = scratch_copy(engine)
        if shots:
            adapted.learn(visits[i].take(shuffled[i][:shots]))
        measured[i] = _loss(adapted, visits[i].take(shuffled[i][shots:]))
    return measured


def _forgetting(
    engine: Engine, train: Sequence[Task], test: Sequence[Task | None]
) -> list[Measured]:
    """How far each task's final loss lies above its least since it was learned."""
    ends = [i + 1 for i, own in enumerate(train[1:]) if own.name != train[i].name]
    checkpoints = set(ends[:: -(-len(ends) // _CHECKPOINTS)])
    least = np.full(ends[-1], np.inf)  # the last task has had no time to be forgotten
    for start, end in zip([0, *ends], ends, strict=False):
        for task in train[start:end]:
            engine.learn(task)
        for i in range(0 if end in checkpoints else start, end):
            least[i] = min(least[i], _loss(engine, test[i])[0])
    engine.run(train[ends[-1] :])
    final = (_loss(engine, task) for task in test)
    rises = [(loss - best, rows) for best, (loss, rows) in zip(least, final, strict=False)]
    return rises + [_UNMEASURED] * (len(train) - len(rises))
