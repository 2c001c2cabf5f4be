"""The "fit" section of a model file or a pickle: what estimates add to their model. See docs/model-format.md.

A file is for sharing, so it leaves out summaries that amount to rows. A pickle gives back the same result.
"""

import math
import re
from dataclasses import replace
from typing import Any

import numpy as np

from logitkit.arrays import Floats
from logitkit.checked_json import Node, written
from logitkit.design import Design
from logitkit.design.bins import Bins, Intervals
from logitkit.design.storing import bins_to_data, intervals_from_data
from logitkit.design.variables import by_variable, filled_columns
from logitkit.errors import LogitkitWarning, warn
from logitkit.inference.descriptions import Description
from logitkit.inference.estimates import Estimates, Separated, Statistics
from logitkit.inference.population import Population, Tabulation, own_bins
from logitkit.model.document import FilePath, envelope, opened, write_document
from logitkit.model.model import Model
from logitkit.model.stored import model_from, model_section
from logitkit.privacy import MIN_ROWS, Shareable, for_files, is_rare, is_withheld
from logitkit.result.saving_variances import variances_data, variances_from

METHODS = ("mle", "firth", "penalized")
COVARIANCES = ("model", "HC0", "HC1", "HC3", "cluster", "survey")
ROLES = ("weights", "trials", "cluster", "strata")
LATER_ROLES = ("cluster2", "cluster3", "fpc")  # since version 2
WEIGHT_TYPES = ("frequency", "sampling")
# Version 1 held every note. These are the ones that quote cells or count a rare level's rows.
QUOTING_IN_VERSION_1 = re.compile(r"', read |holds codes such as|which is a note|no row used has| [1-4] rows? where")


def save(estimates: Estimates, path: FilePath, covariance: bool) -> None:
    estimates = estimates.detached()
    root = written(estimates.root) if covariance and estimates.root is not None else None
    if root is not None:
        _warn_of_lone_rows(estimates)
    population = estimates.population and _shareable_population(estimates, estimates.population)
    section = _fit_section(estimates, _shareable_variables(estimates), population, root)
    write_document(path, model=model_section(estimates.model, n_rows=estimates.nobs), fit=section)


def _warn_of_lone_rows(estimates: Estimates) -> None:
    """The information's row for a level is the weighted sum of its rows' columns, and the covariance is its inverse."""
    binned = {factor.name for factor in estimates.model.design.factors if factor.expr.op == "bin"}  # of one column
    for name, (counts, _) in estimates.descriptions.items():
        if counts is not None and 1 in map(sum, counts) and name not in binned:
            advice = "Before sharing the file, fit with min_frequency= or save with covariance=False."
            warn(LogitkitWarning(f"A level of {name!r} has one row, which the saved covariance gives away. {advice}"))
            return


def to_state(estimates: Estimates) -> dict[str, Any]:
    """What a pickle holds. The root stays an array, since it may have millions of entries."""
    estimates = estimates.detached()
    section = _fit_section(estimates, _whole_variables(estimates), estimates.population, estimates.root)
    return envelope(model=model_section(estimates.model), fit=section)


def from_state(state: dict[str, Any]) -> Estimates:
    document = opened(state)
    return estimates_from(model_from(document["model"]), document["fit"], document["version"].count())


def _fit_section(
    estimates: Estimates, variables: dict[str, Any], population: Population | None, root: Any
) -> dict[str, Any]:
    covariance = {
        "type": estimates.cov_type,
        "root": root,
        "model_errors": None if estimates.model_errors is None else written(estimates.model_errors),
        "profiles": None if estimates.profiles is None else written(estimates.profiles),
    }
    return {
        "method": estimates.method,
        "penalty": estimates.penalty,
        "converged": bool(estimates.converged),
        "separated_terms": estimates.separation and list(estimates.separation.terms),
        "columns": {role: estimates.model.roles.get(role) for role in (*ROLES, *LATER_ROLES)},
        "notes": list(map(str.__str__, for_files(estimates.notes))),  # plain text, so that a pickle names no class
        "doubts": list(estimates.doubts),
        "library": estimates.library,
        "statistics": _statistics_data(estimates.statistics),
        "variables": variables,
        "covariance": None if root is None else covariance,
        **({"random": variances_data(estimates.variances, root is not None)} if estimates.variances else {}),
        **({"population": _population_data(estimates.model.design, population)} if population else {}),
    }


