"""Lasso and ElasticNet."""

from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import MultiOutputMixin, clone
from sklearn.utils import metadata_routing

from riskmin._base.estimator import N_JOBS, TIME_LIMIT, as_configured, with_sections
from riskmin._base.l1_threshold import l1_threshold
from riskmin._base.linear import LinearRegressor, documented, set_predictor
from riskmin._base.private_sklearn import Interval, StrOptions
from riskmin._base.traits import Traits
from riskmin._fit.backend import DataSummary, Result
from riskmin._fit.plan import Features, Options, Plan, Targets
from riskmin._fit.predictors import LinearPredictor
from riskmin._problem import Penalty
from riskmin._runtime.types import Array, Rows
from riskmin.certificate import Certificate
from riskmin.losses import Squared

_shared = with_sections(
    {
        "{settings}": """\
positive : bool, default=False
    Whether to constrain the coefficients to be at least 0. The intercept stays free.
tol : float, default=1e-4
    The largest relative duality gap. It is a share of the objective, and so never looser than scikit-learn's, which
    is a share of y's variance. Small problems are solved to rounding error.
max_iter : int, default=1000
    The most working sets for each target. Each is solved by many sweeps of coordinate descent, and ten are typical.
warm_start : bool, default=False
    Whether to start from the last fit.
precompute, selection, copy_X, random_state
    Accepted for scikit-learn's sake. They have no effect: a Gram matrix is formed wherever it saves time, the order
    of the coordinates is fixed, and X is never changed.""",
        "{results}": """\
sparse_coef_ : sparse matrix of shape (n_targets, n_features)
    `coef_` without its zeros.
dual_gap_ : float or array of shape (n_targets,)
    The absolute duality gap, by which the objective may at most exceed its minimum.
n_iter_ : int or array of shape (n_targets,)
    The working sets that were solved.""",
    }
)


