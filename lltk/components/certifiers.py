"""The protocol of a meta-updater that certifies, and what it sees of a pool of rows."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, ClassVar, Protocol, runtime_checkable

import attrs
import numpy as np

from lltk.components.oracles import Indices, Oracle
from lltk.core.arrays import Array
from lltk.core.records import Certificate
from lltk.core.trial_log import TrialLog

if TYPE_CHECKING:
    from lltk.components.context import Context
    from lltk.components.metas import Step

_ORDER_KEY = 2**31 + 7  # keeps the tests' random streams apart from all others


@runtime_checkable
class Certifier(Protocol):
    """A meta-updater that buys labels until it can prove a predictor good.

    It needs only `certify`. It may also define these:

    `resources(state, facts)`
        Counts of what `certify` can draw on, such as base hypotheses. A run visits an uncertified
        task once more if any count has grown since it failed.
    `for_tasks(count)`
        Itself, with any default that depends on knowing how many tasks the first table has.
    """

    def certify(self, state: Any, memory: Any, oracle: Oracle, ctx: Context) -> Step:
        """Ask the oracle for labels until the task is certified, or say why it is not."""


@runtime_checkable
class PoolCertifier(Certifier, Protocol):
    """A certifier that can also take many questions about the same rows side by side."""

    question_learner: ClassVar[str]
    """The learner for a user who chose none."""

    def rounds(
        self, memories: Mapping[str, Any], pool: QuestionPool, ctx: Context
    ) -> Iterator[Mapping[str, Turn]]:
        """Yield rounds without end, each with a turn for every question that can take one.

        `memories` has each question's from its last turn, or None. It and `pool` are filled in
        before the first round is asked for.
        """

    def classifier(self, X: Array, yes: Array, ctx: Context) -> Callable[[Array], Array]:
        """A saveable function from new rows (m, d) to their probabilities of a yes (m, k).

        It generalises the pool's rows `X`, of shape (n, d), and their answers `yes`, 0 or 1, of
        shape (n, k). A column is a question, or an option of a choice.
        """


@attrs.define(eq=False)
class QuestionPool:
    """Questions about the same n rows. The engine updates it between rounds.

    A label or an answer is ±1 for yes and no. In a choice it is an option's number, from 1.

    Attributes
    ----------
    X
        The rows, of shape (n, d), in an order that does not depend on the table's.
    labels
        For each question, the n labels so far: 0 where a person could not tell, and NaN for none.
    trials
        The log in which every test must be entered.
    options
        If the one question is a choice, what there is to choose from.
    hints, mentions, guesses
        For some questions or options, n numbers that may tell a yes: how like its wording each text
        is; whether the text has one of its words; and a fallible first answer, from −1 to 1.
    covered
        For each question, the answers that are certified already, and 0 on the rows that are left.
    volunteered
        For each question, how many of its labels no turn asked for.
    waiting, stopped
        The questions that wait for a person's answers, and those that have ended.
    affordable
        How many more labels the budget allows.
    """

    X: Array
    labels: dict[str, Array]
    trials: TrialLog
    options: tuple[str, ...] = ()
    hints: Mapping[str, Array] = attrs.field(factory=dict)
    mentions: Mapping[str, Array] = attrs.field(factory=dict)
    guesses: Mapping[str, Array] = attrs.field(factory=dict)
    covered: dict[str, Array] = attrs.field(factory=dict)
    volunteered: dict[str, int] = attrs.field(factory=dict)
    waiting: set[str] = attrs.field(factory=set)
    stopped: set[str] = attrs.field(factory=set)
    affordable: float = math.inf
    seed: int = 0

    def order(self, trial: int) -> Indices:
        """A random order of the rows, for the test of this number and those begun with it."""
        seed = np.random.SeedSequence(self.seed, spawn_key=(_ORDER_KEY, trial))
        return np.random.default_rng(seed).permutation(len(self.X))


def _no_rows() -> Indices:
    return np.empty(0, np.intp)


@attrs.frozen(eq=False)
class Turn:
    """What one round did for one question.

    Attributes
    ----------
    memory
        What to go on from in a later run.
    rows, spare
        The rows to label before the next round, and those that are worth labelling while it runs.
        A question that has ended may still ask for labels, and the rest of its turn is ignored.
    answers
        The best n answers so far. A label overrules them.
    forecast
        About how many more labels the question needs, these included, if that can be told yet.
    goal
        The claim that it is trying to prove, as a sentence.
    warning
        A sentence for the person, if the question is going badly.
    certificate
        How the question ended, if it has. It is about the `answers` where none were `covered`.
    pooled
        Whether its claim is one that all of this round's certificates share.
    checked
        With a certificate, the rows that its test drew at random.
    facts
        Small, saveable values that go on record for bounds and reports.
    """

    memory: Any
    rows: Indices = attrs.field(factory=_no_rows)
    spare: Indices = attrs.field(factory=_no_rows)
    answers: Array | None = None
    forecast: int | None = None
    goal: str = ""
    warning: str | None = None
    certificate: Certificate | None = None
    pooled: bool = False
    checked: Indices = attrs.field(factory=_no_rows)
    facts: Mapping[str, Any] = attrs.field(factory=dict)


def certifies(meta: object) -> bool:
    """Whether a meta-updater is a `Certifier`."""
    return isinstance(meta, Certifier)


def resources(meta: Any, state: Any, facts: Mapping[str, Any]) -> Mapping[str, int]:
    """A certifier's `resources`, if it counts any."""
    counts: Mapping[str, int] = meta.resources(state, facts) if hasattr(meta, "resources") else {}
    return counts
