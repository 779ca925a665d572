"""Bring the forecasters of format 1 up to date."""

from typing import Any

import attrs
import numpy as np
from scipy.special import erf

from lltk import Node, migration
from lltk.numerics import Moments
from lltk_dynamic.autoregression import Autoregression
from lltk_dynamic.histories import Histories
from lltk_dynamic.weighing import BANDS, Standings
from lltk_dynamic.windows import NAMES, Lags

# The dynamic prior kept a histogram of its misses, over its 80% ranges' half-widths. These are the
# bins' upper ends in standard deviations. It began with a few normal errors.
_SIZES, _NORMAL_ROWS = 1.2816 * np.geomspace(0.01, 100.0, 160), 5.0


@migration("lltk_dynamic.RunningMoments", to_format=2)
def moments(node: Node, root: Node) -> Moments:
    return Moments(node["count"], node["mean"], node["count"] * node["variance"])


@migration("lltk_dynamic.State", to_format=2)
def state(node: Node, root: Node) -> Node:
    return node.evolve(columns=np.arange(1, len(node["centre"])))


@migration("lltk_dynamic.DynamicModel", to_format=2)
def model(node: Node, root: Node) -> Node:
    """Its one-step errors become the first band of the record, with none for the new candidates."""
    design, old, numbers = node["design"], node["histories"], node["numbers"]
    (tasks, filters), features = old["losses"].shape, len(design["low"])
    candidates, lags = filters + len(NAMES) * bool(numbers), Lags()
    blank = Histories.blank(filters, candidates, features, lags.window).take(np.arange(tasks))
    kept = {
        key: old[key] for key in ("last", "largest", "sizes", "periods", "residuals", "freedom")
    }
    blank.losses[:, 0] = np.median(old["losses"], axis=1, keepdims=True)
    blank.losses[:, 0, :filters], blank.counts[:, 0] = old["losses"], old["scored"]
    blank.expected[:, 0] = old["losses"].min(axis=1)
    blank.features[:] = design["moments"]["mean"], design["moments"]["variance"]
    blank.exposures[:] = old["periods"]
    support = np.full((BANDS, candidates), node["support"].min())
    support[:, :filters] = node["support"]
    seen = {"features": design["moments"], "low": design["low"], "scores": np.zeros((2, features))}
    return node.without("calibration", "support").evolve(
        histories=attrs.evolve(blank, **kept),
        standings=Standings(support),
        autoregression=Autoregression.start(lags),
        seen=Node("lltk_dynamic.Seen", seen | {"numbers": numbers, "visits": node["visits"]}),
        tasks=tasks,
        largest=float(old["largest"].max()),
    )


@migration("lltk.Learned", to_format=2)
def own_errors(node: Node, root: Node) -> Node:
    """Hand the histogram of misses to the engine, whose calibrator now gives the ranges."""
    old = node["state"]
    if not (isinstance(old, Node) and old.type == "lltk_dynamic.State"):
        return node
    return node.evolve(errors=_errors(old["model"]), memories=[None] * len(node["memories"]))


def _errors(model: Node) -> dict[str, Any] | None:
    tasks, counts = model["histories"], model["calibration"]["counts"]
    erred = (tasks["scored"] > 0) & (tasks["losses"].min(axis=1) > 0)
    if not (model["numbers"] and counts.any() and erred.any()):
        return None
    deviation = np.median(tasks["losses"].min(axis=1)[erred] / tasks["scored"][erred]) ** 0.5
    return {
        "sizes": _SIZES,
        "counts": counts + _NORMAL_ROWS * np.diff(erf(_SIZES / 2**0.5), prepend=0),
        "deviation": deviation,
        "size": max(np.median(tasks["sizes"][erred] / tasks["periods"][erred]), deviation),
        "least": model["numbers"]["lowest"],
    }


@migration("lltk_dynamic.Latest", to_format=2)
def latest(node: Node, root: Node) -> Node:
    values, repeats = node["values"], node["repeats"]
    usual = float(values.mean()) if len(values) else 0.0
    return node.evolve(usual=usual, chances=repeats / repeats.sum(axis=1, keepdims=True))
