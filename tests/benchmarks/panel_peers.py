"""Standard forecasters, untuned and told the season, for `tests.benchmarks.panels`.

Each takes a table, the rows to forecast, the season, and whether all those rows are forecast at
once or each from the periods before it. It returns their predictions and 80% ranges.
"""

import warnings
from functools import partial

import numpy as np
import pandas as pd

COLUMNS = ["prediction", "lower", "upper"]
Z80 = 1.2816
REFIT_EVERY = 12  # periods: in between, a fitted model is only given the newer rows


def _local(fit, table, wanted, season, at_once):
    """One model for each task. `fit` returns a function of the history and the steps ahead."""
    made = np.full((len(table), len(COLUMNS)), np.nan)
    period, labels = pd.factorize(table.time, sort=True)[0], table.y.to_numpy(float)
    is_wanted = table.index.isin(wanted.index)
    for own in table.groupby("task").indices.values():
        rows = own[is_wanted[own]]
        for number, some in enumerate([rows] if at_once and len(rows) else rows[:, None]):
            past = own[period[own] < period[some].min()]
            y, ahead = labels[past], period[some] - period[past].max()
            try:
                if number % REFIT_EVERY == 0 or len(y) < REFIT_EVERY:
                    model = fit(y, season)
                found = model(y, ahead.max())
                assert np.isfinite(found).all()
            except Exception:  # too short a history
                model = _naive(y, 1)
                found = model(y, ahead.max())
            made[some] = found[ahead - 1]
    return pd.DataFrame(made, table.index, COLUMNS)


def _normal(mean, spread):
    return np.column_stack([mean, mean - Z80 * spread, mean + Z80 * spread])


def _naive(_, season):
    def forecast(y, steps):
        lag, ahead = season if len(y) > season else 1, np.arange(steps)
        spread = np.sqrt(np.mean((y[lag:] - y[:-lag]) ** 2)) if len(y) > 1 else 0.0
        return _normal(y[-lag:][ahead % lag], spread * np.sqrt(ahead // lag + 1))

    return forecast


def _mean(*_):
    return lambda y, steps: _normal(np.full(steps, y.mean()), y.std() * np.sqrt(1 + 1 / len(y)))


def _statsforecast(name, y, season):
    from statsforecast import models

    model = getattr(models, name)(season_length=season).fit(y)

    def forecast(y, steps):
        found = model.forward(y, int(steps), level=[80])
        return np.column_stack([found["mean"], found["lo-80"], found["hi-80"]])

    return forecast


def _lightgbm(table, wanted, season, at_once, *, differences):
    """One model of all tasks, on lags and features, with each task scaled by its recent size."""
    from lightgbm import LGBMRegressor

    period = pd.Series(pd.factorize(table.time, sort=True)[0], table.index)
    features = table.drop(columns=["task", "time", "y"])
    y, made = table.y.astype(float), pd.DataFrame(np.nan, wanted.index, COLUMNS)
    first = period[wanted.index].min()
    for number, now in enumerate(sorted(period[wanted.index].unique())):
        tasks = y.groupby(table.task)
        last = tasks.shift()
        size = last.abs().groupby(table.task).transform(lambda s: s.rolling(12, 1).mean())
        size = size.where(size > 0, 1.0)
        base = last if differences else 0 * last
        lags = sorted({1, 2, 3, 4, 5, 6, season, season + 1, 2 * season})
        X = pd.DataFrame({f"lag {lag}": (tasks.shift(lag) - base) / size for lag in lags})
        X = X.join(features).join(features.groupby(table.task).diff().add_suffix(" change"))
        X = X.assign(size=size, phase=period % season).to_numpy(float)
        target = (y - base) / size
        if number == 0 or (not at_once and number % REFIT_EVERY == 0):
            known = ((period < now) & target.notna()).to_numpy()
            kinds = [{}, *({"objective": "quantile", "alpha": alpha} for alpha in (0.1, 0.9))]
            models = [
                LGBMRegressor(verbose=-1, n_jobs=1, **kind).fit(X[known], target[known])
                for kind in kinds
            ]
        rows = ((period == now) & last.notna()).to_numpy()
        found = np.column_stack([model.predict(X[rows]) for model in models])
        found = found * size[rows].to_numpy()[:, None] + base[rows].to_numpy()[:, None]
        if at_once:  # forecasts stand in for the labels, and errors add up as in a random walk
            y[rows] = found[:, 0]
            found = found[:, :1] + (found - found[:, :1]) * (now - first + 1) ** (differences / 2)
        made.update(pd.DataFrame(found, table.index[rows], COLUMNS))
    return made


PEERS = {
    "naive": partial(_local, lambda y, _: _naive(y, 1)),
    "seasonal_naive": partial(_local, _naive),
    "mean": partial(_local, _mean),
    "auto_ets": partial(_local, partial(_statsforecast, "AutoETS")),
    "theta": partial(_local, partial(_statsforecast, "Theta")),
    "lightgbm": partial(_lightgbm, differences=False),
    "lightgbm_differences": partial(_lightgbm, differences=True),
}


def forecast(peer, table, wanted, season, at_once):
    with warnings.catch_warnings(action="ignore"):
        return PEERS[peer](table, wanted, season, at_once)
