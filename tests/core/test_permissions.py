"""Saving keeps a file's permissions, and locks no other user out."""

import os
import shutil
import stat
import tempfile
from pathlib import Path

import pytest

import lltk
from lltk.core.atomic import replacing
from lltk.state.files import locked
from tests.streams import shop_table

RUN = "run", "shops.csv", "--task", "shop", "--target", "sales", "--meta", "pooled"
OTHER_USER = 54321
as_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as a second user")


@pytest.fixture(autouse=True)
def _shared_folder(monkeypatch):
    folder = Path(tempfile.mkdtemp())  # other users cannot enter pytest's own
    folder.chmod(0o777)
    monkeypatch.chdir(folder)
    umask = os.umask(0o022)
    yield
    os.umask(umask)
    shutil.rmtree(folder)


def mode(name):
    return stat.S_IMODE(Path(name).stat().st_mode)


@pytest.mark.parametrize(("private", "new"), [(False, 0o644), (True, 0o600)])
@pytest.mark.parametrize("chosen", [0o600, 0o664])
def test_a_file_keeps_its_mode_even_while_it_is_written(private, new, chosen):
    with replacing(Path("rows"), private=private):
        pass
    assert mode("rows") == new
    Path("rows").chmod(chosen)
    with replacing(Path("rows"), private=private) as draft:
        assert mode(draft.name) == chosen
    assert mode("rows") == chosen


def test_a_read_only_state_is_refused_and_still_serves(cli):
    shop_table(3, 6).write_csv("shops.csv")
    assert cli(*RUN, "--state", "state").status == 0
    Path("state").chmod(0o444)
    before = Path("state").read_bytes()
    assert "read-only" in cli(*RUN, "--state", "state", "--append").err
    with pytest.raises(lltk.LltkError, match="read-only"):
        lltk.Engine().save("state")
    assert Path("state").read_bytes() == before
    assert cli("predict", "state", "shops.csv").status == 0


@pytest.mark.parametrize("link", [os.link, os.symlink])
def test_an_output_that_is_the_input_under_another_name_is_refused(cli, link):
    shop_table(3, 6).write_csv("shops.csv")
    link("shops.csv", "same.csv")
    assert "would overwrite" in cli(*RUN, "--predictions", "same.csv").err


@as_root
def test_a_second_user_takes_a_turn_and_keeps_a_private_file():
    def turn():
        with locked(Path("state")):
            engine = lltk.Engine.load("state") if Path("state").exists() else lltk.Engine("alone")
            engine.save("state")

    turn()
    turn()  # so that nothing is left to import
    os.seteuid(OTHER_USER)
    try:
        turn()
        Path("state").chmod(0o600)
    finally:
        os.seteuid(0)
    turn()
    assert (Path("state").stat().st_uid, mode("state")) == (OTHER_USER, 0o600)
