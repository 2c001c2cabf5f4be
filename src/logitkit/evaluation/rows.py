"""The rows that a model is judged on: its own, or those of a table or file."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import starmap
from typing import Any, NamedTuple

import numpy as np

from logitkit.arrays import Bools, Floats, Ints
from logitkit.dataset.dataset import Dataset
from logitkit.dataset.observations import Observations
from logitkit.dataset.sampling import Sampling
from logitkit.dataset.selection import checked_role, select_rows, summarise
from logitkit.design import Categorical, Plan, Table, as_table
from logitkit.design.calls import Spec
from logitkit.design.design import variables_of
from logitkit.design.expressions import column, columns_in, number
from logitkit.design.parsing import Formula
from logitkit.design.plans import SAMPLE_DESIGN, clusters_in, read_subset
from logitkit.design.treatment import Treatment
from logitkit.design.values import listed
from logitkit.design.weights import are_sampling_weights
from logitkit.errors import InputError
from logitkit.evaluation.ranking import INDEPENDENT, Dependence
from logitkit.families import Binomial
from logitkit.inference.estimates import Estimates
from logitkit.matrices.codes import distinct
from logitkit.model.fallbacks import warn_of_fallbacks
from logitkit.model.model import NEW_GROUP, LinearPredictor, Model
from logitkit.privacy import Shareable

MAX_GATHERED_ROWS = 20_000_000


class ScoredRows(NamedTuple):
    """Rows with their predictions and their true outcomes."""

    eta: Floats
    counts: Floats  # [row, class]: the weight of each class
    in_sample: bool
    notes: list[str]
    log_binomial: float = 0.0  # the log of the binomial coefficients, which a fit's log-likelihood includes
    dependence: Dependence = INDEPENDENT
    positions: Ints | None = None  # in the table or file; None if they are all of it, or were streamed


def require_risks(model: Model, purpose: str) -> None:
    if model.is_matched:
        raise InputError(
            f"{purpose} is not defined for conditional models, which give no row a probability of its own. "
            "Judge them by their likelihood, or fit an unconditional model."
        )


def with_outcome(model: Model, outcome: str | None) -> Model:
    """The model, reading its outcome from the column named."""
    known = model.design.outcome
    if outcome is None:
        if known is None:
            raise InputError("This model was fitted without a formula. Name the column of true labels with outcome=.")
        return model
    source = Categorical(outcome, column(outcome), model.classes) if model.classes else known
    assert source is not None
    return replace(model, design=replace(model.design, outcome=replace(source, name=outcome, expr=column(outcome))))


def class_factors(dataset: Dataset) -> Floats:
    """A classifier's class weights. They steer its fit, but are not rows to be judged or resampled."""
    return np.array(dataset.class_factors or 1.0)


def own_rows(estimates: Estimates, purpose: str) -> ScoredRows:
    model, dataset = estimates.model, estimates.require_dataset(f"{purpose} without a table")
    if dataset.rows is None and estimates.nobs > MAX_GATHERED_ROWS:
        raise InputError(
            f"{purpose} ranks every row's score in memory, and allows {MAX_GATHERED_ROWS:,} streamed or distributed "
            f"rows, where this fit has {estimates.nobs:,}. Give it a table of held-out rows."
        )

    factors, n_ways = class_factors(dataset), len(clusters_in(model.roles))

    def score(part: Observations) -> tuple[Any, ...]:  # it may be sent to a worker, so it holds only the model
        eta = model.linear_predictor(part.table, part.offset)
        counts = part.class_counts(model.family.n_classes) / factors
        ways = () if part.cluster is None else part.cluster.T[:n_ways]
        return eta, counts, part.counted().sizes_or_ones(), *ways

    eta, counts, cases, *ways = map(np.concatenate, zip(*dataset.parts.gather(score), strict=True))
    sampling_weights = None
    if estimates.weight_type == "sampling":
        counts *= cases.sum() / counts.sum()  # which is 1 already, unless the fit has a penalty or class weights
        sampling_weights = counts.sum(axis=1) / cases
    clusters = tuple(codes for met, codes in map(distinct, ways) if len(met) > 1)
    dependence = Dependence(sampling_weights, clusters, estimates.df_resid)
    return ScoredRows(eta, counts, True, [], 0.0, dependence, dataset.rows.table.origin if dataset.rows else None)


