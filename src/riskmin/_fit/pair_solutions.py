"""The solutions of a one-vs-one fit in a kernel's space, held as one table."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from riskmin._fit.calibration import PairScalings, PlattScaling
from riskmin._fit.multiclass import pair_at, pair_numbers
from riskmin._fit.support_vectors import SupportVectors
from riskmin._fit.unique_rows import UniqueRows
from riskmin._runtime.types import Indices, Matrix, Vector
from riskmin._solvers.kernel.pairs import PairStatus, PairTable
from riskmin._solvers.solution import Solution, Stop
from riskmin.certificate import Certificate, CertificateTable

_NO_COEFFICIENTS = np.empty(0)


class PairSolutions(Sequence[Solution]):
    """The solutions on points with these `labels`. A single problem with no classes counts as one pair.

    Batches write to the `table` directly, and other solvers `put` their answers there.
    """

    def __init__(self, labels: Indices, n_classes: int, *, positive_definite: bool) -> None:
        self.table = PairTable.zeros(n_classes, len(labels))
        self._labels = labels if n_classes > 1 else np.zeros(len(labels), np.intp)
        self._n_classes = n_classes
        self._positive_definite = positive_definite
        self._outcomes: dict[int, tuple[Stop, Certificate]] = {}

    def __len__(self) -> int:
        return len(self.table.intercepts)

    def __getitem__(self, k: Any) -> Any:
        """A pair's solution, without its coefficients."""
        table = self.table
        if k in self._outcomes:
            stop, certificate = self._outcomes[k]
        else:
            stop = Stop.TIME_LIMIT if table.status[k] == PairStatus.LATE else Stop.SOLVED
            certificate = self._certificates(slice(k, k + 1), {})[0]
        solution = Solution(_NO_COEFFICIENTS, None, int(table.n_iter[k]), stop, certificate, table.intercepts[k])
        return replace(solution, squared_norm=table.squared_norms[k])

    def unsolved(self) -> list[int]:
        """The pairs that no batch has solved."""
        return (self.table.status == PairStatus.OPEN.value).nonzero()[0].tolist()

    def take_start(self, k: int, points: Indices) -> Vector:
        """Remove the coefficients that a batch has left for a pair with these points, and return them."""
        entries = self._opponents(k, points), points
        start = self.table.coefficients[entries]
        self.table.coefficients[entries] = 0.0
        return start

    def put(self, k: int, solution: Solution, scaling: PlattScaling | None = None, cost_factor: float = 1.0) -> None:
        """Store a solution of one output, whose `indices` are its points. Threads may store different pairs at once."""
        assert solution.indices is not None
        table = self.table
        table.coefficients[self._opponents(k, solution.indices), solution.indices] = solution.coef
        table.intercepts[k : k + 1] = solution.intercept
        table.squared_norms[k] = solution.squared_norm
        table.n_iter[k] = solution.n_iter
        table.cost_factors[k] = cost_factor
        if scaling is not None:
            table.slopes[k], table.offsets[k], table.is_calibrated[k] = scaling
        self._outcomes[k] = solution.stop, solution.certificate

    def certificate(self) -> Certificate:
        others = {k: certificate for k, (_, certificate) in sorted(self._outcomes.items())}
        return self._certificates(slice(None), others).combined()

    def scalings(self) -> PairScalings:
        return PairScalings(self.table.slopes, self.table.offsets, bool(self.table.is_calibrated.all()))

    def support_points(self) -> SupportVectors:
        """The points that have a coefficient."""
        return SupportVectors.of_pairs(self.table.coefficients, self._labels, self._n_classes)

    def support_rows(self, unique: UniqueRows, unit_costs: Vector, *, may_overwrite: bool) -> SupportVectors:
        """Share each point's coefficients among its identical rows, none of which may pass its own bound.

        `unit_costs` has each point's cost for a unit of weight. If it `may_overwrite` them, the table's coefficients
        are lost.
        """
        coefficients = self.table.coefficients
        points = np.flatnonzero(coefficients.any(axis=0))
        rows = unique.first_rows[points]
        has_copies = unique.starts[points + 1] - unique.starts[points] > 1
        shared = points[has_copies]
        if len(shared):
            others, columns = coefficients[:, shared].nonzero()
            shared = shared[columns]
            factors = self.table.cost_factors[pair_numbers(self._n_classes)[self._labels[shared], others]]
            copies, shares, owners = unique.split(shared, coefficients[others, shared], unit_costs[shared] * factors)
            distinct_copies, firsts = np.unique(copies, return_index=True)
            rows = np.concatenate([rows[~has_copies], distinct_copies])
            points = np.concatenate([points[~has_copies], shared[owners[firsts]]])

        labels = self._labels[points]
        order = (labels * (rows.max(initial=0) + 1) + rows).argsort()
        support = rows[order]
        of_rows = _take_columns(coefficients, points[order], may_overwrite)
        if len(shared):
            position = np.empty(support.max() + 1, np.intp)
            position[support] = np.arange(len(support))
            of_rows[:, position[distinct_copies]] = 0.0
            of_rows[others[owners], position[copies]] = shares
        return SupportVectors(support, np.bincount(labels, minlength=self._n_classes), of_rows)

    def _opponents(self, k: int, points: Indices) -> Indices | int:
        """The row of the coefficients in which each of a pair's points has its entry."""
        if self._n_classes <= 2:
            return 0
        first, second = pair_at(k, self._n_classes)
        return np.where(self._labels[points] == first, second - 1, first)

    def _certificates(self, pairs: slice, others: dict[int, Certificate]) -> CertificateTable:
        table = self.table
        columns = table.objectives[pairs].copy(), table.gaps[pairs], table.violations[pairs].copy()
        converged = table.status[pairs] == PairStatus.CONVERGED.value
        return CertificateTable(*columns, converged, others, positive_definite=self._positive_definite)


def _take_columns(matrix: Matrix, columns: Indices, may_overwrite: bool) -> Matrix:
    """`matrix[:, columns]`. With hundreds of classes, that may be most of a fit's memory, and replaces the matrix."""
    n_rows, n_columns = matrix.shape
    if not (may_overwrite and n_rows > 100 and n_columns / 2 < len(columns) <= n_columns):
        return matrix.take(columns, axis=1)
    out = matrix.reshape(-1)[: n_rows * len(columns)].reshape(n_rows, len(columns))
    for row in range(n_rows):
        out[row] = matrix[row].take(columns)
    return out
