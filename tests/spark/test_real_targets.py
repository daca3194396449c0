"""Continuous and multiclass targets on real tables, through the examples in the docs."""

import re

import pytest

import woe_spark as ws
from tests.conftest import ROOT
from tests.spark.test_commands import command, read_json  # noqa: F401
from woe_spark.ml import WoeEncoder


@pytest.mark.cluster
def test_the_examples_in_the_docs(spark, data):
    wine = spark.read.csv(str(data / "winequality-white.csv"), sep=";", header=True, inferSchema=True)
    names = {"wine": wine, "ws": ws}
    for code in re.findall(r"```python\n(.*?)```", (ROOT / "docs/targets.md").read_text(), re.DOTALL):
        exec(code, names)
    assert names["result"].metrics["holdout"]["r2"] > 0.28
    assert names["metrics"]["labels"] == ["0", "1", "2"] and names["metrics"]["intervals"]["kappa"][0] > 0.2
    assert WoeEncoder(labelCol="grade", kind="multiclass").fit(names["train"]).model == names["model"]
