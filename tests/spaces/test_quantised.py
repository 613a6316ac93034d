"""Integer dot products on rows of pixels or counts, against plainly written kernels."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from reference import kernel_matrix
from sklearn import svm

from riskmin._runtime.workers import Workers
from riskmin._spaces.gram import Gram, bind
from riskmin._spaces.gram.quantised import QuantisedEvaluator
from riskmin.kernels import Gaussian, Linear, Polynomial, Sigmoid
from riskmin.svm import SVC

KERNELS = {
    "rbf": lambda gamma: Gaussian(gamma=gamma),
    "linear": lambda gamma: Linear(),
    "poly": lambda gamma: Polynomial(3, gamma, 0.5),
    "sigmoid": lambda gamma: Sigmoid(gamma, -0.5),
}
COEF0 = {"poly": 0.5, "sigmoid": -0.5}


def pixels(n_rows=300, n_features=70, levels=256, seed=0):
    return np.random.default_rng(seed).integers(levels, size=(n_rows, n_features)).astype(float)


def integer_precisions(evaluator):
    evaluator = getattr(evaluator, "_blocks", evaluator)
    return set(evaluator._quantise().dtypes) if isinstance(evaluator, QuantisedEvaluator) else set()


def check_values(X, name, gamma):
    """Check blocks and products in both precisions, and return those in which they came from integers."""
    evaluator = bind(KERNELS[name](gamma), X)
    K = kernel_matrix(X, X, name, gamma, coef0=COEF0.get(name, 0.0))
    points = np.arange(len(X))
    beta = np.random.default_rng(0).normal(size=len(X))
    with Workers(2) as workers:
        gram = Gram(evaluator, points, workers)
        for dtype, error in {np.float64: 1e-14, np.float32: 1e-5}.items():
            error *= np.abs(K).max()
            assert_allclose(gram.block(points, dtype)[:, : len(X)], K, rtol=0, atol=error)
            assert_allclose(gram.product(points[::3], points, beta, dtype), K[::3] @ beta, rtol=0, atol=error * len(X))
        assert_allclose(gram.scores(beta), K @ beta, rtol=0, atol=1e-14 * np.abs(K).max() * len(X))
    return integer_precisions(evaluator)


@pytest.mark.slow
@settings(max_examples=20)
@given(
    st.sampled_from(list(KERNELS)),
    st.sampled_from([257, 300, 800]),
    st.sampled_from([64, 65, 131]),
    st.sampled_from([3, 256, 1000]),
    st.sampled_from([1.0, 1 / 255, 0.1]),
    st.sampled_from([0, -1]),
    st.integers(0, 2**32 - 1),
)
def test_values_from_integers(name, n_rows, n_features, levels, step, least, seed):
    X = (pixels(n_rows, n_features, levels, seed) + least) * step
    assert check_values(X, name, 1 / n_features / np.square(X).mean()) == {np.float32, np.float64}


def test_rows_that_were_rounded_to_float32_use_integers_only_in_that_precision():
    X = (pixels() / 255).astype(np.float32).astype(float)
    assert check_values(X, "rbf", 0.1) == {np.float32}


@pytest.mark.parametrize("odd_value", [0.5, 1e-3, 20_000.0, 1e200])
def test_one_odd_value_that_no_sample_sees(odd_value):
    X = pixels(400)
    X[1, 5] = odd_value
    evaluator = bind(Gaussian(gamma=1e-6), X)
    with np.errstate(over="ignore"):
        expected = kernel_matrix(X[:9], X, gamma=1e-6)
    assert isinstance(evaluator, QuantisedEvaluator)
    assert_allclose(evaluator.block(np.arange(9), np.arange(400)), expected, rtol=0, atol=1e-14)
    assert not integer_precisions(evaluator)


@pytest.mark.parametrize(("size", "n_precisions"), [(2047, 2), (2048, 0)])
def test_opposite_rows_at_the_edge_of_the_integers_range(size, n_precisions):
    X = pixels(301, 64, levels=3) - 1
    X[1] = size
    X[3] = -size
    assert len(check_values(X, "rbf", 1e-9)) == n_precisions


def test_close_rows_far_from_the_centre_keep_their_digits():
    X = pixels(301, levels=3)
    X[1::2][:20] += 1000
    assert check_values(X, "rbf", 0.02) == {np.float32, np.float64}


def test_a_fit_on_pixels_is_scikit_learns():
    X = pixels(600, 80) / 255
    y = X[:, :3].argmax(axis=1)
    found, expected = (kind(C=10, tol=1e-8).fit(X, y) for kind in (SVC, svm.SVC))
    queries = X[:50] + 0.001
    assert_allclose(found.decision_function(queries), expected.decision_function(queries), atol=1e-5)
