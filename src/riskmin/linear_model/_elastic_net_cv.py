"""LassoCV and ElasticNetCV."""

from dataclasses import replace
from numbers import Integral, Real
from typing import Any, ClassVar

import numpy as np

from riskmin._base import cross_validation
from riskmin._base.cross_validation import HeldOutFold, TrialFits, documented_cv, plain_model
from riskmin._base.estimator import with_sections
from riskmin._base.l1_threshold import l1_threshold
from riskmin._base.linear import LinearRegressor, documented
from riskmin._base.private_sklearn import Interval
from riskmin._base.traits import Traits
from riskmin._base.validation import check_penalties
from riskmin._fit.local.backend import summarise
from riskmin._runtime.monitor import Monitor
from riskmin._runtime.types import Matrix, Vector
from riskmin.linear_model._elastic_net import ElasticNet, falling_alphas

_shared = with_sections(
    {
        "{settings}": """\
eps : float, default=1e-3
    The last alpha over the first, which is the least that makes every coefficient 0.
alphas : int or array of shape (n_alphas,), default=100
    The number of candidates, or the candidates themselves.
{fit_intercept}
{cv}
positive, tol, max_iter
    As for `Lasso`.
precompute, selection, copy_X, random_state
    Accepted for scikit-learn's sake. They have no effect.
{running}""",
        "{results}": """\
alpha_ : float
    The alpha of least mean squared error over the folds.
alphas_ : array of shape (n_alphas,)
    The candidates, in falling order.
mse_path_ : array of shape (n_alphas, n_folds)
    Each candidate's error in each fold.
dual_gap_, n_iter_
    Those of the final fit.
{attributes}""",
    }
)


