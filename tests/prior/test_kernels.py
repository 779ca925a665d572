"""Each compiled loop equals the textbook's formula."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from lltk import Batch
from lltk.numerics import BERNOULLI, NORMAL, Likelihood, summarise
from lltk_prior.curves import Splines
from lltk_prior.estimation import whiten
from lltk_prior.priors import Prior, filtered


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.mark.parametrize(("kind", "noise_spread"), [(NORMAL, 0.0), (NORMAL, 0.8), (BERNOULLI, 0.0)])
def test_a_summary_gives_back_the_posterior_of_its_rows(rng, kind, noise_spread):
    X, y = rng.standard_normal((23, 3)), np.append(rng.choice([-1.0, 1.0], 20), [np.nan] * 3)
    priors, likelihood = [Prior(np.ones(3), np.eye(3) + 0.2, 1.0, noise_spread)], Likelihood(kind)
    batch = Batch.of_visit("", X, y)
    whole, _ = filtered(priors, [None], batch, likelihood)
    summaries = summarise([None], batch, (whole.sites, whole.precisions))
    later, _ = filtered(priors, summaries, Batch.of_visit("", X[20:], y[20:]), likelihood)
    assert_allclose(later.scores, whole.scores[20:])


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
