"""Writes a run's files aside, then puts them in place of the previous run's.

Where it can, it renames the whole folder. Otherwise every old file moves out before any new one moves in, so
two runs never mix. A journal lets the next run put back what a killed one had moved.
"""

import json
import os
import re
import shutil
import socket
import time
import uuid
from collections.abc import Collection, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from pathlib import PurePosixPath
from posixpath import basename, dirname
from typing import Protocol

from woe_spark.errors import SettingsError
from woe_spark.io.partitions import Partition, partition_of
from woe_spark.locations import file_sizes, filesystem, is_hidden

from .files import writable, write_bytes
from .folder import MANIFEST, RECORD, Manifest, OutputFolder
from .record import RunRecord

# These leave first and arrive last, so a folder that has them is whole.
_MARKS = (MANIFEST, "_SUCCESS", RECORD)
_ABANDONED_AFTER_SECONDS = 7 * 86_400
# Requests to an object store.
_AT_ONCE = 32
_COPY_SECONDS = 3_600
_POLL_SECONDS = 0.2


class Output(Protocol):
    """Where a run's results go: a folder, or a table of any kind."""

    @property
    def name(self) -> str:
        """What to call it in a message."""

    def begin(self, record: RunRecord) -> None:
        """Refuses an unsafe output, before any work."""

    def publish(self, record: RunRecord) -> None:
        """Puts what was written in place of the previous output."""

    def abandon(self, record: RunRecord) -> None:
        """Clears away what a failed run wrote."""


@contextmanager
def publishing(output: Output, record: RunRecord) -> Iterator[None]:
    """Publishes the output if the block succeeds. If not, the previous one stays and the record says why."""
    try:
        output.begin(record)
        yield
        record.finish()
        output.publish(record)
    except BaseException as error:
        record.fail(error)
        # The first error is the one to report, even when the record cannot be written either.
        with suppress(OSError, SettingsError):
            output.abandon(record)
        raise


