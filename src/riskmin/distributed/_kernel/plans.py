"""Plans in a kernel's whole Hilbert space, each of whose problems is solved on a working set of its own."""

import functools
from dataclasses import replace
from typing import Any

import numpy as np

from riskmin._base.estimator import generator
from riskmin._fit import assembly
from riskmin._fit.backend import Result
from riskmin._fit.calibration import PairScalings
from riskmin._fit.pair_solutions import PairSolutions
from riskmin._fit.plan import Options, Plan
from riskmin._fit.predictors import KernelPredictor, LinearPredictor
from riskmin._fit.statistics import regression_tolerance
from riskmin._runtime.workers import Workers
from riskmin._solvers.solution import Limits, Solution
from riskmin._spaces.gram import centred
from riskmin.certificate import Tolerance
from riskmin.distributed._engine.chunk import Chunk
from riskmin.distributed._engine.requests import single_request
from riskmin.distributed._kernel.budget import RowBudget
from riskmin.distributed._kernel.calibration import fit_platt_scalings
from riskmin.distributed._kernel.subproblem import ChunkedKernelProblem, solve_subproblem
from riskmin.distributed._kernel.working_set import WorkingSet, no_worse_than_constant, solve_on_working_set
from riskmin.distributed._problem import ChunkedProblem, TargetTable
from riskmin.distributed._spaces import KernelSpace
from riskmin.distributed._statistics.first_round import CheckedData
from riskmin.distributed._statistics.sampling import ImportanceSample, draw_sample
from riskmin.kernels import Linear

# The first working set of each problem has so many rows, but no more than a share of all.
_FIRST_ROWS = 3000
_FIRST_SHARE = 0.1
# The share of the progress bar for the fits to all rows, where those of a calibration follow.
_SHARE_BEFORE_CALIBRATION = 0.3


def solve_exact(
    plan: Plan, kernel: Any, options: Options, data: CheckedData, workers: Workers
) -> tuple[Result, ImportanceSample]:
    """Return the result, and the sample that the fit started from."""
    alternative = _landmark_alternative(plan)
    if data.row_stats.n_rows >= 2**31:
        raise ValueError(
            f"X has {data.row_stats.n_rows:,} rows, but support_ counts in 32 bits. Use landmarks: {alternative}."
        )
    data = data._replace(dataset=data.dataset.with_fixed_order())
    budget = RowBudget(data.dataset.cluster.memory_limit, data.bytes_per_row, alternative)
    size = min(_FIRST_ROWS * max(plan.n_classes / 2, 1), _FIRST_SHARE * data.n_rows, budget.max_rows / 2)
    sample = data.dataset.run(draw_sample(data, size))

    space = KernelSpace(kernel)
    if type(kernel) is Linear:
        _, centre = centred(sample.rows.X, np.arange(len(sample.rows.y)))
        space = KernelSpace(kernel, centre)
    problems = {
        k: ChunkedProblem(space, plan.loss, TargetTable.of(plan, targets, plan.C, data))
        for k, targets in enumerate(plan.targets)
        if targets.constant is None
    }
    tol = options.tol_for(plan)
    tolerance = Tolerance(tol) if plan.n_classes > 1 else regression_tolerance(tol, sample.rows.y, sample.rows.weights)
    silent_limits = options.limits(tolerance, 0.0)
    if sum(problem.targets.n_rows for problem in problems.values()) > budget.max_rows:
        _check_support_will_fit([*problems.values()], sample, silent_limits, budget, data, workers)

    progress_share = (1.0 if plan.calibration is None else _SHARE_BEFORE_CALIBRATION) / len(problems)
    limits = [options.limits(tolerance, progress_share) for _ in problems]
    working_sets = _solve_all([*problems.values()], sample, limits, budget, data, workers)
    result = _assemble(plan, space, data, dict(zip(problems, working_sets, strict=True)))

    if plan.calibration is not None:
        salt = generator(plan.calibration.random).random()
        fits = list(zip(problems.values(), working_sets, strict=True))
        scalings = fit_platt_scalings(data, fits, salt, silent_limits, budget, workers)
        slopes, offsets = np.zeros((2, len(plan.targets)))
        slopes[list(problems)], offsets[list(problems)], converged = zip(*scalings, strict=True)
        result = replace(result, calibration=PairScalings(slopes, offsets, all(converged)))
    return result, sample


