"""The editor in a real JupyterLab, with a real kernel."""

import json
import os
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import pytest

import woe_spark as ws
from tests.editor.screen import Screen, figures_of

pytestmark = pytest.mark.cluster

CELLS = [
    'import woe_spark as ws\neditor = ws.load("out/model.json").edit()\neditor',
    'editor.model.save("on_screen.json")\nprint("written")',
]
OFFLINE = [
    "--ip=127.0.0.1",
    "--LabApp.extension_manager=readonly",
    "--LabApp.news_url=None",
    "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
]


@pytest.fixture
def notebook(out, tmp_path):
    """The address of a notebook that lies beside `out`."""
    pytest.importorskip("jupyterlab")
    nbformat = pytest.importorskip("nbformat")
    kernel = {"kernelspec": {"name": "python3", "display_name": "Python"}}
    cells = [nbformat.v4.new_code_cell(cell) for cell in CELLS]
    nbformat.write(nbformat.v4.new_notebook(cells=cells, metadata=kernel), "bins.ipynb")
    home = tmp_path / "jupyter"
    # The question about news would cover a corner of the editor.
    preferences = home / "lab/user-settings/@jupyterlab/apputils-extension"
    preferences.mkdir(parents=True)
    (preferences / "notification.jupyterlab-settings").write_text('{"fetchNews": "false"}')
    environment = {f"JUPYTER_{kind}_DIR": str(home) for kind in ("CONFIG", "DATA", "RUNTIME")}
    environment |= {"IPYTHONDIR": str(home), "PYTHONPATH": str(Path(ws.__file__).parents[1])}
    command = [sys.executable, "-m", "jupyterlab", "--no-browser", "--allow-root", "--port=0", *OFFLINE]
    with subprocess.Popen(command, env=os.environ | environment) as process:
        try:
            deadline = time.monotonic() + 120
            while not list(home.glob("jpserver-*-open.html")):
                assert process.poll() is None and time.monotonic() < deadline, "JupyterLab did not start"
                time.sleep(0.2)
            server = json.loads(next(home.glob("jpserver-*.json")).read_text())
            yield f"{server['url']}lab/tree/bins.ipynb?token={server['token']}"
        finally:
            process.terminate()
            # JupyterLab stops its kernels, but may then wait for ever for a thread of its own.
            with suppress(subprocess.TimeoutExpired):
                process.wait(20)
            process.kill()


def run_cell(tab, index):
    tab.get_by_text("| Idle").wait_for()
    tab.locator(".jp-Notebook .jp-Cell .cm-content").nth(index).click()
    tab.keyboard.press("Control+Enter")


def test_bins_edited_in_a_notebook_reach_python_and_survive_a_reload(browser, notebook):
    screen = Screen(browser)
    tab = screen.tab
    tab.goto(notebook)
    run_cell(tab, 0)
    screen.settled().choose("age").drag_cut(0, 40)
    assert screen.editor.locator(".heading").bounding_box()["height"] < 70
    # JupyterLab has uses of its own for each of these keys.
    screen.press("a")
    screen.enter("60")
    screen.enter("65")
    screen.press("Control+z")
    cuts, ages = screen.cuts, screen.figures
    assert 30 < cuts[0] < 50 and cuts[1:] == [50, 60]
    screen.choose("job").drag_level("a", 1)
    assert screen.groups[:3] == [{"b"}, {"a", "c"}, {"d", "e"}]
    jobs = screen.figures
    assert tab.locator(".jp-Notebook .jp-Cell").count() == len(CELLS)

    run_cell(tab, 1)
    tab.locator(".jp-OutputArea-output", has_text="written").wait_for()
    with tab.expect_response(lambda response: response.request.method == "PUT" and "ipynb" in response.url):
        tab.keyboard.press("Control+s")
    tab.reload()
    assert screen.settled().choose("age").cuts == cuts
    screen.press("Control+s", "Enter")
    assert screen.text("dialog[open] h2") == ["Saved to out/edited"]
    for file in ("on_screen.json", "out/edited/model.json"):
        assert [figures_of(ws.load(file), name) for name in ("age", "job")] == [ages, jobs]
