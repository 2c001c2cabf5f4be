"""A fitted model: enough to score new rows, and no more.

A prediction is the design's columns times the coefficients, which gives the linear predictor eta, and then the
family's probabilities at eta. Tables take the first step here, in NumPy alone. `one_row` and `sql` spell the same
sum in plain Python and in SQL, and a `ClassifierModel` hands it to the kernels.
"""

import os
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from logitkit.arrays import Bools, Floats, Ints
from logitkit.design import Encoded, Table, as_table
from logitkit.design.row_checks import Raises, RowChecks
from logitkit.design.tables import matrix_table
from logitkit.errors import InputError
from logitkit.families.curves import Curves
from logitkit.model.equation import Equation
from logitkit.model.fallbacks import warn_of_fallbacks
from logitkit.model.group_effects import group_part
from logitkit.model.shares import shares_within
from logitkit.partitions import is_dask, lazily, require_aligned

UNDETERMINED = "the training rows do not determine this combination of values"
NEW_GROUP = "the average over all groups to a group that the fit never saw"


class LinearPredictor(NamedTuple):
    eta: Floats
    encoded: Encoded
    reasons: list[Any]  # where nothing raises, arrays that each give some rows' reasons for having no eta
    variance: Floats | None  # of the random effects that eta lacks, in rows whose group is new
    additions: dict[str, Floats]  # what eta holds besides the design's columns, by the name of its source

    @property
    def unscored(self) -> Bools:
        return np.isnan(self.eta if self.eta.ndim == 1 else self.eta[:, 0])


