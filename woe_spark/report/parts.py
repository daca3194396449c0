"""Blocks and definitions that the reports of several results share."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from woe_spark.binning.target import RowCounts
from woe_spark.scans.batch import Floats

from .document import Column, Detail, Section, Table
from .formats import shortened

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


def rows_section(rows: RowCounts) -> Section:
    """Accounts for the rows that were read, left out and used."""
    left_out = [(f"Left out: {reason}", count) for reason, count in rows.left_out.items()]
    columns = [Column("", lambda row: row[0], "text"), Column("Rows", lambda row: row[1])]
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
    return text[0].upper() + text[1:]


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
