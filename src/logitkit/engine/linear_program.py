"""Decide separation exactly, by a linear program in the comparisons A (see separation.py):

    maximise sum(t)  over d and t,  subject to  0 <= t <= 1  and  t <= A d.

Then t is 1 for each comparison that some separating direction wins, and 0 for the rest (compare Konis 2007, Linear
programming algorithms for detecting separated data in binary logistic regression models, Oxford DPhil thesis).

A has a row or more for each row of data, so the program starts from a few hundred, and adds those that its answer
violates until there are none. This is constraint generation.
"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from scipy.linalg import null_space
from scipy.optimize import linprog
from scipy.sparse import diags_array, eye_array, hstack, vstack

from logitkit.arrays import Bools, Floats, Ints
from logitkit.chunk import Chunk
from logitkit.engine.aliasing import without_aliased
from logitkit.engine.problem import params_in_columns
from logitkit.families import Family
from logitkit.solvers.objective import Objective
from logitkit.sources.base import add_up

ZERO = 1e-9  # for a product of vectors of length 1, in columns scaled to a typical size of 1
ROWS_FOR_SIZES = 5_000
MAX_ROUNDS = 200
ENTRIES_AT_ONCE = 1 << 20
# Outliers make the program hard, and HiGHS then fails on one statement of it but not on another. Each try is its
# options, the margin that counts as won, and a bound on the direction, which gives up on margins under 1e-7.
TRIES: list[tuple[dict[str, float], float, float]] = [
    ({"primal_feasibility_tolerance": 1e-10}, 1, np.inf),
    ({"presolve": False}, 1, np.inf),
    ({}, 1, np.inf),
    ({"primal_feasibility_tolerance": 1e-10}, 1e-3, np.inf),
    ({}, 1, 1e7),
]


class Undecided(Exception):
    """The data are so close to separation that rounding decides whether they are separated."""


def infinite_columns(objective: Objective, kept: Ints | None, guess: Floats) -> Ints:
    """The caller's columns that are non-zero in some separating direction.

    `objective` is centred, and its columns `kept` have full rank. Mixing them would blur exact ties with rounding.
    `guess`, in the caller's columns, only suggests which comparisons to try first.
    """
    family = objective.family
    guess = objective.coordinates.from_user(family, guess)
    if kept is not None:
        objective, guess = without_aliased(objective, kept), params_in_columns(family, guess, kept)
    scale = _geometric_sizes(objective)
    span = _separating_span(objective, scale, np.nan_to_num(guess * scale))
    if span is None:
        return np.arange(0)
    to_user = _unit_rows(objective.coordinates.jacobian(family) @ diags_array(1 / scale))
    return np.flatnonzero(family.coef(np.linalg.norm(to_user @ span, axis=1)).max(axis=0) > ZERO)


def _separating_span(objective: Objective, scale: Floats, guess: Floats) -> Floats | None:
    """An orthonormal basis of the directions that are zero on every comparison that no direction can win.

    A comparison that cannot be won among some rows cannot be won among all, so only violated ones need adding.
    """
    batch = max(200, 3 * objective.n_params)
    rng = np.random.default_rng(0)
    rows = _most_violated(objective, scale, guess, None, np.inf, batch)
    for _ in range(MAX_ROUNDS):
        direction, is_won = _solve_program(rows)
        tied = rows[~is_won].toarray()
        span = null_space(np.linalg.qr(tied, mode="r"), ZERO / 10) if len(tied) else np.eye(len(scale))
        if span.shape[1] == 0:
            return None
        probe = span @ rng.standard_normal(span.shape[1])
        direction = span @ (span.T @ direction)
        clear = min(ZERO * float(np.linalg.norm(direction)) + ZERO, 0.5)
        violated = _most_violated(objective, scale, direction, probe / np.linalg.norm(probe), clear, batch)
        violated = violated[~np.isin(_fingerprints(violated), _fingerprints(rows))]
        if violated.shape[0] == 0:
            return span if is_won.any() else None
        rows = vstack([rows, violated], format="csr")
    raise Undecided


def _solve_program(rows: Any) -> tuple[Floats, Bools]:
    """The program's d for these comparisons, and which of them it wins."""
    m, q = rows.shape
    for options, unit, bound in TRIES:
        found = linprog(
            np.concatenate([np.zeros(q), -np.ones(m)]),
            hstack([-rows, eye_array(m)]),
            np.zeros(m),
            bounds=[(-bound, bound)] * q + [(0, unit)] * m,
            options=options,
        )
        if found.success:
            return found.x[:q] / unit, found.x[q:] > 0.5 * unit
    raise Undecided


