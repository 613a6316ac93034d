"""Plans in a kernel's whole Hilbert space, on rows in memory."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from riskmin._fit import assembly
from riskmin._fit.backend import Result, WarmStart
from riskmin._fit.calibration import FOLDS, PairScalings, PlattScaling
from riskmin._fit.device import advise_on_device
from riskmin._fit.local.batches import BatchSolver
from riskmin._fit.local.data import Points, Subset, TrainingData
from riskmin._fit.local.path import HeldOutScores, RegularisationPath
from riskmin._fit.local.platt import assign_folds, calibrate
from riskmin._fit.pair_solutions import PairSolutions
from riskmin._fit.plan import Options, Plan
from riskmin._fit.predictors import KernelPredictor, LinearPredictor
from riskmin._fit.statistics import kernel_spread, kernel_variance, regression_tolerance
from riskmin._fit.support_vectors import SupportVectors
from riskmin._fit.units import TargetUnits, check_costs, score_scale
from riskmin._problem import KernelProblem, Problem
from riskmin._runtime.types import Indices, Rows, Vector
from riskmin._runtime.warnings import advise
from riskmin._runtime.workers import Workers
from riskmin._solvers.kernel.path import KernelPath
from riskmin._solvers.kernel.smooth.spectral import SpectralRidge
from riskmin._solvers.solution import Solution
from riskmin._solvers.solve import Start, Workspace, solve
from riskmin._spaces.gram import Gram, KernelEvaluator, bind, bind_for_training, centred
from riskmin.certificate import Tolerance
from riskmin.kernels import Linear
from riskmin.losses import MarginLoss, OneClassHinge

# Nanoseconds for the columns of a pair's support vectors. Below this, threads only fight over the interpreter.
_WORTH_A_THREAD = 5e5
# A pair on a GPU leaves the CPU little but Python to run, so more threads than this do the same.
_MAX_GPU_THREADS = 4


class _Answer(NamedTuple):
    solution: Solution
    scaling: PlattScaling | None = None
    #: The factor on the costs at which the C form has a nu form's answer.
    cost_factor: float = 1.0


class ExactSpace:
    """A kernel bound to the merged rows. Unless it is on a path, it solves one plan and frees its kernel values."""

    def __init__(
        self, plan: Plan, kernel: Any, data: TrainingData, workers: Workers, path: RegularisationPath | None
    ) -> None:
        self._kernel = kernel
        self._data = data
        self._workers = workers
        self._path = path
        self._points = Points.merged(data)
        self._workspaces: dict[int | None, Workspace] = {}
        self._held_out: HeldOutScores | None = None
        #: For the linear kernel, the points that are solved on, and the origin from which they are measured.
        self._features: tuple[Rows, Rows | None] | None = None
        self._evaluator = self._bind(plan)
        advise_on_device(self._evaluator, len(self._points), workers)
        self._batches = BatchSolver(self._points, self._evaluator, workers, path)
        #: The points' variance in the kernel's space.
        self.variance = kernel_variance(self._evaluator, self._points.weights) if path is None else None

    def solve(self, plan: Plan, options: Options, start: WarmStart) -> Result:
        solutions: tuple[Solution, ...] | PairSolutions
        if plan.scheme == "one-vs-one" or plan.duals == "support vectors":
            solutions = self._solve_pairs(plan, options, start.support)
        else:
            shares = self._points.shares(plan, range(len(plan.targets)))
            solutions = tuple(self._solve_one(plan, k, options, share).solution for k, share in enumerate(shares))
        if self._path is None:  # Their copies of the data make room for the support vectors.
            del self._evaluator, self._workspaces, self._batches

        support, predictor = self._predictor(plan, solutions)
        rows = None
        if plan.duals == "support vectors":
            keep = self._data.kernel_input.keep
            rows = predictor.vectors if isinstance(predictor, KernelPredictor) else keep(self._data.X, support.support)
        return Result(
            predictor=predictor,
            solutions=solutions,
            solver="decomposition" if plan.has_kinks else "newton",
            calibration=solutions.scalings()
            if plan.calibration and isinstance(solutions, PairSolutions)
            else PairScalings(),
            support=support if plan.duals == "support vectors" else None,
            rows=rows,
        )

    def _bind(self, plan: Plan) -> KernelEvaluator:
        X = self._data.X
        rows = self._data.unique.first_rows
        if type(self._kernel) is Linear:
            # Where the dual coefficients sum to 0, moving the origin changes only the intercept.
            self._features = (X[rows], None) if isinstance(plan.loss, OneClassHinge) else centred(X, rows)
            return bind(self._kernel, self._features[0])

        if self._path is None:
            evaluator = bind_for_training(self._kernel, X, rows, self._workers)
            if plan.has_kinks:  # `cache_size` is for kernel values, besides the solver's copy of the points.
                self._workers.memory += evaluator.point_bytes
        else:
            evaluator, self._held_out = self._path.bind(self._kernel, X, self._data.unique, self._workers)
        _check_diagonal(evaluator, len(rows))
        return evaluator

    def _solve_pairs(self, plan: Plan, options: Options, warm: SupportVectors | None) -> PairSolutions:
        """Solve class pairs, or a kernel machine's single problem: in batches, and then the rest one by one."""
        points = self._points
        folds = None
        if plan.calibration is not None:
            folds = assign_folds(plan.calibration, self._data, points, self._evaluator, self._workers)
        solutions = PairSolutions(points.y, plan.n_classes, positive_definite=self._evaluator.positive_definite)
        if warm is None:
            self._batches.solve(plan, options, folds, solutions.table)
        unsolved = solutions.unsolved()
        if not unsolved:
            return solutions
        shares = dict(zip(unsolved, points.shares(plan, unsolved), strict=True))

        def solve_pair(k: int) -> int:
            def start_on(indices: Indices) -> Vector | None:
                if warm is not None:
                    return self._warm_coefficients(warm, plan.targets[k].classes)[indices]
                start = solutions.take_start(k, indices)
                return start if options.max_iter is None and start.any() and np.isfinite(start).all() else None

            solved = self._solve_one(plan, k, options, shares[k], start_on, folds)
            solutions.put(k, *solved)
            return len(solved.solution.coef)

        self._schedule(plan, solve_pair, sorted(unsolved, key=shares.__getitem__, reverse=True))
        return solutions

    def _schedule(self, plan: Plan, solve_pair: Callable[[int], int], order: list[int]) -> None:
        """Solve class pairs side by side where that repays the threads. `solve_pair` counts their support vectors."""
        if len(order) == 1 or not plan.has_kinks:
            self._workers.map(solve_pair, order)
            return

        ns_per_value = self._evaluator.ns_per_value * (1 if plan.calibration is None else 1 + FOLDS)
        sizes = {k: self._points.size(plan.targets[k]) for k in order}
        support_share = 1.0
        first = order[0]
        if _WORTH_A_THREAD < sizes[first] ** 2 * ns_per_value < 50 * _WORTH_A_THREAD:  # It depends, so one pair shows.
            support_share = solve_pair(first) / sizes.pop(first)
        is_large = {k: support_share * size**2 * ns_per_value > _WORTH_A_THREAD for k, size in sizes.items()}
        max_threads = _MAX_GPU_THREADS if self._evaluator.is_on_gpu else None
        self._workers.map(solve_pair, [k for k in sizes if is_large[k]], max_threads)
        for k in sizes:
            if not is_large[k]:
                solve_pair(k)

    def _solve_one(
        self,
        plan: Plan,
        k: int,
        options: Options,
        share: float,
        start_on: Callable[[Indices], Vector | None] = lambda _: None,
        folds: Indices | None = None,
    ) -> _Answer:
        targets = plan.targets[k]
        if targets.constant is not None:
            definite = self._evaluator.positive_definite
            return _Answer(assembly.constant_solution(targets, positive_definite=definite))

        objective = plan.objective(targets)
        subset = self._points.subset(plan, targets, objective.C)
        if not plan.allows_any_cost:
            check_costs(subset.cost, plan.loss, objective)
        workspace = self._workspace(plan, k, subset.indices)
        gram = Gram(self._evaluator, subset.indices, self._workers) if workspace.path is None else workspace.path.gram
        problem = Problem(
            gram, plan.loss, subset.y, subset.cost, intercept=plan.intercept, n_classes=len(targets.classes), nu=plan.nu
        )
        if isinstance(plan.loss, OneClassHinge):
            assert plan.nu is not None
            problem = replace(problem, total=plan.nu * float(subset.weights.sum()), nu=None)

        share_of_fit = share if folds is None else share / (1 + FOLDS)
        limits = options.limits(tolerance_of(plan, options, problem, subset), share_of_fit)
        if plan.has_kinks:
            solution = solve(problem, limits, Start(start_on(subset.indices)), workspace)
        else:
            units = TargetUnits.of(problem, subset.weights)
            solution = units.restore(solve(units.apply(problem), limits, None, workspace))
        limits.monitor.report(1.0)

        scaling = None
        if folds is not None:
            limits = options.limits(limits.tolerance, share - share_of_fit)
            scaling = calibrate(problem, solution, subset.weights, folds[subset.indices], limits)
        cost_factor = 1.0 if solution.cost is None else float(solution.cost[0] / subset.cost[0])
        _keep_support(solution, subset.indices)
        return _Answer(assembly.as_planned(solution, plan, targets), scaling, cost_factor)

    def _workspace(self, plan: Plan, k: int, indices: Indices) -> Workspace:
        """Smooth problems on all the points share their factors. Along a path, each problem with kinks has its own."""
        path = self._path
        n_points = len(self._points)
        if not plan.has_kinks:
            if len(indices) < n_points:
                return Workspace()
            may_diagonalise = path is not None and SpectralRidge.is_worthwhile(n_points, path.n_fits, path.memory)
            return self._workspaces.setdefault(None, Workspace(may_diagonalise=may_diagonalise))
        if path is None:
            return Workspace()
        if k not in self._workspaces:
            # The matrices of all pairs take at most twice the room of the whole matrix.
            matrix_bytes = 4 * n_points**2 * (2 if plan.n_classes > 2 else 1)
            may_hold = path.n_fits > 1 and matrix_bytes <= path.memory
            kernel_path = KernelPath(Gram(self._evaluator, indices, self._workers), may_hold=may_hold)
            self._workspaces[k] = Workspace(path=kernel_path, trusts_path=path.only_predicts)
        return self._workspaces[k]

    def _warm_coefficients(self, warm: SupportVectors, pair: tuple[int, ...]) -> Vector:
        """Each point's coefficient in an earlier model of the same rows."""
        positions, values = warm.of_pair(*(pair or (0, 0)))
        return self._data.unique.merge(np.bincount(warm.support[positions], values, len(self._data.y)))

    def _predictor(
        self, plan: Plan, solutions: tuple[Solution, ...] | PairSolutions
    ) -> tuple[SupportVectors, KernelPredictor | LinearPredictor]:
        """The support vectors among the rows, and the predictor."""
        among_points = None
        if not isinstance(solutions, PairSolutions):
            coef, intercepts = assembly.stacked(plan, solutions, len(self._points))
            among_points = SupportVectors.used_by_outputs(coef)
        else:
            intercepts = solutions.table.intercepts
            if plan.duals != "support vectors" and len(solutions) == 1:
                among_points = SupportVectors.used_by_outputs(solutions.table.coefficients)
            elif plan.duals != "support vectors" or self._features is not None:
                among_points = solutions.support_points()

        if plan.duals == "support vectors" and isinstance(solutions, PairSolutions):
            unit_costs = np.zeros(len(self._points)) + self._points.unit_costs(plan, plan.C)
            support = solutions.support_rows(self._data.unique, unit_costs, may_overwrite=self._path is None)
        else:
            assert among_points is not None
            support = replace(among_points, support=self._data.unique.first_rows[among_points.support])
        assembly.check_coefficients(support.coefficients)

        predictor: KernelPredictor | LinearPredictor
        if self._features is None:
            vectors = self._data.kernel_input.keep(self._data.X, support.support)
            predictor = KernelPredictor(self._kernel, vectors, support, intercepts)
            predictor.shortcut = self._held_out
        else:
            assert among_points is not None
            predictor = assembly.primal_predictor(among_points, intercepts, *self._features)
        assembly.check_coefficients(predictor.intercepts)
        return support, predictor


