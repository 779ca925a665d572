"""`lltk plugins`."""

import inspect
from collections import Counter
from typing import Any

import attrs

from lltk.cli.common import JsonOption, console, print_json
from lltk.components import Component
from lltk.core.specs import format_value
from lltk.registry import lookup as registry
from lltk.registry.loading import KINDS
from lltk.registry.options import option_fields


def plugins(json: JsonOption = False) -> None:
    """List every component, and every plugin's failures."""
    listing: dict[str, Any] = {
        kind.plural: [_entry(cls, plugin.name) for plugin, cls in registry.offers(key)]
        for key, kind in KINDS.items()
    }
    listing["failures"] = [
        {"plugin": plugin.name, "cause": failure}
        for plugin in registry.plugins()
        for failure in plugin.failures
    ] + _clashes(listing)
    if json:
        print_json(listing)
    else:
        _print(listing)


def _entry(cls: type[Component], plugin: str) -> dict[str, Any]:
    options = {key: _default(field.default) for key, field in option_fields(cls).items()}
    summary = inspect.cleandoc(cls.__doc__ or "").partition("\n")[0]
    return {"name": cls.name, "plugin": plugin, "options": options, "help": summary}


def _default(value: object) -> str | None:
    """An option's default as a user would type it, or None where the component decides."""
    undecided = value is None or value is attrs.NOTHING or hasattr(value, "factory")
    return None if undecided else format_value(value)


def _clashes(listing: dict[str, Any]) -> list[dict[str, str]]:
    clashes = []
    for kind in KINDS.values():
        entries = listing[kind.plural]
        for name, count in Counter(entry["name"] for entry in entries).items():
            if count > 1:
                owners = [entry["plugin"] for entry in entries if entry["name"] == name]
                cause = f"The {kind.title} {name!r} is offered by {' and '.join(owners)}."
                clashes.append({"plugin": owners[-1], "cause": f"{cause} It cannot be used."})
    return clashes


def _print(listing: dict[str, Any]) -> None:
    from rich.text import Text

    screen = console()
    for kind in KINDS.values():
        screen.print(kind.heading, style="bold underline")
        for entry in listing[kind.plural]:
            screen.print(Text.assemble((entry["name"], "bold"), (f"  {entry['plugin']}", "dim")))
            options = [f"{k}={v}" if v else k for k, v in entry["options"].items()]
            lines = [entry["help"], f"Options: {', '.join(options)}" if options else ""]
            for line in filter(None, lines):
                screen.print(f"    {line}", soft_wrap=True)
        screen.print()
    if not listing["failures"]:
        screen.print("Every plugin loaded.")
        return
    screen.print("Failures", style="bold underline red")
    for failure in listing["failures"]:
        screen.print(f"{failure['plugin']}: {failure['cause']}", soft_wrap=True)
