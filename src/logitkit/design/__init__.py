"""Users' tables in, encoded blocks out. Tables are pandas, polars or Arrow, a dict of columns or a list of rows.

Fitting
    prepare(formula, data, model=, weights=, trials=, offset=, cluster=, strata=, event=, order=, reference=)
        -> Prepared: design, rows (the usable ones: table, kept, roles), notes
    prepare_columns(frame, intercept=, all_levels=) -> (Design, Encoded), with no formula, for the estimator

A Design is frozen plain data; `design_to_data` and `design_from_data` take it to and from JSON.
    column_names, n_columns, intercept, classes, term_columns, term_variables, variables, categories
    encode(data, raises="unseen" | "all" | "none") -> Encoded: blocks, unusable, reasons, linear_predictor(), dense()
    encode(table.assign("sex", "male"))            a counterfactual, where table is `as_table(data)` or Rows.table
    differentiate(data, variable) -> Encoded       each column's derivative
    encode_outcome(data)

One row, or SQL: a design's columns are, in order, the `products` of its `terms`. A product multiplies one column from
each of its `factors`, the first varying fastest. A Numeric is an `Expr` (`row_function` evaluates it on Python values;
`expressions.OPERATIONS` is the closed list), perhaps through a `Basis` of polynomial pieces (`Basis.at`). A
Categorical has `code(value)` and `positions(reduced)`.

In chunks, `prepare` is these steps:
    plan = make_plan(formula, column_names, ...)
    rows = select_rows(plan, chunk)                                 on each chunk
    learn(plan, lambda plan: merged)                                merged by Summary.merge from each chunk's
                                                                    summarise(plan, rows).compact()
"""

from logitkit.design.design import Design, Term
from logitkit.design.encoding import Encoded
from logitkit.design.expressions import Expr, row_function
from logitkit.design.factors import Basis, Categorical, Numeric
from logitkit.design.learning import Learnt, learn
from logitkit.design.plans import Plan, Rows, make_plan, select_rows
from logitkit.design.preparing import Prepared, prepare, prepare_columns
from logitkit.design.storing import design_from_data, design_to_data
from logitkit.design.summaries import Summary, summarise
from logitkit.design.tables import Table, as_table

__all__ = [
    "Basis", "Categorical", "Design", "Encoded", "Expr", "Learnt", "Numeric", "Plan", "Prepared", "Rows", "Summary",
    "Table", "Term", "as_table", "design_from_data", "design_to_data", "learn", "make_plan", "prepare",
    "prepare_columns", "row_function", "select_rows", "summarise",
]  # fmt: skip
