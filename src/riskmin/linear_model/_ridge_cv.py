"""RidgeCV."""

from typing import Any, ClassVar

import numpy as np
from sklearn.base import BaseEstimator, MultiOutputMixin, RegressorMixin

from riskmin._base import cross_validation
from riskmin._base.cross_validation import HeldOutFold, TrialFits, plain_model
from riskmin._base.estimator import N_JOBS, TIME_LIMIT
from riskmin._base.linear import LinearRegressor, documented
from riskmin._base.private_sklearn import StrOptions
from riskmin._base.traits import Traits
from riskmin._base.validation import check_penalties
from riskmin._runtime.monitor import Monitor
from riskmin._runtime.types import Array, Vector
from riskmin.linear_model._least_squares import Ridge


@documented
class RidgeCV(MultiOutputMixin, LinearRegressor):
    """`Ridge`, with the alpha of least leave-one-out error. One decomposition gives that error exactly for every alpha.

    Parameters
    ----------
    alphas : array of shape (n_alphas,), default=(0.1, 1.0, 10.0)
        The candidates. For leave-one-out they must be above 0. A tie goes to the first.
    {fit_intercept}
    scoring : str or callable, default=None
        A scikit-learn scorer. None is minus the mean squared error or, with a `cv`, R^2.
    cv : int, splitter or iterable of (train, test), default=None
        Folds to use instead of leaving out each row, with all its weight.
    store_cv_results : bool, default=False
        Whether to keep `cv_results_`. It needs `cv=None`.
    alpha_per_target : bool, default=False
        Whether each target gets an alpha of its own. It needs `cv=None`.
    gcv_mode
        Accepted for scikit-learn's sake. It has no effect.
    {running}

    Attributes
    ----------
    alpha_, best_score_ : float or array of shape (n_targets,)
        The chosen alpha, and its score.
    cv_results_ : array of shape (n_samples, n_alphas) or (n_samples, n_targets, n_alphas)
        Each row's weight times its squared error when left out. With `scoring`, its prediction.
    {attributes}

    See Also
    --------
    Ridge : The model that is fitted.
    riskmin.SearchCV : Cross-validation of any estimator, which chooses its own candidates.

    Examples
    --------
    >>> RidgeCV().fit([[0], [1], [2], [3]], [0, 1, 2, 3]).alpha_
    0.1
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        "alphas": "no_validation",  # type: ignore[dict-item]
        "fit_intercept": ["boolean"],
        "scoring": [str, callable, None],
        "cv": ["cv_object"],
        "gcv_mode": [StrOptions({"auto", "svd", "eigen", "cov", "gram"}), None],
        "store_cv_results": ["boolean"],
        "alpha_per_target": ["boolean"],
        "n_jobs": N_JOBS,
        "time_limit": TIME_LIMIT,
        "verbose": ["verbose"],
    }
    _traits = Traits(multi_output=True, tunes_itself=True)
    _FINAL_FIT = ()

    alphas: Any
    scoring: Any
    cv: Any
    store_cv_results: bool
    alpha_per_target: bool

    fit = cross_validation.fit
    get_metadata_routing = cross_validation.get_metadata_routing

    def __init__(
        self,
        alphas: Any = (0.1, 1.0, 10.0),
        *,
        fit_intercept: bool = True,
        scoring: Any = None,
        cv: Any = None,
        gcv_mode: str | None = None,
        store_cv_results: bool = False,
        alpha_per_target: bool = False,
        n_jobs: int | None = None,
        time_limit: float | None = None,
        verbose: bool = False,
    ) -> None:
        self._keep(locals())

    def _choose(self, trials: TrialFits) -> Ridge:
        alphas = check_penalties("alphas", self.alphas, may_be_zero=self.cv is not None)
        self.__dict__.pop("cv_results_", None)
        scores = (
            self._scores_when_left_out(trials, alphas) if self.cv is None else self._scores_in_folds(trials, alphas)
        )
        if np.isnan(scores).all(axis=-1).any():
            raise ValueError("No alpha has a score. R^2 needs two test rows in a fold: set scoring, or use cv=None.")
        best = np.nanargmax(scores, axis=-1)
        self.alpha_ = alphas[best] if best.ndim else float(alphas[best])
        self.best_score_ = np.nanmax(scores, axis=-1)
        return plain_model(self, Ridge, alpha=self.alpha_)

    def _scores_when_left_out(self, trials: TrialFits, alphas: Vector) -> Array:
        """The score of each alpha, in a row for each target if they choose apart."""
        from riskmin._fit.local.penalty_paths import ridge_leave_one_out

        if trials.metadata.split.get("groups") is not None:
            raise ValueError("Leaving out one row at a time cannot keep groups whole. Set cv to a number of folds.")
        data = trials.data
        results = ridge_leave_one_out(alphas, data, trials.workers, intercept=bool(self.fit_intercept))
        y = data.y.reshape(len(data.y), -1)
        is_per_target = self.alpha_per_target and y.shape[1] > 1
        if self.scoring is None:
            results *= results
            results *= data.weights[:, None, None]
            scores = -results.mean(axis=0 if is_per_target else (0, 1))
        else:
            results = y[:, :, None] - results
            parts = range(y.shape[1]) if is_per_target else [0 if data.y.ndim == 1 else slice(None)]
            scores = np.array([self._score_predictions(trials, y[:, k], results[:, k]) for k in parts])
            scores = scores if is_per_target else scores[0]
        if self.store_cv_results:
            self.cv_results_ = np.ascontiguousarray(results[:, 0] if data.y.ndim == 1 else results)
        return scores

    def _score_predictions(self, trials: TrialFits, y: Array, predictions: Array) -> list[float]:
        """The score of each alpha's predictions, which are on the last axis."""
        from sklearn.metrics import get_scorer

        scorer = get_scorer(self.scoring)
        kept = np.flatnonzero(trials.data.weights)
        return [trials.score(scorer, _Identity(), own, kept, y[kept]) for own in np.moveaxis(predictions[kept], -1, 0)]

    def _scores_in_folds(self, trials: TrialFits, alphas: Vector) -> Vector:
        from sklearn.metrics import get_scorer

        for name in ("store_cv_results", "alpha_per_target"):
            if getattr(self, name):
                raise ValueError(f"cv!=None and {name}=True are incompatible. Set only one of them.")
        scorer = get_scorer(self.scoring or "r2")

        def score_fold(fold: HeldOutFold, monitor: Monitor) -> list[float]:
            X = trials.data.X[fold.test]
            models = [plain_model(self, Ridge, alpha=alpha) for alpha in alphas.tolist()]
            return [trials.score(scorer, model, X, fold.test) for model in trials.fit_path(models, fold, monitor)]

        return np.mean(trials.map(score_fold, trials.folds()), axis=0)


class _Identity(RegressorMixin, BaseEstimator):
    """A model whose input is its predictions, so that a scorer can judge predictions that are already made."""

    def predict(self, X: Array) -> Array:
        return X
