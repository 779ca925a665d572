"""When blocks end: as the stream grows, and after a lasting rise in the loss."""

import numpy as np
import pytest

from lltk.numerics.schedule import Cusum, Schedule


def losses(visits, seed=0):
    return np.random.default_rng(seed).chisquare(10, visits)


def after(losses, cusum=None, labels=20.0, new=True):
    ones = np.ones(len(losses))
    return (cusum or Cusum()).updated(losses, labels * ones, (new * ones).astype(bool))


def page(losses):
    """Page's sum of standardised logarithms, each against all the earlier ones."""
    logs, excess = np.log(losses), 0.0
    for t in range(8, len(logs)):
        deviation = logs[:t].std(ddof=1) * np.sqrt(1 + 1 / t)
        excess = max(excess + min((logs[t] - logs[:t].mean()) / deviation, 4) - 0.5, 0)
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
    whole, alarm = after(stream)
    assert alarm is None
    assert 0 < whole.excess == pytest.approx(list(page(stream))[-1])
    cut = after(stream[25:], after(stream[:25])[0])[0]
    assert (cut.excess, cut.moments.tolist()) == (whole.excess, whole.moments.tolist())
    assert after(stream * 1e-30)[0].excess == pytest.approx(whole.excess)


def test_a_lasting_rise_is_found_soon_and_dated():
    cusum, alarm = after(losses(300) * np.repeat([1, 5], [200, 100]))
    assert 200 < alarm < 206
    assert alarm + 1 - cusum.run == pytest.approx(200, abs=3)


@pytest.mark.parametrize("seed", range(5))
def test_a_steady_stream_a_fall_and_one_wild_visit_raise_no_alarm(seed):
    stream = losses(20_000, seed)
    assert after(stream)[1] is None
    assert after(stream[:400] * np.repeat([5, 1], 200))[1] is None
    stream[[100, 101, 102, 103]] = 1e12, 0.0, np.nan, np.inf
    assert after(stream)[1] is None


def test_shorter_visits_and_new_tasks_cost_more_and_are_no_change():
    stream, later = losses(300) * np.repeat([1, 5], [200, 100]), np.arange(300) >= 200
    assert after(stream, labels=np.where(later, 5, 100))[1] is None
    assert after(stream, new=later)[1] is None


def test_a_rise_is_found_among_visits_of_many_lengths():
    labels = np.random.default_rng(1).integers(2, 200, 300)
    stream = losses(300) * (1 + 20 / labels) * np.repeat([1, 5], [200, 100])
    assert 200 < after(stream, labels=labels)[1] < 208
