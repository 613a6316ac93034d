"""PoissonRegressor, GammaRegressor and TweedieRegressor."""

from numbers import Integral, Real
from typing import Any, ClassVar

import numpy as np
from sklearn.base import RegressorMixin

from riskmin._base.estimator import N_JOBS, TIME_LIMIT, Estimator, with_sections
from riskmin._base.linear import LinearRegressor, documented, linear_scores, set_predictor
from riskmin._base.private_sklearn import Interval, StrOptions
from riskmin._base.traits import Traits
from riskmin._base.validation import check_numbers, check_target, check_weights
from riskmin._fit.backend import DataSummary, Result
from riskmin._fit.plan import Features, Options, Plan
from riskmin._problem import Penalty
from riskmin._runtime.types import Array, Rows
from riskmin.losses import Deviance, Gamma, Poisson, Squared, Tweedie

_shared = with_sections(
    {
        "{settings}": """\
alpha : float, default=1.0
    The strength of the penalty. 0 gives the maximum-likelihood estimate.
{fit_intercept}
tol : float, default=1e-4
    The largest relative duality gap or, where there is none, relative gradient. Newton's method goes well past it.
max_iter : int, default=100
    The most Newton steps.
warm_start : bool, default=False
    Whether to start from the last fit.
solver
    Accepted for scikit-learn's sake. It has no effect.""",
        "{results}": """\
n_iter_ : int
    The steps taken.""",
    }
)


class GeneralisedLinearModel(RegressorMixin, Estimator):
    """A linear model that minimises the mean of a `Deviance`, plus alpha |w|^2 / 2."""

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        "alpha": [Interval(Real, 0, None, closed="left")],
        "fit_intercept": ["boolean"],
        "solver": [StrOptions({"auto", "lbfgs", "newton-cg", "newton-cholesky"})],
        "max_iter": [Interval(Integral, 1, None, closed="left")],
        "tol": [Interval(Real, 0, None, closed="left")],
        "warm_start": ["boolean"],
        "verbose": ["verbose"],
        "n_jobs": N_JOBS,
        "time_limit": TIME_LIMIT,
    }
    _traits = Traits(is_convex=True, regularisation="alpha", path=("alpha",))

    alpha: float
    fit_intercept: bool
    tol: float
    max_iter: int
    #: The loss of the last fit.
    _fitted_loss: Deviance

    fit = LinearRegressor.fit
    _warm_start = LinearRegressor._warm_start

    def __init__(
        self,
        *,
        alpha: float = 1.0,
        fit_intercept: bool = True,
        solver: str = "auto",
        max_iter: int = 100,
        tol: float = 1e-4,
        warm_start: bool = False,
        verbose: bool | int = 0,
        n_jobs: int | None = None,
        time_limit: float | None = None,
    ) -> None:
        self._keep(locals())

    def _loss(self) -> Deviance:
        raise NotImplementedError

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        power = getattr(self, "power", 1)
        tags.target_tags.positive_only = isinstance(power, Real) and not power <= 0
        return tags

    def _plan(self, summary: DataSummary) -> Plan:
        loss = self._loss()
        is_least_squares = loss == Tweedie(0, "identity")
        return Plan(
            space=Features(),
            loss=Squared() if is_least_squares else loss,
            C=(0.5 if is_least_squares else 1.0) / summary.total_weight,
            penalty=Penalty(l2=float(self.alpha)),
            intercept=bool(self.fit_intercept),
        )

    def _options(self) -> Options:
        return Options(tol=self.tol, max_iter=self.max_iter)

    def _set_fitted(self, summary: DataSummary, plan: Plan, result: Result) -> None:
        set_predictor(self, result.predictor, as_vector=True)
        self._fitted_loss = self._loss()
        self.n_iter_ = result.n_iter
        self.certificate_ = result.certificate()

    def predict(self, X: Rows) -> Array:
        """Predict the mean of y for each row of X. With the log link it is exp(w . x + b)."""
        scores = linear_scores(self, X)[:, 0]
        return self._fitted_loss.mean(scores)

    def score(self, X: Rows, y: Any, sample_weight: Any = None) -> float:
        """D^2: the share of the deviance about y's mean that the model explains. It is R^2 for the squared error."""
        predictions = self.predict(X)
        y = check_numbers(check_target(self, y, len(predictions)))
        weights = check_weights(sample_weight, len(y))
        has_weight = weights > 0
        y, weights, predictions = y[has_weight], weights[has_weight], predictions[has_weight]
        loss = self._fitted_loss
        deviance = weights @ loss.value(y, predictions)
        if not np.ptp(y):  # This is what `r2_score` gives.
            return float(not deviance)
        return float(1 - deviance / (weights @ loss.value(y, np.full(len(y), loss.best_constant(y, weights)))))


