"""Users' tables in, encoded blocks out. Tables are pandas, polars or Arrow, a dict of columns or a list of rows.

Learning a design
    parsing, calls          a formula's text to its terms, and each factor to an `Expr`
    plans                   the formula and the options, checked against a table's names: `make_plan`
    summaries               what learning needs of the rows, in a form that adds up over chunks
    learning                `learn(plan, summarise_all)`, with `levels`, `bases` and `terms`
    treatment               missing values, rare levels and unseen ones, with `averaging`
    preparing               `prepare_columns`: no formula, and every column a main effect

A Design is frozen plain data; `design_to_data` and `design_from_data` take it to and from JSON.
    column_names, n_columns, intercept, classes, term_columns, term_variables, variables, categories
    encode(data, raises="unseen" | "all" | "none") -> Encoded: blocks, unusable, reasons, linear_predictor(), dense()
    encode(as_table(data).assign("sex", "male"))   a counterfactual
    differentiate(data, variable) -> Encoded       each column's derivative
    encode_outcome(data)

One row, or SQL: a design's columns are, in order, the `products` of its `terms`. A product multiplies one column from
each of its `factors`, the first varying fastest. A Numeric is an `Expr` (`row_function` evaluates it on Python values;
`expressions.OPERATIONS` is the closed list), perhaps through a `Basis` of polynomial pieces (`Basis.at`). A
Categorical has `code(value)` and `positions(reduced)`.
"""

from logitkit.design.design import Design, Term
from logitkit.design.encoding import Encoded
from logitkit.design.expressions import Expr, row_function
from logitkit.design.factors import Basis, Categorical, Numeric
from logitkit.design.learning import Learnt, learn
from logitkit.design.plans import Plan, make_plan
from logitkit.design.preparing import prepare_columns
from logitkit.design.storing import design_from_data, design_to_data
from logitkit.design.summaries import DataSummary
from logitkit.design.tables import Table, as_table

__all__ = [
    "Basis", "Categorical", "DataSummary", "Design", "Encoded", "Expr", "Learnt", "Numeric", "Plan", "Table", "Term",
    "as_table", "design_from_data", "design_to_data", "learn", "make_plan", "prepare_columns", "row_function",
]  # fmt: skip
