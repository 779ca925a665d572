"""Checks that batches change no result, and that their weights and offsets count."""

from typing import Any

import attrs
import numpy as np

from lltk.components.metas import BatchMetaUpdater, Step
from lltk.core.arrays import Array, read_only
from lltk.core.batches import Batch, RawVisits
from lltk.core.errors import UnmetNeed
from lltk.core.forecasts import Forecast, as_forecast
from lltk.core.tasks import Task
from lltk.engine import Engine
from lltk.testing.assertions import ROUNDING, WEIGHT_SLACK, NotApplicable, difference, require
from lltk.testing.examples import any_seed
from lltk.testing.rules import (
    APPLIES,
    ON_COUNTS,
    ON_ROWS,
    ON_TABLES,
    REPEATS,
    Precondition,
    Rule,
    for_all,
    inspection,
    runs_where,
)
from lltk.testing.runs import Run, fixed_rows
from lltk.testing.subjects import Subject
from lltk.testing.visits import (
    engine_for,
    in_time,
    learned,
    one_by_one,
    random_visits,
    trained_with_batch,
    visits_of,
)

_LONG_STREAM = 48  # visits, after which a block holds about six
# The stream that shows what a weight does has rows enough to outweigh a prior.
_TASKS, _ROUNDS, _COPIES = 2, 6, 16
_EXPOSURE, _FACTOR = 8.0, 1.5  # a prediction may miss what its exposure implies by this factor

_BATCHED = Precondition(lambda run: run.meta.batched, "It learns one visit at a time.")


@for_all("meta", where=[_BATCHED], needs=REPEATS, seed=any_seed)
def single_visits_agree(run: Run, seed: int) -> None:
    """Its batch methods agree with a loop over single visits, and with `predict` and `learn`."""
    engine, batch = trained_with_batch(run, seed)
    first, second = (_through(engine, batch, parts) for parts in ([batch], _single_visits(batch)))
    for what in first:
        found = difference(first[what], second[what])
        require(not found, f"The {what} of four visits, together and one by one, are {found}.")
    state, memories, ctx = engine.inspect()
    visit, cls = batch.take(slice(1)), type(run.meta)
    for method, rows in (("predict", visit.X), ("learn", Task(visit.names[0], visit.X, visit.y))):
        if (own := getattr(cls, method)) is not (derived := getattr(BatchMetaUpdater, method)):
            given = run.meta, state, memories[visit.names[0]], rows
            ours, theirs = (call(*given, attrs.evolve(ctx)) for call in (own, derived))
            found = difference(_scores(ours), _scores(theirs))
            require(
                not found,
                f"`{method}` and `{method}_batch` give {found}. The engine calls only the second.",
            )


def _scores(made: Step | Forecast | Array) -> Array:
    return (made.forecast if isinstance(made, Step) else as_forecast(made)).scores


def _single_visits(batch: Batch) -> list[Batch]:
    """Each visit as a batch. Only the last one closes the block."""
    count = len(batch.names)
    return [attrs.evolve(batch.take(slice(k, k + 1)), closes=k == count - 1) for k in range(count)]


def _through(engine: Engine, batch: Batch, parts: list[Batch]) -> dict[str, Any]:
    """The scores before, while and after a batch is learned in these parts."""
    state, known, ctx = engine.inspect()
    memories, during = dict(known), []

    def predicted(part: Batch) -> Array:
        kept = [memories.get(name) for name in part.names]
        return attrs.evolve(ctx).predict_batch(state, kept, part.blank()).scores

    before = [predicted(part) for part in parts]
    for part in parts:
        assert part.serials is not None
        own = attrs.evolve(ctx, key=(ctx.key[0], int(part.serials[-1])))
        step = own.learn_batch(state, [memories.get(name) for name in part.names], part, None)
        state, memories = step.state, memories | dict(zip(part.names, step.memory, strict=True))
        during.append(step.forecast.scores)
    return {
        "predictions": np.concatenate(before),
        "scores": np.concatenate(during),
        "later predictions": predicted(batch),
    }


@for_all("meta", "bound", where=[APPLIES, ON_ROWS], needs=REPEATS, seed=any_seed)
def cuts_agree(run: Run, seed: int) -> None:
    """A stream gives the same results in batches as it does one visit at a time."""
    _require_same_however_cut(run, seed)


@for_all("meta", where=[_BATCHED, ON_TABLES], needs=REPEATS, timed=True, seed=any_seed)
def cuts_agree_in_time(run: Run, seed: int) -> None:
    """Periods give the same forecasts in batches as they do one at a time.

    So nothing that tasks share may change a forecast before a batch `closes` its block.
    """
    _require_same_however_cut(in_time(run), seed)


