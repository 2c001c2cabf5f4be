"""How a model is to be fitted, apart from its columns and rows."""

from collections.abc import Collection
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np

from logitkit.design import Design
from logitkit.errors import InputError
from logitkit.families import Binomial, Conditional, Family, Multinomial, Ordinal
from logitkit.links import link_named
from logitkit.penalties import NO_PENALTY, Penalty
from logitkit.solvers.curvature import MAX_DENSE_PARAMS

COVARIANCES = ("model", "HC0", "HC1", "HC3", "cluster")  # that cov= may name; a design implies "survey"


@dataclass(frozen=True)
class Settings:
    model: str = "binomial"
    link: str = "logit"
    penalty: Penalty = NO_PENALTY
    firth: bool = False
    on_separation: str = "firth"
    solver: Any = "auto"
    cov: str | None = None  # None until `sampling.settle` has seen the weights
    random_state: Any = 0
    n_jobs: int | None = None
    class_factors: tuple[float, ...] | None = None  # the part of each class's weights that is not a frequency

    def __post_init__(self) -> None:
        link_named(self.link)
        if not isinstance(self.firth, bool | np.bool_):
            raise InputError(f"firth must be True or False, not {self.firth!r}.")
        if self.n_jobs is not None and not (isinstance(self.n_jobs, Integral) and self.n_jobs):
            raise InputError(f"n_jobs must be None (every core) or a whole number other than 0, not {self.n_jobs!r}.")
        if self.cov not in (None, "model") and self.penalty.is_active:
            raise InputError(
                "A penalised fit has no standard errors. Drop cov, cluster and any survey design, or the penalty."
            )
        if self.cov == "HC3" and self.model != "binomial":
            raise InputError(f"HC3 is not defined for {self.model} models, whose rows have no one leverage. Use HC1.")
        if self.model == "multinomial" and self.penalty.has_bounds:
            raise InputError("Bounds are not available for contrasts with a baseline class. Use LogitRegression.")

    def family(self, n_classes: int) -> Family:
        if self.model == "binomial":
            return Binomial(link_named(self.link))
        if self.model == "conditional":
            return Conditional()
        return Multinomial(n_classes) if self.model == "multinomial" else Ordinal(n_classes)

    def has_constant(self, design: Design) -> bool:
        """Whether the engine's matrix starts with a column of ones. An ordinal model's stands for its thresholds."""
        return design.intercept or self.model == "ordinal"

    def check_size(self, design: Design, n_classes: int) -> None:
        n_params = self.family(n_classes).n_params(design.n_columns + (self.model == "ordinal"))
        if n_params > MAX_DENSE_PARAMS and not self.penalty.is_active:
            widths = {name: len(columns) for name, columns in design.term_columns.items()}
            widest = max(widths, key=widths.__getitem__)
            raise InputError(
                f"The model has {n_params:,} coefficients, and standard errors allow {MAX_DENSE_PARAMS:,}. Its widest "
                f"term is {widest}, with {widths[widest]:,} columns. If that is an ID, leave it out, or give it as "
                "cluster= or as the strata of a conditional model. Otherwise merge levels, or add a penalty (alpha=1)."
            )


def covariance_named(cov: Any, roles: Collection[str], model: str) -> str | None:
    """Giving clusters or a survey design, among the `roles` of columns, is enough to ask for their covariance."""
    if cov is not None and not (isinstance(cov, str) and cov in COVARIANCES):
        raise InputError(f"cov must be one of {', '.join(map(repr, COVARIANCES))}, not {cov!r}.")
    if cov == "cluster" and "cluster" not in roles:
        raise InputError('cov="cluster" needs cluster=, which says what cluster each row is in.')
    if cov not in (None, "cluster") and "cluster" in roles:
        raise InputError(f'cov={cov!r} would ignore cluster=. Use cov="cluster", or drop cluster=.')
    design = next((role for role in ("strata", "fpc") if role in roles and model != "conditional"), None)
    if design is None:
        return "cluster" if "cluster" in roles else cov
    if cov not in (None, "cluster"):
        raise InputError(f"cov={cov!r} would ignore {design}=. Drop one of them.")
    if "cluster2" in roles:
        raise InputError(f"With {design}=, cluster= names one column, the PSUs. Of several stages, give the first.")
    return "survey"
