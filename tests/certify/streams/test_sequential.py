import numpy as np
import pytest

import lltk
from tests.certify.streams.streams import TRAPS, audit, gaussian_task, halfspace, stream

FRESH = np.random.default_rng(99).standard_normal((4000, 20))


def engine_with(options="", **choices):
    return lltk.Engine(f"vote-sequential:{options}".rstrip(":"), bounds=[], **choices)


def error(engine, task, d):
    return np.mean(engine.predict(task.name, FRESH[:, :d]) != task.label(FRESH[:, :d]))


def coin(name, seed=0):
    rng = np.random.default_rng(seed)
    return gaussian_task(name, lambda X: rng.choice([-1, 1], len(X)), 3)


@pytest.mark.parametrize("kind", ["copies", "votes", "subspace"])
def test_related_tasks_are_certified_by_votes_with_fewer_labels(kind):
    tasks = stream(kind, 0.1, 20, 14, 3, seed=0)
    engine = engine_with("horizon=14")
    report = engine.run(tasks)
    alone = engine_with("horizon=14,transfer=false").run(tasks)
    assert [t.certificate.route for t in report.tasks] == ["base"] * 3 + ["vote"] * 11
    assert "vote" not in {t.certificate.route for t in alone.tasks}
    assert [t.facts["bases"] for t in report.tasks][:5] == [1, 2, 3, 3, 3]
    assert report.labels < 0.85 * alone.labels
    assert max(error(engine, task, 20) for task in tasks) <= 0.1


def test_unrelated_tasks_cost_little_more_than_alone():
    tasks = stream("unrelated", 0.1, 20, 30, 3, seed=0)
    alone = engine_with("transfer=false").run(tasks).labels
    assert engine_with().run(tasks).labels <= 1.3 * alone


@pytest.mark.parametrize("kind", TRAPS)
def test_few_runs_have_a_false_certificate(kind):
    audits = [audit(kind, seed, epsilon=0.2, delta=0.1, tasks=3) for seed in range(10)]
    assert sum(map(len, audits)) >= 10
    assert sum(max(errors, default=0) > 0.2 for errors in audits) <= 1


@pytest.mark.parametrize(
    "choices",
    [{"learner": "oga"}, {"learner": "bayes"}, {"learner": "erm"}, {"loss": "logistic"}],
    ids=str,
)
def test_any_linear_learner_supplies_bases(choices):
    tasks, engine = stream("copies", 0.1, 4, 4, 2, seed=1), engine_with(**choices)
    assert all(task.certified for task in engine.run(tasks).tasks)
    assert max(error(engine, task, 4) for task in tasks) <= 0.1


@pytest.mark.parametrize(
    "learner",
    [
        "kernel-logistic",
        "sklearn:estimator=sklearn.tree.DecisionTreeClassifier",
        "sklearn:estimator=sklearn.svm.SVC",
    ],
)
def test_trees_and_kernels_certify_what_no_plane_can(learner):
    ring = gaussian_task("ring", lambda X: lltk.sign(np.hypot(*X.T) - 1.2), 2)
    hole = gaussian_task("hole", lambda X: -ring.label(X), 2)
    engine = engine_with("epsilon=0.15", learner=learner)
    assert [t.certificate.route for t in engine.run([ring, hole]).tasks] == ["base", "vote"]
    assert error(engine, hole, 2) <= 0.15
    assert "other than logistic" in engine_with("epsilon=0.15").learn(ring).certificate.reason


def test_wide_rows_in_odd_units_need_no_preparation():
    units = np.geomspace(1e-4, 1e5, 70)
    task = lltk.OracleTask(
        "wide",
        lambda n, rng: (rng.standard_normal((n, 70)) + 3) * units,
        lambda X: lltk.sign(X[:, 0] / units[0] - 3.5),
    )
    result = engine_with("epsilon=0.2,horizon=1").learn(task)
    assert result.certified
    assert result.labels < 700


def test_a_task_of_one_class_is_certified_and_predicted():
    engine = engine_with(learner="sklearn:estimator=sklearn.svm.SVC")
    assert engine.learn(gaussian_task("never", lambda X: -np.ones(len(X)), 3)).certified
    assert set(engine.predict("never", FRESH[:, :3])) == {-1}


