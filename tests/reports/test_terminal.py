import json
import subprocess
import sys
from io import StringIO

import numpy as np
import pytest
from rich.console import Console

from lltk import Guarantee
from lltk.reports import as_json
from lltk.reports.terminal import print_columns, print_report
from lltk.reports.text import number, printable
from tests.reports.made import BOUNDS, HOSTILE, noisy, predicted, report_of


def printed(report, width=80):
    screen = Console(file=StringIO(), width=width, force_terminal=False)
    print_report(report, screen)
    return screen.file.getvalue()


def test_the_verdict_comes_first_then_losses_then_bounds():
    text = printed(predicted(noisy(0.2), bounds=BOUNDS))
    expected = [
        "Transfer helped",
        "Root mean squared error (40 tasks, 1,200 of 1,200 rows scored)",
        "this run  0.8944",
        "alone      1.000",
        "pooled     1.414",
        "tight: at most 0.2500, measured 0.1250\n    Quantity: regret\n    Assumes: i.i.d.",
        "loose: at most 40.00, measured -0.5000 (vacuous",
        "2 other bounds did not apply. A report in JSON or HTML says why.",
    ]
    places = [text.index(part) for part in expected]
    assert places == sorted(places)
    assert places[0] == 0


def test_bounds_that_do_not_apply_take_one_line_unless_they_crashed():
    crashed = Guarantee(name="mine", value=None, reason="The bound failed: KeyError: 'x'")
    text = printed(report_of([], [*BOUNDS[2:], crashed]))
    assert text.splitlines()[-2:] == [
        "3 bounds did not apply. A report in JSON or HTML says why.",
        "  mine: The bound failed: KeyError: 'x'",
    ]


@pytest.mark.parametrize("width", [60, 80])
def test_piped_lines_fit_and_have_no_padding(width):
    wordy = Guarantee(name="wordy", value=None, reason="The bound failed. " * 30)
    lines = printed(predicted(noisy(0.2), bounds=[*BOUNDS, wordy]), width).splitlines()
    assert max(map(len, lines)) <= width
    assert lines == [line.rstrip() for line in lines]


def test_columns_align_wide_characters_and_never_wrap():
    screen = Console(file=StringIO(), width=10)
    print_columns(screen, [("学校", "1", "a long remark"), ("[b]", "100", "")], "<><")
    assert screen.file.getvalue() == "  学校    1  a long remark\n  [b]   100\n"


@pytest.mark.parametrize("text", HOSTILE)
def test_users_text_is_printed_as_it_is_but_for_control_characters(text):
    shown = printed(report_of([], [Guarantee(name="b", value=1.0, quantity=text)]))
    assert printable(text) in shown
    assert not set(shown) & set("\x1b\x07\r\u202e\udc80")


def test_printable_spells_out_controls_and_keeps_every_script():
    assert printable("a\x1b[0m\n\x9b") == "a\\x1b[0m\\n\\x9b"
    assert printable("Zoë 学校 می\u200cخ C:\\new") == "Zoë 学校 می\u200cخ C:\\new"


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (0, "0"),
        (0.5, "0.5000"),
        (999.97, "1,000"),
        (-1234567.8, "-1,234,568"),
        (2e-9, "2.000×10^-9"),
    ],
)
def test_numbers_have_four_digits_or_no_fraction(value, text):
    assert number(value) == text


def test_json_holds_the_run_and_no_nan():
    odd = Guarantee(name="odd", value=np.float32(0.5), measured=np.nan, vacuous=np.True_)
    report = predicted([0.5, 0.25], ["007", "\x1b"], bounds=[odd, BOUNDS[2]])
    content = json.loads(json.dumps(as_json(report), allow_nan=False))
    assert (content["loss"], content["baselines"]) == (0.625, {"alone": 1.0, "pooled": 2.0})
    tasks = [(task["name"], task["rows"], task["loss"]) for task in content["tasks"]]
    assert tasks == [("007", 30, 0.5), ("\x1b", 30, 0.75)]
    keys = ("name", "applies", "value", "measured", "reason")
    assert [[bound[key] for key in keys] for bound in content["bounds"]] == [
        ["odd", True, 0.5, None, None],
        ["first", False, None, None, "It needs a vote."],
    ]


def test_json_of_an_empty_run_keeps_its_keys():
    content = as_json(report_of([]))
    assert (content["loss"], content["tasks"]) == (None, [])
    assert content["baselines"] == {"alone": None, "pooled": None}


def test_the_terminal_loads_nothing_slow():
    program = (
        "import sys, rich.console, lltk.reports.terminal as t, tests.reports.made as m;"
        "t.print_report(m.predicted(m.noisy(0.2)), rich.console.Console());"
        "assert not {'matplotlib', 'scipy.stats', 'jinja2'} & set(sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", program], capture_output=True).returncode == 0
