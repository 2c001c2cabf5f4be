"""Thousands of fits in one call: a genetic screen, and one model for each segment."""

from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse, special

from benchmarks import scores
from benchmarks.entrants.processes import process
from benchmarks.lane import Entrant, Lane, Task, Trial, decades
from benchmarks.storage import Data, Dataset

N_COVARIATES = 10
MISSING = 3  # how a missing genotype is stored
SEGMENT_ROWS = 400


def genotypes(n: int, n_variants: int, are_rare: bool) -> Any:
    """X has a row of genotypes for each variant, and y has the outcome and then the covariates."""
    rng = np.random.default_rng(0)
    covariates, counts = rng.normal(size=(n, N_COVARIATES)), np.empty((n_variants, n), np.int8)
    low = 2e-4 if are_rare else 0.05
    frequencies = np.geomspace(low, 0.5, n_variants) if are_rare else np.linspace(low, 0.5, n_variants)
    for row, frequency in zip(counts, rng.permutation(frequencies), strict=True):
        row[:] = (rng.random((2, n), np.float32) < frequency).sum(axis=0)
    burden = counts[:10].sum(axis=0)
    eta = covariates @ rng.normal(0, 0.3, N_COVARIATES) + 0.2 * (burden - burden.mean()) - 1.2
    for row in counts if are_rare else ():
        row[rng.random(n, np.float32) < 0.05] = MISSING
    return counts, np.column_stack([rng.random(n) < special.expit(eta), covariates])


def screen(data: Data, task: Task) -> Trial:
    import polars as pl

    import logitkit as lk

    table = pl.DataFrame(data.y, schema=["y", *(f"c{k}" for k in range(N_COVARIATES))])
    counts = data.X
    if counts.max() == MISSING:
        counts = np.where(counts == MISSING, np.float32(np.nan), counts)
    return Trial(
        lambda: lk.logit_many("y ~ .", table, predictors=counts.T).coefficients(),
        lambda found: _sizes((found["coef"] / found["se"]).to_numpy(), (found["method"] == "mle").to_numpy()),
    )


def plink(data: Data, task: Task, tol: None) -> Trial:
    """The whole process, from its own binary format. Like us, it turns to Firth's method under separation."""
    stem = data.folder / "plink"
    if not stem.with_suffix(".bed").exists():
        _write_plink_files(data, stem)

    def read(_: bytes) -> Any:
        found = np.genfromtxt(f"{stem}.PHENO1.glm.logistic.hybrid", names=True, comments=None, dtype=None)
        statistics = np.array([float(z) if z != "NA" else np.nan for z in found["Z_STAT"].astype(str)])
        return _sizes(statistics, found["FIRTH"] == "N")

    options = "--bfile", stem, "--covar", f"{stem}.cov", "--glm", "hide-covar", "--out", stem, "--silent"
    return process("plink2", *options, read=read)


def _write_plink_files(data: Data, stem: Path) -> None:
    people = [f"{row} i{row}" for row in range(len(data.y))]
    lines = {
        ".bim": (f"1 v{k} 0 {k + 1} A G" for k in range(len(data.X))),
        ".fam": (f"{person} 0 0 0 {int(y) + 1}" for person, y in zip(people, data.y[:, 0], strict=True)),
        ".cov": (f"{person} {' '.join(map(str, row[1:]))}" for person, row in zip(people, data.y, strict=True)),
    }
    for suffix, text in lines.items():
        stem.with_suffix(suffix).write_text("\n".join(text) + "\n")
    codes = np.array([3, 2, 0, 1], np.uint8)[data.X].reshape(len(data.X), -1, 4)  # two bits for each person
    packed = codes[..., 0] | codes[..., 1] << 2 | codes[..., 2] << 4 | codes[..., 3] << 6
    stem.with_suffix(".bed").write_bytes(b"\x6c\x1b\x01" + packed.tobytes())


def _sizes(statistics: Any, is_mle: Any) -> Any:
    """Each |z|, since PLINK may count the other allele. A Firth fit is -1: the two define its error differently."""
    return np.where(np.isnan(statistics), 0.0, np.where(is_mle, np.abs(statistics), -1.0))


def segments(n_segments: int, n_columns: int) -> Any:
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_segments, SEGMENT_ROWS, n_columns))
    coef = rng.normal(0, 0.7, n_columns) + rng.normal(0, 0.2, (n_segments, 1, n_columns))
    y = rng.random(X.shape[:2]) < special.expit(np.vecdot(X, coef))
    return X.reshape(-1, n_columns), y.ravel().astype(np.int64)


def by_segment(data: Data, task: Task) -> Trial:
    import polars as pl

    import logitkit as lk

    table = pl.DataFrame(data.X).with_columns(y=data.y, store=np.arange(len(data.y)) // SEGMENT_ROWS).rechunk()
    return Trial(lambda: lk.logit_many("y ~ .", table, by="store").coefficients(), lambda found: found["coef"])


def liblinear_loop(data: Data, task: Task, tol: float) -> Trial:
    """Each segment is already the sparse matrix that LIBLINEAR reads fastest. It gives no standard errors."""
    from liblinear.liblinearutil import parameter, problem, train

    starts = range(0, len(data.y), SEGMENT_ROWS)
    parts = [(2.0 * data.y[a : a + SEGMENT_ROWS] - 1, sparse.csr_matrix(data.X[a : a + SEGMENT_ROWS])) for a in starts]
    options = parameter(f"-s 0 -c 1e12 -e {tol} -B 1 -R -q")
    train(problem(*parts[0]), options)  # compiles its converter, outside the time cap

    def read(models: list[Any]) -> Any:
        found = (model.get_decfun(model.get_labels().index(1)) for model in models)
        return [[intercept, *coef] for coef, intercept in found]

    return Trial(lambda: [train(problem(y, X), options) for y, X in parts], read)


def segment_losses(data: Data, task: Task, coef: Any) -> Any:
    """Each segment's loss, given its intercept and then its slopes."""
    X, y = data.X.reshape(-1, SEGMENT_ROWS, data.X.shape[1]), data.y.reshape(-1, SEGMENT_ROWS)
    coef = np.reshape(coef, (len(X), -1))
    eta = coef[:, :1] + np.einsum("snp,sp->sn", X, coef[:, 1:])
    return np.logaddexp(0, (1 - 2 * y) * eta).sum(axis=1)


def _screen_lane(name: str, title: str, n_variants: int, are_rare: bool, target: float | None, **limits: Any) -> Lane:
    peers = (Entrant("plink2", "--glm", plink, "plink2"),) if target else ()
    # PLINK works in single precision, so that is as closely as the two can agree.
    accuracy = {"minimised": False, "accuracy": 1e-4, "peer_accuracy": 1e-4}
    dataset = Dataset(genotypes, 10_000, n_variants, are_rare)
    return Lane(name, title, dataset, screen, scores.figures, target, peers, **accuracy, **limits)


LANES = [
    _screen_lane(
        "screen", "5,000 predictors of 10,000 rows, 10 covariates", 5_000, False, 3, memory_limit=(0.05, "GB")
    ),
    _screen_lane("screen-rare", "The same, with rare variants and 5% missing", 5_000, True, 2),
    _screen_lane("screen-10x", "50,000 common variants", 50_000, False, None, memory_limit=(1.5, "screen")),
    Lane(
        "segments",
        "5,000 segments of 400 x 5",
        Dataset(segments, 5_000, 5),
        by_segment,
        segment_losses,
        8,
        (Entrant("liblinear-official", "loop", liblinear_loop, "main", decades(-1, -9)),),
    ),
]
