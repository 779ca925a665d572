"""Learning-to-learn: the online-to-batch strategy of Alquier, Mai and Pontil (2017, section 6)."""

from collections.abc import Iterable
from copy import deepcopy
from typing import Any
from zlib import crc32

import attrs
import numpy as np

from lltk import Array, Engine, LltkError, Task

_STREAM = 2**31 + 2  # the key of its draws. No visit has so high a number, so none shares them


@attrs.frozen(eq=False)
class Transfer:
    """The representation ĝ that `learn_to_learn` drew, ready for any number of new tasks."""

    _engine: Engine
    _seen: frozenset[str] = attrs.field(repr=False)
    _seed: int

    def predict(self, task: Task) -> Array:
        """Predict a new task's unlabelled rows, with a random iterate of a pass over the others.

        These are steps 3 and 4. The iterate hᵢ has seen the first i − 1 labelled rows. The seed
        and the task's name fix i, and nothing is kept of the task.
        """
        sample, asked = np.flatnonzero(~np.isnan(task.y)), np.flatnonzero(np.isnan(task.y))
        if task.name in self._seen:
            raise LltkError(f"Task {task.name!r} was among those learned from. Give a new one.")
        if not len(asked):
            raise LltkError(f"Task {task.name!r} has no row to predict: mark those with NaN in y.")
        rng = _rng(self._seed, crc32(task.name.encode()))
        before = int(rng.integers(max(len(sample), 1)))
        order = np.concatenate([sample[:before], asked, sample[before:]])
        visit = Task(task.name, task.X[order], task.y[order], schema=task.schema)
        return np.asarray(deepcopy(self._engine).learn(visit).predictions)[before:][: len(asked)]


def learn_to_learn(
    tasks: Iterable[Task], meta: object = "ewa-ll", *, seed: int = 0, **options: Any
) -> Transfer:
    """Draw one of the representations ĝ₁ … ĝ_T that EWA-LL would use on these tasks.

    These are steps 1 and 2. ĝₜ depends on the tasks before t alone, so only those are run.

    Parameters
    ----------
    tasks
        The T tasks to learn from.
    meta, seed, **options
        An `Engine`'s arguments. Theorem 6.1 is about `ewa-ll` with a fixed learning rate.
    """
    engine, listed = Engine(meta, seed=seed, **{"baselines": False, **options}), list(tasks)
    if not listed:
        raise LltkError("Learning to learn needs at least one task.")
    for task in listed[: _rng(seed).integers(len(listed))]:
        engine.learn(task)
    return Transfer(engine, frozenset(task.name for task in listed), seed)


def _rng(seed: int, *key: int) -> np.random.Generator:
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(_STREAM, *key)))
