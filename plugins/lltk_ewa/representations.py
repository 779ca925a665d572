"""A finite set G of the user's own representations: functions, transformers and the like."""

from __future__ import annotations

import logging
from collections.abc import Iterable, Mapping
from copy import deepcopy
from typing import Any

import attrs
import numpy as np

from lltk import Array, Context, Identity, LltkError, Representation, state_type

log = logging.getLogger("lltk.ewa")

_ENOUGH_ROWS = 30  # a transformer that was fitted to this many is not fitted again


def by_name(sources: Mapping[str, Any] | Iterable[Any] | None) -> dict[str, Any] | None:
    """Each representation under a name of its own. Namesakes are told apart by their place."""
    if sources is None:
        return None
    if isinstance(sources, Mapping):
        named = {str(name): source for name, source in sources.items()}
    else:
        listed = list(sources) if isinstance(sources, Iterable) else []
        names = [getattr(g, "__name__", type(g).__name__).strip("<>") for g in listed]
        named = {
            name if names.count(name) == 1 else f"{name} {place}": source
            for place, (name, source) in enumerate(zip(names, listed, strict=True), start=1)
        }
    if not named or not all(map(_usable, named.values())):
        raise ValueError(
            "representations must be a list or dict of functions of the rows, transformers or "
            "lltk.Representation objects, with at least one."
        )
    return named


def _usable(source: object) -> bool:
    return not isinstance(source, type) and (callable(source) or hasattr(source, "transform"))


@attrs.frozen(eq=False)
class Applied(Representation):
    """A function or transformer of the rows. A table's constant column goes around it."""

    name: str
    source: Any
    intercept: bool

    def __call__(self, X: Array) -> tuple[Array, None]:
        features = getattr(self.source, "transform", self.source)(X[:, self.intercept :])
        Z = np.asarray(
            features.toarray() if hasattr(features, "toarray") else features, dtype=np.float64
        )
        if Z.ndim not in (1, 2) or len(Z) != len(X) or not Z.size:
            raise LltkError(
                f"The representation {self.name!r} must return features for each of "
                f"{len(X)} rows, and returned an array of shape {Z.shape}."
            )
        if not np.isfinite(Z).all():
            raise LltkError(
                f"The representation {self.name!r} returned a value that is not finite."
            )
        return np.column_stack([X[:, : self.intercept], Z]), None


@attrs.frozen(eq=False)
class FittedTransformer(Representation):
    """A transformer that came unfitted, as last fitted to the features of a visit with `rows`.

    A short visit gives a poor fit or none, so a longer one replaces it, for new tasks only.
    """

    unfitted: Applied
    current: Representation = attrs.field(factory=Identity)
    rows: int = 0

    def __call__(self, X: Array) -> tuple[Array, Array | float | None]:
        return self.current(X)

    def adapted(self, X: Array, ctx: Context) -> FittedTransformer:
        if len(X) <= self.rows or self.rows >= _ENOUGH_ROWS:
            return self
        name, copy = self.unfitted.name, deepcopy(self.unfitted.source)
        for part in (copy, *getattr(copy, "get_params", dict)().values()):
            if getattr(part, "random_state", 0) is None:
                part.random_state = int(ctx.rng.integers(2**31))
        try:
            copy.fit(X[:, ctx.intercept :])
        except ValueError as error:
            if len(X) >= _ENOUGH_ROWS:
                raise LltkError(f"The representation {name!r} cannot be fitted: {error}") from error
            log.warning(
                "%r cannot be fitted to %d rows, and waits for more: %s", name, len(X), error
            )
            return FittedTransformer(self.unfitted, self.current, len(X))
        return FittedTransformer(self.unfitted, attrs.evolve(self.unfitted, source=copy), len(X))


def _needs_fitting(member: Applied, X: Array) -> bool:
    try:
        member(X)
    except (AttributeError, ValueError) as error:
        if isinstance(error, LltkError) or not hasattr(member.source, "fit"):
            raise
        return True
    return False


@state_type("lltk_ewa.GivenSet")
@attrs.frozen(eq=False)
class GivenSet:
    """The user's representations. They are `tried` on the first task, to see which need fitting."""

    names: tuple[str, ...]
    members: tuple[Representation, ...]
    tried: bool = False

    @classmethod
    def of(cls, sources: Mapping[str, Any], ctx: Context) -> GivenSet:
        members = (
            source if isinstance(source, Representation) else Applied(name, source, ctx.intercept)
            for name, source in sources.items()
        )
        return cls(tuple(sources), tuple(members))

    def adapted(self, X: Array, ctx: Context) -> GivenSet:
        """The set to use on a visit with these rows."""
        rows, own = ctx.standard(X)[0], ctx.child(len(self.members))

        def ready(g: Representation) -> Representation:
            if not self.tried and isinstance(g, Applied) and _needs_fitting(g, rows):
                g = FittedTransformer(g)
            return g.adapted(rows, own) if isinstance(g, FittedTransformer) else g

        return GivenSet(self.names, tuple(map(ready, self.members)), tried=True)

    def starts(self, ctx: Context) -> list[Representation]:
        """What each of a new task's predictors starts from."""
        return [ctx.standard.then(member) for member in self.members]

    def updated(self, X: Array, y: Array, ctx: Context) -> GivenSet:
        """The set to keep after a visit with these rows and labels."""
        return self
