"""The choice of algorithm for a problem, from its space, its loss and its penalty.

An algorithm is imported when it is chosen, since importing them all would take longer than most fits.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np

from riskmin._problem import KernelProblem, LinearProblem, Penalty, Problem, has_kinks
from riskmin._runtime.types import Array, Vector
from riskmin._solvers.solution import Limits, Solution, Stop
from riskmin._spaces.design import Basis, Design
from riskmin._spaces.gram import Gram
from riskmin.certificate import objective_certificate
from riskmin.losses import Deviance, Logistic, Loss, MarginLoss, MulticlassHinge
from riskmin.losses._smooth import PiecewiseQuadraticRisk

if TYPE_CHECKING:
    from riskmin._solvers.kernel.path import KernelPath, Solver
    from riskmin._solvers.kernel.smooth.newton import KernelNewton
    from riskmin._solvers.kernel.smooth.spectral import SpectralRidge

LossKind = Literal["kinks", "smooth", "logistic", "deviance", "multi-class hinge"]
PenaltyKind = Literal["none", "ridge", "sparse"]

_UNSTATED = objective_certificate(np.nan)
# The tolerance of least squares with no penalty, which a factorisation solves to rounding error.
_FACTOR_TOL = 1e-10


class Start(NamedTuple):
    """An earlier answer to start from, in the coordinates of the problem. Either part may be missing."""

    coef: Array | None = None
    dual: Vector | None = None


@dataclass(kw_only=True)
class Workspace:
    """What one solve leaves for later ones on the same `Gram`."""

    #: The state of the decomposition method along a regularisation path.
    path: "KernelPath | None" = None
    #: Whether the path's own check in float64 may stand in for a certificate.
    trusts_path: bool = False
    #: Whether there are enough ridge penalties to come to repay an eigendecomposition.
    may_diagonalise: bool = False
    spectral: "SpectralRidge | None" = None
    newton: "KernelNewton | None" = None


def solve(
    problem: Problem[Any], limits: Limits, start: Start | None = None, workspace: Workspace | None = None
) -> Solution:
    """Solve and certify a problem, by the algorithm that `ALGORITHMS` lists for it."""
    space = Gram if isinstance(problem.space, Gram) else Design
    key = (space, _loss_kind(problem), _penalty_kind(problem.penalty))
    if key not in ALGORITHMS:
        raise ValueError(f"There is no solver for {problem.loss} with a penalty of kind {key[2]!r} on this space.")
    return ALGORITHMS[key](problem, limits, start or Start(), workspace or Workspace())


def reads_few_columns(loss: Loss, penalty: Penalty) -> bool:
    """Whether the algorithm copies the columns that it works on, and reads a whole design only a few times."""
    return not (penalty.is_smooth or has_kinks(loss))


def _loss_kind(problem: Problem[Any]) -> LossKind:
    if type(problem.loss) is Logistic:
        return "logistic"
    if isinstance(problem.loss, Deviance):
        return "deviance"
    if isinstance(problem.loss, MulticlassHinge):
        return "multi-class hinge"
    return "smooth" if problem.terms.smoothing else "kinks"


def _penalty_kind(penalty: Penalty) -> PenaltyKind:
    if not penalty.is_smooth:
        return "sparse"
    return "none" if penalty.is_zero else "ridge"


def _decomposition(problem: KernelProblem, limits: Limits, start: Start, workspace: Workspace) -> Solution:
    """The decomposition method on the dual quadratic program, of which each kernel machine is a formulation."""
    formulation = _formulation(problem)
    path = workspace.path
    found = formulation(problem, limits, start.coef) if path is None else path.solve(formulation, problem, limits)
    solution = Solution(found.coefficients, None, found.n_iter, found.stop, _UNSTATED, intercept=found.intercept)
    if found.problem.cost is not problem.cost:
        solution.cost = found.problem.cost
    if not (path is not None and workspace.trusts_path and path.is_verified):
        solution.certificate = found.certify(limits.tolerance)
        solution.squared_norm = problem.space.squared_norm(found.coefficients)
    return solution


def _formulation(problem: KernelProblem) -> "Solver":
    from riskmin._solvers.kernel.formulations import solve_c_form, solve_nu_classification, solve_nu_regression
    from riskmin._solvers.kernel.one_class import solve_one_class

    if problem.total:
        return solve_one_class
    if problem.nu is None:
        return solve_c_form
    return solve_nu_classification if isinstance(problem.loss, MarginLoss) else solve_nu_regression


def _kernel_newton(problem: KernelProblem, limits: Limits, start: Start, workspace: Workspace) -> Solution:
    """Newton's method with conjugate gradients, or one eigendecomposition for a path of the squared loss."""
    from riskmin._solvers.kernel.smooth.newton import KernelNewton
    from riskmin._solvers.kernel.smooth.spectral import SpectralRidge

    gram = problem.space
    risk = problem.smooth_risk
    if workspace.may_diagonalise and isinstance(risk, PiecewiseQuadraticRisk) and risk.is_quadratic:
        workspace.spectral = workspace.spectral or SpectralRidge(gram, problem.cost)
        solution = workspace.spectral.solve(risk, limits.tolerance.tol, intercept=problem.intercept)
        if solution.certificate.converged:
            return solution
    with gram.workers.reserve(KernelNewton.memory(gram)):
        if workspace.newton is None:
            workspace.newton = KernelNewton(gram, problem.cost, len(risk.best_constant()), intercept=problem.intercept)
        workspace.newton.set_cost(problem.cost)
        return workspace.newton.solve(risk, limits)


