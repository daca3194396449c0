"""Whole small files, at any place that fsspec knows, and what the JSON and CSV files among them share.

A stored JSON file names its format and its version, so that anything else gets a clear refusal.
"""

import csv
import errno
import io
import json
import posixpath
import re
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

from woe_spark.errors import DataError, SettingsError
from woe_spark.locations import PathLike, filesystem, for_people

MAX_NESTING = 64

_WRONG_PLACE = (errno.ENOENT, errno.ENOTDIR, errno.EROFS, errno.ENAMETOOLONG)
_REFUSALS = (PermissionError, FileExistsError)
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
# An apostrophe is escaped too, so that removing one from the front always gives the text back.
_NEEDS_APOSTROPHE = re.compile(r"(?!-\d+(\.\d+)?\Z)(\s*[=+\-@]|['\t\r])")


def read_bytes(path: PathLike, max_mb: int = 1024) -> bytes:
    """The whole file. The limit keeps a table that was named by mistake out of memory."""
    fs, name = filesystem(path)
    try:
        with fs.open(name, "rb") as file:
            if (fs.size(name) or 0) > max_mb * 2**20:
                raise DataError(f"{for_people(path)} exceeds the limit of {max_mb:,} MB. Check the path.")
            return file.read()
    except (FileNotFoundError, NotADirectoryError):
        raise DataError(f"There is no file at {for_people(path)}. Check the path.") from None
    except IsADirectoryError:
        raise DataError(f"{for_people(path)} is a folder. Name the file inside it.") from None
    except PermissionError:
        raise DataError(f"{for_people(path)} may not be read. Check its permissions.") from None


def write_bytes(path: PathLike, data: bytes, part_of: PathLike | None = None) -> None:
    """Replaces the file in one step, so that a reader finds either the old bytes or the new.

    `part_of` is the place to name in a message, for a file that is only on its way there.
    """
    fs, name = filesystem(path)
    if fs.isdir(name):
        raise SettingsError(f"{for_people(path)} is a folder. Name a file to write.")
    folder = posixpath.dirname(name)
    aside = f"{folder}/.{uuid.uuid4().hex}.tmp"
    with writable(part_of or path):
        if fs.async_impl:  # An object store shows an upload only once it is whole.
            fs.pipe_file(name, data)
            return
        fs.makedirs(folder, exist_ok=True)
        try:
            with fs.open(aside, "wb") as file:
                file.write(data)
            fs.mv(aside, name)
        except BaseException:
            with suppress(OSError):
                fs.rm_file(aside)
            raise


@contextmanager
def writable(path: PathLike) -> Iterator[None]:
    """Explains the failures to write at `path` that come from a wrong place or a full disk."""
    try:
        yield
    except OSError as error:
        if error.errno not in _WRONG_PLACE + _NO_ROOM and not isinstance(error, _REFUSALS):
            raise
        remedy = "Make room, or choose another place" if error.errno in _NO_ROOM else "Choose another place"
        raise SettingsError(
            f"Cannot write {for_people(path)}: {error.strerror or error}. {remedy}."
        ) from None


def parse_nested(parse: Callable[[Any], Any], text: str | bytes, source: str) -> Any:
    """`parse(text)`, refusing lists and tables that are nested too deeply for any file of ours."""
    with suppress(RecursionError):
        document = parse(text)
        level = [document]
        for _ in range(MAX_NESTING + 1):
            level = [inner for value in level for inner in _members(value)]
        if not level:
            return document
    raise DataError(f"{source} is nested beyond the limit of {MAX_NESTING} levels. Check what it holds.")


def _members(value: object) -> list[Any]:
    if isinstance(value, dict):
        return list(value.values())
    return value if isinstance(value, list) else []


def header(kind: str, version: int) -> dict[str, Any]:
    """The keys that open a stored JSON file."""
    return {"format": f"woe_spark.{kind}", "format_version": version}


def as_json(document: Mapping[str, Any]) -> bytes:
    return (json.dumps(document, indent=2, ensure_ascii=False, allow_nan=False) + "\n").encode()


def as_csv(records: Iterable[Mapping[str, Any]]) -> str:
    """Returns CSV for a spreadsheet: numbers at full precision, undefined ones empty, formulas defused."""
    rows = list(records)
    names = list(dict.fromkeys(name for row in rows for name in row))
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(map(_field, names))
    writer.writerows([_field(row.get(name)) for name in names] for row in rows)
    return text.getvalue()


def _field(value: Any) -> Any:
    if isinstance(value, str) and _NEEDS_APOSTROPHE.match(value):
        return f"'{value}"
    return None if value != value else value


def require_format(document: Mapping[str, Any], versions: Mapping[str, int], source: str) -> str:
    """The kind of the document, which must be one in `versions` and no newer than it."""
    kind = str(document.get("format")).removeprefix("woe_spark.")
    if kind not in versions:
        raise DataError(f"{source} is not a woe_spark {' or '.join(versions)} file. Check the path.")
    if int(document["format_version"]) > versions[kind]:
        raise DataError(
            f"{source} has the newer format version {document['format_version']}, and this release reads "
            f"up to {versions[kind]}. Upgrade woe_spark."
        )
    return kind


@contextmanager
def refusing_damage(source: str) -> Iterator[None]:
    """Turns whatever goes wrong while a stored file is taken apart into one short message."""
    try:
        yield
    except (ValueError, KeyError, TypeError, AttributeError, IndexError, OSError, RecursionError) as error:
        cause = str(error)[:200]
        if hasattr(error, "errors"):  # pydantic lists every problem, and the first is enough.
            problem = error.errors()[0]
            cause = f"{'.'.join(map(str, problem['loc']))}: {problem['msg']}"
        raise DataError(
            f"{source} is damaged or of another kind ({cause}). Restore it, or fit again."
        ) from None
