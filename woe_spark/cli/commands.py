"""The commands and their flags.

A command is an entry of `COMMANDS` that names a job of the API. A flag goes to a setting if its key has a
dot, and otherwise, when it is given, to the job's argument of that name.
"""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Flag:
    # "--switch", "--name VALUE", "--name VALUES..." or, for a positional argument, "VALUE".
    usage: str
    key: str
    help: str
    required: bool = False
    # Whether it names files that the job reads, which no output may then replace.
    is_input: bool = False


@dataclass(frozen=True)
class Command:
    name: str
    help: str
    # "module.function" within woe_spark.api. It is named and not imported, so that --help stays quick.
    job: str
    # A folder with a model, a folder of other files, a table, or standard output.
    writes: Literal["model", "files", "table", "stdout"]
    flags: tuple[Flag, ...]

    @property
    def has_report(self) -> bool:
        return _REPORT in self.flags


_INPUT = (
    Flag("--input PATH", "input.path", "A file, folder or glob."),
    Flag("--input-table NAME", "input.table", "A catalog table, instead of --input."),
    Flag("--query SQL", "input.query", "A query, instead of --input."),
    Flag("--input-format FORMAT", "input.format", "The format, where the file name does not tell."),
    Flag("--partition COLUMN=VALUE...", "input.partition", "Read, and replace, only this partition."),
    Flag("--filter SQL", "input.filter", "Use only the rows that meet this condition."),
    Flag("--encoding NAME", "input.encoding", "The encoding of a text file; UTF-8 by default."),
    Flag("--delimiter CHAR", "input.delimiter", "What separates the fields of a text file."),
)
_TARGET = (
    Flag("--target COLUMN", "target.column", "The column that holds the outcome."),
    Flag("--event LABEL...", "target.event", "The outcome to predict; 1, true or Yes by default."),
    Flag("--non-event LABEL...", "target.non_event", "Leave out rows that are neither."),
    Flag("--weight COLUMN", "target.weight", "Sampling weights."),
    Flag("--weight-kind NAME", "target.weight_kind", "sampling, or frequency: a weight of 3 is three rows."),
    Flag("--trials COLUMN", "target.trials", "Group sizes; the target then counts each group's events."),
    Flag("--kind NAME", "target.kind", "binary, continuous or multiclass."),
)
_BINNING = (
    Flag("--include COLUMN...", "features.include", "Use only these features."),
    Flag("--exclude COLUMN...", "features.exclude", "Use all features but these."),
    Flag("--method NAME", "binning.method", "optimal, quantile, uniform or levels."),
    Flag("--trend NAME", "binning.trend", "auto, ascending, descending, peak, valley or none."),
    Flag("--max-bins N", "binning.max_bins", "The most bins for a feature."),
)
_OUTPUT = Flag("--output FOLDER", "output.path", "Where the results go.")
_REPORT = Flag("--report", "output.report", "Write report.html, as is the default.")
_FILES = (_OUTPUT, _REPORT)
_TABLE = (
    _OUTPUT,
    Flag("--output-table NAME", "output.table", "A catalog table, instead of --output."),
    Flag("--output-format FORMAT", "output.format", "parquet (the default), delta, orc, csv, tsv or json."),
    Flag("--partition-by COLUMN...", "output.partition_by", "Replace only this run's partitions."),
)
_MODEL = Flag("--model PATH", "model", "A model.json or scorecard.json.", required=True, is_input=True)
_SCORECARD = Flag("--model PATH", "model", "A scorecard.json.", required=True, is_input=True)
_KEPT_BINS = Flag("--model PATH", "model", "Keep this model's bins and refresh their WOE.", is_input=True)
_BINS = Flag(
    "--bins PATH",
    "bins",
    "Build the card on this model's bins. A card also brings its settings.",
    is_input=True,
)
_COUNTS = Flag("--counts PATH...", "counts", "Saved counts; several add up.", required=True, is_input=True)
_LABELS = Flag("--labels", "transform.labels", "Also add each feature's bin label.")
_POINTS = Flag("--points", "score.points", "Also add each feature's points.")
_SCORE = (_POINTS, Flag("--keys COLUMN...", "score.keys", "Keep only these columns beside the new ones."))
_ENCODE = (
    Flag("--strategy NAME", "transform.strategy", "auto, expressions or join."),
    _LABELS,
    Flag("--replace", "transform.replace", "Drop the features that are encoded."),
    Flag("--keys COLUMN...", "transform.keys", "Keep only these columns beside the new ones."),
)
_EVALUATE = (
    Flag("--prediction COLUMN", "evaluate.prediction", "Predicted labels."),
    Flag("--score COLUMN", "evaluate.score", "Scores or probabilities."),
    Flag("--threshold VALUE", "evaluate.threshold", "A score, or f, kappa, youden or cost to choose one."),
    Flag("--higher-is-safer", "evaluate.higher_is_safer", "For points, where a high score is a low risk."),
    Flag("--beta NUMBER", "evaluate.beta", "The weight of recall in F."),
    Flag("--by COLUMN...", "evaluate.by", "Also evaluate each segment."),
    Flag("--challenger COLUMN", "evaluate.challenger", "A second score, to test against the first."),
    Flag("--matrix PATH...", "matrices", "Saved metrics to add up, or '[[90, 5], [3, 2]]'.", is_input=True),
)
_MONITOR = (
    Flag("--period COLUMN", "monitor.period", "Compare each period on its own."),
    Flag("--every UNIT", "monitor.every", "day, week, month, quarter or year."),
    Flag("--time-zone ZONE", "monitor.time_zone", "Cut the periods in this zone, such as Europe/Paris."),
    Flag("--max-psi NUMBER", "monitor.max_psi", "Exit with 3 when a PSI is clearly above this."),
)
_EXPORT = (
    Flag("--to FORMAT", "to", "sql (the default), python, pmml, onnx, sas or cases."),
    Flag("--dialect NAME", "dialect", "The SQL dialect, such as duckdb."),
    Flag("--table NAME", "table", "The table that SQL or SAS reads."),
    Flag("--output FILE", "output", "Where to write it, instead of standard output."),
)
_VERIFY = (
    Flag("--tolerance NUMBER", "verify.tolerance", "The largest difference that counts as agreement."),
    Flag("--keys COLUMN...", "verify.keys", "Columns that identify a row in the examples."),
    _OUTPUT,
)
_FOLDS = (
    Flag("--folds N", "split.folds", "Cross-validate in this many folds."),
    Flag("--out-of-fold FOLDER", "output.out_of_fold", "Also write each row's out-of-fold score."),
)
_REFIT = Flag("--refit PART", "refit", "intercept (the default), slope or points.")
_CHALLENGER = Flag(
    "--challenger PATH", "challenger", "The other scorecard.json.", required=True, is_input=True
)
_MLFLOW = Flag("--mlflow", "mlflow", "Also log the run and its card to MLflow.")
_FIT = (*_INPUT, *_TARGET, *_BINNING, *_FILES)
_MEASURE = (*_INPUT, *_TARGET, *_FILES)

