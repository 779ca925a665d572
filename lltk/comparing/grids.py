"""A grid of pairs over seeds, in a form that can be sent to workers, and one run in it."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import attrs
import numpy as np
import scipy.linalg  # noqa: F401 (its BLAS must be loaded before its threads can be limited)
from threadpoolctl import threadpool_limits

from lltk.comparing.criteria import Criterion, Measured
from lltk.components import GroundClass, Learner, MetaUpdater
from lltk.core.arrays import Array
from lltk.core.errors import UnmetNeed, cause
from lltk.core.periods import Panel
from lltk.core.records import Result
from lltk.core.tasks import Task
from lltk.engine import Engine
from lltk.workers.parcels import Pickled

GridPoint = tuple[int, int]
"""One run: the number of a pair, and a seed."""


class Pair(NamedTuple):
    """A meta-updater with its learner and ground class. None stands for the default.

    `scale` says whether the rows that it sees are scaled, and have an intercept.
    """

    meta: MetaUpdater
    learner: Learner | None
    ground: GroundClass | None
    scale: bool


@attrs.frozen(eq=False, kw_only=True)
class RunResult:
    """Each task's mean loss in one run (NaN if unscored), or the `reason` why the run failed.

    `turns` are the tasks' places in the run's order, and `scored` their numbers of scored labels.
    """

    losses: Array | None = None
    turns: Any = None
    scored: Any = None
    learner: str | None = None
    ground: str | None = None
    reason: str | None = None
    refused: bool = False


@attrs.frozen(eq=False, kw_only=True)
class Grid:
    """All that a worker needs for any run. `owners[i]` numbers the task of `visits[i]`.

    For a panel, it numbers the task `visits.names[i]`.
    """

    visits: Sequence[Task] | Panel
    owners: np.ndarray
    loss: str
    pairs: Sequence[Pickled[Pair]]
    criterion: Criterion = attrs.field(factory=Criterion)

    def run(self, point: GridPoint) -> RunResult:
        """Do one run, on one thread: the rounding of a sum depends on how many share it."""
        number, seed = point
        try:
            pair = self.pairs[number].load()
            with threadpool_limits(1):
                return self._learn(pair, seed)
        except (Exception, SystemExit) as error:
            return RunResult(reason=cause(error), refused=isinstance(error, UnmetNeed))

    def _learn(self, pair: Pair, seed: int) -> RunResult:
        if not pair.meta.learns:
            raise UnmetNeed(
                f"{pair.meta.name} certifies tasks, and has no loss to rank. Use `lltk certify`."
            )
        engine = Engine(**pair._asdict(), loss=self.loss, seed=seed, baselines=False, bounds=())
        totals, scored = np.zeros((2, self.owners.max() + 1))
        measured: Iterable[Measured]
        if isinstance(self.visits, Panel):  # time fixes the order
            turns = order = np.arange(len(totals))
            measured = map(_online, engine.run(self.visits).visits)
        else:
            turns = np.random.default_rng(seed).permutation(len(totals))
            order = np.argsort(turns[self.owners], kind="stable")
            tasks = [self.visits[index] for index in order.tolist()]
            if self.criterion.kind == "online":
                measured = map(_online, map(engine.learn, tasks))
            else:
                measured = self.criterion.measure(engine, tasks, seed)
        for owner, (loss, labels) in zip(self.owners[order], measured, strict=False):
            totals[owner] += loss * labels
            scored[owner] += labels
        return RunResult(
            losses=totals / np.where(scored, scored, np.nan),
            turns=turns,
            scored=scored.astype(np.int64),
            learner=engine.report().learner,
            ground=str(engine.choices["ground"]),
        )


def _online(result: Result) -> Measured:
    return result.loss or 0.0, result.scored
