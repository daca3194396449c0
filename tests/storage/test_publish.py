import itertools
import os
import posixpath
import subprocess
import sys

import pytest

from woe_spark.errors import SettingsError
from woe_spark.locations import filesystem, is_hidden
from woe_spark.storage.files import write_bytes
from woe_spark.storage.folder import FileLayout, OutputFolder
from woe_spark.storage.publish import Staging
from woe_spark.storage.record import RunRecord

BY_DAY = FileLayout("parquet", ("day",))
OLD = {"model.json": "old", "report.html": "old", "levels/0/a": "old"}
NEW = {"model.json": "new", "bins.csv": "new", "levels/0/b": "new"}


@pytest.fixture(params=["", "memory://"], ids=["disk", "object store"])
def out(request, tmp_path):
    """The memory file system moves a file as object stores do, by copying and deleting it."""
    return f"{request.param}{tmp_path}/out"


def staged(out, files, layout=None):
    staging = Staging(OutputFolder(out, layout))
    for name, text in files.items():
        staging.write(name, text)
    return staging


def publish(out, files, layout=None):
    staged(out, files, layout).publish(RunRecord(command="fit"))


def contents(out, hidden=False):
    fs, path = filesystem(out)
    files = {posixpath.relpath(name, path): fs.cat_file(name).decode() for name in fs.find(path)}
    return {name: text for name, text in files.items() if hidden or not is_hidden(name)}


def test_a_run_replaces_all_of_the_previous_one(out):
    publish(out, OLD)
    publish(out, NEW)
    assert contents(out) == NEW
    everything = set(contents(posixpath.dirname(out), hidden=True))
    assert everything == {f"out/{name}" for name in (*NEW, "_run.json", "_manifest.json")}


def test_the_users_files_and_other_outputs_stay(out):
    publish(f"{out}/encoded", {"part-0": "rows"}, FileLayout("parquet"))
    publish(out, OLD)
    write_bytes(f"{out}/levels/notes.txt", b"mine")
    publish(out, NEW)
    assert contents(out) == NEW | {"levels/notes.txt": "mine", "encoded/part-0": "rows"}


def test_a_folder_of_other_files_is_refused(out):
    write_bytes(f"{out}/deep/thesis.tex", b"mine")
    with pytest.raises(SettingsError, match=r"did not write there, such as 'deep/thesis\.tex'"):
        OutputFolder(out).check()


@pytest.mark.parametrize(
    ("layout", "first", "foreign", "second"),
    [
        (None, "model.json", "report.html", "report.html"),
        (FileLayout("parquet"), "part-0", "extra", "part-1"),
        (BY_DAY, "day=1/part-0", "day=1/extra", "day=1/part-1"),
    ],
)
def test_a_users_file_is_neither_overwritten_nor_left_among_rows(out, layout, first, foreign, second):
    publish(out, {first: "old"}, layout)
    write_bytes(f"{out}/{foreign}", b"mine")
    with pytest.raises(SettingsError, match=foreign):
        publish(out, {second: "new"}, layout)
    assert contents(out) == {first: "old", foreign: "mine"}


def test_only_the_runs_own_partitions_are_replaced(out):
    publish(out, {"day=1/a": "first", "day=2/a": "first"}, BY_DAY)
    publish(out, {"day=2/b": "second", "day=3/b": "second"}, BY_DAY)
    publish(out, {}, BY_DAY)
    publish(out, {"day=1/c": "third"}, BY_DAY)
    assert contents(out) == {"day=1/c": "third", "day=2/b": "second", "day=3/b": "second"}
    assert sum(name.startswith("_runs/") for name in contents(out, hidden=True)) == 4


@pytest.mark.parametrize("layout", [None, FileLayout("parquet"), FileLayout("csv", ("day",))])
def test_another_layout_does_not_erase_a_partitioned_table(out, layout):
    publish(out, {"day=1/a": "rows"}, BY_DAY)
    with pytest.raises(SettingsError, match=r"partition_by = \['day'\]"):
        OutputFolder(out, layout).check()


def test_backfills_may_overlap_in_time(out):
    first = staged(out, {"day=1/a": "first"}, BY_DAY)
    Staging.recover(OutputFolder(out, BY_DAY))
    publish(out, {"day=2/a": "second"}, BY_DAY)
    first.publish(RunRecord(command="score"))
    assert contents(out) == {"day=1/a": "first", "day=2/a": "second"}


def test_what_a_dead_run_wrote_aside_is_cleared(tmp_path, monkeypatch):
    with subprocess.Popen([sys.executable, "-c", ""]) as ended, monkeypatch.context() as patch:
        patch.setattr(os, "getpid", lambda: ended.pid)
        staged(tmp_path / "out", NEW)
    assert list(tmp_path.iterdir())
    Staging.recover(OutputFolder(tmp_path / "out"))
    assert not list(tmp_path.iterdir())


def test_a_link_to_the_folder_stays_a_link(tmp_path):
    publish(tmp_path / "real", OLD)
    (tmp_path / "link").symlink_to(tmp_path / "real")
    publish(tmp_path / "link", NEW)
    assert (tmp_path / "link").is_symlink()
    assert contents(tmp_path / "real") == NEW


class Cut(BaseException):
    pass


def cut_at(step, fs, patch, killed):
    """Makes the `step`th move, copy or deletion fail; and, as when a process is killed, all that follow."""
    steps = itertools.count()

    def fragile(operation):
        def attempt(*arguments, **options):
            if (now := next(steps)) == step or (killed and now > step):
                raise Cut
            return operation(*arguments, **options)

        return attempt

    for owner, name in [(os, "rename"), (type(fs), "cp_file"), (type(fs), "rm_file"), (type(fs), "rm")]:
        patch.setattr(owner, name, fragile(getattr(owner, name)))


@pytest.mark.parametrize("killed", [False, True], ids=["failed", "killed"])
@pytest.mark.parametrize("mine", [{}, {"notes.txt": "mine"}], ids=["alone", "beside the user's file"])
def test_publishing_may_be_cut_short_at_any_step(out, mine, killed, monkeypatch):
    outcomes = set()
    for step in itertools.count():
        folder = f"{out}{step}"
        publish(folder, OLD)
        for name, text in mine.items():
            write_bytes(f"{folder}/{name}", text.encode())
        staging = staged(folder, NEW)
        try:
            with monkeypatch.context() as patch:
                cut_at(step, filesystem(folder)[0], patch, killed)
                staging.publish(RunRecord(command="fit"))
            break
        except Cut:
            left = contents(folder)
        assert not {"old", "new"} <= set(left.values()), "two runs are mixed"
        if not killed or "_run.json" in contents(folder, hidden=True):
            assert left in (OLD | mine, NEW | mine)
        Staging.recover(OutputFolder(folder))
        assert contents(folder) in (OLD | mine, NEW | mine)
        outcomes.add(contents(folder)["model.json"])
        publish(folder, NEW)
        assert contents(folder) == NEW | mine
    assert outcomes == {"old", "new"}