def _piecewise(problem: LinearProblem, limits: Limits, start: Start, workspace: Workspace) -> Solution:
    from riskmin._solvers.linear.least_norm import least_norm_where_weak
    from riskmin._solvers.linear.piecewise import solve_piecewise

    solution = solve_piecewise(problem, limits, start.coef, start.dual)
    return solution if problem.is_whitened else least_norm_where_weak(problem, solution)


def _piecewise_on_basis(problem: LinearProblem, limits: Limits, start: Start, workspace: Workspace) -> Solution:
    from riskmin._solvers.linear.least_norm import solve_on_basis
    from riskmin._solvers.linear.piecewise import solve_piecewise

    return solve_on_basis(problem, lambda independent, _: solve_piecewise(independent, limits), None)


def _factorisation(problem: LinearProblem, limits: Limits, start: Start, workspace: Workspace) -> Solution:
    """Least squares, which is the one smooth piecewise loss that an estimator leaves with no penalty."""
    from riskmin._solvers.linear.least_squares import solve_by_factor

    basis = Basis.of(problem.space, problem.scaling, problem.cost)
    (solution,) = solve_by_factor(replace(problem, y=problem.y[None, :]), basis, _FACTOR_TOL)
    return replace(solution, remainder=None)  # The other solvers have none, and one model may mix their answers.


def _logistic(problem: LinearProblem, limits: Limits, start: Start, workspace: Workspace) -> Solution:
    from riskmin._solvers.linear.far_rows import solve_logistic_safeguarded
    from riskmin._solvers.linear.logistic import solve_logistic

    solver = solve_logistic if problem.is_whitened else solve_logistic_safeguarded
    return solver(problem, limits, start.coef)


def _deviance(problem: LinearProblem, limits: Limits, start: Start, workspace: Workspace) -> Solution:
    from riskmin._solvers.linear.deviance import solve_deviance
    from riskmin._solvers.linear.least_norm import least_norm_where_weak, solve_on_basis

    if problem.penalty.is_zero:
        return solve_on_basis(problem, lambda part, guess: solve_deviance(part, limits, guess), start.coef)
    solution = solve_deviance(problem, limits, start.coef)
    return solution if problem.is_whitened else least_norm_where_weak(problem, solution)


def _crammer_singer(problem: LinearProblem, limits: Limits, start: Start, workspace: Workspace) -> Solution:
    from riskmin._solvers.linear.crammer_singer import solve_crammer_singer

    return solve_crammer_singer(problem, limits, start.coef)


def _sparse_smooth(problem: LinearProblem, limits: Limits, start: Start, workspace: Workspace) -> Solution:
    from riskmin._solvers.linear.l1.working_set import solve_smooth

    return solve_smooth(problem, limits, start.coef)


def _sparse_logistic(problem: LinearProblem, limits: Limits, start: Start, workspace: Workspace) -> Solution:
    """The search for far rows would take as long as an easy solve, so it waits for a failure."""
    from riskmin._solvers.linear.far_rows import FarRows, solve_with_far_rows
    from riskmin._solvers.linear.l1.working_set import solve_smooth

    solution = solve_smooth(problem, limits, start.coef)
    is_final = solution.certificate.converged or solution.stop is Stop.TIME_LIMIT
    far = None if is_final else FarRows.of(problem.space, problem.scaling)
    if far is None:
        return solution
    return solve_with_far_rows(problem, limits, far, lambda shrunk, guess: solve_smooth(shrunk, limits, guess))


def _sparse_with_kinks(problem: LinearProblem, limits: Limits, start: Start, workspace: Workspace) -> Solution:
    from riskmin._solvers.linear.l1.kinks import solve_with_kinks

    return solve_with_kinks(problem, limits, start.coef, start.dual)


ALGORITHMS: dict[tuple[type, LossKind, PenaltyKind], Callable[[Any, Limits, Start, Workspace], Solution]] = {
    (Gram, "kinks", "ridge"): _decomposition,
    (Gram, "smooth", "ridge"): _kernel_newton,
    (Gram, "logistic", "ridge"): _kernel_newton,
    (Gram, "deviance", "ridge"): _kernel_newton,
    (Design, "kinks", "ridge"): _piecewise,
    (Design, "smooth", "ridge"): _piecewise,
    (Design, "logistic", "ridge"): _logistic,
    (Design, "deviance", "ridge"): _deviance,
    (Design, "multi-class hinge", "ridge"): _crammer_singer,
    (Design, "kinks", "none"): _piecewise_on_basis,
    (Design, "smooth", "none"): _factorisation,
    (Design, "logistic", "none"): _logistic,
    (Design, "deviance", "none"): _deviance,
    (Design, "kinks", "sparse"): _sparse_with_kinks,
    (Design, "smooth", "sparse"): _sparse_smooth,
    (Design, "logistic", "sparse"): _sparse_logistic,
}
