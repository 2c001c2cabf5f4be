"""A survey analysed by its design. Run: python examples/survey.py

Who has high cholesterol among adults in the United States? NHANES 2009-2010 samples clusters within strata, with
unequal weights. `subset=` chooses the adults and keeps the rest in the design, which dropping their rows would not.
"""

from pathlib import Path

import logitkit as lk

nhanes = Path(__file__).parents[1] / "tests/data/survey/data/nhanes.csv"
design = {"weights": "w", "strata": "stratum", "cluster": "psu", "subset": "age >= 20"}
labels = {"chol": "high cholesterol", "age": "Age", "sex": "Sex", "race": "Race", "f": "Female", "m": "Male"}
labels |= {"r1": "Hispanic", "r2": "White", "r3": "Black", "r4": "Other", "20": "20-39", "40": "40-59", "60": "60+"}

fit = lk.logit("chol ~ C(age) + sex + race", nhanes, reference={"race": "r2"}, **design)
ratios = lk.table(fit, crude=True, labels=labels, title="Odds of high cholesterol")
risks = fit.risks("race", population=True)  # the limits allow for the sampling of age and sex too
prevalence = lk.table(risks, labels=labels, title="Prevalence, standardised to the adults' age and sex")
tests = lk.table(fit.drop1(), labels=labels, title="Design-based F tests")
print(ratios, prevalence, tests, sep="\n\n")
