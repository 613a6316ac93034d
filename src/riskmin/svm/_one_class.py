"""OneClassSVM."""

from collections.abc import Callable
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import OutlierMixin

from riskmin._base import convex, svm_plans
from riskmin._base.estimator import Estimator
from riskmin._base.kernel_choice import resolve_libsvm_kernel
from riskmin._base.kernel_model import fitted_function, from_scores, primal_coefficients
from riskmin._base.private_sklearn import Interval
from riskmin._fit.backend import DataSummary, Result
from riskmin._fit.plan import Plan
from riskmin._runtime.types import Array, Rows, Vector
from riskmin.svm import _machine
from riskmin.svm._docs import documented


@documented
class OneClassSVM(OutlierMixin, Estimator):
    """A one-class SVM, for outlier detection and novelty detection.

    It minimises  sum_i w_i max(0, rho - f(x_i)) + |f|^2 / 2 - rho nu sum_i w_i.  Inliers have f(x) >= rho.

    Parameters
    ----------
    nu : float, default=0.5
        About this share of the weight is outliers, and never more; at least this share is support vectors.
    {parameters}

    Attributes
    ----------
    offset_ : array of shape (1,)
        rho. Of the training rows that tie on the boundary, the most isolated score just below it, as far as nu allows.
    {attributes}

    References
    ----------
    Schölkopf, Platt, Shawe-Taylor, Smola and Williamson, "Estimating the support of a high-dimensional distribution",
    Neural Computation 13(7), 2001.

    Examples
    --------
    >>> OneClassSVM(nu=0.1, gamma=0.5).fit([[0], [1], [2], [3]]).predict([[0], [9]])
    array([ 1, -1])
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **_machine.CONSTRAINTS,
        "nu": [Interval(Real, 0, 1, closed="right")],
    }
    _traits = svm_plans.ONE_CLASS.traits
    _plan = svm_plans.ONE_CLASS.plan

    nu: float

    function_ = property(fitted_function)
    coef_ = property(primal_coefficients)
    _resolve_kernel = resolve_libsvm_kernel
    _options = svm_plans.options
    _warm_start = _machine.warm_start

    def __init__(
        self,
        *,
        kernel: str | Callable[..., Any] = "rbf",
        degree: int = 3,
        gamma: str | float = "scale",
        coef0: float = 0.0,
        tol: float = 1e-3,
        nu: float = 0.5,
        shrinking: bool = True,
        cache_size: float = 200,
        verbose: bool = False,
        max_iter: int = -1,
        n_jobs: int | None = None,
        time_limit: float | None = None,
        warm_start: bool = False,
        device: str = "cpu",
    ) -> None:
        self._keep(locals())

    def fit(self, X: Rows, y: Any = None, sample_weight: Any = None) -> Self:
        """Learn where the rows of X lie. `y` is ignored; `sample_weight` is how many times each row counts."""
        convex.fit(self, X, None, sample_weight)
        return self

    def _set_fitted(self, summary: DataSummary, plan: Plan, result: Result) -> None:
        _machine.set_fitted(self, summary, plan, result)
        self.offset_ = -result.predictor.intercepts

    def decision_function(self, X: Rows) -> Vector:
        """The score f(x) - rho of each row of X, which is negative for outliers."""
        return from_scores(self, X, np.ravel)

    def score_samples(self, X: Rows) -> Vector:
        """The score f(x) of each row of X. The lower it is, the more unusual is the row."""
        return self.decision_function(X) + self.offset_

    def predict(self, X: Rows) -> Array:
        """Predict +1 for each inlier and -1 for each outlier."""
        return np.where(self.decision_function(X) >= 0, 1, -1)
