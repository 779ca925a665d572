"""A run that certified tasks, in the terminal and as JSON."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from rich.console import Console

from lltk.core.records import Certificate, Result
from lltk.core.results import Report
from lltk.reports.summaries import bounds_as_json, plain
from lltk.reports.terminal import print_bounds, print_columns, print_paragraph
from lltk.reports.text import counted

_RESTARTS = "Starting afresh with a new state until a task passes voids the claim."
_ESTIMATED = ("recall", "precision")
_ESTIMATES = (
    "Each question's recall and precision are estimates with 95% intervals. They are not proved."
)
_POOLED = "pooled"  # how the route of a claim begins that the questions share
_NAMES_SHOWN = 8


def certificates_as_json(report: Report) -> dict[str, Any]:
    """The figures that `lltk certify --json` prints."""
    content = {key: getattr(report, key) for key in ("meta", "learner", "labels")}
    tasks = [
        {"name": task.name, "rows": task.rows, "labels": task.labels}
        | plain(_certificate(task))
        | _extras(task)
        for task in report.tasks
    ]
    content |= {"bases": _bases(report), "tasks": tasks, "bounds": bounds_as_json(report)}
    content["labels_by_oracle"] = _by_oracle(report)
    if any("forecast" in task.facts for task in report.tasks):
        content["forecast"] = _forecast(report)
    return dict(plain(content))


def print_certificates(
    report: Report, console: Console, *, each: bool = True, note: str = ""
) -> None:
    """Print the totals with any `note` and, for `each` task, how it ended and what is claimed."""
    tasks = report.tasks
    certified = [task for task in tasks if task.certified]
    routes = Counter(_certificate(task).route for task in certified)
    headline = (
        f"Certified {len(certified):,} of {counted(len(tasks), 'task')} "
        f"with {counted(report.labels, 'label')}"
    )
    if routes and all(map(_is_pooled, certified)):
        headline += ": one claim, pooled over them. It proves nothing of any one alone"
    elif routes:
        headline += ": " + ", ".join(f"{count:,} by a {route}" for route, count in routes.items())
    style = "bold green" if len(certified) == len(tasks) else "bold yellow"
    print_paragraph(console, f"{headline}.", style=style)
    if note:
        print_paragraph(console, note)
    for scope in dict.fromkeys(filter(None, (_certificate(task).scope for task in certified))):
        print_paragraph(console, f"The certificates are about {scope}.")
    for warning in certificate_warnings(report):
        print_paragraph(console, warning, style="yellow")
    if not each:
        return
    console.print()
    rows: list[tuple[str, ...]] = [
        (task.name, f"{task.rows:,}", f"{task.labels:,}", _outcome(task)) for task in tasks
    ]
    rows = [("task", "rows", "labels", "outcome"), *rows]
    if estimated := any("recall" in task.facts for task in tasks):
        cells = [[_estimate(task.facts.get(name)) for name in _ESTIMATED] for task in tasks]
        rows = [(*row, *own) for row, own in zip(rows, [_ESTIMATED, *cells], strict=True)]
    print_columns(console, rows, "<>><" + "<<" * estimated, header=True)
    if estimated:
        console.print()
        print_paragraph(console, _ESTIMATES)
    _print_grouped(console, "What is claimed", [(t, _certificate(t).claim) for t in certified])
    stopped = [task for task in tasks if not task.certified and not _waits(task)]
    _print_grouped(console, "Not certified", [(t, _certificate(t).reason) for t in stopped])
    if applying := [bound for bound in report.bounds if bound.applies]:
        print_bounds(applying, console)
    if certified:
        console.print()
        print_paragraph(console, _RESTARTS)


def certificate_warnings(report: Report) -> list[str]:
    """Each of the certificates' warnings once, with the tasks that it is about."""
    said = [(task, _certificate(task).warning) for task in report.tasks]
    return [f"Warning for {line}" for line in _grouped([pair for pair in said if pair[1]])]


