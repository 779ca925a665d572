import itertools
from copy import deepcopy

import numpy as np
import pytest

import lltk
from lltk_ewa import EwaLL, learn_to_learn, theorems
from tests.ewa import plain
from tests.streams import BARE, related_tasks


def asking(task, X):
    return lltk.Task("new", np.r_[task.X, X], np.r_[task.y, np.full(len(X), np.nan)])


def test_every_pair_of_a_dictionary_and_an_iterate_is_drawn_and_no_other():
    *tasks, new = related_tasks(4, rows=3)
    x, seen = np.ones((1, 3)), set()
    for seed in range(60):
        engine = lltk.Engine("ewa-ll-dictionary", seed=seed, **plain.OGA, **BARE)
        candidates = {}
        for t, task in enumerate(tasks):
            for i in range(3):  # iterate i + 1 has seen the first i rows
                visit = asking(
                    lltk.Task("new", new.X, np.where(np.arange(3) < i, new.y, np.nan)), x
                )
                candidates[t, i] = deepcopy(engine).learn(visit).predictions[-1]
            engine.learn(task)
        transfer = learn_to_learn(tasks, "ewa-ll-dictionary", seed=seed, **plain.OGA)
        (found,) = transfer.predict(asking(new, x))
        matches = {pair for pair, value in candidates.items() if np.isclose(value, found)}
        assert matches
        seen |= matches
    assert seen == set(itertools.product(range(3), repeat=2))


def test_theorem_6_1_holds_in_expectation():
    """Tasks are y = ±x₀ on fair signs. The first representation has risk 0, and the other 1."""
    rng, rows, count, rate = np.random.default_rng(0), 40, 12, 1.0
    representations = [lambda X: np.c_[X[:, 0], -X[:, 0]], lambda X: np.c_[X[:, 1], 0 * X[:, 1]]]
    meta, losses = EwaLL(representations=representations, learning_rate=rate), []

    def draw(name, rows):
        X = rng.choice([-1.0, 1.0], (rows, 2))
        return lltk.Task(name, X, rng.choice([-1, 1]) * X[:, 0])

    for seed in range(60):
        tasks, new = [draw(t, rows) for t in range(count)], draw("new", rows + 20)
        transfer = learn_to_learn(tasks, meta, learner="ewa:learning_rate=0.125", seed=seed)
        found = transfer.predict(asking(lltk.Task("new", new.X[:rows], new.y[:rows]), new.X[rows:]))
        losses.append(np.mean((found - new.y[rows:]) ** 2))
    beta = np.log(2) / (0.125 * rows)
    bound = theorems.transfer_risk_bound(
        [0, 1], beta, learning_rate=rate, loss_bound=1 + beta, tasks=count
    )
    assert np.mean(losses) < bound < 0.5


def test_predicting_keeps_nothing_and_mistakes_are_named():
    *tasks, new = related_tasks(5)
    transfer, question = learn_to_learn(tasks), asking(new, new.X[:2])
    np.testing.assert_array_equal(transfer.predict(question), transfer.predict(question))
    with pytest.raises(lltk.LltkError, match="no row to predict"):
        transfer.predict(new)
    with pytest.raises(lltk.LltkError, match="among those learned from"):
        transfer.predict(tasks[0])
    with pytest.raises(lltk.LltkError, match="at least one task"):
        learn_to_learn([])
