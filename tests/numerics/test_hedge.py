import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import lltk
from lltk.numerics import Hedge

rounds = arrays(
    float,
    st.tuples(st.integers(1, 30), st.integers(1, 4)),
    elements=st.integers(0, 8).map(lambda n: n / 8),
)
scales = st.sampled_from([1e-200, 1e-9, 1.0, 1e9, 1e200])
rates = st.sampled_from([None, 1e-200, 0.01, 1.0, 50.0, 1e200])


def history(losses, rate=None, prior=None):
    hedges = [Hedge.start(losses.shape[1], rate, prior)]
    for own in losses:
        hedges.append(hedges[-1].updated(own))
    return np.array([hedge.weights for hedge in hedges]), hedges[-1]


def adahedge(losses):
    """Figure 1 of de Rooij, van Erven, Grünwald and Koolen (2014)."""

    def mix(rate, totals):
        least = totals.min()
        w = 1.0 * (totals == least) if rate == np.inf else np.exp(-rate * (totals - least))
        return w / w.sum(), least - np.log(w.mean()) / rate

    totals, gap = np.zeros(losses.shape[1]), 0.0
    for own in losses:
        rate = np.log(len(totals)) / gap if gap else np.inf
        weights, before = mix(rate, totals)
        yield weights
        totals = totals + own
        gap += max(0.0, weights @ own - (mix(rate, totals)[1] - before))


@given(rounds, scales, rates)
def test_weights_are_finite_and_sum_to_one_at_any_scale(losses, scale, rate):
    weights, _ = history(losses * scale, rate)
    assert (weights >= 0).all()
    np.testing.assert_allclose(weights.sum(axis=1), 1.0)


@given(rounds, scales, rates, st.booleans())
def test_regret_never_exceeds_its_bound(losses, scale, rate, uniform):
    prior = None if uniform else 10.0 ** np.arange(losses.shape[1])
    weights, hedge = history(losses * scale, rate, prior)
    regret = (weights[:-1] * losses).sum() - losses.sum(axis=0).min()
    assert regret <= hedge.regret_bound() / scale + 1e-9


@pytest.mark.parametrize("scale", [1e-200, 1.0, 1e200])
def test_the_self_tuned_rate_is_adahedge_in_any_unit(scale):
    losses = np.random.default_rng(0).random((60, 3))
    np.testing.assert_allclose(history(losses * scale)[0][:-1], list(adahedge(losses)), atol=1e-9)


@pytest.mark.parametrize(("scale", "rate"), [(1e-200, None), (1e200, None), (1, 50), (1e200, 1)])
def test_a_candidate_that_fell_far_behind_recovers(scale, rate):
    losses = np.repeat([[0.0, scale], [scale, 0.0]], [100, 220], axis=0)
    weights, _ = history(losses, rate)
    assert weights[100, 1] < 1e-6
    assert weights[-1, 1] > 0.99


def test_bad_losses_and_priors_are_refused():
    with pytest.raises(lltk.LltkError, match="not finite"):
        Hedge.start(2).updated(np.array([0.0, np.nan]))
    with pytest.raises(lltk.LltkError, match="above 0 for each of 2"):
        Hedge.start(2, prior=[1.0, 0.0])
