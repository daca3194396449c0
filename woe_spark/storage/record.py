"""The run record: everything about a run that must stay out of its reproducible results."""

import json
import os
import platform
import uuid
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from datetime import datetime, timezone
from importlib import metadata
from typing import Any, Literal

from woe_spark.errors import WoeSparkError
from woe_spark.redaction import Redaction

_PACKAGES = ("woe_spark", "pyspark", "numpy", "pyarrow", "pandas")
_FROM_OUTSIDE = ("engine_reason", "error", "limits_exceeded", "inputs", "arguments", "settings")
_MAX_ERROR_LENGTH = 2_000


def versions() -> dict[str, str]:
    """Those of Python and of the packages that decide a result. None of them is imported."""
    found = {"python": platform.python_version(), **dict.fromkeys(_PACKAGES, "unknown")}
    for package in _PACKAGES:
        with suppress(metadata.PackageNotFoundError):
            found[package] = metadata.version(package)
    return found


def _now() -> str:
    return datetime.now(timezone.utc).isoformat(timespec="seconds")


def _new_id() -> str:
    return f"{datetime.now(timezone.utc):%Y%m%dT%H%M%S}-{uuid.uuid4().hex[:8]}"


@dataclass(kw_only=True)
class RunRecord:
    """The content of _run.json, which docs/operations.md describes field by field."""

    status: Literal["running", "succeeded", "limit_exceeded", "failed"] = "running"
    command: str
    id: str = field(default_factory=_new_id)
    started: str = field(default_factory=_now)
    finished: str | None = None
    # Where the rows were read, and why there.
    engine: Literal["spark", "local"] | None = None
    engine_reason: str | None = None
    error: str | None = None
    limits_exceeded: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    # The working directory, from which relative paths in the settings start.
    directory: str = field(default_factory=os.getcwd)
    inputs: list[str] = field(default_factory=list)
    # The version of each Delta table that was read, by URI.
    input_versions: dict[str, int] = field(default_factory=dict)
    model_hash: str | None = None
    rows: dict[str, Any] | None = None
    # By feature, the rows written that fell in bins which training never or barely filled.
    rows_in_thin_bins: dict[str, int] | None = None
    stage_seconds: dict[str, float] = field(default_factory=dict)
    arguments: dict[str, Any] = field(default_factory=dict)
    settings: dict[str, Any] = field(default_factory=dict)
    versions: dict[str, str] = field(default_factory=versions)
    log: str | None = None

    def add_stage(self, name: str, seconds: float) -> None:
        self.stage_seconds[name] = round(self.stage_seconds.get(name, 0) + seconds, 3)

    def finish(self) -> None:
        self.status = "limit_exceeded" if self.limits_exceeded else "succeeded"
        self.finished = _now()

    def fail(self, error: BaseException) -> None:
        self.status = "failed"
        self.finished = _now()
        kind = "" if isinstance(error, WoeSparkError) else f"{type(error).__name__}: "
        self.error = Redaction([self.settings, self.arguments]).text(f"{kind}{error}")[:_MAX_ERROR_LENGTH]

    def to_json(self) -> bytes:
        """The file's bytes, with secrets hidden in every field that may repeat what the user typed."""
        fields = asdict(self)
        redaction = Redaction([self.settings, self.arguments])
        fields |= {name: redaction.data(fields[name]) for name in _FROM_OUTSIDE}
        fields["input_versions"] = {redaction.text(uri): one for uri, one in self.input_versions.items()}
        return (json.dumps(fields, indent=2, ensure_ascii=False) + "\n").encode(errors="backslashreplace")


def is_record(data: bytes) -> bool:
    """Whether a file holds a run record, and so may be replaced by another."""
    with suppress(ValueError, TypeError, RecursionError):
        return {"status", "command", "stage_seconds"} <= set(json.loads(data))
    return False