@documented_cv
@documented
@_shared
class ElasticNetCV(LinearRegressor):
    """`ElasticNet`, with its alpha and its `l1_ratio` chosen by cross-validation along regularisation paths.

    Parameters
    ----------
    l1_ratio : float or list of float, default=0.5
        The L1 term's share of the penalty, or the candidates for it. With several, `mse_path_` and any automatic
        `alphas_` have a further first axis.
    {settings}

    Attributes
    ----------
    l1_ratio_ : float
    {results}

    See Also
    --------
    ElasticNet : The model that is fitted.
    LassoCV : The same with only the L1 term.

    Examples
    --------
    >>> X = [[0], [1], [2], [3], [4], [5]]
    >>> ElasticNetCV(l1_ratio=[0.1, 1.0], cv=3).fit(X, [0, 2, 4, 6, 8, 10]).l1_ratio_
    1.0
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **{name: own for name, own in ElasticNet._parameter_constraints.items() if name not in ("alpha", "warm_start")},
        "l1_ratio": [Interval(Real, 0, 1, closed="both"), "array-like"],
        "eps": [Interval(Real, 0, 1, closed="right")],
        "alphas": [Interval(Integral, 1, None, closed="left"), "array-like"],
        "cv": ["cv_object"],
    }
    _traits = Traits(tunes_itself=True)
    _FINAL_FIT = ("n_iter_", "dual_gap_")

    l1_ratio: Any
    eps: float
    alphas: Any

    path = staticmethod(ElasticNet.path)
    fit = cross_validation.fit
    get_metadata_routing = cross_validation.get_metadata_routing

    def __init__(
        self,
        *,
        l1_ratio: Any = 0.5,
        eps: float = 1e-3,
        alphas: Any = 100,
        fit_intercept: bool = True,
        precompute: Any = "auto",
        max_iter: int | None = 1000,
        tol: float = 1e-4,
        cv: Any = None,
        copy_X: bool = True,
        verbose: bool | int = 0,
        n_jobs: int | None = None,
        positive: bool = False,
        random_state: Any = None,
        selection: str = "cyclic",
        time_limit: float | None = None,
    ) -> None:
        self._keep(locals())

    def _choose(self, trials: TrialFits) -> ElasticNet:
        from riskmin._fit.local.penalty_paths import elastic_net_path

        data = trials.data
        ratios = check_penalties("l1_ratio", self.l1_ratio, may_be_zero=True, most=1.0).tolist()
        alphas = self._candidates(trials, ratios)
        folds = trials.folds()

        def errors_of(task: tuple[int, HeldOutFold], monitor: Monitor) -> Vector:
            k, (training, test) = task
            model = self._elastic_net(1.0, ratios[k])
            options = replace(model._options(), monitor=monitor)
            plan = model._plan(summarise(training))
            predictor, converged = elastic_net_path(plan, alphas[k], options, training, trials.workers)
            trials.converged &= converged
            residuals = predictor.scores(data.X[test]) - data.y[test, None]
            return data.weights[test] / data.weights[test].sum() @ np.square(residuals)

        errors = np.array(trials.map(errors_of, [(k, fold) for k in range(len(ratios)) for fold in folds]))
        errors = errors.reshape(len(ratios), len(folds), -1).transpose(0, 2, 1)
        best_ratio, best_alpha = np.unravel_index(errors.mean(axis=2).argmin(), alphas.shape)
        self.alpha_ = float(alphas[best_ratio, best_alpha])
        self.alphas_ = alphas if len(ratios) > 1 and isinstance(self.alphas, Integral) else alphas[0]
        self.mse_path_ = np.ascontiguousarray(errors.squeeze())
        if "l1_ratio" in vars(self):
            self.l1_ratio_ = ratios[best_ratio]
        return self._elastic_net(self.alpha_, ratios[best_ratio])

    def _candidates(self, trials: TrialFits, ratios: list[float]) -> Matrix:
        """The alphas for each `l1_ratio`."""
        if not isinstance(self.alphas, Integral):
            given = np.sort(check_penalties("alphas", self.alphas, may_be_zero=True))[::-1]
            return np.tile(given, (len(ratios), 1))
        data = trials.data
        threshold = l1_threshold(self._elastic_net(1.0, 1.0), data.X, data.y, data.weights)
        return np.array([falling_alphas(threshold, ratio, self.eps, int(self.alphas)) for ratio in ratios])

    def _elastic_net(self, alpha: float, l1_ratio: float) -> ElasticNet:
        return plain_model(self, ElasticNet, "positive", "tol", "max_iter", alpha=alpha, l1_ratio=l1_ratio)


@documented_cv
@documented
@_shared
class LassoCV(ElasticNetCV):
    """`Lasso`, with its alpha chosen by cross-validation along a regularisation path.

    Parameters
    ----------
    {settings}

    Attributes
    ----------
    {results}

    See Also
    --------
    Lasso : The model that is fitted.
    ElasticNetCV : The same with an L2 term as well.

    Examples
    --------
    >>> X = [[0, 1], [1, 0], [2, 0], [3, 1], [4, 1], [5, 0]]
    >>> LassoCV(cv=3).fit(X, [0, 2, 4, 6, 8, 10]).coef_.round(2)
    array([2., 0.])
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        name: constraint for name, constraint in ElasticNetCV._parameter_constraints.items() if name != "l1_ratio"
    }

    l1_ratio = 1.0

    def __init__(
        self,
        *,
        eps: float = 1e-3,
        alphas: Any = 100,
        fit_intercept: bool = True,
        precompute: Any = "auto",
        max_iter: int | None = 1000,
        tol: float = 1e-4,
        copy_X: bool = True,
        cv: Any = None,
        verbose: bool | int = False,
        n_jobs: int | None = None,
        positive: bool = False,
        random_state: Any = None,
        selection: str = "cyclic",
        time_limit: float | None = None,
    ) -> None:
        self._keep(locals())

    @staticmethod
    def path(X: Any, y: Any, **params: Any) -> tuple[Any, ...]:
        """`ElasticNet.path`, with `l1_ratio=1`."""
        return ElasticNet.path(X, y, l1_ratio=1.0, **params)