def tolerance_of(plan: Plan, options: Options, problem: KernelProblem, subset: Subset) -> Tolerance:
    """The tolerance for scores of the size that this problem has."""
    tol = options.tol_for(plan)
    if problem.total:
        # No target sets the size of the scores, so a small or flat kernel makes all their differences small.
        spread = kernel_spread(problem.space, subset.weights)
        return Tolerance(tol, problem.total * min(spread or 1.0, 1.0))
    if isinstance(plan.loss, MarginLoss) or not plan.has_kinks:
        return Tolerance(tol)
    if options.tol is None:  # A given tol is absolute once y varies by more than 1. The default follows y's units.
        tol *= max(score_scale(plan.loss, subset.y, subset.weights), 1.0)
    return regression_tolerance(tol, subset.y, subset.weights)


def _keep_support(solution: Solution, indices: Indices) -> None:
    """Cut a solution on these points down to those with a coefficient. One of a single output gets a vector of them."""
    coef = solution.coef[0] if len(solution.coef) == 1 and solution.coef.ndim == 2 else solution.coef
    used = np.flatnonzero(coef if coef.ndim == 1 else coef.any(axis=0))
    solution.coef = coef.take(used, axis=-1)
    solution.indices = indices[used]


def _check_diagonal(evaluator: KernelEvaluator, n_points: int) -> None:
    """With k(x, x) = 0 throughout, the only true kernel is 0."""
    if n_points < 2 or evaluator.diagonal(np.arange(min(n_points, 8))).any():
        return
    if not evaluator.diagonal(np.arange(n_points)).any():
        advise(
            "The kernel is 0 between every row and itself, so the model is meaningless. A kernel measures likeness: "
            "if this is a distance d, try exp(-gamma d). If it counts parts of text, check that the rows have any."
        )
