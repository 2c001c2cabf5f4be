"""A model with its covariance and likelihood, and the figures that follow from those alone.

Loading a saved result imports this module, so it imports the engine only when the training rows are used.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from logitkit.arrays import Floats
from logitkit.design.weights import CLASS_WEIGHTS
from logitkit.errors import DataGone, InputError
from logitkit.inference.descriptions import Description, describe
from logitkit.inference.population import Population, has_bins, tabulate
from logitkit.inference.roots import lengths, loadings_of
from logitkit.inference.significance import barnard_rubin
from logitkit.inference.variances import Variances, n_variance_params
from logitkit.model.explaining import average_effects
from logitkit.model.group_effects import absorbed_variables
from logitkit.model.model import Model
from logitkit.privacy import for_files

if TYPE_CHECKING:
    from logitkit.dataset.dataset import Dataset
    from logitkit.dataset.observations import Observations
    from logitkit.dataset.settings import Settings
    from logitkit.inference.absorbing import Within
    from logitkit.inference.optimum import Optimum

NOT_IN_LIKELIHOOD = {"cluster": "the clusters", "survey": "the survey design (sampling weights, strata and clusters)"}


class Statistics(NamedTuple):
    """A frequency weight of k counts as k rows in all of these but `nobs`.

    Without a penalty, sampling weights are scaled to a mean of 1 in all but `sum_weights`.
    """

    loglik: float  # with no penalty; with trials, it includes the binomial coefficients
    deviance: float
    null_deviance: float
    nobs: int
    sum_weights: float
    class_totals: tuple[float, ...]  # with trials, the failures and the successes
    penalized_loglik: float | None = None  # Firth's
    n_clusters: int | None = None
    n_strata: int | None = None
    n_informative_strata: int | None = None  # of a conditional model
    df_resid: int | None = None  # of the t distribution; None where tests are normal
    weight_type: str | None = None  # "frequency" or "sampling"; None without weights
    class_counts: tuple[float, ...] | None = None  # with sampling weights, `class_totals` without them
    subset: str | None = None  # the condition that chose the rows
    untestable: tuple[int, ...] = ()  # the parameters whose variance a sandwich cannot estimate
    n_imputations: int | None = None  # of pooled estimates, whose `df_resid` is that of complete data
    n_absorbed: int = 0  # the free absorbed effects, which are not among the model's parameters
    matched_variables: tuple[str, ...] = ()  # those of a conditional model's interactions that no stratum varies in

    @property
    def reported_counts(self) -> tuple[float, ...]:
        """Of each class, as a paper gives them: with frequency weights, and without sampling weights."""
        return self.class_counts or self.class_totals


class Separated(NamedTuple):
    """What estimates without their training data know of separation."""

    terms: list[str]


def _statistic(name: str) -> Any:
    return property(lambda self: getattr(self.statistics, name))


@dataclass(frozen=True, eq=False, repr=False)
class Estimates:
    """All that a fit found. `Result` describes the figures that users see."""

    model: Model
    method: str  # "mle", "firth" or "penalized"
    statistics: Statistics
    notes: list[str]
    separation: Any = None  # None, or an object whose `terms` have no finite maximum-likelihood estimate
    penalty: str | None = None  # in words
    converged: bool = True
    # Of the covariance of the model's `params`: see `roots`. An aliased parameter's row is zero, and a penalised fit
    # has None.
    root: Floats | None = None
    cov_type: str = "model"  # or a name in `covariance.MEATS`
    model_errors: Floats | None = None  # with a robust `cov_type`, the usual standard errors
    library: str = "polars"  # whose frames the tables are
    kept_profiles: Floats | None = None  # `profiles`, where there is no `optimum` to find them from
    kept_descriptions: dict[str, Description] | None = None  # `descriptions`, where there is no `dataset`
    kept_doubts: tuple[str, ...] = ()  # `doubts`, likewise
    kept_population: Population | None = None  # likewise `population`, which only a model with bins keeps
    variances: Variances | None = None  # of a mixed fit, which has no `optimum`
    # None of these is saved or pickled.
    dataset: "Dataset | None" = None
    optimum: "Optimum | None" = None
    within: "Within | None" = None  # in place of `optimum` with absorbed effects, which that would take as known
    imputations: tuple["Estimates", ...] = ()  # what pooled estimates were pooled from

    loglik, deviance, null_deviance = _statistic("loglik"), _statistic("deviance"), _statistic("null_deviance")
    nobs, sum_weights, n_clusters = _statistic("nobs"), _statistic("sum_weights"), _statistic("n_clusters")
    n_strata, n_informative_strata = _statistic("n_strata"), _statistic("n_informative_strata")
    penalized_loglik = _statistic("penalized_loglik")
    df_resid, weight_type = _statistic("df_resid"), _statistic("weight_type")
    n_imputations, n_absorbed = _statistic("n_imputations"), _statistic("n_absorbed")

    def __post_init__(self) -> None:
        if self.root is not None:  # sums follow the layout, and a reloaded result must give the same bits
            object.__setattr__(self, "root", np.ascontiguousarray(self.root))

    @property
    def members(self) -> tuple["Estimates", ...]:
        """The fits that may have rows: each imputation's, or else this one."""
        return self.imputations or (self,)

    @property
    def separated_terms(self) -> list[str]:
        """As a file keeps them."""
        if self.separation is None:
            return []
        return list(self.separation.terms if isinstance(self.separation, Separated) else self.separation.met)

    @property
    def absorbed_variables(self) -> tuple[str, ...]:
        """Those in interactions whose own effect is lost in the strata or in absorbed effects."""
        return self.statistics.matched_variables or absorbed_variables(self.model.groups)

    @property
    def has_dropped_groups(self) -> bool:
        """Whether absorbing left out some groups, since their outcome never varies."""
        return self.model.has_absorbed_effects and any(np.isnan(group.effects).any() for group in self.model.groups)

    # Standard errors

    @property
    def is_robust(self) -> bool:
        """Whether the covariance is a sandwich."""
        return self.cov_type != "model"

    @property
    def needs_wald(self) -> bool:
        """Whether the covariance allows for something that the likelihood lacks, so only Wald's tests follow it."""
        return self.is_robust or self.n_imputations is not None

    @cached_property
    def errors(self) -> Floats:
        """The standard error of each parameter. NaN where aliased or untestable, and throughout a penalised fit."""
        params = self.model.params
        errors = np.full(len(params), np.nan) if self.root is None else lengths(self.root)
        errors[np.isnan(params)] = np.nan
        errors[list(self.statistics.untestable)] = np.nan
        errors.flags.writeable = False
        return errors

    @property
    def se(self) -> Floats:
        """The standard error of each of the model's `coef`, of the kind that `cov_type` names."""
        return self.model.like_coef(self.errors)

    @property
    def se_model(self) -> Floats:
        """The usual standard errors, whatever `se` is."""
        return self.se if self.model_errors is None else self.model.like_coef(self.model_errors)

    @property
    def thresholds_se(self) -> Floats | None:
        return None if self.model.thresholds is None else self.errors[self.model.n_coefs :]

    @property
    def z(self) -> Floats:
        return self.model.coef / self.se

    @property
    def covariance(self) -> Floats:
        """Of the parameters, with NaN for those that have no standard error."""
        root = self.require_root("The covariance")
        is_unknown = np.isnan(self.errors)
        return np.where(is_unknown | is_unknown[:, None], np.nan, root @ root.T)

    def values_of(self, contrasts: Floats) -> Floats:
        """The estimate of each linear combination of the parameters. NaN for one that involves an aliased one."""
        params = self.model.params
        is_aliased = np.isnan(params)
        return np.where(contrasts[:, is_aliased].any(axis=1), np.nan, contrasts @ np.where(is_aliased, 0.0, params))

    def errors_of(self, contrasts: Floats) -> Floats:
        """The standard error of each linear combination. NaN for one that involves an untestable parameter."""
        errors = lengths(loadings_of(contrasts, self.require_root("An interval")))
        errors[contrasts[:, list(self.statistics.untestable)].any(axis=1)] = np.nan
        return errors

    @property
    def added_root(self) -> Floats:
        """The columns of pooled estimates' root that hold the variance which imputing adds."""
        return self.require_root("Pooling")[:, -self.n_imputations :]

    def df_of(self, contrasts: Floats | None = None) -> Any:
        """The degrees of freedom for the parameters, or for `contrasts` of them. Pooled ones each have their own."""
        if self.n_imputations is None:
            return self.df_resid
        if contrasts is None:
            return self.pooled_df(lengths(self.added_root), self.errors)
        return self.pooled_df(lengths(loadings_of(contrasts, self.added_root)), self.errors_of(contrasts))

    def pooled_df(self, added_errors: Floats, errors: Floats) -> Floats:
        return barnard_rubin(added_errors, errors, self.n_imputations, self.df_resid)

    # The likelihood

    @property
    def has_pseudo_likelihood(self) -> bool:
        """With sampling weights or a survey design, the likelihood gives estimates but no information criteria."""
        return self.weight_type == "sampling" or self.cov_type == "survey"

    @property
    def has_true_likelihood(self) -> bool:
        return self.method != "penalized" and not self.has_pseudo_likelihood and self.n_imputations is None

    @property
    def n_params(self) -> int:
        """The number of parameters that are not aliased."""
        return int(np.count_nonzero(~np.isnan(self.model.params)))

    @property
    def n_estimated(self) -> int:
        """`n_params` and any absorbed effects, or any variances and covariances of random ones."""
        return self.n_params + self.n_absorbed + n_variance_params(self.model)

    @property
    def n_nonzero(self) -> int:
        """The number of slopes that are neither zero nor aliased."""
        slopes = self.model.coef[..., int(self.model.design.intercept) :]
        return int(np.count_nonzero(np.abs(slopes) > 0))

    @property
    def aic(self) -> float:
        return 2 * self.n_estimated - 2 * self.loglik if self.has_true_likelihood else math.nan

    @property
    def bic(self) -> float:
        return self.aic + (math.log(self.sum_weights) - 2) * self.n_estimated

    @property
    def mcfadden_r2(self) -> float:
        null_loglik = self.loglik - (self.null_deviance - self.deviance) / 2
        return 1 - self.loglik / null_loglik if null_loglik else math.nan

    # What is found from the training rows when it is first asked for, and kept when they are dropped

    @cached_property
    def profiles(self) -> Floats | None:
        """Each parameter's 95% profile limits and likelihood-ratio p-value, where Wald's would mislead.

        That is for a Firth fit, and for a log-link fit on the edge of its model, unless the covariance is robust. A row
        is NaN where Wald's figures stand in: see `profiles.default_profiles`.
        """
        if self.optimum is None or self.root is None or self.is_robust or self.optimum.is_nearly_quadratic:
            return self.kept_profiles
        from logitkit.inference.profiles import default_profiles

        return default_profiles(self.optimum, self.errors)

    @cached_property
    def descriptions(self) -> dict[str, Description]:
        """Each variable's counts or quartiles."""
        return (self.kept_descriptions or {}) if self.dataset is None else describe(self.dataset)

    @cached_property
    def doubts(self) -> tuple[str, ...]:
        """A sentence on each assumption of the model that the training rows reject."""
        if self.dataset is None or self.optimum is None or self.root is None or not self.model.family.is_ordered:
            return self.kept_doubts
        from logitkit.inference.proportional_odds import doubts

        return doubts(self.dataset, self.optimum)

    @cached_property
    def population(self) -> Population | None:
        """How the rows fall in each variable's bins and in the score's."""
        datasets = [each.dataset for each in self.members if each.dataset is not None]
        return tabulate(self.model, datasets) if len(datasets) == len(self.members) else self.kept_population

    def _population_to_keep(self) -> Population | None:
        try:
            return self.population if has_bins(self.model.design) else None
        except DataGone:  # the fit can still be saved
            return None

    @cached_property
    def explainable_model(self) -> Model:
        """The model, with its terms' averages over the training rows if those can be had."""
        if self.imputations:
            found: list[Any] = [each.explainable_model.average_effects for each in self.imputations]
            is_known = all(each is not None for each in found)
            return replace(self.model, average_effects=np.mean(found, axis=0) if is_known else None)
        if self.dataset is None:
            return self.model
        from logitkit.dataset.means import column_means

        try:
            means = column_means(self.dataset).values
        except DataGone:  # the fit can still be saved
            return self.model
        return replace(self.model, average_effects=average_effects(self.model.design, self.model.output_rows, means))

    def detached(self) -> "Estimates":
        """The same estimates with no training rows, as they are pickled or saved."""
        if self.dataset is None and not self.imputations:
            return self
        return replace(
            self,
            model=self.explainable_model,
            notes=for_files(self.notes),
            separation=self.separation and Separated(self.separated_terms),
            kept_profiles=self.profiles,
            kept_descriptions=self.descriptions,
            kept_doubts=self.doubts,
            kept_population=self._population_to_keep(),
            variances=self.variances and self.variances.detached(self.nobs),
            dataset=None,
            optimum=None,
            within=None,
            imputations=(),
        )

    # Refusals. `purpose` names what the user asked for.

    def require_root(self, purpose: str) -> Floats:
        if self.root is None:
            cause = "is penalised" if self.method == "penalized" else "has none"
            raise InputError(
                f"{purpose} needs standard errors, and this fit {cause}. Use a maximum-likelihood or Firth fit."
            )
        return self.root

    def require_joint_root(self, purpose: str) -> Floats:
        """`root`, and below it the rows of any random effects' variances and covariances."""
        root, variances = self.require_root(purpose), self.variances
        return root if variances is None or variances.root is None else np.vstack([root, variances.root])

    def require_variances(self, purpose: str) -> Variances:
        if self.variances is None:
            raise InputError(f"{purpose} needs random effects, and this fit has none. Add a term such as (1 | clinic).")
        return self.variances

    def require_likelihood(self, purpose: str, way_out: str) -> None:
        """Refuse a method that rests on the likelihood, if the errors allow for something that the likelihood lacks."""
        if not self.needs_wald:
            return
        if self.model.roles.get("weights") == CLASS_WEIGHTS:
            raise InputError(f"{purpose} would count class weights as rows. Use {way_out}, or drop class_weight.")
        ignored = NOT_IN_LIKELIHOOD.get(self.cov_type, f"the robust covariance ({self.cov_type})")
        ignored = ignored if self.is_robust else "the variance between imputations"
        raise InputError(f"{purpose} would ignore {ignored}, which this fit's errors allow for. Use {way_out}.")

    def chosen_test(self, test: str | None, robust: str = "wald") -> str:
        """The one asked for. By default that is "lr" or, if the likelihood is not enough, the `robust` one."""
        if test not in (None, "lr", robust):
            raise InputError(f'test must be "lr" or "{robust}", not {test!r}.')
        if test == "lr":
            self.require_likelihood("A likelihood ratio", f'test="{robust}"')
        return test or (robust if self.needs_wald else "lr")

    def require_dataset(self, purpose: str) -> "Dataset":
        if self.dataset is None:
            raise self._lacks_rows(purpose)
        return self.dataset

    def require_rows(self, purpose: str) -> "Observations":
        """All the training rows, in memory."""
        return self.require_dataset(purpose).require_rows(purpose)

    def require_population(self, purpose: str) -> Population:
        if self.population is None and self.imputations:
            raise InputError(
                f"{purpose} needs the training rows, and saved or pickled fits were pooled. Fit them again."
            )
        if self.population is None:
            raise InputError(
                f"{purpose} needs the counts of the training rows, which a saved or pickled result holds only if its "
                "formula has bin() or cut(). Fit it again."
            )
        return self.population

    def refuse_absorbed(self, purpose: str) -> None:
        if self.n_absorbed:
            raise InputError(
                f"{purpose} is not available with absorbed effects. If they are few, write them as C() terms instead."
            )

    def refuse_group_effects(self, purpose: str) -> None:
        self.refuse_absorbed(purpose)
        if self.variances is not None:
            raise InputError(f"{purpose} is not available with random effects. Use a fit without them.")

    def require_settings(self, purpose: str) -> "Settings":
        """How the model was fitted, for a refit."""
        if self.variances is None:
            return (self.within or self.require_optimum(purpose)).settings
        if self.variances.training is None:
            raise self._lacks_rows(purpose)
        return self.variances.training.settings

    def require_optimum(self, purpose: str) -> "Optimum":
        self.refuse_group_effects(purpose)
        if self.optimum is None:
            raise self._lacks_rows(purpose)
        return self.optimum

    def _lacks_rows(self, purpose: str) -> InputError:
        if self.imputations:
            return InputError(f"{purpose} needs one set of rows, and a pooled result has several. Use one of its fits.")
        return InputError(
            f"{purpose} needs the training data, which a saved or pickled result does not hold. Fit it again."
        )
