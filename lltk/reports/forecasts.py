"""What a report says of forecasts in time, in words and figures."""

from typing import Any

from lltk.core.periods import Backtest
from lltk.core.results import Report
from lltk.core.times import written
from lltk.reports.measures import Measure
from lltk.reports.text import percent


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
        hint = " --season N names one." if clock.chosen is None else ""
        return f"A step is {step}, and there is no season.{hint}"
    return f"A step is {step}. Seasons: {' and '.join(seasons)}."


def backtest_as_json(backtest: Backtest) -> dict[str, Any]:
    """The latest time learned, the step, the seasons, and the losses by distance ahead."""
    clock = backtest.clock
    return {
        "learned_until": None if clock.now is None else written(clock.now, clock.dates),
        "step": clock.step,
        "seasons": [season.periods for season in clock.seasons],
        "distances": list(backtest.distances),
    }


def distance_table(report: Report, rival: str) -> list[list[str]]:
    """A header and a row for each distance ahead, beside the naive baselines and the `rival`."""
    backtest = report.backtest
    if backtest is None or not backtest.distances:
        return []
    shown = [name for name in shown_baselines(report) if name.endswith("naive") or name == rival]
    measure = Measure(report.loss_name)
    ranged = all(distance.coverage is not None for distance in backtest.distances)
    rows = [["ahead", "this run", *shown, *[f"in the {backtest.level:.0%} range"] * ranged]]
    for distance in backtest.distances:
        losses = [distance.loss, *(distance.baselines[name] for name in shown)]
        covered = [percent(distance.coverage or 0.0)] * ranged
        rows.append(
            [backtest.clock.describe(distance.steps), *map(measure.written, losses), *covered]
        )
    return rows


def shown_baselines(report: Report) -> dict[str, float | None]:
    """The baselines' losses, less a seasonal naive one that had no season to go by."""
    seasonless = report.backtest is not None and not report.backtest.clock.seasons
    losses = report.baselines.items()
    return {name: loss for name, loss in losses if not (seasonless and name == "seasonal-naive")}
