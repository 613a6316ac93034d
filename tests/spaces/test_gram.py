"""Each compiled path against plainly written kernels."""

from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from paths import kept_sparse
from reference import kernel_matrix
from scipy import sparse

from riskmin._runtime.workers import Workers
from riskmin._spaces.gram import Gram, bind, product
from riskmin._spaces.gram.dense import DenseEvaluator
from riskmin._spaces.gram.sparse import SparseEvaluator
from riskmin.kernels import Gaussian, Laplacian, Linear, Polynomial, Sigmoid
from riskmin.svm import SVC

KERNELS = {
    "rbf": lambda gamma: Gaussian(gamma=gamma),
    "linear": lambda gamma: Linear(),
    "poly": lambda gamma: Polynomial(3, gamma, 0.5),
    "sigmoid": lambda gamma: Sigmoid(gamma, 0.5),
}


@given(
    st.sampled_from(list(KERNELS)),
    st.sampled_from([1, 5, 31, 33, 257, 700]),
    st.sampled_from([1, 3, 17, 130]),
    st.sampled_from([0.1, 0.6, 1.0]),
    st.sampled_from([np.asarray, sparse.csr_array]),
    st.sampled_from([np.asarray, sparse.csr_array]),
    st.integers(0, 2**32 - 1),
)
def test_blocks_and_products(name, n_rows, n_features, density, storage, query_storage, seed):
    rng = np.random.default_rng(seed)
    X, queries = (rng.normal(size=(n, n_features)) * (rng.random((n, n_features)) < density) for n in (n_rows, 7))
    order = rng.permutation(n_rows)
    beta = rng.normal(size=n_rows)
    K = kernel_matrix(X[order], X[order], name, 1 / n_features, coef0=0.5)
    evaluator = bind(KERNELS[name](1 / n_features), storage(X), order)
    points = np.arange(n_rows)
    size = np.abs(K).max()
    with Workers(2) as workers:
        gram = Gram(evaluator, points, workers)
        assert_allclose(gram.diagonal, np.diag(K), rtol=1e-13)
        assert_allclose(gram.scores(beta), K @ beta, rtol=0, atol=1e-14 * size * n_rows)
        errors = {np.float64: 1e-14, np.float32: 1e-5} if evaluator.has_float32 else {np.float64: 1e-14}
        for dtype, error in errors.items():
            assert_allclose(gram.block(points, dtype)[:, :n_rows], K, rtol=0, atol=error * size)
            assert_allclose(gram.product(points[::2], points, beta, dtype), K[::2] @ beta, atol=error * size * n_rows)
        beta[::3] *= 1.1
        assert_allclose(gram.scores(beta), K @ beta, rtol=0, atol=1e-14 * size * n_rows)

        coefficients = rng.normal(size=(3, n_rows))
        K = kernel_matrix(queries, X[order], name, 1 / n_features, coef0=0.5)
        found = product(evaluator.against(query_storage(queries)), np.arange(7), points, coefficients, workers)
        assert_allclose(found, K @ coefficients.T, rtol=0, atol=1e-14 * np.abs(K).max() * n_rows)


@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
@kept_sparse
def test_products_over_several_runs_of_columns(storage):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(725, 3))
    coefficients = rng.normal(size=(2, 725))
    found = product(bind(Gaussian(gamma=1), storage(X)), np.arange(150), np.arange(len(X)), coefficients, Workers())
    assert_allclose(found, kernel_matrix(X[:150], X) @ coefficients.T, rtol=0, atol=1e-12)


def test_a_precomputed_matrix():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(700, 3))
    order = rng.permutation(700)[:600]
    coefficients = rng.normal(size=(2, 600))
    K = kernel_matrix(X, X)
    points = np.arange(600)
    evaluator = bind("precomputed", K, order)
    assert_allclose(
        Gram(evaluator, points, Workers()).scores(coefficients[0]), K[order][:, order] @ coefficients[0], atol=1e-12
    )
    found = product(evaluator.against(K[:300]), np.arange(300), points, coefficients, Workers())
    assert_allclose(found, K[:300, order] @ coefficients.T, atol=1e-12)


