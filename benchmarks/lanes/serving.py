"""Scoring with a fitted model: one row, a frame and a file."""

import pickle
import subprocess
from typing import Any

from benchmarks import scores, synthetic
from benchmarks.entrants.processes import LOGITKIT, PANDAS_SCRIPT, process
from benchmarks.entrants.tables import rustystats_terms
from benchmarks.lane import Entrant, Lane, Task, Trial
from benchmarks.storage import Data, Dataset

SHAPE = (4, (5, 12))  # numeric columns, and the levels of each category
FORMULA = "y ~ x0 * x1 + x2 + x3 + c0 + c1"
TRAINING_ROWS = 20_000


def _first_row(data: Data) -> dict:
    return data.polars.drop("y").row(0, named=True)


def _our_model(data: Data) -> Any:
    import logitkit as lk

    return lk.logit(FORMULA, data.pandas.head(TRAINING_ROWS))


def _rustystats_model(data: Data) -> Any:
    import rustystats

    terms = rustystats_terms(data)
    interaction = {"x0": terms["x0"], "x1": terms["x1"], "include_main": False}
    return rustystats.glm_dict("y", terms, data.polars.head(TRAINING_ROWS), [interaction], family="binomial").fit()


def _statsmodels_model(data: Data) -> Any:
    import statsmodels.formula.api as smf

    return smf.logit(FORMULA, data.pandas.head(TRAINING_ROWS)).fit(disp=False)


def _sklearn_model(data: Data) -> Any:
    from sklearn.compose import make_column_transformer
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OneHotEncoder, PolynomialFeatures

    columns = make_column_transformer(
        (PolynomialFeatures(interaction_only=True, include_bias=False), ["x0", "x1"]),
        ("passthrough", ["x2", "x3"]),
        (OneHotEncoder(drop="first"), data.categories),
    )
    training = data.pandas.head(TRAINING_ROWS)
    model = make_pipeline(columns, LogisticRegression(alpha=0.0, solver="newton-cholesky", tol=1e-10))
    return model.fit(training[data.predictors], training["y"])


def our_row(data: Data, task: Task) -> Trial:
    model, row = _our_model(data), _first_row(data)
    return Trial(lambda: model.predict_one(row))


def our_frame(data: Data, task: Task) -> Trial:
    model = _our_model(data)
    return Trial(lambda: model.predict(data.pandas))


def frame_peers(rows: int | None) -> tuple[Entrant, ...]:
    """Return the peers that score the first `rows` rows, or all. Each is handed a ready-made frame."""

    def rustystats(data: Data, task: Task, tol: None) -> Trial:
        model, frame = _rustystats_model(data), data.polars[:rows]
        return Trial(lambda: model.predict(frame))

    def statsmodels(data: Data, task: Task, tol: None) -> Trial:
        model, frame = _statsmodels_model(data), data.pandas[:rows]
        return Trial(lambda: model.predict(frame))

    def sklearn(data: Data, task: Task, tol: None) -> Trial:
        model, frame = _sklearn_model(data), data.pandas[:rows]
        return Trial(lambda: model.predict_proba(frame), lambda both_classes: both_classes[:, 1])

    return (
        Entrant("rustystats", "", rustystats, "main"),
        Entrant("scikit-learn", "pipeline", sklearn, "main"),
        Entrant("statsmodels", "", statsmodels, "main"),
    )


def _scored_file(data: Data, *command: Any) -> Trial:
    output = data.folder / "scored.csv"

    def read(stdout: bytes) -> Any:
        import polars as pl

        return pl.read_csv(output, columns=["probability_1"]).to_series().to_numpy()

    return process(*command, output, read=read)


def our_file(data: Data, task: Task) -> Trial:
    # The model is fitted by another process: a child's peak memory is never reported below its parent's.
    model = data.folder / "model.json"
    with data.csv.open("rb") as file:
        head = b"".join(next(file) for _ in range(1 + TRAINING_ROWS))
    subprocess.run([*LOGITKIT, "fit", "-", FORMULA, "--save", model], input=head, capture_output=True, check=True)
    return _scored_file(data, *LOGITKIT, "predict", model, data.csv, "-o")


def script_file(data: Data, task: Task, tol: None) -> Trial:
    model = data.folder / "model.pickle"
    model.write_bytes(pickle.dumps(_sklearn_model(data)))
    return _scored_file(data, *PANDAS_SCRIPT, "predict", model, data.csv)


AGREE: dict[str, Any] = {"minimised": False, "accuracy": 1e-6}

LANES = [
    Lane(
        "score-row",
        "One row with categories and an interaction",
        Dataset(synthetic.table, TRAINING_ROWS, *SHAPE),
        our_row,
        scores.figures,
        37,
        frame_peers(1),
        seconds_limit=18e-6,
        **AGREE,
    ),
    Lane(
        "score-frame",
        "Probabilities for a 1,000,000-row frame",
        Dataset(synthetic.table, 1_000_000, *SHAPE),
        our_frame,
        scores.log_loss,
        8.7,
        frame_peers(None),
        **AGREE,
    ),
    Lane(
        "score-file",
        "`logitkit predict`, CSV of 500,000 rows",
        Dataset(synthetic.table, 500_000, *SHAPE, csv=True),
        our_file,
        scores.log_loss,
        4.8,
        (Entrant("scikit-learn", "with pandas", script_file, "main"),),
        memory_limit=(1, "GB"),
        **AGREE,
    ),
    Lane(
        "score-file-10x",
        "`logitkit predict`, CSV of 5,000,000 rows",
        Dataset(synthetic.table, 5_000_000, *SHAPE, csv=True),
        our_file,
        scores.log_loss,
        memory_limit=(1.25, "score-file"),
    ),
]
