"""What the dynamic prior learns, through the engine."""

import numpy as np
import polars as pl
import pytest

import lltk
from tests.dynamic.panels import blanked, error, forecasts, series, stores


def test_it_learns_seasons_effects_and_calibrated_ranges():
    engine = lltk.Engine(baselines=False)
    late = forecasts(stores(20, 40), engine).tail(300)
    assert error(late) < 1.95  # a filter that knew the model would have 1.62
    assert 0.72 < late["sales"].is_between(late["lower"], late["upper"]).mean() < 0.88
    assert engine.explain().shared["price"] == pytest.approx(-8, abs=0.6)
    own, rows = engine.explain("s3").own, pl.DataFrame({"price": [2.0]})
    assert own["(intercept)"] + 2 * own["price"] == pytest.approx(
        engine.predict("s3", rows)[0], abs=1.5
    )


def test_forecasts_follow_the_season_with_ranges_that_widen():
    table = stores(periods=48)
    made = forecasts(blanked(table, 12)).tail(144)
    assert error(made, table["sales"].tail(144)) < 4
    widths = made.group_by("month").agg((pl.col("upper") - pl.col("lower")).mean()).sort("month")
    assert widths["upper"].gather_every(3).is_sorted()
    assert widths["upper"][-1] > 1.5 * widths["upper"][0]


def test_a_late_task_borrows_the_season_and_the_effect():
    table = stores(20, 30).filter((pl.col("store") != "s0") | (pl.col("month").dt.year() == 2022))
    assert error(forecasts(table).filter(store="s0").tail(5)) < 3


def test_small_tasks_do_not_drown_among_large_ones():
    sizes = pl.Series(np.tile(np.geomspace(1, 1e7, 12), 30))
    made = forecasts(stores().with_columns(pl.col("sales") * sizes)).filter(store="s0").tail(12)
    assert error(made) < 4


@pytest.mark.parametrize(
    ("y", "expected", "tolerance"),
    [
        ([5.0] * 12, 5.0, 1e-9),
        ([0.0] * 12, 0.0, 1e-9),
        (1e9 + np.arange(16), 1e9 + 16, 0.2),
        (-50 + np.sin(np.arange(16) * 2.4), -50.0, 1.5),
        ([10, 11, 9, 10] * 4 + [60, 10, 11], 10.0, 3.0),
        ([10, 11, 9, 10] * 4 + [60, 61, 59, 60, 61, 60], 60.0, 8.0),
    ],
    ids=["constant", "zero", "far from zero", "negative", "one outlier", "a lasting shift"],
)
def test_a_single_series(y, expected, tolerance):
    made = forecasts(series([*y, np.nan]), lltk.Engine(loss="square", baselines=False))
    assert made["prediction"][-1] == pytest.approx(expected, abs=tolerance)


def test_each_task_may_keep_its_own_times_and_repeat_them():
    rng = np.random.default_rng(0)
    task, time = rng.integers(6, size=70), rng.uniform(0, 50, 70)
    rows = pl.DataFrame({"store": task, "month": time})
    rows = pl.concat([rows, rows.head(20)]).with_columns(price=rng.normal(size=90))
    sales = 10 * pl.col("store") + 2 * pl.col("price") + pl.col("month") / 5
    made = forecasts(rows.with_columns(sales=sales + rng.normal(0, 0.3, 90)))
    assert error(made.filter(pl.col("month") > 30)) < 1.1  # the naive forecast has about 3


def test_ranges_hold_the_zeros_of_intermittent_demand():
    rng = np.random.default_rng(0)
    made = forecasts(stores(periods=20).with_columns(sales=rng.poisson(0.3, 240))).tail(120)
    assert (made["lower"] == 0).mean() > 0.7
    assert not made["lower"].is_between(0, 1e-3, closed="none").any()


def test_counts_have_positive_means_and_whole_ranges():
    rates, errors = np.tile(np.geomspace(0.1, 30, 12), 20), []
    for seed in range(3):  # one seed's median ranges from 0.12 to 0.26
        table = stores(periods=20).with_columns(sales=np.random.default_rng(seed).poisson(rates))
        made = forecasts(table, lltk.Engine(loss="poisson", baselines=False)).tail(60)
        assert made["prediction"].min() > 0
        assert made["lower"].dtype.is_integer()
        errors.append(np.median(np.abs(np.log(made["prediction"].to_numpy() / rates[-60:]))))
    assert np.mean(errors) < 0.22


@pytest.mark.parametrize("classes", [["low", "high"], ["low", "middle", "high"]], ids=len)
def test_classes_beat_the_naive_forecast(classes):
    table = stores(periods=16)
    places = ((table["price"].to_numpy() - 1) / 2.01 * len(classes)).astype(int)
    table = table.with_columns(sales=np.array(classes)[places])
    panel = lltk.read_tasks(table, task="store", target="sales", time="month")
    report = lltk.Engine().run(panel)
    assert report.loss < 0.6 * report.baselines["naive"]


def test_a_class_beyond_the_limit_is_refused_and_the_earlier_periods_stay():
    table = stores(32, 2).with_columns(sales=np.append(np.arange(32), np.arange(32) + 1))
    engine = lltk.Engine("pooled", loss="multinomial", baselines=False)
    with pytest.raises(lltk.LltkError, match="33 classes, and with a time column the limit is 32"):
        engine.run(lltk.read_tasks(table, task="store", target="sales", time="month"))
    assert len(engine.probabilities("s0", {"price": 2.0})) == 32


def test_many_tasks_agree_with_the_same_rows_in_small_pages(monkeypatch):
    import lltk_dynamic.filtering
    import lltk_dynamic.learning

    table = stores(periods=8).sample(fraction=0.8, seed=0)
    whole = forecasts(table)["prediction"]
    for module in (lltk_dynamic.filtering, lltk_dynamic.learning):
        monkeypatch.setattr(module, "PAGE", 5)
    np.testing.assert_allclose(forecasts(table)["prediction"], whole, rtol=1e-7)


def test_the_naive_forecasts_repeat_the_latest_label_and_that_of_a_season_ago():
    y = [1.0, 5, 2, 3, 7, 4]
    table = series([*y, np.nan, np.nan, np.nan, np.nan])
    made = {
        meta: forecasts(table, lltk.Engine(meta), seasons=3)["prediction"].to_list()[1:]
        for meta in ("naive", "seasonal-naive")
    }
    assert made["naive"] == [*y, 4, 4, 4]
    assert made["seasonal-naive"] == [1, 5, 1, 5, 2, 3, 7, 4, 3]


def test_it_refuses_a_learner_that_it_would_not_use_and_a_table_without_time():
    with pytest.raises(lltk.UnmetNeed, match="cannot use oga"):
        forecasts(stores(2, 3), lltk.Engine("dynamic-prior", learner="oga"))
    with pytest.raises(lltk.UnmetNeed, match="time="):
        lltk.Engine("dynamic-prior").run(
            lltk.read_tasks(stores(2, 3), task="store", target="sales")
        )
