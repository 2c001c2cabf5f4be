"""The result of a formula fit, for those who have arrays."""

from typing import TYPE_CHECKING, Any

from logitkit.dataset.from_arrays import with_sample_design
from logitkit.dataset.settings import Settings
from logitkit.design.weights import check_weight_type
from logitkit.estimator.base import LinearClassifier
from logitkit.partitions import refuse_dask, require_aligned
from logitkit.penalties import Penalty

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
        from logitkit.dataset.bridge import fit_dataset

        refuse_dask(X, "infer", "Give a Dask frame to logit() or multinomial(), which return the same result.")
        require_aligned(X=X, cluster=cluster, strata=strata, fpc=fpc)
        check_weight_type(weight_type, sample_weight is not None)
        penalty = self._penalty()
        dataset = self._read(X, y, sample_weight, offset, all_levels=penalty.shrinks)
        settings = Settings(
            dataset.family.name,
            self.link,
            penalty,
            firth,
            on_separation or ("raise" if getattr(self, "on_separation", "") == "raise" else "firth"),
            self.solver,
            random_state=self.random_state,
            n_jobs=self.n_jobs,
        )
        sampling = {"cov": cov, "weight_type": weight_type, "cluster": cluster, "strata": strata, "fpc": fpc}
        return fit_dataset(with_sample_design(dataset, settings, X, sample_weight, **sampling), settings)
