"""Bring the forecasters of format 1 up to date."""

from typing import Any

import numpy as np
from scipy.special import erf

from lltk import Node, migration
from lltk.numerics import Moments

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
    design, largest = node["design"], node["histories"]["largest"]
    seen = {"features": design["moments"], "low": design["low"]}
    seen |= {"numbers": node["numbers"], "visits": node["visits"]}
    moments = np.stack([design["moments"]["mean"], design["moments"]["variance"]])
    added = {
        "zeros": np.zeros((len(largest), 3)),
        "features": np.tile(moments, (len(largest), 1, 1)),
    }
    return node.without("calibration").evolve(
        histories=node["histories"].without("outliers").evolve(**added),
        seen=Node("lltk_dynamic.Seen", seen),
        tasks=len(largest),
        largest=float(largest.max()),
    )


@migration("lltk.Learned", to_format=2)
def own_errors(node: Node, root: Node) -> Node:
    """Hand the histogram of misses to the engine, whose calibrator now gives the ranges."""
    old = node["state"]
    if not (isinstance(old, Node) and old.type == "lltk_dynamic.State"):
        return node
    return node.evolve(errors=_errors(old["model"]))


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
