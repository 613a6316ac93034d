"""Every kind of kernel against its formula, both called and bound to data, and the algebra that composes them."""

import threading
import time

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from kernel_reference import KERNELS, ON_VECTORS, G, L, laplacian, matern, matrix, rows_for
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.gaussian_process import kernels as peer
from sklearn.metrics.pairwise import laplacian_kernel

import riskmin as rm
from riskmin import kernels as k
from riskmin._runtime.jit import jit
from riskmin._runtime.types import Matrix, Vector
from riskmin._runtime.workers import Workers
from riskmin._spaces.gram import Gram, bind, product
from riskmin._spaces.gram.profile import Profile
from riskmin._spaces.gram.row_cache import compute_row


@jit
def compiled_row(profile: Profile, points: Matrix, size: int, i: int, out: Vector) -> None:
    compute_row(profile, points, size, i, out, 0)


STORED = [(name, lambda X: X) for name in KERNELS] + [(name, sparse.csr_array) for name in ON_VECTORS]


@pytest.mark.slow
@pytest.mark.parametrize(("name", "storage"), STORED)
def test_values_called_and_bound_to_rows(name, storage):
    kernel, formula = KERNELS[name]
    X, _ = rows_for(name, 37)
    Z, _ = rows_for(name, 5, seed=1)
    K = matrix(formula, X, X)
    K_queries = matrix(formula, Z, X)
    assert_allclose(kernel(storage(X)), K, atol=1e-12)
    assert_allclose(kernel(Z, storage(X)), K_queries, atol=1e-12)
    assert_allclose(kernel.diag(storage(X)), np.diag(K), atol=1e-12)
    assert kernel.positive_definite
    assert k.check_positive_definite(kernel, storage(X))

    order = np.random.default_rng(0).permutation(37)[:33]
    coef = np.random.default_rng(0).normal(size=(2, 33))
    evaluator = bind(kernel, storage(X), order)
    points = np.arange(33)
    K = K[np.ix_(order, order)]
    gram = Gram(evaluator, points, Workers())
    assert_allclose(gram.diagonal, np.diag(K), atol=1e-12)
    errors = {np.float64: 1e-13, np.float32: 1e-5} if evaluator.has_float32 else {np.float64: 1e-13}
    for dtype, error in errors.items():
        assert_allclose(gram.block(points, dtype)[:, :33], K, atol=error * K.max())
        assert_allclose(gram.product(points, points, coef[0], dtype), K @ coef[0], atol=30 * error * K.max())
    if evaluator.row_cache_limit():
        found = np.empty(32)
        compiled_row(*evaluator.point_set(points[:32], np.float64), 32, 7, found)
        assert_allclose(found, K[7, :32], atol=1e-12 * K.max())
    both = evaluator.multiply_both_ways(points[:9], points, coef[0, :9], coef[1])
    assert_allclose(np.concatenate(both), np.append(K[:9] @ coef[1], coef[0, :9] @ K[:9]), atol=1e-11 * K.max())
    for queries in (Z, storage(Z)):
        found = product(evaluator.against(queries), np.arange(5), points, coef, Workers())
        assert_allclose(found, K_queries[:, order] @ coef.T, atol=1e-12 * K.max())


