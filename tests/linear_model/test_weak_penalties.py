"""Features so large that the penalty is lost in the rounding of the loss's gradient."""

import warnings

import dask.array as da
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from linear_reference import exact_least_squares
from numpy.testing import assert_allclose
from reference import wave
from scipy import sparse
from sklearn.base import clone
from sklearn.datasets import load_breast_cancer
from sklearn.exceptions import ConvergenceWarning

import riskmin as rm
from riskmin import distributed


def relative_error(found, expected):
    return np.linalg.norm(np.ravel(found) - expected) / np.linalg.norm(expected)


@pytest.mark.slow
def test_wide_ridge_on_large_features_is_the_closed_form_of_the_dual():
    random = np.random.default_rng(0)
    X = random.normal(size=(1400, 3000)) * 1e5 * random.uniform(0.2, 5, 3000)
    y = X @ random.normal(size=3000)
    centred = X - X.mean(axis=0)
    # The added constant fills the direction that centring has emptied, in which y has no part.
    expected = centred.T @ np.linalg.solve(centred @ centred.T + np.eye(1400) + 1e10, y - y.mean())
    model = rm.Ridge().fit(X, y)
    assert (model.solver_, model.certificate_.converged) == ("iterative", True)
    assert relative_error(model.coef_, expected) < 1e-6


def test_two_rows_of_large_features():
    X = 1e8 * np.array([[1, 2, 10], [3, -1, 20]])
    model = rm.Ridge(solver="iterative", fit_intercept=False).fit(X, [1, 2])
    assert_allclose(1e8 * model.coef_, [0.013213, 0.002643, 0.098150], atol=5e-7)


@settings(max_examples=30)
@given(
    seed=st.integers(0, 2**32),
    n_rows=st.sampled_from([3, 6, 25]),
    scale=st.sampled_from([-20, 0, 7, 17, 27, 40]),
    intercept=st.booleans(),
    storage=st.sampled_from([np.asarray, sparse.csr_array]),
)
def test_iterating_finds_the_exact_ridge_at_any_scale(seed, n_rows, scale, intercept, storage):
    random = np.random.default_rng(seed)
    X = np.round(random.normal(size=(n_rows, 6)) * 1024) * 2.0 ** (scale - 10 + random.integers(-3, 4, 6))
    X = np.column_stack([X, 8 * X[:, 0] - X[:, 1]])
    y = random.normal(size=n_rows)
    weights = random.integers(1, 4, n_rows)
    model = rm.Ridge(solver="iterative", fit_intercept=intercept).fit(storage(X), y, weights)
    assert relative_error(model.coef_, exact_least_squares(X, y, weights, 1, intercept)[0]) < 1e-6
    assert model.certificate_.gap <= model.tol


@pytest.mark.parametrize("max_iter", [1, 5, 25])
def test_the_bound_of_ridge_holds_before_the_end(max_iter):
    X, y = wave(40, 90)
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        early = rm.Ridge(30, solver="gd", max_iter=max_iter).fit(X, y).certificate_
    assert early.lower_bound <= rm.Ridge(30).fit(X, y).certificate_.objective < early.objective


@pytest.mark.parametrize("alpha", [0, 1])
def test_units_do_not_slow_iterating_on_tall_rows(alpha):
    random = np.random.default_rng(0)
    X = random.normal(size=(1000, 60)) * np.logspace(-2, 8, 60)
    X = np.column_stack([X, 4 * X[:, -1]])
    y = random.normal(size=1000)
    model = rm.Ridge(alpha, solver="iterative", max_iter=80).fit(X, y)
    assert_allclose(model.coef_, rm.Ridge(alpha).fit(X, y).coef_, rtol=1e-6)


def test_iterating_sees_a_small_difference_between_features():
    x, z = np.random.default_rng(0).normal(size=(2, 200))
    X = np.column_stack([x, x + 3e-11 * z])
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        assert rm.LinearRegression(solver="iterative").fit(X, z).score(X, z) > 0.999


@pytest.mark.slow
@pytest.mark.parametrize(
    "model",
    [rm.KernelRidge(), rm.LinearSVR(), rm.LinearSVC(), rm.LogisticRegression(), rm.ERMClassifier("logistic", "linear")],
    ids=repr,
)
@pytest.mark.parametrize("scale", [1e5, 1e9])
def test_dependent_large_features_share_by_least_norm(model, scale):
    X, y = wave(400)
    X = scale * np.column_stack([X, X[:, 0] - 4 * X[:, 1]])
    y = y > np.median(y)
    null = np.array([1, -4, 0, -1])
    fits = [clone(model).fit(X, y)]
    if not isinstance(model, rm.KernelRidge):
        fits.append(distributed.fit(clone(model), da.from_array(X, chunks=(200, -1)), y))
    for fit in fits:
        assert abs(np.ravel(fit.coef_) @ null) < 1e-9 * np.linalg.norm(fit.coef_)


@pytest.mark.parametrize("C", [1, np.inf])
def test_a_far_row_in_a_distributed_logistic_fit(C):
    X, y = wave(300)
    expected = rm.LogisticRegression(C=C).fit(X, y > np.median(y))
    X = np.vstack([X, np.full(3, 1e20)])
    y = np.append(y > np.median(y), expected.predict(X[-1:]))
    model = distributed.fit(rm.LogisticRegression(C=C), da.from_array(X, chunks=(150, -1)), y)
    assert_allclose(model.coef_, expected.coef_, atol=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize(("loss", "degree"), [("logistic", 3), ("squared_hinge", 2)])
def test_a_gap_that_rounding_holds_above_tol_is_not_converged(loss, degree):
    X, y = load_breast_cancer(return_X_y=True)
    model = rm.ERMClassifier(loss, "poly", gamma="auto", degree=degree)
    with pytest.warns(ConvergenceWarning, match="rounding error.*relative gap"):
        certificate = model.fit(X[:300], y[:300]).certificate_
    assert certificate.gap > 1e-8
    assert not certificate.converged
