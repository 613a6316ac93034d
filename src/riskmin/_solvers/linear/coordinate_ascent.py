"""Dual coordinate ascent, for sparse rows with many features, where a factorisation costs too much.

Each visit moves one row's dual to its best value and keeps w = A' duals / l2 up to date, at the cost of that row's
non-zeros. A free intercept constrains the duals to sum to 0. The augmented Lagrangian method handles that: for the
length of one sweep, the intercept gets a penalty that is centred on its last value.
"""

import numpy as np

from riskmin._problem import LinearProblem
from riskmin._runtime.jit import helper, jit
from riskmin._runtime.simd import item, prefetch, put
from riskmin._runtime.types import Array, Indices, SparseIndices, Vector
from riskmin._solvers.kernel.program import gradient_offsets
from riskmin._solvers.linear.constant import objective_scale
from riskmin._solvers.solution import Limits, Solution, Stop
from riskmin._spaces.design import SparseDesign
from riskmin.certificate import certify_piecewise

# The square of the intercept's entry, as a fraction of a typical row's squared norm. Much more makes it oscillate.
_INTERCEPT_WEIGHT = 0.02
# The passes over the matrix that count as one iteration: about the work of a Newton step.
_PASSES_PER_ITER = 10
# The entries that one compiled call may read, so that Ctrl-C gets in.
_MAX_WORK_PER_CALL = 10**8
# The iteration at which progress is first reviewed. It is reviewed again each time that the work has doubled.
_FIRST_REVIEW = 15


