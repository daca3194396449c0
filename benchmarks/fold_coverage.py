"""How often the interval of cross-validation holds the final card's Gini on new rows, by simulation."""

import argparse

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

import woe_spark as ws

# Selection is loosened so that even noise gets a card, which is the hardest case for the interval.
LOOSE = {"binning": {"method": "quantile", "max_bins": 4}, "selection": {"min_iv": 0, "max_p_value": 1}}
CASES = {"noise": (0, LOOSE), "weak": (0.3, LOOSE), "strong": (1, {})}


def table(rng: np.random.Generator, rows: int, signal: float) -> pd.DataFrame:
    features = rng.normal(size=(rows, 4)).round(1)
    log_odds = signal * (features[:, 0] + 0.5 * features[:, 1]) - 1.5
    events = log_odds + rng.logistic(size=rows) > 0
    return pd.DataFrame(features).add_prefix("x").assign(id=range(rows), y=events)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=600)
    parser.add_argument("--tables", type=int, default=100)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    options = parser.parse_args()
    split = {"keys": "id", "folds": 5, "holdout_share": 0}
    for name in options.cases:
        signal, settings = CASES[name]
        rng = np.random.default_rng(0)
        new = table(rng, 50_000, signal)
        found = []
        for _ in range(options.tables):
            result = ws.run(table(rng, options.rows, signal), "y", split=split, **settings)
            truth = 2 * roc_auc_score(new.y, result.card.score(new, reasons=0).probability) - 1
            folds = result.metrics["cross_validation"]
            low, high = folds["intervals"]["gini"]
            found.append((low <= truth <= high, folds["gini"], folds["gini"] - truth, folds["gini_se"]))
        covered, ginis, errors, stated = np.array(found).T
        print(
            f"{name}: {covered.sum():.0f} of {len(covered)} covered, mean Gini {ginis.mean():.3f}, "
            f"bias {errors.mean():+.3f}, true error {errors.std():.3f}, stated {stated.mean():.3f}",
            flush=True,
        )


if __name__ == "__main__":
    main()
