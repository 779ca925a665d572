"""What `lltk certify --questions` costs in labels, and how often its certificates are false.

    python -m tests.benchmarks.questions FOLDER [PART ...] [--seeds N] [--runs N]

FOLDER holds CSV files with a column `text` and a column of 0 and 1 for each question. The parts
are error, strict, retrieval, person, unrelated and truth. Each seed shuffles rows and questions.
"""

import argparse
import tempfile
import time
from pathlib import Path
from statistics import median

import numpy as np
import polars as pl

import lltk
from lltk.datasets.digits import digit_tasks
from tests.certify.questions.pools import at_the_boundary, certify, holds
from tests.labelling.people import answer_sheet

DELTA = 0.05
CLAIMS = {
    "error": {"epsilon": 0.1},
    "strict": {"epsilon": 0.02},
    "retrieval": {"recall": 0.8, "precision": 0.8},
    "recall": {"recall": 0.8},
    "precision": {"precision": 0.8},
}


def pools(folder, *, digits=False):
    """Each pool's name, and a function from a seed to its features and its questions."""
    for path in sorted(folder.glob("*.csv")):
        table = pl.read_csv(path)
        yield path.stem, lambda seed, table=table: (table.select("text"), table.drop("text"))

    def of_digits(seed):
        tasks = digit_tasks(seed)
        return pl.DataFrame(tasks[0].X), pl.DataFrame({t.name: (t.y > 0) * 1 for t in tasks})

    if digits:
        yield "digits", of_digits


def run(features, questions, seed, terms, *, person=False):
    """Certify a shuffled table. Returns the labels, rows read, rounds, and what went wrong."""
    rng = np.random.default_rng(seed)
    rows, names = rng.permutation(len(features)), rng.permutation(questions.columns).tolist()
    features, questions = features[rows], questions[rows].select(names)
    truth = questions.to_dict(as_series=False)
    cells = [pl.lit(None).alias(name) for name in names] if person else questions
    kinds = {"text": "text"} if "text" in features else {}
    with tempfile.TemporaryDirectory() as folder:
        features.with_columns(cells).write_csv(path := Path(folder, "pool.csv"))
        with lltk.QuestionSession(path, kinds=kinds, delta=DELTA, seed=seed, **terms) as session:
            rounds = 0
            while session.run():
                answer_sheet(session.requests, truth)
                rounds += 1
        session.write_predictions(path)
        lines, report = pl.read_csv(path, infer_schema=False), session.report()
    yes = (lines["label"].fill_null(lines["prediction"]) == "1").to_numpy().reshape(len(rows), -1)
    false = sum(
        task.certified and not holds(yes[:, j], np.array(truth[task.name]) > 0, **terms)
        for j, task in enumerate(report.tasks)
    )
    missed = sum(not task.certified for task in report.tasks)
    return report.labels, session.rows_read, rounds, missed, false


def cost(options, part, *, person=False):
    print(f"{CLAIMS[part]}{', with a person' * person}")
    for name, make in pools(options.folder, digits=part == "error"):
        began = time.process_time()
        runs = [
            run(*make(seed), seed, CLAIMS[part], person=person) for seed in range(options.seeds)
        ]
        labels, read, rounds, missed, false = zip(*runs, strict=True)
        print(
            f"  {name:<10}{median(labels):>7,.0f} labels ({min(labels):,} to {max(labels):,}), "
            f"{median(read):,.0f} rows read, "
            + f"{median(rounds):.0f} rounds (at most {max(rounds)}), "
            * person
            + f"{sum(missed)} uncertified, {sum(false)} false, "
            f"{(time.process_time() - began) / options.seeds:.0f} s a run",
            flush=True,
        )


def unrelated(options):
    """Eight questions together, against each in a run of its own, with all of δ."""
    print("Together ÷ each alone, ε = 0.1, on 1,500 Gaussian rows of 12 columns")
    kinds = {
        "unrelated": lambda X, rng: X @ rng.standard_normal((12, 8)),
        "unlearnable": lambda X, rng: rng.uniform(0.1, 0.5, 8) - rng.random((len(X), 8)),
    }
    kinds["four of each"] = lambda X, rng: np.hstack(
        [kinds[kind](X, rng)[:, :4] for kind in ("unrelated", "unlearnable")]
    )
    for kind, make in kinds.items():
        ratios = []
        for seed in range(options.seeds):
            rng = np.random.default_rng(seed)
            X = rng.standard_normal((1500, 12))
            truth = dict(zip("abcdefgh", lltk.sign(make(X, rng)).T, strict=True))
            alone = sum(certify(X, {q: y}, seed=seed).report().labels for q, y in truth.items())
            ratios.append(certify(X, truth, seed=seed).report().labels / alone)
        print(
            f"  {kind:<14}{median(ratios):.3f} ({min(ratios):.3f} to {max(ratios):.3f})", flush=True
        )


def truth(options):
    print(f"Of {options.runs} runs at the boundary, with two questions each and δ = {DELTA}")
    for part in ("error", "recall", "precision", "retrieval"):
        passed, false = np.sum([at_the_boundary(s, CLAIMS[part]) for s in range(options.runs)], 0)
        print(f"  {part:<12}{passed} passed a false pile, {false} had a false claim", flush=True)


PARTS = {
    "error": lambda options: cost(options, "error"),
    "strict": lambda options: cost(options, "strict"),
    "retrieval": lambda options: cost(options, "retrieval"),
    "person": lambda options: cost(options, "error", person=True),
    "unrelated": unrelated,
    "truth": truth,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("parts", nargs="*", default=list(PARTS))
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--runs", type=int, default=300)
    options = parser.parse_args()
    for part in options.parts:
        PARTS[part](options)
