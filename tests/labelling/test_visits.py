import attrs
import numpy as np
import polars as pl
import pytest

import lltk
from lltk.datasets.digits import digit_tasks
from tests.certify.streams.streams import gaussian_task, halfspace

X = np.random.default_rng(0).standard_normal((600, 3))
Y = lltk.sign(X[:, 0])
EASY = gaussian_task("easy", halfspace(np.ones(3)), 3)


@attrs.frozen
class Scripted(lltk.MetaUpdater):
    """Hands each visit's oracle to a function, and certifies whatever happens."""

    default_loss = "zero-one"
    script: object

    def predict(self, state, memory, X, ctx):
        return X[:, -1]

    def certify(self, state, memory, oracle, ctx):
        self.script(oracle)
        return lltk.Step(state, None, certificate=lltk.Certificate(certified=True))


def visit(script, task, **choices):
    return lltk.Engine(Scripted(script), bounds=[], **choices).learn(task)


@pytest.mark.parametrize("task", [EASY, lltk.Task("pool", X, Y)], ids=lambda task: task.name)
def test_a_row_is_paid_for_once(task):
    def script(oracle):
        rows = oracle.unlabelled(9)
        first = oracle.label(rows[:2] + rows[np.array([5, 5, 7])])
        assert oracle.labels == 4
        assert oracle.known()[2].sum() == 2
        assert (oracle.label(rows)[[0, 1, 5, 5, 7]] == first).all()

    assert visit(script, task).labels == 9


def test_pool_tests_draw_from_all_rows_with_replacement():
    def script(oracle):
        oracle.label(oracle.unlabelled(10))
        rows = oracle.draw(4000, "test")
        assert np.unique(rows.X[:, 0], return_counts=True)[1] == pytest.approx([400] * 10, abs=70)
        oracle.label(rows)

    assert visit(script, lltk.Task("a", X[:10], Y[:10])).labels == 10


def test_a_population_keeps_its_sides_across_tasks_and_uses_a_test_row_once():
    trained, tested = set(), []

    def script(oracle):
        trained.update(oracle.unlabelled(600).X[:, 0])
        tested.extend(oracle.draw(120, "test").X[:, 0])

    engine = lltk.Engine(Scripted(script), mode="population")
    orders = [np.random.default_rng(seed).permutation(600) for seed in range(3)]
    report = engine.run(lltk.Task(i, X[order], Y[order]) for i, order in enumerate(orders))
    assert len(set(tested) - trained) == len(tested) == 240
    assert "ran out" in report.tasks[2].certificate.reason


def test_no_reserved_row_informs_the_scale():
    def script(oracle):
        assert oracle.unlabelled(600).X[:, 1:4].mean(axis=0) == pytest.approx([0, 0, 0], abs=1e-9)

    assert visit(script, lltk.Task("a", pl.DataFrame(X), Y), mode="population").certified


def test_a_population_of_repeated_rows_is_refused():
    task = lltk.Task("coarse", X.round(), lltk.sign(X[:, 0].round()))
    result = lltk.Engine("vote-sequential", mode="population").learn(task)
    assert (result.labels, result.certified) == (0, False)
    assert "repeat" in result.certificate.reason
    assert lltk.Engine("vote-sequential").learn(task).certified


def test_a_certified_predictor_stays_frozen_while_the_encoder_moves():
    def table(name, stretch):
        frame = pl.DataFrame(X * stretch).with_columns(task=pl.lit(name), y=X[:, 0] > X[:, 1])
        return lltk.read_tasks(frame, task="task", target="y")

    engine, far = lltk.Engine("vote-sequential"), pl.DataFrame(X * 1e4)
    engine.run(table("first", 1))
    before = engine.predict("first", far)
    engine.run(table("second", 1e4))
    assert set(before) == {0, 1}
    assert (engine.predict("first", far) == before).all()
    assert engine.run(table("first", 1)).labels == 0


@pytest.mark.parametrize("changed", [lltk.Task("a", X, -Y), lltk.Task("a", X[1:], Y[1:])])
def test_changed_labels_or_rows_void_a_certificate(changed, caplog):
    engine = lltk.Engine("vote-sequential")
    engine.learn(lltk.Task("a", X, Y))
    assert engine.learn(lltk.Task("a", X[::-1], Y[::-1])).labels == 0
    assert not caplog.text
    assert engine.learn(changed).facts["attempts"] > 1
    assert "void" in caplog.text
    assert np.mean(engine.predict("a", changed.X) != changed.y) <= 0.1


def test_a_task_with_empty_labels_says_which_rows_it_waits_for():
    engine, y = lltk.Engine("vote-sequential"), np.full(len(Y), np.nan)
    while rows := engine.learn(lltk.Task("a", X, y)).facts.get("waiting"):
        assert np.isnan(y[rows]).all()
        y[rows] = Y[rows] > 0
    assert set(engine.predict("a", X)) == {0, 1}
    assert engine.report().labels == np.isfinite(y).sum()


def test_a_tiny_pool_ends_either_way():
    engine = lltk.Engine("vote-sequential")
    assert engine.learn(lltk.Task("one", X[:1], Y[:1])).certified
    torn = engine.learn(lltk.Task("torn", np.ones((8, 3)), [1, -1] * 4))
    assert (torn.labels, torn.certified) == (8, False)


def test_only_certified_tasks_are_predicted():
    engine = lltk.Engine("vote-sequential:budget=20")
    engine.learn(EASY)
    with pytest.raises(lltk.LltkError, match=r"not certified.*budget"):
        engine.predict("easy", X)
    with pytest.raises(lltk.LltkError, match="Did you mean 'easy'"):
        engine.predict("easyy", X)


@pytest.mark.parametrize(
    ("task", "complaint"),
    [
        (attrs.evolve(EASY, label=lambda X: X[:, 0] > 0), r"-1 or \+1"),
        (attrs.evolve(EASY, label=lambda X: 1), "shape"),
        (attrs.evolve(EASY, label=lambda X: ["cat"] * len(X)), "numbers"),
        (attrs.evolve(EASY, sample=lambda n, rng: X[:1]), "1 rows for n"),
        (attrs.evolve(EASY, sample=lambda n, rng: np.full((n, 3), np.nan)), "finite"),
        (lltk.Task("three", X, np.arange(600) % 3), "two classes"),
    ],
)
def test_a_faulty_task_is_refused_and_teaches_nothing(task, complaint):
    engine = lltk.Engine("vote-sequential:horizon=1")
    with pytest.raises(lltk.LltkError, match=complaint):
        engine.learn(task)
    assert engine.tasks == ()
    assert engine.learn(EASY).certified


def test_a_meta_updater_that_cannot_certify_or_wait_says_so():
    with pytest.raises(lltk.UnmetNeed, match="cannot ask an oracle"):
        lltk.Engine("alone").learn(attrs.evolve(EASY, label=pytest.fail))
    with pytest.raises(lltk.UnmetNeed, match="cannot wait"):
        visit(lambda oracle: oracle.label(oracle.draw(5, "train")), lltk.Task("a", X, Y * np.nan))


def test_the_digit_tasks_share_their_rows_and_later_ones_are_votes():
    tasks = digit_tasks()
    assert len({task.name for task in tasks}) == 40
    assert tasks[0].X.shape == (1797, 40)
    engine = lltk.Engine("vote-sequential:horizon=40")
    report = engine.run(tasks[:12])
    assert [task.certificate.route for task in report.tasks[10:]] == ["vote", "vote"]
    assert max(np.mean(engine.predict(t.name, t.X) != t.y) for t in tasks[:12]) <= 0.1
