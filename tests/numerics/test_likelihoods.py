"""A label's site gives the posterior the moments that quadrature finds."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

from lltk.numerics import BERNOULLI, MODERATED, NEGATIVE_BINOMIAL, NORMAL, Gaussian, Likelihood


def exact(mean, variance, probability):
    """P(label), and the posterior's mean and variance, by the rectangle rule."""
    z = np.linspace(-10, 10, 40_001)
    scores = mean + z * np.sqrt(variance)
    mass = stats.norm.pdf(z) * (z[1] - z[0]) * probability(scores)
    centre = np.average(scores, weights=mass)
    return mass.sum(), centre, np.average((scores - centre) ** 2, weights=mass)


def by_site(likelihood, mean, variance, label, weight=1.0):
    """The posterior's mean and variance."""
    (site,), (precision,) = likelihood.sites(*np.c_[[mean, variance, label, weight]])
    left = 1 / (1 / variance + precision)
    return left * (mean / variance + precision * site), left


def taught(counts):
    belief, n = Gaussian.isotropic(1, 0.1, Likelihood(NEGATIVE_BINOMIAL)), len(counts)
    return belief.run(np.ones((n, 1)), counts + 0.0, np.zeros(n), classes=True).likelihood


def test_a_number_is_its_own_site():
    assert_allclose(by_site(Likelihood(NORMAL), 1.0, 2.0, 4.0, weight=3), (25 / 7, 2 / 7))


@pytest.mark.parametrize(
    ("mean", "variance", "label"), [(0.5, 2, 1), (-5, 1, 1), (1, 16, -1), (3, 10_000, -1)]
)
def test_a_class_gives_the_exact_probability_and_moments(mean, variance, label):
    likelihood = Likelihood(BERNOULLI)
    (score,) = likelihood.scores(*np.c_[[mean, variance]].astype(float))
    found = special.expit(label * score), *by_site(likelihood, mean, variance, label)
    assert_allclose(found, exact(mean, variance, lambda s: special.expit(label * s)), 1e-4)


@pytest.mark.parametrize(("mean", "variance"), [(0.5, 0.1), (-1, 0.5), (2, 1)])
def test_the_moderated_site_is_near_where_the_variance_is_small(mean, variance):
    found = by_site(Likelihood(MODERATED), mean, variance, 1)
    assert_allclose(found, exact(mean, variance, special.expit)[1:], atol=0.02)


@pytest.mark.parametrize(
    ("mean", "variance", "count"), [(0, 1, 0), (1, 0.1, 5), (-2, 2, 3), (6, 0.5, 900), (3, 1, 0)]
)
def test_a_count_gives_the_negative_binomials_moments(mean, variance, count):
    likelihood = Likelihood(NEGATIVE_BINOMIAL)
    size = 1 / likelihood.dispersion
    _, *moments = exact(
        mean, variance, lambda s: stats.nbinom.pmf(count, size, size / (size + np.exp(s)))
    )
    assert_allclose(by_site(likelihood, mean, variance, count), moments, rtol=0.02, atol=2e-3)


def test_a_counts_score_is_the_logarithm_of_its_mean():
    (score,) = Likelihood(NEGATIVE_BINOMIAL).scores(np.array([1.0]), np.array([0.5]))
    assert np.exp(score) == pytest.approx(exact(1.0, 0.5, np.exp)[0])


@pytest.mark.parametrize("alpha", [0.1, 0.5, 3.0])
def test_the_dispersion_of_counts_is_found(alpha):
    rng = np.random.default_rng(0)
    counts = rng.poisson(rng.gamma(1 / alpha, 10 * alpha, 900))
    assert taught(counts).dispersion == pytest.approx(alpha, rel=0.2)


def test_poisson_counts_have_next_to_no_dispersion():
    assert taught(np.random.default_rng(0).poisson(10, 900)).dispersion < 0.02
