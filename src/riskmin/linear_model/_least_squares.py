"""LinearRegression and Ridge."""

from dataclasses import replace
from numbers import Integral, Real
from typing import Any, ClassVar, Literal

import numpy as np
from sklearn.base import MultiOutputMixin

from riskmin._base import advice
from riskmin._base.estimator import N_JOBS, TIME_LIMIT, with_sections
from riskmin._base.linear import LinearRegressor, documented, set_predictor
from riskmin._base.private_sklearn import Interval, StrOptions
from riskmin._base.traits import Traits
from riskmin._base.validation import check_alphas, check_matrix, check_weights
from riskmin._fit.backend import DataSummary, Result
from riskmin._fit.plan import Features, Options, Plan, ridge_plan
from riskmin._runtime.types import Rows, Vector
from riskmin._solvers.solution import Method
from riskmin.linear_model._inference import Inference, StandardErrors

METHODS: dict[str, Method | Literal["auto"]] = {
    "auto": "auto",
    "gd": "gd",
    **dict.fromkeys(["direct", "cholesky", "svd"], "direct"),
    **dict.fromkeys(["iterative", "lsqr", "sparse_cg", "sag", "saga", "lbfgs"], "iterative"),
}
_CONSTRAINTS: dict[str, list[Any]] = {
    "fit_intercept": ["boolean"],
    "copy_X": ["boolean"],
    "tol": [Interval(Real, 0, None, closed="left")],
    "max_iter": [None, Interval(Integral, 1, None, closed="left")],
    "solver": [StrOptions(set(METHODS))],
    "positive": ["boolean"],
    "n_jobs": N_JOBS,
    "time_limit": TIME_LIMIT,
    "verbose": ["verbose"],
}

_shared = with_sections(
    {
        "{solver}": """\
solver : {"auto", "direct", "iterative", "gd"}, default="auto"
    "direct" factorises, and refines the answer to the last digit. "iterative" is conjugate gradients, which
    never forms X'X. "auto" is direct unless there are thousands of features and many rows. "gd" is plain
    gradient descent. scikit-learn's names are accepted, and mean the nearest of these.
tol : float, default=1e-10
    The largest relative duality gap. With no penalty, the residual must be at most `tol` times |y|, or have a
    cosine of at most `tol` / 1000 with each feature.
max_iter : int, default=None
    The most steps for each target. None is 50,000 for "iterative" and 100,000 for "gd".
positive : bool, default=False
    Whether to constrain the coefficients to be at least 0, which is non-negative least squares. The intercept stays
    free. The method is then "active-set" whatever `solver` says, and `max_iter` counts its working sets.
copy_X
    Accepted for scikit-learn's sake. X is never changed.""",
        "{diagnostics}": """\
solver_ : str
    The method that was used. A `Ridge` calls it by the name that `solver` gave it.
rank_, singular_, condition_number_
    Of the weighted features, centred if there is an intercept: the rank, the singular values, and the largest
    of those over the least that is not zero. They are None unless the method was "direct". A `Ridge` of many
    features may skip them to save time, unless `solver` asks for "direct".
risk_curve_ : array of shape (n_steps + 1,)
    After "gd" or "iterative", the objective over the total weight, summed over targets, at the start and
    after each step.
n_iter_ : array of shape (n_targets,)
    The steps taken. For "direct", those of refinement.""",
    }
)


def _plan(model: Any, alphas: Vector) -> Plan:
    # Non-negative least squares may have many minimisers, and merging gives weights and repeated rows the same one.
    space = Features(merges_duplicates=bool(model.positive) and not alphas.all())
    plan = ridge_plan(space, alphas, intercept=bool(model.fit_intercept))
    return replace(plan, penalty=replace(plan.penalty, positive=bool(model.positive)))


def _options(model: Any) -> Options:
    return Options(tol=model.tol, max_iter=model.max_iter, method=None if model.positive else METHODS[model.solver])


def _set_fitted(model: Any, summary: DataSummary, result: Result, *, as_vector: bool) -> None:
    set_predictor(model, result.predictor, as_vector=as_vector)
    if not summary.is_vector:
        model.intercept_ = np.atleast_1d(model.intercept_)
    model.certificate_ = result.certificate()
    model.solver_ = "active-set" if model.positive else result.solver
    model.n_iter_ = np.array([solution.n_iter for solution in result.solutions], np.int32)

    model.rank_ = model.singular_ = model.condition_number_ = None
    vars(model).pop("risk_curve_", None)
    diagnostics = result.diagnostics
    if diagnostics is None:
        return
    if diagnostics.basis is None:
        model.risk_curve_ = diagnostics.risk_curve
        return
    values = diagnostics.basis.singular_values() * np.sqrt(diagnostics.weight_unit)
    model.rank_ = diagnostics.basis.rank
    model.singular_ = np.concatenate([values, np.zeros(summary.shape[1] - len(values))])
    with np.errstate(over="ignore", divide="ignore"):
        model.condition_number_ = float(values[0] / values[-1]) if len(values) else np.inf


