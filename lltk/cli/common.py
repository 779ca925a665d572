"""What the commands share: their usual arguments, and how they print."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer
from rich.console import Console

from lltk import workers
from lltk.core.errors import LltkError

TableArgument = Annotated[
    Path,
    typer.Argument(
        metavar="TABLE",
        help="A CSV, TSV, JSON, Parquet or xlsx file, or a folder or pattern of Parquet files.",
    ),
]
TaskOption = Annotated[
    list[str],
    typer.Option(
        "--task",
        metavar="COL",
        help="The column that names each row's task. Repeat it for a key of several columns.",
    ),
]
SkipMissingTaskOption = Annotated[
    bool, typer.Option("--skip-missing-task", help="Leave out the rows that have no task.")
]
TargetOption = Annotated[
    str, typer.Option("--target", metavar="COL", help="The column to predict.")
]
WeightOption = Annotated[
    str | None, typer.Option("--weight", metavar="COL", help="Count each row this many times.")
]
ExposureOption = Annotated[
    str | None,
    typer.Option(
        "--exposure", metavar="COL", help="What multiplies each count's mean, such as hours."
    ),
]
DropOption = Annotated[
    list[str] | None, typer.Option("--drop", metavar="COL", help="Leave a column out. Repeatable.")
]
KindOption = Annotated[
    list[str] | None,
    typer.Option(
        "--kind",
        metavar="COL=KIND",
        help="Read a column as number, category, date or text. Repeatable.",
    ),
]
EncodingOption = Annotated[
    str | None,
    typer.Option(
        "--encoding",
        metavar="NAME",
        help="The encoding of text that is not Unicode, such as cp1251.",
    ),
]
LearnerOption = Annotated[
    str | None, typer.Option("--learner", metavar="L", help="The within-task learner.")
]
GroundOption = Annotated[
    str | None, typer.Option("--ground", metavar="G", help="The ground class.")
]
LossOption = Annotated[
    str | None,
    typer.Option(
        "--loss",
        metavar="L",
        help="square, absolute, poisson, logistic, hinge, zero-one or multinomial.",
    ),
]
SeedOption = Annotated[
    int | None, typer.Option("--seed", metavar="N", min=0, help="The random seed. Default: 0.")
]
StateOption = Annotated[
    Path | None,
    typer.Option("--state", metavar="FILE", help="Resume from this file if it exists; save to it."),
]
TrustOption = Annotated[
    bool, typer.Option("--trust", help="Open a state file's pickled models, which could run code.")
]
PredictionsOption = Annotated[
    Path | None,
    typer.Option("--predictions", metavar="FILE", help="Write predictions as CSV or .parquet."),
]
SeriesTaskOption = Annotated[
    list[str] | None,
    typer.Option(
        "--task",
        metavar="COL",
        help="The column that names each row's task. Repeat it for a key of several columns. "
        "With --time and no --task, the table is one series.",
    ),
]
SeriesTargetOption = Annotated[
    str | None,
    typer.Option(
        "--target",
        metavar="COL",
        help="The column to predict. A table with a column for each series or period needs none.",
    ),
]
TimeOption = Annotated[
    list[str] | None,
    typer.Option(
        "--time",
        metavar="COL",
        help="Forecast each row from earlier times in this column. Repeat it for a time in several "
        "columns, such as a year and a week.",
    ),
]
DateFormatOption = Annotated[
    str | None,
    typer.Option("--date-format", metavar="FORMAT", help="How times are written, as in %d/%m/%Y."),
]
ZoneOption = Annotated[
    str | None,
    typer.Option(
        "--zone", metavar="NAME", help="The local time zone, such as Europe/Paris, of times in UTC."
    ),
]
SumByOption = Annotated[
    str | None,
    typer.Option(
        "--sum-by",
        metavar="UNIT",
        help="Add up each task's rows by hour, day, week, month, quarter or year.",
    ),
]
SeasonOption = Annotated[
    list[float] | None,
    typer.Option(
        "--season",
        metavar="N",
        help="A season of N periods, or 1 for none. Repeatable. Default: inferred from dates.",
    ),
]
IntervalOption = Annotated[
    float | None,
    typer.Option(
        "--interval", metavar="LEVEL", help="Add ranges that hold this share of labels, as in 0.8."
    ),
]
KeepOption = Annotated[
    list[str] | None,
    typer.Option("--keep", metavar="COL", help="Copy a column to the predictions. Repeatable."),
]
ReportOption = Annotated[
    Path | None, typer.Option("--report", metavar="FILE.html", help="Write a one-page report.")
]
JobsOption = Annotated[
    int, typer.Option("--jobs", metavar="N", min=1, help="How many local processes to use.")
]
SchedulerOption = Annotated[
    str | None,
    typer.Option("--scheduler", metavar="ADDRESS", help="Use this Dask scheduler's workers."),
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print one JSON object instead.")]


@contextmanager
def working(jobs: int, scheduler: str | None) -> Iterator[None]:
    """Use these workers, and show the progress through the parts of a large table."""
    from lltk.cli.terminal import tracked
    from lltk.tables.parts import progress

    token = progress.set(partial(tracked, noun="parts"))
    try:
        with workers.using(jobs, scheduler):
            yield
    finally:
        progress.reset(token)


def parse_kinds(options: list[str] | None) -> dict[str, str]:
    """The `kinds=` of `read_tasks`, from each `--kind COL=KIND`."""
    kinds: dict[str, str] = {}
    for option in options or ():
        name, _, kind = (part.strip() for part in option.rpartition("="))
        if not name:
            raise LltkError(f"--kind takes a column and its kind, as in zip=category: {option!r}.")
        if kinds.setdefault(name, kind) != kind:
            raise LltkError(f"--kind makes {name!r} both a {kinds[name]} and a {kind}.")
    return kinds


def console(*, stderr: bool = False) -> Console:
    """A console that prints users' text as it is: no markup, emoji codes or highlighting."""
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)


def tell(text: str) -> None:
    """Print a message on standard error."""
    console(stderr=True).print(text, soft_wrap=True)


def print_json(content: dict[str, Any]) -> None:
    """Print the one object of a `--json` run."""
    print(json.dumps(content, indent=2, allow_nan=False))
