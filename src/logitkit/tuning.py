"""Every value that steers a fit and was chosen by timing. They change how long a fit takes, never its answer.

Each comment gives the unit, the meaning, and in brackets the benchmark lanes that depend on the value. A *pass* is one
read of all the rows for the loss and its gradient, and an *entry* is one stored number of the matrix.
"""

from typing import NamedTuple


class Tuning(NamedTuple):
    """The choices of route. A problem and its objectives carry one, so a test can force a route on small data."""

    hessian_cost: float | None = None  # passes: replaces the estimate of what a Hessian costs


DEFAULT_TUNING = Tuning()

# Columns: a wider penalised formula fit gets the ordinary tolerance, as the last digits would double its time.
MAX_PRECISE_COLUMNS = 500
