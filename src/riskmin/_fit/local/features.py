"""Plans on a design matrix: that of the features themselves, or any other."""

from collections.abc import Callable
from dataclasses import replace
from typing import Literal

from riskmin._fit.assembly import as_planned, constant_solution, linear_predictor
from riskmin._fit.backend import Result, WarmStart
from riskmin._fit.landmarks import Landmarks
from riskmin._fit.local.data import Points, TrainingData, largest_first
from riskmin._fit.local.path import RegularisationPath
from riskmin._fit.plan import Options, Plan
from riskmin._fit.units import TargetUnits, check_costs
from riskmin._problem import LinearProblem, Problem
from riskmin._runtime.types import Array, Matrix, Vector
from riskmin._runtime.workers import Workers
from riskmin._solvers.linear.joint_hessian import JointHessian
from riskmin._solvers.linear.one_vs_rest import joint_groups, solve_jointly, suits_joint_solve
from riskmin._solvers.linear.piecewise import EXACT_BELOW
from riskmin._solvers.solution import Limits, Solution
from riskmin._solvers.solve import Start, reads_few_columns, solve
from riskmin._spaces.design import ColumnScaling, Design, design_of

#: Solves a problem from a start, given the indices of its points.
Solver = Callable[[LinearProblem, Limits, Start, Array], Solution]


class DesignProblems:
    """Poses each problem of a plan on a design, in its own units. On a path, each starts from its last answer."""

    def __init__(
        self, design: Design, scaling: ColumnScaling, points: Points, *, is_path: bool, is_whitened: bool = False
    ) -> None:
        self._design = design
        self._scaling = scaling
        self._points = points
        self._is_path = is_path
        self._is_whitened = is_whitened
        #: On a path, each problem's last coefficients and its duals for a unit of cost, in the solver's units.
        self._last: dict[int, Start] = {}

    def solve(
        self, plan: Plan, options: Options, warm: WarmStart, solver: Solver, *, in_threads: bool
    ) -> tuple[Solution, ...]:
        """The solutions. Their duals are for a unit of cost, and are kept only if the plan asks for them."""
        shares = self._points.shares(plan, range(len(plan.targets)))
        last_fit = warm.predictor
        warm_w = None if last_fit is None else self._scaling.to_design(last_fit.coef, last_fit.intercepts)

        def start_of(k: int, problem: LinearProblem, units: TargetUnits) -> Start:
            return self._start(plan, k, problem, units, warm_w, warm.unit_duals)

        joint = self._solve_jointly(plan, options, start_of) if plan.scheme == "one-vs-rest" else {}

        def solve_one(k: int) -> Solution:
            targets = plan.targets[k]
            if targets.constant is not None:
                return constant_solution(targets)
            problem, indices, units = self.pose(plan, k)
            limits = options.design_limits(plan, shares[k])
            rough = joint.pop(k, None)
            if rough is None:
                solution = solver(problem, limits, start_of(k, problem, units), indices)
            elif rough.certificate.converged and limits.tolerance.tol >= EXACT_BELOW:
                solution = rough
            else:
                assert limits.max_iter is not None
                limits = replace(limits, max_iter=limits.max_iter - rough.n_iter)
                solution = solver(problem, limits, Start(rough.coef, rough.dual), indices)
                solution.n_iter += rough.n_iter
            limits.monitor.report(1.0)

            keeps_duals = self._is_path or plan.duals == "for a warm start"
            unit_duals = solution.dual / problem.cost if keeps_duals and solution.dual is not None else None
            if self._is_path:
                self._last[k] = Start(solution.coef, unit_duals)
            solution.dual = unit_duals if plan.duals == "for a warm start" else None
            return as_planned(units.restore(options.design_stop(solution)), plan, targets)

        order = largest_first(shares)
        solutions = self._design.workers.map(solve_one, order) if in_threads else map(solve_one, order)
        by_problem = dict(zip(order, solutions, strict=True))
        return tuple(by_problem[k] for k in range(len(plan.targets)))

    def _solve_jointly(
        self, plan: Plan, options: Options, start_of: Callable[[int, LinearProblem, TargetUnits], Start]
    ) -> dict[int, Solution]:
        """The answers, which may be rough, of a joint solve of one-vs-rest problems. There are none unless it suits."""
        n_problems = len(plan.targets)
        if n_problems == 1 or not suits_joint_solve(problem := self.pose(plan, 0)[0], n_problems):
            return {}
        if problem.space is not self._design:
            return {}
        hessian = JointHessian(problem)
        solutions: dict[int, Solution] = {}
        for group in joint_groups(n_problems, len(self._points)):
            posed = [self.pose(plan, k) for k in group]
            starts = [start_of(k, problem, units).coef for k, (problem, _, units) in zip(group, posed, strict=True)]
            found = solve_jointly([each[0] for each in posed], starts, hessian, options.design_limits(plan, 0))
            solutions |= zip(group, found, strict=True)
        return solutions

    def _start(
        self,
        plan: Plan,
        k: int,
        problem: LinearProblem,
        units: TargetUnits,
        warm_w: Matrix | None,
        warm_duals: tuple[Vector | None, ...],
    ) -> Start:
        """Where a problem starts: at the estimator's last fit, or at its own last answer on a path."""
        if warm_w is None:
            w, unit_duals = self._last.get(k, Start())
        else:
            w = (warm_w if plan.scheme == "multinomial" else warm_w[k]).copy()
            w[..., :1] -= units.origin  # which is 0 if there is no intercept
            w /= units.unit
            unit_duals = warm_duals[k] if len(warm_duals) == len(plan.targets) else None
            if unit_duals is not None:
                unit_duals = unit_duals / units.unit
        if unit_duals is None or len(unit_duals) != len(problem.cost):
            return Start(w)
        return Start(w, unit_duals * problem.cost)

    def pose(self, plan: Plan, k: int) -> tuple[LinearProblem, Array, TargetUnits]:
        """The plan's problem k in the solver's units, with the indices of its points and those units."""
        targets = plan.targets[k]
        objective = plan.objective(targets)
        subset = self._points.subset(plan, targets, objective.C)
        check_costs(subset.cost, plan.loss, objective)
        is_whole = len(subset.indices) == len(self._points)
        problem = Problem(
            self._design if is_whole else self._design.take(subset.indices),
            plan.loss,
            subset.y,
            subset.cost,
            objective.penalty.scaled(self._scaling),
            plan.intercept,
            n_classes=len(targets.classes),
            scaling=self._scaling,
            is_whitened=self._is_whitened,
        )
        units = TargetUnits.of(problem, subset.weights)
        return units.apply(problem), subset.indices, units


