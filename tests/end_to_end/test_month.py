"""A month of nightly jobs, with everything that goes wrong in one."""

import json
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import woe_spark as ws
from tests.api.loans import loans
from woe_spark.cli import main

DAYS = range(1, 29)
LATE, DEAD, RENAMED, DOUBLES, TEXT, CORRECTED, KILLED = 4, 7, 10, 13, 16, 19, 22
# Upstream loses these days, and delivers them at the end of the month.
BACKFILLED = (24, 25)
SCORE = (
    "score --model card.json --input days --partition-by day region --keys id amount "
    "--set score.model_hash=true --set score.reasons=1"
)
KILLED_WHILE_PUBLISHING = """
import os, signal, sys
from woe_spark.cli import main
from woe_spark.storage.publish import Staging

def move_then_die(staging, names, source, target, move=Staging._move, **options):
    move(staging, names, source, target, **options)
    if source == staging.folder.path:
        os.killpg(0, signal.SIGKILL)

Staging._move = move_then_die
main(sys.argv[1:])
"""


def book(rows, seed):
    table = loans(rows=rows, seed=seed)
    return pd.DataFrame(
        {
            "id": seed * 1000 + table.index,
            "amount": 100 * table.index,
            "region": np.resize(["north", "south"], rows),
            "debt": table.x0,
            "grade": np.where(table.x1 > 0, "high", "low"),
            "y": table.y,
        }
    )


def name(day):
    return f"day=2025-02-{day:02}"


def good(day):
    # Few apply on Sundays.
    return book(3 if day % 7 == 2 else 100, day).drop(columns="y")


def deliver(day, rows):
    Path(f"days/{name(day)}").mkdir(parents=True, exist_ok=True)
    rows.to_parquet(f"days/{name(day)}/part.parquet", index=False)


def published():
    return {path: path.read_bytes() for path in Path("scored").rglob("*") if path.is_file()}


def read(folder):
    return pd.read_parquet(folder).sort_values("id", ignore_index=True)


@pytest.mark.parametrize("engine", ["local", pytest.param("spark", marks=pytest.mark.cluster)])
def test_after_the_reruns_a_bad_month_equals_one_clean_job(engine, request, tmp_path, monkeypatch, capsys):
    if engine == "spark":
        request.getfixturevalue("spark")
    monkeypatch.chdir(tmp_path)
    training = book(3000, 0)
    ws.fit_scorecard(training, ws.fit(training, "y", include=["debt", "grade"])).save("card.json")

    def command(line, code):
        with pytest.raises(SystemExit) as ended:
            main([*shlex.split(line), "--engine", engine])
        message = " ".join(capsys.readouterr().err.split())
        assert (ended.value.code, "Traceback" in message) == (code, False), f"{line}: {message}"
        return message

    def score(day, code=0):
        return command(f"{SCORE} --output scored --partition {name(day)}", code)

    def monitor(day, code=0):
        line = f"monitor --model card.json --input days --partition {name(day)} --max-psi 0.25 --no-report"
        return command(f"{line} --output watched/{day}", code)

    def bad_night(day, *phrases):
        before = published()
        message = score(day, code=2)
        assert all(phrase in message for phrase in phrases), message
        assert published() == before
        assert json.loads(Path("_scored.run.json").read_text())["status"] == "failed"

    for day in DAYS:
        rows = good(day)
        if day in BACKFILLED:
            bad_night(day, f"has no partition {name(day)}", "run again")
            assert "has no partition" in monitor(day, code=2)
            continue
        if day == LATE:
            deliver(day, rows[:0])
            bad_night(day, "no rows", "checks.min_rows")
            assert "checks.min_rows" in monitor(day, code=2)
        if day == DEAD:
            deliver(day, rows.assign(debt=None))
            bad_night(day, "'debt': 100 of 100 rows", "checks.max_unknown_rise")
            assert "debt" in monitor(day, code=3)
        if day == RENAMED:
            deliver(day, rows.replace({"grade": {"high": "HIGH"}}))
            bad_night(day, "'grade': ", "coded differently", "checks.max_unknown_rise")
            assert "grade" in monitor(day, code=3)
        if day == TEXT:
            deliver(day, rows.assign(amount=rows.amount.astype(str)))
            bad_night(day, "holds 'amount' as bigint, but this run has it as string", "input.types")
        if day == CORRECTED:
            deliver(3, good(3).assign(region="south"))
            score(3)
        if day == KILLED:
            deliver(5, good(5)[:60])
            line = shlex.split(f"{SCORE} --output scored --partition {name(5)} --engine {engine}")
            job = [sys.executable, "-c", KILLED_WHILE_PUBLISHING, *line]
            assert subprocess.run(job, start_new_session=True, timeout=600).returncode == -signal.SIGKILL
            assert not Path("scored/_run.json").exists()
        deliver(day, rows.astype({"amount": float}) if day == DOUBLES else rows)
        score(day)
        monitor(day)

    # The run after the kill put back the rows that the killed one had moved.
    assert len(read(f"scored/{name(5)}")) == 100
    score(5)
    for day in BACKFILLED:
        deliver(day, good(day))
        score(day)
        monitor(day)

    command(f"{SCORE} --output clean", 0)
    nightly = read("scored")
    pd.testing.assert_frame_equal(nightly.astype({"amount": float}), read("clean"), check_exact=True)
    final = pd.concat(map(pd.read_parquet, Path("days").glob("*/*"))).sort_values("id")
    assert nightly.score.tolist() == ws.load("card.json").score(final).score.tolist()
    assert {path.name for path in tmp_path.iterdir()} == {"card.json", "days", "scored", "watched", "clean"}
