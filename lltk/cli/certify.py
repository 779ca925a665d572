"""`lltk certify`."""

from __future__ import annotations

from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from lltk import reports
from lltk.cli import common
from lltk.cli.terminal import INTERRUPTED, print_table, stop_requests, tracked
from lltk.core.errors import LltkError
from lltk.reports.certificates import certificates_as_json, effort, print_certificates
from lltk.reports.text import counted, printable
from lltk.workflows.resuming import check_outputs

if TYPE_CHECKING:
    from lltk.labelling import LabellingSession, QuestionSession

WAITING = 3


class Mode(StrEnum):
    pool = "pool"
    population = "population"


def _option(flag: str, metavar: str, text: str, **limits: Any) -> Any:
    return typer.Option(flag, metavar=metavar, help=text, show_default=False, **limits)


_Task = _option("--task", "COL", "The column that names each row's task. Repeat it for a key.")
_Target = _option("--target", "COL", "The column of labels.")
_Questions = typer.Option("--questions", help="Each column of yes, no or nothing is a question.")
_Recall = _option("--recall", "R", "With --questions, the least recall, in place of --epsilon.")
_Precision = _option("--precision", "P", "With --questions, the least precision.")
_Filled = _option("--filled", "FILE.csv", "With --questions, where to write the table filled in.")
_Epsilon = _option("--epsilon", "E", "The largest error of a certified task. Default: 0.1.")
_Delta = _option("--delta", "D", "The chance that any certificate is false. Default: 0.05.")
_Mode = _option("--mode", "pool|population", "Certify these rows (default), or new ones.")
_Budget = _option("--budget", "N", "The most labels, for all tasks and runs together.", min=0)
_Meta = _option("--meta", "M", "The meta-updater. Default: vote-sequential.")
_Requests = _option("--requests", "FILE.csv", "Where to ask for labels. Default: beside the state.")
_Batch = _option("--batch", "N", "About how many labels to ask for at once. Default: 300.", min=1)


def certify(
    table: common.TableArgument,
    task: Annotated[list[str] | None, _Task] = None,
    target: Annotated[str | None, _Target] = None,
    questions: Annotated[bool, _Questions] = False,
    epsilon: Annotated[float | None, _Epsilon] = None,
    recall: Annotated[float | None, _Recall] = None,
    precision: Annotated[float | None, _Precision] = None,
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
    batch: Annotated[int | None, _Batch] = None,
    filled: Annotated[Path | None, _Filled] = None,
    predictions: common.PredictionsOption = None,
    report: common.ReportOption = None,
    trust: common.TrustOption = False,
    json: common.JsonOption = False,
) -> None:
    """Certify every task or question of a table, with few labels.

    Where labels are empty, it writes the rows that it needs to a file and exits with status 3.
    Fill them in, and run the same command again.
    """
    from lltk.labelling import LabellingSession, QuestionSession

    options: dict[str, Any] = {
        "drop": drop or (),
        "kinds": common.parse_kinds(kind),
        "encoding": encoding,
        "state": state,
        "requests": requests,
        "epsilon": epsilon,
        "delta": delta,
        "mode": mode.value if mode else None,
        "meta": meta,
        "learner": learner,
        "ground": ground,
        "seed": seed,
        "budget": budget,
        "trust": trust,
    }
    wide = {"recall": recall, "precision": precision}
    long = {
        "task": task,
        "target": target,
        "batch": batch,
        "skip_missing_task": skip_missing_task or None,
    }
    session: LabellingSession | QuestionSession
    if questions:
        _refuse(long, "is for a long table, and cannot go with --questions.")
        session = QuestionSession(table, **wide, **options)
    else:
        _refuse({**wide, "filled": filled}, "needs --questions, and a column for each question.")
        if not (task and target):
            raise LltkError("Name the columns with --task and --target, or give --questions.")
        options |= {name: value for name, value in long.items() if value is not None}
        session = LabellingSession(table, **options)

    with session:
        if isinstance(session, QuestionSession) and session.table.has_gaps:
            filled = filled or session.state.with_name(f"{table.stem}.filled.csv")
        check_outputs([table, session.state, session.requests], predictions, report, filled)
        print_table(session.table, stderr=json)
        resumable = state or session.state.exists()
        with stop_requests(enabled=bool(resumable)) as stopping:
            asked = session.run(stopping=stopping, progress=partial(tracked, doing="Certifying"))
            if stopping():
                common.tell(
                    "Interrupted. The work so far is saved: run the same command again to go on."
                )
                raise typer.Exit(INTERRUPTED)

    if predictions:
        session.write_predictions(predictions)
    if isinstance(session, QuestionSession):
        _publish_questions(session, asked, report, filled, json=json)
    else:
        _publish_tasks(session, asked, report, json=json)
    if asked:
        kept = printable(str(session.state))
        common.tell(f"Then run the same command again. Keep {kept}: it holds your answers.")
        raise typer.Exit(WAITING)


def _refuse(options: dict[str, Any], why: str) -> None:
    for name, value in options.items():
        if value is not None:
            raise LltkError(f"--{name.replace('_', '-')} {why}")


def _publish_tasks(session: LabellingSession, asked: int, page: Path | None, *, json: bool) -> None:
    outcome, schema = session.report(), session.table.schema
    if page:
        title = f"Certificates for {schema.target.name}, by {' and '.join(schema.task_columns)}"
        reports.write_html(outcome, page, title=title)
    if json:
        common.print_json(certificates_as_json(outcome) | {"mode": session.mode, "waiting": asked})
    else:
        print_certificates(outcome, common.console())
    if asked:
        common.tell(
            f"\nWaiting for {counted(asked, 'label')}. In {printable(str(session.requests))}, fill "
            f"in {schema.target.name!r} with {session.choices}, or ? if you cannot tell."
        )


def _publish_questions(
    session: QuestionSession, asked: int, page: Path | None, filled: Path | None, *, json: bool
) -> None:
    outcome, read = session.report(), session.rows_read
    if page:
        reports.write_html(outcome, page, title="Certificates for the questions")
    if json:
        content = certificates_as_json(outcome)
        for entry, task in zip(content["tasks"], outcome.tasks, strict=True):
            entry |= {"yes": task.facts.get("yes"), "forecast": task.facts["forecast"]}
        forecast = sum(entry["forecast"] for entry in content["tasks"])
        own = {"mode": session.mode, "waiting": asked, "rows_read": read, "forecast": forecast}
        common.print_json(content | own)
    else:
        print_certificates(outcome, common.console(), note=effort(outcome, read))
    if filled and (not asked or any(task.certified for task in outcome.tasks)):
        session.write_filled(filled)
        common.tell(f"\nThe table, filled in as far as is certified: {printable(str(filled))}")
    if asked:
        rows = len({row for task in outcome.tasks for row in task.facts["waiting"]})
        common.tell(
            f"\nWaiting for {counted(asked, 'answer')} on {counted(rows, 'row')}. In "
            f"{printable(str(session.requests))}, fill in the empty cells with yes or no, or ? if "
            "you cannot tell."
        )
