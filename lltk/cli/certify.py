"""`lltk certify`."""

from __future__ import annotations

from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from lltk import reports
from lltk.cli import common
from lltk.cli.terminal import INTERRUPTED, print_table, stop_requests, tracked
from lltk.reports.certificates import certificates_as_json, print_certificates
from lltk.reports.text import counted, printable
from lltk.workflows.resuming import check_outputs

WAITING = 3


class Mode(StrEnum):
    pool = "pool"
    population = "population"


def _option(flag: str, metavar: str, text: str, **limits: Any) -> Any:
    return typer.Option(flag, metavar=metavar, help=text, show_default=False, **limits)


_Epsilon = _option("--epsilon", "E", "The largest error of a certified task. Default: 0.1.")
_Delta = _option("--delta", "D", "The chance that any certificate is false. Default: 0.05.")
_Mode = _option("--mode", "pool|population", "Certify these rows (default), or new ones.")
_Budget = _option("--budget", "N", "The most labels, for all tasks and runs together.", min=0)
_Meta = _option("--meta", "M", "The meta-updater. Default: vote-sequential.")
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
    from lltk.workflows.labelling import LabellingSession

    with LabellingSession(
        table,
        task=task,
        target=target,
        drop=drop or (),
        kinds=common.parse_kinds(kind),
        encoding=encoding,
        skip_missing_task=skip_missing_task,
        state=state,
        requests=requests,
        epsilon=epsilon,
        delta=delta,
        mode=mode.value if mode else None,
        meta=meta,
        learner=learner,
        ground=ground,
        seed=seed,
        budget=budget,
        batch=batch,
    ) as session:
        check_outputs([table, session.state, session.requests], predictions, report)
        print_table(session.table, stderr=json)
        resumable = state or session.state.exists()
        with stop_requests(enabled=bool(resumable)) as stopping:
            asked = session.run(stopping=stopping, progress=partial(tracked, doing="Certifying"))
            if stopping():
                common.tell(
                    "Interrupted. The work so far is saved: run the same command again to go on."
                )
                raise typer.Exit(INTERRUPTED)

    outcome, schema = session.report(), session.table.schema
    if predictions:
        session.write_predictions(predictions)
    if report:
        title = f"Certificates for {schema.target.name}, by {' and '.join(schema.task_columns)}"
        reports.write_html(outcome, report, title=title)
    if json:
        common.print_json(certificates_as_json(outcome) | {"mode": session.mode, "waiting": asked})
    else:
        print_certificates(outcome, common.console())
    if asked:
        file, kept = printable(str(session.requests)), printable(str(session.state))
        common.tell(
            f"\nWaiting for {counted(asked, 'label')}. In {file}, fill in {target!r} with "
            f"{session.choices}, or ? if you cannot tell.\n"
            f"Then run the same command again. Keep {kept}: it holds your answers."
        )
        raise typer.Exit(WAITING)
