"""The three forms of a batch: many predictors, many outcomes and many segments, dealt to the threads in blocks."""

from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import Any, Literal, NamedTuple

import numpy as np

from logitkit import threads
from logitkit.arrays import Bools, Floats, Ints
from logitkit.batched.firth import is_convex_in_covariates, write_firth_fit
from logitkit.batched.outputs import LoopFits, finish, new_fits
from logitkit.batched.shared_rows import SharedRows
from logitkit.kernels.batch import forms as kernels
from logitkit.kernels.batch.loading import load_design
from logitkit.kernels.batch.workspace import Output, Status, new_output, new_workspace
from logitkit.tuning import BATCH_BLOCK_ENTRIES, BATCH_BLOCK_WORK, MIN_COLUMNS_READ, POOLED_ROWS

Advance = Callable[[int], None]  # is told how many fits a block has finished, by the thread that fitted it
WhenFirth = Literal["never", "if separated", "always"]


class Varying(NamedTuple):
    """The columns that differ from fit to fit. Only a block of them is ever in memory."""

    n_fits: int
    read: Callable[[slice], Floats]  # some fits' columns, each as a line, with NaN in the rows to leave out
    width: int = 1  # the columns of each fit


def fit_predictors(
    rows: SharedRows, y: Floats, predictors: Varying, firth: WhenFirth, n_jobs: int | None, advance: Advance
) -> LoopFits:
    """Fit the design with each predictor in turn, and report the predictor's columns alone."""
    width, n_columns = predictors.width, rows.n_columns + predictors.width
    lines, shares, sides = rows.lines(), rows.shares(y), rows.sides()
    start = covariates_alone(rows, lines, shares)
    if start is None or width > 1 or rows.is_robust or not is_convex_in_covariates(lines, sides, start[1]):
        firth = "never"

    def new_fitter() -> Callable[[slice], LoopFits]:
        work = new_workspace(rows.n_rows, n_columns, rows.n_clusters)
        load_design(lines, shares, sides, work)
        if start is not None:
            work.shared_coef[: len(lines)], work.shared_hessian[: len(lines), : len(lines)] = start

        def run(values: Floats) -> Output:
            out = new_output(len(values) // width, n_columns, rows.is_robust)
            kernels.fit_predictors(values, width, sides, work, out)
            return out

        def fit(block: slice) -> LoopFits:
            values = _checked(predictors.read(block), (block.stop - block.start) * width, rows)
            fits = finish(run(values), rows, width)
            if firth != "never":
                wants_firth = (fits.status == Status.EMPTY_CELL) | (fits.is_certified & (firth == "always"))
                for k in np.flatnonzero(wants_firth).tolist():
                    run(values[k : k + 1])  # loads this fit again, with its estimate or else that of the covariates
                    write_firth_fit(fits, k, values[k], sides, work)
            return fits

        return fit

    blocks = _even_blocks(predictors.n_fits, width, rows.n_rows, n_columns, n_jobs)
    return _on_threads(new_fitter, blocks, width, n_jobs, advance)


def fit_outcomes(rows: SharedRows, outcomes: Varying, n_jobs: int | None, advance: Advance) -> LoopFits:
    lines, sides = rows.lines(), rows.sides()

    def new_fitter() -> Callable[[slice], LoopFits]:
        work = new_workspace(rows.n_rows, rows.n_columns, rows.n_clusters)
        load_design(lines, np.zeros(rows.n_rows), sides, work)

        def fit(block: slice) -> LoopFits:
            values = _checked(outcomes.read(block), block.stop - block.start, rows)
            out = new_output(len(values), rows.n_columns, rows.is_robust)
            kernels.fit_outcomes(rows.shares(values), sides, work, out)
            return finish(out, rows, rows.n_columns)

        return fit

    blocks = _even_blocks(outcomes.n_fits, 1, rows.n_rows, rows.n_columns, n_jobs)
    return _on_threads(new_fitter, blocks, rows.n_columns, n_jobs, advance)


def fit_segments(
    rows: SharedRows,
    y: Floats,
    order: Ints | None,
    starts: Ints,
    is_level: Bools,
    n_jobs: int | None,
    advance: Advance,
) -> LoopFits:
    """Fit the rows from each of `starts` to the next, when they are put in `order`. The last start ends the rows.

    A column that `is_level` is left out of a segment with no row of that level, and its coefficient is NaN.
    """
    sizes, n_columns, n_clusters = np.diff(starts), rows.n_columns, rows.n_clusters
    # Segments tend to have similar slopes, so those of a pooled sample save each a step or two.
    every = np.arange(0, rows.n_rows, max(rows.n_rows // POOLED_ROWS, 1))
    sample = rows.take(every)
    pooled = covariates_alone(sample, sample.lines(), sample.shares(y[every]))

    def new_fitter() -> Callable[[slice], LoopFits]:
        work = new_workspace(sizes.max(initial=0), n_columns, n_clusters)
        work.shared_coef[:] = 0.0 if pooled is None else pooled[0]

        def fit(block: slice) -> LoopFits:
            span = slice(starts[block.start], starts[block.stop])
            chosen = span if order is None else order[span]
            own, bounds = rows.take(chosen), starts[block.start : block.stop + 1] - span.start
            lines, has_rows = own.lines(), sizes[block] > 0
            is_used = np.ones((len(has_rows), n_columns), bool)
            if is_level.any() and has_rows.any():
                is_present = np.logical_or.reduceat(lines[is_level], bounds[:-1][has_rows], axis=1)
                is_used[np.ix_(has_rows, is_level)] = is_present.T
            out = new_output(len(has_rows), n_columns, rows.is_robust)
            kernels.fit_segments(lines, own.shares(y[chosen]), bounds, is_used, own.sides(), work, out)
            return finish(out, rows, n_columns)

        return fit

    blocks = _blocks(_cost(sizes * n_columns, sizes, n_columns), n_jobs)
    return _on_threads(new_fitter, blocks, n_columns, n_jobs, advance)


def _checked(values: Floats, n_lines: int, rows: SharedRows) -> Floats:
    """Kernels check no bounds, and are compiled anew for each layout."""
    assert values.shape == (n_lines, rows.n_rows)
    return np.require(values, np.float64, ["C", "W", "E"])


def covariates_alone(rows: SharedRows, lines: Floats, shares: Floats) -> tuple[Floats, Floats] | None:
    """Their centred coefficients, and their Hessian per unit of weight, if that fit is certified."""
    n_columns, sides = len(lines), rows._replace(cov="model").sides()
    work, out = new_workspace(len(shares), n_columns, 0), new_output(1, n_columns, False)
    load_design(lines, shares, sides, work)
    kernels.fit_outcomes(shares[None], sides, work, out)
    if out.status[0] != Status.CERTIFIED:
        return None
    return out.coef[0], work.hessian[:n_columns, :n_columns] / out.weight[0]


def _cost(entries: Any, n_rows: Any, n_columns: int) -> Any:
    """The share of a block that a fit takes up."""
    return np.maximum(
        (entries + n_columns**2) / BATCH_BLOCK_ENTRIES, (n_rows + n_columns) * n_columns**2 / BATCH_BLOCK_WORK
    )


def _even_blocks(n_fits: int, width: int, n_rows: int, n_columns: int, n_jobs: int | None) -> list[slice]:
    entries = width * min(n_rows, BATCH_BLOCK_ENTRIES // MIN_COLUMNS_READ)
    return _blocks(np.full(n_fits, _cost(entries, n_rows, n_columns)), n_jobs)


def _blocks(costs: Floats, n_jobs: int | None) -> list[slice]:
    """Runs of fits that each cost about one block or less, the same number for every thread."""
    n_threads, spent = threads.count(n_jobs), np.cumsum(costs)
    n_blocks = n_threads * int(np.ceil(costs.sum() / n_threads))
    cuts = np.searchsorted(spent, np.linspace(0, costs.sum(), n_blocks + 1)[1:-1], "right")
    return [slice(start, stop) for start, stop in pairwise(np.unique([0, *cuts, len(costs)]).tolist())]


def _on_threads(
    new_fitter: Callable[[], Callable[[slice], LoopFits]],
    blocks: list[slice],
    n_terms: int,
    n_jobs: int | None,
    advance: Advance,
) -> LoopFits:
    """Each thread makes one fitter, which owns its scratch space."""
    fits = new_fits(blocks[-1].stop if blocks else 0, n_terms)

    def lane(share: Iterator[slice]) -> None:
        fit = new_fitter()
        for block in share:
            for whole, part in zip(fits, fit(block), strict=True):
                whole[block] = part
            advance(block.stop - block.start)

    threads.in_lanes(lane, blocks, n_jobs)
    return fits
