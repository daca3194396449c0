"""Figures and users' text as a report shows them."""

import math
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from rich.cells import cell_len, set_cell_size

from woe_spark.results import Undefined
from woe_spark.scans.feature_types import int_if_whole

if TYPE_CHECKING:
    from woe_spark.binning.target import RowCounts

UNDEFINED = "–"
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\ufffe\uffff]")


def show(value: Any, spec: str = "count") -> str:
    """`spec` is a format specification, or one of text, count, p and exact."""
    if spec == "text":
        return "" if value is None else str(value)
    if value is None or isinstance(value, Undefined) or value != value:
        return UNDEFINED
    if spec == "count":
        # Sums of weights need not be whole.
        spec = ",.0f" if abs(value) >= 1_000 else ".4g"
    if spec == "p":
        return "< 0.001" if value < 0.001 else f"{value:.3f}"
    # What a person applies, such as a cut-off or points, keeps every digit that it needs to be read back.
    text = repr(int_if_whole(value)) if spec == "exact" else format(value, spec)
    if not text.strip("+-0.%"):
        return text.lstrip("+-")
    return text.replace("-", "−", 1) if text.startswith("-") else text


def amount_spec(spread: float) -> str:
    """The format for amounts that differ by about this much."""
    decimals = 2 - math.floor(math.log10(spread or 1))
    return f",.{max(decimals, 0)}f" if -12 < decimals < 9 else ".6g"


def interval(ends: Sequence[float] | None, spec: str) -> str:
    return " to ".join(show(end, spec) for end in ends or ())


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def capitalised(text: str) -> str:
    """Unlike `str.capitalize`, it keeps any later capitals."""
    return text[:1].upper() + text[1:]


def shortened(text: str, width: int) -> str:
    """At most `width` letters wide, where a Japanese character counts as two."""
    return text if cell_len(text[: width + 1]) <= width else set_cell_size(text[:width], width - 1) + "…"


def one_line(text: str, width: int) -> str:
    """A label for a chart, which has no room for line breaks."""
    return shortened(_CONTROL.sub(" ", text), width)


def rows_used(rows: "RowCounts") -> str:
    """A sentence that accounts for the rows read."""
    left_out = "".join(f"; {count:,} left out for {why}" for why, count in rows.left_out.items())
    return f"{rows.used:,} of {rows.read:,} rows used{left_out}."
