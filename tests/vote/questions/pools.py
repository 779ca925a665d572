"""Pools of rows with many questions, and a check of what is delivered for them."""

import numpy as np

import lltk


def topics(rows=600, count=6, seed=0, d=8):
    """Clusters, with a question for each and one for each pair of neighbours. Labels are ±1."""
    rng = np.random.default_rng(seed)
    topic = rng.integers(count, size=rows)
    X = 1.5 * rng.standard_normal((count, d))[topic] + rng.standard_normal((rows, d))
    truth = {f"topic {i}": topic == i for i in range(count)}
    truth |= {f"topic {i} or {i + 1}": topic // 2 == i // 2 for i in range(0, count, 2)}
    return X.round(4), {name: np.where(yes, 1.0, -1.0) for name, yes in truth.items()}


def certify(X, labels, options="", **choices):
    """An engine that has run on these questions as far as their labels allow."""
    engine = lltk.Engine(f"vote-sequential:{options}".rstrip(":"), **choices)
    for _ in engine.learn_questions([lltk.Task(name, X, y) for name, y in labels.items()]):
        pass
    return engine


def holds(yes, truth, epsilon=None, recall=None, precision=None):
    """Whether a claim is true of these answers. Both are booleans."""
    if epsilon:
        return np.sum(yes != truth) <= epsilon * len(truth) + 1e-9
    found = np.sum(yes & truth) + 1e-9
    return found >= (recall or 0) * truth.sum() and found >= (precision or 0) * yes.sum()


def near_the_limit(rows, count, rng, epsilon=None, recall=None, precision=None):
    """One feature, and the true answers to `count` questions, on which its rule just fails a claim.

    The exceptions look like any other row, so no model can find them.
    """
    rule = np.arange(rows) < rows // 3
    false_yes = int((1 - precision) * rule.sum() + 1e-9) + (not recall) if precision else 0
    missed = int((rule.sum() - false_yes) * (1 - recall) / recall + 1e-9) + 1 if recall else 0
    groups = [(rule, false_yes), (~rule, missed)]
    if epsilon:
        groups = [(rule | True, int(epsilon * rows + 1e-9) + 1)]

    def truth():
        flips = [rng.choice(np.flatnonzero(group), size, replace=False) for group, size in groups]
        return rule ^ np.isin(np.arange(rows), np.concatenate(flips))

    answers = [truth() for _ in range(count)]
    assert not holds(rule, answers[0], epsilon, recall, precision)
    return rule[:, None] + 0.05 * rng.random((rows, 1)), *answers
