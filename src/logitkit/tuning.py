"""Every value that steers a fit and was chosen by timing. They set how long a fit takes, never its accuracy.

Each comment gives the unit, the meaning, and in brackets the benchmark lanes that chose the value. A *pass* is one read
of all the rows for the loss and its gradient, and an *entry* is one stored number of the matrix. Limits, margins of
safety and constants that follow from mathematics are beside their code. So are the values that kernels compile in,
since Numba's cache would not notice a change here.
"""

from typing import NamedTuple


class Costs(NamedTuple):
    """What each kind of Hessian costs, in passes."""

    hessian: float  # summing and factoring it, once the rows' curvatures are at hand
    factoring: float  # the part of that which does not shrink with the rows
    blocks: float  # summing and factoring one block for each class


class Tuning(NamedTuple):
    """The choices of route. A problem and its objectives carry one, so a test can force a route on small data."""

    costs: Costs | None = None  # replaces `estimate_costs`

    # The sample that gives a start and a Hessian
    min_entries_to_sample: int = 300_000  # entries: with fewer, all the rows serve [small-mle, spambase-mle]
    sample_share: float = 1 / 8  # of the rows: the usual sample [small-mle, wide-mle]
    max_sample_share: float = 1 / 3  # of the rows: a larger sample saves too little [spambase-mle]
    min_sample_rows: int = 500  # rows [small-mle]
    min_rows_per_param: int = 8  # rows per coefficient: the fewest for a Hessian [wide-mle]
    rows_per_param_to_start: int = 30  # rows per coefficient: the fewest for a start [wide-mle, lasso]
    ample_rows_per_param: int = 1_000  # rows per coefficient: their Hessian gains three digits a pass [tall-mle]
    ample_rows: int = 30_000  # rows: the same, for few coefficients [thin]
    max_sample_entries: int = 1 << 24  # entries: bounds the copy's memory [grow-array-10x]
    min_cost_for_small_sample: float = 5  # passes: a cheaper Hessian uses no sample too small to start [spambase-ridge]

    # The copy in single precision
    min_entries_per_row_to_round: int = 400  # entries per row: narrower data take too few passes [wide-mle]
    min_entries_to_round: int = 1 << 21  # entries: fewer are read from the cache [square]
    max_entries_to_round: int = 1 << 26  # entries: bounds the copy's memory, at 256 MiB [wide-mle]

    # Which Hessian the default solver starts with
    max_cost_for_newton: float = 0.75  # passes: up to here, every pass also sums the Hessian [tiny-mle, thin]
    max_first_hessian_cost: float = 12  # passes: past it, start from a diagonal or blocks [wide-ridge, classes-100]
    many_classes_discount: float = 0.6  # on that cost, in place of the sample's share, as blocks serve well [classes]
    max_blocks_cost: float = 15  # passes: past it, a diagonal replaces the class blocks [classes, tissue]
    max_factoring_cost: float = 250  # passes: past it, a ridge fit never forms the Hessian [frame-aircraft]
    min_entries_for_single_precision: int = 28  # entries per row and output: fewer gain too little [flights-mle]
    max_imbalance_to_scale: float = 4  # largest class over smallest: up to here, scale the first step [tiny-mle]
    max_first_scale: float = 2.5  # times Newton's first step [tiny-mle, frame-tiny]

    # When it takes another
    min_entries_to_keep_rows: int = 500  # entries per row: from here, keeping the curvatures costs nothing [square]
    n_secant_pairs: int = 12  # steps that L-BFGS remembers [square, sms-ridge]
    min_params_for_fewer_pairs: int = 5_000  # coefficients: from here, a third if they rival the data [sms-ridge]
    upgrade_margin: float = 1.5  # times its cost, that a better Hessian has to save [letter, spambase-mle]
    steps_after_retaking: float = 2  # steps: what is left to do after a new full Hessian [spambase-mle]
    steps_after_upgrading: float = 4  # steps: the same, where it replaces a sample's [letter]
    patience: float = 1 / 4  # steps per pass that a better Hessian costs, before progress counts as slow [letter]
    max_steps_averaged: int = 10  # steps: over which the rate of progress is measured [letter]
    max_cost_to_judge_at_once: float = 3  # passes: a cheaper Hessian is judged by its first step [spambase-mle]
    max_approximate_steps: int = 300  # steps: on a diagonal or blocks, whatever the progress [text-ridge]
    fall_to_retake: float = 0.1  # of the objective, times the squared cost in passes [classes, sms-ridge]
    min_retake_cost: float = 0.5  # passes: a cheaper Hessian counts as this in that rule [small-mle]
    fall_to_rescale: float = 0.05  # of the objective [letter]
    max_approximate_cost: float = 2  # passes: what a new diagonal or blocks count as [classes-100]
    conjugate_gradients_cost: float = 150  # passes: of all the steps left, if they use conjugate gradients [text-ridge]

    # Going beyond a Newton step
    min_slope_to_extrapolate: float = 0.15  # of the first slope, left at the step's end [spambase-mle]
    extrapolation: float = 3  # steps per share of the slope left [spambase-mle]
    max_extrapolation: float = 1.5  # steps [spambase-mle]

    # Confirming the end
    confirming_share: float = 0.01  # of the rows: those whose Hessian is asked first [tall-mle, flights-ridge]
    confirming_rows_per_param: int = 3  # rows per coefficient: the fewest of those [wide-mle]
    min_confirming_rows: int = 400  # rows [spambase-ridge]
    min_rows_to_confirm_on_fewer: int = 4_000  # rows: a Hessian of fewer is simply taken again [small-mle]
    accurate_step_cost: float = 20  # passes: of one accurate step by conjugate gradients [text-ridge, tissue]
    pairwise_bound_cost: float = 12  # passes: with the further steps that it calls for [classes-100-mle]

    # Proximal Newton
    max_gram_size: int = 1_200  # coefficients: past it, products with the data beat a Gram matrix [sms-lasso]
    max_dense_path_gram_size: int = 2_000  # coefficients: the same on a dense lasso path, whose alphas share the matrix
    max_ridge_gram_cost: float = 100  # passes: the same on a ridge path, whose matrix is factored [search]
    cheap_ridge_gram_size: int = 500  # coefficients: with fewer, a ridge path has a Gram matrix anyway [search]
    max_orthogonal_gram_size: int = 100  # coefficients: the same on principal axes, where a diagonal serves [tissue]
    min_size_to_keep_factor: int = 150  # coefficients: from here, a ridge path reuses its factor [path-ridge]
    solutions_per_confirmation: int = 8  # alphas: how often a path checks for outliers, until it meets one [path-tall]
    poor_rate: float = 0.1  # of the gap: a step that leaves more had a poor Hessian [path-tall]
    poor_step_cost: float = 3  # iterations: what such a step wastes [path-tall]
    stale_fall: float = 0.1  # of the loss: a Hessian from before such a fall is out of date [lasso]
    ample_gram_rows_per_param: int = 60  # rows per coefficient: their Gram matrix gains two digits a pass [lasso]
    min_ample_gram_rows: int = 4_000  # rows: the same, for few coefficients [search]
    ample_gram_share: float = 1 / 32  # of the rows, up to `ample_rows`: the same, for very tall data [search]
    max_stride: int = 16  # alphas: how far a path goes ahead before it fills in those between [path-tall]
    max_spacing_to_interpolate: float = 1.5  # one alpha over the next: on a coarser grid, going ahead loses [search]
    max_start_iterations: int = 6  # iterations: on the sample, for a start [lasso]

    # Working sets
    alphas_per_check: int = 12  # alphas: one read of the data checks them all [path-wide]
    alphas_per_crowded_check: int = 4  # alphas: the same, while far more columns would enter than fit [path-levels]
    screening_cost: int = 100  # columns read: the copies and checks [lasso, path-tall]
    spare_columns: int = 50  # columns: let in beyond those that seem needed [path-wide]
    min_entries_per_column_to_sweep: int = 4  # entries: with fewer, as in hashed data, working sets stay [sms-lasso]
    max_gram_share: float = 0.05  # of the entries: with a larger Gram matrix, sweeps of sparse columns win [text-lasso]
    entry_margin: float = 1.5  # columns let in for each that violates its condition [text-lasso]
    min_kkt_ratio_to_enter: float = 0.6  # of the gradient that would move a column from zero [path-wide]
    max_rows_to_rotate: int = 2_000  # rows: with more, finding the principal axes costs more than it saves [square]
    max_entries_to_rotate: int = 1 << 24  # entries: bounds the dense copy's memory [tissue]
    columns_per_row_to_rotate: float = 1.5  # columns per row: the fewest for that [square, tissue]
    min_alphas_to_rotate: int = 5  # alphas: from here, a wide ridge path is fitted on principal axes [tissue]

    # Firth's method
    min_factoring_cost_to_eliminate: float = 50  # passes: from here, a category's levels are eliminated [long-tail]
    min_share_to_eliminate: float = 2 / 3  # of the columns: with fewer, one dense factorisation is as quick [long-tail]
    elimination_cost: float = 25  # passes [long-tail]

    # The engine
    min_entries_to_try_references: int = 50_000  # entries: with fewer, a solve finds an empty level [empty-reference]
    max_params_for_linear_program: int = 100  # coefficients: with more, Newton's method goes first [separated-class]
    max_entries_to_name_all: int = 500_000  # entries: with more, all separated terms are sought on request [empty-cell]
    max_work_for_second_start: float = 1e8  # rows times coefficients squared: with more, Firth starts once [empty-cell]


