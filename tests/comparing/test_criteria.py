import json

import numpy as np
import polars as pl
import pytest
from scipy import stats

import lltk
from lltk.comparing.criteria import Criterion, _labelled, _split


def stream(signs, rows=16):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(len(signs), rows, 3))
    y = np.array(signs)[:, None] * X.sum(axis=2) + rng.normal(size=X.shape[:2]) / 4
    return [lltk.Task(name, *own) for name, own in enumerate(zip(X, y, strict=True))]


def standings(tasks, rank_by, **options):
    found = lltk.compare(tasks, "pooled", rank_by=rank_by, **options)
    assert not found.failures
    return {pair.meta: pair for pair in found.ranking}


@pytest.mark.parametrize(("rank_by", "figure"), [("held-out", "final"), ("forgetting",) * 2])
def test_a_run_measures_what_evaluate_does(rank_by, figure):
    tasks, rng = stream([1, -1, 1, 1, -1]), np.random.default_rng([7, 1])
    train, test = zip(*(_split(own, rng.permutation(_labelled(own))) for own in tasks), strict=True)
    expected = getattr(lltk.evaluate(lltk.Engine("pooled"), train, test), figure)
    measured = Criterion.named(rank_by).measure(lltk.Engine("pooled"), tasks, 7)
    assert np.mean([loss for loss, rows in measured if rows]) == pytest.approx(expected)


def test_pooling_wins_few_shot_on_equal_tasks_and_forgets_opposite_ones():
    few = standings(stream([1] * 24), "2-shot")
    assert list(few) == ["pooled", "alone"]
    assert few["pooled"].answer == "helped"
    forgot = standings(stream([1, -1] * 3), "forgetting")
    assert forgot["alone"].loss == 0 < forgot["pooled"].loss
    assert forgot["pooled"].gain is None


@pytest.mark.parametrize("rank_by", ["held-out", "0-shot", "4-shot"])
def test_held_out_labels_are_never_learned(rank_by):
    rng = np.random.default_rng(0)  # a column for each row lets a model memorise its labels
    tasks = [lltk.Task(name, 30 * np.eye(12), rng.choice([-1, 1], 12)) for name in range(8)]
    assert standings(tasks, rank_by)["alone"].loss == pytest.approx(1)


def test_the_interval_over_seeds_is_students():
    pair = standings(stream([1] * 6), "held-out", seeds=4)["alone"]
    assert pair.loss == pytest.approx(np.mean(pair.seed_losses))
    expected = stats.t.interval(0.95, 3, pair.loss, stats.sem(pair.seed_losses))
    assert pair.seed_interval == pytest.approx(expected)
    assert standings(stream([1] * 6), "held-out", seeds=1)["alone"].seed_interval is None


@pytest.mark.parametrize("rank_by", ["held-out", "3-shot", "forgetting"])
def test_short_unlabelled_and_returning_tasks_are_taken(rank_by):
    tasks = stream([1] * 6)
    blank = lltk.Task("blank", tasks[0].X, np.full(16, np.nan))
    tasks += [tasks[0].take(slice(1)), blank, tasks[1], lltk.Task("one", [[1, 2, 3]], [6])]
    assert np.isfinite(standings(tasks, rank_by)["pooled"].seed_interval).all()


@pytest.mark.parametrize(
    ("count", "rank_by", "message"),
    [(3, "k-shot", "such as 5-shot"), (3, "16-shot", "17 labels"), (1, "forgetting", "two tasks")],
)
def test_what_cannot_be_measured_is_refused(count, rank_by, message):
    with pytest.raises(lltk.LltkError, match=message):
        lltk.compare(stream([1] * count), rank_by=rank_by)


def test_the_command_ranks_by_held_out_rows_but_not_in_time(cli, tmp_path):
    path = tmp_path / "table.csv"
    parts = [{"task": own.name, "x": own.X[:, 0], "y": own.y} for own in stream([1] * 4)]
    pl.concat(pl.DataFrame(part).with_row_index("t") for part in parts).write_csv(path)
    command = "compare", path, "--task=task", "--target=y", "--meta=pooled", "--rank-by=held-out"
    assert "95% over seeds" in cli(*command).out
    assert json.loads(cli(*command, "--json").out)["rank_by"] == "held-out"
    assert "later rows would inform" in cli(*command, "--time=t").err
    assert "online loss" in cli(*command, "--curves", tmp_path / "curves.png").err
