"""Bring the priors and the effects of ids of format 1 up to date."""

import attrs
import numpy as np

from lltk import Array, Context, Node, migration
from lltk.numerics import BERNOULLI, NEGATIVE_BINOMIAL, NORMAL, Likelihood, Rows, Sample

_STALE = 4  # a learner's own state was given up for a low-rank prior from this many times the rows


@migration("lltk.Learned", to_format=2)
def dense(node: Node, root: Node) -> Node:
    """The state was a pair of the population and the expansion."""
    match node["state"]:
        case Node(type="lltk_prior.Population") as old, Node() as expansion:
            pass
        case _:
            return node
    if expansion.type == "lltk_prior.Boosting":
        expansion = _boosting(expansion, old["prior"], node["ctx"])
    fit = {"archive": old["archive"], "variances": old["variances"]}
    fields = {key: old[key] for key in ("prior", "recent", "tasks", "visits", "wait")} | {
        "likelihood": _likelihood(old, node["ctx"]),
        "expansion": expansion,
        "fit": Node("lltk_prior.DenseFit", fit | {"history": old.get("history", ())}),
    }
    memories = [own and _dense_memory(own, old["prior"]) for own in node["memories"]]
    return node.evolve(state=Node("lltk_prior.TaskPopulation", fields), memories=memories)


def _boosting(old: Node, prior: Node | None, ctx: Context) -> Node:
    """The sample held each row's residual in place of its label, and then a weight."""
    X, residuals = old["sample"][:, :-2], old["sample"][:, -2]
    y = residuals + (X @ prior["mean"][:-1] if prior else 0.0)
    y, zeros = np.sign(residuals) if ctx.loss.classes else y, np.zeros(len(X))
    sample = Sample(old["capacity"]).updated(Rows(X, y, zeros + 1, zeros, zeros.astype(np.intp)))
    return old.without("capacity", "seen").evolve(sample=attrs.evolve(sample, seen=old["seen"]))


def _dense_memory(old: Node, latest: Node) -> Node:
    """The first release served a predictor as it stood, as if it were under the latest prior."""
    if old["predictor"] and not old.get("follows"):
        old = old.evolve(prior=latest)
    return Node("lltk_prior.TaskMemory", old.without("follows").fields)


@migration("lltk_prior.Summary", to_format=2)
def summary(node: Node, root: Node) -> Array:
    rank, triangle = node["rank"], node["triangle"]
    width = (2 * len(triangle) // rank + rank - 3) // 2 if rank else 0
    return np.append([node["count"], node["residual"], rank, width], triangle)


@migration("lltk_prior.Forest", to_format=2)
def forest(node: Node, root: Node) -> Node:
    return Node("lltk.Forest", node.fields)


@migration("lltk_prior.Curves", to_format=2)
def curves(node: Node, root: Node) -> Node:
    low, high = (node[end][: node.get("numeric")] for end in ("low", "high"))
    continuous = np.isin(np.arange(len(low)), node["splines"]["chosen"])
    return node.without("visits", "numeric").evolve(low=low, high=high, continuous=continuous)


@migration("lltk.Learned", to_format=2)
def low_rank(node: Node, root: Node) -> Node:
    old = node["state"]
    if not (isinstance(old, Node) and old.type == "lltk_prior.LowRankState"):
        return node

    def memory(own: Node) -> Node:
        kept = own["predictor"] and old["fitted"] <= _STALE * own["fitted"]
        fields = {"prior": old["model"], "predictor": own["predictor"]} if kept else {"prior": None}
        return Node("lltk_prior.TaskMemory", fields | {"summary": own["rows"]})

    fit = Node("lltk_prior.LowRankFit", {"estimate": old["estimate"], "unit": old["unit"]})
    tasks = max(sum(map(bool, node["memories"])), len(old["recent"]))
    fields = {
        "likelihood": _likelihood(old, node["ctx"]),
        "prior": old["model"],
        "fit": old["estimate"] and fit,
        "recent": old["recent"],
        "tasks": tasks,
        "visits": tasks,
        "wait": (old["due"] - old["rows"]) * tasks / max(old["rows"], 1),
    }
    memories = [own and memory(own) for own in node["memories"]]
    return node.evolve(state=Node("lltk_prior.TaskPopulation", fields), memories=memories)


def _likelihood(old: Node, ctx: Context) -> Likelihood:
    if (evidence := old.get("dispersion")) is not None:
        return Likelihood(NEGATIVE_BINOMIAL, evidence)
    return Likelihood(BERNOULLI if ctx.loss.family == "binary" else NORMAL)


@migration("lltk.IdEffects", to_format=2)
def id_effects(node: Node, root: Node) -> Node:
    return node.evolve(many_classes=root["life"]["loss_name"] == "multinomial")


@migration("lltk.CrossedModel", to_format=2)
def crossed_model(node: Node, root: Node) -> Node:
    kind = (NORMAL, BERNOULLI, NEGATIVE_BINOMIAL)[node["link"]]
    return node.without("link").evolve(likelihood=Likelihood(kind))
