"""What a later table changes, what it is refused for, and what the files beside a state hold."""

import datetime as dt
import json
import shutil
from pathlib import Path

import attrs
import numpy as np
import polars as pl
import pytest

import lltk
from lltk.state import files
from tests.journal.sales import ORDERS, PANEL, ROWS, assert_as_one_run, edited, run, sales, shipped

c = pl.col


@pytest.mark.parametrize("frame", [PANEL, ROWS, ORDERS])
def test_a_window_or_an_absent_task_deletes_nothing(frame):
    engine = run(frame[:80])[0]
    assert run(frame[40:100], engine)[1] == (20, 0, 0, 40)
    assert run(frame[:100].filter(c("store") != "store 1"), engine)[1] == (0, 0, 0, 75)
    assert engine.report().labels == 100


@pytest.mark.parametrize("frame", [PANEL, ROWS, ORDERS])
def test_a_gap_is_refused_until_the_user_says_what_it_is_and_that_is_remembered(frame):
    engine, less = run(frame)[0], pl.concat([frame[:50], frame[51:]])
    with pytest.raises(lltk.LltkError, match=r"lacks 1 learned.*merge=True.*replace=True"):
        run(less, engine)
    assert run(less, engine, merge=True)[1] == run(less, engine)[1] == (0, 0, 0, 119)
    assert run(less, engine, replace=True)[1] == (0, 0, 1, 119)
    assert run(less[:-1], engine)[1] == (0, 0, 1, 118)
    assert_as_one_run(engine, less[:-1])
    with pytest.raises(lltk.LltkError, match="was the whole history"):
        run(less[-9:], engine)


@pytest.mark.parametrize("row", [0, 119])
def test_an_edit_needs_an_id_or_a_time(row):
    for frame in (PANEL, ORDERS):
        engine = run(frame)[0]
        assert run(edited(frame, row), engine)[1] == (0, 1, 0, 119)
        assert_as_one_run(engine, edited(frame, row))
    engine = run(ROWS)[0]
    with pytest.raises(lltk.LltkError, match="`id="):
        run(edited(ROWS, row), engine)
    run(edited(ROWS, row), engine, replace=True)
    assert_as_one_run(engine, edited(ROWS, row))


@pytest.mark.parametrize("words", [("no", "yes", "maybe"), ("red", "blue", "green")])
@pytest.mark.parametrize("frame", [PANEL, ORDERS.sort("store", "order_id")])
def test_a_third_word_is_learned_as_one_run_would(frame, words):
    third = (pl.int_range(pl.len()) >= 60) & (c("price") > 0.8)
    number = pl.when(third).then(2).otherwise(c("price") > 0)
    frame = frame.with_columns(y=number.replace_strict(dict(enumerate(words))))
    engine = run(frame[:60])[0]
    with pytest.raises(lltk.LltkError, match="no journal"):
        run(frame[60:], shipped(engine))
    assert run(frame[40:], engine)[1] == (60, 0, 0, 20)
    assert engine.predict_table(frame).equals(run(frame)[0].predict_table(frame))


@pytest.mark.parametrize("frame", [PANEL, ORDERS])
def test_a_table_without_labels_erases_none(frame):
    engine = run(frame, replace=True)[0]
    assert run(frame.with_columns(y=None), engine)[1][:3] == (0, 0, 0)
    assert_as_one_run(engine, frame)


def test_ids_that_start_again_in_each_file_overwrite_nothing():
    engine, second = run(ORDERS[:60])[0], ROWS[60:].with_row_index("order_id")
    with pytest.raises(lltk.LltkError, match="append=True"):
        run(second, engine)
    assert run(second, engine, append=True)[1] == (60, 0, 0, 0)
    assert run(second, engine)[1] == (0, 0, 0, 60)


def test_a_named_id_is_no_feature_and_follows_a_row_to_another_time():
    frame = PANEL.with_columns(ref=pl.int_range(pl.len()) * 3)
    engine = run(frame, id="ref")[0]
    assert [column.name for column in engine.schema.columns] == ["price"]
    moved = frame.with_columns(
        pl.when(c("ref") == 9).then(dt.date(2024, 1, 9)).otherwise("date").alias("date")
    )
    assert run(moved.filter(ref=9), engine, merge=True)[1] == (0, 1, 0, 0)
    assert_as_one_run(engine, moved, id="ref")
    with pytest.raises(lltk.LltkError, match="Row 2: its 'ref'"):
        run(frame.with_columns(ref=1), engine)


def test_further_rows_of_a_learned_period_may_be_corrections():
    both = pl.concat([PANEL, PANEL.with_columns(c("y") + 1)])
    engine = run(both[:-4])[0]
    with pytest.raises(lltk.LltkError, match="same task and time"):
        run(both[-4:], engine)
    assert run(both[-4:], engine, append=True)[1] == (4, 0, 0, 0)
    assert_as_one_run(engine, both)


