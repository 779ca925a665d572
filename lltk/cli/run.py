"""`lltk run`."""

from __future__ import annotations

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import attrs
import typer
from rich.filesize import decimal

from lltk import reports
from lltk.cli import common
from lltk.cli.forecast import HorizonOption
from lltk.cli.terminal import INTERRUPTED, print_table, stop_requests, tracked
from lltk.core.errors import LltkError
from lltk.engine import Engine
from lltk.engine.runs import is_large
from lltk.reports.terminal import print_report
from lltk.reports.text import counted
from lltk.workflows.resuming import check_outputs, opened
from lltk.workflows.updates import TableUpdate, learn_new_rows

if TYPE_CHECKING:
    from lltk.tables.large import AnyTable


def run(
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
        str | None, typer.Option("--meta", metavar="M", help="The meta-updater. Default: auto.")
    ] = None,
    learner: common.LearnerOption = None,
    ground: common.GroundOption = None,
    loss: common.LossOption = None,
    seed: common.SeedOption = None,
    shuffle: Annotated[
        bool | None,
        typer.Option(
            "--shuffle/--no-shuffle",
            help="Take tasks and rows in a random order. Default: if sorted by the target.",
        ),
    ] = None,
    state: common.StateOption = None,
    append: Annotated[
        bool, typer.Option("--append", help="The table holds new rows only: skip none.")
    ] = False,
    merge: Annotated[
        bool, typer.Option("--merge", help="Rows replace their earlier versions. Absent ones stay.")
    ] = False,
    replace: Annotated[
        bool, typer.Option("--replace", help="The table is the whole history: delete absent rows.")
    ] = False,
    id: Annotated[
        str | None,
        typer.Option("--id", metavar="COL", help="The column by which an edited row is known."),
    ] = None,
    no_rows: Annotated[
        bool | None,
        typer.Option("--no-rows/--rows", help="Keep no journal of rows beside the state, or do."),
    ] = None,
    predictions: common.PredictionsOption = None,
    interval: common.IntervalOption = None,
    horizon: HorizonOption = None,
    keep: common.KeepOption = None,
    report: common.ReportOption = None,
    jobs: common.JobsOption = 1,
    scheduler: common.SchedulerOption = None,
    trust: common.TrustOption = False,
    json: common.JsonOption = False,
) -> None:
    """Learn a table's tasks in turn, and say whether transfer helped."""
    from lltk.tables.large_predictions import keeper
    from lltk.tables.roles import NOT_A_FEATURE
    from lltk.tables.writing import write_table

    if keep and not predictions:
        raise LltkError("--keep copies columns to the predictions: add --predictions FILE.")
    if (merge or replace or no_rows) and not state:
        raise LltkError("--merge, --replace and --no-rows are about a state: add --state FILE.")
    check_outputs([table], state, report, table=predictions)
    choices = {"meta": meta, "learner": learner, "ground": ground, "loss": loss, "seed": seed}
    with opened(state, trust=trust, **choices) as engine, common.working(jobs, scheduler):
        tasks = engine.read_tasks(
            table,
            task=task,
            target=target,
            weight=weight,
            exposure=exposure,
            drop=[name for name in drop or () if name != id],
            kinds=common.parse_kinds(kind),
            encoding=encoding,
            skip_missing_task=skip_missing_task,
            shuffle=shuffle,
            time=time,
            seasons=season or None,
            date_format=date_format,
            zone=zone,
            sum_by=sum_by,
            seed=engine.choices["seed"],
            in_memory=False,
        )
        with_kept = keeper(tasks, table, keep or (), target, encoding)
        shown = tasks.notices
        if engine._journal.segments and not engine._journal.no_rows:  # a new column may yet be used
            shown = tuple(notice for notice in shown if NOT_A_FEATURE not in notice)
        print_table(attrs.evolve(tasks, notices=shown), stderr=json, suggest_time=True)
        if state:
            engine.check_saveable((tasks.sample if is_large(tasks) else tasks)[0])
        with stop_requests(enabled=bool(state)) as stop:
            update = learn_new_rows(
                engine,
                tasks,
                append=append,
                merge=merge,
                replace=replace,
                id=id,
                no_rows=no_rows,
                predictions=bool(predictions or (report and not is_large(tasks))),
                interval=interval,
                horizon=horizon,
                resumable=bool(state or id),
                keep_tasks=bool(report),  # the page ranks them
                stop=stop,
                progress=partial(tracked, noun="periods" if tasks.schema.time else "tasks"),
            )
            if predictions and update._lines:
                write_table(predictions, with_kept(update._lines))
            if report and update.complete:
                _write_page(update, engine, tasks, table, report)
            if state:  # last, because once it is saved these rows are never predicted again
                engine.save(state)
    if not update.complete:
        common.tell("Interrupted. The state is saved: run the same command again to go on.")
        raise typer.Exit(INTERRUPTED)
    counts = {"new": update.new, "changed": update.changed, "deleted": update.deleted}
    if state:
        line = f"Rows: {', '.join(f'{count:,} {what}' for what, count in counts.items())}."
        if update.skipped:
            line += f" Skipped {counted(update.skipped, 'row')} that an earlier run taught."
        common.console(stderr=json).print(f"{line}\n", soft_wrap=True)
    if json:
        common.print_json({**reports.as_json(update.report), **counts, "skipped": update.skipped})
    else:
        print_report(update.report, common.console())
    if state:
        common.console(stderr=json).print(f"The state takes {decimal(state.stat().st_size)}.")


def _write_page(
    update: TableUpdate, engine: Engine, table: AnyTable, source: Path, path: Path
) -> None:
    notes = [*table.notices, *map(str, table.readings)]
    report, rows = update.report, dict[str, Any]()
    if not is_large(table):
        rows = {"table": table, "predictions": update.predictions}
    if not report.labels:
        report, rows = attrs.evolve(engine.report(), backtest=report.backtest), {}
        notes.insert(0, "The table had no new labels, so this page covers all earlier runs.")
    key = " and ".join(table.schema.task_columns)
    title = f"{table.schema.target.name} by {key}, in {source.name}"
    reports.write_html(report, path, title=title, notes=notes, engine=engine, **rows)
