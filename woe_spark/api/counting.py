"""Counts that are kept to be added later."""

from dataclasses import dataclass
from typing import Any

from woe_spark.api import needs
from woe_spark.binning import counts
from woe_spark.constants import TargetKind, WeightKind
from woe_spark.locations import PathLike
from woe_spark.redaction import redacting
from woe_spark.settings import FitSettings
from woe_spark.storage.counts_file import counts_to_bytes
from woe_spark.storage.files import write_bytes
from woe_spark.workflows.count_plan import count_table

from .model import Names, fit_sections
from .sources import Options, source_of
from .target import target_section


@dataclass(frozen=True, repr=False)
class Counts:
    """A table's fine counts, for `rebin`. Get them from `count`."""

    _counts: counts.Counts

    @redacting
    def save(self, path: PathLike) -> None:
        """Writes them as one Parquet file."""
        write_bytes(path, counts_to_bytes(self._counts))

    def __repr__(self) -> str:
        return f"Counts(target={self._counts.target.column!r}, rows={self._counts.rows.used})"


@redacting
def count(
    df: Any,
    target: str,
    *,
    event: Any = None,
    non_event: Any = None,
    weight: str | None = None,
    weight_kind: WeightKind | None = None,
    trials: str | None = None,
    kind: TargetKind | None = None,
    include: Names = None,
    exclude: Names = None,
    binning: Options = None,
    overrides: Options = None,
    input: Options = None,
) -> Counts:
    """Counts a table as `fit` does but bins nothing, so its rows may all be of one class.

    `rebin` adds such counts. The keywords are those of `fit`.

    >>> count(loans[loans.bad == 0].head(50), target="bad", include=["age"])
    Counts(target='bad', rows=50)
    """
    labels = target_section(target, event, non_event, weight, weight_kind, trials, kind)
    settings = FitSettings.parse(fit_sections(labels, include, exclude, binning=binning, overrides=overrides))
    return Counts(count_table(source_of(df, needs.to_learn(settings), input).table, settings))
