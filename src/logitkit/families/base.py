"""The two protocols of a likelihood: the family, and its value on one chunk at one point.

A new family is a subclass of each, in one file, and an entry in `FAMILIES`. Only its door and the command name it.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, Self

import numpy as np

from logitkit.arrays import Bools, Floats, Ints
from logitkit.chunk import Chunk
from logitkit.families.averaging import averaged_probabilities
from logitkit.families.curves import Curves, LinkCurves
from logitkit.links import LOGIT, Link


def expit(eta: float) -> float:
    return 1 / (1 + math.exp(-eta)) if eta > -700 else math.exp(eta)


# `Link.probability` of one number, for which NumPy's cost for each call would be most of the time.
SCALAR_PROBABILITIES: dict[str, Callable[[float], float]] = {
    "logit": expit,
    "probit": lambda eta: 0.5 * math.erfc(-eta / math.sqrt(2)),
    "cloglog": lambda eta: -math.expm1(-math.exp(min(eta, 700))),
    "cauchit": lambda eta: math.atan2(1, -eta) / math.pi,
    "log": lambda eta: math.exp(min(eta, 0.0)),
}


def extremes(*margins: Floats) -> tuple[float, float]:
    """The least and the greatest of all the arrays' entries. A NaN spoils both."""
    joined = np.concatenate(margins)
    return float(joined.min(initial=np.inf)), float(joined.max(initial=-np.inf))


class ChunkLoss(ABC):
    """The negative log-likelihood of one chunk at one parameter vector."""

    chunk: Chunk
    loss: float
    gradient: Floats
    slopes: Floats  # of each row's loss in its linear predictor; [output, row] where there are several

    @abstractmethod
    def hessian(self, rough: bool = False) -> Floats:
        """The Hessian, or a positive semi-definite stand-in where the loss is not convex."""

    @abstractmethod
    def n_uncertified(self, step: Floats) -> int:
        """Count the comparisons that `step` strains: to first order, it changes their residual by over half.

        The gradient is minus a positive combination of `Family.comparisons`. If a Newton step strains none, a
        positive combination of them is zero, and by Stiemke's lemma no direction separates the data.
        """

    def information(self) -> Floats:
        """The matrix whose inverse is the covariance of the estimate."""
        return self.hessian()

    @abstractmethod
    def hessian_times(self, step: Floats) -> Floats:
        """`hessian() @ step`, for about the cost of a pass."""

    @abstractmethod
    def own_curvatures(self) -> Floats:
        """For each row of `Family.symmetric`, the data rows' curvatures in that linear predictor alone."""

    def extras_curvatures(self) -> Floats:
        """The Hessian's diagonal in the family's extras."""
        return np.zeros(0)

    def extras_slopes(self) -> Any:
        """Each row's part of the gradient in the family's extras, as a sparse [extra, row]. None if it has no such."""
        return None

    def own_grams(self) -> Floats:
        """A rough Gram matrix for each of `own_curvatures`."""
        return self.chunk.matrix.grams(self.own_curvatures(), rough=True)

    def firth_gradient(self, covariance: Floats) -> Floats:
        """The gradient of half the log-determinant of `information`, given the inverse of that over all chunks."""
        raise NotImplementedError


