import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import lltk
from lltk.core.losses import LOSSES
from lltk.datasets.simulation import simulate
from lltk_ewa import EwaLLDictionary, history, theorems
from lltk_ewa.history import History, TaskBlock
from lltk_ewa.metropolis import MetropolisChain
from tests.ewa import plain
from tests.ewa.plain import OGA
from tests.streams import BARE, online_predictions, read_shops, related_tasks, shop_table


def context(meta, d, loss="square", key=(0,)):
    parts = {kind: lltk.build(kind, spec) for kind, spec in OGA.items()}
    return lltk.Context(loss=LOSSES[loss], meta=meta, columns=("x",) * d, key=key, **parts)


@pytest.fixture
def any_shape(monkeypatch):
    """Compile no replay for this shape. tests/basics holds those to the same plain pass."""
    monkeypatch.setattr("lltk_basics.oga_kernels._SMALL", np.inf)


def history_of(tasks, window=None):
    kept = History()
    for task in tasks:
        kept = kept.added(TaskBlock.of(task.name, task.X, task.y, 1.0), window)
    return kept


@given(plain.streams(), st.integers(1, 3), st.sampled_from([None, 2]), st.integers(0, 9))
def test_it_is_algorithm_4(tasks, atoms, window, seed):
    meta = EwaLLDictionary(
        atoms=atoms, proposals=3, learning_rate=20, proposal_width=0.4, window=window
    )
    state = meta.init(context(meta, 3))
    expected = plain.algorithm_4(
        tasks, state.chains[0].dictionary, rate=20, width=0.4, proposals=3, window=window, seed=seed
    )
    for t, (predictions, dictionary) in enumerate(expected):
        step = meta.learn(state, None, tasks[t], context(meta, 3, key=(seed, t)))
        np.testing.assert_allclose(step.scores, predictions, atol=1e-12)
        np.testing.assert_allclose(step.facts["dictionaries"][0], dictionary, atol=1e-12)
        state = step.state


def test_the_chain_matches_the_exact_posterior():
    """With two atoms in the plane, a dictionary is two angles, and π can be integrated."""
    tasks, rate = simulate(features=2, atoms=1, rows=8, tasks=3, seed=1).tasks, 40.0

    def moments(angles):
        a, b = np.transpose(angles)
        return np.array([f(x) for f in (np.cos, np.sin) for x in (2 * a, 2 * b, 2 * (a - b), a)])

    grid = list(itertools.product(np.linspace(0, 2 * np.pi, 24, endpoint=False), repeat=2))
    losses = [sum(plain.task_loss(t.X @ [np.cos(a), np.sin(a)], t.y) for t in tasks) for a in grid]
    density = np.exp(-rate * np.array(losses))
    exact = moments(grid) @ density / density.sum()
    assert np.abs(exact).max() > 0.4  # far from the prior

    kept, ctx, rng = history_of(tasks), context(None, 2), np.random.default_rng(0)
    chain, angles = MetropolisChain(np.eye(2), 1.5, kept.loss(np.eye(2), ctx)), []
    for _ in range(3000):
        chain, _ = chain.moved(lambda D: kept.loss(D, ctx), 1 / rate, 6, rng)
        angles.append(np.arctan2(chain.dictionary[1], chain.dictionary[0]))
    np.testing.assert_allclose(moments(angles).mean(axis=1), exact, atol=0.05)


def test_a_long_task_pads_no_others_and_adding_one_copies_a_single_page(monkeypatch):
    monkeypatch.setattr(history, "_BLOCK_TASKS", 4)
    lengths = [5, 7, 1000, 8, 6, 5, 1, 7]
    tasks = [lltk.Task(t, np.ones((m, 2)), np.ones(m)) for t, m in enumerate(lengths)]
    before = history_of(tasks[:-1])
    after = before.added(history_of(tasks[-1:]).pages[0], None)
    assert [block.y.shape for block in before.pages] == [(8, 4), (1000, 1), (5, 1), (1, 1)]
    assert [block.y.shape for block in after.pages] == [(8, 4), (1000, 1), (7, 2), (1, 1)]
    assert sum(old is new for old, new in zip(before.pages, after.pages, strict=True)) == 3


def test_a_window_bounds_the_rows_kept():
    kept = history_of(related_tasks(30, rows=4), window=5)
    assert [name for block in kept.pages for name in block.names] == [
        f"t{t}" for t in range(25, 30)
    ]
    assert kept.rows == 20


