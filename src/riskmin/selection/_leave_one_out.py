"""`leave_one_out`: each row's prediction from a model that has not seen it, without a fit for each row."""

from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.pipeline import Pipeline

from riskmin._base.convex import check_training_data
from riskmin._fit import voting
from riskmin._fit.local.backend import summarise
from riskmin._fit.local.data import TrainingData
from riskmin._fit.plan import Exact, Plan
from riskmin._runtime.rows import take
from riskmin._runtime.types import Array, Indices, Matrix, Rows
from riskmin._runtime.warnings import advise, muted
from riskmin._runtime.workers import Workers
from riskmin.erm import KernelRidge
from riskmin.kernels import Linear
from riskmin.linear_model import LinearRegression, Ridge
from riskmin.selection._folds import Sample
from riskmin.selection._stages import Prepared, prepared
from riskmin.svm import SVC, SVR

_SUPPORTED = (LinearRegression, Ridge, KernelRidge, SVC, SVR)
# A row whose leverage is this near 1 is fitted again, as its residual has few digits.
_NEAR_ONE = 1e-6
_ELSEWHERE = "Use scikit-learn's cross_val_predict with LeaveOneOut, which fits a model for each row."


def leave_one_out(estimator: Any, X: Rows, y: Any, sample_weight: Any = None, *, method: str = "predict") -> Array:
    """Return each row's prediction by the estimator when it is fitted to all the other rows.

    It is what `cross_val_predict` gives with `LeaveOneOut`, in the time of a few fits. Least squares has a closed form,
    and an SVM's solution is repaired for each support vector, to the estimator's `tol`.

    What all the rows settle before the fit is held fixed: `gamma="scale"`, balanced class weights, and the scalers of
    a pipeline. None of those reads a row's own target, but for its one count in the class weights.

    Parameters
    ----------
    estimator : Ridge, LinearRegression, KernelRidge, SVC or SVR
        It need not be fitted, and is not changed. It may end a pipeline whose other steps do not read y.
    X, y
        As for the estimator's `fit`.
    sample_weight : array of shape (n_samples,), optional
        A row is left out with all its weight.
    method : {"predict", "decision_function"}, default="predict"
        The second is for `SVC`.

    Returns
    -------
    array of shape (n_samples,), or as the method gives for several targets or classes

    See Also
    --------
    riskmin.RidgeCV : Chooses a ridge penalty by the same closed form.

    Examples
    --------
    >>> leave_one_out(LinearRegression(), [[0], [1], [2], [3]], [0, 1, 2, 9]).round(2)
    array([-4.  ,  1.86,  5.43,  3.  ])
    """
    if type(estimator) is Pipeline:
        stages = _without_target(estimator, X, sample_weight)
        return leave_one_out(stages.model, stages.sample.X, y, sample_weight, method=method)
    _check_supported(estimator, method)
    model = clone(estimator)
    data = check_training_data(model, X, y, sample_weight)
    if np.count_nonzero(data.weights) < 2:
        raise ValueError("Leaving one row out needs at least two that have weight, but there is only one sample.")
    plan = model._plan(summarise(data))
    with model._workers() as workers:
        if isinstance(model, SVC | SVR):
            return _svm_outputs(model, plan, data, workers, method)
        predictions = data.y - _residuals(model, plan, data, workers).reshape(data.y.shape)
    weightless = np.flatnonzero(data.weights == 0)
    if len(weightless):
        predictions[weightless] = _refitted(model, data, weightless).reshape(predictions[weightless].shape)
    return predictions[:, 0] if type(model) is Ridge and data.y.shape[1:] == (1,) else predictions


def _without_target(pipeline: Pipeline, X: Rows, sample_weight: Any) -> Prepared:
    """Fit all steps but the last. They are not given y, so none can have seen the target that is left out."""
    try:
        return prepared(pipeline, Sample.of(X, None, sample_weight))
    except (TypeError, ValueError) as error:
        cause = str(error).partition("\n")[0]
        raise ValueError(
            f"The pipeline's first steps are fitted once, without y, and that failed: {cause} If one of them needs y, "
            f"it would see the row that is left out. {_ELSEWHERE}"
        ) from error


