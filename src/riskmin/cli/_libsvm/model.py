"""A model as LIBSVM holds it, which predicts by LIBSVM's rules."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from riskmin._fit import voting
from riskmin._fit.predictors import KernelPredictor
from riskmin._fit.support_vectors import SupportVectors
from riskmin._runtime.csr import CsrRows
from riskmin._runtime.types import Array, Indices, Matrix, Vector
from riskmin._runtime.workers import Workers
from riskmin.cli._datafiles.errors import FileReporter
from riskmin.cli._datafiles.libsvm import LibsvmRows
from riskmin.cli._libsvm.coupling import couple_pairs
from riskmin.cli._libsvm.density_marks import inlier_proba
from riskmin.cli._libsvm.features import query_matrix
from riskmin.cli._libsvm.precomputed import kernel_matrix
from riskmin.kernels import Gaussian, Linear, Polynomial, Sigmoid

CLASSIFIERS = ("c_svc", "nu_svc")
REGRESSORS = ("epsilon_svr", "nu_svr")
#: The types of SVM, in the order of their numbers for -s.
SVM_TYPES = (*CLASSIFIERS, "one_class", *REGRESSORS)
#: The types of kernel, in the order of their numbers for -t, each with its parameters.
KERNEL_TYPES = {
    "linear": (),
    "polynomial": ("degree", "gamma", "coef0"),
    "rbf": ("gamma",),
    "sigmoid": ("gamma", "coef0"),
    "precomputed": (),
}


def make_kernel(kernel_type: str, parameters: dict[str, float]) -> Any:
    classes: dict[str, Any] = {"linear": Linear, "polynomial": Polynomial, "rbf": Gaussian, "sigmoid": Sigmoid}
    return kernel_type if kernel_type == "precomputed" else classes[kernel_type](**parameters)


@dataclass(frozen=True, kw_only=True)
class LibsvmModel:
    """The contents of a model file.

    A pair's decision function is sum_i dual_coef_i k(x, support_vector_i) - rho, and is positive for whichever class
    comes first in `labels`.
    """

    svm_type: str
    kernel_type: str
    kernel_parameters: dict[str, float]
    labels: Vector
    #: The number of support vectors in each class.
    n_support: Indices
    dual_coef: Matrix
    #: With a precomputed kernel, each is only its serial number, at index 0.
    support_vectors: CsrRows
    rho: Vector
    #: Each pair's slope and offset for Platt scaling. For a regressor, `prob_a` is the scale of its errors.
    prob_a: Vector | None = None
    prob_b: Vector | None = None
    density_marks: Vector | None = None

    @property
    def has_proba(self) -> bool:
        if self.svm_type == "one_class":
            return self.density_marks is not None
        return self.prob_a is not None and (self.svm_type in REGRESSORS or self.prob_b is not None)

    def decision_batches(self, rows: LibsvmRows, reporter: FileReporter, workers: Workers) -> Iterator[Matrix]:
        """Yield the decision function of each pair, for some rows at a time."""
        if not self.support_vectors.shape[0]:
            yield np.tile(-self.rho, (len(rows.lines), 1))
            return
        start = 0
        with np.errstate(all="ignore"):
            if self.kernel_type == "precomputed":
                X = kernel_matrix(rows, self.support_vectors.data.astype(np.intp), reporter)
            else:
                X = query_matrix(rows.X, self._used_features)
            for scores in self._predictor.batches(X, workers):
                overflows = ~np.isfinite(scores).all(axis=1)
                if overflows.any():
                    line = rows.lines[start + np.argmax(overflows)]
                    raise reporter.error("its values are so large that its score overflows.", line)
                start += len(scores)
                yield scores - self.rho

    def predict(self, scores: Matrix) -> Array:
        if self.svm_type in REGRESSORS:
            return scores[:, 0]
        if self.svm_type == "one_class":
            return np.where(scores[:, 0] > 0, 1.0, -1.0)
        return self.labels[voting.by_votes(scores, len(self.labels))]

    def predict_with_proba(self, scores: Matrix) -> tuple[Array, Matrix]:
        """Return the predictions, and the probabilities of the `labels`, or of an inlier and an outlier.

        A classifier then predicts its likeliest class, rather than the winner of the vote.
        """
        if self.density_marks is not None:
            return self.predict(scores), inlier_proba(scores[:, 0], self.density_marks)
        assert self.prob_a is not None
        assert self.prob_b is not None
        with np.errstate(over="ignore"):
            proba = couple_pairs(-(np.nan_to_num(scores) * self.prob_a + self.prob_b), len(self.labels))
        return self.labels[proba.argmax(axis=1)], proba

    @cached_property
    def _used_features(self) -> Indices:
        return self.support_vectors.used_columns()

    @cached_property
    def _predictor(self) -> KernelPredictor:
        kernel = make_kernel(self.kernel_type, self.kernel_parameters)
        support = SupportVectors(np.arange(self.support_vectors.shape[0]), self.n_support, self.dual_coef)
        vectors = None
        if self.kernel_type != "precomputed":
            vectors = query_matrix(self.support_vectors, self._used_features)
        return KernelPredictor(kernel, vectors, support, np.zeros(len(self.rho)))
