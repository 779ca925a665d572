"""Forecasts many steps ahead: their weights, their ranges, and the candidates that serve them."""

import numpy as np
import polars as pl
import pytest

import lltk
from lltk_dynamic.autoregression import Autoregression
from lltk_dynamic.origins import levels_of
from lltk_dynamic.windows import AUTOREGRESSION, NAIVE, THETA, Lags


def panel(y, times=None):
    """A table from labels that are indexed (period, task)."""
    periods, tasks = y.shape
    times = np.arange(periods) if times is None else times
    columns = {"task": np.tile(np.arange(tasks), periods), "time": times.repeat(tasks)}
    return pl.DataFrame(columns | {"y": y.ravel()})


def ahead(table, periods, **options):
    """The last periods of a table, with their forecasts from all those before."""
    late = pl.col("time").rank("dense", descending=True) <= periods
    engine, future = lltk.Engine(baselines=False, bounds=[]), table.filter(late)
    engine.run(
        lltk.read_tasks(table.filter(~late), task="task", target="y", time="time", **options)
    )
    return future.hstack(engine.predict_table(future.drop("y"), interval=0.8).drop("task"))


def error(made):
    return float(((made["y"] - made["prediction"]) ** 2).mean() ** 0.5)


def test_a_trend_that_wins_one_step_ahead_is_not_run_out():
    phases = np.random.default_rng(0).uniform(0, 2 * np.pi, 10)
    y = 100 + 10 * np.sin(np.arange(110)[:, None] / 3 + phases)  # a cycle that no calendar has
    assert error(ahead(panel(y + np.random.default_rng(1).normal(0, 0.02, y.shape)), 15)) < 2


@pytest.mark.parametrize(("drift", "noise"), [(5, 0), (0, 5)])
def test_far_ranges_are_as_wide_as_far_errors(drift, noise):
    rng = np.random.default_rng(0)
    y = 500 + rng.normal(0, drift, (56, 60)).cumsum(axis=0) + rng.normal(0, noise, (56, 60))
    far = ahead(panel(y), 16).filter(pl.col("time") >= 48)
    true = 2 * 1.2816 * np.sqrt(noise**2 + drift**2 * (far["time"].to_numpy() - 39))
    assert ((far["upper"] - far["lower"]) / true).mean() == pytest.approx(1, abs=0.25)


def test_the_trees_find_a_peak_on_a_day_of_the_month():
    days = np.datetime64("2022-01-01") + np.arange(300)
    peak = (days - days.astype("M8[M]")).astype(int) == 24
    y = np.outer(1 + 0.8 * peak, np.linspace(100, 200, 6))
    made = ahead(panel(y + np.random.default_rng(0).normal(0, 3, y.shape), days), 10)
    made = made.filter(pl.col("time").dt.day() == 25)
    assert made["prediction"].sum() == pytest.approx(made["y"].sum(), rel=0.15)


def test_a_second_period_is_forecast_near_its_task_s_first():
    y = np.exp(np.random.default_rng(0).normal(15, 2.5, 30)) * 1.02 ** np.arange(2)[:, None]
    made = ahead(panel(y), 1)
    assert (made["prediction"] / made["y"]).to_numpy() == pytest.approx(1, abs=0.05)


def test_a_share_is_never_forecast_above_the_whole():
    z = 0.25 * np.arange(24)[:, None] + np.random.default_rng(0).normal(-1, 0.3, (24, 5))
    table = panel(100 / (1 + np.exp(-z))).with_columns(pl.format("{}%", pl.col("y").round(1)))
    made = ahead(table, 8)
    assert 0.95 < made["prediction"].max() <= made["upper"].max() <= 1


def test_among_many_features_the_one_that_matters_gets_its_place():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 40))
    table = panel((100 + 30 * X[:, -1] + rng.normal(size=300)).reshape(20, 15))
    assert error(ahead(table.hstack(pl.DataFrame(X)), 1)) < 4


def test_zeros_before_a_launch_change_nothing():
    y = np.random.default_rng(0).normal(100, 2, (26, 8))
    y[:20, 0] = 0.0
    table = panel(y)
    errors = [error(ahead(own, 3)) for own in (table, table.filter(pl.col("y") > 0))]
    assert errors[0] == pytest.approx(errors[1], rel=0.05)


