"""Slow, obvious twins of riskmin's fast paths, and small data to try them on. Nothing here imports riskmin."""

import cvxopt
import numpy as np
from scipy import sparse


def dense(X):
    return X.toarray() if sparse.issparse(X) else np.asarray(X)


def column(*values):
    return np.array(values, dtype=float)[:, None]


def kernel_matrix(X, Z, kernel="rbf", gamma=1.0, degree=3, coef0=0.0, dtype=np.float64):
    X, Z = dense(X).astype(dtype), dense(Z).astype(dtype)
    if kernel == "rbf":
        return np.array([np.exp(-gamma * ((x - Z) ** 2).sum(axis=1)) for x in X]).reshape(len(X), len(Z))
    dots = X @ Z.T
    if kernel == "linear":
        return dots
    return (gamma * dots + coef0) ** degree if kernel == "poly" else np.tanh(gamma * dots + coef0)


def kernel_of(model, X, Z, dtype=np.float64):
    return kernel_matrix(X, Z, model.kernel, model._gamma, model.degree, model.coef0, dtype)


def coefficients(model, count):
    """One for each training row, for a model with a single problem."""
    beta = np.zeros(count)
    beta[model.support_] = dense(model.dual_coef_)[0]
    return beta


def dual_objective(K, beta, y, epsilon=0.0):
    return beta @ y - epsilon * np.abs(beta).sum() - beta @ K @ beta / 2


def violation(f, beta, y, lower, upper, epsilon=0.0):
    """LIBSVM's stopping measure, given the scores f without the intercept."""
    rises = (y - f - np.where(beta >= 0, epsilon, -epsilon))[beta < upper]
    falls = (y - f - np.where(beta > 0, epsilon, -epsilon))[beta > lower]
    return float(max(rises.max(initial=-np.inf) - falls.min(initial=np.inf), 0.0))


def solve_qp(P, q, A, b, upper):
    """Minimise x'Px/2 + q'x with Ax = b and 0 <= x <= upper, by an interior-point method."""
    count = len(q)
    box, limits = np.vstack([-np.eye(count), np.eye(count)]), np.concatenate([np.zeros(count), upper])
    arguments = (cvxopt.matrix(np.array(part, dtype=float)) for part in (P, q, box, limits, A, b))
    options = {"show_progress": False, "abstol": 1e-10, "reltol": 1e-10, "feastol": 1e-9, "refinement": 2}
    result = cvxopt.solvers.qp(*arguments, kktsolver="ldl", options=options)
    assert result["status"] == "optimal"
    return np.ravel(result["x"]), result["primal objective"]


def blobs(count, classes=2, features=4, seed=0, spread=1.0):
    """Overlapping classes, each of which is present."""
    random = np.random.default_rng(seed)
    y = random.permutation(np.arange(count) % classes)
    return random.normal(size=(classes, features))[y] + spread * random.normal(size=(count, features)), y


def wave(count, features=3, seed=0):
    random = np.random.default_rng(seed)
    X = random.normal(size=(count, features))
    return X, np.sin(2 * X[:, 0]) + X[:, -1] / 2 + 0.2 * random.normal(size=count)


def data_for(name, count, seed=0, classes=2):
    return blobs(count, classes, seed=seed) if name.endswith("SVC") else wave(count, 4, seed)


def wide_indices(X):
    X = sparse.csr_array(X)
    X.indices, X.indptr = X.indices.astype(np.int64), X.indptr.astype(np.int64)
    return X


def scores(model, X):
    return getattr(model, "decision_function", model.predict)(X)


MACHINES = ["SVC", "NuSVC", "SVR", "NuSVR", "OneClassSVM"]
