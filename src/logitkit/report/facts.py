"""What was fitted and how, in words: the head of a summary, and the footnotes of a paper's table."""

import math
from collections.abc import Iterator

import numpy as np

from logitkit import render
from logitkit.design import Categorical, Design
from logitkit.design.plans import clusters_in
from logitkit.inference.estimates import Estimates
from logitkit.links import LOGIT
from logitkit.report.variances import group_facts, integration

METHODS = {"mle": "maximum likelihood", "firth": "Firth's penalised likelihood", "penalized": "penalised likelihood"}


def title_of(estimates: Estimates) -> str:
    family = estimates.model.family
    return family.title if family.link is LOGIT else f"Binomial regression with the {family.link.name} link"


def _count(value: float) -> str:
    return f"{value:,.0f}" if math.isclose(value, round(value), rel_tol=1e-12) else render.format_number(value, 6)


def facts(estimates: Estimates, labels: render.Relabelling = render.UNLABELLED) -> Iterator[tuple[str, str]]:
    """Each with its label."""
    model, statistics = estimates.model, estimates.statistics
    roles = {role: labels.name(name) for role, name in model.roles.items()}
    if model.formula is not None:
        yield "Formula", model.formula
    yield _outcome(estimates)
    rows = [f"{estimates.nobs:,}"]
    if statistics.subset is not None:
        rows[0] += f" where {statistics.subset}"
    if estimates.weight_type == "sampling":
        rows.append(f"with sampling weights {roles['weights']} that sum to {_count(estimates.sum_weights)}")
    elif "weights" in model.roles:
        rows.append(f"weighted by {roles['weights']} to {_count(estimates.sum_weights)} cases")
    if (n_informative := estimates.n_informative_strata) is not None:
        rows.append(f"in {estimates.n_strata:,} strata of {roles['strata']} ({n_informative:,} informative)")
    yield "Rows", ", ".join(rows)
    if sample_design := _sample_design(estimates, roles):
        yield "Design", sample_design
    if model.has_absorbed_effects:
        kept = {group.term.name: np.count_nonzero(~np.isnan(group.effects)) for group in model.groups}
        yield "Absorbed", ", ".join(f"{labels.column(name)} ({count:,} groups)" for name, count in kept.items())
    if model.has_random_effects:
        yield group_facts(model, labels)
    if "offset" in model.roles:
        yield "Offset", roles["offset"]
    if references := _references(model.design):
        yield "Reference", references
    yield "Method", _method(estimates)
    if estimates.root is not None:
        yield "Inference", _inference(estimates, roles)


def _method(estimates: Estimates) -> str:
    method = METHODS[estimates.method]
    if estimates.variances is not None:
        method += f", {integration(estimates.variances)}"
    if estimates.penalty:
        method += f" ({estimates.penalty})"
    if estimates.separation:
        method += ", as the outcome is separated"
    return method if estimates.converged else f"{method} (NOT CONVERGED)"


def _sample_design(estimates: Estimates, roles: dict[str, str]) -> str:
    if estimates.cov_type != "survey":
        return ""
    parts = [] if estimates.n_clusters is None else [f"{estimates.n_clusters:,} PSUs (clusters of {roles['cluster']})"]
    if estimates.n_strata is not None:
        parts.append(f"{estimates.n_strata:,} strata of {roles['strata']}")
    if "fpc" in roles:
        parts.append(f"finite population correction from {roles['fpc']}")
    return ", ".join(parts)


def _outcome(estimates: Estimates) -> tuple[str, str]:
    model, statistics = estimates.model, estimates.statistics
    name, totals = model.outcome, statistics.reported_counts
    if model.has_several_classes:
        counted = [f"{label} ({_count(total)})" for label, total in zip(model.class_labels, totals, strict=True)]
        if model.family.is_ordered:
            return "Outcome", f"{name}: {' < '.join(counted)}. A positive coefficient favours higher classes."
        return "Outcome", f"{name}: {', '.join(counted[1:])}, each against {counted[0]}"
    share = f"{_count(totals[1])} of {_count(sum(totals))} ({100 * totals[1] / sum(totals):.3g}%)"
    if statistics.class_counts is not None:
        weighted = statistics.class_totals
        share = f"{share[:-1]}; weighted, {100 * weighted[1] / sum(weighted):.3g}%)"
    if model.classes is None:
        return "Event", f"{name} out of {model.roles['trials']}: {share}"
    return "Event", f"{name} = {model.event}: {share}"


def _references(design: Design) -> str:
    reduced = {index for product in design.products for index, is_cut in product if is_cut}
    factors = [factor for index in sorted(reduced) if isinstance(factor := design.factors[index], Categorical)]
    return ", ".join(f"{f.name if f.expr.args else f.expr.value} = {f.levels[f.reference]}" for f in factors)


def _inference(estimates: Estimates, roles: dict[str, str]) -> str:
    kinds = {"model": "model-based", "cluster": "cluster-robust", "survey": "design-based (linearised)"}
    wald = f"Wald tests and limits, {kinds.get(estimates.cov_type, f'robust ({estimates.cov_type})')} errors"
    if estimates.cov_type == "cluster":
        ways = clusters_in(roles)
        by = f"clusters of {ways[0]}" if len(ways) == 1 else f"or more clusters of each of {', '.join(ways)}"
        wald += f" ({estimates.n_clusters:,} {by})"
    if estimates.n_imputations is not None:
        wald += f", pooled over {estimates.n_imputations:,} imputations by Rubin's rules, t on Barnard-Rubin df"
    elif estimates.df_resid is not None:
        wald += f", t on {estimates.df_resid:,} df"
    profiled = [] if estimates.profiles is None else np.flatnonzero(~np.isnan(estimates.profiles[:, 2])).tolist()
    profile = "likelihood-ratio tests and profile limits"
    profile = f"penalised {profile}" if estimates.method == "firth" else profile
    if not profiled or len(profiled) == estimates.n_params:
        return profile if profiled else wald
    names = ", ".join(estimates.model.param_names[j] for j in profiled)
    return f"{profile} for {names}; otherwise {wald}"
