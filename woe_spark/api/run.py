"""The whole job: split, bin, select, regress and validate. `run_job` lists the steps."""

from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from woe_spark.binning.fit import Fit
from woe_spark.binning.model import BinnedModel
from woe_spark.constants import WeightKind
from woe_spark.deploy.columns import rules_of
from woe_spark.engines.table import Table
from woe_spark.errors import SettingsError
from woe_spark.locations import PathLike
from woe_spark.redaction import Redaction, redacting
from woe_spark.results import known, plain_data
from woe_spark.scans.samples import HOLDOUT, TRAIN
from woe_spark.scorecard.carried import carried_over
from woe_spark.scorecard.fitting import Candidates, CardFit, fit_card
from woe_spark.scorecard.reject_filter import rejects_of
from woe_spark.scorecard.tables import point_rows
from woe_spark.settings import ScoreSettings, Settings, given
from woe_spark.storage.counts_file import counts_to_bytes
from woe_spark.storage.files import as_csv, as_json, read_bytes
from woe_spark.storage.fitted import hash_of, to_bytes, write_model_files
from woe_spark.storage.publish import Staging
from woe_spark.validation.checks import check_gini
from woe_spark.validation.results import Validation
from woe_spark.validation.run import Drifts, feature_drifts, validate

from .export import as_bytes, require_extra
from .folds import OutOfFold, bin_folds, fit_folds, out_of_fold_output
from .job import Job, Notes, Options, Result, publish
from .loading import opened
from .model import Model, stated
from .needs import Names, fit_sections, target_section
from .samples import Packed, Packing, Samples
from .scorecard import Scorecard, card_settings_in, fitted_in
from .segments import SegmentBins, bin_segments
from .splitting import with_split_keys

if TYPE_CHECKING:
    from woe_spark.report.document import Report

    from .editor import Editor


@dataclass(frozen=True, repr=False)
class RunResult(Result):
    """A validated scorecard. Get one from `run`."""

    _fit: Fit
    _validation: Validation
    _settings: Settings
    # These two hold the caller's table.
    _out_of_fold: OutOfFold | None = field(default=None, compare=False)
    _job: Job | None = field(default=None, compare=False)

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
    def out_of_fold(self, *, reasons: int = 4, prefix: str = "", keys: Names = None) -> Any:
        """Scores each row of the run's input by a card that never saw it. It needs `split.folds`.

        A training row gets the card that was fitted without its fold, and a held-out row the final card.

        Args:
            reasons: How many reasons to add.
            prefix: What goes before the name of every added column.
            keys: The only input columns to keep. By default all are kept.

        Returns:
            A table of the kind that was given, with the columns of `Scorecard.score` and `fold`. That is
            "1", "2" and so on, or the name of the held-out sample.

        Example:
            >>> from woe_spark import run
            >>> result = run(loans, target="bad", split={"folds": 3, "holdout_share": 0})
            >>> sorted(set(result.out_of_fold()["fold"]))
            ['1', '2', '3']
        """
        if not self._settings.split.folds:
            raise SettingsError('This run has no folds. Run it with split={"folds": 5}.')
        if self._out_of_fold is None:
            raise SettingsError("A pickled result holds no rows. Call out_of_fold before pickling it.")
        asked = {"reasons": reasons, "prefix": prefix, "keys": keys}
        return self._out_of_fold.scored(ScoreSettings.parse(asked, "score")).frame

    @redacting
    def edit(self, output: PathLike | None = None) -> "Editor":
        """Opens the editor in a notebook, with the card. It needs the extra `edit` and two classes.

        The run's table is read again, and the card is refitted on it after each edit.

        Args:
            output: The folder that the editor offers to save in, and continues from. By default "edited".

        Returns:
            The editor. Its `model` and its `card` have what is on screen.
        """
        from woe_spark.editor.origin import Origin

        from .editing import edit_session
        from .editor import Editor

        origin = Origin.of(replace(self._fit, settings=self._settings))
        return Editor(edit_session(origin, output, self._job))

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

        card = self._validation.card
        settings = stated(self._fit, self._settings)
        return run_report(self._fit.model, card, self._validation, settings, hash_of(card))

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
        if self._out_of_fold and self._settings.output.out_of_fold:
            self._out_of_fold.write(self._settings)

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
        check_gini(self._validation.ranking, self._settings.checks, replaces_card)

    def __getstate__(self) -> dict[str, Any]:
        """A pickle holds no rows."""
        return vars(self) | {"_out_of_fold": None, "_job": None}

    def __repr__(self) -> str:
        gini = known(self._validation.ranking.gini)
        name = "holdout_gini" if self._settings.split.has_holdout else "cross_validated_gini"
        features = len(self._validation.card.used_features)
        return f"RunResult(features={features}, {name}={gini and round(gini, 4)})"


