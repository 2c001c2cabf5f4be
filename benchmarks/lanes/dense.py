"""Dense binary fits, stochastic gradient descent and prediction."""

from dataclasses import replace
from typing import Any

import numpy as np

from benchmarks import real, scores, synthetic
from benchmarks.entrants import ours
from benchmarks.entrants.estimators import COLUMNS, LIBLINEAR, MULTICORE, ROWS, glum, intelex, sklearn
from benchmarks.lane import Entrant, Lane, Task, Trial
from benchmarks.storage import Data, Dataset

NEWTON = sklearn("newton-cholesky")
FIRST_ORDER = (intelex("lbfgs"), intelex("newton-cg"), sklearn("lbfgs"), sklearn("newton-cg"))
SECOND_ORDER = (NEWTON, glum("irls-ls"))
SCALED = (*FIRST_ORDER, *SECOND_ORDER, LIBLINEAR, MULTICORE)
RAW = (*SECOND_ORDER, *FIRST_ORDER, LIBLINEAR, MULTICORE)
MILLION = Dataset(synthetic.gaussian, 1_000_000, 50)


def both(name: str, title: str, dataset: Dataset, target: float, peers: tuple, **options: Any) -> list[Lane]:
    """Return a lane with alpha=1 and its unpenalised twin."""
    lane = Lane(name, title, dataset, ours.fit, scores.objective, target, peers, reference=NEWTON, **options)
    return [
        replace(lane, name=f"{name}-ridge", title=f"{title}, ridge", task=Task(alpha=1.0)),
        replace(lane, name=f"{name}-mle", title=f"{title}, unpenalised"),
    ]


def sklearn_sgd(data: Data, task: Task, tol: None) -> Trial:
    from sklearn.linear_model import SGDClassifier

    rate = {"learning_rate": "constant", "eta0": 1e-3}  # its cheapest schedule
    model = SGDClassifier("log_loss", penalty=None, max_iter=5, tol=None, random_state=0, **rate)
    return Trial(lambda: model.fit(data.X, data.y), lambda fit: (fit.coef_, fit.intercept_))


def probabilities(model: Any, data: Data, layout: str) -> Trial:
    X, predict = data.matrix(layout), model.fit(data.X, data.y).predict_proba
    return Trial(lambda: predict(X), lambda both_classes: both_classes[:, 1])


def sklearn_predict(data: Data, task: Task, tol: None, layout: str) -> Trial:
    from sklearn.linear_model import LogisticRegression

    return probabilities(LogisticRegression(alpha=0.0, tol=1e-8), data, layout)


def intelex_predict(data: Data, task: Task, tol: None, layout: str) -> Trial:
    from sklearnex.linear_model import LogisticRegression

    return probabilities(LogisticRegression(C=np.inf, tol=1e-4), data, layout)


def our_predict(data: Data, task: Task) -> Trial:
    import logitkit as lk

    return probabilities(lk.LogitRegression(), data, "rows")


LANES = [
    *both("tiny", "400 x 5", Dataset(synthetic.gaussian, 400, 5), 2, SCALED),
    *both("small", "20,000 x 20", Dataset(synthetic.gaussian, 20_000, 20), 3, SCALED),
    *both("tall", "1,000,000 x 50", MILLION, 8, SCALED, memory_limit=(0.25, "X")),
    *both("raw", "500,000 x 50, correlated, raw units", Dataset(synthetic.gaussian, 500_000, 50, 0.8, True), 25, RAW),
    *both("wide", "60,000 x 768, correlated", Dataset(synthetic.gaussian, 60_000, 768, 0.5), 2.5, SCALED),
    *both("flights", "Flights, 327,345 x 125, dummy-coded", Dataset(real.flights_matrix), 8, RAW),
    *both("spambase", "Spambase, 4,601 x 57", Dataset(real.matrix, "spambase"), 2, RAW),
    Lane(
        "sgd",
        "5 SGD epochs, 500,000 x 50",
        Dataset(synthetic.gaussian, 500_000, 50),
        ours.sgd,
        scores.objective,
        target=4,
        peers=(Entrant("scikit-learn", "SGDClassifier", sklearn_sgd, "main"),),
        reference=NEWTON,
        accuracy=0.01,  # a fixed number of epochs does not converge
        peer_accuracy=0.01,
    ),
    Lane(
        "predict",
        "Probabilities for 1,000,000 x 50",
        MILLION,
        our_predict,
        scores.log_loss,
        target=3.5,
        peers=(
            Entrant("scikit-learn", "", sklearn_predict, "main", variants=(ROWS, COLUMNS)),
            Entrant("scikit-learn-intelex", "", intelex_predict, "intelex", variants=(ROWS, COLUMNS)),
        ),
    ),
]
