"""Crude fits: one variable of a model on its own, on the same rows and with the same kind of errors."""

from dataclasses import replace

from logitkit.design.design import variables_of
from logitkit.design.expressions import missing
from logitkit.design.variables import by_variable
from logitkit.errors import InputError
from logitkit.inference.estimates import Estimates
from logitkit.inference.refitting import refitted, with_terms


def crude_fit(estimates: Estimates, variable: str) -> Estimates:
    """The terms that read the variable, less the factors of other variables that it is crossed with.

    It keeps its coding, such as a spline's knots. The weights, offset, strata, clusters and any effects
    by group all stay.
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
