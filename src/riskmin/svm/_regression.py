"""SVR and NuSVR."""

from collections.abc import Callable
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import RegressorMixin

from riskmin._base import convex, svm_plans
from riskmin._base.estimator import Estimator
from riskmin._base.kernel_choice import resolve_libsvm_kernel
from riskmin._base.kernel_model import fitted_function, from_scores, primal_coefficients
from riskmin._base.private_sklearn import Interval
from riskmin._runtime.types import Rows, Vector
from riskmin.svm import _machine
from riskmin.svm._docs import documented


class KernelRegressor(RegressorMixin, Estimator):
    """A kernel SVM for a numeric target."""

    C: float

    function_ = property(fitted_function)
    coef_ = property(primal_coefficients)
    _resolve_kernel = resolve_libsvm_kernel
    _options = svm_plans.options
    _warm_start = _machine.warm_start
    _set_fitted = _machine.set_fitted

    def fit(self, X: Rows, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model. If this fails or is interrupted, the estimator stays as it was.

        Parameters
        ----------
        X : array, data frame or sparse matrix of shape (n_samples, n_features)
            With `kernel="precomputed"`, the square kernel matrix. With another kernel, any sequence that it takes.
        y : array of shape (n_samples,)
        sample_weight : array of shape (n_samples,), optional
            How many times each row counts.

        Returns
        -------
        self
        """
        convex.fit(self, X, y, sample_weight)
        return self

    def predict(self, X: Rows) -> Vector:
        """Predict f(x) + b for each row of X."""
        return from_scores(self, X, np.ravel)


@documented
class SVR(KernelRegressor):
    """A kernel support vector regressor (epsilon-SVR).

    It minimises  C sum_i w_i max(0, |y_i - f(x_i) - b| - epsilon) + |f|^2 / 2.

    Parameters
    ----------
    C : float, default=1.0
        The cost of the loss, in the units of y. A larger C means less regularisation.
    epsilon : float, default=0.1
        The error that costs nothing, in the units of y.
    {parameters}

    Attributes
    ----------
    {attributes}

    See Also
    --------
    NuSVR : The same models, by the share of rows outside the tube.
    LinearSVR : A faster solver for the linear kernel.
    riskmin.ERMRegressor : Other losses, and defaults that follow the units of y.

    References
    ----------
    Chang and Lin, "LIBSVM: a library for support vector machines", ACM TIST 2(3), 2011.

    Examples
    --------
    >>> SVR(kernel="linear", C=10, epsilon=0.5).fit([[0], [1], [2]], [0, 2, 4]).coef_
    array([[1.5]])
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **_machine.CONSTRAINTS,
        "C": [Interval(Real, 0, None, closed="right")],
        "epsilon": [Interval(Real, 0, None, closed="left")],
    }
    _traits = svm_plans.EPSILON_SVR.traits
    _plan = svm_plans.EPSILON_SVR.plan

    epsilon: float

    def __init__(
        self,
        *,
        kernel: str | Callable[..., Any] = "rbf",
        degree: int = 3,
        gamma: str | float = "scale",
        coef0: float = 0.0,
        tol: float = 1e-3,
        C: float = 1.0,
        epsilon: float = 0.1,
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


@documented
class NuSVR(KernelRegressor):
    """A kernel support vector regressor in the nu formulation (nu-SVR).

    It is the `SVR` whose epsilon is set by the share of rows that may lie outside the tube.

    Parameters
    ----------
    nu : float, default=0.5
        At most this share of the weight is outside the tube, and at least this share is support vectors.
    C : float, default=1.0
        The cost of the loss, in the units of y. A larger C means less regularisation.
    {parameters}

    Attributes
    ----------
    {attributes}

    See Also
    --------
    SVR : The same models, by the tube's half-width epsilon.

    References
    ----------
    Schölkopf, Smola, Williamson and Bartlett, "New support vector algorithms", Neural Computation 12(5), 2000.

    Examples
    --------
    >>> NuSVR(kernel="linear", C=10).fit([[0], [1], [2]], [0, 2, 4]).predict([[3]])
    array([6.])
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **_machine.CONSTRAINTS,
        "C": [Interval(Real, 0, None, closed="neither")],
        "nu": [Interval(Real, 0, 1, closed="right")],
    }
    _traits = svm_plans.NU_SVR.traits
    _plan = svm_plans.NU_SVR.plan

    nu: float

    def __init__(
        self,
        *,
        nu: float = 0.5,
        C: float = 1.0,
        kernel: str | Callable[..., Any] = "rbf",
        degree: int = 3,
        gamma: str | float = "scale",
        coef0: float = 0.0,
        shrinking: bool = True,
        tol: float = 1e-3,
        cache_size: float = 200,
        verbose: bool = False,
        max_iter: int = -1,
        n_jobs: int | None = None,
        time_limit: float | None = None,
        warm_start: bool = False,
        device: str = "cpu",
    ) -> None:
        self._keep(locals())