DEFAULT_TUNING = Tuning()

# The values below are needed before there is a problem, or by code that never sees one.

# Fitting
MAX_PRECISE_COLUMNS = 500  # columns: a wider penalised formula fit gets the ordinary tolerance [frame-aircraft]
MAX_TINY_WORK = 200_000  # rows times entries per row squared: below this, BLAS starts no threads [fifty, tiny-mle]
MAX_PLAIN_CLASS_WORK = 4_000_000  # rows times outputs times (columns + 20): past it, use kernels [separated-class]
MIN_SIZE_TO_SWEEP = 65  # coefficients: a smaller lasso is as fast by LAPACK, which compiles nothing [path-wide]
MIN_SIZE_FOR_TRIANGULAR_SOLVES = 100  # coefficients: past it, two BLAS calls beat LAPACK's one [path-ridge]
ROW_FUNCTION_COST = 8  # entries read: one row's loss and its derivatives [thin]
PASS_OVERHEAD = 100_000  # entries read: the Python around one pass [tiny-mle]
PROXIMAL_OVERHEAD = 500_000  # entries read: the Python around one iteration of proximal Newton [path-wide]

# Tiles of a compiled matrix
KERNEL_TILE_BYTES = 1 << 16  # bytes: stays in the fastest caches [tall-mle]
BLAS_TILE_BYTES = 1 << 20  # bytes: with less, threads spend their time handing over the GIL [wide-mle]
MIN_LINE_BYTES = 2_048  # bytes: of one column in a tile. With fewer, the time goes into the output [wide-mle]
MAX_SEPARATE_PRODUCTS = 2  # vectors: up to here, a pass for each beats filling tiles [frame-levels]
SOFTMAX_TILE_ENTRIES = 24_000  # entries: of a tile and its linear predictors, which stay in the cache [classes]
MAX_SOFTMAX_TILE_ROWS = 192  # rows: the same, for few columns and classes [letter]
BLOCK_ENTRIES = 1_700  # entries: of a sweep's block of rows, which is read twice from the fastest cache [tall-mle]
MAX_BLOCK_ROWS = 256  # rows: the same, for few dense columns [thin, text-ridge]
COLUMN_BLOCK_ROWS = 1_024  # rows: the same in Fortran order, where each column's run has to be long [fortran]

