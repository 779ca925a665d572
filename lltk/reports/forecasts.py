"""What a report says of forecasts in time, in words and figures."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from lltk.core.arrays import Array
from lltk.core.backtests import Accuracy, Backtest, Distance, Outlook
from lltk.core.results import Report
from lltk.core.times import Clock, written
from lltk.reports.measures import Measure
from lltk.reports.text import Section, capitalised, counted, listed, number, percent

_DIGITS = 3  # of a forecast
_LARGEST, _PERIODS = 10, 4  # the series that a page lists, and the periods that it has room for
_UNITS = ((1e12, " trillion"), (1e9, " billion"))
ONE_STEP = "One step ahead, over the whole run, with every feature known"
_NAIVE = {
    "naive": "Under naive is the WAPE of repeating the latest value.",
    "seasonal-naive": "Under seasonal is that of repeating the value of a season earlier.",
}


def timing(backtest: Backtest) -> str:
    """A sentence on the step and the seasons."""
    clock = backtest.clock
    if clock.step is None:
        return "There has been one period so far."
    seasons = [
        f"the {s.name} ({s.periods:.4g} periods)" if clock.chosen is None else s.name
        for s in clock.seasons
    ]
    step = clock.describe() if clock.dates else f"{clock.step:g}"
    if not seasons:
        hint = " Name one with `seasons=`." if clock.chosen is None else ""
        return f"A step is {step}, and there is no season.{hint}"
    return f"A step is {step}. Seasons: {' and '.join(seasons)}."


def backtest_as_json(backtest: Backtest) -> dict[str, Any]:
    """The latest time learned, the step, the seasons, the backtest, and any coming totals."""
    clock, coming = backtest.clock, []
    if backtest.outlook:
        total = backtest.outlook.total
        rows = zip(
            _times(total.times, clock), total.predictions, total.lower, total.upper, strict=True
        )
        coming = [
            dict(zip(("time", "prediction", "lower", "upper"), row, strict=True)) for row in rows
        ]
    return {
        "learned_until": None if clock.now is None else written(clock.now, clock.dates),
        "step": clock.step,
        "seasons": [season.periods for season in clock.seasons],
        "distances": list(backtest.distances),
        "known": backtest.known,
        "unknown": backtest.unknown,
        "coming": coming,
    }


def headline(outlook: Outlook, clock: Clock) -> str:
    """The forecast of all the coming periods and series together, as a sentence."""
    periods, series = outlook.predictions.shape
    span = clock.describe(periods).removeprefix("1 ")
    (total,) = _figures([outlook.total.predictions.sum()], outlook.total.predictions)
    subject = f" of {series:,} series" * (series > 1)
    return f"Forecast{subject} for the next {span}: {total} in total."


def coming_periods(outlook: Outlook, clock: Clock) -> Section:
    """The total of the series in each coming period, with its range, and the sum of those."""
    total, series = outlook.total, len(outlook.tasks)
    ranged = bool(np.isfinite(total.lower).all())
    rows = [["period", "forecast", *[f"{100 * outlook.level:g}% range"] * ranged]]
    figures = np.column_stack([total.predictions, total.lower, total.upper])
    for time, own in zip(_times(total.times, clock), figures, strict=True):
        made, lower, upper = _figures(own, total.predictions)
        rows.append([time, made, *[f"{lower.split()[0]} to {upper}"] * ranged])
    rows.append(["total", *_figures([total.predictions.sum()], total.predictions), *[""] * ranged])
    title = f"All {series:,} series together" if series > 1 else "The coming periods"
    return Section(title=title, rows=rows, remarks=list(map(capitalised, outlook.notes)))


def coming_series(outlook: Outlook, clock: Clock) -> Section | None:
    """The largest series' totals over all the coming periods, and the first of those."""
    sums, times = outlook.predictions.sum(axis=0), _times(outlook.total.times, clock)
    if len(sums) == 1:
        return None
    rows = [["series", f"all {clock.describe(len(times))}", *times[:_PERIODS]]]
    for k in np.argsort(-np.abs(sums), kind="stable")[:_LARGEST]:
        own = outlook.predictions[:, k]
        rows.append([outlook.tasks[k], *_figures([sums[k], *own[:_PERIODS]], own)])
    return Section(
        title="Each series" if len(sums) <= _LARGEST else f"The {_LARGEST} largest series",
        rows=rows,
        remarks=["The command “lltk forecast” writes every series and period, with ranges."],
    )


