import sys
from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import lltk
from lltk import sign
from lltk_vote import Halfspaces, Stumps, fewest_errors, fit_vote
from lltk_vote.fitting import exact

LABELS = st.sampled_from([-1.0, 1.0])


def noisy(rows, d, noise, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((rows, d))
    flips = rng.random(rows) < noise
    return X, sign(X @ rng.standard_normal(d)) * np.where(flips, -1, 1), flips.sum()


def errors(theta, X, y):
    return (sign(X @ theta) != y).sum()


@st.composite
def samples(draw, cells, d):
    rows = draw(st.integers(1, 12))
    X = draw(arrays(float, (rows, draw(d)), elements=cells, fill=st.nothing()))
    return X, draw(arrays(float, rows, elements=LABELS, fill=st.nothing()))


@pytest.mark.parametrize(("rows", "d"), [(1, 1), (3, 40), (200, 60), (40_000, 12)])
def test_separable_rows_are_separated(rows, d):
    X, y, _ = noisy(rows, d, 0.0)
    theta, bounds = fewest_errors(X, y)
    assert errors(theta, X, y) == 0
    assert bounds == lltk.Bracket(0, 0)


def test_separation_survives_any_scale_and_gives_empty_columns_no_weight():
    X, y, _ = noisy(3000, 4, 0.0)
    X = X * [1e-40, 1, 1e6, 1e40] * np.geomspace(1e-3, 1e3, 3000)[:, None]
    X = np.column_stack([X, X[:, 1], np.zeros(3000)])
    theta, _ = fewest_errors(X, y)
    assert errors(theta, X, y) == 0
    assert theta[-1] == 0


def test_separation_of_a_column_far_from_zero():
    years = np.random.default_rng(0).uniform(2000, 2025, 5000)
    assert fewest_errors(np.column_stack([np.ones(5000), years]), sign(years - 2010))[1].upper == 0


def test_noisy_rows_get_a_good_repeatable_fit_that_claims_nothing():
    X, y, flipped = noisy(5000, 8, 0.1)
    theta, bounds = fewest_errors(X, y)
    assert not bounds.exact
    assert bounds.upper == errors(theta, X, y) <= 1.05 * flipped
    np.testing.assert_array_equal(theta, fewest_errors(X, y)[0])


def test_a_program_that_runs_out_of_work_claims_nothing(monkeypatch):
    monkeypatch.setattr(exact, "_SIMPLEX_CELLS", 0)
    X, y, _ = noisy(30_000, 30, 0.0)
    theta, bounds = fewest_errors(X, y)
    assert 0 == bounds.lower < bounds.upper == errors(theta, X, y) < 100


@pytest.mark.parametrize("seed", range(5))
def test_small_samples_in_the_plane_are_fitted_exactly(seed):
    X, y, _ = noisy(60, 2, 0.3, seed)
    edges = np.arctan2(X[:, 1], X[:, 0])[:, None] + np.pi / 2 + [1e-7, np.pi + 1e-7]
    least = min(errors(np.array([np.cos(a), np.sin(a)]), X, y) for a in edges.ravel())
    assert fewest_errors(X, y)[1] == lltk.Bracket(least, least)


@given(samples(st.integers(-2, 2), st.integers(1, 3)))
def test_the_bounds_hold_with_ties_copies_and_rows_of_zeros(sample):
    X, y = sample
    theta, bounds = fewest_errors(X, y)
    grid = np.array(list(product(range(-8, 9), repeat=X.shape[1])))
    assert bounds.lower <= (sign(grid @ X.T) != y).sum(axis=1).min()
    assert bounds.upper == errors(theta, X, y)


@given(samples(LABELS, st.integers(1, 4)), st.data())
def test_a_vote_of_few_voters_is_exact(sample, data):
    signs, y = sample
    weights = data.draw(arrays(float, len(y), elements=st.integers(0, 9)))
    theta, bounds = fit_vote(signs, y, weights)
    least = ((lltk.majority_votes(signs.T) != y) @ weights).min()
    assert bounds == lltk.Bracket(least, least)
    assert weights[sign(signs @ theta) != y].sum() == least


@pytest.mark.parametrize("seed", range(3))
def test_a_vote_is_exact_on_labels_that_no_vote_explains(seed):
    signs = np.array(list(product([-1.0, 1.0], repeat=5)))
    rng = np.random.default_rng(seed)
    y, weights = rng.choice([-1.0, 1.0], 32), rng.random(32)
    _, bounds = fit_vote(signs, y, weights)
    assert bounds.exact
    assert bounds.upper == pytest.approx(((lltk.majority_votes(signs.T) != y) @ weights).min())


def test_a_vote_of_many_voters_is_good_and_claims_nothing():
    X, _, _ = noisy(4000, 15, 0.0)
    signs, y = sign(X), sign(sign(X) @ np.linspace(1, 2, 15))
    y[:200] *= -1
    _, bounds = fit_vote(signs, y)
    assert bounds.lower < bounds.upper <= 230


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([1, 1], [1, 1]), "matrix"),
        (([[np.nan]], [1]), "finite numbers"),
        (([[1], [1]], [0, 1]), "label of -1 or"),
        (([[1], [1]], [1]), "Each of the 2"),
        (([[1]], [1], [-1]), "finite weight"),
        (([[0.5]], [1]), "sign must be"),
    ],
)
def test_bad_samples_are_refused(arguments, message):
    with pytest.raises(lltk.LltkError, match=message):
        fit_vote(*arguments)


