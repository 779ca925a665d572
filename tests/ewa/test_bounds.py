import attrs
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import lltk
from lltk_basics import Oga
from lltk_ewa import EwaLL, EwaLLIntegrated, theorems
from tests.ewa import plain
from tests.ewa.plain import OGA, REPRESENTATIONS, bounds
from tests.streams import read_shops, related_tasks, shop_table

EWA = {"learner": "ewa:learning_rate=0.125"}
rates = st.sampled_from([0.01, 1.0, 30.0, 1e6])
metas = st.sampled_from([EwaLL, EwaLLIntegrated])


def assert_holds(bound):
    assert bound.applies, bound.reason
    assert bound.measured <= bound.value


def switching(count, rows=1):
    """Each task favours the representation that trails: the worst case for following the leader."""
    X = np.tile([1.0, -1.0], (rows, 1))
    labels = [0.5, *np.resize([-1.0, 1.0], count - 1)]
    return [lltk.Task(t, X, np.full(rows, label)) for t, label in enumerate(labels)]


COLUMNS = [lambda X: X[:, 0], lambda X: X[:, 1]]


@attrs.frozen
class Leaning(lltk.Representation):
    slope: float

    def __call__(self, X):
        return X, self.slope * X[:, 0]


@settings(max_examples=25)
@pytest.mark.parametrize("loss", ["square", "absolute", "logistic", "hinge"])
@given(st.data(), metas, st.none() | rates, st.sampled_from([0.0, -0.5, 6.0]))
def test_the_theorems_hold_on_adversarial_streams(loss, data, meta, rate, offset):
    tasks = data.draw(plain.streams(classes=loss in ("logistic", "hinge")))
    bayes = [{}, {"learner": "bayes:penalty=0.01"}] * (loss in ("square", "logistic"))
    learner = data.draw(st.sampled_from([*bayes, OGA, EWA, {"learner": "ewa"}]))
    representations = [*REPRESENTATIONS, Leaning(offset)]
    model = meta(representations=representations, learning_rate=rate, prior=[5, 1, 2, 3])
    found = bounds(lltk.Engine(model, loss=loss, baselines=False, **learner).run(tasks))
    assert_holds(found["best-representation"])
    assert_holds(found["best-candidate"])


@given(plain.streams(returning=True), metas, st.none() | rates, st.sampled_from([1e-90, 1, 1e90]))
def test_best_candidate_holds_at_any_scale_when_tasks_come_back(tasks, meta, rate, scale):
    scaled = [lltk.Task(task.name, task.X, task.y * scale) for task in tasks]
    report = lltk.Engine(meta(representations=REPRESENTATIONS, learning_rate=rate)).run(scaled)
    assert_holds(bounds(report)["best-candidate"])


def test_stale_weights_are_charged():
    """Task "old" learns to trust the first column, and comes back when only the second is right."""
    X = [[1.0, 0.0]]
    stream = [lltk.Task(f"old {t}", X, [1.0]) for t in range(10)]
    stream += [lltk.Task(t, X, [0.0]) for t in range(40)]
    stream += [lltk.Task(f"old {t}", X, [0.0]) for t in range(10)]
    report = lltk.Engine(EwaLL(representations=COLUMNS, learning_rate=2), learner="ewa").run(stream)
    assert_holds(bounds(report)["best-candidate"])
    assert "came back" in bounds(report)["best-representation"].reason
    fresh = [lltk.Task(t, task.X, task.y) for t, task in enumerate(stream)]
    other = lltk.Engine(EwaLL(representations=COLUMNS, learning_rate=2), learner="ewa").run(fresh)
    assert bounds(report)["best-candidate"].value > bounds(other)["best-candidate"].value + 0.1


@pytest.mark.parametrize("rate", [None, 0.08])
def test_the_bounds_are_close_on_a_stream_that_punishes_the_leader(rate):
    meta = EwaLL(representations=COLUMNS, learning_rate=rate)
    bound = bounds(lltk.Engine(meta, learner="ewa").run(switching(200)))["best-candidate"]
    assert not bound.vacuous
    assert bound.measured <= bound.value < 2.5 * bound.measured


