"""Writes the tutorial's seeded loan book: two years of loans, the last quarter of which drifts.

Usage: python scripts/loan_book.py FILE.parquet [ROWS]

Risk peaks in the early twenties and again in the early thirties. An undeclared income is itself a risk, -1
months since arrears means never, and `branch` is noise. From October 2025, card utilisation rises.
"""

import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

PURPOSES = {"car": -0.3, "van": -0.25, "home improvement": -0.1, "wedding": 0.1, "holiday": 0.35, "debt": 0.5}
HOUSING = {"owner": -0.35, "mortgage": -0.2, "rent": 0.25, "with family": 0.15}


def loan_book(rows: int) -> pa.Table:
    rng = np.random.default_rng(2024)
    issued = np.datetime64("2024-01-01") + np.sort(rng.integers(0, 731, rows))
    age = np.clip(18 + rng.gamma(2.4, 8.5, rows), 18, 85).astype(int)
    income = np.round(np.exp(rng.normal(10.4, 0.5, rows)), -2)
    undeclared = rng.random(rows) < 0.07
    amount = np.round(income * rng.beta(2, 6, rows) + 500, -2)
    utilisation = rng.beta(np.where(issued >= np.datetime64("2025-10-01"), 3.2, 1.6), 2.6)
    never_late = rng.random(rows) < 0.72
    months_since_arrears = np.where(never_late, -1, rng.integers(1, 73, rows))
    enquiries = rng.poisson(0.6 + 1.2 * utilisation.clip(max=0.3))
    years_employed = np.round(rng.beta(1.2, 3, rows) * (age - 17), 1)
    purpose = rng.choice(len(PURPOSES), rows, p=[0.3, 0.04, 0.22, 0.05, 0.09, 0.3])
    housing = rng.choice(len(HOUSING), rows, p=[0.15, 0.35, 0.4, 0.1])
    log_odds = (
        -4.9
        + 1.1 * np.exp(-(((age - 22) / 2.2) ** 2))
        + 0.9 * np.exp(-(((age - 32) / 2.2) ** 2))
        + np.where(undeclared, 0.7, -0.8 * np.log(income / 33_000))
        + 1.5 * amount / income
        + 2.2 * utilisation
        + np.where(never_late, -0.2, 1.5 * np.exp(-months_since_arrears / 30))
        + 0.25 * enquiries
        - 0.04 * years_employed
        + np.array(list(PURPOSES.values()))[purpose]
        + np.array(list(HOUSING.values()))[housing]
    )
    return pa.table(
        {
            "loan_id": [f"L{number:07d}" for number in range(rows)],
            "issued": issued,
            "age": age,
            "income": pa.array(income, mask=undeclared),
            "amount": amount,
            "card_utilisation": utilisation.round(3),
            "months_since_arrears": months_since_arrears,
            "enquiries": enquiries,
            "years_employed": years_employed,
            "purpose": np.array(list(PURPOSES))[purpose],
            "housing": np.array(list(HOUSING))[housing],
            "branch": [f"B{number:02d}" for number in rng.integers(1, 41, rows)],
            "currency": ["EUR"] * rows,
            "status": np.where(rng.random(rows) < 1 / (1 + np.exp(-log_odds)), "Charged Off", "Fully Paid"),
        }
    )


if __name__ == "__main__":
    path = Path(sys.argv[1])
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(loan_book(int(sys.argv[2]) if len(sys.argv) > 2 else 200_000), path)
