import pickle
import subprocess
import sys
import warnings

import numpy as np
import pytest
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.cluster import KMeans
from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LassoCV, LogisticRegression, PoissonRegressor, Ridge, RidgeCV
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.semi_supervised import LabelSpreading
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier, ExtraTreeRegressor

import lltk
from lltk_adapters import Sklearn
from tests.adapters.streams import alone, awkward, noisy

NUMBERS, CLASSES = noisy(70, classes=False), noisy(300, classes=True)


@pytest.mark.parametrize(
    ("learner", "reference"),
    [
        ("sklearn", Ridge()),
        ("sklearn:estimator=sklearn.linear_model.Ridge", Ridge()),
        (
            "sklearn:estimator=(sklearn.linear_model.Ridge:alpha=9,positive=true)",
            Ridge(9, positive=True),
        ),
        (
            "sklearn:estimator=[sklearn.preprocessing.StandardScaler,(sklearn.linear_model.Ridge:alpha=9)]",
            make_pipeline(StandardScaler(), Ridge(9)),
        ),
        (
            "sklearn:estimator=(sklearn.compose.TransformedTargetRegressor:"
            "regressor=(sklearn.linear_model.Ridge:alpha=9))",
            Ridge(9),
        ),
        (KNeighborsRegressor, KNeighborsRegressor()),
        (Ridge(9), Ridge(9)),
        (Sklearn(Ridge(9)), Ridge(9)),
    ],
)
def test_it_predicts_what_the_estimator_would(learner, reference):
    engine = alone(learner, classes=False)
    engine.learn(NUMBERS)
    expected = reference.fit(NUMBERS.X, NUMBERS.y).predict(CLASSES.X)
    np.testing.assert_allclose(engine.predict("task", CLASSES.X), expected, atol=1e-9)


@pytest.mark.parametrize(
    "estimator",
    [
        make_pipeline(StandardScaler(), ExtraTreeRegressor()),
        FrozenEstimator(ExtraTreeRegressor().fit(NUMBERS.X, NUMBERS.y)),
    ],
)
def test_the_users_object_is_never_changed(estimator):
    before = pickle.dumps(estimator)
    alone(estimator, classes=False).learn(NUMBERS)
    assert pickle.dumps(estimator) == before


@pytest.mark.parametrize(
    "estimator",
    [
        make_pipeline(StandardScaler(), ExtraTreeRegressor()),
        LassoCV(cv=KFold(2, shuffle=True), random_state=0),
    ],
)
def test_the_engines_seed_seeds_the_estimator(estimator):
    task = noisy(16, classes=False, seed=3)
    first, again, other = (
        alone(estimator, classes=False, seed=seed).learn(task).predictions for seed in (0, 0, 1)
    )
    assert first.tolist() == again.tolist() != other.tolist()


def test_a_seed_of_the_users_is_kept():
    estimator = ExtraTreeRegressor(random_state=5)
    first, other = (alone(estimator, classes=False, seed=s).learn(NUMBERS).loss for s in (0, 1))
    assert first == other


@pytest.mark.parametrize(
    ("estimator", "classes"),
    [
        (KNeighborsRegressor(), False),
        (RidgeCV([1.0], cv=3), False),
        (KNeighborsClassifier(), True),
        (GridSearchCV(GaussianNB(), {}, cv=3), True),
        (GaussianNB(), True),
        (QuadraticDiscriminantAnalysis(), True),
    ],
)
def test_rows_that_are_too_few_or_too_alike_are_no_error(estimator, classes, caplog):
    engine = alone(estimator, classes=classes)
    with warnings.catch_warnings(action="error"):
        for task in awkward(classes=classes):
            engine.learn(task)
    assert engine.predict("one class", task.X).min() > 0.8
    assert np.corrcoef(engine.predict(task.name, task.X), task.y)[0, 1] > 0.5
    assert not caplog.records


class Fragile(RegressorMixin, BaseEstimator):
    def fit(self, X, y):
        if len(y) > 20:
            raise ValueError("a bug that only shows late")
        return self

    def predict(self, X):
        return np.zeros(len(X))


@pytest.mark.parametrize(
    ("estimator", "message"),
    [
        (Ridge(alpha=-1), "'alpha' parameter"),
        (PoissonRegressor(), "out of the valid range"),
        (Fragile(), "only shows late"),
    ],
)
def test_real_errors_stop_the_visit(estimator, message):
    engine = alone(estimator, classes=False)
    with pytest.raises(lltk.LltkError, match=f"{type(estimator).__name__}.*{message}"):
        engine.learn(NUMBERS)
    assert not engine.tasks


