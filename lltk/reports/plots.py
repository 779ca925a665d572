"""The plots of a report. Each is None where the run recorded nothing for it."""

from collections.abc import Iterator

import numpy as np
from matplotlib import ticker
from matplotlib.artist import Artist
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from lltk.core.records import Result
from lltk.core.results import Report
from lltk.reports import canvas as c
from lltk.reports.columns import Columns, Counts, columns_of
from lltk.reports.forecast_plots import forecasts, total
from lltk.reports.measures import Measure
from lltk.reports.summaries import task_gains
from lltk.reports.text import number, shortened
from lltk.reports.verdicts import verdict_on

_NOT_CERTIFIED = "not certified"
_BESIDE = "offset points"
_NAMED_TASKS = 20  # up to this many, each task has a name or a marker of its own
_MOST_BARS = 100
_LOG_RANGE = 30  # losses that differ by more than this factor get a logarithmic axis
_LONG_STREAM = 1000  # from here on, the first tasks would vanish on an even axis


def figures(report: Report, *, width: float = 8.0) -> dict[str, Figure]:
    """The plots of the report's page, by name, as matplotlib figures that pyplot does not track.

    Parameters
    ----------
    report
        What `Engine.run` or `Engine.report` returned. A plot with nothing to show is left out.
    width
        The width of each figure, in inches.

    Examples
    --------
    >>> from lltk import Engine, Task
    >>> rows = np.random.default_rng(0).normal(size=(12, 8, 3))
    >>> tasks = [Task(name, X, X.sum(axis=1)) for name, X in enumerate(rows)]
    >>> made = figures(Engine("pooled", baselines=True).run(tasks))
    >>> list(made)
    ['learning_curve', 'gains']
    >>> made["gains"].savefig("gains.png")
    """
    columns = columns_of(report)
    made = drawn(report, columns, verdict_on(report, columns).rival, width)
    return {name: c.supply_glyphs(figure) for name, figure in made.items()}


def drawn(report: Report, columns: Columns, rival: str, width: float) -> dict[str, Figure]:
    """The plots by name, without fallback fonts: on the page, the browser supplies those."""
    measure = Measure(report.loss_name)
    made = {
        "total": total(report, width),
        "forecasts": forecasts(report, width),
        "learning_curve": None if report.backtest else learning_curve(columns, measure, width),
        "gains": gains(columns, rival, measure, width),
        "weights": weights(report, columns.with_facts, width),
        "labels": labels(report, width) if columns.certifies else None,
        "bases": bases(report, width),
        "bounds": bounds(report, width),
    }
    return {name: figure for name, figure in made.items() if figure is not None}


def learning_curve(columns: Columns, measure: Measure, width: float) -> Figure | None:
    """The measure over the tasks so far, of the model and of each baseline."""
    tasks = np.flatnonzero(~np.isnan(columns.loss))
    if not len(tasks):
        return None
    figure, ax = c.plot("tasks so far", measure.name, width)
    long = len(tasks) > _LONG_STREAM
    shown = c.thinned(len(tasks), logarithmic=long)
    curves = {"this run": columns.loss, **columns.baselines}
    styles = zip((c.BLUE, c.FAINT, c.PURPLE), ("-", "--", ":"), (3, 2, 2), strict=True)
    entries: list[tuple[Artist, str]] = []
    for (name, losses), (colour, dashes, layer) in zip(curves.items(), styles, strict=False):
        means = measure.values(np.cumsum(losses[tasks])[shown] / (shown + 1))
        (line,) = ax.plot(shown + 1, means, color=colour, linestyle=dashes, linewidth=2)
        line.set(zorder=layer, marker="o" if len(tasks) <= _NAMED_TASKS else "", markersize=4)
        entries.append((line, name))
    if 0 < _LOG_RANGE * ax.dataLim.ymin < ax.dataLim.ymax:
        ax.set_yscale("log")
        c.plain_numbers(ax.yaxis)
    c.count_along(ax, len(tasks), logarithmic=long)
    c.legend(figure, entries)
    return figure


