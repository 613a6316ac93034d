"""Independent answers for the linear models: exact fractions, HiGHS and CVXOPT. Nothing here imports riskmin."""

from fractions import Fraction

import numpy as np
from reference import dense, solve_qp
from scipy import optimize, sparse
from sklearn import linear_model


def _fractions(values):
    return np.vectorize(Fraction, otypes=[object])(np.asarray(values, dtype=float))


def _any_solution(matrix, right):
    """Of a consistent square system, by exact elimination."""
    rows, pivots = np.column_stack([matrix, right]), []
    for j in range(len(right)):
        candidates = [i for i in range(len(pivots), len(right)) if rows[i, j] != 0]
        if candidates:
            i = len(pivots)
            rows[[i, candidates[0]]] = rows[[candidates[0], i]]
            pivot = rows[i] / rows[i, j]
            rows = rows - np.outer(rows[:, j], pivot)
            rows[i] = pivot
            pivots.append(j)
    solution = _fractions(np.zeros(len(right)))
    solution[pivots] = rows[: len(pivots), -1]
    return solution


def exact_least_squares(X, y, weights=None, alpha=0.0, intercept=True):
    """The coefficients of least norm and the intercept, computed without rounding."""
    X, y, weights = _fractions(dense(X)), _fractions(y), _fractions(np.ones(len(y)) if weights is None else weights)
    means, mean = (weights @ values / weights.sum() * int(intercept) for values in (X, y))
    X, y = X - means, y - mean
    gram = (X.T * weights) @ X + _fractions(alpha * np.eye(X.shape[1]))
    w = gram @ _any_solution(gram @ gram, (X.T * weights) @ y)  # so w is in the span of the rows
    return w.astype(float), float(mean - means @ w)


def plain_least_squares(X, y, weights, alpha=0.0, intercept=True):
    """The same in float64, for data that are well scaled."""
    means, mean = (weights @ values / weights.sum() * intercept for values in (X, y))
    roots = np.sqrt(weights)
    rows = np.vstack([(X - means) * roots[:, None], np.sqrt(alpha) * np.eye(X.shape[1])])
    left, values, right = np.linalg.svd(rows, full_matrices=False)
    kept = values > 1e-10 * max(values[0], np.abs(X).max() * roots.max())
    w = right[kept].T @ (left[: len(y), kept].T @ ((y - mean) * roots) / values[kept])
    return w, mean - means @ w


def pinball(residual, quantile):
    return np.maximum(quantile * residual, (quantile - 1) * residual)


def least_pinball(X, y, weights, quantile=0.5, alpha=0.0, intercept=True):
    """The least objective, as the optimum of the dual linear program."""
    columns, limit = sparse.csr_array(X).T, np.full(X.shape[1], alpha * weights.sum())
    result = optimize.linprog(
        -y,
        A_ub=sparse.vstack([columns, -columns]),
        b_ub=np.tile(limit, 2),
        A_eq=np.ones((1, len(y))) * intercept,
        b_eq=[0],
        bounds=np.column_stack([(quantile - 1) * weights, quantile * weights]),
        options={"dual_feasibility_tolerance": 1e-10, "primal_feasibility_tolerance": 1e-10},
    )
    assert result.success
    return -result.fun


LOSSES = {
    "hinge": lambda y, z, epsilon: np.maximum(1 - y * z, 0),
    "squared_hinge": lambda y, z, epsilon: np.maximum(1 - y * z, 0) ** 2,
    "epsilon_insensitive": lambda y, z, epsilon: np.maximum(np.abs(y - z) - epsilon, 0),
    "squared_epsilon_insensitive": lambda y, z, epsilon: np.maximum(np.abs(y - z) - epsilon, 0) ** 2,
}


def machine_objective(model, X, y, weights):
    """Of a LinearSVR, or of a LinearSVC for y = -1 and +1."""
    w, b = np.ravel(model.coef_), np.ravel(model.intercept_)[0]
    return model.C * weights @ LOSSES[model.loss](y, X @ w + b, getattr(model, "epsilon", 0)) + w @ w / 2


def least_machine_objective(model, X, y, weights):
    """The optimum of the dual quadratic program."""
    X, cost = dense(X), model.C * weights
    if "hinge" in model.loss:
        signs, gains = y, np.ones(len(y))
    else:
        signs, X, cost = np.repeat([1.0, -1.0], len(y)), np.vstack([X, X]), np.tile(cost, 2)
        gains = signs * np.tile(y, 2) - model.epsilon
    P = np.outer(signs, signs) * (X @ X.T)
    if model.loss.startswith("squared"):
        P, cost = P + np.diag(1 / (2 * cost)), 100 * cost * (1 + np.abs(y).max())
    equality = signs[None, :] if model.fit_intercept else np.empty((0, len(signs)))
    return -solve_qp(P, -gains, equality, np.zeros(len(equality)), cost)[1]


def awkward(random, count, width, kind):
    """Features of some kind that trips solvers up."""
    X = random.normal(size=(count, width))
    if kind == "integers":
        return np.round(X)
    if kind == "mostly zero":
        return X * (random.random(X.shape) < 0.15)
    if kind == "one-hot":
        return np.column_stack([np.eye(width)[random.integers(width, size=count)], X[:, 0]])
    if kind == "dependent":
        X = np.round(8 * X) / 8
        return np.column_stack([X, X[:, 0], X[:, -1] - 2 * X[:, 0], np.full(count, 3.0)])
    if kind == "repeated":
        return X[random.integers(count // 3 + 1, size=count)]
    return X


KINDS = ["plain", "integers", "mostly zero", "one-hot", "dependent", "repeated"]


def logistic_peer(C=1.0, **settings):
    """scikit-learn's logistic regression, solved tightly, with its penalty as the installed release spells it."""
    model = linear_model.LogisticRegression(solver="newton-cholesky", tol=1e-12, max_iter=1000)
    penalty = {"alpha": 1 / C} if "alpha" in model.get_params() else {"C": C}
    return model.set_params(**penalty, **settings)
