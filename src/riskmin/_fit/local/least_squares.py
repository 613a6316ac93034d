"""Least squares on rows in memory, where all targets share one factorisation."""

import functools
from dataclasses import replace

import numpy as np

from riskmin._fit.assembly import linear_predictor
from riskmin._fit.backend import Result, WarmStart
from riskmin._fit.least_squares import LeastSquaresDiagnostics, LeastSquaresUnits
from riskmin._fit.local.data import Points, TrainingData
from riskmin._fit.local.path import RegularisationPath
from riskmin._fit.plan import Options, Plan
from riskmin._problem import Penalty
from riskmin._runtime.workers import Workers
from riskmin._solvers.linear.least_squares import automatic_methods, solve_by_factor, solve_by_gram, solve_iteratively
from riskmin._solvers.linear.normal_equations import ColumnGram, RowGram, gram_of
from riskmin._solvers.linear.ridge_path import RidgePath
from riskmin._solvers.solution import Method, Solution, Stop
from riskmin._spaces.design import Basis, design_of
from riskmin.certificate import Tolerance, objective_certificate

_DEFAULT_MAX_ITER = {"iterative": 50_000, "gd": 100_000}


class LeastSquaresSpace:
    """The linear functions of the features, which are read in place."""

    def __init__(self, plan: Plan, data: TrainingData, workers: Workers, path: RegularisationPath | None) -> None:
        points = Points.unmerged(data, plan)
        design, scaling = design_of(data.X, points.rows, workers, intercept=plan.intercept, copy=False)
        y = points.y.reshape(len(points), -1)
        self._units = LeastSquaresUnits.of(scaling, y.min(axis=0), y.max(axis=0), points.weights.max())
        self._problem = self._units.problem(design, y, points.weights)
        self._is_path = path is not None and path.n_fits > 1

    def solve(self, plan: Plan, options: Options, start: WarmStart) -> Result:
        assert options.method is not None
        methods = automatic_methods(self._problem.space.shape) if options.method == "auto" else [options.method]
        if options.method == "auto" and (by_gram := self._solve_by_gram(plan, options)):
            return self._result(plan, by_gram, "direct", None)
        if self._is_path and methods[0] == "direct" and self._ridge_path.is_accurate:
            return self._result(plan, self._solve_on_path(plan), "direct", None)

        for method in methods:
            # With a factorisation to fall back on, iterating may cost about as much as that, and no more.
            has_fallback = method != methods[-1]
            default = min(self._problem.space.shape) if has_fallback else _DEFAULT_MAX_ITER.get(method)
            solutions = self._solve_by(method, plan, replace(options, max_iter=options.max_iter or default))
            is_finished = all(each.certificate.converged or each.stop is Stop.TIME_LIMIT for each in solutions)
            if is_finished or options.max_iter:
                break
        basis = self._basis if method == "direct" else None
        diagnostics = self._units.diagnostics(solutions, basis, float(self._problem.cost.sum()))
        return self._result(plan, solutions, method, diagnostics)

    @functools.cached_property
    def _basis(self) -> Basis:
        return Basis.of(self._problem.space, self._problem.scaling, self._problem.cost)

    @functools.cached_property
    def _ridge_path(self) -> RidgePath:
        return RidgePath(self._problem, self._basis)

    @functools.cached_property
    def _gram(self) -> RowGram | ColumnGram | None:
        is_direct = automatic_methods(self._problem.space.shape) == ["direct"]
        return gram_of(self._problem, may_be_tall=is_direct and not self._is_path)

    def _solve_by_gram(self, plan: Plan, options: Options) -> list[Solution] | None:
        """Solve the normal equations, if every target has a penalty, and that is both quicker and accurate."""
        least_l2 = min(plan.penalty_of(targets).l2 for targets in plan.targets) / self._units.weight_unit
        if not least_l2 > 1e-200 or (gram := self._gram) is None:
            return None

        def solve(columns: list[int], penalty: Penalty) -> list[Solution]:
            problem = replace(self._problem, y=self._problem.y[columns], penalty=penalty)
            return solve_by_gram(problem, gram, options.tol_for(plan))

        try:
            solutions = self._units.solve_by_penalty(plan, solve)
        except np.linalg.LinAlgError:
            return None
        return solutions if all(solution.certificate.converged for solution in solutions) else None

    def _solve_by(self, method: Method, plan: Plan, options: Options) -> list[Solution]:
        tol = options.tol_for(plan)

        def solve(columns: list[int], penalty: Penalty) -> list[Solution]:
            problem = replace(self._problem, y=self._problem.y[columns], penalty=penalty)
            if method == "direct":
                return solve_by_factor(problem, self._basis, tol)
            limits = [options.limits(Tolerance(tol), 1 / len(plan.targets)) for _ in columns]
            return solve_iteratively(problem, limits, plain=method == "gd")

        return self._units.solve_by_penalty(plan, solve)

    def _solve_on_path(self, plan: Plan) -> list[Solution]:
        """Solve from the singular values, with no pass over the rows, and so with no certificate."""

        def solve(columns: list[int], penalty: Penalty) -> list[Solution]:
            w, objectives = self._ridge_path.solve(penalty.l2 / 2)
            return [Solution(w[k], None, 0, Stop.SOLVED, objective_certificate(objectives[k])) for k in columns]

        return self._units.solve_by_penalty(plan, solve)

    def _result(
        self, plan: Plan, solutions: list[Solution], method: Method, diagnostics: LeastSquaresDiagnostics | None
    ) -> Result:
        restored = self._units.restore(solutions)
        predictor = linear_predictor(plan, self._units.scaling, restored)
        return Result(predictor=predictor, solutions=restored, solver=method, diagnostics=diagnostics)
