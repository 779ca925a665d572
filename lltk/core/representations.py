"""Representations: all that a within-task learner sees of a row."""

from abc import ABC, abstractmethod

import attrs

from lltk.core.arrays import Array
from lltk.core.state_types import state_type


class Representation(ABC):
    """A map g from rows to features, with an optional offset that is added to the score.

    A meta-updater steers its learner by choosing one. To let a state file hold a subclass,
    declare it with `state_type`.

    Examples
    --------
    >>> import numpy as np
    >>> class Squares(Representation):
    ...     def __call__(self, X):
    ...         return X**2, None
    >>> Standardised(centre=1.0, factor=2.0, offset=5.0).then(Squares())(np.array([[1.0, 3.0]]))
    (array([[ 0., 16.]]), 5.0)
    """

    __slots__ = ()

    @abstractmethod
    def __call__(self, X: Array) -> tuple[Array, Array | float | None]:
        """The features of each row, and their offset: one per row, one for all, or None."""

    def then(self, other: "Representation") -> "Representation":
        """`other` applied to this representation's features. The offsets add up."""
        return Chain(self, other)


@state_type("lltk.Identity")
@attrs.frozen
class Identity(Representation):
    """The rows as they are."""

    def __call__(self, X: Array) -> tuple[Array, None]:
        return X, None

    def then(self, other: Representation) -> Representation:
        return other


@state_type("lltk.Standardised")
@attrs.frozen(eq=False)
class Standardised(Representation):
    """Features (x − centre) × factor, and one offset for all rows."""

    centre: Array
    factor: Array
    offset: float | None = None

    def __call__(self, X: Array) -> tuple[Array, float | None]:
        features = X - self.centre
        features *= self.factor
        return features, self.offset


@state_type("lltk.Chain")
@attrs.frozen(eq=False)
class Chain(Representation):
    """One representation after another."""

    first: Representation
    second: Representation

    def __call__(self, X: Array) -> tuple[Array, Array | float | None]:
        inner, offset = self.first(X)
        features, more = self.second(inner)
        if offset is None or more is None:
            return features, more if offset is None else offset
        return features, offset + more
