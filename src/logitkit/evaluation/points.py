"""A binned model as a table of whole points (Siddiqi, Credit Risk Scorecards, 2006).

    score = points + pdo * log2(the odds against the event / odds)

Each variable's part of that is rounded, and the constant is shared out among the variables, so points add up exactly.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from logitkit import render
from logitkit.arrays import Bools, Floats
from logitkit.design import Categorical, Design, Table, as_table
from logitkit.design.bins import Bins, Groups, weights_of_evidence
from logitkit.design.expressions import columns_in
from logitkit.design.levels import are_mere_names
from logitkit.design.tables import to_frame
from logitkit.design.values import MISSING, UNSEEN
from logitkit.errors import InputError, LogitkitWarning, warn
from logitkit.evaluation.records import Printed
from logitkit.inference.descriptions import whole_if_possible
from logitkit.inference.estimates import Estimates
from logitkit.inference.population import (
    Population,
    own_bins,
    tabulated,
    tabulated_columns,
    variable_names,
    with_hidden_pooled,
)
from logitkit.links import LOGIT
from logitkit.model.fallbacks import warn_of_fallbacks
from logitkit.model.model import Model
from logitkit.privacy import is_withheld

MAX_POINTS_IN_SCALE = 1e6  # so that scores stay within a database's integers
PRINTED = ("variable", "bin", "count", "event_rate", "woe", "points")  # of the table's columns


class _Variable(NamedTuple):
    factor: int  # its place in the design
    bins: Bins
    counts: Floats  # [bin, class]
    woe: Floats
    information_value: float
    points: Floats  # NaN for a bin whose rows the model cannot score


@dataclass(frozen=True, repr=False, eq=False)
class Scorecard(Printed):
    """Whole points for each bin of each variable. More points mean a lower risk. Print it, or read `table`."""

    _model: Model
    _variables: dict[str, _Variable]
    _library: str
    scale: dict[str, float]  # points, odds and pdo
    notes: list[str]

    @property
    def table(self) -> Any:
        """A frame with a row for each bin: its range, count, event rate, weight of evidence and points."""
        return to_frame(self._columns(), self._library)

    @property
    def information_values(self) -> dict[str, float]:
        return {name: variable.information_value for name, variable in self._variables.items()}

    def points(self, new: Any) -> Any:
        """A frame of each row's points for each variable."""
        table, is_scored = self._scored(new)
        points = {name: np.where(is_scored, values, np.nan) for name, values in self._points(table)}
        return to_frame(points, self._library)

    def score(self, new: Any) -> Floats:
        """The sum of each row's points. It is NaN where the model's prediction is."""
        table, is_scored = self._scored(new)
        return np.where(is_scored, self.sum_of_points(table), np.nan)

    def sum_of_points(self, table: Table) -> Floats:
        """`score`, for rows that are known to have a prediction."""
        return sum((values for _, values in self._points(table)), np.zeros(table.n_rows))

    def shareable(self, n_rows: int) -> "Scorecard":
        """For a report, which hides the counts of a category's rare levels as a model file does."""
        variables = dict(self._variables)
        for name, variable in variables.items():
            if self._model.design.factors[variable.factor].expr.op != "bin":
                is_hidden = is_withheld(variable.counts, n_rows)
                counts = np.where(is_hidden[:, None], np.nan, variable.counts)
                variables[name] = variable._replace(counts=counts, woe=np.where(is_hidden, np.nan, variable.woe))
        return replace(self, _variables=variables)

    def to_sql(self, dialect: str = "sqlite", by_variable: bool = False) -> str:
        """A SQL expression for the score or, `by_variable`, a list for SELECT of points_<variable> and score."""
        from logitkit.model.sql import points_sql

        factors = self._model.design.factors
        variables = {name: (tabulated(factors[x.factor]), x.bins, x.points) for name, x in self._variables.items()}
        return points_sql(self._model, dialect, variables, by_variable)

    def to_dict(self) -> dict[str, Any]:
        """The scale, the information values and the columns of `table`, as plain data."""
        columns = {name: np.asarray(values, object).tolist() for name, values in self._columns().items()}
        return self.scale | {"information_values": self.information_values, "table": columns}

    @property
    def title(self) -> str:
        title = "Scorecard: {points:g} points at odds of {odds:g} to 1, and {pdo:g} more to double them"
        return title.format(**self.scale)

    def grids(self) -> dict[str, render.Grid]:
        shown = {name.replace("_", " "): values for name, values in self._columns().items() if name in PRINTED}
        ranked = dict(sorted(self.information_values.items(), key=lambda pair: -pair[1]))
        values = {"variable": list(ranked), "information value": list(ranked.values())}
        return {"": render.grid_of(shown, 3), "Information values": render.grid_of(values, 3)}

    def _scored(self, new: Any) -> tuple[Table, Bools]:
        """The rows, and which of them have a prediction."""
        table = self._model.table_of(new)
        is_scored = ~np.isnan(self._model.linear_predictor(table))
        warn_of_fallbacks(self._model.design, table)
        return table, is_scored

    def _points(self, table: Table) -> Iterator[tuple[str, Floats]]:
        columns = tabulated_columns(self._model.design, table)
        for name, variable in self._variables.items():
            yield name, variable.points.take(variable.bins.codes(columns[variable.factor]))

    def _columns(self) -> dict[str, Any]:
        rows = [
            (name, bins.labels[k], *bins.limits[k], *counts[k], woe[k], points[k], information_value)
            for name, (_, bins, counts, woe, information_value, points) in self._variables.items()
            for k in np.flatnonzero(~np.isnan(points))
        ]
        names, labels, *figures = zip(*rows, strict=True)
        lower, upper, non_events, events, woe, points, information_value = map(np.array, figures)
        with np.errstate(invalid="ignore"):
            rates = events / (non_events + events)
        return {
            "variable": list(names),
            "bin": list(labels),
            "lower": lower,
            "upper": upper,
            "count": whole_if_possible(non_events + events),
            "events": whole_if_possible(events),
            "event_rate": rates,
            "woe": woe,
            "points": points.astype(np.int64),
            "iv": information_value,
        }


