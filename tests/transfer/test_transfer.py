import numpy as np
import polars as pl
import pytest
from sklearn.linear_model import Lasso

import lltk
from lltk_transfer.ella import sparse_code


def related(seed, classes=False, tasks=60, rows=20, d=10):
    """Tasks whose weights lie in a plane that misses the origin."""
    rng = np.random.default_rng(seed)
    basis, made = rng.normal(size=(d, 2)), []
    for name in range(tasks):
        X = rng.normal(size=(rows, d))
        y = X @ basis @ rng.normal([1, 0], 0.4) + rng.normal(size=rows)
        made.append(lltk.Task(name, X, np.sign(y) if classes else 50 + y))
    return made


def loss(meta, tasks, **options):
    return lltk.Engine(meta, scale=True, **options).run(tasks).loss


@pytest.mark.parametrize("meta", ["ella", "reptile"])
@pytest.mark.parametrize("name", ["square", "logistic"])
def test_related_tasks_are_learned_better_than_alone(meta, name):
    tasks = related(0, classes=name == "logistic")
    assert loss(meta, tasks, loss=name) < 0.85 * loss("alone", tasks, loss=name)


@pytest.mark.parametrize("meta", ["ella", "reptile"])
def test_the_targets_unit_does_not_matter(meta):
    tasks = related(1, tasks=12)
    larger = [lltk.Task(task.name, task.X, 1000 * task.y) for task in tasks]
    losses = [lltk.Engine(meta).run(own).tasks[-1].loss for own in (tasks, larger)]
    assert losses[1] == pytest.approx(1e6 * losses[0], rel=1e-3)


@pytest.mark.parametrize("meta", ["ella", "reptile"])
def test_tasks_that_return_each_period_are_still_learned(meta):
    tasks = related(2, tasks=12, rows=40, d=4)
    frame = pl.concat(
        pl.DataFrame(own.X).with_columns(task=pl.lit(own.name), y=own.y, time=np.arange(40))
        for own in tasks
    )
    panel = lltk.read_tasks(frame, task="task", target="y", time="time")
    assert loss(meta, panel) < 1.2 * loss("alone", panel)


def test_a_whole_reptile_step_lands_on_the_tasks_weights():
    engine, tasks = lltk.Engine("reptile:step_size=1"), related(3, tasks=200)
    engine.run(tasks)
    X = tasks[-1].X
    assert engine.predict("new", X) == pytest.approx(engine.predict(tasks[-1].name, X), abs=0.1)


def test_reptile_refuses_a_learner_without_linear_weights():
    with pytest.raises(lltk.UnmetNeed, match="linear weights"):
        lltk.Engine("reptile", learner="ewa").run(related(0, tasks=1))


def test_a_code_is_the_lasso_solution():
    rng = np.random.default_rng(0)
    Z, L, theta = rng.normal(size=(30, 6)), rng.normal(size=(6, 4)), rng.normal(size=6)
    expected = Lasso(alpha=0.5, fit_intercept=False, tol=1e-12).fit(Z @ L, Z @ theta).coef_
    assert 0 < np.count_nonzero(expected) < 4
    assert sparse_code(L, theta, Z.T @ Z / 30, 1.0) == pytest.approx(expected, abs=1e-4)


def test_ella_counts_a_returning_task_once_and_moves_earlier_tasks():
    engine, tasks = lltk.Engine("ella"), related(4, tasks=10)
    engine.run(tasks[:6])
    before = engine.predict("5", tasks[5].X)
    engine.run([*tasks[6:], tasks[0]])
    assert engine.inspect()[0].tasks == 10
    assert not np.allclose(engine.predict("5", tasks[5].X), before)
