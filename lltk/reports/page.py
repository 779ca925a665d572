"""A report as one web page, which needs no other file and runs no script."""

import os
import warnings
from base64 import b64encode
from collections.abc import Callable, Iterable
from functools import cache, partial
from importlib.resources import files
from io import BytesIO
from pathlib import Path
from typing import Any

import jinja2
import matplotlib.style
import numpy as np
import polars as pl
from markupsafe import Markup
from matplotlib.figure import Figure

from lltk.core.atomic import replacing
from lltk.core.errors import LltkError
from lltk.core.periods import Panel
from lltk.core.results import Report
from lltk.engine import Engine
from lltk.reports import summaries, text
from lltk.reports.accuracy import Classes, Numbers, Tile, compared
from lltk.reports.certificates import certification
from lltk.reports.columns import columns_of
from lltk.reports.effects import CURVES, SUMMARY, UNDETERMINED, scale_of
from lltk.reports.findings import findings
from lltk.reports.forecasts import (
    ONE_STEP,
    by_distance,
    coming_periods,
    coming_series,
    headline,
    shown_baselines,
    timing,
)
from lltk.reports.measures import Measure
from lltk.reports.plots import drawn
from lltk.reports.verdicts import RIVALS, verdict_on
from lltk.tables import Table

Plot = Callable[[float], Figure]

_WIDTHS = {"wide": 8.0, "narrow": 4.0}  # inches; a phone gets plots that were laid out for it
_LIMITS = {"harmed": 10, "tasks": 1000}  # rows of the page's lists
_DIGITS = 3  # as many as an estimate deserves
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
        The engine that made the report. With it, the page shows what matters and ranks the tasks.
    table, predictions
        The table that was learned, and the predictions that `learn_new_rows` gave for it. With
        both, the page shows actual against predicted.
    """
    if (table is None) != (predictions is None):
        raise LltkError("Give both the table and its predictions, or neither.")
    columns, measure, accuracy = columns_of(report), Measure(report.loss_name), None
    verdict = verdict_on(report, columns)
    if table is not None and predictions is not None and report.loss is not None:
        accuracy = compared(report.loss_name, table, predictions, columns)
    found = findings(engine) if engine and engine.tasks and engine.choices["meta"].learns else []
    plots: dict[str, Plot] = {"accuracy": accuracy.plot} if accuracy else {}
    if len(found) == 1 and len(found[0].ranking) > len(found[0].tasks):
        plots["ranking"] = found[0].plot
    plots |= {f"curves {own.level}": own.plot_curves for own in found if own.curves}
    ranked, gains = summaries.task_gains(columns, verdict.rival, measure)
    harmed, first = ranked[gains < 0][::-1], np.arange(len(columns.names))[: _LIMITS["tasks"]]
    page = _template().render(
        accuracy=accuracy,
        distances=by_distance(report),
        coming=_coming(report),
        timing=timing(report.backtest) if report.backtest else "",
        tiles=_tiles(report, accuracy),
        findings=found,
        curves=CURVES,
        summary=SUMMARY,
        undetermined=UNDETERMINED,
        scale=scale_of(engine) if engine and found else "",
        report=report,
        title=title,
        notes=list(notes),
        count=len(columns.names),
        tasks=summaries.task_rows(columns, first),
        extent=summaries.extent(columns),
        verdict=verdict,
        rival=RIVALS.get(verdict.rival, verdict.rival),
        measure=measure,
        baselines=shown_baselines(report),
        certificates=certification(report, _LIMITS["tasks"]) if columns.certifies else None,
        meanings=summaries.BASELINE_MEANINGS,
        harmed_count=len(harmed),
        harmed=summaries.task_rows(columns, harmed[: _LIMITS["harmed"]]),
        pictures=_pictures(partial(drawn, report, columns, verdict.rival), plots),
        limits=_LIMITS,
    )
    with replacing(Path(path)) as file:
        file.write(page.encode())


@cache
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
        "rounded": partial(text.number, digits=_DIGITS),
        "capitalised": text.capitalised,
        "signed": _signed,
        "counted": text.counted,
        "shortened": text.shortened,
        "whole": "{:,.0f}".format,
    }
    folder = files(__package__)
    style = Markup((folder / "page.css").read_text("utf-8"))
    return environment.from_string((folder / "page.html").read_text("utf-8"), {"style": style})


def _signed(value: float) -> str:
    return "+" * (value > 0) + text.number(value, _DIGITS).replace("-", "\N{MINUS SIGN}")


def _tiles(report: Report, accuracy: Numbers | Classes | None) -> list[Tile]:
    """The headline figures: the verdict's measure, and how often the ranges held."""
    measure = Measure(report.loss_name)
    remark = "each task counts the same; lower is better"
    tiles = [(text.capitalised(measure.name), measure.written(report.loss), remark)]
    tiles += accuracy.tiles() if accuracy else []
    if coverage := report.coverage:
        remark = f"of {text.counted(coverage.rows, 'actual value')}"
        tiles.append(
            (f"{100 * coverage.level:g}% ranges held", text.percent(coverage.share), remark)
        )
    return tiles


def _coming(report: Report) -> dict[str, Any] | None:
    """What the page says of the coming periods."""
    if not (report.backtest and (outlook := report.backtest.outlook)):
        return None
    clock = report.backtest.clock
    return {
        "headline": headline(outlook, clock),
        "rest": ONE_STEP,
        "periods": coming_periods(outlook, clock),
        "series": coming_series(outlook, clock),
    }


def _pictures(
    usual: Callable[[float], dict[str, Figure]], plots: dict[str, Plot]
) -> dict[str, dict[str, str]]:
    """Each plot in each width, as a data URL."""
    pictures: dict[str, dict[str, str]] = {}
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        for size, width in _WIDTHS.items():
            figures = usual(width) | {name: plot(width) for name, plot in plots.items()}
            for name, figure in figures.items():
                pictures.setdefault(name, {})[size] = _data_url(figure)
    return pictures


def _data_url(figure: Figure) -> str:
    picture = BytesIO()
    figure.savefig(picture, format="svg", metadata={"Date": None, "Creator": None})
    return f"data:image/svg+xml;base64,{b64encode(picture.getvalue()).decode()}"
