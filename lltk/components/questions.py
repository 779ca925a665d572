"""What a meta-updater sees of many questions about one pool of rows, and what it returns."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any, ClassVar, Protocol, runtime_checkable

import attrs
import numpy as np
from numpy.typing import NDArray

from lltk.components.context import Context
from lltk.core.arrays import Array
from lltk.core.records import Certificate
from lltk.core.trial_log import TrialLog

_ORDER_KEY = 2**31 + 7  # keeps the tests' random streams apart from all others


@attrs.frozen(eq=False)
class QuestionPool:
    """Yes-or-no questions about the same rows. The engine updates it between rounds.

    Attributes
    ----------
    X
        The rows, of shape (n, d), in an order that does not depend on the table's.
    labels
        For each question, the n labels so far: ±1, 0 where a person could not tell, or NaN.
    hints
        Where the rows are texts, how like each question's wording each of them is.
    trials
        The log in which every test must be entered.
    waiting
        The questions that wait for a person's answers. They take no turn.
    stopped
        Those that get no more labels: they have ended, or the budget has.
    """

    X: Array
    labels: Mapping[str, Array]
    hints: Mapping[str, Array]
    trials: TrialLog
    waiting: set[str] = attrs.field(factory=set)
    stopped: set[str] = attrs.field(factory=set)
    _seed: int = 0

    def order(self, trial: int) -> NDArray[np.intp]:
        """A random order of the rows, for the test of this number and those begun with it."""
        seed = np.random.SeedSequence(self._seed, spawn_key=(_ORDER_KEY, trial))
        return np.random.default_rng(seed).permutation(len(self.X))


@attrs.frozen(eq=False)
class Turn:
    """What one round did for one question.

    Attributes
    ----------
    memory
        What to go on from in a later run.
    rows
        The indices of the rows to label before the next round.
    forecast
        About how many more labels the question needs, these included.
    warning
        A sentence for the person, if the question is going badly.
    certificate
        How the question ended, if it has.
    answers
        With a certificate, the n answers that it is about: True for yes. A label overrules them.
    facts
        Small, saveable values that go on record for bounds and reports.
    """

    memory: Any
    rows: NDArray[np.intp] = attrs.field(factory=lambda: np.empty(0, np.intp))
    forecast: int = 0
    warning: str | None = None
    certificate: Certificate | None = None
    answers: NDArray[np.bool_] | None = None
    facts: Mapping[str, Any] = attrs.field(factory=dict)


@runtime_checkable
class QuestionCertifier(Protocol):
    """What a meta-updater that certifies adds, in order to take questions side by side."""

    question_learner: ClassVar[str]
    """The learner for a user who chose none."""

    def certify_questions(
        self, memories: Mapping[str, Any], pool: QuestionPool, ctx: Context
    ) -> Iterator[Mapping[str, Turn]]:
        """Yield rounds without end, each with a turn for every question that can take one.

        `memories` has each question's from its last turn, or None. It and `pool` are filled in
        before the first round is asked for.
        """
