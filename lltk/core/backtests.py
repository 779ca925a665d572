"""What a report holds of a run in time: how past forecasts did, and the coming periods."""

from __future__ import annotations

from collections.abc import Mapping

import attrs

from lltk.core.arrays import Array
from lltk.core.times import Clock


@attrs.frozen
class Accuracy:
    """The sum of the absolute errors, and of forecast less label, over that of absolute labels."""

    wape: float
    bias: float


@attrs.frozen(kw_only=True)
class Distance:
    """How the forecasts from some `origins` did a number of `steps` ahead.

    Attributes
    ----------
    loss, baselines, coverage
        The mean losses over the `rows`, and the share of them that lay in their ranges.
    accuracy, baseline_accuracy
        For numbers and counts, unless all the labels were 0.
    """

    steps: int
    rows: int
    loss: float | None
    baselines: Mapping[str, float | None]
    coverage: float | None
    origins: int = 0
    accuracy: Accuracy | None = None
    baseline_accuracy: Mapping[str, Accuracy] = attrs.field(factory=dict)


@attrs.frozen(eq=False)
class Trace:
    """Some rows of one task: their local times, labels, forecasts and ranges, NaN for none."""

    task: str
    times: Array
    y: Array
    predictions: Array
    lower: Array
    upper: Array


@attrs.frozen(eq=False, kw_only=True)
class Outlook:
    """The forecasts of the coming periods.

    Attributes
    ----------
    tasks, predictions, lower, upper
        The series that go on, and their figures, of shape (periods, tasks).
    total, history
        The sum of the tasks in each period, with its range, and in the latest periods learned.
    level, notes
        The level of the ranges, and sentences on what was left out or taken as known.
    """

    tasks: tuple[str, ...]
    predictions: Array
    lower: Array
    upper: Array
    total: Trace
    history: Trace
    level: float
    notes: tuple[str, ...]


@attrs.frozen(eq=False, kw_only=True)
class Backtest:
    """What a report has for a run in time.

    Attributes
    ----------
    clock
        The step and the seasons.
    level
        That of the ranges in the `distances` and `traces`.
    distances
        Forecasts that were made from some of the last periods, several steps ahead.
    known, unknown
        The features that those forecasts were given, and those that they had to do without.
    traces
        The latest rows of a few tasks, to plot.
    outlook
        The coming periods, if a horizon was asked for.
    """

    clock: Clock
    level: float = 0.8
    distances: tuple[Distance, ...] = ()
    known: tuple[str, ...] = ()
    unknown: tuple[str, ...] = ()
    traces: tuple[Trace, ...] = ()
    outlook: Outlook | None = None
