"""The protocol of an oracle, from which a meta-updater that certifies gets rows and labels."""

import math
from abc import ABC, abstractmethod
from typing import Any, ClassVar, Literal, Self

import attrs
import numpy as np
from numpy.typing import NDArray

from lltk.core.arrays import Array, read_only
from lltk.core.errors import LltkError
from lltk.core.records import Certificate
from lltk.core.trial_log import TrialLog

Purpose = Literal["train", "test"]
Indices = NDArray[np.intp]
Mask = NDArray[np.bool_]

_RARE_CLASS = (
    "A constant answer may pass too: one class is about as rare as epsilon, or rarer, so the "
    "predictor may miss all of it. An epsilon well below that class's share would help."
)


class OutOfLabels(LltkError):
    """An oracle cannot supply what was asked, since a budget or a table is used up."""


class Waiting(OutOfLabels):
    """A person must answer first. A later visit can go on from the same place."""


@attrs.frozen(eq=False)
class Rows:
    """Rows from an oracle, with features `X`. Index them to take some, and `+` joins them.

    A slice of them still counts as taken at random. Those picked by a mask or indices do not.
    """

    X: Array = attrs.field(converter=read_only)
    _ids: Indices
    _raw: Array  # as the task gave them
    _random: Mask = attrs.Factory(lambda rows: np.ones(len(rows), bool), takes_self=True)

    def __len__(self) -> int:
        return len(self.X)

    def __getitem__(self, which: slice | NDArray[Any]) -> Self:
        random = self._random[which] & isinstance(which, slice)
        return type(self)(self.X[which], self._ids[which], self._raw[which], random)

    def __add__(self, other: Self) -> Self:
        pairs = zip(attrs.astuple(self), attrs.astuple(other), strict=True)
        return type(self)(*map(np.concatenate, pairs))


class Oracle(ABC):
    """One visit's source of rows, which are free, and of labels, which are counted.

    `draw` and `label` may raise `OutOfLabels`. Left alone, it ends the visit uncertified. To wait
    for a person, catch it and return a memory from which the next visit can go on.
    """

    number: int
    """The task's place in the stream, from 1. A task that comes back keeps it."""
    waits: bool = False
    """Whether labels may have to wait for a person, so that few, large requests are best."""
    trials: TrialLog | None = None
    """The log of all tasks' tests, where δ may be recycled. It outlives a visit that fails."""
    scope: ClassVar[str]
    """The rows that its certificates are about."""

    @property
    @abstractmethod
    def labels(self) -> int:
        """The labels paid for on this task so far, in all its visits."""

    @property
    def available(self) -> int | None:
        """How many different rows `draw` can supply, or None if there is no limit."""
        return None

    @property
    def waiting(self) -> bool:
        """Whether a person has been asked for labels, so that this visit cannot go on."""
        return False

    @abstractmethod
    def limit(self, *, total: int | None = None, task: int | None = None) -> None:
        """Refuse labels beyond a `total` for all tasks, or beyond a number for this `task`."""

    @abstractmethod
    def attempt(self) -> int:
        """Begin a test on rows of its own, and return its number among this task's, from 1.

        The count survives failed visits, so no share of δ is spent twice. It may skip numbers.
        """

    def attempt_added(self) -> int:
        """`attempt`, for the very predictor and ε of the task's last certificate.

        If rows have only been added to its pool since, the test draws on those alone.
        """
        return self.attempt()

    def features(self) -> Array | None:
        """All of a table's rows that may be trained on, of shape (n, d). A sampler has None."""
        return None

    def resume(self, attempt: int) -> bool:
        """Have an interrupted attempt's rows drawn again from the first, if that is possible.

        Only the very predictor that the attempt began with may be tested on them.
        """
        return False

    def require(self, n: int) -> None:  # noqa: B027
        """Raise `OutOfLabels`, saying how many rows it takes, unless n more can be tested on."""

    @abstractmethod
    def draw(self, n: int, purpose: Purpose) -> Rows:
        """n fresh, independent rows, to "train" or to "test" on. They are free."""

    @abstractmethod
    def unlabelled(self, n: int) -> Rows:
        """Up to n rows not yet paid for, in random order, to train on. They can prove nothing."""

    @abstractmethod
    def label(self, rows: Rows) -> Array:
        """±1 for each row, or 0 where a person could not tell. A row is paid for once."""

    @abstractmethod
    def known(self) -> tuple[Array, Array, Mask]:
        """The task's paid rows (n, d) in order, their labels (n,), and which were random (n,)."""

    @abstractmethod
    def claim(self, epsilon: float) -> str:
        """What an error of at most ε on this oracle's draws means, as a sentence."""

    def certificate(self, route: str, epsilon: float) -> Certificate:
        """The certificate of a predictor whose error on this oracle's draws is at most ε.

        It carries a warning if, within a standard error, the same holds of a constant answer on
        the labelled rows: on the random ones, unless those are too few to show an error of ε.

        Parameters
        ----------
        route
            How the predictor was found, such as "vote" or "base".
        epsilon
            The error that was proved.
        """
        _, y, random = self.known()
        y = y[random] if epsilon * random.sum() >= 1 else y
        mistakes, allowed = min((y != 1).sum(), (y != -1).sum()), epsilon * len(y)
        warning = _RARE_CLASS if mistakes < allowed + math.sqrt(allowed * (1 - epsilon)) else None
        claim, scope = self.claim(epsilon), self.scope
        return Certificate(certified=True, route=route, claim=claim, scope=scope, warning=warning)
