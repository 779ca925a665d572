"""Classifiers under a meta-updater's offset, and the linear weights of learners."""

import attrs
import numpy as np
import pytest
from scipy.special import expit

import lltk
from tests.adapters.streams import noisy
from tests.testing import sound


@attrs.frozen
class FirstColumnIsOffset(lltk.Representation):
    def __call__(self, X):
        return X[:, 1:], X[:, 0]


@attrs.frozen
class Contrary(sound.Ridge):
    def predict(self, state, Z, offset, ctx):
        return -50 * Z @ state


def context(learner, loss="logistic"):
    engine = lltk.Engine("alone", learner=learner, loss=loss)
    engine.learn(lltk.Task("a", np.eye(2), [1.0, -1.0]))
    return engine.inspect()[2]


def rows(count, seed=0):
    """Log-odds that sum an offset, which leans to one class and follows z, and the feature z."""
    rng = np.random.default_rng(seed)
    z = rng.normal(size=count)
    X = np.column_stack([rng.normal(-1, 1, count) + z, z])
    return X, np.where(rng.random(count) < expit(X.sum(axis=1)), 1.0, -1.0)


def boosted(library):
    module, options = (
        pytest.importorskip(library),
        {"n_estimators": 30, "max_depth": 2, "n_jobs": 1},
    )
    if library == "lightgbm":
        return module.LGBMClassifier(**options, verbose=-1)
    return module.XGBClassifier(**options, learning_rate=0.1)


@pytest.mark.parametrize("learner", ["sklearn", "river", "logistic", "erm", "lightgbm", "xgboost"])
def test_a_classifier_learns_the_correction_to_its_offset(learner):
    own_offset = learner in ("lightgbm", "xgboost")
    ctx = context(boosted(learner) if own_offset else learner)
    assert ctx.learner.takes_offset == own_offset
    (X, y), (new, _) = rows(1500), rows(300, seed=1)
    start = FirstColumnIsOffset()
    assert ctx.predict(start, new) == pytest.approx(new[:, 0])
    for predictor in (ctx.run(start, X, y)[0], ctx.fit(start, X, y)):
        assert np.abs(ctx.predict(predictor, new) - new.sum(axis=1)).mean() < 0.3


def logistic_objective(y, scores):
    return expit(scores) - y, expit(scores) * expit(-scores)


BAGGED = {"subsample": 0.7, "subsample_freq": 1, "max_depth": 3}


@pytest.mark.filterwarnings("ignore:Cannot compute class probabilities")
@pytest.mark.parametrize(
    ("library", "options"),
    [
        ("lightgbm", {"sigmoid": 2}),
        ("lightgbm", {"sigmoid": 0.5}),
        ("lightgbm", {"boosting_type": "rf", **BAGGED}),
        ("lightgbm", {"boosting": "random_forest", **BAGGED}),
        ("lightgbm", {"boosting_type": "dart"}),
        ("lightgbm", {"objective": "cross_entropy"}),
        ("lightgbm", {"objective": logistic_objective}),
        ("xgboost", {"objective": "binary:logitraw"}),
        ("xgboost", {"objective": logistic_objective}),
        ("xgboost", {"booster": "gblinear", "learning_rate": 0.5}),
        ("xgboost", {"base_score": 0.1}),
    ],
)
def test_boosters_give_the_right_log_odds_whatever_their_options(library, options):
    ctx, (X, y), (new, _) = (
        context(boosted(library).set_params(**options)),
        rows(1500),
        rows(300, 1),
    )
    predictor = ctx.fit(FirstColumnIsOffset(), X, y)
    assert np.abs(ctx.predict(predictor, new) - new.sum(axis=1)).mean() < 0.35
    assert np.isfinite(ctx.run(FirstColumnIsOffset(), X[:12], y[:12])[1]).all()


@pytest.mark.parametrize("library", ["lightgbm", "xgboost"])
def test_boosted_trees_run_under_a_learned_prior_and_resume_with_trust(library, tmp_path):
    tasks = [noisy(16, classes=True, seed=seed, name=seed) for seed in range(6)]
    alone, engine = (
        lltk.Engine(meta, learner=boosted(library), loss="logistic")
        for meta in ("alone", "learned-prior")
    )
    assert engine.run(tasks).loss < alone.run(tasks).loss
    engine.save(tmp_path / "s")
    resumed = lltk.Engine.load(tmp_path / "s", trust=True)
    assert resumed.learn(tasks[0]).loss == engine.learn(tasks[0]).loss


def test_a_bad_correction_costs_at_most_the_logarithm_of_twelve():
    ctx, (X, y) = context(Contrary()), rows(300)
    _, scores = ctx.run(FirstColumnIsOffset(), X, y)
    assert ctx.loss(scores, y).sum() <= ctx.loss(X[:, 0], y).sum() + np.log(12) + 1e-9


def test_a_resampled_score_depends_only_on_earlier_labels():
    ctx, (X, y) = context("river"), rows(30)
    y[::7] = np.nan
    _, scores = ctx.run(FirstColumnIsOffset(), X, y)
    for i in range(len(y)):
        _, others = ctx.run(FirstColumnIsOffset(), X, np.r_[y[:i], -y[i:]])
        assert others[: i + 1].tolist() == scores[: i + 1].tolist()
    first, _ = ctx.run(FirstColumnIsOffset(), X[:11], y[:11])
    assert ctx.run(first, X[11:], y[11:])[1] == pytest.approx(scores[11:])


@pytest.mark.parametrize(
    ("learner", "loss"),
    [
        *((name, "square") for name in ("bayes", "oga", "erm", "sklearn")),
        ("river:model=river.linear_model.LinearRegression", "square"),
        *((name, "zero-one") for name in ("logistic", "sklearn", "river")),
    ],
)
def test_linear_weights_give_the_scores(learner, loss):
    task = noisy(200, classes=loss != "square")
    ctx = attrs.evolve(context(learner, loss), unit=3.0 if loss == "square" else None)
    predictor, X = ctx.run(lltk.Identity(), task.X, task.y)[0], task.X[:9] / 4
    weights, intercept = ctx.linear_weights(predictor)
    assert X @ weights + intercept == pytest.approx(ctx.predict(predictor, X))


@pytest.mark.parametrize(
    "learner", ["ewa", "kernel-logistic", "sklearn:estimator=sklearn.tree.ExtraTreeClassifier"]
)
def test_other_learners_have_no_linear_weights(learner):
    ctx, task = context(learner), noisy(8, classes=True)
    with pytest.raises(lltk.UnmetNeed, match="linear"):
        ctx.linear_weights(ctx.fit(lltk.Identity(), task.X, task.y))
