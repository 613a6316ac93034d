"""Many classes on dense features, solved together, against scikit-learn and against solving each class alone."""

from unittest import mock

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import linear_model
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import log_loss

from riskmin import LinearSVC, LogisticRegression
from riskmin._solvers.linear.joint_hessian import JointHessian

pytestmark = pytest.mark.slow


def embeddings(n_rows=1200, n_features=120, n_classes=15):
    rng = np.random.default_rng(0)
    y = rng.integers(n_classes, size=n_rows)
    X = 0.4 * rng.normal(size=(n_classes, n_features))[y] + rng.normal(size=(n_rows, n_features))
    return X / np.sqrt(np.arange(4, n_features + 4)), y, rng.choice([0.5, 1, 3], n_rows)


def jointly(model, *data):
    with mock.patch.object(JointHessian, "product", autospec=True, side_effect=JointHessian.product) as product:
        model = clone(model).fit(*data)
    assert product.called
    return model


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("C", [0.1, 100.0])
def test_softmax_brackets_scikit_learns_optimum(C, fit_intercept):
    def objective(model):
        loss = log_loss(y, model.predict_proba(X), normalize=False, sample_weight=weights)
        return C * loss + np.square(model.coef_).sum() / 2

    X, y, weights = embeddings()
    found = jointly(LogisticRegression(C=C, fit_intercept=fit_intercept), X, y, weights)
    peer = linear_model.LogisticRegression(C=C, fit_intercept=fit_intercept, solver="newton-cg", tol=1e-10)
    best = objective(peer.fit(X, y, weights))
    assert found.certificate_.converged
    assert found.certificate_.objective == pytest.approx(objective(found), rel=1e-10)
    assert found.certificate_.lower_bound <= best <= objective(found) <= best * (1 + found.tol)


@pytest.mark.parametrize("kind", [LogisticRegression, LinearSVC])
@pytest.mark.parametrize("C", [1.0, 1e3])
def test_a_small_tol_gives_the_model_of_separate_factorisations(kind, C):
    X, y, weights = embeddings()
    X[:, 0] = 5 * X[:, 0] + 1e6
    model = kind(C=C, tol=1e-12)
    found = jointly(model, X, y, weights)
    with mock.patch.object(JointHessian, "suits", return_value=False):
        expected = model.fit(X, y, weights)
    assert_allclose(found.decision_function(X), expected.decision_function(X), atol=1e-4)


def test_each_one_vs_rest_problem_has_the_objective_that_it_certifies():
    X, y, weights = embeddings()
    model = jointly(LinearSVC(), X, y, weights)
    margins = np.where(y[:, None] == model.classes_, 1, -1) * model.decision_function(X)
    objectives = weights @ np.maximum(1 - margins, 0) ** 2 + np.square(model.coef_).sum(axis=1) / 2
    assert_allclose([part.objective for part in model.certificate_.parts], objectives, rtol=1e-10)
    assert max(part.gap for part in model.certificate_.parts) <= model.tol


@pytest.mark.parametrize("kind", [LogisticRegression, LinearSVC])
def test_threads_change_nothing_and_a_limit_warns(kind):
    X, y, _ = embeddings()
    assert_array_equal(jointly(kind(n_jobs=1), X, y).coef_, jointly(kind(n_jobs=3), X, y).coef_)
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        assert np.max(jointly(kind(C=100, max_iter=1), X, y).n_iter_) == 1
