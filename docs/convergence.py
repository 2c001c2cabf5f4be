"""Draw docs/convergence.png."""

import warnings
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import logitkit as lk

rng = np.random.default_rng(0)
X = (rng.standard_normal((100_000, 10)) + 0.5 * rng.standard_normal((100_000, 1))) / np.sqrt(1.25)
y = X @ rng.standard_normal(10) / 2 > rng.logistic(size=len(X))

warnings.simplefilter("ignore", lk.ConvergenceWarning)
solvers = {"Gradient descent": "gd", "SGD (an iteration is an epoch)": "sgd", "IRLS": "irls", "Default": "auto"}
losses = {
    name: lk.LogitRegression(solver=solver, random_state=0).fit(X, y).history_ for name, solver in solvers.items()
}

figure = Figure(figsize=(6.4, 3.6), dpi=110, layout="constrained")
axis = figure.subplots()
for name, history in losses.items():
    gaps = np.maximum(history / losses["IRLS"][-1] - 1, 1e-12)
    axis.loglog(np.arange(1, len(gaps) + 1), gaps, marker="o" if len(gaps) < 50 else "", markersize=4, label=name)
axis.set(xlabel="Iteration", ylabel="Relative gap (floor 1e-12)")
axis.spines[["top", "right"]].set_visible(False)
axis.legend(frameon=False, loc="lower right")
figure.savefig(Path(__file__).with_suffix(".png"))
