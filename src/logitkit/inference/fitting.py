"""From a dataset, wherever its rows are, to estimates."""

import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial

import numpy as np

from logitkit import engine
from logitkit.dataset.dataset import Dataset
from logitkit.dataset.settings import Settings
from logitkit.design import Design
from logitkit.design.parsing import ABSORBED
from logitkit.engine import Fit, Problem
from logitkit.errors import LogitkitWarning, SeparationError, warn
from logitkit.inference.dependencies import with_dependencies
from logitkit.inference.descriptions import empty_cells, matched_variables
from logitkit.inference.estimates import Estimates, Statistics
from logitkit.inference.optimum import Optimum, public_params
from logitkit.inference.resampling import with_alpha_from_folds
from logitkit.model.model import Model
from logitkit.penalties import NO_PENALTY
from logitkit.privacy import Shareable
from logitkit.solvers import auto
from logitkit.solvers.curvature import MAX_DENSE_PARAMS, Cholesky
from logitkit.solvers.solution import Status
from logitkit.tuning import MAX_PRECISE_COLUMNS

SINGULAR = "The information matrix is singular at this estimate, so there are no standard errors."
UNBOUND = "No bound binds, so this is the maximum-likelihood fit, with its standard errors."


def estimate(dataset: Dataset, settings: Settings) -> Estimates:
    """Fit, read the rows once more for the exact information, and then again for any robust covariance."""
    if settings.group_effects == ABSORBED:
        return _estimate_absorbed(dataset, settings)
    if settings.has_random_effects:
        from logitkit.inference.mixed_fitting import estimate_mixed  # which loads Numba

        return estimate_mixed(dataset, settings, estimate)
    settings, problem = with_alpha_from_folds(dataset, settings, refit), dataset.problem()
    explain = cache(partial(empty_cells, dataset))  # it reads the rows, so only a separated fit calls it
    is_wide_and_penalized = settings.penalty.is_active and problem.source.n_columns > MAX_PRECISE_COLUMNS
    inside = _fit_inside_bounds(problem, settings)
    fit = inside or _run_engine(problem, settings, precise=not is_wide_and_penalized, explain_separation=explain)

    cells = explain() if fit.separation else ""
    notes = dataset.notes + [Shareable(str(remark), quoting=cells) for remark in fit.remarks]
    if inside:
        notes.append(Shareable(UNBOUND))
    if fit.separation and settings.firth:
        notes.append(Shareable(f"{fit.separation} {cells}".strip(), quoting=cells))

    with engine.computing(problem):
        loss, information = _loss_and_information(fit)
        if information is not None and information.conditioning == 0:
            information = None
            notes.append(Shareable(SINGULAR))
            warn(LogitkitWarning(SINGULAR))
        model = _model(dataset, with_dependencies(dataset.design, problem, fit), fit)
        optimum = Optimum(model, settings, problem, fit, information)
        estimates = Estimates(
            model,
            fit.method,
            _statistics(dataset, optimum, loss),
            notes,
            separation=fit.separation,
            penalty=fit.penalty.in_words() if fit.method == "penalized" else None,
            converged=fit.solution.status is Status.CONVERGED,
            root=None if information is None else optimum.public_root,
            library=dataset.library,
            dataset=dataset,
            optimum=optimum,
        )
        if information is None or dataset.sampling.cov == "model":
            return estimates
        return _with_sandwich(estimates, dataset, optimum)


def _estimate_absorbed(dataset: Dataset, settings: Settings) -> Estimates:
    from logitkit.inference.absorbing import absorb  # which loads SciPy's sparse arrays

    within = absorb(dataset, settings)
    kept = within.dataset
    with engine.computing(within.problem):
        estimates = Estimates(
            within.model,
            "mle",
            _statistics(kept, within, -within.absorbed.loglik)._replace(n_absorbed=within.n_absorbed),
            kept.notes,
            converged=within.absorbed.converged,
            root=within.public_root,
            library=kept.library,
            dataset=kept,
            within=within,
        )
        return estimates if kept.sampling.cov == "model" else _with_sandwich(estimates, kept, within)


def refit(dataset: Dataset, settings: Settings) -> Model:
    """Only the model, and to the ordinary tolerance, as a bootstrap needs it. It warns and raises as a fit does."""
    return _model(dataset, dataset.design, _run_engine(dataset.problem(), settings, precise=False))


