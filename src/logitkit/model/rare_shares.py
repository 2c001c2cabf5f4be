"""The levels' shares as a file may hold them. A true share times the number of rows is that level's count.

Rare levels are given one nominal share. All shares are then moved, by the least weighted squares, until every average
of coefficients that they are used for is what it was. So predictions and explanations stay the same.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from logitkit.arrays import Bools, Floats
from logitkit.design import Categorical, Design
from logitkit.privacy import MIN_ROWS, is_rare


def without_rare_shares(design: Design, rows: Floats, n_rows: int) -> Design:
    """`rows` of coefficients have one for each of the design's columns after any intercept."""
    if design.dependencies:  # an average of these decides whether a row has a prediction
        rows = np.vstack([rows, design.dependency_weights[1:].T])
    factors = list(design.factors)
    for index, factor in enumerate(factors):
        if isinstance(factor, Categorical) and factor.shares is not None:
            shares = np.array(factor.shares)
            if (rare := is_rare(shares[:, None], n_rows)).any():
                nominal = _nominal(shares, rare, _averaged(design, index, np.nan_to_num(rows)), MIN_ROWS / n_rows)
                factors[index] = replace(factor, shares=tuple(nominal.tolist()))
    return replace(design, factors=tuple(factors))


def _averaged(design: Design, index: int, rows: Floats) -> Floats:
    """[average, level]: each set of coefficients that differ only in that category's level, after a row of ones."""
    category = design.factors[index]
    assert isinstance(category, Categorical)
    found: list[Any] = [np.ones((1, len(category.levels)))]
    for product, span in design.product_columns():
        if index in (reduced := dict(product)) and design.product_width(product):
            widths = [design.factors[each].width(reduced[each]) for each in reduced]
            coefs = rows[:, span].T.reshape(*widths, -1, order="F")
            by_column = np.moveaxis(coefs, list(reduced).index(index), -1).reshape(-1, category.width(reduced[index]))
            found.append(np.insert(by_column, category.reference, 0.0, axis=1) if reduced[index] else by_column)
    return np.vstack(found)


def _nominal(shares: Floats, rare: Bools, averaged: Floats, step: float) -> Floats:
    """The rare levels' total is rounded to a multiple of `step`, and split equally."""
    nominal = np.where(rare, max(round(shares[rare].sum() / step), 1) * step / np.count_nonzero(rare), shares)
    averaged = averaged / np.abs(averaged).max(axis=1, keepdims=True).clip(min=np.finfo(float).tiny)
    roots = np.sqrt(nominal)
    return nominal + roots * np.linalg.lstsq(averaged * roots, averaged @ (shares - nominal))[0]
