"""Regression trees in flat arrays, which are quick to run and safe to save."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

import attrs
import numpy as np
from numpy.typing import NDArray

from lltk.core.arrays import Array, read_only
from lltk.core.kernels import kernel
from lltk.core.parallel import spans, spread
from lltk.core.representations import Representation
from lltk.core.state_types import state_type


@state_type("lltk.Forest")
@attrs.frozen(eq=False)
class Forest(Representation):
    """Rows, with the sum of some regression trees as a last column.

    Each tree starts at one of the `roots`. A node's `links` are its column and its two children,
    and its value is its threshold; a leaf has the column −1, and its value is its score.
    """

    roots: NDArray[np.int32]
    links: NDArray[np.int32]
    values: Array

    @classmethod
    def sum_of(cls, forests: Sequence[Forest], factor: float = 1.0) -> Forest:
        """All the trees of some forests, with their scores multiplied by a `factor`."""
        roots, links, values = [np.empty(0, np.int32)], [np.empty((0, 3), np.int32)], [np.empty(0)]
        first = 0
        for forest in forests:
            roots.append(forest.roots + first)
            links.append(forest.links + np.array([0, first, first], np.int32))
            values.append(np.where(forest.links[:, 0] < 0, factor, 1.0) * forest.values)
            first += len(forest.values)
        return cls(np.concatenate(roots), np.concatenate(links), np.concatenate(values))

    def scores(self, X: Array) -> Array:
        """The sum of the trees' scores for each row."""
        X, descend = read_only(X), partial(_descend, self.roots, self.links, self.values)
        parts = spans(len(X), len(X) * len(self.values))
        return np.concatenate(spread(descend, [X[rows] for rows in parts]))

    def __call__(self, X: Array) -> tuple[Array, None]:
        return np.column_stack([X, self.scores(X)]), None


@kernel
def _descend(roots: NDArray[np.int32], links: NDArray[np.int32], values: Array, X: Array) -> Array:
    scores = np.zeros(len(X))
    for first in range(0, len(X), 256):  # so many rows stay in the cache while all trees pass
        for root in roots:
            for i in range(first, min(first + 256, len(X))):
                node = root
                while links[node, 0] >= 0:
                    node = links[node, 1 + (X[i, links[node, 0]] > values[node])]
                scores[i] += values[node]
    return scores
