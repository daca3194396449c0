"""Blocks and definitions that the reports of several results share."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Generic, TypeVar

import numpy as np

from woe_spark.binning.target import RowCounts
from woe_spark.scans.batch import Floats

from .document import Column, Detail, Section, Table
from .formats import capitalised, shortened

_Figures = TypeVar("_Figures")
_Part = TypeVar("_Part")

MAX_CHARTS = 30
MAX_CHART_ROWS = 25
# All the bin tables of a report share these.
_ROW_BUDGET = 16_000
_LETTER_BUDGET = 1_200_000
_CAPITALS = {word.lower(): word for word in ("IV", "WOE", "KS", "PSI", "AUC", "SE", "Gini")}

PSI_TERMS = {
    "PSI": "Σ (new share − training share) × ln(new share / training share) over all bins, missing, special "
    "and other among them. A count of 0 on one side becomes half a row. Stable below 0.1, moderate below "
    "0.25, then large."
}
WEIGHT_TERMS = {
    "Weights": "Tables show their sums. Intervals and tests allow for sampling weights, however uneven. "
    "Frequency weights count as rows."
}


@dataclass(frozen=True)
class Samples(Generic[_Figures]):
    """The same figures on each sample, by its title. `title` is that of the main one."""

    by_title: Mapping[str, _Figures]
    title: str
    # How a heading names that sample, such as " on the holdout". Only a run has to.
    of: str = ""

    @staticmethod
    def one(figures: _Part) -> "Samples[_Part]":
        return Samples({"All rows": figures}, "All rows")

    @property
    def main(self) -> _Figures:
        return self.by_title[self.title]

    @property
    def first(self) -> _Figures:
        """The sample on which a threshold or a cut-off was chosen."""
        return next(iter(self.by_title.values()))

    def part(self, pick: Callable[[_Figures], _Part | None]) -> "Samples[_Part] | None":
        """One part of each sample that has it, or None if the main sample has not."""
        parts = {title: pick(figures) for title, figures in self.by_title.items()}
        found = {title: part for title, part in parts.items() if part is not None}
        return Samples(found, self.title, self.of) if self.title in found else None

    def tables(self, table_of: Callable[[_Figures], Table], sheet: str, detail: Detail) -> list[Table]:
        """Shows the main sample's table in `detail`, and stacks all the samples' on a sheet."""

        def stacked(title: str) -> Table:
            table = table_of(self.by_title[title])
            columns = [Column("Sample", lambda _: title, "word"), *table.columns]
            return replace(table, columns=columns, detail=Detail.WORKBOOK, sheet=sheet)

        return [replace(table_of(self.main), detail=detail & Detail.SHOWN), *map(stacked, self.by_title)]

    def table(self, columns: Sequence[Column], title: str = "", sheet: str = "") -> Table:
        """A table with a row for each sample. The page names the sample only where there are several."""
        names = {id(figures): name for name, figures in self.by_title.items()}
        detail = Detail.FULL if len(names) > 1 else Detail.WORKBOOK
        sample = Column("Sample", lambda row: names[id(row)], "word", detail)
        return Table([sample, *columns], list(self.by_title.values()), title=title, sheet=sheet)


def grid_table(
    corner: str,
    rows: Sequence[str],
    columns: Sequence[str],
    values: Sequence[Sequence[float]],
    spec: str = "count",
) -> Table:
    """A matrix, with the labels of its rows and of its columns."""
    figures = [Column(label, place, spec) for place, label in enumerate(columns, 1)]
    lines = [(label, *own) for label, own in zip(rows, values, strict=True)]
    return Table([Column(corner, 0, "text"), *figures], lines)


def shades_by_row(counts: Sequence[Sequence[float]]) -> list[list[int]]:
    """Shades each count by its share of the row, so that a small row shows as clearly as a large one."""
    matrix = np.array(counts, float)
    totals = matrix.sum(axis=1, keepdims=True)
    shades: list[list[int]] = np.ceil(4 * matrix / np.where(totals, totals, 1)).astype(int).tolist()
    return shades


def rows_section(rows: RowCounts) -> Section:
    """Accounts for the rows that were read, left out and used."""
    left_out = [(f"Left out: {reason}", count) for reason, count in rows.left_out.items()]
    columns = [Column("", 0, "text"), Column("Rows", 1)]
    lines = [("Read", rows.read), *(left_out or [("Left out", 0)])]
    return Section("Rows", [Table(columns, lines, Detail.PAGE, total=("Used", rows.used))], "rows")


def records_table(records: Sequence[Mapping[str, Any]], sheet: str) -> Table:
    """A sheet of the workbook, with a column for each key that holds single values."""
    keys = dict.fromkeys(
        key for record in records for key, value in record.items() if not isinstance(value, dict | list)
    )
    columns = [Column(_title(key), key, ".2%" if key.endswith(("_rate", "_share")) else "") for key in keys]
    return Table(columns, records, Detail.WORKBOOK, sheet=sheet)


def _title(key: str) -> str:
    text = " ".join(_CAPITALS.get(word, word) for word in key.split("_"))
    return "p-value" if key == "p_value" else capitalised(text)


def largest(values: Floats, most: int = MAX_CHART_ROWS) -> list[int]:
    """The positions of the largest values, in their own order."""
    return sorted(np.argsort(-values, kind="stable")[:most].tolist())


def among(count: int, which: str, things: str) -> str:
    """What an axis adds to its title when its chart has room for only some rows."""
    return f" (the {MAX_CHART_ROWS} {which} of {count:,} {things})" if count > MAX_CHART_ROWS else ""


@dataclass(frozen=True)
class Budget:
    """The most bins in one table and the widest label, which keep the page small."""

    bins: int
    width: int

    @classmethod
    def of(cls, sizes: Sequence[int], widest: int = 600) -> "Budget":
        """The budget for tables with these numbers of bins."""
        fitting = (most for most in range(200, 8, -1) if np.minimum(sizes, most).sum() <= _ROW_BUDGET)
        bins = next(fitting, 8)
        rows = int(np.minimum(sizes, bins).sum())
        return cls(bins, min(_LETTER_BUDGET // max(rows, 1), widest))

    def trimmed(
        self, rows: Sequence[Mapping[str, Any]], by: str = "count", rest: str = "bins.csv"
    ) -> list[dict[str, Any]]:
        """The rows that are largest `by` that key. `rest` says where a shortened label can be read whole."""
        kept = largest(np.array([row[by] for row in rows]), self.bins)
        return [{**rows[index], "bin": self._label(rows[index], rest)} for index in kept]

    def notes(self, bins: int, which: str = "largest", rest: str = "bins.csv") -> list[str]:
        """What to say below a table that was trimmed from this many bins."""
        if bins <= self.bins:
            return []
        return [f"These are the {self.bins} {which} of {bins:,} bins. All are in {rest}."]

    def _label(self, row: Mapping[str, Any], rest: str) -> str:
        parts = [row["bin"], row["holds"]] if row.get("holds") else [row["bin"]]
        shown = [shortened(part, self.width) for part in parts]
        label = ", which holds ".join(shown)
        return label if shown == parts else f"{label} (the rest is in {rest})"
