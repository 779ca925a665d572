"""A report as plain data: what `--json` prints, and what the terminal and the page both show."""

import math
from collections.abc import Mapping
from typing import Any

import attrs
import numpy as np

from lltk.core.arrays import Array
from lltk.core.records import BASELINES
from lltk.core.results import Report
from lltk.reports.columns import Columns, Counts, columns_of
from lltk.reports.flags import for_reader
from lltk.reports.forecasts import backtest_as_json
from lltk.reports.intervals import differences
from lltk.reports.measures import Measure
from lltk.reports.text import counted
from lltk.reports.verdicts import verdict_on

BASELINE_MEANINGS = {
    "alone": "each task learned from nothing",
    "pooled": "one model for all tasks",
    "naive": "each task's latest label",
    "seasonal-naive": "each task's label a season earlier",
}


def as_json(report: Report) -> dict[str, Any]:
    """The object that `lltk run --json` prints. A figure that does not exist is None.

    Examples
    --------
    >>> from lltk import Engine, Task
    >>> content = as_json(Engine("alone").run([Task("a", [[1.0], [2.0]], [1.0, 2.0])]))
    >>> content["tasks"][0]["rows"], content["baselines"]
    (2, {'alone': None, 'pooled': None})
    """
    columns = columns_of(report)
    content = {key: getattr(report, key) for key in ("meta", "learner", "loss_name", "loss")} | {
        "baselines": dict.fromkeys(BASELINES) | report.baselines,
        "coverage": (own := report.coverage) and attrs.asdict(own) | {"share": own.share},
        "verdict": verdict_on(report, columns),
        **({"time": backtest_as_json(report.backtest)} if report.backtest else {}),
        "bounds": bounds_as_json(report),
    }
    return {**plain(content), "tasks": task_rows(columns, np.arange(len(columns.names)))}


def task_rows(columns: Columns, tasks: Counts) -> list[dict[str, Any]]:
    """The `name`, `rows`, `scored`, `loss` and `baselines` of the tasks at these indices."""
    losses = np.column_stack([columns.loss, *columns.baselines.values()])[tasks]
    cells = np.where(np.isfinite(losses), losses.astype(object), np.array(None)).tolist()
    counts = tasks.tolist(), columns.rows[tasks].tolist(), columns.scored[tasks].tolist()
    return [
        {
            "name": columns.names[task],
            "rows": rows,
            "scored": scored,
            "loss": loss,
            "baselines": dict(zip(columns.baselines, others, strict=True)),
        }
        for task, rows, scored, (loss, *others) in zip(*counts, cells, strict=True)
    ]


def bounds_as_json(report: Report) -> list[dict[str, Any]]:
    """The fields of each bound's guarantee, and whether it applies."""
    return [{"name": b.name, "applies": b.applies} | attrs.asdict(b) for b in report.bounds]


def plain(value: Any) -> Any:
    """The value in JSON's own types, with None for a number that is not finite."""
    if value is None or isinstance(value, int):
        return value
    if isinstance(value, str):
        return for_reader(value)
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else None
    if isinstance(value, Mapping):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return plain(attrs.asdict(value) if attrs.has(type(value)) else value.tolist())


def extent(columns: Columns) -> str:
    """What the losses are about, as in `65 tasks, 4,058 of 4,059 rows scored`."""
    rows = f"{columns.scored.sum():,} of {counted(int(columns.rows.sum()), 'row')} scored"
    return f"{counted(len(columns.names), 'task')}, {rows}"


def task_gains(columns: Columns, rival: str, measure: Measure) -> tuple[Counts, Array]:
    """The indices of the scored tasks and their gains over `rival`, from the greatest gain down."""
    other = columns.baselines.get(rival, columns.loss * np.nan)
    gains = differences(measure.values(columns.loss), measure.values(other))
    tasks = np.argsort(-gains, kind="stable")
    tasks = tasks[np.isfinite(gains[tasks])]
    return tasks, gains[tasks]
