"""Each shortcut that gives false certificates or wastes labels, and that it is not taken."""

import itertools
import tracemalloc

import numpy as np
import pytest

import lltk
from lltk.core.trial_log import TrialLog
from lltk_certify.questions import trials, votes
from lltk_certify.questions.claims import ErrorClaim, RetrievalClaim, delivered
from lltk_certify.questions.features import shared_features
from lltk_certify.questions.plans import Plan
from lltk_certify.wealth import SequentialTest, recycled_level
from tests.certify.questions.pools import at_the_boundary, certify, holds, topics

ROWS, DELTA, CLAIM = 400, 0.05, ErrorClaim(0.1)
ALL = np.ones(ROWS, bool)
ALL_NO = Plan(0, np.zeros(ROWS, bool), draws=(1000.0,))


def begun(names, seed=0, log=None):
    """A pool with no labels, and a trial of "no everywhere" for each name, in this order."""
    labels = {name: np.full(ROWS, np.nan) for name in names}
    pool = lltk.QuestionPool(np.zeros((ROWS, 1)), labels, log or TrialLog(), seed=seed)
    return pool, trials.begin(
        {n: trials.freeze(CLAIM, ALL_NO, labels[n], ALL) for n in names}, pool
    )


def verdicts(open_trials, pool):
    return {
        name: verdict for name, verdict, _ in trials.judge(open_trials, pool.labels, pool, DELTA)
    }


def faultless_draws(failures):
    """How many right answers in a row pass after so many failures."""
    test = SequentialTest(41 / ROWS, recycled_level(DELTA, failures), 10**6, ROWS)
    return test.draws_to_pass([], 0.0, ROWS)


def test_the_levels_fall_and_sum_to_delta():
    levels = [recycled_level(DELTA, failures) for failures in range(10_000)]
    assert levels == sorted(levels, reverse=True)
    assert 0.999 * DELTA < sum(levels) < DELTA


@pytest.mark.parametrize(("rows", "allowed", "alpha"), [(14, 3, 0.2), (18, 2, 0.05), (12, 0, 0.3)])
def test_over_all_orders_a_pile_with_one_error_too_many_passes_at_most_alpha(rows, allowed, alpha):
    test = SequentialTest((allowed + 1) / rows, alpha, 10**6, rows)
    passes = [
        test.path(np.isin(np.arange(rows), errors)).max() >= test.goal
        for errors in itertools.combinations(range(rows), allowed + 1)
    ]
    assert alpha / 4 < np.mean(passes) <= alpha


def test_errors_found_during_a_test_are_not_corrected_until_its_verdict():
    """With every row labelled the delivered answers are faultless, but the frozen ones were not."""
    pool, frozen = begun("a")
    pool.labels["a"][:] = np.where(np.arange(ROWS) <= 40, 1, -1)
    assert verdicts(frozen, pool) == {"a": False}
    assert pool.trials.failures() == 1


def test_an_open_test_counts_against_later_ones():
    pool, frozen = begun("ab")
    pool.labels["b"][frozen["b"].piles[0].rows[: faultless_draws(0)]] = -1
    assert verdicts(frozen, pool) == {"a": None, "b": None}
    assert not len(frozen["b"].next_rows(pool.labels["b"], recycled_level(DELTA, 0)))
    pool.labels["a"][frozen["a"].piles[0].rows[: faultless_draws(0)]] = -1
    assert verdicts(frozen, pool) == {"a": True, "b": True}


@pytest.mark.parametrize("failures", [1, 5])
def test_failed_and_abandoned_tests_count_against_later_ones(failures):
    pool, frozen = begun("a", log=TrialLog([False, True] * failures))
    rows = frozen["a"].piles[0].rows
    pool.labels["a"][rows[: faultless_draws(failures) - 1]] = -1
    assert verdicts(frozen, pool) == {"a": None}
    pool.labels["a"][rows[: faultless_draws(failures)]] = -1
    assert verdicts(frozen, pool) == {"a": True}


