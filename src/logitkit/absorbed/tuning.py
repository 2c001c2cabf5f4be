"""Every threshold of an absorbed fit.

A decrement is g' H^-1 g: the squared distance from the optimum in standard errors. The other tolerances are also
squares, of an error's length over the whole vector's.
"""

# Newton's method
CONVERGED_DECREMENT = 1e-13  # every parameter is then within 3e-7 standard errors
LAST_STEP_DECREMENT = 1e-10  # in quadratic convergence, one more step cuts it by 1,000 or more
LIMIT_DECREMENT = 1e-8  # where effects run to infinity, the coefficients' error is about this, not its root
LINEAR_RATE = 0.05  # a decrement that keeps this share of the last one is not falling quadratically
STEP_TOLERANCE = 1e-4  # of the linear solve for one step
MAX_WORKING_RESIDUAL = 8.0  # in eta; with more, the effect of a group of two rows can swing to and fro
STALE_DRIFT = 0.02  # relative change in any row's curvature, under which the last Hessian is used again
STEPS_PER_PROJECTION = 10  # most fits need fewer; a curvature changes by about e in a step
MAX_STEPS = 200

# Linear solves
RIDGE = 1e-14  # of the diagonal: just over rounding, which could make a singular Hessian indefinite
FACTORING_RIDGE = 1e-11  # the same for a preconditioner, whose inverse magnifies rounding
MAX_DIAGONAL_ITERATIONS = 25  # about the cost of a factorisation
MAX_ITERATIONS = 2_000
MAX_EXACT_LEVELS = 1_000  # up to here, even a factor that fills in completely takes milliseconds
FEW_LEVELS = 64  # such a factor has too few slow directions to be worth factoring

# Projection and rank
ROUGH_PROJECTION = 1e-10
EXACT_PROJECTION = 1e-15
CANCELLED = 1e-4  # a column that keeps less of its sum of squares has lost digits, and is projected again
NEGLIGIBLE_TERM = 1e4  # times what counts as zero: a smaller term of a relation is the regression's rounding
PROBES_AT_ONCE = 4
MAX_PROBES = 32
NULL_ENTRY = 1e-4  # random null vectors have entries near 1; the solves leave errors far under this
N_MIXTURES = 2  # one alone would miss a broken relation by chance, in about one row in 10,000
BROKEN_RELATION = 1e-5  # of an aliased column's size: room for new rows that were stored in single precision
ZERO_COLUMN_SIZE = 1e-12  # a column of zeros has no units, so any value at all should break its relation

# Separation
MAX_PRUNING_ROUNDS = 10  # each reads all rows; the search of the graph ends a longer cascade in one pass
PERFECT_SLOPE = 1e-9  # a row that pulls less than this on the gradient is fitted perfectly,
PERFECT_MISS = 1e-4  # unless that is only because its weight is small
SUSPECT_SLOPE = 1e-6  # over LIMIT_DECREMENT, which is about the pull left in rows that the effects separate
ZERO_MARGIN = 1e-8  # of a direction's largest change in eta
CLEAR_MARGIN = 1e-2  # of the same; a row with less is left for the next fit to judge

# Memory and threads
ROWS_PER_THREAD = 50_000
TILE_ENTRIES = 1 << 19