def effort(report: Report, rows_read: int, rows_shown: int) -> str:
    """For questions about one pool: the rows read beside the answers, and what is still to come."""
    rows, waits = report.tasks[0].rows, any(map(_waits, report.tasks))
    text = f"{counted(report.labels, 'answer')} came from reading {rows_read:,} of {rows:,} rows."
    if rows_shown > rows_read and not waits:
        text += f" Those were shown {rows_shown:,} times."
    if (forecast := _forecast(report)) is None:
        text += " It is too early to tell how many more will be needed."
    elif forecast:
        text += f" Roughly {float(f'{forecast:.2g}'):,.0f} more answers will be needed."
    if not waits and not all(task.certified for task in report.tasks):
        text += " What is not certified has the model's best answers, marked as uncertified."
    return text


def sources(report: Report) -> list[str]:
    """If a function gave labels, the sentence that says so."""
    if not (count := _by_oracle(report)):
        return []
    return [f"An oracle gave {counted(count, 'label')}, and the claims take its answers as true."]


def _certificate(task: Result) -> Certificate:
    return task.certificate or Certificate(certified=False)


def _bases(report: Report) -> int:
    return max((visit.facts.get("bases", 0) for visit in report.visits), default=0)


def _outcome(task: Result) -> str:
    if task.certified:
        found = f", with {task.facts['yes']:,} yes" if "yes" in task.facts else ""
        if _is_pooled(task):
            return f"in the pooled claim{found}"
        return f"certified by a {_certificate(task).route}{found}"
    if covered := task.facts.get("covered"):
        return (
            f"certified on {covered:,} rows, and {'waiting' if _waits(task) else 'not'} on the rest"
        )
    if _waits(task) and task.facts.get("forecast"):
        return f"waiting for labels, about {task.facts['forecast']:,} more"
    return "waiting for labels" if _waits(task) else "not certified"


def _is_pooled(task: Result) -> bool:
    return (_certificate(task).route or "").startswith(_POOLED)


def _extras(task: Result) -> dict[str, Any]:
    """What a question adds to the JSON."""
    if "forecast" not in task.facts:
        return {}
    found = {name: task.facts.get(name) for name in ("yes", "forecast", "covered", *_ESTIMATED)}
    found["pooled"] = _is_pooled(task)
    return found | {name: task.facts[name]._asdict() for name in _ESTIMATED if found[name]}


def _estimate(estimate: tuple[float, float, float] | None) -> str:
    return "{:.2f} ({:.2f} to {:.2f})".format(*estimate) if estimate else ""


def _forecast(report: Report) -> int | None:
    """About how many more labels are needed, or None if that cannot be told yet."""
    forecasts = [task.facts["forecast"] for task in report.tasks if _waits(task)]
    return None if None in forecasts else sum(forecasts)


def _by_oracle(report: Report) -> int:
    return sum(task.facts.get("by_oracle", 0) for task in report.tasks)


def _waits(task: Result) -> bool:
    return bool(task.facts.get("waiting") or task.facts.get("queued"))


def _print_grouped(console: Console, title: str, said: list[tuple[Result, str | None]]) -> None:
    if said:
        console.print()
        print_paragraph(console, title, style="bold")
    for line in _grouped(said):
        print_paragraph(console, line, indent=2, hang=2)


def _grouped(said: list[tuple[Result, str | None]]) -> Iterator[str]:
    """Each sentence once, after the tasks that it is about."""
    grouped: dict[str, list[str]] = {}
    for task, sentence in said:
        grouped.setdefault(sentence or "", []).append(task.name)
    for sentence, names in grouped.items():
        more = f" and {len(names) - _NAMES_SHOWN:,} more" if len(names) > _NAMES_SHOWN else ""
        separator = "; " if any("," in name for name in names) else ", "
        yield f"{separator.join(names[:_NAMES_SHOWN])}{more}: {sentence}"
