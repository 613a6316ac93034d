"""Rows that are copies of each other, which must share a fold or a model would be rewarded for memorising them."""

from typing import Any

import numpy as np
from scipy import sparse

from riskmin._fit.adaptive.observations import Observations, count_independent_rows
from riskmin._fit.adaptive.points import DistinctPoints
from riskmin._fit.folds import Fold, stratified_folds
from riskmin._fit.unique_rows import UniqueRows
from riskmin._runtime.rows import as_rows, comparable, is_data_frame
from riskmin._runtime.types import Array, Indices, Rows
from riskmin._runtime.workers import Workers
from riskmin.selection._folds import strata_of


def copies_of(X: Rows, y: Any, *, are_classes: bool) -> Indices | None:
    """A number for each row, which its copies share. It is None if there are none.

    Rows that recur by chance, as those of a few discrete columns do, are not copies: new rows will equal them too.
    """
    keys = comparable(as_rows(X))
    if keys is None and is_data_frame(X):
        keys = comparable(np.asarray(X).astype(str))
    if keys is None:
        return None
    keys = keys if sparse.issparse(keys) else np.nan_to_num(keys, nan=-1e300, posinf=1e300, neginf=-1e300)
    ones = np.ones(keys.shape[0])
    if len(UniqueRows.of(keys, 0 * ones, ones, by_class=False).first_rows) == len(ones):
        return None
    points = DistinctPoints.of(keys, ones, np.random.default_rng(0), Workers())
    observed = Observations.of(points.point_of_row, strata_of(y, len(ones)), np.zeros(len(ones), np.intp), ones)
    counts = count_independent_rows(points, observed, 1.0, are_classes=are_classes)
    if counts is None:
        return points.point_of_row
    return observed.of_row if counts.sum() == len(counts) < len(ones) else None


def folds_with_copies(strata: Array, copies: Indices | None, n_folds: int) -> list[Fold]:
    """`stratified_folds`, in which a row's copies are held out with it."""
    if copies is None:
        return stratified_folds(strata, n_folds)
    _, originals, units = np.unique(copies, return_index=True, return_inverse=True)
    folds = stratified_folds(strata[originals], n_folds)
    return [Fold(*(np.flatnonzero(np.isin(units, side)) for side in fold)) for fold in folds]
