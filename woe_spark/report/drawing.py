"""Lays charts out as SVG for the page.

Positions are percentages of the drawing, and text has a fixed size. So a chart fills any width and stays
legible on a phone, which a picture that is scaled as a whole would not.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby

import numpy as np
from markupsafe import Markup

from woe_spark.scans.batch import Floats

from .document import GREY, Axis, HeatMap, Panel, Plot, Series, Values
from .formats import amount_spec, one_line, show

_MOST_STEPS = 5
_MOST_LABELS = 14
# The letters that fit side by side under a chart on a phone.
_LETTERS_ACROSS = 40
_BAR_THICKNESS = 0.7
_STROKES = {"line": "line", "steps": "line", "dashes": "line dashes", "guide": "line guide"}


@dataclass(frozen=True)
class Scale:
    """An axis with its ends settled. Ticks are labelled by their percentage along it."""

    start: float
    end: float
    ticks: dict[float, str]
    slanted: bool = False

    def place(self, values: Floats) -> Floats:
        return np.round(100 * (values - self.start) / (self.end - self.start), 2) + 0.0

    def reversed(self) -> "Scale":
        """SVG measures downwards, and a vertical axis upwards."""
        return Scale(self.end, self.start, {round(100 - at, 2): text for at, text in self.ticks.items()})

    def is_minor(self, tick: int) -> bool:
        """Whether a narrow screen may hide this tick's label. Every other one stays, and zero among them."""
        labels = list(self.ticks.values())
        zero = labels.index("0") if "0" in labels else 0
        return len(labels) > 2 and (tick - zero) % 2 == 1

    @property
    def letters(self) -> int:
        return max(map(len, self.ticks.values()), default=0)


@dataclass(frozen=True)
class Drawing:
    """The shapes of a chart, and the scales that frame them."""

    x: Scale
    y: Scale
    shapes: Markup


def draw_plot(plot: Plot) -> Drawing:
    positions = [_positions(one) for one in plot.series]
    if any("bars" in one.marks for one in plot.series):
        positions += [at + margin for at in positions for margin in (-0.5, 0.5)]
    x = _scale(plot.x, positions)
    y = _scale(plot.y, _extents(plot.series, False, plot.reference)).reversed()
    canvas = _Canvas(along=x, across=y, upright=True)
    return Drawing(x, y, canvas.shapes(plot.series, False, plot.reference))


def draw_panel(panel: Panel, rows: int) -> Drawing:
    x = _scale(panel.axis, _extents(panel.series, panel.stacked, panel.reference))
    y = Scale(-0.5, rows - 0.5, {})
    canvas = _Canvas(along=y, across=x, upright=False)
    return Drawing(x, y, canvas.shapes(panel.series, panel.stacked, panel.reference))


def draw_heat_map(grid: HeatMap) -> Drawing:
    """Draws a run of equal shades as one shape, which keeps a grid of a million cells small."""
    runs: dict[int | None, list[str]] = {}
    for row, shades in enumerate(grid.shades):
        column = 0
        for shade, cells in groupby(shades):
            width = len(list(cells))
            if shade != 0:
                runs.setdefault(shade, []).append(f"M{column} {row}h{width}v1h-{width}z")
            column += width
    paths = "".join(f'<path class="shade{shade}" d="{"".join(parts)}"/>' for shade, parts in runs.items())
    shapes = _stretched(paths, len(grid.columns), len(grid.rows))
    return Drawing(_labelled(grid.columns, _MOST_LABELS), _labelled(grid.rows, 31), Markup(shapes))


def bar_spans(series: Sequence[Series], stacked: bool) -> Iterator[tuple[Series, Floats, Floats, float]]:
    """Each series of bars, with their middles, the values that they start from, and their thickness."""
    bars = [one for one in series if "bars" in one.marks]
    reached = np.zeros(1)
    for index, one in enumerate(bars):
        if stacked:
            yield one, _positions(one), reached + np.zeros(len(one.values)), _BAR_THICKNESS
            reached = reached + np.nan_to_num(_floats(one.values))
        else:
            thickness = _BAR_THICKNESS / len(bars)
            offset = thickness * (index - (len(bars) - 1) / 2)
            yield one, _positions(one) + offset, np.zeros(len(one.values)), thickness


