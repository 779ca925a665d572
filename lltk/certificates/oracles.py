"""The accounting that all oracles share, and the oracle of an `OracleTask`."""

from abc import abstractmethod
from typing import get_args

import attrs
import numpy as np

from lltk.certificates.ledger import Account, Ledger
from lltk.components.oracles import Mask, Oracle, OutOfLabels, Purpose, Rows
from lltk.core.arrays import Array, read_only
from lltk.core.errors import LltkError, cause
from lltk.core.tasks import OracleTask, as_rows
from lltk.features import Encoder

_KEY = 2**31 + 2  # keeps the oracles' random streams apart from the components'


@attrs.define(eq=False, slots=False)
class MeteredOracle(Oracle):
    """An oracle that enters its labels and attempts in the ledger, and keeps to the budgets."""

    _ledger: Ledger
    _account: Account
    _seed: int

    def __attrs_post_init__(self) -> None:
        self._account.visits += 1
        self._seed = self._ledger.salted(self._seed)
        self.number, self._budget = self._account.number, self._ledger.budget
        self.trials = self._ledger.trials
        self._task_budget: int | None = None
        self._testing = False  # whether an attempt is under way
        self._train_rng = self._stream(0, self._account.visits)

    @property
    def labels(self) -> int:
        return self._account.labels

    def limit(self, *, total: int | None = None, task: int | None = None) -> None:
        totals = [budget for budget in (self._budget, total) if budget is not None]
        self._budget, self._task_budget = min(totals, default=None), task

    def attempt(self) -> int:
        self._account.attempts += 1
        self._account.tested, self._testing = [], True
        return self._account.attempts

    def draw(self, n: int, purpose: Purpose) -> Rows:
        if purpose not in get_args(Purpose):
            raise LltkError(f"Rows are drawn to 'train' or to 'test' on, not {purpose!r}.")
        if purpose == "train":
            return self._draw(n, self._train_rng)
        if not self._testing:
            self.attempt()
        return self._draw_test(n)

    @abstractmethod
    def _draw(self, n: int, rng: np.random.Generator) -> Rows: ...

    @abstractmethod
    def _draw_test(self, n: int) -> Rows: ...

    def _stream(self, *key: int) -> np.random.Generator:
        seed = np.random.SeedSequence(self._seed, spawn_key=(_KEY, self.number, *key))
        return np.random.default_rng(seed)

    def _afford(self, count: int) -> None:
        """Raise unless the budgets allow this many more labels."""
        total = "budget", self._ledger.charged, self._budget
        for kind, spent, budget in total, ("budget for one task", self.labels, self._task_budget):
            if count and budget is not None and spent + count > budget:
                raise OutOfLabels(
                    f"Its next {count:,} labels would exceed the {kind}, {budget:,}. "
                    "A larger budget would help."
                )

    def _charge(self, count: int) -> None:
        self._account.labels += count
        self._ledger.charged += count


@attrs.define(eq=False, slots=False)
class SamplerOracle(MeteredOracle):
    """The oracle of an `OracleTask`. Each attempt draws from a random stream of its own."""

    scope = "new rows from each task's sampler"

    _task: OracleTask
    _encoder: Encoder
    _answers: Array = attrs.Factory(lambda: np.empty(0))  # by row id, NaN until paid for
    _count: int = 0  # of the rows drawn

    def attempt(self) -> int:
        self._test_rng = self._stream(1, attempt := super().attempt())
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
        return self._draw(n, self._test_rng)

    def _ask(self, raw: Array) -> Array:
        answer = self._task.label(raw.copy())
        try:
            labels = np.array(answer, dtype=np.float64)
        except (TypeError, ValueError) as error:
            raise LltkError(f"label(X) must return numbers ({cause(error)}).") from None
        if labels.shape != (len(raw),):
            raise LltkError(f"label(X) returned shape {labels.shape} for {len(raw)} rows.")
        if (invalid := labels[np.abs(labels) != 1]).size:
            raise LltkError(f"label(X) must return -1 or +1 for each row, not {invalid[0]:g}.")
        return labels


def sample(task: OracleTask, n: int, rng: np.random.Generator) -> Array:
    """n rows from a task's sampler, as it gave them."""
    raw = as_rows(task.sample(n, rng), "The result of sample(n, rng)")
    if len(raw) != n:
        raise LltkError(f"sample(n, rng) returned {len(raw)} rows for n = {n}.")
    return raw
