"""Formulas with text columns, other links and families, and robust errors. Every fit includes its standard errors."""

from functools import partial
from typing import Any

import numpy as np

from benchmarks import scores, synthetic
from benchmarks.entrants import r, tables
from benchmarks.entrants.tables import GLUM, RUSTYSTATS, STATSMODELS, our_fit, statsmodels, statsmodels_fit
from benchmarks.lane import Entrant, Lane, Task, Trial, decades
from benchmarks.lanes.shapes import TEXT
from benchmarks.storage import Data, Dataset

CLUSTERED = Dataset(synthetic.grouped_table, 200_000, 10, 20, csv=True)
ROBUST: dict[str, Any] = {"minimised": False, "accuracy": 1e-3, "peer_accuracy": 1e-3}  # small-sample factors differ


def fit(
    name: str,
    title: str,
    dataset: Dataset,
    peers: tuple,
    score: Any = scores.log_loss,
    *,
    target: float,
    **options: Any,
) -> Lane:
    return Lane(name, title, dataset, partial(tables.logitkit, **options), score, target, peers)


def rustystats_classes(data: Data, task: Task, tol: float) -> Trial:
    import rustystats

    terms = tables.rustystats_terms(data)
    return Trial(
        lambda: rustystats.multinomial_dict("y", data.polars, terms=terms).fit(tol=tol),
        lambda model: model.predict_proba(data.polars),
    )


def statsmodels_ordinal(data: Data, task: Task, tol: float) -> Trial:
    from statsmodels.miscmodels.ordinal_model import OrderedModel

    model = partial(OrderedModel.from_formula, data.formula, data.pandas, distr="logit")
    return Trial(lambda: model().fit(method="bfgs", gtol=tol, disp=False), lambda result: result.predict())


def our_conditional(data: Data, task: Task) -> Trial:
    return Trial(lambda: our_fit(data, "conditional", strata="group"), lambda result: result.coef)


def statsmodels_conditional(data: Data, task: Task, tol: float) -> Trial:
    from statsmodels.discrete.conditional_models import ConditionalLogit

    model = partial(ConditionalLogit, data.y, data.pandas[data.predictors], groups=data.pandas["group"])
    return Trial(lambda: model().fit(gtol=tol), lambda result: result.params)


def conditional(name: str, title: str, shape: tuple[int, ...], peers: tuple, target: float) -> Lane:
    dataset = Dataset(synthetic.matched_table, *shape, csv=True)
    return Lane(name, f"Conditional, {title}", dataset, our_conditional, scores.conditional_loss, target, peers)


def _relative(se: Any, coef: Any) -> Any:
    return np.asarray(se) / np.abs(coef)


def our_robust(data: Data, task: Task, **options: Any) -> Trial:
    return Trial(lambda: our_fit(data, **options), lambda result: _relative(result.se, result.coef))


def glum_robust(clustered: bool, data: Data, task: Task, tol: float) -> Trial:
    X, clusters = data.pandas[data.predictors], data.pandas["group"].to_numpy() if clustered else None
    return Trial(
        lambda: tables.glum_model(tol, robust=True).fit(X, data.y, store_covariance_matrix=True, clusters=clusters),
        lambda model: _relative(model.std_errors(), np.r_[model.intercept_, model.coef_]),
    )


def statsmodels_robust(clustered: bool, data: Data, task: Task, tol: float) -> Trial:
    cov = {"cov_type": "cluster", "cov_kwds": {"groups": data.pandas["group"]}} if clustered else {"cov_type": "HC1"}
    return Trial(lambda: statsmodels_fit(data, tol=tol, **cov), lambda result: _relative(result.bse, result.params))


def rustystats_robust(data: Data, task: Task, tol: float) -> Trial:
    def run() -> Any:
        model = tables.rustystats_fit(data, tol=tol, store_design_matrix=True)
        return _relative(model.bse_robust("HC1"), model.params)

    return Trial(run)


