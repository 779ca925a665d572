"""How many rows `lltk certify` shows a person, and how often its certificates are false.

    python -m tests.benchmarks.labelling FOLDER [PART ...] [--pool NAME]... [--seeds N] [--runs N]

FOLDER holds CSV files with a column `text` and a column of 0 and 1 for each question. Each seed
shuffles rows and questions. The file stands in for a person: a label is read only when it is asked
for, so the counts are the same.
"""

import argparse
import logging
import tempfile
import time
from pathlib import Path
from statistics import median

import numpy as np
import polars as pl

import lltk
from lltk.datasets.digits import digit_tasks
from tests.certify.questions.pools import at_the_boundary, holds
from tests.certify.rows.boundary import CLAIMS, false_certificate

DELTA = 0.05
GUESS = 0.9  # the recall and the precision of a simulated guess, whose errors are independent
EACH = {"recall": 0.8, "precision": 0.8}
NEW_ROWS = 500


def pools(options):
    for path in sorted(options.folder.glob("*.csv")):
        if not options.pool or path.stem in options.pool:
            table = pl.read_csv(path)
            yield path.stem, table.select("text"), table.drop("text")


def guesses(truth, rng):
    yes = truth.to_numpy() > 0
    false_rate = (1 - GUESS) * yes.mean(axis=0) / (1 - yes.mean(axis=0))
    guessed = rng.random(yes.shape) < np.where(yes, GUESS, false_rate)
    return pl.DataFrame(guessed, schema=[f"{name} (guess)" for name in truth.columns])


def run(features, truth, seed, terms, *, guess=False, held_out=0):
    """Certify a shuffled table, and return its figures."""
    rng = np.random.default_rng(seed)
    order, names = rng.permutation(len(features)), rng.permutation(truth.columns).tolist()
    new, rows = order[:held_out], order[held_out:]
    tomorrow, tomorrows_truth = features[new], truth[new].select(names).to_numpy() > 0
    features, truth = features[rows], truth[rows].select(names)
    yes, table = truth.to_numpy() > 0, features.hstack(guesses(truth, rng)) if guess else features
    if "choice" in terms:
        truth = pl.DataFrame({terms["choice"]: np.array(names)[yes.argmax(axis=1)]})
        terms = terms | {"option": sorted(names)}
    forecasts, spent = [], [0]

    def note_forecast():
        accounts = session.engine.attachment("labels", dict).accounts.values()
        if None not in (own := [account.forecast for account in accounts]):
            forecasts.append(sum(own) + spent[-1])
        spent.append(sum(account.labels for account in accounts))
        return False

    with tempfile.TemporaryDirectory() as folder:
        table.hstack(truth).write_csv(path := Path(folder, "pool.csv"))
        kinds, began = {"text": "text"} if "text" in features else {}, time.process_time()
        with lltk.QuestionSession(path, kinds=kinds, delta=DELTA, seed=seed, **terms) as session:
            session.run(stopping=note_forecast)
        session.write_predictions(path)
        answers = (
            pl.read_csv(path, infer_schema=False)["prediction"].to_numpy().reshape(len(rows), -1)
        )
    report = session.report()
    figures = {"shown": session.rows_shown, "read": session.rows_read, "labels": report.labels}
    if "choice" in terms:
        figures["error"] = np.mean(answers != truth.to_numpy())
        false = figures["error"] > terms["epsilon"]
    else:
        said = answers == "1"
        figures["mean F1"] = mean_f1(said, yes)
        figures["least recall"] = ((said & yes).sum(axis=0) / yes.sum(axis=0)).min()
        claim = {key: terms[key] for key in ("epsilon", *EACH) if key in terms}
        parts = zip(said.T, yes.T, strict=True) if claim else [(said, yes)]
        false = not all(holds(*part, **claim or EACH) for part in parts)
        figures["intervals that hold"] = coverage(report, said, yes)
    if held_out:
        served = session.engine.predict_table(tomorrow).pivot(
            "task", index="row", values="probability"
        )
        chances = served.select(names).to_numpy()
        figures["F1 on new rows"] = mean_f1(chances > 0.5, tomorrows_truth)
        figures["yeses expected ÷ true"] = chances.sum() / tomorrows_truth.sum()
    if forecasts:
        figures["first forecast ÷ cost"] = forecasts[0] / report.labels
    figures["seconds"] = time.process_time() - began
    return figures, not all(task.certified for task in report.tasks), false


