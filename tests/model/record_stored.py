"""Record tests/model/stored: models as commit 307618e saved and pickled them, and what it made of them on loading.

    git worktree add ../old 307618e
    PYTHONPATH=../old/src python tests/model/record_stored.py

The files stand for those that users keep, so they are never recorded with later code.
"""

import json
import pickle
import sqlite3
import warnings
from contextlib import closing
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import scipy.sparse
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import logitkit as lk

STORED = Path(__file__).parent / "stored"
NUMBERS = ["x", "z", "flag"]
OPENERS = {"json": lk.load, "pkl": lambda path: pickle.loads(path.read_bytes()), "joblib": joblib.load}
RESULT_FIELDS = [
    "terms", "coef", "se", "se_model", "z", "p", "params", "param_names", "thresholds", "loglik", "deviance",
    "null_deviance", "aic", "bic", "nobs", "sum_weights", "n_clusters", "n_strata", "classes", "event", "method",
    "penalty", "converged", "cov_type", "formula", "link", "notes",
]  # fmt: skip


def simulated(n=120):
    rng = np.random.default_rng(0)
    x, z, g = rng.normal(size=n).round(2), rng.uniform(1, 4, n).round(2), rng.choice(["a", "b", "c"], n)
    latent = x - 0.5 * (z - 2.5) + (g == "b") + rng.logistic(size=n)
    trials = rng.integers(2, 6, n)
    return pd.DataFrame(
        {
            "x": x,
            "z": z,
            "flag": rng.integers(0, 2, n),
            "g": g,
            "y": (latent > 0) * 1,
            "grade": np.array(["low", "mid", "high"])[np.digitize(latent, [-0.5, 1])],
            "split": (x > 0) * 1,
            "w": rng.integers(1, 4, n),
            "share": rng.uniform(0.5, 2, n).round(2),
            "clinic": np.arange(n) // 6,
            "trials": trials,
            "successes": rng.binomial(trials, 1 / (1 + np.exp(-x))),
            "off": rng.normal(0, 0.2, n).round(2),
        }
    )


def inputs(data):
    """The table in each form that a model takes."""
    array = data[NUMBERS].to_numpy(float)
    return {
        "array": array,
        "sparse": scipy.sparse.csr_matrix(array),
        "frame": data[["x", "z", "g"]].astype({"g": "category"}),
        "table": data.drop(columns="clinic"),
    }


def classifiers(data):
    """Yield a name, the form of the model's input, and the model."""
    X, y, Model = inputs(data), data.y, lk.LogitRegression
    for form in ("array", "frame", "sparse"):
        yield form, form, Model().fit(X[form], y)
    yield "multiclass", "frame", Model(1.0).fit(X["frame"], data.grade)
    yield "separated", "array", Model().fit(X["array"], data.split)
    yield "probit_weighted", "array", Model(link="probit", class_weight="balanced").fit(X["array"], y, data.w)
    yield "elastic_net", "frame", Model(2.0, 0.5, standardize=True).fit(X["frame"], y)
    yield "gd", "array", Model(1e3, solver="gd", fit_intercept=False).fit(X["array"], y)  # so that its history is short
    for solver in ("sgd", "irls"):
        yield solver, "array", Model(solver=solver, random_state=0).fit(X["array"], y)
    for solver in (lk.GradientDescent(0.1, 200), lk.SGD(3), lk.IRLS(1e-6)):
        yield f"own_{type(solver).__name__.lower()}", "array", Model(solver=solver, random_state=0).fit(X["array"], y)
    for form in ("array", "frame"):
        model = Model(random_state=0).partial_fit(X[form][:60], y[:60], classes=[0, 1])
        yield f"partial_fit_{form}", form, model.partial_fit(X[form][60:], y[60:])
    model = Model().fit(X["frame"], y)
    model.predict_one({"x": 0.5, "z": 2, "g": "a"})
    yield "after_predict_one", "frame", model
    yield "search", "array", lk.LogitRegressionCV(5, cv=3).fit(X["array"], y)
    yield "search_multiclass", "frame", lk.LogitRegressionCV(4, [0.5, 1], cv=3).fit(X["frame"], data.grade)
    yield "pipeline", "array", make_pipeline(StandardScaler(), Model(1.0)).fit(X["array"], y)
    yield "path", "frame", lk.logit_path(X["frame"], y, 5)


