"""A credit model with sign constraints, chosen by cross-validation and run as SQL. Run: python examples/credit_model.py

The loans are synthetic: they are drawn below from a fixed seed.
"""

import sqlite3
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl
from scipy.special import expit

import logitkit as lk

rng, n = np.random.default_rng(0), 5_000
loans = pl.DataFrame(
    {
        "income": rng.lognormal(10.8, 0.4, n).round(),
        "utilisation": rng.beta(2, 4, n),
        "late_payments": rng.poisson(0.5, n),
        "enquiries": rng.poisson(2, n),
        "housing": rng.choice(["own", "mortgage", "rent"], n),
    }
)
# In these data, enquiries lower the risk, which is a sign that a lender's policy would not accept.
risk = -2e-5 * loans["income"] + 2.5 * loans["utilisation"] + 0.6 * loans["late_payments"] - 0.2 * loans["enquiries"]
defaulted = rng.random(n) < expit((risk - 2 + 0.6 * (loans["housing"] == "rent")).to_numpy())

model = lk.LogitRegressionCV(
    alphas=30,
    l1_ratio=1.0,
    standardize=True,
    lower_bounds={"utilisation": 0, "late_payments": 0, "enquiries": 0},
    upper_bounds={"income": 0},
).fit(loans[:4_000], defaulted[:4_000])
print(f"alpha {model.alpha_:.3g}, cross-validated log-loss {-model.mean_scores_.max():.4f}")
for term, coef in zip(model.terms_, model.coef_[0], strict=True):
    print(f"{term:20} {coef:10.3g}")

held_out = model.evaluate(loans[4_000:], defaulted[4_000:], threshold=0.2)
print(f"Held out: Gini {held_out.gini:.3f}, KS {held_out.ks:.3f}, calibration slope {held_out.calibration_slope:.2f}")

with TemporaryDirectory() as folder:
    model.save(Path(folder, "model.json"))
    sql = lk.load(Path(folder, "model.json")).to_sql("sqlite")

applicants = loans.tail(3)
with closing(sqlite3.connect(":memory:")) as database:
    database.execute("CREATE TABLE applicants (income, utilisation, late_payments, enquiries, housing)")
    database.executemany("INSERT INTO applicants VALUES (?, ?, ?, ?, ?)", applicants.rows())
    scores = [score for (score,) in database.execute(f"SELECT {sql} FROM applicants")]
print("Probabilities of default, from SQLite:", np.round(scores, 4))
