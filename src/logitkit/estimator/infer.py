"""The result of a formula fit, for those who have arrays."""

from typing import TYPE_CHECKING, Any

import numpy as np

from logitkit.chunk import Chunk
from logitkit.errors import InputError
from logitkit.estimator.base import LinearClassifier
from logitkit.estimator.distributed import refuse_dask
from logitkit.estimator.targets import per_row, require_aligned
from logitkit.penalties import Penalty
from logitkit.privacy import Shareable

if TYPE_CHECKING:
    from logitkit.result import Result

CLASS_WEIGHT_NOTE = "The counts and likelihoods include the class weights."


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
        firth: bool = False,
        on_separation: str | None = None,
    ) -> "Result":
        """Fit with this estimator's settings, and return what `logit` or `multinomial` would. It stays as it was.

        `cluster` has a label for each row. As with a formula, separation gets Firth's estimate, which has standard
        errors, unless `on_separation` here says otherwise or the estimator's is "raise". Class weights are not
        repeated rows, so with them the errors are by default a sandwich (HC0) that takes them for sampling weights.
        Only Wald's tests hold then, so separation gets the ridge, as in `fit`.
        """
        from logitkit.frames import as_table
        from logitkit.frames.design import numeric_design
        from logitkit.frames.preparing import group_codes
        from logitkit.frames.values import as_level
        from logitkit.inference import Facts, Observations, Settings, fit_in_memory
        from logitkit.inference.memory import private_table
        from logitkit.inference.settings import covariance_named
        from logitkit.result.estimates import CLASS_WEIGHTS
        from logitkit.result.tables import library_of

        refuse_dask(X, "infer", "Give a Dask frame to logit() or multinomial(), which return the same result.")
        require_aligned(X=X, cluster=cluster)
        penalty = self._penalty()
        problem, features, labels, _ = self._read(X, y, sample_weight, offset, all_levels=penalty.alpha > 0)
        whole = problem.source.whole  # type: ignore[attr-defined]
        factors = None if self.class_weight is None else _class_factors(whole, sample_weight)
        needs_sandwich = factors is not None and cov is None and cluster is None and not penalty.is_active
        cov = "HC0" if needs_sandwich else covariance_named(cov, cluster is not None)
        remedy = "firth" if factors is None or cov == "model" else "ridge"
        on_separation = on_separation or ("raise" if getattr(self, "on_separation", "") == "raise" else remedy)
        model = problem.family.name
        settings = Settings(
            model, self.link, penalty, firth, on_separation, self.solver, cov, self.random_state, self.n_jobs, factors
        )
        design = features.design or numeric_design(features.names, problem.intercept)
        settings.check_size(design, len(labels))

        kept = np.flatnonzero(whole.weights_or_ones() > 0)
        chunk = whole.take(kept)  # a copy, so later changes to X do not reach the result
        table = as_table(X if features.design else {})
        table = private_table(design, table.select(design.categories, kept), chunk.matrix)
        codes = None if cluster is None else group_codes(_clusters(cluster, len(whole.y)).take(kept))
        rows = Observations(table, 1.0 * chunk.y, chunk.weights, None, chunk.offset, codes, None, kept)

        classes = tuple(map(as_level, labels.tolist()))
        notes = [f"Left out the rows of weight 0: {len(whole.y) - len(kept):,}."] * (len(kept) < len(whole.y))
        notes.append(
            f"The event is y = {classes[1]!r}, against {classes[0]!r}."
            if model == "binomial"
            else f"The baseline class is y = {classes[0]!r}."
        )
        notes += [CLASS_WEIGHT_NOTE] * (factors is not None)
        given = {"weights": chunk.weights, "offset": offset, "cluster": cluster}
        sides = {x: f"({x})" if x in design.variables else x for x, values in given.items() if values is not None}
        sides |= {} if factors is None else {"weights": CLASS_WEIGHTS}
        n_clusters = None if codes is None else int(codes.max()) + 1
        facts = Facts(design, classes, sides, list(map(Shareable, notes)), library_of(X), rows.totals(), n_clusters)
        result = fit_in_memory(settings, facts, rows, chunk.matrix)
        if result.separation and result.method == "firth":
            result.require_likelihood("Firth's limits for a separated term", 'on_separation="ridge" without firth')
        return result


def _class_factors(rows: Chunk, sample_weight: Any) -> tuple[float, ...] | None:
    """What each class's weights were multiplied by, unless that was 1 for all."""
    codes, given = rows.y.astype(np.intp), per_row("sample_weight", sample_weight, len(rows.y))
    kept = rows.weights_or_ones() > 0
    factors = np.bincount(codes, rows.weights) / np.bincount(codes, kept if given is None else kept * given)
    return None if (factors == 1).all() else tuple(factors.tolist())


def _clusters(cluster: Any, n_rows: int) -> Any:
    from logitkit.frames import as_table

    labels = as_table({"cluster": cluster})["cluster"]
    if len(labels) != n_rows or not labels.complete:
        raise InputError(f"cluster needs a label for each of the {n_rows:,} rows, with none missing.")
    return labels
