import pickle
import sys

import numpy as np
import pytest
from river import (
    compose,
    ensemble,
    facto,
    feature_extraction,
    forest,
    linear_model,
    neighbors,
    optim,
    preprocessing,
    tree,
)

import lltk
from tests.adapters.streams import alone, awkward, noisy

NUMBERS, CLASSES = noisy(60, classes=False), noisy(200, classes=True)
SCALED = preprocessing.StandardScaler() | linear_model.LinearRegression(optim.SGD(0.05))


@pytest.mark.parametrize(
    "learner",
    [
        SCALED,
        "river:model=[river.preprocessing.StandardScaler,"
        "(river.linear_model.LinearRegression:optimizer=(river.optim.SGD:lr=0.05))]",
        f"river:model={__name__}.SCALED",
    ],
    ids=["object", "steps", "path to an object"],
)
def test_it_predicts_what_the_model_would(learner):
    model, expected = SCALED.clone(), []
    for row, label in zip(NUMBERS.X, NUMBERS.y, strict=True):
        expected.append(model.predict_one(dict(enumerate(row))))
        model.learn_one(dict(enumerate(row)), label)
    predictions = alone(learner, classes=False).learn(NUMBERS).predictions
    np.testing.assert_allclose(predictions, expected, atol=1e-9)


def test_the_default_does_not_diverge_on_unscaled_arrays():
    task = lltk.Task("large", 1000 * NUMBERS.X, NUMBERS.y)
    assert alone("river", classes=False).learn(task).loss < NUMBERS.y.var() / 2


@pytest.mark.parametrize(
    "learner",
    [
        "river",
        tree.HoeffdingTreeClassifier(),
        neighbors.KNNClassifier(1, neighbors.LazySearch(30)),
        ensemble.VotingClassifier([linear_model.Perceptron(), linear_model.PAClassifier()]),
        linear_model.BayesianLinearRegression(),
    ],
    ids=["default", "tree", "certain", "no probabilities", "regressor"],
)
def test_probabilities_beat_a_coin(learner):
    result = alone(learner, classes=True).learn(CLASSES)
    assert result.loss < 0.65
    assert 0 < result.predictions.min() < result.predictions.max() < 1


@pytest.mark.parametrize(
    ("learner", "classes"), [("river", False), ("river", True), (forest.AMFClassifier(2), True)]
)
def test_awkward_tasks_run(learner, classes):
    engine = alone(learner, classes=classes)
    engine.run(tasks := awkward(classes=classes))
    assert engine.predict("one class", tasks[1].X).mean() > (0.5 if classes else 0.0)
    assert engine.predict("unknown", tasks[0].X) == (0.5 if classes else 0.0)


RANDOM = [
    preprocessing.StandardScaler() | forest.AMFRegressor(2),
    ensemble.EWARegressor([facto.FMRegressor(), facto.FMRegressor()]),
    preprocessing.PredClipper(forest.AMFRegressor(2), -9, 9),
    (compose.Select("x0") + feature_extraction.RBFSampler(n_components=2)) | SCALED[-1],
]


@pytest.mark.parametrize("model", RANDOM, ids=["pipeline", "list", "wrapper", "union"])
def test_the_engines_seed_seeds_a_clone(model):
    before = pickle.dumps(model)
    first, again, other = (
        alone(model, classes=False, seed=s).learn(NUMBERS).loss for s in (0, 0, 1)
    )
    assert first == again != other
    assert pickle.dumps(model) == before


class Restless(linear_model.LinearRegression):
    def predict_one(self, x):
        self.intercept += 1
        return super().predict_one(x)


def test_predicting_changes_no_state():
    engine = alone(Restless(), classes=False)
    engine.learn(NUMBERS)
    assert engine.predict("task", NUMBERS.X).tolist() == engine.predict("task", NUMBERS.X).tolist()


def test_a_classifier_is_refused_for_numbers():
    model = preprocessing.StandardScaler() | linear_model.LogisticRegression()
    with pytest.raises(lltk.UnmetNeed, match="is a classifier, and needs the logistic"):
        alone(model, classes=False).predict("new", NUMBERS.X)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        ("river.tree.HoeffdingTreeRegresor", "Did you mean 'HoeffdingTreeRegressor'"),
        ("river.preprocessing.StandardScaler", "neither a regressor nor a classifier"),
        ("sklearn.linear_model.Ridge", "no learn_one method"),
        (f"({__name__}.SCALED:l2=1)", "only a class takes parameters"),
        ("river.naive_bayes.MultinomialNB", "MultinomialNB failed. ValueError"),
    ],
)
def test_a_bad_model_gets_a_clear_error(model, message):
    with pytest.raises(lltk.LltkError, match=message):
        alone(f"river:model={model}", classes=True).learn(CLASSES)


def test_a_missing_river_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "river.base", None)
    with pytest.raises(lltk.LltkError, match=r'pip install "lltk-lifelong\[river\]"'):
        lltk.Engine("alone", learner="river")