COMMANDS = (
    Command(
        "build",
        "Write the modelling table, with a report of its outcomes.",
        job="building.build_job",
        writes="table",
        flags=(*_INPUT, *_TABLE, _REPORT),
    ),
    Command(
        "fit",
        "Bin the features and learn their WOE.",
        job="fitting.fit_job",
        writes="model",
        flags=(*_FIT, _KEPT_BINS),
    ),
    Command(
        "count",
        "Count a table for rebin, even one with no events.",
        job="fitting.count_job",
        writes="files",
        flags=(*_INPUT, *_TARGET, *_BINNING, _OUTPUT, _KEPT_BINS),
    ),
    Command(
        "rebin",
        "Bin saved counts, without reading the table again.",
        job="fitting.rebin_job",
        writes="model",
        flags=(_COUNTS, *_BINNING, *_FILES, _KEPT_BINS),
    ),
    Command(
        "transform",
        "Add each feature's WOE to a table.",
        job="scoring.transform_job",
        writes="table",
        flags=(_MODEL, *_INPUT, *_ENCODE, *_TABLE),
    ),
    Command(
        "evaluate",
        "Measure predictions or scores.",
        job="evaluation.evaluate_job",
        writes="files",
        flags=(*_MEASURE, *_EVALUATE),
    ),
    Command(
        "run",
        "Split, fit, select, build a scorecard and validate it.",
        job="run.run_job",
        writes="model",
        flags=(*_FIT, _BINS, *_FOLDS, _MLFLOW),
    ),
    Command(
        "score",
        "Add scores and reasons to a table.",
        job="scoring.score_job",
        writes="table",
        flags=(_SCORECARD, *_INPUT, *_SCORE, *_TABLE),
    ),
    Command(
        "monitor",
        "Compare new rows with the training rows.",
        job="monitoring.monitor_job",
        writes="files",
        flags=(_MODEL, *_MEASURE, *_MONITOR),
    ),
    Command(
        "update",
        "Refit a card's intercept, slope or points on newer rows.",
        job="update.update_job",
        writes="model",
        flags=(_SCORECARD, _REFIT, *_MEASURE),
    ),
    Command(
        "compare",
        "Compare two cards on the same rows.",
        job="comparison.compare_job",
        writes="files",
        flags=(_SCORECARD, _CHALLENGER, *_MEASURE),
    ),
    Command(
        "export",
        "Write a model for another engine.",
        job="export.export_job",
        writes="stdout",
        flags=(_MODEL, *_EXPORT, _LABELS, _POINTS),
    ),
    Command(
        "verify",
        "Check a table that another engine scored.",
        job="verification.verify_job",
        writes="files",
        flags=(_MODEL, *_INPUT, *_VERIFY),
    ),
)