def fitted(ground, X, y, loss="zero-one"):
    engine = lltk.Engine("alone", ground=ground, loss=loss)
    engine.learn(lltk.Task("task", X[:1], y[:1]))
    return ground.fit(X, y, engine.inspect()[2])


@given(samples(st.sampled_from([-1.0, 0.0, 1.0, np.nextafter(1.0, 0), 3.0]), st.integers(1, 3)))
def test_stumps_are_exact(sample):
    X, y = sample
    fit = fitted(Stumps(), X, y)
    splits = [column >= cut for column in X.T for cut in column]
    least = min(min((above != (y > 0)).sum(), (above == (y > 0)).sum()) for above in splits)
    assert fit.exact
    assert (sign(Stumps().predict(fit.params, X)) != y).sum() == least


def test_vc_dimensions():
    assert [Stumps().vc_dimension(d) for d in (1, 2, 3, 10, 1000)] == [2, 3, 4, 6, 14]
    assert Halfspaces().vc_dimension(7) == 7


@pytest.mark.parametrize("ground", [Halfspaces(), Stumps()])
def test_only_a_zero_one_fit_claims_to_be_exact(ground):
    X, y, _ = noisy(20, 2, 0.0)
    assert fitted(ground, X, y).exact
    assert not fitted(ground, X, y, "logistic").exact


@pytest.mark.parametrize("ground", [None, "stumps"])
def test_erm_gives_usable_log_odds(ground):
    X, y, _ = noisy(300, 3, 0.1)
    engine = lltk.Engine("alone", learner="erm", ground=ground, loss="logistic")
    X[:2] /= 1000  # first rows that give no idea of the scale
    result = engine.learn(lltk.Task("task", X * [1, 1, 10], y))
    assert result.loss < 0.65
    assert 1e-6 < result.predictions.min() < result.predictions.max() < 1 - 1e-6


def test_erm_is_least_squares_under_the_square_loss():
    X, _, _ = noisy(30, 3, 0.0)
    engine = lltk.Engine("alone", learner="erm")
    engine.learn(lltk.Task("task", X, X @ [1, -2, 3]))
    np.testing.assert_allclose(engine.predict("task", np.eye(3)), [1, -2, 3])


def test_classifiers_refuse_a_numeric_loss():
    X, y, _ = noisy(5, 2, 0.0)
    with pytest.raises(lltk.UnmetNeed, match="halfspaces needs the zero-one"):
        lltk.Engine("alone", ground="halfspaces").learn(lltk.Task("task", X, y))


@pytest.mark.parametrize("status", ["kSolveError", "kUnknown", "kInfeasible"])
def test_a_solver_that_fails_proves_nothing(monkeypatch, status):
    import highspy

    signs = np.array([[1, 1, 1], [1, -1, 1], [-1, 1, 1], [-1, -1, 1]])
    parity = signs[:, 0] * signs[:, 1]
    assert fit_vote(signs, parity)[1] == lltk.Bracket(1, 1)
    failed = getattr(highspy.HighsModelStatus, status)
    monkeypatch.setattr(highspy.Highs, "getModelStatus", lambda _: failed)
    assert fit_vote(signs, parity)[1] == lltk.Bracket(0, 1)


def test_without_highspy_the_message_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "highspy", None)
    with pytest.raises(lltk.UnmetNeed, match=r"lltk-lifelong\[exact\]"):
        fewest_errors([[1, 0], [1, 1], [1, 2]], [1, -1, 1])
