"""The one-page account of a fit."""

import math
import textwrap
from collections.abc import Iterator
from typing import Any

import numpy as np

from logitkit import render
from logitkit.design import Categorical
from logitkit.design.plans import clusters_in
from logitkit.inference.wald import chi_squared, coefficients
from logitkit.result.result import Result

TITLES = {
    "binomial": "Logistic regression",
    "multinomial": "Multinomial logistic regression",
    "ordinal": "Ordinal logistic regression (proportional odds)",
    "conditional": "Conditional logistic regression",
}
METHODS = {"mle": "maximum likelihood", "firth": "Firth's penalised likelihood", "penalized": "penalised likelihood"}
MAX_PENALISED_ROWS = 100
WIDTH = 100
LABEL_WIDTH = 12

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


def summarise(fit: Result, level: float) -> Summary:
    title = TITLES[fit.model] if fit.link == "logit" else f"Binomial regression with the {fit.link} link"
    columns, notes = coefficients(fit, level), list(fit.notes)
    if fit.root is None and len(fit.params) > MAX_PENALISED_ROWS:
        largest = np.sort(np.argsort(-np.abs(fit.params), kind="stable")[:MAX_PENALISED_ROWS])
        columns = {name: [values[j] for j in largest] for name, values in columns.items()}
        notes.append(f"Shown are the {len(largest)} largest of {len(fit.params):,} coefficients: see coefficients().")
    elif fit.profiles is not None:
        del columns["z"]  # it is not what the p-value comes from
    grid = render.grid_of(columns)
    if fit.df_resid is not None and "z" in grid.header:
        grid.header[grid.header.index("z")] = "t"
    estimates = grid.columns[grid.header.index("coef")]
    estimates[:] = [cell or "aliased" for cell in estimates]
    if fit.root is not None:
        grid.header[-2:] = [f"{bound} {100 * level:g}%" for bound in grid.header[-2:]]
    return Summary(title, list(_facts(fit)), grid, list(_statistics(fit)), notes)


def _count(value: float) -> str:
    return f"{value:,.0f}" if math.isclose(value, round(value), rel_tol=1e-12) else render.format_number(value, 6)


def _facts(fit: Result) -> Iterator[tuple[str, str]]:
    if fit.formula is not None:
        yield "Formula", fit.formula
    yield _outcome(fit)
    rows = [f"{fit.nobs:,}"]
    if fit.statistics.subset is not None:
        rows[0] += f" where {fit.statistics.subset}"
    if fit.weight_type == "sampling":
        rows.append(f"with sampling weights {fit.roles['weights']} that sum to {_count(fit.sum_weights)}")
    elif "weights" in fit.roles:
        rows.append(f"weighted by {fit.roles['weights']} to {_count(fit.sum_weights)} cases")
    if fit.n_informative_strata is not None:
        rows.append(f"in {fit.n_strata:,} strata of {fit.roles['strata']} ({fit.n_informative_strata:,} informative)")
    yield "Rows", ", ".join(rows)
    if design := _sample_design(fit):
        yield "Design", design
    if "offset" in fit.roles:
        yield "Offset", fit.roles["offset"]
    if references := _references(fit):
        yield "Reference", references
    method = METHODS[fit.method] + (f" ({fit.penalty})" if fit.penalty else "")
    yield (
        "Method",
        method + ", as the outcome is separated" * bool(fit.separation) + " (NOT CONVERGED)" * (not fit.converged),
    )
    if fit.root is not None:
        yield "Inference", _inference(fit)


def _sample_design(fit: Result) -> str:
    if fit.cov_type != "survey":
        return ""
    parts = [] if fit.n_clusters is None else [f"{fit.n_clusters:,} PSUs (clusters of {fit.roles['cluster']})"]
    if fit.n_strata is not None:
        parts.append(f"{fit.n_strata:,} strata of {fit.roles['strata']}")
    if "fpc" in fit.roles:
        parts.append(f"finite population correction from {fit.roles['fpc']}")
    return ", ".join(parts)