@documented
@_shared
class PoissonRegressor(GeneralisedLinearModel):
    """Poisson regression, for counts and rates: a generalised linear model that predicts m = exp(w . x + b).

    It minimises  sum_i q_i (y_i log(y_i / m_i) - y_i + m_i) / sum_i q_i + alpha |w|^2 / 2.  For counts with an
    exposure, fit the rates, with the exposures as weights.

    Parameters
    ----------
    {settings}
    {running}

    Attributes
    ----------
    {attributes}
    {results}

    See Also
    --------
    TweedieRegressor : The whole family of such models.
    riskmin.ERMRegressor : The same loss with any kernel.

    Examples
    --------
    >>> PoissonRegressor(alpha=0).fit([[0], [0], [1], [1]], [0, 2, 2, 4]).predict([[0], [1], [2]])
    array([1., 3., 9.])
    """

    def _loss(self) -> Deviance:
        return Poisson()


@documented
@_shared
class GammaRegressor(GeneralisedLinearModel):
    """Gamma regression, for positive amounts: a generalised linear model that predicts m = exp(w . x + b).

    It minimises  sum_i q_i (log(m_i / y_i) + y_i / m_i - 1) / sum_i q_i + alpha |w|^2 / 2.

    Parameters
    ----------
    {settings}
    {running}

    Attributes
    ----------
    {attributes}
    {results}

    See Also
    --------
    TweedieRegressor : The whole family of such models.
    riskmin.ERMRegressor : The same loss with any kernel.

    Examples
    --------
    >>> GammaRegressor(alpha=0).fit([[0], [0], [1], [1]], [1, 3, 10, 30]).predict([[0], [1]])
    array([ 2., 20.])
    """

    def _loss(self) -> Deviance:
        return Gamma()


@documented
@_shared
class TweedieRegressor(GeneralisedLinearModel):
    """A generalised linear model for a y whose variance is in proportion to a power of its mean.

    It minimises the weighted mean of the `riskmin.losses.Tweedie` loss, plus  alpha |w|^2 / 2.  With the log link,
    that is convex for powers from 1 to 2. For others, the certificate shows only that the gradient is 0.

    Parameters
    ----------
    power : float, default=0.0
        0 is least squares, 1 Poisson regression, 2 gamma regression and 3 the inverse Gaussian. Between 1 and 2, y is 0
        or a positive amount, as insurance claims are.
    link : {"auto", "identity", "log"}, default="auto"
        Whether w . x + b is the mean or its logarithm. "auto" is the logarithm for a positive power.
    {settings}
    {running}

    Attributes
    ----------
    {attributes}
    {results}

    See Also
    --------
    PoissonRegressor, GammaRegressor : The powers 1 and 2.

    Examples
    --------
    >>> TweedieRegressor(power=1.5, alpha=0).fit([[0], [0], [1], [1]], [0, 4, 0, 12]).predict([[0], [1]])
    array([2., 6.])
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **GeneralisedLinearModel._parameter_constraints,
        "power": [Interval(Real, None, 0, closed="right"), Interval(Real, 1, None, closed="left")],
        "link": [StrOptions({"auto", "identity", "log"})],
    }

    power: float
    link: str

    def __init__(
        self,
        *,
        power: float = 0.0,
        alpha: float = 1.0,
        fit_intercept: bool = True,
        link: str = "auto",
        solver: str = "auto",
        max_iter: int = 100,
        tol: float = 1e-4,
        warm_start: bool = False,
        verbose: bool | int = 0,
        n_jobs: int | None = None,
        time_limit: float | None = None,
    ) -> None:
        self._keep(locals())

    def _loss(self) -> Deviance:
        automatic_link = "log" if self.power > 0 else "identity"
        return Tweedie(float(self.power), automatic_link if self.link == "auto" else self.link)
