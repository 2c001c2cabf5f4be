"""Delta-method errors of a mixed model's predictions.

A known group's effect is itself uncertain, and moves with the coefficients. A new group's is averaged over, so the
error is that of the mean probability of such groups, and says nothing of how far one of them may lie from it.
"""

import numpy as np

from logitkit.arrays import Floats
from logitkit.design import Table
from logitkit.errors import InputError
from logitkit.inference.estimates import Estimates
from logitkit.inference.mixed_curves import AveragedCurves, variance_gradients
from logitkit.inference.roots import lengths


def prediction_errors(
    estimates: Estimates, table: Table, eta: Floats, variance: Floats | None
) -> tuple[Floats, Floats]:
    """Of each row's linear predictor, and as [row, class], of its probabilities."""
    model, root = estimates.model, estimates.require_joint_root("predict_interval")
    of_coef, of_thresholds, of_variances = np.split(root, [model.n_coefs, len(model.params)])
    codes = np.array([group.term.grouping.codes(table) for group in model.groups])
    columns = [np.nan_to_num(group.term.design.encode(table).dense()) for group in model.groups]
    of_eta = model.design.encode(table).linear_predictor(of_coef)
    of_modes: Floats = np.zeros(len(eta))
    if (codes >= 0).any():
        training = estimates.require_variances("predict_interval").training
        if training is None:
            raise InputError(
                "predict_interval needs the training rows for a group that the fit saw, and a saved or pickled result "
                "does not hold them. Fit it again."
            )
        moves, of_modes = training.mode_uncertainty(codes, np.hstack(columns).T)
        of_eta += moves
    link_errors = np.sqrt(np.square(lengths(of_eta)) + of_modes)

    new = [z * (own < 0)[:, None] for z, own in zip(columns, codes, strict=True)]
    of_variance = np.hstack(list(map(variance_gradients, model.groups, new, new))) @ of_variances
    curves = AveragedCurves(model, eta, np.zeros(len(eta)) if variance is None else variance)
    of_curves = of_eta - (of_thresholds[:, None] if len(of_thresholds) else np.zeros((1, 1, 1)))
    loadings = curves.by_class(curves.first[..., None] * of_curves + curves.second[..., None] * of_variance / 2)
    errors = np.sqrt(np.square(loadings).sum(axis=-1) + np.square(curves.by_class(curves.first)) * of_modes)
    return np.where(np.isnan(eta), np.nan, link_errors), errors.T
