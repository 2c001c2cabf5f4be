"""The front door for inference: a formula and a table in, a `Result` out."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

from logitkit.dataset.dataset import Dataset
from logitkit.dataset.from_table import from_table
from logitkit.dataset.request import Request, make_request
from logitkit.errors import InputError
from logitkit.inference.fitting import estimate
from logitkit.partitions import is_dask
from logitkit.result import Result

__all__ = ["conditional", "logit", "multinomial", "ordinal"]


def logit(
    formula: str,
    data: Any,
    *,
    link: str = "logit",
    trials: str | None = None,
    weights: str | None = None,
    offset: str | None = None,
    cov: str | None = None,
    cluster: str | Sequence[str] | None = None,
    weight_type: str | None = None,
    strata: str | None = None,
    fpc: str | None = None,
    subset: str | None = None,
    firth: bool = False,
    event: Any = None,
    reference: Mapping[str, Any] | None = None,
    on_separation: str = "firth",
    quadrature: int | str = "auto",
    missing: str = "drop",
    unseen: str = "raise",
    min_frequency: float | None = None,
    **options: Any,
) -> Result:
    """Fit a binary outcome, or successes out of `trials`.

    Parameters
    ----------
    formula : Such as "admit ~ gre + gpa + C(rank)". Random effects are written "y ~ x + (1 + x | clinic)", and
        absorbed ones "y ~ x | firm + year".
    data : A pandas, polars or Arrow table, a dict of columns, a Dask frame, or the path, folder or glob of CSV,
        Excel, Parquet, Stata, SPSS or SAS files. Large files are streamed.
    link : "logit", "probit", "cloglog", "cauchit" or "log".
    trials, weights, offset : Names of columns.
    weight_type : "frequency", where a weight of k counts as k rows, or "sampling", which gets sandwich errors. By
        default, weights are sampling weights if any is fractional, or if `strata` or `fpc` is given.
    cov : "HC0", "HC1", "HC3" or "cluster", for robust standard errors. `cluster` alone implies the last.
    cluster : The column of clusters or of a survey's PSUs, or a list of two or three for multi-way clustering.
    strata, fpc : The columns of a survey's strata, and of each stratum's number of PSUs in the population.
    subset : A condition such as "age >= 20 and sex == 'f'". Rows outside it stay in a survey's design.
    firth : Use Firth's penalised likelihood, whether or not the outcome is separated.
    event : The outcome's label whose probability is modelled. The default is the later one in sorted order, or the
        word for yes.
    reference : The reference level of categories, as in {"rank": 4}.
    on_separation : What to return where no maximum-likelihood estimate exists: "firth", "ridge", or "raise".
    quadrature : For random effects, the number of adaptive points for each effect, where 1 is Laplace's method.
        "auto" adds points until the estimates settle, if there is one grouping factor with one or two effects.
    missing : "drop" leaves incomplete rows out. "indicator" gives a category a level for its gaps, and a number its
        median and the term missing(x).
    unseen : What a level that the fit never saw gives: "raise", "nan", or the "average" effect of its column.
    min_frequency : Levels with fewer rows than this, or under 1 a smaller share of them, are pooled into one.
    **options : As in `LogitRegression`: alpha, l1_ratio, standardize, penalty_factors, lower_bounds, upper_bounds,
        solver, random_state and n_jobs. For a file: encoding, sheet, separator, decimal, date_order and header_row.
        `stream=True` or `False` overrides the choice by size, and `scheduler` is the address of a Dask cluster.
    """
    return _fit(
        "binomial", formula, data, link=link, trials=trials, weights=weights, offset=offset, cov=cov, cluster=cluster,
        weight_type=weight_type, strata=strata, fpc=fpc, subset=subset, firth=firth, event=event, reference=reference,
        on_separation=on_separation, quadrature=quadrature, missing=missing, unseen=unseen,
        min_frequency=min_frequency, **options,
    )  # fmt: skip


def multinomial(formula: str, data: Any, **options: Any) -> Result:
    """Fit unordered classes against a baseline: the first, or the one that `reference` gives for the outcome.

    The options are those of `logit`, without link, trials, offset, event and bounds.
    """
    return _fit("multinomial", formula, data, **options)


def ordinal(formula: str, data: Any, order: Sequence[Any] | None = None, **options: Any) -> Result:
    """Fit ordered classes with proportional odds. `order` lists them from the lowest, unless they are numbers.

    The options are those of `logit`, without link, trials, event and firth.
    """
    return _fit("ordinal", formula, data, order=order, **options)


def conditional(formula: str, data: Any, strata: str, **options: Any) -> Result:
    """Fit a binary outcome within matched `strata`, by the exact conditional likelihood.

    The options are those of `logit`, without link, trials, firth, fpc and sampling weights.
    """
    return _fit("conditional", formula, data, strata=strata, **options)


def _fit(model: str, formula: str, data: Any, **options: Any) -> Result:
    request = make_request(model, formula, options)
    return Result(estimate(_dataset(request, data), request.settings))


def _dataset(request: Request, data: Any) -> Dataset:
    """The readers of files and of Dask frames are imported only if they are needed."""
    if isinstance(data, str | os.PathLike):
        from logitkit.dataset.from_files import from_files
        from logitkit.files import open_tables

        return from_files(request, open_tables(data, **request.reading))
    if request.reading or request.stream is not None:
        option = next(iter(request.reading), "stream")
        raise InputError(f"{option}= applies only to a file, and the data is a table. Drop it.")
    if is_dask(data):
        from logitkit.dataset.from_dask import from_dask_frame

        return from_dask_frame(request, data)
    if request.scheduler is not None:
        raise InputError("scheduler= applies to files and Dask frames, and this table is in memory. Drop it.")
    return from_table(request, data)
