"""Deliberately faulty components. Each names the check that must catch it."""

from types import SimpleNamespace

import attrs
import numpy as np

import lltk
from tests.testing import sound

GALLERY = [("plugin-loads", SimpleNamespace(__name__="undecorated", lltk_learners=list))]


def breaks(*checks):
    def enter(cls):
        GALLERY.extend((check, cls) for check in checks)
        return cls

    return enter


@breaks("options-declared")
class ForgetsAttrs(sound.Descent):
    rate: float = 0.5


@breaks("can-run")
class RefusesAll(sound.Descent):
    def check(self, ctx):
        raise lltk.UnmetNeed("It needs a quantum ground class.")


@breaks("can-run")
class NamesARunInVain(sound.Worst):
    example_runs = ({"meta": "alone", "loss": "square"},)

    def evaluate(self, record, ctx):
        return lltk.Guarantee(value=max(record.facts("a fact that nobody records")))


@breaks("refuses-other-losses")
class SkipsSuperCheck(sound.Descent):
    losses = ("square",)

    def check(self, ctx):
        pass


@breaks("finite-scores")
class HasNoZeroShot(sound.Separately):
    def predict(self, state, memory, X, ctx):
        return ctx.predict(memory, X)


@breaks("finite-scores")
class RefusesAllRows(sound.Ridge):
    def fit(self, Z, y, offset, ctx):
        raise lltk.UnmetNeed("It needs a million rows.")


@breaks("one-row")
class UnbiasedVariance(sound.Ridge):
    def fit(self, Z, y, offset, ctx):
        return super().fit(Z, y, offset, ctx) / (1 + y.var(ddof=1))


@breaks("one-class")
class BaseRate(sound.Separately):
    losses = ("logistic",)

    def learn(self, state, memory, task, ctx):
        step = super().learn(state, memory, task, ctx)
        return attrs.evolve(step, state=np.arctanh(np.nanmean(task.y)))

    def predict(self, state, memory, X, ctx):
        return super().predict(state, memory, X, ctx) + (state or 0.0)


@breaks("constant-columns")
class NormalEquations(sound.Line):
    def fit(self, X, y, ctx):
        if len(X) <= X.shape[1]:
            return super().fit(X, y, ctx)
        return lltk.Fit(np.linalg.solve(X.T @ X, y @ X), exact=True)


@breaks("unlabelled-rows")
class AveragesNaN(sound.Separately):
    def learn(self, state, memory, task, ctx):
        step = super().learn(state, memory, task, ctx)
        return attrs.evolve(step, state=task.y.mean(), scores=step.scores + (state or 0.0))


@breaks("learns-easy-task")
class Ascent(sound.Descent):
    def update(self, state, z, y, offset, ctx):
        return state + 0.01 * ctx.loss.derivative(z @ state + offset, np.array(y)) * z


@breaks("learns-easy-task")
class DropsItsUpdate(sound.Descent):
    def update(self, state, z, y, offset, ctx):
        super().update(state, z, y, offset, ctx)
        return state


@breaks("one-class")
class NeedsBothClasses(sound.Ridge):
    def fit(self, Z, y, offset, ctx):
        return super().fit(Z, y, offset, ctx) * np.unique(y)[1] ** 0


@breaks("seed-repeats")
class OwnGenerator(sound.Descent):
    def init(self, d, ctx):
        return 1e-4 * np.random.default_rng().standard_normal(d)


@breaks("inputs-unchanged")
class CentresInPlace(sound.Ridge):
    def predict(self, state, Z, offset, ctx):
        Z -= 1
        return Z @ state


@breaks("inputs-unchanged")
class UnlocksItsInput(sound.Separately):
    def predict(self, state, memory, X, ctx):
        X.setflags(write=True)
        return super().predict(state, memory, X.clip(-2.5, 2.5, out=X), ctx)


@breaks("options-unchanged")
@attrs.frozen
class LogsIntoAnOption(sound.Descent):
    widths: list = attrs.field(factory=list)

    def init(self, d, ctx):
        self.widths.append(d)
        return np.zeros(d)


@breaks("no-look-ahead")
class BarelyPeeks(sound.Descent):
    def run(self, state, Z, y, offset, ctx):
        state, scores = super().run(state, Z, y, offset, ctx)
        scores[20:] += 1e-6 * np.nan_to_num(y[20:])
        return state, scores


