"""Bring an engine of format 1 up to date: its record, its schedule and its bounds' totals.

What a meta-updater has learned is left to its plugin, as a node of the type `lltk.Learned`.
"""

from collections import Counter
from typing import Any

import attrs
import numpy as np

from lltk.calibration.migrations import calibrator, seeded
from lltk.components import Step
from lltk.components.one_vs_rest import OneVsRest
from lltk.core.buffers import Buffer
from lltk.core.losses import LOSSES
from lltk.core.nodes import Node, migration
from lltk.core.notices import Notice
from lltk.core.records import BOUND_FAILED, Coverage, Result
from lltk.core.results import SORTABLE_COLUMNS, Tally, extras_of, tally_of
from lltk.features.migrations import learning_encoder
from lltk.numerics.schedule import Schedule
from lltk.state.engine_state import EngineState, Model
from lltk.state.log import VisitLog
from lltk.state.monitor import BoundMonitor
from lltk.state.timeline import Timeline
from lltk.state.upgrading import LEARNED, ROOT
from lltk.tables.migrations import respelt_tasks

_TIMED_COLUMNS = [Tally.ROWS, Tally.LABELS, Tally.SCORED, Tally.RANGED, Tally.COVERED]
_NO_TOTAL = "The state was saved by a version that kept no running total for this bound."


@migration(ROOT, to_format=2)
def respelt(root: Node, _: Node) -> Node:
    """The engine with today's name for each task, unless a person's files hold the old ones."""
    life, ledgers = root.get("life"), root.get("ledgers", {})
    if not isinstance(life, Node) or "lltk.Desk" in (
        getattr(v, "type", 0) for v in ledgers.values()
    ):
        return root
    accounts = ledgers["labels"]["accounts"] if isinstance(ledgers.get("labels"), Node) else {}
    if not (names := respelt_tasks(life["model"]["memories"] | accounts)):
        return root

    copies: dict[Node, Node] = {}

    def walk(item: Any) -> Any:
        if type(item) in (list, tuple):
            return type(item)(map(walk, item))
        if type(item) is dict:
            return {walk(key): walk(value) for key, value in item.items()}
        # The texts in an encoder or a component name no task.
        if isinstance(item, Node) and item.type != "lltk.Encoder" and ":" not in item.type:
            if item not in copies:
                copies[item] = Node(item.type, walk(item.fields))
            return copies[item]
        return names.get(item, item) if type(item) is str else item

    return root.evolve(life=walk(life), ledgers=walk(ledgers))


@migration("lltk.Life", to_format=2)
def engine_state(life: Node, root: Node) -> EngineState:
    olds = {None: life["model"], **life["baselines"]}
    models = {key: old.evolve(state=None, memories={}).build() for key, old in olds.items()}
    numbers = LOSSES[life["loss_name"]].family in ("real", "count")
    fields = {key: life[key] for key in ("seed", "loss_name", "bounds", "excused")}
    fields |= {"encoder": learning_encoder(life, has_fence=numbers), "model": models.pop(None)}
    state: EngineState = Node("lltk.EngineState", fields | {"baselines": models}).build()
    names = list(life["model"]["memories"])

    (_keep_periods if life.get("timeline") else _keep_visits)(state, life)
    labels: Counter[str] = Counter(dict.fromkeys(names, 0))
    for name, row in zip(state.visits.names, state.visits.tally.rows.tolist(), strict=True):
        labels[name] += row[Tally.LABELS]
    if numbers:
        state.calibrator = calibrator(life.get("calibrator"), dict(labels))

    for model, old in zip(state.models, olds.values(), strict=True):
        errors = _keep_learned(state, model, old, names)
        if errors and model is state.model and not state.calibrator.model.shape.errors:
            state.calibrator.model = seeded(**errors)
    if not state.timeline:
        _sum_bounds(state, life.get("restarted", 0))
    return state


@migration(LEARNED, to_format=2)
def each_class(node: Node, root: Node) -> Node:
    ctx, state = node["ctx"], node["state"]
    if not isinstance(ctx.meta, OneVsRest):
        return node
    copies = [
        node.evolve(
            ctx=ctx.meta._binary(k, ctx),
            state=shared,
            memories=[own[k] if own and k < len(own) else None for own in node["memories"]],
        ).build()
        for k, shared in enumerate(state["copies"])
    ]
    by_task = zip(*(copy["memories"] for copy in copies), strict=True)
    return node.evolve(
        state=state.evolve(copies=tuple(copy["state"] for copy in copies)),
        memories=[own if any(part is not None for part in own) else None for own in by_task],
    )


