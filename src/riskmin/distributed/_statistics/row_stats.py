"""Checks and statistics that need no features: of the targets, the weights, and the blocks' lengths and columns."""

import operator
from collections import Counter
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from riskmin._base.validation import check_numbers, encode_labels
from riskmin._runtime.rows import column_names
from riskmin._runtime.types import Array, Indices, Vector
from riskmin._spaces.design.columns import Ranges
from riskmin.distributed._engine.chunk import Chunk, split_row_ids
from riskmin.distributed._engine.requests import merge_fields


class InputFault(NamedTuple):
    """What is wrong with a row, or with the block that it starts.

    It is returned rather than raised, so that the first is the one reported, whichever worker finishes first.
    """

    row_id: int
    cause: str
    is_of_block: bool = False


class WeightStats(NamedTuple):
    """The number, sum and range of the positive weights."""

    n_rows: int
    total: float
    low: float
    high: float

    @classmethod
    def of(cls, weights: Vector) -> "WeightStats | None":
        positive = weights[weights > 0]
        if not len(positive):
            return None
        return cls(len(positive), float(positive.sum()), float(positive.min()), float(positive.max()))

    def merged(self, other: "WeightStats") -> "WeightStats":
        return merge_fields(self, other, n_rows=operator.add, total=operator.add, low=min, high=max)


class ClassStats(NamedTuple):
    """The sorted classes, with the weight of each and the number of its rows that have any."""

    classes: Array
    totals: Array
    counts: Array

    @classmethod
    def of(cls, y: Array, weights: Vector) -> "ClassStats":
        classes, codes = encode_labels(y, may_be_one=True, is_part=True)
        return cls(classes, totals=np.bincount(codes, weights), counts=np.bincount(codes, weights > 0))

    @property
    def is_text(self) -> bool:
        return isinstance(self.classes.tolist()[0], str)

    def merged(self, other: "ClassStats") -> "ClassStats":
        if self.is_text != other.is_text:
            raise ValueError("The labels in y are text in some blocks, and numbers in others.")
        classes, codes = np.unique(np.concatenate([self.classes, other.classes]), return_inverse=True)
        return ClassStats(
            classes,
            totals=np.bincount(codes, np.concatenate([self.totals, other.totals])),
            counts=np.bincount(codes, np.concatenate([self.counts, other.counts])),
        )


class RowStats(NamedTuple):
    """What is known of some rows without their features."""

    block_lengths: Counter[int]
    fault: InputFault | None = None
    weights: WeightStats | None = None
    #: The classes of a classification.
    labels: ClassStats | None = None
    #: The range of each target of a regression.
    target_ranges: Ranges | None = None
    #: Whether y came as a vector, rather than as columns.
    is_vector: bool = True

    @classmethod
    def of(cls, chunk: Chunk, *, has_classes: bool, multi_output: bool) -> "RowStats":
        block, last_row = split_row_ids(chunk.ids[-1])
        lengths = Counter({int(block): int(last_row) + 1})
        labels = None
        target_ranges = None
        try:
            y = targets_of(chunk, multi_output=multi_output)
            weights = weights_of(chunk)
            fault = _first_bad_row(y, weights, chunk.ids)
            if fault is not None:
                return cls(lengths, fault)
            if has_classes:
                labels = ClassStats.of(y, weights)
            else:
                values = check_numbers(y).reshape(len(y), -1)[weights > 0]
                target_ranges = Ranges.of_dense(values) if len(values) else None
        except ValueError as error:
            return cls(lengths, InputFault(int(chunk.ids[0]), str(error), is_of_block=True))
        return cls(lengths, None, WeightStats.of(weights), labels, target_ranges, is_vector=chunk.y.ndim == 1)

    def merged(self, other: "RowStats") -> "RowStats":
        return merge_fields(
            self,
            other,
            block_lengths=operator.or_,  # The larger of each pair, as a chunk knows only where it ends in its block.
            fault=min,
            weights=WeightStats.merged,
            labels=ClassStats.merged,
            target_ranges=Ranges.merged,
            is_vector=operator.and_,
        )

    @property
    def n_rows(self) -> int:
        """The number of rows, with those of no weight."""
        return self.block_lengths.total()

    @property
    def classes(self) -> Array | None:
        return None if self.labels is None else self.labels.classes

    @property
    def block_offsets(self) -> Indices:
        """The position of each block's first row among all rows."""
        last_block = max(self.block_lengths)
        return np.cumsum([0, *(self.block_lengths[block] for block in range(last_block))])

    def positions(self, ids: Indices) -> Indices:
        """Return the positions among all rows of those with these ids."""
        blocks, rows = split_row_ids(ids)
        return self.block_offsets[blocks] + rows

    def check(self) -> WeightStats:
        """Raise the first fault, with its place. If there is none, return the statistics of the weights."""
        fault = self.fault
        if fault is not None:
            block, row = split_row_ids(fault.row_id)
            if fault.is_of_block:
                raise ValueError(f"In block {block}: {fault.cause}")
            position = self.block_offsets[block] + row
            raise ValueError(f"{fault.cause} in row {position}, which is row {row} of block {block}. All count from 0.")
        if self.weights is None:
            raise ValueError("Every sample_weight is zero, which leaves no rows. At least one weight must be positive.")
        return self.weights


class Schema(NamedTuple):
    """The columns of X, as they are in one `block`. Merging checks that all blocks agree."""

    n_features: int
    names: list[Any] | None
    block: int

    @classmethod
    def of(cls, chunk: Chunk) -> "Schema":
        block, _ = split_row_ids(chunk.ids[0])
        return cls(chunk.X.shape[1], column_names(chunk.X), int(block))

    def merged(self, other: "Schema") -> "Schema":
        if self.n_features != other.n_features or self.names != other.names:
            raise ValueError(f"The columns of X differ: {self._describe()}, but {other._describe()}.")
        return self

    def _describe(self) -> str:
        return f"block {self.block} has {self.names or self.n_features}"


def weights_of(chunk: Chunk) -> Vector:
    """Return the weights of a chunk that has yet to be checked, as float64."""
    if chunk.weights is None:
        return np.ones(len(chunk.ids))
    if chunk.weights.ndim != 1:
        raise ValueError(f"sample_weight must have one number for each row, but its shape is {chunk.weights.shape}.")
    return np.ascontiguousarray(chunk.weights, dtype=np.float64)


def targets_of(chunk: Chunk, *, multi_output: bool) -> Array:
    """Return the targets of a chunk that has yet to be checked, as a vector unless there may be several."""
    y = chunk.y
    if y.shape[1:] == (0,):
        raise ValueError("y has no columns.")
    if y.ndim == 1 or multi_output:
        return y
    if y.shape[1] != 1:
        raise ValueError(f"y should be a 1d array, got an array of shape {y.shape} instead.")
    return y[:, 0]


def _first_bad_row(y: Array, weights: Vector, ids: Indices) -> InputFault | None:
    bad = np.flatnonzero(~np.isfinite(weights) | (weights < 0))
    if len(bad):
        cause = f"sample_weight must be finite and not negative, but it is {weights[bad[0]]}"
        return InputFault(int(ids[bad[0]]), cause)
    is_missing: Array = ~np.isfinite(y) if y.dtype.kind == "f" else pd.isna(y)
    bad = np.flatnonzero(is_missing.reshape(len(y), -1).any(axis=1))
    if len(bad):
        return InputFault(int(ids[bad[0]]), "y contains NaN, infinity or a missing label")
    return None
