"""From a raw file with missing values to a scorecard, reasons and SQL. Run: python examples/credit_model.py

The loans are synthetic. The later applications have lower incomes, and a purpose that the model never saw.
docs/scorecards.md does the same with the command.
"""

from pathlib import Path

import polars as pl

import logitkit as lk

folder = Path(__file__).parents[1] / "tests/data/credit"
formula = (
    "bad ~ bin(income, monotone='down') + bin(utilisation) + bin(months_since_late, special=[-1])"
    " + bin(purpose) + cut(age, [25, 40])"
)
fit = lk.logit(formula, folder / "loans.csv")
card = fit.scorecard(points=600, odds=50, pdo=20)
print(card)
print(f"Cross-validated Gini: {fit.validate(folds=10).corrected.gini:.3f}")

applications = pl.read_csv(folder / "applications.csv")
contributions = fit.explain(applications).drop("baseline")
reasons = [max(row, key=row.get) for row in contributions.iter_rows(named=True)]
scored = applications.with_columns(risk=fit.predict(applications), score=card.score(applications))
print(scored.with_columns(main_reason=pl.Series(reasons)).head())
print(fit.stability(applications))
print(f"SELECT {card.to_sql('sqlite')} AS score FROM applications")
