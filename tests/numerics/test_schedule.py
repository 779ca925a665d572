"""When blocks end: as the stream grows, and after a lasting rise in the loss."""

import numpy as np
import pytest

from lltk.numerics.schedule import Cusum, Schedule


def losses(visits, seed=0):
    return np.random.default_rng(seed).chisquare(10, visits)


def page(losses):
    """Page's sum of standardised logarithms, each against all the earlier ones."""
    logs, excess = np.log(losses), 0.0
    for t in range(8, len(logs)):
        excess = max(excess + min((logs[t] - logs[:t].mean()) / logs[:t].std(), 4) - 0.5, 0)
        yield excess


def test_blocks_begin_as_single_visits_and_never_add_over_a_quarter():
    schedule, sizes = Schedule(), []
    while schedule.visits < 100_000:
        sizes.append(schedule.left)
        assert 1 <= sizes[-1] <= max(schedule.visits / 4, 1)
        schedule = schedule.updated(schedule.left, schedule.cusum, closes=True)
    assert sizes[:16] == [1] * 16
    assert sizes == sorted(sizes)
    assert len(sizes) < 100


def test_a_block_ends_at_the_same_visit_wherever_a_batch_is_cut():
    schedule = Schedule(400, 400)
    assert schedule.updated(30, Cusum(), closes=False).left == schedule.left - 30


def test_the_sum_is_pages_whatever_the_unit_and_the_cuts():
    stream = losses(60) * np.repeat([1, 1.8], [54, 6])
    whole, alarm = Cusum().updated(stream)
    assert alarm is None
    assert 0 < whole.excess == pytest.approx(list(page(stream))[-1])
    assert Cusum().updated(stream[:25])[0].updated(stream[25:])[0] == whole
    assert Cusum().updated(stream * 1e-30)[0].excess == pytest.approx(whole.excess)


def test_a_lasting_rise_is_found_soon_and_dated():
    cusum, alarm = Cusum().updated(losses(300) * np.repeat([1, 5], [200, 100]))
    assert 200 < alarm < 206
    assert alarm + 1 - cusum.run == pytest.approx(200, abs=3)


@pytest.mark.parametrize("seed", range(5))
def test_a_steady_stream_a_fall_and_one_wild_visit_raise_no_alarm(seed):
    stream = losses(20_000, seed)
    assert Cusum().updated(stream)[1] is None
    assert Cusum().updated(stream[:400] * np.repeat([5, 1], 200))[1] is None
    stream[[100, 101, 102, 103]] = 1e12, 0.0, np.nan, np.inf
    assert Cusum().updated(stream)[1] is None
