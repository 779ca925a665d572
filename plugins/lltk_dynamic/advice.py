"""The rows that the dynamic prior is asked about, and what its candidates say of them."""

from __future__ import annotations

import attrs

from lltk import Array
from lltk.numerics import Indices
from lltk_dynamic.design import Leads
from lltk_dynamic.histories import Histories


@attrs.frozen(eq=False)
class TimedRows:
    """Rows of many tasks, sorted by the tasks' numbers, with their features and times."""

    tasks: Indices
    X: Array
    times: Array
    local: Array
    exposure: Array | None = None


@attrs.frozen(eq=False)
class BlendedForecast:
    """The forecast of each row: its `mean`, or for classes a probability, and its `median`.

    `deviation` is the standard deviation of a normal error whose 80% range is as wide.
    """

    mean: Array
    median: Array
    deviation: Array


@attrs.frozen(eq=False, kw_only=True)
class Filters:
    """What the filters say of the z of some rows. Matrices are indexed (row, filter).

    Attributes
    ----------
    design, coefficients, leads
        What gives a filter's forecast at any distance: see `design.linear`.
    means, variances, freedom
        The forecasts, their variances as if they were one step ahead, and the degrees of freedom.
    settled, drift
        The share of that variance which would be left if the coefficients were known, and that
        part over σ².
    """

    design: Array
    coefficients: Array
    leads: Leads
    means: Array
    variances: Array
    freedom: Array
    settled: Array
    drift: Array


@attrs.frozen(eq=False, kw_only=True)
class Advice:
    """What all candidates say of some `rows`.

    Attributes
    ----------
    histories, distances
        For each row, its task's history and the steps by which it lies ahead.
    channels
        The forecasts from the task's window.
    values, weights
        Indexed (row, candidate), with the filters first. The values are in the labels' units.
    expected
        The deviation that the filters expect one step ahead, in the labels' units.
    """

    rows: TimedRows
    histories: Histories
    distances: Array
    filters: Filters
    channels: Array
    values: Array
    weights: Array
    expected: Array
    outlook: BlendedForecast