def mean_f1(said, yes):
    return np.mean(2 * (said & yes).sum(axis=0) / np.maximum(said.sum(axis=0) + yes.sum(axis=0), 1))


def coverage(report, said, yes):
    """The share of the questions' 95% intervals that hold the true recall or precision."""
    found, hits = (said & yes).sum(axis=0), []
    for name, shares in (
        ("recall", found / yes.sum(axis=0)),
        ("precision", found / said.sum(axis=0).clip(1)),
    ):
        for task, share in zip(report.tasks, shares.round(4), strict=True):
            if estimate := task.facts.get(name):
                hits.append(estimate.lower <= share <= estimate.upper)
    return np.mean(hits)


def cost(options, terms, **how):
    for name, features, truth in pools(options):
        if "choice" not in terms or (truth.sum_horizontal() == 1).all():
            summarise(name, [run(features, truth, s, terms, **how) for s in range(options.seeds)])


def summarise(name, runs):
    figures, missed, false = zip(*runs, strict=True)
    print(f"  {name}: {sum(missed)} runs not certified, {sum(false)} false")
    for key in figures[0]:
        values = [own[key] for own in figures if key in own]
        form = ",.0f" if max(values) > 5 else ".3f"
        ends = f"{min(values):{form}} to {max(values):{form}}"
        print(
            f"    {key:<24}{median(values):>8{form}} ({ends})",
            flush=True,
        )


def digits(options):
    for terms in ({}, {"ask": "cells", "epsilon": 0.1}):
        runs = []
        for seed in range(options.seeds):
            tasks = digit_tasks(seed)
            truth = pl.DataFrame({task.name: (task.y > 0) * 1 for task in tasks})
            runs.append(run(pl.DataFrame(tasks[0].X), truth, seed, terms))
        summarise(f"digits {terms}", runs)


def truth(options):
    print(f"  False certificates in {options.runs} runs; δ allows {DELTA * options.runs:.0f}")
    for name in CLAIMS:
        false = sum(false_certificate(seed, name) for seed in range(options.runs))
        print(f"  rows, {name:<32}{false}", flush=True)


def truth_of_cells(options):
    for terms in ({"epsilon": 0.1}, {"recall": 0.8}, {"precision": 0.8}, EACH):
        false = sum(at_the_boundary(seed, terms)[1] for seed in range(options.runs))
        print(f"  cells, {terms}: {false} of {options.runs}", flush=True)


PARTS = {
    "default": lambda options: cost(options, {}),
    "guess": lambda options: cost(options, {}, guess=True),
    "choice": lambda options: cost(options, {"choice": "tag", "epsilon": 0.1}),
    "each": lambda options: cost(options, EACH),
    "new": lambda options: cost(options, {}, held_out=NEW_ROWS),
    "cells-error": lambda options: cost(options, {"ask": "cells", "epsilon": 0.1}),
    "cells-strict": lambda options: cost(options, {"ask": "cells", "epsilon": 0.02}),
    "cells-each": lambda options: cost(options, {"ask": "cells", **EACH}),
    "digits": digits,
    "truth": truth,
    "cells-truth": truth_of_cells,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("parts", nargs="*", default=list(PARTS), help=", ".join(PARTS))
    parser.add_argument("--pool", action="append", help="Only the files of these names.")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--runs", type=int, default=300)
    options = parser.parse_args()
    logging.getLogger("lltk").setLevel(logging.ERROR)
    for part in options.parts:
        print(part)
        PARTS[part](options)
