"""The ways in which the solver picks its working sets, each against a plainly computed optimum."""

from unittest import mock

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from paths import kept_sparse
from reference import blobs, coefficients, kernel_matrix, violation
from scipy import sparse
from sklearn.base import clone

from riskmin._fit.local.batches import BatchSolver
from riskmin._runtime.simd import aligned
from riskmin._solvers.kernel import decomposition, smo
from riskmin._solvers.kernel.rounds import Rounds
from riskmin._spaces.gram import column_cache, dense, row_cache, tiling
from riskmin._spaces.gram import sparse as sparse_evaluator
from riskmin.svm import SVC, SVR


@pytest.fixture(autouse=True)
def _no_batches(monkeypatch):
    """A batch would take the small pairs away from the solver that is tested here."""
    monkeypatch.setattr(BatchSolver, "solve", lambda *_: None)


def problem(opening):
    """Rows on which the solver opens in that way."""
    n_rows, n_features = {"full-smo": (1500, 4), "growth": (1500, 120), "rounds": (9000, 4)}[opening]
    X = np.random.default_rng(0).normal(size=(n_rows, n_features)) / np.arange(1, n_features + 1)
    return X, X[:, 0] + X[:, 1] ** 2 + X[:, 3]


@pytest.mark.slow
@pytest.mark.parametrize("kind", [SVC, SVR])
@pytest.mark.parametrize(
    ("opening", "cache_size"), [("full-smo", 200), ("growth", 200), ("growth", 1.5), ("rounds", 200)]
)
def test_each_opening_reaches_the_optimum_that_it_certifies(opening, cache_size, kind, monkeypatch):
    """The smaller cache is outgrown."""
    full_smo = mock.Mock(wraps=decomposition.smo)
    growth_rounds = mock.Mock(wraps=decomposition.grow_working_set)
    monkeypatch.setattr(decomposition, "smo", full_smo)
    monkeypatch.setattr(decomposition, "grow_working_set", growth_rounds)
    X, y = problem(opening)
    y = np.where(y > 0.3, 1.0, -1.0) if kind is SVC else y
    model = kind(gamma=0.5, cache_size=cache_size).fit(X, y)
    assert full_smo.called == (opening == "full-smo")
    assert growth_rounds.called == (opening == "growth")

    beta = model.dual_coef_[0]
    columns = kernel_matrix(X, model.support_vectors_, gamma=0.5)
    scores = columns @ beta + model.intercept_
    penalty = beta @ columns[model.support_] @ beta / 2
    losses = np.maximum(0, 1 - y * scores if kind is SVC else np.abs(y - scores) - 0.1)
    epsilon = 0.1 if kind is SVR else 0.0
    dual = y[model.support_] @ beta - penalty - epsilon * np.abs(beta).sum()
    assert model.certificate_.objective == pytest.approx(penalty + losses.sum(), rel=1e-10)
    assert model.certificate_.lower_bound == pytest.approx(dual, rel=1e-10)
    assert model.certificate_.converged
    assert model.certificate_.gap < 1e-3


@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("opening", ["full-smo", "growth", "rounds"])
@kept_sparse
def test_no_fit_reads_memory_that_it_has_not_written(opening, storage, monkeypatch):
    X, y = problem(opening)
    found = []
    for garbage in (0.0, np.nan):

        def dirty(shape, dtype, garbage=garbage):
            out = aligned(shape, dtype)
            out.fill(garbage)
            return out

        for module in (dense, sparse_evaluator, column_cache, row_cache, tiling, smo):
            monkeypatch.setattr(module, "aligned", dirty)
        found.append(SVC().fit(storage(X), y > 0.3).decision_function(storage(X[:50])))
    assert_array_equal(*found)


def test_pairs_that_wait_for_memory_give_the_same_model():
    X, y = blobs(2400, classes=4)
    X = X @ np.random.default_rng(0).normal(size=(X.shape[1], 120))
    assert_array_equal(*(SVC(cache_size=1, n_jobs=n_jobs).fit(X, y).dual_coef_ for n_jobs in (1, 3)))


@pytest.mark.parametrize("seed", range(4))
def test_a_warm_start_across_new_outliers_is_right(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(1500, 10))
    y = X[:, 0] + rng.normal(size=1500) / 2 > 0
    moved = X * np.where(np.arange(1500) < 3, 1000, 1)[:, None]
    model = SVC(kernel="poly", gamma=0.1, coef0=1, warm_start=True)
    warm = model.fit(X, y).fit(moved, y)
    losses = np.maximum(0, 1 - np.where(y, 1, -1) * warm.decision_function(moved))
    assert warm.certificate_.objective == pytest.approx(losses.sum() + 2 / warm.margin_[0] ** 2, rel=1e-6)
    assert warm.certificate_.objective == pytest.approx(clone(model).fit(moved, y).certificate_.objective, rel=1e-3)


@pytest.mark.slow
def test_many_free_variables_are_solved_together(monkeypatch):
    sizes = []
    solve = Rounds.solve

    def recording(*arguments):
        result = solve(*arguments)
        sizes.append(len(result.working_set))
        return result

    monkeypatch.setattr(Rounds, "solve", recording)
    X, y = blobs(4000, features=6, spread=3)
    model = SVC(C=100, gamma=0.15).fit(X, y)
    beta = coefficients(model, 4000)
    signs = 2.0 * y - 1
    scores = kernel_matrix(X, model.support_vectors_, gamma=0.15) @ model.dual_coef_[0]
    assert max(sizes) > 2000
    assert violation(scores, beta, signs, np.minimum(0, 100 * signs), np.maximum(0, 100 * signs)) <= 1e-3
