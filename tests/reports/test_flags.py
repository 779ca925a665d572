"""Messages name Python's arguments, and only the command line shows flags."""

import ast
import json
import re

import polars as pl
import pytest
import typer

import lltk
from lltk.cli import application
from lltk.reports.flags import with_flags
from tests.manual import ROOT


def messages():
    """Each string outside the command line that is not a docstring, with its file."""
    for path in [*ROOT.glob("lltk/**/*.py"), *ROOT.glob("plugins/**/*.py")]:
        if path.parent != ROOT / "lltk" / "cli" and path.name != "flags.py":
            nodes = list(ast.walk(ast.parse(path.read_text(encoding="utf-8"))))
            docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
            for node in nodes:
                if isinstance(node, ast.Constant) and node not in docstrings:
                    yield path.name, str(node.value)


def test_messages_name_no_flag_but_only_arguments_that_have_one():
    texts = list(messages())
    assert [own for own in texts if re.search(r"(?<![\w-])--[a-z]| --$", own[1])] == []
    commands = typer.main.get_command(application()).commands.values()
    flags = {flag for command in commands for option in command.params for flag in option.opts}
    named = {name for _, text in texts for name in re.findall(r"`([a-z_]+)=", text)}
    assert {with_flags(f"`{name}=`") for name in named} - flags <= {"TABLE"}


def test_one_refusal_names_the_argument_in_python_and_the_flag_in_a_shell(cli, tmp_path):
    path = tmp_path / "t.csv"
    path.write_text("shop,x,y\na,1,2\n,2,3\n")
    refused = cli("run", path, "--task", "shop", "--target", "y")
    assert "leave them out with --skip-missing-task." in refused.err
    with pytest.raises(lltk.LltkError, match=r"leave them out with `skip_missing_task=True`\."):
        lltk.read_tasks(path, task="shop", target="y")


@pytest.mark.usefixtures("text_only")
def test_json_and_the_page_of_a_command_name_flags(cli, tmp_path):
    path, page = tmp_path / "t.csv", tmp_path / "page.html"
    rows = [(f"s{task}", row * 7 % 5, task + row**2) for task in range(8) for row in range(12)]
    pl.DataFrame(rows, ["shop", "x", "y"], orient="row").write_csv(path)
    roles = "--task", "shop", "--target", "y", "--meta", "alone", "--no-shuffle"
    printed = cli("run", path, *roles, "--json", "--report", page).out
    assert "with --shuffle." in json.loads(printed)["verdict"]["sentence"]
    assert "with --shuffle." in page.read_text(encoding="utf-8")


@pytest.mark.parametrize("text", ["`a=b`", "`a=1 +`", "`a={[]: 1}`", "a=1", "`bayes`"])
def test_other_text_stays(text):
    assert with_flags(text) == text
