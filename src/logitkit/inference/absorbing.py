"""A dataset with absorbed effects, as an ordinary model of what varies within their groups.

Once the effects are projected out of the columns and put in the offset, the rows have the whole model's slopes, and
the coefficients their whole information (Frisch, Waugh and Lovell). So every sandwich is found as for any other fit.
What would refit or profile that model, or needs a row's leverage, would wrongly take the effects as known.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np

from logitkit.absorbed import AbsorbedFit, fit_absorbed
from logitkit.arrays import Floats, Ints
from logitkit.dataset.dataset import Dataset
from logitkit.dataset.settings import Settings
from logitkit.design import Design
from logitkit.design.variables import by_variable, with_steps
from logitkit.engine import Fit, Problem, computing
from logitkit.engine.separation import list_names
from logitkit.errors import AliasingWarning, ConvergenceWarning, LogitkitWarning, warn
from logitkit.inference.covariance import MEATS
from logitkit.inference.optimum import Optimum
from logitkit.inference.scores import Scores
from logitkit.inference.significance import Test, chi_squared
from logitkit.matrices import from_array
from logitkit.model.group_effects import GroupEffects
from logitkit.model.model import Model
from logitkit.privacy import Shareable
from logitkit.solvers.coordinates import Coordinates
from logitkit.solvers.curvature import Cholesky
from logitkit.solvers.objective import Objective
from logitkit.solvers.solution import Solution, Status
from logitkit.sources import MemorySource

FEW_OUTCOMES = 30  # to each effect. The bias is about one part in this many, and more with a rare outcome
DETERMINED = 1e-6  # of a variable's length: the most that a regression which fits it exactly leaves
FIGURES_AT_ONCE = 16  # each takes a column as long as the rows


@dataclass(frozen=True, eq=False)
class Within(Optimum):
    """The optimum of the coefficients, with the effects eliminated. Its `problem` has a constant alone."""

    absorbed: AbsorbedFit
    dataset: Dataset  # of the rows that were kept

    @property
    def n_absorbed(self) -> int:
        return self.absorbed.effects.n_free

    def errors_of(self, gradients: Floats) -> Floats:
        """Delta-method errors of figures. The last axis is the gradient in `coef`, and then in every group's effect."""
        rows = np.nan_to_num(gradients).reshape(-1, gradients.shape[-1])
        variances = np.empty(len(rows))
        with computing(self.problem):
            for start in range(0, len(rows), FIGURES_AT_ONCE):
                variances[start : start + FIGURES_AT_ONCE] = self._variances(rows[start : start + FIGURES_AT_ONCE])
        errors = np.sqrt(np.maximum(variances, 0.0)).reshape(gradients.shape[:-1])
        return np.where(np.isnan(gradients).any(axis=-1), np.nan, errors)

    def _variances(self, gradients: Floats) -> Floats:
        """The information is block diagonal in working coordinates, so the two parts are solved for apart."""
        absorbed, (in_coef, in_groups) = self.absorbed, np.split(gradients.T, [len(self.absorbed.coef)])
        in_levels = in_groups[~np.isnan(np.concatenate([group.effects[:, 0] for group in self.model.groups]))]
        loadings = self.working_root.T @ (absorbed.mix.T @ in_coef - absorbed.loadings.T @ in_levels)
        moves = absorbed.solve_effects(in_levels)
        if self.dataset.sampling.cov == "model":
            return np.square(loadings).sum(axis=0) + (in_levels * moves).sum(axis=0)
        # A row's slope times its entry in one of these columns is its influence on that figure.
        chunk, family = absorbed.chunk, self.model.family
        assert chunk.offset is not None  # it holds the effects
        eta = chunk.matrix.matvec(absorbed.params) + chunk.offset
        columns = chunk.matrix.matvec((self.working_root @ loadings).T).T + absorbed.factors.matvec(moves)
        chunk = chunk._replace(matrix=from_array(columns, False), offset=eta)
        n_others = self.n_absorbed + len(absorbed.params) - len(gradients)
        scores = Scores(MemorySource(chunk, self.dataset.n_jobs), family, np.zeros(len(gradients)), n_others)
        return MEATS[self.dataset.sampling.cov](scores, self.dataset, self.working_root).matrix.diagonal()

    def without_term(self, name: str) -> Test:
        """The test of one term, by a fit without it. The same rows are kept, since the effects alone decide that."""
        design, whole = self.model.design, self.absorbed
        small = _fit(self.dataset, np.delete(np.arange(design.n_columns), design.term_columns[name]))
        return chi_squared(2 * (whole.loglik - small.loglik), len(whole.params) - len(small.params))

    def random_predictor(self) -> Floats:
        """A linear predictor that this model can make, in which every column and effect has a part."""
        absorbed, random = self.absorbed, np.random.default_rng(0)
        coef = self.working_root @ random.standard_normal(len(absorbed.params))
        effects = random.standard_normal(sum(absorbed.factors.sizes)) / np.sqrt(absorbed.hessian.curvatures.sum())
        return absorbed.chunk.matrix.matvec(coef) + absorbed.factors.matvec(effects)

    def residual(self, target: Floats) -> Floats:
        """What is left of a column after a weighted regression on this model's columns and effects."""
        absorbed, root, matrix = self.absorbed, self.working_root, self.absorbed.chunk.matrix
        coef = root @ (root.T @ matrix.rmatvec(absorbed.hessian.curvatures * target))
        return absorbed.less_effects(target) - matrix.matvec(coef)


