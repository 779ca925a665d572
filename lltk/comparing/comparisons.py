"""Compare pairs of meta-updater and learner on one stream of tasks."""

from collections.abc import Callable, Collection, Iterable, Sequence
from concurrent.futures import Executor
from numbers import Integral
from typing import TYPE_CHECKING, Any, cast

import attrs
import numpy as np

from lltk import workers
from lltk.comparing.criteria import Criterion
from lltk.comparing.grids import Grid, Pair, RunResult
from lltk.comparing.rankings import Comparison, in_table_order, ranked
from lltk.comparing.sweeps import swept
from lltk.components.base import same_option
from lltk.core.batches import RawVisits
from lltk.core.errors import LltkError, cause
from lltk.core.losses import loss_named
from lltk.core.periods import Panel
from lltk.core.records import BASELINES, Result
from lltk.core.tasks import Task
from lltk.predictions.tallies import row_order
from lltk.registry.lookup import build, offers
from lltk.state.engine_state import Settings
from lltk.workers.parcels import Pickled
from lltk.workers.pools import has_died

if TYPE_CHECKING:
    from lltk.tables import Table

DEFAULT_METAS = ("auto", "learned-prior", "pooled")
_NAIVE = ("naive", "seasonal-naive")


def compare(
    tasks: Iterable[Task] | Panel,
    metas: object = None,
    learners: object = None,
    *,
    ground: object = None,
    loss: str | None = None,
    rank_by: str = "online",
    seeds: int = 3,
    jobs: int = 1,
    scheduler: object = None,
    executor: Executor | None = None,
    progress: Callable[[Collection[Any]], Iterable[Any]] = iter,
) -> Comparison:
    """Run every meta-updater with every learner, under each seed, and rank the pairs.

    Parameters
    ----------
    tasks
        A table from `read_tasks`, or any iterable of tasks, which is held in memory.
    metas, learners, ground
        Each is one component or a list. Text may sweep values in braces, as `oga:step_size={0.1,1}`
        does. The defaults are `auto`, `learned-prior` and `pooled`, each with its own learner and
        ground class. `alone` is always added. For a table with a time column, the default is
        `auto`, all the baselines of a run are added, and every run is in time order.
    loss
        As for `Engine`. One loss scores every pair.
    rank_by
        "online" is the loss on each row before it is learned. "held-out" is the loss at the end, on
        a quarter of each task's rows. "forgetting" is how far that has risen from its least since
        the task was learned. "5-shot", for any number, is the loss on a quarter of the tasks, each
        of which shows only so many labels. A table with a time column is ranked only online.
    seeds
        The number of runs of each pair. A seed shuffles the tasks, seeds the engine, and picks
        what is held out.
    jobs, scheduler, executor
        Where the runs happen: in so many local processes, on a Dask scheduler (an address or a
        client), or on a `concurrent.futures` executor. The results are the same anywhere.
    progress
        Wraps the list of runs, as `tqdm` does.

    Examples
    --------
    >>> rows = np.random.default_rng(0).normal(size=(12, 8, 3))
    >>> tasks = [Task(name, X, X.sum(axis=1)) for name, X in enumerate(rows)]
    >>> [(pair.meta, pair.answer) for pair in compare(tasks, "pooled", seeds=1).ranking]
    [('pooled', 'helped'), ('alone', None)]
    """
    if not isinstance(seeds, Integral) or seeds < 1:
        raise LltkError(f"seeds must be a whole number, 1 or more, not {seeds!r}.")
    criterion = Criterion.named(rank_by)
    if loss == "multinomial" and hasattr(tasks, "readings"):
        from lltk.tables.classes import as_classes  # loaded already, for this is a table

        tasks = as_classes(cast("Table", tasks))
    visits = tasks if isinstance(tasks, Sequence) else list(tasks)
    if isinstance(visits, Panel):
        if criterion.kind != "online":
            raise LltkError(
                f"A table with a time column cannot be ranked by {criterion}, as later rows would "
                "inform earlier ones. Its online loss is already that of forecasts."
            )
        by_task = ((task.name, task.y) for task in visits.by_task)
        outlines = [Result(name=n, rows=len(y), labels=int(np.sum(y == y))) for n, y in by_task]
        offered = {cls.name for _, cls in offers("meta")}
        rivals = [*(name for name in _NAIVE if name in offered), *BASELINES]
        metas = swept(metas) or ["auto"]
    else:
        outlines, rivals = [_outline(visit) for visit in visits], ["alone"]
        metas = swept(metas) or DEFAULT_METAS
    if sum(outline.labels for outline in outlines) < 2:
        raise LltkError("There is nothing to compare on: the tasks hold fewer than two labels.")
    if criterion.kind != "online":
        criterion.check(cast("Sequence[Task]", visits))
        # Rows are held out at random, so their order in the table gives nothing away.
        outlines = [attrs.evolve(own, sorted_target=False, sorted_columns=()) for own in outlines]
    pairs = _pairs([*metas, *rivals], learners, ground, table=visits[0].schema is not None)
    grid = attrs.evolve(_grid(visits, outlines, pairs, loss), criterion=criterion)
    runs = [(pair, seed) for pair in range(len(pairs)) for seed in range(seeds)]
    with workers.using(jobs, scheduler, executor) as pool:
        arriving = pool.map(grid.run, runs, ahead=len(runs), failed=_failed)
        done = dict(zip(progress(runs), arriving, strict=True))
    outcomes = [[done[pair, seed] for seed in range(seeds)] for pair in range(len(pairs))]
    return ranked(pairs, outcomes, outlines, grid.loss, rivals, str(criterion))


