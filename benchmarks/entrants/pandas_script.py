"""What an analyst would write instead of the logitkit command: `fit DATA FORMULA` or `predict MODEL DATA OUTPUT`."""

import json
import pickle
import sys
from pathlib import Path

import pandas as pd


def fit(data: str, formula: str) -> None:
    import statsmodels.formula.api as smf

    result = smf.logit(formula, pd.read_csv(data)).fit(disp=False)
    print(json.dumps({"coef": result.params.tolist(), "se": result.bse.tolist()}))


def predict(model: str, data: str, output: str) -> None:
    frame = pd.read_csv(data)
    probability = pickle.loads(Path(model).read_bytes()).predict_proba(frame)[:, 1]
    frame.assign(probability_1=probability, predicted=1 * (probability >= 0.5)).to_csv(output, index=False)


if __name__ == "__main__":
    {"fit": fit, "predict": predict}[sys.argv[1]](*sys.argv[2:])  # type: ignore[operator]