def absorb(dataset: Dataset, settings: Settings) -> Within:
    """Fit, and warn of aliased columns. The notes are in the `dataset` of what this returns."""
    absorbed = _fit(dataset, np.arange(dataset.design.n_columns))
    kept, remarks = _of_kept_rows(dataset, absorbed.rows), tuple(_remarks(dataset.design, absorbed))
    for remark in remarks:
        warn(remark)
    notes = [*_dropped(dataset, absorbed), *map(str, remarks), *_cautions(kept, absorbed)]
    kept = replace(kept, notes=[*kept.notes, *map(Shareable, notes)])

    coordinates = Coordinates(np.zeros(len(absorbed.coef)), absorbed.mix, np.flatnonzero(~absorbed.is_aliased))
    source = MemorySource(absorbed.chunk, dataset.n_jobs)
    # Every chunk has its own table of clusters' scores, and the clusters are usually many, so each thread takes one.
    source.items = [absorbed.chunk.part(rows.start, rows.stop) for rows in absorbed.factors.shares]
    objective = Objective(source, dataset.family, coordinates, kept.class_totals, intercept=False)
    solution = Solution(absorbed.params, Status.CONVERGED if absorbed.converged else Status.STALLED, [])
    fit = Fit(objective, solution, "mle", remarks=remarks)
    model, information = _model(kept, absorbed), Cholesky(absorbed.information)
    return Within(model, settings, _null_problem(kept), fit, information, absorbed, kept)


def _fit(dataset: Dataset, columns: Ints) -> AbsorbedFit:
    rows, names = dataset.require_rows("Absorbing effects"), dataset.design.column_names
    assert dataset.matrix is not None
    assert rows.groups is not None
    chunk = rows.chunk(dataset.matrix.select(columns), dataset.family, for_sandwich=dataset.sampling.cov != "model")
    return fit_absorbed(dataset.family, chunk, list(rows.groups.T), [names[j] for j in columns], dataset.n_jobs)


def _of_kept_rows(dataset: Dataset, positions: Ints) -> Dataset:
    """The dropped rows stay in any survey's design, as rows outside a subset do."""
    rows, sampling = dataset.require_rows("Absorbing effects"), dataset.sampling
    if len(positions) == len(rows.y):
        return dataset
    rows = rows.take(positions) if rows.kept is not None else rows.take(positions)._replace(kept=positions)
    if sampling.class_counts is not None:
        sampling = sampling._replace(class_counts=tuple(rows.counted().outcome_totals(2).tolist()))
    matrix: Any = _TakenWhenUsed(dataset.matrix, positions)
    return replace(dataset, rows=rows, matrix=matrix, sampling=sampling)


class _TakenWhenUsed:
    """Stands for `matrix.take(positions)`. The fit and its summary never read that copy."""

    def __init__(self, matrix: Any, positions: Ints) -> None:
        self._taken = cache(lambda: matrix.take(positions))

    def __getattr__(self, name: str) -> Any:
        return getattr(self._taken(), name)


def _null_problem(dataset: Dataset) -> Problem:
    """The null model has no effects, so that the pseudo-R2 credits them, as it would their dummies."""
    rows = dataset.require_rows("Absorbing effects")
    chunk = rows.chunk(from_array(np.empty((len(rows.y), 0)), intercept=True), dataset.family)
    problem = Problem(MemorySource(chunk, dataset.n_jobs), dataset.family, True, lambda _: "Intercept")
    return problem.with_class_totals(dataset.class_totals)


