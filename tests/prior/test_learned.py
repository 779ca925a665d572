import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import lltk
from tests.benchmarks.hierarchical import hierarchical
from tests.prior.streams import as_classes, late_loss, linear_tasks, nightly, trained

PRIORS = ["learned-prior", "learned-curves:noise=per-task", "boosted-prior:rows=64"]


@pytest.mark.parametrize("covariance", ["shrunk", "full", "diagonal"])
def test_it_recovers_the_mean_and_spread_that_made_the_tasks(covariance):
    tasks = linear_tasks(tasks=200, spread=(0.5, 0.0, 1.0))
    found = trained(f"learned-prior:covariance={covariance}", tasks).explain("7")
    assert_allclose(list(found.shared.values()), [0, 2, -1, 0], atol=0.15)
    assert_allclose(list(found.spread.values()), [0, 0.5, 0, 1], atol=0.12)
    least_squares = np.linalg.lstsq(tasks[7].X, tasks[7].y)[0]
    assert_allclose(list(found.own.values())[1:], least_squares, atol=0.25)


def test_it_matches_a_plain_hierarchical_model():
    tasks = linear_tasks(tasks=60)
    predictions = hierarchical([(task.X, task.y) for task in tasks], classes=False)
    plain = [np.mean((p - task.y) ** 2) for p, task in zip(predictions, tasks, strict=True)]
    assert late_loss("learned-prior", tasks) < 1.02 * np.mean(plain[30:])


@pytest.mark.parametrize("learner", ["bayes", "bayes:penalty=2", "oga"])
@pytest.mark.parametrize("loss", ["square", "logistic"])
def test_it_helps_any_learner(learner, loss):
    tasks = linear_tasks() if loss == "square" else as_classes(linear_tasks())
    options = {"learner": learner, "loss": loss}
    assert late_loss("learned-prior", tasks, **options) < 0.7 * late_loss("alone", tasks, **options)


@pytest.mark.parametrize(("meta", "gain"), [("learned-curves", 0.2), ("boosted-prior", 0.6)])
def test_curves_and_trees_find_a_bend(meta, gain):
    tasks = linear_tasks(tasks=16, rows=80, bend=1.0)
    assert late_loss(meta, tasks) < gain * late_loss("learned-prior", tasks)


def test_noise_per_task_helps_where_tasks_differ_in_it():
    quiet, loud = linear_tasks(0, noise=0.1, tasks=20), linear_tasks(1, noise=3, prefix="loud")
    tasks = [task for pair in zip(quiet, loud, strict=False) for task in pair]
    engines = [lltk.Engine(f"learned-prior:noise={noise}") for noise in ("per-task", "shared")]
    own, shared = ([visit.loss for visit in engine.run(tasks).visits[20::2]] for engine in engines)
    assert np.mean(own) < 0.8 * np.mean(shared)


def test_older_tasks_still_count_toward_the_mean():
    tasks = linear_tasks(tasks=1500, rows=4, mean=(1.0,) * 3, spread=0.0, noise=1.0)
    late = linear_tasks(1, tasks=500, rows=4, mean=(0.0,) * 3, spread=0.0, noise=1.0, prefix="b")
    found = trained("learned-prior", tasks + late).explain()
    assert_allclose(list(found.shared.values())[1:], 0.8, atol=0.15)


@pytest.mark.parametrize("learner", ["bayes", "bayes:penalty=2"])
def test_tasks_fed_a_row_a_night_learn_as_much_as_whole_ones(learner):
    tasks, fresh = linear_tasks(tasks=12), np.random.default_rng(1).standard_normal((20, 3))
    whole, pieces = (
        trained("learned-prior", stream, learner=learner) for stream in (tasks, nightly(tasks))
    )
    for name in ("0", "11", "unknown"):
        assert_allclose(pieces.predict(name, fresh), whole.predict(name, fresh), atol=0.2)


def test_a_window_forgets_an_old_family_and_keeps_its_tasks():
    old, new = linear_tasks(rows=5), linear_tasks(1, rows=5, mean=(-3, 3, 3), prefix="new")
    engine, X = trained("learned-prior:window=64", old), np.eye(3)
    before = engine.predict("20", X)
    engine.run(new)
    assert_allclose(engine.predict("unknown", X), [-3, 3, 3], atol=0.4)
    assert_allclose(engine.predict("20", X), before, atol=0.2)


def test_tiny_noise_is_no_obstacle():
    tasks = linear_tasks(spread=0.0, noise=1e-4)
    assert late_loss("learned-prior", tasks) < 1e-6


@pytest.mark.parametrize("meta", PRIORS)
@pytest.mark.parametrize("loss", ["square", "logistic"])
def test_awkward_columns_and_tasks(meta, loss):
    rng, engine = np.random.default_rng(0), lltk.Engine(meta, loss=loss)
    for t, rows in enumerate([1, 1, 6, 30, 2, 1, 12, 12]):
        x = rng.standard_normal(rows)
        X = np.column_stack([x, 2 * x, np.full(rows, t), np.zeros(rows), x > 0, x <= 0])
        y = np.ones(rows) if t < 3 else lltk.sign(x)
        assert np.isfinite(engine.learn(lltk.Task(t, X, y)).predictions).all()
    high, low = engine.predict("new", [[1, 2, 5, 0, 1, 0], [-1, -2, 5, 0, 0, 1]])
    assert high > low + 0.3


@pytest.mark.parametrize("loss", ["square", "logistic"])
def test_columns_whose_scale_jumps_between_tasks(loss):
    rng, engine = np.random.default_rng(0), lltk.Engine("learned-curves:window=8", loss=loss)
    for t, scale in enumerate([1e-6, 1e6, 1, 1e-3, 1e9, 1e-6, 1e4, 1]):
        X = scale * rng.integers(-2, 3, (10, 3))
        y = X.sum(axis=1) + t if loss == "square" else lltk.sign(X.sum(axis=1))
        assert np.isfinite(engine.learn(lltk.Task(t % 5, X, y)).predictions).all()


@pytest.mark.parametrize("meta", PRIORS)
def test_state_resumes_exactly_and_does_not_grow_with_rows(meta, tmp_path):
    sizes = []
    for rows in (300, 3000):  # both have enough rows for trees
        *tasks, last = linear_tasks(tasks=3, rows=rows)
        engine = trained(meta, tasks)
        engine.save(tmp_path / "state")
        sizes.append((tmp_path / "state").stat().st_size)
    loaded = lltk.Engine.load(tmp_path / "state")
    for task in (last, tasks[0]):
        assert_array_equal(loaded.learn(task).predictions, engine.learn(task).predictions)
    assert sizes[1] < 1.3 * sizes[0]
