"""The options of `fit` that describe the model, and their translation into the formula functions' keywords."""

import csv
from dataclasses import fields, replace
from typing import Annotated, Any, TypedDict

from logitkit.cli.commands import options_for
from logitkit.errors import InputError

MODELS = ("binomial", "multinomial", "ordinal", "conditional")
BY_TERM = ("penalty_factors", "lower_bounds", "upper_bounds")

_model, _penalty, _solver, _large = map(options_for, ("Model", "Penalty", "Solver", "Large data"))
Text = str | None
Texts = list[str] | None
Number = float | None


class ModelOptions(TypedDict, total=False):
    model: Annotated[Text, _model("NAME", "binomial (the default), multinomial, ordinal or conditional.")]
    link: Annotated[Text, _model("NAME", "logit (the default), probit, cloglog, cauchit or log.")]
    event: Annotated[Text, _model("LABEL", "The outcome whose probability is modelled. By default, the later one.")]
    reference: Annotated[Texts, _model("COLUMN=LEVEL", "A category's reference level. Repeat for each.")]
    order: Annotated[Text, _model("A,B,C", "An ordinal outcome's labels, lowest first.")]
    strata: Annotated[Text, _model("COLUMN", "The matched sets of a conditional model.")]
    trials: Annotated[Text, _model("COLUMN", "Numbers of trials, of which the outcome counts the successes.")]
    weights: Annotated[Text, _model("COLUMN", "A weight of k counts as k rows.")]
    offset: Annotated[Text, _model("COLUMN", "Added to the linear predictor.")]
    cov: Annotated[Text, _model("NAME", "Robust standard errors: HC0, HC1, HC3 or cluster.")]
    cluster: Annotated[Text, _model("COLUMN", "The clusters, for cluster-robust standard errors.")]
    firth: Annotated[bool | None, _model(None, "Use Firth's penalised likelihood.", "--firth")]
    on_separation: Annotated[Text, _model("NAME", "Where no estimate exists: firth (the default), ridge or raise.")]

    alpha: Annotated[Number, _penalty("X", "The penalty's strength, on the summed loss (1 / C). By default, none.")]
    l1_ratio: Annotated[Number, _penalty("X", "From 0 (ridge, the default) to 1 (lasso).")]
    standardize: Annotated[bool | None, _penalty(None, "Penalise the columns at unit variance.", "--standardize")]
    penalty_factors: Annotated[Texts, _penalty("TERM=X", "Multiply a term's penalty. Repeat.", "--penalty-factor")]
    lower_bounds: Annotated[Texts, _penalty("[TERM=]X", "Bound one coefficient (repeat), or all.", "--lower-bound")]
    upper_bounds: Annotated[Texts, _penalty("[TERM=]X", "Likewise, from above.", "--upper-bound")]

    solver: Annotated[Text, _solver("NAME", "auto (the default), or the textbook gd, sgd or irls.")]
    random_state: Annotated[int | None, _solver("N", "The seed of sgd and of --validate. By default, 0.", "--seed")]
    n_jobs: Annotated[int | None, _solver("N", "Threads. By default, one for each core.", "--jobs")]

    stream: Annotated[bool | None, _large(None, "Read in batches, or whole. By default, it goes by size.")]
    scheduler: Annotated[Text, _large("ADDRESS", "Fit on this Dask cluster, whose workers read the files.")]


class SolverSettings(TypedDict, total=False):
    eta: Annotated[Number, _solver("X", "gd: the step size (0.01).")]
    n_iters: Annotated[Number, _solver("N", "gd: the most steps (10000). sgd: the epochs (5).")]
    eps: Annotated[Number, _solver("X", "gd: stop when the mean loss changes by less (1e-8).")]
    t0: Annotated[Number, _solver("X", "sgd: the rate is t0 / (t1 + rows seen) (5).")]
    t1: Annotated[Number, _solver("X", "sgd: see --t0 (50).")]
    tol: Annotated[Number, _solver("X", "irls: stop at a smaller step (1e-4).")]
    max_iter: Annotated[Number, _solver("N", "irls: the most steps (100).")]


def keywords(given: ModelOptions, settings: SolverSettings) -> tuple[str | None, dict[str, Any]]:
    """The model, if it is named or implied, and the keywords for it."""
    options: dict[str, Any] = dict(given)
    model = options.pop("model", "conditional" if "strata" in given else "ordinal" if "order" in given else None)
    model = "binomial" if model in ("binary", "logit") else model
    if model not in (None, *MODELS):
        raise InputError(f"There is no model {model!r}. Choose one of {', '.join(MODELS)}.")
    if options.get("random_state", 0) < 0:
        raise InputError("--seed must be 0 or more.")
    if "order" in options:
        labels = next(csv.reader([" ".join(options["order"].splitlines())], skipinitialspace=True))
        options["order"] = [label.strip() for label in labels]
    if "reference" in options:
        options["reference"] = dict(map(_column_and_level, options["reference"]))
    options |= {name: _by_term(name, options[name]) for name in BY_TERM if name in options}
    if settings:
        options["solver"] = _solver_with(options.get("solver", "auto"), settings)
    return model, options


def _column_and_level(text: str) -> tuple[str, str]:
    name, is_split, level = text.partition("=")
    if not is_split:
        raise InputError(f"--reference takes COLUMN=LEVEL, such as rank=4, not {text!r}.")
    return name.strip(), level.strip()


def _by_term(option: str, entries: list[str]) -> float | dict[str, float]:
    flag = f"--{option.removesuffix('s').replace('_', '-')}"
    try:
        numbers = {term.strip(): float(number) for term, _, number in (text.rpartition("=") for text in entries)}
    except ValueError:
        raise InputError(f"{flag} takes TERM=NUMBER, such as age=0, or one number for all terms.") from None
    if "" in numbers and len(entries) > 1:
        raise InputError(f"{flag} takes either one number for all terms, or TERM=NUMBER for each.")
    return numbers.get("", numbers)


def _solver_with(name: str, settings: SolverSettings) -> Any:
    from logitkit.engine.textbook import solver_named

    solver: Any = solver_named(name)
    known = [field.name for field in fields(solver)] if solver else []
    for setting in settings:
        if setting not in known:
            raise InputError(f"--{setting.replace('_', '-')} is not a setting of --solver {name}. See fit --help.")
    return replace(solver, **settings)