# Families
MAX_DENSE_CUTS = 12  # cuts: up to here, an ordinal Hessian has a full row for each, and not sparse ones [ordinal]
MAX_DENSE_MATCHED_ENTRIES = 1 << 22  # entries: past it, mostly-zero matched columns stay sparse [matched-levels]
STRATA_ENTRIES_AT_ONCE = 1 << 16  # entries: keeps the temporaries of strata with one case in the cache [matched]
STATES_PER_STEP = 4_096  # states: of the recursion for strata with several cases, at each row [strata]
STATES_PER_BATCH = 1_000_000  # states: the same over all rows, which bounds its memory [strata-levels]

# Copies of a matrix
MIN_COLUMNS_TO_COMPACT = 24  # columns: a narrower array stays dense, however many zeros it has [flights-mle]
MAX_SPARSE_DENSITY = 0.12  # of a column's entries: with more that are not zero, it stays dense [flights-mle]
MAX_COMPACT_SHARE = 0.2  # of the array's bytes: a larger copy is not made [flights-mle, spambase-mle]
DENSITY_PROBE_ROWS = 200  # rows: from which the densities are estimated [flights-mle]
ENTRIES_COMPACTED_AT_ONCE = 1 << 21  # entries: one thread's task [flights-mle]
MIN_THREADED_COPY = 1 << 16  # entries: of a working set, nearly every one of which is a cache miss [path-wide]

