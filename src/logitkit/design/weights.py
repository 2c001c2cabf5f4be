"""What a column of weights means.

A frequency weight of k is k rows. A sampling weight says how much of a population one row stands for, so only the
ratios between such weights carry information.
"""

import numpy as np

from logitkit.arrays import Floats
from logitkit.errors import InputError

CLASS_WEIGHTS = "(class weights)"  # what `roles` calls weights that include a classifier's
WEIGHT_TYPES = ("frequency", "sampling")
# Whole weights on this many rows, with a mean above this, are more often a survey's than counts of cases.
SURVEY_LIKE_ROWS = 200
SURVEY_LIKE_MEAN = 10


def check_weight_type(weight_type: object, has_weights: bool) -> None:
    if weight_type is None:
        return
    if not isinstance(weight_type, str) or weight_type not in WEIGHT_TYPES:
        raise InputError(f'weight_type must be "sampling", "frequency" or None (by the values), not {weight_type!r}.')
    if not has_weights:
        raise InputError("weight_type= says what the weights mean, and there are none. Give weights, or drop it.")


def are_sampling_weights(weights: Floats | None, weight_type: str | None) -> bool:
    """Unless `weight_type` settles it, they are if any is fractional, since that cannot be a count."""
    if weights is None:
        return False
    if weight_type is not None:
        return weight_type == "sampling"
    return bool((np.abs(weights - np.rint(weights)) > 1e-12 * weights).any())


def doubt_about_frequencies(name: str, n_rows: int, total: float) -> str | None:
    """A caution, if weights that were taken for frequencies look like a survey's."""
    if n_rows < SURVEY_LIKE_ROWS or total <= SURVEY_LIKE_MEAN * n_rows:
        return None
    return (
        f"The weights in {name} are whole numbers, so the {n_rows:,} rows count as {total:,.0f} cases. If they are a "
        'survey\'s, the standard errors are far too small: pass weight_type="sampling". If they are counts, pass '
        'weight_type="frequency".'
    )
