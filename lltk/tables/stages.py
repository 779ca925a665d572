"""Take an open table through the stages of reading, to its tasks or its periods."""

from collections.abc import Mapping, Sequence

import attrs
import numpy as np

from lltk.core.arrays import Array
from lltk.core.names import task_name
from lltk.core.periods import Panel
from lltk.core.schemas import Schema, Target
from lltk.tables import layouts, order, panels, reshaping
from lltk.tables.cells import RawColumn
from lltk.tables.classes import THIRD_VALUE
from lltk.tables.identifiers import leave_out_identifier
from lltk.tables.keys import find_key, read_key
from lltk.tables.layouts import Plan
from lltk.tables.reshaping import Rows
from lltk.tables.roles import Roles
from lltk.tables.sources import Source
from lltk.tables.table import Indices, Remainder, Table, as_panel, grouped, shared
from lltk.tables.targets import is_boolean, read_target
from lltk.tables.times import FORMAT_ADVICE, read_times
from lltk.tables.weights import assign_measure, read_measure
from lltk.tables.words import name_key


def read_table(
    roles: Roles,
    plan: Plan,
    *,
    target: str | None,
    weight: str | None,
    exposure: str | None,
    drop: Sequence[str],
    kinds: Mapping[str, str],
    skip_missing_task: bool,
    may_be_number: bool,
    shuffle: bool | None,
    seed: int,
) -> Table | Panel:
    """The table that `read_tasks` returns."""
    source, like, is_wide = roles.source, roles.like, plan.layout.endswith("in columns")
    key = [roles.assign(j, "task") for j in find_key(source, plan.task, like)] if plan.task else []
    target_column = None if is_wide else roles.assign_target(target, drop)
    time_columns = roles.assign_times(plan.time)
    if (is_wide or plan.sum_by) and not (weight is None and exposure is None):
        raise source.error(
            "weights and exposures are not for sums, or for columns of series or periods."
        )
    weight_column = assign_measure(roles, "weight", weight, optional=target_column is None)
    exposure_column = assign_measure(roles, "exposure", exposure)
    others = [
        *drop,
        *map(str, kinds),
        *(c.vector or c.name for c in (like.columns if like else ())),
    ]
    values = layouts.assign_values(roles, plan, others) if is_wide else []
    roles.assign_features(drop)
    roles.declare_kinds(kinds)
    is_alone = len(time_columns) == 1 and like is None
    longer = panels.longer_units(time_columns[0], roles.columns) if is_alone else []
    roles.load(
        key,
        times=time_columns,
        also=longer,
        date_format=plan.date_format,
        skip_missing_task=skip_missing_task,
    )

    times = None
    if time_columns:
        times = read_times(time_columns, like.time if like else None, plan.date_format, plan.zone)
    elif plan.is_timed:
        times = layouts.header_times(roles, values, plan)
    if key:
        found = read_key(key, may_note=like is None and not is_wide and source.is_whole)
        names, tasks = found.words.to_list(), found.codes
    else:
        assert times
        name = like.target.name if like else target_column.name if target_column else ""
        names, tasks = [task_name(name)], np.zeros(len(times.utc), np.uint8)
    if is_alone:
        panels.refuse_folding(time_columns[0], longer, tasks)
    if plan.layout == "series in columns":
        values = layouts.numeric_series(roles, values)
    y, labels = _labels(target_column, len(tasks), like, may_be_number)
    weights, column_of_weights = read_measure(weight_column, unused=np.isnan(y))
    exposures, column_of_exposures = read_measure(exposure_column)
    written = {cells.name: cells for cells in roles.written}
    for column in (column for column in roles.features if not column.expected):
        if (cells := leave_out_identifier(column, tasks, key)) is not None:
            written.setdefault(column.name, cells)
    named = {str(name): kind for name, kind in kinds.items()}
    rest = Remainder(
        () if is_wide else tuple(written.values()), tuple(drop), named, label=source.label
    )
    X, columns = roles.read_features(len(tasks))
    key_names = (like.task_columns if like else ()) or tuple(column.name for column in key)
    task = key_names if len(key_names) > 1 else key_names[0] if key_names else layouts.SERIES
    schema = Schema(columns, labels, task, date_format=plan.date_format, layout=plan.layout)
    schema = attrs.evolve(
        schema, weight=like.weight if like else column_of_weights, exposure=column_of_exposures
    )
    if times is None:
        likely_time = None if like else panels.panel_column(X, columns, tasks)
        rows = Rows(names, tasks, X, y, y[:0], y[:0], weights, exposures)
        if shuffle is None:
            rest = attrs.evolve(rest, is_sorted=source.is_whole and order.is_sorted(rows, schema))
        if rest.is_sorted:
            source.note(order.NOTICE)
            groups = order.mixed(rows, schema)
        else:
            groups = grouped(tasks, np.random.default_rng(seed) if shuffle else None)
        table = _table(roles, schema, rows, groups)
        return attrs.evolve(table, likely_time=likely_time, remainder=rest)

    schema = attrs.evolve(
        schema,
        time=times.column,
        time_parts=like.time_parts if like else times.parts,
        seasons=plan.seasons,
        zone=like.zone if like else times.zone,
        sum_by=plan.sum_by,
    )
    rows = Rows(names, tasks, X, y, times.utc, times.local, weights, exposures)
    if is_wide:
        is_dropped = like is not None and name_key(like.target.name) in map(name_key, drop)
        rows = _unpivoted(rows, values, plan, blank=is_dropped)
    if plan.sum_by:
        schema = _summable(source, schema, is_first=like is None)
    elif source.is_whole and not np.isnan(rows.y).all():
        dates = times.column.kind == "date"
        is_daily = dates and not (rows.local % 1).any()
        panels.note_spacing(source, rows.tasks, rows.local if is_daily else rows.utc, dates=dates)
    table = attrs.evolve(_table(roles, schema, rows, grouped(rows.tasks, None)), remainder=rest)
    return as_panel(table, rows.utc, rows.local)