def test_an_interrupted_test_still_counts_after_a_restart(tmp_path):
    X, truth = topics(count=2)
    tasks, engine = [lltk.Task("a", X, truth["topic 0"])], lltk.Engine("vote-sequential")
    for _ in engine.learn_questions(tasks):
        if engine.attachment("labels", dict).trials.failures():
            break
    engine.forget("a")
    engine.save(tmp_path / "state")
    engine = lltk.Engine.load(tmp_path / "state")
    list(engine.learn_questions(tasks))
    assert engine.attachment("labels", dict).trials.passed == [False, True]


def test_draws_ignore_the_order_of_rows_and_each_wave_has_its_own():
    """If the surest or the first rows were drawn first, errors could hide among the others."""
    early = [begun("a", seed)[1]["a"].piles[0].rows[:40] for seed in range(200)]
    counts = np.bincount(np.concatenate(early) // 40)
    assert np.abs(counts - 800).max() < 4 * 800**0.5
    pool, first = begun("ab")
    second = trials.begin({"a": trials.freeze(CLAIM, ALL_NO, pool.labels["a"], ALL)}, pool)
    orders = [trial.piles[0].rows.tolist() for trial in (*first.values(), *second.values())]
    assert orders[0] == orders[1] != orders[2]


def test_labels_that_a_person_chose_to_give_wait_their_turn():
    pool, frozen = begun("a")
    pool.labels["a"][frozen["a"].piles[0].rows[1:200]] = -1
    assert verdicts(frozen, pool) == {"a": None}


def test_cannot_tell_is_an_error_on_paid_rows_and_in_tests():
    labels = np.full(ROWS, np.nan)
    labels[:15] = 0
    assert trials.freeze(CLAIM, ALL_NO, labels, ALL).piles[0].allowed == 40 - 15
    pool, frozen = begun("a")
    pool.labels["a"][frozen["a"].piles[0].rows[:41]] = 0
    assert verdicts(frozen, pool) == {"a": False}


@pytest.mark.parametrize(
    "terms", [{"recall": 0.8}, {"precision": 0.7}, {"recall": 0.9, "precision": 0.6}], ids=str
)
def test_errors_within_the_limits_give_the_claim(terms):
    claim = RetrievalClaim(terms.get("recall"), terms.get("precision"))
    for said in range(60):
        yes = np.arange(200) < said
        for false_yes, missed in claim.limits(200, said, said).astype(int):
            truth = (np.arange(200) >= false_yes) & (np.arange(200) < said + missed)
            assert holds(yes, truth, **terms)


def test_both_piles_must_pass():
    labels, yes = np.full(ROWS, np.nan), np.arange(ROWS) < 100
    pool = lltk.QuestionPool(np.zeros((ROWS, 1)), {"a": labels}, TrialLog())
    frozen = trials.freeze(RetrievalClaim(0.8, 0.8), Plan(0, yes, -1, (50.0, 100.0)), labels, ALL)
    frozen = trials.begin({"a": frozen}, pool)
    labels[yes] = 1
    assert verdicts(frozen, pool) == {"a": None}
    labels[~yes] = -1
    assert verdicts(frozen, pool) == {"a": True}
    assert delivered(frozen["a"].yes > 0, labels).tolist() == yes.tolist()


def test_whole_runs_at_the_boundary_seldom_pass():
    assert sum(at_the_boundary(seed, {"epsilon": 0.1})[0] for seed in range(6)) <= 1


def test_only_rarer_questions_vote():
    chances = {name: np.full(5, share) for name, share in (("a", 0.3), ("b", 0.1), ("c", 0.2))}
    heard = {name: [v[0] for v in votes.voters_for(name, chances)] for name in chances}
    assert heard == {"a": [0.1, 0.2], "b": [], "c": [0.1]}


def test_failures_do_not_pile_up_on_questions_that_cannot_be_learned(caplog):
    X, rng = topics()[0], np.random.default_rng(0)
    noise = {f"noise {i}": rng.choice([-1.0, 1.0], len(X), p=[0.7, 0.3]) for i in range(4)}
    engine = certify(X, noise)
    assert all(task.certified for task in engine.report().tasks)
    assert engine.attachment("labels", dict).trials.failures() <= 2
    assert caplog.text.count("little better than guessing") >= 4


def test_memory_is_not_quadratic_in_the_pool():
    X = np.random.default_rng(0).standard_normal((8000, 3))
    tracemalloc.start()
    shared_features(X, np.random.default_rng(0))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * len(X) ** 2 / 3
