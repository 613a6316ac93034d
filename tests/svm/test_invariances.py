"""A weight is a repetition; units, storage, order and threads do not matter; inputs are not modified."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from paths import kept_sparse
from reference import MACHINES, blobs, coefficients, data_for, kernel_matrix, kernel_of, scores, wave, wide_indices
from scipy import sparse

from riskmin import svm


@pytest.mark.slow
@pytest.mark.parametrize("n_rows", [40, 1200])
@pytest.mark.parametrize("kernel", ["rbf", "poly"])
@pytest.mark.parametrize("name", MACHINES)
def test_weights_are_repetitions(name, kernel, n_rows):
    X, y = data_for(name, n_rows, classes=3)
    rng = np.random.default_rng(0)
    weights = rng.integers(0, 4, n_rows)
    rows = rng.permutation(np.repeat(np.arange(n_rows), weights))
    settings = {"class_weight": "balanced", "probability": True} if name.endswith("SVC") else {}
    settings |= {"nu": 0.8} if name == "NuSVC" else {}
    weighted = getattr(svm, name)(kernel=kernel, coef0=1, **settings).fit(X, y, weights)
    repeated = getattr(svm, name)(kernel=kernel, coef0=1, **settings).fit(X[rows], y[rows])
    assert weighted.certificate_ == repeated.certificate_
    assert set(weighted.support_) == set(rows[repeated.support_])
    assert_allclose(scores(weighted, X), scores(repeated, X), rtol=1e-10, atol=1e-10)
    if name.endswith("SVC"):
        assert_allclose(weighted.predict_proba(X), repeated.predict_proba(X), atol=1e-10)


@pytest.mark.slow
@given(st.integers(0, 2**32 - 1), st.sampled_from([0.1, 1.0, 30.0]))
def test_duplicates_share_a_coefficient_within_their_own_bounds(seed, C):
    rng = np.random.default_rng(seed)
    X = rng.integers(0, 3, (60, 2))
    y = np.arange(60) % 2
    weights = rng.choice([0, 1e-6, 0.3, 1, 7], 60) + (np.arange(60) < 2)
    model = svm.SVC(C=C).fit(X, y, weights)
    alpha = coefficients(model, 60) * (2 * y - 1)
    margins = model.decision_function(X) * (2 * y - 1)
    assert ((alpha >= 0) & (alpha <= C * weights)).all()
    assert_array_equal(alpha[margins < 1 - 1e-8], C * weights[margins < 1 - 1e-8])
    assert_array_equal(alpha[margins > 1 + 1e-8], 0)


@pytest.mark.slow
@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("kernel", ["rbf", "linear", "sigmoid"])
def test_threads_do_not_change_a_bit(kernel, n_classes):
    X, y = blobs(4000, n_classes, features=8, spread=1.5)
    one, *others = (svm.SVC(kernel=kernel, gamma=0.02, n_jobs=n).fit(X, y) for n in (1, 2, 5))
    for other in others:
        assert_array_equal(other.dual_coef_, one.dual_coef_)
        assert_array_equal(other.decision_function(X), one.decision_function(X))


def read_only(X):
    X = X.copy()
    X.flags.writeable = False
    return X


def untidy(X):
    """Unsorted indices, each entry split in two, and explicit zeros."""
    n_rows, n_features = X.shape
    values = np.hstack([X[:, ::-1] / 2] * 2).ravel()
    return sparse.csr_matrix(
        (values, np.tile(np.arange(n_features)[::-1], 2 * n_rows), np.arange(n_rows + 1) * 2 * n_features)
    )


def very_wide(X):
    X = sparse.csr_array(X)
    return sparse.csr_array((X.data, X.indices.astype(np.int64) * 2**22, X.indptr), shape=(X.shape[0], 2**25))


def contents(X):
    arrays = [getattr(X, name, ()) for name in ("data", "indices", "indptr")] if sparse.issparse(X) else [X]
    return [np.asarray(array).tolist() for array in arrays]


STORAGE = {
    "int8": lambda X: X.astype(np.int8),
    "float32": lambda X: X.astype(np.float32),
    "big-endian": lambda X: X.astype(">f8"),
    "fortran": np.asfortranarray,
    "strided": lambda X: np.repeat(X, 2, axis=1)[:, ::2],
    "read-only": read_only,
    "list": np.ndarray.tolist,
    "pandas": pd.DataFrame,
    "polars": lambda X: pl.DataFrame(X, orient="row"),
    "csc": sparse.csc_matrix,
    "coo": sparse.coo_array,
    "wide-indices": wide_indices,
    "untidy": untidy,
    "very-wide": very_wide,
}


@pytest.mark.slow
@pytest.mark.parametrize("kernel", ["rbf", "linear", "poly", "sigmoid"])
@pytest.mark.parametrize("storage", STORAGE)
def test_storage_does_not_matter_and_is_not_modified(storage, kernel):
    X, y = blobs(120, classes=3)
    X = np.round(2 * X)
    settings = {"kernel": kernel, "gamma": 0.002, "coef0": 0.1, "tol": 1e-10}
    stored = STORAGE[storage](X)
    before = contents(stored)
    found = svm.SVC(**settings).fit(stored, y).decision_function(stored)
    assert_allclose(found, svm.SVC(**settings).fit(X, y).decision_function(X), atol=1e-7)
    assert contents(stored) == before


def half_empty(X):
    return sparse.csr_array(np.hstack([X, 0 * X]))


@pytest.mark.slow
@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array, half_empty])
@pytest.mark.parametrize("kernel", ["rbf", "linear"])
@pytest.mark.parametrize("name", ["SVC", "NuSVC", "SVR", "NuSVR"])
def test_offsets_and_constant_columns_do_not_matter(name, kernel, storage):
    X, y = data_for(name, 500)
    X = np.round(X * 1024) / 1024
    moved = storage(np.column_stack([X + np.array([1.7e9, -1e6, 0, 0]), np.full(500, 3e12)]))
    model = getattr(svm, name)(kernel=kernel, gamma=0.3, tol=1e-8, **({"nu": 0.7} if "Nu" in name else {}))
    assert_allclose(scores(model.fit(moved, y), moved), scores(model.fit(X, y), X), atol=1e-5)


@pytest.mark.parametrize("unit", [1e-100, 1e100])
@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
@kept_sparse
def test_the_unit_of_all_features_does_not_matter(unit, storage):
    X, y = blobs(500)
    scaled = storage(X * unit)
    model = svm.SVC(tol=1e-8)
    assert_allclose(model.fit(scaled, y).decision_function(scaled), model.fit(X, y).decision_function(X), atol=1e-6)


@pytest.mark.parametrize("name", ["SVR", "NuSVR"])
def test_an_offset_in_the_target_does_not_matter(name):
    X, y = wave(500)
    model = getattr(svm, name)(tol=1e-6)
    assert_allclose(model.fit(X, y + 1.7e9).predict(X) - 1.7e9, model.fit(X, y).predict(X), atol=1e-4)


@pytest.mark.parametrize("value", [0.0, 1e-20, 5e8])
@pytest.mark.parametrize("name", ["SVR", "NuSVR"])
def test_a_constant_target(name, value):
    X, _ = wave(30)
    assert_allclose(getattr(svm, name)().fit(X, np.full(30, value)).predict(X), value, rtol=1e-12)


@pytest.mark.parametrize("kernel", ["rbf", "linear", "poly"])
def test_constant_features_predict_the_heavier_class(kernel):
    model = svm.SVC(kernel=kernel).fit(np.full((5, 3), 0.1), [0, 0, 0, 1, 1], sample_weight=[1, 1, 1, 2, 2])
    assert model.predict([[0.1, 0.1, 0.1]]) == 1


@pytest.mark.filterwarnings("ignore:The features' scales")
@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("gap", [0, 30, 1e7])
@kept_sparse
def test_scores_are_right_to_rounding_in_any_batch(gap, storage):
    """Two clusters far apart, so that no centre is near every row."""
    X, y = blobs(600)
    X[::2, 0] += gap
    model = svm.SVC(gamma=0.5).fit(storage(X), y)
    beta = coefficients(model, 600)[model.support_]
    exact = kernel_of(model, X, model.support_vectors_, np.longdouble) @ beta + model.intercept_
    found = model.decision_function(storage(X))
    assert_allclose(found, exact, rtol=0, atol=1e-13)
    assert_array_equal([model.decision_function(storage(X[i : i + 1]))[0] for i in range(20)], found[:20])
    assert_array_equal(model.decision_function(storage(np.vstack([X[:5], np.full((1, 4), 1e200)])))[:5], found[:5])


@pytest.mark.parametrize("kernel", ["rbf", "linear", "sigmoid"])
def test_pickles_predict_the_same(kernel):
    X, y = blobs(300, classes=3)
    model = svm.SVC(kernel=kernel, probability=True).fit(sparse.csr_array(X), y)
    expected = model.predict_proba(X)
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict_proba(X), expected)


def test_threads_do_not_change_a_bit_with_a_precomputed_kernel():
    X, y = wave(2000)
    K = kernel_matrix(X, X, gamma=0.3)
    one, other = (svm.SVR(kernel="precomputed", epsilon=0.01, n_jobs=n).fit(K, y).predict(K) for n in (1, 3))
    assert_array_equal(one, other)


@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("kernel", ["rbf", "poly", "sigmoid"])
@pytest.mark.parametrize("n_classes", [2, 3, 11])
def test_one_row_scores_as_it_does_among_many(n_classes, kernel, storage):
    X, y = blobs(1500, n_classes, features=20, spread=4)
    X = storage(np.where(np.abs(X) > 3, X, 0))
    model = svm.SVC(kernel=kernel, decision_function_shape="ovo").fit(X, y)
    for method in (model.decision_function, model.predict):
        assert_array_equal(np.concatenate([method(X[i : i + 1]) for i in range(20)]), method(X)[:20])
