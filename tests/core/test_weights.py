"""A task's weights and exposures reach the model, or are refused by name."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import lltk
from tests.streams import online_predictions, related_tasks
from tests.testing import sound

METAS = ["auto", "learned-prior", "alone", "pooled"]


def weighted(tasks, weight):
    return [lltk.Task(task.name, task.X, task.y, weight=weight) for task in tasks]


def claims(tasks=20):
    """Counts at the rate 3 an hour, over very different hours."""
    rng = np.random.default_rng(0)
    for name, hours in enumerate(10 ** rng.uniform(-0.5, 1.5, (tasks, 15))):
        yield lltk.Task(name, rng.normal(size=(15, 1)), rng.poisson(3 * hours), exposure=hours)


@pytest.mark.parametrize("meta", ["alone", "pooled"])
def test_a_weight_of_two_is_the_row_twice(meta):
    (task,), weight = related_tasks(1), np.arange(20) % 3 + 1
    once, repeated = lltk.Engine(meta), lltk.Engine(meta)
    once.run(weighted([task], weight))
    repeated.learn(task.take(np.arange(20).repeat(weight)))
    assert_allclose(once.predict(task), repeated.predict(task))


@pytest.mark.parametrize("loss", ["square", "logistic", "poisson"])
@pytest.mark.parametrize("meta", METAS)
def test_predictions_lean_to_the_heavier_rows(meta, loss):
    rng, engine = np.random.default_rng(0), lltk.Engine(meta, loss=loss, scale=True)
    Xs, ys = rng.normal(size=(10, 30, 1)), rng.integers(2, size=(10, 30))
    engine.run(lltk.Task(t, Xs[t], y, weight=0.4 + 1.2 * y) for t, y in enumerate(ys))
    assert engine.predict(9, [[0.0]]) == pytest.approx(0.8, abs=0.1)


def test_the_loss_is_a_weighted_mean():
    weight = np.linspace(0.5, 3, 20)
    engine, (first, second) = lltk.Engine(), weighted(related_tasks(2), weight)
    engine.learn(first)
    result = engine.learn(second)
    errors = result.predictions - second.y
    assert result.loss == pytest.approx(np.average(errors**2, weights=weight))


def test_a_row_of_no_weight_is_only_predicted():
    weights = np.random.default_rng(0).integers(2, size=(20, 20)).astype(float)
    weights[17] = 0
    pairs = list(zip(related_tasks(20), weights, strict=True))
    light = [lltk.Task(t.name, t.X, t.y, weight=weight) for t, weight in pairs]
    blank = [lltk.Task(t.name, t.X, np.where(weight, t.y, np.nan)) for t, weight in pairs]
    results = []
    lltk.Engine().run(light, each=results.append)
    made = np.concatenate([result.predictions for result in results])
    assert_array_equal(made, online_predictions(lltk.Engine(), blank))


@pytest.mark.parametrize("meta", METAS)
def test_an_exposure_multiplies_the_mean_count(meta):
    engine = lltk.Engine(meta, loss="poisson", scale=True)
    engine.run(claims())
    rows = lltk.Task(19, np.zeros((2, 1)), [np.nan] * 2, exposure=[1, 20])
    hour, longer = engine.predict(rows)
    assert hour == pytest.approx(3, rel=0.25)
    assert longer / hour == pytest.approx(20, rel=0.05)
    assert engine.predict(19, [[0.0]]) == pytest.approx(hour)
    lower, upper = engine.quantiles(rows, None, [0.1, 0.9])[1]
    assert 30 < lower < longer < upper < 100


def test_weights_and_exposures_give_the_same_bits_in_any_batches():
    weight = np.linspace(0.5, 2, 15)
    tasks = [lltk.Task(t.name, t.X, t.y, weight=weight, exposure=t.exposure) for t in claims(30)]
    results = []
    lltk.Engine(loss="poisson").run(tasks, each=results.append)
    made = np.concatenate([result.predictions for result in results])
    assert_array_equal(made, online_predictions(lltk.Engine(loss="poisson"), tasks))


@pytest.mark.parametrize(
    ("meta", "learner", "name"),
    [
        ("ewa-ll", None, "ewa-ll"),
        (sound.Separately(), None, "separately"),
        ("alone", "oga", "oga"),
        ("auto", "oga", "oga"),
        ("pooled", sound.Ridge(), "ridge"),
    ],
    ids=str,
)
def test_a_component_that_takes_no_weights_says_so_and_learns_nothing(meta, learner, name):
    engine, tasks = lltk.Engine(meta, learner=learner), related_tasks(2)
    heavy = weighted(tasks, np.full(20, 2.0))[1]
    engine.learn(tasks[0])
    with pytest.raises(lltk.UnmetNeed, match=f"{name} cannot take weights"):
        engine.learn(heavy)
    assert engine.tasks == ("t0",)
    assert np.isfinite(engine.predict(heavy)).all()  # weights say nothing about a prediction


def test_a_meta_updater_of_single_visits_refuses_exposures():
    class Counting(sound.Separately):
        families = ("count",)

    with pytest.raises(lltk.UnmetNeed, match="counting cannot take weights or exposures"):
        lltk.Engine(Counting(), loss="poisson").run(claims(1))


def test_an_exposure_needs_counts():
    (task,), engine = claims(1), lltk.Engine()
    for call in (engine.learn, engine.predict):
        with pytest.raises(lltk.UnmetNeed, match=r"exposure, which is for counts.*loss='poisson'"):
            call(task)


@pytest.mark.parametrize("what", ["weight", "exposure"])
def test_certifying_refuses_both(what):
    task = related_tasks(1, classes=True)[0]
    task = lltk.Task("a", task.X, task.y, **{what: np.full(20, 2.0)})
    engine = lltk.Engine("vote-sequential")
    for call in (engine.learn, lambda task: engine.learn_questions([task])):
        with pytest.raises(lltk.UnmetNeed, match="cannot take weights or exposures"):
            call(task)


def calls():
    """Calls at the rate 3 an hour. The rows of no weight are nonsense."""
    rng, desk, week = np.random.default_rng(0), np.tile(np.arange(5), 16), np.arange(16).repeat(5)
    hours, weight = rng.uniform(1, 20, 80), rng.choice([0, 1, 1, 2], 80)
    columns = {"desk": desk, "week": week, "hours": hours, "w": weight}
    return pl.DataFrame(columns | {"n": np.where(weight, rng.poisson(3 * hours), 200)})


@pytest.mark.parametrize("time", [None, "week"])
def test_a_tables_columns_reach_the_model_however_it_is_taught_or_asked(time):
    table = lltk.read_tasks(
        calls(), task="desk", target="n", time=time, weight="w", exposure="hours"
    )
    whole, one_by_one = lltk.Engine(), lltk.Engine()
    assert whole.run(table).loss_name == "poisson"
    for part in table:
        one_by_one.learn(part)
    rows = pl.DataFrame({"desk": 2, "week": 16, "hours": [1.0, 10.0]})
    made = whole.predict(2, rows)
    assert_allclose(made, [3, 30], rtol=0.2)
    assert_array_equal(one_by_one.predict(2, rows), made)
    assert_array_equal(whole.predict_table(rows)["prediction"], made)
    assert whole.predict(2, rows.row(1, named=True)) == pytest.approx(made[1])