def _statistics_data(statistics: Statistics) -> dict[str, Any]:
    figures = ("loglik", "penalized_loglik", "deviance", "null_deviance", "sum_weights", "class_totals")
    counts = ("nobs", "n_clusters", "n_strata", "n_informative_strata", "df_resid", "n_imputations", "n_absorbed")
    values = statistics._asdict()
    return {
        **{name: written(values[name]) for name in (*figures, "class_counts")},
        **{name: values[name] and int(values[name]) for name in counts},
        "weight_type": statistics.weight_type,
        "subset": statistics.subset,
        "matched_variables": list(statistics.matched_variables),
        "untestable": list(map(int, statistics.untestable)),
    }


def _whole_variables(estimates: Estimates) -> dict[str, Any]:
    return {
        name: {"counts": written(counts)}
        if quartiles is None
        else {"quartiles": written(quartiles[1:4]), "range": written(quartiles[::4])}
        for name, (counts, quartiles) in estimates.descriptions.items()
    }


def _population_data(design: Design, population: Population) -> dict[str, Any]:
    def entry(tabulation: Tabulation, own: Bins | None = None) -> dict[str, Any]:
        return ({} if own else bins_to_data(tabulation.bins)) | {"counts": written(tabulation.counts)}

    factors = list(map(entry, population.factors, map(own_bins, design.factors)))
    return {"factors": factors, "scores": list(map(entry, population.scores))}


def _shareable_population(estimates: Estimates, population: Population) -> Population:
    """Counts are hidden as they are among the variables, but for those that a `bin()`'s weights of evidence give."""
    factors, may_be_nested = [], _may_be_nested(estimates)
    for factor, (bins, counts) in zip(estimates.model.design.factors, population.factors, strict=True):
        is_whole = factor.expr.op == "bin"
        factors.append(Tabulation(bins, counts if is_whole else _without_rare(counts, estimates.nobs, may_be_nested)))
    return Population(factors, [_without_rare_scores(scores, estimates.nobs) for scores in population.scores])


def _without_rare_scores(scores: Tabulation, n_rows: int) -> Tabulation:
    """A model with few distinct scores has a bin for each, which may be a rare level's. Those join a neighbour."""
    assert isinstance(scores.bins, Intervals)
    edges, counts = list(scores.bins.edges), scores.counts.copy()
    while edges and len(rare := np.flatnonzero(is_rare(counts, n_rows)[:-1])):
        low = min(rare[0], len(edges) - 1)
        counts[low + 1] += counts[low]
        counts = np.delete(counts, low, axis=0)
        del edges[low]
    return Tabulation(replace(scores.bins, edges=tuple(edges)), counts)


def _may_be_nested(estimates: Estimates) -> bool:
    """Nested categories, as towns are in regions, give each other's counts. They are aliased, unless penalised."""
    n_counted = sum(description.counts is not None for description in estimates.descriptions.values())
    return n_counted > 1 and (estimates.method == "penalized" or estimates.n_params < len(estimates.model.params))


