"""`compress`, for a kernel model and for whatever it is inside."""

import copy
import math
from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from riskmin._base.compressed import Change, is_compressed, set_compressed
from riskmin._base.validation import check_rows
from riskmin._fit.compression import Compressor
from riskmin._fit.kernel_input import is_precomputed
from riskmin._fit.multiclass import pair_numbers
from riskmin._fit.predictors import KernelPredictor
from riskmin._runtime.rows import count_rows, take
from riskmin._runtime.types import Array, Matrix, Rows, Vector
from riskmin.erm import ERMClassifier, ERMRegressor, KernelRidge
from riskmin.selection._stages import unwrap_search
from riskmin.svm import SVC, SVR, NuSVC, NuSVR, OneClassSVM
from riskmin.tables._base import PreparedRows, TableModel

_KERNEL_MODELS = (SVC, NuSVC, SVR, NuSVR, OneClassSVM, ERMClassifier, ERMRegressor, KernelRidge)
# The attributes that check a model's rows, and turn its scores into predictions.
_KEPT = (
    *("n_features_in_", "feature_names_in_", "kernel_", "classes_", "class_weight_", "probA_", "probB_", "offset_"),
    *("loss_", "C_", "_present", "_predicts_by_vote", "_loss", "_is_softmax", "_is_vector"),
)
# Of rows with more scores than this in all, a sample is used.
_MAX_SCORES = 2 * 10**7
# A row counts half as much as one on the boundary if this share of the rows are nearer to that.
_NEAR_SHARE = 0.1
_MIN_WEIGHT = 0.01


def compress(model: Any, X: Rows, n_vectors: int | None = None, *, tol: float | None = None) -> Any:
    """Return a copy of a kernel model on fewer vectors, which predicts nearly the same in a fraction of the time.

    Given `n_vectors`, it fits the original's scores on X, most closely near the boundaries between classes. The
    vectors of a Gaussian kernel are then free to move. Given `tol`, it is the nearest function in the kernel's Hilbert
    space, on as many of the support vectors as that distance needs.

    Parameters
    ----------
    model : fitted kernel model
        A kernel SVM, `KernelRidge`, `ERMClassifier` or `ERMRegressor`, whose kernel is positive definite. It may be
        inside a table model, a pipeline or a search. It is not changed.
    X : as for the model's `predict`
        Rows like those to be predicted, such as the training rows. They need no labels.
    n_vectors : int, optional
        The most vectors to keep.
    tol : float, optional
        The greatest `distance_` to allow. Give either this or `n_vectors`.

    Returns
    -------
    model
        It is of the same class, or for a search that of its best estimator. It has no certificate, and has these:

        - `distance_`, the distance from the original in the kernel's Hilbert space. At any point x, no score changes by
          more than this times the root of k(x, x), which is 1 for a radial kernel.
        - `change_`, the `Change` that is seen on X, or on a sample of it if it has over 20 million scores.

    References
    ----------
    Burges, "Simplified support vector decision rules", ICML, 1996.

    Examples
    --------
    >>> from sklearn.datasets import make_moons
    >>> X, y = make_moons(2000, noise=0.3, random_state=0)
    >>> model = SVC().fit(X, y)
    >>> small = compress(model, X, n_vectors=20)
    >>> len(model.support_vectors_) > 400, len(small.support_vectors_), small.change_.predictions < 0.005
    (True, 20, True)
    """
    if (n_vectors is None) == (tol is None):
        raise ValueError("Give either n_vectors, the most vectors to keep, or tol, the greatest distance to allow.")
    if n_vectors is not None and not (isinstance(n_vectors, Integral) and n_vectors >= 1):
        raise ValueError(f"n_vectors must be a whole number of at least 1, not {n_vectors!r}.")
    if tol is not None and not (isinstance(tol, Real) and 0 < tol < math.inf):
        raise ValueError(f"tol must be a finite number above 0, not {tol!r}.")
    check_is_fitted(model)
    model = unwrap_search(model)
    if type(model) is Pipeline:
        return _compress_pipeline(model, X, n_vectors, tol)
    if isinstance(model, TableModel):
        return _compress_table_model(model, X, n_vectors, tol)
    _check_compressible(model)
    return _compress_kernel_model(model, X, n_vectors, tol)


