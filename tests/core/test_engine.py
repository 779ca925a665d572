import pickle

import attrs
import numpy as np
import pytest

import lltk
from tests.streams import online_predictions, predicting_metas, related_tasks


@attrs.frozen
class Mean(lltk.BatchLearner):
    def fit(self, Z, y, offset, ctx):
        if (y == 666).any():
            raise RuntimeError("unlucky")
        return y.mean()

    def predict(self, state, Z, offset, ctx):
        return np.full(len(Z), state)


def test_a_batch_learner_refits_as_rows_double_and_at_the_end():
    engine = lltk.Engine("alone", learner=Mean())
    y = np.array([2, 4, np.nan, 6, 8, 10, 12])
    result = engine.learn(lltk.Task("a", np.zeros((7, 1)), y))
    assert result.predictions.tolist() == [0, 2, 3, 3, 3, 5, 5]
    assert engine.predict("a", [[0]]).tolist() == [7]
    assert (result.rows, result.labels, result.scored) == (7, 6, 5)
    assert result.loss == pytest.approx((4 + 9 + 25 + 25 + 49) / 5)


def test_a_failed_visit_leaves_the_engine_as_it_was():
    first, second, third = related_tasks(3)
    engines = [lltk.Engine("pooled", learner=Mean(), baselines=True) for _ in range(2)]
    for engine in engines:
        engine.learn(first)
    with pytest.raises(RuntimeError, match="unlucky"):
        engines[0].learn(lltk.Task("bad", second.X, np.append(second.y[1:], 666)))
    results = [engine.learn(third) for engine in engines]
    assert results[0].predictions.tolist() == results[1].predictions.tolist()
    assert results[0].baselines == results[1].baselines
    assert engines[0].tasks == ("t0", "t2")


def test_scores_that_are_not_finite_are_refused():
    class Wild(Mean):
        def predict(self, state, Z, offset, ctx):
            return np.full(len(Z), np.inf)

    engine = lltk.Engine("alone", learner=Wild())
    with pytest.raises(lltk.LltkError, match="wild returned scores that are not finite"):
        engine.learn(related_tasks()[0])
    assert engine.tasks == ()


@pytest.mark.parametrize("meta", ["alone", "pooled"])
def test_a_task_that_comes_back_goes_on(meta):
    task, other = related_tasks(2)
    whole = online_predictions(lltk.Engine(meta), [other, task])
    halves = [other, task.take(slice(7)), task.take(slice(7, None))]
    np.testing.assert_allclose(online_predictions(lltk.Engine(meta), halves), whole)


def test_a_report_averages_within_tasks_and_then_over_them():
    a, b = related_tasks(2)
    results = []
    report = lltk.Engine("alone").run(
        [a, b.take(slice(5)), b.take(slice(5, 8))], each=results.append
    )
    errors = [(results[0].predictions - a.y)[1:]]
    errors.append(np.concatenate([r.predictions for r in results[1:]]) - b.y[:8])
    assert [task.rows for task in report.tasks] == [20, 8]
    assert report.loss == pytest.approx(np.mean([np.mean(e**2) for e in errors]))


def test_the_visits_of_a_report_serve_as_a_tuple():
    engine, tasks = lltk.Engine("alone"), related_tasks(5)
    first, second = engine.run(tasks[:3]), engine.run(tasks[3:])
    assert engine.report(first.visits + second.visits).loss == pytest.approx(engine.report().loss)
    worst = max(first.visits, key=lambda visit: visit.loss)
    assert first.visits[first.visits.index(worst)] is worst
    assert repr(worst) in repr(first.visits)
    assert pickle.loads(pickle.dumps(first)).visits[-1].name == "t2"


def test_a_run_keeps_the_tasks_before_a_bad_one_in_the_same_batch():
    engine, tasks = lltk.Engine("alone"), related_tasks(40, rows=2)
    with pytest.raises(lltk.LltkError, match="Task 'bad'"):
        engine.run([*tasks[:34], lltk.Task("bad", [[0, np.nan, 0]], [1]), *tasks[34:]])
    assert engine.tasks == tuple(task.name for task in tasks[:34])


def test_one_task_is_no_stream():
    with pytest.raises(lltk.LltkError, match="Give one Task to learn"):
        lltk.Engine().run(related_tasks(1)[0])


@pytest.mark.parametrize("meta", predicting_metas())
def test_rows_without_labels_teach_nothing(meta):
    tasks = related_tasks(4)
    blank = lltk.Task("blank", tasks[0].X * 5, np.full(20, np.nan))
    engine = lltk.Engine(meta)
    assert engine.learn(blank).loss is None
    first = online_predictions(engine, tasks[:2])
    assert np.isfinite(engine.learn(blank).predictions).all()
    with_blanks = np.concatenate([first, online_predictions(engine, tasks[2:])])
    assert with_blanks.tolist() == online_predictions(lltk.Engine(meta), tasks).tolist()


