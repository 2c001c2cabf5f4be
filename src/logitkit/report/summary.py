"""The one-page account of a fit."""

import math
import textwrap
from collections.abc import Iterator
from typing import Any

import numpy as np

from logitkit import render
from logitkit.inference.estimates import Estimates
from logitkit.inference.intervals import coefficients
from logitkit.inference.significance import chi_squared
from logitkit.report.facts import facts, title_of
from logitkit.report.variances import random_terms, variances_test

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
