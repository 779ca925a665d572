"""The features that all questions share, made from the pool's rows without any label."""

import warnings
from typing import Any

import numpy as np
import scipy

from lltk import Array

_ROW_COMPONENTS, _GRAPH_COMPONENTS = 96, 64  # the principal components kept of each part
_GRAPH_SHARE = 0.4  # of the features' variance
_MOST_CLUSTERS = 400
_ROWS_PER_CLUSTER = 10
_CLUSTERING_ROWS, _CLUSTERING_STEPS = 20_000, 5
_NEAR_CLUSTERS, _FADING = 5, 2.0  # a row's tie to the cluster so far down its list is e⁻² as strong
_LEAK = 0.05  # the smaller, the further a label spreads along the graph
_LEAST_SHARE = 0.002  # of the variance, for which a component of the rows is kept in any case


def shared_features(X: Array, rng: np.random.Generator) -> Array:
    """The rows, beside their places in the pool's neighbourhood graph. Rows have length about 1.

    The graph joins rows through the centres of clusters (Liu, He and Chang 2010), so that time and
    memory are linear in the rows. Rows that the graph joins closely tend to get one answer.
    """
    single: Any = _unit(X - X.mean(axis=0)).astype(np.float32)  # twice as fast, and exact enough
    rows = _unit(_leading(single, _ROW_COMPONENTS, _LEAST_SHARE))
    clusters = min(_MOST_CLUSTERS, len(X) // _ROWS_PER_CLUSTER)
    if clusters <= _NEAR_CLUSTERS or not rows.any():
        return rows.astype(float)
    distances = _distances(rows, _centres(rows, clusters, rng))
    distances -= distances.min(axis=1, keepdims=True)
    reach = np.partition(distances, _NEAR_CLUSTERS, axis=1)[:, [_NEAR_CLUSTERS]]
    ties = scipy.special.softmax(-_FADING * distances / (reach + 1e-9), axis=1)
    ties /= np.sqrt(ties.sum(axis=0) + 1e-9)
    values, vectors = np.linalg.eigh(ties.T @ ties)  # the last is the constant
    places = ties @ (vectors / np.sqrt(1 + _LEAK - np.minimum(values, 1)))[:, :-1]
    places /= np.linalg.norm(places, axis=1, keepdims=True) + 1e-9
    places = _unit(_leading(places - places.mean(axis=0), _GRAPH_COMPONENTS))
    return np.hstack([rows * (1 - _GRAPH_SHARE) ** 0.5, places * _GRAPH_SHARE**0.5], dtype=float)


def _unit(X: Array) -> Array:
    scaled: Array = X / (float(np.vdot(X, X) / len(X)) ** 0.5 or 1.0)
    return scaled


def _leading(X: Array, count: int, least_share: float = 1.0) -> Array:
    """Centred rows as they are if they have few columns, or else their principal components."""
    if X.shape[1] <= count:
        return X
    values, vectors = np.linalg.eigh(X.T @ X)
    count = max(count, int((values > least_share * values.sum()).sum()))
    components: Array = X @ vectors[:, -count:]
    return components


def _centres(rows: Array, count: int, rng: np.random.Generator) -> Array:
    """A few steps of k-means, on a sample of the rows."""
    rows = rows[rng.permutation(len(rows))[:_CLUSTERING_ROWS]]
    with warnings.catch_warnings(action="ignore"):  # of an empty cluster, which keeps its centre
        kmeans = scipy.cluster.vq.kmeans2
        centres: Array = kmeans(rows, rows[:count], _CLUSTERING_STEPS, minit="matrix")[0]
    return centres


def _distances(rows: Array, centres: Array) -> Array:
    """Squared distances, less each row's squared length."""
    distances: Array = rows @ (-2 * centres.T) + np.square(centres).sum(axis=1)
    return distances