def results(data):
    fits = {
        "binomial": lk.logit("y ~ x * g + log(z)", data, offset="off"),
        "multinomial": lk.multinomial("grade ~ x + g", data),
        "ordinal": lk.ordinal("grade ~ x + g", data, order=["low", "mid", "high"]),
        "conditional": lk.conditional("y ~ x + g", data, strata="clinic"),
        "counts": lk.logit("successes ~ x", data, trials="trials", link="cloglog"),
        "clustered": lk.logit("y ~ x + g", data, cluster="clinic"),
        "robust": lk.logit("y ~ x + g", data, cov="HC3"),
        "firth": lk.logit("y ~ x + g", data, firth=True),
        "separated": lk.logit("split ~ x + g", data),
        "aliased": lk.logit("y ~ x + I(2 * x) + g", data),
        "weighted": lk.logit("y ~ x + g", data, weights="w"),
        "fractional_weights": lk.logit("y ~ x + g", data, weights="share"),
        "splines": lk.logit("y ~ ns(x, 3) + bs(z, 4) + poly(off, 2)", data),
        "penalized": lk.logit("y ~ x + z + g", data, alpha=2, l1_ratio=0.5),
        "inferred": lk.LogitRegression().infer(inputs(data)["frame"], data.y),
    }
    fits["binomial"].predict_one({"x": 0.5, "z": 2, "g": "a", "off": 0})
    for name, fit in fits.items():
        yield f"result_{name}", "table", fit
    for name in ("binomial", "multinomial", "ordinal", "conditional"):
        yield f"result_{name}_detached", "table", fits[name].detached()


def records(data):
    """The other objects that a user may have pickled, each with its text."""
    fit = lk.logit("y ~ x + g", data)
    found = fit.summary(), fit.evaluate(), fit.validate(5), fit.wald_test("x"), fit.compare(lk.logit("y ~ x", data))
    return [(record, repr(record)) for record in found]


def outputs(model, form, data):
    """What a user can read from an opened model, as plain values."""
    X = inputs(data)[form][:4]
    if hasattr(model, "coefs"):
        found = {name: getattr(model, name) for name in ("alphas", "coefs", "intercepts", "terms", "classes")}
    elif isinstance(model, lk.Result):
        found = {name: getattr(model, name) for name in RESULT_FIELDS} | _result_outputs(model, X)
    else:
        last = model[-1] if hasattr(model, "steps") else model
        names = (name for name in dir(last) if name.endswith("_") and not name.startswith("_"))
        found = {name: getattr(last, name) for name in names if hasattr(last, name) and name != "separation_"}
        found |= {f"setting {name}": repr(value) for name, value in last.get_params(deep=False).items()}
        found |= {name: getattr(model, name)(X) for name in ("predict", "predict_proba", "decision_function")}
        found["separated"] = (separation := getattr(last, "separation_", None)) and separation.terms
    if hasattr(model, "to_sql"):
        rows = data[:4] if form in ("frame", "table") else data[NUMBERS][:4].set_axis(["x0", "x1", "x2"], axis=1)
        found["predict_one"] = [model.predict_one(row) for row in rows.to_dict("records")]
        with closing(sqlite3.connect(":memory:")) as database:
            rows.to_sql("t", database)
            found["sql"] = database.execute(f"SELECT {model.to_sql()} FROM t").fetchall()
    return json.loads(json.dumps(found, default=lambda value: value.tolist()))


def _result_outputs(fit, rows):
    found = {"predict": fit.predict(rows), "separated": fit.separation and fit.separation.terms}
    found["ratios"] = fit.odds_ratios().filter(like="_ratio").to_numpy()
    if fit.method != "penalized":
        found |= {"covariance": fit.covariance, "conf_int": fit.conf_int()}
    if fit.method != "penalized" and fit.model != "conditional":
        found["predict_interval"] = fit.predict_interval(rows)[["lower", "upper"]].to_numpy()
    return found


def record():
    assert not hasattr(lk.Result, "df_resid"), "this is later code than commit 307618e"
    STORED.mkdir(exist_ok=True)
    simulated().to_csv(STORED / "rows.csv", index=False)
    data, lines = pd.read_csv(STORED / "rows.csv"), []
    for name, form, model in (*classifiers(data), *results(data)):
        (STORED / f"{name}.pkl").write_bytes(pickle.dumps(model))
        joblib.dump(model, STORED / f"{name}.joblib")
        case = {"form": form, "pickled": outputs(OPENERS["pkl"](STORED / f"{name}.pkl"), form, data)}
        if hasattr(model, "save") and not name.endswith("detached"):
            model.save(STORED / f"{name}.json")
            saved = outputs(lk.load(STORED / f"{name}.json"), form, data)
            assert saved.keys() == case["pickled"].keys()
            case["saved"] = {key: x for key, x in saved.items() if json.dumps(x) != json.dumps(case["pickled"][key])}
        lines.append(f"{json.dumps(name)}: {json.dumps(case)}")
    (STORED / "records.pkl").write_bytes(pickle.dumps(records(data)))
    (STORED / "expected.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    with warnings.catch_warnings(action="ignore", category=lk.LogitkitWarning):
        record()
