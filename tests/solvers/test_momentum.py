"""SMO with momentum on a whole matrix, against plain arithmetic."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from reference import dual_objective, kernel_matrix, violation

from riskmin._solvers.kernel.program import Box, feasible_near
from riskmin._solvers.kernel.smo import smo

SIZE = 320


def program(kernel, C, epsilon, n_groups, seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(SIZE, 5))
    X[-20:] = X[:20]
    y = np.sin(X[:, 0]) + rng.normal(size=SIZE) / 2
    costs = C * rng.choice([0.5, 1, 2], SIZE)
    box = Box(-costs, costs, epsilon, SIZE // n_groups)
    start = np.concatenate([feasible_near(0 * y[group], -costs[group], costs[group], C) for group in box.groups()])
    return kernel_matrix(X, X, kernel, 0.1, coef0=0.5), y, box, start


@pytest.mark.slow
@settings(max_examples=25)
@given(
    st.sampled_from(["rbf", "linear", "poly", "sigmoid"]),
    st.sampled_from([1.0, 100.0, 1e4]),
    st.sampled_from([0.0, 0.1]),
    st.sampled_from([1, 2]),
    st.integers(0, 2**32 - 1),
)
def test_each_stop_is_feasible_and_no_worse_and_knows_its_residuals(kernel, C, epsilon, n_groups, seed):
    K, y, box, start = program(kernel, C, epsilon, n_groups, seed)
    last_objective = -np.inf
    for max_iter in (500, 2000, 8000):
        beta = start.copy()
        residual = y - K @ beta
        smo(K, box, beta, residual, 1e-6, max_iter)
        assert (np.abs(beta) <= box.upper).all()
        assert_allclose([beta[group].sum() for group in box.groups()], C, rtol=1e-11)
        assert_allclose(residual, y - K @ beta, rtol=0, atol=1e-10 * C * K.max())
        objective = dual_objective(K, beta, y, epsilon)
        assert objective >= last_objective - 1e-10 * abs(objective)
        last_objective = objective


def plain_smo(K, y, box, beta, n_steps):
    """Steps with the second-order choice of a pair, for one group and no kink."""
    residual = y - K @ beta
    for _ in range(n_steps):
        i = np.where(beta < box.upper, residual, -np.inf).argmax()
        slopes = np.where(beta > box.lower, np.maximum(residual[i] - residual, 0), 0)
        curvatures = np.maximum(K[i, i] + np.diag(K) - 2 * K[i], 1e-12)
        j = (slopes**2 / curvatures).argmax()
        move = min(slopes[j] / curvatures[j], box.upper[i] - beta[i], beta[j] - box.lower[j])
        beta[[i, j]] += move, -move
        residual -= move * (K[i] - K[j])
    return beta


@pytest.mark.slow
def test_plain_smo_is_not_done_in_twice_the_steps():
    K, y, box, start = program("rbf", 100.0, 0.0, 1, 0)
    beta = start.copy()
    n_steps = smo(K, box, beta, y - K @ beta, 1e-3, 10**6).n_iter
    plain = plain_smo(K, y, box, start, 2 * n_steps)
    found, of_plain = (violation(K @ point, point, y, box.lower, box.upper) for point in (beta, plain))
    assert found <= 1e-3 < of_plain
