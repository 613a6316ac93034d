"""scikit-learn's counterparts of the kernel machines and of kernel ridge regression."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse
from sklearn import kernel_ridge, svm

from riskmin._fit.kernel_input import is_precomputed
from riskmin.conversion._counterpart import NoCounterpart, copy_attributes, unfitted
from riskmin.erm import KernelRidge
from riskmin.kernels import Gaussian, Laplacian, Linear, Polynomial, Sigmoid
from riskmin.svm import SVC, SVR, NuSVC, NuSVR, OneClassSVM


def _kernel_parameters(model: Any, *, has_laplacian: bool) -> dict[str, Any]:
    """The fitted kernel by name, with its gamma as a number."""
    kernel = model.kernel_
    if is_precomputed(kernel):
        return {"kernel": "precomputed"}
    if type(kernel) is Linear:
        return {"kernel": "linear"}
    if type(kernel) is Polynomial:
        return {"kernel": "poly", "gamma": kernel.gamma, "coef0": kernel.coef0, "degree": kernel.degree}
    if type(kernel) is Sigmoid:
        return {"kernel": "sigmoid", "gamma": kernel.gamma, "coef0": kernel.coef0}
    is_radial = type(kernel) is Gaussian or (has_laplacian and type(kernel) is Laplacian)
    if is_radial and not np.ndim(kernel.gamma):
        return {"kernel": "rbf" if type(kernel) is Gaussian else "laplacian", "gamma": kernel.gamma}
    raise NoCounterpart(model, f"its estimator has no name for the kernel {kernel!r:.80}")


def _machine(kind: type, model: Any) -> Any:
    if hasattr(model, "predict_proba"):
        raise NoCounterpart(
            model, "it predicts the most probable class, and scikit-learn's takes a vote. Fit it with probability=False"
        )
    parameters = _kernel_parameters(model, has_laplacian=False)
    # A tiny fit sets whatever private attributes this release has. The model's own then replace those that matter.
    estimator = unfitted(kind, model, **parameters)
    vars(estimator).update({name: value for name, value in vars(_tiny_fit(kind)).items() if name.startswith("_")})
    public = "support_", "support_vectors_", "dual_coef_", "intercept_", "fit_status_", "shape_fit_", "n_iter_"
    copy_attributes(model, estimator, *public, "class_weight_", "offset_")

    # LIBSVM's own sign for two classes is the opposite of scikit-learn's.
    sign = -1.0 if len(getattr(model, "classes_", ())) == 2 else 1.0
    coefficients = sign * np.ascontiguousarray(model.dual_coef_.toarray() if _is_sparse(model) else model.dual_coef_)
    estimator._sparse = _is_sparse(model)
    if _is_sparse(model):
        vectors = estimator.support_vectors_
        vectors.indices = vectors.indices.astype(np.int32)
        vectors.indptr = vectors.indptr.astype(np.int32)
        coefficients = _with_explicit_zeros(coefficients)
    estimator._dual_coef_ = coefficients
    estimator._intercept_ = sign * model.intercept_
    estimator._n_support = np.resize(model.n_support_, max(len(model.n_support_), 2))
    estimator._gamma = float(parameters.get("gamma", 0.0))
    estimator._num_iter = np.atleast_1d(model.n_iter_)
    return estimator


def _tiny_fit(kind: type) -> Any:
    return kind().fit([[0.0], [1.0]], [0, 1])


def _is_sparse(model: Any) -> bool:
    return sparse.issparse(model.support_vectors_)


def _with_explicit_zeros(matrix: Any) -> Any:
    """A sparse matrix that stores every entry, since LIBSVM reads its data as a dense one."""
    stored = sparse.csr_array(np.ones(matrix.shape))
    stored.data[:] = matrix.ravel()
    return stored


def _kernel_ridge(model: KernelRidge) -> Any:
    if model.fit_intercept:
        raise NoCounterpart(model, "its KernelRidge has no intercept. Fit this one with fit_intercept=False")
    if model.landmarks_ is not None and is_precomputed(model.kernel_):
        raise NoCounterpart(model, "it cannot take some columns of a precomputed kernel as landmarks")
    parameters = _kernel_parameters(model, has_laplacian=True)
    estimator = unfitted(kernel_ridge.KernelRidge, model, **parameters, kernel_params=None)
    return copy_attributes(model, estimator, "X_fit_", "dual_coef_")


CONVERTERS: dict[type, Callable[[Any], Any]] = {
    **{
        ours: functools.partial(_machine, getattr(svm, ours.__name__)) for ours in (SVC, NuSVC, SVR, NuSVR, OneClassSVM)
    },
    KernelRidge: _kernel_ridge,
}
