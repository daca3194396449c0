"""Holdout Gini of a logistic regression on the WOE of default bins, beside optbinning's.

scripts/benchmark holdout FOLDER, where FOLDER holds the public tables that docs/binning.md names.
"""

import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from optbinning import BinningProcess
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

import woe_spark as ws

from .harness import SCRATCH, session

# File, target, event, id columns and reading options.
TABLES = (
    ("german_credit", "creditability", "bad", [], {}),
    ("ibm_hr_attrition", "Attrition", "Yes", ["EmployeeNumber"], {}),
    ("hmeq", "BAD", 1, [], {}),
    ("telco_churn", "Churn", "Yes", ["customerID"], {"na_values": " "}),
    ("taiwan_default_two_headers", "default payment next month", 1, ["ID"], {"skiprows": 1}),
    ("bank-full", "y", "yes", [], {"sep": ";"}),
)
GUARDS = (0, 0.5, 2)


def gini(woe: pd.DataFrame, y: pd.Series, held_out: np.ndarray) -> float:
    fitted = LogisticRegression(C=1e4, max_iter=1000).fit(woe[~held_out], y[~held_out])
    return 2 * roc_auc_score(y[held_out], fitted.decision_function(woe[held_out])) - 1


def one_fold(x: pd.DataFrame, y: pd.Series, held_out: np.ndarray) -> dict[str, float]:
    path = SCRATCH / "fold.parquet"
    x.assign(target=y)[~held_out].to_parquet(path, index=False)
    ours = ws.fit(path, target="target")
    theirs = BinningProcess(list(x), categorical_variables=list(x.select_dtypes(object)))
    theirs.fit(x[~held_out], y[~held_out])
    encoded = {
        "optbinning": theirs.transform(x),
        "with missing": theirs.transform(x, metric_missing="empirical"),
        "woe_spark": ours.transform(x, keys=[]),
        **{f"guard {g}": ws.rebin(ours, binning={"noise_guard": g}).transform(x, keys=[]) for g in GUARDS},
    }
    return {name: gini(woe, y, held_out) for name, woe in encoded.items()}


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    SCRATCH.mkdir(parents=True, exist_ok=True)
    session()
    means = {}
    for name, target, event, ids, options in TABLES:
        rows = pd.read_csv(Path(sys.argv[1]) / f"{name}.csv", **options)
        x = rows.drop(columns=[target, *ids]).loc[:, lambda x: x.nunique(dropna=False) > 1]
        folds = range(5 if len(rows) <= 20_000 else 2)
        found = [one_fold(x, (rows[target] == event) * 1, np.arange(len(rows)) % 5 == k) for k in folds]
        means[name] = pd.DataFrame(found).mean()
    results = pd.DataFrame(means).T
    results.loc["mean"] = results.mean()
    print(results.round(4).to_string())
    lead = results.woe_spark - results[["optbinning", "with missing"]].max(axis=1)
    print(f"Mean lead {lead['mean']:+.4f} (target +0.003); worst {lead.min():+.4f} (target -0.015)")