def gains(columns: Columns, rival: str, measure: Measure, width: float) -> Figure | None:
    """Each task's gain over the `rival`, from the greatest to the least."""
    ranked, values = task_gains(columns, rival, measure)
    if not len(ranked):
        return None
    title = f"{rival} − this run"
    if len(ranked) <= _NAMED_TASKS:
        figure, ax = c.plot(title, "", width, 1.0 + 0.22 * len(ranked))
        ax.barh(range(len(values)), values, color=np.where(values < 0, c.ORANGE, c.BLUE).tolist())
        ax.axvline(0, color=c.GREY, linewidth=1)
        ax.set(yticks=[], ylim=(len(values) - 0.4, -0.6))
        ax.grid(axis="x", color=c.RULE)
        ax.locator_params(axis="x", nbins=int(width))
        for row, task in enumerate(ranked):
            name = shortened(columns.names[task], int(3.5 * width))
            label = ax.annotate(name, (0, row), (-6, 0), ax.get_yaxis_transform(), _BESIDE)
            c.literal(label).set(ha="right", va="center", color=c.INK)
    else:
        figure, ax = c.plot("tasks, from most helped to most harmed", title, width)
        shown = c.thinned(len(values))
        edges = np.append(shown, len(values)) + 0.5
        ax.stairs(np.maximum(values[shown], 0), edges, fill=True, color=c.BLUE)
        ax.stairs(np.minimum(values[shown], 0), edges, fill=True, color=c.ORANGE)
        c.count_along(ax, len(values))
    helped, harmed = f"helped ({np.sum(values > 0):,})", f"harmed ({np.sum(values < 0):,})"
    c.legend(figure, [(Patch(color=c.BLUE), helped), (Patch(color=c.ORANGE), harmed)])
    return figure


def weights(report: Report, with_facts: Counts, width: float) -> Figure | None:
    """The weight of each candidate in each visit. The lightest are merged."""
    visits = report.visits
    long = len(visits) > _LONG_STREAM
    places = np.unique(np.searchsorted(with_facts, c.thinned(len(visits), logarithmic=long)))
    sample = with_facts[places[places < len(with_facts)]].tolist()
    shown = np.array([index for index in sample if _weights_of(visits[index])])
    if not len(shown):
        return None
    bands: dict[str, np.ndarray] = {}
    for column, index in enumerate(shown):
        for name, weight in _weights_of(visits[index]) or ():
            bands.setdefault(str(name), np.zeros(len(shown)))[column] += weight
    names = sorted(bands, key=lambda name: -bands[name].sum())
    names, rest = names[: len(c.PALETTE)], names[len(c.PALETTE) :]
    heights = [bands[name] for name in names]
    if rest:
        heights.append(np.sum([bands[name] for name in rest], axis=0))
        names.append(f"{len(rest):,} more")

    figure, ax = c.plot("visit", "weight", width, 2.6)
    edges = np.append(shown, len(visits)) + (1 if long else 0.5)
    steps = [np.append(height, height[-1]) for height in heights]
    areas = ax.stackplot(edges, steps, colors=[*c.PALETTE, c.GREY], step="post")
    ax.margins(y=0)
    ax.yaxis.set_major_formatter(ticker.PercentFormatter(1))
    c.count_along(ax, len(visits), logarithmic=long)
    c.legend(figure, list(zip(areas, names, strict=True)))
    return figure


def _weights_of(visit: Result) -> Iterator[tuple[str, float]] | None:
    """Each candidate with its share of the predictions, or else with its weight.

    The result is None if the visit's facts of those names hold something else.
    """
    names = visit.facts.get("candidates")
    values = visit.facts.get("shares", visit.facts.get("weights"))
    if not (isinstance(names, tuple | list) and isinstance(values, tuple | list | np.ndarray)):
        return None
    return zip(names, values, strict=False) if names and np.ndim(values) == 1 else None


