"""KernelRidge."""

import contextlib
import functools
from collections.abc import Callable
from dataclasses import replace
from numbers import Real
from typing import Any, ClassVar

import numpy as np
from sklearn.base import MultiOutputMixin, RegressorMixin
from sklearn.metrics import pairwise

from riskmin._base import advice
from riskmin._base.kernel_choice import choose_kernel, resolve_kernel
from riskmin._base.kernel_model import from_scores
from riskmin._base.private_sklearn import Interval, StrOptions
from riskmin._base.traits import Traits
from riskmin._base.validation import check_alphas
from riskmin._fit.backend import DataSummary, Result
from riskmin._fit.plan import Plan, ridge_plan
from riskmin._fit.predictors import KernelPredictor
from riskmin._runtime.rows import count_rows, take
from riskmin._runtime.types import Array, Rows
from riskmin.erm._model import ERMModel, documented
from riskmin.kernels import Kernel, Laplacian, Linear, Pairwise

_NAMES = {
    "additive_chi2",
    "chi2",
    "cosine",
    "laplacian",
    "linear",
    "poly",
    "polynomial",
    "precomputed",
    "rbf",
    "sigmoid",
}


@documented
class KernelRidge(MultiOutputMixin, RegressorMixin, ERMModel):
    """Kernel ridge regression.

    It minimises  sum_i w_i (y_i - f(x_i) - b)^2 + alpha |f|^2.

    A small problem is factorised. A large one goes to preconditioned conjugate gradients, which never hold the kernel
    matrix. It is `ERMRegressor` with C = 1 / (2 alpha), under scikit-learn's parameters.

    Parameters
    ----------
    alpha : float, or one for each target, default=1.0
        The penalty. 0 asks for the least-squares fit of least norm, and needs the whole matrix.
    kernel : str, Kernel or callable, default="linear"
        One of scikit-learn's names, or a `riskmin.kernels` object. A function may take two rows, or two sets of rows.
    gamma : float, "scale" or None, default=None
        None is 1 / n_features.
    degree, coef0, kernel_params
        As in scikit-learn.
    fit_intercept : bool, default=True
        Whether to fit b, which is never penalised. False gives scikit-learn's model.
    {landmarks}
    {running}

    Attributes
    ----------
    X_fit_, dual_coef_
        The training rows, or the landmarks, and the coefficient of each in f.
    {attributes}

    See Also
    --------
    riskmin.Ridge : The linear kernel, with standard diagnostics.
    ERMRegressor : Other losses.

    Examples
    --------
    >>> KernelRidge(kernel="rbf").fit([[0], [1], [2]], [100, 100, 100]).predict([[0], [9]])
    array([100., 100.])
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **ERMModel._parameter_constraints,
        "alpha": [Interval(Real, 0, None, closed="left"), "array-like"],
        "kernel": [StrOptions(_NAMES), callable],
        "gamma": [None, *ERMModel._parameter_constraints["gamma"]],
        "degree": [Interval(Real, 0, None, closed="left")],
        "kernel_params": [dict, None],
        "fit_intercept": ["boolean"],
    }
    _traits = Traits(is_convex=True, has_kernel=True, multi_output=True, regularisation="alpha", path=("alpha",))

    alpha: Any
    gamma: Any
    degree: int
    coef0: float
    kernel_params: dict[str, Any] | None
    fit_intercept: bool

    def __init__(
        self,
        alpha: Any = 1.0,
        *,
        kernel: str | Callable[..., Any] = "linear",
        gamma: str | float | None = None,
        degree: int = 3,
        coef0: float = 1,
        kernel_params: dict[str, Any] | None = None,
        fit_intercept: bool = True,
        landmarks: Any = None,
        tol: float | None = None,
        random_state: Any = None,
        cache_size: float = 1000,
        n_jobs: int | None = None,
        time_limit: float | None = None,
        verbose: bool = False,
        device: str = "cpu",
    ) -> None:
        self._keep(locals())

    def _plan(self, summary: DataSummary) -> Plan:
        alphas = check_alphas(self.alpha, summary.n_targets)
        advice.on_weights(summary.mean_weight, "divides alpha")
        kernel = choose_kernel(self, summary)
        return replace(ridge_plan(self._space(kernel), alphas, intercept=bool(self.fit_intercept)), duals="all rows")

    def _resolve_kernel(self, summary: DataSummary) -> Any:
        """The kernel, among the further names and the kind of function that scikit-learn's KernelRidge takes."""
        name = self.kernel
        if not isinstance(name, str | Kernel):
            function = functools.partial(name, **self.kernel_params) if self.kernel_params else name
            return function if _takes_sets(function, summary.example_rows) else Pairwise(function)
        if name == "cosine":
            return Linear().normalized()
        if name == "additive_chi2":
            return pairwise.additive_chi2_kernel

        gamma = "auto" if self.gamma is None else self.gamma
        if name in ("laplacian", "chi2"):
            gamma = resolve_kernel("rbf", gamma, 0, 0.0, summary.feature_spread).gamma
            if name == "laplacian":
                return Laplacian(gamma=gamma)
            return functools.partial(pairwise.chi2_kernel, gamma=gamma)
        if name == "polynomial":
            name = "poly"
        if name == "poly" and self.degree % 1:
            raise ValueError(f"degree must be a whole number, not {self.degree}: no other power is positive definite.")
        return resolve_kernel(name, gamma, self.degree, self.coef0, summary.feature_spread)

    def _set_fitted(self, summary: DataSummary, plan: Plan, result: Result) -> None:
        super()._set_fitted(summary, plan, result)
        self._is_vector = summary.is_vector
        if result.row_duals is not None:
            self.X_fit_ = result.rows
            duals = result.row_duals
        elif result.landmarks is not None and isinstance(result.predictor, KernelPredictor):
            self.X_fit_ = result.landmarks
            duals = result.predictor.support.coefficients.T.copy()
        else:  # A search will only ask for predictions.
            return
        self.dual_coef_ = duals[:, 0] if summary.is_vector else duals

    def predict(self, X: Rows) -> Array:
        """Predict f(x) + b for each row of X, and for each target."""
        return from_scores(self, X, lambda scores: scores[:, 0] if self._is_vector else scores)


def _takes_sets(function: Callable[..., Any], X: Rows) -> bool:
    """scikit-learn's SVC calls a function with sets of rows, and its KernelRidge with single ones. Either will do."""
    two, three = (take(X, np.arange(count) % count_rows(X)) for count in (2, 3))
    with contextlib.suppress(Exception), np.errstate(all="ignore"):  # a function of two rows can fail in any way
        return (np.shape(function(two, three)), np.shape(function(three, two))) == ((2, 3), (3, 2))
    return False