@pytest.mark.parametrize(("name", "rate"), [("best-candidate", 1e-3), ("best-representation", 5)])
def test_a_bound_that_no_weights_could_break_is_vacuous(name, rate):
    meta = EwaLL(representations=COLUMNS, learning_rate=rate)
    assert bounds(lltk.Engine(meta, learner="ewa").run(switching(5)))[name].vacuous


def test_the_calculator_is_theorem_3_1_on_the_runs_own_numbers():
    meta = EwaLLIntegrated(representations=COLUMNS, learning_rate=0.1)
    report = lltk.Engine(meta, learner="ewa").run(switching(21, rows=2))
    comparators = [(0.25 + 40) / 21, (2.25 + 40) / 21]
    expected = theorems.lifelong_bound(comparators, 0, learning_rate=0.1, loss_bound=4, tasks=21)
    bound = bounds(report)["best-representation"]
    assert bound.value == pytest.approx(expected)
    assert bound.measured == pytest.approx(np.mean([v.facts["drawn_loss"] for v in report.visits]))


def test_a_randomised_run_is_measured_in_expectation():
    meta = EwaLL(representations=COLUMNS, learning_rate=0.1)
    reports = [lltk.Engine(meta, learner="ewa", seed=s).run(switching(21)) for s in range(3)]
    assert len({report.loss for report in reports}) > 1
    assert len({bounds(report)["best-representation"].measured for report in reports}) == 1


def test_bounds_are_in_the_targets_own_units():
    frame = shop_table(5)
    found = []
    for factor in (1, 1000):
        table = read_shops(frame.with_columns(frame["sales"] * factor))
        report = lltk.Engine(EwaLL(learning_rate=0.1 / factor**2), **OGA).run(table)
        found.append(bounds(report)["best-representation"])
        assert_holds(found[-1])
    assert found[1].value == pytest.approx(found[0].value * 1e6)


@given(plain.streams(), st.sampled_from([2, 50]))
def test_the_hoeffding_term_covers_a_sampled_mixture(tasks, draws):
    meta = EwaLLIntegrated(representations=REPRESENTATIONS, draws=draws)
    bound = bounds(lltk.Engine(meta, learner="ewa").run(tasks))["sampled-mixture"]
    assert_holds(bound)
    assert "95%" in bound.assumptions[0]


def test_the_hoeffding_term_takes_each_visits_own_range_and_fails_rarely():
    """A level that all representations lose alike must cost nothing."""
    tasks = [lltk.Task(task.name, task.X, task.y + 10) for task in switching(12)]
    meta = EwaLLIntegrated(representations=COLUMNS, draws=2, learning_rate=1e-3)
    only = {"learner": "ewa", "baselines": False, "bounds": ["sampled-mixture"]}
    reports = [lltk.Engine(meta, seed=seed, **only).run(tasks) for seed in range(100)]
    found = [bounds(report)["sampled-mixture"] for report in reports]
    assert sum(bound.measured > bound.value for bound in found) <= 5
    facts = [visit.facts for visit in reports[0].visits]
    squares = sum(np.ptp(own["losses"]) ** 2 for own in facts)
    expected = (
        np.mean([own["mixed_loss"] for own in facts]) + np.sqrt(np.log(20) * squares / 4) / 12
    )
    assert found[0].value == pytest.approx(expected)
    assert not found[0].vacuous