def _keep_learned(state: EngineState, model: Model, old: Node, names: list[str]) -> Any:
    """Fill in a model, and return what it knew of its own errors, if anything."""
    memories = list(map(old["memories"].get, names))
    fields = {"ctx": state.context(model), "state": old["state"], "memories": memories}
    learned = Node(LEARNED, fields).build()
    model.state, memories = learned["state"], learned["memories"]
    if model is state.model or any(memory is not None for memory in memories):
        model.memories = dict(zip(names, memories, strict=True))
    return learned.get("errors")


def _empty_log(state: EngineState) -> VisitLog:
    schema = state.encoder.schema
    columns = [c.name for c in schema.columns] if schema else state.encoder.columns()[1:]
    features = tuple(columns[:SORTABLE_COLUMNS]) if state.baselines else ()
    return VisitLog(baselines=tuple(state.baselines), features=features)


def _keep_periods(state: EngineState, life: Node) -> None:
    old, known = life["timeline"], len(_TIMED_COLUMNS)
    tally = np.zeros((len(old["tally"]), Tally.LOSSES + len(state.models)))
    tally[:, _TIMED_COLUMNS], tally[:, Tally.LOSSES :] = np.split(old["tally"], [known], axis=1)
    tally[:, Tally.WEIGHT] = tally[:, Tally.SCORED]
    names, clock = list(life["model"]["memories"]), old["clock"].build()
    state.visits = attrs.evolve(_empty_log(state), by_task=True, names=names, tally=Buffer(tally))
    state.timeline = Timeline(clock, clock, old["last"], old["periods"], len(names))
    state.totals = Node(ROOT, old["totals"]).build()
    state.learned = int(tally[:, Tally.LABELS].clip(max=old["periods"]).sum())
    state.schedule = Schedule(state.learned, state.learned)


def _keep_visits(state: EngineState, life: Node) -> None:
    """The first visits may have been forgotten, after a wild value. They count as not learned."""
    log, forgotten = _empty_log(state), life.get("restarted", 0)
    results = [_result(old, forgotten=k < forgotten) for k, old in enumerate(life["visits"])]
    tally = np.array([tally_of(result, log.baselines) for result in results], float)
    tally = tally.reshape(len(results), log.tally.rows.shape[1])
    tally[:, Tally.SORTED_COLUMNS] = [
        sum(2**j for j, name in enumerate(log.features) if name in own) if own else 0
        for own in (result.sorted_columns for result in results)
    ]
    extras = {k: found for k, result in enumerate(results) if (found := extras_of(result))}
    notices = [notice for old in life["visits"] for notice in _notices(old, state)]
    log.extend([result.name for result in results], tally, extras, notices)
    state.visits, state.learned = log, len(results)

    visits = len(results) - forgotten
    state.schedule = Schedule(visits, visits)


def _result(old: Node, *, forgotten: bool) -> Result:
    fields = Node(ROOT, old.without("coverage", "screened").fields).build()
    coverage, screened = old.get("coverage"), old.get("screened")
    unlearned = old["labels"] if forgotten else screened["unlearned"] if screened else 0
    return Result(**fields, coverage=coverage and Coverage(**coverage.fields), unlearned=unlearned)


def _notices(old: Node, state: EngineState) -> list[Notice]:
    target = state.encoder.schema.target.name if state.encoder.schema else "y"
    return [
        Notice(
            kind="far label" if column == target else "far cell",
            message=f"in task {old['name']!r}, the value {value:.15g} of {column!r} in row {row} "
            "lies far outside that column's usual range. That row was not learned.",
            column=column,
            count=1,
            rows=(row,),
            values=(value,),
        )
        for row, column, value in (old["screened"]["values"] if old.get("screened") else ())
    ]


def _sum_bounds(state: EngineState, forgotten: int) -> None:
    """Show the facts on record, as one batch, to each bound that now keeps a running total."""
    visits = [own for own in state.visits.results()[forgotten:] if own.unlearned < own.labels]
    if not (visits and state.model.meta.learns):
        return
    keys = set.intersection(*(set(visit.facts) for visit in visits))
    facts = {key: [visit.facts[key] for visit in visits] for key in keys}
    step = Step(state.model.state, [None] * len(visits), facts=facts)
    state.totals, excused = BoundMonitor(state).accumulate(step, state.context(state.model))
    for name, reason in excused.items():
        state.excused[name] = _NO_TOTAL if reason.startswith(BOUND_FAILED) else reason
