"""`lltk compare`."""

import logging
from typing import Annotated

import typer

from lltk.cli import common
from lltk.cli.terminal import print_table, tracked
from lltk.core.errors import LltkError


def compare(
    table: common.TableArgument,
    task: common.TaskOption,
    target: common.TargetOption,
    drop: common.DropOption = None,
    kind: common.KindOption = None,
    encoding: common.EncodingOption = None,
    skip_missing_task: common.SkipMissingTaskOption = False,
    meta: Annotated[
        list[str] | None,
        typer.Option(
            metavar="M",
            help="A meta-updater. Repeatable. Default: auto, learned-prior and pooled. "
            "alone is always added.",
        ),
    ] = None,
    learner: Annotated[
        list[str] | None,
        typer.Option(metavar="L", help="A learner. Repeatable. Default: each meta-updater's own."),
    ] = None,
    ground: common.GroundOption = None,
    loss: common.LossOption = None,
    seeds: Annotated[
        int, typer.Option(metavar="N", min=1, help="How many orders of the tasks to run.")
    ] = 3,
    shuffle: Annotated[
        bool, typer.Option("--shuffle", help="Also shuffle each task's rows, once for all runs.")
    ] = False,
    jobs: Annotated[
        int, typer.Option(metavar="N", min=1, help="How many local processes to use.")
    ] = 1,
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Run on this Dask scheduler's workers.")
    ] = None,
    json: common.JsonOption = False,
) -> None:
    """Rank pairs of meta-updater and learner on a table."""
    from lltk import comparing
    from lltk.comparing.rankings import print_comparison
    from lltk.tables import read_tasks

    tasks = read_tasks(
        table,
        task=task,
        target=target,
        drop=drop or (),
        kinds=common.parse_kinds(kind),
        encoding=encoding,
        skip_missing_task=skip_missing_task,
        shuffle=shuffle,
    )
    print_table(tasks, stderr=json)
    # Dask logs a traceback for a lost connection, which the comparison reports in a sentence.
    logging.getLogger("distributed.client").disabled = True
    comparison = comparing.compare(
        tasks,
        meta,
        learner,
        ground=ground,
        loss=loss,
        seeds=seeds,
        jobs=jobs,
        scheduler=scheduler,
        progress=lambda runs: tracked(runs, "Comparing", "runs"),
    )
    if json:
        common.print_json(comparison.as_json())
    else:
        print_comparison(comparison, common.console())
    if not comparison.ranking:
        raise LltkError("No pair finished, so there is nothing to rank.")
