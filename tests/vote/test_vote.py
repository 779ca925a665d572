import logging
from types import SimpleNamespace

import attrs
import numpy as np
import polars as pl
import pytest

import lltk
from lltk_vote import Erm, Halfspaces, Network, Vote, network, rows_needed
from tests.vote.streams import gaussian

SPEC = "vote:epsilon=0.2,horizon=4,dimension=1"
X = np.random.default_rng(1).standard_normal((500, 2))

EAST = gaussian("east", lambda X: X[:, 0])
WEST = gaussian("west", lambda X: -X[:, 0])
NORTH = gaussian("north", lambda X: X[:, 1])
CORNER = gaussian("corner", lambda X: X.min(axis=1))
NOISE = gaussian("noise", lambda X: np.sin(1e4 * X[:, 0]))


def bounds(engine):
    return {bound.name: bound for bound in engine.report().bounds}


def table(rows):
    rng = np.random.default_rng(0)
    age, kind = rng.uniform(20, 70, 2 * rows), rng.choice(["a", "b"], 2 * rows)
    task = np.repeat(["old", "young"], rows)
    answer = np.where((age > 50) == (task == "old"), "yes", "no")
    return pl.DataFrame({"task": task, "age": age, "kind": kind, "answer": answer})


@pytest.fixture(scope="module")
def engine():
    engine = lltk.Engine(SPEC)
    engine.run([EAST, WEST, NORTH, CORNER])
    return engine


def test_algorithm_1_draws_the_papers_sample_sizes(engine):
    base, votes = rows_needed(2, 0.05 / 8, 0.025), [rows_needed(k, 0.05 / 8, 0.005) for k in (2, 3)]
    visits = engine.report().visits
    assert [visit.labels for visit in visits] == [base, votes[0], votes[0] + base, votes[1]]
    assert [visit.certificate.route for visit in visits] == ["base", "vote", "base", "vote"]
    assert [visit.facts["bases"] for visit in visits] == [1, 1, 2, 2]
    assert visits[3].facts["exact_vote"]


@pytest.mark.parametrize("options", ["", ",horizon=9", ",dimension=9"])
def test_algorithm_2_runs_unless_both_horizon_and_dimension_are_given(options):
    report = lltk.Engine(f"vote:epsilon=0.4{options}").run([EAST, NORTH])
    second = rows_needed(2, 0.05 / 16, 0.4 / 40) + rows_needed(2, 0.05 / 16, 0.4 / 64)
    assert [visit.labels for visit in report.visits] == [rows_needed(2, 0.025, 0.4 / 16), second]


def test_predictions_are_signs_and_the_constant_voter_allows_an_intersection(engine):
    for task in (EAST, WEST, NORTH, CORNER):
        assert np.mean(engine.predict(task.name, X) == task.label(X)) > 0.99


def test_it_says_what_it_needs_before_it_asks(caplog):
    said = []
    task = lltk.OracleTask("t", EAST.sample, lambda X: said.append(caplog.text) or EAST.label(X))
    with caplog.at_level(logging.INFO, "lltk"):
        result = lltk.Engine(SPEC).learn(task)
    assert f"needs {result.labels:,} labels" in said[0]


def test_a_task_outside_the_ground_class_is_not_certified_and_gives_no_base():
    engine = lltk.Engine(SPEC)
    result = engine.learn(NOISE)
    assert (result.certified, result.facts["bases"]) == (False, 0)
    assert "Another ground class" in result.certificate.reason
    for name in ("noise", "unknown"):
        with pytest.raises(lltk.LltkError, match="certified"):
            engine.predict(name, X)
    assert engine.learn(EAST).certificate.route == "base"
    assert "one was not certified" in bounds(engine)["vote-labels"].reason


def test_nothing_is_certified_past_the_horizon():
    engine = lltk.Engine("vote:epsilon=0.4,horizon=1,dimension=1")
    assert engine.learn(EAST).certified
    result = engine.learn(WEST)
    assert (result.certified, result.labels) == (False, 0)
    assert "horizon of 1" in result.certificate.reason


def test_an_oracle_that_comes_back_is_certified_anew():
    engine = lltk.Engine(SPEC)
    assert engine.learn(WEST).certified
    result = engine.learn(WEST)
    assert result.certified
    assert result.labels > 0


def test_a_failed_task_is_certified_once_the_bases_have_grown_at_a_smaller_delta():
    report = lltk.Engine("vote:epsilon=0.1,horizon=3,dimension=1").run([CORNER, EAST, NORTH])
    first, *_, again = report.visits
    assert (first.certified, again.name, again.certificate.route) == (False, "corner", "vote")
    assert again.facts["delta"] == first.facts["delta"] / 4


def test_a_visit_that_broke_has_still_spent_its_delta():
    engine = lltk.Engine(SPEC)
    engine.learn(EAST)
    with pytest.raises(ZeroDivisionError):
        engine.learn(lltk.OracleTask("west", WEST.sample, lambda X: 1 / 0))
    assert engine.learn(WEST).facts["delta"] == 0.05 / 8 / 2
    assert "one attempt" in bounds(engine)["vote-labels"].reason


def test_a_label_that_nobody_could_tell_is_an_error(engine):
    def draw(n, purpose):
        return SimpleNamespace(X=np.random.default_rng(0).standard_normal((n, 2)))

    def label(rows):
        return EAST.label(rows.X) * (np.arange(len(rows.X)) % 20 > 0)

    def certificate(route, epsilon):
        return lltk.Certificate(certified=True, route=route)

    oracle = SimpleNamespace(
        number=2, available=None, attempt=lambda: 1, draw=draw, label=label, certificate=certificate
    )
    bases, _, ctx = engine.inspect()
    for state, route in [((), "base"), (bases, "vote")]:
        step = ctx.meta.certify(state, None, oracle, ctx)
        assert step.certificate.route == route
        assert step.facts["training_error"] == pytest.approx(0.05, abs=0.002)