def _failed(error: Exception) -> RunResult:
    return RunResult(reason="Its worker process died." if has_died(error) else cause(error))


def _pairs(metas: list[object], learners: object, ground: object, *, table: bool) -> list[Pair]:
    """The grid's pairs, each once. A misspelt component is refused here, before any run.

    The baselines get the encoding of the models. Where those differ, `alone` runs under both.
    """

    def distinct(kind: str, specs: Iterable[object]) -> list[Any]:
        built = [None if spec is None else build(kind, spec) for spec in specs]
        keys = [(str(part), part) for part in built]  # the text shows options that == ignores
        repeats = [any(same_option(key, k) for k in keys[:i]) for i, key in enumerate(keys)]
        return [part for part, repeat in zip(built, repeats, strict=True) if not repeat]

    grounds = distinct("ground", swept(ground) or [None])
    chosen_learners = distinct("learner", swept(learners) or [None])
    chosen = distinct("meta", metas)
    scaled = table or any(meta.scales_arrays for meta in chosen)
    encoded = [(m, scaled if m.name in BASELINES else table or m.scales_arrays) for m in chosen]
    if any(scale != scaled for _, scale in encoded):
        encoded.append((next(meta for meta in chosen if meta.name == "alone"), False))
    return [
        Pair(m, one, g, scale) for m, scale in encoded for one in chosen_learners for g in grounds
    ]


def _outline(task: object) -> Result:
    """The part of a visit's result that depends only on the data: its size and its order."""
    if not isinstance(task, Task):
        raise LltkError(
            f"A comparison needs lltk.Task objects, such as read_tasks gives, not {type(task)}."
        )
    is_sorted, marks = map(int, row_order(RawVisits.of_task(task.name, task))[0])
    columns = [c.name for c in task.schema.columns] if task.schema else []
    columns = columns or [f"x{j}" for j in range(task.X.shape[1])]
    return Result(
        name=task.name,
        rows=len(task.y),
        labels=int(np.count_nonzero(~np.isnan(task.y))),
        span=None if task.rows is None else (int(task.rows.min()), int(task.rows.max())),
        sorted_target=bool(is_sorted),
        sorted_columns=tuple(name for j, name in enumerate(columns) if marks >> j & 1),
    )


def _grid(
    visits: Sequence[Task] | Panel, outlines: list[Result], pairs: list[Pair], loss: str | None
) -> Grid:
    names = dict.fromkeys(outline.name for outline in in_table_order(outlines))
    numbers = {name: number for number, name in enumerate(names)}
    named = None if loss is None else loss_named(loss).name
    alone = build("meta", "alone")
    plain = Settings(meta=alone, learner=None, ground=None, loss=named, seed=0, baselines=False)
    return Grid(
        visits=visits,
        owners=np.array([numbers[outline.name] for outline in outlines]),
        loss=plain.loss_for(visits[0].schema).name,
        pairs=[Pickled(pair, map(type, filter(None, pair[:3]))) for pair in pairs],
    )
