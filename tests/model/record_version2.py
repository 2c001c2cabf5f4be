"""Record tests/model/version2: one file of each kind that format version 2 added, and what it meant when written.

    python -m tests.model.record_version2

The files stand for those that users keep. So this adds the kinds that have no file yet, and never writes one again.
"""

import json
import pickle
import tempfile
import warnings
from pathlib import Path

import numpy as np
import polars as pl

import logitkit as lk
from tests.model.applicants import COLUMNS, DATA, KEPT, NEW
from tests.model.test_bins import FORMULA, loans

FOLDER = Path(__file__).parent / "version2"
PICKLED = ("classifier", "treated")


def makers():
    row = pl.int_range(pl.len())
    data = DATA.head(400).with_columns(clinic=row % 8, year=row % 5, psu=row % 24)
    data = data.with_columns(y=pl.col("y") | ((pl.col("clinic") < 3) & (row % 3 == 0)).cast(int))
    X, y = data[COLUMNS], data["y"]
    imputed = [data.with_columns(pl.col("income").fill_null(value)) for value in (0.5, 1.0, 2.0)]
    return {
        "classifier": lambda: lk.LogitRegression(missing="indicator", min_frequency=10).fit(X, y),
        "batches": lambda: lk.LogitRegression(1.0, missing="indicator").partial_fit(X, data["grade"]),
        "treated": lambda: lk.logit("y ~ log(income) + job * home", data, min_frequency=70, **KEPT),
        "binned": lambda: lk.logit("y ~ bin(income) + bin(job) + cut(age, [30, 50])", data),
        "loans": lambda: lk.logit(FORMULA, loans(600)),
        "random": lambda: lk.logit("y ~ age + (1 | clinic)", data),
        "absorbed": lambda: lk.logit("y ~ age | clinic + year", data, cluster=["psu", "year"]),
        "survey": lambda: lk.logit("y ~ age", data, weights="w", strata="clinic", cluster="psu", subset="age > 25"),
        "pooled": lambda: lk.pool([lk.logit("y ~ income + age", each) for each in imputed]),
        "many": lambda: lk.logit_many("y ~ age", data, by="rank"),
        # These have the optional fields that the files above lack.
        "unnamed_pool": lambda: lk.logit("y ~ age + job + home", data, min_frequency=70, **KEPT),
        "unnamed_bins": lambda: lk.logit("y ~ bin(income) + bin(job)", data),
        "chosen_alpha": lambda: lk.LogitRegression("auto", missing="indicator", min_frequency=10).fit(X, y),
        "determined": lambda: lk.logit("y ~ age + age:year | year + clinic", data),
        "labelled": lambda: _labelled_survey(data),
    }


def _labelled_survey(data):
    with tempfile.TemporaryDirectory() as folder:
        columns, path = data.select("y", "age", "w", "psu").to_pandas(), Path(folder, "survey.dta")
        columns.to_stata(path, variable_labels={"age": "Age in years"})
        return lk.logit("y ~ age", path, weights="w", cluster="psu", subset="age > 25")


def meaning(model, rows):
    """Named arrays of what a loaded model says."""
    if isinstance(model, lk.LogitRegression):
        return {"predict": model.predict_proba(rows), "explain": numbers(model.explain(rows))}
    if not isinstance(model, lk.Result):
        return {"predict": model.predict(rows), "table": numbers(model.coefficients())}
    said = {"predict": model.predict(rows), "explain": numbers(model.explain(rows))}
    said["table"] = numbers(model.coefficients())
    if "bin(" in model.formula:
        said["stability"] = numbers(model.stability(rows))
    if "(1 |" in model.formula:
        said["variances"] = numbers(model.variance_components())
    return said


def numbers(frame):
    return frame.select(pl.selectors.float()).to_numpy()


def read_rows(name):
    return pl.read_csv(FOLDER / ("loans.csv" if name == "loans" else "rows.csv"), try_parse_dates=True)


if __name__ == "__main__":
    warnings.simplefilter("ignore", lk.LogitkitWarning)
    FOLDER.mkdir(exist_ok=True)
    if not (FOLDER / "rows.csv").exists():
        NEW.head(12).select(*COLUMNS, "rank", clinic=pl.int_range(12), year=pl.lit(1)).write_csv(FOLDER / "rows.csv")
    if not (FOLDER / "loans.csv").exists():
        loans(12, 1).write_csv(FOLDER / "loans.csv")
    for name, make in makers().items():
        if not (path := FOLDER / f"{name}.model.json").exists():
            model = make()
            model.save(path)
            meant = meaning(lk.load(path), read_rows(name))  # a file hides rare counts, which stability uses
            said = {key: np.where(np.isnan(x), None, x).tolist() for key, x in meant.items()}
            (FOLDER / f"{name}.expected.json").write_text(json.dumps(said) + "\n")
            if name in PICKLED:
                (FOLDER / f"{name}.pkl").write_bytes(pickle.dumps(model))