def bounds(report: Report, width: float) -> Figure | None:
    """Each bound that has a measured value beside that value, on a scale of its own."""
    measured = [(b, np.array([b.value, b.measured], dtype=float)) for b in report.bounds]
    measured = [(bound, values) for bound, values in measured if np.isfinite(values).all()]
    if not measured:
        return None
    figure = c.blank(width, 0.9 * len(measured))
    for row, (bound, values) in enumerate(measured, start=1):
        ax = c.axes(figure, "", "", (len(measured), 1, row))
        ax.barh([0, 1], values, color=[c.GREY, c.BLUE], height=0.7)
        ax.set_yticks([0, 1], ["bound", "measured"])
        for place, value in enumerate(values):
            label = ax.annotate(number(value), (max(value, 0), place), (5, 0), "data", _BESIDE)
            label.set(va="center", color=c.INK)
        low, high = min(values.min(), 0), max(values.max(), 0)
        ax.set(xticks=[], xlim=(low, high + (high - low or 1) * 1.4 / width), ylim=(1.5, -0.5))
        ax.grid(False)
        ax.spines["bottom"].set_visible(False)
        title = shortened(bound.name, int(7 * width)) + " (vacuous)" * bound.vacuous
        c.literal(ax.set_title(title, loc="left", fontsize="medium", color=c.INK))
    return figure


def labels(report: Report, width: float) -> Figure | None:
    """The labels that each task cost, coloured by its route. A long stream shows block means."""
    tasks = list(report.tasks)
    costs = np.array([task.labels for task in tasks])
    if len(set(costs)) < 2:  # as with questions about whole rows
        return None
    ends = [task.certificate if task.certified else None for task in tasks]
    routes = np.array([end.route or "certified" if end else _NOT_CERTIFIED for end in ends])
    edges = np.unique(np.linspace(0, len(tasks), _MOST_BARS + 1).round().astype(int))
    sizes = np.diff(edges)
    figure, ax = c.plot("task", "labels" if sizes.max() == 1 else "mean labels per task", width)
    floor = np.zeros(len(sizes))
    entries: list[tuple[Artist, str]] = []
    for i, route in enumerate(dict.fromkeys(routes.tolist())):
        colour = c.GREY if route == _NOT_CERTIFIED else c.PALETTE[i % len(c.PALETTE)]
        means = np.add.reduceat(costs * (routes == route), edges[:-1]) / sizes
        middles, some = edges[:-1] + (sizes + 1) / 2, means > 0
        ax.bar(middles[some], means[some], 0.85 * sizes[some], floor[some], color=colour)
        floor += means
        entries.append((Patch(color=colour), route))
    ax.set_ylim(0, max(1.05 * floor.max(), 1))
    c.count_along(ax, len(tasks))
    c.legend(figure, entries)
    return figure


def bases(report: Report, width: float) -> Figure | None:
    """The number of base hypotheses after each visit."""
    visits = len(report.visits)
    sample = {i: report.visits[i].facts.get("bases") for i in c.thinned(visits).tolist()}
    counts = {i: count for i, count in sample.items() if isinstance(count, int | np.integer)}
    if not counts:
        return None
    figure, ax = c.plot("visit", "base hypotheses", width, 2.2)
    heights, edges = np.array(list(counts.values())), np.array([*counts, visits]) + 0.5
    ax.stairs(heights, edges, fill=True, color=c.BLUE, alpha=0.12)
    ax.stairs(heights, edges, baseline=None, color=c.BLUE, linewidth=2)
    ax.set_ylim(0, 1.1 * max(heights.max(), 1))
    ax.yaxis.set_major_locator(ticker.MaxNLocator(5, integer=True))
    c.count_along(ax, visits)
    return figure
