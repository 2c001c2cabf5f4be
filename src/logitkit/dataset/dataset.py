"""The one form that data take on their way to a fit, whichever front door they came in by."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from logitkit.arrays import Floats, Ints
from logitkit.dataset.observations import Observations, Slices, Totals, fits_densely
from logitkit.dataset.sampling import Sampling
from logitkit.dataset.settings import ArraySettings
from logitkit.design import Design
from logitkit.design.binning import rebinned
from logitkit.design.design import category_columns, numeric_design, reduced_categories
from logitkit.design.groups import GroupTerm
from logitkit.engine import Problem
from logitkit.errors import InputError
from logitkit.families import Family
from logitkit.matrices import Matrix
from logitkit.sources import MemorySource, Source, Summable
from logitkit.tuning import MAX_PLAIN_CLASS_WORK

if TYPE_CHECKING:  # a formula fit has no use for it
    from logitkit.model.features import Features


class Remote(NamedTuple):
    """Rows that are streamed or on a cluster, with the sums that were taken while they were read."""

    source: Source
    parts: Summable[Observations]
    totals: Totals
    class_totals: Floats


@dataclass(frozen=True, eq=False)
class Dataset:
    """Its rows are either in memory, as `rows` and `matrix`, or `remote`. `source` and `parts` reach both kinds."""

    predictors: "Design | Features"  # the classifier's are `Features`, since an array may have millions of columns
    family: Family
    intercept: bool  # whether the matrix starts with a column of ones, which may stand for thresholds
    classes: Any  # a tuple, or None for counts of successes. The classifier's are an array of y's own type
    roles: dict[str, str]  # the name of the column that holds the weights, the offset, the clusters and so on
    rows: Observations | None = None
    matrix: Matrix | None = field(default=None, repr=False)
    remote: Remote | None = None
    sampling: Sampling = Sampling()  # noqa: RUF009
    class_factors: tuple[float, ...] | None = None  # the part of each class's weights that is not a frequency
    notes: list[str] = field(default_factory=list)  # on what was done to the data
    library: str = "polars"  # of the caller's table, in which results are given back
    n_jobs: int | None = None
    group_terms: tuple[GroupTerm, ...] = ()  # random or absorbed, as `Settings.group_effects` says
    # Gives the caller's table again, with at least the columns named, or None if it is gone. `rows.kept` index it.
    reread: Callable[[list[str]], Any] | None = None

    @classmethod
    def of_arrays(
        cls, settings: ArraySettings, features: "Features", classes: Any, offset: Any, **fields: Any
    ) -> "Dataset":
        """A classifier's. Its rows, in memory or remote, are among the other `fields`."""
        family, roles = settings.family(len(classes), offset), {} if offset is None else {"offset": "offset"}
        return cls(features, family, settings.intercept, classes, roles, n_jobs=settings.n_jobs, **fields)

    @cached_property
    def design(self) -> Design:
        if isinstance(self.predictors, Design):
            return self.predictors
        return self.predictors.design or numeric_design(self.predictors.names, self.intercept)

    @property
    def features(self) -> "Features":
        """Of a data set that was made from X and y."""
        assert not isinstance(self.predictors, Design)
        return self.predictors

    @property
    def n_classes(self) -> int:
        return self.family.n_classes

    @property
    def n_strata(self) -> int | None:
        """Of a matched model, whether or not they have both outcomes."""
        return None if self.rows is None or self.rows.strata is None else int(self.rows.strata.max()) + 1

    @cached_property
    def totals(self) -> Totals:
        return self.remote.totals if self.remote else self._in_memory()[0].totals()

    @cached_property
    def class_totals(self) -> Floats:
        return self.remote.class_totals if self.remote else self._in_memory()[0].outcome_totals(self.n_classes)

    @property
    def parts(self) -> Summable[Observations]:
        """The rows as the user's variables."""
        return self.remote.parts if self.remote else Slices(self._in_memory()[0], self.n_jobs)

    @cached_property
    def source(self) -> Source:
        """The rows as chunks of the matrix, for the engine."""
        if self.remote:
            return self.remote.source
        (rows, matrix), n_outputs = self._in_memory(), self.family.n_outputs
        chunk = rows.chunk(matrix, self.family, for_sandwich=self.sampling.cov != "model")
        # With many classes, a small matrix is still a large problem.
        if n_outputs > 1 and matrix.n_rows * n_outputs * (matrix.n_columns + 20) > MAX_PLAIN_CLASS_WORK:
            chunk = chunk.with_matrix(chunk.matrix.compiled())
        return MemorySource(chunk, self.n_jobs, n_outputs)

    def problem(self) -> Problem:
        source = self.source
        design = self.predictors if isinstance(self.predictors, Design) else self.predictors.design
        problem = Problem(
            source,
            self.family,
            self.intercept,
            self._namer(),
            categories=() if design is None else category_columns(design, source.n_columns),
            reduced_categories=() if design is None else reduced_categories(design, source.n_columns),
            unit_weights=self._unit_weights(),
        )
        return problem.with_class_totals(self.remote.class_totals) if self.remote else problem

    def require_rows(self, purpose: str) -> Observations:
        if self.rows is None:
            raise InputError(f"{purpose} needs every row in memory, and this fit never held them. Fit a sample.")
        return self.rows

    def with_rows(self, rows: Observations, matrix: Matrix | None = None) -> "Dataset":
        """The same design on other rows or, with no `matrix`, on the same rows with other weights or outcomes."""
        return replace(self, rows=rows, matrix=self.matrix if matrix is None else matrix)

    def take(self, positions: Ints, strata: Ints | None = None) -> "Dataset":
        """Some of the rows, which may repeat. New `strata` make a stratum that was drawn twice count as two."""
        rows = self.require_rows("Refitting").take(positions)
        matrix = self._in_memory()[1].take(positions)
        return self.with_rows(rows if strata is None else rows._replace(strata=strata), matrix)

    def resampled(self, positions: Ints) -> "Dataset":
        """As `take`, but any bins are learnt again from those rows alone, as a fair test of the whole method needs."""
        if not self.design.has_learnt_bins:
            return self.take(positions)
        rows = self.require_rows("Refitting").take(positions)
        design = rebinned(self.design, rows.table, rows.class_counts(2))
        matrix = design.matrix(rows.table, self.intercept, self.n_jobs)
        return replace(self, predictors=design, rows=rows, matrix=matrix)

    def is_dense_enough(self, n_columns: int) -> bool:
        """Whether that many of the matrix's columns can be written out in full."""
        return self.matrix is None or fits_densely(self.matrix, n_columns)

    def _in_memory(self) -> tuple[Observations, Matrix]:
        assert self.rows is not None
        assert self.matrix is not None
        return self.rows, self.matrix

    def _namer(self) -> Callable[[int], str]:
        if not isinstance(self.predictors, Design):
            return self.predictors.namer(self.intercept)
        design, n_added = self.predictors, self.family.n_added_columns
        return lambda column: "thresholds" if column < n_added else design.column_names[column - n_added]

    def _unit_weights(self) -> Floats | float:
        """The weight of one observation, which is what leave-one-out leaves out."""
        if self.class_factors is not None:
            return np.array(self.class_factors)
        return np.inf if self.sampling.weight_type == "sampling" else 1.0  # a sampled row is one, whatever its weight