def test_many_rows_that_cannot_be_fitted_get_one_notice(caplog):
    alone(KNeighborsRegressor(200), classes=False).learn(NUMBERS)
    (notice,) = caplog.messages
    assert "n_neighbors <= n_samples_fit" in notice


def test_a_warning_is_passed_on_once(caplog):
    engine = alone(LogisticRegression(max_iter=1), classes=True)
    with warnings.catch_warnings(action="error"):
        engine.run([CLASSES, CLASSES])
    (notice,) = caplog.messages
    assert "ConvergenceWarning" in notice


@pytest.mark.parametrize(
    "learner", ["sklearn", DecisionTreeClassifier(), SVC(), LabelSpreading(), Ridge()], ids=str
)
def test_probabilities_beat_a_coin(learner):
    result = alone(learner, classes=True).learn(CLASSES)
    assert result.loss < 0.62
    assert 0 < result.predictions.min() < result.predictions.max() < 1


def test_a_calibrated_classifier_keeps_its_probabilities():
    engine = alone("sklearn", classes=True)
    engine.learn(CLASSES)
    expected = LogisticRegression().fit(CLASSES.X, CLASSES.y).predict_proba(NUMBERS.X)[:, 1]
    np.testing.assert_allclose(engine.predict("task", NUMBERS.X), expected, atol=0.02)


def test_a_tree_that_learns_nothing_loses_little_more_than_the_base_rate():
    y = np.where(np.random.default_rng(1).random(300) < 0.1, 1.0, -1.0)
    loss = alone(DecisionTreeClassifier(), classes=True).learn(lltk.Task(0, CLASSES.X, y)).loss
    rate = (np.cumsum(y > 0) - (y > 0) + 1) / (np.arange(300) + 2)
    base = -np.log(np.where(y > 0, rate, 1 - rate))[1:].sum()
    assert 299 * loss <= base + np.log(12)


@pytest.mark.parametrize("loss", ["zero-one", "hinge"])
def test_other_losses_get_the_estimators_own_classes(loss):
    tree = DecisionTreeClassifier(random_state=0)
    engine = lltk.Engine("alone", learner=tree, loss=loss)
    assert engine.learn(CLASSES).loss < 0.7
    expected = tree.fit(CLASSES.X, CLASSES.y).predict(NUMBERS.X)
    assert engine.predict("task", NUMBERS.X).tolist() == expected.tolist()


def test_a_classifier_is_refused_for_numbers():
    with pytest.raises(lltk.UnmetNeed, match="is a classifier, and needs the logistic"):
        alone(make_pipeline(StandardScaler(), SVC()), classes=False).predict("new", NUMBERS.X)


@pytest.mark.parametrize(
    ("estimator", "message"),
    [
        ("sklearn.linear_model.Rigde", "Did you mean 'Ridge'"),
        ("Ridge", "Give a full path"),
        ("not a path", "Cannot import"),
        ("sklearn.linear_model", "is not a model"),
        ("builtins.print", "is not a model"),
        ("3", "is not a model"),
        ("(sklearn.linear_model.Ridge:alfa=1)", "no parameter 'alfa'. Did you mean 'alpha'"),
        ("sklearn.ensemble.VotingRegressor", "Cannot build.*'estimators'"),
        ("sklearn.decomposition.PCA", "neither a regressor nor a classifier"),
    ],
)
def test_a_bad_path_gets_a_clear_error(estimator, message):
    with pytest.raises(lltk.LltkError, match=message):
        lltk.build("learner", f"sklearn:estimator={estimator}")


def test_a_clusterer_is_refused():
    with pytest.raises(lltk.LltkError, match="neither a regressor nor a classifier"):
        lltk.Engine("alone", learner=KMeans())


@pytest.mark.parametrize("learner", ["sklearn", "river"])
def test_pickling_works(learner):
    engine = alone(learner, classes=True)
    engine.learn(noisy(20, classes=True))
    copy = pickle.loads(pickle.dumps(engine))
    assert copy.predict("task", NUMBERS.X).tolist() == engine.predict("task", NUMBERS.X).tolist()


def test_importing_the_plugin_loads_neither_library():
    code = "import sys, lltk_adapters; print({'sklearn', 'river', 'polars'} & {*sys.modules})"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
