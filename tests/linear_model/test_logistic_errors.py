"""The standard errors of a logistic regression, against closed forms and a numerical Hessian."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from reference import blobs
from scipy import sparse
from scipy.special import log_softmax

import riskmin as rm


def test_a_two_by_two_table_has_woolfs_errors():
    counts = np.array([12.0, 5, 7, 30])
    errors = rm.LogisticRegression(C=np.inf).fit([[0], [0], [1], [1]], [0, 1, 0, 1], counts).standard_errors()
    assert_allclose(errors.coef, [[np.sqrt(np.sum(1 / counts))]])
    assert_allclose(errors.intercept, [np.sqrt(np.sum(1 / counts[:2]))])


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("C", [np.inf, 0.1])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_they_come_from_the_hessian_of_the_objective(n_classes, C, fit_intercept):
    X, y = blobs(90, n_classes, 2, spread=3)
    weights = np.arange(90) % 4
    model = rm.LogisticRegression(C=C, fit_intercept=fit_intercept, class_weight={0: 2}).fit(X, y, weights)
    design = np.column_stack([X, np.full(90, fit_intercept)])
    optimum = np.column_stack([model.coef_, model.intercept_])

    def objective(step):
        coef = optimum + step.reshape(optimum.shape)
        scores = design @ coef.T if n_classes > 2 else design @ coef.T * [0, 1]
        losses = -log_softmax(scores, axis=1)[np.arange(90), y]
        return (weights * np.where(y == 0, 2, 1)) @ losses + np.square(coef[:, :-1]).sum() / (2 * C)

    steps = 1e-3 * np.eye(optimum.size)
    differences = [
        [objective(a + b) - objective(a - b) - objective(b - a) + objective(-a - b) for a in steps] for b in steps
    ]
    centring = np.kron(np.eye(len(optimum)) - (1 / 3 if n_classes > 2 else 0), np.eye(3))
    covariance = centring @ np.linalg.pinv(np.array(differences) / 4e-6, rtol=1e-5) @ centring
    found = model.standard_errors(sparse.csr_array(X), y, weights)
    assert_allclose(np.column_stack(found), np.sqrt(covariance.diagonal().clip(0)).reshape(optimum.shape), 1e-4, 1e-7)


def test_units_and_dependent_columns():
    X, y = blobs(90, 2, 2, spread=3)
    model = rm.LogisticRegression(C=np.inf)
    plain = model.fit(X, y).standard_errors().coef[0]
    assert_allclose(model.fit(X * [1e-6, 1] + [0, 1.7e9], y).standard_errors().coef[0], plain * [1e6, 1], 1e-5)
    errors = model.fit(np.column_stack([X, 3 * X[:, 1], np.ones(90)]), y).standard_errors()
    assert_allclose(errors.coef[0], [plain[0], np.nan, np.nan, np.nan])


def test_they_are_saved_and_not_left_over_from_an_earlier_fit(tmp_path):
    X, y = blobs(60, 2, 2, spread=3)
    model = rm.LogisticRegression(C=np.inf).fit(X, y)
    rm.save(model, tmp_path / "model")
    assert_allclose(rm.load(tmp_path / "model").standard_errors().coef, model.standard_errors().coef)
    with pytest.raises(ValueError, match=r"give the training rows: standard_errors\(X, y\)"):
        model.set_params(C=1).fit(X, y).standard_errors()
    with pytest.raises(ValueError, match="L1 penalty chooses the features"):
        model.set_params(l1_ratio=1).fit(X, y).standard_errors(X, y)
