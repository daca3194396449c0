"""Held-out error on default bins for continuous and multiclass targets, beside optbinning's bins.

scripts/benchmark targets_holdout FOLDER [TABLE ...]; docs/targets.md names the tables in FOLDER.
"""

import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from optbinning import ContinuousOptimalBinning, MulticlassOptimalBinning
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import mean_squared_error

import woe_spark as ws

from . import public_tables

WINE = "winequality-white"
BERLIN = "berlin_accidents_2019"
CONTINUOUS = {
    WINE: "quality",
    "german_credit": "credit_amount",
    "hmeq": "LOAN",
    "ibm_hr_attrition": "MonthlyIncome",
    "telco_churn": "tenure",
    "taiwan_default_two_headers": "LIMIT_BAL",
    "bank-full": "balance",
}
MULTICLASS = {
    WINE: "quality",
    BERLIN: "UKATEGORIE",
    "german_credit": "housing",
    "ibm_hr_attrition": "JobLevel",
    "telco_churn": "Contract",
    "bank-full": "marital",
}


def read(folder: str, name: str) -> pd.DataFrame:
    if name in public_tables.TABLES:
        return public_tables.read(folder, name)[0]
    options = {"decimal": ",", "encoding": "cp1252"} if name == BERLIN else {}
    rows = pd.read_csv(Path(folder) / f"{name}.csv", sep=";", **options)
    return rows.drop(columns="OBJECTID", errors="ignore").loc[:, lambda x: x.nunique(dropna=False) > 1]


def rmse(x: pd.DataFrame, y: pd.Series, held_out: np.ndarray) -> dict[str, float]:
    """Of a linear regression on the bins' means. optbinning is told to give missing values their own."""
    theirs = {}
    for name in x:
        binning = ContinuousOptimalBinning(dtype="categorical" if x[name].dtype == object else "numerical")
        binning.fit(x[name][~held_out], y[~held_out])
        theirs[name] = binning.transform(x[name], metric_missing="empirical")
    ours = ws.fit(x.assign(target=y)[~held_out], "target", kind="continuous")
    # optbinning allows 20 bins by default, and we allow 8.
    finer = ws.rebin(ours, binning={"max_bins": 20})
    encoded = {"woe_spark": ours.transform(x, keys=[]), "with 20 bins": finer.transform(x, keys=[])}
    errors = {}
    for name, means in (encoded | {"optbinning": pd.DataFrame(theirs)}).items():
        fitted = LinearRegression().fit(means[~held_out], y[~held_out])
        errors[name] = mean_squared_error(y[held_out], fitted.predict(means[held_out])) ** 0.5
    return errors


def log_loss(x: pd.DataFrame, y: pd.Series, held_out: np.ndarray) -> dict[str, float]:
    """Of a multinomial regression on each class's WOE, which both sets of bins get in the same way.

    optbinning takes only numeric features for several classes.
    """
    x = x.select_dtypes("number")
    y = pd.Series(pd.factorize(y, sort=True)[0])
    train = x.assign(target=y)[~held_out]
    cuts = {
        name: {"cuts": MulticlassOptimalBinning().fit(train[name], train.target).splits.tolist()}
        for name in x
    }
    errors = {}
    for name, overrides in {"woe_spark": None, "optbinning": cuts}.items():
        woe = ws.fit(train, "target", kind="multiclass", overrides=overrides).transform(x, keys=[])
        fitted = LogisticRegression(max_iter=1000).fit(woe[~held_out], y[~held_out])
        chances = fitted.predict_proba(woe[held_out])
        errors[name] = -np.log(chances[np.arange(len(chances)), y[held_out]]).mean()
    return errors


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    folder, *chosen = sys.argv[1:]
    for error, tasks in ((rmse, CONTINUOUS), (log_loss, MULTICLASS)):
        means = {}
        for name, target in ((name, target) for name, target in tasks.items() if name in (chosen or tasks)):
            rows = read(folder, name)
            found = [
                error(rows.drop(columns=target), rows[target], one) for one in public_tables.folds(len(rows))
            ]
            means[f"{name}: {target}"] = pd.DataFrame(found).mean()
        if means:
            results = pd.DataFrame(means).T.assign(ratio=lambda both: both.woe_spark / both.optbinning)
            print(results.round(4).to_string())
            print(
                f"Mean ratio of {error.__name__}: {results.ratio.mean():.4f} (target: at most 1)\n",
                flush=True,
            )
