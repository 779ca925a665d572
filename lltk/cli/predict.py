"""`lltk predict`."""

from pathlib import Path
from typing import Annotated

import typer

from lltk.cli import common
from lltk.cli.terminal import print_csv
from lltk.engine import Engine
from lltk.workflows.resuming import check_outputs


def predict(
    state: Annotated[Path, typer.Argument(metavar="STATE", help="A state file from --state.")],
    table: common.TableArgument,
    predictions: common.PredictionsOption = None,
    interval: common.IntervalOption = None,
    keep: common.KeepOption = None,
    encoding: common.EncodingOption = None,
    skip_missing_task: common.SkipMissingTaskOption = False,
    jobs: common.JobsOption = 1,
    scheduler: common.SchedulerOption = None,
    trust: common.TrustOption = False,
) -> None:
    """Predict a table's rows with a saved engine, which learns nothing from them."""
    from lltk.engine.tables import predict_table
    from lltk.tables.writing import write_table

    check_outputs([state, table], table=predictions)
    engine = Engine.load(state, trust=trust)
    with common.working(jobs, scheduler):
        lines = predict_table(
            engine,
            table,
            interval=interval,
            keep=keep or (),
            encoding=encoding,
            skip_missing_task=skip_missing_task,
        )
        if predictions:
            write_table(predictions, lines)
    if not predictions:
        print_csv(lines)
