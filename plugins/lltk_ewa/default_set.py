"""The finite set G for a user who gave none."""

from __future__ import annotations

import attrs
import numpy as np

from lltk import (
    Array,
    Context,
    GroundClass,
    Identity,
    Learner,
    Predictor,
    Representation,
    build,
    state_type,
)

_BLOCKS = 8  # arrays try each column by itself, or this many blocks if there are more columns
_SHRINKAGE = 0.3  # the factor on the columns of a shrunk representation


@state_type("lltk_ewa.Weighted")
@attrs.frozen(eq=False)
class Weighted(Representation):
    """Each column times its factor. None is dropped, so a ground class finds each in its place."""

    factors: Array

    def __call__(self, X: Array) -> tuple[Array, None]:
        return X * self.factors, None


@state_type("lltk_ewa.Trending")
@attrs.frozen(eq=False)
class Trending(Representation):
    """Another representation's features, with the offset X·`slopes` in place of its own."""

    features: Representation
    slopes: Array

    def __call__(self, X: Array) -> tuple[Array, Array]:
        return self.features(X)[0], X @ self.slopes


@state_type("lltk_ewa.Trend")
@attrs.frozen(eq=False)
class Trend:
    """One linear model, pooled over the earlier tasks."""

    learner: Learner
    ground: GroundClass
    predictor: Predictor | None

    def slopes(self, ctx: Context) -> Array:
        if self.predictor is None:
            return np.zeros(len(ctx.columns))
        weights: Array = self.learner.hypothesis(self.predictor.state, ctx)
        return weights * (self.predictor.unit or 1.0)

    def updated(self, X: Array, y: Array, ctx: Context) -> Trend:
        own = ctx.child(0, learner=self.learner, ground=self.ground)
        return Trend(self.learner, self.ground, own.run(self.predictor or Identity(), X, y)[0])


@state_type("lltk_ewa.DefaultSet")
@attrs.frozen(eq=False)
class DefaultSet:
    """Weightings of the columns, with the methods of a `GivenSet`.

    The `plain` ones stand alone, and the `trending` ones correct the pooled `trend`. They are made
    for `width` columns in use, so that a table's spare ones change nothing.
    """

    names: tuple[str, ...]
    width: int
    plain: tuple[Weighted, ...]
    trending: tuple[Weighted, ...] = ()
    trend: Trend | None = None

    @classmethod
    def of(cls, ctx: Context, *, offsets: bool, pooled: Predictor | None = None) -> DefaultSet:
        """The set for these columns. It has a trend for a table, if the learners take `offsets`.

        The trend goes on from the `pooled` model, if there is one.
        """
        width = int(ctx.in_use.sum())
        factors = _shrinkages(width, len(ctx.columns)) if ctx.intercept else _subsets(ctx.columns)
        plain = tuple(map(Weighted, factors.values()))
        if not (ctx.intercept and offsets):
            return cls(tuple(factors), width, plain)
        names = (*factors, *(f"trend + {name}" for name in factors))
        trending = tuple(Weighted(own / 2) for own in factors.values())
        pooler = build("learner", f"bayes:penalty={width / 2}")
        return cls(names, width, plain, trending, Trend(pooler, build("ground", "linear"), pooled))

    def adapted(self, X: Array, ctx: Context) -> DefaultSet:
        if ctx.in_use.sum() == self.width:
            return self
        pooled = self.trend.predictor if self.trend else None
        return DefaultSet.of(ctx, offsets=bool(self.trend), pooled=pooled)

    def starts(self, ctx: Context) -> list[Representation]:
        starts = [ctx.standard.then(member) for member in self.plain]
        if self.trend:
            slopes = self.trend.slopes(ctx)
            starts += [Trending(ctx.standard.then(member), slopes) for member in self.trending]
        return starts

    def updated(self, X: Array, y: Array, ctx: Context) -> DefaultSet:
        return attrs.evolve(self, trend=self.trend.updated(X, y, ctx)) if self.trend else self


def _shrinkages(in_use: int, total: int) -> dict[str, Array]:
    """How much a table's task may differ in its slopes. The constant always counts in full."""
    names = "all columns", "shrunk columns", "faint columns", "constant"
    scales = 1, in_use**-0.5, _SHRINKAGE * in_use**-0.5, 0
    return {name: np.r_[1.0, np.full(total - 1, s)] for name, s in zip(names, scales, strict=True)}


def _subsets(columns: tuple[str, ...]) -> dict[str, Array]:
    d = len(columns)
    factors = {"all columns": np.ones(d), "shrunk columns": np.full(d, _SHRINKAGE)}
    for block in np.array_split(np.arange(d), min(d, _BLOCKS)) if d > 1 else ():
        name = " to ".join(dict.fromkeys([columns[block[0]], columns[block[-1]]]))
        factors[name] = np.isin(np.arange(d), block).astype(np.float64)
    return factors
