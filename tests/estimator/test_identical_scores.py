"""Identical rows get identical scores, wherever they are among the rows and however those are stored."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array

import logitkit as lk


@pytest.mark.parametrize("n_rows", [17, 43, 1003, 20_021])
@pytest.mark.parametrize(("n_classes", "n_columns"), [(2, 10), (2, 37), (3, 37), (11, 10)])
def test_identical_rows_get_identical_scores(n_classes, n_columns, n_rows):
    rng = np.random.default_rng(n_rows)
    model = lk.LogitRegression(alpha=1).fit(rng.normal(size=(200, n_columns)), np.arange(200) % n_classes)
    copy_of = np.r_[np.arange(6), rng.integers(0, 6, n_rows - 6)]
    X = rng.normal(size=(6, n_columns)).astype(np.float32).astype(np.float64)[copy_of]
    for stored in X, np.asfortranarray(X), X.astype(np.float32), csr_array(X):
        assert_allclose(model.decision_function(stored), np.squeeze(X @ model.coef_.T + model.intercept_), atol=1e-13)
        for method in model.decision_function, model.predict_proba, model.predict_log_proba:
            scores = method(stored)
            assert_array_equal(scores, scores[copy_of])
