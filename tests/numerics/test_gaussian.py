"""The filter and its summaries, against closed-form regression."""

import attrs
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import lltk
from lltk.numerics import (
    BERNOULLI,
    MODERATED,
    NEGATIVE_BINOMIAL,
    NORMAL,
    Gaussian,
    Likelihood,
    Moments,
    Starts,
    SummaryRows,
    filter_visits,
    summarise,
)

MEAN, COVARIANCE = np.array([0.3, -0.2, 0.1]), (np.eye(3) + 0.5) / 4
ROOT = np.linalg.cholesky(COVARIANCE)
KINDS = [NORMAL, BERNOULLI, MODERATED, NEGATIVE_BINOMIAL]


def rows(n, kind=NORMAL):
    rng = np.random.default_rng(0)
    X, y = rng.standard_normal((n, 3)), rng.standard_normal(n)
    labels = {NORMAL: y, NEGATIVE_BINOMIAL: rng.poisson(2, n) + 0.0}
    return X, labels.get(kind, lltk.sign(y))


def learned(kind, X, y, offset=None, weight=None):
    belief = Gaussian(MEAN.copy(), ROOT.copy(), likelihood=Likelihood(kind))
    offset = np.zeros(len(y)) if offset is None else offset
    return belief, belief.run(X, y, offset, kind != NORMAL, weight)


def starts(visits, noise=1.0, summaries=None):
    return Starts(MEAN[None], ROOT[None], np.array([noise]), np.zeros(visits, np.intp), summaries)


def test_it_is_weighted_bayesian_regression_on_the_earlier_labels():
    (X, y), weight, offset = rows(9), np.linspace(0, 3, 9), np.cos(np.arange(9))
    y[4] = np.nan
    _, passed = learned(NORMAL, X, y, offset, weight)
    counted, residuals = np.where(np.isnan(y), 0, weight), np.nan_to_num(y - offset - X @ MEAN)
    for i in range(len(y)):
        weighted = X[:i].T * counted[:i]
        covariance = np.linalg.inv(np.linalg.inv(COVARIANCE) + weighted @ X[:i])
        mean = MEAN + covariance @ weighted @ residuals[:i]
        assert passed.scores[i] == pytest.approx(X[i] @ mean + offset[i])
        assert passed.variances[i] == pytest.approx(X[i] @ covariance @ X[i])


@pytest.mark.parametrize("kind", [NORMAL, BERNOULLI, MODERATED])
def test_a_weight_of_k_teaches_what_k_equal_rows_do(kind):
    (X, y), weight = rows(12, kind), np.arange(12) % 5
    weighted, _ = learned(kind, X, y, weight=weight + 0.0)
    repeated, _ = learned(kind, X.repeat(weight, axis=0), y.repeat(weight))
    assert_allclose(weighted.mean, repeated.mean, atol=1e-9)
    assert_allclose(weighted.variances(X), repeated.variances(X), atol=1e-9)


def test_a_weighted_count_teaches_about_as_much():
    """The two find slightly different dispersions, so they are not equal."""
    (X, y), weight = rows(200, NEGATIVE_BINOMIAL), 1 + np.arange(200) % 4
    X[:, 0] = 1.0  # without an intercept, the dispersion would stand in for the counts' level
    weighted, _ = learned(NEGATIVE_BINOMIAL, X, y, weight=weight + 0.0)
    repeated, _ = learned(NEGATIVE_BINOMIAL, X.repeat(weight, axis=0), y.repeat(weight))
    assert_allclose(weighted.mean, repeated.mean, atol=0.02)
    assert_allclose(weighted.variances(X), repeated.variances(X), rtol=0.1)


@pytest.mark.parametrize("kind", KINDS)
def test_a_row_of_weight_zero_teaches_nothing(kind):
    (X, y), weight = rows(30, kind), 1.0 * (np.arange(30) % 3 > 0)
    _, weighted = learned(kind, X, y, weight=weight)
    _, blanked = learned(kind, X, np.where(weight, y, np.nan))
    assert_allclose(weighted.scores, blanked.scores, atol=1e-9)


