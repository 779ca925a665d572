"""A run that certified tasks, in words and as JSON."""

from collections import Counter
from collections.abc import Sized
from typing import Any

import attrs
from rich.console import Console

from lltk.core.records import Certificate, Result
from lltk.core.results import Report
from lltk.reports.summaries import bounds_as_json, plain
from lltk.reports.terminal import print_bounds, print_heading, print_paragraph, print_section
from lltk.reports.text import Section, counted, listed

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


@attrs.frozen(kw_only=True)
class Certification:
    """What the terminal, `print` and the page all say of a run that certified tasks.

    Attributes
    ----------
    headline, complete
        How many tasks were certified and how, and whether all were.
    notes, warnings
        Sentences on what the certificates rest on and are about, and on how they might mislead.
    tasks
        A row for each task.
    lists
        By their titles, the claims and the reasons for having none, each after its tasks' names.
    caveat
        What would void the claims, if there are any.
    """

    headline: str
    complete: bool
    notes: list[str]
    warnings: list[str]
    tasks: Section
    lists: dict[str, list[str]]
    caveat: str


def certification(report: Report, limit: int | None = None) -> Certification:
    """A report's certificates in words. The table and each list stop after `limit` lines."""
    tasks = list(report.tasks)
    certified = [task for task in tasks if task.certified]
    headline = (
        f"Certified {len(certified):,} of {counted(len(tasks), 'task')} "
        f"with {counted(report.labels, 'label')}"
    )
    routes = Counter(_certificate(task).route for task in certified)
    if routes and all(map(_is_pooled, certified)):
        headline += ": one claim, pooled over them. It proves nothing of any one alone"
    elif routes:
        headline += ": " + ", ".join(f"{count:,} by a {route}" for route, count in routes.items())
    scopes = dict.fromkeys(filter(None, (_certificate(task).scope for task in certified)))
    notes = [f"The certificates are about {scope}." for scope in scopes]
    if count := _by_oracle(report):
        given = counted(count, "label")
        notes.append(f"An oracle gave {given}, and the claims take its answers as true.")
    stopped = [task for task in tasks if not task.certified and not _waits(task)]
    lists = {
        "What is claimed": _grouped(certified, "claim"),
        "Not certified": _grouped(stopped, "reason"),
    }
    return Certification(
        headline=f"{headline}.",
        complete=len(certified) == len(tasks),
        notes=notes,
        warnings=[f"Warning for {line}" for line in _grouped(tasks, "warning")],
        tasks=_table(tasks, limit),
        lists={title: own[:limit] + _more(own, limit) for title, own in lists.items() if own},
        caveat=_RESTARTS * bool(certified),
    )


def print_certificates(
    report: Report, console: Console, *, limit: int | None = None, note: str = ""
) -> None:
    """Print the totals with any `note`, and then how each of up to `limit` tasks ended."""
    found = certification(report, limit)
    print_paragraph(
        console, found.headline, style=f"bold {'green' if found.complete else 'yellow'}"
    )
    for sentence in filter(None, [note, *found.notes]):
        print_paragraph(console, sentence)
    for warning in found.warnings:
        print_paragraph(console, warning, style="yellow")
    if limit == 0:
        return
    print_section(console, found.tasks)
    for title, lines in found.lists.items():
        print_heading(console, title)
        for line in lines:
            print_paragraph(console, line, indent=2, hang=2)
    print_bounds([bound for bound in report.bounds if bound.applies], console)
    if found.caveat:
        console.print()
        print_paragraph(console, found.caveat)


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


def _table(tasks: list[Result], limit: int | None) -> Section:
    estimated = _ESTIMATED if any("recall" in task.facts for task in tasks) else ()
    rows = [["task", "rows", "labels", "outcome", *estimated]]
    for task in tasks[:limit]:
        estimates = [_estimate(task.facts.get(name)) for name in estimated]
        rows.append([task.name, f"{task.rows:,}", f"{task.labels:,}", _outcome(task), *estimates])
    remarks = _more(tasks, limit) + [_ESTIMATES] * bool(estimated)
    return Section(title="Each task", rows=rows, remarks=remarks, words=1 + len(estimated))


def _more(lines: Sized, limit: int | None) -> list[str]:
    return [f"… {len(lines) - limit:,} more"] if limit and len(lines) > limit else []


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


def _grouped(tasks: list[Result], field: str) -> list[str]:
    """Each sentence in this field of the certificates once, after the tasks that it is about."""
    grouped: dict[str, list[str]] = {}
    for task in tasks:
        if sentence := getattr(_certificate(task), field):
            grouped.setdefault(sentence, []).append(task.name)
    return [f"{listed(names, _NAMES_SHOWN)}: {sentence}" for sentence, names in grouped.items()]
