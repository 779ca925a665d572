"""Run the examples of the README and the manual, and keep their output current.

    python -m tests.manual [PAGE]...

That rewrites every `output` block with what the block before it prints now. Where the
block has `…` for a paragraph, that one is left out, or at the block's end all the rest.

A page's `python` blocks run in order in one namespace, and so does each `lltk` line of its `sh`
blocks, in a folder that holds exam.csv. A block with a `title` is a file that the page creates.
"""

import os
import re
import shlex
import shutil
import subprocess
import sys
from contextlib import redirect_stderr, redirect_stdout
from functools import cache
from io import StringIO
from pathlib import Path
from tempfile import TemporaryDirectory
from types import ModuleType

import pytest

import lltk
from lltk.cli import main
from lltk.datasets.exam import exam_table

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r'^```(\w*)(?: title="(.+?)")?\n(.*?)^```', re.DOTALL | re.MULTILINE)
NUMBER = re.compile(r"(-?\d+(?:,\d{3})*(?:\.\d+)?)")
PROGRESS = re.compile(r"^(\w+: [\d,]+/[\d,]+ \w+|Compiling the numeric loops.*)\n", re.MULTILINE)
exam = cache(exam_table)


def refreshed(page, then=lambda: None):
    """Run a page's examples, `then` call a function in their folder, and return the new text."""
    module, printed = ModuleType(f"docs_{page.stem}"), StringIO()

    def run(block):
        nonlocal printed
        language, title, code = block.groups()
        assert language, f"a block without a language would never run:\n{code}"
        if language == "output":
            return f"```output\n{_excerpt(printed.getvalue(), code)}\n```"
        printed = StringIO()
        with redirect_stdout(printed), redirect_stderr(printed):
            if title:
                Path(title).parent.mkdir(parents=True, exist_ok=True)
                Path(title).write_text(code, encoding="utf-8")
            elif language == "python":
                exec(compile(code, page.name, "exec"), vars(module))
            elif language == "sh":
                for line in re.findall(r"^lltk .*", code.replace("\\\n", " "), re.MULTILINE):
                    patch.setattr(sys, "argv", shlex.split(line, comments=True))
                    with pytest.raises(SystemExit) as ended:
                        main()
                    status = re.search(r"# exits with (\d+)", line)
                    expected = int(status[1]) if status else 0
                    assert (ended.value.code or 0) == expected, (line, printed.getvalue())
        return block[0]

    with TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        patch.syspath_prepend(folder)
        patch.setenv("COLUMNS", "88")
        patch.delenv("FORCE_COLOR", raising=False)
        patch.setattr(lltk.registry.lookup, "_registered", {})
        patch.setitem(sys.modules, module.__name__, module)
        exam().write_csv("exam.csv")
        text = BLOCK.sub(run, page.read_text(encoding="utf-8"))
        then()
        return text


def draw_report():
    """Draw the README's picture from the page that its command wrote, if Chromium is there."""
    if browser := shutil.which("chromium"):
        options = ["--headless", "--disable-background-networking", "--hide-scrollbars"]
        options += ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
        options += ["--user-data-dir=profile", "--window-size=840,1330"]
        options += [f"--screenshot={ROOT / 'docs' / 'report.png'}"]
        subprocess.run([browser, *options, "exam.html"], check=True, capture_output=True)


def _excerpt(printed, shown):
    """What was printed, less the lines that depend on timing, and what `shown` leaves out."""
    new, old = (PROGRESS.sub("", text).strip("\n").split("\n\n") for text in (printed, shown))
    new = new[: len(old)] if old[-1] == "…" else new
    return "\n\n".join("…" if old[k : k + 1] == ["…"] else own for k, own in enumerate(new))


def agree(shown, printed):
    """Whether two texts have the same words, and numbers that differ only in their last digits.

    A number may be off by 1% or, if it has a fraction, by 2 in its last place.
    """
    old, new = NUMBER.split(shown), NUMBER.split(printed)
    if [words.split() for words in old[::2]] != [words.split() for words in new[::2]]:
        return False
    for first, second in zip(old[1::2], new[1::2], strict=True):
        places = len(first.partition(".")[2])
        a, b = (float(text.replace(",", "")) for text in (first, second))
        if a != pytest.approx(b, rel=0.01, abs=2.01 * 10**-places if places else 0):
            return False
    return True


if __name__ == "__main__":
    for page in [Path(name).resolve() for name in sys.argv[1:]] or PAGES:
        if "```output" in page.read_text(encoding="utf-8"):
            text = refreshed(page, draw_report) if page == PAGES[0] else refreshed(page)
            page.write_text(text, encoding="utf-8")
            print("Refreshed", page.name)