def test_it_resumes_exactly_from_a_file_that_holds_no_rows(engine, tmp_path):
    first = lltk.Engine(SPEC)
    first.run([EAST, WEST])
    first.save(tmp_path / "state")
    resumed = lltk.Engine.load(tmp_path / "state")
    resumed.run([NORTH, CORNER])
    np.testing.assert_array_equal(network(resumed).hidden, network(engine).hidden)
    np.testing.assert_array_equal(resumed.predict("corner", X), engine.predict("corner", X))
    assert (tmp_path / "state").stat().st_size < 8000


def test_stumps_vote_and_are_saved_but_make_no_network(tmp_path):
    engine = lltk.Engine(SPEC, ground="stumps")
    assert engine.run([EAST, NORTH, CORNER]).tasks[2].certificate.route == "vote"
    engine.save(tmp_path / "state")
    loaded = lltk.Engine.load(tmp_path / "state")
    np.testing.assert_array_equal(loaded.predict("corner", X), engine.predict("corner", X))
    with pytest.raises(lltk.LltkError, match="Only halfspaces"):
        network(engine)


def test_any_proper_learner_supplies_the_bases():
    assert lltk.Engine(SPEC, learner="oga").learn(EAST).certified


@attrs.frozen
class Improper(Erm):
    proper = False


@attrs.frozen
class Boundless(Halfspaces):
    def vc_dimension(self, d):
        return None


@pytest.mark.parametrize(
    ("parts", "need"),
    [
        ({"learner": Improper()}, "proper learner"),
        ({"ground": Boundless()}, "VC dimension"),
        ({"loss": "logistic"}, "zero-one loss"),
    ],
)
def test_unmet_needs_are_refused_before_any_label(parts, need):
    task = lltk.OracleTask("t", EAST.sample, lambda X: pytest.fail("A label was asked for."))
    with pytest.raises(lltk.UnmetNeed, match=need):
        lltk.Engine(SPEC, **parts).learn(task)


def test_a_table_with_too_few_rows_is_refused():
    with pytest.raises(lltk.LltkError, match=r"needs [\d,]+ labelled rows, and the table has 50"):
        lltk.Engine("vote").run(lltk.read_tasks(table(50), task="task", target="answer"))


def test_rows_for_a_vote_but_not_for_a_base_leave_the_task_uncertified():
    engine = lltk.Engine("vote:epsilon=0.4,horizon=2,dimension=20")
    engine.learn(EAST)
    rows = np.random.default_rng(0).standard_normal((15_000, 2))
    result = engine.learn(lltk.Task("north", rows, NORTH.label(rows)))
    assert not result.certified
    assert "the table has 15,000" in result.certificate.reason


def test_a_table_is_certified_and_its_network_takes_encoded_rows():
    frame, engine = table(12_000), lltk.Engine("vote:epsilon=0.4,horizon=2,dimension=1")
    report = engine.run(lltk.read_tasks(frame, task="task", target="answer"))
    assert [task.certificate.route for task in report.tasks] == ["base", "vote"]
    rows = frame.select("age", "kind").head(300)
    exported = network(engine).predict("young", engine.encode(rows))
    assert np.mean((exported > 0) == (rows["age"].to_numpy() <= 50)) > 0.98
    np.testing.assert_array_equal(exported > 0, engine.predict("young", rows) > 0)


def test_the_network_makes_the_engines_predictions_ties_included(engine):
    exported, rows = network(engine), np.vstack([X, np.zeros(2)])
    assert exported.hidden.shape == (2, 2)
    for name, weights in exported.outputs.items():
        by_hand = lltk.sign(lltk.sign(rows @ exported.hidden.T) @ weights[:-1] + weights[-1])
        np.testing.assert_array_equal(by_hand, engine.predict(name, rows))
        np.testing.assert_array_equal(by_hand, exported.predict(name, rows))
    assert tuple(exported.outputs) == engine.tasks
    with pytest.raises(lltk.LltkError, match="not certified"):
        exported.predict("unknown", rows)
    with pytest.raises(lltk.LltkError, match="2 columns"):
        exported.predict("east", rows.T)


def test_the_bounds_of_a_run(engine):
    found, plan = bounds(engine), Vote(0.2, 0.05, 4, 1).plan_labels(2, bases=2)
    assert 0.025 * 0.99 < found["vote-error"].value < 0.2
    assert found["vote-capacity"].value == pytest.approx(113.456639392)
    assert found["vote-labels"].measured < found["vote-labels"].value == plan.total
    assert found["isolation-labels"].value == 4 * rows_needed(2, 0.05 / 4, 0.2)


def test_another_meta_updater_gets_reasons_and_no_network():
    engine = lltk.Engine("alone")
    engine.learn(lltk.Task("t", X, X[:, 0]))
    for name in ("vote-error", "vote-capacity", "vote-labels", "isolation-labels"):
        assert "alone does not certify" in bounds(engine)[name].reason
    with pytest.raises(lltk.LltkError, match="does not learn a network"):
        network(engine)


def test_a_network_names_its_tasks_as_the_engine_does():
    net = Network(np.ones((1, 2)), {"7": np.array([1.0, 0.0])})
    assert net.predict(7.0, [[1, 1], [-1, -1]]).tolist() == [1, -1]
