"""Kernel machines that give up, or run out of time."""

import itertools
import time
from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from reference import blobs, column, wave
from sklearn.exceptions import ConvergenceWarning

import riskmin as rm
from riskmin import distributed
from riskmin._fit.local.exact import ExactSpace
from riskmin._runtime import monitor
from riskmin._solvers.kernel import decomposition
from riskmin._spaces.gram import Gram
from riskmin._spaces.gram.cholesky import PivotedCholesky

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def tube_loss(y, predictions, epsilon=0.1):
    return np.maximum(np.abs(y - predictions) - epsilon, 0).sum()


def best_constant_loss(y, epsilon=0.1):
    return min(tube_loss(y, constant, epsilon) for constant in np.concatenate([y - epsilon, y + epsilon]))


@pytest.mark.parametrize("degree", [10, 16, 24])
@pytest.mark.parametrize(
    ("model", "epsilon"), [(rm.SVR(), 0.1), (rm.NuSVR(nu=1), 0), (rm.ERMRegressor("absolute", C=1), 0)], ids=repr
)
def test_a_fit_that_rounding_defeats_is_no_worse_than_a_constant(model, epsilon, degree):
    X = column(1, 2, 3, 4, 5, 6)
    y = np.array([1, 3, 2, 5, 4, 9.0])
    with pytest.warns(ConvergenceWarning, match="rounding"):
        model.set_params(kernel="poly", degree=degree, gamma=1).fit(X, y)
    assert tube_loss(y, model.predict(X), epsilon) <= best_constant_loss(y, epsilon) + 1e-9
    assert model.certificate_.objective <= best_constant_loss(y, epsilon) + 1e-9


@settings(max_examples=15)
@given(st.sampled_from([30, 400]), st.sampled_from([1, 1e4]), st.integers(0, 300), st.integers(0, 2**32 - 1))
def test_a_fit_that_is_cut_short_is_no_worse_than_a_constant(n_rows, C, max_iter, seed):
    X, y = wave(n_rows, seed=seed)
    regressor = rm.SVR(C=C, max_iter=max_iter).fit(X, y)
    objective = C * tube_loss(y, regressor.predict(X)) + 2 / regressor.margin_[0] ** 2
    assert regressor.certificate_.objective == pytest.approx(objective)
    assert objective <= C * best_constant_loss(y) * (1 + 1e-9)
    labels = y > 0.3
    rarer = min(labels.sum(), n_rows - labels.sum())
    assert rm.SVC(C=C, max_iter=max_iter).fit(X, labels).certificate_.objective <= 2 * C * rarer * (1 + 1e-9)
    assert rm.OneClassSVM(kernel="linear", max_iter=max_iter).fit(X + 0.5).certificate_.objective <= 1e-6


@pytest.mark.parametrize("max_iter", [0, 30])
def test_a_distributed_fit_that_is_cut_short_is_no_worse_than_a_constant(max_iter):
    X, y = blobs(2000, spread=6)
    y[:900] = 0
    model = distributed.fit(rm.SVC(C=1e3, gamma=3, max_iter=max_iter), X, y)
    losses = np.maximum(0, 1 - (2 * y - 1) * model.decision_function(X)).sum()
    assert model.certificate_.objective == pytest.approx(1e3 * losses + 2 / model.margin_[0] ** 2)
    assert losses <= 2 * y.sum() * (1 + 1e-9)


@pytest.mark.parametrize(("n_rows", "nu", "probability"), [(240, 0.15, False), (240, 0.5, True), (600, 0.15, False)])
def test_no_margin_is_found_in_few_steps(n_rows, nu, probability):
    X = np.random.default_rng(0).uniform(size=(n_rows, 2))
    with pytest.warns(ConvergenceWarning, match="no margin exists"):
        model = rm.NuSVC(nu=nu, gamma=1, probability=probability).fit(X, np.arange(n_rows) % 2)
    assert model.n_iter_ < 1000 * n_rows


def test_compiling_does_not_use_up_a_time_limit(monkeypatch):
    clocks = {"wall": 100.0, "compiler": 0.0}
    monkeypatch.setattr(time, "monotonic", lambda: clocks["wall"])
    monkeypatch.setattr(monitor.compiling, "seconds", lambda: clocks["compiler"])
    limit = monitor.Monitor(monitor.deadline_after(2))
    clocks.update(wall=110.0, compiler=9.0)
    assert limit.seconds_left == 1
    assert not limit.expired


@pytest.mark.parametrize("probability", [False, True])
def test_late_pairs_stay_in_their_batches(probability):
    X, y = blobs(1500, classes=6, spread=2)
    with mock.patch.object(ExactSpace, "_solve_one", side_effect=AssertionError("a pair got a solver of its own")):
        model = rm.SVC(C=100, time_limit=0, probability=probability, decision_function_shape="ovo").fit(X, y)
    assert model.n_iter_.max() == decomposition.LATE_MAX_ITER
    scores = model.decision_function(X).T
    for k, (first, second) in enumerate(itertools.combinations(range(6), 2)):
        losses = np.maximum(0, 1 - scores[k, y == first]).sum() + np.maximum(0, 1 + scores[k, y == second]).sum()
        assert model.certificate_.parts[k].objective == pytest.approx(100 * losses + 2 / model.margin_[k] ** 2)
        assert losses <= 2 * 250 * (1 + 1e-9)


def test_a_late_start_is_scored_only_for_the_certificate(monkeypatch):
    def counted(gram, rows, columns, coefficients, dtype):
        values[dtype] += len(rows) * len(columns)
        return product(gram, rows, columns, coefficients, dtype)

    product = Gram.product
    values = {np.float32: 0, np.float64: 0}
    monkeypatch.setattr(Gram, "product", counted)
    monkeypatch.setattr(decomposition, "_CLOCK_INTERVAL_NS", 1e5)
    X = wave(4000)[0]
    model = rm.OneClassSVM(time_limit=0).fit(X)
    assert values[np.float32] <= 2100 * 2000  # the rows that are no support vectors, once
    assert np.mean(model.predict(X) < 0) == pytest.approx(0.5, abs=0.01)
    assert (rm.OneClassSVM(time_limit=1e6).fit(X).dual_coef_ == rm.OneClassSVM().fit(X).dual_coef_).all()


@pytest.mark.parametrize("loss", ["squared", "huber"])
def test_a_late_smooth_fit_does_not_build_its_whole_preconditioner(loss):
    X = np.random.default_rng(0).normal(size=(4000, 10))
    with mock.patch.object(PivotedCholesky, "_extend", autospec=True, side_effect=PivotedCholesky._extend) as extend:
        model = rm.ERMRegressor(loss, time_limit=0).fit(X, X[:, 0])
    assert extend.call_count == 1
    assert model.score(X, X[:, 0]) > 0  # it beats the constant
