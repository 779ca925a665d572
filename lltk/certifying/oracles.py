"""Oracles: rows are free, labels are counted."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from typing import Any, ClassVar, Literal, get_args

import attrs
import numpy as np
from numpy.typing import NDArray

from lltk.certifying.ledger import Account, Ledger
from lltk.core.arrays import Array, read_only
from lltk.core.errors import LltkError, cause
from lltk.core.records import Certificate
from lltk.core.tasks import OracleTask, as_rows
from lltk.encoding import Encoder

Purpose = Literal["train", "test"]
Indices = NDArray[np.intp]
Mask = NDArray[np.bool_]

_KEY = 2**31 + 2  # keeps the oracles' random streams apart from the components'
_RARE_CLASS = (
    "A constant answer may pass too: one class is about as rare as epsilon, or rarer, so the "
    "predictor may miss all of it. An epsilon well below that class's share would help."
)


class OutOfLabels(LltkError):
    """An oracle cannot go on: a budget or a table is used up, or a person must answer first."""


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

    def __getitem__(self, which: slice | NDArray[Any]) -> Rows:
        random = self._random[which] & isinstance(which, slice)
        return Rows(self.X[which], self._ids[which], self._raw[which], random)

    def __add__(self, other: Rows) -> Rows:
        pairs = zip(attrs.astuple(self), attrs.astuple(other), strict=True)
        return Rows(*map(np.concatenate, pairs))


class Oracle(ABC):
    """One visit's source of rows and labels.

    `draw` and `label` may raise `OutOfLabels`. Left alone, it ends the visit uncertified. A
    meta-updater that catches it, and remembers its place, can also wait for a person.
    """

    waits: bool = False
    """Whether labels may have to wait for a person, so that few, large requests are best."""
    scope: ClassVar[str] = "the rows that the oracle draws"
    """The rows that its certificates are about."""

    def __init__(self, ledger: Ledger, account: Account, seed: int) -> None:
        self._ledger, self._account, self._seed = ledger, account, seed
        self._budget = ledger.budget
        self._task_budget: int | None = None
        self._attempt: int | None = None
        account.visits += 1
        self._training = self._stream(0, account.visits)

    @property
    def number(self) -> int:
        """The task's place in the stream, from 1. A task that comes back keeps it."""
        return self._account.number

    @property
    def labels(self) -> int:
        """The labels paid for on this task so far, in all its visits."""
        return self._account.labels

    @property
    def available(self) -> int | None:
        """How many different rows `draw` can supply, or None if there is no limit."""
        return None

    @property
    def waiting(self) -> bool:
        """Whether a person has been asked for labels, so that this visit cannot go on."""
        return bool(self._account.asked)

    def limit(self, *, total: int | None = None, task: int | None = None) -> None:
        """Refuse labels beyond a `total` for all tasks, or beyond a number for this `task`."""
        totals = [budget for budget in (self._budget, total) if budget is not None]
        self._budget, self._task_budget = min(totals, default=None), task

    def attempt(self) -> int:
        """Begin a test on rows of its own, and return its number among this task's, from 1.

        The count survives failed visits, so no share of δ is ever spent twice.
        """
        self._account.attempts += 1
        self._account.tested = []
        self._attempt = self._account.attempts
        return self._attempt

    def resume(self, attempt: int) -> bool:
        """Have an interrupted attempt's rows drawn again from the first, if that is possible.

        Only the very predictor that the attempt began with may be tested on them.
        """
        return False

    def require(self, n: int) -> None:  # noqa: B027
        """Raise `OutOfLabels`, saying how many rows it takes, unless n more can be tested on."""

    def draw(self, n: int, purpose: Purpose) -> Rows:
        """n fresh, independent rows, to "train" or to "test" on. They are free."""
        if purpose not in get_args(Purpose):
            raise LltkError(f"Rows are drawn to 'train' or to 'test' on, not {purpose!r}.")
        if purpose == "train":
            return self._draw(n, self._training)
        if self._attempt is None:
            self.attempt()
        return self._draw_test(n)

    @abstractmethod
    def unlabelled(self, n: int) -> Rows:
        """Up to n rows not yet paid for, in random order, to train on. They can prove nothing."""

    @abstractmethod
    def label(self, rows: Rows) -> Array:
        """±1 for each row, or 0 where a person could not tell. A row is paid for once."""

    @abstractmethod
    def known(self) -> tuple[Array, Array, Mask]:
        """All the rows paid for on this task, in order; their labels; and which were random."""

    @abstractmethod
    def claim(self, epsilon: float) -> str:
        """What an error of at most ε on this oracle's draws means, as a sentence."""

    def certificate(self, route: str, epsilon: float) -> Certificate:
        """The certificate of a predictor whose error on this oracle's draws is at most ε.

        It carries a warning if, within a standard error, the same holds of a constant answer on
        the rows that were labelled at random.
        """
        y = self._random_labels()
        mistakes = min(np.count_nonzero(y != 1), np.count_nonzero(y != -1))
        rare = len(y) and mistakes <= epsilon * len(y) + math.sqrt(epsilon * (1 - epsilon) * len(y))
        return Certificate(
            certified=True,
            route=route,
            claim=self.claim(epsilon),
            scope=self.scope,
            warning=_RARE_CLASS if rare else None,
        )

    def _random_labels(self) -> Array:
        return np.concatenate([[], *(y[random] for _, y, random in self._account.bought)])

    @abstractmethod
    def _draw(self, n: int, rng: np.random.Generator) -> Rows: ...

    @abstractmethod
    def _draw_test(self, n: int) -> Rows: ...

    def _stream(self, *key: int) -> np.random.Generator:
        seed = np.random.SeedSequence(self._seed, spawn_key=(_KEY, self.number, *key))
        return np.random.default_rng(seed)

    def _afford(self, count: int) -> None:
        """Raise unless the budgets allow this many more labels."""
        for kind, spent, budget in (
            ("budget", self._ledger.charged, self._budget),
            ("budget for one task", self.labels, self._task_budget),
        ):
            if count and budget is not None and spent + count > budget:
                raise OutOfLabels(
                    f"Its next {count:,} labels would exceed the {kind}, {budget:,}. "
                    "A larger budget would help."
                )

    def _charge(self, count: int) -> None:
        self._account.labels += count
        self._ledger.charged += count


