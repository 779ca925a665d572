"""The backtest by distance, and the coming periods in a report."""

import json
import re

import numpy as np
import polars as pl
import pytest

import lltk
from lltk.reports.forecasts import by_distance
from tests.dynamic.panels import blanked, series, stores

COLUMNS = {"task": "store", "target": "sales", "time": "month"}
RUN = [word for option, name in COLUMNS.items() for word in (f"--{option}", name)]


def backtest(table, **options):
    return lltk.Engine().run(lltk.read_tasks(table, **COLUMNS), **options).backtest


def test_wape_and_bias_of_the_naive_forecast_of_a_line():
    found = backtest(series(100 + np.arange(30)), horizon=3).distances
    assert [(own.steps, own.origins) for own in found] == [(1, 8), (2, 8), (3, 8)]
    for own in found:  # the origins are 19 to 26
        missed = own.steps / (122.5 + own.steps)
        assert own.baseline_accuracy["naive"].wape == pytest.approx(missed)
        assert own.baseline_accuracy["naive"].bias == pytest.approx(-missed)
        assert own.accuracy.wape < missed


def test_distances_count_working_days():
    days = np.busday_offset("2024-01-01", np.arange(45))
    for own in backtest(series(np.arange(45), days), horizon=4).distances:
        assert (own.origins, own.rows) == (8, 8)
        assert own.baselines["naive"] == pytest.approx(own.steps**2)


def test_the_backtest_goes_without_what_the_future_lacks():
    table = blanked(stores(tasks=4, periods=26), 2)
    known, unknown = backtest(table, horizon=2), backtest(table.drop_nulls(), horizon=2)
    assert (known.known, known.unknown) == (("price",), ())
    assert (unknown.known, unknown.unknown) == ((), ("price",))
    assert unknown.distances[0].accuracy.wape > 1.2 * known.distances[0].accuracy.wape
    unpriced = table.with_columns(pl.when(pl.col("sales").is_not_null()).then("price"))
    assert backtest(unpriced).unknown == ("price",)
    assert backtest(table.drop_nulls()).known == ("price",)


def test_a_short_history_says_how_far_it_was_tested():
    report = lltk.Engine().run(lltk.read_tasks(series(np.arange(13)), **COLUMNS), horizon=8)
    assert "The history is too short to test beyond 4 periods." in by_distance(report).remarks


def test_a_run_shows_the_coming_periods_first(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = stores(tasks=3, periods=20).drop("price").with_columns(pl.col("sales") * 1e7)
    table.write_csv("sales.csv")
    run = "run", "sales.csv", *RUN, "--horizon", "2", "--state", "s.lltk"
    printed = cli(*run, "--report", "page.html").out
    page = re.sub(r"data:image[^\"]*", "", (tmp_path / "page.html").read_text(encoding="utf-8"))
    total = lltk.Engine.load("s.lltk").forecast(2, total_by="all")
    billions = total["prediction"].sum() / 1e9
    for shown in (printed, page):
        order = f"{billions:.3f} billion in total", "2021-10-01", "WAPE", "One step ahead"
        assert sorted(order, key=shown.index) == list(order)
        assert not re.search(r"\de\+\d", shown)
    again = json.loads(cli(*run, "--json").out)["time"]
    assert again["coming"] == total.drop("task", "ahead").to_dicts()


def test_a_horizon_needs_a_time():
    with pytest.raises(lltk.LltkError, match="time="):
        lltk.Engine().run(lltk.read_tasks(stores(), task="store", target="sales"), horizon=2)
