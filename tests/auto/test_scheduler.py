"""Default candidates that add nothing rest."""

import numpy as np
import pytest

import lltk


def stream(tasks, curved_from=None):
    rng = np.random.default_rng(0)
    for t in range(tasks):
        X = rng.normal(size=(100, 2))
        curve = 2 * np.abs(X[:, 0]) if curved_from is not None and t >= curved_from else 0
        yield lltk.Task(t, X, X @ rng.normal(1, 0.3, 2) + curve + rng.normal(size=100))


def running(visit):
    """The candidates whose losses are their own, and not the first one's."""
    names, losses = visit.facts["candidates"], visit.facts["losses"]
    return {name for name, loss in zip(names, losses, strict=True) if loss != losses[0]}


def test_idle_candidates_rest_and_the_bound_is_still_about_alone():
    engine = lltk.Engine(baselines=True)
    report = engine.run(stream(50))
    assert running(report.visits[-1]) == {"alone"}
    for visit in report.visits[1:]:
        place = visit.facts["candidates"].index("alone")
        assert visit.facts["losses"][place] == pytest.approx(visit.baselines["alone"])
        assert visit.facts["mixed_loss"] == pytest.approx(visit.loss)
    (bound,) = [bound for bound in report.bounds if bound.name == "best-candidate"]
    assert bound.measured <= bound.value


def test_a_rise_in_the_loss_wakes_them():
    report = lltk.Engine().run(stream(60, curved_from=40))
    assert running(report.visits[39]) == {"alone"}
    assert np.mean([visit.loss for visit in report.visits[-5:]]) < 1.4


def test_listed_candidates_never_rest():
    report = lltk.Engine("auto:candidates=[learned-prior,pooled]").run(stream(30))
    assert "pooled" in running(report.visits[-1])


def test_resuming_and_coming_back_keep_a_tasks_candidates(tmp_path):
    tasks, engine = list(stream(45)), lltk.Engine()
    engine.run(tasks[:40])
    engine.save(tmp_path / "state")
    resumed = lltk.Engine.load(tmp_path / "state")
    for task in (*tasks[40:], tasks[39], tasks[2]):
        expected, visit = engine.predict(task)[0], resumed.learn(task)
        np.testing.assert_array_equal(visit.predictions, engine.learn(task).predictions)
        assert visit.predictions[0] == pytest.approx(expected)
        assert ("pooled" in running(visit)) == (task is tasks[2])