def test_new_orders_that_look_like_old_ones_are_learned():
    frame, engine = ORDERS.with_columns(c("price") > 0, c("y") > 107), None
    for start in (0, 40, 80):
        engine, counts = run(frame[start : start + 40], engine)
        assert counts == (40, 0, 0, 0)


@pytest.mark.parametrize("learned", [0, 100])
def test_a_mistyped_year_is_refused_that_night(learned):
    engine = run(PANEL[:learned])[0] if learned else None
    typo = PANEL.with_columns(PANEL["date"].clone().scatter(117, dt.date(2042, 1, 30)))
    with pytest.raises(lltk.LltkError, match=r"row 118, .* is 2042-01-30"):
        run(typo, engine)
    assert run(typo, engine, merge=True)[0].report().labels == 120


@pytest.mark.parametrize("kind", ["absent", "empty", "empty date", "identifier", "two values"])
def test_the_first_table_does_not_decide_for_good(kind):
    frame, late = sales(20, 8), pl.int_range(pl.len()) >= 20
    words = pl.format("c{}", pl.int_range(pl.len()) * 7 % 20)
    frame = {
        "absent": frame.with_columns(campaign=words),
        "empty": frame.with_columns(campaign=pl.when(late).then(words)),
        "empty date": frame.with_columns(opened=pl.when(late).then("date")),
        "identifier": frame.with_columns(campaign=words),
        "two values": frame.with_columns(y=pl.when(late).then("y").otherwise(c("price") > 0)),
    }[kind]
    engine = run(frame[:20].drop("campaign") if kind == "absent" else frame[:20])[0]
    run(frame[:100], engine)
    run(frame[100:], engine)
    assert_as_one_run(engine, frame)


def test_a_dropped_column_stays_dropped_and_out_of_the_journal(tmp_path):
    frame = PANEL.with_columns(phone=c("price") * 2)
    engine = run(frame, run(frame[:40], read={"drop": "phone"})[0])[0]
    engine.save(tmp_path / "s")
    assert "phone" not in pl.read_parquet(tmp_path / "s.rows" / "*.parquet").columns
    assert_as_one_run(engine, PANEL)


def test_rows_are_summed_after_they_are_merged():
    lines, read = sales(days=60).filter(c("price") > -0.5).with_row_index("id"), {"sum_by": "week"}
    lines, engine = lines.filter((c("store") != "store 0") | (c("id") < 90)), None
    for start in range(0, len(lines), 25):
        engine, _ = run(lines[start : start + 25], engine, read)
    assert run(edited(lines, 70)[70:], engine)[1][:3] == (0, 1, 0)
    assert_as_one_run(engine, edited(lines, 70), read=read)


def test_a_restated_week_goes_back_only_to_a_checkpoint(monkeypatch):
    engine, commit, commits = run(PANEL[:-4])[0], lltk.predictions.attempts.Attempt.commit, []
    with monkeypatch.context() as patch:
        counting = lambda *given: commits.append(commit(*given))  # noqa: E731
        patch.setattr(lltk.predictions.attempts.Attempt, "commit", counting)
        assert run(edited(PANEL, 90)[-32:], engine)[1] == (4, 1, 0, 27)
    assert len(commits) == 9
    assert_as_one_run(engine, edited(PANEL, 90))


def test_the_hashes_of_earlier_nights_stay_true(monkeypatch):
    monkeypatch.setattr("lltk.journal.segments._ROWS", 16)
    engine = run(ORDERS[:90], run(ORDERS[:50])[0])[0]
    assert run(edited(ORDERS, 70), engine)[1] == (30, 1, 0, 89)
    assert run(edited(ORDERS, 70), shipped(engine))[1] == (0, 0, 0, 120)


def test_a_stop_in_a_replay_leaves_the_engine_as_it_was():
    engine, asked = run(PANEL)[0], iter([False, False, True])
    run(edited(PANEL, 0), engine, stop=lambda: next(asked))
    assert_as_one_run(engine, PANEL)
    assert run(edited(PANEL, 0), engine)[1] == (0, 1, 0, 119)


@pytest.mark.parametrize("frame", [PANEL, ORDERS])
def test_without_a_journal_it_learns_new_rows_and_again_only_from_a_whole_history(frame):
    engine = shipped(run(frame[:80])[0])
    assert run(frame[40:], engine)[1] == (40, 0, 0, 40)
    with pytest.raises(lltk.LltkError, match="no journal"):
        run(edited(frame, 50)[40:], engine)
    run(edited(frame, 50), engine)
    assert_as_one_run(engine, edited(frame, 50))
    assert run(frame[48:], engine)[1] == (0, 1, 0, 71)


def test_rows_that_came_by_engine_run_are_not_lost_to_a_replay():
    engine = run(PANEL[:80])[0]
    engine.run(engine.read_tasks(PANEL[80:]))
    with pytest.raises(lltk.LltkError, match="no journal"):
        run(edited(PANEL, 50)[40:80], engine)
    assert_as_one_run(engine, PANEL)


