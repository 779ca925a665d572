import pickle

import attrs
import numpy as np
import polars as pl
import pytest
from sklearn import metrics

import lltk
from lltk import datasets

WAVES = datasets.sinusoids(3, 10, test_rows=12)


@pytest.fixture(scope="module")
def digits():
    return tuple(tasks[:3] for tasks in datasets.split_digits())


def test_the_matrix_is_the_loss_after_each_task_and_the_engine_is_untouched():
    train, test = WAVES
    engine = lltk.Engine("learned-prior")
    found = lltk.evaluate(engine, train, test)
    assert engine.tasks == ()
    for row, task in zip([found.before, *found.matrix], [None, *train], strict=True):
        if task:
            engine.learn(task)
        assert row == pytest.approx([np.mean((engine.predict(t) - t.y) ** 2) for t in test])
    assert found.engine.predict(test[0]).tolist() == engine.predict(test[0]).tolist()


@pytest.mark.parametrize("sign", [1, -1])
def test_transfer_and_forgetting_in_either_direction(sign):
    matrix = np.array([[8, 3, 2], [9, 7, 4], [5, 6, 9]])
    found = attrs.evolve(
        lltk.evaluate(lltk.Engine("alone"), *WAVES),
        matrix=sign * matrix,
        before=sign * np.ones(3),
        greater_is_better=sign > 0,
    )
    assert found.forward_transfer == (2 + 3) / 2
    assert found.backward_transfer == (-3 - 1) / 2
    assert found.forgetting == (4 + 1) / 2


def test_pooling_forgets_split_digits_and_learning_alone_does_not(digits):
    alone, pooled = (
        lltk.evaluate(lltk.Engine(meta, learner="oga", loss="logistic"), *digits, metric="accuracy")
        for meta in ("alone", "pooled")
    )
    assert (alone.forgetting, alone.forward_transfer) == (0, 0)
    assert alone.final > 0.95
    assert pooled.forgetting > 0.05


@pytest.mark.parametrize(
    ("metric", "threshold", "greater"),
    [
        (metrics.accuracy_score, True, True),
        (metrics.roc_auc_score, False, True),
        (metrics.log_loss, False, False),
        (metrics.brier_score_loss, False, False),
    ],
)
def test_a_metric_gets_the_form_of_prediction_that_it_takes(metric, threshold, greater, digits):
    found = lltk.evaluate(lltk.Engine("pooled", loss="logistic"), *digits, metric=metric)
    task = digits[1][0]
    predicted = found.engine.predict(task)
    assert found.greater_is_better == greater
    expected = metric(task.y, predicted >= 0.5 if threshold else predicted)
    assert found.matrix[-1, 0] == pytest.approx(expected)


def test_metrics_of_numbers_are_in_the_targets_units():
    found = lltk.evaluate(lltk.Engine(), *WAVES, metric=metrics.make_scorer(metrics.r2_score))
    task = WAVES[1][1]
    assert found.matrix[-1, 1] == pytest.approx(
        metrics.r2_score(task.y, found.engine.predict(task))
    )


def test_many_classes():
    train, test = datasets.permuted_digits(2)
    train, engine = [t.take(slice(200)) for t in train], lltk.Engine("alone", loss="multinomial")
    loss, accuracy, log_loss = (
        lltk.evaluate(engine, train, test, metric=m) for m in (None, "accuracy", "neg_log_loss")
    )
    assert loss.before == pytest.approx(np.log(10))
    assert loss.matrix == pytest.approx(-log_loss.matrix)
    assert accuracy.matrix[-1, 0] == np.mean(loss.engine.predict(test[0]) == test[0].y) > 0.8


def test_a_test_table_may_spell_its_classes_in_another_order():
    x = np.tile([-1.0, 1.0], 20) * np.linspace(1, 2, 40)
    frame = pl.DataFrame({"shop": "a", "x": x, "y": np.where(x > 0, "up", "down")})
    train, test = (lltk.read_tasks(f, task="shop", target="y") for f in (frame, frame.reverse()))
    assert lltk.evaluate(lltk.Engine("alone"), train, test, metric="accuracy").final == 1


def test_k_shot_adaptation_treats_each_task_by_itself():
    engine, new = lltk.Engine("pooled"), datasets.sinusoids(2, seed=1)[1]
    engine.run(WAVES[0])
    before = pickle.dumps(engine)
    found = lltk.evaluate(engine, [], new, shots=[0, 5])
    assert pickle.dumps(engine) == before
    assert found.forgetting is None
    for j, task in enumerate(new):
        own, rest = pickle.loads(before), task.take(slice(5, None))
        assert found.adaptation[0][j] == pytest.approx(np.mean((own.predict(rest) - rest.y) ** 2))
        own.learn(task.take(slice(5)))
        assert found.adaptation[5][j] == pytest.approx(np.mean((own.predict(rest) - rest.y) ** 2))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"metric": "acuracy"}, "accuracy"),
        ({"metric": "accuracy"}, "cannot be measured.*square"),
        ({"metric": lambda y, predicted: 0.0}, "greater_is_better"),
        ({"shots": 12}, "leave none"),
        ({"shots": [-1]}, "whole numbers"),
        ({"test": []}, "no test tasks"),
        ({"test": [lltk.Task("a", [[1.0]], [np.nan])]}, "no label"),
        ({"train": WAVES}, "lltk.Task objects"),
        ({"engine": lltk.Engine("vote")}, "certifies"),
    ],
)
def test_bad_input_is_refused(options, message):
    given = {"engine": lltk.Engine("alone"), "train": WAVES[0], "test": WAVES[1]} | options
    with pytest.raises(lltk.LltkError, match=message):
        lltk.evaluate(**given)


def test_the_streams_hold_their_test_rows_out():
    for train, test in (datasets.split_digits(), datasets.permuted_digits(1), WAVES):
        assert [task.name for task in train] == [task.name for task in test]
        rows = [{tuple(x) for task in tasks for x in task.X} for tasks in (train, test)]
        assert not rows[0] & rows[1]
