"""`lltk check`: property-test a component or a plugin."""

from collections import Counter
from typing import Annotated

import typer

from lltk.cli.common import JsonOption, SeedOption, console, print_json
from lltk.core.errors import LltkError

_STYLES = {"passed": "green", "failed": "bold red", "skipped": "dim", "exempt": "yellow"}
_FIELDS = ("subject", "check", "status", "rule", "detail", "example")


def check(
    name: Annotated[
        str,
        typer.Argument(
            metavar="[KIND/]NAME",
            help="A plugin, or a component with any options. "
            "KIND is ground, learner, meta, bound or plugin.",
        ),
    ],
    exempt: Annotated[
        list[str] | None,
        typer.Option(metavar="CHECK=REASON", help="Do not run a check, and say why. Repeatable."),
    ] = None,
    examples: Annotated[
        int, typer.Option(metavar="N", min=1, help="Examples to try in each check.")
    ] = 30,
    seed: SeedOption = None,
    as_json: JsonOption = False,
) -> None:
    """Property-test a component, or every component of a plugin."""
    try:
        from lltk.testing.cases import cases_of
        from lltk.testing.rules import SearchSettings
    except ModuleNotFoundError as error:
        if error.name != "hypothesis":
            raise
        raise LltkError(
            "lltk check needs the testing extra: pip install 'lltk-lifelong[testing]'"
        ) from None
    from lltk.reports.text import printable

    reasons = dict(item.partition("=")[::2] for item in exempt or ())
    cases = cases_of(name, SearchSettings(examples, seed or 0), reasons)
    out, subject = console(stderr=as_json), None
    for case in cases:
        if case.subject is not subject:
            out.print(printable(str(subject := case.subject)), style="bold")
        found = case.outcome
        note = "" if found.status == "failed" else found.detail
        out.print(f"  {found.status:8}", style=_STYLES[found.status], end="")
        out.print(printable(f"{found.check:28}{note}".rstrip()), soft_wrap=True)

    outcomes = [case.outcome for case in cases]
    counts = Counter[str](found.status for found in outcomes)
    for found in (found for found in outcomes if found.status == "failed"):
        out.print("", *map(printable, str(found).splitlines()), sep="\n", soft_wrap=True)
    out.print("\n" + ", ".join(f"{counts[s]} {s}" for s in _STYLES if s in counts) + ".")
    if as_json:
        print_json({"checks": [{f: getattr(found, f) for f in _FIELDS} for found in outcomes]})
    raise typer.Exit(1 if counts["failed"] else 0)
