"""A plain empirical-Bayes hierarchical model, as a yardstick. It shares no code with lltk.

It gets advantages that no stream has: scaling from the whole table, and every past task's sums
at each refit. Within a task it runs a Kalman filter, or matches moments by quadrature for classes.
It can also keep all rows of classes, and match their moments again at each refit.
"""

import numpy as np
from scipy.special import expit

NODES, MASSES = np.polynomial.hermite_e.hermegauss(32)
MASSES = MASSES / MASSES.sum()


def hierarchical(tasks, classes, rereads=False):
    """Each task's predictions, for tasks given as pairs of standardised rows and labels."""
    labels = np.concatenate([y for _, y in tasks])
    centre, unit = (0.0, 1.0) if classes else (np.nanmean(labels), np.nanstd(labels))
    d = tasks[0][0].shape[1] + 1
    start = np.diag([0.3] + [0.3 / d] * (d - 1))
    mean, doubt, between, noise = np.zeros(d), np.eye(d), start, 1.0 if classes else 0.5
    sums, due, read = [], 1, []
    for X, y in tasks:
        Z = np.column_stack([np.ones(len(X)), X])
        predictions, own = _filter(Z, (y - centre) / unit, mean, between + doubt, noise, classes)
        yield predictions * unit + centre
        sums.append(own)
        read.append((Z[~np.isnan(y)], y[~np.isnan(y)]))
        if len(sums) >= due:
            due = len(sums) + (1 if len(sums) < 20 else len(sums) // 10)
            stacked = [np.array(part) for part in zip(*sums, strict=True)]
            rows = _Rows(read) if rereads else None
            for step in range(45 if rows else 15):
                if rows and not step % 3:
                    stacked = rows.sums(mean, between, sweeps=1 if step else 5)
                mean, doubt, between, fitted = _em_step(*stacked, start, between, noise)
                noise = 1.0 if classes else fitted


class _Rows:
    """All rows so far, padded, each with a Gaussian site for expectation propagation."""

    def __init__(self, tasks):
        shape = len(tasks), max(len(y) for _, y in tasks)
        self.Z, self.signs = np.zeros((*shape, tasks[0][0].shape[1])), np.zeros(shape)
        for t, (Z, y) in enumerate(tasks):
            self.Z[t, : len(y)], self.signs[t, : len(y)] = Z, 2 * y - 1
        self.precisions, self.pulls = np.zeros(shape), np.zeros(shape)

    def sums(self, mean, between, sweeps):
        """The tasks' sums, after damped sweeps under this prior."""
        Z, prior = self.Z, np.linalg.inv(between)
        for _ in range(sweeps):
            A, b = self._sums()
            K = np.linalg.inv(prior + A)
            variances = np.maximum(((Z @ K) * Z).sum(axis=2), 1e-12)
            scores = (Z @ K @ (b + prior @ mean)[:, :, None])[:, :, 0]
            cavity = 1 / np.maximum(1 / variances - self.precisions, 1e-6)
            centre, sd = cavity * (scores / variances - self.pulls), np.sqrt(cavity)
            margins = self.signs[:, :, None] * (centre[:, :, None] + sd[:, :, None] * NODES)
            weights = MASSES * expit(margins)
            weights /= weights.sum(axis=2, keepdims=True)
            shift = weights @ NODES
            kept = np.clip(weights @ NODES**2 - shift**2, 1e-3, 1)
            precisions = (1 / kept - 1) / cavity
            pulls = precisions * centre + shift / sd / kept
            self.precisions += 0.6 * (precisions * abs(self.signs) - self.precisions)
            self.pulls += 0.6 * (pulls * abs(self.signs) - self.pulls)
        return *self._sums(), np.zeros(len(Z)), np.zeros(len(Z))

    def _sums(self):
        weighted = self.Z.swapaxes(1, 2) * self.precisions[:, None]
        return weighted @ self.Z, (self.pulls[:, :, None] * self.Z).sum(axis=1)


def _filter(Z, y, mean, covariance, noise, classes):
    predictions, precisions, targets = np.empty(len(y)), np.zeros(len(y)), np.zeros(len(y))
    for i, (z, label) in enumerate(zip(Z, y, strict=True)):
        gain = covariance @ z
        score, variance = z @ mean, z @ gain
        chances = expit(score + np.sqrt(variance) * NODES) if classes else None
        predictions[i] = MASSES @ chances if classes else score
        if np.isnan(label):
            continue
        precision, target = 1.0, label
        if classes:
            weights = MASSES * (chances if label else 1 - chances)
            shift = weights @ NODES / weights.sum()
            kept = min(weights @ (NODES - shift) ** 2 / weights.sum(), 1 - 1e-9)
            precision = (1 / kept - 1) / variance
            target = score + np.sqrt(variance) * shift / (1 - kept)
        precisions[i], targets[i] = precision, target
        step = gain / (variance + noise / precision)
        mean, covariance = mean + step * (target - score), covariance - np.outer(step, gain)
    weighted = Z.T * precisions
    sums = weighted @ Z, weighted @ targets, precisions @ targets**2, precisions.sum()
    return predictions, sums


def _em_step(A, b, squares, counts, start, between, noise):
    tasks, d = b.shape
    K = np.linalg.inv(np.linalg.inv(between) + A / noise)
    H = K @ A / noise
    doubt = np.linalg.inv(np.eye(d) + (A - A @ H).sum(axis=0) / noise)
    mean = doubt @ (b - np.einsum("tji,tj->ti", H, b)).sum(axis=0) / noise
    e = np.einsum("tij,tj->ti", K, b) / noise - H @ mean
    between = (start + e.T @ e + (K + H @ doubt @ H.swapaxes(1, 2)).sum(axis=0)) / (tasks + 1)
    between = (tasks * between + d * np.diag(between.diagonal())) / (tasks + d)
    w, rest = mean + e, np.eye(d) - H
    second = K + rest @ doubt @ rest.swapaxes(1, 2) + w[:, :, None] * w[:, None, :]
    residual = squares.sum() - 2 * (w * b).sum() + (A * second).sum()
    return mean, doubt, between, (residual + 0.5) / (counts.sum() + 1)
