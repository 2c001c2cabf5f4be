"""A fit on standard output, as tables or as one JSON object."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any

from logitkit.cli import terminal
from logitkit.errors import InputError
from logitkit.inference.intervals import limits
from logitkit.inference.ratios import RATIOS, readable_ratios
from logitkit.render import grid_of, text_table
from logitkit.report.summary import Summary
from logitkit.result import Result

N_INFLUENTIAL = 10
MAX_RATIOS_UNASKED = 100
# A result's attributes in --json, before and after its tests and limits.
MODEL_KEYS = ("model", "link", "formula", "classes", "event", "terms", "coef", "se")
FIT_KEYS = (
    "loglik", "deviance", "null_deviance", "aic", "bic", "nobs", "method", "penalty", "cov_type", "converged",
    "df_resid", "weight_type", "n_imputations",
)  # fmt: skip

Columns = dict[str, Any]


def _profile(fit: Result, level: float) -> Columns:
    fit.estimates.require_root("--show profile")
    lower, upper, p = limits(fit.estimates, level, "profile").T
    return {"term": fit.param_names, "coef": fit.params, "lower": lower, "upper": upper, "p": p}


def _influential(fit: Result, level: float) -> Columns:
    table, origin = fit.influence(), fit.estimates.require_rows("influence").table.origin
    if origin is not None:
        table = table.with_columns(row=origin + 1)
    return _columns(table.fill_nan(None).sort("cooks", descending=True, nulls_last=True).head(N_INFLUENTIAL))


def _inflation(fit: Result, level: float) -> Columns:
    return _columns(fit.vif("design" if fit.estimates.model.family.has_baseline_class else "terms"))


def _columns(frame: Any) -> Columns:
    return frame.to_dict(as_series=False)


# Each is a title, and what computes the table. An evaluation or a scorecard has its own title.
TABLES: dict[str, tuple[str, Callable[[Result, float], Any]]] = {
    "odds_ratios": ("Ratios", lambda fit, level: readable_ratios(fit.estimates, level)),
    "profile": ("Profile-likelihood intervals and tests", _profile),
    "drop1": ("Tests of leaving out each term", lambda fit, _: _columns(fit.drop1())),
    "margins": ("Average marginal effects", lambda fit, level: _columns(fit.margins(level=level))),
    "fixed_effects": ("Absorbed effects", lambda fit, _: _columns(fit.fixed_effects())),
    "variance_components": ("Variance components", lambda fit, level: _columns(fit.variance_components(level))),
    "random_effects": ("Random effects", lambda fit, level: _columns(fit.random_effects(level))),
    "proportional_odds": ("Tests of proportional odds", lambda fit, _: _columns(fit.test_proportional_odds())),
    "vif": ("Variance inflation", _inflation),
    "influence": ("The most influential rows, numbered as in the file", _influential),
    "scorecard": ("", lambda fit, _: fit.scorecard()),
    "performance": ("", lambda fit, level: fit.evaluate(level=level)),
}
TITLES = {name: title for name, (title, _) in TABLES.items()} | {"stability": "Population stability index"}
# These are too wide with a column for each limit, so they are printed as a paper would print them.
PAPER_TITLES = {"risks": "Standardised risks", "subgroups": "Subgroups"}


def tables_named(asked: Iterable[str]) -> list[str]:
    names = [name.strip().replace("-", "_") for entry in asked for name in entry.split(",")]
    for name in names:
        if name not in TABLES:
            raise InputError(f"--show has no table {name!r}. Choose among {', '.join(TABLES).replace('_', '-')}.")
    return names


def parts(fit: Result, names: list[str], level: float, as_json: bool) -> dict[str, Any]:
    """What is shown besides the summary. A reader gets the ratios unasked, where the model has a readable number."""
    found = {}
    if not as_json and "odds_ratios" not in names and fit.design.terms and len(fit.params) <= MAX_RATIOS_UNASKED:
        with suppress(InputError):
            found["odds_ratios"] = readable_ratios(fit.estimates, level)
    return found | {name: TABLES[name][1](fit, level) for name in names}


def show(fit: Result, parts: dict[str, Any], level: float, as_json: bool) -> None:
    for part in parts.values():
        terminal.say_notes(getattr(part, "notes", ()))
    if as_json:
        extras = {name: part if isinstance(part, dict) else part.to_dict() for name, part in parts.items()}
        terminal.print_json(_record(fit, level) | extras)
        return
    summary = fit.summary(level)
    terminal.say_notes(summary.notes)
    blocks: list[str] = [Summary(summary.title, summary.facts, summary.grid, summary.statistics, [])]
    for name, part in parts.items():
        if name in PAPER_TITLES:
            from logitkit.report.tables import table

            blocks.append(repr(table(part, level=level, title=PAPER_TITLES[name])))
        elif isinstance(part, dict):
            title = f"{RATIOS[fit.link].replace('_', ' ').capitalize()}s" if name == "odds_ratios" else TITLES[name]
            blocks.append(f"{title}\n{text_table(grid_of(_without_common_note(part)))}")
        else:
            blocks.append(part.tables())
    print("\n\n".join(blocks))


def _without_common_note(columns: Columns) -> Columns:
    """A note that every row has is said once."""
    if len(notes := set(columns.get("note", ()))) != 1:
        return columns
    terminal.say_notes(filter(None, notes))
    return {name: values for name, values in columns.items() if name != "note"}


def _record(fit: Result, level: float) -> dict[str, Any]:
    tests, like_coef = limits(fit.estimates, level), fit.estimates.model.like_coef
    record = {name: getattr(fit, name) for name in MODEL_KEYS}
    record |= {"p": like_coef(tests[:, 2]), "conf_int": like_coef(tests[:, :2]), "level": level}
    if fit.thresholds is not None:
        record |= {"thresholds": fit.thresholds, "thresholds_se": fit.thresholds_se}
    record |= {name: getattr(fit, name) for name in FIT_KEYS}
    if fit.quadrature is not None:  # as in the summary. --show gives the profile's limits in place of Wald's
        components = _columns(fit.variance_components(level, "wald"))
        record |= {"quadrature": fit.quadrature, "variance_components": components}
    return record | {"separation": fit.separation and {"terms": fit.estimates.separated_terms}, "notes": fit.notes}