class Sampler(Oracle):
    """The oracle of an `OracleTask`."""

    scope = "new rows from each task's sampler"

    def __init__(
        self, task: OracleTask, encoder: Encoder, ledger: Ledger, account: Account, seed: int
    ) -> None:
        super().__init__(ledger, account, seed)
        self._task, self._encoder = task, encoder
        self._testing = self._training
        self._answers = np.empty(0)  # by row id, NaN until paid for
        self._count = 0

    def attempt(self) -> int:
        attempt = super().attempt()
        self._testing = self._stream(1, attempt)
        return attempt

    def unlabelled(self, n: int) -> Rows:
        return self.draw(n, "train")

    def label(self, rows: Rows) -> Array:
        ids, first = np.unique(rows._ids, return_index=True)
        new = np.sort(first[np.isnan(self._answers[ids])])
        if len(new):
            self._afford(len(new))
            raw = rows._raw[new]
            labels = self._answers[rows._ids[new]] = self._ask(raw)
            self._account.bought.append((raw, labels, rows._random[new]))
            self._charge(len(new))
        return self._answers[rows._ids]

    def known(self) -> tuple[Array, Array, Mask]:
        nothing = np.empty((0, self._encoder.width)), np.empty(0), np.empty(0, bool)
        X, y, random = map(np.concatenate, zip(nothing, *self._account.bought, strict=True))
        return self._encoder.rows(read_only(X)), read_only(y), random

    def claim(self, epsilon: float) -> str:
        return f"The error on new rows from the task's sampler is at most {epsilon:g}."

    def _draw(self, n: int, rng: np.random.Generator) -> Rows:
        raw = sample(self._task, n, rng)
        ids = np.arange(self._count, self._count + n)
        self._count += n
        if self._count > len(self._answers):
            self._answers = np.concatenate([self._answers, np.full(self._count, np.nan)])
        return Rows(self._encoder.rows(raw), ids, raw)

    def _draw_test(self, n: int) -> Rows:
        return self._draw(n, self._testing)

    def _ask(self, raw: Array) -> Array:
        answer = self._task.label(raw.copy())
        try:
            labels = np.array(answer, dtype=np.float64)
        except (TypeError, ValueError) as error:
            raise LltkError(f"label(X) must return numbers ({cause(error)}).") from None
        if labels.shape != (len(raw),):
            raise LltkError(f"label(X) returned shape {labels.shape} for {len(raw)} rows.")
        if (strays := labels[np.abs(labels) != 1]).size:
            raise LltkError(f"label(X) must return -1 or +1 for each row, not {strays[0]:g}.")
        return labels


def sample(task: OracleTask, n: int, rng: np.random.Generator) -> Array:
    """n rows from a task's sampler, as it gave them."""
    raw = as_rows(task.sample(n, rng), "The result of sample(n, rng)")
    if len(raw) != n:
        raise LltkError(f"sample(n, rng) returned {len(raw)} rows for n = {n}.")
    return raw
