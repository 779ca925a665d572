"""The default beside boosting, on grouped tables: python -m tests.benchmarks.boosting FOLDER

FOLDER has a CSV file for each table, with the columns `task` and `y`. Its `reference.json` has each
table's `kind` and the loss of its `best_peer`, and its `protocol.py` splits and scores the rows.
"""

import json
import logging
import runpy
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd

import lltk

LOSSES = {"count": "poisson", "many": "multinomial"}


def predictions(train, test, kind):
    engine = lltk.Engine(loss=LOSSES.get(kind))
    engine.run(lltk.read_tasks(train, task="task", target="y"))
    made = engine.predict_table(test.drop(columns="y"))
    if kind != "many":
        return made["prediction"].to_numpy()
    return pd.DataFrame({level: made[f"p_{level}"].to_numpy() for level in train.y.unique()})


def main(folder):
    logging.disable(logging.WARNING)
    protocol, ratios = runpy.run_path(str(folder / "protocol.py")), []
    for name, about in json.loads((folder / "reference.json").read_text()).items():
        train, test = protocol["split"](protocol["read"](folder / f"{name}.csv"))
        start, made = time.process_time(), predictions(train, test, about["kind"])
        ratios.append(protocol["score"](about["kind"], test.y, made) / about["best_peer"])
        print(f"{name}: {ratios[-1]:.3f} of the best peer's, {time.process_time() - start:.1f} s")
    print(f"geometric mean: {np.exp(np.mean(np.log(ratios))):.3f}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
