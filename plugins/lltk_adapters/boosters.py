"""LightGBM's and XGBoost's classifiers, which can start from given log-odds."""

import sys
from typing import Any

import numpy as np

from lltk import Array
from lltk_adapters.calibration import log_odds

_LOGISTIC_OBJECTIVES = None, "binary", "binary:logistic"
# LightGBM takes each parameter under several names.
_OBJECTIVE_NAMES = "objective", "objective_type", "app", "application", "loss"
_BOOSTING_NAMES = "boosting_type", "boosting", "boost"
_FORESTS = "rf", "random_forest"


def takes_offset(estimator: Any) -> bool:
    """Whether it is a classifier that boosts log-odds. A forest averages, so it takes none."""
    if not _library(estimator) or not hasattr(estimator, "predict_proba"):
        return False
    options = estimator.get_params()
    logistic = all(options.get(name) in _LOGISTIC_OBJECTIVES for name in _OBJECTIVE_NAMES)
    return logistic and not any(str(options.get(n)).lower() in _FORESTS for n in _BOOSTING_NAMES)


def head_start(estimator: Any, offset: Array) -> dict[str, Array]:
    """The argument of `fit` that starts it from these log-odds, if it takes one."""
    if not takes_offset(estimator):
        return {}
    if _library(estimator) == "xgboost":
        return {"base_margin": offset.copy()}
    # LightGBM's log-odds are its scores times `sigmoid`.
    return {"init_score": offset / float(estimator.get_params().get("sigmoid") or 1.0)}


def corrections(estimator: Any, Z: Array) -> Array:
    """The log-odds that a model adds to the offsets that it was fitted on."""
    # XGBoost would add its own base score in the offsets' place.
    zeros = {"base_margin": np.zeros(len(Z))} if _library(estimator) == "xgboost" else {}
    return log_odds(np.asarray(estimator.predict_proba(Z, **zeros), dtype=np.float64)[:, 1])


def gives_raw_scores(estimator: Any) -> bool:
    """Whether its `predict_proba` returns log-odds, as both libraries' do under some objectives."""
    if _library(estimator) == "lightgbm":
        return callable(estimator.objective)
    return _library(estimator) == "xgboost" and estimator.objective == "binary:logitraw"


def errors() -> tuple[type[Exception], ...]:
    """What LightGBM may raise at too few rows, if it is in use. XGBoost's is a ValueError."""
    return (sys.modules["lightgbm"].basic.LightGBMError,) if "lightgbm" in sys.modules else ()


def _library(estimator: Any) -> str | None:
    packages = (cls.__module__.partition(".")[0] for cls in type(estimator).__mro__)
    return next((name for name in packages if name in ("lightgbm", "xgboost")), None)
