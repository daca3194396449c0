"""The command line and what it does around a job, with stand-ins for the jobs themselves."""

import errno
import json
import logging
import os
import signal
import subprocess
import sys
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

import pytest

from woe_spark.api.job import Notes
from woe_spark.binning.target import RowCounts
from woe_spark.cli.commands import COMMANDS
from woe_spark.errors import DataError, SettingsError
from woe_spark.report.document import Report
from woe_spark.settings import Settings, given
from woe_spark.storage.folder import refuse_overlap
from woe_spark.values.text_types import ColumnUses


@dataclass
class StandIn:
    """A result that writes one file, and then calls `then`."""

    text: str
    then: Callable = lambda: None
    limits: Sequence[str] = ()

    def write_files(self, folder):
        folder.write("model.json", self.text)
        self.then()

    def notes(self):
        return Notes(RowCounts.of(8, {"null target": 2}), "abc", limits_exceeded=self.limits)

    def document(self):
        return Report(title="Stand-in", conclusion=["[red]summary"])


def writes(*arguments, **keywords):
    def run(job, **_):
        with job.stage("Counting"):
            return StandIn(*arguments, **keywords)

    return run


def noting(seen):
    def run(job, **arguments):
        seen.update(arguments, settings=job.settings)
        return StandIn("model")

    return run


def raises(error):
    def then():
        raise error

    return then


@pytest.fixture
def cli(command, monkeypatch):
    jobs = {one.name: one.job for one in COMMANDS}

    def call(line, run=lambda job, **_: pytest.fail("the work started")):
        arguments = line.split() if isinstance(line, str) else line
        monkeypatch.setattr(f"woe_spark.api.{jobs[arguments[0]]}", run)
        return command(arguments, code=None)

    return call


def record(path="out/_run.json"):
    return json.loads(Path(path).read_text())


def test_every_flag_names_a_real_setting():
    for setting in {flag.key for command in COMMANDS for flag in command.flags if "." in flag.key}:
        section, key = setting.split(".")
        assert key in Settings.model_fields[section].annotation.model_fields


def test_flags_reach_the_command(cli):
    Path("conf.toml").write_text("[output]\npath = 'out'")
    seen = {}
    line = "rebin --counts a b --max-bins 3 --no-report --counts c d conf.toml"
    assert cli(line, noting(seen)).code == 0
    assert (seen["counts"], "model" in seen) == (["a", "b", "c", "d"], False)
    assert (seen["settings"].binning.max_bins, seen["settings"].output.report) == (3, False)


def test_settings_files_and_bins_reach_run(cli):
    Path("a.toml").write_text("[binning]\nmax_bins = 3\n[output]\npath = 'out'")
    Path("b.cfg").write_text("[binning]\nmax_bins = 4")
    seen = {}
    line = "run --exclude x y a.toml --set score.reasons=1 b.cfg --bins m.json"
    assert cli(line, noting(seen)).code == 0
    seen |= given(seen["settings"])
    assert (seen["bins"], seen["binning"]) == ("m.json", {"max_bins": 4})
    assert seen["features"] == {"exclude": ["x", "y"]}


def test_the_version_is_shown(command):
    assert command("--version").out == f"woe-spark {metadata.version('woe_spark')}\n"


def test_labels_stay_text(cli):
    cli("fit --event 010 --non-event -1 1.50 --output out", writes("model"))
    assert record()["settings"]["target"] == {"event": ["010"], "non_event": ["-1", "1.50"]}


def test_a_run_shows_its_summary_and_leaves_a_record(cli):
    line = "fit --input in.csv --output out --set input.options.password=hunter2"
    result = cli(line, writes("model", lambda: warnings.warn("chatter", stacklevel=1)))
    assert (result.code, result.out.strip()) == (0, "[red]summary")
    assert " INFO Counting\n" in result.err
    assert "chatter" not in result.err
    assert "\x1b" not in result.err
    assert "hunter2" not in Path("out/_run.json").read_text()
    done = record()
    assert (done["status"], done["command"], done["model_hash"]) == ("succeeded", "fit", "abc")
    assert done["rows"] == {"read": 10, "used": 8, "left_out": {"null target": 2}}
    assert done["inputs"] == [f"file://{Path.cwd()}/in.csv"]
    assert list(done["stage_seconds"]) == ["Counting", "Saving"]
    assert done["versions"]["python"] in sys.version


