import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.compose import make_column_transformer
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import (
    check_sample_weight_equivalence_on_dense_data,
    parametrize_with_checks,
)

import lltk
from lltk_adapters import LifelongClassifier, LifelongRegressor


def shops(rows=240):
    """Interleaved rows of six shops, whose levels differ by more than anything else does."""
    rng = np.random.default_rng(0)
    shop, price, wet = rng.integers(6, size=rows), rng.normal(50, 5, rows), rng.random(rows) < 0.5
    y = 2.0 * (shop - 2.5) - (price - 50) / 5 + wet + rng.normal(size=rows) / 3
    weather = np.where(wet, "rain", "sun")
    return {"price": price, "shop": [f"00{k}" for k in shop], "weather": weather.tolist()}, y


COLUMNS, Y = shops()
X = pd.DataFrame(COLUMNS)
WORDS = np.where(Y > 0, "up", "down")


def expected_failures(estimator):
    failures = {
        "check_sample_weight_equivalence_on_dense_data": "It shuffles the rows, and these "
        "meta-updaters depend on their order."
    }
    if estimator.task is not None:
        failures["check_estimators_pickle"] = "It blanks cells of X, so some rows name no task."
    return failures


@parametrize_with_checks(
    [LifelongRegressor(), LifelongClassifier(), LifelongRegressor(0, meta="pooled")],
    expected_failed_checks=expected_failures,
)
def test_scikit_learns_own_checks(estimator, check, request):
    if marker := request.node.get_closest_marker("xfail"):  # either outcome would be accepted
        pytest.xfail(marker.kwargs["reason"])
    check(estimator)


def test_weights_are_exactly_repeats_for_a_model_that_ignores_the_order_of_rows():
    estimator = LifelongRegressor(meta="learned-prior")
    check_sample_weight_equivalence_on_dense_data("LifelongRegressor", estimator)


def test_it_predicts_what_the_engine_would():
    engine = lltk.Engine(seed=3)
    engine.run(lltk.read_tasks(X.assign(y=Y), task="shop", target="y"))
    predictions = LifelongRegressor("shop", random_state=3).fit(X, Y).predict(X)
    for name, rows in X.groupby("shop"):
        np.testing.assert_allclose(predictions[rows.index], engine.predict(name, rows))


@pytest.mark.parametrize(
    ("table", "task"),
    [
        (pl.DataFrame(COLUMNS), "shop"),
        (X.astype({"shop": "category", "weather": "category"}).set_axis(X.index[::-1]), "shop"),
        (X.set_axis(range(3), axis=1), 1),
        (X.to_numpy(), -2),
    ],
    ids=["polars", "categories", "unnamed columns", "matrix"],
)
def test_every_kind_of_table_gives_the_same_predictions(table, task):
    expected = LifelongRegressor("shop", meta="alone").fit(X, Y).predict(X)
    predictions = LifelongRegressor(task, meta="alone").fit(table, Y).predict(table)
    np.testing.assert_allclose(predictions, expected)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_it_ends_a_pipeline_under_cross_validation(frame):
    scale = make_column_transformer(
        (StandardScaler(), ["price"]), remainder="passthrough", verbose_feature_names_out=False
    ).set_output(transform=frame.__module__.partition(".")[0])
    pipeline = make_pipeline(scale, LifelongClassifier("shop"))
    assert cross_val_score(pipeline, frame(COLUMNS), WORDS, cv=2, scoring="roc_auc").min() > 0.9


def test_a_grid_search_tunes_the_meta_updater_and_the_learner():
    grid = {"meta": ["pooled", "alone"], "learner__alpha": [1e4, 1.0]}
    search = GridSearchCV(LifelongRegressor("shop", learner=Ridge()), grid, cv=KFold(2)).fit(X, Y)
    assert search.best_params_ == {"meta": "alone", "learner__alpha": 1.0}


def test_partial_fit_goes_on_where_fit_starts_afresh():
    early = X["shop"].isin(X["shop"].unique()[:3])
    model = LifelongRegressor("shop").partial_fit(X[early], Y[early])
    model.partial_fit(X[~early], Y[~early])
    np.testing.assert_allclose(model.predict(X), LifelongRegressor("shop").fit(X, Y).predict(X))
    assert len(model.fit(X[early], Y[early]).engine_.tasks) == 3


def test_partial_fit_may_start_with_one_class():
    model, up = LifelongClassifier("shop"), WORDS == "up"
    with pytest.raises(lltk.LltkError, match="1 class"):
        model.partial_fit(X[up], WORDS[up])
    model.partial_fit(X[up][:5], WORDS[up][:5], classes=["up", "down"]).partial_fit(X, WORDS)
    assert model.score(X, WORDS) > 0.85
    with pytest.raises(lltk.LltkError, match="'flat' is neither of the two classes"):
        model.partial_fit(X[:1], ["flat"])


