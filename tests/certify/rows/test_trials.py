"""The test of whole rows is as sound as its proof says."""

import itertools

import numpy as np
import pytest

from lltk_certify.questions.claims import RetrievalClaim, beating_constants
from lltk_certify.rows.trials import freeze
from lltk_certify.wealth import SequentialTest
from tests.certify.questions.pools import holds
from tests.certify.rows.boundary import CLAIMS, false_certificate


@pytest.mark.parametrize("terms", [(1, 1, 1), (1, 0.5, 0.5, 0.25), (0.2, 0.2, 0.8, 1)])
def test_over_all_orders_terms_that_reach_the_ceiling_pass_at_most_alpha(terms):
    rows, passes = 11, []
    test = SequentialTest(sum(terms) / rows, 0.25, 10**6, rows, fractions=True)
    # Equal terms may change places. Each order that is left stands for as many as any other.
    places = itertools.combinations(range(rows), len(terms))
    for where, order in itertools.product(places, set(itertools.permutations(terms))):
        draws = np.zeros(rows)
        draws[list(where)] = order
        passes.append(test.path(draws).max() >= test.goal)
    assert 0.25 / 8 < np.mean(passes) <= 0.25


@pytest.mark.parametrize(("recall", "precision"), [(0.8, 0.8), (0.9, None), (None, 0.7), (1, 1)])
def test_the_inequalities_hold_just_when_the_claim_does(recall, precision):
    claim, cells = RetrievalClaim(recall, precision), np.arange(60)
    for said, false_yes, missed in itertools.product(range(1, 21), range(21), range(8)):
        if false_yes <= said:
            truth = (cells >= false_yes) & (cells < said + missed)
            limits = claim.inequalities(60, said)
            passed = all(yes * false_yes + no * missed < ceiling for yes, no, ceiling in limits)
            assert passed == holds(cells < said, truth, recall=recall, precision=precision) or (
                false_yes == said and not missed  # with no true yes, there is no recall
            )


def test_cannot_tell_lowers_the_ceiling_and_only_open_answers_are_drawn():
    answers, labels = np.tile([1, -1], (50, 1)), np.full((50, 2), np.nan)
    labels[:10], labels[:3, 1] = answers[:10], 0
    scope = np.tile(np.arange(50)[:, None] < 40, 2)
    recall, _ = RetrievalClaim(0.8, 0.8).inequalities(80, 40)
    (pile,) = freeze([(recall, 10)], answers, labels, scope).piles
    assert pile.rows.tolist() == list(range(10, 40))
    assert pile.ceiling == pytest.approx(0.2 * 40 - 3 * 0.8, abs=1e-5)


def test_answers_that_beat_constants_leave_each_constant_more_errors():
    for yes in range(11):
        limit = beating_constants(np.where(np.arange(10) < yes, 1, -1)[:, None]).ceiling - 1
        assert min(yes, 10 - yes) - limit > limit or yes in (0, 10)


@pytest.mark.parametrize("name", CLAIMS)
def test_a_whole_run_at_the_boundary_does_not_pass(name):
    assert not false_certificate(0, name)
