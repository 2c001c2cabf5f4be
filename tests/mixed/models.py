"""Encoded mixed models: the recorded ones, and generated designs."""

import json
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from logitkit.chunk import Chunk
from logitkit.families import Binomial, Family, Ordinal
from logitkit.links import LINKS
from logitkit.matrices import from_array
from logitkit.mixed.fit import fit_mixed
from logitkit.mixed.terms import RandomTerm

HERE = Path(__file__).parent


class Model(NamedTuple):
    X: np.ndarray  # without its intercept
    y: np.ndarray
    terms: list[RandomTerm]
    family: Family = Binomial()
    weights: np.ndarray | None = None
    offset: np.ndarray | None = None

    def chunk(self):
        return Chunk(from_array(self.X, intercept=True), self.y, self.weights, self.offset)

    def take(self, rows):
        weights, offset = (None if values is None else values[rows] for values in (self.weights, self.offset))
        return Model(self.X[rows], self.y[rows], [t.take(rows) for t in self.terms], self.family, weights, offset)

    def fit(self, quadrature="auto", n_jobs=None):
        chunk = self.chunk()
        return fit_mixed(chunk, self.family, self.terms, plain_fit(chunk, self.family)[0], quadrature, n_jobs)


@np.errstate(all="ignore")
def plain_fit(chunk, family):
    """The estimate and log-likelihood without random effects, or None if Newton's method finds no estimate."""
    params, null = np.zeros(family.n_params(chunk.matrix.n_columns)), family.null_intercepts(family.class_totals(chunk))
    params[0], params[chunk.matrix.n_columns :] = null[0], null[1:]
    for _ in range(15):
        local = family.at(chunk, params)
        try:
            step = np.linalg.solve(local.hessian(), local.gradient)
        except np.linalg.LinAlgError:
            break
        if step @ local.gradient < 1e-10 and not local.n_uncertified(step):
            return params - step, -local.loss
        params = params - step
    return None


def term(codes, *slopes, correlated=True, intercept=True, name="g"):
    columns = np.array([np.ones(len(codes))] * intercept + list(slopes), float)
    return RandomTerm(name, codes, int(codes.max()) + 1, columns, correlated)


@cache
def recorded_cases():
    return {case["name"]: case for case in json.loads((HERE / "references.json").read_text())["cases"]}


@cache
def read(name):
    return pd.read_csv(HERE / "data" / f"{name}.csv", dtype={"period": str})


def _column(rows, name):
    """A column of R's model matrix, by its name there."""
    if ":" in name:
        return np.prod([_column(rows, part) for part in name.split(":")], axis=0)
    if name == "I(age^2)":
        return rows["age"].to_numpy() ** 2
    return (rows[name] if name in rows else pd.get_dummies(rows, prefix_sep="")[name]).to_numpy(float)


def recorded_model(case):
    rows = read(case["data"])
    names = [name for name in case["expect"]["coef"] if name != "(Intercept)" and "|" not in name]
    X, y = np.column_stack([_column(rows, name) for name in names]), rows[case["outcome"]].to_numpy()
    terms = [
        term(pd.factorize(rows[t["groups"]], sort=True)[0], *(rows[s] for s in t["slopes"]), correlated=t["correlated"])
        for t in case["terms"]
    ]
    if case["program"] == "clmm":
        return Model(X, y - 1, terms, Ordinal(y.max()))
    trials = rows[case["trials"]].to_numpy(float) if case["trials"] else None
    offset = np.log(rows[case["log_offset"]].to_numpy()) if case["log_offset"] else None
    return Model(X, y / (1.0 if trials is None else trials), terms, Binomial(LINKS[case["link"]]), trials, offset)


ONE_FACTOR = ("intercept", "slope", "uncorrelated", "slope alone")
STRUCTURES = (
    *ONE_FACTOR,
    "three effects",
    "nested",
    "nested slopes",
    "crossed",
    "crossed slopes",
    "nested and crossed",
)
FAMILIES = ("logit", "probit", "cloglog", "ordinal")


