"""Many classes, sparse text, the lasso, paths and cross-validation."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from benchmarks import real, scores, synthetic
from benchmarks.entrants import ours
from benchmarks.entrants.estimators import CORES, GLMNET, LIBLINEAR, MULTICORE, SKGLM, adelie, glum, intelex, sklearn
from benchmarks.lane import Entrant, Lane, Task, Trial, decades
from benchmarks.storage import Data, Dataset

RIDGE = Task(alpha=1.0)
NEWTON, NEWTON_CG, LBFGS = sklearn("newton-cholesky"), sklearn("newton-cg"), sklearn("lbfgs")
MULTICLASS = (intelex("lbfgs"), LBFGS, NEWTON_CG, adelie(1e-3), GLMNET)
SPARSE_RIDGE = (MULTICORE, LIBLINEAR, NEWTON_CG, LBFGS, adelie(1e-3), GLMNET)
ADELIE = (adelie(1e-6, run_ups=(0, 4)), adelie(1e-3, run_ups=(0, 4)))
SPARSE_LASSO = (GLMNET, *ADELIE, MULTICORE, LIBLINEAR, sklearn("newton-cd"), SKGLM)
TALL_LASSO = (*ADELIE, GLMNET, sklearn("newton-cd-gram"), glum("irls-cd"), MULTICORE, SKGLM)
PATH = (adelie(1e-6), adelie(1e-3), GLMNET)
TEXT, SMS = Dataset(synthetic.text, 200_000, 100_000), Dataset(real.sms_spam)
SEARCHED_ALPHAS = np.geomspace(1e4, 1e-4, 10)


def fit(name: str, title: str, dataset: Dataset, target: float, peers: tuple, task: Task, **options: Any) -> Lane:
    return Lane(name, title, dataset, ours.fit, scores.objective, target, peers, task, **options)


def sparse_fit(name: str, title: str, dataset: Dataset, target: float, task: Task) -> Lane:
    peers, reference = (SPARSE_LASSO, LIBLINEAR) if task.l1_ratio else (SPARSE_RIDGE, NEWTON_CG)
    return fit(name, title, dataset, target, peers, task, reference=reference, memory_limit=(3, "X"))


def path(name: str, title: str, dataset: Dataset, target: float, peers: tuple, depth: float) -> Lane:
    lane = fit(name, title, dataset, target, peers, Task(l1_ratio=1.0, depth=depth), reference=GLMNET)
    return replace(lane, ours=ours.path, accuracy=1e-6, peer_accuracy=1e-4)


def _choice(model: Any) -> tuple:
    return model.alpha_, model.coef_, model.intercept_


def our_search(data: Data, task: Task) -> Trial:
    from logitkit import LogitRegressionCV

    return Trial(lambda: LogitRegressionCV(alphas=SEARCHED_ALPHAS, l1_ratio=0.0, cv=5).fit(data.X, data.y), _choice)


def sklearn_search(solver: str, data: Data, task: Task, tol: float, jobs: int) -> Trial:
    from sklearn.linear_model import LogisticRegressionCV

    search = partial(LogisticRegressionCV, alphas=SEARCHED_ALPHAS, cv=5, scoring="neg_log_loss", max_iter=10_000)
    X, y = data.X, data.y
    return Trial(lambda: search(solver=solver, tol=tol, n_jobs=jobs).fit(X, y), _choice)


SEARCHES = tuple(
    Entrant(
        "scikit-learn", solver, partial(sklearn_search, solver), "main", decades(-2, -6), ({"jobs": 1}, {"jobs": CORES})
    )
    for solver in ("lbfgs", "newton-cholesky")
)

LANES = [
    fit(
        "classes",
        "10 classes, 60,000 x 100",
        Dataset(synthetic.classes, 60_000, 100, 10),
        5,
        MULTICLASS,
        RIDGE,
        reference=NEWTON_CG,
    ),
    fit(
        "carriers",
        "Flight carriers, 7 unequal classes, 127,902 x 8",
        Dataset(real.carriers),
        15,
        (NEWTON, *MULTICLASS),
        RIDGE,
    ),
    fit("letter", "Letter, 26 classes, 20,000 x 16", Dataset(real.matrix, "letter"), 45, (NEWTON, *MULTICLASS), RIDGE),
    fit(
        "tissue",
        "Tissue, 7 classes, 189 x 500",
        Dataset(real.matrix, "tissue"),
        3.8,
        (NEWTON_CG, *(p for p in MULTICLASS if p is not NEWTON_CG)),
        RIDGE,
    ),
    sparse_fit("text-ridge", "Sparse text, 200,000 x 100,000, ridge", TEXT, 3, RIDGE),
    sparse_fit("text-lasso", "Sparse text, 200,000 x 100,000, lasso", TEXT, 2, Task(alpha=5.0, l1_ratio=1.0)),
    sparse_fit("sms-ridge", "SMS spam, 5,574 x 8,713, ridge", SMS, 2, RIDGE),
    sparse_fit("sms-lasso", "SMS spam, 5,574 x 8,713, lasso", SMS, 2, Task(alpha=1.0, l1_ratio=1.0)),
    fit(
        "lasso",
        "Lasso, 200,000 x 200",
        Dataset(synthetic.gaussian, 200_000, 200, 0.5, active=40),
        6,
        TALL_LASSO,
        Task(alpha=200.0, l1_ratio=1.0),
        reference=GLMNET,
    ),
    path(
        "path-tall",
        "100-step lasso path, 50,000 x 100",
        Dataset(synthetic.gaussian, 50_000, 100, 0.5, active=20),
        4,
        (*PATH, sklearn("newton-cd-gram"), glum("irls-cd")),
        depth=1e-3,
    ),
    path(
        "path-wide",
        "100-step lasso path, 600 x 15,000",
        Dataset(synthetic.gaussian, 600, 15_000, 0.5, active=20),
        2,
        (*PATH, sklearn("newton-cd"), SKGLM),
        depth=1e-2,
    ),
    Lane(
        "search",
        "5-fold search over 10 alphas, 100,000 x 50",
        Dataset(synthetic.gaussian, 100_000, 50, 0.5),
        our_search,
        scores.refit,
        8,
        SEARCHES,
    ),
]
