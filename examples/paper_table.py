"""From a Stata file to a paper's tables and figure. Run: python examples/paper_table.py [FOLDER]

Does smoking in pregnancy raise the risk of a low birth weight? The data are 189 births at Baystate Medical Center
(Hosmer and Lemeshow, 1989). This writes tables.docx and subgroups.png.
"""

import sys
from pathlib import Path

import logitkit as lk

folder = Path(sys.argv[1] if len(sys.argv) > 1 else ".")
labels = {"low": "low birth weight", "smoke": "Smoking", "race": "Race", "age": "Age (years)", "lwt": "Weight (lb)"}
labels |= {"ht": "Hypertension", "ui": "Uterine irritability"}

fit = lk.logit("low ~ smoke + race + age + lwt + ht + ui", Path(__file__).parent / "data/birthwt.dta")
ratios = lk.table(fit, crude=True, labels=labels, per={"age": 5, "lwt": 10}, title="Table 2. Odds of low birth weight")
risks = lk.table(fit.risks("smoke"), labels=labels, title="Table 3. Standardised risk of low birth weight")
ratios.save(folder / "tables.docx", risks)  # or .tex, .html, .md
print(ratios, risks, sep="\n\n")

subgroups = fit.subgroups("smoke", by=["race", "ui"])
lk.plots.plot_subgroups(subgroups, labels=labels).figure.savefig(folder / "subgroups.png", dpi=200)
