"""AdaptiveKernelClassifier and AdaptiveKernelRegressor."""

import numpy as np
from scipy.special import log_softmax, softmax
from sklearn.base import ClassifierMixin, RegressorMixin

from riskmin._base import advice
from riskmin._base.estimator import with_sections
from riskmin._base.validation import check_numbers, encode_labels
from riskmin._fit.adaptive.outliers import outlier_limit
from riskmin._fit.statistics import deviation, lower_median
from riskmin._runtime.types import Array, Matrix, Rows, Vector
from riskmin.adaptive._base import AdaptiveModel, check_magnitude

# The logit of a class that had no weight lies this far below the others', so its probability is 0.
ABSENT_MARGIN = 1000.0

_documented = with_sections(
    {
        "{parameters}": """\
time_limit : float, default=None
    The seconds after which the fit stops, and blends the members that are ready.
n_jobs : int, default=None
    The number of threads. None uses all cores. It does not change the model.
verbose : bool, default=False
    Whether to show a progress bar.
random_state : int or RandomState, default=None
    The seed of the folds, the batches and the trees. With None, they depend on the data alone.""",
        "{attributes}": """\
kernel_ : Kernel
    The learned kernel, on rows like those of X. It is scaled to suit `alpha=1` in `KernelRidge`, and `C=1` in a
    classifier.
feature_importances_ : array of shape (n_features,)
    Each feature's share of the members' metrics, coefficients and splits. They sum to 1, unless the model is constant.
member_weights_ : dict
    The weight of each member: "euclidean" and "l1" for the kernels, "trees", "linear", and "sparse" for the linear
    terms of any sparse columns.
certificate_ : Certificate
    The evidence that the final ridge regressions are optimal, with a part for the linear one and for each kernel.
    The metrics and the trees are heuristics, which it does not cover.""",
        "{references}": """\
Rasmussen and Williams (2006), Gaussian Processes for Machine Learning, section 5.4.2.

Beaglehole, Holzmüller, Radhakrishnan and Belkin (2025), xRFM, arXiv 2508.10053.""",
    }
)


@_documented
class AdaptiveKernelClassifier(ClassifierMixin, AdaptiveModel):
    """A classifier that learns its kernel, and needs neither tuning nor scaled features.

    It learns how much each feature matters, and at which values, for a Euclidean and an L1 kernel. Their ridge
    regressions are blended with a linear model and boosted trees, and calibrated, on rows that none of them saw.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    classes_ : array of shape (n_classes,)
    oof_predictions_ : array of shape (n_samples, n_classes)
        The out-of-fold probabilities of each training row, from members that did not see it.
    {attributes}

    See Also
    --------
    TableClassifier : The same model, for a raw table with categories, dates, text and missing cells.
    AdaptiveKernelRegressor : The same method, for a numeric target.

    References
    ----------
    {references}

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(300, 6))
    >>> model = AdaptiveKernelClassifier().fit(X, X[:, 1] * X[:, 4] > 0)
    >>> np.flatnonzero(model.feature_importances_ > 0.2).tolist()
    [1, 4]
    """

    #: Whether each class had any weight.
    _is_present: Array

    def _encode_target(self, y: Array, weights: Vector) -> tuple[Array, int]:
        self.classes_, labels = encode_labels(y)
        self._is_present = np.bincount(labels, weights) > 0
        return (np.cumsum(self._is_present) - 1)[labels[weights > 0]], int(self._is_present.sum())

    def _logits(self, scores: Matrix) -> Matrix:
        if self._is_present.all():
            return scores
        scores = scores[:, : self._is_present.sum()]  # A lone class was fitted as the first of two.
        logits = np.repeat(scores.min(axis=1, keepdims=True) - ABSENT_MARGIN, len(self.classes_), axis=1)
        logits[:, self._is_present] = scores
        return logits

    def _predictions(self, scores: Matrix) -> Matrix:
        return softmax(self._logits(scores), axis=1)

    def predict(self, X: Rows) -> Array:
        """Predict the most probable class of each row."""
        best = self._logits(self._scores(X)).argmax(axis=1)
        return self.classes_[best]

    def predict_proba(self, X: Rows) -> Matrix:
        """Return the calibrated probability of each class, for each row."""
        return self._predictions(self._scores(X))

    def predict_log_proba(self, X: Rows) -> Matrix:
        """Return the logarithm of `predict_proba`, which stays finite."""
        return log_softmax(self._logits(self._scores(X)), axis=1)

    def decision_function(self, X: Rows) -> Array:
        """Return the log-odds of the second of two classes, or with more the log-probability of each."""
        log_proba = self.predict_log_proba(X)
        return log_proba[:, 1] - log_proba[:, 0] if len(self.classes_) == 2 else log_proba


@_documented
class AdaptiveKernelRegressor(RegressorMixin, AdaptiveModel):
    """A regressor that learns its kernel, and needs neither tuning nor scaled features or targets.

    It estimates the mean of y, by the method of `AdaptiveKernelClassifier`. It follows a trend only a little way
    beyond the training range.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    oof_predictions_ : array of shape (n_samples,)
        The out-of-fold prediction for each training row, from members that did not see it.
    {attributes}

    See Also
    --------
    TableRegressor : The same model, for a raw table with categories, dates, text and missing cells.
    AdaptiveKernelClassifier : The same method, for classes.

    References
    ----------
    {references}

    Examples
    --------
    >>> X = np.random.default_rng(0).uniform(size=(300, 6))
    >>> model = AdaptiveKernelRegressor().fit(X, np.sin(6 * X[:, 0]) + (X[:, 1] > 0.5))
    >>> model.predict([[0.25, 0.9, 0.5, 0.5, 0.5, 0.5]]).round(1)
    array([2.])
    """

    def _encode_target(self, y: Array, weights: Vector) -> tuple[Array, int]:
        y = check_numbers(y)[weights > 0]
        weights = weights[weights > 0]
        check_magnitude(y, "y")
        # The median is one of the values, so subtracting it costs a target with a large offset no digits.
        self._centre = lower_median(y, weights)
        offsets = y - self._centre
        limit = outlier_limit(np.abs(offsets), weights)
        if limit is not None:
            advice.on_target_outliers(int(np.count_nonzero(np.abs(offsets) > limit)))
            offsets = offsets.clip(-limit, limit)
        self._scale = deviation(offsets, weights) or 1.0
        return offsets / self._scale, 0

    def _predictions(self, scores: Matrix) -> Vector:
        return scores[:, 0] * self._scale + self._centre

    def predict(self, X: Rows) -> Vector:
        """Predict the target of each row."""
        return self._predictions(self._scores(X))
