"""What the back ends share of a least-squares fit: its units, its targets' penalties, and its diagnostics."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np

from riskmin._fit.plan import Plan
from riskmin._problem import LinearProblem, Penalty, Problem
from riskmin._runtime.types import Array, Vector
from riskmin._solvers.solution import Solution
from riskmin._spaces.design import Basis, ColumnScaling, Design
from riskmin._spaces.design.columns import exact_centre, exact_scale
from riskmin.certificate import rescaled
from riskmin.losses import Squared


class LeastSquaresDiagnostics(NamedTuple):
    """What a fit has learnt besides its coefficients. A factorisation has a `basis`, and iterating a `risk_curve`."""

    basis: Basis | None
    #: The basis was made with the weights over this number.
    weight_unit: float
    total_weight: float
    #: For each target, the root of the weighted sum of squared residuals, with the weights in that unit.
    residual_norms: Vector
    risk_curve: Vector | None


class LeastSquaresUnits(NamedTuple):
    """Exact changes of the features, the targets and the weights, after which nothing overflows when squared."""

    scaling: ColumnScaling
    target_origins: Vector
    target_units: Vector
    weight_unit: float

    @classmethod
    def of(cls, scaling: ColumnScaling, low: Vector, high: Vector, heaviest: float) -> Self:
        """From each target's range, and the greatest weight."""
        origins = exact_centre(low, high) if scaling.intercept else np.zeros(len(low))
        units = exact_scale(np.maximum(high - origins, origins - low))
        return cls(scaling, origins, units, float(exact_scale(heaviest)) / 2)

    def problem(self, design: Design, y: Array, weights: Vector) -> LinearProblem:
        """The problem of all targets, as yet with no penalty."""
        targets = np.ascontiguousarray((y.reshape(len(y), -1) - self.target_origins).T) / self.target_units[:, None]
        return Problem(
            design,
            Squared(),
            targets,
            weights / self.weight_unit,
            Penalty(l2=0.0).scaled(self.scaling),
            self.scaling.intercept,
            scaling=self.scaling,
        )

    def solve_by_penalty(self, plan: Plan, solve: Callable[[list[int], Penalty], list[Solution]]) -> list[Solution]:
        """A solution for each target, from one call of `solve(columns, penalty)` for each distinct penalty."""
        groups: dict[float, list[int]] = {}
        for targets in plan.targets:
            groups.setdefault(targets.strength, []).append(targets.column)
        solutions: dict[int, Solution] = {}
        for strength, columns in sorted(groups.items()):
            penalty = plan.penalty.times(strength / self.weight_unit).scaled(self.scaling)
            solutions.update(zip(columns, solve(columns, penalty), strict=True))
        return [solutions[targets.column] for targets in plan.targets]

    def restore(self, solutions: Sequence[Solution]) -> tuple[Solution, ...]:
        """The solutions in the units of y and of the weights."""
        return tuple(
            replace(
                solution,
                coef=unit * solution.coef,
                remainder=None if solution.remainder is None else unit * solution.remainder,
                intercept=origin,
                certificate=rescaled(solution.certificate, unit, self.weight_unit, unit),
            )
            for solution, origin, unit in zip(
                solutions, self.target_origins.tolist(), self.target_units.tolist(), strict=True
            )
        )

    def diagnostics(self, solutions: Sequence[Solution], basis: Basis | None, total: float) -> LeastSquaresDiagnostics:
        """`solutions` and the `total` weight are in these units."""
        units = self.target_units
        risk_curve = None
        if basis is None:
            longest = max(len(solution.objectives) for solution in solutions)
            curves = [np.pad(each.objectives, (0, longest - len(each.objectives)), mode="edge") for each in solutions]
            with np.errstate(over="ignore"):
                risk_curve = units @ (units[:, None] * np.array(curves)) / total
        norms = units * np.sqrt([solution.loss_sum for solution in solutions])
        return LeastSquaresDiagnostics(basis, self.weight_unit, total * self.weight_unit, norms, risk_curve)
