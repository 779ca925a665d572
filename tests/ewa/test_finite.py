from concurrent.futures import ThreadPoolExecutor

import attrs
import numpy as np
import pytest
from hypothesis import given

import lltk
from lltk_ewa import EwaLL, EwaLLIntegrated, theorems
from tests.ewa import plain
from tests.ewa.plain import OGA, REPRESENTATIONS
from tests.streams import BARE, online_predictions, read_shops, related_tasks, shop_table

PRIOR = [0.5, 0.3, 0.2]
FIXED = {"representations": REPRESENTATIONS, "prior": PRIOR, "learning_rate": 3}


def first_column_tasks(count):
    rng = np.random.default_rng(0)
    rows = rng.uniform(-1, 1, (count, 30, 3))
    return [lltk.Task(t, X, rng.choice([-1, 1]) * X[:, 0]) for t, X in enumerate(rows)]


@given(plain.streams())
def test_ewa_ll_is_algorithm_1(tasks):
    engine = lltk.Engine(EwaLL(**FIXED), **OGA, **BARE)
    for task, (pi, advice) in zip(tasks, plain.exponential_weights(tasks, 3, PRIOR), strict=True):
        result = engine.learn(task)
        np.testing.assert_allclose(result.facts["weights"], pi)
        assert any(np.allclose(result.predictions, drawn) for drawn in advice)


@given(plain.streams())
def test_integrated_is_algorithm_5(tasks):
    expected = [pi @ advice for pi, advice in plain.exponential_weights(tasks, 3, PRIOR)]
    found = online_predictions(lltk.Engine(EwaLLIntegrated(**FIXED), **OGA, **BARE), tasks)
    np.testing.assert_allclose(found, np.concatenate(expected), atol=1e-12)


@pytest.mark.parametrize("draws", [1, 3])
def test_draws_follow_the_weights(draws):
    options = {
        "representations": [lambda X: 0 * X, lambda X: X],
        "prior": [1, 3],
        "learning_rate": 1,
    }
    meta = EwaLL(**options) if draws == 1 else EwaLLIntegrated(draws=draws, **options)
    engine = lltk.Engine(meta, learner="ewa", **BARE)
    tasks = [lltk.Task(t, [[1.0]], [0.5]) for t in range(400)]  # both lose 1/4 each time
    shares = online_predictions(engine, tasks)
    assert set(shares * draws) == set(range(draws + 1))
    assert shares.mean() == pytest.approx(0.75, abs=0.06)


@pytest.mark.parametrize("meta", [EwaLL, EwaLLIntegrated])
def test_it_finds_and_names_the_representation_that_the_tasks_share(meta):
    engine = lltk.Engine(meta(representations=dict(zip("abc", REPRESENTATIONS, strict=True))))
    report = engine.run(first_column_tasks(12))
    assert engine.explain().weights["a"] > 0.99
    assert report.visits[-1].loss < 0.05


def test_the_theorems_rate_is_on_offer_even_for_one_representation():
    plan = {"learning_rate": "theorem", "loss_bound": 4, "horizon": 50}
    for size in (3, 1):
        meta = EwaLL(representations=REPRESENTATIONS[:size], **plan)
        report = lltk.Engine(meta, **OGA).run(first_column_tasks(2))
        rate = theorems.finite_rate(representations=size, loss_bound=4, tasks=50)
        assert report.visits[0].facts["learning_rate"] == rate
        assert plain.bounds(report)["best-representation"].applies


def test_a_task_that_comes_back_goes_on_from_what_it_predicts():
    engine, tasks = lltk.Engine("ewa-ll"), first_column_tasks(8)
    engine.learn(tasks[0])
    before = engine.predict("0", tasks[0].X)
    engine.run(tasks[1:])
    np.testing.assert_array_equal(engine.predict("0", tasks[0].X), before)
    again = engine.learn(tasks[0])
    assert again.predictions[0] == pytest.approx(before[0])
    assert again.loss < 0.02


@pytest.mark.parametrize("learners", [["ewa", "oga"], {"t0": "ewa", "t2": "ewa"}])
def test_the_learner_may_differ_from_task_to_task(learners):
    engine = lltk.Engine(EwaLL(representations=[np.tanh], learners=learners), learner="oga")
    for task, learner in zip(related_tasks(4), ["ewa", "oga", "ewa", "oga"], strict=True):
        alone, seen = lltk.Engine("alone", learner=learner), np.tanh(task.X)
        expected = alone.learn(lltk.Task("a", seen, task.y)).predictions
        np.testing.assert_allclose(engine.learn(task).predictions, expected)
        np.testing.assert_allclose(engine.predict(task.name, task.X), alone.predict("a", seen))


