"""From a pandas frame to bins, a fit and a table of points, judged by the Gini of the rows held out."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.stats import rankdata

from benchmarks import real
from benchmarks.lane import Entrant, Lane, Trial
from benchmarks.storage import Data, Dataset

Risk = Callable[[Any], Any]  # ranks the rows of a frame, the likeliest event highest


def our_scorecard(frame: Any) -> Risk:
    import logitkit as lk

    fit = lk.logit("y ~ " + " + ".join(f"bin(`{name}`)" for name in frame.columns.drop("y")), frame)
    fit.scorecard()
    return fit.linear_predictor


def their_scorecard(frame: Any) -> Risk:
    """Missing values get their own weight of evidence, as ours do. By default optbinning gives them 0."""
    from optbinning import BinningProcess, Scorecard
    from sklearn.linear_model import LogisticRegression

    names, categories = list(frame.columns.drop("y")), list(frame.select_dtypes(exclude="number").columns)
    scaling = {"pdo": 20, "odds": 50, "scorecard_points": 600}
    card = Scorecard(BinningProcess(names, categorical_variables=categories), LogisticRegression(), "pdo_odds", scaling)
    return card.fit(frame[names], frame["y"], metric_missing="empirical").decision_function


def gini(y: Any, risk: Any) -> float:
    is_event = np.asarray(y) == 1
    ranks = rankdata(risk)
    return 2 * (ranks[is_event].mean() - ranks[~is_event].mean()) / len(ranks)


def _split(data: Data) -> tuple[Any, Any]:
    training = data.pandas.sample(frac=0.7, random_state=0)
    return training, data.pandas.drop(training.index)


def _trial(fit: Callable[[Any], Risk], data: Data) -> Trial:
    training, held_out = _split(data)
    return Trial(lambda: fit(training), lambda risk_of: gini(held_out["y"], risk_of(held_out)))


LANES = [
    Lane(
        "scorecard",
        "Bins and a scorecard, 70% of flights",
        Dataset(real.flights_table),
        lambda data, task: _trial(our_scorecard, data),
        lambda data, task, held_out_gini: 1 - held_out_gini,
        5,
        (Entrant("optbinning", "", lambda data, task, tol: _trial(their_scorecard, data), "binning"),),
        accuracy=1e-3,  # no lower a Gini than the best
        peer_accuracy=0.1,
    ),
]
