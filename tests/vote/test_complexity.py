"""Reference values were computed with mpmath at 50 digits, and rounded to 12."""

import numpy as np
import pytest
import scipy

import lltk
from lltk_vote import (
    Vote,
    deviation,
    error_bound,
    excess_deviation,
    rows_needed,
    votes_vc_dimension,
)

FIRST = Vote(epsilon=0.1, delta=0.05, horizon=50, dimension=3)
SECOND = Vote(epsilon=0.1, delta=0.05)


@pytest.mark.parametrize(
    ("function", "arguments", "expected"),
    [
        (deviation, (20, 0.05, 1000, 1), 0.141150837853),
        (deviation, (64, 0.000125, 100_000, 4), 0.0298325770632),
        (deviation, (20, 0.05, 1000), 0.46871431014),
        (deviation, (3, 0.0005, 50_000), 0.00351386268241),
        (deviation, (20, 0.05, 5), 9.60531649667),
        (excess_deviation, (20, 0.05, 10_000), 0.196362893404),
        (error_bound, (0.04, 0.01), 0.07),
        (votes_vc_dimension, (3, 20), 909.052463288),
        (votes_vc_dimension, (10, 784), 226902.730494),
        (FIRST.confidence, (7,), 0.0005),
        (FIRST.base_accuracy, (2,), 0.00416666666667),
        (FIRST.vote_accuracy, (), 0.0025),
        (SECOND.confidence, (1,), 0.025),
        (SECOND.confidence, (3,), 0.003125),
        (SECOND.confidence, (4,), 0.00078125),
        (SECOND.confidence, (1000,), 4.76837158203e-08),
        (SECOND.base_accuracy, (1,), 0.00625),
        (SECOND.base_accuracy, (3,), 0.0015625),
        (SECOND.base_accuracy, (4,), 0.000390625),
    ],
)
def test_reference_values(function, arguments, expected):
    assert function(*arguments) == pytest.approx(expected, rel=1e-11, abs=0)


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ((20, 0.001, 0.1, 1), 1537),
        ((3, 0.0005, 0.0025, 1), 14_543),
        ((20, 0.001, 0.1), 6319),
        ((3, 0.0005, 0.0025), 72_030),
        ((784, 2.5e-05, 0.000625), 65_437_061),
    ],
)
def test_rows_needed(arguments, expected):
    assert rows_needed(*arguments) == expected


@pytest.mark.parametrize(
    ("epsilon", "vc", "tasks", "k", "base", "vote", "alone", "ratio"),
    [
        (0.1, 20, 50, 3, 220_515, 72_030, 6319, 13.1),
        (0.05, 64, 200, 5, 2_551_696, 234_603, 42_808, 6.9),
        (0.05, 784, 1000, 10, 65_437_061, 436_642, 513_918, 2.1),
    ],
)
def test_algorithm_1_costs_more_than_isolation(epsilon, vc, tasks, k, base, vote, alone, ratio):
    plan = Vote(epsilon, 0.05, tasks, k).plan_labels(vc, constant_voter=False)
    assert (plan.base, plan.vote, plan.isolation) == (base, vote, tasks * alone)
    assert round(plan.total / plan.isolation, 1) == ratio


def test_votes_over_fixed_voters_cost_one_dimension_for_each_and_one_for_the_constant():
    assert FIRST.plan_labels(20).vote == rows_needed(4, 0.0005, 0.0025) == 90_496


def test_the_plan_of_algorithm_2():
    first, last = rows_needed(5, 0.025, 0.1 / 16), rows_needed(5, 0.05 / 64, 0.1 / 64)
    votes = [rows_needed(k, 0.05 / share, 0.0025) for k, share in [(2, 16), (3, 16), (3, 64)]]
    assert SECOND.plan_labels(5, tasks=4, bases=2).total == first + last + sum(votes)


def test_equation_5_is_not_used_below_its_range():
    assert votes_vc_dimension(1, 2) == votes_vc_dimension(3, 3)


def test_a_constant_of_one_is_false():
    """Inequality (2) on 100 equally likely points, for the class that marks any one of them."""
    rows, delta = 100_000, 1e-9

    def failure(spread):
        one = scipy.special.bdtrc(int(rows * error_bound(0.01, spread)), rows, 0.01)
        return 1 - (1 - one) ** 100  # a lower bound, as the counts are negatively associated

    assert failure(deviation(1, delta, rows, constant=1)) > 3 * delta
    assert failure(deviation(1, delta, rows)) < delta


@pytest.mark.parametrize(
    "call",
    [
        lambda: deviation(0, 0.05, 10),
        lambda: deviation(3, 1.0, 10),
        lambda: excess_deviation(3, 0.05, 0),
        lambda: rows_needed(3, 0.05, 0.0),
        lambda: rows_needed(3, 0.05, 1e-30),
        lambda: SECOND.plan_labels(3),
        lambda: lltk.build("meta", "vote:epsilon=0"),
        lambda: lltk.build("meta", "vote:delta=1"),
        lambda: lltk.build("meta", "vote:horizon=0"),
        lambda: lltk.build("meta", "vote:dimension=1.5"),
    ],
)
def test_bad_arguments_are_refused(call):
    with pytest.raises(lltk.LltkError):
        call()


@pytest.mark.parametrize(
    ("function", "arguments"),
    [
        (deviation, (100, 0.25, 120)),
        (excess_deviation, (100, 0.25, 120)),
        (error_bound, (0.25, 0.125)),
        (rows_needed.__wrapped__, (100, 0.25, 2**-20)),
        (votes_vc_dimension, (100, 127)),
        (lambda *options: Vote(*options).plan_labels(20).total, (0.25, 0.125, 127, 20)),
    ],
)
def test_narrow_numpy_scalars_neither_overflow_nor_round(function, arguments):
    narrow = [np.int8(value) if value >= 1 else np.float32(value) for value in arguments]
    assert function(*narrow) == pytest.approx(function(*arguments), rel=1e-6)
