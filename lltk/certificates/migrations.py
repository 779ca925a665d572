"""Bring the saved ledgers of earlier formats up to date."""

from functools import lru_cache

import numpy as np

from lltk.certificates.ledger import POOL, Cover
from lltk.core.hashing import hashed, mixed
from lltk.core.nodes import Node, migration

# The first release's claims about a population tested each distinct row once. That is false where
# rows repeat, and a state does not tell whether any did.
_UNSOUND_CLAIM = "distinct rows"
_VOIDED = Node(
    "lltk.Certificate",
    {
        "certified": False,
        "reason": "Its test gave repeated rows too little weight, so its certificate is void. "
        "Certify it again: its labels and its predictor are kept.",
    },
)
_SORTED = _VOIDED.evolve(
    reason="Its table was sorted, which moved answers between rows of equal features, so its "
    "certificate is void. Certify it again: its labels are kept."
)


@migration("lltk.Certificate", to_format=2)
def certificate(node: Node, root: Node) -> Node:
    if node["certified"] and _was_sorted(root["ledgers"]["labels"]):
        return _SORTED
    return _VOIDED if _UNSOUND_CLAIM in (node.get("claim") or "") else node


@migration("lltk.Account", to_format=2)
def account(node: Node, root: Node) -> Node:
    """A question's certified answers become a cover, and snapshots move to the log of requests."""
    ledger, answers = root["ledgers"]["labels"], node.get("answers")
    new = node.without("snapshots", "answers")
    if ledger.get("digest") is None:
        return new
    if _was_sorted(ledger):
        moves = _moves(node, _pool_snapshots(ledger))
        paid = {moves.get(key, key): label for key, label in node["paid"].items()}
        asked = [moves.get(key, key) for key in node["asked"]]
        return new.evolve(paid=paid, asked=asked, digest=0)
    if answers is None:
        return new
    signs, checked = np.where(answers, 1, -1).astype(np.int16), np.zeros(len(answers), bool)
    return new.evolve(covers=[Cover(np.empty(0, np.uint64), node["digest"], signs, checked)])


@migration("lltk.Ledger", to_format=2)
def ledger(node: Node, root: Node) -> Node:
    """No count of showings was kept, so each row that was asked for counts once."""
    accounts = node["accounts"].values()
    return node.evolve(shown=len({key for a in accounts for key in (*a["paid"], *a["asked"])}))


@migration("lltk.Desk", to_format=2)
def requests(node: Node, root: Node) -> Node:
    """Each question had its own requests and snapshots. The pool's rows now have one of each."""
    ledger = root["ledgers"]["labels"]
    accounts = ledger["accounts"]
    if ledger.get("digest") is None:
        return node.evolve(snapshots={name: a.get("snapshots", {}) for name, a in accounts.items()})
    snapshots = _pool_snapshots(ledger)
    moves = {name: _moves(account, snapshots) for name, account in accounts.items()}
    made = {id_: (POOL, moves[name].get(key, key)) for id_, (name, key) in node["requests"].items()}
    return node.evolve(requests=made, snapshots={POOL: snapshots})


@lru_cache(1)
def _was_sorted(ledger: Node) -> bool:
    """Whether rows of equal features have changed places, which each question followed alone."""
    snapshots = (
        item for a in ledger["accounts"].values() for item in a.get("snapshots", {}).items()
    )
    return ledger.get("digest") is not None and any(key != _key(row) for key, row in snapshots)


@lru_cache(1)
def _pool_snapshots(ledger: Node) -> dict[int, Node]:
    """All the questions' snapshots, each under the key of its place in the last table."""
    snapshots: dict[int, Node] = {}
    for account in ledger["accounts"].values():
        for snapshot in account["snapshots"].values():
            snapshots.setdefault(_free_key(snapshot, snapshots), snapshot)
    return snapshots


def _moves(account: Node, snapshots: dict[int, Node]) -> dict[int, int]:
    return {key: _free_key(snapshot, snapshots) for key, snapshot in account["snapshots"].items()}


def _free_key(snapshot: Node, taken: dict[int, Node]) -> int:
    """Its key, unless another row has that, as one may if this row was deleted."""
    key = _key(snapshot)
    clash = key in taken and taken[key]["others"] != snapshot["others"]
    return hashed(f"{key} {snapshot['others']}") if clash else key


def _key(snapshot: Node) -> int:
    return int(mixed(np.array([snapshot["fingerprint"]], np.uint64), 0)[0]) + int(snapshot["rank"])