def test_one_shock_in_one_task_is_not_taken_for_a_trend():
    rng = np.random.default_rng(0)
    y = 60 + rng.normal(0.3, 0.02, (24, 10)).cumsum(axis=0)
    y[21, 0] -= 20
    assert abs(ahead(panel(y), 2).filter(task=0)["prediction"] - y[22:, 0]).max() < 5


def test_a_trend_that_has_lasted_goes_on():
    y = 100 + 0.5 * np.arange(130)[:, None] + np.random.default_rng(0).normal(0, 3, (130, 3))
    assert error(ahead(panel(y), 30).tail(30)) < 4.5


def test_the_range_of_a_series_that_has_ended_holds_zero():
    y = np.random.default_rng(0).normal(100, 3, (32, 3))
    y[20:, 0] = 0.0
    assert ahead(panel(y), 2).filter(task=0)["lower"].to_list() == [0, 0]


def test_the_range_of_a_count_grows_with_the_root_of_its_exposure():
    rng = np.random.default_rng(0)
    size = rng.uniform(20, 200, (31, 8))
    size[-1] = [10, 1000] * 4
    made = ahead(panel(rng.poisson(size / 2)).with_columns(size=size.ravel()), 1, exposure="size")
    widths = (made["upper"] - made["lower"]).to_numpy().reshape(4, 2).mean(axis=0)
    assert 0.7 < widths[0] / (2.56 * 5**0.5) < 1.5
    assert 0.7 < widths[1] / (2.56 * 500**0.5) < 2


def test_rows_of_next_to_no_weight_do_not_widen_the_ranges():
    rng = np.random.default_rng(0)
    light = rng.random((31, 8)) < 0.25
    light[[0, -1]] = False
    table = panel(np.where(light, 55, rng.normal(50, 1, light.shape)))
    made = ahead(table.with_columns(weight=np.where(light, 1e-6, 1).ravel()), 1, weight="weight")
    assert (made["upper"] - made["lower"]).mean() == pytest.approx(2.56, rel=0.35)


def test_rare_sales_of_many_sizes_are_forecast_near_their_mean():
    rng = np.random.default_rng(7)
    sizes = np.exp(rng.normal(1.5, 0.7, 30))
    y = (rng.random((90, 30)) < 0.1) * (1.0 + rng.poisson(sizes, (90, 30)))
    assert ahead(panel(y), 10)["prediction"].mean() == pytest.approx(y[:80].mean(), rel=0.25)


def test_the_week_after_a_friday_has_ranges_as_narrow_as_the_noise():
    days = np.busday_offset("2024-01-01", np.arange(65))
    y = 100 + 10 * (np.arange(65) % 5)[:, None] + np.random.default_rng(0).normal(0, 2, (65, 5))
    made = ahead(panel(y, days), 5)
    assert (made["upper"] - made["lower"]).mean() == pytest.approx(2 * 2.56, rel=0.35)


def test_each_band_of_distances_has_a_forecast_maturing_once_or_twice_a_period():
    latest, counts = {}, np.zeros(8)
    for step, level in enumerate(levels_of(np.arange(1024.0))):
        for origin in latest.values():
            counts[min(int(np.log2(step + 1 - origin)), 7)] += 1
        latest |= {level: step} if level < 7 else {}
    assert counts[1:7] / 1024 == pytest.approx(1.25, abs=0.8)


def test_a_window_gives_its_season_and_half_its_slope():
    lags, steps = Lags(season=4, count=14), np.arange(40.0)
    seasonal, straight = 50 * (1 + 0.2 * (steps % 4 == 1)), 50 + steps
    found = lags.forecasts(
        lags.resized(np.array([seasonal, straight])),
        np.array([[2, 3, 102]] * 2),
        Autoregression.start(lags).coefficients,
    )
    for channel in (NAIVE, THETA, AUTOREGRESSION):
        assert found[0, :, channel] == pytest.approx([60, 50, 60], rel=1e-3)
    assert found[1, 1, THETA] - found[1, 0, THETA] == pytest.approx(0.5, abs=0.01)
