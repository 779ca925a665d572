"""Correct components of the sort that others write. The gallery spoils them, one by one."""

import attrs
import numpy as np

import lltk


@attrs.frozen
class Descent(lltk.OnlineLearner):
    """Normalised gradient descent."""

    takes_offset = True

    def init(self, d, ctx):
        return np.zeros(d)

    def predict(self, state, Z, offset, ctx):
        return Z @ state + offset

    def update(self, state, z, y, offset, ctx):
        return state + (y - offset - z @ state) * z / (2 + z @ z)


@attrs.frozen
class Ridge(lltk.BatchLearner):
    def fit(self, Z, y, offset, ctx):
        return np.linalg.solve(Z.T @ Z + np.eye(Z.shape[1]), y @ Z)

    def predict(self, state, Z, offset, ctx):
        return Z @ state


@attrs.frozen
class Neighbour(lltk.OnlineLearner):
    """Declares its rows, and changes its state in place."""

    retains_rows = True

    def init(self, d, ctx):
        return {"rows": [], "labels": []}

    def predict(self, state, Z, offset, ctx):
        if not state["rows"]:
            return np.zeros(len(Z))
        distances = np.square(Z[:, None] - np.array(state["rows"])).sum(axis=2)
        return np.array(state["labels"])[distances.argmin(axis=1)]

    def update(self, state, z, y, offset, ctx):
        state["rows"].append(z)
        state["labels"].append(y)
        return state


@attrs.frozen
class RandomExpert(lltk.OnlineLearner):
    """Follows one column, drawn by exponential weights. Its β holds in expectation only.

    Its own pass draws in another order than its plain one.
    """

    losses = ("zero-one",)

    def default_ground(self, loss):
        return "finite"

    def init(self, d, ctx):
        return np.zeros(d)

    def predict(self, state, Z, offset, ctx):
        chosen = (ctx.rng.gumbel(size=Z.shape) - state / 2).argmax(axis=1)
        return Z[np.arange(len(Z)), chosen]

    def update(self, state, z, y, offset, ctx):
        return state + (lltk.sign(z) != y)

    def run(self, state, Z, y, offset, ctx):
        return super().run(state, Z, y, offset, ctx.child(1))

    def regret(self, Z, y, ctx):
        return 2 * np.log(Z.shape[1]) / len(y) + 1 / 16


class Tally:
    """A state of no declared type, with a cache that predicting fills."""

    def __init__(self):
        self.count, self.total, self.cached = 0, 0.0, None
        self.mean = lambda total, count: total / max(count, 1)


@attrs.frozen
class Unsaveable(lltk.OnlineLearner):
    saveable = False

    def init(self, d, ctx):
        return Tally()

    def predict(self, state, Z, offset, ctx):
        if state.cached is None:
            state.cached = state.mean(state.total, state.count)
        return np.full(len(Z), state.cached)

    def update(self, state, z, y, offset, ctx):
        state.count, state.total, state.cached = state.count + 1, state.total + y, None
        return state


@attrs.frozen
class Tree(lltk.BatchLearner):
    """Grows with noisy rows, and keeps none."""

    saveable = False

    def fit(self, Z, y, offset, ctx):
        from sklearn.tree import DecisionTreeRegressor

        return DecisionTreeRegressor(random_state=int(ctx.rng.integers(2**31))).fit(Z, y)

    def predict(self, state, Z, offset, ctx):
        return state.predict(Z)


@attrs.frozen
class Choosy(Ridge):
    """Takes one loss, a ground class that is not its default, and only wide rows."""

    losses = ("absolute",)

    def check(self, ctx):
        super().check(ctx)
        if ctx.ground.norm_limit() is None or len(ctx.columns) < 7:
            raise lltk.UnmetNeed("choosy needs a ball, and seven columns.")


@attrs.frozen
class Line(lltk.GroundClass):
    linear = True
    losses = ("square",)

    def fit(self, X, y, ctx):
        return lltk.Fit(np.linalg.lstsq(X, y)[0], exact=True)

    def predict(self, params, X):
        return X @ params

    def sample(self, d, rng):
        return rng.standard_normal(d)

    def vc_dimension(self, d):
        return d


