"""Weight of Evidence binning, scorecards and classifier evaluation on PySpark.

The names in `__all__`, and the stages in `woe_spark.ml`, are the public interface. All else is private.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from .errors import DataError, SettingsError, WoeSparkError

if TYPE_CHECKING:
    from woe_spark.api.run import RunResult, run

    from .api.building import build
    from .api.comparison import Comparison, compare
    from .api.counting import Counts
    from .api.evaluation import Evaluation, evaluate, evaluate_matrix, sum_evaluations
    from .api.fitting import count, fit, out_of_fold, rebin, refresh, woe
    from .api.loading import load
    from .api.model import Model
    from .api.monitoring import Monitoring, monitor
    from .api.scorecard import Scorecard, fit_scorecard
    from .api.splitting import split
    from .api.update import update
    from .api.verification import verify

__all__ = [
    "Comparison",
    "Counts",
    "DataError",
    "Evaluation",
    "Model",
    "Monitoring",
    "RunResult",
    "Scorecard",
    "SettingsError",
    "WoeSparkError",
    "build",
    "compare",
    "count",
    "evaluate",
    "evaluate_matrix",
    "fit",
    "fit_scorecard",
    "load",
    "monitor",
    "out_of_fold",
    "rebin",
    "refresh",
    "run",
    "split",
    "sum_evaluations",
    "update",
    "verify",
    "woe",
]

# Imported on first use: executors import this package with only numpy and pyarrow, and --help must be quick.
_HOMES = {
    "building": ("build",),
    "comparison": ("Comparison", "compare"),
    "counting": ("Counts",),
    "evaluation": ("Evaluation", "evaluate", "evaluate_matrix", "sum_evaluations"),
    "fitting": ("count", "fit", "out_of_fold", "rebin", "refresh", "woe"),
    "loading": ("load",),
    "model": ("Model",),
    "monitoring": ("Monitoring", "monitor"),
    "run": ("RunResult", "run"),
    "splitting": ("split",),
    "scorecard": ("Scorecard", "fit_scorecard"),
    "update": ("update",),
    "verification": ("verify",),
}


def __getattr__(name: str) -> object:
    for module, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"{__name__}.api.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