# Storage
MAX_PLAIN_ENTRIES = 1 << 17  # entries: up to here, NumPy takes less time than importing Numba [tiny-mle, command-tiny]
MAX_PLAIN_ENTRIES_ONCE = 1 << 22  # entries: the same for a process's only fit, against loading kernels [command-mid]
LARGE_ENTRIES = 1 << 20  # entries: from here, a copy or a check is worth threads [frame-tall, text-ridge]
MAX_DENSE_INDICATORS = 4  # columns: this many dense ones are read as fast as one sparse entry [frame-levels]

# Threads and chunks
MIN_THREADED_ENTRIES = 1 << 21  # entries: less is done before a second thread has woken [small-mle]
MIN_THREADED_SAMPLE = 1 << 19  # entries: the same for copying a sample's rows [tall-mle, fortran]
MAX_CHUNK_ENTRIES = 1 << 23  # entries: keeps per-row temporaries in cache, and Ctrl-C prompt [tall-mle]
ROW_ENTRIES = 32  # entries: what one row's temporaries count for [thin]

# Streams and clusters
MAX_STREAM_THREADS = 4  # threads: each holds a batch, and more would only wait for the reader [streamed]
SPOOL_PASS_COST = 10.0  # passes in memory: one pass over parsed text that is kept on disk [streamed]
PARQUET_PASS_COST = 20.0  # passes in memory: one pass over Parquet files [streamed]
LOCAL_DASK_PASS_COST = 1.5  # passes in memory: one pass over Dask chunks with no cluster [dask]
ROUND_ENTRIES = 20_000_000  # entries: what a thread reads during an empty round on a cluster [dask-overhead]
CELLS_PER_TASK = 1 << 23  # cells: the slice of a Parquet file that one worker reads [dask]
SAMPLE_SHARE = 1 / 8  # of the rows: the most in the subsample of streamed or distributed data [streamed, dask]
SAMPLE_CELLS = 1 << 23  # cells: that subsample, of files. A larger one starts nearer, which can save a pass [streamed]
SAMPLE_ENTRIES = 1 << 21  # entries: that subsample, of Dask chunks [dask]
SAMPLE_ROWS_PER_PARAM = 50  # rows per coefficient: its least size, whatever SAMPLE_ENTRIES allows [dask]

# Random effects
MIXED_BLOCK_ROWS = 1 << 16  # rows: with many fewer, threads spend their time handing over the GIL [mixed-7]
MIXED_BATCH_ENTRIES = 1 << 17  # rows times quadrature nodes that are evaluated together [mixed-slope-5]
MIN_MIXED_THREAD_ROWS = 1 << 14  # rows: from here, one block is evaluated at several points at once [mixed-crossed]
MIN_LOUIS_COEF = 5  # coefficients: fewer differences are as quick as Louis's identity [mixed-7]
MIN_LOUIS_WORK = 1 << 22  # rows times nodes times coefficients: less takes milliseconds by differences [mixed-7]

# Absorbed effects
ABSORBED_THREAD_ROWS = 50_000  # rows: the fewest for a thread [absorbed]
ABSORBED_TILE_ENTRIES = 1 << 19  # entries: worked on at once, so that no temporary is new memory [grow-absorbed-10x]
MAX_DIAGONAL_ITERATIONS = 25  # steps of conjugate gradients: about the cost of a factorisation [absorbed]
MAX_EXACT_LEVELS = 1_000  # levels: up to here, even a factor that fills in completely takes milliseconds [absorbed]
FEW_LEVELS = 64  # levels: such a factor has too few slow directions to be worth factoring [absorbed]

# Many fits
BATCH_BLOCK_ENTRIES = 1 << 19  # entries that a block of fits copies or returns: it stays in cache [screen]
BATCH_BLOCK_WORK = 1e9  # rows times columns squared: a few tenths of a second, for the progress bar and Ctrl-C
MIN_COLUMNS_READ = 8  # columns: fewer would waste most of each read from a row-major array [screen]
POOLED_ROWS = 4_000  # rows: their slopes are closer to a segment's than most segments' are to each other [segments]
