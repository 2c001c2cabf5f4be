"""Cross-validation along the regularisation path, with scikit-learn's splitters and scorers."""

import warnings
from collections.abc import Callable
from dataclasses import replace
from inspect import signature
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from sklearn.metrics import check_scoring
from sklearn.model_selection import GroupKFold, check_cv
from sklearn.utils import _safe_indexing, indexable

from logitkit.arrays import Floats, Ints
from logitkit.dataset.dataset import Dataset
from logitkit.engine import Problem
from logitkit.engine.penalized import PenalizedProblem
from logitkit.engine.regularization_path import Fold, choose_alphas, log_losses
from logitkit.errors import InputError, LogitkitWarning, warn
from logitkit.penalties import Penalty
from logitkit.progress import progress

PathScorer = Callable[[Fold, Floats], Any]  # scores each alpha's coefficients on a fold's test rows


class Search(NamedTuple):
    """Arrays are indexed [penalty, alpha]. Higher scores are better."""

    penalties: list[Penalty]
    alphas: Floats
    scores: Floats  # with the fold as a first index
    mean: Floats
    errors: Floats
    starts: Floats | None  # one fold's coefficients, from which the final fit may start

    def choice(self, within_one_error: bool) -> tuple[Penalty, Floats | None]:
        """The best penalty, at the largest alpha that scores as well or within one standard error, and a start."""
        if not np.isfinite(self.mean).any():
            raise InputError("No alpha has a finite score in every fold. Use larger folds, or another scoring.")
        row, best = np.unravel_index(np.nanargmax(self.mean), self.mean.shape)
        margin = self.errors[row, best] if within_one_error else 0.0
        place = np.argmax(np.where(self.mean[row] >= self.mean[row, best] - margin, self.alphas[row], 0.0))
        penalty = replace(self.penalties[row], alpha=float(self.alphas[row, place]))
        return penalty, None if self.starts is None else self.starts[row, place].ravel()


def make_folds(dataset: Dataset, problem: Problem, cv: Any, X: Any, groups: Any) -> list[Fold]:
    codes = dataset.require_rows("Cross-validation").y.astype(np.intp)
    cv = GroupKFold(cv) if groups is not None and isinstance(cv, Integral) else cv
    splits = check_cv(cv, codes, classifier=True).split(X if hasattr(X, "shape") else codes, codes, groups)
    folds = [Fold(problem, train, test) for train, test in splits]
    usable = [fold for fold in folds if fold.test_weight > 0 and len(fold.classes) > 1]
    reason = "two classes to train on and a row of those classes to test on"
    if not usable:
        raise InputError(f"No fold has {reason}. Use fewer folds, or stratified ones.")
    if len(usable) < len(folds):
        warn(LogitkitWarning(f"Only {len(usable)} of {len(folds)} folds have {reason}. The rest are left out."))
    return usable


def cross_validate(
    problem: Problem,
    folds: list[Fold],
    penalties: list[Penalty],
    alphas: Any,
    min_ratio: float | None,
    scorer: PathScorer | None,
) -> Search:
    """With no `scorer`, the score is minus the log-loss. Each fold counts by the weight of its test rows."""
    grids = np.array([choose_alphas(PenalizedProblem(problem, p), alphas, p.l1_ratio, min_ratio) for p in penalties])
    scores, starts = _fit_folds(problem, folds, penalties, grids, scorer)
    shares = np.array([fold.test_weight for fold in folds])
    has_score = np.isfinite(scores).any(axis=(1, 2))  # an AUC, for one, has none on rows of one class
    if has_score.any() and not has_score.all():
        warn(LogitkitWarning(f"Only {has_score.sum()} of {len(scores)} folds have a score. The rest are left out."))
        scores, shares = scores[has_score], shares[has_score]
    mean = np.average(scores, 0, shares)
    errors = np.sqrt(np.average((scores - mean) ** 2, 0, shares) / max(len(shares) - 1, 1))
    return Search(penalties, grids, scores, mean, errors, starts)


def _fit_folds(
    problem: Problem, folds: list[Fold], penalties: list[Penalty], grids: Floats, scorer: PathScorer | None
) -> tuple[Floats, Floats | None]:
    """Each fold's scores, and the last coefficients that are a valid start for other rows."""
    scores, starts, family = np.empty((len(folds), *grids.shape)), None, problem.family
    remarks: dict[type[LogitkitWarning], LogitkitWarning] = {}
    with progress("Cross-validating", scores.size) as advance:
        for fold, fold_scores in zip(folds, scores, strict=True):
            paths = []
            for k, (penalty, alphas) in enumerate(zip(penalties, grids, strict=True)):
                start = None if starts is None else starts[k, alphas.argmax()].ravel()
                rows, met = fold.fit_path(penalty, alphas, advance, start)
                remarks |= {type(remark): remark for remark in met}
                fold_scores[k] = -log_losses(fold, rows) if scorer is None else scorer(fold, rows)
                paths.append(rows)
            # With the log link, a fold's estimate may give one of its test rows a probability above 1.
            if len(fold.classes) == family.n_classes and not family.needs_negative_eta:
                starts = np.array([[family.from_symmetric(coef) for coef in rows] for rows in paths])
    for kind, remark in remarks.items():
        warn(kind(f"In a fold: {remark}"))
    return scores, starts


def scorer_on(scoring: Any, model: Any, X: Any, codes: Ints, weights: Floats | None) -> Callable[[], float]:
    """Returns a function that scores `model` as it then is. The score is NaN where a missing class leaves none.

    `model` is ours to change. A named scorer takes the label 1 for the event, so it gets the classes' positions for
    labels. Any other gets the real labels, since it may name one.
    """
    scorer, n_classes = check_scoring(model, scoring), len(model.classes_)
    options = {} if weights is None else {"sample_weight": weights}
    if options and not any(p.name in options or p.kind is p.VAR_KEYWORD for p in signature(scorer).parameters.values()):
        raise InputError("Row and class weights count in scoring too. Give the scorer a sample_weight parameter.")
    if not isinstance(scoring, str):
        return lambda: scorer(model, X, model.classes_[codes], **options)
    model.classes_ = np.arange(n_classes)
    absent = np.setdiff1d(model.classes_, codes)
    if not len(absent):
        return lambda: scorer(model, X, codes, **options)

    # Some scorers read the classes off the labels. A row of no weight shows them each class that is absent.
    padded = _safe_indexing(indexable(X)[0], np.pad(np.arange(len(codes)), (0, len(absent)))), np.append(codes, absent)
    padded_weights = np.pad(np.ones(len(codes)) if weights is None else weights, (0, len(absent)))

    def score() -> float:
        for rows, given in (((X, codes), options), (padded, {"sample_weight": padded_weights})):
            try:
                with warnings.catch_warnings(action="ignore", category=UserWarning):  # that a class is absent
                    return scorer(model, *rows, **given)
            except InputError:
                raise
            except ValueError:
                continue
        return np.nan

    return score
