"""Makes one path mean one place, to Spark and to Python alike.

Left alone, Spark takes a path without a scheme to be on the cluster's default file system. Here it is always
on the local disk. Nothing is percent-encoded: Hadoop and fsspec both take every character literally.
"""

import os
import re
from typing import TYPE_CHECKING

from woe_spark.errors import SettingsError

if TYPE_CHECKING:
    from fsspec import AbstractFileSystem

PathLike = str | os.PathLike[str]

LOCAL = "file://"
_URI = re.compile(r"([A-Za-z][A-Za-z0-9+.-]+):(/.*)", re.DOTALL)
# A URL's user and password, which may hold a slash but is no port; and its parameters.
_CREDENTIALS = re.compile(r"(?<=://)[^/]*:(?!\d+/).*@|[?;] ?\w[\w. -]*=.*")
_ALIASES = {"s3a": "s3", "s3n": "s3", "gcs": "gs", "local": "file"}


def locate(path: PathLike) -> str:
    """The absolute URI of `path`, with one spelling for each scheme and no trailing slash."""
    text = os.fspath(path)
    if uri := _URI.fullmatch(text):
        scheme = _ALIASES.get(uri[1].lower(), uri[1].lower())
        if scheme != "file":
            return f"{scheme}:{uri[2].rstrip('/') if uri[2].strip('/') else uri[2]}"
        text = re.sub(r"^//(localhost(?=/))?", "", uri[2])
    return LOCAL + os.path.abspath(os.path.expanduser(text))


def for_spark(path: PathLike) -> str:
    """The spelling for Spark's readers and writers. Readers still expand any glob in it."""
    return re.sub(r"^s3:", "s3a:", locate(path))


def for_people(path: PathLike) -> str:
    """The spelling for messages."""
    return locate(path).removeprefix(LOCAL)


def without_credentials(path: str) -> str:
    """The spelling for records and reports."""
    return _CREDENTIALS.sub("", path) if "://" in path and not path.startswith(LOCAL) else path


def is_hidden(name: str) -> bool:
    """Whether readers of a table pass over this file or folder."""
    return any(part.startswith(".") or (part.startswith("_") and "=" not in part) for part in name.split("/"))


def filesystem(path: PathLike) -> tuple["AbstractFileSystem", str]:
    """The fsspec file system that holds `path`, and the name of `path` within it."""
    import fsspec

    uri = locate(path)
    if uri.startswith(LOCAL):
        return fsspec.filesystem("file"), uri.removeprefix(LOCAL)
    try:
        return fsspec.core.url_to_fs(uri)
    except (ImportError, ValueError) as error:
        raise SettingsError(
            f"Python cannot open {uri}: {error}. Check the scheme, and install its fsspec driver."
        ) from None
