"""Any contestant's dual objective, recomputed in float64 without riskmin."""

import itertools
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.metrics.pairwise import rbf_kernel

from benchmarks.workloads import Workload


def dual_objective(model: Any, workload: Workload) -> float:
    """Summed over class pairs, for the Gaussian kernel with gamma="scale"."""
    X, y = workload.X, workload.y[model.support_]
    gamma = 1 / X.shape[1] / (X.multiply(X).mean() - X.mean() ** 2 if sparse.issparse(X) else X.var())
    vectors = X[model.support_]
    table = (model.dual_coef_.toarray() if sparse.issparse(model.dual_coef_) else model.dual_coef_).astype(float)

    def half_squared_norm(beta: np.ndarray) -> float:
        used = np.flatnonzero(beta)
        parts = np.array_split(used, len(used) // 1000 + 1)
        return (
            sum(beta[part] @ rbf_kernel(vectors[part], vectors[used], gamma=gamma) @ beta[used] for part in parts) / 2
        )

    if workload.estimator == "SVR":
        return table[0] @ y - model.epsilon * np.abs(table[0]).sum() - half_squared_norm(table[0])
    total = 0.0
    for (i, first), (j, second) in itertools.combinations(enumerate(model.classes_), 2):
        beta = table[j - 1] * (y == first) + table[i] * (y == second)
        total += np.abs(beta).sum() - half_squared_norm(beta)
    return total