def test_a_task_that_comes_back_is_replayed_whole_and_keeps_its_dictionary():
    meta, (task, other) = EwaLLDictionary(), related_tasks(2)
    ctx = context(meta, 3)
    state = meta.init(ctx)
    first = meta.learn(state, None, lltk.Task("a", task.X[:7], task.y[:7]), ctx)
    between = meta.learn(first.state, None, other, ctx)
    last = meta.learn(between.state, first.memory, lltk.Task("a", task.X[7:], task.y[7:]), ctx)
    unbroken = plain.oga(task.X @ state.chains[0].dictionary, task.y)
    np.testing.assert_allclose(np.r_[first.scores, last.scores], unbroken)
    (chain,) = last.state.chains
    total = sum(plain.task_loss(own.X @ chain.dictionary, own.y) for own in (task, other))
    assert chain.loss == pytest.approx(total)


def test_unlabelled_rows_teach_nothing():
    tasks = related_tasks(5)
    holed = [lltk.Task(t.name, np.r_[t.X[:3] + 9, t.X], np.r_[[np.nan] * 3, t.y]) for t in tasks]
    whole, found = (online_predictions(lltk.Engine("ewa-ll-dictionary"), s) for s in (tasks, holed))
    np.testing.assert_allclose(found.reshape(5, -1)[:, 3:].ravel(), whole)


def test_the_theorems_rate_is_on_offer():
    rate = theorems.dictionary_rate(atoms=2, features=3, loss_bound=0.5, tasks=9)
    specs = ["theorem,loss_bound=0.5,horizon=9", rate, 50 * rate]
    theorem, same, other = (
        lltk.Engine(f"ewa-ll-dictionary:learning_rate={spec}").run(related_tasks(5)).loss
        for spec in specs
    )
    assert theorem == same != other


@pytest.mark.parametrize("learner", ["oga:step_size=0.1", "oga"])
def test_the_simulation_comes_within_five_percent_of_the_oracle(learner):
    ratios = []
    for seed in range(10):
        simulation = simulate(seed=seed)
        engine = lltk.Engine("ewa-ll-dictionary", learner=learner, seed=seed, **BARE)
        ours = engine.run(simulation.tasks)
        late = [sum(v.loss for v in r.visits[100:]) for r in (ours, simulation.oracle(learner))]
        ratios.append(late[0] / late[1])
    assert np.median(ratios) < 1.05


@pytest.mark.parametrize("loss", ["square", "absolute", "logistic", "hinge", "zero-one"])
@pytest.mark.parametrize("learner", ["oga", "bayes"])
@pytest.mark.usefixtures("any_shape")
def test_it_learns_the_shared_direction_under_every_loss(learner, loss):
    simulation = simulate(atoms=1, rows=30, tasks=30, noise=0.02)
    tasks = simulation.tasks
    if LOSSES[loss].classes:
        tasks = [lltk.Task(task.name, task.X, lltk.sign(task.y)) for task in tasks]
    report = lltk.Engine("ewa-ll-dictionary:atoms=1", learner=learner, loss=loss).run(tasks)
    (learned,) = report.visits[-1].facts["dictionaries"]
    assert abs(np.vdot(learned, simulation.dictionary)) > 0.97


@pytest.mark.usefixtures("any_shape")
def test_integrated_averages_independent_chains():
    simulation = simulate(atoms=1, rows=30, tasks=30)
    engine = lltk.Engine("ewa-ll-integrated:atoms=1,draws=3", learner="oga")
    report = engine.run(simulation.tasks[:-1])
    dictionaries, last = report.visits[-1].facts["dictionaries"], simulation.tasks[-1]
    assert len({own.tobytes() for own in dictionaries}) == 3
    assert all(abs(np.vdot(own, simulation.dictionary)) > 0.97 for own in dictionaries)
    alone = lltk.Engine("alone", learner="oga")
    each = [alone.learn(lltk.Task(j, last.X @ D, last.y)) for j, D in enumerate(dictionaries)]
    expected = np.mean([result.predictions for result in each], axis=0)
    np.testing.assert_allclose(engine.learn(last).predictions, expected)


@pytest.mark.usefixtures("any_shape")
def test_on_a_table_it_beats_learning_alone_in_any_unit():
    frame = shop_table(30)
    small, large = (
        lltk.Engine("ewa-ll-dictionary").run(read_shops(frame.with_columns(frame["sales"] * unit)))
        for unit in (1, 1024)
    )
    assert small.loss < small.baselines["alone"]
    assert large.loss == pytest.approx(small.loss * 1024**2)


@pytest.mark.parametrize("meta", ["ewa-ll-dictionary", "ewa-ll-integrated:atoms=1"])
def test_rows_without_columns_are_refused(meta):
    with pytest.raises(lltk.UnmetNeed, match="at least one column"):
        lltk.Engine(meta).learn(lltk.Task("a", np.empty((2, 0)), [1.0, 2.0]))
