"""The metrics as a long table: one row for each figure of each class in each segment."""

from collections.abc import Iterator
from typing import Any

from .figures import Figures
from .segments import segment_name

_FIGURE_COLUMNS = ("metric", "class", "value", "lower", "upper")
_SETTINGS = {"format_version", "higher_is_safer", "beta", "confidence"}
_TABLES = {"best_thresholds", "curves"}


def tidy(metrics: Figures) -> tuple[list[str], list[tuple[Any, ...]]]:
    """The column names and the rows. The overall figures come first, with no value in the `by` columns."""
    by = tuple(metrics["by"])
    groups = [("overall", (None,) * len(by), metrics)]
    for one in metrics["segments"]:
        values = tuple(one["segment"][column] for column in by)
        groups.append((segment_name(one["segment"]), values, one))
    own = ("segment", *_FIGURE_COLUMNS)
    names = ["segment", *(f"by_{column}" if column in own else column for column in by), *_FIGURE_COLUMNS]
    return names, [(name, *values, *row) for name, values, figures in groups for row in _rows(figures)]


def _rows(figures: Figures, prefix: str = "") -> Iterator[tuple[Any, ...]]:
    rows = figures.get("rows", {})
    yield from _numbers({f"rows_{name}": count for name, count in rows.items()})
    yield from _numbers(figures, prefix)
    yield from _numbers(figures.get("baselines", {}), prefix)
    for criterion, best in (figures.get("best_thresholds") or {}).items():
        yield from _numbers(
            {f"best_{criterion}": best["value"], f"best_{criterion}_threshold": best["threshold"]}
        )
    for one in figures.get("per_class", ()):
        yield from _numbers(one, prefix, one["label"])
    if "at_threshold" in figures:
        yield from _rows(figures["at_threshold"], "at_threshold_")
    yield from _numbers(figures.get("strategy", {}).get("chosen") or {}, "chosen_")
    for part in ("grades", "challenger", "auc_test"):
        yield from _numbers(figures.get(part, {}), f"{part}_")
    for one in figures.get("grades", {}).get("table", ()):
        yield from _numbers(one, "grade_", one["grade"])


def _numbers(figures: Figures, prefix: str = "", label: str | None = None) -> Iterator[tuple[Any, ...]]:
    for name, value in figures.items():
        is_figure = isinstance(value, int | float) or name in figures.get("undefined", ())
        if is_figure and name not in _SETTINGS | _TABLES:
            yield prefix + name, label, value, *(figures.get("intervals", {}).get(name) or (None, None))
