"""Small inputs on which other tools fail."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from reference import column
from sklearn.exceptions import ConvergenceWarning

import riskmin as rm


def assert_line(model, slope, intercept):
    assert_allclose(np.append(model.coef_, model.intercept_), np.append(slope, intercept), rtol=1e-12, atol=1e-14)


def test_a_classifier_far_from_the_origin():
    assert_line(rm.LinearSVC().fit(column(100, 101, 103, 104), [0, 0, 1, 1]), 0.8, -81.6)


def test_a_target_far_from_zero():
    assert_line(rm.LinearSVR().fit(column(-1, 0, 1), [499, 500, 501]), 1, 500)


@pytest.mark.parametrize("seed", [0, 1])
def test_unscaled_rows_with_no_intercept(seed):
    model = rm.LinearSVC(loss="hinge", fit_intercept=False, random_state=seed)
    assert_line(model.fit(column(100, 200, 300, -400), [1, 0, 1, 0]), 1 / 300, 0)


def test_a_small_column_beside_a_large_one():
    assert_line(rm.LinearRegression().fit([[1e7, 0], [2e7, 1], [3e7, 1], [4e7, 0]], [1, 7, 8, 4]), [1e-7, 5], 0)


def test_separable_rows_with_no_penalty():
    with pytest.warns(ConvergenceWarning, match="no minimiser exists"):
        model = rm.LogisticRegression(C=np.inf).fit(column(0, 1, 2, 3), [0, 0, 1, 1])
    assert_array_equal(model.predict(column(0, 1, 2, 3)), [0, 0, 1, 1])
    assert not model.certificate_.converged


def test_a_median_is_not_penalised():
    assert_line(rm.QuantileRegressor().fit(column(0, 1, 2, 3, 4), [0, 2, 4, 6, 50]), 2, 0)


def test_forgetting_with_a_direction_that_is_never_excited():
    model = rm.RecursiveLeastSquares(forgetting=0.9, fit_intercept=False)
    assert_line(model.partial_fit(np.tile([1, 0], (10_000, 1)), np.full(10_000, 3)), [3, 0], 0)


@pytest.mark.parametrize("form", ["shared", "shared-diagonal", "diagonal", "full"])
def test_a_feature_that_is_constant_in_each_class(form):
    X = [[0, 1], [0, 2], [0, 4], [1, 1], [1, 3], [1, 4]]
    y = [0, 0, 0, 1, 1, 1]
    assert_array_equal(rm.GaussianBayesClassifier(form).fit(X, y).predict(X), y)


@pytest.mark.parametrize("form", ["shared", "shared-diagonal", "diagonal", "full"])
def test_a_constant_feature_leaves_the_priors(form):
    model = rm.GaussianBayesClassifier(form).fit(column(7, 7, 7, 7), [0, 1, 1, 1])
    assert_allclose(model.predict_proba(column(7, 8)), [[0.25, 0.75]] * 2)
    assert_allclose(model.bayes_risk(), 0.25)
