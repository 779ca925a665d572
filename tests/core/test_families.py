"""Counts, positive numbers and many classes, and the plugins that do not take them."""

import attrs
import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax

import lltk
from lltk.testing.subjects import subjects_of
from lltk_basics import Pooled


def count_tasks(tasks, rows, level=1.0, dispersion=0.0):
    rng = np.random.default_rng(0)
    for name in range(tasks):
        X = rng.standard_normal((rows, 2))
        means = np.exp(level + rng.normal(0, 0.5) + X @ [0.4, -0.2])
        noise = rng.gamma(1 / dispersion, dispersion, rows) if dispersion else 1.0
        yield lltk.Task(name, X, rng.poisson(means * noise))


def choices(tasks=12, rows=25, names=("bus", "car", "train")):
    """A table in which a low price favours the first class, and a high one the last."""
    rng = np.random.default_rng(0)
    price = rng.standard_normal(tasks * rows)
    tastes = rng.normal(0, 0.7, (tasks, len(names))).repeat(rows, axis=0)
    shares = softmax(tastes + np.outer(price, np.linspace(-2, 2, len(names))), axis=1)
    chosen = [names[rng.choice(len(names), p=own)] for own in shares]
    return pl.DataFrame({"town": np.arange(tasks).repeat(rows), "price": price, "mode": chosen})


def taught(engine, table):
    return engine.run(engine.read_tasks(table, task="town", target="mode"))


@attrs.frozen
class OldPlugin(Pooled):
    """It gives up its parent's counts, and has a check that forgets its parent's."""

    families = ("real", "binary")

    def check(self, ctx):
        pass


def test_counts_do_not_enrol_a_plugin_or_its_checks():
    with pytest.raises(lltk.UnmetNeed, match="oldplugin is for numbers and two classes"):
        lltk.Engine(OldPlugin(), loss="poisson").run(count_tasks(1, 5))
    (subject,) = subjects_of(OldPlugin)
    assert {run.loss.family for run in subject.runs} == {"real", "binary"}


@pytest.mark.parametrize(("level", "dispersion"), [(-1.0, 0.0), (2.0, 0.5), (12.0, 0.05)])
def test_counts_give_effects_on_the_log_scale(level, dispersion):
    engine = lltk.Engine("learned-prior", loss="poisson")
    engine.run(count_tasks(60, 30, level, dispersion))
    found = engine.explain()
    assert_allclose([found.shared["x0"], found.shared["x1"]], [0.4, -0.2], atol=0.08)
    assert found.shared["(intercept)"] == pytest.approx(level, abs=0.2)
    learned = engine.inspect()[0].likelihood.dispersion
    assert learned == pytest.approx(dispersion, rel=0.2, abs=0 if dispersion else 0.1)


def test_auto_predicts_mean_counts_under_its_bound():
    engine, tasks, results = lltk.Engine(loss="poisson"), list(count_tasks(60, 20, 2, 1)), []
    report = engine.run(tasks, each=results.append)
    predicted = np.mean([result.predictions for result in results[5:]])
    assert predicted == pytest.approx(np.mean([task.y for task in tasks[5:]]), rel=0.1)
    (bound,) = (bound for bound in report.bounds if bound.applies)
    assert bound.measured <= bound.value


def test_counts_in_step_with_a_column_do_not_explode():
    rng, engine = np.random.default_rng(0), lltk.Engine(loss="poisson")
    for name, people in enumerate(rng.lognormal(3, 1, (20, 15, 1))):
        engine.learn(lltk.Task(name, people, rng.poisson(people[:, 0])))
    assert_allclose(engine.predict(19, [[20], [1000]]), [20, 1000], rtol=0.3)


@pytest.mark.parametrize("label", [-1, 2.5])
def test_a_label_that_is_no_count_is_refused(label):
    engine = lltk.Engine("alone", loss="poisson")
    with pytest.raises(lltk.LltkError, match=f"Task 'a': the label {label} is not a count"):
        engine.learn(lltk.Task("a", [[0], [1]], [3, label]))
    assert not engine.tasks


@pytest.mark.parametrize("meta", ["auto", "alone"])
def test_no_prediction_is_negative_until_a_label_is(meta):
    engine, X = lltk.Engine(meta, scale=True), np.linspace(0, 1, 20)[:, None]
    engine.learn(lltk.Task("a", X, 10 * X[:, 0]))
    assert engine.predict("a", [[-1]])[0] >= 0
    made = engine.learn(lltk.Task("a", [[-1], [-1], [-1]], [np.nan, -10, np.nan])).predictions
    assert made[0] == made[1] >= 0 > made[2]
    assert engine.predict("a", [[-1]])[0] < 0