def _shareable_variables(estimates: Estimates) -> dict[str, Any]:
    """Summaries, without those that amount to rows: an ID's counts are its outcome, and an extreme is one row's."""
    may_be_nested, filled = _may_be_nested(estimates), filled_columns(estimates.model.design)
    # A conditional model counts only the rows of its informative strata.
    n_rows = estimates.nobs
    if estimates.model.family.is_matched:
        n_rows = min(n_rows, math.ceil(sum(estimates.statistics.class_totals)))
    variables: dict[str, Any] = {}
    for name, (counts, quartiles) in estimates.descriptions.items():
        if counts is not None:
            kept, gaps = np.array(counts), (estimates.descriptions.get(f"missing({x})") for x in filled.get(name, ()))
            if any(each is not None and is_rare(np.array(each.counts), n_rows).any() for each in gaps):
                kept = np.full(kept.shape, np.nan)  # the observed rows' counts give those of the gaps
            variables[name] = {"counts": written(_without_rare(kept, n_rows, may_be_nested))}
        elif quartiles is not None and estimates.nobs >= 4 * MIN_ROWS:
            variables[name] = {"quartiles": written(quartiles[1:4]), "range": written(_rounded_inwards(*quartiles))}
    return variables


def _without_rare(counts: Floats, n_rows: int, may_be_nested: bool) -> Floats:
    is_hidden = is_withheld(counts, n_rows)
    return np.where(is_hidden[:, None] | (may_be_nested and is_hidden.any()), np.nan, counts)


def _rounded_inwards(low: float, first: float, median: float, third: float, high: float) -> list[float]:
    """To a power of ten that is at most a twentieth of the range. Outwards could leave a transform's domain."""
    if not 1e-300 < high - low < math.inf:
        return [first, third]
    digits = -math.floor(math.log10((high - low) / 20))
    step, lower, upper = 10.0**-digits, round(low, digits), round(high, digits)
    if lower < low:
        lower = round(lower + step, digits)
    if upper > high:
        upper = round(upper - step, digits)
    return [min(lower, first), max(upper, third)]


def estimates_from(model: Model, node: Node, version: int) -> Estimates:
    """From the "fit" section. `model` is that of the "model" section."""
    n_params, n_classes = len(model.params), len(model.classes or (0, 1))
    named = {role: node["columns"][role].optional(Node.text) for role in ROLES}
    named |= {role: node["columns"].get(role).optional(Node.text) for role in LATER_ROLES}
    roles = model.roles | {role: name for role, name in named.items() if name is not None}
    statistics = _statistics(node["statistics"], n_classes, n_params)
    has_strata, has_informative = statistics.n_strata is not None, statistics.n_informative_strata is not None
    node["statistics"].require(has_informative == model.family.is_matched, "miscounts the informative strata")
    node["statistics"].require(has_strata or not model.family.is_matched, "lacks the number of strata")
    node["statistics"].require(bool(statistics.n_absorbed) == model.has_absorbed_effects, "miscounts absorbed effects")
    covariance = node["covariance"].optional(_covariance, n_params) or {}
    needed = {
        "trials": model.classes is None,
        "strata": has_strata,
        "cluster": covariance.get("cov_type") == "cluster",
    }
    node["columns"].require(all(role in roles for role in needed if needed[role]), "lacks a column that the fit used")
    node["statistics"].require(not needed["cluster"] or statistics.n_clusters, "lacks the number of clusters")
    if (m := statistics.n_imputations) is not None:
        node["statistics"].require(m > 1 and statistics.df_resid is not None, "is not that of pooled fits")
        node["covariance"].require(not covariance or covariance["root"].shape[1] > m, "lacks the imputations' columns")
    separated = node["separated_terms"].optional(Node.texts)
    return Estimates(
        replace(model, roles=roles),
        method=node["method"].choice(METHODS),
        statistics=statistics,
        notes=[x if version == 1 and QUOTING_IN_VERSION_1.search(x) else Shareable(x) for x in node["notes"].texts()],
        separation=None if separated is None else Separated(separated),
        penalty=node["penalty"].optional(Node.text),
        converged=node["converged"].flag(),
        library=node["library"].text(),
        kept_descriptions=_descriptions(node["variables"], by_variable(model.design), n_classes),
        kept_doubts=tuple(node.get("doubts").optional(Node.texts) or ()),
        kept_population=node.get("population").optional(_population, model, n_classes),
        variances=variances_from(node.get("random"), model, covariance.get("root")),
        **covariance,
    )


