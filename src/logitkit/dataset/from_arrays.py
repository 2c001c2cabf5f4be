"""X and y, to a Dataset: as they are for the classifier, and with a sample design for `infer`."""

from dataclasses import replace
from typing import Any

import numpy as np

from logitkit.arrays import Floats
from logitkit.dataset.dataset import Dataset
from logitkit.dataset.observations import Observations, private_table
from logitkit.dataset.sampling import question_frequencies, settle, with_groups
from logitkit.dataset.settings import ArraySettings, Settings, covariance_named
from logitkit.dataset.targets import class_factors, read_targets, read_weights
from logitkit.design import Table, as_table
from logitkit.design.columns import Column
from logitkit.design.plans import CLUSTERS
from logitkit.design.preparing import prepare_columns
from logitkit.design.tables import library_of
from logitkit.design.values import as_level, unused_name
from logitkit.design.weights import CLASS_WEIGHTS, are_sampling_weights
from logitkit.errors import InputError
from logitkit.matrices import Matrix, for_fitting, from_blocks
from logitkit.model.features import Features, as_array, has_plain_numbers, training_labels, training_table
from logitkit.partitions import is_dask, per_row, require_aligned
from logitkit.privacy import Shareable


def from_arrays(
    settings: ArraySettings,
    X: Any,
    y: Any,
    sample_weight: Any = None,
    offset: Any = None,
    features: Features | None = None,
    classes: Any = None,
) -> Dataset:
    """`features` and `classes` are learnt unless given. A large X is not copied, and rows of weight 0 stay in."""
    require_aligned(X=X, y=y, sample_weight=sample_weight, offset=offset)
    if is_dask(X):
        from logitkit.dataset.from_dask import from_dask_arrays

        return from_dask_arrays(settings, X, y, sample_weight, offset)
    if features is None:
        features, matrix = _learn_features(settings, X, sample_weight)
    else:
        matrix = features.read(X, settings.intercept, settings.owner, settings.n_jobs)[0]
    n_rows, factors = matrix.n_rows, None
    targets = read_targets(y, n_rows, sample_weight, settings.class_weight, classes)
    if settings.class_weight is not None:
        factors = class_factors(targets, per_row("sample_weight", sample_weight, n_rows))
    no_variables = Table((), {}.__getitem__, n_rows)  # the classifier reads nothing back
    rows = Observations(no_variables, targets.y, targets.weights, offset=per_row("offset", offset, n_rows))
    return Dataset.of_arrays(
        settings, features, targets.classes, offset, rows=rows, matrix=matrix, class_factors=factors
    )


def _learn_features(settings: ArraySettings, X: Any, sample_weight: Any) -> tuple[Features, Matrix]:
    labels, intercept, treatment = training_labels(X), settings.intercept, settings.treatment
    if not treatment.keeps_missing and (labels is None or has_plain_numbers(X)):
        array = as_array(X)
        return Features(array.shape[1], labels), for_fitting(array, intercept, settings.n_jobs)
    table = training_table(X)
    weights = read_weights(sample_weight, table.n_rows) if treatment.adds_levels and table.n_rows else None
    design, encoded = prepare_columns(
        table,
        intercept=intercept,
        all_levels=settings.all_levels,
        n_jobs=settings.n_jobs,
        treatment=treatment,
        weights=weights,
    )
    matrix = from_blocks(encoded.blocks, table.n_rows, intercept, n_jobs=settings.n_jobs)
    return Features(len(table), labels, design), matrix