@pytest.mark.parametrize("lesser", [0.0, -1.0])
def test_classes_come_back_as_probabilities_or_the_users_labels(lesser):
    task = related_tasks(1, 200, classes=True)[0]
    task = lltk.Task("a", task.X, np.where(task.y > 0, 1.0, lesser))
    probable = lltk.Engine("alone", loss="logistic").learn(task).predictions
    labels = lltk.Engine("alone", loss="zero-one").learn(task).predictions
    assert probable[0] == 0.5
    assert set(labels) == {lesser, 1.0}
    assert ((probable >= 0.5) == (labels == 1)).all()
    assert (labels == task.y).mean() > 0.8


def test_a_late_third_class_is_refused_by_name():
    engine = lltk.Engine("alone", loss="logistic")
    engine.learn(lltk.Task("a", [[1.0], [2.0]], [0, 1]))
    with pytest.raises(lltk.LltkError, match="Task 'b': the label 2 is neither"):
        engine.learn(lltk.Task("b", [[1.0], [2.0]], [1, 2]))
    assert engine.tasks == ("a",)


@pytest.mark.parametrize(
    ("X", "y", "message"),
    [
        ([1.0, 2.0], [1, 2], "two dimensions"),
        ([[1.0, 0, 0]], [1, 2], "y must hold 1 labels"),
        ([["a", "b", "c"]], [1], "array of numbers"),
        (np.empty((0, 3)), [], "no rows"),
        ([[1.0, 2.0]], [1], "2 columns, but earlier tasks had 3"),
        ([[0, 0, 0], [0, np.nan, 0]], [1, 2], r"X\[1, 1\] is nan"),
        ([[0, 1e200, 0]], [1], r"X\[0, 1\] is 1e\+200"),
        ([[0, 0, 0]], [np.inf], r"y\[0\] is inf"),
    ],
)
def test_bad_arrays_are_refused_and_spoil_nothing(X, y, message):
    first, second = related_tasks(2)
    engine = lltk.Engine("pooled")
    engine.learn(first)
    with pytest.raises(lltk.LltkError, match=message):
        engine.learn(lltk.Task("bad", X, y))
    expected = online_predictions(lltk.Engine("pooled"), [first, second])[20:]
    assert engine.learn(second).predictions.tolist() == expected.tolist()


def test_an_unmet_need_is_refused_at_the_first_task():
    engine = lltk.Engine("alone", learner="oga", ground="finite")
    with pytest.raises(lltk.UnmetNeed, match="oga needs a linear ground class"):
        engine.learn(related_tasks()[0])


def test_a_ground_class_brings_a_learner_that_fits():
    engine = lltk.Engine("alone", ground="finite")
    assert engine.run(related_tasks(1)).learner == "ewa"


def test_components_see_read_only_arrays_and_the_users_stay_writable():
    class Scribbler(Mean):
        def fit(self, Z, y, offset, ctx):
            Z[0] = 0

    X = np.ones((3, 1))
    with pytest.raises(ValueError, match="read-only"):
        lltk.Engine("alone", learner=Scribbler()).learn(lltk.Task("a", X, [1, 2, 3]))
    assert X.flags.writeable


def test_an_engine_can_be_sent_to_a_worker():
    engine, tasks = lltk.Engine(), related_tasks(3)
    engine.run(tasks[:2])
    copy = pickle.loads(pickle.dumps(engine))
    assert copy.learn(tasks[2]).loss == engine.learn(tasks[2]).loss


def test_a_broken_bound_spoils_only_itself():
    class Clumsy(lltk.Bound):
        def observe(self, task, step, ctx):
            raise KeyError("oops")

        def evaluate(self, record, ctx):
            return lltk.Guarantee(value=0.0)

    class Rows(lltk.Bound):
        def observe(self, task, step, ctx):
            return {"rows": len(task.y)}

        def evaluate(self, record, ctx):
            return lltk.Guarantee(value=100.0, measured=sum(record.facts("rows")))

    engine = lltk.Engine("alone")
    for bound in (Clumsy, Rows):
        lltk.register(bound)
    try:
        bounds = {bound.name: bound for bound in engine.run(related_tasks(2)).bounds}
    finally:
        for bound in (Clumsy, Rows):
            lltk.unregister(bound)
    assert not bounds["clumsy"].applies
    assert "KeyError" in bounds["clumsy"].reason
    assert bounds["rows"].measured == 40
