"""A MkDocs hook that adds the reference, which it writes from the docstrings and the commands."""

import inspect
from importlib import import_module
from pathlib import Path

import typer
from mkdocs.structure.files import File

from lltk.cli import application
from lltk.core.specs import format_value
from lltk.registry.loading import KINDS
from lltk.registry.lookup import offers
from lltk.registry.options import option_fields
from lltk.testing.checks import CHECKS

ROOT = Path(__file__).parents[2]
MODULES = ("tables", "workflows", "reports", "comparing", "datasets", "testing", "numerics")
FIRST = ("Engine", "read_tasks", "Task", "Report", "Result", "Explanation", "compare", "evaluate")
BASES = ("components.base.Component", "components.certifiers.PoolCertifier", "core.batches.Visits")
MAIN = ("run", "learn", "predict", "predict_table", "forecast", "explain", "save", "load")
PLUGINS = sorted(path.name for path in (ROOT / "plugins").glob("lltk_*"))


def on_files(files, config):
    pages = {
        "index.md": top_level("README.md"),
        "contributing.md": top_level("CONTRIBUTING.md"),
        "reference/commands.md": commands(),
        "reference/components.md": components(),
        "reference/checks.md": checks(),
        "reference/lltk.md": ["# The package lltk", *names("lltk", level=2), *bases()],
        "reference/modules.md": packages("Further modules", [f"lltk.{own}" for own in MODULES]),
        "reference/plugins.md": packages("The plugins' names", PLUGINS),
        "wide.css": [".md-grid { max-width: 68rem; }"],  # room for what the commands print
    }
    for path, lines in pages.items():
        files.append(File.generated(config, path, content="\n".join(lines)))
    return files


def top_level(name):
    """A page from the top of the repository, with its links as the site needs them."""
    text = (ROOT / name).read_text(encoding="utf-8")
    return text.replace("](docs/", "](").replace("](CONTRIBUTING", "](contributing").splitlines()


def commands():
    yield "# Commands"
    for name, command in typer.main.get_command(application()).commands.items():
        usage = " ".join(command.collect_usage_pieces(typer.Context(command)))
        usage = usage.replace("{", "").replace("}", "")
        yield from ["", f"## lltk {name}", "", f"`lltk {name} {usage}`", "", command.help, ""]
        yield from ["| Argument or option | Meaning |", "|---|---|"]
        for own in command.params:
            meaning = own.help or ""
            if own.param_type_name == "argument":
                written = own.metavar or own.name.upper()
            else:
                written = own.opts[0] + ("" if own.is_flag else f" {own.metavar or 'VALUE'}")
                meaning += f" Default: {own.default}." if own.default else ""
            yield f"| <code>{cell(written).replace(' ', '&nbsp;')}</code> | {cell(meaning)} |"


def components():
    yield "# Components\n\nEach name links to the class that explains its options."
    for key, kind in KINDS.items():
        yield from [
            "",
            f"## {kind.heading}",
            "",
            "| Name | What it is | Options |",
            "|---|---|---|",
        ]
        for plugin, cls in sorted(offers(key), key=lambda offer: offer[1].name):
            if plugin.name in PLUGINS:
                link = f"[`{cls.name}`][{plugin.name}.{cls.__name__}]"
                public = cls.__name__ in import_module(plugin.name).__all__
                options = ", ".join(option(*item) for item in option_fields(cls).items())
                summary = cell(inspect.getdoc(cls).partition("\n")[0])
                yield f"| {link if public else f'`{cls.name}`'} | {summary} | {options} |"


def checks():
    yield "# Checks\n\n[`lltk check`](../testing.md) runs these, in this order.\n"
    yield from ["| Check | Kinds of component | Rule |", "|---|---|---|"]
    for check in CHECKS.values():
        yield f"| `{check.name}` | {', '.join(check.kinds)} | {cell(check.rule)} |"


def bases():
    """The classes that public ones inherit from or refer to, but that users need not import."""
    yield "\n## Bases and protocols\n\nYou need not import these."
    for path in BASES:
        yield f"\n::: lltk.{path}\n    options:\n      heading_level: 3"


def option(name, field):
    plain = type(field.default) in (bool, int, float, str)
    return f"`{name}={format_value(field.default)}`" if plain else f"`{name}`"


def packages(title, modules):
    yield f"# {title}"
    for module in modules:
        yield from ["", f"## {module}", "", inspect.getdoc(import_module(module))]
        yield from names(module, level=3)


def names(module, level):
    """A directive for each public name. Constants have no docstrings, so they are only listed."""
    imported = import_module(module)
    public = [name for name in FIRST if name in imported.__all__]
    public += sorted(set(imported.__all__) - set(public), key=str.lower)
    constants = [name for name in public if name.isupper()]
    if constants:
        yield f"\nConstants: {', '.join(f'`{name}`' for name in constants)}."
    for name in (name for name in public if name not in constants):
        yield f"\n::: {module}.{name}\n    options:\n      heading_level: {level}"
        if name == "Engine":  # its bases only divide its code
            rest = [own for own in dir(imported.Engine) if own[0] != "_" and own not in MAIN]
            yield "      inherited_members: true\n      show_bases: false"
            yield f"      members: [{', '.join([*MAIN, *rest])}]"


def cell(text):
    return text.replace("|", "&#124;").replace("[", "&#91;").replace("\n", " ")
