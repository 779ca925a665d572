"""No answer is lost, and no slip is a dead end."""

import json
import os
from pathlib import Path

import numpy as np
import pytest

import lltk
from lltk.labelling.requests import RequestFile
from tests.labelling.people import LABELS, answer, finish, lines, read_lines, write_lines

TABLE = Path("t.csv")
PETS = [{"yes": "dog", "no": "cat"}[label] for label in LABELS]


def spent(certify, *more):
    outcome = certify("--json", *more)
    assert outcome.status in (0, 3), outcome.err
    return json.loads(outcome.out)["labels"]


def edit(path, index, **cells):
    rows = read_lines(path)
    rows[index] |= cells
    write_lines(path, rows)


def delivered(certify, requests, truth, *more):
    """Answer to the end, and check every label and certificate. Return the rows asked for."""
    found, asked = finish(certify, requests, "--predictions", "p.csv", *more, labels=truth)
    assert all(task["certified"] for task in found["tasks"])
    written = list(zip(read_lines(Path("p.csv")), truth, strict=True))
    assert all(line["label"] in ("", label) for line, label in written)
    assert np.mean([line["prediction"] != label for line, label in written]) <= 0.2
    return asked


@pytest.mark.parametrize("answered", ["both", "one", "neither"])
@pytest.mark.parametrize("classes", [("cat", "dog"), ("dog", "cat"), ("1", "2"), ("some", "none")])
def test_the_table_may_take_the_words_of_the_answers(certify, requests, classes, answered):
    truth = [classes[label == "yes"] for label in LABELS]
    certify()
    known = {"both": classes, "one": classes[1:], "neither": ()}[answered]
    answer(requests, [label if label in known else "" for label in truth])
    certify()
    write_lines(TABLE, lines(truth[:200] + [""] * 700))
    delivered(certify, requests, truth)


def test_a_stray_word_in_the_table_is_named(certify, requests):
    finish(certify, requests, labels=PETS)
    edit(TABLE, 4, y="cow")
    assert "t.csv, row 5: 'cow' is no label" in certify().err


def mistype(certify, requests, *words):
    """Give these answers for some cats, and no others. Return their rows."""
    certify()
    rows = [int(line["row"]) for line in read_lines(requests)]
    typed = dict(zip((row for row in rows if PETS[row - 1] == "cat"), words, strict=False))
    answer(requests, [typed.get(row, "") for row in range(1, 901)])
    assert spent(certify) == len(words)
    return list(typed)


@pytest.mark.parametrize("dogs", [1, 900])
def test_a_typo_that_named_a_class_is_asked_again(certify, requests, dogs):
    *_, typo = mistype(certify, requests, "cat", "cat", "cta")
    rows = [int(line["row"]) for line in read_lines(requests)]
    rows = [row for row in rows if PETS[row - 1] == "dog"][:dogs]
    answer(requests, ["dog" if row in rows else "" for row in range(1, 901)])
    assert f"'cta' is taken for a slip. Please label row {typo} again" in certify().err
    assert typo in answer(requests, PETS)
    delivered(certify, requests, PETS)


def test_a_word_that_was_often_answered_is_corrected_only_by_hand(certify, requests):
    typos = mistype(certify, requests, *["cat"] * 5, *["cta"] * 4)[5:]
    answer(requests, PETS)
    assert f"in the table, in rows {', '.join(map(str, sorted(typos)))}." in certify().err
    for row in typos:
        edit(TABLE, row - 1, y="cat")
    delivered(certify, requests, PETS)


def test_a_typo_in_the_first_table_can_be_corrected(certify, requests):
    cats = [i for i, label in enumerate(PETS) if label == "cat"]
    write_lines(TABLE, lines([{cats[0]: "cat", cats[1]: "cta"}.get(i, "") for i in range(900)]))
    certify()
    edit(TABLE, cats[1], y="cat")
    delivered(certify, requests, PETS)


