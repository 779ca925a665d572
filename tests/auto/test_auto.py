import attrs
import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import lltk
from lltk.core.losses import LOSSES
from lltk_auto.blending import Blend
from tests.prior.streams import as_classes, late_loss, linear_tasks, trained


def regret(report):
    return next(bound for bound in report.bounds if bound.name == "best-candidate")


@pytest.mark.parametrize(
    ("rival", "shape"),
    [
        ("alone", {"mean": (0, 0, 0), "spread": 2.0}),
        ("pooled", {"spread": 0.0}),
        ("learned-prior", {}),
        ("learned-curves", {"bend": 1.0}),
    ],
)
def test_it_is_near_the_method_that_suits_the_stream(rival, shape):
    tasks = linear_tasks(tasks=80, **shape)
    assert late_loss("auto", tasks) < 1.04 * late_loss(rival, tasks)


def test_it_recovers_when_the_family_changes():
    old, new = linear_tasks(tasks=60), linear_tasks(1, tasks=70, mean=(-2, 2, 1), prefix="new")
    changed, fresh = (lltk.Engine().run(tasks).visits[-20:] for tasks in (old + new, new))
    assert sum(v.loss for v in changed) < 1.05 * sum(v.loss for v in fresh)


def test_units_do_not_matter():
    tasks = linear_tasks(tasks=10, bend=0.5)
    moved = [lltk.Task(t.name, t.X * [1e6, 1, 1] + [1e9, 0, 0], t.y * 1e6) for t in tasks]
    assert late_loss("auto", moved) / 1e12 == pytest.approx(late_loss("auto", tasks), rel=1e-6)


@settings(max_examples=15)
@given(
    st.lists(
        st.tuples(st.integers(0, 3), st.integers(1, 6), st.sampled_from([-1e4, 0, 1e-3, 1])),
        min_size=2,
        max_size=8,
    ),
    st.sampled_from(["square", "absolute", "logistic", "hinge"]),
)
def test_the_bound_holds_with_wild_scales_and_returning_tasks(visits, loss):
    rng, tasks = np.random.default_rng(0), []
    for name, rows, scale in visits:
        X = rng.standard_normal((rows, 2))
        tasks.append(lltk.Task(name, X, scale * (X[:, 0] + name)))
    tasks = as_classes(tasks) if loss in ("logistic", "hinge") else tasks
    bound = regret(lltk.Engine(loss=loss).run(tasks))
    assert bound.applies
    assert bound.measured <= bound.value


def test_the_bound_is_about_the_predictions_that_were_made():
    report = lltk.Engine().run(linear_tasks(tasks=40, bend=1.0))
    for visit in report.visits[1:]:
        assert visit.facts["mixed_loss"] == pytest.approx(visit.loss)
    assert not regret(report).vacuous


@pytest.mark.parametrize("loss", ["square", "logistic"])
@pytest.mark.parametrize("name", ["3", "unknown"])
def test_predict_agrees_with_rows_that_have_no_label(name, loss):
    *tasks, last = as_classes(linear_tasks(tasks=8))
    engine = trained("auto:candidates=[learned-prior,pooled]", tasks, loss=loss)
    predicted, y = engine.predict(name, last.X), np.append(np.full(14, np.nan), 1.0)
    assert_allclose(engine.learn(lltk.Task(name, last.X, y)).predictions, predicted)


def test_no_prediction_sees_its_own_label_or_a_later_one():
    *tasks, last = linear_tasks(tasks=5)
    other = lltk.Task(last.name, last.X, np.where(np.arange(15) < 7, last.y, 1e3))
    first, second = (trained("auto", tasks).learn(task).predictions for task in (last, other))
    assert_array_equal(first[:8], second[:8])


def test_users_choose_candidates_and_their_learners(tmp_path):
    spec = "auto:candidates=[alone,alone,(learned-prior:window=8),[pooled,oga]],boosted=true"
    *tasks, last = linear_tasks(tasks=5)
    engine = trained(spec, tasks)
    assert list(engine.explain().weights) == [
        "alone",
        "alone (2)",
        "learned-prior:window=8",
        "pooled with oga",
        "boosted-prior:noise=per-task",
    ]
    engine.save(tmp_path / "state")
    loaded = lltk.Engine.load(tmp_path / "state")
    assert_array_equal(loaded.learn(last).predictions, engine.learn(last).predictions)
    assert str(lltk.build("meta", spec)) == spec


@pytest.mark.parametrize(
    ("spec", "keeps"),
    [
        ("auto", False),
        ("auto:boosted=true", False),
        ("auto:candidates=[alone,ewa-ll-dictionary]", True),
        ("auto:candidates=[[alone,erm]]", True),
    ],
)
def test_it_declares_kept_rows(spec, keeps):
    assert lltk.build("meta", spec).retains_rows == keeps


