"""Writes the demo's seeded tables: card holders' monthly statements, and their applications for a loan.

Usage: python scripts/card_accounts.py FOLDER [ACCOUNTS]

Statements run from 2022 to 2025, and applications from 2023 to January 2026. Nobody's risk is written down.
It shows in arrears, in how much of the limit is used and in how much is paid, and a loan that is large for
the income adds to it.
"""

import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

MONTHS = np.arange("2022-01", "2026-01", dtype="datetime64[M]")
HOUSING = {"owner": -0.3, "mortgage": -0.15, "rent": 0.25, "with family": 0.15}


def logistic(log_odds: np.ndarray) -> np.ndarray:
    return 1 / (1 + np.exp(-log_odds))


def card_accounts(accounts: int) -> dict[str, pa.Table]:
    rng = np.random.default_rng(2025)
    ids = np.array([f"A{number:07d}" for number in range(accounts)])
    age = np.clip(18 + rng.gamma(2.4, 8.5, accounts), 18, 85).astype(int)
    housing = rng.choice(len(HOUSING), accounts, p=[0.15, 0.35, 0.4, 0.1])
    income = np.round(np.exp(rng.normal(10.4, 0.5, accounts)), -2)
    amount = np.round(income * rng.beta(2, 6, accounts) + 500, -2)
    applied = np.datetime64("2023-01-01") + rng.integers(0, 1_127, accounts)
    limit = np.round(income / 8, -2)
    risk = rng.normal(0, 0.7, accounts) - 0.02 * (age - 38) + np.array(list(HOUSING.values()))[housing]

    months_late = np.zeros(accounts, int)
    statements = []
    for month in MONTHS:
        day = month.astype("datetime64[D]") + 24
        strain = risk + np.where(day >= applied, 2.5 * (amount / income - 0.27), 0)
        misses = rng.random(accounts) < logistic(strain + np.where(months_late > 0, -0.5, -4.2))
        months_late = np.where(misses, months_late + 1, 0)
        balance = np.round(limit * logistic(0.8 * risk + rng.normal(-0.5, 1.5, accounts)), 2)
        paid = np.where(misses, 0, logistic(rng.normal(-0.5, 2, accounts) - 0.6 * risk))
        columns = {
            "account": ids,
            "day": np.full(accounts, day),
            "credit_limit": limit,
            "balance": balance,
            "payment": np.round(balance * paid, 2),
            "dpd": 30 * months_late,
        }
        statements.append(pa.table(columns))

    applications = {
        "account": ids,
        "applied": applied,
        "age": age,
        "housing": np.array(list(HOUSING))[housing],
        "income": income,
        "amount": amount,
    }
    return {"applications": pa.table(applications), "statements": pa.concat_tables(statements)}


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    folder.mkdir(parents=True, exist_ok=True)
    for name, table in card_accounts(int(sys.argv[2]) if len(sys.argv) > 2 else 60_000).items():
        pq.write_table(table, folder / f"{name}.parquet", row_group_size=250_000)