def labelled_rows(model: Model, eta: Floats, codes: Any, weights: Floats | None) -> ScoredRows:
    """Rows that a classifier has scored, with their labels' positions among its classes."""
    rows = Observations(as_table({}), codes, weights=weights)
    is_unseen = np.isnan(eta if eta.ndim == 1 else eta[:, 0])  # anything else would have raised
    notes = _unseen_notes(is_unseen, "")
    if weights is not None or notes:
        if not len(used := np.flatnonzero(~is_unseen & (rows.sizes_or_ones() > 0))):
            raise InputError(" ".join(["There are no rows to evaluate.", *notes]))
        eta, rows = eta[used], _with_sampling_weights(rows.take(used), None)
    counts = rows.class_counts(model.family.n_classes)
    return ScoredRows(eta, counts, False, notes, dependence=Dependence(rows.sampling_weights))


def _unseen_notes(is_unseen: Bools, where: str) -> list[str]:
    if not (count := np.count_nonzero(is_unseen)):
        return []
    return [Shareable(f"Left out {count:,} of {len(is_unseen):,} rows with an unseen level{where}.")]


def _with_sampling_weights(rows: Observations, weight_type: str | None) -> Observations:
    """The rows, with any sampling weights marked as such and scaled to a mean of 1."""
    if rows.weights is None or not are_sampling_weights(rows.weights, weight_type):
        return rows
    return Sampling("sampling", float(rows.weights.mean())).weighted(rows)


def new_rows(
    model: Model, estimates: Estimates | None, data: Any, weights: str | None, reading: dict[str, Any]
) -> ScoredRows:
    """Incomplete rows are left out and counted, as in a fit. So are those with an unseen level that has no effect."""
    design, roles = model.design, {role: name for role, name in model.roles.items() if role not in SAMPLE_DESIGN}
    roles |= {} if weights is None else {"weights": weights}
    table, notes = _whole_table(model, estimates, data, roles, set() if weights else {"weights"}, reading)
    if weights is None and "weights" in roles and roles["weights"] not in table:
        absent = roles.pop("weights")
        notes.append(Shareable(f"There is no column {absent!r}, which weighted the fit, so each row counts once."))

    treatment = Treatment(keeps_missing=design.fills is not None)
    rows = select_rows(_plan(design.outcome, model.inputs.factors, roles)._replace(treatment=treatment), table)
    if rows.left_out and (n_incomplete := rows.left_out.n_incomplete):
        causes = ", ".join(f"{name} ({count:,})" for name, count in rows.left_out.missing.items())
        notes.append(Shareable(f"Left out {n_incomplete:,} of {table.n_rows:,} rows with missing values in {causes}."))
    if not rows.table.n_rows:
        raise InputError(" ".join(["There are no complete rows of any weight to evaluate.", *notes[-1:]]))
    y, trials = design.encode_outcome(rows.table), rows.trials
    if trials is not None:
        summarise(_plan(design.outcome, (), roles), rows)  # checks the successes against the trials
        trials = np.rint(trials)
    seen = Observations(rows.table, np.rint(y), weights=rows.weights, trials=trials)
    scored = replace(model, design=design.skipping_unseen()).score_table(rows.table)
    warn_of_fallbacks(design, rows.table)
    eta, is_unseen = _scores(model, scored), scored.encoded.unseen_rows & (design.unseen != "average")
    notes += _unseen_notes(is_unseen, f" of {listed([*scored.encoded.unseen])}")
    if scored.variance is not None:
        notes.append(Shareable(f"Gave {NEW_GROUP} in {np.count_nonzero(scored.variance):,} of {len(eta):,} rows."))
    if n_unknown := np.count_nonzero(scored.unscored & ~is_unseen):
        notes.append(Shareable(f"Left out {n_unknown:,} rows whose prediction the training rows do not determine."))
    if len(known := np.flatnonzero(~scored.unscored)) < len(eta):
        if not len(known):
            raise InputError(f"There are no rows to evaluate. {notes[-1]}")
        eta, seen = eta[known], seen.take(known)
    has_fitted_weights = roles.get("weights") == model.roles.get("weights")
    seen = _with_sampling_weights(seen, estimates.weight_type if estimates and has_fitted_weights else None)
    counts, dependence = seen.class_counts(model.family.n_classes), Dependence(seen.sampling_weights)
    return ScoredRows(eta, counts, False, notes, seen.totals().log_binomial, dependence, seen.table.origin)


