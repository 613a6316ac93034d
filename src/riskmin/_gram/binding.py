"""Choosing the source that suits a kernel and its data."""

from typing import Any

import numpy as np
from scipy import sparse

from riskmin._gram.dense import DenseSource, survey, typical_row
from riskmin._gram.general import FunctionSource, MatrixSource, count_rows
from riskmin._gram.inspection import examine
from riskmin._gram.linear import LinearSource
from riskmin._gram.profile import Profile
from riskmin._gram.source import Source
from riskmin._gram.sparse import SparseSource
from riskmin._gram.sparse_layout import SparseLayout, compress
from riskmin._typing import Indices, Rows
from riskmin.kernels import Gaussian, Kernel, Linear, Polynomial

_DOT_PRODUCT = Profile(gaussian=False, scale=1.0, offset=0.0, degree=1)

# Dense rows go the sparse way when centring leaves at most this share of non-zeros, as one-hot columns do.
_SPARSE_DENSITY = 0.3

_BAND = 512


def bind(kernel: Any, X: Rows, order: Indices | None = None) -> Source:
    """A source for the points `X[order]`, or for all of X.

    `kernel` is a `Kernel`, a function of two sets of rows, or "precomputed". For the built-in kernels, X is
    a C-ordered float64 array, or a float64 CSR array with sorted indices and no duplicates.
    """
    # These test the exact type, because a subclass may have changed the formula.
    compiled = type(kernel) in (Gaussian, Polynomial)
    if order is not None and (type(kernel) is Linear or (compiled and sparse.issparse(X))):
        X, order = X[order], None
    order = np.arange(count_rows(X)) if order is None else order
    if type(kernel) is Linear:
        if sparse.issparse(X):
            layout = SparseLayout.of(X, centred=False)
            X = layout.arrange(X)
            return LinearSource(X, SparseSource(_DOT_PRODUCT, X, layout))
        return LinearSource(X, _compiled(_DOT_PRODUCT, X, order))
    if compiled:
        return _compiled(Profile.of(kernel), X, order)
    return MatrixSource(X, order, order) if isinstance(kernel, str) else FunctionSource(kernel, X, order)


def bind_for_training(kernel: Any, X: Rows, order: Indices, memory: float) -> Source:
    """`bind`, and for a matrix or a plain function, what a solver needs to know besides."""
    source = bind(kernel, X, order)
    if isinstance(kernel, Kernel):
        return source
    count = len(order)
    if callable(kernel) and 8 * count**2 <= memory:
        # A function may be arbitrarily slow, so each value is asked for only once if they all fit.
        matrix, points = np.empty((count, count)), np.arange(count)
        for start in range(0, count, _BAND):
            source.fill(points[start : start + _BAND], points, matrix[start : start + _BAND])
        source = MatrixSource(matrix, points, points)
    examine(source, count)
    return source


def _compiled(profile: Profile, X: Rows, order: Indices) -> Source:
    # Moving the origin leaves a Gaussian kernel as it is, and keeps digits that an offset would take.
    if sparse.issparse(X):
        layout = SparseLayout.of(X, centred=profile.gaussian)
        return SparseSource(profile, layout.arrange(X), layout)

    centre = typical_row(X, order) if profile.gaussian else np.zeros(X.shape[1])
    norms, counts = survey(X, order, centre, profile.scale)
    worthwhile = len(order) > 256 and X.shape[1] >= 16 and counts.mean() <= _SPARSE_DENSITY * X.shape[1]
    # The sparse form holds only centred values, whose rounding would show in rows very far from the centre.
    if worthwhile and (norms.max() < 1e6 or not centre.any()):
        return SparseSource(profile, compress(X, order, centre, counts), SparseLayout(centre))
    return DenseSource(profile, X, order, centre, norms)
