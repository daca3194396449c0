"""The modelling table: the cases with their history features, derived columns and outcome."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from woe_spark.binning.kinds import Binary
from woe_spark.binning.model import BinnedModel
from woe_spark.binning.target import RowCounts, Target
from woe_spark.constants import OUTCOME
from woe_spark.deploy.rules import Rules
from woe_spark.engines.derived import materialised
from woe_spark.engines.scoring import Scoring
from woe_spark.engines.table import Source
from woe_spark.errors import SettingsError
from woe_spark.features.outcomes import OutcomeSummary
from woe_spark.redaction import redacting
from woe_spark.results import plain_data
from woe_spark.settings import Settings, given
from woe_spark.storage.files import as_json, header
from woe_spark.values.text_types import ColumnUses

from .cases import Cases
from .job import Job, Options, Sources
from .outcomes import summarise_outcome

if TYPE_CHECKING:
    from woe_spark.report.document import Report


@dataclass(frozen=True)
class ModellingTable:
    """What the command `build` writes. No row is computed on Spark until the output writes it."""

    source: Source
    cases: Cases
    outcome: OutcomeSummary | None
    settings: Settings

    @property
    def scoring(self) -> Scoring:
        """Rules that add nothing, so that the table is written as scored rows are."""
        no_model = BinnedModel(Target(OUTCOME), RowCounts(0, 0), Binary(), features=())
        return Scoring(no_model, Rules((), {}), "build")

    def document(self, rows: int) -> "Report":
        from woe_spark.report.outcomes import build_report

        return build_report(rows, self.cases.history, self.outcome, self.cases.findings, given(self.settings))

    def outcome_file(self) -> bytes:
        """The content of _outcomes.json."""
        return as_json(header("outcomes", 1) | plain_data(self.outcome))


def build_job(job: Job) -> ModellingTable:
    source, cases = _built(job)
    return ModellingTable(source, cases, summarise_outcome(job, cases), job.settings)


@redacting
def build(
    df: Any,
    *,
    derive: Options = None,
    history: Sources = None,
    outcome: Options = None,
    cases: Options = None,
    input: Options = None,
) -> Any:
    """Adds history features, derived columns and the outcome to the cases, as `run` does before it fits.

    Args:
        df: The cases, as a path or a Spark, pandas, Polars, DuckDB or Arrow table. It is None if `cases`
            makes them of a source's keys.
        derive: By name, the SQL of each derived column. It may use history features and earlier columns.
        history: By name, each source's `[history.NAME]` settings, with its table under "data".
        outcome: The `[outcome]` settings, which add the column `outcome`.
        cases: The `[cases]` settings, which give every case an as-of time.
        input: The `[input]` settings, which say how to read a path or a table's text.

    Returns:
        The same rows with the new columns, as the kind of table that they came as. On Spark it is lazy.

    Example:
        >>> list(build(loans, derive={"burden": "debt / income"}).columns)[-1]
        'burden'
    """
    job = Job.of(df, derive=derive, history=history, outcome=outcome, cases=cases, input=input)
    source, built = _built(job)
    built.log_findings()
    return source.frame


def _built(job: Job) -> tuple[Source, Cases]:
    settings = job.settings
    if not (settings.derive or settings.history or settings.outcome):
        raise SettingsError("There is nothing to build. Set [derive], [history.NAME] or [outcome].")
    cases = job.build(ColumnUses(learns_from=settings.derive.__contains__))
    return materialised(cases.table.underived, settings.derive), cases
