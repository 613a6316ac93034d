"""QuantileRegressor, against the optimum of its linear program."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from linear_reference import (
    KINDS,
    awkward_features,
    noisy_targets,
    optimal_pinball,
    pinball,
)
from numpy.testing import assert_allclose, assert_array_equal
from reference import wave
from scipy import sparse
from sklearn import linear_model

from riskmin import QuantileRegressor


@pytest.mark.parametrize("alpha", [0, 0.01])
def test_a_far_row_that_agrees_does_not_hide_the_others(alpha):
    X, y = wave(201)
    near, far = (
        QuantileRegressor(alpha=alpha).fit(np.vstack([X, [x, 0, 0]]), np.append(y, 2 * x)) for x in (1e10, 1e20)
    )
    assert_allclose(far.coef_, near.coef_, atol=1e-8)
    assert_allclose(far.certificate_.objective, near.certificate_.objective, rtol=1e-8)


@pytest.mark.slow
@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
def test_the_l1_penalty_with_many_features(storage):
    X, y = wave(60, 1500)
    model = QuantileRegressor(0.4, alpha=0.05).fit(storage(X), y)
    weights = np.ones(60)
    objective = pinball(y - model.predict(X), 0.4).sum() + 3 * np.abs(model.coef_).sum()
    assert_allclose([objective, model.certificate_.lower_bound], optimal_pinball(X, y, weights, 0.4, 0.05))
    assert np.count_nonzero(model.coef_) < 60


@pytest.mark.slow
@given(
    st.integers(0, 2**32),
    st.sampled_from(KINDS),
    st.sampled_from([3, 12, 150]),
    st.sampled_from([0.5, 0.1, 0.99]),
    st.sampled_from([0, 0, 0.02]),
    st.booleans(),
)
def test_quantiles_are_exact(seed, kind, n_rows, quantile, alpha, intercept):
    random = np.random.default_rng(seed)
    X = awkward_features(random, n_rows, 4, kind)
    y = np.round(noisy_targets(random, X), random.choice([0, 9]))
    weights = random.integers(1, 4, n_rows).astype(float)
    model = QuantileRegressor(quantile, alpha=alpha, fit_intercept=intercept).fit(X, y, weights)
    objective = weights @ pinball(y - model.predict(X), quantile) + alpha * weights.sum() * np.abs(model.coef_).sum()
    optimum = optimal_pinball(X, y, weights, quantile, alpha, intercept)
    assert_allclose([objective, model.certificate_.objective, model.certificate_.lower_bound], optimum, 1e-10, 1e-10)


@pytest.mark.slow
@pytest.mark.parametrize("quantile", [0.5, 0.97])
@pytest.mark.parametrize("kind", [*KINDS, "sorted and heavy-tailed", "mostly one value"])
def test_tall_quantiles_are_exact(kind, quantile):
    random = np.random.default_rng(0)
    X = awkward_features(random, 9000, 3, kind)
    if kind == "sorted and heavy-tailed":
        X = np.sort(random.standard_cauchy(X.shape), axis=0)
    y = np.round(noisy_targets(random, X), 1)
    weights = random.lognormal(size=9000)
    y = np.maximum(y, 1) if kind == "mostly one value" else y
    model = QuantileRegressor(quantile).fit(X, y, weights)
    assert_allclose(
        weights @ pinball(y - model.predict(X), quantile), optimal_pinball(X, y, weights, quantile), rtol=1e-11
    )


@pytest.mark.parametrize("n_rows", [101, 30_001])
def test_how_far_an_outlier_lies_does_not_move_a_quantile(n_rows):
    X, y = wave(n_rows)
    near, far = (QuantileRegressor().fit(X, np.append(y[:-1], outlier)) for outlier in (50, 1e15))
    assert_allclose(far.coef_, near.coef_, rtol=1e-10)
    assert np.count_nonzero(np.abs(y - near.predict(X)) < 1e-12) == 4


def test_dependent_columns_share_a_quantile_by_least_norm():
    X, y = wave(51, 1)
    slope = QuantileRegressor().fit(X, y).coef_[0]
    assert_allclose(QuantileRegressor().fit(np.hstack([X, 2 * X]), y).coef_, [slope / 5, 2 * slope / 5])


def test_the_l1_penalty_is_scikit_learns():
    X, y = wave(81, 6)
    ours = QuantileRegressor(0.3, alpha=0.05).fit(X, y)
    theirs = linear_model.QuantileRegressor(quantile=0.3, alpha=0.05)
    assert_allclose(ours.coef_, theirs.fit(X, y).coef_, atol=1e-10)
    assert_array_equal(ours.coef_ == 0, theirs.coef_ == 0)
    assert not ours.coef_.all()
