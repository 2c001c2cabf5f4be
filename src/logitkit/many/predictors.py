"""Each predictor in turn, added to the formula's covariates."""

from collections.abc import Callable, Mapping
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from logitkit.arrays import Bools, Floats, Ints
from logitkit.batched import Advance, SharedRows, Status, Varying, WhenFirth, fit_predictors
from logitkit.dataset.request import Request
from logitkit.design import Categorical, Design, Table
from logitkit.design.calls import Spec
from logitkit.design.columns import Column
from logitkit.design.expressions import column
from logitkit.design.factors import MISSING
from logitkit.design.levels import categorical_factor
from logitkit.design.parsing import with_column
from logitkit.design.summaries import is_learnt, tally
from logitkit.inference.aliasing import estimated_places
from logitkit.inference.estimates import Estimates
from logitkit.inference.profiles import Profile
from logitkit.inference.significance import chi_squared, joint_test, wald_limits
from logitkit.inference.wald import term_test
from logitkit.many.common import MAX_LOOP_COLUMNS, Common
from logitkit.many.findings import Findings, new_findings
from logitkit.many.form import Form, WideForm, aliasing_note, loop_findings, separation_note
from logitkit.many.wide import Wide, present_cells
from logitkit.privacy import Shareable

SCREENED = "screened"  # the one family of tests: each predictor's own, or a category's joint one


class _Category(NamedTuple):
    """Converting text is most of a category's time, so its codes are kept from the first read."""

    place: int
    factor: Categorical
    width: int
    codes: Ints  # less MISSING, so that each takes one byte