def _fit_inside_bounds(problem: Problem, settings: Settings) -> Fit | None:
    """The maximum-likelihood fit, if bounds are the only penalty and it lies within them. It has standard errors."""
    penalty, family = settings.penalty, problem.family
    if penalty.shrinks or not penalty.has_bounds or settings.firth or settings.solver != "auto":
        return None
    if family.n_params(problem.source.n_columns) > MAX_DENSE_PARAMS or family.has_baseline_class:
        return None
    bounds = problem.penalty_terms(penalty)
    try:
        with warnings.catch_warnings(action="ignore", category=LogitkitWarning):  # this fit may be thrown away
            fit = _run_engine(problem, replace(settings, penalty=NO_PENALTY, on_separation="raise"), precise=True)
    except SeparationError:  # which the bounds may prevent
        return None
    coef = family.coef(fit.params)
    if fit.solution.status is not Status.CONVERGED or (coef < bounds.lower).any() or (coef > bounds.upper).any():
        return None
    for remark in fit.remarks:
        warn(remark)
    return fit


def _run_engine(
    problem: Problem, settings: Settings, precise: bool, explain_separation: Callable[[], str] = str
) -> Fit:
    return engine.fit(
        problem,
        settings.penalty,
        solver=settings.solver,
        firth=settings.firth,
        on_separation=settings.on_separation,
        precise=precise,
        random_state=settings.random_state,
        explain_separation=explain_separation,
    )


def _model(dataset: Dataset, design: Design, fit: Fit) -> Model:
    return Model(design, dataset.family, dataset.classes, public_params(fit), dataset.roles)


def _loss_and_information(fit: Fit) -> tuple[float, Cholesky | None]:
    """The negative log-likelihood at the estimate, without any penalty. A penalised fit needs no information."""
    objective, solution = fit.objective, fit.solution
    if fit.method == "penalized":
        return objective.total(solution.params, lambda local: (local.loss,))[0], None
    # Where a pass is dear, the solver's last Hessian serves: it was taken under 1e-6 standard errors away. Only with
    # the logit link is the Hessian the expected information.
    is_converged_mle = fit.method == "mle" and solution.status is Status.CONVERGED
    last = solution.last if is_converged_mle and objective.family.link.name == "logit" else None
    if objective.source.is_remote and last is not None and last.hessian is not None:
        return last.value, Cholesky(last.hessian)
    loss, information = objective.total(solution.params, lambda local: (local.loss, local.information()))
    return loss, Cholesky(information)


def _statistics(dataset: Dataset, optimum: Optimum, loss: float) -> Statistics:
    totals, sampling = dataset.totals, dataset.sampling
    loglik, penalized_loglik, n_informative_strata = float(totals.log_binomial - loss), None, None
    if optimum.fit.method == "firth" and optimum.information is not None:
        penalized_loglik = loglik + 0.5 * optimum.information.log_determinant()
    if dataset.family.is_matched:  # the engine is given only the informative strata, numbered from 0 in each chunk
        (n_informative_strata,) = dataset.source.total(lambda chunk: (int(chunk.strata[-1]) + 1,))  # type: ignore[index]
    return Statistics(
        loglik=loglik,
        deviance=max(2 * float(loss - totals.saturated_loss), 0.0),
        null_deviance=2 * float(_null_loss(optimum, "offset" in dataset.roles) - totals.saturated_loss),
        nobs=totals.n_rows,
        sum_weights=totals.weight * sampling.weight_scale,
        class_totals=tuple(dataset.class_totals.tolist()),
        penalized_loglik=penalized_loglik,
        n_strata=dataset.n_strata,
        n_informative_strata=n_informative_strata,
        weight_type=sampling.weight_type,
        class_counts=sampling.class_counts,
        subset=sampling.subset,
        matched_variables=matched_variables(dataset) if dataset.family.is_matched else (),
    )


def _null_loss(optimum: Optimum, has_offset: bool) -> float:
    """With only the offset and any intercepts or thresholds, as in R."""
    problem, objective = optimum.problem, optimum.fit.objective
    if not problem.intercept:
        return objective.total(np.zeros(objective.n_params), lambda local: (local.loss,))[0]
    if not has_offset:
        return objective.null_value()
    null = problem.with_columns(np.arange(1)).objective()
    return null.at(auto.solve(null, engine.tolerance_for(problem, True)).params).value


def _with_sandwich(estimates: Estimates, dataset: Dataset, optimum: Optimum) -> Estimates:
    from logitkit.inference.covariance import sandwich  # which loads SciPy's sparse arrays

    working_root, meat, untestable, cautions = sandwich(dataset, optimum)
    for caution in cautions:
        warn(LogitkitWarning(caution))
    statistics = estimates.statistics._replace(
        n_clusters=meat.n_clusters,
        n_strata=estimates.n_strata or meat.n_strata,
        df_resid=meat.df_resid,
        untestable=untestable,
    )
    return replace(
        estimates,
        root=optimum.to_public(working_root),
        cov_type=dataset.sampling.cov,
        model_errors=estimates.errors,
        statistics=statistics,
        notes=[*estimates.notes, *map(Shareable, cautions)],
    )
