"""Every built-in meta-updater with every built-in learner, and the table in docs/mixing.md.

`python -m tests.test_mixing` rewrites that table.
"""

import re
from functools import cache
from itertools import product
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from sklearn.tree import DecisionTreeClassifier

import lltk
from lltk.registry.lookup import offers
from lltk.state.engine_state import EngineState

ROOT = Path(__file__).parents[1]
PAGE = ROOT / "docs" / "mixing.md"
GENERATED = re.compile(r"(?<=<!-- matrix -->\n).*(?=<!-- end of matrix -->)", re.DOTALL)
TARGETS = ("numeric", "binary")
QUICK = {"ewa-ll-dictionary": "ewa-ll-dictionary:proposals=3"}  # each one replays every task


def built_in(kind):
    packages = {path.name for path in (ROOT / "plugins").iterdir()}
    classes = [c for _, c in offers(kind) if not issubclass(c, lltk.Forecaster)]
    return sorted(c.name for c in classes if c.__module__.partition(".")[0] in packages)


METAS, LEARNERS = built_in("meta"), built_in("learner")


def sample(n, rng):
    """Rows whose first column decides the target, by a margin that any learner can find."""
    return np.column_stack([rng.choice([-1, 1], n) * rng.uniform(0.5, 1.5, n), rng.normal(size=n)])


def label(X):
    return np.sign(X[:, 0])


@cache
def stream(target):
    """A table of three tasks."""
    rng = np.random.default_rng(0)
    x, noise = sample(72, rng).T
    y = x > 0 if target == "binary" else x + rng.normal(size=len(x)) / 10
    columns = {"task": np.repeat(["a", "b", "c"], 24), "x": x, "noise": noise}
    return lltk.read_tasks(pl.DataFrame(columns | {"y": y}), task="task", target="y")


@cache
def refusal(meta, learner, target):
    """The need that the pair names before its first task, or None if it names none."""
    task = stream(target)[0]
    try:
        EngineState.begin(
            lltk.Engine(meta, learner=learner)._settings, task.X.shape[1], task.schema
        )
    except lltk.UnmetNeed as need:
        return str(need)
    return None


def assert_learns(meta, learner, target):
    """It beats a constant guess or, if it certifies, it does so truly for an oracle's tasks."""
    scale = (
        meta == "vote" and not lltk.build("learner", learner).proper
    )  # a table's constant column
    engine = lltk.Engine(QUICK.get(meta, meta), learner=learner, baselines=False, scale=scale)
    if lltk.build("meta", meta).learns:
        tasks = stream(target)
        guess = np.log(2) if target == "binary" else tasks[-1].y.var()
        assert engine.run(tasks).tasks[-1].loss < guess
    else:
        tasks = [lltk.OracleTask(name, sample, label) for name in "ab"]
        assert all(task.certified for task in engine.run(tasks).tasks)
        rows = sample(200, np.random.default_rng(1))
        assert np.mean(engine.predict("b", rows) != label(rows)) <= 0.1


def general_need(meta, learner, target):
    """The refusal without its clause about this learner, so that learners can share a note."""
    need = refusal(meta, learner, target)
    return need and re.sub(f", and {learner} [^.]*", "", need)


def matrix():
    """A table for each kind of target, and then the needs that its cells refer to."""
    needs, lines = {}, []
    for target in TARGETS:
        lines += [f"### A {target} target", ""]
        lines += [f"| | {' | '.join(f'`{name}`' for name in LEARNERS)} |"]
        lines += ["|---" * (len(LEARNERS) + 1) + "|"]
        rows = {}
        for meta in METAS:
            said = tuple(general_need(meta, learner, target) for learner in LEARNERS)
            rows.setdefault(said, []).append(f"`{meta}`")
        for said, metas in rows.items():
            cells = [f"no ({needs.setdefault(n, len(needs) + 1)})" if n else "runs" for n in said]
            lines += [f"| {', '.join(metas)} | {' | '.join(cells)} |"]
        lines += [""]
    lines += ["### The unmet needs", "", *(f"{number}. {need}" for need, number in needs.items())]
    return "\n".join(lines) + "\n"


@pytest.mark.parametrize(("meta", "learner", "target"), list(product(METAS, LEARNERS, TARGETS)))
def test_a_pair_learns_or_names_its_need_before_the_first_task(meta, learner, target):
    if need := refusal(meta, learner, target):
        assert "needs" in need
        with pytest.raises(lltk.UnmetNeed, match=re.escape(need)):
            lltk.Engine(meta, learner=learner).run(stream(target))
    else:
        assert_learns(meta, learner, target)


@pytest.mark.parametrize(
    ("meta", "learner"),
    [
        ("vote-sequential", "oga"),
        ("vote-sequential", "bayes"),
        ("ewa-ll", "erm"),
        ("ewa-ll", "river"),
        ("learned-prior", "oga"),
        ("ewa-ll-dictionary", "bayes"),
    ],
)
def test_these_pairs_are_never_refused_on_a_binary_target(meta, learner):
    assert refusal(meta, learner, "binary") is None


def test_a_vote_certifies_with_a_scikit_learn_tree():
    assert_learns("vote-sequential", DecisionTreeClassifier(), "binary")


def test_the_table_in_the_docs_is_current():
    assert GENERATED.search(PAGE.read_text(encoding="utf-8"))[0] == matrix(), (
        "docs/mixing.md is stale. Regenerate it with: python -m tests.test_mixing"
    )


if __name__ == "__main__":
    page = GENERATED.sub(lambda _: matrix(), PAGE.read_text(encoding="utf-8"))
    PAGE.write_text(page, encoding="utf-8")
