"""The whole job: split, bin, select, regress and validate."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from woe_spark.binning.fit import Fit
from woe_spark.binning.model import BinnedModel
from woe_spark.constants import TargetKind, WeightKind
from woe_spark.deploy.columns import rules_of
from woe_spark.deploy.formats import as_bytes, require_extra
from woe_spark.errors import DataError, NeedsSpark, SettingsError, WoeSparkError
from woe_spark.findings import Finding, Severity
from woe_spark.locations import PathLike
from woe_spark.redaction import Redaction, redacting
from woe_spark.results import plain_data
from woe_spark.scans.samples import HOLDOUT, TRAIN
from woe_spark.scorecard.carried import carried_over
from woe_spark.scorecard.fitting import fit_card
from woe_spark.scorecard.reject_filter import rejects_of
from woe_spark.scorecard.tables import point_rows
from woe_spark.settings import Settings, given
from woe_spark.storage.counts_file import counts_to_bytes
from woe_spark.storage.csv_file import as_csv
from woe_spark.storage.files import as_json, read_bytes
from woe_spark.storage.fitted import hash_of, to_bytes
from woe_spark.storage.model_folder import write_model_files
from woe_spark.storage.publish import Staging
from woe_spark.validation.checks import check_gini
from woe_spark.validation.results import Validation
from woe_spark.validation.run import feature_drifts, validate

from .job import Job, Options
from .loading import opened
from .model import Model, stated
from .needs import Names, fit_sections, target_section
from .result import Notes, Result, publish
from .samples import Samples
from .scorecard import Scorecard, card_settings_in, fitted_in

if TYPE_CHECKING:
    from woe_spark.report.document import Report


def run_job(job: Job, bins: Model | Scorecard | PathLike | None = None, mlflow: bool = False) -> "RunResult":
    """The steps of `run`, for every kind of target and every method."""
    if mlflow:
        require_extra("mlflow")
    job, kept = _on_bins(job, bins)
    settings = job.settings
    samples = Samples(job, kept)
    noted: list[Finding] = []

    with _added_to_errors(noted), ExitStack() as caches:
        with job.stage("Counting and binning"):
            counted = samples.count()
            noted += counted.findings
            fit, candidates = samples.bin(counted)

        with job.stage("Packing"):
            packed = caches.enter_context(samples.pack(candidates, counted))
            noted += [*packed.uneven_split, *_bins_of_other_rows(kept, fit.model)]
            rows = packed.rows

        with job.stage("Selecting and regressing"):
            drifts = feature_drifts({name: candidates.on_bins(rows[name]) for name in rows}, candidates.model)
            # Selection gets the PSI alone, which no row's class can move. An uneven split would swamp it.
            psi = {} if packed.uneven_split else {name: one.psi for name, one in drifts[HOLDOUT].items()}
            rejects = rows.get(rejects_of(TRAIN))
            fitted = fit_card(candidates, rows[TRAIN], settings, psi=psi, rejects=rejects, against_woe=True)

        with job.stage("Validating"):
            on_card = {name: fitted.on_bins(rows[name]) for name in rows}
            validation = validate(
                fitted.card,
                fitted.model,
                on_card,
                drifts,
                counted.data,
                settings,
                noted=noted,
                against_woe=fitted.against_woe,
            )
            validation = replace(validation, rejects=fitted.reject_summary(validation.card, rows[HOLDOUT]))
            validation = validation.with_comparison(fitted.comparison(rows[HOLDOUT]))

    return RunResult(replace(fit, model=fitted.model, holdout_counts=counted.holdout), validation, settings)


def _on_bins(job: Job, bins: Model | Scorecard | PathLike | None) -> tuple[Job, BinnedModel | None]:
    """Opens the bins to keep, if any are given. A card also hands its settings on to the job."""
    if bins is None:
        return job, None
    earlier = opened(bins)
    model = fitted_in(earlier).model
    return job.with_settings(carried_over(card_settings_in(earlier), job.settings, model)), model


def _bins_of_other_rows(kept: BinnedModel | None, model: BinnedModel) -> list[Finding]:
    if kept is None or kept.totals == model.totals:
        return []
    text = (
        "The given bins were not found on these training rows. "
        "If they saw the holdout, its figures are optimistic."
    )
    action = "Hold out rows that the bins have never seen, such as those after a date."
    return [Finding("bins_of_other_rows", Severity.WARNING, text, action=action)]


@contextmanager
def _added_to_errors(noted: Sequence[Finding]) -> Iterator[None]:
    """What was noted before a failure, such as a label that no row has, often explains it."""
    try:
        yield
    except WoeSparkError as error:
        if not noted or isinstance(error, NeedsSpark):
            raise
        kind = SettingsError if isinstance(error, SettingsError) else DataError
        raise kind("\n".join([str(error), *(f"Warning: {finding}" for finding in noted)])) from error


@dataclass(frozen=True, repr=False)
class RunResult(Result):
    """A validated scorecard. Get one from `run`."""

    _fit: Fit
    _validation: Validation
    _settings: Settings

    @property
    def card(self) -> Scorecard:
        """The scorecard, fitted on the training rows."""
        return Scorecard(self._validation.card)

    @property
    def model(self) -> Model:
        """The bins of every feature, on the training rows."""
        return Model(replace(self._fit, settings=self._settings))

    @property
    def metrics(self) -> dict[str, Any]:
        """The content of metrics.json. What a validator should be told is under "findings"."""
        return self._validation.metrics()

    @redacting
    def save(self, path: PathLike) -> None:
        """Writes the files of `woe-spark run`, the report included.

        A card that fails `[checks]` is refused, and the folder keeps what it held.

        Args:
            path: The folder to write, on disk or at a URI. An earlier run's files in it are replaced.
        """
        publish(self, path, "run", self._settings)

    @redacting
    def log_to_mlflow(self) -> str:
        """Logs the settings, metrics, report and card to the active MLflow run, or to a new one.

        Returns:
            The URI of the card as a model, for `mlflow.pyfunc.load_model` and `spark_udf`.
        """
        require_extra("mlflow")
        from woe_spark.deploy.mlflow_run import log_run
        from woe_spark.report.page import as_page

        files = self._card_files()
        if self._settings.output.report:
            files["report.html"] = as_page(self.document()).encode()
        model_hash = hash_of(self._validation.card)
        rules = rules_of(self._validation.card, self._settings, model_hash)
        settings = given(self._settings)
        return log_run(rules, model_hash, Redaction(settings).data(settings), self.metrics, files)

    def document(self) -> "Report":
        from woe_spark.report.run import run_report
        from woe_spark.report.shown_settings import data_name

        card = self._validation.card
        settings = stated(self._fit, self._settings)
        report = run_report(self._fit.model, card, self._validation, settings, hash_of(card))
        return replace(report, data=data_name(self._settings.input))

    def write_files(self, folder: Staging) -> None:
        files = self._card_files()
        self._check_card(folder, files["scorecard.json"])
        write_model_files(folder, self._fit, self._validation.columns)
        if self._fit.holdout_counts is not None:
            files["holdout_counts.parquet"] = counts_to_bytes(self._fit.holdout_counts)
        if self._settings.output.report:
            from woe_spark.report.workbook import as_workbook

            files["tables.xlsx"] = as_workbook(self.document())
        for name, content in files.items():
            folder.write(name, content)

    def notes(self) -> Notes:
        return Notes(self._validation.rows, hash_of(self._validation.card), self._validation.findings)

    def _card_files(self) -> dict[str, bytes]:
        card = self._validation.card
        return {
            "scorecard.json": to_bytes(card),
            "scorecard.csv": as_bytes(as_csv(plain_data(point_rows(card)))),
            "metrics.json": as_json(self.metrics),
        }

    def _check_card(self, staging: Staging, card_file: bytes) -> None:
        """Keeps a poor card from being published. The same card replaces nothing, so a retry is safe."""
        folder = staging.folder
        has_card = folder.fs.isfile(f"{folder.path}/scorecard.json")
        replaces_card = has_card and read_bytes(f"{folder.uri}/scorecard.json") != card_file
        check_gini(self._validation.samples[HOLDOUT].metrics, self._settings.checks, replaces_card)

    def __repr__(self) -> str:
        gini = self.metrics["holdout"]["gini"]
        features = len(self._validation.card.model.features)
        return f"RunResult(features={features}, holdout_gini={gini and round(gini, 4)})"


@redacting
def run(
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
    bins: Model | Scorecard | PathLike | None = None,
    input: Options = None,
    **sections: Options,
) -> RunResult:
    """Splits, bins, selects, builds a scorecard and validates it, in two scans of a table.

    Args:
        df: A Spark DataFrame, a path, or a pandas, Polars, DuckDB or Arrow table.
        target: The column that holds the outcome.
        event: The label, or labels, of the outcome to predict. By default it is 1 or true.
        non_event: The other outcome's labels. If they are given, rows that are neither are left out.
        weight: A column of weights.
        weight_kind: "sampling", or "frequency" if a weight of 3 stands for three rows.
        trials: A column of group sizes. The target then counts each group's events.
        kind: "binary", or "continuous" for a card that predicts the target itself.
        include: The only columns to use as features.
        exclude: Columns not to use as features.
        bins: A model, a card or the path of either, whose bins are used in place of a search. A card also
            brings its settings, unless they are replaced.
        input: The `[input]` settings, which say how to read a path or a table's text.
        **sections: Other sections of the settings, each as a dict: binning, overrides, split, selection,
            scorecard, rejects, evaluate, strategy, grades, checks and so on.

    Returns:
        The card with its bins and its validation. Nothing is written until you call its `save`.

    Example:
        >>> result = run(loans, target="bad", split={"keys": ["loan_id"]})
        >>> result.metrics["holdout"]["gini"] > 0.4
        True
    """
    if "features" in sections and (include is not None or exclude is not None):
        raise SettingsError("Features are chosen both by include= or exclude= and by features=. Keep one.")
    labels = target_section(target, event, non_event, weight, weight_kind, trials, kind)
    job = Job.of(df, input=input, **fit_sections(labels, include, exclude, **sections))
    _refuse_unused(job.settings)
    return run_job(job, bins)


def _refuse_unused(settings: Settings) -> None:
    """A settings file serves every command, but a keyword that does nothing is a mistake."""
    sections = given(settings)
    if unused := [name for name in ("transform", "verify") if sections.get(name)]:
        raise SettingsError(f"run does not use the settings under {unused[0]}. Leave them out.")
    if unused := [key for key in sections.get("output") or () if key != "report"]:
        raise SettingsError(
            f"run writes nothing, so output.{unused[0]} is not used. Call save on its result."
        )
