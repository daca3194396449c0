"""The steps of `run` that set the rejects apart."""

from collections.abc import Iterable, Sequence
from typing import Any

from woe_spark.binning.counts import LabelCounts
from woe_spark.binning.kinds import EVENTS, NON_EVENTS
from woe_spark.engines.table import Table
from woe_spark.errors import DataError, listing
from woe_spark.scans.aggregation import Step
from woe_spark.scans.feature_types import value_text
from woe_spark.scans.samples import Split
from woe_spark.scorecard.rejects.condition import RejectsApart, Unmatched, UnmatchedValues
from woe_spark.settings import RejectSettings


def columns_of(settings: RejectSettings | None) -> list[str]:
    if settings is None:
        return []
    # sqlglot is slow to import.
    from woe_spark.scorecard.rejects.parsing import filter_columns

    return filter_columns(settings.filter)


def sample_steps(table: Table, rule: Split | str, settings: RejectSettings | None) -> list[Step]:
    """What gives each row its sample. In place of a rule, a sample's name takes all the rows."""
    steps: list[Step] = [rule] if isinstance(rule, Split) else []
    if settings is None:
        return steps
    from woe_spark.scorecard.rejects.parsing import parse_filter

    for name in columns_of(settings):
        table.require_labels(name, "rejects.filter")
    condition = parse_filter(
        settings.filter, lambda name: "text" if name in table.numbers_with_words else table.feature_type(name)
    )
    return [*steps, RejectsApart(condition, rule if isinstance(rule, str) else None)]


def value_checks(steps: Iterable[Step]) -> list[UnmatchedValues]:
    """What the first scan has to count for `require_values`."""
    return [UnmatchedValues(step.condition) for step in steps if isinstance(step, RejectsApart)]


def require_values(settings: RejectSettings | None, results: Iterable[Sequence[Any]]) -> None:
    """A mistyped value would leave some rejects among the accepts. `results` has each sample's."""
    by_sample = [one for sample in results for one in sample if isinstance(one, Unmatched)]
    if settings is None or not (unmatched := by_sample[0].intersection(*by_sample)):
        return
    column = min(name for name, _ in unmatched)
    values = sorted(str(value_text(value)) for name, value in unmatched if name == column)
    raise DataError(
        f"rejects.filter = {settings.filter!r} names {listing(values)}, which no row has in {column!r}. "
        "Correct or remove it."
    )


def require_outcomes(settings: RejectSettings, accepts: LabelCounts, rejects: LabelCounts) -> None:
    """A class that only the rejects have is the filter's fault, and not the target's."""
    for column, name in ((EVENTS, "event"), (NON_EVENTS, "non-event")):
        if rejects.tally[column] and not accepts.tally[column]:
            raise DataError(
                f"rejects.filter = {settings.filter!r} matches every training {name}. "
                "It should match the applicants who were declined, and so have no outcome."
            )
