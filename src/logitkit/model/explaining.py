"""Why a row has its prediction: each variable's part of the linear predictor, against the average training row.

A term's part is its columns times their coefficients, less the training mean of that. A term that reads several
variables gives each an equal part. The baseline is what remains, which is the mean linear predictor without any offset.
"""

from typing import Any, NamedTuple

import numpy as np

from logitkit.arrays import Floats
from logitkit.design import Design, Table
from logitkit.design.columns import library_of_type
from logitkit.design.row_checks import Raises
from logitkit.design.tables import to_frame
from logitkit.design.values import unused_name
from logitkit.errors import InputError
from logitkit.model.fallbacks import warn_of_fallbacks
from logitkit.model.model import LinearPredictor, Model
from logitkit.partitions import require_aligned

MAX_CELLS = 250_000_000  # 2 GB


class Contributions(NamedTuple):
    names: list[str]
    values: Floats  # [variable, output, row]; NaN for a row that has no prediction
    baseline: Floats  # [output]


def average_effects(design: Design, coef: Floats, means: Floats) -> Floats:
    """[output, term], from rows of coefficients and the columns' means. Both end with the design's columns."""
    width = design.n_columns - design.intercept
    effects = np.nan_to_num(coef[:, coef.shape[1] - width :]) * means[len(means) - width :]
    terms = np.repeat(np.arange(len(design.terms)), [len(span) for span in design.term_columns.values()])
    return np.array([np.bincount(terms, row, len(design.terms)) for row in effects], np.float64)


def contributions(model: Model, scored: LinearPredictor) -> Contributions:
    design, coef, averages = model.design, model.output_rows, require_averages(model)
    places = {name: place for place, name in enumerate(dict.fromkeys([*design.variables, *scored.additions]))}
    values = np.zeros((len(places), len(coef), scored.encoded.n_rows))
    with np.errstate(invalid="ignore"):
        for term, effect, average in zip(design.terms, scored.encoded.term_effects(coef.T), averages.T, strict=True):
            names = design.term_variables[term.name]
            part = (effect - average[:, None]) / len(names)
            for name in names:
                values[places[name]] += part
        for name, addition in scored.additions.items():
            values[places[name]] += addition
    mean_effect = model.groups[0].mean_effect if model.groups else 0.0  # absorbed effects hold the intercept
    if mean_effect:
        values[places[next(iter(scored.additions))]] -= mean_effect
    values[..., scored.unscored] = np.nan
    intercepts = np.nan_to_num(coef[:, 0]) if design.intercept else 0.0
    return Contributions(list(places), values, intercepts + mean_effect + averages.sum(axis=1))


def require_averages(model: Model) -> Floats:
    if model.average_effects is None:
        raise InputError("This model holds no training averages to explain a prediction against. Fit it again.")
    return model.average_effects


def explain(model: Model, new: Any, table: Table, offset: Any, raises: Raises, library: str) -> Any:
    """`table` has the rows of `new`. The frame is of their library or, if they have none, of `library`."""
    n_outputs, n_terms = require_averages(model).shape
    if (n_cells := table.n_rows * n_outputs * n_terms) > MAX_CELLS:
        raise InputError(
            f"The explanation would have {n_cells:,} cells, over {MAX_CELLS:,}. Give fewer rows at a time."
        )
    require_aligned(new=new, offset=offset)
    scored = model.score_table(table, offset, raises)
    warn_of_fallbacks(model.design, table)
    names, values, baseline = contributions(model, scored)
    columns: dict[str, Any] = {}
    if model.family.has_baseline_class:
        columns[unused_name("class", names)] = model.class_labels[-n_outputs:] * table.n_rows
    columns |= {name: by_output.T.ravel() for name, by_output in zip(names, values, strict=True)}
    columns[unused_name("baseline", names)] = np.where(scored.unscored[:, None], np.nan, baseline).ravel()
    frame = to_frame(columns, library_of_type(type(new)) or library)
    if hasattr(new, "iloc"):
        frame.index = new.index.repeat(n_outputs)
    return frame


def strongest(model: Model, scored: LinearPredictor, classes: Any, count: int) -> tuple[list[str], Any, Floats]:
    """The variables' names, and for each row, [rank, row], the positions and contributions of the largest in size.

    With unordered classes, they are to the log-odds of the row's own among `classes` against the mean of all.
    """
    names, values, _ = contributions(model, scored)
    own = values[:, 0]
    if model.family.has_baseline_class:
        every = np.concatenate([np.zeros_like(values[:, :1]), values], axis=1)
        own = every[:, classes, np.arange(len(classes))] - every.mean(axis=1)
    order = np.argsort(-np.abs(own), axis=0, kind="stable")[:count]
    return names, order, np.take_along_axis(own, order, axis=0)
