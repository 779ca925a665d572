"""What is claimed of a question's delivered answers, as limits on the errors in piles of rows.

The delivered answers are the labels that were paid for, and predictions elsewhere. A row that a
person could not tell keeps its prediction, and counts as an error.
"""

from __future__ import annotations

from typing import ClassVar, NamedTuple, TypeAlias

import attrs
import numpy as np
from numpy.typing import ArrayLike, NDArray

from lltk import Array, Certificate

Mask: TypeAlias = NDArray[np.bool_]
Indices: TypeAlias = NDArray[np.intp]

_ROUNDING = 1e-6  # keeps a sum of weights that is exactly at its limit below the ceiling
_SPLITS = 12  # the ways tried of sharing the errors between the yes and the no answers


class Inequality(NamedTuple):
    """The wrong yes answers, times `on_yes`, and the wrong no answers, times `on_no`, must sum to
    less than the `ceiling`.
    """

    on_yes: float
    on_no: float
    ceiling: float


@attrs.frozen
class ErrorClaim:
    """At most a share `epsilon` of the answers are wrong."""

    measure: ClassVar[str] = "error"
    epsilon: float

    @property
    def shortfall(self) -> float:
        """The most that the `measure` can be."""
        return self.epsilon

    def groups(self, yes: Mask) -> list[Mask]:
        """The rows whose errors are counted together, given which answers are `yes`."""
        return [np.ones(len(yes), bool)]

    def limits(self, rows: int, yes: ArrayLike, unconfirmed: ArrayLike) -> Array:
        """Limits on the errors, of shape (…, splits, groups). Any one split proves the claim."""
        return np.full((*np.shape(yes), 1, 1), _floor(self.epsilon * rows))

    def inequalities(self, answers: int, yes: int) -> list[Inequality]:
        """What proves the claim of so many answers, of which so many are yes."""
        return [Inequality(1, 1, float(_floor(self.epsilon * answers)) + 1)]

    def passes_constants(self, answers: Array) -> bool:
        """Whether a constant answer might pass, if these answers (n, questions) pass."""
        return bool(beating_constants(answers).ceiling <= _floor(self.epsilon * answers.size))

    def sentence(self, rows: int, yes: int, questions: int = 1) -> str:
        """The claim for so many rows, with so many yeses, pooled over so many questions."""
        wrong = int(_floor(self.epsilon * rows * questions))
        pooled = f", pooled over the {questions:,} questions" * (questions > 1)
        return f"At most {wrong:,} of these {rows * questions:,} answers are wrong{pooled}."

    def warning(self, rows: int, yes: int) -> str | None:
        """A caution, where the claim says little."""
        if min(yes, rows - yes) > self.epsilon * rows:
            return None
        return (
            "Giving every row the same answer would probably pass too, so the rarer answer may "
            "be missed. Certify recall and precision to rule that out."
        )


@attrs.frozen
class RetrievalClaim:
    """The yes answers have at least this `recall` and this `precision`. One may be None.

    Say that S answers are yes, and at most A of those are wrong. Then S − A are true yeses at
    least. So A ≤ (1 − p)S gives the precision p, and at most (S − A)(1 − r)/r wrong no answers
    give the recall r.
    """

    recall: float | None
    precision: float | None

    @property
    def measure(self) -> str:
        names = [name for name, value in attrs.asdict(self).items() if value]
        return f"shortfall from 1 in the {' or '.join(names)}"

    @property
    def shortfall(self) -> float:
        """The most that the `measure` can be."""
        return round(1 - min(self.recall or 1, self.precision or 1), 12)

    def groups(self, yes: Mask) -> list[Mask]:
        """The rows whose errors are counted together, given which answers are `yes`."""
        return [yes, ~yes]

    def limits(self, rows: int, yes: ArrayLike, unconfirmed: ArrayLike) -> Array:
        """Limits on the errors, of shape (…, splits, groups). Any one split proves the claim.

        `yes` counts the yes answers, and `unconfirmed` those with no label to confirm them, which
        A need not exceed.
        """
        said = np.asarray(yes)[..., None]
        most = np.minimum(
            np.asarray(unconfirmed)[..., None], _floor((1 - (self.precision or 0)) * said)
        )
        if self.recall is None:  # with no yes, only "there is none" is worth a certificate
            return np.stack([most, rows * (said > 0)], axis=-1)
        wrong = np.floor(most * np.linspace(0, 1, _SPLITS))
        return np.stack([wrong, _floor((said - wrong) * (1 - self.recall) / self.recall)], axis=-1)

    def inequalities(self, answers: int, yes: int) -> list[Inequality]:
        """What proves the claim of so many answers, of which S are yes.

        With FP wrong yeses and FN wrong noes, the precision is p if FP ≤ (1 − p)S, and the recall
        is r if (1 − r)FP + rFN ≤ (1 − r)S.
        """
        needed, recall = [], self.recall or (None if yes else 1.0)  # else no yes would be too easy
        if recall:
            needed.append(Inequality(1 - recall, recall, (1 - recall) * yes + _ROUNDING))
        if self.precision:
            needed.append(Inequality(1, 0, float(_floor((1 - self.precision) * yes)) + 1))
        return needed

    def passes_constants(self, answers: Array) -> bool:
        """Whether a constant answer might pass, if these answers (n, questions) pass."""
        return bool((np.mean(answers > 0, axis=0) > 0.5).any())

    def sentence(self, rows: int, yes: int, questions: int = 1) -> str:
        """The claim for so many rows, with so many yeses, pooled over so many questions."""
        if not yes:
            return f"None of these {rows:,} rows is a yes."
        parts = [
            f"{name} is at least {value:g}"
            for name, value in attrs.asdict(self).items()
            if value is not None
        ]
        pooled = f", pooled over the {questions:,} questions" * (questions > 1)
        return f"On these {rows:,} rows, {' and '.join(parts)}{pooled}."

    def warning(self, rows: int, yes: int) -> str | None:
        """A caution, where the claim says little."""
        if self.recall is None:
            return "Recall is not certified: the yes answers may be few of the true ones."
        if self.precision is None:
            return "Precision is not certified: many of the yes answers may be wrong."
        return None


Claim: TypeAlias = ErrorClaim | RetrievalClaim


def beating_constants(answers: Array) -> Inequality:
    """A limit on the errors of answers (n, questions) that any constant answer then exceeds.

    Say that M answers differ from their question's commonest. If fewer than M/2 answers are wrong,
    then more than M/2 labels differ from any constant answer to each question.
    """
    commonest = sum(np.unique(own, return_counts=True)[1].max() for own in answers.T)
    return Inequality(1, 1, max(-(-int(answers.size - commonest) // 2), 1))


def too_unclear(labels: Array) -> Certificate:
    """The end of a question whose claim the answers "cannot tell" have put out of reach."""
    reason = (
        f"{np.sum(labels == 0):,} of its {np.sum(~np.isnan(labels)):,} labels are 'cannot tell', "
        "and those count as errors. A clearer question or a weaker claim would help."
    )
    return Certificate(certified=False, reason=reason)


def delivered(yes: Mask, labels: Array) -> Mask:
    """The answers that are yes: by their label if it says yes or no, and otherwise as predicted."""
    return np.where(np.abs(labels) == 1, labels > 0, yes)


def _floor(count: ArrayLike) -> Array:
    """The whole number below, such that rounding errors do not make 0.29 of 100 rows 28."""
    whole: Array = np.floor(np.asarray(count) + 1e-9)
    return whole
