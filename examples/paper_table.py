"""A table of adjusted odds ratios for a paper. Run: python examples/paper_table.py

Who survived the Titanic? Age is missing for a fifth of the passengers, and its effect is a curve. Every child in the
second class survived, so that cell has no maximum-likelihood estimate: the fit says so, and uses Firth's method.
"""

from pathlib import Path

import polars as pl

import logitkit as lk

passengers = pl.read_csv(Path(__file__).parents[1] / "tests/data/reference/data/titanic.csv")
adult = pl.col("sex").replace({"female": "woman", "male": "man"})
passengers = passengers.with_columns(group=pl.when(pl.col("age") < 14).then(pl.lit("child")).otherwise(adult))

fit = lk.logit("survived ~ ns(age, 3) + group * pclass", passengers, reference={"group": "man", "pclass": "3rd"})
table = fit.odds_ratios(between={"age": (20, 35, 50)})  # 35 and 50, each against 20

print(lk.to_markdown(table))  # lk.to_html(table) pastes into Word
print("", *fit.notes, sep="\n")
print("", lk.to_markdown(fit.drop1()), sep="\n")
