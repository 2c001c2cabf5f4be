"""The one-page account of a fit."""

import math
import textwrap
from collections.abc import Iterator
from typing import Any

import numpy as np

from logitkit import render
from logitkit.design import Categorical, Design
from logitkit.design.plans import clusters_in
from logitkit.inference.estimates import Estimates
from logitkit.inference.intervals import coefficients
from logitkit.inference.significance import chi_squared
from logitkit.links import LOGIT
from logitkit.report.variances import group_facts, integration, random_terms, variances_test

METHODS = {"mle": "maximum likelihood", "firth": "Firth's penalised likelihood", "penalized": "penalised likelihood"}
MAX_PENALISED_ROWS = 100
WIDTH = 100
LABEL_WIDTH = 12
RISKS_INSTEAD = "For risk ratios and differences, risks() of a logit fit is steadier than the log link."

Pairs = list[tuple[str, str]]


class Summary(str):
    """The account of a fit: a string to print, which a notebook shows as a table."""

    title: str  # type: ignore[assignment]
    facts: Pairs
    grid: render.Grid
    statistics: Pairs
    notes: list[str]

    def __new__(cls, title: str, facts: Pairs, grid: render.Grid, statistics: Pairs, notes: list[str]) -> "Summary":
        def wrapped(label: str, text: str) -> str:
            text = render.printable(text)
            indents: dict[str, Any] = {"initial_indent": label, "subsequent_indent": " " * len(label)}
            return textwrap.fill(text, WIDTH, break_long_words=False, break_on_hyphens=False, **indents)

        def listing(pairs: Pairs) -> str:
            return "\n".join(wrapped(label.ljust(LABEL_WIDTH), text) for label, text in pairs)

        # A note stays on one line, so that it can be searched for.
        remarks = "\n".join(f"- {render.printable(note)}" for note in notes)
        blocks = [title, listing(facts), render.text_table(grid), listing(statistics), remarks]
        self = super().__new__(cls, "\n\n".join(filter(None, blocks)))
        self.title, self.facts, self.grid, self.statistics, self.notes = title, facts, grid, statistics, notes
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return Summary, (self.title, self.facts, self.grid, self.statistics, self.notes)

    def __repr__(self) -> str:
        return str(self)

    def to_markdown(self) -> str:
        """The same account as Markdown."""

        def listing(pairs: Pairs) -> str:
            return "\n".join(f"- **{label}:** {render.as_markdown(text)}" for label, text in pairs)

        blocks = [f"### {self.title}", listing(self.facts), render.markdown_table(self.grid), listing(self.statistics)]
        return "\n\n".join([*blocks, *map(render.as_markdown, self.notes)])

    def to_html(self) -> str:
        """The same account as HTML, which pastes into Word."""

        def listing(pairs: Pairs) -> str:
            return f"<p>{'<br>'.join(f'<b>{label}:</b> {render.as_html(text)}' for label, text in pairs)}</p>"

        notes = f"<ul>{''.join(f'<li>{render.as_html(note)}</li>' for note in self.notes)}</ul>"
        blocks = [f"<h3>{self.title}</h3>", listing(self.facts), render.html_table(self.grid), listing(self.statistics)]
        return "\n".join(["<div>", *blocks, notes, "</div>"])

    _repr_html_ = to_html


def title_of(estimates: Estimates) -> str:
    family = estimates.model.family
    return family.title if family.link is LOGIT else f"Binomial regression with the {family.link.name} link"


def summarise(estimates: Estimates, level: float) -> Summary:
    params = estimates.model.params
    columns, notes = coefficients(estimates, level), [*estimates.notes, *estimates.doubts]
    if estimates.model.family.needs_negative_eta:
        notes.append(RISKS_INSTEAD)
    if estimates.root is None and len(params) > MAX_PENALISED_ROWS:
        largest = np.sort(np.argsort(-np.abs(params), kind="stable")[:MAX_PENALISED_ROWS])
        columns = {name: [values[j] for j in largest] for name, values in columns.items()}
        notes.append(f"Shown are the {len(largest)} largest of {len(params):,} coefficients: see coefficients().")
    elif estimates.profiles is not None:
        del columns["z"]  # it is not what the p-value comes from
    grid = render.grid_of(columns)
    if estimates.df_resid is not None and "z" in grid.header:
        grid.header[grid.header.index("z")] = "t"
    cells = grid.columns[grid.header.index("coef")]
    cells[:] = [cell or "aliased" for cell in cells]
    if estimates.root is not None:
        grid.header[-2:] = [f"{bound} {100 * level:g}%" for bound in grid.header[-2:]]
    return Summary(title_of(estimates), list(facts(estimates)), grid, list(_statistics(estimates)), notes)


def _count(value: float) -> str:
    return f"{value:,.0f}" if math.isclose(value, round(value), rel_tol=1e-12) else render.format_number(value, 6)


def facts(estimates: Estimates, labels: render.Relabelling = render.UNLABELLED) -> Iterator[tuple[str, str]]:
    """What was fitted, and how. A paper's table makes its footnotes of these."""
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
    name, totals = model.outcome, statistics.class_counts or statistics.class_totals
    if model.has_several_classes:
        counted = [f"{label} ({_count(total)})" for label, total in zip(model.classes or (), totals, strict=True)]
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
    reduced = {index for term in design.terms for product in term.products for index, is_cut in product if is_cut}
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


def _statistics(estimates: Estimates) -> Iterator[tuple[str, str]]:
    def listed(values: dict[str, float | None]) -> str:
        return ", ".join(f"{name} {_figure(x)}" for name, x in values.items() if x is not None and math.isfinite(x))

    model = estimates.model
    if estimates.n_imputations is not None:  # a pooled result has no likelihood
        return
    if estimates.variances is not None:
        yield from random_terms(estimates, render.UNLABELLED)
        yield variances_test(estimates, estimates.variances)
    log = "log pseudo-likelihood" if estimates.has_pseudo_likelihood else "log"
    likelihoods = {log: estimates.loglik, "penalised": estimates.penalized_loglik}
    yield "Likelihood", listed(likelihoods | {"AIC": estimates.aic, "BIC": estimates.bic})
    yield "Deviance", listed({"model": estimates.deviance, "null": estimates.null_deviance})
    if math.isfinite(estimates.null_deviance):
        yield "McFadden R2", f"{estimates.mcfadden_r2:.4f}"
    n_intercepts = model.n_outputs if model.design.intercept else 0
    df = estimates.n_params - n_intercepts - model.family.n_thresholds
    has_likelihood_ratio = estimates.method == "mle" and estimates.has_true_likelihood and not estimates.is_robust
    # Absorbed effects would make it a test of them too, which small groups leave far from chi-squared.
    if has_likelihood_ratio and df and not model.has_absorbed_effects and math.isfinite(estimates.null_deviance):
        test = chi_squared(estimates.null_deviance - estimates.deviance, df)
        p = render.p_clause(render.format_p(test.p))
        yield "Overall", f"likelihood ratio {_figure(test.statistic)} on {df:,} df, {p}"
    if estimates.method == "penalized":
        yield "Non-zero", f"{estimates.n_nonzero:,} of {model.n_coefs - n_intercepts:,} slopes"


def _figure(value: float) -> str:
    return f"{value:,.2f}" if abs(value) >= 1 else render.format_number(value, 3)