@pytest.mark.parametrize("change", ["delete", "edit"])
def test_a_task_that_loses_an_answered_row_is_tested_again(certify, requests, change):
    before, asked = finish(certify, requests)
    assert before["tasks"][0]["certified"]
    row, truth, table = min(asked), list(LABELS), read_lines(TABLE)
    if change == "delete":
        del table[row - 1], truth[row - 1]
    else:
        table[row - 1]["v"] = "0.123"
    write_lines(TABLE, table)
    outcome = certify("--json")
    assert (
        f"task '007' has lost 1 of the rows that were sent out for labelling (once row {row})"
        in (outcome.err)
    )
    assert "certificate is void" in outcome.err
    after = json.loads(outcome.out)
    assert (after["labels"], after["tasks"][1]) == (before["labels"], before["tasks"][1])
    assert not after["tasks"][0]["certified"]
    assert "has lost" not in certify().err
    _, again = finish(certify, requests, labels=truth)
    assert not {r + (change == "delete" and r >= row) for r in again} & (set(asked) - {row})


def test_a_population_certificate_does_not_outlast_a_row_that_it_rests_on(certify, requests):
    table = [line | {"task": "all"} for line in read_lines(TABLE)]
    write_lines(TABLE, table)
    before, asked = finish(certify, requests, "--mode", "population")
    assert before["tasks"][0]["certified"]
    del table[asked[-1] - 1]
    write_lines(TABLE, table)
    (after,) = json.loads(certify("--json").out)["tasks"]
    assert (after["certified"], after["labels"]) == (False, before["labels"])


def test_an_answer_outlasts_its_row_and_its_task(certify, requests):
    certify()
    asked, table = answer(requests, LABELS), read_lines(TABLE)
    write_lines(TABLE, [line for i, line in enumerate(table[:600], 1) if i != asked[0]])
    assert "not in the table, such as '=b'" in certify().err
    write_lines(TABLE, table)
    assert spent(certify) == len(asked)
    assert not set(delivered(certify, requests, LABELS)) & set(asked)


@pytest.mark.parametrize("change", ["sort", "delete", "insert"])
def test_an_answer_stays_with_its_row_among_rows_of_equal_features(certify, requests, change):
    rng = np.random.default_rng(0)
    u = rng.integers(8, size=400)
    truth = np.where((u > 3) ^ (rng.random(400) < 0.05), "yes", "no").tolist()
    table = [{"task": "a", "photo": f"{i}.png", "u": u[i], "y": ""} for i in range(400)]
    write_lines(TABLE, table)
    certify("--drop", "photo")
    first = answer(requests, truth)
    certify("--drop", "photo")
    seen = {row - 1 for row in first + answer(requests, truth)}
    order = {
        "sort": rng.permutation(400).tolist(),
        "delete": [i for i in range(400) if i % 3],
        "insert": [*range(400, 440), *range(400)],
    }[change]
    table += [line | {"photo": f"new {line['photo']}"} for line in table[:40]]
    write_lines(TABLE, [table[i] for i in order])
    certify("--drop", "photo", "--predictions", "p.csv")
    labels = {i: line["label"] for i, line in zip(order, read_lines(Path("p.csv")), strict=True)}
    assert labels == {i: truth[i] if i in seen else "" for i in order}
    again = delivered(certify, requests, [truth[i % 400] for i in order], "--drop", "photo")
    assert not {order[row - 1] for row in again} & seen


@pytest.mark.parametrize("moment", [(lltk.Engine, "learn"), (RequestFile, "_with_comments")])
def test_answers_saved_during_a_run_are_entered(certify, requests, monkeypatch, moment):
    certify()
    answer(requests, LABELS[:300] + [""] * 600)
    original, asked = getattr(*moment), []

    def meanwhile(*arguments):
        if not asked:
            asked.extend(answer(requests, LABELS))
        return original(*arguments)

    monkeypatch.setattr(*moment, meanwhile)
    assert spent(certify) == len(asked)
    assert not {int(line["row"]) for line in read_lines(requests)} & set(asked)


def test_a_table_sorted_during_a_run_spoils_no_request(certify, requests, monkeypatch):
    table, learn = read_lines(TABLE), lltk.Engine.learn
    with monkeypatch.context() as patch:
        patch.setattr(lltk.Engine, "learn", lambda *a: write_lines(TABLE, table[::-1]) or learn(*a))
        certify()
    asked = answer(requests, LABELS)
    assert spent(certify) == len(asked)


