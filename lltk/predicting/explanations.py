"""What was learned, in the table's own column names and units."""

from collections.abc import Mapping

import attrs
import numpy as np

from lltk.components import Knowledge
from lltk.core.arrays import Array
from lltk.encoding import Encoder
from lltk.encoding.targets import RealTarget


@attrs.frozen(kw_only=True)
class Explanation:
    """Linear effects by column name, in target units (or log-odds) per unit of the column.

    Attributes
    ----------
    shared, spread
        The effect in a typical task, and its standard deviation between tasks.
    own
        The effect in one task, if one was named.
    weights
        Each candidate's share in the predictions.

    Any of them may be empty.
    """

    shared: Mapping[str, float]
    spread: Mapping[str, float]
    own: Mapping[str, float]
    weights: Mapping[str, float]


def explain(knowledge: Knowledge, encoder: Encoder) -> Explanation:
    """Undo the encoder's scaling in a meta-updater's coefficients."""
    names = encoder.columns()
    to_raw, shift = np.eye(len(names)), np.zeros(len(names))
    if anchor := encoder.anchor:
        to_raw[1:, 1:] = np.diag(anchor.factor)
        to_raw[0, 1:] = -np.nan_to_num(anchor.centre) * anchor.factor
        if isinstance(encoder.target, RealTarget):
            shift[0] = encoder.target.origin or 0.0

    def named(values: Array) -> dict[str, float]:
        return {name: value for name, value in zip(names, values.tolist(), strict=True) if name}

    def effects(coefficients: Array | None) -> dict[str, float]:
        return {} if coefficients is None else named(to_raw @ coefficients + shift)

    spread = {}
    if knowledge.covariance is not None:
        variances = ((to_raw @ knowledge.covariance) * to_raw).sum(axis=1)
        spread = named(np.sqrt(np.maximum(variances, 0.0)))
    return Explanation(
        shared=effects(knowledge.shared),
        spread=spread,
        own=effects(knowledge.own),
        weights=dict(knowledge.weights),
    )
