"""From a problem and the caller's choices to a labelled estimate.

    a penalty or bounds      penalized.py
    otherwise                likelihood.py, which leaves out aliased columns and may find separation
    separation               the remedy that was asked for: a ridge (penalized.py), firth.py, or an error
    a textbook solver        textbook.py

Warnings about the estimate are emitted here, once it is known.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from logitkit.arrays import Floats
from logitkit.engine.accuracy import rounding_advice, tolerance_for
from logitkit.engine.firth import fit_firth, is_firth_defined
from logitkit.engine.fitted import Fit
from logitkit.engine.likelihood import approach_edge, maximize_likelihood
from logitkit.engine.penalized import fit_penalized, with_alpha_chosen
from logitkit.engine.problem import Problem, computing
from logitkit.engine.separation import Separation, list_names
from logitkit.engine.textbook import run_textbook, solver_named
from logitkit.errors import (
    AliasingWarning,
    ConvergenceWarning,
    InputError,
    LogitkitWarning,
    SeparationError,
    SeparationWarning,
    warn,
)
from logitkit.penalties import CHOSEN_RIDGE, NO_PENALTY, Penalty
from logitkit.solvers.curvature import MAX_DENSE_PARAMS
from logitkit.solvers.irls import IRLS
from logitkit.solvers.solution import Status, Tolerance

REMEDIES = {
    "ridge": "This fit is a ridge estimate instead (alpha='auto': the data chose its strength).",
    "firth": "This fit is Firth's penalised-likelihood estimate instead.",
    "raise": "Use Firth's method, add a penalty, or merge or drop the terms.",
}
FIRTH_START = Tolerance(1e-6)  # of a maximum-likelihood fit that only starts Firth's method


def fit(
    problem: Problem,
    penalty: Penalty = NO_PENALTY,
    *,
    solver: Any = "auto",
    firth: bool = False,
    on_separation: str = "ridge",
    precise: bool = False,
    start: Floats | None = None,
    random_state: Any = None,
    explain_separation: Callable[[], str] = str,
) -> Fit:
    """`precise` asks for coefficients within 1e-6 standard errors. `start` is in the caller's columns.

    `explain_separation` gives further sentences for a message about separation, such as which cells are empty.
    """
    solver = solver_named(solver)
    if not isinstance(on_separation, str) or on_separation not in REMEDIES:
        raise InputError(f"on_separation must be one of {', '.join(map(repr, REMEDIES))}, not {on_separation!r}.")
    if firth and (penalty.is_active or solver is not None or not is_firth_defined(problem)):
        raise InputError(
            f"Firth's method needs a binomial or multinomial model of at most {MAX_DENSE_PARAMS:,} coefficients, "
            "a link other than log, no penalty and the default solver. Drop firth, or the option that conflicts."
        )
    with computing(problem):
        problem.require_every_class()
        tolerance = tolerance_for(problem, precise)
        if solver is None or isinstance(solver, IRLS):
            if firth:
                fitted = fit_firth(problem, maximize_likelihood(problem, FIRTH_START, start), tolerance)
            elif penalty.is_active:
                fitted = _penalized(problem, penalty, tolerance, start, on_separation)
            else:
                fitted = _unpenalized(problem, tolerance, start, on_separation, explain_separation)
            is_converged = fitted.solution.status is Status.CONVERGED
            if problem.family.needs_negative_eta and penalty.is_plain_ridge and not is_converged:
                fitted = replace(fitted, solution=approach_edge(fitted.objective, tolerance))
            advice = _advice(fitted.solution.status) or rounding_advice(problem, fitted)
            if solver is not None and fitted.method != "firth":  # IRLS runs on an objective known to have an optimum
                solution, advice = run_textbook(solver, problem, fitted.objective, fitted.penalty, start, random_state)
                fitted = replace(fitted, solution=solution)
        else:  # gradient methods run on the columns as given, and stopping early is their remedy for separation
            penalty, _ = with_alpha_chosen(problem, penalty)
            objective = problem.objective(penalty, centred=False)
            solution, advice = run_textbook(solver, problem, objective, penalty, start, random_state)
            fitted = Fit(objective, solution, penalty.method, penalty=penalty)

    remarks: list[LogitkitWarning] = []
    if penalty.l1_ratio and not penalty.shrinks:
        remarks.append(LogitkitWarning('l1_ratio has no effect while alpha is 0. Give alpha a number, or "auto".'))
    if fitted.separation and not firth:
        remarks.append(SeparationWarning(_explained(fitted.separation, explain_separation, REMEDIES[on_separation])))
    if fitted.objective.coordinates.kept is not None and fitted.aliased.any():
        remarks.append(AliasingWarning(aliasing_message(problem.names(np.flatnonzero(fitted.aliased)))))
    if advice:
        remarks.append(ConvergenceWarning(advice))
    for remark in remarks:
        warn(remark)
    return replace(fitted, remarks=tuple(remarks)) if remarks else fitted


def aliasing_message(names: list[str]) -> str:
    return f"Left out as aliased (constant, or a combination of earlier columns): {list_names(names)}."


def _penalized(
    problem: Problem, penalty: Penalty, tolerance: Tolerance, start: Floats | None, on_separation: str
) -> Fit:
    fitted = fit_penalized(problem, penalty, tolerance, start)
    if fitted.separation and on_separation != "ridge":
        raise SeparationError(
            f'{fitted.separation} Those have no penalty. Penalise or drop them, or use on_separation="ridge".'
        )
    return fitted


def _unpenalized(
    problem: Problem, tolerance: Tolerance, start: Floats | None, on_separation: str, explain: Callable[[], str]
) -> Fit:
    """The maximum-likelihood estimate or, where there is none, the remedy."""
    objective, solution, separation = maximum = maximize_likelihood(problem, tolerance, start)
    if solution is not None:
        return Fit(objective, solution, "mle")
    assert separation is not None
    if on_separation == "ridge":
        return replace(fit_penalized(problem, CHOSEN_RIDGE, tolerance, None), separation=separation)
    if on_separation == "raise":
        raise SeparationError(_explained(separation, explain, REMEDIES["raise"]))
    if is_firth_defined(problem):
        return fit_firth(problem, maximum, tolerance)
    way_out = 'Use on_separation="ridge", add a penalty, or merge or drop the terms.'
    raise SeparationError(_explained(separation, explain, f"Firth's method is not defined for this model. {way_out}"))


def _explained(separation: Separation, explain: Callable[[], str], remedy: str) -> str:
    return " ".join(filter(None, [str(separation), explain(), remedy]))


def _advice(status: Status) -> str:
    if status is Status.CONVERGED:
        return ""
    if status is Status.ON_EDGE:
        return (
            "With the log link, the likelihood is highest where some rows have a probability of 1. The estimate is "
            "that optimum, but the usual standard errors do not hold there. Use fewer terms, or the logit link and "
            "risks(), which gives risk ratios."
        )
    return f"The solver {status.value} before the optimum. Look for extreme values in the data, or add a penalty."
