"""The result of a formula fit, for those who have arrays."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from logitkit.arrays import Floats
from logitkit.chunk import Chunk
from logitkit.dataset.targets import per_row, require_aligned
from logitkit.errors import InputError
from logitkit.estimator.base import LinearClassifier
from logitkit.estimator.distributed import refuse_dask
from logitkit.penalties import Penalty
from logitkit.privacy import Shareable

if TYPE_CHECKING:
    from logitkit.result import Result


class InferenceMixin(LinearClassifier):
    solver: Any
    random_state: Any

    def _penalty(self) -> Penalty:
        raise NotImplementedError

    def infer(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        offset: Any = None,
        *,
        cov: str | None = None,
        cluster: Any = None,
        weight_type: str | None = None,
        strata: Any = None,
        fpc: Any = None,
        firth: bool = False,
        on_separation: str | None = None,
    ) -> "Result":
        """Fit with this estimator's settings, and return what `logit` or `multinomial` would. It stays as it was.

        `cluster`, `strata` and `fpc` have a value for each row, and `cluster` may have two or three columns. They and
        `weight_type` mean what they do with a formula. So does separation, which gets Firth's estimate unless
        `on_separation` here says otherwise or the estimator's is "raise". Class weights are sampling weights.
        """
        from logitkit.dataset.in_memory import fit_in_memory, private_table
        from logitkit.dataset.observations import Observations
        from logitkit.dataset.sampling import arranged, question_frequencies, settle
        from logitkit.dataset.settings import Settings, covariance_named
        from logitkit.design import as_table
        from logitkit.design.design import numeric_design
        from logitkit.design.native_frames import library_of
        from logitkit.design.values import as_level
        from logitkit.design.weights import are_sampling_weights, check_weight_type
        from logitkit.inference.estimates import CLASS_WEIGHTS
        from logitkit.inference.training import Facts

        refuse_dask(X, "infer", "Give a Dask frame to logit() or multinomial(), which return the same result.")
        require_aligned(X=X, cluster=cluster, strata=strata, fpc=fpc)
        check_weight_type(weight_type, sample_weight is not None)
        penalty = self._penalty()
        problem, features, labels, _ = self._read(X, y, sample_weight, offset, all_levels=penalty.shrinks)
        whole = problem.source.whole  # type: ignore[attr-defined]
        n_rows, kept = len(whole.y), np.flatnonzero(whole.weights_or_ones() > 0)
        given = per_row("sample_weight", sample_weight, n_rows)
        factors = None if self.class_weight is None else _class_factors(whole, given)
        design = features.design or numeric_design(features.names, problem.intercept)

        columns = _design_columns(cluster, strata, fpc, n_rows)
        given = [*columns, *(role for role in ("weights", "offset") if getattr(whole, role) is not None)]
        roles = {role: f"({role})" if role in design.variables else role for role in given}
        roles |= {} if factors is None else {"weights": CLASS_WEIGHTS}
        columns |= {} if given is None else {"weights": given}
        sampled = as_table({roles[role]: values for role, values in columns.items() if role in roles} or {"y": whole.y})

        if strata is not None or fpc is not None:
            weight_type = weight_type or "sampling"
        is_sampling = are_sampling_weights(given, weight_type)
        cov = covariance_named(cov, roles, problem.family.name)
        if factors is not None and cov is None and not (is_sampling or penalty.is_active):
            cov = "HC0"
        chunk = whole.take(kept)  # a copy, so later changes to X do not reach the result
        # Class weights multiply frequencies, or join sampling weights. cov="model" takes them for frequencies too.
        sampling_weights = None
        if is_sampling:
            sampling_weights = chunk.weights
        elif factors is not None and cov != "model":
            sampling_weights = factors[chunk.y.astype(np.intp)]
        table = as_table(X if features.design else {})
        table = private_table(design, table.select(design.categories, kept), chunk.matrix)
        rows = Observations(table, 1.0 * chunk.y, chunk.weights, None, chunk.offset, None, None, kept, sampling_weights)

        on_separation = on_separation or ("raise" if getattr(self, "on_separation", "") == "raise" else "firth")
        model = problem.family.name
        settings = Settings(
            model, self.link, penalty, firth, on_separation, self.solver, cov, self.random_state, self.n_jobs
        )
        settings.check_size(design, len(labels))
        total, n_cases = rows.totals()[1], rows.counted().totals()[1]
        settings, sampling = settle(settings, roles, sampling_weights is not None, total / n_cases)
        if factors is not None:
            settings = replace(settings, class_factors=tuple((factors / sampling.weight_scale).tolist()))
        has_frequencies = given is not None and not is_sampling and "weights" in roles
        rows, sampling = arranged(settings, sampling, roles, sampled, rows, len(labels), has_frequencies)

        classes = tuple(map(as_level, labels.tolist()))
        notes = [f"Left out the rows of weight 0: {n_rows - len(kept):,}."] * (len(kept) < n_rows)
        notes.append(
            f"The event is y = {classes[1]!r}, against {classes[0]!r}."
            if model == "binomial"
            else f"The baseline class is y = {classes[0]!r}."
        )
        if factors is not None:
            notes.append("The fit and its likelihoods include the class weights.")
        if has_frequencies and weight_type is None:
            notes += question_frequencies(settings, "sample_weight", len(kept), n_cases)
        facts = Facts(design, classes, roles, list(map(Shareable, notes)), library_of(X), rows.totals(), sampling)
        return fit_in_memory(settings, facts, rows, chunk.matrix)


def _class_factors(rows: Chunk, given: Floats | None) -> Floats | None:
    """What each class's `given` weights were multiplied by, unless that was 1 for all."""
    codes, kept = rows.y.astype(np.intp), rows.weights_or_ones() > 0
    factors = np.bincount(codes, rows.weights) / np.bincount(codes, kept if given is None else kept * given)
    return None if (factors == 1).all() else factors


def _design_columns(cluster: Any, strata: Any, fpc: Any, n_rows: int) -> dict[str, Any]:
    """The checked column for each role that was given."""
    from logitkit.design import as_table
    from logitkit.design.plans import CLUSTERS

    ways = [cluster]
    if hasattr(cluster, "columns"):
        ways = list(as_table(cluster).values())
    elif getattr(cluster, "ndim", 1) == 2:
        ways = list(cluster.T)
    elif isinstance(cluster, list | tuple) and 0 < len(cluster) <= len(CLUSTERS) and np.ndim(cluster[0]):
        ways = list(cluster)
    if not 0 < len(ways) <= len(CLUSTERS):
        raise InputError(f"cluster may have one, two or three columns, not {len(ways):,}.")
    given = dict(zip(CLUSTERS, ways, strict=False)) | {"strata": strata, "fpc": fpc}
    columns = {role: as_table({role: values})[role] for role, values in given.items() if values is not None}
    for role, column in columns.items():
        if len(column) != n_rows or not column.complete:
            option = "cluster" if role in CLUSTERS else role
            raise InputError(f"{option} needs a label for each of the {n_rows:,} rows, with none missing.")
    if "fpc" in columns and not (columns["fpc"].numbers >= 0).all():
        raise InputError("fpc must be numbers of PSUs in the population, or sampling fractions.")
    return columns