def test_many_classes_and_one_that_comes_later():
    words = np.select([Y < -2, Y < 2], ["low", "mid"], "high")
    model, early = LifelongClassifier("shop", meta="learned-prior"), words != "high"
    assert model.fit(X, words).score(X, words) > 0.8
    model.set_params(loss="multinomial").fit(X[early], words[early]).partial_fit(X, words)
    assert model.classes_.tolist() == ["high", "low", "mid"]
    assert (model.classes_[model.predict_proba(X).argmax(axis=1)] == words).mean() > 0.8


def test_new_tasks_new_categories_and_gaps_are_predicted():
    model = LifelongRegressor("shop").fit(X, Y)
    new = pd.DataFrame({"price": [40, 60, None], "shop": "new", "weather": ["fog", "fog", None]})
    cheap, dear, unknown = model.predict(new)
    assert cheap > unknown > dear
    assert "new" not in model.engine_.tasks


def test_a_number_names_the_same_task_as_an_integer_or_a_float():
    numbered = X.assign(shop=X["shop"].astype(int))
    model = LifelongRegressor("shop", meta="alone").fit(numbered, Y)
    assert model.score(numbered.astype({"shop": float}), Y) > 0.95


def test_ids_that_lost_their_zeros_name_the_same_tasks():
    model = LifelongRegressor("shop", meta="alone").fit(X, Y)
    np.testing.assert_array_equal(model.predict(X.astype({"shop": int})), model.predict(X))


def test_the_key_may_have_several_columns_and_stand_in_the_index():
    key = ["shop", "weather"]
    model = LifelongRegressor(key, meta="alone").fit(X, Y)
    assert set(model.engine_.tasks) == set(X["shop"] + "|" + X["weather"])
    indexed = LifelongRegressor(key, meta="alone").fit(X.set_index(key), Y)
    np.testing.assert_array_equal(indexed.predict(X.set_index(key)), model.predict(X))


def test_labels_in_another_order_are_refused():
    with pytest.raises(lltk.LltkError, match="different indexes"):
        LifelongRegressor("shop").fit(X, pd.Series(Y).sort_values())


def test_a_target_of_two_numbers_is_still_regressed():
    y = np.where(Y > 0, 30.0, 10.0)
    assert LifelongRegressor("shop").fit(X, y).predict(X).mean() == pytest.approx(y.mean(), abs=1)


def test_only_the_logistic_loss_gives_probabilities():
    model = LifelongClassifier("shop", meta="alone", loss="hinge").fit(X, WORDS)
    assert model.score(X, WORDS) > 0.85
    assert not hasattr(model, "predict_proba")


@pytest.mark.parametrize(
    ("model", "table", "message"),
    [
        (LifelongRegressor("shops"), X, "Did you mean 'shop'"),
        (LifelongRegressor("shop"), X.to_numpy(), "needs a dataframe"),
        (LifelongRegressor(3), X, "a position below 3"),
        (LifelongRegressor("shop"), X[["shop"]], "needs another"),
        (LifelongRegressor("shop"), X.assign(shop=X["shop"].mask(X.index == 7)), "index 7"),
        (LifelongRegressor("shop", loss="hinge"), X, "square or absolute"),
        (LifelongRegressor("shop", meta="vote-sequential"), X, "certifies tasks"),
    ],
)
def test_bad_input_gets_a_clear_error(model, table, message):
    with pytest.raises(lltk.LltkError, match=message):
        model.fit(table, Y)


@pytest.mark.parametrize("estimator", [LifelongRegressor, LifelongClassifier])
def test_weights_decide_between_rows_that_disagree(estimator):
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.integers(4, size=400), rng.normal(size=400)])
    trusted = rng.random(400) < 0.4
    y = np.where(trusted, X[:, 1] > 0, X[:, 1] < 0).astype(int)
    for weight, expected in [(None, [1, 0]), (np.where(trusted, 3, 0.1), [0, 1])]:
        model = estimator(task=0).fit(X, y, sample_weight=weight)
        assert (model.predict([[0, -1], [0, 1]]) > 0.5).tolist() == expected
    with pytest.raises(ValueError, match="sample_weight has shape"):
        model.fit(X, y, sample_weight=[1, 2])


def test_exposures_multiply_the_mean_and_are_never_dropped():
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.integers(4, size=400), rng.normal(size=400)])
    hours = rng.uniform(1, 20, 400)
    y = rng.poisson(2 * hours)
    model = LifelongRegressor(task=0).fit(X, y, exposure=hours)
    assert model.predict(X, exposure=1) == pytest.approx(2, rel=0.2)
    assert model.predict(X, exposure=hours) == pytest.approx(hours * model.predict(X, 1), rel=1e-3)
    assert model.score(X, y, exposure=hours) > 0.7
    for call in (lambda: model.predict(X), lambda: model.partial_fit(X, y)):
        with pytest.raises(ValueError, match="fitted with exposures"):
            call()
    assert model.fit(X, y).predict(X).mean() == pytest.approx(y.mean(), rel=0.2)
