"""What is claimed of a question's delivered answers, as limits on the errors in piles of rows.

The delivered answers are the labels that were paid for, and predictions elsewhere. A row that a
person could not tell keeps its prediction, and counts as an error.
"""

from __future__ import annotations

from typing import ClassVar, TypeAlias

import attrs
import numpy as np
from numpy.typing import ArrayLike, NDArray

from lltk import Array

Mask: TypeAlias = NDArray[np.bool_]
Indices: TypeAlias = NDArray[np.intp]

_SPLITS = 12  # the ways tried of sharing the errors between the yes and the no answers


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

    def sentence(self, rows: int, yes: int) -> str:
        """The claim, for so many rows, of which so many are answered yes."""
        wrong = int(_floor(self.epsilon * rows))
        return f"At most {wrong:,} of these {rows:,} answers are wrong."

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

    def sentence(self, rows: int, yes: int) -> str:
        """The claim, for so many rows, of which so many are answered yes."""
        if not yes:
            return f"None of these {rows:,} rows is a yes."
        parts = [
            f"{name} is at least {value:g}"
            for name, value in attrs.asdict(self).items()
            if value is not None
        ]
        return f"On these {rows:,} rows, {' and '.join(parts)}."

    def warning(self, rows: int, yes: int) -> str | None:
        """A caution, where the claim says little."""
        if self.recall is None:
            return "Recall is not certified: the yes answers may be few of the true ones."
        if self.precision is None:
            return "Precision is not certified: many of the yes answers may be wrong."
        return None


Claim: TypeAlias = ErrorClaim | RetrievalClaim


def delivered(yes: Mask, labels: Array) -> Mask:
    """The answers that are yes: by their label if it says yes or no, and otherwise as predicted."""
    return np.where(np.abs(labels) == 1, labels > 0, yes)


def _floor(count: ArrayLike) -> Array:
    """The whole number below, such that rounding errors do not make 0.29 of 100 rows 28."""
    whole: Array = np.floor(np.asarray(count) + 1e-9)
    return whole
