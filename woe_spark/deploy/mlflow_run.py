"""Logs a run to MLflow, with its card as a model that needs nothing of this package."""

import inspect
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import nullcontext
from importlib.metadata import version
from pathlib import Path
from typing import Any

import mlflow
from mlflow.models import ModelSignature
from mlflow.types import ColSpec, Schema
from mlflow.types.schema import AnyType

from woe_spark.binning.derived import raw_inputs

from . import mlflow_runtime
from .python_file import to_python
from .rules import Rules

_COLUMN_TYPES = {int: "long", float: "double", str: "string"}
_MAX_PARAMETER_LENGTH = 6_000
_HASH_TAG = "woe_spark.model_hash"


def log_run(
    rules: Rules,
    model_hash: str,
    settings: Mapping[str, Any],
    metrics: Mapping[str, Any],
    files: Mapping[str, bytes],
) -> str:
    """Logs to the active MLflow run, or to a new one. Returns the model's URI.

    A run's parameters cannot change, so a further card gets a run nested in the active one.
    """
    columns = raw_inputs(rules.features)
    inputs = [column.name for column in columns]
    # MLflow would refuse whole numbers for a column declared double. The card checks types itself.
    signature = ModelSignature(
        Schema([ColSpec(AnyType(), name) for name in inputs]),
        Schema([ColSpec(_COLUMN_TYPES[rules.type_of(name)], name) for name in rules.outputs]),
    )
    zoned = [one.name for one in columns if one.bins.type == "timestamp" and one.bins.reading.zoned]
    source = (
        f"{to_python(rules, model_hash)}\n\n{inspect.getsource(mlflow_runtime)}\n\n"
        "import mlflow\n\n"
        f"mlflow.models.set_model(Card(score, {inputs!r}, {list(rules.outputs)!r}, {zoned!r}))\n"
    )
    active = mlflow.active_run()
    is_free = active is not None and _HASH_TAG not in mlflow.get_run(active.info.run_id).data.tags
    with (
        nullcontext() if is_free else mlflow.start_run(nested=active is not None),
        tempfile.TemporaryDirectory() as folder,
    ):
        mlflow.set_tag(_HASH_TAG, model_hash)
        mlflow.log_params({key: str(value)[:_MAX_PARAMETER_LENGTH] for key, value in _leaves(settings)})
        mlflow.log_metrics({key: value for key, value in _leaves(metrics) if type(value) in (int, float)})
        for name, data in files.items():
            path = Path(folder, name)
            path.write_bytes(data)
            mlflow.log_artifact(str(path))
        path = Path(folder, "card.py")
        path.write_text(source, "utf-8")
        return mlflow.pyfunc.log_model(
            name="scorecard",
            python_model=str(path),
            signature=signature,
            pip_requirements=[f"pandas=={version('pandas')}"],
            metadata={"model_hash": model_hash},
        ).model_uri


def _leaves(document: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    """As section.key. Deeper keys can be users' names, which MLflow may refuse, so they stay in the value."""
    for section, own in document.items():
        if section == "overrides":
            yield section, own
        elif isinstance(own, Mapping):
            yield from ((f"{section}.{key}", value) for key, value in own.items())
