"""Hessians of the marginal loss, from forward differences of its exact gradient.

They are taken along the columns of a `root` D, where D D' is the last inverse Hessian. So D' Hessian D is near the
identity, and every entry has the same accuracy, whatever the units and however collinear the columns are.

Each difference costs an evaluation. Where the rule is accurate, Louis's identity gives all the coefficients' entries at
once, and one difference checks them (Freivalds 1977, "Probabilistic machines can use less running time").
"""

import numpy as np

from logitkit import threads
from logitkit.arrays import Floats
from logitkit.mixed.likelihood import MIN_LOUIS_POINTS, MarginalLikelihood, Point
from logitkit.tuning import MIN_LOUIS_COEF, MIN_LOUIS_WORK

MIN_CURVATURE = 1e-6  # relative to the last Hessian's; differences cannot tell less from zero
DIFFERENCE_STEP = 1e-6  # about the change in a typical row's eta
LOUIS_TOLERANCE = 1e-3  # on a variance, relatively


def rough_root(likelihood: MarginalLikelihood, point: Point) -> Floats:
    """A first root, from differences in `theta` alone."""
    information = likelihood.coef_information(point)
    scales = np.abs(information.diagonal()) ** -0.5
    coef_root = updated_root(np.diag(scales), information * np.outer(scales, scales), np.finfo(float).eps)
    n_groups = np.add.reduce([np.diff(block.pattern.bounds) for block in likelihood.blocks])
    return updated_root(*_with_theta(likelihood, point, coef_root, n_groups[likelihood.factor.rows] ** -0.5))


def hessian_along(likelihood: MarginalLikelihood, point: Point, root: Floats) -> Floats:
    """root' Hessian root."""
    coef_root = _checked_coef_root(likelihood, point)
    if coef_root is None:
        hessian = _gradient_changes(likelihood, point, root) @ root
        return (hessian + hessian.T) / 2
    directions, along = _with_theta(likelihood, point, coef_root, np.linalg.norm(root[len(coef_root) :], axis=1))
    change = np.linalg.solve(directions, root)
    return change.T @ along @ change


def updated_root(root: Floats, hessian: Floats, least: float = MIN_CURVATURE) -> Floats:
    """The new root, given the Hessian along the old one's columns. Negative curvature is made positive."""
    curvatures, axes = np.linalg.eigh(hessian)
    return root @ (axes / np.sqrt(np.maximum(np.abs(curvatures), least)))


def _with_theta(
    likelihood: MarginalLikelihood, point: Point, coef_root: Floats, theta_scales: Floats
) -> tuple[Floats, Floats]:
    """Extend a root of the coefficients' inverse Hessian to all parameters, and return the Hessian along it too."""
    n_coef, hessian = len(coef_root), np.eye(len(point.params))
    directions = np.diag(np.concatenate([np.zeros(n_coef), theta_scales]))
    directions[:n_coef, :n_coef] = coef_root
    hessian[n_coef:] = _gradient_changes(likelihood, point, directions[:, n_coef:]) @ directions
    return directions, np.tril(hessian) + np.tril(hessian, -1).T


def _checked_coef_root(likelihood: MarginalLikelihood, point: Point) -> Floats | None:
    """From Louis's identity, if that saves time and is right."""
    n_coef, n_nodes = likelihood.n_coef, point.n_points**likelihood.factor.size
    if point.n_points < MIN_LOUIS_POINTS or n_coef < MIN_LOUIS_COEF:
        return None
    if likelihood.n_rows * n_nodes * n_coef < MIN_LOUIS_WORK:
        return None
    try:
        coef_root = np.linalg.inv(np.linalg.cholesky(likelihood.coef_information(point))).T
    except np.linalg.LinAlgError:
        return None
    probe = np.zeros((len(point.params), 1))
    probe[:n_coef, 0] = coef_root.mean(axis=1) * np.sqrt(n_coef)
    ones = _gradient_changes(likelihood, point, probe)[0, :n_coef] @ coef_root * np.sqrt(n_coef)
    return coef_root if np.abs(ones - 1).max() < LOUIS_TOLERANCE else None


def _gradient_changes(likelihood: MarginalLikelihood, point: Point, directions: Floats) -> Floats:
    """The Hessian times each column of `directions`, as rows."""
    theta_moves = np.abs(directions[likelihood.n_coef :]).max(axis=0)
    lengths = DIFFERENCE_STEP / np.maximum(likelihood.n_rows**-0.5, theta_moves / 10)

    def change(k: int) -> Floats:
        moved = likelihood.at(point.params + lengths[k] * directions[:, k], point.n_points, point)
        return (moved.gradient - point.gradient) / lengths[k]

    return np.array(threads.each(change, range(len(lengths)), likelihood.n_parallel_points()))
