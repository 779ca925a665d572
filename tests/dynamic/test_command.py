"""Runs in time: no look-ahead, nights that equal one run, and what the commands show."""

import json

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import lltk
from lltk.workflows import learn_new_rows
from tests.dynamic.panels import blanked, forecasts, stores
from tests.streams import predicting_metas

COLUMNS = ["prediction", "lower", "upper"]
RUN = ["--task", "store", "--target", "sales", "--time", "month"]


def test_the_order_of_the_rows_changes_nothing():
    table = pl.concat([stores(4, 6), stores(4, 6, seed=1).head(9)])
    one, other = (
        forecasts(rows).sort("store", "month", "sales")[COLUMNS]
        for rows in (table, table.sample(fraction=1, shuffle=True, seed=0))
    )
    assert_frame_equal(one, other, check_exact=True)


@pytest.mark.parametrize("meta", [*predicting_metas(), "auto:candidates=[naive,[alone,oga]]"])
def test_no_forecast_depends_on_its_own_period_or_a_later_one(meta):
    table = stores(3, 4)
    later = pl.int_range(pl.len()) >= 6
    changed = table.with_columns(
        sales=pl.when(later).then(3 * pl.col("sales")).otherwise("sales"),
        price=pl.when(pl.int_range(pl.len()) > 6).then(9.0).otherwise("price"),
    )
    one, other = (forecasts(rows, lltk.Engine(meta, baselines=False)) for rows in (table, changed))
    assert_frame_equal(one[:7, COLUMNS], other[:7, COLUMNS], rel_tol=1e-9)
    assert one["prediction"][-1] != other["prediction"][-1]


def test_the_first_period_has_no_forecast():
    assert set(forecasts(stores(3, 1))["prediction"]) == {None}


@pytest.mark.parametrize("grown", [True, False], ids=["a grown table", "new rows"])
def test_nights_continue_exactly_as_one_run(grown, tmp_path):
    table, path, parts = stores(4, 15), tmp_path / "state.lltk", []
    lltk.Engine().save(path)
    for start, stop in [(0, 4), (4, 8), (8, 52), (52, 60)]:
        engine = lltk.Engine.load(path)
        parts.append(forecasts(table[0 if grown else start : stop], engine).tail(stop - start))
        engine.save(path)
    unbroken = lltk.Engine()
    assert_frame_equal(
        pl.concat(parts)[COLUMNS], forecasts(table, unbroken)[COLUMNS], check_exact=True
    )
    assert engine.report().bounds == unbroken.report().bounds
    assert engine.report().baselines == unbroken.report().baselines


def test_the_state_hardly_grows_with_the_history_and_the_bound_holds(tmp_path):
    engine, table, sizes = lltk.Engine(), stores(3, 45), []
    for rows in (table[:45], table):
        forecasts(rows, engine)
        engine.save(tmp_path / "state.lltk")
        sizes.append((tmp_path / "state.lltk").stat().st_size)
    assert sizes[1] - sizes[0] < 100 + 30 * 16  # the time and the hash of each period
    (bound,) = [bound for bound in engine.report().bounds if bound.applies]
    assert bound.name == "best-candidate"
    assert bound.measured <= bound.value


def test_a_late_row_is_learned_from_a_table_but_not_as_a_period():
    table, engine = stores(3, 4), lltk.Engine()
    forecasts(table[1:], engine)
    assert forecasts(table, engine)["status"].to_list() == ["learned"] + ["skipped"] * 11
    with pytest.raises(lltk.LltkError, match="has learned up to 2020-04-01"):
        engine.learn(engine.read_tasks(table)[-1])
    with pytest.raises(lltk.LltkError, match="periods"):
        engine.learn(lltk.Task("s0", [[1.0]], [1.0]))


def test_a_stopped_run_goes_on_and_loses_no_prediction():
    table, engine, stops = stores(3, 6), lltk.Engine(), iter([False, True, True, *[False] * 9])
    panel = lltk.read_tasks(table, task="store", target="sales", time="month")
    options = {"predictions": True, "interval": 0.8, "stop": lambda: next(stops)}
    updates = [learn_new_rows(engine, panel, **options) for _ in range(3)]
    assert [update.complete for update in updates] == [False, False, True]
    assert_frame_equal(updates[-1].predictions[COLUMNS], forecasts(table)[COLUMNS])


def test_a_state_forecasts_as_the_run_did_and_serves_a_new_task(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = blanked(stores(periods=20), 3)
    table.write_csv("sales.csv")
    future = pl.concat([table.tail(36), table.tail(1).with_columns(store=pl.lit("new"))])
    future.drop("sales").write_csv("future.csv")
    outputs = ["--state", "s.lltk", "--predictions", "run.csv", "--report", "page.html", "--json"]
    shown = json.loads(cli("run", "sales.csv", *RUN, "--interval", "0.8", *outputs).out)
    assert shown["time"]["seasons"] == [12]
    assert [own["steps"] for own in shown["time"]["distances"]] == [1, 2, 4]
    assert shown["loss"] < min(shown["baselines"].values())
    assert "naive" in shown["verdict"]["sentence"]
    assert "by distance ahead" in (tmp_path / "page.html").read_text(encoding="utf-8")

    cli("predict", "s.lltk", "future.csv", "--interval", "0.8", "--predictions", "later.csv")
    later = pl.read_csv("later.csv")
    assert_frame_equal(later[:36, COLUMNS], pl.read_csv("run.csv").tail(36)[COLUMNS])
    widths = later["upper"] - later["lower"]
    assert widths[-1] > widths[-2]

    engine, rows = lltk.Engine.load("s.lltk"), future.filter(store="s0")
    expected = later.filter(task="s0")
    np.testing.assert_allclose(engine.quantiles("s0", rows, [0.1, 0.9]), expected[COLUMNS[1:]])
    assert engine.predict("s0", rows[:1, ["price"]]) == pytest.approx(expected["prediction"][0])


def test_compare_takes_a_time_and_a_panel_without_one_gets_a_notice(cli, tmp_path):
    stores(4, 8).write_csv(path := tmp_path / "sales.csv")
    ranking = json.loads(cli("compare", str(path), *RUN, "--seeds", "1", "--json").out)["ranking"]
    assert {pair["meta"] for pair in ranking} == {
        "auto",
        "naive",
        "seasonal-naive",
        "pooled",
        "alone",
    }
    assert "--time month" in cli("run", str(path), *RUN[:4], "--meta", "alone").err
