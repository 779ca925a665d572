"""How times are read, and the steps and seasons that they show."""

import numpy as np
import pandas as pd
import pytest

import lltk


def panel(times, **options):
    table = pd.DataFrame({"store": "a", "when": times, "sales": 1.0})
    return lltk.read_tasks(table, task="store", target="sales", time="when", **options)


def clock(times, **options):
    engine = lltk.Engine("naive", baselines=False)
    engine.run(panel(times, **options))
    return engine.inspect()[2].clock


def dates(freq, periods=14, **options):
    return pd.date_range("2024-01-29", periods=periods, freq=freq, **options)


@pytest.mark.parametrize(
    ("times", "step", "seasons"),
    [
        (dates("h"), "1 hour", [24, 168]),
        (dates("15min"), "15 minutes", [96, 672]),
        (dates("D"), "1 day", [7, 365.24]),
        (dates("B"), "1 day", [7, 365.24]),
        (dates("W").delete([2, 3, 7]), "1 week", [52.18]),
        (dates("28D"), "4 weeks", [13.04]),
        (dates("MS"), "1 month", [12]),
        (dates("ME"), "1 month", [12]),
        (dates("QS"), "1 quarter", [4]),
        (dates("YS"), "1 year", []),
        (np.arange(1990, 2000), "1 period", []),
        ((1990 + np.arange(14) / 12).round(3), "1 period", [12]),
        (["2020 Q3", "2020-Q4", "Q1 2021"], "1 quarter", [4]),
        (["2020-W52", "2020-W53", "2021-W01"], "1 week", [52.18]),
        (["1998 Nov", "1998M12", "1999 January"], "1 month", [12]),
        ([202311, 202312, 202401], "1 month", [12]),
    ],
)
def test_the_spacing_gives_the_step_and_the_seasons(times, step, seasons):
    found = clock(times)
    assert found.describe() == step
    assert [round(season.periods, 2) for season in found.seasons] == seasons


@pytest.mark.parametrize(
    ("times", "chosen", "lengths"),
    [
        (np.arange(9) * 5, 4, [20]),
        (dates("B"), 5, [7]),
        (dates("D"), [7, 3], [3, 7]),
        (dates("D"), 1, []),
    ],
)
def test_chosen_seasons_count_periods(times, chosen, lengths):
    assert [season.length for season in clock(times, seasons=chosen).seasons] == lengths


@pytest.mark.parametrize("written", [lambda times: times, lambda times: times.astype(str)])
def test_summer_time_moves_the_local_clock_and_not_the_order(written):
    times = pd.date_range("2024-10-27 01:00", periods=4, freq="h", tz="Europe/Paris")
    periods = panel(written(times))
    assert np.diff(periods.times) == pytest.approx(1 / 24)
    assert [round(period.local[0] % 1 * 24) for period in periods] == [1, 2, 2, 3]


def test_the_month_after_a_long_one_is_the_next():
    now, _ = clock(dates("MS", 6)).following()
    assert str(np.datetime64(round(now), "D")) == "2024-08-01"


@pytest.mark.parametrize(
    ("times", "options", "message"),
    [
        (["spring", "summer"], {}, "'spring' is no time"),
        ([1, None, 3], {}, "has no time"),
        ([1, 2], {"seasons": 0}, "number of periods"),
        ([1, 2], {"shuffle": True}, "cannot be shuffled"),
        ([1, 2], {"kinds": {"when": "category"}}, "it gives the time"),
        ([1, 2], {"drop": "when"}, "both the time and dropped"),
    ],
)
def test_bad_times_are_refused(times, options, message):
    with pytest.raises(lltk.LltkError, match=message):
        panel(times, **options)
