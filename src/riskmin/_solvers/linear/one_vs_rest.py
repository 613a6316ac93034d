"""Newton's method on all the problems of a one-vs-rest fit at once, for a piecewise loss with a continuous slope.

They share their design, their costs and their penalty, so each product serves them all. Problems that slow conjugate
gradients down are left at the point that they have reached, for solvers that factorise their own Hessians.
"""

from collections.abc import Sequence

import numpy as np

from riskmin._problem import LinearProblem
from riskmin._runtime.types import Array, Matrix, Vector
from riskmin._solvers.linear.joint_hessian import FORCING, JointHessian, products_per_factorisation
from riskmin._solvers.linear.newton_step import conjugate_gradients
from riskmin._solvers.linear.semismooth_newton import SemismoothNewton
from riskmin._solvers.solution import Limits, Solution, Stop
from riskmin.certificate import certify_piecewise
from riskmin.losses import PiecewiseLoss

_MAX_STEPS = 30
# Where a step with factorisations costs fewer joint products than this, it is the quicker.
_LEAST_PRODUCTS = 20
# The most scores, over all classes and rows, that are held at once.
_MAX_SCORES = 2 * 10**6


def suits_joint_solve(problem: LinearProblem, n_problems: int) -> bool:
    """Whether so many problems like this one are best solved together."""
    is_smooth = isinstance(problem.loss, PiecewiseLoss) and bool(problem.terms.smoothing)
    if not (is_smooth and JointHessian.suits(problem, n_problems)):
        return False
    return products_per_factorisation(problem.space.shape, n_problems, len(problem.y)) >= _LEAST_PRODUCTS


def joint_groups(n_problems: int, n_rows: int) -> list[range]:
    """The problems in groups of like size, whose vectors together take bounded memory."""
    n_groups = min(-(-n_problems * n_rows // _MAX_SCORES), n_problems)
    return [range(n_problems * k // n_groups, n_problems * (k + 1) // n_groups) for k in range(n_groups)]


def solve_jointly(
    problems: Sequence[LinearProblem], starts: Sequence[Vector | None], hessian: JointHessian, limits: Limits
) -> list[Solution]:
    """Improve each problem's start, and certify where it ends. A problem with no start begins at 0."""
    design = problems[0].space
    l2_weights = problems[0].penalty.l2_weights
    tol = limits.tolerance.tol
    w = np.array([np.zeros(design.shape[1]) if start is None else start for start in starts])
    states = [
        SemismoothNewton(
            design, l2_weights, problem.cost / problem.terms.smoothing, problem.terms, own, problem.y - scores
        )
        for problem, own, scores in zip(problems, w, design.times(w), strict=True)
    ]

    unfinished = list(range(len(problems)))
    n_iter = [0] * len(problems)
    for step in range(_MAX_STEPS):
        duals = np.array([states[k].duals for k in unfinished])
        neg_gradients = design.transposed_times(duals) - l2_weights * np.array([states[k].w for k in unfinished])
        gaps = (neg_gradients**2 / np.where(l2_weights > 0, l2_weights, 1.0)).sum(axis=1) / 2
        is_open = gaps > [tol / 10 * _objective(problems[k], states[k]) for k in unfinished]
        unfinished = [k for k, keeps_on in zip(unfinished, is_open, strict=True) if keeps_on]
        if not unfinished or limits.reached(step):
            break

        neg_gradients = neg_gradients[is_open]
        directions, is_slow = _directions([states[k] for k in unfinished], neg_gradients, hessian, limits)
        for k, neg_gradient, direction, change in zip(
            unfinished, neg_gradients, directions, design.times(directions), strict=True
        ):
            states[k].step_along(direction, float(neg_gradient @ direction), change)
            n_iter[k] += 1
        if is_slow:
            break

    def solution(k: int) -> Solution:
        state = states[k]
        certificate = certify_piecewise(problems[k], state.w, state.duals, tol)
        return Solution(state.w, state.duals, n_iter[k], Stop.SOLVED, certificate)

    return design.workers.map(solution, range(len(problems)))


def _objective(problem: LinearProblem, state: SemismoothNewton) -> float:
    """The objective. At its own dual, a row's loss is the value of its conjugate form."""
    duals = state.duals
    loss_sum = duals @ (state.residual - duals / state.curvature / 2) - state.terms.epsilon * np.abs(duals).sum()
    return problem.objective(float(loss_sum), state.w)


def _directions(
    states: list[SemismoothNewton], neg_gradients: Matrix, hessian: JointHessian, limits: Limits
) -> tuple[Matrix, bool]:
    """Each problem's Newton direction, and whether finding them took longer than factorising their Hessians would."""
    unit = float(states[0].curvature.max())
    is_active = np.array([state.is_active for state in states])
    curvatures = is_active * (states[0].curvature / unit).astype(np.float32)
    n_products = 0

    def weigh(rows: slice, scores: Array) -> None:
        scores *= curvatures[:, rows]

    product = hessian.product(weigh, unit)

    def counted_product(w: Matrix) -> Matrix:
        nonlocal n_products
        n_products += 1
        return product(w)

    # Conjugate gradients see one system, in which every problem is given the same size.
    precondition = hessian.preconditioner(unit * curvatures.sum(axis=1, dtype=np.float64))
    sizes = np.sqrt((neg_gradients * precondition(neg_gradients)).sum(axis=1, keepdims=True))
    directions = sizes * conjugate_gradients(counted_product, precondition, neg_gradients / sizes, FORCING, limits)
    n_active = is_active.sum() / len(states)
    return directions, n_products > products_per_factorisation(states[0].design.shape, len(states), n_active)
