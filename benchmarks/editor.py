"""How soon the bin editor opens and answers, timed in headless Chromium. It needs no Spark.

scripts/benchmark editor [FEATURES]

With 20,000 rows a continuous feature fills the cells that the counts keep, so more rows would cost no more.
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
from woe_spark.editor.origin import Origin
from woe_spark.editor.server import EditorServer
from woe_spark.editor.session import EditSession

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
    folder = SCRATCH / f"editor-{features}"
    if not (folder / "model.json").exists():
        ws.run(pq.read_table(table(ROWS, features)), "y", output={"report": False}).save(folder)
    return folder


@contextmanager
def opened(tab: Page, folder: Path) -> Iterator[None]:
    with EditorServer(EditSession(Origin.read(folder))) as server:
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


if __name__ == "__main__":
    features = int(sys.argv[1]) if sys.argv[1:] else 1000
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