@pytest.mark.parametrize("candidates", ["[]", "[[alone]]", "[nothing]", "[[alone,pooled]]"])
def test_bad_candidates_are_refused(candidates):
    with pytest.raises(lltk.LltkError):
        lltk.Engine(f"auto:candidates={candidates}")


def test_any_classifier_gets_every_candidate_and_a_listed_one_must_suit_the_loss():
    tasks = as_classes(linear_tasks(tasks=2))
    weights = trained("auto", tasks, learner="erm", loss="zero-one").explain().weights
    assert {"alone", "pooled", "learned-prior"} <= set(weights)
    with pytest.raises(lltk.UnmetNeed, match="logistic needs"):
        trained("auto:candidates=[[pooled,logistic]]", tasks, loss="square")


def test_a_broken_candidate_is_named():
    @attrs.frozen
    class Broken(lltk.MetaUpdater):
        def predict(self, state, memory, X, ctx):
            return np.full(len(X), np.nan)

        def learn(self, state, memory, task, ctx):
            return lltk.Step(None, None, self.predict(state, memory, task.X, ctx))

    auto = attrs.evolve(lltk.build("meta", "auto"), candidates=["alone", Broken()])
    with pytest.raises(lltk.LltkError, match="broken with bayes returned scores that are not"):
        trained(auto, linear_tasks(tasks=1))


def blended(scores, y, family="real"):
    """The scores of a blend of equal priors, over the tasks in `scores` (task, candidate, row)."""
    size = scores.shape[1]
    blend, each = Blend.start(np.full(size, 1 / size)), []
    for advice, labels in zip(scores, y, strict=True):
        batch = lltk.Batch.of_visit("", np.zeros((len(labels), 0)), labels)
        recent, awake = np.zeros((1, size + 2)), np.ones((1, size), bool)
        found = blend.run(recent, awake, advice, batch, family, np.zeros((2, size)))
        blend = found.blend
        each.append(found.scores)
    return np.array(each)


def test_a_change_lifts_the_weak_candidates_and_keeps_a_favourite_ahead():
    blend = Blend.start(np.array([0.2, 0.75, 0.05])).forgetting()
    weights = blend.typical(np.ones(3, bool), np.zeros((2, 3)))
    assert weights / weights[0] == pytest.approx([1, 3.75, 1])


def test_a_candidate_that_is_good_only_on_first_rows_is_backed_only_there():
    rng = np.random.default_rng(0)
    y = rng.standard_normal((100, 8))
    errors = rng.standard_normal((100, 2, 8)) * [[30, *[0.1] * 7], [0.1, *[3] * 7]]
    assert np.abs(blended(y[:, None] + errors, y) - y)[-1, [0, 7]].max() < 0.5


@pytest.mark.parametrize("loss", ["square", "logistic"])
def test_the_blend_finds_the_best_candidate_and_beats_two_that_err_apart(loss):
    rng, loss = np.random.default_rng(0), LOSSES[loss]
    truth = rng.normal(0, 2, (200, 16))
    y = truth + rng.logistic(size=truth.shape)
    y = lltk.sign(y) if loss.classes else y

    def ratio_to_the_first(errors):
        scores = truth[:, None] + rng.standard_normal((200, 2, 16)) * np.c_[errors]
        mixed = blended(scores, y, loss.family)
        return loss(mixed, y)[100:].mean() / loss(scores[:, 0], y)[100:].mean()

    assert ratio_to_the_first([0.1, 4.0]) < 1.03
    assert ratio_to_the_first([2.0, 2.0]) < 0.9


def test_the_blend_has_no_unit_and_one_wild_score_hardly_moves_it():
    rng = np.random.default_rng(0)
    y = rng.standard_normal((20, 8))
    scores = y[:, None] + rng.normal(0, 0.3, (20, 3, 8))
    assert_allclose(blended(1e9 * scores + 5e9, 1e9 * y + 5e9), 1e9 * blended(scores, y) + 5e9)
    scores[10, 2, 3] = 1e12
    assert np.abs(blended(scores, y)).max() <= np.abs(y).max() + 1


def test_the_bound_against_alone_holds_of_the_reported_losses_where_scores_are_floored():
    for seed in range(40):
        rng, task = np.random.default_rng(seed), np.repeat(range(4), 10)
        x = rng.normal(size=len(task))
        table = pl.DataFrame({"t": task, "x": x, "y": np.maximum(x * rng.normal(size=4)[task], 0)})
        report = lltk.Engine().run(lltk.read_tasks(table, task="t", target="y"))
        (bound,) = [bound for bound in report.bounds if bound.name == "best-candidate"]
        if not any(visit.unlearned for visit in report.visits):
            assert report.loss - report.baselines["alone"] <= bound.value