@breaks("no-look-ahead")
class PicksInHindsight(sound.Separately):
    """Only when a task comes back."""

    def learn(self, state, memory, task, ctx):
        passes = [
            ctx.run(start, task.X, task.y) for start in (memory or ctx.standard, ctx.standard)
        ]
        return lltk.Step(state, *min(passes, key=lambda run: ctx.loss.mean(run[1], task.y)))


@breaks("predicting-changes-nothing")
class DecaysWhenAsked(sound.Descent):
    def predict(self, state, Z, offset, ctx):
        state *= 1 - 1e-12
        return Z @ state + offset


@breaks("predicting-changes-nothing")
class CountsUnseen(sound.Unsaveable):
    saveable = False

    def predict(self, state, Z, offset, ctx):
        state.count += len(Z) > 1
        return np.full(len(Z), state.total / (1 + state.count))


@breaks("old-state-unchanged")
class AddsInPlace(sound.Separately):
    def init(self, ctx):
        return np.zeros(1)

    def learn(self, state, memory, task, ctx):
        state += len(task.y)
        return super().learn(state, memory, task, ctx)


class Shallow(sound.Tally):
    def __deepcopy__(self, _):
        return self


@breaks("old-state-unchanged")
class CopiesNothing(sound.Unsaveable):
    def init(self, d, ctx):
        return Shallow()


@breaks("rows-independent")
class CentresEachBatch(sound.Ridge):
    def predict(self, state, Z, offset, ctx):
        return (Z - Z.mean(axis=0)) @ state


@breaks("bound-only-watches")
class ClipsTheWeights(sound.Worst):
    example_runs = ({"meta": sound.Separately, "learner": sound.Descent},)

    def observe(self, task, step, ctx):
        step.memory.state.clip(-0.1, 0.1, out=step.memory.state)
        return super().observe(task, step, ctx)


@breaks("resumes")
class KeepsASecret(sound.Unsaveable):
    saveable = True


@lltk.state_type("tests.Halved", dump=lambda w: w.values.astype("f4"), restore=lambda v: Halved(v))
@attrs.frozen
class Halved:
    values: np.ndarray


@breaks("resumes")
class SavesSinglePrecision(sound.Ridge):
    def fit(self, Z, y, offset, ctx):
        return Halved(super().fit(Z, y, offset, ctx))

    def predict(self, state, Z, offset, ctx):
        return Z @ state.values


@breaks("keeps-no-rows")
class KeepsTheLastRow(sound.Separately):
    def learn(self, state, memory, task, ctx):
        return super().learn(task.X[-1].astype(np.float32), memory, task, ctx)


@breaks("keeps-no-rows")
class KeepsScaledRows(sound.Neighbour):
    retains_rows = False

    def update(self, state, z, y, offset, ctx):
        return super().update(state, np.tanh(z), y, offset, ctx)


@breaks("samples-repeat")
class SamplesGlobally(sound.Line):
    def sample(self, d, rng):
        return np.random.default_rng().standard_normal(d)


@breaks("exact-fit")
class SlightlyShrunk(sound.Line):
    def fit(self, X, y, ctx):
        return lltk.Fit(0.99 * super().fit(X, y, ctx).params, exact=True)


@breaks("linear-as-declared")
class LeavesItsBall(sound.Line):
    def norm_limit(self):
        return 5.0


@breaks("members-complete")
class ListsTooFew(sound.Line):
    def members(self, d):
        return list(np.eye(d))


@breaks("vc-dimension-holds")
class ForgetsAColumn(sound.Line):
    def vc_dimension(self, d):
        return max(d - 1, 1)


@breaks("lemma-1", "lemma-2", "triangle-inequality")
class Dithers(sound.Line):
    """Its members are no functions of the row: each call adds fresh noise."""

    noise = np.random.default_rng(0)

    def predict(self, params, X):
        return X @ params + self.noise.normal(0, 3, len(X))


@breaks("tasks-stay-apart")
class ReusesABuffer(sound.Ridge):
    buffer = np.zeros(8)

    def fit(self, Z, y, offset, ctx):
        self.buffer[: Z.shape[1]] = super().fit(Z, y, offset, ctx)
        return self.buffer[: Z.shape[1]]


@breaks("run-agrees")
class LearnsFromNaNAsZero(sound.Descent):
    def run(self, state, Z, y, offset, ctx):
        return super().run(state, Z, np.nan_to_num(y), offset, ctx)


