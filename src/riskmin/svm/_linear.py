"""LinearSVC and LinearSVR."""

from dataclasses import replace
from numbers import Real
from typing import Any, ClassVar

import numpy as np

from riskmin._base import advice
from riskmin._base.estimator import CLASS_WEIGHT, with_sections
from riskmin._base.linear import LIBLINEAR_CONSTRAINTS, LinearRegressor, documented, predictor_of, set_predictor
from riskmin._base.linear_classifier import LinearClassifier
from riskmin._base.private_sklearn import Interval, StrOptions
from riskmin._base.traits import Traits
from riskmin._fit.backend import DataSummary, Result
from riskmin._fit.multiclass import multinomial, one_vs_rest
from riskmin._fit.plan import Features, Options, Plan
from riskmin._problem import Penalty
from riskmin._runtime.types import Vector
from riskmin.losses import (
    EpsilonInsensitive,
    Hinge,
    MulticlassHinge,
    PiecewiseLoss,
    SquaredEpsilonInsensitive,
    SquaredHinge,
)

_TRAITS = Traits(is_convex=True, regularisation="C", path=("C",), checks_flatness=True)

_shared = with_sections(
    {
        "{search}": """\
tol : float, default=1e-4
    The largest relative duality gap that is allowed.
max_iter : int, default=1000
    The most Newton steps, or tens of passes over a wide sparse matrix, for each problem.
warm_start : bool, default=False
    Whether to start from the last fit.
dual, intercept_scaling, random_state
    Accepted for scikit-learn's sake. They have no effect: the solver is chosen from the data, the intercept
    is not penalised, and results are reproducible.""",
        "{margin}": """\
margin_ : array of shape (n_problems,)
    2 / |w|: the width of the band between the scores -1 and +1.
n_iter_ : int
    The most steps that any problem took.""",
    }
)


def _margins(model: Any) -> Vector:
    """2 / |w|, for each row of coefficients."""
    model._check_fitted()
    with np.errstate(divide="ignore"):
        return 2 / np.hypot.reduce(predictor_of(model).coef, axis=1, initial=0.0)


