"""The learner that a user names is the one that predicts, and it keeps up with the prior."""

from functools import cache

import attrs
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import lltk
from lltk_basics import Bayes
from tests.prior.streams import as_classes, late_loss, linear_tasks, nightly, trained

LOSSES = ["square", "logistic"]
FAMILIES = {"related": {}, "unrelated": {"mean": (0, 0, 0), "spread": 1.0}}


@attrs.frozen
class Plain(lltk.OnlineLearner):
    """Normalised least mean squares, which has no `follow`."""

    def init(self, d, ctx):
        return np.zeros(d)

    def predict(self, state, Z, offset, ctx):
        return Z @ state

    def update(self, state, z, y, offset, ctx):
        return state + 0.2 * (y - z @ state) * z / (1 + z @ z)


@attrs.frozen
class RowByRow(Bayes):
    run = lltk.OnlineLearner.run


@attrs.frozen
class OnlyConjugate(Bayes):
    conjugate = True
    follow = lltk.OnlineLearner.follow


@cache
def nights(loss="square", family="related", tasks=40):
    stream = linear_tasks(tasks=tasks, rows=16, **FAMILIES[family])
    return nightly(as_classes(stream) if loss == "logistic" else stream)


def predictions(meta, learner, loss):
    engine = lltk.Engine(meta, learner=learner, loss=loss)
    online = [engine.learn(task).predictions for task in nights(loss, tasks=6)]
    return np.concatenate([*online, engine.predict("0", np.eye(3))])


@pytest.mark.parametrize("meta", ["learned-prior", "auto:candidates=[learned-curves]"])
@pytest.mark.parametrize("loss", LOSSES)
def test_every_score_comes_from_the_learner(meta, loss):
    @attrs.frozen
    class Failing(Bayes):
        method: str = "run"

        def run(self, *arguments):
            assert self.method != "run", "run was called"
            return super().run(*arguments)

        def predict(self, *arguments):
            raise AssertionError("predict was called")

    with pytest.raises(AssertionError, match="run was called"):
        predictions(meta, Failing(), loss)
    with pytest.raises(AssertionError, match="predict was called"):
        predictions(meta, Failing(method="predict"), loss)


@pytest.mark.parametrize("meta", ["learned-prior", "learned-curves:noise=per-task"])
@pytest.mark.parametrize("learner", ["bayes:penalty=1.0000001", RowByRow()], ids=str)
@pytest.mark.parametrize("loss", LOSSES)
def test_the_same_learner_in_another_form_predicts_the_same(meta, learner, loss):
    assert_allclose(predictions(meta, learner, loss), predictions(meta, "bayes", loss), atol=1e-5)


def test_a_conjugate_learner_needs_no_follow():
    own, default = (predictions("learned-prior", own, "square") for own in (OnlyConjugate(), None))
    assert_allclose(own, default, atol=1e-8)


@pytest.mark.parametrize("loss", LOSSES)
def test_the_penalty_counts_and_a_nearby_one_does_nearly_as_well(loss):
    default, near, tiny = (
        late_loss("learned-prior", nights(loss), learner=f"bayes:penalty={penalty}", loss=loss)
        for penalty in (1, 1.1, 1e-3)
    )
    assert near == pytest.approx(default, rel=0.05)
    assert tiny > 1.05 * default


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize(
    ("learner", "loss"), [("oga", "square"), ("oga", "logistic"), (Plain(), "square")], ids=str
)
def test_on_visits_of_one_row_the_prior_helps_other_learners(learner, loss, family):
    shared, alone = (
        late_loss(meta, nights(loss, family), learner=learner, loss=loss)
        for meta in ("learned-prior", "alone")
    )
    assert shared < alone


@pytest.mark.parametrize("learner", ["oga", "erm", "bayes:penalty=2"])
def test_a_learner_that_has_followed_resumes_exactly(learner, tmp_path):
    visits = nights(tasks=6)
    engine = trained("learned-curves", visits[:-6], learner=learner)
    engine.save(tmp_path / "state")
    loaded = lltk.Engine.load(tmp_path / "state")
    for task in visits[-6:]:
        assert_array_equal(loaded.learn(task).predictions, engine.learn(task).predictions)
