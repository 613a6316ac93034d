"""Nested pools, made small, against scikit-learn's solutions."""

from unittest import mock

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import svm as sklearn_svm

from riskmin import svm
from riskmin._solvers.kernel import pools, rounds


@pytest.fixture
def inner_pools(monkeypatch):
    """A spy on the pools inside others, which a few thousand rows now have."""
    monkeypatch.setattr(rounds, "_MAX_USUAL_SIZE", 64)
    monkeypatch.setattr(pools, "_GROWTH", 3)
    solve = pools.Pools._solve_inner_pool
    with mock.patch.object(pools.Pools, "_solve_inner_pool", autospec=True, side_effect=solve) as spy:
        yield spy


def problem(name):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 3))
    y = np.sin(2 * X[:, 0]) + X[:, 1] + rng.normal(size=len(X)) / 2
    return X, y > 0 if name.endswith("SVC") else y, rng.uniform(0.5, 2, len(X))


@pytest.mark.parametrize("name", ["SVC", "NuSVC", "SVR", "NuSVR", "OneClassSVM"])
def test_nested_pools_reach_the_optimum(name, inner_pools):
    X, y, weights = problem(name)
    weights = weights if name in ("SVC", "SVR") else None
    ours, theirs = (getattr(module, name)(gamma=0.5, tol=1e-6).fit(X, y, weights) for module in (svm, sklearn_svm))
    assert inner_pools.called
    assert ours.certificate_.converged
    method = "predict" if name.endswith("SVR") else "decision_function"
    assert_allclose(getattr(ours, method)(X), getattr(theirs, method)(X), atol=1e-3)


def test_threads_do_not_change_a_bit(inner_pools):
    X, y, _ = problem("SVR")
    assert_array_equal(*(svm.SVR(n_jobs=n_jobs).fit(X, y).dual_coef_ for n_jobs in (1, 5)))
    assert inner_pools.called


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_a_limit_on_the_steps_holds_inside_a_pool(inner_pools):
    X, y, _ = problem("SVC")
    model = svm.SVC(max_iter=300).fit(X, y)
    assert inner_pools.called
    assert model.n_iter_ == [300]
    assert model.certificate_.lower_bound <= svm.SVC().fit(X, y).certificate_.objective