def _compress_pipeline(pipeline: Pipeline, X: Rows, n_vectors: int | None, tol: float | None) -> Pipeline:
    *steps, (name, final) = pipeline.steps
    for _, step in steps:
        X = step.transform(X) if hasattr(step, "transform") else X
    final = compress(final, X, n_vectors, tol=tol)
    small = copy.copy(pipeline)
    small.steps = [*copy.deepcopy(steps), (name, final)]
    small.distance_ = final.distance_
    small.change_ = final.change_
    return small


def _compress_table_model(model: TableModel, X: Rows, n_vectors: int | None, tol: float | None) -> TableModel:
    """Distances are in the units of y, or of its logarithm. What was learnt of the old model's errors is dropped."""
    unit = getattr(model, "target_scale_", 1.0)
    rows = PreparedRows(model.prepare(X))
    inner = compress(model.estimator_, rows.matrix, n_vectors, tol=None if tol is None else tol / unit)
    small = copy.copy(model)
    small.estimator_ = inner
    small._conformal = None
    small.distance_ = inner.distance_ * unit
    largest, rms, predictions = inner.change_
    if getattr(model, "threshold_", None) is not None:
        predictions = float(np.mean(model.predict(rows) != small.predict(rows)))
    small.change_ = Change(largest * unit, rms * unit, predictions)
    return small


def _check_compressible(model: Any) -> None:
    if type(model) not in _KERNEL_MODELS:
        names = ", ".join(kind.__name__ for kind in _KERNEL_MODELS)
        advice = ""
        if hasattr(model, "member_weights_"):
            advice = " For a table, pass SVC() or SVR() as the table model's estimator, or give --model kernel."
        raise ValueError(f"compress takes riskmin's {names}, and not {type(model).__name__}.{advice}")
    if is_compressed(model):
        raise ValueError("The model is compressed already. Compress the original, so that distance_ is from that.")
    if not isinstance(model._predictor, KernelPredictor):
        raise ValueError("The model has the linear kernel, so it predicts from one vector already.")
    if is_precomputed(model.kernel_):
        raise ValueError("compress needs the kernel itself, which a precomputed matrix does not give.")
    if not getattr(model.kernel_, "positive_definite", False):
        raise ValueError(
            f"The kernel {model.kernel_!r:.80} is not known to be positive definite, so no distance bounds its scores."
        )


def _compress_kernel_model(model: Any, X: Rows, n_vectors: int | None, tol: float | None) -> Any:
    predictor = model._predictor
    rows = check_rows(model, X, model.kernel_, reset=False)
    max_rows = max(_MAX_SCORES // len(predictor.intercepts), 1)
    if count_rows(rows) > max_rows:
        rows = take(rows, np.sort(np.random.default_rng(0).permutation(count_rows(rows))[:max_rows]))
    small = clone(model)
    vars(small).update({name: copy.copy(vars(model)[name]) for name in _KEPT if name in vars(model)})
    with model._workers() as workers:
        scores = predictor.scores(rows, workers)
        compressor = Compressor(predictor, workers)
        if n_vectors is None:
            found = compressor.within(float(tol or 0))
        else:
            found = compressor.to_count(int(n_vectors), rows, scores, _row_weights(model, scores))
        new_scores = found.predictor.scores(rows, workers)
    set_compressed(small, found.predictor)
    small.distance_ = float(found.distances.max())
    changes = np.abs(new_scores - scores)
    changed = None if is_regressor(model) else float(np.mean(_labels(model, scores) != _labels(model, new_scores)))
    small.change_ = Change(float(changes.max()), float(np.sqrt(np.square(changes).mean())), changed)
    return small


def _labels(model: Any, scores: Matrix) -> Array:
    return model._winners(scores) if is_classifier(model) else scores[:, 0] >= 0


def _row_weights(model: Any, scores: Matrix) -> Vector:
    """A row counts for more the nearer it is to a change of class."""
    if is_regressor(model):
        return np.ones(len(scores))
    if scores.shape[1] == 1:
        margins = np.abs(scores[:, 0])
    elif getattr(model, "_is_softmax", False):
        margins = np.diff(np.sort(scores, axis=1)[:, -2:])[:, 0]
    else:
        own_pairs = pair_numbers(len(model.classes_))[model._winners(scores)]
        margins = np.abs(np.take_along_axis(scores, own_pairs, axis=1)).min(axis=1)
    width = np.quantile(margins, _NEAR_SHARE) or margins.max() or 1.0
    return 1 / (1 + np.square(margins / width)) + _MIN_WEIGHT
