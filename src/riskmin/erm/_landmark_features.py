"""LandmarkFeatures."""

from collections.abc import Callable
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin

from riskmin._base.convex import check_training_data
from riskmin._base.estimator import KERNEL_CONSTRAINTS, N_JOBS, Estimator, seed_of
from riskmin._base.kernel_choice import choose_kernel, resolve_libsvm_kernel
from riskmin._base.traits import Traits
from riskmin._base.validation import all_or_nothing, check_rows
from riskmin._fit.landmarks import Landmarks
from riskmin._fit.local.backend import summarise
from riskmin._runtime.rows import count_rows
from riskmin._runtime.types import Matrix, Rows
from riskmin._runtime.workers import Workers
from riskmin._spaces.design.design import row_blocks
from riskmin._spaces.gram import KernelEvaluator, bind_kept, bind_on_gpu, query_batches, stays_sparse
from riskmin.erm._model import LANDMARKS, documented


@documented
class LandmarkFeatures(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Estimator):
    """A Nyström transformer, which gives a feature for each landmark l.

    That is the similarity k(x, l), by default whitened by the landmarks' own kernel matrix. A linear model on the
    whitened features is the kernel model restricted to the landmarks' span, with the same penalty.
    `ERMClassifier(landmarks=)` and `ERMRegressor(landmarks=)` fit it without writing the features out.

    Parameters
    ----------
    {kernel}
    landmarks : int or rows, default=100
        The number of landmarks to choose among the distinct rows, or the landmarks themselves.
    whiten : bool, default=True
        Whether to make the features' dot products equal the kernel on the span. A landmark that adds nothing to
        the span then has a feature of zeros.
    random_state : int or RandomState, default=None
        For the choice of landmarks. With None, they depend on the data alone.
    device : {"cpu", "cuda"}, default="cpu"
        Where kernel values are computed, as in `SVC`.
    n_jobs : int, default=None
        The number of threads. None and -1 mean all usable cores.

    Attributes
    ----------
    landmarks_ : rows
        For a precomputed kernel, their numbers among the training rows.
    kernel_, n_features_in_, feature_names_in_
        As in `SVC`.

    References
    ----------
    Williams and Seeger, "Using the Nyström method to speed up kernel machines", NeurIPS 13, 2000.

    Chen, Epperly, Tropp and Webber, "Randomly pivoted Cholesky: practical approximation of a kernel matrix with few
    entry evaluations", arXiv:2207.06503.

    Examples
    --------
    >>> from riskmin.kernels import Gaussian
    >>> LandmarkFeatures(Gaussian(gamma=np.log(2)), [[0], [1]], whiten=False).fit_transform([[0], [2]])
    array([[1.    , 0.5   ],
           [0.0625, 0.5   ]])
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **KERNEL_CONSTRAINTS,
        "landmarks": LANDMARKS,
        "whiten": ["boolean"],
        "random_state": ["random_state"],
        "n_jobs": N_JOBS,
    }
    _traits = Traits(has_kernel=True, requires_y=False)

    landmarks: Any
    whiten: bool
    random_state: Any

    _resolve_kernel = resolve_libsvm_kernel

    def __init__(
        self,
        kernel: str | Callable[..., Any] = "rbf",
        landmarks: Any = 100,
        whiten: bool = True,
        *,
        gamma: str | float = "scale",
        degree: int = 3,
        coef0: float = 0.0,
        random_state: Any = None,
        n_jobs: int | None = None,
        device: str = "cpu",
    ) -> None:
        self._keep(locals())

    def __sklearn_is_fitted__(self) -> bool:
        return "landmarks_" in vars(self)

    def fit(self, X: Rows, y: Any = None, sample_weight: Any = None) -> Self:
        """Choose the landmarks. `y` is ignored; `sample_weight` is how many times each row counts."""
        self._validate_params()
        with all_or_nothing(self), self._workers(1e9) as workers:
            data = check_training_data(self, X, None, sample_weight)
            unique = data.unique
            self.kernel_ = kernel = choose_kernel(self, summarise(data))
            if isinstance(self.landmarks, Integral):
                seed = seed_of(self.random_state)
                landmarks = Landmarks.chosen(kernel, data.X, unique, unique, int(self.landmarks), seed, workers)
            else:
                no_rows = unique.first_rows[:0]
                landmarks = Landmarks.given(kernel, data.X, no_rows, self.landmarks, data.feature_names, workers)
            self._n_features_out = len(landmarks.points)
            self._basis = _whitening_matrix(landmarks, workers) if self.whiten else None
            self.landmarks_ = landmarks.published
        return self

    def transform(self, X: Rows) -> Matrix:
        """The features of each row of X.

        Returns
        -------
        array of shape (n_samples, n_landmarks)
        """
        self._check_fitted()
        X = check_rows(self, X, self.kernel_, reset=False)
        features = np.empty((count_rows(X), self._n_features_out))
        top = 0
        with self._workers() as workers:
            evaluator = bind_on_gpu(self.kernel_, self.landmarks_, len(features), workers)
            evaluator = evaluator or bind_kept(self.kernel_, self.landmarks_, self.landmarks_)
            for batch in query_batches(X, 1, stays_sparse=stays_sparse(self.landmarks_)):
                self._write(evaluator.against(batch), features[top : top + count_rows(batch)], workers)
                top += count_rows(batch)
        if not (np.isfinite(features.min()) and np.isfinite(features.max())):
            raise ValueError("The features overflow: X holds values far larger than the landmarks do.")
        return features

    def _write(self, evaluator: KernelEvaluator, out: Matrix, workers: Workers) -> None:
        def write(rows: slice) -> None:
            values = evaluator.block(np.arange(rows.start, rows.stop), np.arange(out.shape[1]))
            out[rows] = values if self._basis is None else values @ self._basis

        workers.share(write, row_blocks(len(out), out.shape[1], min_rows=256))


def _whitening_matrix(landmarks: Landmarks, workers: Workers) -> Matrix:
    """It has a column for every landmark, which is zero for one that adds nothing to the span."""
    whitening = landmarks.whitening(workers)
    landmarks.check_resolution(len(whitening.pivots), workers)
    matrix = np.zeros((len(landmarks.points), len(landmarks.points)))
    matrix[:, whitening.pivots] = whitening.matrix
    return matrix