def scorecard(estimates: Estimates, points: float = 600, odds: float = 50, pdo: float = 20) -> Scorecard:
    """`Result.scorecard` describes the options."""
    model, design = estimates.model, estimates.model.design
    _check_scale(points, odds, pdo)
    _require_additive_bins(model)
    population, per_logit = estimates.require_population("scorecard"), pdo / math.log(2)
    coef = np.where(np.isnan(model.coef), 0.0, model.coef)
    constant = round(points - per_logit * (math.log(odds) + (coef[0] if design.intercept else 0.0)))
    effects_by_factor = _effects(design, coef, population)
    share, n_larger = divmod(constant, len(effects_by_factor))
    totals, names, variables = population.scores[0].counts.sum(axis=0), variable_names(design), {}
    for place, (index, effects) in enumerate(effects_by_factor.items()):
        factor, (bins, counts) = design.factors[index], population.factors[index]
        whole = np.rint(-per_logit * effects) + share + (place < n_larger)
        pooled = with_hidden_pooled(counts, totals)
        woe = np.array(factor.expr.value.woe) if factor.expr.op == "bin" else _known_woe(counts, pooled)
        variables[names[index]] = _Variable(index, bins, counts, woe, information_value(pooled), whole)
    event = f"a success in {model.outcome}" if model.event is None else f"{model.outcome} = {model.event}"
    if model.classes and are_mere_names(model.classes) and totals[1] > totals[0] and not design.has_learnt_bins:
        warn(
            LogitkitWarning(
                f"The event is {event}, the commoner class, so the most points go to {model.classes[0]!r}. If that is "
                f"the bad outcome, fit with event={model.classes[0]!r}."
            )
        )
    scale = {"points": float(points), "odds": float(odds), "pdo": float(pdo)}
    note = f"The odds are against {event}, so more points make it less likely."
    return Scorecard(model, variables, estimates.library, scale, [note])