@pytest.mark.parametrize(
    ("then", "code", "has_trace"),
    [
        (raises(DataError("bad [column]")), 2, False),
        (raises(RuntimeError("bad [column]")), 1, True),
        (lambda: os.kill(os.getpid(), signal.SIGTERM), 143, False),
    ],
)
def test_a_failed_run_leaves_the_previous_output_and_a_record(cli, then, code, has_trace):
    cli("fit --output out", writes("old"))
    before = {path: path.read_bytes() for path in Path("out").iterdir()}
    result = cli("fit --output out --set output.record=status.json", writes("new", then))
    assert (result.code, result.out, "Traceback" in result.err) == (code, "", has_trace)
    assert code == 143 or "bad [column]" in result.err
    assert {path: path.read_bytes() for path in Path("out").iterdir()} == before
    assert record("_out.run.json")["status"] == record("status.json")["status"] == "failed"
    assert not list(Path().glob(".*"))

    assert cli("fit --output out --set output.record=status.json", writes("new")).code == 0
    assert record("status.json") == record()
    assert not Path("_out.run.json").exists()


def test_a_tripped_limit_exits_3_and_still_publishes(cli):
    result = cli("monitor --model m.json --output out", writes("drift", limits=["PSI of age is 0.4"]))
    assert result.code == 3
    assert "WARNING PSI of age is 0.4" in result.err
    assert (record()["status"], record()["limits_exceeded"]) == ("limit_exceeded", ["PSI of age is 0.4"])


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("fit --input data", "No output is set"),
        ("fit --input data --output ./data/", " is the input"),
        ("fit --input data --output link/out", "lies inside the input"),
        ("fit --input data/a.csv --output data", "contains the input"),
        ("fit --input {data,more}/202? --output data/2025/out", "lies inside the input"),
        ("fit --input data/a.csv --output new --set output.record=data/a.csv", " is the input"),
        ("run --input x --set split.input.path=out/holdout --output out", "contains the input"),
        ("transform --model out/model.json --input x --output out", "contains the input"),
        ("run --input x --bins out/model.json --output out", "contains the input"),
        ("rebin --counts x out/counts.parquet --output out", "contains the input"),
        ("fit --input x --output data", "did not write there, such as 'a.csv'"),
        ("fit --input x --output data/a.csv", "is a file"),
        ("fit --input x --output data/a.csv/out", "Cannot write"),
        ("fit --input x --output out --set output.mode=error", "holds an earlier output"),
        ("score --model m --output new --output-format xlsx", "'xlsx' cannot be written"),
    ],
)
def test_an_unsafe_output_is_refused_before_any_work(cli, line, message):
    cli("fit --output out", writes("model"))
    Path("data").mkdir()
    Path("data/a.csv").write_text("rows")
    Path("link").symlink_to("data")
    before = sorted(Path().rglob("[!w]*"))
    result = cli(line)
    assert (result.code, message in result.err) == (2, True), result.err
    assert sorted(Path().rglob("[!w]*")) == before, "only the log may be written"
    assert Path("data/a.csv").read_text() == "rows"


def test_both_spellings_of_s3_are_one_place():
    with pytest.raises(SettingsError, match="lies inside the input"):
        refuse_overlap("s3://bucket/loans/out", ["s3a://bucket/loans"])


@pytest.mark.parametrize("output", ["data/out", "data2", "out/encoded"])
def test_an_output_next_to_the_inputs_is_allowed(cli, output):
    line = f"transform --model out/model.json --input data/*.csv --output {output}"
    assert "The work started" in cli(line, lambda job, **_: raises(DataError("The work started"))()).err


@pytest.mark.parametrize(("flags", "message"), [("", "No input is set"), ("--input x.csv", "no file at")])
def test_an_absent_input_is_found_without_spark(cli, flags, message):
    assert message in cli(f"fit --output out {flags}", lambda job: job.read(ColumnUses())).err


@pytest.mark.parametrize("line", ["--help", "fit --help", "fit --set binning.max_bin=3", "fit --input a.csv"])
def test_help_and_mistakes_import_nothing_heavy(line, tmp_path):
    command = [sys.executable, "-X", "importtime", "-m", "woe_spark", *line.split()]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    imported = {row.rpartition("|")[2].strip() for row in result.stderr.splitlines()}
    assert result.returncode == (0 if "--help" in line else 2)
    assert "typer" in imported
    assert not imported & {"pyspark", "pandas", "numpy", "pyarrow", "scipy", "matplotlib"}


