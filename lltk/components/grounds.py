"""The protocol of a ground class."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, ClassVar

import attrs
import numpy as np

from lltk.components.base import Component
from lltk.core.arrays import Array

if TYPE_CHECKING:
    from lltk.components.context import Context


@attrs.frozen(eq=False)
class Fit:
    """A hypothesis, and whether no other in its class has a lower mean loss on the sample."""

    params: Any
    exact: bool


class GroundClass(Component, ABC):
    """A family H of hypotheses, each named by saveable `params`."""

    kind = "ground"
    linear: ClassVar[bool] = False
    """Whether params are a vector θ, and the scores are X·θ."""
    default_learner: ClassVar[str | None] = None
    """The learner for a user who chose this class and no learner."""

    @abstractmethod
    def fit(self, X: Array, y: Array, ctx: Context) -> Fit:
        """The member with the least mean `ctx.loss` on labelled rows, or a good one.

        Parameters
        ----------
        X, y
            The rows, of shape (rows, d), and their labels, of shape (rows,). Classes are ±1.
        """

    @abstractmethod
    def predict(self, params: Any, X: Array) -> Array:
        """The scores, of shape (rows,), of the member `params` on X. A sign is a class."""

    @abstractmethod
    def sample(self, d: int, rng: np.random.Generator) -> Any:
        """The params of a random member, for rows of d features."""

    def vc_dimension(self, d: int) -> int | None:
        """An upper bound on the VC dimension of the members' signs, if one is known."""
        return None

    def members(self, d: int) -> Sequence[Any] | None:
        """The params of every member, if the class is finite."""
        return None

    def norm_limit(self) -> float | None:
        """B: the radius of the ball that holds the params of a linear class, if there is one."""
        return None