def solve_by_coordinate_ascent(
    problem: LinearProblem, limits: Limits, duals: Vector, spread: float, patience: float
) -> Solution:
    """Solve from these duals. Give up after `patience` iterations, or when doubling the work has not halved the gap."""
    design = problem.space
    assert isinstance(design, SparseDesign)
    A = design.matrix
    n_rows = len(problem.y)
    terms = problem.terms
    tol = limits.tolerance.tol

    # The variables are u = w / scales, in which the penalty is |u|^2 / 2.
    first = int(problem.intercept)
    scales = np.append(np.zeros(first), problem.penalty.l2_weights[first:] ** -0.5)
    data = np.empty(A.nnz)
    squared_norms = np.empty(n_rows)
    _scale_columns(A.indptr, A.indices, A.data, scales, data, squared_norms)
    intercept_scale = 0.0
    if problem.intercept:
        intercept_scale = float(np.sqrt(_INTERCEPT_WEIGHT * squared_norms.mean()))
        scales[0] = intercept_scale
        data[A.indptr[:n_rows]] = intercept_scale
        squared_norms += intercept_scale**2
    row_terms = (problem.y, terms.lower, terms.upper, terms.smoothing / problem.cost, squared_norms, terms.epsilon)

    duals = np.clip(duals, terms.lower, terms.upper)
    u = scales * design.transposed_times(duals) if duals.any() else np.zeros(len(scales))
    order = np.arange(n_rows)
    work_per_iter = _PASSES_PER_ITER * (A.nnz + n_rows)
    budget = min(work_per_iter, _MAX_WORK_PER_CALL)
    work = 0
    kkt_tol = 30 * tol * spread
    next_review = _FIRST_REVIEW
    reviewed_gap = np.inf
    while True:
        design.workers.checkpoint()
        violation, work_done = _sweep(
            A.indptr, A.indices, data, *row_terms, intercept_scale, duals, u, order, kkt_tol, budget, work
        )
        work += work_done
        stop = limits.reached(work // work_per_iter)
        n_iter = max(work // work_per_iter, 1)
        if not (stop or violation <= kkt_tol or n_iter >= next_review):
            continue

        w = scales * u
        certificate = certify_piecewise(problem, w, duals, tol)
        gap = certificate.objective - (certificate.lower_bound or 0.0)
        error = gap / objective_scale(problem, w, problem.y - design.times(w), spread)
        limits.monitor.report_error(error, tol)
        if error <= tol and certificate.converged:
            stop = Stop.SOLVED
        elif n_iter >= next_review and not stop:
            if n_iter >= patience or gap > reviewed_gap / 2:
                stop = Stop.TOO_SLOW
            next_review *= 2
            reviewed_gap = gap
        if stop:
            return Solution(w, duals, n_iter, stop, certificate)
        if violation <= kkt_tol:
            # Tighten by about what the gap still lacks. After a violation of 0, only a review can end the solve.
            kkt_tol = violation * min(max(0.7 * tol / error, 0.01), 0.5) if violation else -1.0


@jit
def _scale_columns(
    indptr: SparseIndices, indices: SparseIndices, data: Vector, scales: Vector, scaled: Vector, squared_norms: Vector
) -> None:
    """Write the entries of a CSR matrix times their columns' scales, and each row's squared norm after that."""
    for i in range(len(squared_norms)):
        total = 0.0
        for k in range(indptr[i], indptr[i + 1]):
            value = item(data, k) * item(scales, item(indices, k))
            put(scaled, k, value)
            total += value * value
        squared_norms[i] = total


@jit
def _sweep(
    indptr: SparseIndices,
    indices: SparseIndices,
    data: Vector,
    y: Vector,
    lower: Vector,
    upper: Vector,
    smoothing: Vector,
    squared_norms: Vector,
    epsilon: float,
    intercept_scale: float,
    duals: Vector,
    u: Vector,
    order: Indices,
    kkt_tol: float,
    budget: int,
    seed: int,
) -> tuple[float, int]:
    """Sweep over the rows in random order, until no KKT violation is above `kkt_tol` or `budget` entries are read.

    Returns the largest violation, which is infinite if the budget ran out, and the number of entries read.

    It uses shrinking: a row that is held at a bound by more than the last sweep's largest violation leaves the
    active set, the first `n_active` of `order`, until the other rows have converged.
    """
    random_state = np.uint64(seed)
    work = 0
    n_active = len(y)
    last_violation = np.inf
    dual_sum = 0.0
    for i in range(len(y)):
        dual_sum += duals[i]

    while work < budget:
        is_full_sweep = n_active == len(y)
        random_state = _shuffle(order, n_active, random_state)
        max_violation = 0.0
        position = 0
        while position < n_active:
            i = order[position]
            upcoming = np.intp(indptr[order[min(position + 2, n_active - 1)]])
            for line in range(4):  # rows come in random order, so the CPU cannot guess the next
                prefetch(data, upcoming + 8 * line)
                prefetch(indices, upcoming + 16 * line)

            beta = duals[i]
            residual = y[i] - _sparse_dot(indptr[i], indptr[i + 1], indices, data, u)
            work += indptr[i + 1] - indptr[i] + 1
            offset_up, offset_low = gradient_offsets(beta, lower[i], upper[i], epsilon)
            violation = max(residual - smoothing[i] * beta + offset_up, smoothing[i] * beta - residual - offset_low)
            if violation < -last_violation:
                n_active -= 1
                order[position], order[n_active] = order[n_active], i
                continue
            position += 1
            max_violation = max(max_violation, violation)
            if violation > 0:
                partial_residual = residual + squared_norms[i] * beta
                excess = partial_residual - min(max(partial_residual, -epsilon), epsilon)
                duals[i] = min(max(excess / (squared_norms[i] + smoothing[i] + 1e-300), lower[i]), upper[i])
                delta = duals[i] - beta
                dual_sum += delta
                for k in range(indptr[i], indptr[i + 1]):
                    put(u, item(indices, k), item(u, item(indices, k)) + delta * item(data, k))

        u[0] += intercept_scale * dual_sum  # the multiplier's update
        last_violation = max(max_violation, intercept_scale * intercept_scale * abs(dual_sum))
        work += 16  # even a sweep of no rows uses up the budget
        if last_violation <= kkt_tol and is_full_sweep:
            return last_violation, work
        if last_violation <= kkt_tol or max_violation == 0:  # the active rows cannot balance the duals by themselves
            n_active = len(y)
    return np.inf, work


@helper
def _shuffle(order: Indices, n_items: int, state: np.uint64) -> np.uint64:
    """Shuffle the first `n_items` (Fisher-Yates), and return the new state of the linear congruential generator."""
    for k in range(n_items - 1, 0, -1):
        state = state * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
        other = np.intp((state >> np.uint64(32)) * np.uint64(k + 1) >> np.uint64(32))
        order[k], order[other] = order[other], order[k]
    return state


@helper
def _sparse_dot(start: int, stop: int, indices: Array, data: Vector, u: Vector) -> float:
    a = b = c = d = 0.0  # four sums, so that no addition waits for the last
    k = start
    while k + 4 <= stop:
        a += item(data, k) * item(u, item(indices, k))
        b += item(data, k + 1) * item(u, item(indices, k + 1))
        c += item(data, k + 2) * item(u, item(indices, k + 2))
        d += item(data, k + 3) * item(u, item(indices, k + 3))
        k += 4
    while k < stop:
        a += item(data, k) * item(u, item(indices, k))
        k += 1
    return (a + b) + (c + d)