def _labels(
    column: RawColumn | None, rows: int, like: Schema | None, may_be_number: bool
) -> tuple[Array, Target]:
    if column:
        return read_target(
            column, like.target if like else None, whole=True, may_be_number=may_be_number
        )
    return np.full(rows, np.nan), like.target if like else Target(layouts.VALUE)


def _unpivoted(rows: Rows, columns: Sequence[RawColumn], plan: Plan, *, blank: bool) -> Rows:
    are_series = plan.layout == "series in columns"
    values = layouts.read_values(columns, "series" if are_series else "period")
    if blank:
        values[:] = np.nan
    if not are_series:
        if len(rows.names) < len(values) and not plan.sum_by:
            columns[0].source.note(
                f"its {len(values):,} rows belong to {len(rows.names):,} task(s). If each row is a "
                "series, name more columns with `task=`."
            )
        return reshaping.by_period(rows, values)
    names = [task_name(column.name) for column in columns]
    if len(set(names)) < len(names):
        raise columns[0].source.error("two columns name one series. Rename one of them.")
    return reshaping.by_series(rows, names, values)


def _summable(source: Source, schema: Schema, *, is_first: bool) -> Schema:
    """The schema of rows that are to be added up."""
    target, unit = schema.target, schema.sum_by
    if schema.time and schema.time.kind != "date":
        raise source.error(f"its times are plain numbers, which have no {unit}s. {FORMAT_ADVICE}")
    if target.word_levels or (target.words and not is_boolean(target)):
        raise source.error(f"{target.name!r} holds classes, and only numbers can be added up.")
    source.notices[:] = [notice for notice in source.notices if THIRD_VALUE not in notice]
    amount = attrs.evolve(target, classes=None, words=None, is_amount=False)
    return attrs.evolve(schema, target=amount) if is_first else schema


def _table(roles: Roles, schema: Schema, rows: Rows, groups: tuple[Indices, ...]) -> Table:
    task_order, *places = groups
    names = tuple(map(rows.names.__getitem__, task_order.tolist()))
    kept = None if schema.layout.endswith("in columns") else roles.source.kept
    about = shared(schema, roles.like), tuple(roles.source.notices), roles.readings(), names
    return Table(
        *about,
        rows.X,
        rows.y,
        places[0],
        places[1],
        kept,
        weight=rows.weight,
        exposure=rows.exposure,
    )
