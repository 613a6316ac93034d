"""The members of an adaptive model. Each scores checked rows, given also their dense columns."""

import functools
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from riskmin._fit.adaptive.cells import CellTree
from riskmin._runtime.types import Indices, Matrix, Rows, Vector
from riskmin._runtime.workers import Workers
from riskmin._solvers.trees.boosted.forest import ObliviousForest
from riskmin._spaces.gram import KernelEvaluator, bind, product
from riskmin.kernels._learned import Warped


class LinearMember(NamedTuple):
    """A linear function. The dense columns are clipped far outside their bulk, and measured from their `centres`."""

    lows: Vector
    highs: Vector
    centres: Vector
    dense_coef: Matrix
    #: If there are sparse columns, a row for every feature, which is 0 for the others.
    sparse_coef: Matrix | None
    intercepts: Vector

    def scores(self, X: Rows, dense: Matrix, workers: Workers) -> Matrix:
        scores = (np.minimum(np.maximum(dense, self.lows), self.highs) - self.centres) @ self.dense_coef
        return scores + self.intercepts if self.sparse_coef is None else scores + self.intercepts + X @ self.sparse_coef


class TreeMember(NamedTuple):
    """Boosted trees on the dense columns. For classes, its scores are log-odds."""

    forest: ObliviousForest

    def scores(self, X: Rows, dense: Matrix, workers: Workers) -> Matrix:
        return self.forest.scores(dense, workers)


class CellExpansion(NamedTuple):
    """The kernel expansion of one cell, with a row of coefficients for each output."""

    points: Indices
    coef: Matrix
    intercepts: Vector


@dataclass(frozen=True, eq=False)
class KernelMember:
    """A kernel expansion in each cell. The `points`, which the cells share, are embedded by the kernel already."""

    kernel: Warped
    points: Matrix
    tree: CellTree
    cells: tuple[CellExpansion, ...]

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_evaluator"}

    @functools.cached_property
    def _evaluator(self) -> KernelEvaluator:
        return bind(self.kernel.kernel, self.points)

    def scores(self, X: Rows, dense: Matrix, workers: Workers) -> Matrix:
        queries = self.kernel.embed(dense)
        reached = self.tree.route(queries)
        if len(queries) == 1:  # It would leave the lanes of the evaluator's sweep empty.
            cell = self.cells[reached[0][0]]
            points = self.points if len(self.cells) == 1 else self.points.take(cell.points, axis=0)
            return self.kernel.kernel(queries, points) @ cell.coef.T + cell.intercepts

        evaluator = self._evaluator.against(queries)
        scores = np.empty((len(queries), len(self.cells[0].intercepts)))

        def score_cell(number_and_rows: tuple[int, Indices]) -> None:
            number, rows = number_and_rows
            cell = self.cells[number]
            own_workers = workers if len(reached) == 1 else Workers()
            scores[rows] = product(evaluator, rows, cell.points, cell.coef, own_workers) + cell.intercepts

        workers.share(score_cell, reached)
        return scores


Member: TypeAlias = LinearMember | TreeMember | KernelMember


class Candidate(NamedTuple):
    """A member that has been fitted to all points, and what stacking needs to know of it."""

    member: Member
    #: For the held-out points of all folds in turn, the scores of its like that were fitted without them.
    held_out: Matrix
    #: How much it depends on each feature, in any unit.
    importances: Vector
