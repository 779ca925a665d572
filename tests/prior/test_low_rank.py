"""The low-rank prior, and the default on wide rows."""

import numpy as np
import pytest

import lltk
from lltk_prior.low_rank.rows import rotate
from tests.benchmarks.wide import Case, measure, simulate

SMALL = {"tasks": 60, "rows": 30, "columns": 40, "rank": 2}


def taught(tasks, meta="low-rank-prior", **options):
    engine = lltk.Engine(meta, **options)
    engine.run(lltk.Task(k, X, y) for k, (X, y) in enumerate(tasks))
    return engine


@pytest.mark.parametrize(
    "case",
    [
        {},
        {"decay": 1.0, "shared": 1.0, "own": 0.1},
        {"subspace": 0.0, "own": 1.0},
        {"subspace": 0.0, "shared": 1.0},
        {"subspace": 6.0, "classes": True},
    ],
    ids=["subspace", "correlated", "unrelated", "identical", "classes"],
)
def test_it_comes_near_an_oracle_that_knows_the_prior(case):
    assert measure("low-rank-prior", Case(**SMALL, **case))[0] < 1.2


@pytest.mark.parametrize("rank", [0, 3])
def test_it_finds_the_rank(rank):
    tasks, *_ = simulate(Case(**SMALL | {"rank": rank or 1}, subspace=rank, own=0.1))
    assert taught(tasks).inspect()[0].prior.loadings.shape[1] == rank


def test_the_default_keeps_less_than_one_and_a_half_times_wide_rows():
    loss, size, _ = measure("auto", Case(tasks=60, rows=40, columns=100, rank=2, table=True))
    assert loss < 1.3
    assert size < 1.5


def test_at_a_middling_width_the_default_finds_the_subspace_and_keeps_its_intervals():
    case = Case(tasks=120, rows=15, columns=50, rank=2)
    assert measure("auto", case)[0] < 1.05 * measure("low-rank-prior", case)[0]
    assert taught(simulate(case)[0][:20], "auto").explain().effects["x0"].lower is not None


def test_another_learner_gains_from_the_representation():
    tasks, *_ = simulate(Case(**SMALL))
    late = [
        np.mean([visit.loss for visit in engine.report().visits[-20:]])
        for engine in (
            taught(tasks, m, learner="oga", scale=True) for m in ("low-rank-prior", "alone")
        )
    ]
    assert late[0] < 0.7 * late[1]


def test_a_task_that_comes_back_goes_on_from_its_rows_with_narrower_ranges():
    tasks, *_ = simulate(Case(**SMALL))
    *others, (X, y) = sorted(tasks, key=lambda task: task[1].std() > 1.3)
    engine = taught(others)
    before = np.ptp(engine.quantiles("new", X[20:], [0.1, 0.9]), axis=1).mean()
    cold = np.mean((engine.predict("new", X[20:]) - y[20:]) ** 2)
    for rows in (slice(10), slice(10, 20)):
        engine.learn(lltk.Task("new", X[rows], y[rows]))
    assert np.mean((engine.predict("new", X[20:]) - y[20:]) ** 2) < 0.6 * cold
    assert np.ptp(engine.quantiles("new", X[20:], [0.1, 0.9]), axis=1).mean() < before


@pytest.mark.parametrize("rows", [1, 4, 50])
def test_rotated_rows_have_the_same_sums_of_products(rows):
    rng = np.random.default_rng(0)
    both = np.column_stack([np.ones(2 * rows), rng.normal(size=(2 * rows, 10))])
    kept = None
    for half in np.split(both, 2):
        kept = rotate(half[:, :-1], half[:, -1], np.linspace(1, 2, 10), kept)
    rotated = np.column_stack([kept.X, kept.y])
    sums = rotated.T @ rotated
    sums[-1, -1] += kept.residual
    assert len(rotated) == min(2 * rows, 10)
    assert sums == pytest.approx(both.T @ both, abs=1e-4)


def test_a_full_covariance_over_thousands_of_columns_is_refused_at_once():
    with pytest.raises(lltk.UnmetNeed, match=r"at most 2,048 columns.*Use low-rank-prior"):
        taught([(np.eye(2, 3000), np.arange(2.0))], "learned-prior")