def by_distance(report: Report) -> Section | None:
    """The backtest beside the naive forecasts: as WAPE and bias, or for classes as the loss."""
    backtest = report.backtest
    if backtest is None or not (backtest.distances or backtest.outlook):
        return None
    title = "Backtest by distance ahead"
    if not (distances := backtest.distances):
        return Section(
            title=title, rows=[], remarks=["This run learned too few periods for a backtest."]
        )
    naive = [name for name in shown_baselines(report) if name.endswith("naive")]
    measure, in_shares = Measure(report.loss_name), any(own.accuracy for own in distances)
    ranged = all(own.coverage is not None for own in distances)

    def cells(own: Distance) -> list[str]:
        if not in_shares:
            return [measure.written(loss) for loss in (own.loss, *map(own.baselines.get, naive))]
        models = own.accuracy, *map(own.baseline_accuracy.get, naive)
        return [cell for accuracy in models for cell in _shares(accuracy)]

    titles = ["this run", *naive]
    if in_shares:
        titles = [
            cell for name in ("WAPE", *naive) for cell in (name.removesuffix("-naive"), "bias")
        ]
    rows = [["ahead", "origins", *titles, *["in range"] * ranged]]
    for own in distances:
        covered = [percent(own.coverage or 0.0)] * ranged
        rows.append([backtest.clock.describe(own.steps), str(own.origins), *cells(own), *covered])
    remarks = ["An origin is a past period from which lltk forecast, knowing no later label."]
    if in_shares:
        remarks.append(
            "WAPE is the sum of the absolute errors over that of the actual values. A positive "
            "bias means that the forecasts were too high."
        )
        remarks += [_NAIVE[name] for name in naive if name in _NAIVE]
    else:
        remarks.append(f"The figures are the {measure.name}.")
    remarks += [f"The ranges aim to hold {100 * backtest.level:g}%."] * ranged
    return Section(title=title, rows=rows, remarks=[" ".join(remarks), *_limits(backtest)])


def _limits(backtest: Backtest) -> list[str]:
    """Sentences on what the backtest knew, and on how far it reached."""
    sentences = []
    if backtest.known:
        sentences.append(f"The backtest took as known in advance: {listed(backtest.known)}.")
    if backtest.unknown:
        names = listed(backtest.unknown)
        sentences.append(f"The backtest went without what the coming periods lack: {names}.")
    reach = backtest.distances[-1].steps
    if backtest.outlook and reach < len(backtest.outlook.predictions):
        sentences.append(f"The history is too short to test beyond {counted(reach, 'period')}.")
    return sentences


def _shares(accuracy: Accuracy | None) -> list[str]:
    if accuracy is None:
        return ["-", "-"]
    return [f"{accuracy.wape:,.1%}", f"{accuracy.bias:+z,.1%}"]


def _figures(values: Iterable[float], like: Array) -> list[str]:
    """Numbers in the unit and with the decimals that suit the largest that they are `like`."""
    size = float(np.abs(like).max())
    unit, word = next((pair for pair in _UNITS if size >= pair[0]), (1.0, ""))
    model = number(size / unit, _DIGITS + bool(word))
    if "×" in model:
        return [number(value, _DIGITS) for value in values]
    return [f"{value / unit:z,.{len(model.partition('.')[2])}f}{word}" for value in values]


def _times(times: Array, clock: Clock) -> list[str]:
    return [
        written(time if clock.dates else round(time, 6), clock.dates) for time in times.tolist()
    ]


def shown_baselines(report: Report) -> dict[str, float | None]:
    """The baselines' losses, less a seasonal naive one that had no season to go by."""
    seasonless = report.backtest is not None and not report.backtest.clock.seasons
    losses = report.baselines.items()
    return {name: loss for name, loss in losses if not (seasonless and name == "seasonal-naive")}
