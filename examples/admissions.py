"""IRLS on UCLA's graduate admissions data. Run: python examples/admissions.py binary.csv

The file has the columns admit, gre, gpa and rank. It comes from the UCLA Statistical Consulting Group, and is not
distributed with logitkit.
"""

import sys

import polars as pl

import logitkit as lk

if len(sys.argv) != 2:
    sys.exit(__doc__)

data = pl.read_csv(sys.argv[1])
model = lk.LogitRegression(solver="irls").fit(data.select("gre", "gpa", "rank"), data["admit"])

print(f"{'Intercept':10}{model.interception_:14.9f}")
for name, coefficient in zip(model.terms_, model.coef_[0], strict=True):
    print(f"{name:10}{coefficient:14.9f}")
