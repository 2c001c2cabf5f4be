"""From a problem, wherever its rows are, to a result."""

from dataclasses import replace
from functools import cache

import numpy as np

from logitkit import engine
from logitkit.dataset.observations import Observations, fits_densely
from logitkit.dataset.settings import Settings
from logitkit.engine import Fit, Problem
from logitkit.engine.fit import tolerance_for
from logitkit.errors import LogitkitWarning, warn
from logitkit.inference.dependencies import with_dependencies
from logitkit.inference.records import Statistics
from logitkit.inference.training import Facts, Training, public_params, to_public
from logitkit.links import LOGIT
from logitkit.matrices import Matrix
from logitkit.penalties import Penalty
from logitkit.privacy import Shareable
from logitkit.result import Result
from logitkit.solvers import auto
from logitkit.solvers.curvature import Cholesky
from logitkit.solvers.solution import Status
from logitkit.sources import Summable

# A penalised fit has no standard errors to be close in. On wider ones, the last digits would double the time.
MAX_PRECISE_COLUMNS = 500


def fit_result(
    settings: Settings,
    facts: Facts,
    problem: Problem,
    parts: Summable[Observations],
    rows: Observations | None = None,
    matrix: Matrix | None = None,
) -> Result:
    """Fit, then read the rows once more for the exact information. `parts` is read only if the outcome is separated."""

    @cache
    def explain() -> str:
        from logitkit.inference.describe import empty_cells

        if matrix is not None and not fits_densely(matrix, len(facts.design.variables)):
            return ""
        return empty_cells(facts, settings.model, parts)

    problem.explain_separation = explain
    fit = run_engine(settings, problem)
    cells = explain() if fit.separation else ""
    notes = facts.notes + [Shareable(str(remark), quoting=cells) for remark in fit.remarks]
    if fit.separation and settings.firth:
        notes.append(Shareable(f"{fit.separation} {cells}".strip(), quoting=cells))
    with engine.computing(problem):
        loss, curvature = _loss_and_curvature(fit)
        if curvature is not None and curvature.conditioning == 0:
            curvature = None
            notes.append(
                Shareable("The information matrix is singular at this estimate, so there are no standard errors.")
            )
            warn(LogitkitWarning(notes[-1]))
        training = Training(settings, facts, problem, fit, curvature, parts, rows, matrix)
        result = Result(
            with_dependencies(facts.design, problem, fit),
            settings.model,
            settings.link,
            facts.classes,
            public_params(fit),
            facts.roles,
            fit.method,
            _statistics(training, loss),
            notes,
            separation=fit.separation,
            penalty=_in_words(fit.penalty) if fit.method == "penalized" else None,
            converged=fit.solution.status is Status.CONVERGED,
            root=None if curvature is None else to_public(fit.objective, training.working_root),
            library=facts.library,
            training=training,
        )
        return result if result.root is None or settings.cov == "model" else _with_sandwich(result, training)


def _with_sandwich(result: Result, training: Training) -> Result:
    from logitkit.inference.robust import sandwich  # which loads SciPy's sparse arrays

    working_root, meat, untestable, cautions = sandwich(training, result)
    for caution in cautions:
        warn(LogitkitWarning(caution))
    statistics = result.statistics._replace(
        n_clusters=meat.n_clusters,
        n_strata=result.n_strata or meat.n_strata,
        df_resid=meat.df_resid,
        untestable=untestable,
    )
    return replace(
        result,
        root=to_public(training.fit.objective, working_root),
        cov_type=str(training.settings.cov),
        model_errors=result.errors,
        statistics=statistics,
        notes=[*result.notes, *map(Shareable, cautions)],
    )


def run_engine(settings: Settings, problem: Problem, precise: bool = True) -> Fit:
    return engine.fit(
        problem,
        settings.penalty,
        solver=settings.solver,
        firth=settings.firth,
        on_separation=settings.on_separation,
        precise=precise and not (settings.penalty.is_active and problem.source.n_columns > MAX_PRECISE_COLUMNS),
        random_state=settings.random_state,
    )


def _loss_and_curvature(fit: Fit) -> tuple[float, Cholesky | None]:
    if fit.method == "penalized":
        return fit.objective.total(fit.solution.params, lambda local: (local.loss,))[0], None
    last, link = fit.solution.last, getattr(fit.objective.family, "link", LOGIT)
    is_final = fit.method == "mle" and fit.solution.status is Status.CONVERGED and link.name == "logit"
    if fit.objective.source.is_remote and is_final and last is not None and last.hessian is not None:
        return last.value, Cholesky(last.hessian)  # under 1e-6 standard errors away, which is not worth a dear pass
    loss, information = fit.objective.total(fit.solution.params, lambda local: (local.loss, local.information()))
    return loss, Cholesky(information)


def _statistics(training: Training, loss: float) -> Statistics:
    facts, problem, curvature = training.facts, training.problem, training.curvature
    nobs, sum_weights, log_ways, saturated_loss = facts.totals
    loglik = float(log_ways - loss)
    is_firth, is_matched = training.fit.method == "firth", facts.n_strata is not None
    # A conditional problem holds only the informative strata, and the counts are of all rows.
    totals = training.require_rows("Counting").outcome_totals(2) if is_matched else problem.class_totals
    return Statistics(
        loglik,
        max(2 * float(loss - saturated_loss), 0.0),
        2 * float(_null_loss(problem, training.fit, "offset" in facts.roles) - saturated_loss),
        nobs,
        sum_weights * facts.sampling.weight_scale,
        tuple(totals.tolist()),
        loglik + 0.5 * curvature.log_determinant() if is_firth and curvature else None,
        None,
        facts.n_strata,
        problem.source.total(lambda chunk: (int(chunk.strata[-1]) + 1,))[0] if is_matched else None,  # type: ignore[index]
        weight_type=facts.sampling.weight_type,
        class_counts=facts.sampling.class_counts,
        subset=facts.sampling.subset,
    )


def _null_loss(problem: Problem, fit: Fit, has_offset: bool) -> float:
    """With only the offset and any intercepts or thresholds, as in R."""
    if not problem.intercept:
        return fit.objective.total(np.zeros(fit.objective.n_params), lambda local: (local.loss,))[0]
    if not has_offset:
        return fit.objective.null_value()
    null = with_columns(problem, np.arange(1)).objective()
    return null.at(auto.solve(null, tolerance_for(problem, True)).params).value


def with_columns(problem: Problem, columns: np.ndarray) -> Problem:
    """The problem with only some of its columns, among them any intercept."""
    source = problem.source.map(lambda chunk: chunk.with_matrix(chunk.matrix.select(columns)))
    return Problem(source, problem.family, problem.intercept, lambda j: problem.name(int(columns[j])))


def _in_words(penalty: Penalty) -> str:
    kind = {0: "ridge", 1: "lasso"}.get(penalty.l1_ratio, f"elastic net, l1_ratio = {penalty.l1_ratio:g}")  # type: ignore[call-overload]
    words = {
        f"{kind}, alpha = {penalty.alpha:g}": penalty.alpha,
        f"on {'scaled' if penalty.standardize == 'auto' else 'standardised'} columns": penalty.standardize
        and penalty.alpha,
        "with penalty factors": penalty.penalty_factors is not None,
        "within bounds": penalty.has_bounds,
    }
    return ", ".join(text for text, applies in words.items() if applies)