def _check_supported(estimator: Any, method: str) -> None:
    if type(estimator) not in _SUPPORTED:
        names = ", ".join(kind.__name__ for kind in _SUPPORTED)
        kind = f"{type(estimator).__module__.partition('.')[0]}'s {type(estimator).__name__}"
        raise ValueError(f"leave_one_out takes riskmin's {names}, and not {kind}. {_ELSEWHERE}")
    estimator._validate_params()
    for name in ("probability", "positive", "landmarks"):
        value = getattr(estimator, name, None)
        if not (value is None or (np.ndim(value) == 0 and value in (False, "deprecated"))):
            raise ValueError(f"leave_one_out has no exact form for a model with {name} set. {_ELSEWHERE}")
    allowed = ["predict", "decision_function"] if isinstance(estimator, SVC) else ["predict"]
    if method not in allowed:
        raise ValueError(f"For {type(estimator).__name__}, method must be {' or '.join(allowed)}, not {method!r}.")


def _svm_outputs(model: Any, plan: Plan, data: TrainingData, workers: Workers, method: str) -> Array:
    from riskmin._fit.local.leave_one_out import svm_scores

    needs_only_votes = data.classes is not None and method == "predict" and not model.break_ties
    scores, converged = svm_scores(plan, model._options(), data, workers, signs_only=needs_only_votes)
    if not converged:
        advise(
            "Some fits did not converge, so their predictions are not exact. Scale the features.", ConvergenceWarning
        )
    if data.classes is None:
        return scores[:, 0]
    if method == "predict":
        return data.classes[voting.winners(scores, len(data.classes), break_ties=model.break_ties)]
    return voting.decision_scores(scores, len(data.classes), votes=model.decision_function_shape == "ovr")


def _residuals(model: Any, plan: Plan, data: TrainingData, workers: Workers) -> Matrix:
    """The left-out residuals of least squares, with a column for each target."""
    from riskmin._fit.local.leave_one_out import kernel_ridge_residuals
    from riskmin._fit.local.penalty_paths import ridge_leave_one_out

    if isinstance(plan.space, Exact) and type(plan.space.kernel) is not Linear:
        return kernel_ridge_residuals(plan, data, workers)
    alphas = np.array([targets.strength for targets in plan.targets])
    residuals = np.empty((len(data.y), len(alphas)))
    if alphas.any():
        distinct, positions = np.unique(alphas[alphas > 0], return_inverse=True)
        by_alpha = ridge_leave_one_out(distinct, data, workers, intercept=plan.intercept)
        residuals[:, alphas > 0] = by_alpha[:, np.flatnonzero(alphas), positions]
    if not alphas.all():
        residuals[:, alphas == 0] = _unpenalised_residuals(data, intercept=plan.intercept)[:, alphas == 0]
    return residuals


def _unpenalised_residuals(data: TrainingData, *, intercept: bool) -> Matrix:
    """Each residual over 1 less its leverage."""
    model = LinearRegression(fit_intercept=intercept, solver="direct")
    y = data.y.reshape(len(data.y), -1)
    model.fit(data.X, y, data.weights)
    room = 1 - model.leverages(data.X, data.weights)
    residuals = (y - model.predict(data.X)) / room.clip(min=_NEAR_ONE)[:, None]
    for row in np.flatnonzero(room < _NEAR_ONE):
        residuals[row] = y[row] - _refitted(model, data, np.array([row])).ravel()
    return residuals


def _refitted(model: Any, data: TrainingData, rows: Indices) -> Array:
    """The predictions for some rows of a fit in which they have no weight."""
    weights = data.weights.copy()
    weights[rows] = 0.0
    with muted():
        return clone(model).fit(data.X, data.y, weights).predict(take(data.X, rows))
