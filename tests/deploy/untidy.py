"""A loan export as a spreadsheet in Europe would save it, and the values that it stands for."""

import datetime as dt

import numpy as np
import pandas as pd


def untidy_export(rows=600):
    """The text of every cell, and the same table with clean values."""
    rng = np.random.default_rng(11)
    months = rng.choice([36, 60], rows)
    rate, amount = np.round(rng.uniform(5, 95, rows), 2), np.round(rng.uniform(0.5, 3, rows), 3)
    day = [dt.date(2023, 1, 1) + dt.timedelta(int(n)) for n in rng.integers(0, 365, rows)]
    since = [dt.date(1990 + int(n) // 12, 1 + int(n) % 12, 1) for n in rng.integers(0, 240, rows)]
    home, owner = rng.choice(["own", "rent", None], rows), rng.random(rows) < 0.5
    risk = (months == 60) + rate / 40 - amount / 1.2 + np.array([d.month / 5 for d in day]) + owner
    risk += np.array([(d.year - 2000) / 8 for d in since]) + np.equal(home, None) - 2.3
    clean = pd.DataFrame(
        {
            "row": range(rows),
            "term": [f"{n} months" for n in months],
            "home": home,
            "rate": np.where(rng.random(rows) < 0.1, np.nan, rate),
            "amount": amount,
            "issued": day,
            "since": since,
            "owner": owner,
            "y": (rng.random(rows) < 1 / (1 + np.exp(-risk))).astype(int),
        }
    )
    text = clean.assign(
        term=[
            pad % value
            for pad, value in zip(rng.choice([" %s", "%s  ", "%s"], rows), clean.term, strict=True)
        ],
        home=[value or rng.choice(["", "NA", " "]) for value in home],
        rate=["n/a" if np.isnan(value) else f"{value:.2f}%".replace(".", ",") for value in clean.rate],
        amount=[f"{value:.3f}".replace(".", ",") for value in amount],
        issued=[f"{value:%d/%m/%Y}" for value in day],
        since=[f"{value:%b-%Y}" for value in since],
        owner=np.where(owner, "TRUE", "False"),
    )
    return text, clean
