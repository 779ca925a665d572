"""Compare pairs of meta-updater and learner on one stream of tasks."""

from collections.abc import Callable, Collection, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Executor
from contextlib import AbstractContextManager, closing
from numbers import Integral
from typing import Any

import numpy as np

from lltk.comparing.grids import Grid, Outcome, Pair, Run
from lltk.comparing.parcels import Parcel, registered_here
from lltk.comparing.rankings import Comparison, ranked
from lltk.comparing.workers import Submit, gather, on_executor, on_processes
from lltk.components.base import same_option
from lltk.core.errors import LltkError
from lltk.core.losses import loss_named
from lltk.core.records import BASELINES, Result
from lltk.core.tasks import Task
from lltk.predicting.visits import row_order
from lltk.registry.lookup import build
from lltk.reports.verdicts import in_table_order
from lltk.state.engine_state import Settings

DEFAULT_METAS = ("auto", "learned-prior", "pooled")


def compare(
    tasks: Iterable[Task],
    metas: object = None,
    learners: object = None,
    *,
    ground: object = None,
    loss: str | None = None,
    seeds: int = 3,
    jobs: int = 1,
    scheduler: object = None,
    executor: Executor | None = None,
    progress: Callable[[Collection[Any]], Iterable[Any]] = iter,
) -> Comparison:
    """Run every meta-updater with every learner, under each seed, and rank the pairs.

    `metas` and `learners` are each one component or a list, and `alone` is always added. Seed s
    shuffles the order of the tasks. The runs are spread over `jobs` local processes, a Dask
    `scheduler` (an address or a client) or an `executor`, and give the same results anywhere.
    `progress` wraps the list of runs, as `tqdm` does.
    """
    _check_options(seeds, jobs, scheduler, executor)
    visits = tasks if isinstance(tasks, Sequence) else list(tasks)
    outlines = [_outline(visit) for visit in visits]
    if sum(outline.labels for outline in outlines) < 2:
        raise LltkError("There is nothing to compare on: the tasks hold fewer than two labels.")
    pairs = _pairs(metas, learners, ground, table=visits[0].schema is not None)
    grid = _grid(visits, outlines, pairs, loss)
    runs = [Run(pair, seed) for pair in range(len(pairs)) for seed in range(seeds)]
    with closing(_outcomes(grid, runs, jobs, scheduler, executor)) as arriving:
        done = dict(outcome for _, outcome in zip(progress(runs), arriving, strict=True))
    outcomes = [[done[Run(pair, seed)] for seed in range(seeds)] for pair in range(len(pairs))]
    return ranked(pairs, outcomes, outlines, grid.loss)


def _check_options(seeds: int, jobs: int, scheduler: object, executor: object) -> None:
    for name, count in {"seeds": seeds, "jobs": jobs}.items():
        if not isinstance(count, Integral) or count < 1:
            raise LltkError(f"{name} must be a whole number, 1 or more, not {count!r}.")
    places = {
        "jobs": jobs > 1,
        "scheduler": scheduler is not None,
        "executor": executor is not None,
    }
    if len(chosen := [name for name, given in places.items() if given]) > 1:
        raise LltkError(f"Choose one place for the runs, not {' and '.join(chosen)}.")
    if executor is not None and not hasattr(executor, "submit"):
        raise LltkError(f"An executor is a concurrent.futures.Executor, not {executor!r}.")
    if executor is not None and hasattr(executor, "get_executor"):
        raise LltkError("Pass a Dask client as scheduler=, not as executor=.")


def _pairs(metas: object, learners: object, ground: object, *, table: bool) -> list[Pair]:
    """The grid's pairs, each once. A misspelt component is refused here, before any run.

    The baselines get the encoding of the models. Where those differ, `alone` runs under both.
    """

    def distinct(kind: str, specs: Iterable[object]) -> list[Any]:
        built = [None if spec is None else build(kind, spec) for spec in specs]
        return [part for i, part in enumerate(built) if not any(_same(part, b) for b in built[:i])]

    chosen_ground = None if ground is None else build("ground", ground)
    chosen_learners = distinct("learner", _listed(learners) or [None])
    chosen = distinct("meta", [*(_listed(metas) or DEFAULT_METAS), "alone"])
    scaled = table or any(meta.scales_arrays for meta in chosen)
    encoded = [
        (meta, scaled if meta.name in BASELINES else table or meta.scales_arrays) for meta in chosen
    ]
    if any(scale != scaled for _, scale in encoded):
        encoded.append((next(meta for meta in chosen if meta.name == "alone"), False))
    return [
        Pair(meta, learner, chosen_ground, scale)
        for meta, scale in encoded
        for learner in chosen_learners
    ]


def _listed(specs: object) -> list[object]:
    if isinstance(specs, list | tuple | Iterator):
        return list(specs)
    return [] if specs is None else [specs]


def _same(one: object, other: object) -> bool:
    """Whether two components are the same. An option that `==` ignores still shows in the text."""
    return str(one) == str(other) and same_option(one, other)


def _outline(task: Task) -> Result:
    """What a visit's record says of the data alone, whichever pair makes the visit."""
    if not isinstance(task, Task):
        raise LltkError(
            f"A comparison needs lltk.Task objects, such as read_tasks gives, not {type(task)}."
        )
    return Result(
        name=task.name,
        rows=len(task.y),
        labels=int(np.count_nonzero(~np.isnan(task.y))),
        span=None if task.rows is None else (int(task.rows.min()), int(task.rows.max())),
        **row_order(task),
    )


def _grid(
    visits: Sequence[Task], outlines: list[Result], pairs: list[Pair], loss: str | None
) -> Grid:
    names = dict.fromkeys(outline.name for outline in in_table_order(outlines))
    numbers = {name: number for number, name in enumerate(names)}
    named = None if loss is None else loss_named(loss).name
    plain = Settings(
        meta=build("meta", "alone"), learner=None, ground=None, loss=named, seed=0, baselines=False
    )
    return Grid(
        visits=visits,
        owners=np.array([numbers[outline.name] for outline in outlines]),
        loss=plain.loss_for(visits[0].schema).name,
        pairs=[Parcel(pair, map(type, filter(None, pair[:3]))) for pair in pairs],
        registered=[Parcel(cls, [cls]) for cls in registered_here()],
    )


def _outcomes(
    grid: Grid, runs: list[Run], jobs: int, scheduler: object, executor: Executor | None
) -> Generator[tuple[Run, Outcome], None, None]:
    if scheduler is not None:
        place = _on_cluster(grid, scheduler)
    elif executor is not None:
        place = on_executor(grid, executor)
    elif jobs > 1:
        place = on_processes(grid, min(jobs, len(runs)))
    else:
        yield from ((run, grid.run(run)) for run in runs)
        return
    with place as submit:
        yield from gather(submit, runs)


def _on_cluster(grid: Grid, scheduler: object) -> AbstractContextManager[Submit]:
    try:
        from lltk.comparing.clusters import on_cluster
    except ImportError:
        raise LltkError(
            "A scheduler needs Dask. Install it with: pip install 'lltk-lifelong[dask]'"
        ) from None
    return on_cluster(grid, scheduler)