def run_job(job: Job, bins: Model | Scorecard | PathLike | None = None, mlflow: bool = False) -> RunResult:
    """The steps of `run`, for every kind of target and every method."""
    job, kept = _prepared(job, bins, mlflow)
    settings = job.settings
    samples = Samples(job, kept)

    with samples.explaining_errors(), ExitStack() as caches:
        with job.stage("Counting and binning"):
            samples.add_ratios()
            caches.enter_context(samples.rescanned())
            counted = samples.count()
            fit, candidates = samples.bin(counted.train)
            in_folds = bin_folds(samples, counted, fit)
            segments = bin_segments(samples, counted, fit, {TRAIN: candidates, **in_folds})

        with job.stage("Packing"):
            others: list[Packing] = [*in_folds.values(), *segments.values()]
            packed = caches.enter_context(samples.pack(candidates, counted, others))

        with job.stage("Selecting and regressing"):
            on_bins = {name: candidates.on_bins(rows) for name, rows in packed.rows.items()}
            drifts = feature_drifts(on_bins, candidates.model)
            fitted, rows = _fit_final_card(candidates, segments.get(TRAIN), packed, settings, drifts)

        folds = None
        if in_folds:
            with job.stage("Cross-validating"):
                folds = fit_folds(in_folds, packed, fitted.card, settings, segments)

        with job.stage("Validating"):
            validation = validate(fitted, rows, drifts, counted.data, settings, samples.findings, folds)

    fit = replace(fit, model=fitted.model, holdout_counts=counted.holdout)
    return RunResult(fit, validation, settings, OutOfFold.of(samples, validation), job)


def _prepared(
    job: Job, bins: Model | Scorecard | PathLike | None, mlflow: bool
) -> tuple[Job, BinnedModel | None]:
    """Completes the job's settings, and opens the bins to keep. What would fail at the end fails here."""
    if mlflow:
        require_extra("mlflow")
    if job.settings.output.out_of_fold:
        out_of_fold_output(job.settings)
    if bins is None:
        return with_split_keys(job, ()), None
    earlier = opened(bins)
    model = fitted_in(earlier).model
    settings = carried_over(card_settings_in(earlier), job.settings, model)
    return with_split_keys(job.with_settings(settings), model.history), model


def _fit_final_card(
    candidates: Candidates,
    segments: SegmentBins | None,
    packed: Packed,
    settings: Settings,
    drifts: Drifts,
) -> tuple[CardFit, dict[str, Table]]:
    """Returns the card of all the training rows, and each sample's rows as that card's fit reads them."""
    # Selection gets the holdout's PSI alone, which no row's class can move. An uneven split swamps it.
    psi = {} if packed.uneven_split else {name: one.psi for name, one in drifts.get(HOLDOUT, {}).items()}
    if segments:
        rows = {name: packed.common[name] for name in packed.rows}
        return segments.fit(rows[TRAIN], packed, settings, psi), rows
    rows = packed.rows
    rejects = rows.get(rejects_of(TRAIN))
    # That the features tell nothing is an answer of cross-validation, and so it is reported as one.
    or_empty = bool(settings.split.folds)
    fitted = fit_card(
        candidates, rows[TRAIN], settings, psi=psi, rejects=rejects, against_woe=True, or_empty=or_empty
    )
    return fitted, rows


@redacting
def run(
    df: Any,
    target: str | None = None,
    *,
    event: Any = None,
    non_event: Any = None,
    weight: str | None = None,
    weight_kind: WeightKind | None = None,
    trials: str | None = None,
    kind: str | None = None,
    include: Names = None,
    exclude: Names = None,
    bins: Model | Scorecard | PathLike | None = None,
    input: Options = None,
    **sections: Any,
) -> RunResult:
    """Splits, bins, selects, builds a scorecard and validates it, in two scans of a table.

    Args:
        df: A Spark DataFrame, a path, or a pandas, Polars, DuckDB or Arrow table.
        target: The column that holds the outcome, unless `outcome=` makes it.
        event: The label, or labels, of the outcome to predict. By default it is 1, true or Yes.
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
        **sections: Other sections of the settings, each as a dict: history, outcome, cases, derive,
            binning, overrides, split, selection, scorecard, segments, rejects, evaluate, strategy, grades,
            checks and so on.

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
