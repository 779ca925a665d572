"""What the plots share: a figure that pyplot does not know of, colours, and safe labels."""

from functools import cache
from io import BytesIO
from typing import Any

import numpy as np
from matplotlib import dates as untyped
from matplotlib import font_manager, ticker
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.text import Text

from lltk.reports.text import in_full, shortened

dates: Any = untyped

INK, FAINT, RULE = "#1f2933", "#5f6b7a", "#e4e8ed"
BLUE, ORANGE, GREY, PURPLE = "#1f6fb5", "#d9601a", "#98a2b0", "#9a6fb8"
PALETTE = (BLUE, "#e9a23b", "#2a9d8f", PURPLE, "#7cc0ea", "#cf6a87", "#6b7d2f")

POINTS = 400  # no plot draws more than about this many, however long the stream
_CHARACTERS_PER_INCH, _LINE_HEIGHT = 12, 0.21  # of a legend's text; the height is in inches
_KEY_WIDTH = 6  # characters that a legend entry's sample and spacing take
_LARGE = ((1e6, " million"), (1e9, " billion"), (1e12, " trillion"))


class Plot(Figure):
    """A figure that a notebook shows without pyplot."""

    def _repr_png_(self) -> bytes:
        picture = BytesIO()
        self.savefig(picture, format="png")
        return picture.getvalue()


def blank(width: float, height: float) -> Figure:
    """An empty figure, in inches."""
    return Plot(figsize=(width, height), layout="constrained")


def axes(figure: Figure, x: str, y: str, place: tuple[int, int, int] = (1, 1, 1)) -> Axes:
    """Add axes titled x and y, with a light grid and no frame, at a subplot's `place`."""
    ax = figure.add_subplot(*place)
    ax.set_xlabel(x, color=FAINT)
    ax.set_ylabel(y, color=FAINT)
    ax.spines[["top", "right", "left"]].set_visible(False)
    ax.spines["bottom"].set_color(GREY)
    ax.tick_params(which="both", length=0, labelcolor=FAINT, pad=5)
    ax.grid(axis="y", color=RULE)
    ax.set_axisbelow(True)
    plain_numbers(ax.xaxis, ax.yaxis)
    return ax


def plain_numbers(*axes: Axis) -> None:
    """Label ticks in plain numbers, such as `2.5 million`. A change of scale undoes this."""
    for axis in axes:
        axis.set(
            major_formatter=ticker.FuncFormatter(_tick), minor_formatter=ticker.NullFormatter()
        )


def _tick(value: float, _: object) -> str:
    power, word = next((pair for pair in _LARGE if 1 <= abs(value) / pair[0] < 1000), (1, ""))
    return in_full(value / power) + word


def plot(x: str, y: str, width: float, height: float = 3.0) -> tuple[Figure, Axes]:
    """A figure of this size in inches, with one pair of axes titled x and y."""
    figure = blank(width, height)
    return figure, axes(figure, x, y)


def count_along(ax: Axes, count: int, *, logarithmic: bool = False) -> None:
    """Number the horizontal axis from 1 to `count`."""
    if logarithmic:
        ax.set_xscale("log")
        ax.set_xlim(1, count)
    else:
        ax.locator_params(axis="x", integer=True, min_n_ticks=1, steps=[1, 2, 5])
        ax.set_xlim(0.5, count + 0.5)
    ax.xaxis.set_major_formatter("{x:,.0f}")


def dates_along(ax: Axes, most: int) -> None:
    """Label the horizontal axis, of days since 1970, with at `most` so many dates."""
    ticks = dates.AutoDateLocator(minticks=2, maxticks=most)
    ax.xaxis.set(major_locator=ticks, major_formatter=dates.ConciseDateFormatter(ticks))


def legend(figure: Figure, entries: list[tuple[Artist, str]]) -> None:
    """A legend above the axes, in as many columns as fit. The figure grows to hold it."""
    room = int(figure.get_figwidth() * _CHARACTERS_PER_INCH)
    names = [shortened(name, room - _KEY_WIDTH) for _, name in entries]
    columns = max(room // (max(map(len, names)) + _KEY_WIDTH), 1)
    figure.set_figheight(figure.get_figheight() + _LINE_HEIGHT * ((len(names) - 1) // columns))
    handles = [handle for handle, _ in entries]
    style: dict[str, Any] = {"loc": "outside upper left", "frameon": False, "handlelength": 1.4}
    blanks = [""] * len(entries)  # filled below: matplotlib hides a label that starts with _
    drawn = figure.legend(handles, blanks, ncols=columns, columnspacing=1.4, **style)
    for text, name in zip(drawn.get_texts(), names, strict=True):
        literal(text).set(text=name, color=INK)


def literal(text: Text) -> Text:
    """Turn off mathematics and TeX, so that a `$` in users' text is a dollar sign."""
    text.set(parse_math=False, usetex=False)
    return text


def thinned(count: int, *, logarithmic: bool = False) -> np.ndarray:
    """At most `POINTS` indices below `count`, with the first and the last."""
    if count <= POINTS:
        return np.arange(count)
    spaced: np.ndarray = (np.geomspace if logarithmic else np.linspace)(1, count, POINTS)
    return np.unique(spaced.round().astype(int) - 1)


def supply_glyphs(figure: Figure) -> Figure:
    """Give each label a font for all its characters, or spell out those that no font has.

    A fixed list in `font.family` would miss the scripts of other installed fonts, and draw boxes.
    """
    for text in figure.findobj(Text):
        own = str(font_manager.findfont(text.get_fontproperties()))
        for character in sorted(set(text.get_text())):
            if character.isascii() or _has(own, character):
                continue
            if family := _family_with(character):
                text.set_fontfamily(list(dict.fromkeys([*text.get_fontfamily(), family])))
            else:
                text.set_text(text.get_text().replace(character, ascii(character)[1:-1]))
    return figure


def _has(font: str, character: str) -> bool:
    try:
        return bool(font_manager.get_font(font).get_char_index(ord(character)))
    except (OSError, RuntimeError):  # a font that was removed, or that FreeType cannot scale
        return False


@cache
def _family_with(character: str) -> str | None:
    for font in font_manager.fontManager.ttflist:
        plain = font.style == "normal" and font.weight == 400 and "Last Resort" not in font.name
        if plain and _has(font.fname, character):
            return str(font.name)
    return None
