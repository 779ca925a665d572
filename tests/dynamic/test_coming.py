"""`Engine.forecast` and `lltk forecast`: the coming periods, and their totals."""

import io
import pickle

import attrs
import numpy as np
import polars as pl
import pytest

import lltk
from lltk.predictions import totals
from lltk.state.recent_errors import RecentErrors
from tests.benchmarks.totals import coverage, sales
from tests.dynamic.panels import series, stores

FIGURES = ["prediction", "lower", "upper"]
TABLE = stores(tasks=4, periods=23)
PAST, FUTURE = TABLE[:80], TABLE[80:].drop("sales")
KEYED = {"task": ["store", "product"], "target": "sold", "time": "week"}


def taught(table, **options):
    engine = lltk.Engine(baselines=False, loss=options.pop("loss", None))
    options = {"task": "store", "target": "sales", "time": "month"} | options
    engine.run(lltk.read_tasks(table, **options))
    return engine


@pytest.fixture(scope="module")
def engine():
    return taught(PAST)


def test_a_forecast_is_what_predict_gives_for_the_same_rows(engine, caplog):
    made = engine.forecast(3, FUTURE.reverse(), interval=0.9).sort("ahead", "task")
    assert made.columns == ["task", "time", "ahead", *FIGURES]
    assert made["time"].to_list() == FUTURE["month"].cast(str).to_list()
    assert made[FIGURES].equals(engine.predict_table(FUTURE, interval=0.9)[FIGURES])
    assert "taken as known in the coming periods: 'price'" in caplog.text


def test_features_that_are_not_given_are_blank(engine, caplog):
    blank = engine.predict_table(FUTURE.with_columns(price=np.nan), interval=0.8)[FIGURES]
    for future in (None, FUTURE.drop("price")):
        assert engine.forecast(3, future).sort("ahead", "task")[FIGURES].equals(blank)
    assert "not known in the coming periods: 'price'" in caplog.text
    part = engine.forecast(3, FUTURE[:4]).sort("ahead", "task")[FIGURES]
    assert part[:4].equals(engine.predict_table(FUTURE[:4], interval=0.8)[FIGURES])
    assert "known only in part" in caplog.text


@pytest.mark.parametrize("absent", ["store", "month"])
def test_rows_without_a_task_or_a_time_hold_for_all(engine, absent):
    full = FUTURE.with_columns(pl.first("price").over({"store": "month", "month": "store"}[absent]))
    assert engine.forecast(3, full.drop(absent).unique()).equals(engine.forecast(3, full))


def test_stopped_series_are_left_out_and_those_with_gaps_are_not(caplog):
    t, store = pl.col("month").rank("dense"), pl.col("store")
    absent = ((store == "s0") & (t > 12)) | ((store == "s1") & (t % 4 != 1))
    engine = taught(PAST.filter(~absent & ~((store == "s2") & (t == 20))))
    assert engine.forecast(1)["task"].to_list() == ["s1", "s2", "s3"]
    assert "1 series stopped well before 2021-08-01, and is left out: 's0'" in caplog.text
    total = engine.forecast(1, total_by="all")["prediction"].item()
    assert total == pytest.approx(engine.forecast(1)["prediction"].sum())
    named = FUTURE.with_columns(store.replace("s3", "new"))
    assert engine.forecast(1, named)["task"].to_list() == ["s0", "s1", "s2", "s3", "new"]


def test_several_rows_in_a_period_are_refused_until_they_are_summed():
    lines = pl.concat([PAST, PAST])
    with pytest.raises(lltk.LltkError, match="sum_by="):
        taught(lines).forecast(2)
    made = taught(lines, sum_by="month").forecast(2)
    assert made["prediction"].mean() == pytest.approx(2 * PAST["sales"].mean(), rel=0.2)