@_shared
@documented
class ElasticNet(MultiOutputMixin, LinearRegressor):
    """Least squares with both L1 and L2 regularisation.

    It minimises  sum_i q_i (y_i - w . x_i - b)^2 / (2 sum_i q_i) + alpha (l1_ratio |w|_1 + (1 - l1_ratio) |w|^2 / 2).

    The L1 term makes some coefficients exactly 0, and the L2 term shares a coefficient among correlated features.
    Several targets are fitted separately.

    Parameters
    ----------
    alpha : float, default=1.0
        The strength of the penalty. 0 is ordinary least squares.
    l1_ratio : float, default=0.5
        The L1 term's share of the penalty. 1 is the lasso, and 0 is ridge regression.
    {fit_intercept}
    {settings}
    {running}

    Attributes
    ----------
    {attributes}
    {results}

    See Also
    --------
    Lasso : The same with only the L1 term.
    Ridge : The same with only the L2 term.
    riskmin.ERMRegressor : The same penalty with any loss.

    References
    ----------
    Zou and Hastie, "Regularization and variable selection via the elastic net", Journal of the Royal Statistical
    Society B 67(2), 2005.

    Examples
    --------
    >>> ElasticNet().fit([[1, 1, 1], [1, 1, -1], [-1, -1, 1], [-1, -1, -1]], [3.1, 2.9, -2.9, -3.1]).coef_
    array([1., 1., 0.])
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        "alpha": [Interval(Real, 0, None, closed="left")],
        "l1_ratio": [Interval(Real, 0, 1, closed="both")],
        "fit_intercept": ["boolean"],
        "precompute": ["boolean", StrOptions({"auto"}), "array-like"],
        "max_iter": [None, Interval(Integral, 1, None, closed="left")],
        "copy_X": ["boolean"],
        "tol": [Interval(Real, 0, None, closed="left")],
        "warm_start": ["boolean"],
        "positive": ["boolean"],
        "random_state": ["random_state"],
        "selection": [StrOptions({"cyclic", "random"})],
        "n_jobs": N_JOBS,
        "time_limit": TIME_LIMIT,
        "verbose": ["verbose"],
    }
    _traits = Traits(is_convex=True, multi_output=True, regularisation="alpha", path=("alpha",))
    __metadata_request__fit: ClassVar[dict[str, Any]] = {"check_input": metadata_routing.UNUSED}

    alpha: float
    l1_ratio: float
    positive: bool
    tol: float
    max_iter: int | None

    def __init__(
        self,
        alpha: float = 1.0,
        *,
        l1_ratio: float = 0.5,
        fit_intercept: bool = True,
        precompute: Any = False,
        max_iter: int | None = 1000,
        copy_X: bool = True,
        tol: float = 1e-4,
        warm_start: bool = False,
        positive: bool = False,
        random_state: Any = None,
        selection: str = "cyclic",
        n_jobs: int | None = None,
        time_limit: float | None = None,
        verbose: bool = False,
    ) -> None:
        self._keep(locals())

    def fit(self, X: Rows, y: Any, sample_weight: Any = None, check_input: bool = True) -> Self:
        """Fit the model. If this fails or is interrupted, the estimator stays as it was.

        Parameters
        ----------
        X : array, data frame or sparse matrix of shape (n_samples, n_features)
        y : array of shape (n_samples,) or (n_samples, n_targets)
        sample_weight : array of shape (n_samples,), optional
            How many times each row counts. The loss is a mean, so only the weights' ratios matter.
        check_input : bool, default=True
            Accepted for scikit-learn's sake. The input is always checked.

        Returns
        -------
        self
        """
        return super().fit(X, y, sample_weight)

    def _plan(self, summary: DataSummary) -> Plan:
        return Plan(
            space=Features(),
            loss=Squared(),
            C=0.5 / summary.total_weight,
            penalty=Penalty.elastic_net(self.l1_ratio, float(self.alpha), positive=bool(self.positive)),
            intercept=bool(self.fit_intercept),
            targets=tuple(Targets(column=column) for column in range(summary.n_targets)),
        )

    def _options(self) -> Options:
        return Options(tol=self.tol, max_iter=self.max_iter)

    def _set_fitted(self, summary: DataSummary, plan: Plan, result: Result) -> None:
        is_single = summary.n_targets == 1
        set_predictor(self, result.predictor, as_vector=is_single)
        if not summary.is_vector:
            self.intercept_ = np.atleast_1d(self.intercept_)
        self.n_iter_ = result.n_iter if is_single else np.array([each.n_iter for each in result.solutions], np.int32)
        self.certificate_ = result.certificate()

    @property
    def dual_gap_(self) -> Any:
        """The absolute duality gap of each target."""
        self._check_fitted()
        parts = self.certificate_.parts
        return np.array([_absolute_gap(part) for part in parts]) if parts else _absolute_gap(self.certificate_)

    @property
    def sparse_coef_(self) -> Any:
        """`coef_` as a sparse matrix, with a row for each target."""
        self._check_fitted()
        return as_configured(np.atleast_2d(self.coef_))

    @staticmethod
    def path(
        X: Rows,
        y: Any,
        *,
        l1_ratio: float = 0.5,
        eps: float = 1e-3,
        n_alphas: int = 100,
        alphas: Any = None,
        coef_init: Any = None,
        return_n_iter: bool = False,
        sample_weight: Any = None,
        Xy: Any = None,
        check_input: bool = True,
        **params: Any,
    ) -> tuple[Any, ...]:
        """The regularisation path: the coefficients at a falling sequence of alphas, each fitted from the last.

        As in scikit-learn, there is by default no intercept, and `l1_ratio` is 0.5 even for `Lasso.path`.

        Parameters
        ----------
        X : array, data frame or sparse matrix of shape (n_samples, n_features)
        y : array of shape (n_samples,)
        l1_ratio : float, default=0.5
        eps : float, default=1e-3
            The last alpha over the first, which is the least that makes every coefficient 0.
        n_alphas : int, default=100
        alphas : array or int, optional
            The alphas to use instead, or their number.
        coef_init : array of shape (n_features,), optional
            Where the first fit starts.
        return_n_iter : bool, default=False
        sample_weight : array of shape (n_samples,), optional
        Xy, check_input
            Accepted for scikit-learn's sake. They have no effect.
        **params
            Other parameters of `ElasticNet`, such as `positive`, `tol` or `fit_intercept`.

        Returns
        -------
        alphas : array of shape (n_alphas,)
        coefs : array of shape (n_features, n_alphas)
        dual_gaps : array of shape (n_alphas,)
        n_iters : list of int
            Only with `return_n_iter`.

        Examples
        --------
        >>> ElasticNet.path([[2, 0], [0, 2]], [4, 2], l1_ratio=1, eps=0.25, alphas=3)[:2]
        (array([4., 2., 1.]), array([[0. , 1. , 1.5],
               [0. , 0. , 0.5]]))
        """
        if np.ndim(y) != 1:
            raise ValueError(f"path takes one target, but y has shape {np.shape(y)}. Call it for each column.")
        model = ElasticNet(l1_ratio=l1_ratio, fit_intercept=False, warm_start=True).set_params(**params)
        if alphas is None or isinstance(alphas, Integral):
            threshold = l1_threshold(clone(model).set_params(alpha=1.0, l1_ratio=1.0), X, y, sample_weight)
            alphas = falling_alphas(threshold, l1_ratio, eps, n_alphas if alphas is None else int(alphas))
        alphas = np.sort(np.asarray(alphas, dtype=np.float64))[::-1]
        if coef_init is not None:
            set_predictor(model, LinearPredictor(np.array(coef_init, np.float64, ndmin=2), np.zeros(1)), as_vector=True)

        coefs = []
        gaps = []
        n_iters = []
        for alpha in alphas.tolist():
            model.alpha = alpha
            model.fit(X, y, sample_weight)
            coefs.append(model.coef_)
            gaps.append(model.dual_gap_)
            n_iters.append(model.n_iter_)
        results = (alphas, np.column_stack(coefs), np.array(gaps))
        return (*results, n_iters) if return_n_iter else results


@_shared
@documented
class Lasso(ElasticNet):
    """The lasso: least squares with L1 regularisation, which selects features by making coefficients exactly 0.

    It minimises  sum_i q_i (y_i - w . x_i - b)^2 / (2 sum_i q_i) + alpha |w|_1.  Each target is fitted separately.

    Parameters
    ----------
    alpha : float, default=1.0
        The strength of the penalty. 0 is ordinary least squares.
    {fit_intercept}
    {settings}
    {running}

    Attributes
    ----------
    {attributes}
    {results}

    See Also
    --------
    ElasticNet : The same with an L2 term as well.
    QuantileRegressor : The absolute and pinball losses with an L1 penalty.
    LassoCV : The same, with alpha chosen by cross-validation.

    References
    ----------
    Tibshirani, "Regression shrinkage and selection via the lasso", Journal of the Royal Statistical Society B 58(1),
    1996.

    Examples
    --------
    >>> Lasso().fit([[1, 1], [1, -1], [-1, 1], [-1, -1]], [13.5, 12.5, 7.5, 6.5]).coef_
    array([2., 0.])
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        name: constraint for name, constraint in ElasticNet._parameter_constraints.items() if name != "l1_ratio"
    }

    l1_ratio = 1.0

    def __init__(
        self,
        alpha: float = 1.0,
        *,
        fit_intercept: bool = True,
        precompute: Any = False,
        copy_X: bool = True,
        max_iter: int | None = 1000,
        tol: float = 1e-4,
        warm_start: bool = False,
        positive: bool = False,
        random_state: Any = None,
        selection: str = "cyclic",
        n_jobs: int | None = None,
        time_limit: float | None = None,
        verbose: bool = False,
    ) -> None:
        self._keep(locals())


def _absolute_gap(certificate: Certificate) -> float:
    """With no penalty there is no bound, but a factorisation has solved the problem to rounding error."""
    if certificate.lower_bound is None:
        return 0.0 if certificate.converged else certificate.objective
    return certificate.objective - certificate.lower_bound


def falling_alphas(lasso_threshold: float, l1_ratio: float, eps: float, n_alphas: int) -> Array:
    """The alphas of a path, given the least that makes every coefficient of the lasso 0."""
    if not l1_ratio:
        raise ValueError("With l1_ratio=0 no alpha makes every coefficient 0, so a path has no start. Give alphas.")
    if not (0 < eps <= 1 and n_alphas > 0):
        raise ValueError(f"A path needs 0 < eps <= 1 and at least one alpha, not eps={eps} and {n_alphas} alphas.")
    first = lasso_threshold / l1_ratio or np.finfo(np.float64).resolution
    return np.geomspace(first, eps * first, n_alphas)
