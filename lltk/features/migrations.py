"""Bring the encoders of format 1 up to date. Their anchors held the fences about the cells."""

from typing import Any

import attrs
import numpy as np

from lltk.core.arrays import Array
from lltk.core.nodes import Node, migration
from lltk.core.state_types import state_type
from lltk.features.encoder import Encoder
from lltk.features.fence import COUNT, FAR, HIGH, LOW, MARGIN, Fence, Ruling

_USUAL_SPREADS = 3  # standard deviations that stand in for the range of labels that no fence saw


@state_type("lltk.EdgeFence")
@attrs.frozen(eq=False)
class EdgeFence(Fence):
    """The fence that a predictor of format 1 was certified under, and so must keep.

    It puts a far value at the edge of the usual range, and takes none for a code.
    """

    def judge(self, values: Array) -> Ruling:
        low, high, margin = self.records[:, [LOW, HIGH, MARGIN]].T
        far = (margin > 0) & ((values < low - margin) | (values > high + margin))
        verdicts, limits = (FAR * far).astype(np.int8), np.clip(values, low, high)
        return Ruling(verdicts, limits, np.zeros(len(values)), self)


@migration("lltk.Anchor", to_format=2)
def anchor(node: Node, root: Node) -> Node:
    return Node(node.type, {"centre": node["centre"], "factor": node["factor"]})


@migration("lltk.Encoder", to_format=2)
def frozen_encoder(node: Node, root: Node) -> Encoder:
    """An encoder that gives exactly the rows that it gave."""
    encoder: Encoder = node.evolve().build()
    if (old := node["anchor"]) is None:
        return encoder
    numeric = slice(len(encoder.layout.numeric) if encoder.layout else None)
    none = np.zeros(len(old["low"]))
    parts = old["low"], old["high"], old.get("counts", none), old.get("strikes", none)
    return attrs.evolve(encoder, cell_fence=EdgeFence(_records(*(own[numeric] for own in parts))))


def learning_encoder(life: Node, *, has_fence: bool) -> Encoder:
    """The encoder that an engine goes on with. `has_fence` says whether its labels need one."""
    encoder: Encoder = life["encoder"].build()
    if encoder.cell_fence is None:
        return encoder
    labels = _label_fence(life) if has_fence else None
    return attrs.evolve(encoder, cell_fence=Fence(encoder.cell_fence.records), label_fence=labels)


def _label_fence(life: Node) -> Fence:
    tasks, target = len(life["model"]["memories"]), life["encoder"]["target"]
    if old := life.get("fence"):
        parts = (old[key] for key in ("low", "high", "count", "strikes"))
        return Fence(_records(*parts), tasks, old["suspects"])
    if target.get("origin") is None:
        return Fence.empty(1)
    mean, count = target["origin"] + target["mean"], target["count"]
    margin = _USUAL_SPREADS * (target["squares"] / count) ** 0.5
    return Fence(_records(mean - margin, mean + margin, count, 0), tasks)


def _records(low: Any, high: Any, count: Any, strikes: Any) -> Array:
    """Each fence stands where it stood: further out after few values, or many `strikes`."""
    reach = np.minimum(5 * 100 ** (1 / np.maximum(count - 1, 1)), 100)
    reach *= 2 ** np.clip(strikes - 3 - count / 2000, 0, 500)
    records = Fence.empty(np.size(low)).records
    records[:, LOW], records[:, HIGH], records[:, COUNT] = low, high, count
    records[:, MARGIN] = reach * np.maximum(high - low, 0.0)
    return records
