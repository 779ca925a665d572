import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import lltk
from lltk.core.arrays import read_only
from lltk.core.losses import LOSSES
from lltk_basics import Finite, regrets
from tests.streams import related_tasks

PAIRS = [
    ("oga", "linear"),
    ("oga:step_size=5", "linear"),
    ("oga:step_size=0.3", "linear:radius=0.5"),
    ("oga:step_size=theorem,lipschitz=2", "linear:radius=1"),
    ("bayes:penalty=0.5", "linear"),
    ("ewa", "finite"),
    ("ewa:learning_rate=0.7", "finite"),
]
numbers = st.floats(-1, 1, width=16)


def context(learner, ground, loss, rows):
    return lltk.Context(
        loss=LOSSES[loss],
        meta=lltk.build("meta", "alone"),
        learner=lltk.build("learner", learner),
        ground=lltk.build("ground", ground),
        columns=("a", "b", "c"),
        rows=rows,
    )


def gaussian_rows(shape, loss, seed):
    rng = np.random.default_rng(seed)
    Z, y = rng.normal(size=shape), rng.normal(size=(shape[0], *shape[2:]))
    return Z, lltk.sign(y) if LOSSES[loss].classes else y


@pytest.mark.parametrize("loss", ["square", "absolute", "logistic", "hinge", "zero-one"])
@pytest.mark.parametrize(("learner", "ground"), PAIRS)
def test_the_compiled_pass_equals_the_plain_one(learner, ground, loss):
    Z, y = gaussian_rows((30, 3), loss, seed=0)
    y[[0, 7, 29]] = np.nan
    ctx, data = context(learner, ground, loss, 27), [read_only(a) for a in (Z, y, Z[:, 0] / 3)]
    fast, fast_scores = ctx.learner.run(ctx.learner.init(3, ctx), *data, ctx)
    plain, scores = lltk.OnlineLearner.run(ctx.learner, ctx.learner.init(3, ctx), *data, ctx)
    np.testing.assert_allclose(fast_scores, scores, rtol=1e-7, atol=1e-9)
    after = [ctx.learner.predict(state, Z, np.zeros(30), ctx) for state in (fast, plain)]
    np.testing.assert_allclose(*after, rtol=1e-7, atol=1e-9)


@pytest.mark.parametrize("loss", ["square", "absolute", "logistic", "hinge", "zero-one"])
@pytest.mark.parametrize(("learner", "ground"), PAIRS[:5])
def test_the_compiled_replay_equals_one_pass_per_task(learner, ground, loss):
    X, y = gaussian_rows((12, 3, 9), loss, seed=1)
    for task in range(9):
        X[task + 4 :, :, task], y[task + 4 :, task] = 0, np.nan
    assert_replays_agree(X, y, context(learner, ground, loss, 12))


@pytest.mark.parametrize(
    ("shape", "learner", "loss"),
    [
        ((12, 3, 300), "oga", "square"),
        ((120, 20, 4), "oga", "square"),
        ((12, 3, 300), "oga:step_size=5", "logistic"),
    ],
)
def test_the_replay_takes_many_tasks_and_many_columns(shape, learner, loss):
    X, y = gaussian_rows(shape, loss, seed=1)
    X[-1, :, ::2], y[-1, ::2] = 0, np.nan
    assert_replays_agree(X, y, context(learner, "linear", loss, len(y)))


def assert_replays_agree(X, y, ctx):
    given = read_only(X), read_only(y), np.random.default_rng(0).normal(size=(X.shape[1], 2)), ctx
    plain = lltk.OnlineLearner.replay(ctx.learner, *given)
    np.testing.assert_allclose(ctx.learner.replay(*given), plain, rtol=1e-7)


@given(arrays(float, (15, 2), elements=numbers), arrays(float, 15, elements=numbers))
def test_oga_is_algorithm_2_with_a_projection(X, y):
    theta, expected = np.zeros(2), []
    for x, label in zip(X, y, strict=True):
        expected.append(theta @ x)
        theta = theta - 0.8 * 2 * (theta @ x - label) * x
        theta /= max(1, np.linalg.norm(theta) / 0.7)
    engine = lltk.Engine("alone", learner="oga:step_size=0.8", ground="linear:radius=0.7")
    assert engine.learn(lltk.Task("a", X, y)).predictions == pytest.approx(expected, abs=1e-9)


@given(arrays(float, (15, 3), elements=numbers), arrays(float, 15, elements=numbers))
def test_ewa_is_algorithm_3(X, y):
    weights, expected = np.ones(3) / 3, []
    for x, label in zip(X, y, strict=True):
        expected.append(weights @ x)
        weights = weights * np.exp(-2 * (x - label) ** 2)
        weights /= weights.sum()
    engine = lltk.Engine("alone", learner="ewa:learning_rate=2")
    assert engine.learn(lltk.Task("a", X, y)).predictions == pytest.approx(expected, abs=1e-9)


def test_bayes_is_exact_ridge_on_the_earlier_rows():
    X, y = gaussian_rows((25, 4), "square", seed=2)
    ridge = [np.linalg.solve(X[:i].T @ X[:i] + 2 * np.eye(4), X[:i].T @ y[:i]) for i in range(25)]
    result = lltk.Engine("alone", learner="bayes:penalty=2").learn(lltk.Task("a", X, y))
    np.testing.assert_allclose(result.predictions, (X * ridge).sum(axis=1), atol=1e-10)


