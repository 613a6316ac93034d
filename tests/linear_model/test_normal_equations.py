"""Ridge with many features, against the singular value decomposition."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from riskmin import Ridge


def by_svd(X, Y, weights, alpha, fit_intercept):
    x_mean, y_mean = (np.average(values, axis=0, weights=weights) * fit_intercept for values in (X, Y))
    roots = np.sqrt(weights)[:, None]
    left, values, right = np.linalg.svd((X - x_mean) * roots, full_matrices=False)
    values[values < 1e-12 * values[0]] = 0.0
    coef = ((Y - y_mean) * roots).T @ left * (values / (values**2 + alpha)) @ right
    return coef, y_mean - coef @ x_mean


SHAPES = [(80, 200), (140, 140), (200, 140)]


@settings(max_examples=30)
@given(
    st.sampled_from(SHAPES), st.sampled_from([0.01, 1.0, 1e4]), st.booleans(), st.booleans(), st.integers(0, 2**32 - 1)
)
def test_the_answer_of_the_normal_equations(shape, alpha, fit_intercept, has_copies, seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=shape) * rng.choice([0.1, 1, 2], shape[1]) + 1
    if has_copies:
        X[0] = X[1]
        X[:, 0] = X[:, 1]
    Y = rng.normal(size=(len(X), 2)) + 5
    weights = rng.choice([0.5, 1, 3], len(X))
    model = Ridge(alpha=alpha, fit_intercept=fit_intercept).fit(X, Y, weights)
    coef, intercept = by_svd(X, Y, weights, alpha, fit_intercept)
    assert model.rank_ is None
    assert model.certificate_.converged
    assert_allclose(model.coef_, coef, rtol=0, atol=1e-11 * np.abs(coef).max())
    assert_allclose(model.intercept_, intercept, rtol=0, atol=1e-10)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("alpha", [1e-12, 1e-6, 1e-2, 1e2])
def test_nearly_dependent_features_get_the_answer_of_a_full_factorisation(shape, alpha):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(shape[0], 10)) @ rng.normal(size=(10, shape[1])) + 1e-5 * rng.normal(size=shape) + 1e3
    y = rng.normal(size=len(X))
    model = Ridge(alpha=alpha).fit(X, y)
    full = Ridge(alpha=alpha, solver="direct").fit(X, y)
    assert full.rank_ == min(shape[0] - 1, shape[1])
    assert model.certificate_.lower_bound <= full.certificate_.objective * (1 + 1e-12)
    assert_allclose(model.coef_, full.coef_, rtol=0, atol=1e-9 * np.abs(full.coef_).max())
