"""`lltk run`."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import attrs
import typer

from lltk import reports
from lltk.cli import common
from lltk.cli.columns import print_notices, print_readings
from lltk.cli.progress import tracked
from lltk.cli.resuming import INTERRUPTED, check_outputs, expected_schema, opened, stop_requests
from lltk.core.errors import LltkError
from lltk.core.losses import loss_named
from lltk.core.records import Report, Result
from lltk.engine import Engine
from lltk.reports.terminal import print_report
from lltk.reports.text import counted
from lltk.workflows.deduplication import SeenRows, checksum

if TYPE_CHECKING:
    from lltk.tables import Table
    from lltk.tables.predictions import Predictions

_NONE_SKIPPED = (
    "Note: no row matched one that an earlier run taught, so all were learned as new. "
    "If the table holds new rows only, say so with --append."
)
_TAUGHT_AGAIN = (
    "Warning: an earlier run already taught {} of this table, and --append teaches every row "
    "again, which flatters the loss. Leave --append out to skip known rows."
)


def run(
    table: common.TableArgument,
    task: common.TaskOption,
    target: common.TargetOption,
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
        bool, typer.Option("--shuffle", help="Take tasks and rows in a random order.")
    ] = False,
    state: common.StateOption = None,
    append: Annotated[
        bool, typer.Option("--append", help="The table holds new rows only: skip none.")
    ] = False,
    predictions: common.PredictionsOption = None,
    report: common.ReportOption = None,
    json: common.JsonOption = False,
) -> None:
    """Learn a table's tasks in turn, and say whether transfer helped."""
    from lltk.tables import read_tasks
    from lltk.tables.predictions import Predictions
    from lltk.tables.table import with_known_names

    check_outputs([table], state, predictions, report)
    with opened(state, meta=meta, learner=learner, ground=ground, loss=loss, seed=seed) as engine:
        if not engine.choices["meta"].learns:
            raise LltkError(f"{engine.choices['meta']} certifies tasks: use `lltk certify`.")
        tasks = read_tasks(
            table,
            task=task,
            target=target,
            drop=drop or (),
            kinds=common.parse_kinds(kind),
            encoding=encoding,
            skip_missing_task=skip_missing_task,
            shuffle=shuffle,
            seed=engine.choices["seed"],
            like=expected_schema(engine),
        )
        tasks = with_known_names(tasks, engine.tasks)
        print_notices(tasks)
        print_readings(tasks, stderr=json)

        seen, resumed = None, bool(engine.tasks)
        if state:
            engine.check_saveable(tasks[0])
            seen = engine._attachments.setdefault("seen rows", SeenRows())
            seen.expect(checksum(tasks) if append else None)
            if append and (again := seen.taught_again(tasks)):
                warning = _TAUGHT_AGAIN.format(counted(again, "row"))
                common.console(stderr=True).print(warning, soft_wrap=True)
        collected = Predictions(tasks) if predictions else None
        with stop_requests() if state else nullcontext(lambda: False) as stopping:
            outcome = _teach(engine, tasks, seen, collected, stopping)
            # The state goes last: once it is saved, these rows are never predicted again.
            if collected and outcome.complete:
                collected.write(predictions, labels=_predicts_labels(outcome.report))
            elif collected and seen:
                for whole in tasks:
                    seen.hold(whole, collected.of(whole))
            if report and outcome.complete:
                _write_page(outcome.report, engine, tasks, table, report)
            if state:
                engine.save(state)
    if resumed and not append and outcome.report.labels and not outcome.skipped:
        common.console(stderr=True).print(_NONE_SKIPPED, soft_wrap=True)
    _print(outcome, json=json)


@attrs.frozen
class _Outcome:
    report: Report
    skipped: int
    complete: bool


def _teach(
    engine: Engine,
    table: Table,
    seen: SeenRows | None,
    predictions: Predictions | None,
    stopping: Callable[[], bool],
) -> _Outcome:
    visits: list[Result] = []
    skipped = 0
    for whole in tracked(table):
        if stopping():
            return _Outcome(engine.report(visits), skipped, complete=False)
        if seen and predictions and (held := seen.release(whole)):
            predictions.add(*held, learned=True)
        task = seen.fresh(whole) if seen else whole
        skipped += len(whole.y) - (len(task.y) if task else 0)
        if task is None:
            continue
        result = engine.learn(task)
        if seen:
            seen.add(task)
        else:  # with no state file, no task comes back
            engine.forget(task.name)
        if predictions and result.predictions is not None:
            predictions.add(task, result.predictions, learned=True)
        visits.append(attrs.evolve(result, predictions=None))
    if not engine.tasks:
        raise LltkError(f"No row has a value in {table.schema.target.name!r}: nothing to learn.")
    if seen:
        seen.expect(None)
    return _Outcome(engine.report(visits), skipped, complete=True)


def _write_page(report: Report, engine: Engine, table: Table, source: Path, path: Path) -> None:
    notes = [*table.notices, *map(str, table.readings)]
    if not report.labels:
        report = engine.report()
        notes.insert(0, "The table had no new labels, so this page covers all earlier runs.")
    title = (
        f"{table.schema.target.name} by {' and '.join(table.schema.task_columns)}, in {source.name}"
    )
    reports.write_html(report, path, title=title, notes=notes)


def _print(outcome: _Outcome, *, json: bool) -> None:
    if not outcome.complete:
        common.console(stderr=True).print(
            f"Interrupted. The {len(outcome.report.visits):,} finished tasks are saved: "
            "run the same command again to go on.",
            soft_wrap=True,
        )
        raise typer.Exit(INTERRUPTED)
    if outcome.skipped:
        common.console(stderr=json).print(
            f"Skipped {counted(outcome.skipped, 'row')} that an earlier run taught.\n"
        )
    if json:
        common.print_json({**reports.as_json(outcome.report), "skipped": outcome.skipped})
    else:
        print_report(outcome.report, common.console())


def _predicts_labels(report: Report) -> bool:
    return loss_named(report.loss_name).predicts_labels
