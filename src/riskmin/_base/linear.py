"""What the linear estimators share: their attributes, their scores and their warm start."""

from numbers import Integral, Real
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import RegressorMixin

from riskmin._base import convex
from riskmin._base.estimator import N_JOBS, TIME_LIMIT, Estimator, with_sections
from riskmin._base.private_sklearn import Interval, StrOptions
from riskmin._base.validation import check_matrix
from riskmin._fit.backend import DataSummary, WarmStart
from riskmin._fit.plan import Plan
from riskmin._fit.predictors import KernelPredictor, LinearPredictor, check_scores
from riskmin._runtime.types import Array, Matrix, Rows
from riskmin.certificate import Certificate

#: The parameters that the estimators with a C take over from LIBLINEAR.
LIBLINEAR_CONSTRAINTS: dict[str, list[Any]] = {
    "tol": [Interval(Real, 0, None, closed="left")],
    "C": [Interval(Real, 0, None, closed="neither")],
    "dual": ["boolean", StrOptions({"auto"})],
    "fit_intercept": ["boolean"],
    "intercept_scaling": [Interval(Real, 0, None, closed="neither")],
    "verbose": ["verbose"],
    "random_state": ["random_state"],
    "max_iter": [Interval(Integral, 0, None, closed="left")],
    "n_jobs": N_JOBS,
    "time_limit": TIME_LIMIT,
    "warm_start": ["boolean"],
}

documented = with_sections(
    {
        "{fit_intercept}": """\
fit_intercept : bool, default=True
    Whether to fit b. It is never penalised.""",
        "{running}": """\
n_jobs : int, default=None
    The number of threads. None and -1 mean all usable cores. The model does not depend on it.
time_limit : float, default=None
    The seconds after which an iterative solver stops, warns, and keeps the best model so far.
verbose : bool, default=False
    Whether to show a progress bar on standard error.""",
        "{class_weight}": """\
class_weight : dict or "balanced", default=None
    A factor on the weights of each class. "balanced" gives every class the same total weight.""",
        "{attributes}": """\
certificate_ : Certificate
    The evidence of optimality.
coef_, intercept_, n_features_in_, feature_names_in_
    They are laid out as in scikit-learn.""",
    }
)


def set_predictor(model: Any, predictor: LinearPredictor | KernelPredictor, *, as_vector: bool) -> None:
    """Set `coef_` and `intercept_`. `as_vector` drops the axis of their single output.

    The model keeps only what those have no digits for, so that a user's edits to them take effect.
    """
    assert isinstance(predictor, LinearPredictor)
    model.coef_ = predictor.coef[0] if as_vector else predictor.coef
    model.intercept_ = predictor.intercepts[0] if as_vector else predictor.intercepts
    model._shifted = predictor.shifted
    model._origin = predictor.origin
    model._remainder = predictor.remainder


def predictor_of(model: Any) -> LinearPredictor:
    """The predictor of a fitted linear model's attributes, as they are now."""
    intercepts = np.asarray(model.intercept_)
    return LinearPredictor(_dense_coef(model), intercepts, model._shifted, model._origin, model._remainder)


def _dense_coef(model: Any) -> Matrix:
    return model.coef_.toarray() if sparse.issparse(model.coef_) else np.atleast_2d(model.coef_)


def linear_scores(model: Any, X: Rows) -> Matrix:
    """A column of scores for each row of coefficients."""
    model._check_fitted()
    X = check_matrix(model, X, reset=False, in_place=True)
    with np.errstate(over="ignore", invalid="ignore"):
        scores = predictor_of(model).scores(X)
    check_scores(scores)
    return scores


def last_fit(model: Any, summary: DataSummary, n_outputs: int) -> WarmStart | None:
    """The model as a warm start, if it asks for one and has coefficients of the right shape."""
    if not (getattr(model, "warm_start", False) and hasattr(model, "coef_")):
        return None
    # A user may have set these two on a model that was never fitted.
    predictor = LinearPredictor(_dense_coef(model), np.asarray(model.intercept_))
    if predictor.coef.shape != (n_outputs, summary.shape[1]):
        return None
    return WarmStart(predictor=predictor, unit_duals=getattr(model, "_unit_duals", ()))


class LinearRegressor(RegressorMixin, Estimator):
    """A regressor that predicts w . x + b."""

    fit_intercept: bool
    verbose: bool | int
    time_limit: float | None
    coef_: Any
    intercept_: Any
    certificate_: Certificate

    def fit(self, X: Rows, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model. If this fails or is interrupted, the estimator stays as it was.

        Parameters
        ----------
        X : array, data frame or sparse matrix of shape (n_samples, n_features)
        y : array of shape (n_samples,)
            The least-squares models also take several targets, of shape (n_samples, n_targets).
        sample_weight : array of shape (n_samples,), optional
            How many times each row counts.

        Returns
        -------
        self
        """
        convex.fit(self, X, y, sample_weight)
        return self

    def _warm_start(self, summary: DataSummary, plan: Plan) -> WarmStart | None:
        return last_fit(self, summary, len(plan.targets))

    def predict(self, X: Rows) -> Array:
        """Predict w . x + b for each row of X.

        Returns
        -------
        array of shape (n_samples,) or (n_samples, n_targets)
        """
        scores = linear_scores(self, X)
        return scores[:, 0] if np.ndim(self.coef_) == 1 else scores