def _most_violated(
    objective: Objective, scale: Floats, direction: Floats, probe: Floats | None, below: float, n: int
) -> Any:
    """The `n` comparisons with the lowest margins under `below`, of those not already known to be tied.

    `probe` is a random direction that ties the known ties, so any comparison that is zero on it is tied too. The first
    round has none, and searches a sample of the rows for the margins nearest zero, where the classes overlap most.
    The lowest would all be won by turning `direction` round.
    """
    family, share = objective.family, 10 * n / objective.source.n_rows
    floor = ZERO / 4 if objective.intercept else 0.0  # the intercept makes every comparison at least 1 long

    def lowest(rows: Any) -> Any:
        margins = rows @ direction
        is_wanted = margins < below
        if probe is not None:
            is_wanted &= np.abs(rows @ probe) > ZERO
        found = np.flatnonzero(is_wanted)
        found = np.random.default_rng(0).permutation(found)  # so that equal margins are met in all kinds of rows
        _, distinct = np.unique(_fingerprints(rows[found]), return_index=True)
        found = found[np.sort(distinct)]
        keys = np.abs(margins[found]) if probe is None else margins[found]
        return rows[found[np.argsort(keys, kind="stable")[:n]]]

    def lowest_in(chunk: Chunk) -> Any:
        chunk = _sampled(chunk, share) if probe is None else _moved_rows(family, chunk, probe / scale, floor)
        pieces = (_unit_rows(rows @ diags_array(1 / scale)) for rows in _comparisons(family, chunk))
        return lowest(vstack([lowest(rows) for rows in pieces], format="csr"))

    return lowest(vstack(objective.source.gather(lowest_in), format="csr"))


def _sampled(chunk: Chunk, share: float) -> Chunk:
    is_whole = share > 0.5 or chunk.strata is not None
    return chunk if is_whole else chunk.take(np.flatnonzero(np.random.default_rng(0).random(len(chunk.y)) < share))


def _moved_rows(family: Family, chunk: Chunk, direction: Floats, floor: float) -> Chunk:
    """The rows that `direction` moves. Finding them costs far less than writing out every row's comparisons."""
    coef = family.coef(direction)
    if chunk.strata is not None or (np.abs(direction[coef.size :]) > floor).any():
        return chunk
    return chunk.take(np.flatnonzero(np.abs(chunk.matrix.matvec(coef)).max(axis=0) > floor))


def _fingerprints(rows: Any) -> Floats:
    """A number for each row, which only equal rows share."""
    return rows @ np.random.default_rng(0).uniform(1, 2, rows.shape[1])


def _comparisons(family: Family, chunk: Chunk) -> Iterator[Any]:
    n = len(chunk.y)
    size = int(ENTRIES_AT_ONCE / (chunk.matrix.entries_per_row * family.n_outputs)) + 1 if chunk.strata is None else n
    for start in range(0, max(n, 1), size):
        yield family.comparisons(chunk.part(start, min(start + size, n)))


def _unit_rows(rows: Any) -> Any:
    lengths = np.sqrt(rows.multiply(rows).sum(axis=1))
    return (diags_array(1 / np.where(lengths > 0, lengths, 1.0)) @ rows).tocsr().sorted_indices()


def _geometric_sizes(objective: Objective) -> Floats:
    """Each column's geometric mean over its non-zeros, which outliers barely move."""
    family, q = objective.family, objective.n_params

    def sums(rows: Any) -> tuple[Any, Any]:
        used = rows.data != 0
        columns = rows.indices[used]
        return np.bincount(columns, minlength=q), np.bincount(columns, np.log(np.abs(rows.data[used])), q)

    def over(choose: Callable[[Chunk], Chunk]) -> Floats:
        return np.array(objective.source.total(lambda chunk: add_up(map(sums, _comparisons(family, choose(chunk))))))

    share = ROWS_FOR_SIZES / objective.source.n_rows
    totals = over(lambda chunk: _sampled(chunk, share))
    is_rare = totals[0] < 10
    if share <= 0.5 and is_rare.any():
        probe = np.where(is_rare, np.random.default_rng(0).uniform(1, 2, q), 0.0)
        totals[:, is_rare] = over(lambda chunk: _moved_rows(family, chunk, probe, 0.0))[:, is_rare]
    return np.exp(totals[1] / np.maximum(totals[0], 1))
