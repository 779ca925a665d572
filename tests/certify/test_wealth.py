import math

import numpy as np
import pytest

from lltk_certify.wealth import SequentialTest
from tests.certify.streams.streams import chance_of_passing


@pytest.mark.parametrize("epsilon", [0.05, 0.1, 0.4])
@pytest.mark.parametrize("alpha", [0.2, 0.001])
def test_the_exact_chance_of_a_false_pass_is_at_most_alpha(epsilon, alpha):
    test = SequentialTest(epsilon, alpha, round(40 / epsilon))
    at_the_limit = chance_of_passing(test, epsilon)
    assert alpha / 5 < at_the_limit <= alpha  # so a goal five times too low would be caught
    assert chance_of_passing(test, 1.2 * epsilon) < at_the_limit


def test_a_good_predictor_nearly_always_passes():
    assert chance_of_passing(SequentialTest(0.1, 0.001, 600), 0.02) > 0.98


@pytest.mark.parametrize("in_bulk", [False, True])
def test_batches_give_the_verdict_of_one_row_at_a_time(in_bulk):
    test, outcomes = SequentialTest(0.2, 0.01, 200), set()
    for seed in range(30):
        wrong = np.random.default_rng(seed).random(1500) < 0.12
        verdicts = test.verdicts(np.arange(1, 201), np.cumsum(wrong[:200]))
        rows = iter(wrong)
        passed = test.run(lambda n, rows=rows: [next(rows) for _ in range(n)], in_bulk=in_bulk)
        assert passed == (verdicts[verdicts != 0][0] > 0)
        outcomes.add(passed)
    assert outcomes == {True, False}


def test_a_faultless_predictor_pays_little_more_than_the_floor():
    asked = []
    assert SequentialTest(0.1, 0.001, 600).run(lambda n: asked.append(n) or [False] * n)
    floor = math.log(0.001) / math.log(0.9)
    assert floor < sum(asked) < 1.16 * floor
