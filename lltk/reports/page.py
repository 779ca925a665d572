"""A report as one web page, which needs no other file and runs no script."""

import os
import warnings
from base64 import b64encode
from collections import Counter
from collections.abc import Callable, Iterable
from importlib.resources import files
from io import BytesIO
from pathlib import Path
from typing import Any

import jinja2
import matplotlib.style
import polars as pl
from markupsafe import Markup
from matplotlib.figure import Figure

from lltk.core.atomic import replacing
from lltk.core.errors import LltkError
from lltk.core.losses import loss_named
from lltk.core.periods import Panel
from lltk.core.records import Report, Result
from lltk.engine import Engine
from lltk.reports import summaries, text
from lltk.reports.accuracy import Classes, Numbers, Tile, compared
from lltk.reports.certificates import certificate_warnings
from lltk.reports.effects import UNDETERMINED, scale_of
from lltk.reports.findings import findings
from lltk.reports.forecasts import distance_table, timing
from lltk.reports.plots import drawn
from lltk.reports.verdicts import verdict
from lltk.tables import Table

Plot = Callable[[float], Figure]

_WIDTHS = {"wide": 8.0, "narrow": 4.0}  # inches; a phone gets plots that were laid out for it
_LIMITS = {"harmed": 10, "tasks": 1000}  # rows of the page's lists
_FONTS = ["Helvetica Neue", "Arial", "Liberation Sans", "DejaVu Sans"]
# Text stays text in the pictures, so that the reader's browser draws it in any script.
_STYLE = {"svg.fonttype": "none", "svg.hashsalt": "lltk", "font.sans-serif": _FONTS}


def write_html(
    report: Report,
    path: str | os.PathLike[str],
    *,
    title: str = "",
    notes: Iterable[str] = (),
    engine: Engine | None = None,
    table: Table | Panel | None = None,
    predictions: pl.DataFrame | None = None,
) -> None:
    """Write a report as one web page. A failed write leaves the old file as it was.

    Parameters
    ----------
    report
        What `Engine.run` or `Engine.report` returned.
    path
        The file to write.
    title, notes
        A heading that says what was run, and sentences on how the table was read.
    engine
        The engine that made the report. With it, the page shows the effects and ranks the tasks.
    table, predictions
        The table that was learned, and the predictions that `learn_new_rows` gave for it. With
        both, the page shows actual against predicted.
    """
    if (table is None) != (predictions is None):
        raise LltkError("Give both the table and its predictions, or neither.")
    accuracy = None
    if table is not None and predictions is not None and report.loss is not None:
        accuracy = compared(report, table, predictions)
    found = findings(engine) if engine and engine.tasks and engine.choices["meta"].learns else []
    plots: dict[str, Plot] = {"accuracy": accuracy.plot} if accuracy else {}
    if len(found) == 1 and len(found[0].ranking) > len(found[0].tasks):
        plots["ranking"] = found[0].plot
    page = _template().render(
        accuracy=accuracy,
        distances=distance_table(report),
        timing=timing(report.backtest) if report.backtest else "",
        tiles=_tiles(report, accuracy),
        findings=found,
        undetermined=UNDETERMINED,
        scale=scale_of(engine) if engine and found else "",
        report=report,
        title=title,
        notes=list(notes),
        tasks=(tasks := report.tasks),
        extent=summaries.extent(report),
        verdict=verdict(report),
        certificates=_certificates(report, tasks),
        meanings=summaries.BASELINE_MEANINGS,
        harmed=[pair for pair in reversed(summaries.task_gains(report)) if pair[1] < 0],
        reasons=summaries.reasons(report.bounds),
        pictures=_pictures(report, plots),
        limits=_LIMITS,
    )
    with replacing(Path(path)) as file:
        file.write(page.encode())


def _template() -> jinja2.Template:
    """The page's template. Every value in it is made printable, and then escaped."""
    environment = jinja2.Environment(
        autoescape=True,
        finalize=lambda value: value if isinstance(value, Markup) else text.printable(str(value)),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "number": text.number,
        "rounded": _rounded,
        "signed": lambda value: "+" * (value > 0) + _rounded(value).replace("-", "\N{MINUS SIGN}"),
        "counted": text.counted,
        "shortened": text.shortened,
        "route": summaries.route_of,
        "whole": "{:,.0f}".format,
    }
    folder = files(__package__)
    style = Markup((folder / "page.css").read_text("utf-8"))
    return environment.from_string((folder / "page.html").read_text("utf-8"), {"style": style})


def _rounded(value: float | None) -> str:
    """Three significant digits, which is as many as an estimate deserves."""
    if value is None or abs(value) >= 999.5:
        return text.number(value)
    return f"{value:#.3g}".rstrip(".")


def _tiles(report: Report, accuracy: Numbers | Classes | None) -> list[Tile]:
    """The headline figures: how large the errors are, and how often the ranges held."""
    tiles, loss = accuracy.tiles() if accuracy else [], report.loss
    if not tiles and loss is not None:
        if degree := loss_named(report.loss_name).degree:
            kind = "root mean squared" if degree == 2 else "mean absolute"
            remark = f"{kind} error over tasks, in the target's units"
            tiles = [("Typical error", f"±{text.number(loss ** (1 / degree))}", remark)]
        elif report.loss_name == "zero-one":
            tiles = [("Predicted rightly", text.percent(1 - loss), "of a task's rows, on average")]
        else:
            tiles = [("Loss", text.number(loss), f"mean {report.loss_name} loss; lower is better")]
    if coverage := report.coverage:
        remark = f"of {text.counted(coverage.rows, 'actual value')}"
        tiles.append(
            (f"{100 * coverage.level:g}% ranges held", text.percent(coverage.share), remark)
        )
    return tiles


def _certificates(report: Report, tasks: tuple[Result, ...]) -> dict[str, Any] | None:
    """What the page says of a run that certified tasks, or None for any other run."""
    ended = [(task, task.certificate) for task in tasks if task.certificate]
    if not ended:
        return None
    labels: dict[str, list[int]] = {}
    for task, _ in ended:
        labels.setdefault(summaries.route_of(task), []).append(task.labels)
    return {
        "certified": sum(task.certified for task in tasks),
        "labels": labels,
        "claims": Counter(end.claim for _, end in ended if end.certified and end.claim),
        "warnings": certificate_warnings(report),
        "uncertified": [task for task, end in ended if not end.certified],
        "bases": report.visits[-1].facts.get("bases"),
    }


def _pictures(report: Report, plots: dict[str, Plot]) -> dict[str, dict[str, str]]:
    """Each plot in each width, as a data URL."""
    pictures: dict[str, dict[str, str]] = {}
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        for size, width in _WIDTHS.items():
            figures = drawn(report, width) | {name: plot(width) for name, plot in plots.items()}
            for name, figure in figures.items():
                pictures.setdefault(name, {})[size] = _data_url(figure)
    return pictures


def _data_url(figure: Figure) -> str:
    picture = BytesIO()
    figure.savefig(picture, format="svg", metadata={"Date": None, "Creator": None})
    return f"data:image/svg+xml;base64,{b64encode(picture.getvalue()).decode()}"