@pytest.mark.parametrize("penalty", [0.01, 1, 3])
def test_bayes_follows_a_posterior_as_if_it_had_learned_its_rows(penalty):
    (Z, y), zeros = gaussian_rows((5, 3), "square", seed=0), np.zeros(5)
    ctx, posterior = (
        context(f"bayes:penalty={penalty}", "linear", "square", 5),
        lltk.Gaussian.isotropic(3),
    )
    posterior.run(Z, y, zeros, classes=False)
    followed, fitted = ctx.learner.follow(None, posterior, ctx), ctx.learner.fit(Z, y, zeros, ctx)
    np.testing.assert_allclose(followed.mean, fitted.mean)
    np.testing.assert_allclose(followed.variances(Z), fitted.variances(Z))


@pytest.mark.parametrize("name", ["square", "absolute", "logistic", "hinge"])
def test_a_derivative_is_the_slope_of_its_loss(name):
    (Z, y), loss = gaussian_rows((40, 1), name, seed=0), LOSSES[name]
    slopes = (loss(3 * Z[:, 0] + 1e-6, y) - loss(3 * Z[:, 0] - 1e-6, y)) / 2e-6
    np.testing.assert_allclose(loss.derivative(3 * Z[:, 0], y), slopes, atol=1e-6)


@pytest.mark.parametrize("seed", range(4))
def test_bayes_is_close_to_the_exact_logistic_posterior(seed):
    task = related_tasks(1, 60, d=1, classes=True, seed=seed)[0]
    grid = np.linspace(-8, 8, 2001)
    chance = 1 / (1 + np.exp(-np.outer(task.X[:, 0], grid)))
    likelihood = np.where(task.y[:, None] > 0, chance, 1 - chance)
    earlier = np.cumprod(likelihood, axis=0) / likelihood * np.exp(-(grid**2) / 2)
    exact = (earlier * chance).sum(axis=1) / earlier.sum(axis=1)
    result = lltk.Engine("alone", loss="logistic").learn(task)
    # One Gaussian stands in for the posterior, so the two are near, and not equal.
    np.testing.assert_allclose(result.predictions, exact, atol=0.05)


@pytest.mark.parametrize("learner", ["oga", "bayes"])
@pytest.mark.parametrize("shift", [1e3, 1e10])
def test_an_unscaled_feature_far_from_zero_does_not_diverge(learner, shift):
    task = related_tasks(1, 300)[0]
    far = lltk.Task("a", task.X + np.array([shift, 0, 0]), task.y)
    assert lltk.Engine("alone", learner=learner).learn(far).loss < 2 * task.y.var()


@pytest.mark.parametrize("scale", [1e-90, 1.0, 1e90])
def test_an_expert_that_fell_far_behind_recovers(scale):
    X = np.tile([scale, -scale], (5000, 1))
    y = np.where(np.arange(5000) < 2000, scale, -scale)
    result = lltk.Engine("alone", learner="ewa").learn(lltk.Task("a", X, y))
    assert result.predictions[[1999, -1]] == pytest.approx([scale, -scale], rel=1e-3, abs=0)


@pytest.mark.parametrize("loss", ["square", "absolute", "logistic", "hinge"])
@pytest.mark.parametrize(
    ("learner", "ground"), [*PAIRS[2:4], *PAIRS[5:], ("ewa:learning_rate=0.125", "finite")]
)
@given(X=arrays(float, (9, 3), elements=numbers), y=arrays(float, 9, elements=numbers))
def test_a_declared_regret_holds(learner, ground, loss, X, y):
    ctx = context(learner, ground, loss, 9)
    y = lltk.sign(y) if ctx.loss.classes else y
    _, scores = ctx.run(lltk.Identity(), X, y)
    best = ctx.ground.predict(ctx.ground.fit(X, y, ctx).params, X)
    regret = ctx.loss.mean(scores, y) - ctx.loss.mean(best, y)
    assert regret <= ctx.learner.regret(X, y, ctx) + 1e-12


@pytest.mark.parametrize("loss", ["square", "absolute", "logistic", "hinge"])
@pytest.mark.parametrize("ground", ["linear", "linear:radius=0.2"])
def test_no_sampled_member_beats_the_linear_fit(ground, loss):
    task = related_tasks(1, 50, classes=LOSSES[loss].classes)[0]
    ctx = context("oga", ground, loss, 50)
    theta = ctx.ground.fit(task.X, task.y, ctx).params
    rivals = [ctx.ground.sample(3, ctx.rng) for _ in range(500)]
    assert np.linalg.norm(theta) <= (ctx.ground.norm_limit() or np.inf) + 1e-12
    fitted, *others = (ctx.loss.mean(task.X @ member, task.y) for member in [theta, *rivals])
    assert fitted <= min(others) + 1e-3


def test_a_finite_class_of_functions():
    task = related_tasks(1, 200)[0]
    task = lltk.Task("a", task.X, np.sin(task.X[:, 0]))
    ground = Finite([lambda X: np.sin(X[:, 0]), lambda X: X[:, 1], lambda X: 0.0])
    assert lltk.Engine("alone", ground=ground).learn(task).loss < 0.01


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (regrets.oga_step_size(2, 3, 100), 0.0471404520791),
        (regrets.oga_regret(2, 3, 100), 0.848528137424),
        (regrets.oga_regret(2, 3, 70, step_size=0.1), 0.735714285714),
        (regrets.square_loss_concavity(3), 0.0138888888889),
        (regrets.ewa_regret_exp_concave(16, 0.125, 100), 0.221807097779),
        (regrets.ewa_regret_convex(16, 4, 100), 0.470964009006),
        (regrets.ewa_rate_convex(16, 4, 100), 0.117741002252),
    ],
)
def test_reference_values(value, expected):
    assert value == pytest.approx(expected, rel=1e-11)
