"""`leave_one_out`, against one fit for each row."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from reference import blobs, wave
from scipy import sparse
from sklearn import svm
from sklearn.base import clone
from sklearn.feature_selection import SelectKBest
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, scale

import riskmin as rm
from riskmin._solvers.kernel import leave_one_out as solver


def refitted(model, X, y, weights=None, method="predict"):
    weights = np.ones(len(y)) if weights is None else weights
    outputs = []
    for row in range(len(y)):
        others = np.delete(np.arange(len(y)), row)
        outputs.append(getattr(clone(model).fit(X[others], y[others], weights[others]), method)(X[[row]])[0])
    return np.array(outputs)


@pytest.mark.parametrize(
    "model",
    [
        rm.Ridge(0.3),
        rm.Ridge([0.0, 2.0], fit_intercept=False),
        rm.LinearRegression(),
        rm.KernelRidge(),
        rm.KernelRidge([0.1, 3.0], kernel="rbf"),
        rm.KernelRidge(kernel="poly", fit_intercept=False),
    ],
    ids=repr,
)
def test_least_squares_with_weights_and_two_targets(model):
    X, y = wave(24, 3)
    y = np.column_stack([y + 1000, X[:, 0] * X[:, 1]])
    weights = np.arange(24) % 4 / 2
    assert_allclose(rm.leave_one_out(model, X, y, weights), refitted(model, X, y, weights), atol=1e-6)


def test_a_row_that_alone_settles_a_coefficient():
    X, y = wave(15, 2)
    X = np.column_stack([X, np.arange(15) == 3])
    assert_allclose(rm.leave_one_out(rm.LinearRegression(), X, y), refitted(rm.LinearRegression(), X, y), atol=1e-9)


@settings(max_examples=12, deadline=None, derandomize=True)
@given(st.integers(0, 1000), st.sampled_from(["rbf", "linear"]), st.sampled_from([0.01, 1, 30]), st.booleans())
def test_svm_scores_are_those_of_libsvm(seed, kernel, C, is_regression):
    random = np.random.default_rng(seed)
    X = random.normal(size=(30, 3))
    y = X[:, 0] + random.normal(size=30)
    weights = random.uniform(0.5, 2, 30)
    options = {"kernel": kernel, "C": C, "gamma": 0.4, "tol": 1e-8}
    kinds, y, method = (
        ((rm.SVR, svm.SVR), y, "predict") if is_regression else ((rm.SVC, svm.SVC), y > 0, "decision_function")
    )
    found = rm.leave_one_out(kinds[0](**options), X, y, weights, method=method)
    assert_allclose(
        found, refitted(kinds[1](**options), X, y, weights, method), atol=2e-4
    )  # LIBSVM's values are float32.


def test_with_no_free_coefficient_every_row_may_move_the_intercept():
    X, y = wave(20, 2)
    options = {"C": 1e-3, "gamma": 0.5, "epsilon": 0.5, "tol": 1e-9}
    assert_allclose(rm.leave_one_out(rm.SVR(**options), X, y), refitted(svm.SVR(**options), X, y), atol=1e-7)


@pytest.mark.parametrize("options", [{}, {"break_ties": True}, {"class_weight": {"a": 4}}])
def test_votes_with_copies_and_a_class_of_one_row(options):
    X, y = blobs(45, 3, 2, spread=2)
    X, y = np.vstack([X, X[:5], [[9, 9]]]), np.array(list("abcd"))[np.concatenate([y, y[:5], [3]])]
    expected = refitted(svm.SVC(gamma=0.5, tol=1e-7, **options), X, y)
    assert 0 < np.mean(expected != y) < 0.7
    assert_array_equal(rm.leave_one_out(rm.SVC(gamma=0.5, tol=1e-7, **options), X, y), expected)


def test_every_form_of_the_kernel_matrix_agrees(monkeypatch):
    X, y = wave(40, 3)
    model = rm.SVR(gamma=0.3, tol=1e-7)
    expected = rm.leave_one_out(model, X, y)
    assert_allclose(rm.leave_one_out(rm.SVR(gamma=0.3), X, y), expected, atol=3e-3)  # in float32
    assert_allclose(rm.leave_one_out(model, sparse.csr_array(X), y), expected, atol=1e-6)
    gram = rm.kernels.Gaussian(gamma=0.3)(X, X)
    assert_allclose(rm.leave_one_out(rm.SVR(kernel="precomputed", tol=1e-7), gram, y), expected, atol=1e-6)
    monkeypatch.setattr(solver, "MAX_MATRIX_BYTES", 0)
    assert_allclose(rm.leave_one_out(model, X, y), expected, atol=1e-6)


def test_threads_change_nothing():
    X, y = wave(500, 3)
    assert_array_equal(*(rm.leave_one_out(rm.SVR(n_jobs=n_jobs), X, y) for n_jobs in (1, 3)))


def test_a_scaler_and_gamma_are_held_fixed():
    X, y = wave(20, 3)
    pipeline = make_pipeline(StandardScaler(), rm.KernelRidge(kernel="rbf", gamma="scale"))
    expected = refitted(rm.KernelRidge(kernel="rbf", gamma=1 / 3), scale(X), y)
    assert_allclose(rm.leave_one_out(pipeline, 50 * X, y), expected, atol=1e-9)
    assert not hasattr(pipeline[0], "scale_")


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (svm.SVC(), "not sklearn's SVC"),
        (rm.Lasso(), "not riskmin's Lasso"),
        (rm.SVC(probability=True), "with probability set"),
        (rm.Ridge(positive=True), "with positive set"),
        (rm.KernelRidge(landmarks=5), "with landmarks set"),
        (rm.KernelRidge(0, kernel="rbf"), "Raise alpha"),
        (make_pipeline(SelectKBest(k=1), rm.SVC()), "fitted once, without y"),
    ],
)
def test_what_has_no_exact_form_is_refused(model, cause):
    with pytest.raises(ValueError, match=cause):
        rm.leave_one_out(model, *blobs(20))
