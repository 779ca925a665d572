"""Peaks, sparse demand, products that end, and features that are not known ahead."""

import numpy as np
import polars as pl
import pytest

import lltk


def sales(tasks, periods, seed=0):
    """Tasks that sell about 100 in each period."""
    rng = np.random.default_rng(seed)
    task, time = np.tile(np.arange(tasks), periods), np.arange(periods).repeat(tasks)
    y = rng.uniform(80, 120, tasks)[task] * rng.normal(1, 0.05, len(task))
    return pl.DataFrame({"task": task, "time": time, "y": y})


def taught(frame):
    engine = lltk.Engine(baselines=False)
    engine.run(lltk.read_tasks(frame, task="task", target="y", time="time"))
    return engine


def test_a_flagged_peak_is_learned_from_its_first_time():
    flag = pl.col("time") % 20 == 19
    frame = sales(10, 40).with_columns(y=pl.col("y") * (1 + 2 * flag), promotion=flag.cast(int))
    last = frame.filter(pl.col("time") == 39)
    made = taught(frame.filter(pl.col("time") < 39)).predict_table(last.drop("y"))
    assert made["prediction"].mean() == pytest.approx(last["y"].mean(), rel=0.1)


def test_sparse_demand_is_forecast_at_its_mean():
    rng, frame = np.random.default_rng(1), sales(25, 80)
    frame = frame.with_columns(y=(rng.random(len(frame)) < 0.1) * rng.uniform(2, 8, len(frame)))
    made = taught(frame).predict_table(pl.DataFrame({"task": range(25), "time": 80}))
    assert made["prediction"].mean() == pytest.approx(0.5, rel=0.25)


def test_products_that_have_not_sold_yet_do_not_pull_the_others_toward_zero():
    rng, frame = np.random.default_rng(1), sales(200, 25)
    frame = frame.with_columns(y=(rng.random(len(frame)) < 0.1) * rng.uniform(2, 8, len(frame)))
    made = taught(frame).predict_table(pl.DataFrame({"task": range(200), "time": 25}))
    assert made["prediction"].mean() == pytest.approx(0.5, rel=0.2)


@pytest.mark.parametrize(("latest", "then"), [([3], 1), ([3, 3], 3), ([3, 3, 1], 1)])
def test_a_step_is_followed_from_its_second_label_and_a_spike_is_not(latest, then):
    frame = sales(10, 30 + len(latest))
    factors, level = np.ones(len(frame)), frame["y"][::10].mean()
    factors[300::10] = latest
    engine = taught(frame.with_columns(y=pl.col("y") * factors))
    made = engine.predict(0, {"time": 30 + len(latest)})
    assert made == pytest.approx(then * level, rel=0.15)


def test_a_product_that_has_ended_is_forecast_at_zero_until_it_sells_again():
    ended = (pl.col("task") == 2) & pl.col("time").is_between(25, 39)
    frame = sales(6, 43).with_columns(y=pl.col("y") * ~ended)
    assert taught(frame.filter(pl.col("time") < 40)).predict(2, {"time": 45}) < 0.1
    assert taught(frame).predict(2, {"time": 43}) > 50


def test_a_feature_that_is_blank_ahead_goes_on_as_in_its_task_with_a_wider_range():
    frame = sales(20, 41).with_columns(visitors=pl.col("y") * (1 + pl.col("task")))
    noise = np.random.default_rng(2).normal(1, 0.005, len(frame))
    frame = frame.with_columns(y=3 * pl.col("visitors") * noise)
    engine, last = taught(frame.filter(pl.col("time") < 40)), frame.filter(pl.col("time") == 40)
    blank = last.drop("y").with_columns(visitors=pl.lit(None, float))
    made = engine.predict_table(blank, interval=0.8)
    assert (made["prediction"] / last["y"] - 1).abs().max() < 0.2
    assert last["y"].is_between(made["lower"], made["upper"]).mean() >= 0.6


@pytest.mark.parametrize("blanks", [0, 1])
def test_a_blank_category_is_taken_for_the_task_s_own(blanks):
    north = pl.col("task") < 3
    region = pl.when(north).then(pl.lit("north")).otherwise(pl.lit("south"))
    frame = sales(6, 20).with_columns(y=pl.col("y") / 10 + 100 * north, region=region)
    frame = frame.with_columns(
        region=pl.when(pl.int_range(pl.len()) != 51 * blanks - 1).then("region")
    )
    made = taught(frame).forecast(1)["prediction"].to_numpy()
    assert made == pytest.approx([110] * 3 + [10] * 3, abs=4)


def test_a_step_in_a_series_without_noise_keeps_its_ranges_finite():
    step = (pl.col("task") == 0) & (pl.col("time") >= 20)
    engine = taught(sales(4, 30).with_columns(y=1.0 + pl.col("task") + 1e6 * step))
    assert engine.predict(0, {"time": 30}) == pytest.approx(1e6, rel=0.01)
    assert np.isfinite(engine.quantiles(0, {"time": 30}, [0.1, 0.9])).all()
