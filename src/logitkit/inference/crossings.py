"""Counts of the training rows in crossings of levels, which odds ratios inside an interaction show."""

import math
from collections.abc import Mapping

import numpy as np

from logitkit.arrays import Floats, Ints
from logitkit.dataset.observations import Observations
from logitkit.design.variables import by_variable, level_codes, levels_of, with_steps
from logitkit.errors import DataGone
from logitkit.result import Result


def crossed_totals(fit: Result, wanted: Mapping[str, Ints]) -> Floats | None:
    """The total of each class, with an axis before that for each variable's wanted codes. None without the rows."""
    if fit.training is None:
        return None
    original, design, n_classes = fit.design, by_variable(fit.design), fit.training.facts.n_classes
    # Only the wanted levels are told apart, since all the crossings of several large categories would not fit.
    places, shape = {}, []
    for name, codes in wanted.items():
        distinct = np.unique(codes)
        places[name] = np.full(len(levels_of(design, name)), len(distinct))
        places[name][distinct] = np.arange(len(distinct))
        shape.append(len(distinct) + 1)

    def totals(part: Observations) -> tuple[Floats]:  # it may be sent to a cluster, so it holds no result
        table = with_steps(original, part.table)
        cells = np.ravel_multi_index([place[level_codes(design, name, table)] for name, place in places.items()], shape)
        return (part.counted().class_totals(cells, math.prod(shape), n_classes),)

    try:
        (found,) = fit.training.parts.total(totals)
    except DataGone:
        return None
    return found.reshape(*shape, n_classes)[np.ix_(*(places[name][codes] for name, codes in wanted.items()))]
