"""Apply the fences to a batch: which labels are learned, what cells become, and the notices."""

from __future__ import annotations

import attrs
import numpy as np

from lltk.core.arrays import Array, Mask
from lltk.core.batches import RawVisits
from lltk.core.notices import Kind, Notice
from lltk.features.fence import CODE, ENOUGH, FAR, Fence, Ruling, is_nines

_NAMED = 5  # values that one notice lists
_UNUSUAL = 0.25  # a label so many ranges outside its own vouches for a far cell
_MOST_WIDENING = 10.0
_OUTCOMES: dict[Kind, str] = {
    "far label": "Such rows are predicted and scored, but not learned.",
    "far cell": "Such values are clipped.",
    "code": "Such values are taken as missing.",
}


@attrs.frozen(eq=False)
class Screening:
    """What the fences made of n rows.

    Attributes
    ----------
    numbers
        The numeric columns, with far cells clipped and codes missing.
    far
        Which of those cells are far, or None if none is.
    unlearned, unscored
        The rows whose label is not to be learned, and those whose label only stands for "missing".
    widening
        The factor on each row's range, for lying outside all earlier rows.
    cells, labels
        The fences after these rows.
    """

    numbers: Array
    far: Mask | None
    unlearned: Mask
    unscored: Mask
    widening: Array
    cells: Fence | None
    labels: Fence | None
    notices: tuple[Notice, ...] = ()

    @property
    def unusual(self) -> bool:
        """Whether any value lay well outside the earlier ones."""
        return bool(self.notices) or bool((self.widening > 1).any())

    @classmethod
    def none(cls, numbers: Array) -> Screening:
        """Every value as it is."""
        no = np.zeros(len(numbers), bool)
        return cls(numbers, None, no, no, np.ones(len(numbers)), None, None)


def screen_rows(fence: Fence, numbers: Array, raw: RawVisits, names: list[str]) -> Screening:
    """Judge the cells of rows that are only predicted."""
    if fence.holds(numbers):
        return Screening.none(numbers)
    return _of_cells(fence.judge(numbers), numbers, raw, names)


def screen(
    cells: Fence, labels: Fence | None, numbers: Array, raw: RawVisits, names: list[str], new: Mask
) -> Screening:
    """Judge and learn a batch's labels, and then its cells. `new` marks the visits to new tasks.

    With no fence of `labels`, they are classes. Those cannot vouch for a cell, and cannot be far
    from any prediction, so their rows are learned even where a cell is clipped.
    """
    groups = raw.bounds if raw.times is None else raw.periods
    if labels is None:
        return _of_cells(cells.cells(numbers, groups, np.zeros(len(numbers))), numbers, raw, names)
    together = np.arange(len(raw.y) + 1) if raw.times is None else groups
    ruling = labels.labels(raw.y, together, list(raw.names), raw.owners, new)
    wild = ruling.verdicts[:, 0] > 0
    evidence = np.where(wild, 1.0, ENOUGH * (ruling.excess > _UNUSUAL))
    found = _of_cells(cells.cells(numbers, groups, evidence), numbers, raw, names)
    unlearned = wild if found.far is None else wild | (found.far.any(axis=1) & raw.labelled)
    codes, notices = np.zeros(len(wild), bool), list(found.notices)
    if wild.any():
        codes[wild] = [value < 0 and is_nines.python(value) for value in raw.y[wild].tolist()]
        title = raw.schema.target.name if raw.schema else "y"
        notices += _notices("code", codes, raw.y, title, raw)
        notices += _notices("far label", wild & ~codes, raw.y, title, raw)
    return attrs.evolve(
        found, unlearned=unlearned, unscored=codes, labels=ruling.fence, notices=tuple(notices)
    )


def _of_cells(ruling: Ruling, numbers: Array, raw: RawVisits, names: list[str]) -> Screening:
    widening = np.minimum(np.maximum(ruling.excess, 1.0), _MOST_WIDENING)
    plain = attrs.evolve(Screening.none(numbers), widening=widening, cells=ruling.fence)
    if not ruling.verdicts.any():
        return plain
    far, codes = ruling.verdicts == FAR, ruling.verdicts == CODE
    widening[codes.any(axis=1) & ~far.any(axis=1)] = 1.0
    notices = []
    for j in np.flatnonzero(ruling.verdicts.any(axis=0)).tolist():
        notices += _notices("far cell", far[:, j], numbers[:, j], names[j], raw)
        notices += _notices("code", codes[:, j], numbers[:, j], names[j], raw)
    numbers = np.where(far, ruling.limits, np.where(codes, np.nan, numbers))
    return attrs.evolve(
        plain, numbers=numbers, far=far if far.any() else None, notices=tuple(notices)
    )


def _notices(kind: Kind, found: Mask, values: Array, column: str, raw: RawVisits) -> list[Notice]:
    """One notice about the values that were `found`, if there are any."""
    if not len(places := np.flatnonzero(found)):
        return []
    first, tasks = places[:_NAMED], np.unique(raw.owners[places])
    rows = first - raw.starts[raw.owners[first]] + 1 if raw.rows is None else raw.rows[first]
    listed = [
        f"{values[i]:.15g} in " + ("its row" if raw.rows is None else "row") + f" {row}"
        for i, row in zip(first.tolist(), rows.tolist(), strict=True)
    ]
    others = f" and {len(tasks) - 1:,} more" if len(tasks) > 1 else ""
    message = (
        f"in task {raw.names[tasks[0]]!r}{others}, {len(places):,} value(s) of {column!r} lie far "
        f"outside that column's usual range: {', '.join(listed + ['…'] * (len(places) > _NAMED))}. "
        + _OUTCOMES[kind]
    )
    details = {"rows": tuple(rows.tolist()), "values": tuple(values[first].tolist())}
    return [
        Notice(
            kind=kind,
            message=message,
            task=raw.names[tasks[0]],
            column=column,
            count=len(places),
            **details,
        )
    ]
