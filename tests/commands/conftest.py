import os
import shlex
from types import SimpleNamespace

import pytest

from woe_spark.cli import main


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    """Runs a command line in a scratch folder, on a machine that has no Java and no Spark set up."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    for name in [name for name in os.environ if "SPARK" in name or name == "MASTER"]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("JAVA_HOME", str(tmp_path / "no-java"))
    # Other tests in this process may have started one.
    monkeypatch.setattr("woe_spark.cli.engine.running_session", lambda: None)

    def call(line, code=0):
        with pytest.raises(SystemExit) as ended:
            main(shlex.split(line) if isinstance(line, str) else line)
        out, err = capsys.readouterr()
        assert code in (None, ended.value.code), err
        return SimpleNamespace(code=ended.value.code, out=out, err=err)

    return call