def _statistics(node: Node, n_classes: int, n_params: int) -> Statistics:
    class_counts = node.get("class_counts").optional(Node.numbers, n_classes)
    statistics = Statistics(
        class_totals=tuple(node["class_totals"].numbers(n_classes).tolist()),
        nobs=node["nobs"].count(),
        penalized_loglik=node["penalized_loglik"].optional(Node.number),
        df_resid=node.get("df_resid").optional(Node.count),
        n_imputations=node.get("n_imputations").optional(Node.count),
        n_absorbed=node.get("n_absorbed").optional(Node.count) or 0,
        weight_type=node.get("weight_type").optional(Node.choice, WEIGHT_TYPES),
        class_counts=None if class_counts is None else tuple(class_counts.tolist()),
        subset=node.get("subset").optional(Node.text),
        matched_variables=tuple(node.get("matched_variables").optional(Node.texts) or ()),
        untestable=tuple(place.count() for place in node.get("untestable").optional(Node.items) or ()),
        **{name: node[name].number() for name in ("loglik", "deviance", "null_deviance", "sum_weights")},  # type: ignore[arg-type]
        **{name: node[name].optional(Node.count) for name in ("n_clusters", "n_strata", "n_informative_strata")},  # type: ignore[arg-type]
    )
    sizes = statistics.nobs, statistics.sum_weights, sum(statistics.class_totals)
    node.require(all(0 < size < math.inf for size in sizes) and min(statistics.class_totals) >= 0, "counts no rows")
    node.require(statistics.loglik != (statistics.null_deviance - statistics.deviance) / 2, "has a perfect null model")
    node.require(statistics.df_resid != 0, "has no degrees of freedom")
    node.require(all(place < n_params for place in statistics.untestable), "names a parameter that the model lacks")
    if statistics.class_counts is not None:
        node.require(0 < sum(statistics.class_counts) < math.inf, "counts no rows")
    return statistics


def _covariance(node: Node, n_params: int) -> dict[str, Any]:
    return {
        "cov_type": node["type"].choice(COVARIANCES),
        "root": node["root"].matrix(n_params),
        "model_errors": node["model_errors"].optional(Node.numbers, n_params),
        "kept_profiles": node["profiles"].optional(Node.matrix, n_params, 3),
    }


def _population(node: Node, model: Model, n_classes: int) -> Population:
    def tabulation(entry: Node, bins: Bins | None) -> Tabulation:
        bins = bins or intervals_from_data(entry)
        counts = entry["counts"].matrix(bins.missing + 1, n_classes)
        entry.require(not ((counts < 0) | np.isinf(counts)).any(), "has a count that is negative or infinite")
        entry.require(np.isnan(counts).any() or counts.sum(axis=0).all(), "counts no rows")
        return Tabulation(bins, counts)

    factors = model.design.factors
    scores = [tabulation(entry, None) for entry in node["scores"].items(model.n_outputs)]
    node["scores"].require(np.isfinite(scores[0].counts).all(), "lacks a count")
    return Population(list(map(tabulation, node["factors"].items(len(factors)), map(own_bins, factors))), scores)


def _descriptions(node: Node, design: Design, n_classes: int) -> dict[str, Description]:
    descriptions = {}
    for name, entry in node.fields().items():
        entry.require(name in design.variables, "is not a variable of the model")
        category = design.categories.get(name)
        if category or "counts" in entry:
            counts = entry["counts"].matrix(len(category.levels) if category else 2, n_classes)
            descriptions[name] = Description(counts.tolist(), None)
        else:
            values = np.insert(entry["range"].numbers(2), 1, entry["quartiles"].numbers(3))
            entry.require(np.isfinite(values).all(), "should be finite")
            descriptions[name] = Description(None, values.tolist())
    return descriptions
