"""QuantileRegressor."""

from numbers import Integral, Real
from typing import Any, ClassVar

from riskmin._base.estimator import N_JOBS, TIME_LIMIT
from riskmin._base.linear import LinearRegressor, documented, set_predictor
from riskmin._base.private_sklearn import Interval, StrOptions
from riskmin._base.traits import Traits
from riskmin._fit.backend import DataSummary, Result
from riskmin._fit.plan import Features, Options, Plan
from riskmin._problem import Penalty
from riskmin.losses import Pinball

# The relative gap above which a fit warns. The solver aims for rounding error.
_TOL = 1e-9


@documented
class QuantileRegressor(LinearRegressor):
    """Linear quantile regression, which by default is least absolute deviations.

    It minimises  sum_i q_i pinball(y_i, w . x_i + b),  exactly.

    Parameters
    ----------
    quantile : float, default=0.5
        The share of the weight that is to lie below the fit.
    alpha : float, default=0.0
        Adds alpha |w|_1 to the mean loss, as in scikit-learn, where the default is 1.
    {fit_intercept}
    solver, solver_options
        Accepted for scikit-learn's sake. They have no effect.
    max_iter : int, default=2000
        The most Newton steps. With a penalty and many features, the most working sets.
    {running}

    Attributes
    ----------
    {attributes}
    n_iter_ : int
        The steps taken.

    See Also
    --------
    Lasso : The same penalty with the squared loss.
    riskmin.ERMRegressor : The pinball loss with any kernel.

    References
    ----------
    Koenker and Bassett, "Regression quantiles", Econometrica 46(1), 1978.

    Examples
    --------
    >>> QuantileRegressor().fit([[0], [1], [2], [3], [4]], [0, 2, 4, 6, 50]).coef_
    array([2.])
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        "quantile": [Interval(Real, 0, 1, closed="neither")],
        "alpha": [Interval(Real, 0, None, closed="left")],
        "fit_intercept": ["boolean"],
        "solver": [StrOptions({"auto", "highs", "highs-ds", "highs-ipm", "interior-point", "revised simplex"})],
        "solver_options": [dict, None],
        "max_iter": [Interval(Integral, 0, None, closed="left")],
        "n_jobs": N_JOBS,
        "time_limit": TIME_LIMIT,
        "verbose": ["verbose"],
    }
    _traits = Traits(is_convex=True, regularisation="alpha", path=("alpha",))

    quantile: float
    alpha: float
    max_iter: int

    def __init__(
        self,
        quantile: float = 0.5,
        *,
        alpha: float = 0.0,
        fit_intercept: bool = True,
        solver: str = "auto",
        solver_options: dict[str, Any] | None = None,
        max_iter: int = 2000,
        n_jobs: int | None = None,
        time_limit: float | None = None,
        verbose: bool = False,
    ) -> None:
        self._keep(locals())

    def _plan(self, summary: DataSummary) -> Plan:
        penalty = Penalty(l2=0.0, l1=float(self.alpha) * summary.total_weight)
        loss = Pinball(float(self.quantile))
        return Plan(space=Features(), loss=loss, penalty=penalty, intercept=bool(self.fit_intercept))

    def _options(self) -> Options:
        return Options(tol=_TOL, max_iter=self.max_iter)

    def _set_fitted(self, summary: DataSummary, plan: Plan, result: Result) -> None:
        set_predictor(self, result.predictor, as_vector=True)
        self.n_iter_ = result.n_iter
        self.certificate_ = result.certificate()
