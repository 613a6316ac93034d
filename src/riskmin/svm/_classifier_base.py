"""What SVC and NuSVC share: one-vs-one classification with the hinge loss, and Platt scaling."""

from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import check_random_state
from sklearn.utils.metaestimators import available_if

from riskmin._base import convex, svm_plans
from riskmin._base.estimator import CLASS_WEIGHT, Estimator
from riskmin._base.kernel_choice import resolve_libsvm_kernel
from riskmin._base.kernel_model import fitted_function, from_scores, primal_coefficients
from riskmin._base.private_sklearn import Hidden, StrOptions
from riskmin._fit import voting
from riskmin._fit.backend import DataSummary, Result
from riskmin._fit.calibration import couple
from riskmin._fit.plan import Calibration, Plan
from riskmin._runtime.types import Array, Indices, Matrix, Rows
from riskmin.svm import _machine


def _wants_probabilities(estimator: "KernelClassifier") -> bool:
    # "deprecated" is scikit-learn's default, and arrives with its `get_params()`.
    return bool(estimator.probability) and estimator.probability != "deprecated"


def _offers_probabilities(estimator: "KernelClassifier") -> bool:
    if not _wants_probabilities(estimator):
        raise AttributeError("predict_proba is not available when probability=False")
    return True


class KernelClassifier(ClassifierMixin, Estimator):
    """A kernel SVM for classes."""

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **_machine.CONSTRAINTS,
        "probability": ["boolean", Hidden(StrOptions({"deprecated"}))],
        "class_weight": CLASS_WEIGHT,
        "decision_function_shape": [StrOptions({"ovr", "ovo"})],
        "break_ties": ["boolean"],
        "random_state": ["random_state"],
    }
    # With metadata routing, groups are for the splitter unless `set_fit_request` asks for them.
    __metadata_request__fit: ClassVar[dict[str, bool]] = {"groups": False}

    probability: bool | str
    class_weight: dict[Any, float] | str | None
    decision_function_shape: str
    break_ties: bool
    random_state: Any

    function_ = property(fitted_function)
    coef_ = property(primal_coefficients)
    _resolve_kernel = resolve_libsvm_kernel
    _options = svm_plans.options
    _warm_start = _machine.warm_start

    def fit(self, X: Rows, y: Any, sample_weight: Any = None, *, groups: Any = None) -> Self:
        """Fit the model. If this fails or is interrupted, the estimator stays as it was.

        Parameters
        ----------
        X : array, data frame or sparse matrix of shape (n_samples, n_features)
            With `kernel="precomputed"`, the square kernel matrix. With another kernel, any sequence that it takes.
        y : array of shape (n_samples,)
        sample_weight : array of shape (n_samples,), optional
            How many times each row counts.
        groups : array of shape (n_samples,), optional
            With `probability=True`, the folds that calibrate keep each group whole, so that the probabilities hold
            for new groups.

        Returns
        -------
        self
        """
        convex.fit(self, X, y, sample_weight, groups)
        return self

    def _calibration(self) -> Calibration | None:
        if not _wants_probabilities(self):
            return None
        return Calibration(None if self.random_state is None else check_random_state(self.random_state))

    def _set_fitted(self, summary: DataSummary, plan: Plan, result: Result) -> None:
        assert summary.classes is not None
        assert plan.class_weights is not None
        self.classes_ = summary.classes
        self.class_weight_ = plan.class_weights.factors
        self._present = plan.class_weights.present
        # LIBSVM's form is P(first class) = 1 / (1 + exp(A score + B)).
        self.probA_ = -result.calibration.slopes
        self.probB_ = 0.0 - result.calibration.offsets
        self._predicts_by_vote = False  # Only a model from a file of format 1 does so despite its probabilities.
        _machine.set_fitted(self, summary, plan, result)

    def _probabilities(self, scores: Matrix) -> Matrix:
        return couple(-(self.probA_ * scores + self.probB_), self._present)

    def _winners(self, scores: Matrix) -> Indices:
        if _wants_probabilities(self) and len(self.probA_) and not self._predicts_by_vote:
            return (self._probabilities(scores) * self.class_weight_).argmax(axis=1)
        return voting.winners(scores, len(self.classes_), break_ties=self.break_ties)

    def decision_function(self, X: Rows) -> Array:
        """The scores of the rows of X.

        Returns
        -------
        array of shape (n_samples,), (n_samples, n_classes) or (n_samples, n_pairs)
            Two classes give one score a row, positive for `classes_[1]`. More give a column for each class with
            `decision_function_shape="ovr"`, and with "ovo" one for each pair, positive for its first class.
        """
        votes = self.decision_function_shape == "ovr"
        return from_scores(self, X, lambda scores: voting.decision_scores(scores, len(self.classes_), votes=votes))

    def predict(self, X: Rows) -> Array:
        """Predict the class that wins most of its pairs, for each row of X.

        With `probability=True`, it is the class of greatest probability times class weight.
        """
        self._check_fitted()
        if self.break_ties and self.decision_function_shape == "ovo":
            raise ValueError("break_ties must be False when decision_function_shape is 'ovo'")
        return self.classes_[from_scores(self, X, self._winners)]

    @available_if(_offers_probabilities)
    def predict_proba(self, X: Rows) -> Matrix:
        """The probability of each class, by Platt scaling and pairwise coupling. Class weights do not tilt it.

        Returns
        -------
        array of shape (n_samples, n_classes)

        References
        ----------
        Wu, Lin and Weng, "Probability estimates for multi-class classification by pairwise coupling", JMLR 5, 2004.
        """
        self._check_fitted()
        if not len(self.probA_):
            raise NotFittedError("predict_proba is not available when fitted with probability=False")
        return from_scores(self, X, self._probabilities)

    @available_if(_offers_probabilities)
    def predict_log_proba(self, X: Rows) -> Matrix:
        """The logarithm of `predict_proba`."""
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))
