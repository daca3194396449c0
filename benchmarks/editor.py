"""How soon the editor opens and answers, timed in headless Chromium. It needs no Spark.

scripts/benchmark editor [FEATURES]
scripts/benchmark editor card [ROWS]

With 20,000 rows a continuous feature fills the cells that the counts keep, so more rows would cost no more.
`card` times the refit of a card after an edit, on 30 features and by default 100,000 rows.
"""

import shutil
import statistics
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pyarrow.parquet as pq
from playwright.sync_api import Page, sync_playwright

import woe_spark as ws
from woe_spark.api.editing import edit_session
from woe_spark.editor.origin import Origin
from woe_spark.editor.server import EditorServer

from .harness import SCRATCH, check, report, table

ROWS = 20_000
ROUNDS = 9
SETTLED = ".woe-editor[aria-busy=false]"
# From a key going down to the frame that shows the answer.
STOPWATCH = """() => {
    const root = document.querySelector(".woe-editor");
    window.lap = new Promise(resolve => root.addEventListener("keydown", ({ timeStamp }) => {
        new MutationObserver((_, observer) => {
            if (root.ariaBusy === "true") return;
            observer.disconnect();
            requestAnimationFrame(() => setTimeout(() => resolve(performance.now() - timeStamp)));
        }).observe(root, { attributeFilter: ["aria-busy"] });
    }, { once: true, capture: true }));
}"""
# A feature, the control that has the focus, and the key.
EDITS = {
    "move a cut": ("f1", "g.cut", "ArrowLeft"),
    "remove a cut": ("f1", "g.cut", "Delete"),
    "move one of 300 levels": ("f19", "button.level", "ArrowDown"),
    "search again, on numbers": ("f1", "input[name=max_bins]", "Enter"),
    "search again, on 300 levels": ("f19", "input[name=max_bins]", "Enter"),
}


def run_folder(features: int) -> Path:
    """A run on a table in memory, so that the editor has no card to refit."""
    folder = SCRATCH / f"editor-{features}"
    if not (folder / "model.json").exists():
        ws.run(pq.read_table(table(ROWS, features)), "y", output={"report": False}).save(folder)
    shutil.rmtree(folder / "_editor", ignore_errors=True)
    return folder


@contextmanager
def opened(tab: Page, folder: Path) -> Iterator[None]:
    with EditorServer(edit_session(Origin.read(folder), None)) as server:
        threading.Thread(target=server.serve_forever, args=[0.001]).start()
        try:
            tab.goto(server.address)
            tab.wait_for_selector(SETTLED)
            yield
        finally:
            server.shutdown()


def seconds_to_open(tab: Page, folder: Path) -> float:
    start = time.perf_counter()
    with opened(tab, folder):
        return time.perf_counter() - start


def milliseconds_to_edit(tab: Page, feature: str, control: str, key: str) -> float:
    tab.locator(f"li [title={feature}]").click()
    tab.wait_for_selector(SETTLED)
    tab.locator(control).first.focus()
    tab.evaluate(STOPWATCH)
    tab.keyboard.press(key)
    milliseconds = tab.evaluate("lap")
    check(not tab.locator("div.error").count(), f"the editor refused {key} on {feature}")
    tab.keyboard.press("Control+z")
    return milliseconds


def time_card(rows: int) -> None:
    folder = SCRATCH / "editor-card"
    shutil.rmtree(folder, ignore_errors=True)
    ws.run(table(rows, 30), "y", output={"report": False}).save(folder)
    start = time.perf_counter()
    session = edit_session(Origin.read(folder), None)
    session.card.wait()
    report(f"read {rows:,} x 30 and fit the first card", time.perf_counter() - start, "s")

    step = {"do": "step_cut", "feature": "f1", "arguments": {"scale": "rank", "index": 0, "step": 1}}
    refits = []
    answers = []
    for _ in range(ROUNDS):
        start = time.perf_counter()
        session.answer(step)
        session.card.wait()
        refits.append(time.perf_counter() - start)
        view = session.card.view()
        check(view["gini"] != view["start_gini"], "the card did not follow the edit")
        session.answer(step)
        start = time.perf_counter()
        session.answer({"do": "reset"})
        answers.append(1000 * (time.perf_counter() - start))
        session.card.wait()
    report("move a cut and refit the card", statistics.median(refits), "s", at_most=1)
    report("answer an edit during a refit", statistics.median(answers), "ms", at_most=100)


def time_bins(features: int) -> None:
    folder = run_folder(features)
    with sync_playwright() as playwright:
        offline = ["--disable-gpu", "--disable-quic", "--disable-background-networking"]
        tab = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=offline).new_page()
        seconds = statistics.median(seconds_to_open(tab, folder) for _ in range(3))
        report(f"read and show {features:,} features, with a holdout", seconds, "s", at_most=2)
        with opened(tab, folder):
            for name, edit in EDITS.items():
                times = [milliseconds_to_edit(tab, *edit) for _ in range(ROUNDS)]
                report(name, statistics.median(times), "ms", at_most=100)


if __name__ == "__main__":
    if sys.argv[1:2] == ["card"]:
        time_card(int(sys.argv[2]) if sys.argv[2:] else 100_000)
    else:
        time_bins(int(sys.argv[1]) if sys.argv[1:] else 1000)
