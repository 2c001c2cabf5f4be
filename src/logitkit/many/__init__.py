"""Thousands of fits in one call.

A *form* (`predictors`, `outcomes` or `segments`) says what differs from fit to fit, and `common` holds what does not.
The form offers its fits to the compiled loop of `batched`. Those that the loop cannot make or certify go one by one to
the engine, in `form`. Both routes give rows of `findings`, which `ManyFits` holds.
"""
