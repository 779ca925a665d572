"""`lltk forecast`."""

from pathlib import Path
from typing import Annotated

import typer

from lltk.cli import common
from lltk.cli.terminal import print_csv
from lltk.core.results import USUAL_LEVEL
from lltk.engine import Engine
from lltk.workflows.resuming import check_outputs

HorizonOption = Annotated[
    int | None,
    typer.Option("--horizon", metavar="N", help="Show N coming periods, and their backtest."),
]


def forecast(
    state: Annotated[Path, typer.Argument(metavar="STATE", help="A state file from --state.")],
    horizon: Annotated[
        int, typer.Option("--horizon", metavar="N", help="How many periods to forecast.")
    ],
    table: Annotated[
        Path | None, typer.Argument(metavar="[TABLE]", help="What is known of the future features.")
    ] = None,
    interval: Annotated[
        float,
        typer.Option("--interval", metavar="LEVEL", help="The share of labels that ranges hold."),
    ] = USUAL_LEVEL,
    total_by: Annotated[
        str | None,
        typer.Option(
            "--total-by", metavar="COL|all", help="Write totals by a task column, or of all tasks."
        ),
    ] = None,
    predictions: common.PredictionsOption = None,
    jobs: common.JobsOption = 1,
    scheduler: common.SchedulerOption = None,
    trust: common.TrustOption = False,
) -> None:
    """Forecast the coming periods with a saved engine that has a time column."""
    from lltk.tables.parts import Parts
    from lltk.tables.writing import write_table

    check_outputs([state, *filter(None, [table])], predictions)
    engine = Engine.load(state, trust=trust)
    frame = engine.forecast(horizon, table, interval, total_by, jobs=jobs, scheduler=scheduler)
    if predictions:
        write_table(predictions, Parts.of(frame))
    else:
        print_csv(frame.to_dict())
