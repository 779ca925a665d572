"""A grid of pairs over seeds, and one run in it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import attrs
import numpy as np
import scipy.linalg  # noqa: F401 (its BLAS must be loaded before its threads can be limited)
from threadpoolctl import threadpool_limits

from lltk.comparing.parcels import Parcel
from lltk.components import Component, GroundClass, Learner, MetaUpdater
from lltk.core.arrays import Array
from lltk.core.errors import UnmetNeed, cause
from lltk.core.tasks import Task
from lltk.engine import Engine


class Pair(NamedTuple):
    """A meta-updater with its learner and ground class. None stands for the default.

    `scale` says whether the rows that it sees are scaled, and have an intercept.
    """

    meta: MetaUpdater
    learner: Learner | None
    ground: GroundClass | None
    scale: bool


class Run(NamedTuple):
    """One cell of the grid: the number of a pair, and a seed."""

    pair: int
    seed: int


@attrs.frozen(eq=False, kw_only=True)
class Outcome:
    """Each task's mean loss in one run, NaN where none was scored, or the `reason` for none."""

    losses: Array | None = None
    learner: str | None = None
    reason: str | None = None
    refused: bool = False


@attrs.frozen(eq=False, kw_only=True)
class Grid:
    """All that a worker needs for any run. `owners` numbers the task of each of the `visits`."""

    visits: Sequence[Task]
    owners: np.ndarray
    loss: str
    pairs: Sequence[Parcel[Pair]]
    registered: Sequence[Parcel[type[Component]]]

    def run(self, run: Run) -> Outcome:
        """Do one run, on one thread: the rounding of a sum depends on how many share it."""
        try:
            pair = self.pairs[run.pair].open()
            with threadpool_limits(1):
                return self._learn(pair, run.seed)
        except (Exception, SystemExit) as error:
            return Outcome(reason=cause(error), refused=isinstance(error, UnmetNeed))

    def _learn(self, pair: Pair, seed: int) -> Outcome:
        if not pair.meta.learns:
            raise UnmetNeed(
                f"{pair.meta.name} certifies tasks, and has no loss to rank. Use `lltk certify`."
            )
        engine = Engine(**pair._asdict(), loss=self.loss, seed=seed, baselines=False, bounds=())
        totals, scored = np.zeros((2, self.owners.max() + 1))
        turns = np.random.default_rng(seed).permutation(len(totals))
        for index in np.argsort(turns[self.owners], kind="stable").tolist():
            result = engine.learn(self.visits[index])
            totals[self.owners[index]] += (result.loss or 0.0) * result.scored
            scored[self.owners[index]] += result.scored
        return Outcome(
            losses=totals / np.where(scored, scored, np.nan), learner=engine.report().learner
        )