@pytest.mark.parametrize("rows", [15, 40])
def test_small_tasks_do_not_drown_among_large_ones(rows):
    rng, engine, errors = np.random.default_rng(1), lltk.Engine(), []
    for name, size in enumerate(rng.choice([1, 10, 100, 1e3, 1e4], 60)):
        X = rng.standard_normal((2 * rows, 2))
        means = size * np.exp(X @ [0.2, -0.1])
        engine.learn(lltk.Task(name, X[:rows], means[:rows] * rng.normal(1, 0.05, rows)))
        if size == 1 and name > 20:
            errors.append(np.abs(engine.predict(name, X[rows:]) / means[rows:] - 1).mean())
    assert np.mean(errors) < 0.02
    (bound,) = (bound for bound in engine.report().bounds if bound.applies)
    assert bound.measured <= bound.value


@pytest.mark.parametrize("meta", ["learned-prior", "ewa-ll", OldPlugin()], ids=str)
def test_words_are_classes_for_any_meta_updater(meta):
    engine, table = lltk.Engine(meta), choices()
    report = taught(engine, table)
    assert report.loss_name == "multinomial"
    assert max(report.loss, *report.baselines.values()) < np.log(3)
    assert all("many classes" in bound.reason for bound in report.bounds)
    rows = engine.predict_table(pl.DataFrame({"town": [0, 99], "price": [-3, 3]}))
    assert rows["prediction"].to_list() == ["bus", "train"]
    assert_allclose(rows.select("p_bus", "p_car", "p_train").sum_horizontal(), 1)


def test_a_class_may_first_come_in_a_later_table(tmp_path):
    engine = lltk.Engine("learned-prior", loss="multinomial")
    taught(engine, choices(names=("car", "train")))
    engine.save(tmp_path / "state")
    engine = lltk.Engine.load(tmp_path / "state")
    taught(engine, choices(names=("bike", "CAR", "train")))
    rows = engine.predict_table(pl.DataFrame({"town": [0, 0], "price": [-3, 3]}))
    assert [title for title in rows.columns if title[:2] == "p_"] == ["p_car", "p_train", "p_bike"]
    assert rows["p_bike"][0] > 0.3
    assert rows["prediction"][1] == "train"


def test_numbers_are_classes_when_the_loss_says_so():
    engine = lltk.Engine("pooled", loss="multinomial")
    table = engine.read_tasks(choices(names=(10, 2, 7)), task="town", target="mode")
    assert (table.schema.target.levels, table.notices) == ((2, 7, 10), ())
    engine.run(table)
    rows = engine.predict_table(pl.DataFrame({"town": [0, 0], "price": [-3, 3]}))
    assert rows["prediction"].to_list() == [10, 7]
    assert {"p_2", "p_7", "p_10"} <= set(rows.columns)


def test_in_arrays_a_class_is_unknown_until_its_first_label():
    def learned(labels):
        engine = lltk.Engine("learned-prior", loss="multinomial")
        return engine.learn(lltk.Task("a", np.arange(6.0)[:, None], labels))

    two, three = learned([5, 3, 5, 3, 5, 3]), learned([5, 3, 5, 9, 5, 3])
    assert_array_equal(two.predictions[:4], three.predictions[:4])
    assert_allclose(two.probabilities[5][:4], three.probabilities[5][:4], rtol=1e-12)
    assert_array_equal(three.probabilities[9] > 0, [0, 0, 0, 0, 1, 1])


@pytest.mark.parametrize(
    ("loss", "names", "message"),
    [
        ("square", ("a", "b", "c"), "has 3 classes .* need the multinomial loss"),
        ("poisson", ("a", "b"), "needs counts, and 'mode' holds words"),
    ],
)
def test_a_loss_that_does_not_fit_the_words_is_refused(loss, names, message):
    with pytest.raises(lltk.LltkError, match=message):
        taught(lltk.Engine("alone", loss=loss), choices(2, names=names))


def test_a_quantity_is_not_taken_for_hundreds_of_classes():
    table = choices().with_columns(mode=pl.col("price") * 2)
    with pytest.raises(lltk.LltkError, match="300 values, and the limit for classes is 100"):
        taught(lltk.Engine(loss="multinomial"), table)


def test_a_first_count_far_from_the_prior_is_not_taken_for_dispersion():
    y = np.random.default_rng(0).poisson(5000, 30).astype(float)
    result = lltk.Engine("alone", loss="poisson", scale=True).learn(
        lltk.Task(0, np.ones((30, 1)), y)
    )
    assert result.predictions[-1] == pytest.approx(5000, rel=0.1)
