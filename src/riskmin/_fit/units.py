"""The units in which a problem is solved, which keep its digits and its range."""

import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from riskmin._fit.plan import Objective
from riskmin._fit.statistics import bulk_deviation, rough_median
from riskmin._problem import Problem, has_kinks
from riskmin._runtime.types import Array, Vector
from riskmin._solvers.solution import Solution
from riskmin._spaces.design.columns import exact_scale
from riskmin.certificate import rescaled
from riskmin.losses import Deviance, Loss, MarginLoss, PiecewiseLoss
from riskmin.losses._dual import DualTerms


def score_scale(loss: Loss, y: Array, weights: Vector) -> float:
    """The size of the differences between the scores that fit these targets."""
    if isinstance(loss, MarginLoss | Deviance):
        return 1.0
    return bulk_deviation(y, weights) or float(np.abs(y).max()) or 1.0


class TargetUnits(NamedTuple):
    """A solver sees (y - origin) / unit. The unit is a power of two, so the change is exact.

    With a log link, the origin is that of the scores, and the solver sees y / exp(origin).
    """

    origin: float = 0.0
    unit: float = 1.0

    @classmethod
    def of(cls, problem: Problem[Any], weights: Vector) -> Self:
        """A regression's target is taken about its median. One whose residuals are squared also gets a size of 1."""
        if isinstance(problem.loss, MarginLoss):
            return cls()
        if isinstance(problem.loss, Deviance):
            size = float(weights / weights.sum() @ np.abs(problem.loss._check_target(problem.y)))
            return cls(math.log(size)) if size and problem.intercept and problem.loss.link == "log" else cls()
        origin = rough_median(problem.y) if problem.intercept else 0.0
        if has_kinks(problem.loss):
            return cls(origin)
        return cls(origin, float(exact_scale(score_scale(problem.loss, problem.y, weights))) / 2)

    def apply(self, problem: Problem[Any]) -> Problem[Any]:
        """The problem in these units, whose objective is the original's over unit^2."""
        if isinstance(problem.loss, MarginLoss):
            return problem
        if isinstance(problem.loss, Deviance):
            size = math.exp(self.origin)
            return replace(problem, y=problem.y / size, cost=problem.cost * size ** (2 - problem.loss.power))
        if has_kinks(problem.loss):
            return replace(problem, y=problem.y - self.origin)
        assert isinstance(problem.loss, PiecewiseLoss)
        return replace(
            problem,
            loss=_LossInUnits(problem.loss, self.unit),
            y=(problem.y - self.origin) / self.unit,
            penalty=replace(problem.penalty, l1=problem.penalty.l1 / self.unit),
        )

    def restore(self, solution: Solution) -> Solution:
        """The solution in the units of y."""
        if self == TargetUnits():
            return solution
        unit = self.unit
        certificate = rescaled(solution.certificate, unit, unit)
        if certificate.kind != "residual":  # whose violation is relative
            certificate = replace(certificate, violation=unit * (certificate.violation or 0.0))
        return replace(
            solution,
            coef=unit * solution.coef,
            dual=None if solution.dual is None else unit * solution.dual,
            intercept=unit * solution.intercept + self.origin,
            certificate=certificate,
        )


@dataclass(frozen=True)
class _LossInUnits(PiecewiseLoss):
    """L(unit y, unit z) / unit^2."""

    loss: PiecewiseLoss
    unit: float

    def value(self, y: Vector, score: Vector) -> Vector:
        ones = np.ones(len(y))
        return self._dual_terms(y, ones).value(y - score, ones)

    def _dual_terms(self, y: Vector, cost: Vector) -> DualTerms:
        terms = self.loss._dual_terms(y * self.unit, cost)
        return DualTerms(terms.lower / self.unit, terms.upper / self.unit, terms.epsilon / self.unit, terms.smoothing)


def check_costs(cost: Vector, loss: Loss, objective: Objective) -> None:
    """Refuse costs whose products with the residuals could leave the range of float64."""
    if has_kinks(loss) and not objective.penalty.l2:  # The problem is a linear program, which any scale suits.
        return
    with np.errstate(over="ignore"):
        if cost.min() > 1e-250 and cost.sum() < 1e250:
            return
    name = "C times sample_weight" if objective.factor == 1 else "sample_weight over 2 alpha"
    raise ValueError(f"{name} is out of range: it runs from {cost.min():g} to {cost.max():g}.")