@_shared
@documented
class LinearRegression(MultiOutputMixin, LinearRegressor):
    """Ordinary least squares.

    It minimises  sum_i q_i (y_i - w . x_i - b)^2.  Of several minimisers, it finds the one of least |w|.

    Parameters
    ----------
    {fit_intercept}
    {solver}
    {running}

    Attributes
    ----------
    {attributes}
    {diagnostics}

    See Also
    --------
    Ridge : The same with L2 regularisation.
    RecursiveLeastSquares : The same, learnt row by row.

    Examples
    --------
    >>> LinearRegression().fit([[1e7, 0], [2e7, 1], [3e7, 1], [4e7, 0]], [1, 7, 8, 4]).coef_
    array([1.e-07, 5.e+00])
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = _CONSTRAINTS
    _traits = Traits(is_convex=True, multi_output=True)

    solver_: str

    _options = _options

    def __init__(
        self,
        *,
        fit_intercept: bool = True,
        copy_X: bool = True,
        tol: float = 1e-10,
        n_jobs: int | None = None,
        positive: bool = False,
        solver: str = "auto",
        max_iter: int | None = None,
        time_limit: float | None = None,
        verbose: bool = False,
    ) -> None:
        self._keep(locals())

    def _plan(self, summary: DataSummary) -> Plan:
        return _plan(self, np.zeros(summary.n_targets))

    def _set_fitted(self, summary: DataSummary, plan: Plan, result: Result) -> None:
        _set_fitted(self, summary, result, as_vector=summary.is_vector)
        self._inference = Inference.of(result.diagnostics)

    def _factor(self) -> Inference:
        self._check_fitted()
        if self.solver_ == "active-set":
            raise ValueError("The classical formulas do not hold under the constraint positive=True. Fit without it.")
        if self._inference is None:
            raise ValueError(f"This needs a factorisation, but the fit was {self.solver_!r}. Fit with solver='direct'.")
        return self._inference

    def standard_errors(self) -> StandardErrors:
        """The classical standard errors, for independent errors of one variance.

        The degrees of freedom are the total weight less the number of independent parameters. Where dependent
        columns leave a coefficient open, its standard error is NaN.

        Returns
        -------
        StandardErrors
            The pair (coef, intercept), shaped like `coef_` and `intercept_`.

        Examples
        --------
        >>> LinearRegression().fit([[0], [0], [2], [2]], [0, 2, 3, 5]).standard_errors().coef.round(4)
        array([0.7071])
        """
        slopes, intercepts = self._factor().standard_errors()
        if np.ndim(self.coef_) == 1:
            return StandardErrors(slopes[0], float(intercepts[0]))
        return StandardErrors(slopes, intercepts)

    def leverages(self, X: Rows, sample_weight: Any = None) -> Vector:
        """The leverage of each training row: the diagonal of the hat matrix, which maps y to the fitted values.

        It sums to the number of independent parameters. A weighted row has the leverage of all its copies.

        Returns
        -------
        array of shape (n_samples,)

        Examples
        --------
        >>> LinearRegression().fit([[0], [0], [2]], [0, 2, 3]).leverages([[0], [0], [2]])
        array([0.5, 0.5, 1. ])
        """
        inference = self._factor()
        X = check_matrix(self, X, reset=False, in_place=True)
        return check_weights(sample_weight, X.shape[0], may_be_zero=True) * inference.leverages(X)


@_shared
@documented
class Ridge(MultiOutputMixin, LinearRegressor):
    """Ridge regression: least squares with L2 regularisation.

    It minimises  sum_i q_i (y_i - w . x_i - b)^2 + alpha |w|^2.

    Parameters
    ----------
    alpha : float or array of shape (n_targets,), default=1.0
        The strength of the penalty.
    {fit_intercept}
    {solver}
    random_state
        Accepted for scikit-learn's sake. It has no effect.
    {running}

    Attributes
    ----------
    {attributes}
    {diagnostics}

    See Also
    --------
    LinearRegression : The same with no penalty.
    Lasso, ElasticNet : The same with L1 regularisation, or with both.
    riskmin.KernelRidge : The same with any kernel.

    Examples
    --------
    >>> Ridge(alpha=2).fit([[-1], [1]], [99, 101]).predict([[1]])
    array([100.5])
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **_CONSTRAINTS,
        "alpha": [Interval(Real, 0, None, closed="left"), "array-like"],
        "random_state": ["random_state"],
    }
    _traits = Traits(is_convex=True, multi_output=True, regularisation="alpha", path=("alpha",))

    alpha: Any
    solver: str
    solver_: str

    _options = _options

    def __init__(
        self,
        alpha: Any = 1.0,
        *,
        fit_intercept: bool = True,
        copy_X: bool = True,
        max_iter: int | None = None,
        tol: float = 1e-10,
        solver: str = "auto",
        positive: bool = False,
        random_state: Any = None,
        n_jobs: int | None = None,
        time_limit: float | None = None,
        verbose: bool = False,
    ) -> None:
        self._keep(locals())

    def _plan(self, summary: DataSummary) -> Plan:
        alphas = check_alphas(self.alpha, summary.n_targets)
        if alphas.any():
            advice.on_weights(summary.mean_weight, "divides alpha")
        return _plan(self, alphas)

    def _set_fitted(self, summary: DataSummary, plan: Plan, result: Result) -> None:
        _set_fitted(self, summary, result, as_vector=summary.n_targets == 1)  # as scikit-learn's Ridge does
        if METHODS[self.solver] == self.solver_:
            self.solver_ = self.solver