@given(st.data(), st.booleans(), st.sampled_from([0.01, 1.0, 50.0]))
def test_bayes_has_the_log_determinant_regret(data, classes, penalty):
    task = data.draw(plain.streams(classes=classes))[0]
    task = task.take(~np.isnan(task.y))
    engine = lltk.Engine(
        "alone", learner=f"bayes:penalty={penalty}", loss="logistic" if classes else "square"
    )
    engine.learn(task)
    Z, y, ctx = task.X, task.y, engine.inspect()[2]
    predictor, scores = ctx.run(lltk.Identity(), Z, y)
    theta, losses = ctx.linear_weights(predictor)[0], ctx.loss(scores, y)
    comparator, regret = ctx.learner.comparator_and_regret(Z, y, 0 * y, ctx)
    assert comparator == pytest.approx(ctx.loss.mean(Z @ theta, y))
    assert losses.mean() <= (comparator + regret) * (1 + 1e-9)
    gram, size = Z.T @ Z / penalty / (4 if classes else 1), penalty * theta @ theta
    volume = np.linalg.slogdet(np.eye(len(gram)) + gram)[1]
    if classes:
        assert len(y) * regret >= (size + volume) / 2 * (1 - 1e-9) - 1e-12
    else:
        assert len(y) * regret <= (size + losses.max() * volume) * (1 + 1e-9) + 1e-12


def test_the_default_run_on_a_table_of_two_classes_has_a_bound():
    frame = shop_table(5)
    table = read_shops(frame.with_columns(frame["sales"] > frame["sales"].median()))
    assert_holds(bounds(lltk.Engine("ewa-ll").run(table))["best-representation"])


@settings(max_examples=20)
@given(plain.streams())
def test_auto_is_at_most_so_much_worse_than_alone(tasks):
    report = lltk.Engine("auto:candidates=[pooled,alone]").run(tasks)
    bound = bounds(report)["best-candidate"]
    excess = np.mean([v.facts["mixed_loss"] - v.facts["losses"][1] for v in report.visits])
    assert excess <= bound.value


def test_algorithm_3_starts_from_its_prior():
    X, learner = np.array([[1.0, -1.0]] * 2), "ewa:learning_rate=0.25,prior=[3,1]"
    result = lltk.Engine("alone", learner=learner).learn(lltk.Task("a", X, [-1.0, -1.0]))
    assert result.predictions == pytest.approx([0.5, (3 / np.e - 1) / (3 / np.e + 1)])
    with pytest.raises(lltk.UnmetNeed, match="each of the 1 members"):
        lltk.Engine("alone", learner=learner).learn(lltk.Task("a", X[:, :1], [1.0, 1.0]))
    with pytest.raises(lltk.LltkError, match="above 0"):
        lltk.build("learner", "ewa:prior=[1,0]")


@attrs.frozen
class Boastful(Oga):
    def regret(self, Z, y, ctx):
        return 0.0


@pytest.mark.parametrize(
    ("name", "meta", "options", "reason"),
    [
        ("best-candidate", "alone", {}, "no exponential weights"),
        ("best-candidate", "ewa-ll-dictionary", {}, "Metropolis"),
        ("best-representation", "ewa-ll-dictionary:learning_rate=1", OGA, "Metropolis"),
        ("best-representation", "ewa-ll", {"learner": "erm"}, "erm declares no regret"),
        ("best-representation", "ewa-ll", {"loss": "hinge"}, "bayes has no regret"),
        ("best-representation", "ewa-ll:learning_rate=1", {"learner": Boastful}, "exceeded the β"),
        (
            "best-representation",
            "ewa-ll-integrated:learning_rate=1",
            {"loss": "zero-one"},
            "convex",
        ),
        ("sampled-mixture", "ewa-ll", {}, "several draws"),
        ("sampled-mixture", "ewa-ll-integrated:atoms=1,draws=2", {}, "Metropolis"),
        ("sampled-mixture", "ewa-ll-integrated:draws=3", {"loss": "zero-one"}, "convex"),
    ],
)
def test_a_bound_that_does_not_apply_says_why(name, meta, options, reason):
    bound = bounds(lltk.Engine(meta, **options).run(related_tasks(3, classes=True)))[name]
    assert not bound.applies
    assert reason in bound.reason


def test_an_average_that_loses_to_its_parts_gets_no_bound():
    meta = EwaLLIntegrated(representations=COLUMNS)
    task = lltk.Task("a", [[1.0, -3.0]], [1.0])
    report = lltk.Engine(meta, learner="ewa", loss="zero-one").run([task])
    assert "convex" in bounds(report)["best-candidate"].reason
