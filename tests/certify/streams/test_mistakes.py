"""Each way of getting false certificates that is known, and that it is not open here."""

from pathlib import Path

import attrs
import numpy as np
import pytest

import lltk
from tests.certify.streams.streams import gaussian_task, halfspace
from tests.labelling.people import answer, read_lines, write_lines

ROWS = np.random.default_rng(0).standard_normal((500, 2))


@attrs.frozen
class Memoriser(lltk.BatchLearner):
    """Right on the rows that it has seen, and sure of +1 on all others."""

    def fit(self, Z, y, offset, ctx):
        return Z, y

    def predict(self, state, Z, offset, ctx):
        seen = {row.tobytes(): label for row, label in zip(*state, strict=True)}
        return np.array([seen.get(row.tobytes(), 1.0) for row in Z])


def test_population_tests_avoid_rows_that_trained_any_task():
    y = np.random.default_rng(1).choice([-1.0, 1.0], len(ROWS))
    tasks = [lltk.Task(name, ROWS[::step], y[::step]) for name, step in (("a", 1), ("b", -1))]

    def certified(mode):
        engine = lltk.Engine("vote-sequential:epsilon=0.2", learner=Memoriser(), mode=mode)
        return [task.certified for task in engine.run(tasks).tasks]

    assert certified("pool") == [True, True]  # true of these rows, and of no others
    assert certified("population") == [False, False]


def test_population_tests_avoid_the_easy_rows_that_training_left_over():
    """A third of the rows, those by the boundary, are coin tosses: no error is below 1/6."""
    for seed in range(5):
        rng = np.random.default_rng(seed)
        X = rng.uniform(-1, 1, (400, 1))
        y = np.where(np.abs(X[:, 0]) < 1 / 3, rng.choice([-1, 1], len(X)), np.sign(X[:, 0]))
        engine = lltk.Engine("vote-sequential", mode="population", seed=seed)
        assert not engine.learn(lltk.Task("band", X, y)).certified


@pytest.mark.parametrize(("mode", "alpha"), [("pool", 0.05 * 4 / 30), ("population", 0.05 / 6)])
def test_a_retry_tests_on_new_rows_at_a_lower_level(mode, alpha):
    """The interrupted test counts as a failure, or else has spent the task's first share."""
    seen, limit = [], [60]

    def label(X):
        if len(seen) > limit[0]:
            raise ConnectionError
        seen.extend(row.tobytes() for row in X)
        return lltk.sign(X[:, 0])

    engine, task = lltk.Engine("vote-sequential:horizon=1", mode=mode), gaussian_task("a", label, 2)
    with pytest.raises(ConnectionError):
        engine.learn(task)
    limit[0] = np.inf
    result = engine.learn(task)
    assert result.labels == len(seen) == len(set(seen))
    assert result.facts["attempts"] == 2
    assert engine.inspect()[1]["a"].trial.test.alpha == pytest.approx(alpha)


def test_a_test_sees_errors_on_which_all_voters_agree():
    """The last task differs from the voters only in a corner far from their boundaries."""
    voters = [gaussian_task(i, halfspace(np.array([1, i / 5])), 2) for i in range(-1, 2)]
    corner = gaussian_task("corner", lambda X: lltk.sign(X[:, 0] * (1.1 - X[:, 0])), 2)
    for seed in range(3):
        report = lltk.Engine("vote-sequential", seed=seed).run([*voters, corner])
        assert [task.certified for task in report.tasks] == [True, True, True, False]


@pytest.fixture
def table(tmp_path):
    def write(labels):
        lines = [{"t": "a", "u": u, "v": v, "y": y} for (u, v), y in zip(ROWS, labels, strict=True)]
        write_lines(tmp_path / "t.csv", lines)
        return "certify", tmp_path / "t.csv", "--task", "t", "--target", "y"

    return write


EASY = np.abs(ROWS[:, 0]) > 0.39  # all but the hardest 30%
LABELS = (ROWS[:, 0] > 0).astype(int).astype(str)


def test_rows_that_were_labelled_in_advance_are_not_tested_alone(cli, table, tmp_path):
    command = table(np.where(EASY, LABELS, ""))
    assert cli(*command).status == 3
    asked = read_lines(tmp_path / "t.certify.requests.csv")
    assert cli(*command).status == 3  # a blank waits
    assert read_lines(tmp_path / "t.certify.requests.csv") == asked


def test_a_labeller_who_cannot_tell_the_hard_rows_gets_no_certificate(cli, table, tmp_path):
    command = table([""] * len(ROWS))
    while (outcome := cli(*command)).status == 3:
        answer(tmp_path / "t.certify.requests.csv", np.where(EASY, LABELS, "?"))
    assert "Certified 0 of 1" in outcome.out


def test_no_task_past_the_horizon_is_certified():
    tasks = [gaussian_task(i, halfspace(np.ones(2)), 2) for i in range(20)]
    report = lltk.Engine("vote-sequential:horizon=2").run(tasks)
    assert [task.certified for task in report.tasks] == [True] * 2 + [False] * 18
    assert not any(task.labels for task in report.tasks[2:])
    assert "horizon" in report.tasks[2].certificate.reason


@pytest.mark.parametrize(
    "other",
    [
        ("--seed", 1),
        ("--delta", 0.2),
        ("--mode", "population"),
        ("--meta", "vote-sequential:horizon=1"),
        ("--meta", "vote"),
    ],
    ids=str,
)
def test_a_state_cannot_be_restarted_on_other_terms(cli, table, tmp_path, other):
    command = (*table(LABELS), "--state", tmp_path / "s.lltk")
    assert "voids the claim" in " ".join(cli(*command).out.split())
    refused = cli(*command, *other)
    assert refused.status == 2
    assert "was made with" in refused.err


def test_a_released_state_goes_on_with_a_share_of_delta_for_each_task():
    engine = lltk.Engine.load(
        Path(__file__).parents[2] / "core/fixtures/format-1/vote-sequential.lltk"
    )
    meta, number = engine.choices["meta"], len(engine.tasks) + 1
    width = len(engine.inspect()[2].columns)
    engine.learn(gaussian_task("new", halfspace(np.ones(width)), width))
    trial = engine.inspect()[1]["new"].trial
    assert trial.test.alpha == meta.share(number) / (trial.attempt * (trial.attempt + 1))