def _landmark_alternative(plan: Plan) -> str:
    if plan.n_classes > 1:
        return "ERMClassifier(landmarks=1000)"
    return 'ERMRegressor("epsilon_insensitive", landmarks=1000)'


def _check_support_will_fit(
    problems: list[ChunkedKernelProblem],
    sample: ImportanceSample,
    limits: Limits,
    budget: RowBudget,
    data: CheckedData,
    workers: Workers,
) -> None:
    """Refuse at once if the support vectors will not fit.

    A row that has a loss is a support vector. A fit to a sample, with the cost of all rows, overfits, and so has a
    loss on a smaller share of its rows than the final model will.
    """
    rough = replace(limits, tolerance=replace(limits.tolerance, tol=max(limits.tolerance.tol, 0.1)), max_iter=10**6)
    samples = [problem.sample_rows(sample.rows) for problem in problems]
    algorithms = [
        single_request(solve_subproblem(problem, rows, None, rough, workers.memory))
        for problem, rows in zip(problems, samples, strict=True)
    ]
    results = data.dataset.run_all(algorithms, n_jobs=workers.threads)
    min_support = 0.0
    for problem, rows, result in zip(problems, samples, results, strict=True):
        is_at_bound = np.abs(result.solution.coef) >= rows.weights
        min_support += float(problem.targets.select(sample.rows, sample.multiplicity) @ is_at_bound)
    if min_support > budget.max_rows:
        rounded = float(f"{min_support:.2g}")
        budget.refuse(f"would have about {rounded:,.0f} or more, to judge by a sample")


def _solve_all(
    problems: list[ChunkedKernelProblem],
    sample: ImportanceSample,
    limits: list[Limits],
    budget: RowBudget,
    data: CheckedData,
    workers: Workers,
) -> list[WorkingSet]:
    """Solve the problems in shared rounds. The sample, with its rows' own weights, is the first working set."""
    first_rows = sample.rows._replace(weights=sample.rows.weights / sample.multiplicity)
    solves = [
        solve_on_working_set(problem, problem.sample_rows(first_rows), None, own_limits, workers.memory, budget)
        for problem, own_limits in zip(problems, limits, strict=True)
    ]
    working_sets = data.dataset.run_all(solves, n_jobs=workers.threads)
    fallbacks = [
        no_worse_than_constant(problem, working_set, sample.rows, own_limits.tolerance)
        for problem, working_set, own_limits in zip(problems, working_sets, limits, strict=True)
    ]
    return data.dataset.run_all(fallbacks)


def _assemble(plan: Plan, space: KernelSpace, data: CheckedData, working_sets: dict[int, WorkingSet]) -> Result:
    """Assemble the model as if the support vectors were all the rows, and then number them among all."""
    supports = {}
    for k, (rows, solution) in working_sets.items():
        positive_class, negative_class = plan.targets[k].classes or (0, 0)
        labelled = rows._replace(y=np.where(rows.y > 0, positive_class, negative_class))
        supports[k] = labelled.take(np.flatnonzero(solution.coef))
    union = functools.reduce(Chunk.concat, supports.values())
    _, first_rows = np.unique(union.ids, return_index=True)
    union = union.take(first_rows)

    def on_union(k: int) -> Solution:
        if k not in working_sets:
            return assembly.constant_solution(plan.targets[k], positive_definite=space.kernel.positive_definite)
        solution = working_sets[k].solution
        indices = union.ids.searchsorted(supports[k].ids)
        return replace(solution, coef=solution.coef[solution.coef != 0], indices=indices)

    solutions = PairSolutions(union.y, plan.n_classes, positive_definite=space.kernel.positive_definite)
    for k in range(len(plan.targets)):
        solutions.put(k, on_union(k))
    among_union = solutions.support_points()
    intercepts = solutions.table.intercepts
    assembly.check_coefficients(among_union.coefficients)
    vectors = union.X[among_union.support]
    support = replace(among_union, support=data.row_stats.positions(union.ids)[among_union.support])
    predictor: KernelPredictor | LinearPredictor
    if space.centre is None:
        predictor = KernelPredictor(space.kernel, vectors, support, intercepts)
    else:
        predictor = assembly.primal_predictor(among_union, intercepts, space.points(union.X), space.centre)
    assembly.check_coefficients(predictor.intercepts)
    return Result(predictor=predictor, solutions=solutions, solver="decomposition", support=support, rows=vectors)