@attrs.frozen
class NoisyLeastSquares(lltk.BatchLearner):
    def fit(self, Z, y, offset, ctx):
        return np.linalg.lstsq(Z, y)[0] + 1e-3 * ctx.rng.normal(size=Z.shape[1])

    def predict(self, state, Z, offset, ctx):
        return Z @ state


def test_a_random_batch_learner_gives_the_same_results_on_an_executor():
    meta, tasks = EwaLLIntegrated(representations=REPRESENTATIONS), first_column_tasks(5)
    serial = online_predictions(lltk.Engine(meta, learner=NoisyLeastSquares), tasks)
    assert np.abs(serial[-10:] - tasks[-1].y[-10:]).max() < 0.1

    class Counting(ThreadPoolExecutor):
        calls = 0

        def submit(self, *arguments):
            self.calls += 1
            return super().submit(*arguments)

    with Counting(2) as pool:
        engine = lltk.Engine(meta, learner=NoisyLeastSquares, executor=pool)
        np.testing.assert_array_equal(online_predictions(engine, tasks), serial)
    assert pool.calls == 15


def test_on_a_table_a_function_sees_standard_columns_and_the_learner_an_intercept():
    table = read_shops(shop_table())
    same = lltk.Engine(EwaLL(representations=[lambda X: X])).run(table)
    assert same.loss == pytest.approx(same.baselines["alone"])
    engine = lltk.Engine(
        EwaLL(representations={"size": lambda X: X[:, 1], "price": lambda X: X[:, 0]})
    )
    engine.run(table)
    assert engine.explain().weights["price"] > 0.99


@pytest.mark.parametrize("meta", ["ewa-ll", "ewa-ll-integrated"])
def test_the_default_set_transfers_on_a_table(meta):
    report = lltk.Engine(meta).run(read_shops(shop_table(20)))
    assert report.loss < 0.5 * report.baselines["alone"]


@pytest.mark.parametrize(
    "meta",
    [
        "ewa-ll:learners=[oga,bayes]",
        "ewa-ll-integrated:draws=3",
        "ewa-ll-integrated:atoms=2,draws=2",
        "ewa-ll-dictionary:window=3",
    ],
)
def test_resuming_changes_nothing(meta, tmp_path):
    tasks = [*read_shops(shop_table(6))] * 2
    first = lltk.Engine(meta)
    first.run(tasks[:4])
    first.save(tmp_path / "state")
    resumed = online_predictions(lltk.Engine.load(tmp_path / "state"), tasks[4:])
    np.testing.assert_array_equal(resumed, online_predictions(first, tasks[4:]))


@pytest.mark.parametrize(
    ("meta", "message"),
    [
        ("ewa-ll:learning_rate=theorem,horizon=5", "needs loss_bound"),
        ("ewa-ll:horizon=5", "only for learning_rate=theorem"),
        ("ewa-ll:learning_rate=0", "above 0"),
        ("ewa-ll:representations=[a,b]", "functions of the rows"),
        ("ewa-ll:prior=[1,2]", "each of 5 candidates"),
        ("ewa-ll:learners=[bays]", "Did you mean 'bayes'"),
        ("ewa-ll-integrated:window=3", "add atoms"),
        ("ewa-ll-integrated:atoms=2,prior=[1,2]", "drop atoms"),
        ("ewa-ll-dictionary:atoms=0", "atoms"),
        (EwaLL(representations={"short": lambda X: X[1:]}), "'short' must return features"),
        (EwaLL(representations={"holed": lambda X: X * np.nan}), "'holed' returned a value"),
    ],
)
def test_mistakes_are_named(meta, message):
    with pytest.raises(lltk.LltkError, match=message):
        lltk.Engine(meta).run(related_tasks(1))


class Centring:
    """A transformer that needs three rows."""

    random_state = None

    def fit(self, X):
        if len(X) < 3 or self.random_state is None:
            raise ValueError("too few rows")
        self.mean = X.mean(axis=0)

    def transform(self, X):
        return X - self.mean


def test_a_transformer_is_fitted_again_until_a_visit_has_enough_rows(caplog):
    engine, rng = (
        lltk.Engine(EwaLL(representations=[Centring()]), learner="ewa"),
        np.random.default_rng(0),
    )
    centres = []
    for t, rows in enumerate([1, 5, 4, 40, 80]):
        engine.learn(lltk.Task(t, np.full((rows, 1), float(rows)), rng.normal(size=rows)))
        centres.append(-engine.predict(t, [[0.0]])[0])
    assert centres == [0, 5, 5, 40, 40]
    assert "'Centring' cannot be fitted to 1 rows" in caplog.text
