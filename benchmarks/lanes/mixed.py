"""Random effects, from a frame to standard errors. Entrants must agree on the coefficients."""

import io
import shutil
import subprocess
from functools import partial
from typing import Any

import numpy as np

from benchmarks import scores
from benchmarks.lane import Entrant, Lane, Task, Trial
from benchmarks.lanes.growth import tenfold
from benchmarks.storage import ROOT, Data, Dataset, Unavailable

Terms = dict[str, str]  # for each column of groups, what is left of its bar


def grouped(n: int, rows_per_group: int, slope_sd: float = 0.0, groups_per_region: int = 0) -> Any:
    import pandas as pd

    rng, n_groups = np.random.default_rng(0), n // rows_per_group
    X, groups = rng.normal(size=(n, 10)), {"group": rng.integers(0, n_groups, n)}
    eta = X @ rng.normal(0, 0.3, 10) - 0.5 + rng.normal(size=n_groups)[groups["group"]]
    eta += rng.normal(0, slope_sd, n_groups)[groups["group"]] * X[:, 0]
    if groups_per_region:
        groups["region"] = groups["group"] // groups_per_region
        eta += rng.normal(0, 0.7, n_groups)[groups["region"]]
    y = rng.random(n) < 1 / (1 + np.exp(-eta))
    return pd.DataFrame({"y": y.astype(int), **{f"x{j}": X[:, j] for j in range(10)}, **groups})


def published(name: str, outcome: str, columns: str) -> Any:
    """One of the data sets that tests/mixed/README.md credits."""
    import pandas as pd

    frame = pd.read_csv(ROOT / "tests" / "mixed" / "data" / f"{name}.csv").rename(columns={outcome: "y"})
    return (frame.assign(age2=frame["age"] ** 2) if "age" in frame else frame)[["y", *columns.split()]]


def lecture_ratings() -> Any:
    """lme4's InstEval, read from R: students `s` rate lecturers `d`."""
    import pandas as pd

    command = [shutil.which("Rscript") or "false", "-e", "write.csv(lme4::InstEval, row.names = FALSE)"]
    if (done := subprocess.run(command, capture_output=True)).returncode:
        raise Unavailable("InstEval needs Rscript and lme4")
    frame = pd.read_csv(io.BytesIO(done.stdout)).drop(columns="dept")
    return frame.assign(y=(frame["y"] > 3).astype(int))


def _fixed(terms: Terms, data: Data) -> list[str]:
    return [name for name in data.predictors if name not in terms]


def _formula(terms: Terms, data: Data) -> str:
    return "y ~ " + " + ".join([*_fixed(terms, data), *(f"({left} | {name})" for name, left in terms.items())])


def ours(terms: Terms, points: int | str, data: Data, task: Task) -> Trial:
    import logitkit as lk

    formula = _formula(terms, data)
    return Trial(lambda: lk.logit(formula, data.polars, quadrature=points), lambda fit: np.sort(fit.coef))


def glmm_fit(terms: Terms, points: int, data: Data, task: Task, tol: None) -> Trial:
    import glmm

    formula, frame = _formula(terms, data), data.pandas.astype(dict.fromkeys(terms, str))
    return Trial(lambda: glmm.fit(frame, formula, "binomial", nagq=points), lambda fit: np.sort(fit.beta))


def gpboost_fit(terms: Terms, data: Data, task: Task, tol: None) -> Trial:
    import gpboost
    import pandas as pd

    frame, fixed = data.pandas, _fixed(terms, data)

    def run() -> Any:
        model = gpboost.GPModel(group_data=frame[list(terms)], likelihood="bernoulli_logit")
        model.fit(y=data.y, X=pd.get_dummies(frame[fixed], drop_first=True).astype(float).assign(intercept=1.0))
        return model.get_coef(std_err=True)

    return Trial(run, lambda table: np.sort(np.asarray(table)[0]))


def _lane(name: str, title: str, dataset: Dataset, terms: Terms, points: int, target: float) -> Lane:
    """GPBoost has only Laplace's method. It approximates further for crossed factors, so peers are allowed 1%."""
    exact = Entrant("glmm", "", partial(glmm_fit, terms, points), "mixed")
    others = [Entrant("gpboost", "", partial(gpboost_fit, terms), "mixed")]
    peers = (*others, exact) if points == 1 and set(terms.values()) == {"1"} else (exact,)
    return Lane(
        name, title, dataset, partial(ours, terms, points), scores.figures, target, peers,
        reference=exact, minimised=False, accuracy=1e-3, peer_accuracy=1e-2,
    )  # fmt: skip


INTERCEPT, SLOPE, NESTED = {"group": "1"}, {"group": "1 + x0"}, {"group": "1", "region": "1"}
MANY_GROUPS, LARGE_GROUPS = Dataset(grouped, 200_000, 10), Dataset(grouped, 100_000, 50, 0.5)
CONTRACEPTION = Dataset(published, "contraception", "use", "age age2 urban livch district")
IMMUNISED = Dataset(published, "guimmun", "immun", "kid2p mom25p ord ethn momEd husEd momWork rural pcInd81 mom comm")
VERBAL = Dataset(published, "verbagg", "r2", "Anger Gender btype situ id item")

LANES = [
    _lane("mixed-7", "Random intercept, 200,000 x 10, 20,000 groups, 7 points", MANY_GROUPS, INTERCEPT, 7, 20),
    _lane("mixed-laplace", "Random intercept, 200,000 x 10, 20,000 groups, Laplace", MANY_GROUPS, INTERCEPT, 1, 5),
    _lane("mixed-slope", "Random slope, 100,000 x 10, 2,000 groups, Laplace", LARGE_GROUPS, SLOPE, 1, 3),
    _lane("mixed-slope-5", "Random slope, 100,000 x 10, 2,000 groups, 5 points", LARGE_GROUPS, SLOPE, 5, 10),
    _lane("mixed-crossed", "Crossed, InstEval (73,421 rows)", Dataset(lecture_ratings), {"s": "1", "d": "1"}, 1, 2),
    _lane("mixed-small", "Random intercept, Contraception (1,934 rows)", CONTRACEPTION, {"district": "1"}, 1, 1),
    _lane("mixed-small-nested", "Nested, guImmun (2,159 rows)", IMMUNISED, {"mom": "1", "comm": "1"}, 1, 2),
    _lane("mixed-small-crossed", "Crossed, VerbAgg (7,584 rows)", VERBAL, {"id": "1", "item": "1"}, 1, 2),
    *tenfold(
        "grow-mixed", "Random intercept, 10 rows to a group", 200_000, grouped, (10,),
        partial(ours, INTERCEPT, "auto"), scores.figures,
    ),
    *tenfold(
        "grow-nested", "Nested intercepts, 10 rows to a group, 20 groups to a region", 200_000, grouped, (10, 0.0, 20),
        partial(ours, NESTED, 1), scores.figures,
    ),
]  # fmt: skip
