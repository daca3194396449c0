"""Jointly fitted cards beside plain WOE, LightGBM and the Explainable Boosting Machine.

scripts/benchmark joint holdout FOLDER    Gini on the public tables that docs/binning.md names
scripts/benchmark joint simulated         Gini on tables with a known truth, and cards on pure noise
scripts/benchmark joint speed [--rows N]  The time of run on Spark, on 5 million x 50
scripts/benchmark joint wide [--rows N]   run on 100,000 x 500
"""

import argparse
import time
import warnings
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

import woe_spark as ws

from .harness import peak_megabytes, race, report, session, table
from .public_tables import TABLES, folds, read
from .simulated import expected_gini, simulate

CARDS = {"woe": {}, "joint": {"method": "joint"}, "pairs": {"method": "joint", "pairs": 10}}


def fit_card(x: pd.DataFrame, y: pd.Series, **scorecard: object) -> ws.Scorecard:
    """On all these rows. `run` needs a holdout, so it gets a copy of them, which moves nothing."""
    rows = pd.concat([x.assign(target=y, part=part) for part in (0, 1)])
    return ws.run(rows, "target", split={"date": "part", "holdout_from": 1}, scorecard=scorecard).card


def card(x: pd.DataFrame, y: pd.Series, new: pd.DataFrame, **scorecard: object) -> np.ndarray:
    return fit_card(x, y, **scorecard).score(new, reasons=0).probability.to_numpy()


def lightgbm(x: pd.DataFrame, y: pd.Series, new: pd.DataFrame, leaves: int) -> np.ndarray:
    """The number of trees is chosen by five-fold cross-validation on the training rows."""
    import lightgbm as lgb

    levels = {name: pd.CategoricalDtype(x[name].dropna().unique()) for name in x.select_dtypes(object)}
    x, new = (rows.astype(levels).set_axis(range(rows.shape[1]), axis=1) for rows in (x, new))
    options = {"objective": "binary", "num_leaves": leaves, "verbose": -1, "seed": 0}
    options["learning_rate"] = 0.1 if leaves == 2 else 0.05
    tried = lgb.cv(options, lgb.Dataset(x, y), 3000, callbacks=[lgb.early_stopping(50, verbose=False)])
    return lgb.train(options, lgb.Dataset(x, y), len(next(iter(tried.values())))).predict(new)


def ebm(x: pd.DataFrame, y: pd.Series, new: pd.DataFrame, pairs: int) -> np.ndarray:
    from interpret.glassbox import ExplainableBoostingClassifier

    return ExplainableBoostingClassifier(interactions=pairs, n_jobs=2).fit(x, y).predict_proba(new)[:, 1]


ENTRANTS: dict[str, Callable[..., np.ndarray]] = {
    **{name: partial(card, **settings) for name, settings in CARDS.items()},
    "stumps": partial(lightgbm, leaves=2),
    "trees": partial(lightgbm, leaves=31),
    "ebm": partial(ebm, pairs=0),
    "ebm_pairs": partial(ebm, pairs=10),
}


def _timed(name: str, x: pd.DataFrame, y: pd.Series, new: pd.DataFrame) -> tuple[np.ndarray, float]:
    start = time.perf_counter()
    return ENTRANTS[name](x, y, new), time.perf_counter() - start


def _means(found: list[tuple[str, str, float, float]]) -> pd.DataFrame:
    """Prints the Gini and the seconds by table and entrant, and returns the Gini."""
    rows = pd.DataFrame(found, columns=["table", "entrant", "gini", "seconds"])
    gini, seconds = (rows.pivot_table(key, "table", "entrant", sort=False) for key in ("gini", "seconds"))
    gini.loc["mean"] = gini.mean()
    seconds.loc["mean"] = seconds.mean()
    print(f"Gini\n{gini.round(4).to_string()}\n\nSeconds for one fit\n{seconds.round(1).to_string()}\n")
    return gini


