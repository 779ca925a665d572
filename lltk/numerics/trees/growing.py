"""Grow one tree on histograms of gradients, leaf by leaf, as LightGBM does (Ke et al. 2017)."""

from __future__ import annotations

import attrs
import numpy as np
from numpy.typing import NDArray

from lltk.core.arrays import Array, Indices, Mask
from lltk.core.kernels import kernel
from lltk.numerics.trees.forests import Forest

_BINS, _LEAF_ROWS, _PENALTY = 127, 12, 5.0
_MAX_STEP = 4.0  # Newton's step overshoots where a count is many times its mean
_GRADIENT, _CURVATURE = range(2)
_START, _STOP, _COLUMN, _BIN, _SLOT = range(5)  # a node's rows, its best split, and its histogram


@attrs.frozen(eq=False)
class Binned:
    """Rows whose values are replaced by bins, numbered through all the columns that vary.

    Attributes
    ----------
    columns, firsts, usual
        Those columns, where each one's bins begin, and its fullest bin.
    edges
        The greatest value that each bin takes.
    bins
        Indexed (column, row).
    starts, unusual
        Each row's bins, without the usual ones. So an indicator costs nothing where it is 0.
    """

    columns: Indices
    firsts: Indices
    usual: Indices
    edges: Array
    bins: NDArray[np.uint16]
    starts: Indices
    unusual: NDArray[np.uint16]

    @classmethod
    def of(cls, X: Array) -> Binned:
        columns = np.flatnonzero(np.ptp(X, axis=0) > 0)
        edges = [_edges(X[:, j]) for j in columns]
        firsts = np.cumsum([0, *map(len, edges)])
        bins = np.empty((len(columns), len(X)), np.uint16)
        for k, j in enumerate(columns):
            bins[k] = firsts[k] + np.searchsorted(edges[k], X[:, j])
        usual = np.array([np.bincount(own).argmax() for own in bins], np.intp)
        unusual = usual != bins.T
        starts = np.append(0, np.cumsum(unusual.sum(axis=1)))
        return cls(
            columns, firsts, usual, np.concatenate([[], *edges]), bins, starts, bins.T[unusual]
        )

    def tree(
        self, slopes: Array, fitted: Mask, allowed: Mask, rate: float, scores: Array, leaves: int
    ) -> Forest:
        """A Newton step's tree, whose values are added to the `scores` of all rows in place.

        Parameters
        ----------
        slopes
            Each row's negative gradient and curvature, of shape (rows, 2).
        fitted, allowed
            The rows that it may learn from, and the columns that it may split.
        leaves
            The most that it may have.
        """
        rows = self.bins, self.starts, self.unusual, slopes, fitted
        links, values, cuts = _grow(*rows, self.firsts, self.usual, allowed, rate, scores, leaves)
        splits = links[:, 0] >= 0
        links[splits, 0], values[splits] = self.columns[links[splits, 0]], self.edges[cuts[splits]]
        return Forest(np.zeros(1, np.int32), links, values)


