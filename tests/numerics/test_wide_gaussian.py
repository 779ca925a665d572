"""The filter for many weights agrees with the plain one, in less memory."""

import numpy as np
import pytest

import lltk
from lltk.numerics import BERNOULLI, NEGATIVE_BINOMIAL, Gaussian, Likelihood, WideGaussian


@pytest.mark.parametrize("kind", ["numbers", "classes", "counts"])
def test_it_gives_the_plain_filters_scores_and_belief(kind):
    rng, d, sites = np.random.default_rng(0), 50, kind != "numbers"
    Z, offset = rng.normal(size=(200, d)) / 4, rng.normal(size=200) / 4
    Z[:, 7], Z[20] = 0.0, Z[19]
    y = {"numbers": Z[:, 0] + 1, "classes": lltk.sign(Z[:, 0]), "counts": rng.poisson(2, 200) + 0.0}
    y = np.where(np.arange(200) % 9, y[kind], np.nan)
    likelihood = Likelihood(NEGATIVE_BINOMIAL if kind == "counts" else BERNOULLI)
    dense, wide = (form.isotropic(d, 2.0, likelihood) for form in (Gaussian, WideGaussian))
    for rows in (slice(1), slice(1, 30), slice(30, None)):
        ours, theirs = (own.run(Z[rows], y[rows], offset[rows], sites) for own in (wide, dense))
        assert np.vstack(ours[:4]) == pytest.approx(np.vstack(theirs[:4]), abs=1e-7, nan_ok=True)
    assert wide.predict(Z, offset, sites) == pytest.approx(
        dense.predict(Z, offset, sites), abs=1e-7
    )
    assert wide.dense().variances(Z) == pytest.approx(dense.variances(Z), abs=1e-7)
    assert len(wide.explained) <= 1.5 * d


@pytest.mark.parametrize(("scale", "size"), [(True, 1.0), (False, 1.0), (False, 1e9)])
def test_bayes_is_ridge_regression_on_wide_rows_of_any_size(scale, size, tmp_path):
    rng, engine = np.random.default_rng(0), lltk.Engine("pooled", scale=scale)
    X, y = rng.normal(size=(330, 120)) * size, rng.normal(size=330)
    for k, rows in enumerate(np.split(np.arange(330), 11)):
        engine.learn(lltk.Task(k, X[rows], y[rows]))
        engine.save(tmp_path / "s")
        engine = lltk.Engine.load(tmp_path / "s")
    Z, origin = engine.encode(X), y[0] * scale
    weights = np.linalg.solve(Z.T @ Z + np.eye(Z.shape[1]), Z.T @ (y - origin))
    assert engine.predict(0, X) == pytest.approx(Z @ weights + origin, abs=1e-3)


@pytest.mark.parametrize("columns", [60, 1000])
def test_short_wide_tasks_cost_about_as_much_as_their_rows(columns, tmp_path):
    X, engine = np.random.default_rng(0).normal(size=(10, 8, columns)), lltk.Engine("alone")
    engine.run(lltk.Task(k, rows, rows[:, 0]) for k, rows in enumerate(X))
    engine.save(tmp_path / "s")
    assert (tmp_path / "s").stat().st_size < 1.2 * X.nbytes + 30_000
