"""From a problem and the caller's choices to a labelled estimate."""

from contextlib import nullcontext
from dataclasses import replace
from typing import Any

import numpy as np

from logitkit import threads
from logitkit.arrays import Floats
from logitkit.engine import accuracy, boundary, likelihood, penalized, textbook
from logitkit.engine import firth as firths
from logitkit.engine.estimate import Fit
from logitkit.engine.problem import Problem
from logitkit.engine.separation import Separation, list_names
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
RELATIVE_GAP = 1e-9
PRECISE_GAP = 5e-14  # a gap of g leaves every coefficient within sqrt(2 g) standard errors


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
    explain_separation: Any = None,
) -> Fit:
    """`precise` asks for coefficients within 1e-6 standard errors. `start` is in the caller's columns."""
    if explain_separation:
        problem.explain_separation = explain_separation
    solver = textbook.solver_named(solver)
    if not isinstance(on_separation, str) or on_separation not in REMEDIES:
        raise InputError(f"on_separation must be one of {', '.join(map(repr, REMEDIES))}, not {on_separation!r}.")
    if firth and (penalty.is_active or solver is not None or not firths.is_defined(problem)):
        raise InputError(
            f"Firth's method needs a binomial or multinomial model of at most {MAX_DENSE_PARAMS:,} coefficients, "
            "a link other than log, no penalty and the default solver. Drop firth, or the option that conflicts."
        )
    with computing(problem):
        tolerance = tolerance_for(problem, precise)
        if solver is None or isinstance(solver, IRLS):
            fitted = _optimum(problem, penalty, firth, on_separation, tolerance, start)
            if (
                problem.family.needs_negative_eta
                and fitted.solution.status is not Status.CONVERGED
                and penalty.is_plain_ridge
            ):
                fitted = replace(fitted, solution=boundary.approach_edge(fitted.objective, tolerance))
            advice = _advice(fitted.solution.status) or accuracy.shortfall(problem, fitted, RELATIVE_GAP)
            if solver is not None and fitted.method != "firth":
                solution, advice = textbook.run(solver, problem, fitted.objective, start, random_state, fitted.penalty)
                fitted = replace(fitted, solution=solution)
        else:  # these run on the columns as given, and stopping early is their remedy for separation
            penalty, _ = penalized.settled(problem, penalty)
            objective = problem.objective(penalty, centred=False)
            solution, advice = textbook.run(solver, problem, objective, start, random_state, penalty)
            fitted = Fit(objective, solution, penalty.method, penalty=penalty)

    remarks: list[LogitkitWarning] = []
    if penalty.l1_ratio and not penalty.shrinks:
        remarks.append(LogitkitWarning('l1_ratio has no effect while alpha is 0. Give alpha a number, or "auto".'))
    if fitted.separation and not firth:
        remarks.append(SeparationWarning(_separation_message(problem, fitted.separation, on_separation)))
    if fitted.objective.coordinates.kept is not None and fitted.aliased.any():
        names = list_names([problem.name(column) for column in np.flatnonzero(fitted.aliased).tolist()])
        remarks.append(
            AliasingWarning(f"Left out as aliased (constant, or a combination of earlier columns): {names}.")
        )
    if advice:
        remarks.append(ConvergenceWarning(advice))
    for remark in remarks:
        warn(remark)
    return replace(fitted, remarks=tuple(remarks)) if remarks else fitted


class computing:
    """The setting for any work on a problem. Overflow is silent, since every caller checks what it gets."""

    def __init__(self, problem: Problem) -> None:
        self.errors = np.errstate(all="ignore")
        # BLAS threads spin after a call, and would take cores from ours.
        is_tiny = problem.source.is_small and problem.source.n_rows * problem.source.entries_per_row**2 < 200_000
        self.blas = nullcontext() if is_tiny else threads.one_blas_thread()

    def __enter__(self) -> None:
        self.errors.__enter__()
        self.blas.__enter__()

    def __exit__(self, *exception: Any) -> None:
        self.blas.__exit__(*exception)
        self.errors.__exit__(*exception)


def tolerance_for(problem: Problem, precise: bool) -> Tolerance:
    if not precise:
        return Tolerance(RELATIVE_GAP)
    mean_weight = float(problem.class_totals.sum()) / problem.source.n_rows
    return Tolerance(RELATIVE_GAP, PRECISE_GAP * min(mean_weight, 1.0))


def _optimum(
    problem: Problem, penalty: Penalty, firth: bool, on_separation: str, tolerance: Tolerance, start: Floats | None
) -> Fit:
    if penalty.is_active:
        fitted = penalized.minimize(problem, penalty, tolerance, start)
        if fitted.separation and on_separation != "ridge":
            raise SeparationError(
                f'{fitted.separation} Those have no penalty. Penalise or drop them, or use on_separation="ridge".'
            )
        return fitted
    outcome = likelihood.maximize(problem, Tolerance(1e-6) if firth else tolerance, start)
    objective, solution, separation = outcome
    if solution is not None and not firth:
        return Fit(objective, solution, "mle")
    if firth or (on_separation == "firth" and firths.is_defined(problem)):
        return Fit(*firths.estimate(problem, outcome, tolerance), "firth", separation)
    assert separation is not None
    if on_separation == "ridge":
        return replace(penalized.minimize(problem, CHOSEN_RIDGE, tolerance, None), separation=separation)
    if on_separation == "firth":
        raise SeparationError(
            f"{separation} {problem.explain_separation()} Firth's method is not defined for this model. "
            'Use on_separation="ridge", add a penalty, or merge or drop the terms.'.replace("  ", " ")
        )
    raise SeparationError(_separation_message(problem, separation, on_separation))


def _separation_message(problem: Problem, separation: Separation, on_separation: str) -> str:
    return " ".join(filter(None, [str(separation), problem.explain_separation(), REMEDIES[on_separation]]))


def _advice(status: Status) -> str:
    if status is Status.CONVERGED:
        return ""
    if status is Status.ON_EDGE:
        return (
            "With the log link, the likelihood is highest where some rows have a probability of 1. The estimate is "
            "that optimum, but the usual standard errors do not hold there. Use the logit link, or fewer terms."
        )
    return f"The solver {status.value} before the optimum. Look for extreme values in the data, or add a penalty."