@breaks("run-agrees")
class DropsTheLastUpdate(sound.Descent):
    def run(self, state, Z, y, offset, ctx):
        return super().run(state, Z, np.append(y[:-1], np.nan), offset, ctx)


@breaks("replay-agrees")
class AveragesOverPadding(sound.Descent):
    def replay(self, X, y, matrix, ctx):
        return super().replay(X, y, matrix, ctx) * (y == y).mean(axis=0)


@breaks("replay-agrees")
class IgnoresTheMatrix(sound.Descent):
    def replay(self, X, y, matrix, ctx):
        return super().replay(X, y, np.eye(len(matrix)), ctx)


@breaks("offset-is-used")
class TrainsWithoutOffset(sound.Descent):
    def update(self, state, z, y, offset, ctx):
        return super().update(state, z, y, 0.0, ctx)


@breaks("offset-is-used")
class ScoresWithoutOffset(sound.Descent):
    def predict(self, state, Z, offset, ctx):
        return Z @ state


@breaks("hypothesis-agrees")
class HidesAnIntercept(sound.Ridge):
    proper = True

    def predict(self, state, Z, offset, ctx):
        return Z @ state + 0.1

    def hypothesis(self, state, ctx):
        return state


@breaks("conjugate-as-declared")
class OnlyNearlyRidge(sound.Descent):
    conjugate = True


@breaks("counts-on-log-scale")
@attrs.frozen
class MeanCount(lltk.OnlineLearner):
    families = ("count",)

    def init(self, d, ctx):
        return 0.0

    def predict(self, state, Z, offset, ctx):
        return np.full(len(Z), state)

    def update(self, state, z, y, offset, ctx):
        return state + (y - state) / 10


@breaks("follow-uses-posterior")
class KeepsItsOldWeights(sound.Descent):
    def follow(self, state, posterior, ctx):
        return state


@breaks("regret-holds")
class FollowsTheLeader(sound.RandomExpert):
    """Fine on independent rows. An adversary makes it err on every row."""

    def predict(self, state, Z, offset, ctx):
        return Z[:, state.argmin()]

    def regret(self, Z, y, ctx):
        return np.sqrt(2 * np.log(Z.shape[1]) / len(y))


@breaks("workers-agree")
class SharesItsGenerator(sound.Separately):
    def learn(self, state, memory, task, ctx):
        step = super().learn(state, memory, task, ctx)
        first, second = ctx.map(lambda _: ctx.rng.random(), range(2))
        return attrs.evolve(step, scores=step.scores + 0.01 * (first - second))


@breaks("explanation-finite")
class ExplainsTooFew(sound.Separately):
    def explain(self, state, memory, ctx):
        return lltk.Knowledge(shared=np.zeros(len(ctx.columns) - ctx.intercept))


@breaks("certificates-hold")
class GivesTheBenefitOfTheDoubt(sound.HoldOut):
    def margin(self, share):
        return -super().margin(share)


@breaks("value-or-reason")
class SaysNothing(sound.Worst):
    def evaluate(self, record, ctx):
        found = super().evaluate(record, ctx)
        return found if found.value < 100 else lltk.Guarantee(value=None)


@breaks("value-or-reason")
class TripsOnAMissingLabel(sound.Worst):
    def observe(self, task, step, ctx):
        return {"loss": float(ctx.loss(step.scores, task.y).mean())}


@breaks("bound-covers")
class AssumesARange(sound.Worst):
    """True while losses stay below 50, which it does not check."""

    def evaluate(self, record, ctx):
        found = super().evaluate(record, ctx)
        return attrs.evolve(found, value=min(found.value, 50.0))


@breaks("bound-covers-iid")
class LosesTheSquareRoot(sound.Hoeffding):
    example_runs = ({"meta": "alone"},)

    def evaluate(self, record, ctx):
        found = super().evaluate(record, ctx)
        return attrs.evolve(found, value=found.value**2 / 6)


@breaks("weight-is-used")
class IgnoresItsWeights(sound.Descent):
    takes_weights = True


@breaks("forecast-sound")
class CrossesItsQuantiles(sound.Separately):
    class Falling(lltk.Forecast):
        def quantiles(self, levels):
            return self.scores[:, None] - levels

    def predict(self, state, memory, X, ctx):
        return self.Falling(super().predict(state, memory, X, ctx))


