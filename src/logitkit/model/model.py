"""A fitted model: enough to score new rows, and no more.

A prediction is the design's columns times the coefficients, which gives the linear predictor eta, and then the
family's probabilities at eta. Tables take the first step here, in NumPy alone. `one_row` and `sql` spell the same
sum in plain Python and in SQL, and a `ClassifierModel` hands it to the kernels.
"""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from logitkit.arrays import Bools, Floats, Ints
from logitkit.design import Design, Encoded, Table, as_table
from logitkit.design.row_checks import Raises, RowChecks
from logitkit.design.values import Level
from logitkit.errors import InputError
from logitkit.families import Family, family_named
from logitkit.families.curves import Curves
from logitkit.model.shares import shares_within
from logitkit.partitions import is_dask, lazily

if TYPE_CHECKING:
    from logitkit.evaluation import Evaluation

UNDETERMINED = "the training rows do not determine this combination of values"


class LinearPredictor(NamedTuple):
    eta: Floats
    encoded: Encoded
    reasons: list[Any]  # where nothing raises, arrays that each give some rows' reasons for having no eta


def require_aligned(new: Any, offset: Any) -> None:
    if hasattr(new, "iloc") and hasattr(offset, "iloc") and not new.index.equals(offset.index):
        raise InputError("The rows and offset= have different pandas indexes. Align them, or pass offset.to_numpy().")


