"""LogisticRegression."""

import math
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
from scipy.special import log_softmax, softmax

from riskmin._base import advice
from riskmin._base.classes import logits
from riskmin._base.estimator import CLASS_WEIGHT
from riskmin._base.linear import LIBLINEAR_CONSTRAINTS, documented
from riskmin._base.linear_classifier import LinearClassifier
from riskmin._base.private_sklearn import Hidden, Interval, StrOptions
from riskmin._base.traits import Traits
from riskmin._base.validation import all_or_nothing
from riskmin._fit.backend import DataSummary, Result
from riskmin._fit.multiclass import multinomial
from riskmin._fit.plan import Features, Options, Plan
from riskmin._problem import Penalty
from riskmin._runtime.types import Matrix, Rows
from riskmin._runtime.warnings import advise
from riskmin.linear_model._inference import StandardErrors
from riskmin.losses import Logistic

# scikit-learn's default for a parameter that it is retiring, which arrives with its `get_params()`.
_UNSET = Hidden(StrOptions({"deprecated"}))
_SOLVERS = {"auto", "lbfgs", "liblinear", "newton-cd", "newton-cd-gram", "newton-cg", "newton-cholesky", "sag", "saga"}
# With more coefficients, their Hessian would be a large part of the time of a fit.
_MAX_KEPT_ERRORS = 500


