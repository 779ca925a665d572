"""A plugin that learns a nonlinear representation across tasks, by gradient descent.

The features are the outputs of a small network. The learner fits each task's linear weights on
them, and the network then descends the loss that those weights leave.
"""

import attrs
import numpy as np

import lltk


@lltk.state_type("lltk_network.Network")
@attrs.frozen(eq=False)
class Network(lltk.Representation):
    """tanh([x, 1]·inner)·outer."""

    inner: np.ndarray
    outer: np.ndarray

    def __call__(self, X):
        return self.hidden(X) @ self.outer, None

    def hidden(self, X):
        return np.tanh(X @ self.inner[:-1] + self.inner[-1])

    def gradients(self, X, weights, slopes):
        """Those of `inner` and `outer`, given each row's slope of the loss in its score."""
        hidden = self.hidden(X)
        errors = np.outer(slopes, self.outer @ weights) * (1 - hidden**2)
        return np.vstack([X.T @ errors, errors.sum(axis=0)]), np.outer(slopes @ hidden, weights)


@attrs.frozen
class SharedNetwork(lltk.MetaUpdater):
    """Give each task the features of a network that the earlier tasks have trained."""

    name = "network"
    units: int = 40
    features: int = 4
    steps: int = 5
    rate: float = 0.02

    def init(self, ctx):
        inner = ctx.rng.normal(size=(len(ctx.columns) + 1, self.units)) / len(ctx.columns) ** 0.5
        inner[-1] *= 3  # spread the units' thresholds
        outer = ctx.rng.normal(size=(self.units, self.features)) / self.units**0.5
        return Network(inner, outer)

    def predict(self, state, memory, X, ctx):
        return ctx.predict(memory or state, X)

    def learn(self, state, memory, task, ctx):
        predictor, scores = ctx.run(memory or state, task.X, task.y)
        labelled = ~np.isnan(task.y)
        for _ in range(self.steps):
            state = self._descended(state, task.X[labelled], task.y[labelled], ctx)
        return lltk.Step(state, predictor, scores)

    def _descended(self, network, X, y, ctx):
        fitted = ctx.fit(network, X, y)
        weights, _ = ctx.linear_weights(fitted)
        slopes = ctx.loss.derivative(ctx.predict(fitted, X), y)
        inner, outer = network.gradients(X, weights, slopes)
        # A step of fixed length needs no tuning to the units of the target.
        step = self.rate / (np.hypot(np.linalg.norm(inner), np.linalg.norm(outer)) + 1e-12)
        return Network(network.inner - step * inner, network.outer - step * outer)


@lltk.hookimpl
def lltk_meta_updaters():
    return [SharedNetwork]