def test_counts_need_their_exposures():
    counts = PAST.with_columns(pl.col("sales").round(), hours=2.0).drop("price")
    engine = taught(counts, exposure="hours")
    with pytest.raises(lltk.LltkError, match="'hours' for every task"):
        engine.forecast(2)
    short, long = (engine.forecast(2, FUTURE.with_columns(hours=h)) for h in (2.0, 4.0))
    assert (long["prediction"] / short["prediction"]).to_list() == pytest.approx([2] * 8, rel=0.05)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"horizon": 0}, "1 or more"),
        ({"horizon": 2.5}, "1 or more"),
        ({"horizon": 2, "interval": 80}, "between 0 and 1"),
        ({"horizon": 2, "total_by": "price"}, "a column that names the tasks"),
        ({"horizon": 2, "future": PAST}, "no row at a coming period"),
        ({"horizon": 2, "future": FUTURE.drop("store")}, "rows that differ at 2021-09-01"),
        ({"horizon": 2, "future": FUTURE[["price"]]}, "needs the column 'store' or 'month'"),
    ],
)
def test_bad_requests_are_refused(engine, arguments, message):
    with pytest.raises(lltk.LltkError, match=message):
        engine.forecast(**arguments)


def test_an_engine_needs_a_time_and_two_periods():
    with pytest.raises(lltk.LltkError, match="time="):
        taught(PAST, time=None).forecast(2)
    with pytest.raises(lltk.LltkError, match="one period"):
        taught(series([3.0])).forecast(2)


def test_the_total_of_one_task_is_that_task(engine):
    own, total = engine.forecast(3), engine.forecast(3, total_by="store")
    np.testing.assert_allclose(total[FIGURES], own[FIGURES])


def test_totals_do_not_depend_on_how_the_periods_arrived():
    table = sales(np.random.default_rng(0), 2, 3, 14, passing=1.0)
    whole, stepped = taught(table, **KEYED), lltk.Engine(baselines=False)
    for period in lltk.read_tasks(table, **KEYED):
        stepped = pickle.loads(pickle.dumps(stepped))
        stepped.learn(period)
    made = whole.forecast(3, total_by="store")
    assert made["task"].to_list() == list("000111")
    assert made.equals(stepped.forecast(3, total_by="store"))


def test_a_state_without_a_record_of_errors_takes_tasks_to_err_as_one(caplog):
    engine = taught(PAST)
    engine._state.timeline = attrs.evolve(engine._state.timeline, errors=RecentErrors())
    total = engine.forecast(1, total_by="all")
    np.testing.assert_allclose(total[FIGURES], engine.forecast(1)[FIGURES].sum())
    assert "err as one" in caplog.text


@pytest.mark.parametrize("correlation", [0.0, 0.3])
def test_the_range_of_a_sum_of_normal_errors(correlation):
    rng, tasks, z = np.random.default_rng(0), 50, 1.2816
    common, own = rng.normal(size=(2000, 1)), rng.normal(size=(2000, tasks))
    errors = correlation**0.5 * common + (1 - correlation) ** 0.5 * own
    margins, levels = np.full((1, tasks, 2), [-z, z]), np.array([0.1, 0.9])
    found = totals.range_of_total(margins, np.ones((1, tasks)), errors, levels)
    exact = z * (tasks + correlation * tasks * (tasks - 1)) ** 0.5
    assert found[0] == pytest.approx([-exact, exact], rel=0.05)


@pytest.mark.parametrize("shocks", [{}, {"passing": 1.0}], ids=["independent", "shared"])
def test_the_ranges_of_totals_hold(shocks):
    held = coverage(seeds=1, origins=40, stores=8, products=4, history=40, **shocks)
    assert all(0.7 <= share <= 0.9 for share in held["store"]), held


def test_the_command_writes_what_the_engine_gives(engine, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    engine.save("s.lltk")
    FUTURE.write_csv("future.csv")
    printed = cli("forecast", "s.lltk", "future.csv", "--horizon", "3", "--interval", "0.5").out
    assert pl.read_csv(io.StringIO(printed)).equals(engine.forecast(3, FUTURE, 0.5))
    cli("forecast", "s.lltk", "--horizon", "2", "--total-by", "all", "--predictions", "all.csv")
    assert pl.read_csv("all.csv").equals(engine.forecast(2, total_by="all"))


def test_a_category_that_is_fixed_in_each_task_need_not_be_given():
    south = pl.col("store") > "s1"
    region = pl.when(south).then(pl.lit("south")).otherwise(pl.lit("north"))
    engine = taught(PAST.drop("price").with_columns(pl.col("sales") + 900 * south, region=region))
    given = engine.forecast(
        2, pl.DataFrame({"store": engine.tasks, "region": ["north"] * 2 + ["south"] * 2})
    )
    np.testing.assert_allclose(engine.forecast(2)["prediction"], given["prediction"], rtol=0.02)