@dataclass(frozen=True, eq=False, repr=False, init=False)
class Model:
    """What scoring needs of a fit. `Estimates` hold one, and a classifier's is a `ClassifierModel`."""

    design: Design
    model: str  # "binomial", "multinomial", "ordinal" or "conditional"
    link: str
    classes: tuple[Level, ...] | None  # the event is last, and a baseline is first; None for counts out of trials
    params: Floats  # each row of `coef`, then any thresholds; NaN where aliased
    roles: dict[str, str]  # the column named for weights, trials, offset, cluster and strata, where one was

    def __init__(self, *args: Any, **given: Any) -> None:  # until every caller passes a family
        names = ["design", "model", "link", "classes", "params", "roles"]
        if "family" in given or (len(args) > 1 and not isinstance(args[1], str)):
            names[1:3] = ["family"]
        given |= dict(zip(names, args, strict=False))
        if "family" in given:
            given |= {"model": given["family"].name, "link": given["family"].link.name}
        self.__dict__.update(given)
        self.__post_init__()

    def __post_init__(self) -> None:
        self.params.flags.writeable = False

    @cached_property
    def family(self) -> Family:
        return family_named(self.model, len(self.classes or (0, 1)), self.link)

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
    def thresholds(self) -> Floats | None:
        """In an ordinal model, logit P(y <= class j) = thresholds[j] - x'coef."""
        return self.params[self.n_coefs :] if self.family.is_ordered else None

    @cached_property
    def param_names(self) -> list[str]:
        return self.family.param_names(self.terms, self.classes or ())

    def like_coef(self, values: Floats) -> Floats:
        """Arrange one value (or row) for each of `params` as `coef` is arranged."""
        values = values[: self.n_coefs]
        return values.reshape(self.n_outputs, -1, *values.shape[1:]) if self.family.has_baseline_class else values

    def predict(self, new: Any, offset: Any = None) -> Floats:
        """Each row's probability of the event, or of each class. `Result.predict` has the details."""
        if is_dask(new):
            if self.matched_by in list(map(str, getattr(new, "columns", ()))):
                raise InputError(
                    f"Shares need each stratum of {self.matched_by!r} whole, and a Dask frame may split one. Pass "
                    "frame.compute(), or use linear_predictor."
                )
            shape = (self.family.n_classes,) if self.has_several_classes else ()
            return lazily(self.bare().predict, new, offset, shape, float)
        require_aligned(new, offset)
        table = self.table_of(new)
        eta, encoded, _ = self.score_table(table, offset)
        if (strata := self.strata_in(table)) is None:
            return self.probabilities(eta)
        return shares_within(strata, eta, self.design.departures(encoded))

    def strata_in(self, table: Table) -> Ints | None:
        """Each row's stratum, or -1, if the model is conditional and the table has that column."""
        name = self.matched_by
        return table[name].coded[0] if name is not None and name in table else None

    def bare(self) -> "Model":
        """Only what scoring needs, which is what is sent to a cluster's workers."""
        return Model(self.design, self.model, self.link, self.classes, self.params, self.roles)

    def evaluate(
        self,
        data: Any = None,
        threshold: float | None = None,
        *,
        level: float = 0.95,
        weights: str | None = None,
        outcome: str | None = None,
        **reading: Any,
    ) -> "Evaluation":
        """Log-loss, Brier score, AUC, calibration and the confusion matrix on a table or file, or else in-sample.

        The event is predicted at `threshold` (0.5) or more, and `level` is that of the AUC's interval. `weights` and
        `outcome` name those columns where they are not the fit's. Any other option is for reading a file.
        """
        from logitkit.evaluation import evaluate

        return evaluate(self, data, threshold, level, weights, outcome, reading)

    def linear_predictor(self, new: Any, offset: Any = None, raises: Raises = "unseen") -> Floats:
        """x'coef plus any offset. A multinomial model has a column for each class after the first."""
        if is_dask(new):
            return lazily(
                partial(self.bare().linear_predictor, raises=raises), new, offset, self.coef.shape[:-1], float
            )
        require_aligned(new, offset)
        return self.score_table(self.table_of(new), offset, raises).eta

    def score_table(self, table: Table, offset: Any = None, raises: Raises = "unseen") -> LinearPredictor:
        """`raises` is as in `Design.encode`."""
        encoded = self.design.encode(table, raises)
        eta, reasons = self.linear_part(encoded), [encoded.reasons]
        if raises == "none" and self.has_undetermined_rows:
            reasons.append(np.where(self.is_undetermined(encoded), UNDETERMINED, None))  # type: ignore[call-overload]
        if offset is not None or "offset" in self.roles:
            offsets, checks = self._offsets(table, offset, raises)
            eta += offsets
            reasons.append(checks.reasons)
        return LinearPredictor(eta, encoded, [found for found in reasons if found is not None])

    def linear_part(self, encoded: Encoded) -> Floats:
        """x'coef, or NaN where that would depend on which of some aliased columns the fit left out."""
        eta = encoded.linear_predictor(self.coef.T)
        if self.has_undetermined_rows:
            eta[self.is_undetermined(encoded)] = np.nan
        return eta

    def is_undetermined(self, encoded: Encoded) -> Bools:
        return np.asarray((np.abs(self.design.departures(encoded)) > 1).any(axis=1))

    @property
    def has_undetermined_rows(self) -> bool:
        """A conditional model's linear predictor is only ever relative, so `shares_within` judges whole strata."""
        return bool(self.design.dependencies) and not self.is_matched

    def probabilities(self, eta: Floats) -> Floats:
        """From linear predictors to what `predict` returns."""
        return self.family.probabilities(eta, self.thresholds)

    def curves(self, eta: Floats) -> Curves:
        """`probabilities` with their derivatives."""
        return self.family.curves(eta, self.thresholds)

    def predict_one(self, row: Any, offset: float | None = None) -> Any:
        """What `predict` gives for one row, a mapping from column names to values, in a few microseconds.

        One row is no stratum, so a conditional model scores it as if it had none.
        """
        return self._row_scorer(row, offset)

    @cached_property
    def _row_scorer(self) -> Any:
        from logitkit.model.one_row import RowScorer

        return RowScorer(self)

    def to_sql(self, dialect: str = "sqlite", label: Any = None) -> str:
        """A SQL expression for the probability of the event, or of the class `label`, in sqlite, duckdb or postgres.

        With several classes and no `label`, it is a list for SELECT: an expression for each, named probability_<class>.
        A row with a missing input or an unseen level gives NULL, as does one that the data do not determine.
        """
        from logitkit.model.sql import to_sql

        return to_sql(self, dialect, label)

    def table_of(self, new: Any) -> Table:
        """New rows as a table. A model that was fitted without a formula also takes a matrix, by position."""
        is_sparse = hasattr(new, "tocsc")
        if self.formula is not None or not (is_sparse or isinstance(new, np.ndarray)):
            return as_table(new)
        places = {name: j for j, name in enumerate(self.design.variables)}
        if new.shape[1:] != (len(places),):
            raise InputError(f"The model has {len(places):,} columns, but the rows given have the shape {new.shape}.")
        if not is_sparse:
            return Table(places, lambda name: new[:, places[name]], len(new))
        columns = new.tocsc()
        return Table(places, lambda name: columns[:, [places[name]]].toarray()[:, 0], new.shape[0])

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
