"""Tables unlike clean Gaussian ones, whose true errors are known.

In each source a share of the rows is `hard`: their labels are coin tosses, and no predictor's error
is below half that share. The kinds differ in what the hard rows look like, and in how tasks meet.
"""

import attrs
import numpy as np
import polars as pl

import lltk

KINDS = ("repeated", "missing", "discrete", "shared", "nested", "growing", "changed")
SETTINGS = ("pool", "population", "oracle")


@attrs.frozen
class Source:
    """Equally likely points, and each one's chance of the label +1.

    The second feature is noise, drawn afresh for each row from so many `levels`.
    """

    X: np.ndarray
    chance: np.ndarray
    levels: int

    @classmethod
    def of(cls, kind, hard, rng, points=20_000):
        X, is_hard = rng.uniform(-1, 1, (points, 3)), np.arange(points) < hard * points
        X[:, 0] += np.sign(X[:, 0]) / 2
        X[:, 2] = is_hard
        if kind == "discrete":
            X[:, 0] = np.sign(X[:, 0])
        chance = np.where(is_hard, 0.5, X[:, 0] > 0)
        if kind == "repeated":
            X[is_hard] = 0.0
        if kind == "missing":
            X[is_hard] = np.nan
        return cls(X, chance, 200_000 if kind == "discrete" else 2**50)

    def draw(self, rows, rng):
        points = rng.integers(len(self.X), size=rows)
        X = self.X[points]
        plain = np.abs(X[:, 0]) > 0
        X[plain, 1] = rng.integers(self.levels, size=plain.sum()) * 2 / self.levels - 1
        return X, np.where(rng.random(rows) < self.chance[points], 1.0, -1.0)

    def oracle(self, name, rng):
        """The same source, with the hard rows' missing cells as zeros."""

        def label(X):
            hard = (X[:, 2] == 1) | (X[:, 0] == 0)
            return np.where(hard, rng.choice([-1, 1], len(X)), np.sign(X[:, 0]))

        return lltk.OracleTask(name, lambda n, rng: np.nan_to_num(self.draw(n, rng)[0]), label)

    def error(self, predictions):
        return float(np.where(predictions > 0, 1 - self.chance, self.chance).mean())


def audit(kind, setting, seed, *, meta, hard, rows):
    """The true error of the task "last", on the rows that its claim names, or None if uncertified.

    In "shared", an earlier task has the same rows, and in "nested" just the hard ones. In "growing"
    the task comes back with more rows each time. In "changed" it was first certified on easy rows.
    """
    rng = np.random.default_rng(seed)
    source = Source.of(kind, hard, rng)
    X, y = source.draw(rows, rng)
    is_hard, easy = X[:, 2] == 1, np.sign(X[:, 0])
    earlier = {
        "shared": [("first", X, easy)],
        "nested": [("first", X[is_hard], easy[is_hard])],
        "growing": [("last", X[:n], y[:n]) for n in (rows // 8, rows // 4, rows // 2)],
        "changed": [("last", X[~is_hard], y[~is_hard])],
    }.get(kind, [])
    if setting == "oracle":
        before = source if kind == "growing" else Source.of(kind, 0, rng)
        tasks = [before.oracle(name, rng) for name, _, _ in earlier] + [source.oracle("last", rng)]
    else:
        if kind == "changed" and setting == "population":  # a new source must show in its labels
            earlier = [("last", X, easy)]
        tasks = [lltk.Task(name, pl.DataFrame(X), y) for name, X, y in [*earlier, ("last", X, y)]]
    mode = "population" if setting == "population" else "pool"
    engine = lltk.Engine(meta, mode=mode, seed=seed, bounds=[])
    for task in tasks:
        try:
            certified = engine.learn(task).certified
        except lltk.UnmetNeed:  # too few rows for vote
            certified = False
    if not certified:
        return None
    if setting == "pool":
        return float(np.mean(engine.predict("last", pl.DataFrame(X)) != y))
    fresh = np.nan_to_num(source.X) if setting == "oracle" else pl.DataFrame(source.X)
    return source.error(engine.predict("last", fresh))