def robust_peers(clustered: bool) -> tuple[Entrant, ...]:
    return (
        Entrant("glum", "", partial(glum_robust, clustered), "main", decades(-1, -9)),
        r.entrant("fixest", "feglm cluster" if clustered else "feglm hetero", decades(-1, -10)),
        Entrant("statsmodels", "", partial(statsmodels_robust, clustered), "main", decades(0, -8)),
    )


ORDINAL = (r.entrant("rms", "orm", (1e9, 1e3, 1, 1e-3)), r.entrant("ordinal", "clm", (1e3, 1e1, 1e-1, 1e-3, 1e-6)))
SLOW_ORDINAL = (
    r.entrant("MASS", "polr", decades(-4, -10)),
    Entrant("statsmodels", "", statsmodels_ordinal, "main", decades(-2, -6)),
)
EXACT, BRESLOW = (r.entrant("survival", f"clogit {method}", decades(-1, -9)) for method in ("exact", "breslow"))
CONDITIONAL_LOGIT = Entrant("statsmodels", "", statsmodels_conditional, "main", decades(-2, -6))

LANES = [
    Lane(
        "frame-fifty",
        "Standard errors, 50 x 3",
        Dataset(synthetic.table, 50, 3),
        tables.logitkit,
        scores.log_loss,
        2,
        (GLUM, RUSTYSTATS, STATSMODELS),
    ),
    *(
        fit(
            f"frame-{library}",
            f"Standard errors, {library} with 3 text columns, 300,000 rows",
            TEXT,
            (GLUM, RUSTYSTATS),
            library=library,
            target=target,
        )
        for library, target in (("pandas", 10), ("polars", 9.5))
    ),
    fit(
        "probit",
        "Probit, 200,000 x 10",
        CLUSTERED,
        (r.entrant("fixest", "feglm probit", decades(-1, -10)), statsmodels("probit")),
        link="probit",
        target=5.9,
    ),
    Lane(
        "robust",
        "HC1 errors, 200,000 x 10",
        CLUSTERED,
        partial(our_robust, cov="HC1"),
        scores.figures,
        6.5,
        (Entrant("rustystats", "", rustystats_robust, "main", decades(-1, -10)), *robust_peers(False)),
        **ROBUST,
    ),
    Lane(
        "clustered",
        "Errors in 10,000 clusters, 200,000 x 10",
        CLUSTERED,
        partial(our_robust, cluster="group"),
        scores.figures,
        5.4,
        robust_peers(True),
        **ROBUST,
    ),
    fit(
        "multinomial",
        "Multinomial, 5 classes, 50,000 x 9",
        GRADED := Dataset(synthetic.graded_table, 50_000, 8, (6,), 5, csv=True),
        (Entrant("rustystats", "", rustystats_classes, "main", decades(-1, -10)), statsmodels("mnlogit")),
        scores.class_loss,
        model="multinomial",
        target=7.8,
    ),
    fit("ordinal", "Ordinal, 5 classes, 50,000 x 9", GRADED, ORDINAL, scores.class_loss, model="ordinal", target=12),
    fit(
        "ordinal-small",
        "Ordinal, 4 classes, 500 x 4",
        Dataset(synthetic.graded_table, 500, 3, (3,), 4, csv=True),
        ORDINAL + SLOW_ORDINAL,
        scores.class_loss,
        model="ordinal",
        target=2.1,
    ),
    conditional("pairs", "200 pairs x 4", (200, 4, 1, 1), (EXACT, BRESLOW, CONDITIONAL_LOGIT), target=2.4),
    conditional(
        "matched", "20,000 strata of 1 case and 4 controls x 8", (20_000, 8, 1, 4), (EXACT, BRESLOW), target=11
    ),
    conditional("strata", "50 strata of 30 cases and 170 controls x 8", (50, 8, 30, 170), (EXACT,), target=6),
]
