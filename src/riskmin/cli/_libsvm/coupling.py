"""Pairwise coupling: class probabilities from one-vs-one probabilities, exactly as svm-predict finds them.

It minimises p' Q p subject to sum(p) = 1, as the estimators do (Wu, Lin and Weng, JMLR 5, 2004), but by coordinate
descent that stops early. The exact answer differs in the third digit, and then at times in the likeliest class.
"""

import numpy as np

from riskmin._runtime.lazy_scipy import special
from riskmin._runtime.types import Matrix

_MIN_PROBA = 1e-7
_ENTRIES_PER_BATCH = 2**20


def couple_pairs(logits: Matrix, n_classes: int) -> Matrix:
    """Return each class's probability, given each pair's log odds for its first class."""
    pair_proba = np.clip(special.expit(logits), _MIN_PROBA, 1 - _MIN_PROBA)
    if n_classes <= 2:
        return np.column_stack([pair_proba, 1 - pair_proba.sum(axis=1)])
    step = max(_ENTRIES_PER_BATCH // n_classes**2, 1)
    batches = (pair_proba[start : start + step] for start in range(0, len(pair_proba), step))
    return np.concatenate([_minimise(_coupling_matrices(batch, n_classes)) for batch in batches])


def _coupling_matrices(pair_proba: Matrix, n_classes: int) -> Matrix:
    """Return Q for each row.

    With r[i, j] = P(i | i or j), Q[i, j] = -r[i, j] r[j, i] and Q[j, j] = sum_i r[i, j]^2.
    """
    first, second = np.triu_indices(n_classes, 1)
    r = np.zeros((len(pair_proba), n_classes, n_classes))
    r[:, first, second] = pair_proba
    r[:, second, first] = 1 - pair_proba
    Q = -r * r.transpose(0, 2, 1)
    diagonal = np.arange(n_classes)
    Q[:, diagonal, diagonal] = (r * r).sum(axis=1)
    return Q


def _minimise(Q: Matrix) -> Matrix:
    """Run coordinate descent on every row's problem, until Q p is nearly the same in each class."""
    n_rows, n_classes, _ = Q.shape
    proba = np.full((n_rows, n_classes), 1 / n_classes)
    active = np.arange(n_rows)
    for _ in range(max(100, n_classes)):
        p = proba[active]
        Qp = np.einsum("nij,nj->ni", Q, p)
        violation = np.abs(Qp - (p * Qp).sum(axis=1, keepdims=True)).max(axis=1)
        is_active = violation >= 0.005 / n_classes
        if not is_active.any():
            break
        active = active[is_active]
        Q = Q[is_active]
        p = p[is_active]
        Qp = Qp[is_active]
        for k in range(n_classes):
            step = (((p * Qp).sum(axis=1) - Qp[:, k]) / Q[:, k, k])[:, None]
            p[:, k : k + 1] += step
            p = p / (1 + step)
            Qp = (Qp + step * Q[:, k]) / (1 + step)
        proba[active] = p
    return proba
