import json
from concurrent.futures import ThreadPoolExecutor

import attrs
import numpy as np
import polars as pl
import pytest

import lltk
from tests.comparing.parts import Broken, Guess, Steps, related


@pytest.fixture
def table(tmp_path):
    tasks = related()
    frame = pl.DataFrame(np.vstack([task.X for task in tasks])).with_columns(
        shop=pl.Series([task.name for task in tasks for _ in task.y]),
        y=np.concatenate([task.y for task in tasks]),
    )
    frame.write_csv(tmp_path / "shops.csv")
    return [tmp_path / "shops.csv", "--task", "shop", "--target", "y"]


def test_pairs_are_ranked_and_judged_against_alone_with_their_own_learner():
    found = lltk.compare(related(), ["pooled", Guess], ["bayes", "oga"])
    pairs = {(pair.meta, pair.learner): pair for pair in found.ranking}
    assert len(pairs) == 6
    assert [pair.loss for pair in found.ranking] == sorted(pair.loss for pair in found.ranking)
    assert (pairs["pooled", "bayes"].answer, pairs["guess", "bayes"].answer) == ("helped", "harmed")
    for learner in ("bayes", "oga"):
        alone, pooled = pairs["alone", learner], pairs["pooled", learner]
        assert alone.gain is None
        assert pooled.gain.mean == pytest.approx(alone.loss - pooled.loss)


def test_a_baseline_gets_the_encoding_of_the_model_that_it_is_held_against():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(30, 20, 2))
    y = (X @ rng.normal(size=(30, 2, 1)))[..., 0] + rng.normal(50, 5, (30, 1)) + X[..., 0] ** 2
    arrays = [lltk.Task(t, X[t], y[t]) for t in range(30)]
    frame = pl.DataFrame(np.vstack(X)).with_columns(t=np.arange(30).repeat(20), y=y.ravel())

    def gains(tasks, *metas):
        ranking = lltk.compare(tasks, metas, seeds=1).ranking
        assert len(ranking) == len(metas) + 1
        return {pair.meta: pair.gain.share for pair in ranking if pair.gain}

    on_table = gains(lltk.read_tasks(frame, task="t", target="y"), "learned-prior", "pooled")
    on_arrays = gains(arrays, "learned-prior", "pooled", Guess)
    assert on_arrays == pytest.approx(on_table | gains(arrays, Guess), abs=1e-3)


def test_a_seed_fixes_the_order_of_tasks_and_the_engines_randomness():
    tasks = related()
    for pair in lltk.compare(tasks, ["pooled", Guess], seeds=2).ranking:
        for seed, loss in enumerate(pair.seed_losses):
            order = np.argsort(np.random.default_rng(seed).permutation(len(tasks)))
            engine = lltk.Engine(Guess if pair.meta == "guess" else pair.meta, seed=seed)
            assert loss == pytest.approx(engine.run(tasks[i] for i in order).loss)


def test_more_seeds_do_not_stand_in_for_more_tasks():
    found = lltk.compare(related(4), "pooled", seeds=10)
    assert (found.ranking[0].answer, found.ranking[0].gain.interval) == ("withheld", None)
    assert "too few tasks" in repr(found)


def test_sorted_targets_withhold_the_answer():
    tasks = [lltk.Task(t.name, t.X[np.argsort(t.y)], np.sort(t.y)) for t in related()]
    found = lltk.compare(tasks, "pooled", seeds=1)
    assert found.ranking[0].answer == "withheld"
    assert "shuffle=True" in found.cautions[0]


def test_failed_and_refused_pairs_are_reported_and_the_others_finish():
    found = lltk.compare(related(), [Broken, "vote-sequential", "pooled"], seeds=2)
    assert [pair.meta for pair in found.ranking] == ["pooled", "alone"]
    assert [(failure.meta, failure.refused) for failure in found.failures] == [
        ("broken", False),
        ("vote-sequential", True),
    ]
    assert "broken failed: ZeroDivisionError: it broke" in repr(found)


