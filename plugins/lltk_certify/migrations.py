"""Bring what earlier formats saved of this plugin up to date."""

import numpy as np

from lltk import Node, migration


@migration("meta:vote-sequential", to_format=2)
def meta(node: Node, root: Node) -> Node:
    """Questions were asked cell by cell, and the searches that were begun so go on so."""
    ledger = root["ledgers"].get("labels")
    return node.evolve(ask="cells") if ledger and ledger.get("digest") is not None else node


@migration("lltk_vote.PoolTrial", to_format=2)
def trial(node: Node, root: Node) -> Node:
    return node.evolve(yes=np.where(node["yes"], 1, -1).astype(np.int16))
