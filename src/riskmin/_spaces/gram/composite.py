"""Evaluators built from other evaluators, whose speed they keep: sums, products, powers, maps and normalisation."""

import copy
from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Self

import numpy as np

from riskmin._runtime.types import Array, IndexMatrix, Indices, Matrix, Rows, Vector
from riskmin._spaces.gram.evaluator import TILE, KernelEvaluator
from riskmin.kernels._algebra import inverse_lengths

if TYPE_CHECKING:
    from riskmin._spaces.gram.compiled import CompiledEvaluator
    from riskmin._spaces.gram.cuda.evaluator import ResidentKernel


class _Composite(KernelEvaluator):
    """An evaluator whose values combine those of its parts, entry by entry."""

    def __init__(self, parts: Sequence[KernelEvaluator], n_points: int) -> None:
        self._parts = parts
        self.ns_per_value = sum(part.ns_per_value for part in parts) or 1.0
        self.positive_definite = all(part.positive_definite for part in parts)
        self.is_user_defined = any(part.is_user_defined for part in parts)
        if all(part.has_float32 for part in parts):
            largest = np.abs(self.diagonal(np.arange(n_points))).max(initial=0.0)
            self.has_float32 = bool(1e-12 < largest < 1e18)

    @abstractmethod
    def _combine(self, values: Iterator[Array], out: Array) -> None:
        """Write the kernel's values to `out`, from each part's, which it may overwrite."""

    def fill(self, rows: Indices, columns: Indices, out: Array) -> None:
        n_values = (8 * TILE if self.is_on_gpu else TILE) ** 2
        height = max(n_values // max(len(columns), 1), TILE // 2)
        for top in range(0, len(rows), height):
            band = slice(top, top + height)
            self._combine((part.block(rows[band], columns, out.dtype) for part in self._parts), out[band])

    def diagonal(self, points: Indices) -> Vector:
        result = np.empty(len(points))
        with np.errstate(over="ignore"):
            self._combine((part.diagonal(points).copy() for part in self._parts), result)
        return result

    def against(self, queries: Rows) -> Self:
        evaluator = copy.copy(self)
        evaluator._parts = [part.against(queries) for part in self._parts]
        return evaluator


class SumEvaluator(_Composite):
    """An evaluator of  constant + sum_p factors[p] parts[p].  A product with it is the sum of the parts' products."""

    def __init__(
        self, parts: Sequence[KernelEvaluator], factors: Sequence[float], constant: float, n_points: int
    ) -> None:
        self._factors = factors
        self._constant = constant
        super().__init__(parts, n_points)
        self.has_float32 &= all(1e-12 < factor < 1e12 for factor in factors)
        with_values = [part for part in parts if part.product_ns(1, 1)]
        self.is_on_gpu = bool(with_values) and all(part.is_on_gpu for part in with_values)

    def _combine(self, values: Iterator[Array], out: Array) -> None:
        out[...] = self._constant
        for factor, term in zip(self._factors, values, strict=True):
            if factor != 1:
                term *= factor
            out += term

    def product_ns(self, n_rows: int, n_columns: int) -> float:
        if self.is_on_gpu:
            return sum(part.product_ns(n_rows, n_columns) for part in self._parts)
        needs_values = any(part.product_ns(1, 1) for part in self._parts)
        return self.ns_per_value * n_rows * n_columns if needs_values else 0.0

    @property
    def gains_from_symmetry(self) -> bool:
        if self.is_on_gpu:  # A linear part would need its values, from the CPU.
            return all(part.gains_from_symmetry for part in self._parts)
        return super().gains_from_symmetry

    def multiply(self, rows: Indices, columns: Indices, coefficients: Array, out: Matrix) -> None:
        is_cut_into_tasks = bool(self.product_ns(1, 1)) and not self.is_on_gpu
        for factor, part in zip(self._factors, self._parts, strict=True):
            if is_cut_into_tasks and not part.product_ns(1, 1):
                # A linear part's own product must stay in one piece, so here it goes by tiles.
                KernelEvaluator.multiply(part, rows, columns, factor * coefficients, out)
            else:
                part.multiply(rows, columns, factor * coefficients, out)
        if self._constant:
            out += self._constant * coefficients.sum(axis=1, dtype=np.float64)

    def multiply_both_ways(self, rows: Indices, columns: Indices, left: Vector, right: Vector) -> tuple[Vector, Vector]:
        by_row = np.full(len(rows), self._constant * right.sum())
        by_column = np.full(len(columns), self._constant * left.sum())
        for factor, part in zip(self._factors, self._parts, strict=True):
            row_terms, column_terms = part.multiply_both_ways(rows, columns, factor * left, factor * right)
            by_row += row_terms
            by_column += column_terms
        return by_row, by_column


class ProductEvaluator(_Composite):
    """An evaluator of the product of the parts, to the power `exponent`."""

    def __init__(self, parts: Sequence[KernelEvaluator], exponent: int, n_points: int) -> None:
        self._exponent = exponent
        super().__init__(parts, n_points)
        self.ns_per_value += 1.0

    def _combine(self, values: Iterator[Array], out: Array) -> None:
        base = next(values)
        with np.errstate(over="ignore"):  # callers check the diagonal and the scores
            for factor in values:
                base *= factor
            out[...] = base if self._exponent else 1.0
            for bit in bin(self._exponent)[3:]:  # binary exponentiation, as NumPy's `power` is many times slower
                out *= out
                if bit == "1":
                    out *= base


class _DelegatingEvaluator(KernelEvaluator):
    """An evaluator with the costs and the properties of the one inside it."""

    def __init__(self, inner: KernelEvaluator) -> None:
        self._inner = inner
        self.ns_per_value = inner.ns_per_value
        self.has_float32 = inner.has_float32
        self.is_user_defined = inner.is_user_defined
        self.is_on_gpu = inner.is_on_gpu
        self.positive_definite = inner.positive_definite

    def product_ns(self, n_rows: int, n_columns: int) -> float:
        return self._inner.product_ns(n_rows, n_columns)


class MappedEvaluator(_DelegatingEvaluator):
    """An evaluator on rows that have been through `mapping`, as its queries will be."""

    def __init__(self, inner: KernelEvaluator, mapping: Callable[[Rows], Rows]) -> None:
        super().__init__(inner)
        self.has_resident_form = inner.has_resident_form
        self._mapping = mapping

    @property
    def compiled(self) -> "CompiledEvaluator | None":
        return self._inner.compiled

    def summed_blocks(self, rows: IndexMatrix, factors: Matrix, columns: Indices) -> Matrix:
        return self._inner.summed_blocks(rows, factors, columns)

    def resident(self) -> "ResidentKernel":
        return self._inner.resident()

    def fill(self, rows: Indices, columns: Indices, out: Array) -> None:
        self._inner.fill(rows, columns, out)

    def diagonal(self, points: Indices) -> Vector:
        return self._inner.diagonal(points)

    def against(self, queries: Rows) -> KernelEvaluator:
        return self._inner.against(self._mapping(queries))

    def multiply(self, rows: Indices, columns: Indices, coefficients: Array, out: Matrix) -> None:
        self._inner.multiply(rows, columns, coefficients, out)

    def multiply_both_ways(self, rows: Indices, columns: Indices, left: Vector, right: Vector) -> tuple[Vector, Vector]:
        return self._inner.multiply_both_ways(rows, columns, left, right)


class NormalizedEvaluator(_DelegatingEvaluator):
    """An evaluator of k(x, z) / sqrt(k(x, x) k(z, z)). `diagonal_of` gives the inner kernel's k(x, x) for queries."""

    def __init__(self, inner: KernelEvaluator, n_points: int, diagonal_of: Callable[[Rows], Vector]) -> None:
        super().__init__(inner)
        self._diagonal_of = diagonal_of
        self._row_scales = self._column_scales = inverse_lengths(inner.diagonal(np.arange(n_points)))
        self.has_float32 &= bool(self._row_scales.max(initial=0.0) < 1e6)

    def fill(self, rows: Indices, columns: Indices, out: Array) -> None:
        self._inner.fill(rows, columns, out)
        out *= self._row_scales[rows, None].astype(out.dtype)
        out *= self._column_scales[columns].astype(out.dtype)

    def diagonal(self, points: Indices) -> Vector:
        return np.sign(self._column_scales[points])

    def against(self, queries: Rows) -> KernelEvaluator:
        evaluator = copy.copy(self)
        evaluator._inner = self._inner.against(queries)
        evaluator._row_scales = inverse_lengths(self._diagonal_of(queries))
        return evaluator

    def multiply(self, rows: Indices, columns: Indices, coefficients: Array, out: Matrix) -> None:
        scaled = (coefficients * self._column_scales[columns]).astype(coefficients.dtype)
        products = np.zeros(out.shape)
        self._inner.multiply(rows, columns, scaled, products)
        out += products * self._row_scales[rows, None]

    def multiply_both_ways(self, rows: Indices, columns: Indices, left: Vector, right: Vector) -> tuple[Vector, Vector]:
        row_scales = self._row_scales[rows]
        column_scales = self._column_scales[columns]
        by_row, by_column = self._inner.multiply_both_ways(rows, columns, left * row_scales, right * column_scales)
        return by_row * row_scales, by_column * column_scales