def _terms(structure, groups, x, rng):
    outer, other = groups // 3, rng.integers(0, 6, len(groups))
    return {
        "intercept": [term(groups)],
        "slope": [term(groups, x[0])],
        "uncorrelated": [term(groups, x[0], correlated=False)],
        "slope alone": [term(groups, x[0], intercept=False)],
        "three effects": [term(groups, x[0], x[1])],
        "nested": [term(outer), term(groups)],
        "nested slopes": [term(groups, x[0]), term(outer, x[1]), term(outer // 2)],
        "crossed": [term(other), term(groups)],
        "crossed slopes": [term(groups, x[0]), term(other, x[1]), term(rng.integers(0, 4, len(groups)))],
        "nested and crossed": [term(outer), term(other), term(groups, x[0], correlated=False)],
    }[structure]


def simulate(seed, structure="intercept", family="logit", sizes=(8,) * 30, sd=1.0, intercept=0.0, max_trials=1):
    """Shuffled rows with two predictors and an offset. Each random effect has standard deviation `sd`."""
    rng = np.random.default_rng(seed)
    groups = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
    x, offset = rng.normal(size=(2, len(groups))), rng.normal(0, 0.2, len(groups))
    terms = _terms(structure, groups, x, rng)
    eta = intercept + 0.7 * x[0] - 0.4 * x[1] + offset
    for t in terms:
        eta += (t.columns * rng.normal(0, sd, (len(t.columns), t.n_groups))[:, t.codes]).sum(axis=0)
    trials = rng.integers(1, max_trials + 1, len(groups))
    if family == "ordinal":
        latent = eta + rng.logistic(size=len(eta))
        y = np.searchsorted(np.quantile(latent, [0.2, 0.5, 0.8]), latent)
        return Model(x.T, y, terms, Ordinal(4), 1.0 * trials, offset)
    y = rng.binomial(trials, LINKS[family].probability(eta)) / trials
    return Model(x.T, y, terms, Binomial(LINKS[family]), 1.0 * trials, offset)


def hard_design(seed):
    """Tiny and huge variances, singleton groups and rare events."""
    rng = np.random.default_rng([seed, 1])
    n_groups, mean_size = rng.choice([12, 40, 150]), rng.choice([2, 5, 20])
    sizes = 1 + rng.poisson(mean_size, n_groups) * (rng.random(n_groups) > rng.choice([0, 0.5]))
    structure = rng.choice(STRUCTURES) if rng.random() < 0.7 else "intercept"
    sd, intercept = rng.choice([0, 0.01, 0.3, 1, 3, 8]), rng.choice([0, 0, -2, -4])
    return simulate(seed, structure, rng.choice(FAMILIES), sizes, sd, intercept, rng.choice([1, 1, 1, 20]))


def clinics():
    """A table of 600 rows in 20 clinics of 3 wards, with a binary outcome `y` and an ordered one, `grade`."""
    rng = np.random.default_rng(3)
    clinic, ward, x, arm = rng.integers(0, 20, 600), rng.integers(0, 3, 600), rng.normal(size=600), np.arange(600) % 3
    eta = rng.normal(size=20)[clinic] + rng.normal(0.6, 0.7, 20)[clinic] * x + rng.normal(size=(20, 3))[clinic, ward]
    latent = eta + 0.4 * arm + rng.logistic(size=600)
    outcomes = {"y": (latent > 0.5).astype(int), "grade": np.digitize(latent, [-1, 0.5, 2])}
    names = {"arm": np.array(list("abc"))[arm], "clinic": [f"c{k}" for k in clinic]}
    return pd.DataFrame({**outcomes, "x": x, "ward": ward, "dose": rng.normal(0, 0.3, 600), **names})


def coef_errors(fit):
    return np.sqrt(np.diag(fit.covariance)[: fit.n_coef])
