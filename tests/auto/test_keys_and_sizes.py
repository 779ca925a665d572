"""Tables whose tasks have keys of several parts, or differ in size."""

import numpy as np
import polars as pl
import pytest

import lltk

LEVELS = np.array([10.0, 40.0, 160.0, 640.0])


def sales(periods=12, stores=6):
    week, store, product = np.indices((periods, stores, len(LEVELS))).reshape(3, -1)
    y = LEVELS[product] * (1 + store / 50) * np.random.default_rng(0).normal(1, 0.05, len(week))
    return pl.DataFrame({"store": store, "product": product, "week": week, "y": y})


@pytest.mark.parametrize("time", [None, "week"])
def test_a_new_store_is_predicted_by_product(time):
    engine = lltk.Engine(baselines=False)
    engine.run(lltk.read_tasks(sales(), task=["store", "product"], target="y", time=time))
    asked = pl.DataFrame({"store": 99, "product": range(4), "week": 12})
    made = engine.predict_table(asked, interval=0.8)
    for column, share in (("prediction", 0.2), ("lower", 0.6), ("upper", 0.6)):
        assert made[column].to_numpy() == pytest.approx(LEVELS, rel=share)
    assert engine.predict((99, 3), {"week": 12}) == pytest.approx(LEVELS[3], rel=0.2)


def test_a_new_store_s_chances_follow_its_products_and_alone_borrows_nothing():
    table = (
        sales(40).with_columns(y=(pl.col("product") >= 2) ^ (pl.col("week") % 10 == 3)).drop("week")
    )
    asked, spans = pl.DataFrame({"store": 99, "product": [0, 3]}), {}
    for meta in ("learned-prior", "alone"):
        engine = lltk.Engine(meta, baselines=False)
        engine.run(lltk.read_tasks(table, task=["store", "product"], target="y"))
        spans[meta] = np.ptp(engine.predict_table(asked)["prediction"].to_numpy())
    assert spans == pytest.approx({"learned-prior": 0.8, "alone": 0.0}, abs=0.1)


@pytest.mark.parametrize("exposure", [None, "patients"])
def test_hospitals_of_equal_rates_are_not_ranked_by_size(exposure):
    rng, hospital = np.random.default_rng(3), np.arange(720) % 30
    patients = (
        rng.permutation(np.geomspace(50, 5000, 30))[hospital] * rng.uniform(0.8, 1.2, 720)
    ).round()
    worse = np.argsort(patients[:30])[22]
    rates = np.where(hospital == worse, 0.03, 0.02)
    table = pl.DataFrame(
        {"hospital": hospital, "patients": patients, "y": rng.poisson(rates * patients)}
    )
    engine = lltk.Engine(loss="poisson", baselines=False)
    engine.run(lltk.read_tasks(table, task="hospital", target="y", exposure=exposure))
    levels = engine.task_effects().filter(column="(level)")
    assert str(worse) in levels.filter(pl.col("lower") > 0)["task"]
    assert len(levels.filter((pl.col("lower") > 0) | (pl.col("upper") < 0))) <= 4