def test_a_panel_without_hashes_learns_a_whole_history_again():
    engine = lltk.Engine("pooled")
    engine.run(lltk.read_tasks(PANEL[1:80], task="store", target="y", time="date"))
    assert run(PANEL[40:80], engine)[1] == (0, 0, 0, 40)
    with pytest.raises(lltk.LltkError, match="no journal"):
        run(PANEL[:79], engine)
    assert run(edited(PANEL, 50), engine)[1][0] == 41
    assert_as_one_run(engine, edited(PANEL, 50))


@pytest.mark.parametrize("suffix", ["parquet", "checkpoint"])
def test_a_damaged_file_stops_nothing(tmp_path, suffix):
    run(PANEL[:100])[0].save(tmp_path / "s")
    (path,) = tmp_path.glob(f"s.rows/*.{suffix}")
    path.write_bytes(path.read_bytes()[:-9])
    engine = lltk.Engine.load(tmp_path / "s")
    assert_as_one_run(engine, PANEL[:100])
    run(edited(PANEL, 98), engine)
    assert_as_one_run(engine, edited(PANEL, 98))


@pytest.mark.parametrize("failing", range(3))
def test_a_save_that_fails_at_any_file_loses_nothing(tmp_path, monkeypatch, failing):
    state, calls, replace = tmp_path / "s", iter(range(9)), Path.replace

    def full(*paths):
        if next(calls) == failing:
            raise OSError(28, "No space left on device")
        return replace(*paths)

    run(PANEL[:100])[0].save(state)
    engine = run(edited(PANEL, 98), lltk.Engine.load(state))[0]
    with monkeypatch.context() as patch, pytest.raises(lltk.LltkError, match="No space"):  # noqa: PT012
        patch.setattr(Path, "replace", full)
        engine.save(state)
    engine = run(edited(PANEL, 1)[:40], lltk.Engine.load(state), merge=True)[0]
    engine.save(state)
    assert_as_one_run(engine, edited(PANEL, 1)[:100])
    assert len(list(tmp_path.glob("s.rows/*"))) == 2


@pytest.mark.parametrize("frame", [PANEL, ROWS])
def test_the_commands_count_rows_keep_them_private_and_forget(cli, tmp_path, monkeypatch, frame):
    monkeypatch.chdir(tmp_path)
    frame = frame.with_columns(region=pl.when(c("store") == "store 0").then(pl.lit("secret")))
    frame = frame.with_columns(c("region").fill_null("north"))
    frame.write_csv("t.csv")
    command = ["run", "t.csv", "--task", "store", "--target", "y", "--meta", "pooled", "--json"]
    command += ["--time", "date"] * ("date" in frame)
    assert json.loads(cli(*command, "--state", "s").out)["new"] == 120
    assert "0 new, 0 changed, 0 deleted" in cli(*command, "--state", "s").err
    assert {path.stat().st_mode & 0o77 for path in [Path("s.rows"), *Path("s.rows").iterdir()]} == {
        0
    }
    shutil.copy("s", "copy")
    assert "no whole journal" in cli("forget", "copy", "--task", "store 0").err
    assert "Did you mean" in cli("forget", "s", "--task", "stoer 0").err
    assert "1 task and 30 rows" in cli("forget", "s", "--task", "store 0").out
    for path in [Path("s"), *Path("s.rows").iterdir()]:
        is_rows = path.suffix == ".parquet"
        content = pl.read_parquet(path).write_csv().encode() if is_rows else path.read_bytes()
        assert b"store 0" not in content
        assert b"secret" not in content
    assert_as_one_run(lltk.Engine.load("s"), frame.filter(c("store") != "store 0"))
    cli(*command, "--state", "bare", "--no-rows")
    assert json.loads(cli(*command, "--state", "bare").out)["skipped"] == 120
    assert not Path("bare.rows").exists()


@lltk.state_type("tests.Sampled")
@attrs.define
class Sampled:
    rows: lltk.PrivateRows


def test_private_rows_are_saved_beside_the_state_and_may_be_lost(tmp_path):
    def sample(engine):
        return [own.tolist() for own in engine.attachment("sample", list)[0].rows.arrays]

    engine, state = lltk.Engine("alone"), tmp_path / "s"
    for value in (1.0, 12345.678):
        engine.attachment("sample", list)[:] = [Sampled(lltk.PrivateRows((np.array([value]),)))]
        engine.save(state)
    (path,) = tmp_path.glob("s.rows/*")
    assert np.array([value]).tobytes() not in state.read_bytes()
    assert sample(lltk.Engine.load(state)) == [[value]]
    assert sample(shipped(engine)) == []
    assert files.read_state(state)["ledgers"]["sample"][0].rows.arrays == ()
    path.write_bytes(b"damaged")
    assert sample(lltk.Engine.load(state)) == []
