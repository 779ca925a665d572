"""`lltk compare`."""

import logging
from pathlib import Path
from typing import Annotated

import typer

from lltk.cli import common
from lltk.cli.terminal import print_table, tracked
from lltk.core.atomic import replacing
from lltk.core.errors import LltkError
from lltk.engine import Engine
from lltk.workflows.resuming import check_outputs

_PICTURES = ("png", "svg", "pdf")


def compare(
    table: common.TableArgument,
    task: common.SeriesTaskOption = None,
    target: common.SeriesTargetOption = None,
    weight: common.WeightOption = None,
    exposure: common.ExposureOption = None,
    time: common.TimeOption = None,
    date_format: common.DateFormatOption = None,
    zone: common.ZoneOption = None,
    sum_by: common.SumByOption = None,
    season: common.SeasonOption = None,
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
    ground: Annotated[
        list[str] | None,
        typer.Option(metavar="G", help="A ground class. Repeatable. Default: each learner's own."),
    ] = None,
    loss: common.LossOption = None,
    rank_by: Annotated[
        str,
        typer.Option(
            metavar="WHAT", help="online, held-out, forgetting, or a number of shots, as in 5-shot."
        ),
    ] = "online",
    seeds: Annotated[
        int, typer.Option(metavar="N", min=1, help="How many orders of the tasks to run.")
    ] = 3,
    shuffle: Annotated[
        bool, typer.Option("--shuffle", help="Also shuffle each task's rows, once for all runs.")
    ] = False,
    jobs: common.JobsOption = 1,
    scheduler: common.SchedulerOption = None,
    csv: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write each task's loss in each run.")
    ] = None,
    curves: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Draw learning curves, as png, svg or pdf.")
    ] = None,
    json: common.JsonOption = False,
) -> None:
    """Rank pairs of meta-updater and learner on a table.

    Braces, in quotes, sweep an option: --learner "oga:step_size={0.01,0.1}".
    """
    from lltk import comparing
    from lltk.comparing.rankings import NO_CURVES, print_comparison

    check_outputs([table], csv, curves)
    picture = curves.suffix[1:].lower() if curves else None
    if curves and picture not in _PICTURES:
        raise LltkError(f"Cannot draw {curves}: end its name in .{' or .'.join(_PICTURES)}.")
    if curves and rank_by != "online":
        raise LltkError(NO_CURVES.format(rank_by))
    tasks = Engine(loss=loss).read_tasks(
        table,
        in_memory=True,
        task=task,
        target=target,
        weight=weight,
        exposure=exposure,
        drop=drop or (),
        kinds=common.parse_kinds(kind),
        encoding=encoding,
        skip_missing_task=skip_missing_task,
        shuffle=shuffle or None,
        time=time,
        seasons=season or None,
        date_format=date_format,
        zone=zone,
        sum_by=sum_by,
    )
    print_table(tasks, stderr=json, suggest_time=True)
    # Dask logs a traceback for a lost connection, which the comparison reports in a sentence.
    logging.getLogger("distributed.client").disabled = True
    comparison = comparing.compare(
        tasks,
        meta,
        learner,
        ground=ground,
        loss=loss,
        rank_by=rank_by,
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
    if csv:
        comparison.write_csv(csv)
    if curves:
        with replacing(curves) as file:
            comparison.curves().savefig(file, format=picture, dpi=150)
