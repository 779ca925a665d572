"""Bring the ensembles of format 1 up to date. `auto` was then a part of `lltk_ewa`."""

from typing import Any

import attrs
import numpy as np

from lltk import Hedge, Node, migration
from lltk_auto.blending import Blend
from lltk_auto.ensemble import Ensemble, Memory
from lltk_auto.meta import _BLEND_PRIOR
from lltk_auto.scheduler import Scheduler
from lltk_auto.transformed import _MAX_RATIO, Logarithms, Proportional

_LEAST_WEIGHT = 0.001  # that a candidate starts with in a new blend


@migration("lltk_ewa.Candidate", "lltk_ewa.Additive", "lltk_ewa.Proportional", to_format=2)
def moved(node: Node, root: Node) -> Node:
    return Node(node.type.replace("lltk_ewa", "lltk_auto"), node.fields)


@migration("lltk.Learned", to_format=2)
def proportional(node: Node, root: Node) -> Node:
    ctx = node["ctx"]
    if not isinstance(ctx.meta, Proportional):
        return node
    (shared, logs), memories = node["state"], [own and own[0] for own in node["memories"]]
    inner = node.evolve(ctx=ctx.meta._context(ctx), state=shared, memories=memories).build()
    most = _MAX_RATIO * max(logs["ratios"] / logs["rows"], 1.0)
    state = Logarithms(inner["state"], **logs.fields, most=most)
    return node.evolve(state=state, memories=inner["memories"])


@migration("lltk.Learned", to_format=2)
def ensemble(node: Node, root: Node) -> Node:
    """A memory was the candidates' memories, the recent losses, and perhaps who was awake."""
    if not _is(old := node["state"], "lltk_ewa.Panel"):
        return node
    fields, parts, _ = _candidates(node, [own and own[0] for own in node["memories"]])
    blend = old["blend"].without("errors").fields
    scheduler = None
    if rota := old.get("rota"):
        scheduler = Scheduler(**rota.without("watch").fields, judged=rota["tasks"])
    state = Ensemble(
        **fields,
        names=old["names"],
        hedge=old["hedge"].build(),
        blend=Blend(**blend, usual=old["shares"]),
        scheduler=scheduler,
    )
    everyone = tuple(range(len(state.candidates)))
    memories = [
        own and Memory(kept, own[2] if own[2:] else everyone, float(own[1][-1]), own[1][:-1])
        for own, kept in zip(node["memories"], parts, strict=True)
    ]
    return node.evolve(state=state, memories=memories)


@migration("lltk.Learned", to_format=2)
def timed_ensemble(node: Node, root: Node) -> Node:
    """There was no blend in time. It starts from the weights as they stood."""
    if not _is(old := node["state"], "lltk_ewa.TimedEnsemble"):
        return node
    fields, parts, errors = _candidates(node, node["memories"])
    hedge, life = old["hedge"].build(), root["life"]
    weights = np.maximum(hedge.weights, _LEAST_WEIGHT)
    blend = Blend.start(weights / weights.sum())
    if fence := life["fence"]:
        blend.span[:] = fence["low"], fence["high"]
        blend.span[:] -= life["encoder"]["target"].get("origin") or 0.0
    recent, names = np.zeros((len(parts), len(weights) + 2)), (*old["names"], "blend")
    recent[:, -1] = life["timeline"]["tally"][:, 1]
    state = Ensemble(**fields, names=names, hedge=_joined(hedge), blend=blend, recent=recent)
    everyone = tuple(range(len(weights)))
    memories = [
        Memory(kept, everyone, 0.0, None) if any(own is not None for own in kept) else None
        for kept in parts
    ]
    return node.evolve(state=state, memories=memories, errors=errors)


@migration("lltk_ewa.RegretTotal", to_format=2)
def regret_total(node: Node, root: Node) -> Node:
    """The blend joins the bound too. Whatever regret the gap does not cover is charged as moved."""
    if not _is(root["life"]["model"]["state"], "lltk_ewa.TimedEnsemble"):
        return node
    hedge, best = node["hedge"].build(), float(node["losses"].min())
    moved = max(node["mixed"] - best - hedge.gap, 0.0)
    return node.evolve(hedge=_joined(hedge), losses=np.append(node["losses"], best), moved=moved)


def _is(state: Any, type: str) -> bool:
    return isinstance(state, Node) and state.type == type


def _candidates(node: Node, memories: list[Any]) -> tuple[dict[str, Any], list[Any], Any]:
    """The candidates with their states, their memories by task, and any record of errors."""
    candidates = tuple(candidate.build() for candidate in node["state"]["candidates"])
    learned = [
        node.evolve(
            ctx=candidate.context(k, node["ctx"]),
            state=node["state"]["states"][k],
            memories=[own and own[k] for own in memories],
        ).build()
        for k, candidate in enumerate(candidates)
    ]
    fields = {"candidates": candidates, "states": tuple(own["state"] for own in learned)}
    by_task = list(zip(*(own["memories"] for own in learned), strict=True))
    return fields, by_task, next(filter(None, (own.get("errors") for own in learned)), None)


def _joined(hedge: Hedge) -> Hedge:
    """The weights with the blend as one more expert, which is level with the leader."""
    prior = np.append((1 - _BLEND_PRIOR) * hedge.prior, _BLEND_PRIOR)
    return attrs.evolve(hedge, prior=prior, behind=np.append(hedge.behind, 0.0))
