"""Forecast panels with `lltk run --time`, and compare it with the best of seven peers.

    python -m tests.benchmarks.panels FOLDER [NAME ...] [--peers FILE]
    python -m tests.benchmarks.panels FOLDER [NAME ...] --measure-peers FILE

FOLDER holds NAME.csv, with the columns task, time, any features and y, and reference.json, which
gives each table's `season` (told to the peers only) and `steps`. The peers' scores are read from
FILE, or else from reference.json. Measuring them needs statsforecast and lightgbm, and no lltk.

There are three protocols:

- rolling: each row is forecast from all earlier periods. The last 30%, at most 24, are scored.
- cold: a fifth of the tasks join three periods before that. Their next 12 periods are scored.
- horizon: the last `steps` periods are forecast at once, from each of up to four origins.

The error is the mean over tasks of the root mean squared error, over the task's root mean squared
change from row to row. The interval score, of 80% ranges, is on the same scale.
"""

import argparse
import json
import tempfile
from contextlib import redirect_stderr, redirect_stdout
from functools import partial
from io import StringIO
from pathlib import Path

import numpy as np
import pandas as pd

from tests.benchmarks import panel_peers

PROTOCOLS = ("rolling", "cold", "horizon")


def cases(protocol, table, steps):
    """Each table to give to a forecaster, with the index of the rows to score."""
    period = table.time.rank(method="dense").astype(int) - 1
    count, joined = period.max() + 1, period.groupby(table.task).transform("min")
    start = count - min(24, round(0.3 * count))
    if protocol == "rolling":
        yield table, table.index[(period >= start) & (period > joined)]
    elif protocol == "cold":
        number = table.groupby("task", sort=False).ngroup()
        able = sorted(
            set(number[period.between(start - 3, start - 1)]) & set(number[period >= start])
        )
        late = number.isin(
            np.random.default_rng(0).permutation(able)[: round(number.nunique() / 5)]
        )
        given = (period < start + 12) & (~late | (period >= start - 3))
        yield table[given], table.index[given & late & (period >= start)]
    else:
        stride = min(steps, max(1, count // 10))
        for origin in sorted({max(4, count - steps - back * stride) for back in range(4)}):
            given = table.assign(y=table.y.mask(period >= origin))[period < origin + steps]
            yield given, table.index[period.between(origin, origin + steps - 1) & (joined < origin)]


def score(table, index, made):
    changes = table.groupby("task").y.diff().pow(2).groupby(table.task)
    scale = changes.mean().pow(0.5)[lambda scale: (scale > 0) & (changes.size() >= 4)]
    rows = table.loc[index].join(made)[lambda rows: rows.task.isin(scale.index)]
    assert np.isfinite(rows[panel_peers.COLUMNS].to_numpy(float)).all()
    miss = np.maximum(rows.lower - rows.y, 0) + np.maximum(rows.y - rows.upper, 0)
    each = {
        "error": (rows.y - rows.prediction) ** 2,
        "interval": rows.upper - rows.lower + miss * 2 / 0.2,
        "coverage": miss == 0,
    }
    means = pd.DataFrame(each).groupby(rows.task).mean()
    return means.assign(error=means.error**0.5 / scale, interval=means.interval / scale).mean()


def measure(forecast, protocol, table, steps):
    scores = [
        score(table, index, forecast(given, given.loc[index]))
        for given, index in cases(protocol, table, steps)
    ]
    return pd.DataFrame(scores).mean().round(4).to_dict()


def lltk_run(table, _):
    """The command, told nothing but the three columns."""
    from lltk.cli import application

    with tempfile.TemporaryDirectory() as folder:
        source, made = Path(folder, "table.csv"), Path(folder, "made.csv")
        table.to_csv(source, index=False)
        arguments = f"--task task --target y --time time --interval 0.8 --predictions {made}"
        with redirect_stdout(StringIO()), redirect_stderr(StringIO()):
            application()(["run", str(source), *arguments.split()], standalone_mode=False)
        return pd.read_csv(made).set_index(table.index)[panel_peers.COLUMNS]


def measure_peers(tables, about, path):
    for name, table in tables.items():
        season, steps = about[name]["season"], about[name]["steps"]
        about[name] = {"season": season, "steps": steps}
        for protocol in PROTOCOLS:
            scores = about[name][protocol] = {}
            for peer in panel_peers.PEERS:
                run = partial(
                    panel_peers.forecast, peer, season=season, at_once=protocol == "horizon"
                )
                scores[peer] = measure(run, protocol, table, steps)
            scores["best_peer"] = pd.DataFrame(scores).min(axis=1)[["error", "interval"]].to_dict()
        path.write_text(json.dumps(about, indent=1))


def compare(tables, about):
    """Under each protocol, and beside each peer, for which the reference has scores."""
    first = about[next(iter(tables))]
    for protocol in (protocol for protocol in PROTOCOLS if protocol in first):
        own = {
            name: measure(lltk_run, protocol, table, about[name]["steps"])
            for name, table in tables.items()
        }
        scores = {"lltk": pd.DataFrame(own).T}
        for peer in (peer for peer in (*panel_peers.PEERS, "best_peer") if peer in first[protocol]):
            scores[peer] = pd.DataFrame({name: about[name][protocol][peer] for name in tables}).T
        best = scores.pop("best_peer").assign(coverage=1.0)
        print(f"\n{protocol}: ratios to the best peer of each table")
        print((scores["lltk"] / best).round(3))
        summary = {
            method: {
                "error": np.exp(np.log(found.error / best.error).mean()),
                "worst table": (found.error / best.error).max(),
                "interval": np.exp(np.log(found.interval / best.interval).mean()),
                "least coverage": found.coverage.min(),
                "most coverage": found.coverage.max(),
            }
            for method, found in scores.items()
        }
        print(pd.DataFrame(summary).T.round(3).to_string(), flush=True)


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--peers", type=Path)
    parser.add_argument("--measure-peers", type=Path)
    asked = parser.parse_args()
    about = json.loads((asked.peers or asked.folder / "reference.json").read_text())
    tables = {name: pd.read_csv(asked.folder / f"{name}.csv") for name in asked.names or about}
    if asked.measure_peers:
        measure_peers(tables, about, asked.measure_peers)
    else:
        compare(tables, about)


if __name__ == "__main__":
    main()
