"""From the solutions of a plan's problems to one predictor. Every back end ends here."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from riskmin._fit.multiclass import output_numbers, with_absent_classes
from riskmin._fit.plan import Plan, Targets
from riskmin._fit.predictors import LinearPredictor
from riskmin._fit.support_vectors import SupportVectors
from riskmin._runtime.lazy_scipy import is_sparse, sparse
from riskmin._runtime.types import Array, Matrix, Rows, Vector
from riskmin._solvers.solution import Solution, Stop
from riskmin._spaces.design import ColumnScaling
from riskmin.certificate import exact_fit_certificate, rescaled
from riskmin.kernels._geometry import dots


def constant_solution(targets: Targets, *, positive_definite: bool = True) -> Solution:
    """The exact answer to a problem that has only a `constant`."""
    assert targets.constant is not None
    certificate = exact_fit_certificate()
    if not positive_definite:
        certificate = replace(certificate, kind="stationarity", lower_bound=None, gap=None)
    nowhere = np.empty(0, np.intp)
    return Solution(np.empty(0), None, 0, Stop.SOLVED, certificate, targets.constant, nowhere, squared_norm=0.0)


def as_planned(solution: Solution, plan: Plan, targets: Targets) -> Solution:
    """A solution of `plan.objective(targets)`, with the sign and the objective that the plan states."""
    factor = plan.objective(targets).factor
    if factor != 1:
        solution = replace(solution, certificate=rescaled(solution.certificate, factor))
    if targets.sign < 0:
        solution = replace(solution, coef=-solution.coef, intercept=-solution.intercept)
    return solution


def stacked(plan: Plan, solutions: Sequence[Solution], size: int) -> tuple[Matrix, Vector]:
    """A row of `size` coefficients for each output of the model, and the outputs' intercepts."""
    heights = [1 if solution.coef.ndim == 1 else len(solution.coef) for solution in solutions]
    coef = np.zeros((sum(heights), size))
    intercepts = np.empty(len(coef))
    top = 0
    for solution, height in zip(solutions, heights, strict=True):
        columns = slice(None) if solution.indices is None else solution.indices
        coef[top : top + height, columns] = solution.coef
        intercepts[top : top + height] = solution.intercept
        top += height
    check_coefficients(coef, intercepts)
    return with_absent_classes(plan, coef, intercepts)


def linear_predictor(plan: Plan, scaling: ColumnScaling, solutions: Sequence[Solution]) -> LinearPredictor:
    """The predictor in the features' own units, from solutions on a design. Each intercept is rounded only once."""
    w, offsets = stacked(plan, solutions, scaling.n_columns)
    with np.errstate(over="ignore"):
        coef = scaling.coefficients(w) + 0.0
    check_coefficients(coef)
    if not scaling.intercept:
        return LinearPredictor(coef, offsets + 0.0, remainder=np.zeros(len(coef)))

    terms = [w]
    if solutions[0].remainder is not None:
        terms.append(np.array([solution.remainder for solution in solutions]))
    if offsets.any():
        terms.append(np.zeros_like(w))
        terms[-1][:, 0] = offsets
    with np.errstate(over="ignore"):
        at_origin = np.sum([term[:, 0] for term in terms], axis=0)
    check_coefficients(at_origin)
    intercepts = scaling.intercepts(*terms)
    check_coefficients(intercepts)
    origin = np.zeros(scaling.n_features)
    origin[scaling.features] = scaling.origin
    return LinearPredictor.about(origin, coef, intercepts, at_origin)


def primal_predictor(support: SupportVectors, intercepts: Vector, points: Rows, origin: Rows | None) -> LinearPredictor:
    """The predictor of linear-kernel expansions over some of `points`, which are measured from `origin`."""
    n_classes = len(support.counts)
    outputs = output_numbers(n_classes, len(intercepts))
    if is_sparse(points):
        others, positions = support.coefficients.nonzero()
        labels = np.arange(n_classes).repeat(support.counts)[positions]
        entries = support.coefficients[others, positions], (outputs[labels, others], support.support[positions])
        coef = sparse.csr_array(entries, shape=(len(intercepts), points.shape[0])) @ points
    else:
        coef = np.zeros((len(intercepts), points.shape[1]))
        for own_outputs, own in zip(outputs, support.positions_by_class(), strict=True):
            coef[own_outputs] += support.coefficients[:, own] @ points[support.support[own]]
    if origin is not None:
        intercepts = intercepts - dots(coef, origin)[:, 0]
    return LinearPredictor(coef, intercepts)


def check_coefficients(*arrays: Array) -> None:
    if not all(np.isfinite(array).all() for array in arrays):
        raise ValueError("The coefficients overflow. Scale the features and the target, or strengthen the penalty.")
