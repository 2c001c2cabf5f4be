"""Random effects: the marginal likelihood of grouped rows, and its maximum.

`fit.fit_mixed` is the way in. Nothing is imported here, so that only such a fit loads Numba.
"""
