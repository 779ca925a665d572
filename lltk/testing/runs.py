"""A run: components that accept each other, with a loss and a form of data."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, Literal

import attrs

from lltk.components import BatchLearner, Bound, Component, GroundClass, Learner, MetaUpdater
from lltk.components.context import Context
from lltk.core.arrays import Array
from lltk.core.losses import Loss
from lltk.core.records import Guarantee
from lltk.core.schemas import Column, Schema, Target
from lltk.engine import Engine
from lltk.registry import lookup as registry

Form = Literal["arrays", "table", "oracle"]


@attrs.frozen(eq=False, kw_only=True)
class Run:
    """The setting of one example. The component under test is the one of this `kind`.

    `widths` are the numbers of columns that all accept. `guarantee` is what the bound said of a
    small, well-behaved stream.
    """

    kind: str
    meta: MetaUpdater
    learner: Learner
    ground: GroundClass
    loss: Loss
    form: Form = "arrays"
    widths: tuple[int, ...] = ()
    bound: Bound | None = None
    guarantee: Guarantee | None = None

    def __str__(self) -> str:
        parts = (self.meta, self.learner, self.ground, self.loss.name)
        engine = "Engine({!r}, learner={!r}, ground={!r}, loss={!r})".format(*map(str, parts))
        return f"{engine}, with the rows read as a table" if self.form == "table" else engine

    @property
    def component(self) -> Any:
        return getattr(self, self.kind)

    def engine(self, seed: int = 0) -> Engine:
        parts: dict[str, Any] = {"learner": self.learner, "ground": self.ground}
        return Engine(self.meta, **parts, loss=self.loss.name, seed=seed, baselines=False)

    def schema(self, width: int) -> Schema | None:
        if self.form != "table":
            return None
        target = Target("y", (-1.0, 1.0) if self.loss.classes else None)
        return Schema(tuple(Column(f"x{j}") for j in range(width)), target)

    def context(self, X: Array, seed: int = 0) -> Context:
        """A fresh context, in which to call a learner or a ground class on these rows."""
        return Context(
            loss=self.loss,
            meta=self.meta,
            learner=self.learner,
            ground=self.ground,
            columns=tuple(f"x{j}" for j in range(X.shape[1])),
            rows=len(X),
            key=(
                seed,
                0,
            ),  # a first visit's, and so apart from the examples' default_rng(seed)
        )


@attrs.frozen
class BestFit(BatchLearner):
    """The ground class's own fit and scores, so that an engine can put it through its paces."""

    name = "best-fit"

    def fit(self, Z: Array, y: Array, offset: Array, ctx: Context) -> Any:
        return ctx.ground.fit(Z, y, ctx).params

    def predict(self, state: Any, Z: Array, offset: Array, ctx: Context) -> Array:
        return ctx.ground.predict(state, Z)


@contextmanager
def registered(classes: Iterable[type[Component]]) -> Iterator[None]:
    """Offer these classes by name for a while, if no plugin does already."""
    before = dict(registry._registered)
    try:
        for cls in classes:
            if all(cls is not offered for _, offered in registry.offers(cls.kind)):
                registry.register(cls)
        yield
    finally:
        registry._registered.clear()
        registry._registered.update(before)
