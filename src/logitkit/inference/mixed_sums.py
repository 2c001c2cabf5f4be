"""Margins and risks of a mixed model: every row's probability is averaged over the random effects of all its terms."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np

from logitkit.arrays import Floats
from logitkit.design import Design, Encoded, Table
from logitkit.design.variables import by_variable, with_steps
from logitkit.inference.averages import RowSums, Variable
from logitkit.inference.mixed_curves import AveragedCurves, curves_to_average, variance_gradients, variance_values
from logitkit.inference.variances import n_variance_params
from logitkit.model.model import Model


class MixedSums(RowSums):
    """A method's row for each class has the figure, and then its gradient in `params` and in the variances."""

    @staticmethod
    def width(model: Model) -> int:
        return 1 + len(model.params) + n_variance_params(model)

    @staticmethod
    def gradients(model: Model, sums: Floats) -> Floats:
        return sums[..., 1:]

    def probabilities(self) -> Floats:
        return self._probabilities(self.encoded, *self._own)

    def at_all_levels(self, wanted: list[tuple[Variable, list[Any]]]) -> Iterator[Floats]:
        design, coef = by_variable(self.model.design), self.model.coef
        offset = self.eta - self.encoded.linear_predictor(coef)
        for name, level in ((variable.name, level) for variable, levels in wanted for level in levels):
            table = self.table.assign(name, level)
            encoded = design.encode(table)
            eta = encoded.linear_predictor(coef) + offset
            if name == self.offset_name:
                eta += level - self.table[name].numbers
            yield self._probabilities(encoded, *self._curves_at(eta, table))

    def slope(self, variable: Variable) -> Floats:
        """A variable with a random slope moves the variance as well as eta."""
        (curves, in_variances), derivative = self._own, variable.part.differentiate(self.table, variable.name)
        change = self.change_in_eta(variable, derivative)
        slopes, in_eta, in_variance = curves.first * change, curves.second * change, curves.third * change / 2
        direct: Floats | float = 0.0
        effects = self._effects(self.table)
        if any(variable.name in design.variables for design, _ in effects):
            columns = [design.encode(table).dense() for design, table in effects]
            rises = [design.differentiate(table, variable.name).dense() for design, table in effects]
            half_rises = np.hstack(list(map(variance_gradients, self.model.groups, columns, rises)))
            half_rise = half_rises @ variance_values(self.model)  # of the variance, for each unit of the variable
            slopes, in_eta = slopes + curves.second * half_rise, in_eta + curves.third * half_rise
            in_variance = in_variance + curves.fourth * half_rise / 2
            direct = (curves.second * self.sizes) @ half_rises
        in_coef = self.encoded.column_sums(in_eta * self.sizes)
        in_coef[:, variable.columns] += derivative.column_sums(curves.first * self.sizes)
        in_variances = (in_variance * self.sizes) @ in_variances + direct
        return self._laid_out(curves, curves.by_class(slopes), in_coef, in_eta, in_variances)

    def _effects(self, table: Table) -> list[tuple[Design, Table]]:
        """Each random term's design, and its table. A step that the fixed part has too keeps any value it was given."""
        designs = [group.term.design for group in self.model.groups]
        return [(by_variable(design), _preferring(table, with_steps(design, table))) for design in designs]

    @cached_property
    def _own(self) -> tuple[AveragedCurves, Floats]:
        return self._curves_at(self.eta, self.table)

    def _curves_at(self, eta: Floats, table: Table) -> tuple[AveragedCurves, Floats]:
        """With the gradient of each row's variance, which is linear in the parameters."""
        columns = [design.encode(own).dense() for design, own in self._effects(table)]
        gradients = np.hstack(list(map(variance_gradients, self.model.groups, columns, columns)))
        return curves_to_average(self.model, eta, (gradients @ variance_values(self.model)).clip(min=0)), gradients

    def _probabilities(self, encoded: Encoded, curves: AveragedCurves, in_variances: Floats) -> Floats:
        in_coef = encoded.column_sums(curves.first * self.sizes)
        in_variances = (curves.second * self.sizes / 2) @ in_variances
        return self._laid_out(curves, curves.probabilities, in_coef, curves.first, in_variances)

    def _laid_out(
        self, curves: AveragedCurves, values: Floats, in_coef: Floats, in_eta: Floats, in_variances: Floats
    ) -> Floats:
        """`values` are by class and row, and the rest by curve. Raising a curve's threshold is lowering its eta."""
        in_thresholds = -np.diag(in_eta @ self.sizes)[:, : self.model.family.n_thresholds]
        gradients = curves.by_class(np.hstack([in_coef, in_thresholds, in_variances]))
        return np.column_stack([values @ self.sizes, gradients])


def _preferring(given: Table, whole: Table) -> Table:
    return Table(whole, lambda name: (given if name in given else whole)[name], whole.n_rows, whole.origin)
