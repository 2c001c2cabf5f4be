"""A fitted equation: its columns, family and parameters, and what each parameter is called."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from logitkit.arrays import Floats
from logitkit.design import Design
from logitkit.design.values import Level
from logitkit.families import Family
from logitkit.model.group_effects import GroupEffects


@dataclass(frozen=True, eq=False, repr=False)
class Equation:
    """The data of a `Model`, which is all that its translations into SQL and plain Python read."""

    design: Design
    family: Family
    classes: tuple[Level, ...] | None  # the event is last, and a baseline is first; None for counts out of trials
    params: Floats  # each row of `coef`, then any thresholds; NaN where aliased
    roles: dict[str, str]  # the column named for weights, trials, offset, cluster and strata, where one was
    groups: tuple[GroupEffects, ...] = ()  # of the random terms, or of the absorbed ones
    # [output, term]: each term's mean part of the linear predictor in the training rows, if that has been found.
    average_effects: Floats | None = None

    def __post_init__(self) -> None:
        self.params.flags.writeable = False

    @property
    def formula(self) -> str | None:
        return self.design.formula

    @property
    def outcome(self) -> str:
        """The outcome's name."""
        return self.design.outcome.name if self.design.outcome else "y"

    @property
    def terms(self) -> list[str]:
        """The name of each column of `coef`."""
        return list(self.design.column_names)

    @property
    def event(self) -> Level | None:
        return self.classes[1] if self.classes and not self.has_several_classes else None

    @property
    def has_several_classes(self) -> bool:
        return self.family.has_several_classes

    @property
    def is_matched(self) -> bool:
        """Whether the model compares rows within strata, and so has no baseline risk."""
        return self.family.is_matched

    @property
    def matched_by(self) -> str | None:
        """The column of a conditional model's strata."""
        return self.roles.get("strata") if self.is_matched else None

    @property
    def n_outputs(self) -> int:
        """The number of rows of coefficients."""
        return self.family.n_outputs

    @property
    def n_coefs(self) -> int:
        return self.n_outputs * self.design.n_columns

    @property
    def coef(self) -> Floats:
        """One for each term, NaN where aliased. A multinomial model has a row for each class after the first."""
        return self.like_coef(self.params)

    @property
    def output_rows(self) -> Floats:
        """A row of coefficients for each linear predictor that is shown."""
        return np.atleast_2d(self.coef)

    @property
    def thresholds(self) -> Floats | None:
        """In an ordinal model, logit P(y <= class j) = thresholds[j] - x'coef."""
        return self.params[self.n_coefs :] if self.family.is_ordered else None

    @property
    def has_random_effects(self) -> bool:
        return bool(self.groups) and self.groups[0].covariance is not None

    @property
    def has_absorbed_effects(self) -> bool:
        return bool(self.groups) and not self.has_random_effects

    @cached_property
    def inputs(self) -> Design:
        """For reading rows: the design, with the factors and variables of any terms by group as well."""
        design = self.design
        for term in (group.term for group in self.groups):
            factors = (*design.factors, *term.design.factors, *term.grouping.factors)
            design = replace(design, factors=factors, variables=design.variables | term.variables)
        return design

    @cached_property
    def param_names(self) -> list[str]:
        return self.family.param_names(self.terms, self.classes or ())

    @property
    def class_labels(self) -> list[str]:
        """The classes as text. A count of successes has none."""
        return list(map(str, self.classes or ()))

    def like_coef(self, values: Floats) -> Floats:
        """Arrange one value (or row) for each of `params` as `coef` is arranged."""
        values = values[: self.n_coefs]
        return values.reshape(self.n_outputs, -1, *values.shape[1:]) if self.family.has_baseline_class else values

    @property
    def has_undetermined_rows(self) -> bool:
        """A conditional model's linear predictor is only ever relative, so `shares_within` judges whole strata."""
        return bool(self.design.dependencies) and not self.is_matched
