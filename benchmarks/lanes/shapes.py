"""The estimator on data of other sizes, types and strengths."""

import json
from dataclasses import replace
from functools import partial
from typing import Any

from benchmarks import scores, synthetic
from benchmarks.entrants import ours
from benchmarks.entrants.estimators import LIBLINEAR, MAX_ITER, glum, intelex, sklearn
from benchmarks.entrants.processes import ARRAY_SCRIPT, process
from benchmarks.entrants.tables import glum_columns, glum_model
from benchmarks.lane import Entrant, Lane, Task, Trial, decades
from benchmarks.lanes.penalties import SEARCHES
from benchmarks.storage import Data, Dataset

NEWTON, NEWTON_CG, LBFGS = sklearn("newton-cholesky"), sklearn("newton-cg"), sklearn("lbfgs")
INTELEX = intelex("lbfgs")
TALL = (INTELEX, LBFGS, NEWTON)
RIDGE = Task(alpha=1.0)
TEXT = Dataset(synthetic.text_table, 300_000, 5, (6, 20, 50))


def fit(name: str, title: str, dataset: Dataset, peers: tuple = TALL, **options: Any) -> Lane:
    return replace(Lane(name, title, dataset, ours.fit, scores.objective, 2, peers, reference=NEWTON), **options)


def in_double_precision(data: Data, task: Task, tol: float) -> Trial:
    """In single precision, no peer converges at its tightest tolerance."""
    from sklearn.linear_model import LogisticRegression

    model = LogisticRegression(alpha=0.0, solver="newton-cholesky", tol=tol)
    return Trial(lambda: model.fit(data.X.astype(float), data.y), lambda fitted: (fitted.coef_, fitted.intercept_))


def our_remedy(data: Data, task: Task) -> Trial:
    from logitkit import LogitRegression

    X, y = data.X, data.y
    return Trial(lambda: LogitRegression().fit(X, y), lambda model: (model.alpha_, model.coef_, model.intercept_))


def our_frame(library: str, data: Data, task: Task) -> Trial:
    from logitkit import LogitRegression

    X = getattr(data, library)[data.predictors]
    return Trial(lambda: LogitRegression().fit(X, data.y), lambda model: model.predict_proba(X)[:, 1])


def glum_frame(data: Data, task: Task, tol: float) -> Trial:
    columns = glum_columns(data)
    return Trial(lambda: glum_model(tol).fit(columns(), data.y), lambda model: model.predict(columns()))


def sklearn_frame(data: Data, task: Task, tol: float) -> Trial:
    from sklearn.compose import make_column_transformer
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OneHotEncoder

    columns = make_column_transformer((OneHotEncoder(drop="first"), data.categories), remainder="passthrough")
    model = make_pipeline(columns, LogisticRegression(alpha=0.0, solver="newton-cholesky", tol=tol, max_iter=MAX_ITER))
    X = data.pandas[data.predictors]
    return Trial(lambda: model.fit(X, data.y), lambda fitted: fitted.predict_proba(X)[:, 1])


def script(library: str, data: Data, task: Task, tol: float | None = None) -> Trial:
    return process(*ARRAY_SCRIPT, library, data.folder, str(tol), read=json.loads)


FRAME_PEERS = (
    Entrant("glum", "", glum_frame, "main", decades(-2, -9)),
    Entrant("scikit-learn", "pipeline", sklearn_frame, "main", decades(-2, -9)),
)

LANES = [
    fit("fifty", "50 x 3", Dataset(synthetic.gaussian, 50, 3), (LIBLINEAR, INTELEX, LBFGS)),
    fit(
        "thin",
        "5,000,000 x 3",
        Dataset(synthetic.gaussian, 5_000_000, 3),
        (INTELEX, LBFGS),
        reference=INTELEX,
        target=10,
    ),
    fit(
        "square",
        "2,000 x 2,000, ridge",
        Dataset(synthetic.gaussian, 2_000, 2_000),
        (INTELEX, LBFGS, NEWTON_CG, LIBLINEAR),
        task=RIDGE,
        reference=NEWTON_CG,
    ),
    fit(
        "classes-100",
        "100 classes, 20,000 x 30, ridge",
        Dataset(synthetic.classes, 20_000, 30, 100),
        (INTELEX, LBFGS, NEWTON_CG),
        task=RIDGE,
        reference=NEWTON_CG,
        target=4.5,
    ),
    fit(
        "float32",
        "float32, 300,000 x 50",
        Dataset(synthetic.single_precision, 300_000, 50),
        reference=Entrant("scikit-learn", "in float64", in_double_precision, "main", (1e-11,)),
        target=3,
    ),
    fit(
        "fortran",
        "Fortran order, 300,000 x 50",
        Dataset(synthetic.gaussian, 300_000, 50),
        ours=partial(ours.fit, layout="columns"),
        target=2.2,
    ),
    fit(
        "weights",
        "Weights, 300,000 x 50",
        Dataset(synthetic.weighted, 300_000, 50),
        (LBFGS, NEWTON, glum("irls-ls")),
        target=5.7,
    ),
    fit("strong", "A strong signal (AUC 0.997), 300,000 x 30", Dataset(synthetic.skewed, 300_000, 30, 20), target=6.6),
    fit("rare", "One event in 1,000, 300,000 x 30", Dataset(synthetic.skewed, 300_000, 30, 1.5, -8), target=4),
    Lane(
        "separated",
        "Separated, 100,000 x 30; the peers cross-validate a ridge",
        Dataset(synthetic.skewed, 100_000, 30, 1e12),
        our_remedy,
        scores.refit,
        2,
        tuple(replace(search, tolerances=decades(-2, -10)) for search in reversed(SEARCHES)),
    ),
    *(
        Lane(
            f"text-{library}",
            f"{library} with 3 text columns, 300,000 rows",
            TEXT,
            partial(our_frame, library),
            scores.log_loss,
            target,
            FRAME_PEERS,
        )
        for library, target in (("pandas", 12), ("polars", 8))
    ),
    fit(
        "cold",
        "A new process that fits 20,000 x 20",
        Dataset(synthetic.gaussian, 20_000, 20),
        (Entrant("scikit-learn", "lbfgs", partial(script, "sklearn"), "main", (1e-4,)),),
        ours=partial(script, "logitkit"),
        target=0.9,
    ),
]