def holdout(folder: str, entrants: Sequence[str]) -> None:
    found = []
    for name in TABLES:
        x, y = read(folder, name)
        for held_out in folds(len(y)):
            for entrant in entrants:
                predicted, seconds = _timed(entrant, x[~held_out], y[~held_out], x[held_out])
                found.append((name, entrant, 2 * roc_auc_score(y[held_out], predicted) - 1, seconds))
    gini = 100 * _means(found)
    for entrant, target in (("joint", 69.4), ("pairs", 70.0)):
        if entrant in gini:
            report(f"mean Gini of {entrant}", gini[entrant]["mean"], "%", at_least=target)
    if {"joint", "woe"} <= set(gini):
        report("joint's least lead over woe", (gini.joint - gini.woe).min(), "%", at_least=-0.5)


def simulated(entrants: Sequence[str], seeds: int) -> None:
    """The constants were chosen on seeds below 200."""
    found = []
    for rows, pairs in ((1_000, 0), (5_000, 0), (20_000, 0), (20_000, 4)):
        name = f"{rows:,} rows, {pairs} interactions"
        for seed in range(200, 200 + seeds):
            train, test = simulate(seed, rows, pairs)
            truth = test.pop("p").to_numpy()
            found.append((name, "truth", expected_gini(truth, truth), 0.0))
            for entrant in entrants:
                predicted, seconds = _timed(entrant, train.drop(columns="y"), train.y, test)
                found.append((name, entrant, expected_gini(predicted, truth), seconds))
    _means(found)
    noise = (simulate(seed, 3_000, signal=0)[0] for seed in range(200, 200 + 4 * seeds))
    cards = (fit_card(rows.drop(columns="y"), rows.y, **CARDS["pairs"]) for rows in noise)
    terms = [int((one.contributions().points_range > 0).sum()) for one in cards]
    print(f"Features and pairs with any points on pure noise: {terms}")


def speed(rows: int, rounds: int) -> None:
    path = table(rows, 50, with_key=True)
    _ = session()
    run = partial(ws.run, path, "y", split={"keys": ["id"]})
    seconds, results = race({name: partial(run, scorecard=one) for name, one in CARDS.items()}, rounds)
    report("run with woe", seconds["woe"], "s")
    report("run with joint", seconds["joint"] / seconds["woe"], "x as long", at_most=3)
    report("run with joint and up to 10 pairs", seconds["pairs"] / seconds["woe"], "x as long")
    for name, result in results.items():
        report(f"holdout Gini of {name}", 100 * result.metrics["holdout"]["gini"], "%")


def wide(rows: int) -> None:
    frame = pd.read_parquet(table(rows, 500, with_key=True))
    start = time.perf_counter()
    result = ws.run(frame, "y", split={"keys": ["id"]}, scorecard=CARDS["joint"])
    report(f"joint on {rows:,} x 500, in memory", time.perf_counter() - start, "s")
    report("peak memory, with the table", peak_megabytes(), "MB")
    report("features on the card", len(result.card.contributions()), "")
    report("holdout Gini", 100 * result.metrics["holdout"]["gini"], "%")
    report("holdout Gini of woe", 100 * result.metrics["woe_holdout_gini"], "%")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("part", choices=["holdout", "simulated", "speed", "wide"])
    parser.add_argument("folder", nargs="?")
    parser.add_argument("--only", nargs="+", choices=list(ENTRANTS), default=list(ENTRANTS))
    parser.add_argument("--rows", type=int)
    parser.add_argument("--rounds", type=int, default=1)
    parser.add_argument("--seeds", type=int, default=5)
    asked = parser.parse_args()
    if asked.part == "holdout":
        holdout(asked.folder or parser.error("holdout needs the folder of the tables"), asked.only)
    elif asked.part == "simulated":
        simulated(asked.only, asked.seeds)
    elif asked.part == "speed":
        speed(asked.rows or 5_000_000, asked.rounds)
    else:
        wide(asked.rows or 100_000)