def test_noise_ends_with_a_reason_that_stands_until_the_base_grows():
    engine = engine_with()
    first = engine.learn(task := coin("coin"))
    assert "training error" in first.certificate.reason
    assert first.labels < 500
    again = engine.learn(task)
    assert (again.labels, again.certificate) == (0, first.certificate)


def test_a_certified_name_that_comes_back_is_tested_again():
    engine, task = engine_with(), gaussian_task("a", halfspace(np.ones(3)), 3)
    engine.learn(task)
    before = engine.predict("a", FRESH[:, :3])
    alike = engine.learn(gaussian_task("a", halfspace(np.ones(3)), 3))
    assert (alike.certified, alike.facts["bases"], alike.facts["attempts"]) == (True, 1, 2)
    assert (engine.predict("a", FRESH[:, :3]) == before).all()
    other = gaussian_task("a", halfspace(np.array([1, -1, 0])), 3)
    assert engine.learn(other).certified
    assert error(engine, other, 3) <= 0.1
    assert not engine.learn(coin("a")).certified
    with pytest.raises(lltk.LltkError, match="not certified"):
        engine.predict("a", FRESH[:, :3])


def test_a_learner_that_memorises_noise_is_stopped_too():
    learner = "sklearn:estimator=sklearn.tree.DecisionTreeClassifier"
    result = engine_with("epsilon=0.3", learner=learner).learn(coin("coin"))
    assert "No predictor passed" in result.certificate.reason


def test_a_task_is_offered_again_once_the_base_has_grown():
    both = gaussian_task("both", lambda X: lltk.sign(X.min(axis=1) + 0.5), 2)
    parts = [gaussian_task(j, lambda X, j=j: lltk.sign(X[:, j] + 0.5), 2) for j in range(2)]
    report = engine_with().run([both, *parts])
    assert [(v.name, v.certified) for v in report.visits[::3]] == [("both", False), ("both", True)]
    assert report.tasks[0].certificate.route == "vote"


@pytest.mark.parametrize("budget", [0, 11, 150, 400])
def test_budgets_are_never_exceeded(budget):
    asked = []
    tasks = [
        gaussian_task(t.name, lambda X, t=t: asked.append(len(X)) or t.label(X), 5)
        for t in stream("unrelated", 0.1, 5, 5, 2, seed=0)
    ]
    report = engine_with(f"budget={budget}").run(tasks)
    assert report.labels == sum(asked) <= budget
    assert "larger budget" in report.tasks[-1].certificate.reason
    assert max(t.labels for t in engine_with(f"task_budget={budget}").run(tasks).tasks) <= budget


@pytest.mark.parametrize("options", ["", ":planned=3", ":horizon=7"])
def test_the_shares_of_delta_never_sum_to_more(options):
    meta = lltk.build("meta", f"vote-sequential{options}")
    assert 0.0499 < sum(meta.share(number) for number in range(1, 20_000)) <= 0.05 + 1e-15


def test_a_resumed_engine_ends_as_an_unbroken_one(tmp_path):
    tasks = stream("votes", 0.1, 5, 6, 3, seed=0)
    whole, broken = engine_with(learner="kernel-logistic"), engine_with(learner="kernel-logistic")
    whole.run(tasks)
    broken.run(tasks[:4])
    broken.save(tmp_path / "state")
    broken = lltk.Engine.load(tmp_path / "state")
    broken.run(tasks[4:])
    assert [t.labels for t in broken.report().tasks] == [t.labels for t in whole.report().tasks]
    assert error(broken, tasks[5], 5) == error(whole, tasks[5], 5)


def test_the_bound_states_the_guarantee_and_only_for_this_kind_of_run():
    engine = lltk.Engine("vote-sequential:epsilon=0.2,delta=0.01", bounds=["sequential-error"])
    assert not engine.run([coin("coin")]).bounds[0].applies
    (bound,) = engine.run([gaussian_task("easy", halfspace(np.ones(3)), 3)]).bounds
    assert bound.value == 0.2
    assert "0.99" in bound.assumptions[0]
    other = lltk.Engine("alone", bounds=["sequential-error"])
    assert not other.run([lltk.Task("a", FRESH[:5], FRESH[:5, 0])]).bounds[0].applies
