"""Scale all the coordinates of a vector alike, so that its distances keep their proportions."""

from collections.abc import Sequence
from itertools import groupby

import attrs
import numpy as np

from lltk.core.schemas import Column
from lltk.encoding.scaling import Anchor, Moments


def vector_blocks(columns: Sequence[Column]) -> tuple[slice, ...]:
    """Where each vector's coordinates stand among these columns."""
    blocks, start = [], 0
    for vector, members in groupby(column.vector for column in columns):
        stop = start + len(list(members))
        if vector:
            blocks.append(slice(start, stop))
        start = stop
    return tuple(blocks)


def pooled_anchor(anchor: Anchor, blocks: Sequence[slice]) -> Anchor:
    """The anchor with one factor and one range for each block in which a coordinate has varied."""
    unsettled = [block for block in blocks if np.ptp(anchor.factor[block]) > 0]
    if not unsettled:
        return anchor
    factor, low, high = anchor.factor.copy(), anchor.low.copy(), anchor.high.copy()
    for block in unsettled:
        own = factor[block]
        factor[block] = (np.sum(own[own > 0] ** -2.0) / len(own)) ** -0.5
        low[block], high[block] = low[block].min(), high[block].max()
    return attrs.evolve(anchor, factor=factor, low=low, high=high)


def pooled_moments(moments: Moments, blocks: Sequence[slice]) -> Moments:
    """The moments with each block's mean variance for all its coordinates."""
    if not blocks:
        return moments
    squares = moments.squares.copy()
    for block in blocks:  # the moments have the constant in front
        squares[1:][block] = squares[1:][block].mean()
    return attrs.evolve(moments, squares=squares)
