"""Writes a run's files aside, then puts them in place of the previous run's.

Where it can, it renames the whole folder. Otherwise every old file moves out before any new one moves in, so
two runs never mix. A journal lets the next run put back what a killed one had moved.
"""

import json
import os
import posixpath
import re
import shutil
import socket
import sys
import time
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import PurePosixPath

import psutil

from woe_spark.locations import filesystem, is_hidden

from .files import read_bytes, writable, write_bytes
from .folder import MANIFEST, RECORD, Manifest, OutputFolder
from .record import RunRecord

# These leave first and arrive last, so a folder that has them is whole.
_SEALS = (MANIFEST, "_SUCCESS", RECORD)
_ABANDONED_AFTER_SECONDS = 7 * 86_400


class Staging:
    """One run's files on their way into `folder`."""

    def __init__(self, folder: OutputFolder, name: str | None = None):
        # The name tells a later run whether this one can still be alive.
        name = name or f"{int(time.time())}_{os.getpid()}_{uuid.uuid4().hex[:8]}_{socket.gethostname()}"
        self._folder, self._fs = folder, folder.fs
        self._uri = f"{folder.workshop}/{name}"
        self._path = filesystem(self._uri)[1]
        self._new, self._old = f"{self._path}/new", f"{self._path}/old"
        # The first exists while files are moving. The second lists the new files, once the old have all left.
        self._moving, self._arriving = f"{self._path}/moving", f"{self._path}/arriving"

    def write(self, name: str, content: bytes | str) -> None:
        write_bytes(self.location(name), content.encode() if isinstance(content, str) else content)

    def location(self, name: str = "") -> str:
        """A URI at which another writer may create the file or folder `name`."""
        uri = f"{self._uri}/new/{name}".rstrip("/")
        with writable(self._folder.uri):
            self._fs.makedirs(posixpath.dirname(filesystem(uri)[1]), exist_ok=True)
        return uri

    def files(self) -> set[str]:
        return self._files_in(self._new)

    def publish(self, record: RunRecord) -> None:
        folder = self._folder
        self.write(RECORD, record.to_json())
        if folder.layout and folder.layout.partition_by:
            self.write(f"_runs/{record.id}.json", record.to_json())
        with _exclusive(folder):
            self._fs.invalidate_cache()
            folder.check()
            present = {name for name in self._files_in(folder.path) if not self._is_own_business(name)}
            ours = present & folder.manifest().files
            arriving = self.files() | {MANIFEST}
            leaving = self._superseded(ours, arriving)
            # A stranger is in the way where it would be overwritten, or be read as a partition's rows.
            strangers = present - ours
            among_rows = self._superseded(strangers, arriving) if folder.layout else set()
            folder.refuse_strangers(
                sorted(strangers & arriving | {n for n in among_rows if not is_hidden(n)})
            )
            self.write(
                MANIFEST,
                Manifest(frozenset(ours - leaving | arriving), folder.layout, folder.types).to_json(),
            )
            self._swap(leaving, arriving, whole=present == leaving and self._can_rename_whole(leaving))
        with suppress(FileNotFoundError):
            self._fs.rm_file(filesystem(folder.unfinished_record)[1])
        self.discard()

    def discard(self) -> None:
        """Deletes what was written aside, unless it holds previous files that must yet go back."""
        if self._fs.exists(self._moving):
            return
        with suppress(OSError):
            self._fs.rm(self._path, recursive=True)
        self._remove_if_empty(posixpath.dirname(self._path))

    @classmethod
    def recover(cls, folder: OutputFolder) -> None:
        """Undoes what killed runs left half done. Runs still at work are left alone."""
        workshop = filesystem(folder.workshop)[1]
        with _exclusive(folder), suppress(FileNotFoundError, NotADirectoryError):
            for name in map(posixpath.basename, folder.fs.ls(workshop, detail=False)):
                earlier = cls(folder, name)
                if earlier._roll_back() or _is_abandoned(name):
                    earlier.discard()

    def _is_own_business(self, name: str) -> bool:
        return f"{self._folder.uri}/{name}".startswith(
            (self._folder.workshop, self._folder.unfinished_record)
        )

    def _superseded(self, names: set[str], arriving: set[str]) -> set[str]:
        """All of `names`, or in a partitioned table those of the arriving partitions."""
        layout = self._folder.layout
        if not layout or not layout.partition_by or self._folder.manifest().layout != layout:
            return names
        partitions = {posixpath.dirname(name) for name in arriving} - {"_runs"}
        return {name for name in names if posixpath.dirname(name) in partitions}

    def _swap(self, leaving: set[str], arriving: set[str], whole: bool) -> None:
        path = self._folder.path
        write_bytes(f"{self._uri}/moving", b"")
        try:
            if whole:
                if os.path.isdir(path):
                    shutil.copymode(path, self._new)
                    os.rename(path, self._old)
                os.rename(self._new, path)
            else:
                self._move(sorted(leaving, key=_seals_last, reverse=True), path, self._old)
                write_bytes(f"{self._uri}/arriving", json.dumps(sorted(arriving)).encode())
                self._move(sorted(arriving, key=_seals_last), self._new, path)
        except BaseException:
            self._roll_back()
            raise
        self._fs.rm_file(self._moving)

    def _can_rename_whole(self, leaving: set[str]) -> bool:
        """False too for a folder that holds an empty one of the user's, or that a shell is standing in."""
        path = self._folder.path
        if not self._folder.works_beside or os.getcwd() == path:
            return False
        return not os.path.isdir(path) or set(os.listdir(path)) <= {name.split("/")[0] for name in leaving}

    def _roll_back(self) -> bool:
        """Puts the previous files back after a swap that was cut short. It is safe to repeat."""
        if not self._fs.exists(self._moving):
            return False
        path = self._folder.path
        # The record moves last, so a swap that has moved it is complete.
        if self._fs.exists(f"{self._new}/{RECORD}"):
            if self._fs.exists(self._arriving):
                for name in self._files_in(path) & set(json.loads(read_bytes(f"{self._uri}/arriving"))):
                    self._fs.rm_file(f"{path}/{name}")
                self._fs.rm_file(self._arriving)
            self._move(sorted(self._files_in(self._old), key=_seals_last), self._old, path)
        self._fs.rm_file(self._moving)
        return True

    def _move(self, names: list[str], source: str, target: str) -> None:
        for name in names:
            self._fs.makedirs(posixpath.dirname(f"{target}/{name}"), exist_ok=True)
            self._fs.mv(f"{source}/{name}", f"{target}/{name}")
        emptied = {str(parent) for name in names for parent in PurePosixPath(name).parents} - {"."}
        for name in sorted(emptied, reverse=True):
            self._remove_if_empty(f"{source}/{name}")

    def _remove_if_empty(self, path: str) -> None:
        # On HDFS, rmdir alone would also remove a folder that is not empty.
        with suppress(OSError):
            if not self._fs.ls(path):
                self._fs.rmdir(path)

    def _files_in(self, path: str) -> set[str]:
        return {posixpath.relpath(name, path) for name in self._fs.find(path)}


def _seals_last(name: str) -> tuple[int, str]:
    return _SEALS.index(name) if name in _SEALS else -1, name


def _is_abandoned(name: str) -> bool:
    if (run := re.fullmatch(r"(\d+)_(\d+)_\w{8}_(.*)", name)) is None:
        return False
    started, process, host = run.groups()
    has_died = host == socket.gethostname() and not psutil.pid_exists(int(process))
    return has_died or time.time() - int(started) > _ABANDONED_AFTER_SECONDS


@contextmanager
def _exclusive(folder: OutputFolder) -> Iterator[None]:
    """Makes runs take turns to publish, where the disk has locks. The lock dies with its process."""
    with ExitStack() as held:
        if folder.is_local and sys.platform != "win32":
            import fcntl

            with suppress(OSError):
                home = os.open(posixpath.dirname(filesystem(folder.workshop)[1]), os.O_RDONLY)
                held.callback(os.close, home)
                fcntl.flock(home, fcntl.LOCK_EX)
        yield
