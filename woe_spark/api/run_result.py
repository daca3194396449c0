"""What `run` returns: the card, its validation and the files that they are saved as."""

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from woe_spark.binning.fit import Fit
from woe_spark.deploy.columns import rules_of
from woe_spark.deploy.formats import as_bytes, require_extra
from woe_spark.errors import SettingsError
from woe_spark.locations import PathLike
from woe_spark.redaction import Redaction, redacting
from woe_spark.results import known, plain_data
from woe_spark.scorecard.tables import point_rows
from woe_spark.settings import ScoreSettings, Settings, given
from woe_spark.storage.counts_file import counts_to_bytes
from woe_spark.storage.files import as_csv, as_json, read_bytes
from woe_spark.storage.fitted import hash_of, to_bytes
from woe_spark.storage.model_folder import write_model_files
from woe_spark.storage.publish import Staging
from woe_spark.validation.checks import check_gini
from woe_spark.validation.folds import selected_features
from woe_spark.validation.results import Validation

from .folds import OutOfFold
from .job import Job
from .model import Model, stated
from .needs import Names
from .result import Notes, Result, publish
from .scorecard import Scorecard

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
        return self._out_of_fold.frame(ScoreSettings.parse(asked, "score"))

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
        features = len(selected_features(self._validation.card))
        return f"RunResult(features={features}, {name}={gini and round(gini, 4)})"
