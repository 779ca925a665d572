import json
import math

import numpy as np
import polars as pl
import pytest

import lltk
from tests.benchmarks import effects as benchmark


@pytest.fixture(scope="module")
def table():
    return benchmark.mixed_table(np.random.default_rng(0), "square", 30, 20)


@pytest.fixture(scope="module")
def engine(table):
    return benchmark.learned(table, "square")


@pytest.mark.parametrize("loss", benchmark.LOSSES.values())
def test_intervals_cover_the_true_effects(loss):
    assert benchmark.covered(loss, 12, 20, streams=8).mean() >= 0.875


def test_a_balanced_table_gets_the_t_interval_of_its_tasks_slopes():
    rng, x = np.random.default_rng(0), np.tile(np.linspace(-1, 1, 10), 25)
    task = np.repeat(np.arange(25), 10)
    y = rng.normal(0, 1, 25)[task] + rng.normal(2, 1, 25)[task] * x + rng.normal(0, 0.5, 250)
    slopes = np.polyfit(x[:10], y.reshape(25, 10).T, 1)[0]
    found = benchmark.learned(pl.DataFrame({"task": task, "x": x, "y": y}), "square").explain()
    effect, error = found.effects["x"], slopes.std(ddof=1) / 5
    assert (effect.estimate, effect.standard_error) == pytest.approx((slopes.mean(), error), 0.01)
    assert effect.upper - effect.estimate == pytest.approx(2.064 * error, rel=0.01)


def test_categories_stand_against_a_reference_and_constant_columns_have_no_spread(engine):
    found = engine.explain()
    assert list(found.effects) == ["(intercept)", *benchmark.TRUTH]
    kind = found.effects["kind = b"]
    assert kind.reference == "a"
    assert kind.estimate == pytest.approx(found.shared["kind = b"] - found.shared["kind = a"])
    assert found.effects["varies"].spread == pytest.approx(0.3, abs=0.12)
    assert found.effects["size"].spread is None
    assert [name for name, spread in found.spread.items() if math.isnan(spread)] == ["size"]


def test_collinear_columns_get_no_interval_and_spoil_no_other(engine, table):
    found = benchmark.learned(table.with_columns(twice=2 * pl.col("fixed")), "square").explain()
    assert (found.effects["fixed"].lower, found.effects["twice"].lower) == (None, None)
    plain = engine.explain().effects["varies"]
    assert found.effects["varies"].lower == pytest.approx(plain.lower, abs=0.01)


def test_all_tasks_own_effects_come_as_one_frame(engine, cli, tmp_path):
    frame = engine.task_effects()
    assert frame.height == 30 * (2 + len(benchmark.TRUTH))
    own = engine.explain(7).own_effects["varies"]
    row = frame.row(by_predicate=(pl.col("task") == "7") & (pl.col("column") == "varies"))
    assert row[2:] == pytest.approx((own.estimate, own.standard_error, own.lower, own.upper))
    assert frame.filter(column="(level)")["estimate"].mean() == pytest.approx(0, abs=0.01)

    engine.save(tmp_path / "state")
    shown = cli("explain", tmp_path / "state", "--effects", tmp_path / "own.csv", "--json").out
    assert pl.read_csv(tmp_path / "own.csv").shape == frame.shape
    assert json.loads(shown)["effects"]["size"]["spread"] is None


def test_a_meta_updater_without_effects_says_so(table):
    with pytest.raises(lltk.LltkError, match="no effects of single tasks"):
        benchmark.learned(table[:40], "square", "alone").task_effects()


def test_sharp_effects_are_not_understated():
    tasks = benchmark.sharp_tasks(
        np.random.default_rng(0), lambda r: r.normal(benchmark.SHARP, 0.7)
    )
    engine = lltk.Engine("learned-prior", loss="logistic")
    engine.run(lltk.Task(name, *pair) for name, pair in enumerate(tasks))
    assert engine.explain().shared["x0"] == pytest.approx(4, rel=0.1)