class Predictors(WideForm):
    kind = "predictors"

    def __init__(self, common: Common, wide: Wide, references: Mapping[str, Any]) -> None:
        """`references` are the reference levels of those predictors that were given one."""
        super().__init__(common, wide)
        self.references = references

    def builder(self) -> Callable[[Common, Wide], Form]:
        return partial(Predictors, references=self.references)

    def problem(self, place: int) -> tuple[Request, Table]:
        request, table, name = self.common.request, self.common.table, self.term_of(place)
        if name in self.references:
            own = {name: self.references[name]}
            request = request._replace(plan=request.plan | {"reference": request.plan.get("reference", {}) | own})
        values = self.wide.column(place)
        table = Table(dict.fromkeys([*table, name]), {**table, name: values}.__getitem__, table.n_rows, table.origin)
        return request._replace(formula=with_column(request.formula, name)), table

    def term_of(self, place: int) -> str:
        return self.wide.quotable_name(place)

    def figures(self, place: int, estimates: Estimates, level: float) -> dict[str, Any]:
        """Of the screened terms alone, which spares a Firth fit the profiles of all its covariates."""
        model, name = estimates.model, self.term_of(place)
        columns = _own_columns(model.design, name, is_covariate=name in self.common.table)
        figures = np.full((len(columns), 5), np.nan)
        figures[:, 0], figures[:, 1] = model.params[columns], estimates.errors[columns]
        figures[:, 2:] = wald_limits(figures[:, 0], figures[:, 1], level, estimates.df_resid)
        places, optimum, profile = estimated_places(model, columns), estimates.optimum, None
        if optimum and estimates.root is not None and not (estimates.is_robust or optimum.is_nearly_quadratic):
            profile = Profile(optimum)
            for each in places:
                figures[columns.index(each), 2:] = profile.limits(np.array([each]), np.ones(1), level, test=True)
        terms = [model.param_names[each] for each in columns]
        families = [SCREENED if len(terms) == 1 or term == name else None for term in terms]
        if SCREENED not in families:  # so it is a category, which gets a joint test
            figures = np.vstack([[np.nan] * 4 + [_joint_p(estimates, places, profile)], figures])
            terms, families = [name, *terms], [SCREENED, *families]
        named = dict(zip(("coef", "se", "lower", "upper", "p"), figures.T, strict=True))
        return named | {"term": terms, "family": families, "is_profiled": profile is not None}

    def by_loop(self, advance: Advance) -> list[Findings]:
        common = self.common
        if not common.suits_loop(common.usable.table.n_rows):
            return []
        (rows, aliased), y, categories = common.independent_rows(), common.outcome(), list[_Category]()

        def read(places: slice) -> Floats:
            lines, not_numbers = self.wide.lines(places, common.usable.kept)
            categories.extend(filter(None, (self._category(*item, rows.n_columns) for item in not_numbers.items())))
            return lines

        fits = fit_predictors(rows, y, Varying(len(self.names), read), self._when_firth(), common.n_jobs, advance)
        fits, df, is_usable = self.with_degrees_of_freedom(fits)
        is_usable |= fits.status == Status.CONSTANT  # which has no errors to judge
        is_usable &= self._shares_covariates(fits.n_rows)
        is_usable &= self._is_new_term
        names, is_forced = np.array(self.names, object), common.request.settings.firth

        def findings(status: Status, **given: Any) -> Findings:
            places = np.flatnonzero(is_usable & (fits.status == status))
            return loop_findings(fits, df, places, np.zeros_like(places), term=names[places], family=SCREENED, **given)

        constant = findings(Status.CONSTANT, method="firth" if is_forced else "mle")
        constant.note[:] = [aliasing_note([*aliased, name]) for name in constant.term]
        firth = findings(Status.FIRTH, method="firth", is_profiled=True)
        firth.lower[:], firth.upper[:], statistics = fits.profile[firth.fit].T
        firth.p[:] = [chi_squared(statistic, 1).p for statistic in statistics]
        note = aliasing_note(aliased)
        if is_forced:
            firth.note.fill(note)
            return [constant, firth]
        firth.note[:] = [Shareable(f"{separation_note([name], 'firth')} {note or ''}".strip()) for name in firth.term]
        parts = [findings(Status.CERTIFIED, note=note), constant, firth]
        for width in {category.width for category in categories}:  # the loop takes those of one width together
            parts += self._fit_categories(width, [each for each in categories if each.width == width], rows, y, note)
        return parts

    @cached_property
    def _is_new_term(self) -> Bools:
        """Whether each predictor's name means nothing to the formula and options, and so is simply one more term."""
        taken = {*self.common.table, *self.common.design.column_names, *self.references}
        return np.array([name not in taken and "`" not in name for name in self.wide.names])

    def _when_firth(self) -> WhenFirth:
        settings = self.common.request.settings
        return "always" if settings.firth else "if separated" if settings.on_separation == "firth" else "never"

    def _shares_covariates(self, n_rows: Any) -> Bools:
        """A predictor's missing values would move the knots of a spline, and so change the model."""
        formula = self.common.plan.formula
        crossed = {formula.factors[index] for term in formula.terms if len(term) > 1 for index in term}
        are_fixed = all(
            formula.intercept and spec not in crossed and _spans_alike(spec) for spec in self.common.learnt_factors()
        )
        return np.asarray((n_rows == self.common.usable.table.n_rows) | are_fixed)

    def _category(self, place: int, values: Column, n_covariates: int) -> _Category | None:
        """None unless the loop can fit it."""
        if not (self._is_new_term[place] and values.kind in ("text", "category") and self.common.design.intercept):
            return None
        name, levels = self.wide.names[place], tally(present_cells(values))
        if not 2 <= len(levels.counts) <= MAX_LOOP_COLUMNS - n_covariates:
            return None
        factor = categorical_factor(Spec(name, column(name)), levels)
        return _Category(
            place, factor, factor.width(reduced=True), (factor.codes({name: values}) - MISSING).astype(np.uint8)
        )

    def _fit_categories(
        self, width: int, group: list[_Category], rows: SharedRows, y: Floats, note: str | None
    ) -> list[Findings]:
        """Each of `group` has `width` dummies."""

        def read(block: slice) -> Floats:
            codes = np.array([category.codes for category in group[block]])[:, None]
            indicators = codes == np.arange(1, width + 1)[:, None] - MISSING
            return np.where(codes == 0, np.nan, indicators).reshape(-1, rows.n_rows)

        fits = fit_predictors(rows, y, Varying(len(group), read, width), "never", self.common.n_jobs, lambda n: None)
        fits, df, is_usable = self.with_degrees_of_freedom(fits)
        chosen = np.flatnonzero(is_usable & fits.is_certified & self._shares_covariates(fits.n_rows))
        places, factors = np.array([each.place for each in group]), [group[k].factor for k in chosen]
        levels = loop_findings(
            fits, df, chosen.repeat(width), np.tile(np.arange(width), len(chosen)), fit=places[chosen].repeat(width),
            term=[label for factor in factors for label in factor.labels(reduced=True)], note=note,
            family=SCREENED if width == 1 else None,
        )  # fmt: skip
        if width == 1:
            return [levels]
        joint = new_findings(
            len(chosen), fit=places[chosen], term=[factor.name for factor in factors], family=SCREENED, method="mle",
            p=[joint_test(fits.wald[k], width, int(df[k]) or None).p for k in chosen], nobs=fits.n_rows[chosen],
            events=fits.events[chosen], note=note,
        )  # fmt: skip
        return [joint, levels]


def _joint_p(estimates: Estimates, places: list[int], profile: Profile | None) -> float:
    if not places or estimates.root is None:
        return np.nan
    if profile is None:
        return term_test(estimates, places).p
    return chi_squared(profile.likelihood_ratio(places), len(places)).p


def _own_columns(design: Design, name: str, is_covariate: bool) -> list[int]:
    """Those that a predictor added, which may include an indicator of its missing values."""
    terms = design.terms_reading[name]
    if is_covariate:
        terms = [term for term in terms if term.name.strip("`") == name]
    return [place for term in terms for place in design.term_columns[term.name]]


def _spans_alike(spec: Spec) -> bool:
    """Whether, beside an intercept, a factor's columns span the same space whichever rows it was learnt from."""
    if spec.function == "poly":
        return is_learnt(spec.expr)
    return spec.function is None and spec.expr.op in ("center", "scale") and is_learnt(spec.expr.args[0])