class Family(ABC):
    """All that differs between kinds of outcome. The defaults are those of two classes and one linear predictor.

    The engine's parameters are one flat vector: a row of coefficients for each output (linear predictor), and then
    any extras. The public parameters, which a fit reports, are the same unless `to_public` says otherwise.
    """

    # What kind of model this is. These can be read from the class, before the outcome's classes are known.
    name: ClassVar[str]  # for files and messages
    title: ClassVar[str]
    has_several_classes: ClassVar[bool] = False  # y is a class's number, and every class's probability is reported
    has_baseline_class: ClassVar[bool] = False  # every other class has its own row of coefficients
    is_ordered: ClassVar[bool] = False  # the classes have an order, with a threshold between each pair
    is_matched: ClassVar[bool] = False  # rows are compared within whole strata, so none has a probability of its own
    is_glm: ClassVar[bool] = False  # independent rows with one linear predictor each, and so with a leverage
    absorbs_intercept: ClassVar[bool] = False  # thresholds or strata stand in for it, so the design has none
    n_added_columns: ClassVar[int] = 0  # columns of ones that the engine's matrix has before the design's
    refused_options: ClassVar[tuple[str, ...]] = ()  # the formula functions' keywords that do not apply
    supports_firth: ClassVar[bool] = False
    supports_random_effects: ClassVar[bool] = False

    link: Link = LOGIT
    n_classes: int = 2
    n_outputs: int = 1
    n_extras: int = 0

    # What the solvers need to know.
    row_cost: float = 1.0  # the most time that a row's part of the Hessian may take, over a binomial row's
    has_exact_hessian: bool = True
    has_products: bool = False  # whether its Hessian is made only of products X' W X with a diagonal W
    needs_negative_eta: bool = False
    supports_sgd: bool = False

    @classmethod
    @abstractmethod
    def of(cls, n_classes: int, link: Link) -> Self: ...

    # Fitting

    def coded(self, y: Floats) -> Any:
        """The outcome as a chunk holds it."""
        return y.astype(np.intp, copy=False) if self.has_several_classes else y

    def prepared(self, chunk: Chunk) -> tuple[Chunk, Any]:
        """The chunk that `at` takes, and an index that says which of the given rows each of its rows is."""
        return chunk, slice(None)

    @abstractmethod
    def at(self, chunk: Chunk, params: Floats) -> ChunkLoss: ...

    @abstractmethod
    def comparisons(self, chunk: Chunk) -> Any:
        """A sparse matrix A such that d separates these rows exactly if A d >= 0 and A d is not all zero."""

    @abstractmethod
    def margin_range(self, chunk: Chunk, direction: Floats) -> tuple[float, float]:
        """The least and the greatest entry of `comparisons(chunk) @ direction`, without writing those out."""

    @abstractmethod
    def null_intercepts(self, class_totals: Floats) -> Floats:
        """The best intercepts, followed by the extras, for a model with no columns and no offset."""

    def as_binomial(self, chunk: Chunk) -> tuple[Chunk, Ints | None]:
        """For random effects: binomial rows with the same loss, but for any part that is in the extras alone.

        The matrix has a column for each parameter, and rows with no weight are left out. The index gives the chunk's
        row behind each, unless they are the same rows.
        """
        counts = chunk.weights_or_ones() > 0
        sources = None if counts.all() else np.flatnonzero(counts)
        return chunk if sources is None else chunk.take(sources), sources

    def loss_and_gradient(self, chunk: Chunk, params: Floats) -> tuple[float, Floats]:
        local = self.at(chunk, params)
        return local.loss, local.gradient

    def n_uncertified(self, chunk: Chunk, params: Floats, step: Floats) -> int:
        """See `ChunkLoss.n_uncertified`."""
        return self.at(chunk, params).n_uncertified(step)

    def class_totals(self, chunk: Chunk) -> Floats:
        return np.bincount(chunk.y.astype(np.intp, copy=False), chunk.weights, self.n_classes).astype(np.float64)

    def class_shares(self, chunk: Chunk) -> Floats:
        """Each row's weight in each class, with one row per class."""
        return (chunk.y == np.arange(self.n_classes)[:, None]) * chunk.weights_or_ones()

    def separated_by(self, meets: Bools) -> Bools:
        """Which one-signed columns separate the data, given the classes (rows) that each one is non-zero in."""
        return np.ptp(meets.astype(int), axis=0) > 0

    def symmetric(self, coef: Floats) -> Floats:
        """The coefficients that a penalty applies to. With several classes, each has a row and the rows sum to 0."""
        return coef

    def from_symmetric(self, coef: Floats) -> Floats:
        return coef

    def ridge_coupling(self, coef: Floats) -> Floats:
        """The gradient of half the squared norm of `symmetric(coef)`."""
        return coef

    def n_params(self, n_columns: int) -> int:
        return self.n_outputs * n_columns + self.n_extras

    def coef(self, params: Floats) -> Floats:
        """A view of the coefficients, with one row per output."""
        return params[: len(params) - self.n_extras].reshape(self.n_outputs, -1)

    # The public parameters

    def to_public(self, params: Floats) -> Floats:
        """From the engine's parameters, or from each column of a matrix of them. The map is linear."""
        return params

    @property
    def n_thresholds(self) -> int:
        """How many of the public parameters follow the coefficients."""
        return 0

    def param_names(self, terms: list[str], classes: Sequence[Any]) -> list[str]:
        return terms

    # Predicting. `eta` has a row for each data row, and `thresholds` is None unless the classes are ordered.

    def probabilities(self, eta: Floats, thresholds: Floats | None) -> Floats:
        """Each row's probability of the event, or with several classes, [row, class]."""
        with np.errstate(all="ignore"):
            return self.link.probability(eta)

    def averaged_probabilities(self, eta: Floats, thresholds: Floats | None, variance: Floats) -> Floats:
        """The mean of `probabilities` when a normal random effect of that variance is added to eta."""
        return averaged_probabilities(self.link, eta, variance)[1]

    def scalar_probabilities(self, thresholds: Floats | None) -> Callable[[Any], Any]:
        """`probabilities` as a function of one row's eta, in plain Python."""
        return SCALAR_PROBABILITIES[self.link.name]

    def curves(self, eta: Floats, thresholds: Floats | None) -> Curves:
        """`probabilities` with their derivatives."""
        return LinkCurves(self.link, eta)

    # Words

    def outcome_note(self, outcome: str, classes: Sequence[Any]) -> str:
        """Says how the outcome's labels were read."""
        return f"The event is {outcome} = {classes[1]!r}, against {classes[0]!r}."

    def event_names(self, outcome: str, classes: Sequence[Any]) -> list[str]:
        """Each yes-or-no question that the model answers, by which its predictions can be judged."""
        return [f"{outcome} = {classes[1]}"]
