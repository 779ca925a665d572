"""The distribution, as a user gets it."""

import json
import os
import re
import subprocess
import sys
import sysconfig
import tomllib
import zipfile
from pathlib import Path

import pytest

from tests.streams import shop_table

ROOT = Path(__file__).parents[1]
HEAVY = {"numba", "sklearn", "polars", "matplotlib", "pandas", "river", "hypothesis", "highspy"}
IMPORT = re.compile(
    r"^ *(?:from (?=[\w.]+ import )|import (?=[\w.]+(?: as |  #|$)))(\w+)", re.MULTILINE
)
# `python -m lltk`, with one kernel that is compiled. The others run as they are written.
ONE_KERNEL = """
import runpy, numba
from lltk.numerics.moments import _add
_add._compiled
numba.config.DISABLE_JIT = True
runpy.run_module("lltk", run_name="__main__")
"""


def python(*arguments, **options):
    ran = subprocess.run([sys.executable, *arguments], capture_output=True, text=True, **options)
    assert ran.returncode == 0, ran.stderr
    return ran


@pytest.mark.parametrize(
    ("arguments", "also_absent"),
    [
        (("-c", "import lltk"), {"typer", "rich", "lltk_basics"}),
        (("-m", "lltk", "--help"), set()),
        (("-m", "lltk", "plugins"), set()),
    ],
)
def test_starting_up_loads_nothing_heavy(arguments, also_absent):
    lines = python("-X", "importtime", *arguments).stderr.splitlines()
    loaded = {line.rpartition("|")[2].strip().partition(".")[0] for line in lines}
    assert "lltk" in loaded
    assert not loaded & (HEAVY | also_absent)


def test_plugins_use_only_the_public_names_of_the_core():
    packages = {path.name for path in (ROOT / "plugins").iterdir()}
    for path in [*ROOT.glob("plugins/**/*.py"), *ROOT.glob("lltk/**/*.py")]:
        top, owner = path.relative_to(ROOT).parts[:2]
        lines = [line.split() for line in path.read_text(encoding="utf-8").splitlines()]
        for module in (words[1] for words in lines if words[1:] and words[0] in ("from", "import")):
            assert module.partition(".")[0] not in packages - {owner}, f"{path}: {module}"
            public = module == "lltk.numerics" or not module.startswith("lltk.")
            assert top == "lltk" or public, f"{path}: {module}"


def test_every_import_is_declared_with_a_floor():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    extras = [v for k, v in project["optional-dependencies"].items() if k not in ("all", "dev")]
    required = [*project["dependencies"], *(line for extra in extras for line in extra)]
    assert [line for line in required if ">=" not in line] == []
    declared = {re.match(r"[\w-]+", line)[0] for line in required}

    imported = set()
    for path in [*ROOT.glob("plugins/**/*.py"), *ROOT.glob("lltk/**/*.py")]:
        imported |= set(IMPORT.findall(path.read_text(encoding="utf-8")))
    foreign = {name for name in imported - sys.stdlib_module_names if not name.startswith("lltk")}
    packages = {"sklearn": "scikit-learn", "distributed": "dask", "bs4": "beautifulsoup4"}
    packages["huggingface_hub"] = "huggingface-hub"
    assert {packages.get(name, name) for name in foreign} - declared == set()


@pytest.fixture(scope="module")
def unpacked(tmp_path_factory):
    """The wheel's contents, in a folder of their own."""
    folder = tmp_path_factory.mktemp("wheel")
    python("-m", "hatchling", "build", "-t", "wheel", "-d", folder, cwd=ROOT)
    with zipfile.ZipFile(next(folder.glob("*.whl"))) as wheel:
        wheel.extractall(folder / "site")
    return folder / "site"


def test_the_wheel_holds_the_core_and_the_default_plugins(unpacked):
    packages = {path.parent.name for path in unpacked.glob("*/py.typed")}
    assert packages == {"lltk", *(path.name for path in (ROOT / "plugins").iterdir())}
    assert len(list(unpacked.iterdir())) == len(packages) + 1


def test_the_wheel_runs_from_elsewhere_with_no_folder_to_cache_in(unpacked, tmp_path):
    for folder in [path.parent for path in unpacked.rglob("__init__.py")]:
        (folder / "__pycache__").touch()  # a file in its place stops even root from writing
    libraries = {sysconfig.get_path("purelib"), sysconfig.get_path("platlib")}
    env = {
        **os.environ,
        "PYTHONPATH": os.pathsep.join([str(unpacked), *libraries]),
        "HOME": os.devnull,
        "XDG_CACHE_HOME": os.devnull,
        "NUMBA_CACHE_DIR": "",
    }
    shop_table().write_csv(tmp_path / "shops.csv")
    command = "run shops.csv --task shop --target sales --meta pooled --json"
    # -S hides the checkout.
    ran = python("-S", "-c", ONE_KERNEL, *command.split(), cwd=tmp_path, env=env)
    assert json.loads(ran.stdout)["loss"] > 0
    assert "Compiling" in ran.stderr