def _outcome(fit: Result) -> tuple[str, str]:
    name, totals = fit.outcome, fit.statistics.class_counts or fit.statistics.class_totals
    if fit.has_several_classes:
        counted = [f"{label} ({_count(total)})" for label, total in zip(fit.classes or (), totals, strict=True)]
        if fit.model == "ordinal":
            return "Outcome", f"{name}: {' < '.join(counted)}. A positive coefficient favours higher classes."
        return "Outcome", f"{name}: {', '.join(counted[1:])}, each against {counted[0]}"
    share = f"{_count(totals[1])} of {_count(sum(totals))} ({100 * totals[1] / sum(totals):.3g}%)"
    if fit.statistics.class_counts is not None:
        weighted = fit.statistics.class_totals
        share = f"{share[:-1]}; weighted, {100 * weighted[1] / sum(weighted):.3g}%)"
    if fit.classes is None:
        return "Event", f"{name} out of {fit.roles['trials']}: {share}"
    return "Event", f"{name} = {fit.event}: {share}"


def _references(fit: Result) -> str:
    reduced = {index for term in fit.design.terms for product in term.products for index, is_cut in product if is_cut}
    factors = [factor for index in sorted(reduced) if isinstance(factor := fit.design.factors[index], Categorical)]
    return ", ".join(f"{f.name if f.expr.args else f.expr.value} = {f.levels[f.reference]}" for f in factors)


def _inference(fit: Result) -> str:
    kinds = {"model": "model-based", "cluster": "cluster-robust", "survey": "design-based (linearised)"}
    wald = f"Wald tests and limits, {kinds.get(fit.cov_type, f'robust ({fit.cov_type})')} errors"
    if fit.cov_type == "cluster":
        ways = clusters_in(fit.roles)
        by = f"clusters of {ways[0]}" if len(ways) == 1 else f"or more clusters of each of {', '.join(ways)}"
        wald += f" ({fit.n_clusters:,} {by})"
    if fit.df_resid is not None:
        wald += f", t on {fit.df_resid:,} df"
    profiled = [] if fit.profiles is None else np.flatnonzero(~np.isnan(fit.profiles[:, 2])).tolist()
    profile = "likelihood-ratio tests and profile limits"
    profile = f"penalised {profile}" if fit.method == "firth" else profile
    if not profiled or len(profiled) == fit.n_params:
        return profile if profiled else wald
    names = ", ".join(fit.param_names[j] for j in profiled)
    return f"{profile} for {names}; otherwise {wald}"


def _statistics(fit: Result) -> Iterator[tuple[str, str]]:
    def listed(values: dict[str, float | None]) -> str:
        return ", ".join(f"{name} {_figure(x)}" for name, x in values.items() if x is not None and math.isfinite(x))

    log = "log pseudo-likelihood" if fit.weight_type == "sampling" else "log"
    yield "Likelihood", listed({log: fit.loglik, "penalised": fit.penalized_loglik, "AIC": fit.aic, "BIC": fit.bic})
    yield "Deviance", listed({"model": fit.deviance, "null": fit.null_deviance})
    if math.isfinite(fit.null_deviance):
        yield "McFadden R2", f"{fit.mcfadden_r2:.4f}"
    df = fit.n_params - fit.n_outputs * fit.design.intercept - (len(fit.params) - fit.n_coefs)
    if (
        fit.method == "mle"
        and not fit.is_robust
        and fit.weight_type != "sampling"
        and df
        and math.isfinite(fit.null_deviance)
    ):
        test = chi_squared(fit.null_deviance - fit.deviance, df)
        p = render.format_p(test.p).replace("<", "< ") if test.p < 0.0001 else f"= {test.p:.4f}"
        yield "Overall", f"likelihood ratio {_figure(test.statistic)} on {df:,} df, p {p}"
    if fit.method == "penalized":
        yield "Non-zero", f"{fit.n_nonzero:,} of {fit.n_coefs - fit.n_outputs * fit.design.intercept:,} slopes"


def _figure(value: float) -> str:
    return f"{value:,.2f}" if abs(value) >= 1 else render.format_number(value, 3)