def _scores(model: Model, linear: LinearPredictor) -> Floats:
    """Linear predictors. In a group that a mixed fit never saw, it is the one that gives the averaged probability."""
    if linear.variance is None:
        return linear.eta
    if model.has_several_classes:
        raise InputError("evaluate cannot judge an ordinal mixed model in groups that the fit never saw. Use predict.")
    averaged = model.probabilities(linear.eta, linear.variance).clip(1e-300, 1 - 1e-16)
    return np.where(linear.variance > 0, model.family.link.quantile(averaged), linear.eta)


def unlabelled_rows(estimates: Estimates, data: Any, reading: dict[str, Any]) -> Iterator[tuple[Table, Floats]]:
    """A table, or each batch of a file, with the rows' weights: by the fit's columns, where the rows have them."""
    model = replace(estimates.model, design=replace(estimates.model.design, outcome=None))
    roles = {role: name for role, name in model.roles.items() if role in ("weights", "trials")}
    tables: Iterable[Table]
    if isinstance(data, str | os.PathLike) and estimates.statistics.subset is None:
        from logitkit.model.file_rows import checked_batches, table_of

        tables = starmap(table_of, checked_batches(model, data, dict.fromkeys(roles.values(), "number"), **reading))
    else:
        tables = [_whole_table(model, estimates, data, roles, set(roles), reading)[0]]
    for table in tables:
        weights = np.ones(table.n_rows)
        for role, name in roles.items():
            if name in table:
                weights *= np.nan_to_num(checked_role(table, role, name))
        yield table, weights


def _whole_table(
    model: Model,
    estimates: Estimates | None,
    data: Any,
    roles: dict[str, str],
    optional: set[str],
    reading: dict[str, Any],
) -> tuple[Table, list[str]]:
    """The rows of a table or file that are in the fit's subset. A file may lack the columns of `optional` roles."""
    condition = estimates.statistics.subset if estimates else None
    if isinstance(data, str | os.PathLike):
        table, notes = _read(model, data, roles, optional, condition, reading)
    elif reading:
        raise InputError(f"{next(iter(reading))}= applies only to a file, and the data is a table. Drop it.")
    else:
        table, notes = model.table_of(data), []
    if condition is None:
        return table, notes
    subset = read_subset(condition, table)
    if absent := [name for name in columns_in(subset.expr) if name not in table]:
        return table, [*notes, Shareable(f"There is no column {absent[0]!r}, so the fit's subset was not applied.")]
    if (inside := select_rows(_plan(Spec("", number(0)), (), {})._replace(subset=subset), table).kept) is None:
        return table, notes
    note = f"Left out {table.n_rows - len(inside):,} of {table.n_rows:,} rows outside the fit's subset."
    origin = inside if table.origin is None else table.origin[inside]
    return Table(table, lambda name: table[name].take(inside), len(inside), origin), [*notes, Shareable(note)]


def _plan(outcome: Any, factors: Any, roles: dict[str, str]) -> Plan:
    """Enough of a fit's plan to select the complete rows, and to check their weights and trials."""
    first, *specs = (Spec(factor.name, factor.expr) for factor in (outcome, *factors))
    return Plan(Formula("", first, tuple(specs), (), True), Binomial.name, roles, None, None, {})


def _read(
    model: Model, path: Any, roles: dict[str, str], optional: set[str], subset: str | None, reading: dict[str, Any]
) -> tuple[Table, list[str]]:
    from logitkit.files import open_table
    from logitkit.model.file_rows import column_types, present_in, table_of

    file, design = open_table(path, **reading), model.design
    if design.outcome is not None:
        outcome = dict.fromkeys(variables_of([design.outcome]), "text")
        design = replace(design, factors=(*design.factors, design.outcome), variables=outcome | design.variables)
    types = column_types(replace(model, design=design)) | dict.fromkeys(roles.values(), "number")
    file.find_header(types)
    for role in optional & roles.keys():
        if not present_in(file, [roles[role]]):
            del types[roles[role]]
    judged = [] if subset is None else present_in(file, columns_in(read_subset(subset, file.header).expr))
    read = file.read(dict.fromkeys([*types, *judged]), types=types)
    return table_of(read.frame, read.rows), read.notes