def test_every_pair_is_scored_by_the_same_loss():
    @attrs.frozen
    class Particular(Guess):
        default_loss = "absolute"

    found = lltk.compare(related(), [Guess, Particular], seeds=1)
    assert found.ranking[1].loss == found.ranking[2].loss


@pytest.mark.parametrize("class_eq", [True, False])
def test_configurations_are_told_apart_however_their_class_compares(class_eq):
    @attrs.frozen(eq=class_eq)
    class Rated(Steps):
        rate: object = attrs.field(eq=False)

        def predict(self, state, Z, offset, ctx):
            return self.rate * (Z @ state)

    learners = [Rated(0.1), Rated(0.5), Rated(1.0), Rated(0.5)]
    ranking = lltk.compare(related(), "alone", learners, seeds=1).ranking
    assert [pair.learner for pair in ranking] == [f"rated:rate={r}" for r in (1.0, 0.5, 0.1)]


def test_configurations_that_read_alike_are_numbered_in_the_order_given():
    @attrs.frozen
    class Linked(Steps):
        link: object

        def predict(self, state, Z, offset, ctx):
            return self.link(Z @ state)

    learners = [Linked(lambda s: -s), Linked(lambda s: s), Linked(lambda s: 1 / 0)]
    found = lltk.compare(related(), "alone", learners, seeds=1)
    labels = [pair.learner for pair in (*found.ranking, *found.failures)]
    assert labels == [f"linked:link=<lambda> ({n})" for n in (2, 1, 3)]


def test_repeats_one_row_tasks_and_unlabelled_tasks_are_handled():
    tasks = related(rows=1)
    blank = lltk.Task("blank", np.ones((1, 3)), [np.nan])
    found = lltk.compare(iter([*tasks, tasks[0], blank]), ["pooled", "alone", "pooled"])
    assert (found.tasks, len(found.ranking), found.ranking[0].gain.tasks) == (12, 2, 12)
    assert json.dumps(found.as_json(), allow_nan=False)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"metas": "poolde"}, "Did you mean 'pooled'"),
        ({"loss": "logistik"}, "logistic"),
        ({"seeds": 0}, "seeds must be"),
        ({"jobs": 1.5}, "jobs must be"),
        ({"jobs": 2, "executor": ThreadPoolExecutor()}, "not jobs and executor"),
        ({"executor": 4}, "concurrent.futures"),
        ({"tasks": []}, "nothing to compare"),
        ({"tasks": "shops.csv"}, "read_tasks"),
    ],
)
def test_bad_input_is_refused_before_any_run(options, words):
    with pytest.raises(lltk.LltkError, match=words):
        lltk.compare(**{"tasks": related(), "metas": "pooled"} | options)


def test_the_command_prints_what_python_returns(cli, table):
    options = ["--meta", "pooled", "--learner", "bayes", "--learner", "oga:step_size=0.012345678"]
    tasks = lltk.read_tasks(table[0], task="shop", target="y")
    expected = lltk.compare(tasks, "pooled", options[3::2], seeds=2)
    assert json.loads(cli("compare", *table, *options, "--seeds", 2, "--json").out) == (
        expected.as_json()
    )
    text = cli("compare", *table, *options, "--seeds", 2).out
    assert " ".join(text.split()).endswith(" ".join(repr(expected).split()))
    assert "[1] oga:step_size=0.012345678" in text


def test_the_command_needs_no_grid(cli, table):
    ranking = json.loads(cli("compare", *table, "--seeds", 1, "--json").out)["ranking"]
    assert {pair["meta"] for pair in ranking} == {"auto", "learned-prior", "pooled", "alone"}


def test_the_command_fails_if_no_pair_finishes(cli, table):
    ended = cli("compare", *table, "--meta", "pooled", "--learner", "bayes", "--ground", "stumps")
    assert ended.status == 2
    assert "was refused" in ended.out