class FeatureSpace:
    """The linear functions of the features. Any `landmarks` that were asked for span them all."""

    def __init__(
        self,
        plan: Plan,
        data: TrainingData,
        points: Points,
        workers: Workers,
        path: RegularisationPath | None,
        landmarks: Landmarks | None = None,
    ) -> None:
        copy: bool | Literal["if sparse"] = "if sparse" if reads_few_columns(plan.loss, plan.penalty) else True
        design, self._scaling = design_of(data.X, points.rows, workers, intercept=plan.intercept, copy=copy)
        self._problems = DesignProblems(design, self._scaling, points, is_path=path is not None)
        self._landmarks = landmarks

    def solve(self, plan: Plan, options: Options, start: WarmStart) -> Result:
        solutions = self._problems.solve(plan, options, start, self._solve_problem, in_threads=True)
        return Result(
            predictor=linear_predictor(plan, self._scaling, solutions),
            solutions=solutions,
            solver="linear",
            landmarks=None if self._landmarks is None else self._landmarks.published,
        )

    def _solve_problem(self, problem: LinearProblem, limits: Limits, start: Start, indices: Array) -> Solution:
        solution = solve(problem, limits, start)
        if self._landmarks is not None:
            solution.certificate = replace(solution.certificate, restricted_to=self._landmarks.description)
        return solution
