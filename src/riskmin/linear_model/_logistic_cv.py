"""LogisticRegressionCV."""

from numbers import Integral
from typing import Any, ClassVar, NamedTuple

import numpy as np

from riskmin._base import cross_validation
from riskmin._base.classes import class_weights
from riskmin._base.cross_validation import HeldOutFold, TrialFits, documented_cv, plain_model
from riskmin._base.linear import documented, set_predictor
from riskmin._base.linear_classifier import LinearClassifier
from riskmin._base.private_sklearn import Hidden, Interval, StrOptions, knowing_classes
from riskmin._base.traits import Traits
from riskmin._base.validation import check_penalties
from riskmin._fit.predictors import LinearPredictor
from riskmin._runtime.monitor import Monitor
from riskmin._runtime.types import Array, Rows, Vector
from riskmin.certificate import objective_certificate
from riskmin.linear_model._logistic import LogisticRegression

# scikit-learn's default for a parameter whose default is changing, which arrives with its `get_params()`.
_CHANGING = Hidden(StrOptions({"warn"}))


class LogisticTrials(NamedTuple):
    """The trial fits, by fold, `l1_ratio` and C, and the choice that was made from them."""

    scores: Array
    n_iter: Array
    #: A further axis has each output's coefficients, and then any intercept.
    coefficients: Array
    C: float
    l1_ratio: float