class Model(Equation):
    """An equation that predicts, as `Result`'s methods of the same names describe.

    `Estimates` hold one, and a classifier's is a `ClassifierModel`.
    """

    def __getstate__(self) -> dict[str, Any]:
        """A cluster's workers are sent the model without its row scorer, which holds closures."""
        return {name: value for name, value in vars(self).items() if name != "_row_scorer"}

    def predict(self, new: Any, offset: Any = None) -> Floats:
        """Each row's probability of the event, or of each class."""
        if is_dask(new):
            if self.matched_by in list(map(str, getattr(new, "columns", ()))):
                raise InputError(
                    f"Shares need each stratum of {self.matched_by!r} whole, and a Dask frame may split one. Pass "
                    "frame.compute(), or use linear_predictor."
                )
            shape = (self.family.n_classes,) if self.has_several_classes else ()
            return lazily(self.predict, new, offset, shape, float)
        require_aligned(new=new, offset=offset)
        table = self.table_of(new)
        scored = self.score_table(table, offset)
        warn_of_fallbacks(self.design, table)
        if (strata := self.strata_in(table)) is None:
            return self.probabilities(scored.eta, scored.variance)
        return shares_within(strata, scored.eta, self.design.departures(scored.encoded))

    def strata_in(self, table: Table) -> Ints | None:
        """Each row's stratum, or -1, if the model is conditional and the table has that column."""
        name = self.matched_by
        return table[name].coded[0] if name is not None and name in table else None

    def linear_predictor(self, new: Any, offset: Any = None, raises: Raises = "unseen") -> Floats:
        """x'coef plus any offset and known groups' effects. A multinomial model has a column for each later class."""
        if is_dask(new):
            return lazily(partial(self.linear_predictor, raises=raises), new, offset, self.coef.shape[:-1], float)
        require_aligned(new=new, offset=offset)
        return self.score_table(self.table_of(new), offset, raises).eta

    def score_table(self, table: Table, offset: Any = None, raises: Raises = "unseen") -> LinearPredictor:
        """`raises` is as in `Design.encode`."""
        encoded = self.design.encode(table, raises)
        if raises != "none":
            encoded.warn_of_averages()
        part = group_part(self.groups, table, raises) if self.groups else None
        departures = 0.0 if part is None else part.departures
        eta, reasons, additions = self.linear_part(encoded, departures), [encoded.reasons], {}
        if part is not None:
            eta += part.shift
            additions[" + ".join(dict.fromkeys(group.term.grouping.name for group in self.groups))] = part.shift
            reasons += part.reasons
        if raises == "none" and self.has_undetermined_rows:
            reasons.append(np.where(self.is_undetermined(encoded, departures), UNDETERMINED, None))  # type: ignore[call-overload]
        if offset is not None or "offset" in self.roles:
            offsets, checks = self._offsets(table, offset, raises)
            eta += offsets
            additions[self.roles["offset"]] = offsets
            reasons.append(checks.reasons)
        reasons = [found for found in reasons if found is not None]
        return LinearPredictor(eta, encoded, reasons, part and part.variance, additions)

    def linear_part(self, encoded: Encoded, departures: Floats | float = 0.0) -> Floats:
        """x'coef, or NaN where that would depend on which of some aliased columns the fit left out."""
        eta = encoded.linear_predictor(self.coef.T)
        if self.has_undetermined_rows:
            eta[self.is_undetermined(encoded, departures)] = np.nan
        return eta

    def is_undetermined(self, encoded: Encoded, departures: Floats | float = 0.0) -> Bools:
        """`departures` are those of the rows' groups."""
        return np.asarray((np.abs(self.design.departures(encoded) + departures) > 1).any(axis=1))

    def probabilities(self, eta: Floats, variance: Floats | None = None) -> Floats:
        """From linear predictors to what `predict` returns. Rows with a `variance` are averaged over it."""
        probabilities = self.family.probabilities(eta, self.thresholds)
        if variance is not None:
            new = np.flatnonzero(variance > 0)
            probabilities[new] = self.family.averaged_probabilities(eta[new], self.thresholds, variance[new])
        return probabilities

    def curves(self, eta: Floats) -> Curves:
        """`probabilities` with their derivatives."""
        return self.family.curves(eta, self.thresholds)

    def predict_one(self, row: Any, offset: float | None = None) -> Any:
        return self._row_scorer(row, offset)

    @cached_property
    def _row_scorer(self) -> Any:
        from logitkit.model.one_row import RowScorer

        return RowScorer(self, self._predict_as_table).score

    def _predict_as_table(self, cells: dict[str, Any], offset: Any) -> Any:
        linear = self.score_table(as_table([cells]), offset)
        scored = self.probabilities(linear.eta, linear.variance)[0]
        return scored if scored.ndim else float(scored)

    def to_sql(self, dialect: str = "sqlite", label: Any = None) -> str:
        from logitkit.model.sql import to_sql

        return to_sql(self, dialect, label)

    def table_of(self, new: Any) -> Table:
        """A frame or a file as a table. A model that was fitted without a formula also takes a matrix, by position."""
        if isinstance(new, str | os.PathLike):
            from logitkit.model.file_rows import read_rows

            return read_rows(self, new)
        if self.formula is None and (hasattr(new, "tocsc") or isinstance(new, np.ndarray)):
            return matrix_table(new, self.design.variables)
        return as_table(new)

    def _offsets(self, table: Table, given: Any, raises: Raises) -> tuple[Floats, RowChecks]:
        name = self.roles.get("offset")
        if name is None:
            raise InputError("The model was fitted without an offset. Drop offset=.")
        if given is not None:
            if np.shape(given) not in ((), (table.n_rows,)):
                raise InputError(f"offset= must be one number, or one for each of the {table.n_rows:,} rows.")
            table = table.assign(name, given)
        elif name not in table:
            raise InputError(
                f"The model was fitted with an offset, so the rows need the column {name!r}. Add it, or pass offset= "
                "(0 to leave it out)."
            )
        checks, cells = RowChecks(table, raises), table[name]
        if raises == "none":  # otherwise a missing offset needs no reason, and its NaN is enough
            checks.check_present(name)
        checks.check_numbers(name)
        return np.where(np.isinf(cells.numbers), np.nan, cells.numbers), checks