def _model(dataset: Dataset, absorbed: AbsorbedFit) -> Model:
    """`dataset` has the kept rows. A dropped group's effect is NaN."""
    (in_columns, in_levels), groups = absorbed.dependencies, []
    by_term = zip(dataset.group_terms, absorbed.effects.levels, absorbed.effects.values, in_levels, strict=True)
    for term, levels, values, own in by_term:
        size = term.grouping.n_groups
        effects, departures = np.full((size, 1), np.nan), np.zeros((size, own.shape[1]))
        effects[levels, 0], departures[levels] = values, own
        groups.append(GroupEffects(term, effects, departures=departures if departures.size else None))
    weights = absorbed.chunk.weights_or_ones()
    mean_effect = absorbed.factors.rmatvec(weights) @ np.concatenate(absorbed.effects.values) / weights.sum()
    groups[0] = replace(groups[0], determined=tuple(_determined(dataset, absorbed)), mean_effect=float(mean_effect))
    dependencies = tuple((0.0, *relation) for relation in in_columns.T.tolist())  # the first is a constant's
    design = replace(dataset.design, dependencies=dependencies)
    return Model(design, dataset.family, dataset.classes, absorbed.coef, dataset.roles, tuple(groups))


def _determined(dataset: Dataset, absorbed: AbsorbedFit) -> Iterator[str]:
    """The variables that the effects fit exactly, of those that enter an interaction or a transform."""
    design, random = dataset.design, np.random.default_rng(0)
    table, names = with_steps(design, dataset.require_rows("Absorbing effects").table), dict[str, None]()
    for each in (design, by_variable(design)):
        derived = (term for term in each.terms if term.name not in each.variables)
        names |= dict.fromkeys(name for term in derived for name in each.term_variables[term.name])
    for name in names:
        if name in design.term_columns and not absorbed.is_aliased[design.term_columns[name]].all():
            continue  # its own term has an estimate
        if name in design.categories or table[name].levels is not None:
            codes, labels = table[name].coded
            values = random.standard_normal(len(labels) + 1)[codes]  # the last is for missing cells
        else:
            values = table[name].numbers - table[name].numbers[0]
        if np.linalg.norm(absorbed.less_effects(values)) <= DETERMINED * np.linalg.norm(values):
            yield name


def _remarks(design: Design, absorbed: AbsorbedFit) -> Iterator[LogitkitWarning]:
    if absorbed.is_aliased.any():
        names = list_names([design.column_names[j] for j in np.flatnonzero(absorbed.is_aliased)])
        yield AliasingWarning(
            f"Left out as aliased (determined by the absorbed effects and any earlier columns): {names}."
        )
    if not absorbed.converged:
        yield ConvergenceWarning(
            "The fit ended short of the optimum. Look for extreme values in the columns, weights or offset, or absorb "
            "fewer factors."
        )


def _dropped(dataset: Dataset, absorbed: AbsorbedFit) -> Iterator[str]:
    counts = zip(dataset.group_terms, absorbed.n_constant_levels, absorbed.n_constant_rows, strict=True)
    for term, n_groups, n_rows in counts:
        if n_groups:
            yield (
                f"Dropped {n_groups:,} of {term.grouping.n_groups:,} groups of {term.name} ({_rows(n_rows)}), in which "
                "the outcome never varies. They say nothing about the coefficients."
            )
    if absorbed.n_separated_rows:
        yield f"Dropped {_rows(absorbed.n_separated_rows)} that the absorbed effects together predict perfectly."


def _rows(count: int) -> str:
    return f"{count:,} row" if count == 1 else f"{count:,} rows"


def _cautions(kept: Dataset, absorbed: AbsorbedFit) -> Iterator[str]:
    sizes = kept.require_rows("Absorbing effects").counted().sizes()
    per_effect = (len(absorbed.rows) if sizes is None else sizes.sum()) / absorbed.effects.n_free
    if per_effect < FEW_OUTCOMES and len(absorbed.params):
        largest = kept.group_terms[int(np.argmax(list(map(len, absorbed.effects.levels))))]
        bias = (
            f"With only {per_effect:.1f} outcomes to each absorbed effect, the coefficients are biased away from zero "
            "(the incidental parameter problem): by about 6% with 20, and 100% with 2."
        )
        remedy = f"For the logit link, lk.conditional with strata={largest.name!r} has no such bias."
        is_survey = kept.sampling.cov == "survey" or kept.sampling.weight_type == "sampling"
        yield bias if is_survey else f"{bias} {remedy}"
    if not absorbed.effects.is_n_free_exact:
        yield "The absorbed factors overlap in too many ways to count, so AIC, BIC and HC1 may count too many effects."
