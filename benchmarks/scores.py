"""Objectives in plain NumPy, sharing no code with any entrant."""

from typing import Any

import numpy as np
from scipy import special

from benchmarks.lane import Task
from benchmarks.storage import Data


def _binary_loss(eta: Any, y: Any, weights: Any = None) -> float:
    return (np.logaddexp(0, (1 - 2 * y) * eta) * (1 if weights is None else weights)).sum()


def _information(design: Any, coef: Any) -> Any:
    probability = special.expit(design @ coef)
    return design.T @ (design * (probability * (1 - probability))[:, None])


def objective(data: Data, task: Task, answer: Any) -> list[float]:
    """The penalised loss at each alpha, given the coefficients and the intercepts at each."""
    alphas = task.alphas(data)
    coefs = np.reshape(answer[0], (len(alphas), -1, data.X.shape[1])).astype(float)
    intercepts = np.reshape(answer[1], coefs.shape[:2])
    etas = (data.X @ coefs.reshape(-1, coefs.shape[2]).T).T.reshape(*intercepts.shape, -1) + intercepts[..., None]
    values = []
    for alpha, coef, eta in zip(alphas, coefs, etas, strict=True):
        if len(eta) == 1:
            loss = _binary_loss(eta[0], data.y, data.weights)
        else:
            loss = special.logsumexp(eta - eta[data.y, np.arange(len(data.y))], axis=0).sum()
        values.append(loss + alpha * (task.l1_ratio * np.abs(coef).sum() + (1 - task.l1_ratio) / 2 * (coef**2).sum()))
    return values


def log_loss(data: Data, task: Task, probability: Any) -> float:
    """The loss of fitted probabilities, which is the same however a library codes its categories."""
    probability = np.asarray(probability)
    return -np.log(np.where(data.y == 1, probability, 1 - probability)).sum()


def class_loss(data: Data, task: Task, probabilities: Any) -> float:
    """The loss of fitted probabilities with a column for each class."""
    return -np.log(np.reshape(probabilities, (len(data.y), -1))[np.arange(len(data.y)), data.y]).sum()


def conditional_loss(data: Data, task: Task, coef: Any) -> float:
    """For strata of one size. The odds of every way to draw k rows add up to a coefficient of prod(1 + odds * t)."""
    eta = (data.pandas[data.predictors].to_numpy() @ np.asarray(coef)).reshape(data.pandas["group"].nunique(), -1)
    eta, y = eta - eta.mean(axis=1, keepdims=True), data.y.reshape(eta.shape)
    ways = np.eye(1, eta.shape[1] + 1).repeat(len(eta), axis=0)
    for odds in np.exp(eta).T:
        ways[:, 1:] += odds[:, None] * ways[:, :-1]
    return np.log(ways[np.arange(len(eta)), y.sum(axis=1)]).sum() - (eta * y).sum()


def ridge_on_levels(data: Data, task: Task, answer: Any) -> float:
    """The ridge objective, given fitted probabilities and the penalised coefficients in any order."""
    return log_loss(data, task, answer[0]) + task.alpha / 2 * np.sum(np.square(answer[1]))


def table_loss(data: Data, task: Task, coef: Any) -> float:
    """The loss on a numeric table, given the intercept and then one coefficient for each column."""
    return _binary_loss(coef[0] + data.pandas[data.predictors].to_numpy() @ np.asarray(coef[1:]), data.y)


def firth(data: Data, task: Task, coef: Any) -> float:
    """The loss less half the log-determinant of the information."""
    design = np.c_[np.ones(len(data.y)), data.pandas[data.predictors].to_numpy()]
    return _binary_loss(design @ coef, data.y) - np.linalg.slogdet(_information(design, coef))[1] / 2


def refit(data: Data, task: Task, answer: Any) -> float:
    """The ridge objective at the alpha that a search chose, over the optimum there, which Newton's method finds."""
    alpha, coef = float(np.squeeze(answer[0])), np.append(answer[2], answer[1])
    design = np.c_[np.ones(len(data.y)), data.X]
    ridge = np.r_[0, np.full(data.X.shape[1], alpha)]
    values = []
    for _ in range(4):
        values.append(_binary_loss(design @ coef, data.y) + ridge @ coef**2 / 2)
        gradient = design.T @ (special.expit(design @ coef) - data.y) + ridge * coef
        coef = coef - np.linalg.solve(_information(design, coef) + np.diag(ridge), gradient)
    return values[0] / min(values)


def figures(data: Data, task: Task, answer: Any) -> Any:
    """The answer itself, for lanes in which entrants must agree."""
    return answer
