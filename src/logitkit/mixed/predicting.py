"""The uncertainty of the known groups' part of a linear predictor.

With b = Lambda u, A = Z Lambda and the rows' curvatures W, the modes u have the precision H = I + A' W A, and move
with the coefficients by -inverse(H) A' W X. The variances are taken as known.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.sparse import csr_array, diags_array, eye_array, hstack
from scipy.sparse.linalg import splu

from logitkit.arrays import Floats, Ints
from logitkit.chunk import Chunk
from logitkit.families import Family
from logitkit.mixed.estimate import MixedFit, TermEstimate
from logitkit.mixed.terms import RandomTerm

ENTRIES_AT_ONCE = 1 << 22


def mode_uncertainty(
    chunk: Chunk, family: Family, terms: Sequence[RandomTerm], fit: MixedFit, codes: Ints, columns: Floats
) -> tuple[Floats, Floats]:
    """For new rows: how their groups' part moves along each column of the fit's root, and its variance beyond that.

    `codes` is [term, row], negative for a new group. `columns` is [effect, row], with every term's effects in turn.
    """
    rows, sources = family.as_binomial(chunk)
    terms = terms if sources is None else [term.take(sources) for term in terms]
    eta = rows.matrix.matvec(fit.coef) + (0.0 if rows.offset is None else rows.offset)
    for term, found in zip(terms, fit.terms, strict=True):
        eta += np.einsum("jn,nj->n", term.columns, found.modes[term.codes])
    curvatures = family.link.terms(eta, rows.y)[2] * rows.weights_or_ones()
    own = hstack([_loadings(x, term.codes, term.columns) for term, x in zip(terms, fit.terms, strict=True)])
    precision = (eye_array(own.shape[1]) + own.T @ diags_array(curvatures) @ own).tocsc()
    factor = splu(precision, "MMD_AT_PLUS_A", diag_pivot_thresh=0.0, options={"SymmetricMode": True})
    pulls = np.column_stack([own.T @ (curvatures * rows.matrix.matvec(x.copy())) for x in fit.root[: fit.n_coef].T])

    by_term = np.split(columns, np.cumsum([len(term.columns) for term in terms])[:-1])
    new = hstack(list(map(_loadings, fit.terms, codes, by_term)), format="csr")
    moves = -(new @ factor.solve(pulls))
    if len(terms) == 1:  # the groups are independent, and the fit has each one's covariance
        variances = np.einsum("jn,njk,kn->n", columns, fit.terms[0].mode_covariances[codes[0].clip(min=0)], columns)
        return moves, np.where(codes[0] >= 0, variances, 0.0)
    return moves, _quadratic_forms(factor, new)


def _loadings(term: TermEstimate, codes: Ints, columns: Floats) -> Any:
    """One term's columns of A, for any square root of its covariance."""
    eigenvalues, vectors = np.linalg.eigh(term.covariance)
    values = (columns.T @ (vectors * np.sqrt(eigenvalues.clip(min=0)))) * (codes >= 0)[:, None]
    (n_groups, size), n_rows = term.modes.shape, len(codes)
    places = codes.clip(min=0).astype(np.intp)[:, None] * size + np.arange(size)
    return csr_array((values.ravel(), places.ravel(), size * np.arange(n_rows + 1)), (n_rows, n_groups * size))


def _quadratic_forms(factor: Any, rows: Any) -> Floats:
    """a' inverse(H) a for each row a, from the columns of the inverse that some row needs."""
    by_column, forms = rows.tocsc(), np.zeros(rows.shape[0])
    needed, size = np.unique(rows.indices), max(ENTRIES_AT_ONCE // rows.shape[1], 1)
    for start in range(0, len(needed), size):
        batch = needed[start : start + size]
        inverse, entries = factor.solve(1.0 * (np.arange(rows.shape[1])[:, None] == batch)), by_column[:, batch].tocoo()
        others = rows[entries.row].tocoo()  # for each entry in these columns, all those of its row
        products = entries.data[others.row] * others.data * inverse[others.col, entries.col[others.row]]
        forms += np.bincount(entries.row[others.row], products, len(forms))
    return forms
