import math
from itertools import combinations, product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import lltk
from lltk import Bracket, distance, majority_votes, sign
from lltk_vote import distance_to_votes, diversity, effective_dimension, separation

BASES = np.transpose(list(product([-1.0, 1.0], repeat=3)))
MAJORITY = sign(BASES.sum(axis=0))


def listed_separation(labels, weights):
    return min(distance(h, majority_votes(labels[:i]), weights[i]) for i, h in enumerate(labels))


def test_the_first_task_always_counts():
    assert distance_to_votes([1, -1], []) == separation([[1, -1]]) == Bracket(math.inf, math.inf)
    assert effective_dimension([[1, -1]] * 5, 0.1) == Bracket(1, 1)


def test_a_vote_of_earlier_tasks_is_not_separated():
    assert separation(BASES) == Bracket(0.5, 0.5)
    assert separation([*BASES, MAJORITY]) == Bracket(0.0, 0.0)


def test_separation_is_strict():
    assert effective_dimension(BASES, 0.49) == Bracket(3, 3)
    assert effective_dimension(BASES, 0.5) == Bracket(1, 1)


def test_the_dimension_can_exceed_the_number_of_bases_and_a_greedy_pass():
    majorities = [sign(np.array([1, a, b]) @ BASES) for a, b in product([1, -1], repeat=2)]
    assert effective_dimension([*BASES, *majorities], 0.05) == Bracket(4, 4)


def test_each_task_is_measured_under_its_own_distribution():
    labels = [[1, -1, 1], [1, -1, -1]]
    assert separation(labels, [[1, 1, 1], [1, 1, 0]]).upper == 0
    assert separation(labels, [[1, 1, 0], [2, 2, 1]]).lower == pytest.approx(0.2)


@settings(max_examples=15)
@given(
    arrays(float, (5, 7), elements=st.integers(-1, 1), fill=st.nothing()),
    arrays(float, (5, 7), elements=st.integers(0, 3), fill=st.nothing()),
    st.sampled_from([0.0, 0.11, 0.26]),
)
def test_small_sequences_are_measured_exactly(labels, weights, gamma):
    weights[:, 0] += 1
    subsequences = [list(s) for length in range(1, 6) for s in combinations(range(5), length)]
    longest = max(len(s) for s in subsequences if listed_separation(labels[s], weights[s]) > gamma)
    assert effective_dimension(labels, gamma, weights) == Bracket(longest, longest)
    found = separation(labels, weights)
    assert found.exact
    assert found.lower == pytest.approx(listed_separation(labels, weights))


def test_a_search_that_stops_early_gives_bounds(monkeypatch):
    labels = sign(np.random.default_rng(0).standard_normal((7, 8)))
    exact = effective_dimension(labels, 0.1)
    monkeypatch.setattr(diversity, "_MOST_FIT_WORK", 0)
    found = effective_dimension(labels, 0.1)
    assert exact.exact
    assert 1 < found.lower <= exact.lower < found.upper <= 7


def test_subsequences_that_are_not_proved_count_only_in_the_upper_bound(monkeypatch):
    labels = [*BASES, BASES.prod(axis=0)]
    assert effective_dimension(labels, 0.1) == Bracket(4, 4)
    monkeypatch.setattr(diversity, "_MOST_PROOF_WORK", 0)
    assert effective_dimension(labels, 0.1) == Bracket(3, 4)


def test_many_voters_give_bounds():
    labels = sign(np.random.default_rng(0).standard_normal((15, 300)))
    found = distance_to_votes(labels[0], labels[1:])
    assert found.lower < found.upper < 0.5


@pytest.mark.parametrize(
    "call",
    [
        lambda: distance_to_votes(BASES, BASES),
        lambda: distance_to_votes([1, 1], BASES),
        lambda: separation([]),
        lambda: separation(BASES, [1, 2]),
        lambda: separation(BASES[:1], np.zeros(8)),
        lambda: separation([["a", "b"]]),
        lambda: effective_dimension(BASES, -0.1),
    ],
)
def test_bad_arguments_are_refused(call):
    with pytest.raises(lltk.LltkError):
        call()


@pytest.mark.parametrize("scalar", [np.float64, np.float32, np.array])
def test_a_numpy_gamma_gives_what_a_python_one_does(scalar):
    labels = [[1, 1, -1, -1], [1, -1, 1, -1]] * 3
    assert effective_dimension(labels, scalar(0.25)) == Bracket(2, 2)