@given(
    st.sampled_from([None, 0.5, 1.5, 2.5]),
    st.sampled_from([1, 4, 67, 1100]),
    st.sampled_from([1, 3, 70]),
    st.sampled_from([0, 1.7e9]),
    st.integers(0, 2**32 - 1),
)
def test_the_distance_sweep_at_any_size_and_offset(nu, n_rows, n_features, offset, seed):
    rng = np.random.default_rng(seed)
    X = rng.integers(-99, 99, (n_rows, n_features)) / 64
    X[n_rows // 2 :] += offset / 2  # two clusters, which no one centre suits
    kernel = k.Matern(nu=nu, length_scale=2) if nu else L
    evaluator = bind(kernel, X + offset)
    points = np.arange(n_rows)
    beta = rng.normal(size=n_rows)
    some = np.arange(0, n_rows, n_rows // 3 + 1)
    K = matrix((lambda a, b: matern(a, b, nu)) if nu else laplacian, X[some], X)
    assert_allclose(evaluator.block(some, points), K, atol=1e-13)
    with Workers(2) as workers:
        assert_allclose(Gram(evaluator, points, workers).scores(beta)[some], K @ beta, atol=1e-13 * n_rows)


def test_against_scikit_learn():
    X, _ = rows_for("", 20)
    assert_allclose(L(X), laplacian_kernel(X, gamma=0.2))
    assert_allclose(k.Gaussian(sigma=[1, 2, 3, 4])(X), peer.RBF([1, 2, 3, 4])(X))
    for nu in (0.5, 1.5, 2.5, 4.0):
        assert_allclose(k.Matern(nu=nu, length_scale=[1, 2, 3, 4])(X), peer.Matern([1, 2, 3, 4], nu=nu)(X))
    assert_allclose(k.Matern(nu=50)([[0]], [[0], [1e-9], [1], [1e9]]), [[1, 1, np.exp(-0.5), 0]], atol=0.01)


@pytest.mark.parametrize("kernel", [L, k.Matern(), k.Gaussian(gamma=np.linspace(0, 1, 300))])
def test_very_sparse_rows_with_an_offset(kernel):
    X = sparse.random_array((40, 300), density=0.02, rng=0).toarray()
    X[:, -1] = np.arange(40) / 8
    expected = kernel(X)
    far = sparse.csr_array(X + 1.7e9 * (np.arange(300) == 299))
    assert_allclose(kernel(far), expected, atol=1e-14)
    assert_allclose(bind(kernel, far).against(far).block(np.arange(40), np.arange(40)), expected, atol=1e-13)


def test_the_cubic_features_are_not_the_cubic_kernel():
    assert (k.Monomials(3)([[2]], [[1]]), k.Polynomial(3)([[2]], [[1]])) == (15, 27)


@pytest.mark.parametrize("name", KERNELS)
def test_parameters_survive_a_round_trip(name):
    model = rm.SVC(kernel=KERNELS[name][0])
    assert clone(model).set_params(**model.get_params()).kernel == model.kernel
    assert hash(clone(model).kernel) == hash(model.kernel)


def test_a_repr_is_the_expression():
    kernel = (2 * (G + L) * (k.Linear() + 1) ** 2).normalized().on([0, 1]) + (G + np.float64(3) * L)
    assert eval(repr(kernel), vars(k).copy()) == kernel
    assert sum([G, L]) == G + L


def test_a_map_sees_a_row_alike_in_any_company_and_storage():
    padded = k.FeatureMap(lambda row: ([*row, 0, 0])[:3], vectorized=False)
    assert_array_equal(padded.features([[2]]), padded.features([[2], [1, 5]])[:1])
    kinds = k.FeatureMap(lambda rows: [[isinstance(row, np.ndarray)] for row in rows])
    assert kinds.features([[2]]).all()
    assert kinds.features([[2], [1, 5]]).all()
    for squares in (k.FeatureMap(np.square), k.FeatureMap(np.square, vectorized=False)):
        assert squares.features(np.array([[200]], np.uint8)) == 40_000


def test_a_subclass_with_another_formula():
    class Near(k.Gaussian):
        def __call__(self, X, Y=None):
            return sparse.csr_array(5 * (super().__call__(X, Y) > 0.5))

    X, _ = rows_for("", 9)
    assert_array_equal(Near().diag(X), 5)
    assert_allclose((Near().normalized() + Near())(X), 6 * (k.Gaussian()(X) > 0.5))


def test_a_slow_kernel_stops_within_a_row_when_cancelled():
    calls = []
    started = threading.Event()

    def function(a, b):
        calls.append(started.set())
        time.sleep(1e-3)
        return 0

    def task(item):
        if item:
            return k.Pairwise(function)(range(10_000), range(5))
        started.wait()
        raise ZeroDivisionError

    with pytest.raises(ZeroDivisionError), Workers(2) as workers:
        workers.map(task, [0, 1])
    assert len(calls) < 50_000