def information_value(counts: Floats) -> float:
    """From each bin's non-events and events."""
    shares = counts / counts.sum(axis=0)
    return float((shares[:, 0] - shares[:, 1]) @ weights_of_evidence(counts))


def _known_woe(counts: Floats, pooled: Floats) -> Floats:
    woe, is_known = np.full(len(counts), np.nan), ~np.isnan(counts[:, 0])
    woe[is_known] = weights_of_evidence(pooled)[: np.count_nonzero(is_known)]
    return woe


def _effects(design: Design, coef: Floats, population: Population) -> dict[int, Floats]:
    """For each factor, what each of its bins adds to the log-odds of the event. NaN where the model has no answer."""
    effects = {}
    for term in design.terms:
        ((index, reduced),) = term.products[0]
        factor, own = design.factors[index], coef[design.term_columns[term.name]]
        if isinstance(factor, Categorical):
            by_level = np.append(own, 0.0)[factor.positions(reduced)]
            effects[index] = _category_effects(design, factor, population.factors[index].bins, by_level)
        elif factor.expr.op == "bin":
            effects[index] = own[0] * np.array(factor.expr.value.woe)
        else:  # missing(x) comes last, and joins the missing bin of a factor for which x was filled in
            filled = (j for j in effects if not design.factors[j].takes_missing)
            marked = next(j for j in filled if columns_in(design.factors[j].expr) == columns_in(factor.expr))
            effects[marked][-1] += own[0]
    return effects


def _category_effects(design: Design, factor: Categorical, bins: Bins, by_level: Floats) -> Floats:
    average = math.nan if factor.shares is None else float(by_level @ factor.shares)
    if isinstance(bins, Groups):
        codes = [factor.code(levels[0]) if levels else factor.unseen_code for levels in bins.members]
    else:
        codes = list(map(factor.code, bins.labels[:-1]))
    if design.fills is None or factor.takes_missing:
        codes.append(factor.missing_code)
    else:
        codes.append(int(factor.codes(as_table({name: [design.fills[name]] for name in columns_in(factor.expr)}))[0]))
    unknown = {
        UNSEEN: average if design.unseen == "average" else math.nan,
        MISSING: math.nan if design.fills is None else average,
    }
    return np.array([by_level[code] if code >= 0 else unknown[code] for code in codes])


def _check_scale(points: Any, odds: Any, pdo: Any) -> None:
    for name, value, least in ("points", points, -MAX_POINTS_IN_SCALE), ("odds", odds, 0), ("pdo", pdo, 0):
        if not (isinstance(value, Real) and least < float(value) <= MAX_POINTS_IN_SCALE):
            raise InputError(f"{name} must be a number above {least:,.0f}, up to a million, not {value!r}.")


def _require_additive_bins(model: Model) -> None:
    design = model.design
    if model.has_several_classes or model.is_matched or model.family.link is not LOGIT:
        raise InputError("A scorecard's points are log-odds, so it needs a binary model with the logit link.")
    if model.groups:
        raise InputError("A scorecard has no points for random or absorbed effects. Use bin() for those groups.")
    if "offset" in model.roles:
        raise InputError("A scorecard has no points for an offset. Fit the model without one.")
    if not design.terms:
        raise InputError("A scorecard needs a variable. Add one, as in 'y ~ bin(x)'.")
    for term in design.terms:
        factor = design.factors[term.factors[0]]
        if len(term.factors) > 1:
            raise InputError(f"A scorecard gives each variable its own points, so it cannot have {term.name}.")
        if design.fills is not None and not factor.takes_missing and len(columns_in(factor.expr)) > 1:
            raise InputError(f"A scorecard has no one bin for a gap in a column of {term.name}. Use bin() for it.")
        if own_bins(factor) is None and factor.expr.op != "missing":
            name = factor.name if factor.expr.op == "column" else "x"
            raise InputError(
                f"A scorecard needs bins, and {term.name} has none. Write bin({name}) or cut({name}, [...])."
            )
