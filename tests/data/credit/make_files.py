"""Draws the synthetic loans of examples/credit_model.py. Run: python tests/data/credit/make_files.py"""

from pathlib import Path

import numpy as np
import polars as pl
from scipy.special import expit

PURPOSES = {
    "car": 0.0,
    "furniture": 0.1,
    "home repair": -0.5,
    "education": -0.4,
    "debts": 0.7,
    "holiday": 0.6,
    "boat": 0.3,
}


def draw(n, rng, typical_income):
    income, is_unstated = rng.lognormal(np.log(typical_income), 0.45, n).round(-2), rng.random(n) < 0.08
    utilisation, age = rng.beta(2, 4, n).round(2), rng.integers(19, 72, n)
    months_since_late = np.where(rng.random(n) < 0.55, -1, rng.integers(0, 60, n))  # -1 is never
    purpose = rng.choice(list(PURPOSES), n, p=[0.3, 0.17, 0.16, 0.1, 0.17, 0.096, 0.004])
    log_odds = -np.log(income / 45_000) + 0.8 * is_unstated + 3 * utilisation + 0.5 * (age <= 25) - 3.6
    log_odds += np.where(months_since_late < 0, 0, 1.6 - months_since_late / 45) + [PURPOSES[x] for x in purpose]
    return pl.DataFrame(
        {
            "income": pl.Series(np.where(is_unstated, np.nan, income), nan_to_null=True).cast(int),
            "utilisation": utilisation,
            "months_since_late": months_since_late,
            "age": age,
            "purpose": purpose,
            "bad": (rng.random(n) < expit(log_odds)).astype(int),
        }
    )


rng, folder = np.random.default_rng(0), Path(__file__).parent
draw(4_000, rng, 45_000).write_csv(folder / "loans.csv")
later = draw(500, rng, 36_000).drop("bad")  # with lower incomes, and a purpose that is new
later.with_columns(later["purpose"].scatter(range(2, 500, 25), "solar panels")).write_csv(folder / "applications.csv")
