"""The `lltk` command. Each subcommand is a function in a module of the same name."""

import atexit
import copy
import gc
import io
import logging
import os
import sys
import traceback
from importlib import import_module
from typing import Annotated, Any

import typer
from typer.core import TyperCommand, TyperOption

import lltk
from lltk.components import Component
from lltk.core.errors import LltkError, cause
from lltk.registry.loading import KINDS
from lltk.reports.flags import on_command_line
from lltk.reports.text import printable

COMMANDS = (
    "run",
    "predict",
    "forecast",
    "explain",
    "forget",
    "certify",
    "compare",
    "plugins",
    "check",
    "demo",
    "reproduce",
)
_OBJECTS_PER_COLLECTION = 500_000
BAD_INPUT = 2  # the exit status


class _Command(TyperCommand):
    """A command that refuses two values for an option that takes one."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        collector = copy.copy(self)
        collector.params = [copy.copy(parameter) for parameter in self.params]
        single = [
            option
            for option in collector.params
            if isinstance(option, TyperOption) and not (option.multiple or option.is_flag)
        ]
        for option in single:
            option.multiple = True
        given, _, _ = collector.make_parser(ctx).parse_args(list(args))
        for option in single:
            values = given.get(option.name or "")
            if isinstance(values, list) and len(set(values)) > 1:
                listed = " and ".join(map(repr, dict.fromkeys(values)))
                raise LltkError(f"{option.opts[0]} takes one value, and was given {listed}.")
        return super().parse_args(ctx, args)


class _PrintableLog(logging.Formatter):
    """Spells out the control characters that a table may bring into a notice."""

    def format(self, record: logging.LogRecord) -> str:
        return _printable_lines(super().format(record))


def application() -> typer.Typer:
    """The command line. A command imports what is slow to load only when it runs."""
    app = typer.Typer(
        help="Lifelong learning: each task in a stream starts from what the earlier ones taught.",
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )
    for name in COMMANDS:
        command = getattr(import_module(f"lltk.cli.{name}"), name)
        summary = (command.__doc__ or "").partition("\n")[0]  # which is then wrapped, and not cut
        app.command(name, cls=_Command, short_help=summary)(command)
    app.callback()(_options)
    return app


def _show_version(asked: bool) -> None:
    if asked:
        print("lltk", lltk.__version__)
        raise typer.Exit


def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """The options that come before a command."""


def main() -> None:
    """Run a command. Bad input, or a component that crashes, ends with one message."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # a narrow encoding must not end a finished run
        sys.stdout.reconfigure(errors="backslashreplace")
    log, handler = logging.getLogger("lltk"), logging.StreamHandler(sys.stderr)
    handler.setFormatter(_PrintableLog())
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    # The libraries make many objects that all stay alive. Searching those costs most of a second.
    gc.set_threshold(_OBJECTS_PER_COLLECTION)
    atexit.register(gc.freeze)
    # SciPy's BLAS then need not be loaded only to have its threads limited.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    token = on_command_line.set(True)
    try:
        application()(prog_name="lltk")
    except Exception as error:
        message = str(error) if isinstance(error, LltkError) else _component_failure(error)
        if message is None:
            raise
        print("Error:", _printable_lines(message), file=sys.stderr)
        sys.exit(BAD_INPUT)
    finally:
        on_command_line.reset(token)
        log.removeHandler(handler)


def _printable_lines(text: str) -> str:
    return "\n".join(map(printable, text.split("\n")))


def _component_failure(error: Exception) -> str | None:
    """A message that names the innermost component in an error's traceback, if there is one."""
    for frame, line in reversed(list(traceback.walk_tb(error.__traceback__))):
        if isinstance(culprit := frame.f_locals.get("self"), Component):
            return (
                f"The {KINDS[culprit.kind].title} {culprit.name} failed at "
                f"{frame.f_code.co_filename}:{line}: {cause(error)}"
            )
    return None
