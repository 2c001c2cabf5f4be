"""Which neighbouring bins to merge, from their counts of non-events and events.

Of all ways to merge them into runs that are large enough and whose event rates follow a trend, dynamic programming
finds the one with the highest binomial log-likelihood. The constants were chosen by `python -m benchmarks.binning`.
"""

from typing import NamedTuple

import numpy as np

from logitkit.arrays import Floats, Ints

UP, DOWN, FREE = 1, -1, 0
# For each value of `monotone=`, the directions in which the event rate may set out.
DIRECTIONS: dict[object, list[int]] = {"auto": [UP, DOWN], True: [UP, DOWN], "up": [UP], "down": [DOWN], None: [FREE]}

# A turn in the trend, or a bin of one class, must add this much log-likelihood. Noise seldom does.
STRONG_EVIDENCE = 20.0
# With many rows even a slight turn is significant, so it must also add this share to what the monotone bins explain.
TURN_SHARE = 0.25
BIN_COST = 0.1  # of log-likelihood: it merges neighbours whose rates are all but equal
FREE_BIN_COST = 1.0  # Akaike's, where no trend holds the number of bins down


class Runs(NamedTuple):
    """Entry [i, j] describes the run of bins from i up to, but not including, j."""

    gains: Floats  # its log-likelihood over that of the overall rate; -inf if it cannot be a bin
    rates: Floats


def merged(counts: Floats, min_rows: float, monotone: object) -> Ints:
    """The merged bin of each row of `counts`, numbered from 0. None of the rows may be empty."""
    # Fractional weights add up differently in another order of the rows, and that must not break a tie.
    runs = _runs(counts.round(6), round(min_rows, 6))
    gains = runs.gains - (FREE_BIN_COST if monotone is None else BIN_COST)
    best, came_from = _search(gains, runs.rates, DIRECTIONS[monotone], n_legs=2 if monotone == "auto" else 1)
    totals = best[..., -1].max(axis=(0, 2))
    leg = int(totals[-1] - totals[0] > max(STRONG_EVIDENCE, TURN_SHARE * totals[0]))
    end = len(counts)
    way, start = divmod(int(best[:, leg, :, end].argmax()), end + 1)
    starts = [start]
    while start:
        (leg, start), end = divmod(int(came_from[way, leg, start, end]), start), start
        starts.insert(0, start)
    return np.searchsorted(starts, np.arange(len(counts)), "right") - 1


def _runs(counts: Floats, min_rows: float) -> Runs:
    so_far = np.vstack([np.zeros(2), counts.cumsum(axis=0)])
    inside = (so_far[None, :] - so_far[:, None]).round(6)
    sizes = inside.sum(axis=2)
    with np.errstate(all="ignore"):
        shares = inside / sizes[..., None]
        gains = np.where(inside > 0, inside * np.log(shares / shares[0, -1]), 0.0).sum(axis=2)
    gains[inside.min(axis=2) == 0] -= STRONG_EVIDENCE
    gains[(sizes < min_rows) | (sizes <= 0)] = -np.inf
    gains[0, -1] = 0.0  # one bin of everything is always allowed
    return Runs(gains, shares[..., 1])


def _search(gains: Floats, rates: Floats, directions: list[int], n_legs: int) -> tuple[Floats, Ints]:
    """best[direction, leg, i, j] is the highest total gain of the bins before j, if their last run starts at i.

    On leg 0 the rate has gone only in that direction, and on leg 1 it has since turned. came_from has the leg and the
    start of the run before, as leg * i + start.
    """
    shape = (len(directions), n_legs, *gains.shape)
    best, came_from = np.full(shape, -np.inf), np.zeros(shape, np.intp)
    best[:, 0, 0] = gains[0]
    signs = np.array(directions)[:, None, None]
    for start in range(1, len(gains) - 1):
        ends = slice(start + 1, None)
        steps = signs * (rates[start, ends] - rates[:start, start, None])
        for leg, is_allowed in enumerate([(steps > 0) | (signs == FREE), steps < 0][:n_legs]):
            options = np.where(is_allowed[:, None], best[:, : leg + 1, :start, start, None], -np.inf)
            options = options.reshape(len(directions), (leg + 1) * start, -1)
            came_from[:, leg, start, ends] = options.argmax(axis=1)
            best[:, leg, start, ends] = options.max(axis=1) + gains[start, ends]
    return best, came_from
