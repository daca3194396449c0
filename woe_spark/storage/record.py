"""The run record: everything about a run that must stay out of its reproducible results."""

import json
import platform
import uuid
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from datetime import datetime, timezone
from importlib import metadata
from typing import Any, Literal

from woe_spark.errors import WoeSparkError

_PACKAGES = ("woe_spark", "pyspark", "numpy", "pyarrow", "pandas")
_SECRET_WORDS = ("password", "pwd", "secret", "token", "key", "credential", "url")
_MAX_ERROR_LENGTH = 2_000


def versions() -> dict[str, str]:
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
    status: Literal["running", "succeeded", "limit_exceeded", "failed"] = "running"
    command: str
    id: str = field(default_factory=_new_id)
    started: str = field(default_factory=_now)
    finished: str | None = None
    error: str | None = None
    limits_exceeded: list[str] = field(default_factory=list)
    inputs: list[str] = field(default_factory=list)
    model_hash: str | None = None
    rows: dict[str, Any] | None = None
    stage_seconds: dict[str, float] = field(default_factory=dict)
    arguments: dict[str, Any] = field(default_factory=dict)
    settings: dict[str, Any] = field(default_factory=dict)
    versions: dict[str, str] = field(default_factory=versions)
    log: str | None = None

    def add_stage(self, name: str, seconds: float) -> None:
        self.stage_seconds[name] = round(self.stage_seconds.get(name, 0) + seconds, 3)

    def finish(self, limits_exceeded: list[str]) -> None:
        self.status, self.finished = "limit_exceeded" if limits_exceeded else "succeeded", _now()
        self.limits_exceeded = limits_exceeded

    def fail(self, error: BaseException) -> None:
        self.status, self.finished = "failed", _now()
        kind = "" if isinstance(error, WoeSparkError) else f"{type(error).__name__}: "
        self.error = f"{kind}{error}"[:_MAX_ERROR_LENGTH]

    def to_json(self) -> bytes:
        fields = asdict(self) | {"settings": without_secrets(self.settings)}
        return (json.dumps(fields, indent=2, ensure_ascii=False) + "\n").encode(errors="backslashreplace")


def without_secrets(settings: dict[str, Any], in_options: bool = False) -> dict[str, Any]:
    """Reader and writer options may hold a database's password, and the record lies beside the data."""
    shown = {}
    for key, value in settings.items():
        if isinstance(value, dict):
            value = without_secrets(value, key == "options")
        elif in_options and any(word in key.lower() for word in _SECRET_WORDS):
            value = "(hidden)"
        shown[key] = value
    return shown
