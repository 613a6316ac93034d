"""ERMClassifier."""

from collections.abc import Callable
from numbers import Real
from typing import Any, ClassVar

from scipy.special import log_softmax, softmax
from sklearn.base import ClassifierMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils.metaestimators import available_if

from riskmin._base import advice
from riskmin._base.classes import check_classes_fit, logits, resolve_class_weights
from riskmin._base.estimator import CLASS_WEIGHT
from riskmin._base.kernel_choice import choose_kernel
from riskmin._base.kernel_model import from_scores
from riskmin._base.private_sklearn import Interval
from riskmin._base.traits import Traits
from riskmin._fit import voting
from riskmin._fit.backend import DataSummary, Result
from riskmin._fit.multiclass import multinomial, one_vs_one
from riskmin._fit.plan import Plan
from riskmin._runtime.types import Array, Indices, Matrix, Rows
from riskmin.erm._model import L1_RATIO, ERMModel, documented, elastic_net_on
from riskmin.losses import Logistic, Loss, PiecewiseLoss, as_loss


def _is_logistic(estimator: "ERMClassifier") -> bool:
    if not (estimator.loss == "logistic" or type(estimator.loss) is Logistic):
        raise AttributeError('Only loss="logistic" gives probabilities. For the hinge loss, use SVC(probability=True).')
    return True


@documented
class ERMClassifier(ClassifierMixin, ERMModel):
    """A classifier by regularised empirical risk minimisation, with any convex loss and any kernel.

    It minimises  C sum_i w_i loss(y_i, f(x_i) + b) + |f|^2 / 2,  for y of -1 and +1.

    With more than two classes, the logistic loss becomes the softmax, with a function for each class. The other
    losses are fitted one-vs-one, and the pairs of classes vote.

    Parameters
    ----------
    loss : str or riskmin.losses object, default="hinge"
        "hinge", "squared_hinge" or "logistic"; or a regression loss, such as "squared", of the targets -1 and +1.
    C : float, default=1.0
        The cost of the loss. A larger C means less regularisation.
    {l1_ratio}
    {kernel}
    {landmarks}
    class_weight : dict or "balanced", default=None
        A factor on the weights of each class. "balanced" gives every class the same total weight.
    {running}

    Attributes
    ----------
    classes_, class_weight_
        As in scikit-learn.
    {attributes}

    See Also
    --------
    riskmin.SVC : The hinge loss, with LIBSVM's attributes and Platt scaling.
    LandmarkFeatures : The Nyström features, as a transformer.

    Examples
    --------
    >>> X, y = [[0, 0], [0, 1], [1, 0], [1, 1]], ["same", "differ", "differ", "same"]
    >>> model = ERMClassifier(loss="logistic", gamma=2, C=100).fit(X, y)
    >>> model.predict_proba([[0, 1]]).round(2), model.certificate_.converged
    (array([[0.96, 0.04]]), True)
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **ERMModel._parameter_constraints,
        "loss": "no_validation",  # type: ignore[dict-item]
        "l1_ratio": L1_RATIO,
        "C": [Interval(Real, 0, None, closed="neither")],
        "class_weight": CLASS_WEIGHT,
    }
    _traits = Traits(is_convex=True, has_kernel=True, regularisation="C", path=("C",), checks_flatness=True)

    loss: str | Loss
    l1_ratio: float
    C: float
    class_weight: dict[Any, float] | str | None
    _is_softmax: bool

    def __init__(
        self,
        loss: str | Loss = "hinge",
        kernel: str | Callable[..., Any] = "rbf",
        *,
        C: float = 1.0,
        l1_ratio: float = 0.0,
        landmarks: Any = None,
        tol: float | None = None,
        random_state: Any = None,
        gamma: str | float = "scale",
        degree: int = 3,
        coef0: float = 0.0,
        class_weight: dict[Any, float] | str | None = None,
        cache_size: float = 1000,
        n_jobs: int | None = None,
        time_limit: float | None = None,
        verbose: bool = False,
        device: str = "cpu",
    ) -> None:
        self._keep(locals())

    def _plan(self, summary: DataSummary) -> Plan:
        loss = as_loss(self.loss)
        if not (isinstance(loss, PiecewiseLoss) or type(loss) is Logistic):
            raise ValueError(
                f"{loss} cannot be minimised: it is not one of the convex losses. Fit with the hinge or the "
                "logistic loss, and measure the model with empirical_risk."
            )
        advice.on_weights(summary.mean_weight)
        class_weights = resolve_class_weights(self.class_weight, summary, min_present=1)
        present = class_weights.present
        is_softmax = type(loss) is Logistic and len(present) > 2
        if is_softmax:
            check_classes_fit(len(present), summary.shape[0])
        space = self._space(choose_kernel(self, summary))
        return Plan(
            space=space,
            loss=loss,
            C=float(self.C),
            penalty=elastic_net_on(space, self.l1_ratio),
            scheme="multinomial" if is_softmax else "one-vs-one",
            targets=multinomial(present) if is_softmax else one_vs_one(present, loss),
            class_weights=class_weights,
        )

    def _set_fitted(self, summary: DataSummary, plan: Plan, result: Result) -> None:
        assert summary.classes is not None
        assert plan.class_weights is not None
        self.classes_ = summary.classes
        self.class_weight_ = plan.class_weights.factors
        self._present = plan.class_weights.present
        self._loss = plan.loss
        self._is_softmax = plan.scheme == "multinomial"
        super()._set_fitted(summary, plan, result)

    def decision_function(self, X: Rows) -> Array:
        """The scores of the rows of X.

        Returns
        -------
        array of shape (n_samples,) or (n_samples, n_classes)
            Two classes give one score a row, positive for `classes_[1]`. More give the softmax's scores, or the votes
            of the class pairs, with their scores as a small addition.
        """
        self._check_fitted()
        n_classes = len(self.classes_)
        return from_scores(
            self, X, lambda scores: voting.decision_scores(scores, n_classes, votes=not self._is_softmax)
        )

    def predict(self, X: Rows) -> Array:
        """Predict the class of the highest score, or with most votes, for each row of X. A tie goes to the first."""
        winners = from_scores(self, X, self._winners)
        return self.classes_[winners]

    def _winners(self, scores: Matrix) -> Indices:
        if self._is_softmax:
            return scores.argmax(axis=1)
        return voting.winners(scores, len(self.classes_), break_ties=False)

    @available_if(_is_logistic)
    def predict_proba(self, X: Rows) -> Matrix:
        """The probability of each class, for each row of X. Only for the logistic loss."""
        return softmax(self._logits(X), axis=1)

    @available_if(_is_logistic)
    def predict_log_proba(self, X: Rows) -> Matrix:
        """The logarithm of `predict_proba`, which stays finite where that underflows."""
        return log_softmax(self._logits(X), axis=1)

    def _logits(self, X: Rows) -> Matrix:
        scores = self.decision_function(X)
        if type(self._loss) is not Logistic:
            raise NotFittedError(f"The model was fitted with {self._loss}, which gives no probabilities. Fit it again.")
        return logits(scores)