def test_another_command_does_not_erase_a_model(cli):
    assert cli("fit --output out", writes("model")).code == 0
    refused = cli("evaluate --output out")
    assert (refused.code, Path("out/model.json").read_text()) == (2, "model")
    assert "holds a model, which evaluate would erase" in refused.err
    assert cli("run --output out", writes("newer")).code == 0


@pytest.mark.parametrize("path", ["notes.txt", "out/record.json"])
def test_the_record_replaces_only_an_earlier_record(cli, path):
    Path("notes.txt").write_text("mine")
    assert cli(f"fit --output out --set output.record={path}").code == 2
    assert Path("notes.txt").read_text() == "mine"
    assert [cli("fit --output out --set output.record=r.json", writes("model")).code for _ in range(2)] == [
        0,
        0,
    ]


def test_a_password_in_a_path_stays_out_of_the_record(cli):
    assert cli("fit --input memory://user:hunter2@store/x.csv --output out", writes("model")).code == 0
    assert record()["inputs"] == ["memory://store/x.csv"]
    assert "hunter2" not in Path("out/_run.json").read_text()


@pytest.mark.parametrize("error", [DataError, RuntimeError])
@pytest.mark.parametrize(
    "setting",
    [
        "input.options.password=hunter2",
        "input.options.url=jdbc:postgresql://db/loans?password=hunter2",
        "input.options.connectionString=Server=db;Pwd=hunter2",
        'input.options."connection.uri"=mongodb://ann:hunter2@db/loans',
        'input.options."sasl.jaas.config"=Login\trequired\tpassword="hunter2";',
        "split.input.options.anything=hunter2",
        "output.options.anything=hunter2",
        "input.query=SELECT*FROM(remote(password=>'hunter2'))",
    ],
)
def test_a_secret_reaches_no_output(cli, setting, error):
    def run(job):
        logging.getLogger("woe_spark.reader").warning("Retrying with hunter2")
        logging.getLogger("py4j").error("Sent hunter2")
        with open(record("r.json")["log"], "a") as as_the_jvm:
            as_the_jvm.write("java.sql.SQLException: hunter2\n")
        # The record cuts the error short in the middle of the last secret.
        raise error(f"Refused {setting} and hunter2".ljust(1_995, ".") + "hunter2")

    result = cli(["fit", "--output", "out", "--set", "output.record=r.json", "--set", setting], run)
    files = [path.read_text() for path in Path().iterdir()]
    assert len(files) == 3, "two records and the log"
    for output in (result.err, *files):
        assert "Refused" in output or "SQLException" in output
        assert "hunte" not in output


@pytest.mark.parametrize(
    "flags",
    [
        "--set input.options=hunter2",
        "--set input.options={password=['hunter2']}",
        "--set input.options.password:hunter2",
        "--set input.options.password hunter2",
        "--set input.options=hunter2 --set input.options.user=ann",
        "--set binning.method=s3://ann:hunter2@bucket",
    ],
)
def test_a_mistake_in_settings_does_not_repeat_a_secret(cli, flags):
    result = cli(f"fit --output out {flags}")
    assert (result.code, "hunter2" in result.err) == (2, False)


def test_a_read_only_output_is_refused_before_any_work(cli, monkeypatch):
    cli("fit --output out", writes("old"))
    Path("out").chmod(0o555)
    if os.access("out", os.W_OK):  # Permissions do not bind root.
        monkeypatch.setattr(os, "access", lambda path, _: os.stat(path).st_mode & 0o200)
    result = cli("fit --output out")
    assert (result.code, f"{Path.cwd()}/out is read-only" in result.err) == (2, True)


@pytest.mark.parametrize("step", ["starting", "writing", "publishing"])
def test_a_full_disk_is_named_and_loses_nothing(cli, monkeypatch, step):
    def full(*_, **__):
        raise OSError(errno.ENOSPC, "No space left on device")

    def fill():
        monkeypatch.setattr("fsspec.implementations.local.LocalFileOpener.write", full)

    def run(job):
        assert step != "starting"
        if step == "writing":
            fill()
        else:
            monkeypatch.setattr("woe_spark.storage.publish.Staging._swap", full)
        return StandIn("new")

    cli("fit --output out", writes("old"))
    if step == "starting":
        fill()
    result = cli("fit --output out", run)
    assert (result.code, Path("out/model.json").read_text()) == (2, "old")
    assert f"Cannot write {Path.cwd()}/out: No space left on device. Make room" in result.err
    assert not list(Path().glob(".*"))