class Staging:
    """One run's files on their way into `folder`."""

    def __init__(self, folder: OutputFolder, name: str | None = None):
        # The name tells a later run whether this one can still be alive.
        name = name or f"{int(time.time())}_{os.getpid()}_{uuid.uuid4().hex[:8]}_{socket.gethostname()}"
        self.folder = folder
        self._fs = folder.fs
        self._uri = f"{folder.staging_root}/{name}"
        self._path = filesystem(self._uri)[1]
        self._new = f"{self._path}/new"
        self._old = f"{self._path}/old"
        # This file exists while others are moving.
        self._moving = f"{self._path}/moving"
        # This one lists the new files, once the old have all left.
        self._arriving = f"{self._path}/arriving"
        self._has_begun = False

    @property
    def name(self) -> str:
        return self.folder.name

    def begin(self, record: RunRecord) -> None:
        """Clears up after killed runs, refuses a folder that must not be written, and notes this run."""
        folder = self.folder
        if folder.is_local and os.path.isdir(folder.path) and not os.access(folder.path, os.W_OK | os.X_OK):
            raise folder.refusal("is read-only", "Change its permissions")
        with writable(folder.uri):
            self.recover(folder)
            folder.check()
        if not folder.writes_model and "model.json" in folder.manifest().files:
            problem = f"holds a model, which {record.command} would erase"
            raise folder.refusal(problem, "Name a folder inside it")
        # This also finds a disk that is already full, or a store that may not be written.
        write_bytes(folder.unfinished_record, record.to_json(), part_of=folder.uri)
        self._has_begun = True

    def write(self, name: str, content: bytes | str) -> None:
        """Adds a file to those that will be published."""
        data = content.encode() if isinstance(content, str) else content
        write_bytes(self.location(name), data, part_of=self.folder.uri)

    def location(self, name: str = "") -> str:
        """A URI at which another writer may create the file or folder `name`."""
        with writable(self.folder.uri):
            self._fs.makedirs(dirname(f"{self._new}/{name}".rstrip("/")), exist_ok=True)
        return f"{self._uri}/new/{name}".rstrip("/")

    @property
    def attempts(self) -> str:
        """A URI at which tasks write. An attempt that lost may still be writing there after the job."""
        return f"{self._uri}/attempts"

    def adopt(self, names: Iterable[str]) -> None:
        """Adds some of the files in `attempts` to those that will be published."""
        self._move(set(names), f"{self._path}/attempts", self._new)

    def files(self) -> set[str]:
        """The names of the files written so far."""
        return set(file_sizes(self._fs, self._new))

    def publish(self, record: RunRecord) -> None:
        """Puts the files in place. The folder is checked again, as it may have changed during the run."""
        with writable(self.folder.uri), _locked(self.folder):
            self.folder.check()
            self._put_in_place(record)
        with suppress(FileNotFoundError):
            self._fs.rm_file(filesystem(self.folder.unfinished_record)[1])
        self.discard()

    def abandon(self, record: RunRecord) -> None:
        """Leaves the previous output as it is, with the failed run's record beside it."""
        if self._has_begun:
            # Discarding first makes room for the record on a full disk.
            self.discard()
            write_bytes(self.folder.unfinished_record, record.to_json())

    def discard(self) -> None:
        """Deletes what was written aside, unless it holds previous files that must yet go back."""
        if not self._fs.exists(self._moving):
            with suppress(OSError), self._threads() as pool:
                if self._fs.async_impl:  # Its `rm` would take the name for a glob.
                    list(pool.map(self._remove_object, self._fs.find(self._path)))
                self._fs.rm(self._path, recursive=True)
            self._remove_if_empty(dirname(self._path))

    @classmethod
    def recover(cls, folder: OutputFolder) -> None:
        """Undoes what killed runs left half done. Runs still at work are left alone."""
        with _locked(folder), suppress(FileNotFoundError, NotADirectoryError):
            runs = folder.fs.ls(filesystem(folder.staging_root)[1], detail=False)
            for name in filter(None, map(basename, runs)):
                earlier = cls(folder, name)
                if earlier._roll_back() or _is_abandoned(name):
                    earlier.discard()

    def _put_in_place(self, record: RunRecord) -> None:
        folder = self.folder
        self.write(RECORD, record.to_json())
        if folder.partition_by:
            self.write(f"_runs/{record.id}.json", record.to_json())
        earlier = folder.manifest()
        arriving = self.files() | {MANIFEST}
        written = _partitions(arriving) if folder.partition_by else {}
        is_update = bool(folder.partition_by) and earlier.table == folder.layout
        kept = self._kept(earlier, written) if is_update else set()
        has_rows = any(self._fs.exists(f"{folder.path}/{name}") for name in kept if not is_hidden(name))
        if has_rows:
            folder.require_types(earlier.types, folder.types)
            folder.require_order(earlier.types)
        present = self._in_the_way(set(earlier.files) - kept | arriving) if is_update else self._present()
        ours = present & set(earlier.files)
        # Another's file is in the way where it would be overwritten, or be read as a partition's rows.
        among_rows = {name for name in present if folder.layout and not is_hidden(name)}
        folder.refuse_foreign(sorted((present - ours) & (arriving | among_rows)))
        staying = earlier if has_rows else Manifest(woe_spark_files=[])
        self.write(MANIFEST, folder.manifest_after(staying, kept | arriving, written).to_json())
        self._swap(ours, arriving, keeps_nothing=not is_update and present == ours)

    def _kept(self, earlier: Manifest, written: Collection[Partition]) -> set[str]:
        """The earlier files of a partitioned table that stay: other partitions, and the runs' records."""
        folder = self.folder
        existing = _partitions(earlier.files)

        def is_there(partition: Partition) -> bool:
            return self._fs.exists(f"{folder.path}/{existing[partition]}")

        replaced = folder.scope.replaced(existing, written)
        respelled = set(filter(is_there, earlier.older_spellings(written) & (existing.keys() - replaced)))
        folder.scope.refuse_respelling(respelled)
        folder.scope.refuse_stale(existing.keys() - respelled, written, earlier.sources, is_there)
        replaced |= respelled
        leaving = {"", *(existing[one] for one in replaced)}
        return {name for name in earlier.files if dirname(name) not in leaving}

    def _present(self) -> set[str]:
        folder = self.folder
        own = (folder.staging_root, folder.unfinished_record)
        names = file_sizes(self._fs, folder.path)
        return {name for name in names if not f"{folder.uri}/{name}".startswith(own)}

    def _in_the_way(self, changing: set[str]) -> set[str]:
        """The files now in the partitions that change. Only those are listed, however long the history."""
        path = self.folder.path
        named = self.folder.scope.named
        keys = self.folder.partition_by
        depth = 1 + max(map(keys.index, named)) if named else len(keys)
        tops = {"/".join(one.split("/")[:depth]) for one in _partitions(changing).values()}

        def files_below(top: str) -> list[str]:
            return [f"{top}/{name}" for name in file_sizes(self._fs, f"{path}/{top}")]

        with self._threads() as pool:
            listed = pool.map(files_below, tops)
        beside = {name for name in changing if not dirname(name) and self._fs.exists(f"{path}/{name}")}
        return beside.union(*listed)

    def _swap(self, leaving: set[str], arriving: set[str], keeps_nothing: bool) -> None:
        path = self.folder.path
        may_rename = keeps_nothing and self.folder.stages_beside and os.getcwd() != path
        write_bytes(f"{self._uri}/moving", b"")
        try:
            if not (may_rename and self._rename(leaving)):
                self._move(leaving, path, self._old, marks_first=True)
                write_bytes(f"{self._uri}/arriving", json.dumps(sorted(arriving)).encode())
                self._move(arriving, self._new, path)
        except BaseException:
            self._roll_back()
            raise
        self._fs.rm_file(self._moving)

    def _rename(self, leaving: set[str]) -> bool:
        """Swaps the whole folder, if it can. A mounted bucket may have neither modes nor folder renames."""
        path = self.folder.path
        exists = os.path.isdir(path)
        # An empty folder of the user's must stay too.
        if exists and not set(os.listdir(path)) <= {name.split("/")[0] for name in leaving}:
            return False
        with suppress(OSError):
            shutil.copymode(path, self._new)
        try:
            if exists:
                os.rename(path, self._old)
            else:
                os.rename(self._new, path)
        except OSError:
            return False
        if exists:
            os.rename(self._new, path)
        return True

    def _roll_back(self) -> bool:
        """Puts the previous files back after a swap that was cut short. It is safe to repeat."""
        fs = self._fs
        path = self.folder.path
        if not fs.exists(self._moving):
            return False
        # The record moves last, so a swap that has moved it is complete.
        if fs.exists(f"{self._new}/{RECORD}"):
            if fs.exists(self._arriving):
                for name in set(file_sizes(fs, path)) & set(json.loads(fs.cat_file(self._arriving))):
                    fs.rm_file(f"{path}/{name}")
                fs.rm_file(self._arriving)
            # A copy that was cut short must not replace its source.
            sizes = file_sizes(fs, path)
            gone = {name for name, size in file_sizes(fs, self._old).items() if sizes.get(name, -1) < size}
            self._move(gone, self._old, path)
        fs.rm_file(self._moving)
        return True

    def _move(self, names: set[str], source: str, target: str, marks_first: bool = False) -> None:
        """Moves many files at once. An object store copies each within itself, and has no folders to make."""

        def move(name: str) -> None:
            if self._fs.async_impl:  # Its `mv` would take the name for a glob.
                self._copy_object(f"{source}/{name}", f"{target}/{name}")
                self._fs.rm_file(f"{source}/{name}")
            else:
                self._fs.makedirs(dirname(f"{target}/{name}"), exist_ok=True)
                self._fs.mv(f"{source}/{name}", f"{target}/{name}")

        turns = [names - set(_MARKS), *(names & {mark} for mark in _MARKS)]
        if marks_first:
            turns.reverse()
        with self._threads() as pool:
            for together in turns:
                list(pool.map(move, together))
        emptied = {str(parent) for name in names for parent in PurePosixPath(name).parents} - {"."}
        for name in sorted(emptied, reverse=True):
            self._remove_if_empty(f"{source}/{name}")

    def _threads(self) -> ThreadPoolExecutor:
        """An object store is slow to answer each request, but takes many at once."""
        return ThreadPoolExecutor(_AT_ONCE if self._fs.async_impl else 1)

    def _copy_object(self, source: str, target: str) -> None:
        """Azure only starts a copy, which stays empty until it is done and needs its source until then."""
        self._fs.cp_file(source, target)
        if "s3" in self._fs.protocol:
            return
        size = self._fs.size(source)
        deadline = time.monotonic() + _COPY_SECONDS
        while not self._fs.exists(target) or self._fs.size(target) != size:
            if time.monotonic() > deadline:
                problem = f"cannot be written: the store did not finish copying {basename(source)}"
                raise self.folder.refusal(problem, "Run again")
            time.sleep(_POLL_SECONDS)

    def _remove_object(self, name: str) -> None:
        # Before 2026, s3fs dropped the slash that ends a folder marker's name, and so missed it.
        if name.endswith("/") and "s3" in self._fs.protocol:
            bucket, _, key = name.partition("/")
            self._fs.call_s3("delete_object", Bucket=bucket, Key=key)
        else:
            self._fs.rm_file(name)

    def _remove_if_empty(self, path: str) -> None:
        # On HDFS, rmdir alone would also remove a folder that is not empty. On S3 it is for buckets.
        with suppress(OSError):
            if not self._fs.async_impl and not self._fs.ls(path):
                self._fs.rmdir(path)


def _partitions(names: Iterable[str]) -> dict[Partition, str]:
    """The partitions that these files lie in, each with its folder."""
    return {partition_of(folder): folder for folder in set(map(dirname, names)) if "=" in folder}


def _is_abandoned(name: str) -> bool:
    """Whether the run that staged files under this name has died, or began too long ago to be alive."""
    import psutil

    parts = re.fullmatch(r"(\d+)_(\d+)_\w{8}_(.*)", name)
    if parts is None:
        return False
    started, process, host = parts.groups()
    has_died = host == socket.gethostname() and not psutil.pid_exists(int(process))
    return has_died or time.time() - int(started) > _ABANDONED_AFTER_SECONDS


@contextmanager
def _locked(folder: OutputFolder) -> Iterator[None]:
    """Makes runs take turns to publish, where the disk has locks. The lock dies with its process."""
    with ExitStack() as held:
        with suppress(OSError, ImportError):
            import fcntl

            if folder.is_local:
                home = os.open(dirname(filesystem(folder.staging_root)[1]), os.O_RDONLY)
                held.callback(os.close, home)
                fcntl.flock(home, fcntl.LOCK_EX)
        yield
