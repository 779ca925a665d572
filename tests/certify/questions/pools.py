"""Pools of rows with many questions, and a check of what is delivered for them."""

import numpy as np

import lltk
from lltk.certificates.identities import RowIndex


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
    engine = lltk.Engine(f"vote-sequential:ask=cells,epsilon=0.1,{options}".rstrip(","), **choices)
    for _ in engine.learn_questions([lltk.Task(name, X, y) for name, y in labels.items()]):
        pass
    return engine


def holds(yes, truth, epsilon=None, recall=None, precision=None):
    """Whether a claim is true of these answers. Both are booleans."""
    if epsilon:
        return np.sum(yes != truth) <= epsilon * len(truth) + 1e-9
    found = np.sum(yes & truth) + 1e-9
    return found >= (recall or 0) * truth.sum() and found >= (precision or 0) * yes.sum()


def at_the_boundary(seed, terms, rows=300, names="ab"):
    """Run until the first tests have ended, with the truth just on the wrong side of each.

    A first run, on a clean rule, shows which answers get frozen. One error more than a pile allows
    is then hidden among its rows, which nobody has labelled, so a second run freezes the same.
    Returns whether any such test passed, and whether any certificate is false.
    """
    rng, rule = np.random.default_rng(seed), np.arange(rows) < rows // 3
    X = rule[:, None] + 0.05 * rng.random((rows, 1))
    order = np.argsort(RowIndex(lltk.Task("", X, rule)).keys)  # that of the pool, and of its piles
    X, truth = X[order], dict(zip(names, np.tile(rule[order], (len(names), 1)), strict=True))
    options = ",".join(f"{key}={value}" for key, value in terms.items())

    def trials():
        engine = lltk.Engine(
            f"vote-sequential:{options},ask=cells,transfer=false", seed=seed, bounds=[]
        )
        tasks = [lltk.Task(name, X, 2.0 * y - 1) for name, y in truth.items()]
        for _ in engine.learn_questions(tasks):
            yield engine, {name: memory.trial for name, memory in engine.inspect()[1].items()}

    frozen = {}
    for _, now in trials():
        frozen = {name: trial for name, trial in now.items() if trial} | frozen
        if len(frozen) == len(names):
            break
    for name, trial in frozen.items():
        pile = trial.piles[-1]
        wrong = rng.choice(np.sort(pile.rows), pile.allowed + 1, replace=False)
        truth[name][pile.rows] = (trial.yes[pile.rows] > 0) ^ np.isin(pile.rows, wrong)
    for engine, now in trials():
        log = engine.attachment("labels", dict).trials
        first = [name for name in names if now[name] and now[name].number == frozen[name].number]
        certified = [task.name for task in engine.report().tasks if task.name in first]
        if len(log.passed) >= len(names) and len(certified) == len(first):
            break
    assert all(np.array_equal(now[name].yes, frozen[name].yes) for name in certified)
    false = [not holds(engine.predict(name, X) > 0, truth[name], **terms) for name in certified]
    return bool(certified), any(false)