@_shared
@documented
class LinearSVC(LinearClassifier):
    """A linear support vector classifier.

    It minimises  C sum_i q_i loss(y_i, w . x_i + b) + |w|^2 / 2.  By default, each class is fitted against the rest.

    Parameters
    ----------
    penalty : {"l2", "l1"}, default="l2"
        "l1" puts |w|_1 in the place of |w|^2 / 2, with either loss. Some coefficients are then exactly 0.
    loss : {"squared_hinge", "hinge"} or the same from `riskmin.losses`, default="squared_hinge"
    C : float, default=1.0
        The cost of the loss. A larger C means less regularisation.
    multi_class : {"ovr", "crammer_singer"}, default="ovr"
        "crammer_singer" fits all classes at once, with the hinge of the lead of a row's class over the best other. As
        in scikit-learn, it overrides `penalty` and `loss`.
    {fit_intercept}
    {class_weight}
    {search}
    {running}

    Attributes
    ----------
    {attributes}
    {margin}

    See Also
    --------
    SVC : Any kernel, with classes fitted one-vs-one.
    l1_min_c : The C at which an L1 penalty starts to let features in.
    riskmin.LogisticRegression : A linear classifier with probabilities.

    Examples
    --------
    >>> model = LinearSVC().fit([[100], [101], [103], [104]], [0, 0, 1, 1])
    >>> model.coef_, model.intercept_
    (array([[0.8]]), array([-81.6]))
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **LIBLINEAR_CONSTRAINTS,
        "class_weight": CLASS_WEIGHT,
        "penalty": [StrOptions({"l1", "l2"})],
        "loss": [StrOptions({"hinge", "squared_hinge"}), Hinge, SquaredHinge],
        "multi_class": [StrOptions({"ovr", "crammer_singer"})],
    }
    _traits = _TRAITS

    penalty: str
    loss: str | PiecewiseLoss
    multi_class: str
    C: float
    tol: float
    max_iter: int

    margin_ = property(_margins)

    def __init__(
        self,
        penalty: str = "l2",
        loss: str | Hinge | SquaredHinge = "squared_hinge",
        *,
        dual: bool | str = "auto",
        tol: float = 1e-4,
        C: float = 1.0,
        multi_class: str = "ovr",
        fit_intercept: bool = True,
        intercept_scaling: float = 1,
        class_weight: dict[Any, float] | str | None = None,
        verbose: bool | int = 0,
        random_state: Any = None,
        max_iter: int = 1000,
        n_jobs: int | None = None,
        time_limit: float | None = None,
        warm_start: bool = False,
    ) -> None:
        self._keep(locals())

    def _plan(self, summary: DataSummary) -> Plan:
        advice.on_weights(summary.mean_weight)
        loss = Hinge() if self.loss in ("hinge", Hinge()) else SquaredHinge()
        class_weights = self._class_weights(summary)
        plan = Plan(
            space=Features(),
            loss=loss,
            C=float(self.C),
            penalty=Penalty(l2=0.0, l1=1.0) if self.penalty == "l1" else Penalty(),
            intercept=bool(self.fit_intercept),
            scheme="one-vs-rest",
            targets=one_vs_rest(class_weights.present, loss),
            class_weights=class_weights,
            duals="for a warm start" if self.warm_start else None,
        )
        if self.multi_class == "ovr":
            return plan
        if np.count_nonzero(class_weights.present) < 3:  # The classes' vectors are w / 2 and -w / 2.
            return replace(plan, loss=Hinge(), penalty=Penalty(l2=0.5))
        targets = multinomial(class_weights.present)
        return replace(plan, loss=MulticlassHinge(), penalty=Penalty(), scheme="multinomial", targets=targets)

    def _options(self) -> Options:
        return Options(tol=self.tol, max_iter=self.max_iter)

    def _set_fitted(self, summary: DataSummary, plan: Plan, result: Result) -> None:
        super()._set_fitted(summary, plan, result)
        self._unit_duals = tuple(solution.dual for solution in result.solutions)


@_shared
@documented
class LinearSVR(LinearRegressor):
    """A linear support vector regressor.

    It minimises  C sum_i q_i loss(y_i, w . x_i + b) + |w|^2 / 2.

    Parameters
    ----------
    epsilon : float, default=0.0
        The error that costs nothing, in the units of y.
    C : float, default=1.0
        The cost of the loss. A larger C means less regularisation.
    loss : {"epsilon_insensitive", "squared_epsilon_insensitive"}, default="epsilon_insensitive"
        Or the same from `riskmin.losses`, which carries its own epsilon.
    {fit_intercept}
    {search}
    {running}

    Attributes
    ----------
    {attributes}
    {margin}

    See Also
    --------
    SVR : Any kernel.
    riskmin.QuantileRegressor : The absolute and pinball losses, with no penalty or an L1 penalty.

    Examples
    --------
    >>> model = LinearSVR().fit([[-1], [0], [1]], [499, 500, 501])
    >>> model.coef_, model.intercept_
    (array([1.]), array([500.]))
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **LIBLINEAR_CONSTRAINTS,
        "epsilon": [Interval(Real, 0, None, closed="left")],
        "loss": [
            StrOptions({"epsilon_insensitive", "squared_epsilon_insensitive"}),
            EpsilonInsensitive,
            SquaredEpsilonInsensitive,
        ],
    }
    _traits = _TRAITS

    epsilon: float
    loss: str | PiecewiseLoss
    warm_start: bool
    C: float
    tol: float
    max_iter: int

    margin_ = property(_margins)

    def __init__(
        self,
        *,
        epsilon: float = 0.0,
        tol: float = 1e-4,
        C: float = 1.0,
        loss: str | EpsilonInsensitive | SquaredEpsilonInsensitive = "epsilon_insensitive",
        fit_intercept: bool = True,
        intercept_scaling: float = 1.0,
        dual: bool | str = "auto",
        verbose: bool | int = 0,
        random_state: Any = None,
        max_iter: int = 1000,
        n_jobs: int | None = None,
        time_limit: float | None = None,
        warm_start: bool = False,
    ) -> None:
        self._keep(locals())

    def _plan(self, summary: DataSummary) -> Plan:
        advice.on_weights(summary.mean_weight)
        loss = self.loss
        if isinstance(loss, str):
            loss = (EpsilonInsensitive if loss == "epsilon_insensitive" else SquaredEpsilonInsensitive)(self.epsilon)
        return Plan(
            space=Features(),
            loss=loss,
            C=float(self.C),
            intercept=bool(self.fit_intercept),
            duals="for a warm start" if self.warm_start else None,
        )

    def _options(self) -> Options:
        return Options(tol=self.tol, max_iter=self.max_iter)

    def _set_fitted(self, summary: DataSummary, plan: Plan, result: Result) -> None:
        set_predictor(self, result.predictor, as_vector=True)
        self.intercept_ = np.array([self.intercept_])
        self.n_iter_ = result.n_iter
        self.certificate_ = result.certificate()
        self._unit_duals = tuple(solution.dual for solution in result.solutions)
