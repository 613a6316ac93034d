"""The GPU's kernel values, against the kernels' formulas."""

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from kernel_reference import ON_VECTORS, matrix, rows_for
from scipy import sparse
from scipy.spatial.distance import cdist

from riskmin import kernels
from riskmin._runtime.workers import Workers
from riskmin._spaces.gram import Gram, bind, block, product
from riskmin._spaces.gram.cuda import evaluator as cuda_evaluator

PRECISIONS = [(np.float64, 1e-13), (np.float32, 1e-5)]


@pytest.fixture(autouse=True)
def _nothing_is_too_small(monkeypatch):
    monkeypatch.setattr(cuda_evaluator, "_ROUND_TRIP_NS", 0)


def gaussian_matrix(X, Z, gamma):
    return np.exp(-gamma * cdist(X, Z, "sqeuclidean"))


def assert_evaluates(evaluator, K, random, n_outputs=3):
    """Blocks and products of some rows and columns of K, in any order, are right in both precisions."""
    rows, columns = (random.permutation(n)[: n - n // 8] for n in K.shape)
    K = K[np.ix_(rows, columns)]
    size = np.abs(K).max()
    coefficients = random.normal(size=(n_outputs, len(columns)))
    for dtype, tolerance in PRECISIONS:
        assert np.abs(evaluator.block(rows, columns, dtype) - K).max() <= tolerance * size
        products = product(evaluator, rows, columns, coefficients.astype(dtype), Workers(2))
        assert np.abs(products - K @ coefficients.T).max() <= tolerance * size * np.sqrt(len(columns))
    left = random.normal(size=len(rows))
    by_row, by_column = evaluator.multiply_both_ways(rows, columns, left, coefficients[0])
    assert np.abs(by_row - K @ coefficients[0]).max() <= 1e-12 * size
    assert np.abs(by_column - left @ K).max() <= 1e-12 * size


@pytest.mark.parametrize("n_features", [3, 40, 140])
def test_gaussian_values_with_an_offset_and_far_neighbours(any_gpu, n_features):
    random = np.random.default_rng(0)
    X = random.normal(size=(170, n_features)) + 1e4
    X[:20] += 1e5
    order = random.permutation(len(X))
    evaluator = bind(kernels.Gaussian(gamma=1 / n_features), X, order, any_gpu)
    assert evaluator.is_on_gpu
    assert_evaluates(evaluator, gaussian_matrix(X[order], X[order], 1 / n_features), random)


def test_products_that_take_many_launches_and_outputs(any_gpu, monkeypatch):
    monkeypatch.setattr(cuda_evaluator, "_MAX_LAUNCH_NS", 200)
    monkeypatch.setattr(cuda_evaluator, "_MIN_BAND_ROWS", 128)
    monkeypatch.setattr(cuda_evaluator, "_BLOCKS_PER_LAUNCH", 2)
    random = np.random.default_rng(1)
    X, Z = random.normal(size=(900, 2)), random.normal(size=(160, 2))
    evaluator = bind(kernels.Gaussian(gamma=0.5), X, gpu=any_gpu).against(Z)
    K = gaussian_matrix(Z, X, 0.5)
    assert_evaluates(evaluator, K, random, n_outputs=1)
    coefficients = random.normal(size=(50, 30))
    products = product(evaluator, np.arange(20), np.arange(30), coefficients, Workers())
    np.testing.assert_allclose(products, K[:20, :30] @ coefficients.T, atol=1e-13)


def test_summed_blocks(any_gpu):
    random = np.random.default_rng(2)
    X = random.normal(size=(150, 3))
    rows, factors, columns = random.integers(150, size=(3, 40)), random.normal(size=(3, 40)), np.arange(5, 140)
    expected = np.einsum("kr,krc->rc", factors, gaussian_matrix(X, X[columns], 0.3)[rows])
    for gpu in (any_gpu, None):
        sums = bind(kernels.Gaussian(gamma=0.3), X, gpu=gpu).summed_blocks(rows, factors, columns)
        np.testing.assert_allclose(sums, expected, atol=1e-13)


@pytest.mark.gpu
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("name", ON_VECTORS)
def test_every_kernel_on_vectors(real_gpu, name, container):
    kernel, formula = ON_VECTORS[name]
    X, Z = rows_for(name, 140)[0], rows_for(name, 30, seed=1)[0]
    evaluator = bind(kernel, container(X), gpu=real_gpu).against(container(Z))
    values = block(evaluator, np.arange(30), np.arange(140), Workers())
    K = matrix(formula, Z, X)
    np.testing.assert_allclose(values, K, atol=1e-12 * np.abs(K).max())
    coefficients = np.random.default_rng(0).normal(size=(2, 140))
    products = product(evaluator, np.arange(30), np.arange(140), coefficients, Workers(2))
    np.testing.assert_allclose(products, K @ coefficients.T, atol=1e-11 * np.abs(K).max())


FORMULAS = {
    "gaussian": lambda d: (kernels.Gaussian(gamma=1 / d), lambda X: gaussian_matrix(X, X, 1 / d)),
    "polynomial": lambda d: (kernels.Polynomial(3, 1 / d, 1.0), lambda X: (X @ X.T / d + 1) ** 3),
    "sigmoid": lambda d: (kernels.Sigmoid(1 / d, -0.5), lambda X: np.tanh(X @ X.T / d - 0.5)),
    "laplacian": lambda d: (kernels.Laplacian(gamma=1 / d), lambda X: np.exp(-cdist(X, X, "cityblock") / d)),
    "matern": lambda d: (kernels.Matern(nu=0.5, length_scale=d), lambda X: np.exp(-cdist(X, X) / d)),
}


@pytest.mark.gpu
@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.sampled_from(list(FORMULAS)), st.integers(1, 700), st.integers(1, 300), st.integers(1, 60), st.booleans())
def test_any_shape(real_gpu, name, n_points, n_features, n_outputs, is_sparse):
    random = np.random.default_rng(n_points)
    X = random.normal(size=(n_points, n_features)) * (random.random((n_points, n_features)) < 0.5)
    kernel, matrix_of = FORMULAS[name](n_features)
    evaluator = bind(kernel, sparse.csr_array(X) if is_sparse else X, gpu=real_gpu)
    assert_evaluates(evaluator, matrix_of(X), random, n_outputs)


@pytest.mark.gpu
@pytest.mark.parametrize("n_features", [2, 20, 128, 1000])
@pytest.mark.parametrize("name", ["gaussian", "polynomial", "laplacian", "matern"])
def test_float32_errors_stay_well_within_their_bound(real_gpu, name, n_features):
    """Rows differ in length, as their errors do, and the coefficients have one sign in each half of the space."""
    random = np.random.default_rng(3)
    X = random.normal(size=(4000, n_features)) * np.exp(random.normal(size=(4000, 1)) / 2)
    gram = Gram(bind(FORMULAS[name](n_features)[0], X, gpu=real_gpu), np.arange(len(X)), Workers())
    coefficients = np.sign(X[:, 0] + random.normal(size=len(X))) * random.random(len(X))
    errors = np.abs(gram.estimated_scores(coefficients) - gram.scores(coefficients))
    bounds = gram.evaluator.float32_error_bound(gram.points) * np.sqrt(gram.diagonal @ coefficients**2)
    assert (errors <= bounds / 2).all()
