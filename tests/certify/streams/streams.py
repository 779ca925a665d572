"""Streams of tasks on standard Gaussian rows."""

import functools

import numpy as np

import lltk


def gaussian_task(name, concept, d):
    return lltk.OracleTask(name, lambda n, rng: rng.standard_normal((n, d)), concept)


def halfspace(normal):
    return lambda X: lltk.sign(X @ normal)


def stream(kind, epsilon, d, tasks, k, seed):
    """k orthonormal halfspaces, and then tasks of this kind."""
    rng = np.random.default_rng(seed)
    bases = np.linalg.qr(rng.standard_normal((d, k)))[0]

    def concept():
        if kind == "copies":
            noise = rng.standard_normal(d) * np.pi * epsilon / 10 / np.sqrt(d)
            return halfspace(bases[:, rng.integers(k)] + noise)
        if kind == "votes":
            weights = rng.choice([-1, 1], k) * rng.uniform(0.5, 1.5, k)
            return lambda X: lltk.sign(lltk.sign(X @ bases) @ weights)
        if kind == "subspace":
            return halfspace(bases @ rng.standard_normal(k))
        return halfspace(rng.standard_normal(d))

    concepts = [*map(halfspace, bases.T), *(concept() for _ in range(tasks - k))]
    return [gaussian_task(i, concept, d) for i, concept in enumerate(concepts)]


TRAPS = ("noisy", "unrelated", "shifted", "just above")


def trap(kind, epsilon, tasks, seed, d=4):
    """Tasks that tempt a false certificate, each with a function that gives a predictor's error.

    In the stream "just above", tasks take turns: one whose label noise is 1.02ε, so that every
    certificate for it is false, and one on which the first task's halfspace errs by 1.05ε.
    """
    rng = np.random.default_rng(seed)
    first, across = np.eye(d)[:2]
    for i in range(tasks):
        normal, noise, centre, scale = first, 0.0, 0.0, 1.0
        if kind == "noisy":
            noise = rng.uniform(0.2, 1.2) * epsilon
        elif kind == "unrelated":
            normal = rng.standard_normal(d)
        elif kind == "shifted" and i:  # the same concept, with the rows crowded on its boundary
            centre, scale = (
                2 * rng.standard_normal(d) * (1 - first),
                1 - rng.uniform(0.3, 1) * first,
            )
        elif kind == "just above" and i % 2:
            noise = 1.02 * epsilon
        elif kind == "just above" and i:
            normal = first + np.tan(1.05 * epsilon * np.pi) * across * rng.choice([-1, 1])
        yield _noisy_halfspace(i, normal, noise, centre, scale, rng.spawn(1)[0])


def _noisy_halfspace(name, normal, noise, centre, scale, rng):
    def sample(n, rng):
        return centre + scale * rng.standard_normal((n, len(normal)))

    def label(X):
        return lltk.sign(X @ normal) * np.where(rng.random(len(X)) < noise, -1, 1)

    def error(predict):
        X = sample(20_000, rng)
        return noise + (1 - 2 * noise) * np.mean(predict(X) != lltk.sign(X @ normal))

    return lltk.OracleTask(name, sample, label), error


def audit(kind, seed, *, epsilon=0.1, delta=0.05, tasks=5):
    """The true error of each task that a run on one of the `TRAPS` certifies."""
    meta = f"vote-sequential:epsilon={epsilon},delta={delta},horizon={tasks}"
    engine = lltk.Engine(meta, seed=seed, bounds=[])
    errors = {task.name: (task, error) for task, error in trap(kind, epsilon, tasks, seed)}
    report = engine.run(task for task, _ in errors.values())
    return [
        errors[task.name][1](functools.partial(engine.predict, task.name))
        for task in report.tasks
        if task.certified
    ]


def chance_of_passing(test, error):
    """The exact chance that a predictor with this error passes, by recursion on the draws."""
    running, passed = np.ones(1), 0.0  # the chance of going on, by the number of errors so far
    for draws in range(1, test.patience + 1):
        running = np.convolve(running, [1 - error, error])
        verdicts = test.verdicts(draws, np.arange(len(running)))
        passed += running[verdicts > 0].sum()
        running = np.trim_zeros(running * (verdicts == 0), "b")
        if not len(running):
            return passed
    raise AssertionError("The test outlasted its patience.")
