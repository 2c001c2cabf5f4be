"""A script that imports one library, fits a stored array and prints the coefficients: `LIBRARY FOLDER TOL`."""

import json
import sys

import numpy as np


def fit(library: str, folder: str, tol: str) -> list:
    X, y = np.load(f"{folder}/X.npy"), np.load(f"{folder}/y.npy")
    if library == "logitkit":
        from logitkit import LogitRegression

        model = LogitRegression().fit(X, y)
    else:
        from sklearn.linear_model import LogisticRegression

        model = LogisticRegression(alpha=0.0, tol=float(tol)).fit(X, y)
    return [model.coef_.tolist(), model.intercept_.tolist()]


if __name__ == "__main__":
    print(json.dumps(fit(*sys.argv[1:])))
