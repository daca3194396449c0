"""What a Python caller catches holds no secret, in the exception or in its causes."""

import traceback

import pandas as pd
import pytest

import woe_spark as ws

SECRET = "hunter2-Zq9"
ROWS = pd.DataFrame({"x": [1, 2, 3, 4] * 50, "bad": [0, 0, 1, 0, 0, 1, 1, 1] * 25})
URLS = [f"nowhere://ann:{SECRET}@host/folder/file", f"nowhere://host/file?sig={SECRET}"]
CALLS = {
    "load": ws.load,
    "rebin": ws.rebin,
    "sum_evaluations": ws.sum_evaluations,
    "save": lambda url: ws.fit(ROWS, "bad").save(url),
    "save_counts": lambda url: ws.fit(ROWS, "bad").save_counts(url),
    "bins": lambda url: ws.run(ROWS, "bad", bins=url),
    "a column's name": lambda url: ws.fit(ROWS, url),
}


def all_that_is_kept(error):
    chain = []
    while error is not None:
        chain += traceback.format_exception_only(error)
        error = error.__cause__ or error.__context__
    return "".join(chain)


@pytest.mark.parametrize("url", URLS)
@pytest.mark.parametrize("call", CALLS)
def test_a_secret_in_a_url_is_in_no_exception(call, url):
    with pytest.raises(ws.WoeSparkError, match="nowhere") as raised:
        CALLS[call](url)
    assert SECRET not in all_that_is_kept(raised.value)


@pytest.mark.parametrize(("failure", "kind"), [(PermissionError, PermissionError), (KeyError, RuntimeError)])
def test_an_option_is_hidden_where_another_package_repeats_it(monkeypatch, failure, kind):
    def read(settings, uses, spark):
        raise failure(f"{settings.options['sfKey']} was refused")

    monkeypatch.setattr("woe_spark.api.job.read_table", read)
    with pytest.raises(kind, match=r"\(hidden\) was refused") as raised:
        ws.fit("loans", "bad", input={"options": {"sfKey": SECRET}})
    assert SECRET not in all_that_is_kept(raised.value)


def test_an_exception_without_a_secret_keeps_its_kind_and_its_cause(monkeypatch):
    def read(settings, uses, spark):
        raise ZeroDivisionError("no secret") from KeyError("cause")

    monkeypatch.setattr("woe_spark.api.job.read_table", read)
    with pytest.raises(ZeroDivisionError) as raised:
        ws.fit("loans", "bad", input={"options": {"sfKey": SECRET}})
    assert isinstance(raised.value.__cause__, KeyError)
