"""How a model is to be fitted, apart from its columns and rows."""

from collections.abc import Collection
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np

from logitkit.design import Design
from logitkit.design.parsing import RANDOM
from logitkit.design.treatment import UNTREATED, Treatment
from logitkit.errors import InputError
from logitkit.families import FAMILIES, Binomial, Family, Multinomial, family_named
from logitkit.links import link_named
from logitkit.penalties import NO_PENALTY, Penalty
from logitkit.solvers.curvature import MAX_DENSE_PARAMS

COVARIANCES = ("model", "HC0", "HC1", "HC3", "cluster")  # that cov= may name; a design implies "survey"


@dataclass(frozen=True)
class Settings:
    model: str = "binomial"  # the name of the family
    link: str = "logit"
    penalty: Penalty = NO_PENALTY
    firth: bool = False
    on_separation: str = "firth"
    solver: Any = "auto"
    cov: str | None = None  # as asked for. `Sampling.cov` is what follows once the weights have been seen
    random_state: Any = 0
    n_jobs: int | None = None
    group_effects: str | None = None  # `parsing.RANDOM` or `parsing.ABSORBED`, if the formula has such terms
    quadrature: Any = "auto"

    def __post_init__(self) -> None:
        link_named(self.link)
        if not isinstance(self.firth, bool | np.bool_):
            raise InputError(f"firth must be True or False, not {self.firth!r}.")
        _check_n_jobs(self.n_jobs)
        if self.cov not in (None, "model") and self.penalty.shrinks:
            raise InputError(
                "A penalised fit has no standard errors. Drop cov, cluster and any survey design, or the penalty."
            )
        if self.quadrature != "auto" and not self.has_random_effects:
            raise InputError("quadrature= applies only to random effects, such as (1 | clinic). Drop it.")
        if self.cov == "HC3" and not self.kind.is_glm:
            raise InputError(f"HC3 is not defined for {self.model} models, whose rows have no one leverage. Use HC1.")
        if self.kind.has_baseline_class and self.penalty.has_bounds:
            raise InputError("Bounds are not available for contrasts with a baseline class. Use LogitRegression.")

    @property
    def kind(self) -> type[Family]:
        """The family's class, which says what it supports before the outcome has been read."""
        return FAMILIES[self.model]

    @property
    def has_random_effects(self) -> bool:
        return self.group_effects == RANDOM

    def family(self, n_classes: int) -> Family:
        return family_named(self.model, n_classes, self.link)

    def has_constant(self, design: Design) -> bool:
        """Whether the engine's matrix starts with a column of ones. An ordinal model's stands for its thresholds."""
        return design.intercept or self.kind.n_added_columns > 0

    def check_size(self, design: Design, family: Family) -> None:
        n_params = family.n_params(design.n_columns + family.n_added_columns)
        if n_params > MAX_DENSE_PARAMS and not self.penalty.is_active:
            widths = {name: len(columns) for name, columns in design.term_columns.items()}
            widest = max(widths, key=widths.__getitem__)
            raise InputError(
                f"The model has {n_params:,} coefficients, and standard errors allow {MAX_DENSE_PARAMS:,}. Its widest "
                f"term is {widest}, with {widths[widest]:,} columns. If that is an ID, leave it out, give it as "
                "cluster= or as the strata of a conditional model, or give its groups random effects, as in "
                "y ~ x + (1 | g), or absorbed ones, as in y ~ x | g. Otherwise merge levels, or add a penalty "
                "(alpha=1)."
            )


def _check_n_jobs(n_jobs: Any) -> None:
    if n_jobs is not None and not (isinstance(n_jobs, Integral) and n_jobs):
        raise InputError(f"n_jobs must be None (every core) or a whole number other than 0, not {n_jobs!r}.")


def covariance_named(cov: Any, roles: Collection[str], is_matched: bool) -> str | None:
    """Giving clusters or a survey design, among the `roles` of columns, is enough to ask for their covariance."""
    if cov is not None and not (isinstance(cov, str) and cov in COVARIANCES):
        raise InputError(f"cov must be one of {', '.join(map(repr, COVARIANCES))}, not {cov!r}.")
    if cov == "cluster" and "cluster" not in roles:
        raise InputError('cov="cluster" needs cluster=, which says what cluster each row is in.')
    if cov not in (None, "cluster") and "cluster" in roles:
        raise InputError(f'cov={cov!r} would ignore cluster=. Use cov="cluster", or drop cluster=.')
    design = next((role for role in ("strata", "fpc") if role in roles and not is_matched), None)
    if design is None:
        return "cluster" if "cluster" in roles else cov
    if cov not in (None, "cluster"):
        raise InputError(f"cov={cov!r} would ignore {design}=. Drop one of them.")
    if "cluster2" in roles:
        raise InputError(f"With {design}=, cluster= names one column, the PSUs. Of several stages, give the first.")
    return "survey"


@dataclass(slots=True)
class ArraySettings:
    """What reading X and y needs to know of a classifier."""

    link: str
    intercept: bool
    class_weight: Any
    all_levels: bool  # whether each level of a category gets a column, as a penalty needs
    n_jobs: int | None
    owner: str = ""  # its name, for the message about a later X that does not match
    treatment: Treatment = UNTREATED

    def __post_init__(self) -> None:
        _check_n_jobs(self.n_jobs)
        if not isinstance(self.intercept, bool | np.bool_):
            raise InputError(f"fit_intercept must be True or False, not {self.intercept!r}.")
        self.intercept = bool(self.intercept)

    def family(self, n_classes: int, offset: Any) -> Family:
        link = link_named(self.link)
        if n_classes == 2:
            return Binomial(link)
        if link.name != "logit" or offset is not None:
            raise InputError(f"y has {n_classes} classes, but an offset or a link other than logit needs two. Drop it.")
        return Multinomial(n_classes)
