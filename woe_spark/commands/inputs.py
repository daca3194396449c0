"""What can be known about a command's inputs before Spark starts."""

import glob
import os
import re
from collections.abc import Mapping
from fnmatch import fnmatchcase
from typing import Any

from woe_spark.errors import DataError, SettingsError
from woe_spark.locations import LOCAL, for_people, locate
from woe_spark.settings import InputSettings, Settings

from .catalogue import Command


def input_paths(command: Command, settings: Settings, arguments: Mapping[str, Any]) -> list[str]:
    """Every path that the command reads or its settings call an input, as URIs."""
    sources = [settings.input, settings.split.input if command.name == "run" else None]
    paths = [source.path for source in sources if source]
    paths += [arguments.get("model"), *arguments.get("counts", ())]
    # A matrix may also be typed out.
    paths += [matrix for matrix in arguments.get("matrices", ()) if not matrix.startswith("[")]
    return [locate(path) for path in paths if path]


def require_input(source: InputSettings) -> None:
    """Catches the commonest mistakes, which are not worth waiting for a JVM."""
    source.require_source()
    if source.path and locate(source.path).startswith(LOCAL) and "SPARK_REMOTE" not in os.environ:
        path = for_people(source.path)
        if not os.path.exists(path) and not glob.glob(_plain_glob(path)):
            raise DataError(f"There is no file at {path}. Check --input or input.path.")


def refuse_overlap(output: str, inputs: list[str]) -> None:
    """Refuses an output that is, contains or lies inside an input. An input may be a glob."""
    ours = _parts(output)
    for uri in inputs:
        theirs = _parts(uri)
        if all(a == b or fnmatchcase(a, _plain_glob(b)) for a, b in zip(ours, theirs, strict=False)):
            extra = len(ours) - len(theirs)
            relation = "is" if extra == 0 else "lies inside" if extra > 0 else "contains"
            raise SettingsError(
                f"The output {for_people(output)} {relation} the input {for_people(uri)}. "
                "Choose an output apart from the inputs."
            )


def _parts(uri: str) -> list[str]:
    real = LOCAL + os.path.realpath(for_people(uri)) if uri.startswith(LOCAL) else uri
    return [part for part in real.split("/") if part]


def _plain_glob(pattern: str) -> str:
    """A glob that matches at least what Hadoop's does, which also knows {a,b} and [^a]."""
    return re.sub(r"\{.*\}", "*", pattern).replace("[^", "[!")