@breaks("forecast-sound")
class HasQuantilesOfKnownTasksOnly(sound.Separately):
    class Rising(lltk.Forecast):
        def quantiles(self, levels):
            return self.scores[:, None] + levels

    def predict(self, state, memory, X, ctx):
        scores = super().predict(state, memory, X, ctx)
        return self.Rising(scores) if memory else scores


@breaks("forecast-sound")
class IsSureOfNewTasks(sound.Separately):
    def predict(self, state, memory, X, ctx):
        return lltk.Forecast(super().predict(state, memory, X, ctx), np.full(len(X), bool(memory)))


@breaks("variances-causal")
class ServesNoVariances(sound.Separately):
    def learn(self, state, memory, task, ctx):
        return attrs.evolve(super().learn(state, memory, task, ctx), variances=np.ones(len(task.y)))


@breaks("variances-causal")
class VariancesPeek(sound.Separately):
    def predict(self, state, memory, X, ctx):
        return lltk.Forecast(super().predict(state, memory, X, ctx), np.ones(len(X)))

    def learn(self, state, memory, task, ctx):
        return attrs.evolve(super().learn(state, memory, task, ctx), variances=1 + task.y**2)


@breaks("single-visits-agree", "cuts-agree", "cuts-agree-in-time")
class RefitsAfterEveryBatch(sound.Rates):
    def learn_batch(self, state, memories, batch, forecast, ctx):
        return super().learn_batch(state, memories, attrs.evolve(batch, closes=True), forecast, ctx)


@breaks("single-visits-agree")
class OverridesOnlyPredict(sound.Rates):
    def predict(self, state, memory, X, ctx):
        return super().predict(state, memory, X, ctx) + 1


@breaks("cuts-agree-in-time")
class ForecastsFromTheOpenBlock(sound.Rates):
    """It is sound without a time column."""

    def predict_batch(self, state, memories, batch, ctx):
        state = (state[0], state[0]) if ctx.clock else state
        return super().predict_batch(state, memories, batch, ctx)


@breaks("cuts-agree")
class CountsBatchesAsVisits(lltk.Bound):
    example_runs = ({"meta": "alone"},)

    def accumulate(self, total, step, ctx):
        return (total or 0) + 1

    def evaluate_total(self, total, ctx):
        return lltk.Guarantee(value=1 / total)

    def evaluate(self, record, ctx):
        raise lltk.UnmetNeed("It needs batches.")


@breaks("weights-count")
class DropsTheWeights(sound.Rates):
    def learn_batch(self, state, memories, batch, forecast, ctx):
        return super().learn_batch(state, memories, attrs.evolve(batch, weight=None), forecast, ctx)


@breaks("weights-count")
class SquaresTheWeights(sound.Rates):
    def learn_batch(self, state, memories, batch, forecast, ctx):
        squared = attrs.evolve(batch, weight=batch.weights**2)
        return super().learn_batch(state, memories, squared, forecast, ctx)


@breaks("offsets-count")
class LearnsWithoutOffsets(sound.Rates):
    def learn_batch(self, state, memories, batch, forecast, ctx):
        return super().learn_batch(state, memories, attrs.evolve(batch, offset=None), forecast, ctx)


@breaks("offsets-count")
class IgnoresOffsets(LearnsWithoutOffsets):
    def predict_batch(self, state, memories, batch, ctx):
        return super().predict_batch(state, memories, attrs.evolve(batch, offset=None), ctx)


@breaks("periods-resume")
class CountsPeriodsInPlace(sound.Separately):
    def init(self, ctx):
        return np.zeros(1)

    def learn_batch(self, state, memories, batch, forecast, ctx):
        state += 1
        return attrs.evolve(super().learn_batch(state, memories, batch, forecast, ctx), state=state)


@breaks("batch-does-not-peek")
class CentresThePeriod(sound.Separately):
    def predict_batch(self, state, memories, batch, ctx):
        centred = attrs.evolve(
            batch, X=batch.X - batch.X.mean(axis=0) + np.eye(batch.X.shape[1])[0]
        )
        return super().predict_batch(state, memories, centred, ctx)


@breaks("batch-agrees")
class LearnsHalfTheLabel(sound.Separately):
    def learn_batch(self, state, memories, batch, forecast, ctx):
        return super().learn_batch(
            state, memories, attrs.evolve(batch, y=batch.y / 2), forecast, ctx
        )
