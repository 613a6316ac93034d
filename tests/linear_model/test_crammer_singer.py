"""Crammer and Singer's multi-class SVM, against a general solver of quadratic programs and against LIBLINEAR."""

import numpy as np
import pytest
from cvxopt import matrix, solvers
from numpy.testing import assert_allclose
from reference import blobs
from sklearn import datasets, svm

from riskmin import LinearSVC
from riskmin._solvers.linear import crammer_singer


def objective(model, X, y, costs):
    scores = model.decision_function(X)
    excesses = 1 - np.eye(scores.shape[1])[y] + scores - scores[np.arange(len(y)), y, None]
    return costs @ excesses.max(axis=1) + np.square(model.coef_).sum() / 2


def least_objective(X, y, costs):
    """The variables are each class's coefficients and intercept, and then the rows' losses."""
    n_rows, n_classes = len(y), y.max() + 1
    rows = np.column_stack([X, np.ones(n_rows)])
    classes = np.eye(n_classes)
    pairs = [(i, k) for i in range(n_rows) for k in range(n_classes)]
    G = np.array([np.append(np.kron(classes[k] - classes[y[i]], rows[i]), -np.eye(n_rows)[i]) for i, k in pairs])
    h = np.array([-float(k != y[i]) for i, k in pairs])
    P = np.diag(np.append(np.tile([1.0] * X.shape[1] + [0.0], n_classes), np.zeros(n_rows)))
    P[X.shape[1], X.shape[1]] = 1.0  # The intercepts may shift together, so holding one at 0 costs nothing.
    q = np.append(np.zeros(len(P) - n_rows), costs)
    return solvers.qp(*map(matrix, (P, q, G, h)), options={"show_progress": False})["primal objective"]


@pytest.mark.parametrize("max_order", [0, 1500])
@pytest.mark.parametrize("C", [0.01, 1.0, 100.0])
def test_the_optimum_is_that_of_the_quadratic_program(C, max_order, monkeypatch):
    monkeypatch.setattr(crammer_singer, "_MAX_ORDER", max_order)
    X, y = blobs(60, 4, spread=2)
    weights = 1.0 + np.arange(60) % 3
    model = LinearSVC(multi_class="crammer_singer", C=C).fit(X + 5, y, weights)
    assert model.certificate_.objective == pytest.approx(objective(model, X + 5, y, C * weights))
    assert model.certificate_.objective == pytest.approx(least_objective(X + 5, y, C * weights), rel=1e-5)
    assert model.certificate_.gap < 1e-6


@pytest.mark.parametrize("n_classes", [2, 3])
def test_with_no_intercept_the_model_is_liblinears(n_classes):
    X, y = blobs(80, n_classes, spread=2)
    settings = {"multi_class": "crammer_singer", "fit_intercept": False, "C": 0.3, "tol": 1e-9, "max_iter": 10**6}
    ours, theirs = (kind(**settings).fit(X, y) for kind in (LinearSVC, svm.LinearSVC))
    assert_allclose(ours.coef_, theirs.coef_, atol=1e-5)


@pytest.mark.parametrize(("load", "C"), [(datasets.load_iris, 1e4), (datasets.load_wine, 1e3)])
def test_a_large_c_converges_on_unscaled_features(load, C):
    assert LinearSVC(multi_class="crammer_singer", C=C).fit(*load(return_X_y=True)).certificate_.gap < 1e-8
