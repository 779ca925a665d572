"""Every example in the README, the manual and the docstrings runs, and prints what is shown."""

import doctest
import inspect
import re
from importlib import import_module

import pytest

import lltk
from tests.manual import BLOCK, PAGES, ROOT, agree, refreshed

EXAMPLES = [
    ".".join(path.relative_to(folder).with_suffix("").parts).removesuffix(".__init__")
    for folder, pattern in ((ROOT, "lltk/**/*.py"), (ROOT / "plugins", "**/*.py"))
    for path in sorted(folder.glob(pattern))
    if ">>> " in path.read_text(encoding="utf-8")
]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
@pytest.mark.usefixtures("text_only")
def test_the_examples_run_and_print_what_is_shown(page):
    blocks = map(BLOCK.findall, (page.read_text(encoding="utf-8"), refreshed(page)))
    for (_, _, shown), (_, _, printed) in zip(*blocks, strict=True):
        assert agree(shown, printed), f"Run `python -m tests.manual`. It now prints:\n{printed}"


@pytest.mark.parametrize(
    ("printed", "agrees"),
    [
        ("helped:  0.7479, 1.1% of 65", True),
        ("harmed: 0.7461, 1.0% of 65", False),
        ("helped: 0.7661, 1.0% of 65", False),
        ("helped: 0.7461, -1.0% of 65", False),
        ("helped: 0.7461, 1.0% of 64", False),
        ("helped: 0.7461, 1.0% of 65 3", False),
    ],
)
def test_only_last_digits_may_differ(printed, agrees):
    assert agree("helped: 0.7461, 1.0% of 65", printed) == agrees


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


def test_every_public_name_has_a_docstring_for_the_reference():
    packages = ["lltk", "lltk.numerics", "lltk.testing", "lltk.reports"]
    packages += [path.name for path in (ROOT / "plugins").iterdir()]
    modules = map(import_module, packages)
    public = [getattr(module, name) for module in modules for name in module.__all__]
    public += [getattr(lltk.Engine, name) for name in dir(lltk.Engine) if name[0] != "_"]
    assert [own for own in public if not inspect.getdoc(own)] == []


def test_ci_runs_the_readmes_test_command():
    [command] = [line for line in PAGES[0].read_text("utf-8").splitlines() if "/pytest" in line]
    assert command in (ROOT / ".ci" / "run").read_text().splitlines()
