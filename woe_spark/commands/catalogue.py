"""The commands and their flags. Each command is the function `run` in the module of its name."""

from dataclasses import dataclass, replace
from typing import Literal


@dataclass(frozen=True)
class Flag:
    name: str
    # What the help calls the value. None makes the flag a switch.
    value: str | None
    help: str
    # Where the value goes: to a setting, or to an argument of the command's `run`.
    setting: str | None = None
    argument: str | None = None
    several: bool = False
    required: bool = False


@dataclass(frozen=True)
class Command:
    name: str
    help: str
    writes: Literal["model", "files", "table", "stdout"]
    flags: tuple[Flag, ...]


_INPUT = (
    Flag("input", "PATH", "A file, folder or glob.", "input.path"),
    Flag("input-table", "NAME", "A catalog table, instead of --input.", "input.table"),
    Flag("query", "SQL", "A query, instead of --input.", "input.query"),
    Flag("input-format", "FORMAT", "The format, where the file name does not tell.", "input.format"),
    Flag("filter", "SQL", "Use only the rows that meet this condition.", "input.filter"),
    Flag("encoding", "NAME", "The encoding of a text file; UTF-8 by default.", "input.encoding"),
    Flag("delimiter", "CHAR", "What separates the fields of a text file.", "input.delimiter"),
)
_TARGET = (
    Flag("target", "COLUMN", "The column that holds the outcome.", "target.column"),
    Flag("event", "LABEL...", "The outcome to predict; 1 or true by default.", "target.event", several=True),
    Flag("non-event", "LABEL...", "Leave out rows that are neither.", "target.non_event", several=True),
    Flag("weight", "COLUMN", "Sampling weights.", "target.weight"),
)
_BINNING = (
    Flag("include", "COLUMN...", "Use only these features.", "features.include", several=True),
    Flag("exclude", "COLUMN...", "Use all features but these.", "features.exclude", several=True),
    Flag("method", "NAME", "optimal, quantile, uniform or levels.", "binning.method"),
    Flag("trend", "NAME", "auto, ascending, descending, peak, valley or none.", "binning.trend"),
    Flag("max-bins", "N", "The most bins for a feature.", "binning.max_bins"),
)
_OUTPUT = Flag("output", "FOLDER", "Where the results go.", "output.path")
_FILES = (_OUTPUT, Flag("report", None, "Write report.html, as is the default.", "output.report"))
_TABLE = (
    _OUTPUT,
    Flag("output-table", "NAME", "A catalog table, instead of --output.", "output.table"),
    Flag("output-format", "FORMAT", "parquet (the default), orc, csv, tsv or json.", "output.format"),
    Flag(
        "partition-by",
        "COLUMN...",
        "Replace only this run's partitions.",
        "output.partition_by",
        several=True,
    ),
)
_MODEL = Flag("model", "PATH", "A model.json or scorecard.json.", argument="model", required=True)
_SCORECARD = replace(_MODEL, help="A scorecard.json.")
_KEPT_BINS = replace(_MODEL, help="Keep this model's bins and refresh their WOE.", required=False)
_COUNTS = Flag(
    "counts", "PATH...", "Saved counts; several add up.", argument="counts", several=True, required=True
)
_LABELS = Flag("labels", None, "Also add each feature's bin label.", "transform.labels")
_ENCODE = (
    Flag("strategy", "NAME", "auto, expressions or join.", "transform.strategy"),
    _LABELS,
    Flag("replace", None, "Drop the features that are encoded.", "transform.replace"),
    Flag("keys", "COLUMN...", "Keep only these columns beside the new ones.", "transform.keys", several=True),
)
_POINTS = Flag("points", None, "Also add each feature's points.", "score.points")
_EVALUATE = (
    Flag("prediction", "COLUMN", "Predicted labels.", "evaluate.prediction"),
    Flag("score", "COLUMN", "Scores or probabilities.", "evaluate.score"),
    Flag("threshold", "VALUE", "A score, or f, kappa, youden or cost to choose one.", "evaluate.threshold"),
    Flag(
        "higher-is-safer", None, "For points, where a high score is a low risk.", "evaluate.higher_is_safer"
    ),
    Flag("beta", "NUMBER", "The weight of recall in F.", "evaluate.beta"),
    Flag("by", "COLUMN...", "Also evaluate each segment.", "evaluate.by", several=True),
    Flag(
        "matrix",
        "PATH...",
        "Saved metrics to add up, or '[[90, 5], [3, 2]]'.",
        argument="matrices",
        several=True,
    ),
)
_MONITOR = (
    Flag("period", "COLUMN", "Compare each period on its own.", "monitor.period"),
    Flag("every", "UNIT", "day, week, month or quarter.", "monitor.every"),
    Flag("max-psi", "NUMBER", "Exit with 3 when a PSI is above this.", "monitor.max_psi"),
)
_SQL = (
    Flag("dialect", "NAME", "The SQL dialect, such as duckdb.", argument="dialect", required=True),
    Flag("table", "NAME", "The table to select from.", argument="table", required=True),
)

COMMANDS = (
    Command(
        "fit",
        "Bin the features and learn their WOE.",
        "model",
        (*_INPUT, *_TARGET, *_BINNING, _KEPT_BINS, *_FILES),
    ),
    Command(
        "rebin",
        "Bin again from saved counts, with no Spark.",
        "model",
        (_COUNTS, *_BINNING, _KEPT_BINS, *_FILES),
    ),
    Command("transform", "Add each feature's WOE to a table.", "table", (_MODEL, *_INPUT, *_ENCODE, *_TABLE)),
    Command("evaluate", "Measure predictions or scores.", "files", (*_INPUT, *_TARGET, *_EVALUATE, *_FILES)),
    Command(
        "run",
        "Split, fit, select, build a scorecard and validate it.",
        "model",
        (*_INPUT, *_TARGET, *_BINNING, *_FILES),
    ),
    Command(
        "score",
        "Add a score, a probability and reasons to a table.",
        "table",
        (_SCORECARD, *_INPUT, _POINTS, *_TABLE),
    ),
    Command(
        "monitor",
        "Compare new rows with those a model was fitted on.",
        "files",
        (_MODEL, *_INPUT, *_TARGET, *_MONITOR, *_FILES),
    ),
    Command("export", "Print a model as one SQL SELECT.", "stdout", (_MODEL, *_SQL, _LABELS, _POINTS)),
)
