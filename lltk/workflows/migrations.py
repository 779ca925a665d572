"""Bring format 1's record of the taught rows up to date."""

from typing import Any

import numpy as np

from lltk.core.batches import RawVisits
from lltk.core.hashing import Hashes, hashed, scrambled
from lltk.core.nodes import Node, migration
from lltk.journal.fingerprints import TaughtRows, keys_of


@migration("lltk.SeenRows", to_format=2)
def taught_rows(node: Node, root: Node) -> TaughtRows:
    """Each task had its own hashes. A row's key was its hash plus its count of earlier copies."""
    taught = TaughtRows(appending=node["appending"], appended=node["appended"])
    by_task = (_with_task(hashes, name) for name, hashes in node["hashes"].items())
    taught.hashes = np.concatenate([taught.hashes, *by_task])
    held = []
    for name, (keys, predictions) in node.get("unwritten", {}).items():
        known = node["hashes"][name]
        hashes = known[np.searchsorted(known, keys, "right") - 1]
        columns = {"prediction": predictions, **node["unwritten_extras"].get(name, {})}
        held.append((_with_task(hashes, name) + (keys - hashes), columns))
    taught.hold(held, node.get("interval"))
    return taught


def _with_task(hashes: Hashes, name: str) -> Hashes:
    return scrambled(hashes ^ np.uint64(hashed(name)))


def hold_periods(
    held: dict[str, Any], raw: RawVisits, interval: float | None, taught: TaughtRows
) -> None:
    """An interrupted run in time held its predictions by position, which needs its table."""
    assert raw.times is not None
    cells: Any = np.concatenate([raw.times, np.nan_to_num(raw.y), [interval or 0.0]]).view(
        np.uint64
    )
    key = int(scrambled(cells + np.arange(len(cells), dtype=np.uint64)).sum())
    if held["key"] == f"{key:016x}":
        keys = keys_of(raw)[raw.periods[held["first"]] :][: len(held["predictions"])]
        taught.hold([(keys, {"prediction": held["predictions"], **held["extras"]})], interval)
