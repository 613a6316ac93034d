"""The rank, condition number, standard errors and leverages of a least-squares fit."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from reference import wave
from scipy import sparse

from riskmin import LinearRegression


def test_rank_and_condition_number():
    X, y = wave(30)
    X = np.column_stack([X * [1, 1e3, 1e-3], X[:, 0]])
    weights = np.arange(30) % 4
    rows = X.repeat(weights, axis=0)
    model = LinearRegression().fit(X, y, weights)
    values = np.linalg.svd(rows - rows.mean(axis=0), compute_uv=False)
    assert_allclose(model.singular_, values, rtol=1e-8, atol=1e-11)
    assert (model.rank_, model.condition_number_) == (3, pytest.approx(values[0] / values[2]))
    assert LinearRegression().fit(np.ones((3, 2)), [1, 2, 6]).rank_ == 0


@pytest.mark.parametrize("intercept", [True, False])
def test_standard_errors_and_leverages_are_those_of_repeated_rows(intercept):
    X, y = wave(25)
    weights = np.arange(25) % 4
    X += [0, 30, 0]
    columns = np.column_stack([X, np.ones(25)]) if intercept else X
    A = columns.repeat(weights, axis=0)
    b = y.repeat(weights)
    hat = A @ np.linalg.pinv(A)
    errors = np.sqrt(np.diag(np.linalg.inv(A.T @ A)) * np.sum((b - hat @ b) ** 2) / (len(A) - A.shape[1]))
    model = LinearRegression(fit_intercept=intercept).fit(X, y, weights)
    assert_allclose(np.append(*model.standard_errors()), errors if intercept else np.append(errors, 0))
    assert_allclose(
        model.leverages(sparse.csr_array(X), weights), np.bincount(np.arange(25).repeat(weights), np.diag(hat), 25)
    )


def test_an_undetermined_coefficient_has_no_standard_error():
    X, y = wave(30, 1)
    groups = np.eye(3)[np.arange(30) % 3]
    full, reduced = (LinearRegression().fit(np.hstack([X, part]), y) for part in (groups, groups[:, 1:]))
    assert_allclose(np.append(*full.standard_errors()), [reduced.standard_errors().coef[0], *[np.nan] * 4])
    assert_allclose(full.leverages(np.hstack([X, groups])), reduced.leverages(np.hstack([X, groups[:, 1:]])))
    with pytest.raises(ValueError, match="total weight is 1 "):
        LinearRegression().fit(X, y, np.full(30, 1 / 30)).standard_errors()
