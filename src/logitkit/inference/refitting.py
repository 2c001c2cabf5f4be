"""A fit's rows, weights, covariance and settings, with another design."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from logitkit.dataset.redesigning import with_design
from logitkit.design import Design
from logitkit.design.design import variables_of
from logitkit.design.expressions import missing
from logitkit.design.factors import Factor
from logitkit.design.terms import make_terms, with_distinct_names
from logitkit.design.variables import by_variable
from logitkit.errors import InputError
from logitkit.inference.estimates import Estimates
from logitkit.inference.fitting import estimate
from logitkit.inference.pooling import combined, require_alike
from logitkit.model.model import Model
from logitkit.privacy import Shareable


def with_terms(
    model: Model, factors: Sequence[Factor], terms: Iterable[tuple[int, ...]], kinds: Mapping[str, str] | None = None
) -> Design:
    """The model's design with these terms in place of its own, each given as its factors' positions in `factors`.

    `kinds` are those of any variables that the model lacks.
    """
    design = model.design
    known = {**(kinds or {}), **design.variables}
    distinct = sorted({frozenset(term): term for term in terms}.values(), key=len)  # main effects come first
    place = {old: new for new, old in enumerate(sorted({index for term in distinct for index in term}))}
    used = tuple(factors[index] for index in place)
    renumbered = tuple(tuple(place[index] for index in term) for term in distinct)
    has_constant = design.intercept or model.family.absorbs_intercept or model.has_absorbed_effects
    return with_distinct_names(
        replace(
            design,
            factors=used,
            terms=make_terms(used, renumbered, has_constant),
            variables={name: known[name] for name in variables_of(used)},
            dependencies=(),
        )
    )


def refitted(estimates: Estimates, design: Design, purpose: str) -> Estimates:
    """It warns and raises as a fit does. Pooled estimates are refitted to each imputation, and pooled again."""
    if estimates.imputations:
        return combined([refitted(each, design, purpose) for each in estimates.imputations])
    dataset = estimates.require_dataset(purpose)
    settings = estimates.require_settings(purpose)
    settings.check_size(design, dataset.family)
    return estimate(with_design(dataset, design), settings)


def crude_fit(estimates: Estimates, variable: str) -> Estimates:
    """One variable on its own: the terms that read it, less the factors of others that it is crossed with.

    It keeps its coding, such as a spline's knots. The weights, offset, strata, clusters and effects by group all stay.
    """
    if estimates.method == "penalized" and not estimates.separation:
        raise InputError("Crude ratios cannot be compared with those that a penalty has shrunk. Drop crude=True.")
    model, seen = estimates.model, by_variable(estimates.model.design)
    own = {index for index, factor in enumerate(seen.factors) if variable in variables_of([factor])}
    terms = [tuple(index for index in term.factors if index in own) for term in seen.terms_reading[variable]]
    # Without its missing(x), a filled value would count as an observed one.
    marks = {missing(name) for name in variables_of([model.design.factors[index] for index in own])}
    terms += [(index,) for index, factor in enumerate(model.design.factors) if factor.expr in marks]
    # A model may do without an intercept, since its other terms make one. The crude fit has no other terms.
    if not (model.family.absorbs_intercept or model.has_absorbed_effects):
        model = replace(model, design=replace(model.design, intercept=True))
    return refitted(estimates, with_terms(model, model.design.factors, terms), "crude=True")


def pooled(fits: Sequence[Estimates]) -> Estimates:
    """Pool fits of one formula to imputations of the same data.

    A spline's knots, or the mean and spread in scale(), come from the data. Where they differ between imputations the
    coefficients mean different things, so each is refitted with those of the first.
    """
    require_alike(fits)
    design = replace(fits[0].model.design, dependencies=())
    differing = [each for each in fits if each.model.design.factors != design.factors]
    if any(each.dataset is None for each in differing):
        raise InputError(
            "The fits' knots, bins or scales differ, and a saved fit cannot be refitted with the first one's. Pool "
            "them before saving, or fix those in the formula, as in ns(x, knots=[30], lower_bound=18, upper_bound=90)."
        )
    found = combined([refitted(each, design, "pool") if each in differing else each for each in fits])
    if differing:
        found.notes.append(Shareable("The imputations were refitted with the first one's knots, bins and scales."))
    return found
