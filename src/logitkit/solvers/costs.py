"""What each kind of curvature costs, in passes over the data. Only the choice of route depends on these guesses."""

from typing import NamedTuple

from logitkit.sources import Source

PASS_OVERHEAD = 100_000  # like everything below, in matrix entries read


class Costs(NamedTuple):
    hessian: float  # summing and factoring it, once the rows' curvatures are at hand
    factoring: float  # the part of that which does not shrink with the rows
    blocks: float  # summing and factoring one block for each class


def estimate_costs(source: Source, n_outputs: int, n_params: int) -> Costs:
    width, n_pairs = source.entries_per_row, n_outputs * (n_outputs + 1) / 2
    one_pass = source.n_rows * (width * (5 + n_outputs) / 6 + 8 * n_outputs) + PASS_OVERHEAD
    gram = source.gram_cost * (source.n_rows * (width + 8) + PASS_OVERHEAD) / one_pass
    grams = gram * n_pairs * (0.3 if n_pairs > max(width / 2, 6) else 1.0)  # many pairs share their products
    factoring, one_block = (size**2 * (size / 40 + 20) / one_pass for size in (n_params, source.n_columns))
    return Costs(grams + factoring, factoring, (n_outputs + 1) * (gram + one_block))
