"""ERMRegressor."""

from collections.abc import Callable
from numbers import Real
from typing import Any, ClassVar

import numpy as np
from sklearn.base import RegressorMixin

from riskmin._base import advice
from riskmin._base.kernel_choice import choose_kernel
from riskmin._base.kernel_model import from_scores
from riskmin._base.private_sklearn import Interval, StrOptions
from riskmin._base.traits import Traits
from riskmin._fit.backend import DataSummary, Result
from riskmin._fit.plan import Plan
from riskmin._runtime.types import Rows, Vector
from riskmin.erm._defaults import default_cost, loss_in_units
from riskmin.erm._model import L1_RATIO, ERMModel, documented, elastic_net_on
from riskmin.losses import Deviance, Loss, MarginLoss, PiecewiseLoss

_DEVIANCES = ("poisson", "gamma", "tweedie")


@documented
class ERMRegressor(RegressorMixin, ERMModel):
    """A regressor by regularised empirical risk minimisation, with any convex loss and any kernel.

    It minimises  C sum_i w_i loss(y_i, f(x_i) + b) + |f|^2 / 2.

    Parameters
    ----------
    loss : str or riskmin.losses object, default="squared"
        "squared", "absolute", "pinball", "huber", "epsilon_insensitive" or "squared_epsilon_insensitive". An object
        sets the parameters, as `Pinball(0.9)` does for the 90% quantile. With a name, delta is s and epsilon is s / 10,
        for a robust estimate s of y's standard deviation. With "poisson", "gamma" or "tweedie", the model predicts
        exp(f(x) + b).
    C : float or "scale", default="scale"
        The cost of the loss, against the smoothness of f. "scale" gives the same model in any units of y: it is 1 for
        a squared loss, about s for a loss with kinks, and about s / delta but at least 1 for Huber's. An L1 term
        multiplies it by 1 - l1_ratio + l1_ratio / s, which keeps that property for `l1_ratio=1`. For a deviance it is
        s^(power - 2).
    {l1_ratio}
    {kernel}
    {landmarks}
    {running}

    Attributes
    ----------
    C_, loss_
        The number and the loss object that were used.
    {attributes}

    See Also
    --------
    riskmin.SVR : The epsilon-insensitive loss, with LIBSVM's attributes.
    KernelRidge : The squared loss, under scikit-learn's parameters.

    Examples
    --------
    >>> X, y = [[0], [1], [2], [3], [4]], [0, 2, 4, 6, 50]
    >>> ERMRegressor(loss="absolute", kernel="linear", C=10).fit(X, y).predict([[5]])
    array([10.])
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **ERMModel._parameter_constraints,
        "loss": "no_validation",  # type: ignore[dict-item]
        "l1_ratio": L1_RATIO,
        "C": [Interval(Real, 0, None, closed="neither"), StrOptions({"scale"})],
    }
    _traits = Traits(is_convex=True, has_kernel=True, regularisation="C", path=("C",), checks_flatness=True)

    loss: str | Loss
    l1_ratio: float
    C: float | str

    def __init__(
        self,
        loss: str | Loss = "squared",
        kernel: str | Callable[..., Any] = "rbf",
        *,
        C: float | str = "scale",
        l1_ratio: float = 0.0,
        landmarks: Any = None,
        tol: float | None = None,
        random_state: Any = None,
        gamma: str | float = "scale",
        degree: int = 3,
        coef0: float = 0.0,
        cache_size: float = 1000,
        n_jobs: int | None = None,
        time_limit: float | None = None,
        verbose: bool = False,
        device: str = "cpu",
    ) -> None:
        self._keep(locals())

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = isinstance(self.loss, Deviance) or self.loss in _DEVIANCES
        return tags

    def _plan(self, summary: DataSummary) -> Plan:
        loss = loss_in_units(self.loss, summary.target_scale)
        if isinstance(loss, MarginLoss):
            raise ValueError(
                f"{loss} is a loss for classes. Use ERMClassifier, or a regression loss such as 'squared'."
            )
        if isinstance(loss, Deviance):
            if not (loss.is_convex and loss.link == "log"):
                raise ValueError(f"{loss} needs the log link and a power from 1 to 2 here. TweedieRegressor takes any.")
            if self.l1_ratio:
                raise ValueError(f"{loss} takes no L1 penalty. Set l1_ratio=0.")
        elif not isinstance(loss, PiecewiseLoss):
            raise ValueError(f"{loss} cannot be minimised: it is not one of the convex losses of riskmin.losses.")
        advice.on_weights(summary.mean_weight)
        C = default_cost(loss, summary.target_scale, self.l1_ratio) if isinstance(self.C, str) else float(self.C)
        space = self._space(choose_kernel(self, summary))
        return Plan(space=space, loss=loss, C=C, penalty=elastic_net_on(space, self.l1_ratio))

    def _set_fitted(self, summary: DataSummary, plan: Plan, result: Result) -> None:
        super()._set_fitted(summary, plan, result)
        self.loss_ = plan.loss
        self.C_ = plan.C

    def predict(self, X: Rows) -> Vector:
        """Predict f(x) + b for each row of X or, for a deviance, its exponential."""
        scores = from_scores(self, X, np.ravel)
        loss = vars(self).get("loss_")  # A file of format version 1 has none.
        return loss.mean(scores) if isinstance(loss, Deviance) else scores