def _require_same_however_cut(run: Run, seed: int) -> None:
    visits = random_visits(run, seed, _LONG_STREAM)
    together, apart = engine_for(run), engine_for(run)
    whole, single = learned(together, visits), learned(apart, *one_by_one(visits))
    for what, columns in (("predictions", 0), ("ranges", slice(1, None))):
        found = difference(whole[:, columns], single[:, columns])
        require(
            not found,
            f"In batches and one by one, the {what} of {_LONG_STREAM} visits are {found}. "
            "Does it change what tasks share only when a batch `closes` a block?",
        )
    if run.bound:
        bounds = (engine.report().bounds[0] for engine in (together, apart))
        first, second = (np.array([own.value, own.measured], float) for own in bounds)
        found = difference(first, second)
        require(not found, f"In batches and one by one, its value and measure are {found}.")


@inspection("meta", needs=REPEATS)
def weights_count(subject: Subject) -> None:
    """A row of weight 3 teaches about as much as three equal rows, or weights are refused."""
    _unless_refused(_require_weights, subject, _BATCHED)


def _require_weights(run: Run) -> None:
    plain = _rounds(run, run.labels(np.array([-1.0, 1.0])))
    weighted = attrs.evolve(plain, weight=read_only(np.resize([1.0, 3.0], len(plain.y))))
    repeated = _rounds(run, run.labels(np.array([-1.0, 1.0, 1.0, 1.0])))
    found, expected, unweighted = (_last(run, own)[-1] for own in (weighted, repeated, plain))
    require(
        abs(found - expected) <= WEIGHT_SLACK * abs(expected - unweighted) + ROUNDING,
        f"In {run}, it predicts {found:.4g} after weighted rows, {expected:.4g} after repeated "
        f"ones, and {unweighted:.4g} after neither. Use `batch.weights`, or raise UnmetNeed.",
    )


@inspection("meta", needs=REPEATS)
def offsets_count(subject: Subject) -> None:
    """A count's prediction is in proportion to its exposure, or offsets are refused."""
    _unless_refused(_require_offsets, subject, _BATCHED, ON_COUNTS)


def _require_offsets(run: Run) -> None:
    plain = _rounds(run, np.array([20.0, 28.0]))
    exposure = np.append(np.full(len(plain.y) - 1, _EXPOSURE), _EXPOSURE / 4)
    found = _last(run, attrs.evolve(plain, offset=read_only(np.log(exposure))))
    expected = _last(run, plain) / [1, 4]
    require(
        np.abs(np.log(found / expected)).max() < np.log(_FACTOR),
        f"In {run}, it predicts {found.round(2).tolist()} where exposures imply "
        f"{expected.round(2).tolist()}. Add `batch.offsets` to the scores, both to learn and to "
        "predict, or raise UnmetNeed.",
    )


def _unless_refused(rule: Rule, subject: Subject, *where: Precondition) -> None:
    """Apply a rule in each family of targets, and in time too, except where it is refused."""
    runs = runs_where(subject, [*where, ON_ROWS])
    tables_first = sorted(runs, key=lambda run: run.form != "table")
    chosen = [*{(id(run.meta), run.loss.family): run for run in reversed(tables_first)}.values()]
    chosen += [in_time(run) for run in chosen if run.form == "table"]
    refusals = []
    for run in chosen:
        try:
            rule(run)
        except UnmetNeed as need:
            refusals.append(need)
    if len(refusals) == len(chosen):
        raise NotApplicable(f"It refuses them: {refusals[0]}")


def _rounds(run: Run, labels: Array) -> RawVisits:
    """Rounds of visits that all repeat these labels, on one row. The last round has no labels."""
    labels = np.tile(labels, _COPIES)
    count, size = _TASKS * (_ROUNDS + 1), len(labels)
    X = np.repeat(np.abs(fixed_rows(1, run.widths[-1])), count * size, axis=0)
    y = np.append(np.tile(labels, count - _TASKS), np.full(_TASKS * size, np.nan))
    times, tasks = np.divmod(np.arange(count), _TASKS)
    return visits_of(run, tasks, np.full(count, size), times + 1.0, X=X, y=y)


def _last(run: Run, visits: RawVisits) -> Array:
    """The predictions of the last row that is learned, and of the last one that is not."""
    return learned(engine_for(run), visits)[[np.flatnonzero(visits.labelled)[-1], -1], 0]
