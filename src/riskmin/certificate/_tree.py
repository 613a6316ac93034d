"""The certificate of a tree that a search has found."""

import numpy as np

from riskmin._typing import Array, Indices, Matrix, Vector
from riskmin.certificate._record import Certificate, relative_gap


def certify_tree(
    values: Matrix, leaves: Indices, y: Array, cost: Vector, penalty: float, bound: float | None, *, converged: bool
) -> Certificate:
    """Certify a tree as a minimiser of its rows' weighted losses plus `penalty` for each leaf.

    `values` has each node's mean or, if y holds the indices of classes, their shares. `leaves` has each row's node.
    The objective is computed from those alone. The `bound` can only be the search's own word, and is None if the
    search has shown that no split pays.
    """
    with np.errstate(over="ignore"):
        if y.dtype.kind == "f":
            errors = y - values[leaves, 0]
            loss = (cost * errors * errors).sum()
        else:
            loss = cost[values.argmax(axis=1)[leaves] != y].sum()
        objective = float(loss + penalty * ((len(values) + 1) // 2))
    bound = objective if bound is None else min(bound, objective)
    gap = relative_gap(objective, bound)
    return Certificate(
        kind="search-bound", objective=objective, lower_bound=bound, gap=gap, violation=None, converged=converged
    )
