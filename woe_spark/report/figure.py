"""A chart as a matplotlib figure, for users who want to restyle or save it. Reports do not need this."""

import io
import warnings
from typing import Any

import numpy as np
from matplotlib import font_manager, style
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.text import Text
from rich.cells import cell_len

from .document import GREY, INK, Panel, RowChart
from .drawing import bar_spans, draw_panel
from .formats import one_line

# Lengths are in inches. The viewer chooses the font, so room for text is reckoned by letters.
_WIDTH = 9.0
_ROW_HEIGHT = 0.2
_LETTER_WIDTH = 0.07
_FONT_SIZE = 8
_LEGEND_COLUMNS = 4
_MARKERS = {"dots": "o", "crosses": "x"}
# matplotlib's own font has no Chinese, Japanese or Korean. These come with Linux, macOS and Windows.
_WIDE_FONTS = ("Noto Sans CJK JP", "Hiragino Sans", "Yu Gothic", "Microsoft YaHei", "Malgun Gothic")


class _DisplayedFigure(Figure):
    """A figure that a notebook displays even when pyplot has never been imported."""

    def _repr_svg_(self) -> str:
        text = io.StringIO()
        with style.context({"svg.fonttype": "none", "svg.hashsalt": "woe_spark"}), warnings.catch_warnings():
            # Text stays text, so matplotlib's font need not have the glyphs.
            warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
            self.savefig(text, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
        return text.getvalue()


def as_figure(chart: RowChart, title: str) -> Figure:
    """Draws the chart's panels side by side, under this title."""
    labels = [one_line(label, 38) for label in chart.labels]
    entries = max(sum(bool(series.name) for series in panel.series) for panel in chart.panels)
    above = 0.3 + 0.18 * np.ceil(entries / _LEGEND_COLUMNS)
    height = 0.45 + above + _ROW_HEIGHT * max(len(labels), 2)
    left = max(_LETTER_WIDTH * max(map(cell_len, labels)) + 0.2, 1.4)
    margins = {"left": left / _WIDTH, "right": 0.97, "bottom": 0.45 / height, "top": 1 - above / height}
    figure = _DisplayedFigure((_WIDTH, height))
    panels = figure.subplots(1, len(chart.panels), squeeze=False, gridspec_kw=margins | {"wspace": 0.1})[0]
    for axes, panel in zip(panels, chart.panels, strict=True):
        _draw(axes, panel, len(labels))
    panels[0].set_yticks(range(len(labels)), labels)
    figure.suptitle(one_line(title, 72), y=1 - 0.05 / height, fontsize=9, weight="bold")
    installed = [name for name in _WIDE_FONTS if name in font_manager.get_font_names()]
    for text in figure.findobj(Text):
        text.set(parse_math=False, usetex=False, fontfamily=[*text.get_fontfamily(), *installed])
    return figure


def _draw(axes: Axes, panel: Panel, rows: int) -> None:
    legend: dict[str, Any] = {}
    for series, middles, starts, thickness in bar_spans(panel.series, panel.stacked):
        lengths = np.array(series.values, float)
        legend[series.name] = axes.barh(middles, lengths, thickness, starts, color=series.colour)
    for series in panel.series:
        values = np.array(series.values, float)
        if len(series.low):
            low, high = np.array([series.low, series.high], float)
            axes.hlines(range(len(values)), low, high, color=series.colour, linewidth=1.2)
        if "bars" not in series.marks:
            marker = _MARKERS.get(series.marks, "-")
            look: dict[str, Any] = {"color": series.colour, "markersize": 4, "linewidth": 0.6}
            (legend[series.name],) = axes.plot(values, range(len(values)), marker, **look)
    if panel.reference is not None:
        axes.axvline(panel.reference, color=GREY, linewidth=0.8, linestyle="--")
    legend.pop("", None)
    if len(legend) > 1:
        names = [one_line(name, 12) for name in legend]
        place: dict[str, Any] = {
            "loc": "lower left",
            "bbox_to_anchor": (0, 1),
            "borderaxespad": 0,
            "ncols": _LEGEND_COLUMNS,
        }
        axes.legend(legend.values(), names, frameon=False, fontsize=_FONT_SIZE, handlelength=1, **place)
    scale = draw_panel(panel, rows).x
    ticks = [scale.start + (scale.end - scale.start) * percentage / 100 for percentage in scale.ticks]
    axes.set_xticks(ticks, scale.ticks.values())
    axes.set(xlim=(scale.start, scale.end), ylim=(rows - 0.4, -0.6), yticks=[], axisbelow=True)
    axes.set_xlabel(panel.axis.title, fontsize=_FONT_SIZE, color=INK)
    axes.xaxis.grid(True, color="#e4e7eb", linewidth=0.6)
    axes.spines[["top", "right"]].set_visible(False)
    axes.spines[["left", "bottom"]].set_color(GREY)
    axes.tick_params(labelsize=_FONT_SIZE, length=2, color=GREY, labelcolor=INK)
