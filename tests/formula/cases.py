"""Run a recorded case, or a generated model of any family, through the front doors."""

import numpy as np
import pandas as pd

from logitkit.formula import conditional, logit, multinomial, ordinal
from tests.recorded import read

DOORS = {"binomial": logit, "multinomial": multinomial, "ordinal": ordinal, "conditional": conditional}

# Each is a front door, the outcome's column in `simulated`, and options.
MODELS = {
    "logit": (logit, "y", {}),
    "probit": (logit, "y", {"link": "probit"}),
    "cloglog": (logit, "y", {"link": "cloglog", "offset": "off"}),
    "cauchit": (logit, "y", {"link": "cauchit"}),
    "log": (logit, "rare", {"link": "log"}),
    "trials": (logit, "hits", {"trials": "n"}),
    "firth": (logit, "y", {"firth": True}),
    "multinomial": (multinomial, "grade", {}),
    "multinomial_firth": (multinomial, "grade", {"firth": True}),
    "ordinal": (ordinal, "grade", {"offset": "off"}),
    "conditional": (conditional, "y", {"strata": "pair"}),
}


def fit_case(case, data=None):
    options = dict(case["options"])
    if "weights" in options:  # the recorded cases take even fractional weights for frequencies
        options["weight_type"] = "frequency"
    data = read(case["data"]) if data is None else data
    if dtype := options.pop("dtype", None):
        data = data.astype(dict.fromkeys(data.select_dtypes("float").columns, dtype))
    return DOORS[case["model"]](case["formula"], data, **options)


def simulated(seed=0, n_rows=240):
    rng = np.random.default_rng(seed)
    x, z, g = rng.normal(size=n_rows), rng.uniform(1, 3, n_rows), rng.permutation(np.arange(n_rows) % 3)
    eta, n = 0.6 * x - 0.3 * z + 0.3 * g, rng.integers(1, 6, n_rows)
    latent = eta + rng.logistic(size=n_rows)
    columns = {"x": x, "z": z, "g": np.array(["a", "b", "c"])[g], "off": rng.normal(0, 0.3, n_rows), "n": n}
    outcomes = {"y": 1 * (latent > 0), "grade": np.digitize(latent, [-1.3, -0.3, 0.8])}
    outcomes |= {"rare": 1 * (rng.random(n_rows) < 0.2), "hits": rng.binomial(n, 1 / (1 + np.exp(-eta)))}
    groups = {"pair": np.arange(n_rows) // 4, "site": np.arange(n_rows) // 12, "w": rng.integers(0, 4, n_rows)}
    return pd.DataFrame(columns | outcomes | groups)


def fit_model(name, data, predictors="x + z + g", **options):
    door, outcome, own = MODELS[name]
    return door(f"{outcome} ~ {predictors}", data, **own | options)


def numbers(table):
    frame = table if isinstance(table, pd.DataFrame) else table.to_pandas()
    return frame.select_dtypes("number").to_numpy(float)
