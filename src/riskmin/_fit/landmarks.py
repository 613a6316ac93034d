"""Choosing the landmarks of a Nyström approximation, and binding a kernel to them and to the training points."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from riskmin._fit.kernel_input import KernelInput
from riskmin._fit.statistics import kernel_spread
from riskmin._fit.unique_rows import UniqueRows, hash_uniform
from riskmin._runtime.lazy_scipy import is_sparse
from riskmin._runtime.rows import as_rows, as_vectors, column_names, concatenate, copy_rows, count_rows, take
from riskmin._runtime.types import Indices, Rows, Vector
from riskmin._runtime.warnings import advise
from riskmin._runtime.workers import Workers
from riskmin._spaces.design.columns import dense_rows, exact_scale
from riskmin._spaces.gram import Gram, KernelEvaluator, PivotedCholesky, bind_for_training, block, seems_definite
from riskmin._spaces.nystroem import Whitening

# Memory for each pair of landmarks: a fit holds a few matrices with a row and a column for each.
_BYTES_PER_PAIR = 32
# Rows that are drawn for each landmark, to choose among.
_POOL_FACTOR = 10


@dataclass(frozen=True)
class Landmarks:
    """Landmarks, as some `points` of an evaluator. Its points are the training points, then any that the user gave.

    `vectors` are the landmarks themselves. They are None for a precomputed kernel, for which `rows` numbers them.
    """

    evaluator: KernelEvaluator
    points: Indices
    rows: Indices
    vectors: Rows

    @classmethod
    def chosen(
        cls,
        kernel: Any,
        X: Rows,
        unique: UniqueRows,
        candidates: UniqueRows,
        n_landmarks: int,
        seed: int,
        workers: Workers,
    ) -> Self:
        """Choose among the `candidates`, which are the same rows as `unique`, merged without regard to targets."""
        kind = KernelInput.of(kernel)
        evaluator = bind_for_training(kernel, X, unique.first_rows, workers, store_matrix=False)
        gram = Gram(evaluator, unique.point_of_row(count_rows(X))[candidates.first_rows], workers)
        random = np.random.default_rng(seed)
        salt = random.random()
        if candidates.compared and kind is KernelInput.VECTORS:
            # Numbers that follow from the rows' contents can be drawn in any part of the data, and give the same pool.
            uniform = hash_uniform(X, candidates.first_rows, salt)
        else:
            uniform = 1 - random.random(len(gram))
        chosen = _choose(gram, candidates.weights, uniform, n_landmarks, random)
        rows = candidates.first_rows[chosen]
        return cls(evaluator, gram.points[chosen], rows, kind.keep(X, rows))

    @classmethod
    def given(cls, kernel: Any, X: Rows, rows: Indices, landmarks: Rows, names: Any, workers: Workers) -> Self:
        """Bind the user's own landmarks beside the training points `X[rows]`, whose features may have `names`."""
        kind = KernelInput.of(kernel)
        if kind is KernelInput.PRECOMPUTED:
            raise ValueError("With a precomputed kernel, landmarks must be a number: they are chosen among the rows.")
        own_names = column_names(landmarks)
        if names is not None and own_names is not None and own_names != list(names):
            raise ValueError(f"landmarks must have the columns of X, {list(names)}, not {own_names}.")
        if not count_rows(as_rows(landmarks, "landmarks")):
            raise ValueError("landmarks has no rows.")
        try:
            landmarks = as_vectors(landmarks, X.shape[1]) if kind is KernelInput.VECTORS else as_rows(landmarks)
            if is_sparse(landmarks) and not is_sparse(X):
                landmarks = landmarks.toarray()
            both = concatenate(take(X, rows), landmarks)
        except ValueError as error:
            raise ValueError(f"landmarks must be a number, or rows like those of X. {error}") from error
        points = np.arange(len(rows), count_rows(both))
        evaluator = bind_for_training(kernel, both, np.arange(count_rows(both)), workers, store_matrix=False)
        return cls(evaluator, points, np.arange(len(points)), copy_rows(both, points))

    @property
    def published(self) -> Rows:
        """The value of an estimator's `landmarks_`."""
        return self.rows if self.vectors is None else self.vectors

    @property
    def description(self) -> str:
        """The value of a certificate's `restricted_to`."""
        return f"the span of {len(self.points)} landmarks"

    def span_all_features(self) -> bool:
        """Whether every vector is a linear combination of the landmarks, which must be vectors."""
        n_landmarks, n_features = self.vectors.shape
        if n_landmarks < n_features:
            return False
        vectors = dense_rows(self.vectors, slice(None))
        return bool(np.linalg.matrix_rank(vectors / exact_scale(np.abs(vectors).max(axis=0))) == n_features)

    def check_resolution(self, rank: int, workers: Workers) -> None:
        """Warn if an offset may be why their kernel matrix has only this rank. It matters where there is no penalty."""
        gram = Gram(self.evaluator, self.points, workers)
        if rank < len(gram) and 0 < kernel_spread(gram, np.ones(len(gram))) < 1e-5 * np.abs(gram.diagonal).max():
            advise(
                f"In the kernel's space the points are so close together, beside their length, that only {rank} of "
                f"{len(gram)} can be told apart in float64, and others may have been lost. Centre and scale the "
                "features, or raise gamma."
            )

    def whitening(self, workers: Workers) -> Whitening:
        gram = block(self.evaluator, self.points, self.points, workers)
        whitening = Whitening.of(gram, definite=self.evaluator.positive_definite)
        if whitening.is_partial:
            advise(
                f"The kernel is not positive definite on the landmarks, so only the {len(whitening.pivots)} directions "
                f"of their {len(self.points)} in which it is positive are used. The model differs from the one without "
                "landmarks."
            )
        return whitening


def check_landmark_count(n_landmarks: int, memory: float) -> None:
    needed = _BYTES_PER_PAIR * n_landmarks**2
    if needed > memory:
        raise ValueError(
            f"{n_landmarks:,} landmarks need cache_size={-(-needed // 10**6)} megabytes or more, but it is "
            f"{memory / 1e6:g}. Raise it, or use fewer landmarks."
        )


def pool_size(n_landmarks: int, memory: float) -> int:
    """The number of rows among which so many landmarks are chosen."""
    affordable = int(memory / 16 / n_landmarks)
    return max(min(_POOL_FACTOR * n_landmarks, affordable), 2 * n_landmarks, 2000)


def _choose(gram: Gram, weights: Vector, uniform: Vector, n_landmarks: int, random: np.random.Generator) -> Indices:
    """Choose by randomly pivoted Cholesky on a pool, which priority sampling draws so that it stands for all points."""
    if n_landmarks >= len(gram):
        return np.arange(len(gram))
    size = min(pool_size(n_landmarks, gram.workers.memory), len(gram))
    priorities = np.append(weights / weights.max() / uniform, 0.0)
    ranked = np.argpartition(-priorities, size)[: size + 1]
    ranked = ranked[np.argsort(-priorities[ranked], kind="stable")]
    pool = ranked[:-1]
    threshold = priorities[ranked[-1]]
    if not seems_definite(gram.evaluator, gram.points[pool]):
        return pool[:n_landmarks]

    pool_weights = np.maximum(weights[pool] / weights.max(), threshold)
    cholesky = PivotedCholesky(gram.subset(pool), pool_weights, n_landmarks, random)
    cholesky.grow(n_landmarks)
    # If fewer span the pool, the rest can still help with the points outside it.
    return np.append(pool[cholesky.pivots], np.delete(pool, cholesky.pivots))[:n_landmarks]
