"""The command as a whole process, and bootstrap validation."""

import json

from benchmarks import scores, synthetic
from benchmarks.entrants import r
from benchmarks.entrants.processes import LOGITKIT, PANDAS_SCRIPT, process
from benchmarks.entrants.tables import our_fit
from benchmarks.lane import Entrant, Lane, Task, Trial
from benchmarks.storage import Data, Dataset

TINY = Dataset(synthetic.table, 400, 4, csv=True)


def _coefficients(stdout: bytes) -> list[float]:
    return json.loads(stdout)["coef"]


def our_help(data: Data, task: Task) -> Trial:
    return process(*LOGITKIT, "--help", read=len)


def our_command(data: Data, task: Task) -> Trial:
    return process(*LOGITKIT, "fit", data.csv, data.formula, "--json", read=_coefficients)


def script(data: Data, task: Task, tol: None) -> Trial:
    return process(*PANDAS_SCRIPT, "fit", data.csv, data.formula, read=_coefficients)


def our_bootstrap(data: Data, task: Task) -> Trial:
    fit = our_fit(data)
    return Trial(lambda: fit.validate(bootstrap=200), lambda validation: validation.corrected.auc)


SCRIPT = (Entrant("statsmodels", "with pandas", script, "main"),)

LANES = [
    Lane("help", "`logitkit --help`", TINY, our_help, scores.figures, seconds_limit=0.3),
    Lane("command-tiny", "`logitkit fit`, CSV of 400 x 4", TINY, our_command, scores.table_loss, 2.7, SCRIPT),
    Lane(
        "command-mid",
        "`logitkit fit`, CSV of 50,000 x 20",
        Dataset(synthetic.table, 50_000, 20, csv=True),
        our_command,
        scores.table_loss,
        2.5,
        SCRIPT,
    ),
    Lane(
        "command-tall",
        "`logitkit fit`, CSV of 1,000,000 x 20",
        Dataset(synthetic.table, 1_000_000, 20, csv=True),
        our_command,
        scores.table_loss,
        4,
        SCRIPT,
    ),
    Lane(
        "bootstrap",
        "200 bootstraps, 2,000 x 10",
        Dataset(synthetic.table, 2_000, 8, (3, 5), csv=True),
        our_bootstrap,
        scores.figures,
        12,
        (r.entrant("rms", "validate"),),
        minimised=False,
        accuracy=5e-3,  # the corrected AUC, which varies with the resamples
        peer_accuracy=5e-3,
    ),
]
