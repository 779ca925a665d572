"""Every state file of a released format opens whole, and goes on learning."""

import json
import shutil
from pathlib import Path

import pytest

import lltk
from lltk.state.upgrading import FORMAT
from tests.core.released import contents, oracle, respond

FIXTURES = Path(__file__).with_name("fixtures")
FILES = {
    f"{listing.parent.name}/{name}": file
    for listing in sorted(FIXTURES.glob("format-*/expected.json"))
    for name, file in json.loads(listing.read_text()).items()
}
DEFAULT_MODELS = {"auto", "learned-prior", "learned-curves", "boosted-prior", "low-rank-prior"}
"""In a state of an earlier format, these may predict a little differently."""


def test_every_format_has_its_files():
    assert {name.split("/")[0] for name in FILES} >= {f"format-{n + 1}" for n in range(FORMAT)}


@pytest.mark.parametrize("name", FILES)
def test_a_released_file_holds_what_it_held(name):
    expected = FILES[name]["contents"]
    changed = expected["meta"] in DEFAULT_MODELS and not name.startswith(f"format-{FORMAT}")
    assert contents(FIXTURES / name) == expected | {
        "losses": pytest.approx(expected["losses"], rel=1e-9),
        "predictions": pytest.approx(expected["predictions"], rel=1e-3 if changed else 1e-6),
    }


@pytest.mark.parametrize("name", FILES)
def test_a_released_file_goes_on_learning(name, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree((FIXTURES / name).parent, tmp_path / "copy"))
    path, command, before = Path(name).name, FILES[name]["command"], FILES[name]["contents"]
    if command is None:
        assert lltk.Engine.load(path).learn(oracle("new")).certified
        return

    status = 3
    while status == 3:
        respond()
        outcome = cli(*command, "--state", path, "--json")
        status = outcome.status
    assert status == 0, outcome.err
    if command[0] == "run":
        assert json.loads(outcome.out)["skipped"] == before["labels"]
    after = contents(Path(path))
    assert after["labels"] > before["labels"]
    assert len(after["predictions"]) > len(before["predictions"])
