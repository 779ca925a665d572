"""Every example in the README and the manual runs.

A page's `python` blocks run in order in one namespace, and so does each `lltk` line of its `sh`
blocks, in a folder that holds exam.csv. A block with a `title` is a file that the page creates.
"""

import doctest
import re
import shlex
import sys
from importlib import import_module
from pathlib import Path
from types import ModuleType

import pytest

import lltk
from lltk.cli import COMMANDS
from lltk.datasets.exam import exam_table
from tests.streams import built_in

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r'^```(\w*)(?: title="(.+?)")?\n(.*?)^```', re.DOTALL | re.MULTILINE)
MANUAL = "\n".join(page.read_text(encoding="utf-8") for page in PAGES if page.exists())
EXAMPLES = [
    ".".join(path.relative_to(folder).with_suffix("").parts).removesuffix(".__init__")
    for folder, pattern in ((ROOT, "lltk/**/*.py"), (ROOT / "plugins", "**/*.py"))
    for path in sorted(folder.glob(pattern))
    if ">>> " in path.read_text(encoding="utf-8")
]


@pytest.fixture(scope="module")
def exam():
    return exam_table()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_examples_run(page, exam, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(lltk.registry.lookup, "_registered", {})
    module = ModuleType(f"docs_{page.stem}")
    monkeypatch.setitem(sys.modules, module.__name__, module)
    exam.write_csv("exam.csv")
    for language, title, code in BLOCK.findall(page.read_text(encoding="utf-8")):
        assert language, f"a block without a language would never run:\n{code}"
        if title:
            Path(title).parent.mkdir(parents=True, exist_ok=True)
            Path(title).write_text(code, encoding="utf-8")
        elif language == "python":
            exec(compile(code, page.name, "exec"), vars(module))
        elif language == "sh":
            for line in re.findall(r"^lltk (.*)", code.replace("\\\n", " "), re.MULTILINE):
                status = re.search(r"# exits with (\d+)", line)
                outcome = cli(*shlex.split(line, comments=True))
                assert outcome.status == (int(status[1]) if status else 0), (line, outcome)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    prose = BLOCK.sub("", page.read_text(encoding="utf-8"))
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.parametrize("name", EXAMPLES)
def test_the_docstrings_examples_run(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(lltk.registry.lookup, "_registered", {})
    failed, attempted = doctest.testmod(import_module(name))
    assert attempted
    assert not failed


def test_every_public_name_is_documented():
    packages = ["lltk", "lltk.numerics", "lltk.testing", "lltk.reports"]
    packages += [path.name for path in (ROOT / "plugins").iterdir()]
    names = [name for package in packages for name in import_module(package).__all__]
    names += [name for kind in lltk.registry.loading.KINDS for name in built_in(kind)]
    names += [f"lltk {command}" for command in COMMANDS]
    names += [name for name in dir(lltk.Engine) if not name.startswith("_")]
    code = " ".join(re.findall(r"`([^`\n]+)`", BLOCK.sub("", MANUAL)))
    assert [name for name in names if not re.search(rf"\b{re.escape(name)}\b", code)] == []


def test_ci_runs_the_readmes_test_command():
    [command] = [line for line in PAGES[0].read_text("utf-8").splitlines() if "/pytest" in line]
    assert command in (ROOT / ".ci" / "run").read_text().splitlines()
