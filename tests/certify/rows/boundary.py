"""Whole runs of the search by rows, with the truth just on the wrong side of the claim."""

import numpy as np

import lltk
from lltk.certificates.identities import RowIndex
from tests.certify.questions.pools import holds

ROWS, QUESTIONS = 500, 3
EACH = {"recall": 0.8, "precision": 0.8}
# The options, the inequality that is made to fail, and how its errors are placed.
CLAIMS = {
    "pooled recall": ({}, 0, "spread"),
    "pooled recall, whole rows wrong": ({}, 0, "heaped"),
    "pooled precision": ({}, 1, "spread"),
    "pooled error": ({"epsilon": 0.1, "pooled": True}, 0, "heaped"),
    "each error": ({"epsilon": 0.1}, 0, "spread"),
    "each recall": (EACH, 0, "spread"),
    "each precision": (EACH, 1, "spread"),
    "choice": ({"epsilon": 0.1}, 0, "spread"),
    "added rows": ({}, 0, "spread"),
}


def false_certificate(seed, name):
    """Whether a first test certifies answers that only just break the claim.

    A run on a clean rule shows which answers get frozen. The fewest errors that break one of the
    claim's inequalities are then hidden in rows that nobody has read, and the run goes on.
    """
    terms, which, placing = CLAIMS[name]
    rng, options = np.random.default_rng(seed), list("abc") if name == "choice" else []
    topic = rng.integers(QUESTIONS, size=ROWS)
    X = np.eye(QUESTIONS)[topic] + 0.05 * rng.random((ROWS, QUESTIONS))
    order = np.argsort(RowIndex(lltk.Task("", X, topic)).keys)  # that of the pool and of its piles
    X, topic = X[order], topic[order]
    truth = 1.0 * topic[:, None] if options else 2 * np.eye(QUESTIONS)[topic] - 1
    names = "q" if options else "abc"
    spec = ",".join(f"{key}={value}" for key, value in {"delta": 0.05, **terms}.items())
    engine = lltk.Engine(f"vote-sequential:{spec}", seed=seed, bounds=[])

    def rounds(rows, labels):
        tasks = [lltk.Task(q, X[rows], y) for q, y in zip(names, labels[rows].T, strict=True)]
        return engine.learn_questions(tasks, options=options)

    def ledger():
        return engine.attachment("labels", dict)

    old = np.arange(ROWS) % 2 == 0 if name == "added rows" else np.zeros(ROWS, bool)
    if old.any():
        list(rounds(old, truth))
    given = np.full(truth.shape, np.nan)  # the labels come from a person, once they are asked for
    keys = RowIndex(lltk.Task("", X, topic)).keys

    def answer():
        for j, account in enumerate(ledger().accounts.values()):
            asked = np.isin(keys, np.array(account.asked, np.uint64))
            given[asked, j] = truth[asked, j]
        list(rounds(slice(None), given))
        return {q: memory.trial for q, memory in engine.inspect()[1].items()}

    while not all((frozen := answer()).values()):
        pass
    for trial in {id(trial): trial for trial in frozen.values()}.values():
        columns = [j for j, q in enumerate(names) if frozen[q] is trial]
        truth[:, columns] = _spoilt(trial, which, placing, bool(options), rng)
    while any(trial is frozen[q] for q, trial in answer().items()):
        pass
    return _is_false(engine, frozen, truth + bool(options), ~old, terms)


def _spoilt(trial, which, placing, choice, rng):
    """The truth, with errors that just reach a pile's ceiling. Where they go ignores its order."""
    pile, truth = trial.piles[which], trial.yes.astype(float)
    rows, columns = np.nonzero(pile.weights == pile.weights.max())
    order = (
        rng.permutation(len(rows)) if placing == "spread" else np.argsort(rng.random(ROWS)[rows])
    )
    wrong = order[: int(np.ceil(pile.ceiling / pile.weights.max() - 1e-9))]
    cells = rows[wrong], columns[wrong]
    truth[cells] = truth[cells] % QUESTIONS + 1 if choice else -truth[cells]
    return truth - choice


def _is_false(engine, frozen, truth, scope, terms):
    """Whether any of these trials has passed. Its answers, as frozen, do break the claim."""
    passed = engine.attachment("labels", dict).trials.passed
    for trial in frozen.values():
        own = truth[:, [other is trial for other in frozen.values()]][scope]
        if "epsilon" in terms:
            assert np.sum(own != trial.yes) > terms["epsilon"] * own.size
        else:
            assert not holds(trial.yes[scope] > 0, own > 0, **EACH)
    return any(passed[trial.number] for trial in frozen.values())