@attrs.frozen
class Separately(lltk.MetaUpdater):
    def predict(self, state, memory, X, ctx):
        return ctx.predict(memory or ctx.standard, X)

    def learn(self, state, memory, task, ctx):
        predictor, scores = ctx.run(memory or ctx.standard, task.X, task.y)
        return lltk.Step(state, predictor, scores)


@attrs.frozen
class Rates(lltk.BatchMetaUpdater):
    """One rate for all tasks. It keeps the counts and exposures so far, and at the last block."""

    families = ("count",)

    def init(self, ctx):
        return np.ones(2), np.ones(2)

    def predict_batch(self, state, memories, batch, ctx):
        return np.log(state[1][0] / state[1][1]) + batch.offsets

    def learn_batch(self, state, memories, batch, forecast, ctx):
        rows = batch.weights * [batch.y, np.exp(batch.offsets)]
        sums = state[0] + rows[:, batch.labelled].sum(axis=1)
        scores = Rates.predict_batch(self, state, memories, batch, ctx)
        return lltk.Step((sums, sums if batch.closes else state[1]), None, scores)


@attrs.frozen
class Unweighted(Rates):
    def learn_batch(self, state, memories, batch, forecast, ctx):
        if batch.weight is not None or batch.offset is not None:
            raise lltk.UnmetNeed("unweighted takes no weights or exposures.")
        return super().learn_batch(state, memories, batch, forecast, ctx)


@attrs.frozen
class HoldOut(lltk.MetaUpdater):
    """Certifies by Hoeffding's inequality, on fresh rows."""

    default_loss = "zero-one"
    epsilon: float = 0.3
    delta: float = 0.05

    def predict(self, state, memory, X, ctx):
        return ctx.predict(memory, X)

    def certify(self, state, memory, oracle, ctx):
        train = oracle.draw(30, "train")
        predictor = ctx.fit(ctx.standard, train.X, oracle.label(train))
        test = oracle.draw(100, "test")
        error = np.mean(lltk.sign(ctx.predict(predictor, test.X)) != oracle.label(test))
        share = self.delta / 2 ** (oracle.number + 1)
        certified = bool(error + self.margin(share) <= self.epsilon)
        return lltk.Step(state, predictor, certificate=lltk.Certificate(certified=certified))

    def margin(self, share):
        return np.sqrt(np.log(1 / share) / 200)


@attrs.frozen
class Worst(lltk.Bound):
    """The mean of the visits' losses is at most the largest."""

    losses = ("square",)
    example_runs = ({"meta": "alone"},)

    def observe(self, task, step, ctx):
        return {"loss": ctx.loss.mean(step.scores, task.y)}

    def evaluate(self, record, ctx):
        losses = record.facts("loss")
        return lltk.Guarantee(value=max(losses), measured=float(np.mean(losses)))


@attrs.frozen
class Hoeffding(lltk.Bound):
    """False on streams that turn round, as its assumption allows."""

    losses = ("hinge",)
    example_runs = ({"meta": "alone"},)

    def observe(self, task, step, ctx):
        return {"labels": (np.nanmean(task.y), len(task.y))}

    def evaluate(self, record, ctx):
        means, rows = zip(*record.facts("labels"), strict=True)
        return lltk.Guarantee(
            value=float(np.sqrt(2 * np.log(20) / sum(rows))),
            measured=float(np.average(means, weights=rows)),
            assumptions=("Rows are independent, and the classes equally likely.",),
        )


@attrs.frozen
class RandomFeatures(lltk.BatchLearner):
    """Keeps normal draws in the shape of the rows, from `ctx.rng` and from a common seed."""

    def fit(self, Z, y, offset, ctx):
        generators = (ctx.rng, np.random.default_rng(0))
        return np.vstack([rng.standard_normal((8, Z.shape[1])) for rng in generators])

    def predict(self, state, Z, offset, ctx):
        return np.cos(Z @ state.T).mean(axis=1)
