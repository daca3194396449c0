"""What the charts share: colours, layout, users' text, and the way to SVG."""

import io
import re
import warnings
from collections.abc import Callable, Sequence
from typing import Any

from markupsafe import Markup
from matplotlib import style
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator
from rich.cells import cell_len

from woe_spark.report.formats import shortened, show

# From Okabe and Ito's palette for colour-blind readers.
BLUE, SKY, ORANGE, VERMILION = "#0072b2", "#9fcdea", "#e69f00", "#d55e00"
INK, GREY, FAINT = "#1f2933", "#7b8794", "#e4e7eb"
FONT_SIZE = 8
# Lengths are in inches.
PAGE_WIDTH, ROW_HEIGHT = 9.0, 0.2
# The browser chooses the font, so room for text is reckoned by letters and not measured.
LETTER = 0.07

# matplotlib numbers its groups afresh in each chart, and ids must be unique in a page.
_GROUP_ID = re.compile(r'(?<=<g) id="[^"]*"')
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\ufffe\uffff]")


class Chart(Figure):
    """A figure that a notebook displays even when pyplot has never been imported."""

    def _repr_svg_(self) -> str:
        return _as_svg(self, "woe_spark")

    def panel(self, left: float, right: float, bottom: float, top: float) -> Axes:
        """Axes with these margins. Fixed margins draw twice as fast as a layout engine."""
        width, height = self.get_size_inches()
        axes = self.add_axes(
            (left / width, bottom / height, 1 - (left + right) / width, 1 - (bottom + top) / height)
        )
        axes.spines[["top", "right"]].set_visible(False)
        axes.spines[["left", "bottom"]].set_color(GREY)
        axes.tick_params(labelsize=FONT_SIZE, length=2, color=GREY, labelcolor=INK)
        axes.set_axisbelow(True)
        return axes


def inline(description: str, draw: Callable[..., Chart], *arguments: Any) -> Markup:
    """An <svg> element, the same whatever the caller's rcParams. Each in a page needs its own description."""
    with style.context("default"):
        document = _as_svg(draw(*arguments), description)
    element = _GROUP_ID.sub("", document[document.index("<svg ") + len("<svg ") :])
    return Markup('<svg role="img" aria-label="{}" ').format(description) + Markup(element)


def _as_svg(chart: Chart, salt: str) -> str:
    text, unsigned = io.StringIO(), dict.fromkeys(("Creator", "Date", "Format", "Type"))
    with style.context({"svg.fonttype": "none", "svg.hashsalt": salt}), warnings.catch_warnings():
        # Text stays text, so matplotlib's font need not have the glyphs.
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        chart.savefig(text, format="svg", dpi=200, metadata=unsigned)
    return text.getvalue()


def one_line(text: str, width: int) -> str:
    return shortened(_CONTROL.sub(" ", text), width)


def room_for(labels: Sequence[str]) -> float:
    return LETTER * max(map(cell_len, labels), default=0) + 0.2


def name_ticks(axis: Axis, labels: Sequence[str], most: int = 100, **look: Any) -> None:
    """Labels the positions 0, 1, ... with text as typed. Of more than `most`, it labels every nth."""
    step = -(-len(labels) // most)
    axis.set_ticks(range(0, len(labels), step), labels[::step], parse_math=False, usetex=False, **look)


def name_columns(axes: Axes, labels: Sequence[str], width: float) -> None:
    """Along the bottom of axes this wide, slanted if need be."""
    slant = {"rotation": 40, "ha": "right", "rotation_mode": "anchor"} if _crowded(labels, width) else {}
    name_ticks(axes.xaxis, labels, int(width / 0.25), **slant)


def room_below(labels: Sequence[str], width: float) -> float:
    return 0.65 * room_for(labels) + 0.15 if _crowded(labels, width) else 0.25


def _crowded(labels: Sequence[str], width: float) -> bool:
    return (room_for(labels) - 0.1) * len(labels) > width


def scale(axis: Axis, title: str, percent: bool = False) -> None:
    """A numeric axis with a few ticks and faint grid lines."""
    axis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
    axis.set_major_formatter(
        FuncFormatter(lambda value, _: f"{100 * value:.4g}%" if percent else _short(value))
    )
    axis.set_label_text(title, fontsize=FONT_SIZE, color=INK)
    axis.grid(True, color=FAINT, linewidth=0.6)


def _short(value: float) -> str:
    size, suffix = next(
        (pair for pair in ((1e9, "bn"), (1e6, "m"), (1e3, "k")) if abs(value) >= pair[0]), (1, "")
    )
    return show(round(value / size, 10), ".4g") + suffix


def legend_above(axes: Axes, *handles: Any) -> None:
    axes.legend(
        handles=handles or None,
        loc="lower left",
        bbox_to_anchor=(0, 1),
        ncols=4,
        frameon=False,
        fontsize=FONT_SIZE,
        labelcolor=INK,
        borderaxespad=0.1,
        borderpad=0.2,
        handlelength=1.4,
        handletextpad=0.5,
        columnspacing=1,
    )
