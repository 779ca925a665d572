"""Each compiled loop equals the textbook's formula."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, special, stats
from sklearn.ensemble import GradientBoostingRegressor

from lltk import Gaussian
from lltk_prior.boosting import Forest
from lltk_prior.curves import Splines
from lltk_prior.estimation import whiten
from lltk_prior.posterior import Prior, TaskPosterior
from lltk_prior.summaries import roots, summarise


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.mark.parametrize("rows", [1, 3, 40])
def test_a_summary_holds_the_sums_of_products_of_the_labelled_rows(rng, rows):
    X, y = rng.standard_normal((2 * rows + 1, 5)), rng.standard_normal(2 * rows + 1)
    X[:, 1], X[:, 3], y[-1] = 0.0, X[:, 0] - X[:, 2], np.nan
    summary = summarise(X[rows:], y[rows:], summarise(X[:rows], y[:rows]))
    (root,), both = roots([summary], 5), np.column_stack([X, y])[:-1]
    sums = root.T @ root
    sums[-1, -1] += summary.residual
    assert_allclose(sums, both.T @ both, atol=1e-10)
    assert (summary.count, summary.rank) == (2 * rows, min(2 * rows, 3))


def test_the_filter_is_bayesian_linear_regression(rng):
    X, y, mean = rng.standard_normal((9, 3)), rng.standard_normal(9), rng.standard_normal(3)
    covariance = np.eye(3) + 0.5
    belief = Gaussian(mean.copy(), np.linalg.cholesky(covariance))
    scores, variances, evidence, _ = belief.run(X, y, np.zeros(9), classes=False)
    for i in range(len(y)):
        precision = np.linalg.inv(covariance) + X[:i].T @ X[:i]
        weights = mean + np.linalg.solve(precision, X[:i].T @ (y[:i] - X[:i] @ mean))
        assert scores[i] == pytest.approx(X[i] @ weights)
        assert variances[i] == pytest.approx(X[i] @ np.linalg.solve(precision, X[i]))
    marginal = stats.multivariate_normal(X @ mean, X @ covariance @ X.T + np.eye(9))
    assert evidence.sum() - 4.5 * np.log(2 * np.pi) == pytest.approx(marginal.logpdf(y))


@pytest.mark.parametrize(
    ("mean", "variance", "label"), [(0.5, 2, 1), (-5, 1, 1), (1, 16, -1), (3, 10_000, -1)]
)
def test_a_class_label_gives_the_exact_posterior_moments(mean, variance, label):
    def moment(power):
        def weighted(w):
            return w**power * special.expit(label * w) * np.exp(-((w - mean) ** 2) / 2 / variance)

        reach = 20 * np.sqrt(variance)
        return integrate.quad(weighted, -reach, reach, points=[0])[0] / np.sqrt(
            2 * np.pi * variance
        )

    own = Gaussian(np.array([mean], float), np.sqrt([[variance]]))
    (score,) = own.run(np.ones((1, 1)), np.array([label]), np.zeros(1), classes=True).scores
    centre = moment(1) / moment(0)
    expected = moment(0), centre, moment(2) / moment(0) - centre**2
    assert_allclose([special.expit(label * score), *own.mean, *own.root[0] ** 2], expected, 5e-3)


@pytest.mark.parametrize(("classes", "noise_spread"), [(False, 0.0), (False, 0.8), (True, 0.0)])
def test_a_summary_gives_back_the_posterior_of_its_rows(rng, classes, noise_spread):
    X, y = rng.standard_normal((20, 3)), rng.choice([-1.0, 1.0], 20)
    prior = Prior(np.ones(3), np.eye(3) + 0.2, 1.0, noise_spread)
    posterior = TaskPosterior(prior, None, classes)
    posterior.observe(X, y)
    assert_allclose(TaskPosterior(prior, posterior.summary, classes).mean, posterior.mean)


def test_whitening_solves_by_the_cholesky_factor(rng):
    stack, noises = rng.standard_normal((4, 3, 5)), rng.uniform(0.1, 2, 4)
    spreads = stack @ stack.swapaxes(1, 2)
    lower = np.linalg.cholesky(spreads + noises[:, None, None] * np.eye(3))
    assert_allclose(whiten(spreads, noises, stack), np.linalg.solve(lower, stack))


def test_a_bend_is_a_hinge_less_its_best_line():
    z = stats.norm.ppf((np.arange(4000) + 0.5) / 4000)
    X = np.column_stack([np.ones(4000), 3 + z / 2])
    rows, _ = Splines(2, 3, np.array([1]), np.array([3.0]), np.array([2.0]))(X)
    hinges = 2 * np.abs(z[:, None] - 1.3 * stats.norm.ppf([0.25, 0.5, 0.75]))
    bends = hinges - X @ np.linalg.lstsq(X, hinges)[0]
    assert_allclose(rows, np.hstack([X, bends, np.zeros((4000, 3))]), atol=2e-3)


def test_exported_trees_score_as_scikit_learn_does(rng):
    X = rng.standard_normal((200, 3)).round(1)
    y = X[:, 0] * X[:, 1]
    booster = GradientBoostingRegressor(n_estimators=5, random_state=0).fit(X, y)
    rows, _ = Forest.of(booster)(X)
    assert_allclose(rows[:, -1] + y.mean(), booster.predict(X), atol=1e-9)
