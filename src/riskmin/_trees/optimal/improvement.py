"""From the greedy tree to the best one.

The greedy tree's subtrees of depth 2 are replaced by optimal ones, then those of depth 3, and so on up to the root.
That costs little beside the last step, and leaves a better tree if time runs out.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from riskmin._design.columns import exact_scale
from riskmin._runtime.watch import Watch
from riskmin._runtime.workers import Workers
from riskmin._trees.greedy.growth import grow
from riskmin._trees.greedy.node import Limits
from riskmin._trees.optimal.plan import Plan
from riskmin._trees.optimal.sample import Sample
from riskmin._trees.optimal.search import Search
from riskmin._trees.splits import Splits
from riskmin._trees.summary import summarise
from riskmin._trees.target import SQUARED, ZERO_ONE, Target
from riskmin._typing import EPS, Indices, Matrix, Vector


class Found(NamedTuple):
    splits: Splits
    lower_bound: float
    is_complete: bool


def best_tree(X: Matrix, target: Target, depth: int, penalty: float, workers: Workers, watch: Watch) -> Found:
    """The tree of at most this depth with the least loss plus `penalty` a leaf, all in the target's units."""
    improver, rows = _Improver(X, target, penalty, workers, watch), np.arange(len(X))
    plan = improver.greedy(rows, depth)
    if depth < 2:  # there the greedy tree is the best, once no heavy row hides the light ones
        while (finer := improver.greedy(rows, depth, plan.objective)).objective < plan.objective:
            plan = finer
        return Found(plan.splits(), plan.objective, True)
    for reach in range(2, depth):
        plan = improver.improve_below(plan, rows, depth - reach, reach)
    plan, lower_bound, is_complete = improver.improve(plan, rows, depth, watch)
    return Found(plan.splits(), lower_bound, is_complete)


@dataclass(frozen=True)
class _Improver:
    X: Matrix
    target: Target
    penalty: float
    workers: Workers
    watch: Watch

    def greedy(self, rows: Indices, depth: int, ceiling: float | None = None) -> Plan:
        """The greedy tree on some rows. A `ceiling` on the objective may be given for a stump, which is exact."""
        X, target, loss = self.X[rows], self.target.take(rows), ZERO_ONE if self.target.classes else SQUARED
        if ceiling is not None:
            target = replace(target, cost=_capped(target, ceiling))
        criterion, numeric = loss if depth == 1 else SQUARED, np.full(X.shape[1], -1)
        splits = grow(X, numeric, target, criterion, Limits(max_depth=depth), self.workers, Watch())
        return Plan.of(splits, summarise(splits, splits.apply(X, self.workers), target, loss).loss + self.penalty)

    def improve_below(self, plan: Plan, rows: Indices, levels: int, depth: int) -> Plan:
        """Improve the subtrees that start so many levels down, or at a leaf before that."""
        if self.watch.expired:
            return plan
        if levels == 0 or plan.feature is None:
            return self.improve(plan, rows, depth, self.watch.silent())[0]
        sides = zip(plan.children, self._sides(plan, rows), strict=True)
        return _with_children(plan, *(self.improve_below(*side, levels - 1, depth) for side in sides))

    def improve(self, plan: Plan, rows: Indices, depth: int, watch: Watch) -> tuple[Plan, float, bool]:
        """The best tree on these rows, a lower bound, and whether the search ended in time."""
        target, lower_bound = self.target.take(rows), 0.0
        while plan.objective > 2 * self.penalty:
            cost, slack = self._precision(target, plan)
            sample = Sample.of(self.X[rows], target.y, cost, target.classes, self.workers)
            found, floor = Search(self.penalty, slack, self.workers, watch).solve(sample, depth, plan)
            doubt = slack * 2**depth
            plan, lower_bound = self._completed(found, rows, found.objective + doubt), max(lower_bound, floor - doubt)
            if floor < found.objective:
                return plan, lower_bound, False
            # A tree that is vastly better than the start can be told from its rivals only by a finer search.
            if doubt <= 1e-9 * plan.objective or self._precision(target, plan)[1] > slack / 100:
                return plan, lower_bound, True
        return plan, plan.objective, True

    def _precision(self, target: Target, plan: Plan) -> tuple[Vector, float]:
        """The costs to search with, and the rounding error of an objective that is no worse than the plan's."""
        if not target.classes:
            return target.cost, 4 * EPS * np.sqrt(len(target.y)) * plan.objective
        cost = _capped(target, plan.objective)
        total = cost.sum() + plan.objective
        if not np.fmod(np.append(cost, self.penalty), EPS * exact_scale(total)).any():
            return cost, 0.0  # as with whole numbers, every sum is exact
        return cost, 4 * EPS * np.sqrt(len(cost)) * total

    def _completed(self, plan: Plan, rows: Indices, ceiling: float) -> Plan:
        """With the stumps that the search left unnamed."""
        if plan.feature is None:
            return plan
        sides = self._sides(plan, rows)
        if not plan.children:
            return _with_children(plan, *(self.greedy(side, 1, ceiling) for side in sides))
        return _with_children(
            plan, *(self._completed(*side, ceiling) for side in zip(plan.children, sides, strict=True))
        )

    def _sides(self, plan: Plan, rows: Indices) -> tuple[Indices, Indices]:
        goes_left = self.X[rows, plan.feature] <= plan.threshold
        return rows[goes_left], rows[~goes_left]


def _capped(target: Target, ceiling: float) -> Vector:
    """No tree under the ceiling misclassifies a row that costs more. Its excess would only round the others away."""
    return np.minimum(target.cost, exact_scale(max(ceiling, target.cost.min()))) if target.classes else target.cost


def _with_children(plan: Plan, left: Plan, right: Plan) -> Plan:
    return replace(plan, objective=left.objective + right.objective, children=(left, right))
