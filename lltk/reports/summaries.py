"""A report as plain data: what `--json` prints, and what the terminal and the page both show."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

import attrs

from lltk.core.records import BASELINES, Guarantee, Report, Result
from lltk.reports.forecasts import backtest_as_json
from lltk.reports.intervals import differences
from lltk.reports.text import counted
from lltk.reports.verdicts import verdict

NOT_CERTIFIED = "not certified"
BASELINE_MEANINGS = {
    "alone": "each task learned from nothing",
    "pooled": "one model for all tasks",
    "naive": "each task's latest label",
    "seasonal-naive": "each task's label a season earlier",
}
_TASK_KEYS = ("name", "rows", "loss", "baselines")


def as_json(report: Report) -> dict[str, Any]:
    """The object that `lltk run --json` prints. A figure that does not exist is None.

    Examples
    --------
    >>> from lltk import Engine, Task
    >>> content = as_json(Engine("alone").run([Task("a", [[1.0], [2.0]], [1.0, 2.0])]))
    >>> content["tasks"][0]["rows"], content["baselines"]
    (2, {'alone': None, 'pooled': None})
    """
    content = {key: getattr(report, key) for key in ("meta", "learner", "loss_name", "loss")} | {
        "baselines": dict.fromkeys(BASELINES) | report.baselines,
        "coverage": (own := report.coverage) and attrs.asdict(own) | {"share": own.share},
        "verdict": verdict(report),
        **({"time": backtest_as_json(report.backtest)} if report.backtest else {}),
        "tasks": [{key: getattr(task, key) for key in _TASK_KEYS} for task in report.tasks],
        "bounds": bounds_as_json(report),
    }
    return dict(plain(content))


def bounds_as_json(report: Report) -> list[dict[str, Any]]:
    """The fields of each bound's guarantee, and whether it applies."""
    return [{"name": b.name, "applies": b.applies} | attrs.asdict(b) for b in report.bounds]


def plain(value: Any) -> Any:
    """The value in JSON's own types, with None for a number that is not finite."""
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else None
    if isinstance(value, Mapping):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return plain(attrs.asdict(value) if attrs.has(type(value)) else value.tolist())


def extent(report: Report) -> str:
    """How much the run covered, as in `65 tasks, 4,059 rows`."""
    tasks = len({visit.name for visit in report.visits})
    return f"{counted(tasks, 'task')}, {counted(sum(v.rows for v in report.visits), 'row')}"


def reasons(bounds: Iterable[Guarantee]) -> dict[str, list[str]]:
    """The names of the bounds that do not apply, by their reason."""
    grouped: dict[str, list[str]] = {}
    for bound in bounds:
        if not bound.applies:
            grouped.setdefault(bound.reason or "It gave no reason.", []).append(bound.name)
    return grouped


def task_gains(report: Report) -> list[tuple[Result, float]]:
    """Each scored task with its gain over `alone`, from the greatest to the least."""
    tasks = report.tasks
    gains = differences([t.loss for t in tasks], [t.baselines.get("alone") for t in tasks])
    known = [pair for pair in zip(tasks, gains.tolist(), strict=True) if math.isfinite(pair[1])]
    return sorted(known, key=lambda pair: -pair[1])


def route_of(task: Result) -> str:
    """How a task was certified, or that it was not."""
    certificate = task.certificate
    return certificate.route or "certified" if certificate and task.certified else NOT_CERTIFIED
