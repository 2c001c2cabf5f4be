"""The footnotes of a table of fits: what its ratios are, and how each fit found them."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from logitkit.inference.descriptions import MEAN_COUNTS, UNWEIGHTED_COUNTS
from logitkit.inference.estimates import Estimates
from logitkit.inference.ratios import ratio_name
from logitkit.model.model import Model
from logitkit.report.facts import METHODS, facts, title_of
from logitkit.report.tables.ratio_columns import variables_in
from logitkit.report.tables.style import Style
from logitkit.report.variances import random_terms

ABBREVIATIONS = {"odds_ratio": "OR", "risk_ratio": "RR", "hazard_ratio": "HR"}
IN_THE_TABLE = ("Formula", "Event", "Outcome", "Reference")  # the facts of a summary that need no footnote
MAX_NAMED = 30  # variables in one footnote
RATIOS_OF_RATIOS = (
    "A ratio of ratios is the variable's ratio at the first level named, divided by its ratio at the second. The "
    "strata or absorbed effects leave each of the two undetermined."
)


def outcome_of(model: Model, output: int, style: Style) -> str:
    """What one column of a fit's ratios is about."""
    name = style.labels.name(model.outcome)
    classes = [style.labels.level(model.outcome, label) for label in model.class_labels]
    if model.family.has_baseline_class:
        return f"{name}: {classes[output + 1]} vs {classes[0]}"
    if model.family.is_ordered:
        return f"higher {name} ({' < '.join(classes)})"
    is_plain = not classes or classes[1] in ("1", "True")
    return name if is_plain else f"{name} = {classes[1]}"


def footnotes(
    fits: Mapping[str, Estimates], crude_methods: Mapping[str, str], shown: Sequence[str], style: Style
) -> list[str]:
    """`crude_methods` says how each variable's crude ratios were estimated, and is empty if there are none."""
    kinds = dict.fromkeys(map(ratio_name, fits.values()))
    terms = [f"{ABBREVIATIONS[kind]}, {kind.replace('_', ' ')}" for kind in kinds]
    if any(fit.root is not None for fit in fits.values()):
        terms.append("CI, confidence interval")
    outcomes = {outcome_of(fit.model, k, style) for fit in fits.values() for k in range(fit.model.n_outputs)}
    notes = [f"{'; '.join(terms)}." + (f" Outcome: {next(iter(outcomes))}." if len(outcomes) == 1 else "")]
    notes += by_heading({heading: [_method(fit, style)] for heading, fit in fits.items()})
    notes += by_heading({heading: [_adjustment(fit, shown, style)] for heading, fit in fits.items()})
    if crude_methods:
        notes.append(" ".join(_of_crude(crude_methods, next(iter(fits.values())), style)))
    if any(fit.weight_type == "sampling" for fit in fits.values()):
        notes.append(UNWEIGHTED_COUNTS)
    if any(factor.expr.op == "bin" for fit in fits.values() for factor in fit.model.design.factors):
        notes.append(
            "The bins of bin() were learnt from the outcome, and share one coefficient. Their ratios have no "
            "intervals or p-values, which would be too narrow and too small."
        )
    if any(fit.has_dropped_groups for fit in fits.values()):
        notes.append("With absorbed effects, groups whose outcome never varies are left out of the fit and its counts.")
    if any(fit.n_imputations for fit in fits.values()):
        notes.append(MEAN_COUNTS)
    if len({fit.nobs for fit in fits.values()}) > 1:
        shared = "counts and crude ratios" if crude_methods else "counts"
        notes.append(f"The models differ in their rows. A variable's {shared} are from the first model that has it.")
    return notes


def by_heading(sentences: Mapping[str, Sequence[str]]) -> Iterator[str]:
    """Each distinct sentence once, after the headings that have it unless they all do."""
    for sentence in dict.fromkeys(each for own in sentences.values() for each in own if each):
        headings = [heading for heading, own in sentences.items() if sentence in own]
        yield sentence if len(headings) == len(sentences) else f"{', '.join(headings)}: {sentence}"


def _method(fit: Estimates, style: Style) -> str:
    """In the words of the fit's summary, so that whatever that says of a kind of model is said here too."""
    said = {label: text for label, text in facts(fit, style.labels) if label not in IN_THE_TABLE}
    method, inference, rows = said.pop("Method"), said.pop("Inference", "no intervals"), said.pop("Rows")
    if rows != f"{fit.nobs:,}":
        said = {"Rows": rows} | said
    pairs = [*said.items(), *random_terms(fit, style.labels)]
    details = (f"{label}: {text.rstrip('.')}." for label, text in pairs)
    return " ".join([f"{title_of(fit)} by {method}; {inference}.", *details, *fit.doubts])


def _adjustment(fit: Estimates, shown: Sequence[str], style: Style) -> str:
    names = variables_in(fit)
    if not (hidden := [name for name in names if name not in shown]):
        return "Ratios are adjusted for the other variables in their column." if len(names) > 1 else ""
    others = "the other variables in their column, and for " if len(names) - len(hidden) > 1 else ""
    return f"Ratios are adjusted for {others}{_listed(hidden, style)}."


def _of_crude(methods: Mapping[str, str], first: Estimates, style: Style) -> Iterator[str]:
    model = first.model
    parts = {"rows": True, "matched sets": model.is_matched, "offset": "offset" in model.roles}
    kept = [*filter(parts.get, parts), *(["effects by group"] if model.groups else [])]
    yield f"Crude ratios are from a model of each variable alone, with the same {', '.join(kept)} and kind of errors."
    for method in dict.fromkeys(methods.values()):
        if method != first.method:
            names = [name for name in methods if methods[name] == method]
            subject = "They are" if len(names) == len(methods) else f"Those of {_listed(names, style)} are"
            yield f"{subject} by {METHODS[method]}."


def _listed(names: Iterable[str], style: Style) -> str:
    labels = list(map(style.labels.name, names))
    if len(labels) > MAX_NAMED + 1:
        labels[MAX_NAMED:] = [f"{len(labels) - MAX_NAMED:,} more"]
    return " and ".join(filter(None, [", ".join(labels[:-1]), labels[-1]]))
