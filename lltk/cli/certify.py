"""`lltk certify`."""

from __future__ import annotations

from contextlib import nullcontext
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import attrs
import typer

from lltk import reports
from lltk.certifying import open_ledger
from lltk.cli import common
from lltk.cli.columns import print_notices, print_readings
from lltk.cli.progress import tracked
from lltk.cli.resuming import INTERRUPTED, check_outputs, opened, stop_requests
from lltk.components import MetaUpdater
from lltk.core.errors import LltkError
from lltk.core.specs import parse_spec
from lltk.engine import Engine
from lltk.registry.lookup import find
from lltk.registry.options import construct, option_fields
from lltk.reports.certificates import certificates_as_json, print_certificates
from lltk.reports.text import counted, printable
from lltk.state.files import locked

if TYPE_CHECKING:
    from lltk.workflows.labelling.sittings import Sitting

WAITING = 3
_DEFAULT_META = "vote-sequential"


class Mode(StrEnum):
    pool = "pool"
    population = "population"


def _option(flag: str, metavar: str, text: str, **limits: Any) -> Any:
    return typer.Option(flag, metavar=metavar, help=text, show_default=False, **limits)


_Epsilon = _option("--epsilon", "E", "The largest error of a certified task. Default: 0.1.")
_Delta = _option("--delta", "D", "The chance that any certificate is false. Default: 0.05.")
_Mode = _option("--mode", "pool|population", "Certify these rows (default), or new ones.")
_Budget = _option("--budget", "N", "The most labels, for all tasks and runs together.", min=0)
_Meta = _option("--meta", "M", f"The meta-updater. Default: {_DEFAULT_META}.")
_Requests = _option("--requests", "FILE.csv", "Where to ask for labels. Default: beside the state.")
_Batch = _option("--batch", "N", "About how many labels to ask for at once. Default: 300.", min=1)


def certify(
    table: common.TableArgument,
    task: common.TaskOption,
    target: common.TargetOption,
    epsilon: Annotated[float | None, _Epsilon] = None,
    delta: Annotated[float | None, _Delta] = None,
    mode: Annotated[Mode | None, _Mode] = None,
    budget: Annotated[int | None, _Budget] = None,
    drop: common.DropOption = None,
    kind: common.KindOption = None,
    encoding: common.EncodingOption = None,
    skip_missing_task: common.SkipMissingTaskOption = False,
    meta: Annotated[str | None, _Meta] = None,
    learner: common.LearnerOption = None,
    ground: common.GroundOption = None,
    seed: common.SeedOption = None,
    state: common.StateOption = None,
    requests: Annotated[Path | None, _Requests] = None,
    batch: Annotated[int, _Batch] = 300,
    predictions: common.PredictionsOption = None,
    report: common.ReportOption = None,
    json: common.JsonOption = False,
) -> None:
    """Certify a low error on every task, with few labels.

    Where labels are empty, it writes the rows that it needs to a file and exits with status 3.
    Fill them in, and run the same command again.
    """
    from lltk.workflows.labelling.labelled import TableFile
    from lltk.workflows.labelling.sittings import Sitting

    # A person's labels are always kept: without --state, in a file beside the table.
    kept = state or table.with_name(f"{table.stem}.certify.lltk")
    state = kept if state or kept.exists() else None
    with opened(state, learner=learner, ground=ground, seed=seed) as engine:
        source = TableFile(
            table,
            task=task,
            target=target,
            drop=drop or (),
            kinds=common.parse_kinds(kind),
            encoding=encoding,
            skip_missing_task=skip_missing_task,
            like=engine.schema,
            known=engine._known(),
        )
        tasks = source.table
        terms = _Terms(meta, {"epsilon": epsilon, "delta": delta}, mode)
        if state and state.exists():
            terms.confirm(engine, state)
        else:
            engine = terms.begin(engine, len(tasks))
        sitting = Sitting(engine, source, kept, requests, batch)
        requests = sitting.requests
        check_outputs([table], kept, requests, predictions, report)
        print_notices(tasks)
        print_readings(tasks, stderr=json)
        if state:
            engine.check_saveable()
        if budget is not None:
            sitting.ledger.budget = budget

        def save(asked: int) -> None:
            if state or asked:
                with nullcontext() if state else locked(kept):
                    engine.save(kept)

        with stop_requests() if state else nullcontext(lambda: False) as stopping:
            asked = sitting.run(save, stopping, lambda tasks: tracked(tasks, "Certifying"))
            if stopping():
                _tell("Interrupted. The work so far is saved: run the same command again to go on.")
                raise typer.Exit(INTERRUPTED)
    _publish(sitting, asked, predictions, report, json=json)
    if asked:
        _tell(
            f"\nWaiting for {counted(asked, 'label')}. In {printable(str(requests))}, fill in "
            f"{target!r} with {sitting.spelling.choices()}, or ? if you cannot tell.\n"
            f"Then run the same command again. Keep {printable(str(kept))}: it holds your answers."
        )
        raise typer.Exit(WAITING)


@attrs.frozen
class _Terms:
    """What the certificates rest on. A state fixes these, so nobody can shop for a pass."""

    meta: str | None
    flags: dict[str, float | None]
    mode: Mode | None

    def begin(self, blank: Engine, tasks: int) -> Engine:
        name, options = self._spec(_DEFAULT_META)
        kind = find("meta", name)
        if issubclass(kind, MetaUpdater) and kind.certify is MetaUpdater.certify:
            raise LltkError(f"{name} does not certify tasks: use `lltk run`.")
        if "planned" in option_fields(kind):
            options.setdefault("planned", tasks)
        choices = {**blank.choices, "meta": construct(kind, options)}
        return Engine(**choices, mode="population" if self.mode == "population" else "pool")

    def confirm(self, engine: Engine, state: Path) -> None:
        saved = engine.choices["meta"]
        if not saved.certifies:
            raise LltkError(f"{state} was made with {saved.name}, which does not certify tasks.")
        name, options = self._spec(saved.name)
        fixed = {"meta": saved.name, "mode": open_ledger(engine._attachments).mode}
        for key, value in {"meta": name, "mode": self.mode or fixed["mode"], **options}.items():
            if value != (old := fixed.get(key, getattr(saved, key, None))):
                raise LltkError(
                    f"{state} was made with {key} {old}, not {value}, and its certificates rest "
                    "on that. Leave the option out to go on with it, or name a new state file."
                )

    def _spec(self, default: str) -> tuple[str, dict[str, Any]]:
        name, options = parse_spec(self.meta or default)
        for key, value in self.flags.items():
            if value is not None and options.setdefault(key, value) != value:
                raise LltkError(f"--{key} is {value}, but --meta sets it to {options[key]}.")
        return name, options


def _publish(
    sitting: Sitting, asked: int, predictions: Path | None, page: Path | None, *, json: bool
) -> None:
    report = sitting.report()
    if predictions:
        sitting.write_predictions(predictions)
    if page:
        schema = sitting.table.schema
        title = f"Certificates for {schema.target.name}, by {' and '.join(schema.task_columns)}"
        reports.write_html(report, page, title=title)
    if json:
        own = {"mode": sitting.ledger.mode, "waiting": asked}
        common.print_json(certificates_as_json(report) | own)
    else:
        print_certificates(report, common.console())


def _tell(text: str) -> None:
    common.console(stderr=True).print(text, soft_wrap=True)