def with_sample_design(
    dataset: Dataset,
    settings: Settings,
    X: Any,
    sample_weight: Any,
    *,
    cov: str | None,
    weight_type: str | None,
    cluster: Any,
    strata: Any,
    fpc: Any,
) -> Dataset:
    """What a formula would have made of the rows of `from_arrays`: a copy of those that count, and their sampling."""
    whole, design, family = dataset.require_rows("infer"), dataset.design, dataset.family
    n_rows, kept = len(whole.y), np.flatnonzero(whole.sizes_or_ones() > 0)
    given = per_row("sample_weight", sample_weight, n_rows)
    factors = None if set(dataset.class_factors or [1]) == {1} else np.array(dataset.class_factors)
    roles, sampled = _roles_and_columns(dataset, _design_columns(cluster, strata, fpc, n_rows), given, factors)

    if strata is not None or fpc is not None:
        weight_type = weight_type or "sampling"
    is_sampling = are_sampling_weights(given, weight_type)
    has_frequencies = given is not None and not is_sampling
    cov = covariance_named(cov, roles, family.is_matched)
    if factors is not None and cov is None and not (is_sampling or settings.penalty.shrinks):
        cov = "HC0"
    settings = replace(settings, cov=cov)
    settings.check_size(design, family)

    used = dataset.take(kept)  # a copy, so later changes to X do not reach the result
    rows, matrix = used.require_rows("infer"), used.matrix
    assert matrix is not None
    # Class weights multiply frequencies, or join sampling weights. cov="model" takes them for frequencies too.
    if is_sampling:
        rows = rows._replace(sampling_weights=rows.weights)
    elif factors is not None and cov != "model":
        rows = rows._replace(sampling_weights=factors[rows.y.astype(np.intp)])
    unstored = [name for name in design.variables if name not in design.plain_columns]
    table = (training_table(X) if dataset.features.design else as_table({})).select(unstored, kept)
    rows = rows._replace(table=private_table(design, table, matrix), y=rows.y.astype(np.float64), kept=kept)
    n_cases = rows.counted().totals().weight
    sampling = settle(settings, roles, rows.sampling_weights is not None, rows.totals().weight / n_cases)
    rows, sampling = with_groups(rows, sampling, roles, sampled, family, has_frequencies)

    classes = tuple(map(as_level, dataset.classes.tolist()))
    notes = [f"Left out the rows of weight 0: {n_rows - len(kept):,}."] if len(kept) < n_rows else []
    notes.append(family.outcome_note("y", classes))
    if factors is not None:
        notes.append("The fit and its likelihoods include the class weights.")
    if has_frequencies and weight_type is None:
        notes += question_frequencies(settings, "sample_weight", len(kept), n_cases)
    return replace(
        used,
        predictors=design,
        classes=classes,
        roles=roles,
        rows=rows,
        sampling=sampling,
        class_factors=None if factors is None else tuple((factors / sampling.weight_scale).tolist()),
        notes=list(map(Shareable, notes)),
        library=library_of(X),
    )


def _roles_and_columns(
    dataset: Dataset, columns: dict[str, Any], weights: Floats | None, factors: Floats | None
) -> tuple[dict[str, str], Table]:
    """Arguments have no names, so each is called after its role, in brackets if a predictor is called that too."""
    rows = dataset.require_rows("infer")
    filled = [*columns, *(role for role in ("weights", "offset") if getattr(rows, role) is not None)]
    roles = {role: unused_name(role, dataset.design.variables) for role in filled}
    if factors is not None:
        roles["weights"] = CLASS_WEIGHTS
    if weights is not None:
        columns = columns | {"weights": weights}
    return roles, as_table({roles[role]: values for role, values in columns.items()} or {"y": rows.y})


def _design_columns(cluster: Any, strata: Any, fpc: Any, n_rows: int) -> dict[str, Column]:
    """The checked column for each role that was given."""
    ways = [cluster]
    if hasattr(cluster, "columns"):
        ways = list(as_table(cluster).values())
    elif getattr(cluster, "ndim", 1) == 2:
        ways = list(cluster.T)
    elif isinstance(cluster, list | tuple) and 0 < len(cluster) <= len(CLUSTERS) and np.ndim(cluster[0]):
        ways = list(cluster)
    if not 0 < len(ways) <= len(CLUSTERS):
        raise InputError(f"cluster may have one, two or three columns, not {len(ways):,}.")
    given = dict(zip(CLUSTERS, ways, strict=False)) | {"strata": strata, "fpc": fpc}
    columns = {role: as_table({role: values})[role] for role, values in given.items() if values is not None}
    for role, column in columns.items():
        if len(column) != n_rows or not column.complete:
            option = "cluster" if role in CLUSTERS else role
            raise InputError(f"{option} needs a label for each of the {n_rows:,} rows, with none missing.")
    if "fpc" in columns and not (columns["fpc"].numbers >= 0).all():
        raise InputError("fpc must be numbers of PSUs in the population, or sampling fractions.")
    return columns
