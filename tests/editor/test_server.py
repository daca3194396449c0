import json
import os
import signal
import subprocess
import sys
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlsplit

import pytest

import woe_spark
from tests.editor.user import User
from woe_spark.cli import main

ADD_CUT = json.dumps({"do": "type_cut", "feature": "age", "arguments": {"text": "40"}})


def fetch(port, path, body=None):
    with closing(HTTPConnection("127.0.0.1", port, timeout=60)) as connection:
        connection.request("GET" if body is None else "POST", path, body)
        response = connection.getresponse()
        return response.status, response.read().decode()


def test_the_server_is_local_and_needs_its_token(server):
    host, port = server.socket.getsockname()
    assert host == "127.0.0.1"
    for path in ("/", "/?token=", "/?token=wrong", "/editor.js", "/?token=%C3%A9"):
        for status, text in (fetch(port, path), fetch(port, path, ADD_CUT)):
            assert status == 403 and server.token not in text
    assert server.session.unsaved == []
    assert fetch(port, f"/?token={server.token}", ADD_CUT)[0] == 200 and server.session.unsaved == ["age"]


def test_it_serves_its_own_files_and_no_others(server):
    paths = ["", "editor.js", "editor.css", "model.json", "out/model.json"]
    statuses = [fetch(server.server_port, f"/{path}?token={server.token}")[0] for path in paths]
    assert statuses == [200, 200, 200, 404, 404]


def test_a_malformed_request_is_refused(server):
    path = f"/?token={server.token}"
    assert [fetch(server.server_port, path, body)[0] for body in ("{", "[" * 50_000)] == [400, 400]
    assert "Reload the page" in fetch(server.server_port, path, "[]")[1]


def test_the_command_names_a_wrong_folder_and_a_busy_port(server, capsys):
    mistakes = {
        "There is no model.json": ["nowhere"],
        "Cannot listen": ["out", f"--port={server.server_port}"],
    }
    for message, arguments in mistakes.items():
        with pytest.raises(SystemExit, match="2"):
            main(["edit", *arguments])
        assert message in capsys.readouterr().err


@pytest.mark.cluster
def test_the_command_prints_its_address_and_keeps_unsaved_edits(out):
    with subprocess.Popen(
        [sys.executable, "-m", "woe_spark", "edit", "out"],
        env=os.environ | {"PYTHONPATH": str(Path(woe_spark.__file__).parents[1])},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        # A job in the background inherits an ignored SIGINT.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        try:
            address = urlsplit([process.stdout.readline() for _ in range(2)][1].strip())
            fetch(address.port, f"/?{address.query}", ADD_CUT)
            assert "may only save in out" in process.stdout.readline()
            assert User.at(out).session.unsaved == ["age"]
            process.send_signal(signal.SIGINT)
            assert "'age' are kept" in process.stderr.readline()
            assert process.wait(60) == 0
        finally:
            process.kill()
