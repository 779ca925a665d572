"""`lltk predict`."""

from pathlib import Path
from typing import Annotated

import typer

from lltk.cli import common
from lltk.cli.columns import print_notices
from lltk.cli.resuming import check_outputs
from lltk.core.errors import LltkError
from lltk.core.losses import loss_named
from lltk.engine import Engine
from lltk.reports.terminal import printable


def predict(
    state: Annotated[Path, typer.Argument(metavar="STATE", help="A state file from --state.")],
    table: common.TableArgument,
    predictions: common.PredictionsOption = None,
    encoding: common.EncodingOption = None,
    skip_missing_task: common.SkipMissingTaskOption = False,
) -> None:
    """Predict a table's rows with a saved engine, which learns nothing from them."""
    from lltk.tables import read_tasks
    from lltk.tables.predictions import Predictions
    from lltk.tables.table import with_known_names
    from lltk.workflows.labelling.answers import Spelling

    check_outputs([state, table], predictions)
    engine = Engine.load(state)
    if engine.schema is None or engine.schema.task is None:
        raise LltkError(f"{state} has learned from no table, so it knows no task column.")
    tasks = read_tasks(
        table,
        like=engine.schema,
        drop=engine.schema.target.name,
        encoding=encoding,
        skip_missing_task=skip_missing_task,
    )
    tasks = with_known_names(tasks, engine._known())
    print_notices(tasks)

    collected, refusals = Predictions(tasks), []
    for task in tasks:
        try:
            collected.add(task, engine.predict(task), learned=False)
        except LltkError as refusal:
            if engine.choices["meta"].learns:
                raise
            refusals.append(refusal)  # a vote serves its certified tasks, and no others
    if len(refusals) == len(tasks):
        raise refusals[0]
    desk = engine._attachments.get(
        "requests"
    )  # of `lltk certify`, where answers may name the classes
    words = [Spelling(desk.spelling).of(label) for label in (-1.0, 1.0)] if desk else []
    labels = loss_named(engine.choices["loss"]).predicts_labels
    collected.write(predictions, labels=labels, words=words)

    screen = common.console(stderr=True)
    for reason in refusals:
        screen.print(f"Note: {printable(str(reason))}", soft_wrap=True)
    unknown = len(set(tasks.names) - set(engine.tasks))
    if unknown and not refusals:
        screen.print(f"Note: {unknown:,} of {len(tasks):,} tasks are new, and predicted zero-shot.")