def _edges(values: Array) -> Array:
    """Thresholds halfway between values, with about as many rows in each bin."""
    distinct, counts = np.unique(values, return_counts=True)
    cuts = np.arange(len(distinct) - 1)
    if len(distinct) > _BINS:
        cuts = np.flatnonzero(np.diff(np.cumsum(np.append(0, counts[:-1])) * _BINS // len(values)))
    return np.append((distinct[cuts] + distinct[cuts + 1]) / 2, np.inf)


@kernel
def _count(
    starts: Indices, unusual: NDArray[np.uint16], slopes: Array, rows: Indices, histogram: Array
) -> None:
    """Sum the slopes of some rows in each unusual bin, and in the last place over all of them."""
    gradient = curvature = 0.0
    for i in rows:
        g, h = slopes[i, _GRADIENT], slopes[i, _CURVATURE]
        gradient, curvature = gradient + g, curvature + h
        for entry in range(np.uint64(starts[i]), np.uint64(starts[i + 1])):
            histogram[unusual[entry], _GRADIENT] += g
            histogram[unusual[entry], _CURVATURE] += h
    histogram[-1, _GRADIENT], histogram[-1, _CURVATURE] = gradient, curvature


@kernel
def _best_split(
    histogram: Array, firsts: Indices, usual: Indices, allowed: Mask, least: float, node: Indices
) -> float:
    """Note the best split in the `node`, and return its gain. Each side needs `least` curvature."""
    G, H = histogram[-1, _GRADIENT], histogram[-1, _CURVATURE]
    best = whole = G * G / (H + _PENALTY)
    for k in range(len(usual)):
        # Each side of the usual bin is summed from its far end, so that bin is never needed.
        for side in range(2 * allowed[k]):
            g = h = 0.0
            for step in range(firsts[k + 1] - 1 - usual[k] if side else usual[k] - firsts[k]):
                b = firsts[k + 1] - 1 - step if side else firsts[k] + step
                g, h = g + histogram[b, _GRADIENT], h + histogram[b, _CURVATURE]
                own, rest = h + _PENALTY, H - h + _PENALTY
                fit = g * g * rest + (G - g) * (G - g) * own
                if fit > best * own * rest and least <= h <= H - least:
                    best, node[_COLUMN], node[_BIN] = fit / (own * rest), k, b - side
    return float(best - whole)


@kernel
def _grow(
    bins: NDArray[np.uint16],
    starts: Indices,
    unusual: NDArray[np.uint16],
    slopes: Array,
    fitted: Mask,
    firsts: Indices,
    usual: Indices,
    allowed: Mask,
    rate: float,
    scores: Array,
    leaves: int,
) -> tuple[NDArray[np.int32], Array, Indices]:
    nodes, gains = np.zeros((2 * leaves - 1, 5), np.intp), np.zeros(2 * leaves - 1)
    links, histograms = np.zeros((len(gains), 3), np.int32), np.zeros((leaves, firsts[-1] + 1, 2))
    rows, spare, count = np.empty(len(fitted), np.intp), np.empty(len(fitted), np.intp), 0
    for i in range(len(fitted)):
        rows[count] = i
        count += fitted[i]
    _count(starts, unusual, slopes, rows[:count], histograms[0])
    least, size = _LEAF_ROWS * histograms[0, -1, _CURVATURE] / max(count, 1), 1
    nodes[0, _STOP], links[0, 0] = count, -1
    gains[0] = _best_split(histograms[0], firsts, usual, allowed, least, nodes[0])
    for slot in range(1, leaves):
        parent = 0
        for node in range(size):
            parent = node if gains[node] > gains[parent] else parent
        if gains[parent] <= 0:
            break
        start, stop, k, cut, kept = nodes[parent]
        middle, moved = start, 0
        for place in range(start, stop):
            rows[middle] = spare[moved] = i = rows[place]
            middle, moved = middle + (bins[k, i] <= cut), moved + (bins[k, i] > cut)
        for place in range(moved):
            rows[middle + place] = spare[place]

        # Only the smaller child is counted. The other's histogram is what is left of the parent's.
        left = middle - start < moved
        _count(
            starts,
            unusual,
            slopes,
            rows[start:middle] if left else rows[middle:stop],
            histograms[slot],
        )
        for b in range(histograms.shape[1]):
            histograms[kept, b, _GRADIENT] -= histograms[slot, b, _GRADIENT]
            histograms[kept, b, _CURVATURE] -= histograms[slot, b, _CURVATURE]
        for side in range(2):
            child = nodes[size]
            child[_START], child[_STOP] = (middle, stop) if side else (start, middle)
            child[_SLOT] = kept if side == left else slot
            gains[size] = _best_split(
                histograms[child[_SLOT]], firsts, usual, allowed, least, child
            )
            links[size, 0], links[parent, 1 + side], size = -1, size, size + 1
        links[parent, 0], gains[parent] = k, 0.0

    values = np.zeros(size)
    for node in range(size):
        if links[node, 0] < 0:
            total = histograms[nodes[node, _SLOT], -1]
            step = total[_GRADIENT] / (total[_CURVATURE] + _PENALTY)
            values[node] = rate * min(max(step, -_MAX_STEP), _MAX_STEP)
            for place in range(nodes[node, _START], nodes[node, _STOP]):
                scores[rows[place]] += values[node]
    for i in range(len(fitted)):
        if not fitted[i]:
            node = 0
            while links[node, 0] >= 0:
                node = links[node, 1 + (bins[links[node, 0], i] > nodes[node, _BIN])]
            scores[i] += values[node]
    return links[:size], values, nodes[:size, _BIN]
