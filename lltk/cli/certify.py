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
from lltk.core.results import Report
from lltk.reports.certificates import certificates_as_json, effort, print_certificates
from lltk.reports.text import counted, printable
from lltk.workflows.resuming import check_outputs

if TYPE_CHECKING:
    from lltk.labelling import LabellingSession

WAITING = 3


class Mode(StrEnum):
    pool = "pool"
    population = "population"


class Asking(StrEnum):
    rows = "rows"
    cells = "cells"


def _option(flag: str, metavar: str, text: str, **limits: Any) -> Any:
    return typer.Option(flag, metavar=metavar, help=text, show_default=False, **limits)


_Task = _option("--task", "COL", "The column that names each row's task. Repeat it for a key.")
_Target = _option("--target", "COL", "The column of labels.")
_Questions = typer.Option("--questions", help="Each column of yes, no or nothing is a question.")
_Choice = _option("--choice", "COL", "The column that holds one category of many.")
_Options = _option("--option", "NAME", "With --choice, a category. Default: those in the column.")
_Recall = _option("--recall", "R", "With --questions, the least recall of each.")
_Precision = _option("--precision", "P", "With --questions, the least precision of each.")
_Pooled = typer.Option(
    "--pooled", help="One claim for all questions. Default: recall and precision 0.8, pooled."
)
_Ask = _option("--ask", "rows|cells", "Show each row once (default), or ask for fewest answers.")
_Serve = typer.Option("--serve", help="Label in the browser, one row at a time.")
_Filled = _option("--filled", "FILE.csv", "Where to write a wide table, filled in.")
_Epsilon = _option(
    "--epsilon", "E", "The largest error. Default: 0.1, or less if a constant answer would pass."
)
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
    choice: Annotated[str | None, _Choice] = None,
    option: Annotated[list[str] | None, _Options] = None,
    epsilon: Annotated[float | None, _Epsilon] = None,
    recall: Annotated[float | None, _Recall] = None,
    precision: Annotated[float | None, _Precision] = None,
    pooled: Annotated[bool, _Pooled] = False,
    ask: Annotated[Asking | None, _Ask] = None,
    serve: Annotated[bool, _Serve] = False,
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
    Fill them in, and run the same command again. With --serve, answer in the browser instead.
    """
    from lltk.labelling import LabellingSession
    from lltk.tables.questions import QuestionTable

    if target and not task:
        raise LltkError("A long table needs --task as well as --target.")
    if target and filled:
        raise LltkError("--filled needs --questions or --choice.")
    long: dict[str, Any] = {"task": task, "skip_missing_task": skip_missing_task}
    session = LabellingSession(
        table,
        target=target,
        questions=questions,
        choice=choice,
        option=option or (),
        state=state,
        requests=requests,
        epsilon=epsilon,
        recall=recall,
        precision=precision,
        pooled=pooled,
        ask=ask.value if ask else None,
        delta=delta,
        mode=mode.value if mode else None,
        meta=meta,
        learner=learner,
        ground=ground,
        seed=seed,
        budget=budget,
        batch=batch,
        serve=serve,
        trust=trust,
        drop=drop or (),
        kinds=common.parse_kinds(kind),
        encoding=encoding,
        **{name: value for name, value in long.items() if value},
    )
    with session:
        if isinstance(session.table, QuestionTable) and session.table.has_gaps:
            filled = filled or session.state.with_name(f"{table.stem}.filled.csv")
        check_outputs([table, session.state, session.requests], predictions, report, filled)
        print_table(session.table, stderr=json)
        with stop_requests(enabled=bool(serve or state or session.state.exists())) as stopping:
            asked = session.run(stopping=stopping, progress=partial(tracked, doing="Certifying"))
            if stopping():
                common.tell(
                    "Interrupted. The work so far is saved: run the same command again to go on."
                )
                raise typer.Exit(INTERRUPTED)

    if predictions:
        session.write_predictions(predictions)
    outcome = session.report()
    if report:
        title = f"Certificates for {target}, by {' and '.join(task or ())}"
        wide = f"Certificates for {choice or 'the questions'}"
        reports.write_html(outcome, report, title=title if target else wide)
    _publish(session, outcome, asked, wide=not target, json=json)
    if filled and (not asked or any(task.facts["covered"] for task in outcome.tasks)):
        session.write_filled(filled)
        common.tell(f"\nThe table, filled in, with who gave each answer: {printable(str(filled))}")
    if asked:
        _ask_for_labels(session, outcome, asked, target, questions=questions)
        raise typer.Exit(WAITING)


def _publish(
    session: LabellingSession, outcome: Report, asked: int, *, wide: bool, json: bool
) -> None:
    read, shown = session.rows_read, session.rows_shown
    if json:
        own = {"mode": session.mode, "waiting": asked, "rows_read": read, "rows_shown": shown}
        common.print_json(certificates_as_json(outcome) | own)
    else:
        note = effort(outcome, read, shown) if wide else ""
        print_certificates(outcome, common.console(), note=note)


def _ask_for_labels(
    session: LabellingSession, outcome: Report, asked: int, target: str | None, *, questions: bool
) -> None:
    rows = len({row for task in outcome.tasks for row in task.facts["waiting"]})
    cells = repr(target) if target else "the empty cells"
    amount = f"{counted(asked, 'answer')} on {counted(rows, 'row')}"
    common.tell(
        f"\nWaiting for {counted(asked, 'label') if target else amount}. In "
        f"{printable(str(session.requests))}, fill in {cells} "
        f"with {session.choices}, or ? if you cannot tell."
    )
    if questions:
        common.tell("Or mark a row's yeses with x, or write none, and leave its other cells blank.")
    kept = printable(str(session.state))
    common.tell(f"Then run the same command again. Keep {kept}: it holds your answers.")