@documented_cv
@documented
class LogisticRegressionCV(LinearClassifier):
    """`LogisticRegression`, with its C and its `l1_ratio` chosen by cross-validation along regularisation paths.

    Parameters
    ----------
    Cs : int or array of shape (n_cs,), default=10
        The candidates for C, or their number between 1e-4 and 1e4. A tie goes to the first.
    l1_ratios : array of shape (n_l1_ratios,), default=None
        The candidates for the L1 term's share of the penalty. None means only 0.
    {fit_intercept}
    {cv}
    scoring : str or callable, default=None
        A scikit-learn scorer, which `score` then uses too. None is accuracy.
    refit : bool, default=True
        Whether to fit all rows with the best candidate. If not, the model is the mean of each fold's best.
    use_legacy_attributes : bool, default=True
        Whether the attributes below are laid out as scikit-learn 1.9 has them by default, with an entry for each class.
    penalty, class_weight, tol, max_iter
        As for `LogisticRegression`.
    solver, dual, intercept_scaling, random_state
        Accepted for scikit-learn's sake. They have no effect.
    {running}

    Attributes
    ----------
    C_, l1_ratio_ : float
        The choice.
    Cs_, l1_ratios_ : array
        The candidates.
    scores_, n_iter_ : array of shape (n_folds, n_l1_ratios, n_cs)
    coefs_paths_ : array of shape (n_folds, n_l1_ratios, n_cs, n_outputs, n_features + fit_intercept)
    {attributes}

    See Also
    --------
    LogisticRegression : The model that is fitted.
    riskmin.SearchCV : Cross-validation of any estimator, with candidates that suit the features' units.

    Examples
    --------
    >>> model = LogisticRegressionCV(cv=2).fit([[0], [1], [2], [7], [8], [9]], [0, 0, 0, 1, 1, 1])
    >>> model.predict([[1], [8]])
    array([0, 1])
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **{
            name: constraint
            for name, constraint in LogisticRegression._parameter_constraints.items()
            if name not in ("C", "alpha", "l1_ratio", "warm_start")
        },
        "Cs": [Interval(Integral, 1, None, closed="left"), "array-like"],
        "l1_ratios": ["array-like", None, _CHANGING],
        "cv": ["cv_object"],
        "scoring": [str, callable, None],
        "refit": ["boolean"],
        "use_legacy_attributes": ["boolean", _CHANGING],
    }
    _traits = Traits(tunes_itself=True)
    _FINAL_FIT = ()

    Cs: Any
    l1_ratios: Any
    penalty: str | None
    scoring: Any
    refit: bool
    use_legacy_attributes: bool | str

    predict_proba = LogisticRegression.predict_proba
    predict_log_proba = LogisticRegression.predict_log_proba
    fit = cross_validation.fit
    get_metadata_routing = cross_validation.get_metadata_routing

    def __init__(
        self,
        *,
        Cs: Any = 10,
        l1_ratios: Any = None,
        fit_intercept: bool = True,
        cv: Any = None,
        dual: bool = False,
        penalty: str | None = "deprecated",
        scoring: Any = None,
        solver: str = "auto",
        tol: float = 1e-4,
        max_iter: int = 100,
        class_weight: dict[Any, float] | str | None = None,
        n_jobs: int | None = None,
        verbose: bool | int = 0,
        refit: bool = True,
        intercept_scaling: float = 1.0,
        random_state: Any = None,
        use_legacy_attributes: bool | str = True,
        time_limit: float | None = None,
    ) -> None:
        self._keep(locals())

    @property
    def _has_l1_ratios(self) -> bool:
        return not (self.l1_ratios is None or isinstance(self.l1_ratios, str))

    def _scorer(self) -> Any:
        """None for accuracy."""
        from sklearn.metrics import get_scorer

        if self.scoring in (None, "warn", "accuracy"):
            return None
        return get_scorer(self.scoring)

    def _candidates(self) -> tuple[Vector, Vector]:
        is_count = isinstance(self.Cs, Integral)
        Cs = np.logspace(-4, 4, self.Cs) if is_count else check_penalties("Cs", self.Cs, most=np.inf)
        if self.penalty in ("l1", "l2"):
            return Cs, np.array([float(self.penalty == "l1")])
        if self.penalty == "elasticnet" and not self._has_l1_ratios:
            raise ValueError("l1_ratios must be given when penalty is elasticnet.")
        l1_ratios = self.l1_ratios if self._has_l1_ratios else 0.0
        return np.full(1, np.inf) if self.penalty is None else Cs, check_penalties("l1_ratios", l1_ratios, True, 1.0)

    def _choose(self, trials: TrialFits) -> LogisticRegression:
        data = trials.data
        assert data.classes is not None
        self.classes_ = data.classes
        self.Cs_, self.l1_ratios_ = self._candidates()
        # Every fold has the class weights of the whole.
        factors = class_weights(self.class_weight, data.classes, np.bincount(data.y, data.weights, len(data.classes)))
        class_weight = None if self.class_weight is None else dict(zip(data.classes.tolist(), factors, strict=True))
        scorer = knowing_classes(self._scorer(), data.classes)

        def plain(C: float, l1_ratio: float) -> LogisticRegression:
            return plain_model(
                self, LogisticRegression, "tol", "max_iter", C=C, l1_ratio=l1_ratio, class_weight=class_weight
            )

        def try_path(task: tuple[HeldOutFold, float], monitor: Monitor) -> list[tuple[Any, ...]]:
            fold, l1_ratio = task
            X = data.X[fold.test]
            models = [plain(C, l1_ratio) for C in self.Cs_.tolist()]
            list(trials.fit_path(sorted(models, key=lambda model: model.C), fold, monitor))
            return [self._record(model, scorer, trials, X, fold) for model in models]

        tasks = [(fold, l1_ratio) for fold in trials.folds() for l1_ratio in self.l1_ratios_.tolist()]
        records = [record for path in trials.map(try_path, tasks) for record in path]
        shape = (-1, len(self.l1_ratios_), len(self.Cs_))
        scores, n_iter, coefficients, objectives = (
            np.reshape(column, shape + np.shape(column[0])) for column in zip(*records, strict=True)
        )

        # With C as the outer loop, a tie goes to the first C.
        totals = scores.sum(axis=0, keepdims=True) if self.refit else scores
        if np.isnan(totals).all():
            raise ValueError("No C has a score, as some fold has none. Use fewer folds, or another scoring.")
        winners = np.nan_to_num(totals, nan=-np.inf).transpose(0, 2, 1).reshape(len(totals), -1).argmax(axis=1)
        best_C, best_ratio = np.divmod(winners, len(self.l1_ratios_))
        C, l1_ratio = float(self.Cs_[best_C].mean()), float(self.l1_ratios_[best_ratio].mean())
        self._trials = LogisticTrials(scores, n_iter, coefficients.reshape(*scores.shape, -1), C, l1_ratio)
        self._set_public_attributes()
        model = plain(C, l1_ratio)
        if not self.refit:
            best = np.arange(len(scores)), best_ratio, best_C
            mean = coefficients[best].mean(axis=0)
            n_features = data.X.shape[1]
            predictor = LinearPredictor(mean[:, :n_features].copy(), mean[:, n_features:].sum(axis=1))
            predictor.remainder = np.zeros(len(mean))
            set_predictor(model, predictor, as_vector=False)
            model.certificate_ = objective_certificate(float(objectives[best].mean()))
        return model

    def _record(
        self, model: LogisticRegression, scorer: Any, trials: TrialFits, X: Rows, fold: HeldOutFold
    ) -> tuple[Any, ...]:
        """A trial's score on the test rows X, its steps, its coefficients and its objective."""
        data = trials.data
        if scorer:
            score = trials.score(scorer, model, X, fold.test)
        else:  # A scorer's checks would take as long as a small fit.
            is_right = model.predict(X) == self.classes_[data.y[fold.test]]
            score = np.average(is_right, weights=data.weights[fold.test])
        coefficients = np.column_stack([model.coef_, model.intercept_]) if self.fit_intercept else model.coef_
        return score, model.n_iter_[0], coefficients, model.certificate_.objective

    def _set_public_attributes(self) -> None:
        scores, n_iter, coefficients, C, l1_ratio = self._trials
        labels = self.classes_[1:] if len(self.classes_) == 2 else self.classes_
        coefficients = coefficients.reshape(*scores.shape, len(labels), -1)
        self.scores_: Any = scores
        self.n_iter_ = n_iter
        self.coefs_paths_: Any = coefficients
        self.C_: Any = C
        self.l1_ratio_: Any = l1_ratio
        if not self.use_legacy_attributes:
            return

        def legacy(values: Array) -> Array:
            values = values.swapaxes(1, 2)
            return values if self._has_l1_ratios else values[:, :, 0]

        self.scores_ = {label: legacy(scores) for label in labels}
        self.n_iter_ = legacy(n_iter)[None]
        self.coefs_paths_ = {label: legacy(coefficients[:, :, :, k]) for k, label in enumerate(labels)}
        self.C_ = np.full(len(labels), C)
        self.l1_ratio_ = np.full(len(labels), l1_ratio)

    def score(self, X: Rows, y: Any, sample_weight: Any = None) -> float:
        """The value of `scoring`, which is by default the accuracy."""
        scorer = self._scorer()
        if scorer is None:
            return super().score(X, y, sample_weight)
        return scorer(self, X, y, **({} if sample_weight is None else {"sample_weight": sample_weight}))