@pytest.mark.parametrize("victim", ["t.certify.lltk", "t.certify.requests.csv"])
@pytest.mark.parametrize("failure", [KeyboardInterrupt(), PermissionError(13, "Permission denied")])
def test_a_failure_to_write_either_file_loses_nothing(
    certify, requests, monkeypatch, victim, failure
):
    certify()
    asked, replace = answer(requests, LABELS), Path.replace

    def failing(draft, path):
        if path.name == victim:
            raise failure
        return replace(draft, path)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", failing)
        assert certify().status in (2, 130)
    assert not [path for path in Path().glob(".*") if path.suffix != ".lock"]
    assert spent(certify) == len(asked)
    assert not set(delivered(certify, requests, LABELS)) & set(asked)


def test_comments_stay_on_the_rows_that_still_wait(certify, requests):
    write_lines(TABLE, [line | {"notes": ""} for line in read_lines(TABLE)])
    certify("--drop", "notes")
    first, second, *rest = (line | {"Comment": ""} for line in read_lines(requests))
    first |= {"Comment": "=blurred, ask Zoë", "notes": "later"}
    second |= {"Comment": "easy", "y": LABELS[int(second["row"]) - 1]}
    write_lines(requests, [*rest, second, first], encoding="cp1252")
    for _ in range(2):
        assert spent(certify) == 1
        assert read_lines(requests) == [first | {"Comment": "'=blurred, ask Zoë"}, *rest]


@pytest.mark.parametrize("left", [0, 1, 5])
def test_lines_deleted_from_the_request_file_come_back(certify, requests, left):
    certify()
    text = requests.read_text()
    requests.write_text("".join(text.splitlines(keepends=True)[:left]))
    assert (certify().status, requests.read_text()) == (3, text)


def test_an_old_copy_of_the_request_file_does_no_harm(certify, requests):
    certify()
    answer(requests, LABELS)
    old = requests.read_bytes()
    found, _ = finish(certify, requests)
    requests.write_bytes(old)
    assert json.loads(certify("--json").out) == found


def test_a_spreadsheet_may_save_in_the_encoding_of_the_table(certify, requests):
    table = [line | {"task": f"Склад {line['task']}"} for line in read_lines(TABLE)]
    write_lines(TABLE, table, encoding="cp1251")
    certify("--encoding", "cp1251")
    asked = answer(requests, [{"yes": "да", "no": "нет"}[label] for label in LABELS])
    write_lines(requests, read_lines(requests), encoding="cp1251")
    assert spent(certify, "--encoding", "cp1251") == len(asked)
    assert "да" in certify("--encoding", "cp1251").err


def test_answers_saved_as_a_workbook_are_pointed_out(certify, requests):
    certify()
    requests.with_suffix(".xlsx").touch()
    assert "t.certify.requests.xlsx are not read" in certify().err


def test_answers_are_taken_along_when_the_requests_move(certify, requests):
    certify()
    asked = answer(requests, LABELS)
    assert spent(certify, "--requests", "elsewhere.csv") == len(asked)


def test_requests_may_be_on_another_drive(certify, tmp_path, monkeypatch):
    def relpath(path, start):
        raise ValueError("path is on mount 'D:', start on mount 'C:'")

    with monkeypatch.context() as patch:
        patch.setattr(os.path, "relpath", relpath)
        assert certify("--requests", "ask.csv").status == 3
    asked = answer(tmp_path / "ask.csv", LABELS)
    assert spent(certify, "--trust") == len(asked)


def test_sorting_moves_no_row_across_the_split_of_a_population(certify, requests, tmp_path):
    table = [
        line | {"task": "all", "photo": f"{i}.png"} for i, line in enumerate(read_lines(TABLE))
    ]
    for line in table[::23]:
        line |= {"u": "0.2", "v": "0"}
    options = "--mode", "population", "--drop", "photo"
    write_lines(TABLE, table)
    certify(*options)
    for _ in range(2):
        answer(requests, LABELS)
        certify(*options)
    state = tmp_path / "t.certify.lltk"
    before = lltk.Engine.load(state).attachment("labels", dict).accounts["all"]
    seen = lltk.Engine.load(state).attachment("requests", dict).snapshots["all"]
    write_lines(TABLE, table[::-1])
    certify(*options)
    after = lltk.Engine.load(state).attachment("labels", dict).accounts["all"]
    assert sum(row.copies > 1 for row in seen.values()) > 2
    assert after.paid == before.paid
    now = lltk.Engine.load(state).attachment("requests", dict).snapshots["all"]
    assert all(now[key].row == 901 - row.row for key, row in seen.items())
