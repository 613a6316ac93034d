"""From Dask arrays and data frames to blocks, each with its own rows of X, y and the weights."""

from collections.abc import Iterator
from numbers import Real
from typing import Any, NamedTuple

import dask.array as da
import numpy as np
from dask.base import is_dask_collection
from dask.delayed import Delayed, delayed
from dask.sizeof import sizeof
from scipy import sparse

from riskmin._estimator.validation import refuse_lazy
from riskmin._rows import count_rows, take
from riskmin._typing import Array, Rows
from riskmin.distributed._blocks import Piece, cut, numbered
from riskmin.distributed._cluster import Cluster
from riskmin.distributed._dataset import Dataset

# Rows in memory are sent in blocks of about so many cells.
_CELLS = 2**20


class Parts(NamedTuple):
    """A task for each run of rows, and their lengths if those are known."""

    tasks: list[Delayed]
    lengths: list[int] | None

    @classmethod
    def of(cls, rows: Any, name: str) -> "Parts":
        if isinstance(rows, da.Array):
            if rows.ndim != 2 and (name == "X" or rows.ndim != 1):
                raise ValueError(f"{name} must have a row for each sample, but its shape is {rows.shape}.")
            rows = rows.rechunk({1: -1}) if rows.numblocks[1:] > (1,) else rows
            lengths = None if np.isnan(rows.shape[0]) else list(rows.chunks[0])
            return cls(list(rows.to_delayed().ravel()), lengths)
        if is_dask_collection(rows):
            if not hasattr(rows, "partitions") or not hasattr(rows, "divisions"):
                raise TypeError(f"{name} must be a Dask array, data frame or series, not a {type(rows).__name__}.")
            # Optimising would fuse partitions by the columns that are read, and so differently for X and for y.
            return cls(list(rows.to_delayed(optimize_graph=False)), None)
        refuse_lazy(rows)
        rows = rows.tocsr() if sparse.issparse(rows) else rows if hasattr(rows, "shape") else np.asarray(rows)
        if len(rows.shape) != 2 and (name == "X" or len(rows.shape) != 1):
            raise ValueError(f"{name} must have a row for each sample, but its shape is {rows.shape}.")
        count, cells = count_rows(rows), rows.nnz if sparse.issparse(rows) else int(np.prod(rows.shape))
        step = max(count * _CELLS // max(cells, 1), 1)
        runs = [take(rows, slice(start, start + step)) for start in range(0, max(count, 1), step)]
        return cls([delayed(run, traverse=False) for run in runs], [count_rows(run) for run in runs])

    def measured(self, cluster: Cluster) -> list[int]:
        return self.lengths or list(cluster.compute(*map(delayed(count_rows), self.tasks)))


def dataset_of(X: Any, y: Any, sample_weight: Any, cluster: Cluster) -> Dataset:
    """Rows are matched by position. Parts of unknown lengths are taken to match if they are equally many."""
    rows = Parts.of(X, "X")
    columns: list[list[Any]] = []
    for role, values in (("y", y), ("sample_weight", sample_weight)):
        if values is None or isinstance(values, Real):
            columns.append([values] * len(rows.tasks))
            continue
        parts = Parts.of(values, role)
        if len(parts.tasks) == len(rows.tasks) and parts.lengths == rows.lengths:
            columns.append(parts.tasks)
        else:
            rows = rows._replace(lengths=rows.measured(cluster))
            columns.append(_recut(parts.tasks, parts.measured(cluster), rows.measured(cluster), role))
    blocks = [delayed(Block)(*each) for each in zip(range(len(rows.tasks)), rows.tasks, *columns, strict=True)]
    name = None if isinstance(y, da.Array) else getattr(y, "name", None)
    return Dataset(blocks, cluster, sample_weight is not None, name if isinstance(name, str) and name else None)


def _recut(tasks: list[Delayed], lengths: list[int], wanted: list[int], name: str) -> list[Delayed]:
    if sum(lengths) != sum(wanted):
        raise ValueError(
            f"X and {name} have inconsistent numbers of samples: X has {sum(wanted)} rows, {name} has {sum(lengths)}."
        )
    starts, ends = np.cumsum([0, *lengths]), np.cumsum(wanted)
    found = []
    for start, end in zip(ends - wanted, ends, strict=True):
        first = min(int(starts.searchsorted(start, side="right")) - 1, len(tasks) - 1)
        last = max(int(starts.searchsorted(end)), first + 1)
        found.append(delayed(_run_of)(int(start - starts[first]), int(end - starts[first]), *tasks[first:last]))
    return found


def _run_of(start: int, stop: int, *parts: Any) -> Array:
    return np.concatenate([np.asarray(part) for part in parts])[start:stop].copy()


class Block:
    """One of the user's own."""

    def __init__(self, number: int, X: Rows, y: Any, weights: Any) -> None:
        count = count_rows(X)
        weights = np.full(count, weights) if isinstance(weights, Real) else weights
        for name, values in (("y", y), ("sample_weight", weights)):
            if values is not None and np.shape(values)[:1] != (count,):
                raise ValueError(
                    f"In block {number}, X has {count} rows, but {name} has shape {np.shape(values)}. Take both from "
                    "one data frame, or give their lengths, with to_dask_array(lengths=True) or compute_chunk_sizes()."
                )
        self._number, self._X = number, X.tocsr() if sparse.issparse(X) else X
        self._others = [None if each is None else np.asarray(each) for each in (y, weights)]

    def __iter__(self) -> Iterator[Piece]:
        y, weights = self._others
        return cut(Piece(self._X, y, weights, numbered(self._number, 0, count_rows(self._X))))

    def __sizeof__(self) -> int:
        return int(sizeof([self._X, *self._others]))