@pytest.mark.parametrize("kind", KINDS)
def test_an_offset_is_a_column_whose_weight_is_known_to_be_one(kind):
    (X, y), offset = rows(20, kind), np.cos(np.arange(20))
    wider = Gaussian(np.append(MEAN, 1.0), np.pad(ROOT, (0, 1)), likelihood=Likelihood(kind))
    expected = wider.run(np.c_[X, offset], y, np.zeros(20), kind != NORMAL)
    _, passed = learned(kind, X, y, offset)
    assert_allclose(passed.scores, expected.scores, atol=1e-9)
    assert_allclose(passed.sites, expected.sites - offset, atol=1e-7)


@pytest.mark.parametrize("kind", KINDS)
def test_a_batch_gives_the_bits_of_its_visits_one_by_one(kind):
    whole = lltk.Batch.of_visit("", *rows(12, kind), weight=np.linspace(0.5, 2, 12))
    batch = attrs.evolve(whole, names=list("abc"), starts=np.array([0, 1, 8]))
    likelihood, apart = Likelihood(kind), []
    together = filter_visits(starts(3), batch, likelihood)
    for k in range(3):
        passed = filter_visits(starts(1), batch.take(slice(k, k + 1)), likelihood)
        likelihood = passed.likelihood
        apart.append(passed.scores)
    assert_array_equal(together.scores, np.concatenate(apart))


def test_a_summary_resumes_the_filter_and_gives_the_density_of_its_rows():
    (X, y), noise = rows(12), 0.3
    whole = filter_visits(starts(1, noise), lltk.Batch.of_visit("", X, y), Likelihood(NORMAL))
    first, rest = (lltk.Batch.of_visit("", X[k], y[k]) for k in (slice(9), slice(9, None)))
    later = filter_visits(starts(1, noise, summarise([None], first)), rest, Likelihood(NORMAL))
    assert_allclose(later.scores, whole.scores[9:])
    X, y = first.X, first.y
    marginal = stats.multivariate_normal(X @ MEAN, X @ COVARIANCE @ X.T + noise * np.eye(9))
    assert later.evidence[0] - 4.5 * np.log(2 * np.pi) == pytest.approx(marginal.logpdf(y))


@pytest.mark.parametrize("n", [1, 3, 40])
def test_a_summary_holds_the_weighted_sums_of_products_of_the_labelled_rows(n):
    rng, summaries = np.random.default_rng(0), [None]
    X, (y, offset) = rng.standard_normal((2 * n + 1, 5)), rng.standard_normal((2, 2 * n + 1))
    X[:, 1], X[:, 3], y[-1], weight = 0.0, X[:, 0] - X[:, 2], np.nan, rng.uniform(0.5, 3, len(y))
    for k in (slice(n), slice(n, None)):
        batch = lltk.Batch.of_visit("", X[k], y[k], weight=weight[k], offset=offset[k])
        summaries = summarise(summaries, batch)
    kept, both = SummaryRows.of(summaries, 5), np.c_[X, y - offset][:-1]
    (root,) = kept.stacked()
    sums = root.T @ root
    sums[-1, -1] += kept.residuals[0]
    assert_allclose(sums, both.T * weight[:-1] @ both, atol=1e-10)
    assert (kept.counts[0], len(root)) == pytest.approx((weight[:-1].sum(), min(2 * n, 3)))


def test_moments_are_numpys_and_do_not_depend_on_the_cuts():
    X, weight = rows(20)[0] + 1e6, np.arange(20) % 4 + 0.0
    whole = Moments.empty(3).updated(X, weight)
    halves = Moments.empty(3).updated(X[:7], weight[:7]).updated(X[7:], weight[7:])
    assert_array_equal([whole.mean, whole.variance], [halves.mean, halves.variance])
    assert_allclose(whole.variance, X.repeat(weight.astype(int), axis=0).var(axis=0))
