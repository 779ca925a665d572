import json

import numpy as np
import polars as pl
import pytest

from lltk.core.errors import LltkError
from lltk.labelling.answers import Spelling, first_edit
from tests.labelling.people import LABELS, answer, finish, lines, read_lines, write_lines


def test_a_full_table_needs_no_state(certify, tmp_path):
    write_lines(tmp_path / "t.csv", lines(LABELS))
    found = json.loads(certify("--json", "--predictions", "p.csv").out)
    assert [(t["name"], t["route"]) for t in found["tasks"]] == [
        ("007", "base"),
        ("7", "vote"),
        ("=b", "vote"),
    ]
    assert (found["bases"], found["labels"]) == (1, sum(t["labels"] for t in found["tasks"]))
    assert "At most 60 of these 300 rows" in found["tasks"][0]["claim"]
    assert sorted(path.name for path in tmp_path.iterdir()) == ["p.csv", "t.csv"]
    assert json.loads(certify("--json", "--state", "s").out) == found
    assert json.loads(certify("--json", "--state", "s").out) == found
    assert "new rows from the same source" in certify("--mode", "population").out


def test_a_person_is_asked_across_tasks_and_never_twice(certify, requests, tmp_path):
    assert certify().status == 3
    assert len({line["task"] for line in read_lines(requests)}) == 3
    found, asked = finish(certify, requests, "--predictions", "p.csv")
    assert all(task["certified"] for task in found["tasks"])
    assert found["labels"] == len(asked) == len(set(asked))
    written = read_lines(tmp_path / "p.csv")
    assert {int(line["row"]) for line in written if line["label"]} == set(asked)
    assert np.mean([line["prediction"] for line in written] != np.array(LABELS)) <= 0.2


@pytest.mark.parametrize("classes", [("0", "1"), ("1", "2"), ("-1", "1"), ("no", "yes"), None])
def test_predict_spells_the_classes_as_certify_does(certify, cli, requests, tmp_path, classes):
    if classes:
        write_lines(tmp_path / "t.csv", lines([classes[label == "yes"] for label in LABELS]))
    finish(certify, requests, "--predictions", "p.csv", "--state", "t.certify.lltk")
    assert cli("predict", "t.certify.lltk", "t.csv", "--predictions", "q.csv").status == 0
    certified, predicted = (
        [line["prediction"] for line in read_lines(tmp_path / name)] for name in ("p.csv", "q.csv")
    )
    assert predicted == certified
    assert set(predicted) == set(classes or LABELS)


def test_a_small_batch_leaves_later_tasks_for_later(certify, requests):
    assert "after earlier tasks" in certify("--batch", 10, "--json").out
    assert {line["task"] for line in read_lines(requests)} == {"007"}


def test_a_budget_counts_requests_and_may_be_raised(certify, requests):
    found, asked = finish(certify, requests, "--budget", 80)
    assert len(asked) <= 80
    assert "larger budget" in found["tasks"][0]["reason"]
    found, more = finish(certify, requests, "--budget", 1000)
    assert all(task["certified"] for task in found["tasks"])
    assert not set(asked) & set(more)


def test_a_file_may_go_through_a_spreadsheet_and_be_partly_filled(certify, requests):
    certify()
    skipped, *rest = read_lines(requests)
    saved = [
        {
            "notes": "",
            **line,
            "task": line["task"].lstrip("0'"),
            "u": f"{float(line['u']):.3f}".replace(".", ","),
            "y": {"yes": "TRUE", "no": "FALSE"}[LABELS[int(line["row"]) - 1]],
        }
        for line in reversed(rest)
    ]
    write_lines(requests, saved, encoding="utf-8-sig", delimiter=";")
    outcome = certify("--json")
    assert json.loads(outcome.out)["labels"] == len(rest)
    assert [line for line in read_lines(requests) if line["task"] == "007"] == [skipped]


@pytest.mark.parametrize(
    ("edit", "complaint"),
    [
        ({"u": "9.5"}, "Change only the labels"),
        ({"task": "other"}, "Change only the labels"),
        ({"y": "yse"}, "'yse' is no label"),
        ({"request": "r12"}, "made no request"),
    ],
)
def test_a_spoilt_file_is_refused_and_left_as_it_is(certify, requests, edit, complaint):
    certify()
    answer(requests, LABELS)
    first, *rest = read_lines(requests)
    write_lines(requests, [first | edit, *rest])
    before, outcome = requests.read_bytes(), certify()
    assert (outcome.status, requests.read_bytes()) == (2, before)
    assert complaint in outcome.err
    assert "data row 1:" in outcome.err


def test_a_table_may_be_sorted_and_filled_in(certify, tmp_path):
    certify()
    write_lines(tmp_path / "t.csv", lines(LABELS)[::-1])
    assert "Certified 3 of 3" in certify().out


def test_a_changed_answer_voids_its_certificate(certify, requests, caplog):
    finish(certify, requests)
    first, *rest = read_lines(requests)
    write_lines(requests, [first | {"y": {"yes": "no", "no": "yes"}[first["y"]]}, *rest])
    assert certify().status == 3
    assert "certificate is void" in caplog.text


def test_the_state_remembers_where_requests_go(certify, tmp_path):
    certify("--state", "s", "--requests", "ask.csv")
    asked = answer(tmp_path / "ask.csv", LABELS)
    assert json.loads(certify("--state", "s", "--json", "--trust").out)["labels"] == len(asked)


def test_only_the_states_target_of_two_classes_is_certified(certify, cli):
    other = "certify", "t.csv", "--task", "task", "--target", "v"
    assert "two classes" in cli(*other).err
    certify()
    assert "certifies 'y', not 'v'" in cli(*other).err


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        (("--meta", "vote-sequential:epsilon=0.3"), "--meta sets it"),
        (("--meta", "alone"), "does not certify"),
        (("--delta", 1), "delta"),
        (("--requests", "t.csv"), "overwrite"),
        (("--requests", "r.xlsx"), "must end in .csv"),
    ],
)
def test_bad_options_write_nothing(certify, tmp_path, options, complaint):
    outcome = certify(*options)
    assert outcome.status == 2
    assert complaint in outcome.err
    assert [path.name for path in tmp_path.glob("[!.]*")] == ["t.csv"]


@pytest.mark.parametrize(
    ("written", "returned", "same"),
    [
        ("0.123456789012", "0,123456789", True),
        ("123456789012", "1.23457E+11", True),
        ("2020-01-31", "1/31/2020", True),
        ("1,234.50", "1234.5", True),
        ("true", "WAHR", True),
        ("NA", "", True),
        ("Zürich", "Z?rich", True),
        ("0.7", "1", False),
        ("1000001", "1000002", False),
        ("2020-01-31", "2020-01-30", False),
        ("red", "", False),
        ("東京", "大阪", False),
    ],
)
def test_what_counts_as_an_edit(written, returned, same):
    assert first_edit(pl.Series(["1", written]), pl.Series(["1", returned])) == (
        None if same else 1
    )


def test_answers_name_the_classes_of_a_table_without_labels():
    def read(*answers):
        return list(map(Spelling({}).read, answers))

    assert read("ham", "SPAM", "Ham", "?") == [-1, 1, -1, 0]
    assert read("2", "1") == [-1, 1]
    assert read("-1", "+1", "no", "Y") == [-1, 1, -1, 1]
    with pytest.raises(LltkError, match="no label"):
        Spelling({-1.0: "1", 1.0: "2"}).read("yes")