@dataclass(frozen=True)
class _Canvas:
    """Places positions `along` one scale and values `across` the other. Values run up if it is `upright`."""

    along: Scale
    across: Scale
    upright: bool

    def shapes(self, series: Sequence[Series], stacked: bool, reference: float | None) -> Markup:
        parts = []
        for one, middles, starts, thickness in bar_spans(series, stacked):
            parts.append(_coloured(one.colour, self._bars(one, middles, starts, thickness)))
        if reference is not None:
            ends = [self.along.start, self.along.end]
            series = [Series("", [reference, reference], "dashes thin", GREY, at=ends), *series]
        parts += [_coloured(one.colour, self._lines(one) + self._points(one)) for one in series]
        return Markup("".join(parts))

    def _place(self, positions: Floats, values: Values | Floats) -> list[tuple[float, float]]:
        along = self.along.place(positions).tolist()
        across = self.across.place(_floats(values)).tolist()
        return list(zip(along, across, strict=True) if self.upright else zip(across, along, strict=True))

    def _bars(self, series: Series, middles: Floats, starts: Floats, thickness: float) -> str:
        corners = self._place(middles - thickness / 2, starts)
        opposites = self._place(middles + thickness / 2, starts + _floats(series.values))
        outlines = [
            f"M{x:g} {y:g}H{far_x:g}V{far_y:g}H{x:g}z"
            for (x, y), (far_x, far_y) in zip(corners, opposites, strict=True)
            if math.isfinite(far_x + far_y)
        ]
        return _stretched(f'<path d="{"".join(outlines)}"/>')

    def _lines(self, series: Series) -> str:
        positions = _positions(series)
        marks = series.marks.split()
        paths = ""
        if len(series.low):
            spans = zip(self._place(positions, series.low), self._place(positions, series.high), strict=True)
            paths += f'<path class="line thin" d="{"".join(_path(span) for span in spans)}"/>'
        for mark in marks:
            if mark in _STROKES:
                look = f"{_STROKES[mark]} thin" if "thin" in marks else _STROKES[mark]
                outline = _path(self._place(positions, series.values), steps="steps" in marks)
                paths += f'<path class="{look}" d="{outline}"/>'
        return _stretched(paths) if paths else ""

    def _points(self, series: Series) -> str:
        points = [(x, y) for x, y in self._place(_positions(series), series.values) if math.isfinite(x + y)]
        if "dots" in series.marks:
            radius = 3.2 if len(points) < 50 else 1
            return "".join(f'<circle cx="{x:g}%" cy="{y:g}%" r="{radius}"/>' for x, y in points)
        if "crosses" in series.marks:
            cross = '<path class="line" d="M-3-3 3 3M-3 3 3-3"/>'
            return "".join(f'<svg x="{x:g}%" y="{y:g}%" class="free">{cross}</svg>' for x, y in points)
        return ""


def _path(points: Sequence[tuple[float, float]], steps: bool = False) -> str:
    """Joins the points, and lifts the pen at those that are undefined."""
    moves = []
    drawing = False
    for x, y in points:
        if not math.isfinite(x + y):
            drawing = False
        elif not drawing:
            moves.append(f"M{x:g} {y:g}")
            drawing = True
        else:
            moves.append(f"V{y:g}H{x:g}" if steps else f"L{x:g} {y:g}")
    return "".join(moves)


def _stretched(shapes: str, width: int = 100, height: int = 100) -> str:
    """A path cannot be given in percentages, so it goes in a box that is stretched over the drawing."""
    return f'<svg viewBox="0 0 {width} {height}" preserveAspectRatio="none">{shapes}</svg>'


def _coloured(colour: str, shapes: str) -> str:
    return f'<g color="{colour}">{shapes}</g>' if shapes else ""


def _floats(values: Values | Floats) -> Floats:
    return np.array(values, float)


def _positions(series: Series) -> Floats:
    return _floats(range(len(series.values)) if series.at is None else series.at)


def _extents(series: Sequence[Series], stacked: bool, reference: float | None) -> list[Floats]:
    """All the values that an axis must reach."""
    extents = [_floats(values) for one in series for values in (one.values, one.low, one.high)]
    for one, _, starts, _ in bar_spans(series, stacked):
        extents += [starts, starts + _floats(one.values)]
    return [*extents, _floats([reference])]


def _scale(axis: Axis, extents: Sequence[Floats]) -> Scale:
    if axis.labels:
        return _labelled(axis.labels, _MOST_LABELS)
    values = np.concatenate([*extents, _floats([axis.low, axis.high])])
    values = values[np.isfinite(values)]
    low = float(values.min()) if len(values) else 0.0
    high = float(values.max()) if len(values) else 0.0
    low = low if axis.low is None else axis.low
    high = high if axis.high is None else axis.high
    if high <= low:
        high = low + (abs(low) or 1)
    margin = 0.04 * (high - low)
    # Bars stand on the axis, so an end at zero stays there.
    if axis.low is None and low != 0:
        low -= margin
    if axis.high is None:
        high += margin
    return Scale(low, high, _ticks(low, high, axis.percent))


def _ticks(low: float, high: float, percent: bool) -> dict[float, str]:
    """A few round numbers, with enough digits to differ however far they are from zero."""
    far_from_zero = high - low < max(abs(low), abs(high)) / 100
    least = (high - low) / (2 if far_from_zero else _MOST_STEPS)
    power = 10.0 ** math.floor(math.log10(least))
    step = next(power * size for size in (1, 2, 5, 10) if power * size >= least * (1 - 1e-9))
    ticks = {}
    for multiple in range(math.ceil(low / step - 1e-9), math.floor(high / step + 1e-9) + 1):
        value = multiple * step
        if percent:
            text = show(100 * value, ".6g") + "%"
        else:
            text = show(value, amount_spec(100 * step)) if far_from_zero else _abbreviated(value)
        ticks[round(100 * (value - low) / (high - low), 2)] = text
    return ticks


def _abbreviated(value: float) -> str:
    for size, suffix in ((1e9, "bn"), (1e6, "m"), (1e3, "k")):
        if abs(value) >= size:
            return show(value / size, ".4g") + suffix
    return show(value, ".4g")


def _labelled(labels: Sequence[str], most: int) -> Scale:
    """A position for each label. Of more than `most`, every nth is named."""
    step = math.ceil(len(labels) / most)
    named = range(0, len(labels), step)
    ticks = {round(100 * (index + 0.5) / len(labels), 2): one_line(labels[index], 20) for index in named}
    scale = Scale(-0.5, len(labels) - 0.5, ticks)
    return replace(scale, slanted=(scale.letters + 1) * len(ticks) > _LETTERS_ACROSS)