@pytest.mark.parametrize(("dtype", "min_exponent", "ulps"), [(np.float32, -40, 4), (np.float64, -600, 2)])
def test_the_exponential_over_its_range(dtype, min_exponent, ulps):
    """From the origin, the argument has just the rounding of its own square."""
    x = np.append(0, np.sqrt(-(np.random.default_rng(0).uniform(min_exponent, 0, 5000) ** 3) / min_exponent**2))
    evaluator = bind(Gaussian(gamma=1), np.zeros((1, 1))).against(x[:, None])
    found = np.empty((len(x), 1), dtype)
    evaluator.fill(np.arange(len(x)), np.arange(1), found)
    exact = np.exp(-(x.astype(np.longdouble) ** 2))
    assert found[0, 0] == 1
    assert (np.abs(found[:, 0] / exact - 1) <= np.finfo(dtype).eps * (ulps + 3 * x**2)).all()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_hyperbolic_tangent_over_its_range(dtype):
    x = np.geomspace(1e-20, 1e6, 5000).astype(dtype).astype(float) * np.tile([1, -1], 2500)
    evaluator = bind(Sigmoid(), np.ones((1, 1))).against(x[:, None])
    found = evaluator.block(np.arange(len(x)), np.arange(1), dtype)[:, 0]
    assert_allclose(found, np.tanh(x), rtol=8 * np.finfo(dtype).eps)


@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(("dtype", "error"), [(np.float64, 1e-13), (np.float32, 5e-5)])
@kept_sparse
def test_neighbours_far_from_the_centre(dtype, error, storage):
    rng = np.random.default_rng(0)
    centres = rng.normal(size=(10, 3)) * 10.0 ** np.arange(10)[:, None]
    X = np.repeat(centres, 30, axis=0) + rng.normal(size=(300, 3))
    gram = Gram(bind(Gaussian(gamma=0.5), storage(X)), np.arange(300), Workers())
    assert_allclose(gram.block(np.arange(300), dtype)[:, :300], kernel_matrix(X, X, gamma=0.5), rtol=0, atol=error)


def test_scaled_one_hot_columns_take_the_sparse_path():
    rng = np.random.default_rng(0)
    X = np.eye(40)[rng.integers(40, size=500)] * 3 - 0.2
    assert isinstance(bind(Gaussian(), X), SparseEvaluator)
    assert isinstance(bind(Gaussian(), X + rng.normal(size=X.shape)), DenseEvaluator)


def test_sparse_rows_take_the_dense_path_only_if_mostly_full():
    X = np.random.default_rng(0).normal(size=(300, 20))
    assert isinstance(bind(Gaussian(), sparse.csr_array(X)), DenseEvaluator)
    assert isinstance(bind(Gaussian(), sparse.csr_array(X * (X > 0))), SparseEvaluator)


@pytest.mark.parametrize("kernel", [Gaussian(gamma=1e-3), Laplacian(gamma=1e-3)])
def test_nearly_empty_queries_are_made_dense_a_batch_at_a_time(kernel):
    X = np.random.default_rng(0).normal(size=(260, 500))
    model = SVC(kernel=kernel).fit(sparse.csr_array(X), np.arange(260) % 2)
    queries = sparse.csr_array((9000, 500))
    with mock.patch.object(DenseEvaluator, "against", autospec=True, side_effect=DenseEvaluator.against) as against:
        scores = model.decision_function(queries)
    assert 0 < max(call.args[1].shape[0] for call in against.call_args_list) * 500 <= 2**22
    assert_allclose(scores, model.decision_function(np.zeros((1, 500)))[0], atol=1e-12)


def test_queries_with_features_that_very_wide_training_rows_lack():
    def wide(X):
        X = sparse.csr_array(np.array(X))
        return sparse.csr_array((X.data, X.indices.astype(np.int64) * 2**33, X.indptr), shape=(X.shape[0], 2**36))

    X = [[1.0, 0, 2, 0], [0, 0, 1, 0]]
    queries = [[1.0, 0.5, 2, -1], [0, 0, 0, 0]]
    found = np.empty((2, 2))
    bind(Gaussian(gamma=1), wide(X)).against(wide(queries)).fill(np.arange(2), np.arange(2), found)
    assert_allclose(found, kernel_matrix(queries, X), rtol=1e-14)