@documented
class LogisticRegression(LinearClassifier):
    """Logistic regression, which is multinomial (softmax) for more than two classes.

    It minimises  C sum_i q_i log(1 + exp(-y_i (w . x_i + b))) + l1_ratio |w|_1 + (1 - l1_ratio) |w|^2 / 2.

    Parameters
    ----------
    C : float, default=1.0
        The cost of the loss. A larger C means less regularisation, and `inf` means none.
    alpha : float, default=1.0
        1 / C, which is how scikit-learn 1.10 puts it. 0 means no penalty. Set one of the two, and leave the other.
    l1_ratio : float, default=0.0
        The L1 term's share of the penalty. 0 is L2 regularisation, 1 is L1, and anything between is the elastic net.
        Above 0, some coefficients are exactly 0.
    penalty : {"l2", "l1", "elasticnet"} or None, optional
        scikit-learn's older way to choose, which overrides `l1_ratio`. "l2" means `l1_ratio=0`, "l1" means
        `l1_ratio=1`, and None means `C=inf`. "elasticnet" leaves the choice to `l1_ratio`, as the default does.
    tol : float, default=1e-4
        The largest relative duality gap or, with no penalty, relative gradient. Newton's method goes well past it.
    {fit_intercept}
    {class_weight}
    max_iter : int, default=100
        The most Newton steps or, with an L1 term, the most working sets.
    warm_start : bool, default=False
        Whether to start from the last fit.
    solver, dual, intercept_scaling, random_state
        Accepted for scikit-learn's sake. They have no effect.
    {running}

    Attributes
    ----------
    {attributes}
    n_iter_ : array of shape (1,)
        The steps taken.

    See Also
    --------
    riskmin.LinearSVC : A linear classifier with a hinge loss.
    riskmin.l1_min_c : The C at which an L1 penalty starts to let features in.
    riskmin.ERMClassifier : The logistic loss with any kernel.

    Examples
    --------
    >>> model = LogisticRegression(C=float("inf")).fit([[0], [0], [1], [1]], [0, 1, 0, 1], [3, 1, 1, 4])
    >>> model.predict_proba([[0], [1]])
    array([[0.75, 0.25],
           [0.2 , 0.8 ]])
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **LIBLINEAR_CONSTRAINTS,
        "class_weight": CLASS_WEIGHT,
        "alpha": [Interval(Real, 0, None, closed="left")],
        "C": [Interval(Real, 0, None, closed="right"), _UNSET],
        "penalty": [StrOptions({"l1", "l2", "elasticnet"}), None, _UNSET],
        "dual": [*LIBLINEAR_CONSTRAINTS["dual"], _UNSET],
        "intercept_scaling": [*LIBLINEAR_CONSTRAINTS["intercept_scaling"], _UNSET],
        "l1_ratio": [Interval(Real, 0, 1, closed="both"), None],
        "solver": [StrOptions(_SOLVERS)],
    }

    C: float | str
    alpha: float
    penalty: str | None
    l1_ratio: float | None
    tol: float
    max_iter: int
    _standard_errors: StandardErrors | None = None

    def __init__(
        self,
        penalty: str | None = "deprecated",
        *,
        C: float = 1.0,
        alpha: float = 1.0,
        l1_ratio: float | None = 0.0,
        dual: bool = False,
        tol: float = 1e-4,
        fit_intercept: bool = True,
        intercept_scaling: float = 1,
        class_weight: dict[Any, float] | str | None = None,
        random_state: Any = None,
        solver: str = "auto",
        max_iter: int = 100,
        verbose: bool | int = 0,
        warm_start: bool = False,
        n_jobs: int | None = None,
        time_limit: float | None = None,
    ) -> None:
        self._keep(locals())

    @property
    def _traits(self) -> Traits:  # type: ignore[override]
        name = "alpha" if self.C == "deprecated" or self.alpha != 1 else "C"
        return Traits(is_convex=True, regularisation=name, path=("alpha", "C"), checks_flatness=True)

    def set_callbacks(self, *callbacks: Any) -> Self:
        """Set the callbacks of `sklearn.callback` that `fit` calls around each of its iterations."""
        from sklearn.callback import CallbackSupportMixin  # It takes a tenth of a second to import.

        return CallbackSupportMixin.set_callbacks(self, *callbacks)

    def _resolve_C(self) -> float:
        """The C that `C` and `alpha` stand for, of which only one may be set."""
        if isinstance(self.C, str) or self.C == 1:
            return 1 / float(self.alpha) if self.alpha else math.inf
        if self.alpha != 1:
            raise ValueError(f"Set either alpha or C, but not both: alpha={self.alpha} and C={self.C}. alpha is 1 / C.")
        return float(self.C)

    def _resolve_l1_ratio(self) -> float:
        """The L1 term's share, which `penalty` and `l1_ratio` state between them."""
        if self.penalty in ("l1", "l2"):
            l1_ratio = 1.0 if self.penalty == "l1" else 0.0
            if self.l1_ratio not in (None, 0, l1_ratio):
                advise(f"l1_ratio={self.l1_ratio} has no effect beside penalty={self.penalty!r}. Set only one of them.")
            return l1_ratio
        if self.penalty == "elasticnet" and self.l1_ratio is None:
            raise ValueError("l1_ratio must be specified when penalty is elasticnet.")
        return float(self.l1_ratio or 0.0)

    def _plan(self, summary: DataSummary) -> Plan:
        C = self._resolve_C()
        if self.penalty is None and C not in (1, math.inf):
            advise(f"Setting penalty=None will ignore the C of {C:g}, as there is no penalty for it to weigh against.")
        if math.inf == C or self.penalty is None:
            C = 1.0
            penalty = Penalty(l2=0.0)
        else:
            penalty = Penalty.elastic_net(self._resolve_l1_ratio())
            advice.on_weights(summary.mean_weight)
        class_weights = self._class_weights(summary)
        return Plan(
            space=Features(),
            loss=Logistic(),
            C=C,
            penalty=penalty,
            intercept=bool(self.fit_intercept),
            scheme="multinomial",
            targets=multinomial(class_weights.present),
            class_weights=class_weights,
        )

    def _options(self) -> Options:
        return Options(tol=self.tol, max_iter=self.max_iter)

    def _set_fitted(self, summary: DataSummary, plan: Plan, result: Result) -> None:
        super()._set_fitted(summary, plan, result)
        self.n_iter_ = np.array([result.n_iter], np.int32)
        self._standard_errors = None

    def fit(self, X: Rows, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model. If this fails or is interrupted, the estimator stays as it was.

        Parameters
        ----------
        X : array, data frame or sparse matrix of shape (n_samples, n_features)
        y : array of shape (n_samples,)
        sample_weight : array of shape (n_samples,), optional
            How many times each row counts.

        Returns
        -------
        self
        """
        with all_or_nothing(self):
            super().fit(X, y, sample_weight)
            if self._penalty_weight == 0 and self.coef_.size <= _MAX_KEPT_ERRORS:
                self._standard_errors = self.standard_errors(X, y, sample_weight)
        return self

    @property
    def _penalty_weight(self) -> float:
        """The factor on the penalty, beside the summed losses."""
        return 0.0 if self.penalty is None else 1 / self._resolve_C()

    def standard_errors(self, X: Rows = None, y: Any = None, sample_weight: Any = None) -> StandardErrors:
        """The standard errors of the coefficients, from the inverse of the objective's Hessian.

        With no penalty they are the classical ones of maximum likelihood. With the L2 penalty they are the standard
        deviations of the Laplace approximation to the posterior, around coefficients that the penalty has shrunk.
        Weights, class weights included, count as repetitions. Where dependent columns leave a coefficient open, its
        standard error is NaN. With more than two classes, a feature's coefficients sum to 0 over them.

        Parameters
        ----------
        X, y, sample_weight : optional
            The arguments of `fit`. A fit with no penalty, and up to 500 coefficients, needs none.

        Returns
        -------
        StandardErrors
            The pair (coef, intercept), shaped like `coef_` and `intercept_`.

        Examples
        --------
        >>> model = LogisticRegression(C=float("inf")).fit([[0], [0], [1], [1]], [0, 1, 0, 1], [8, 8, 8, 8])
        >>> model.standard_errors().coef.round(4)
        array([[0.7071]])
        """
        self._check_fitted()
        if X is None and self._standard_errors is not None:
            return StandardErrors(self._standard_errors.coef.copy(), np.copy(self._standard_errors.intercept))
        if self._penalty_weight and self._resolve_l1_ratio():
            raise ValueError(
                "An L1 penalty chooses the features, so the usual standard errors do not hold. Fit without."
            )
        if X is None or y is None:
            raise ValueError(
                f"Only a fit in memory with no penalty (C=inf), and up to {_MAX_KEPT_ERRORS} coefficients, keeps its "
                "standard errors. For this one, give the training rows: standard_errors(X, y)."
            )
        from riskmin.linear_model._logistic_errors import logistic_standard_errors

        with self._workers():
            return logistic_standard_errors(self, X, y, sample_weight, self._penalty_weight)

    def predict_proba(self, X: Rows) -> Matrix:
        """The probability of each class, for each row of X.

        Returns
        -------
        array of shape (n_samples, n_classes)
        """
        return softmax(logits(self.decision_function(X)), axis=1)

    def predict_log_proba(self, X: Rows) -> Matrix:
        """The logarithm of `predict_proba`, which stays finite where that underflows."""
        return log_softmax(logits(self.decision_function(X)), axis=1)
