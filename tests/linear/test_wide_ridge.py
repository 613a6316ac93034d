"""Ridge with more features than rows, against the singular value decomposition."""

from unittest import mock

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from riskmin import Ridge
from riskmin._solvers.linear.wide_ridge import RowGram


def by_svd(X, Y, weights, alpha, fit_intercept):
    x_mean, y_mean = (np.average(values, axis=0, weights=weights) * fit_intercept for values in (X, Y))
    roots = np.sqrt(weights)[:, None]
    left, values, right = np.linalg.svd((X - x_mean) * roots, full_matrices=False)
    values[values < 1e-12 * values[0]] = 0.0
    coef = ((Y - y_mean) * roots).T @ left * (values / (values**2 + alpha)) @ right
    return coef, y_mean - coef @ x_mean


@settings(max_examples=20)
@given(st.sampled_from([0.01, 1.0, 1e4]), st.booleans(), st.booleans(), st.integers(0, 2**32 - 1))
def test_the_answer_with_and_without_the_gram_matrix_of_the_rows(alpha, fit_intercept, has_copies, seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(30, 200)) * rng.choice([0.1, 1, 2], 200) + 1
    X[0] = X[1 if has_copies else 0]
    Y = rng.normal(size=(30, 2)) + 5
    weights = rng.choice([0.5, 1, 3], 30)
    with mock.patch.object(RowGram, "solve", autospec=True, side_effect=RowGram.solve) as solve:
        model = Ridge(alpha=alpha, fit_intercept=fit_intercept).fit(X, Y, weights)
    coef, intercept = by_svd(X, Y, weights, alpha, fit_intercept)
    assert solve.called != has_copies
    assert model.certificate_.converged
    assert_allclose(model.coef_, coef, rtol=0, atol=1e-11 * np.abs(coef).max())
    assert_allclose(model.intercept_, intercept, rtol=0, atol=1e-10)
