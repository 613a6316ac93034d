"""The Bayes classifier for Gaussian classes: LDA, QDA and naive Bayes."""

from collections.abc import Callable
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from scipy.special import log_softmax, softmax
from sklearn.base import ClassifierMixin, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import check_random_state, check_scalar
from sklearn.utils.metaestimators import available_if

from riskmin._base import advice
from riskmin._base.estimator import N_JOBS, Estimator
from riskmin._base.private_sklearn import Interval, StrOptions
from riskmin._base.validation import all_or_nothing, check_matrix, check_target, check_weights, encode_labels
from riskmin._fit.multiclass import CERTAIN
from riskmin._fit.predictors import check_scores
from riskmin._runtime.types import Array, Matrix, Rows, Vector
from riskmin._solvers.gaussian.known import known_moments
from riskmin._solvers.gaussian.mixture import Mixture
from riskmin._solvers.gaussian.moments import FORMS, Moments
from riskmin._solvers.gaussian.risk import exact_risk, simulated_risk
from riskmin._spaces.design.columns import dense_rows
from riskmin._spaces.design.design import row_blocks
from riskmin.certificate import objective_certificate

__all__ = ["GaussianBayesClassifier"]


def _is_linear(model: "GaussianBayesClassifier") -> bool:
    return vars(model).get("_form", model.covariance) in ("shared", "shared-diagonal")


class GaussianBayesClassifier(ClassNamePrefixFeaturesOutMixin, ClassifierMixin, TransformerMixin, Estimator):
    """Gaussian discriminant analysis: linear (LDA), quadratic (QDA) and naive Bayes.

    It fits a Gaussian to each class by weighted maximum likelihood, and predicts the class of highest posterior
    probability. If the classes really are Gaussian, no rule has a lower error rate.

    Parameters
    ----------
    covariance : {"shared", "shared-diagonal", "diagonal", "full"}, default="shared"
        "shared" is LDA and "full" is QDA. "diagonal" is naive Bayes, and "shared-diagonal" its linear form.
    shrinkage : float in [0, 1] or "auto", default=None
        The share by which each covariance moves towards the diagonal of the pooled one. "auto" estimates it.
    priors : array of shape (n_classes,), default=None
        The probability of each class, in the order of `classes_`. By default, their shares of the weight.
    n_components : int, default=None
        The number of columns that `transform` gives. By default it is one fewer than the classes, or the features.
    n_jobs : int, default=None
        The number of threads. None and -1 mean all usable cores. The model does not depend on it.

    Attributes
    ----------
    classes_, priors_, means_
        The labels in order, with their probabilities and their means. A class with no weight has a prior of 0.
    class_count_ : array of shape (n_classes,)
        The total weight of each class.
    covariance_ : array
        After shrinkage. By form, its shape is (d, d), (d,), (n_classes, d) or (n_classes, d, d).
    shrinkage_ : float, or array of shape (n_classes,)
        The shrinkage of each covariance.
    coef_, intercept_
        The linear rule, for the two shared forms.
    scalings_, xbar_, explained_variance_ratio_
        For those forms, `transform` is (X - `xbar_`) @ `scalings_`. Each column has this share of the means' variance.
    certificate_ : Certificate
        Of kind "none". Its objective is the negative log-likelihood of the rows and their labels.

    See Also
    --------
    LogisticRegression : A linear rule that assumes nothing about the distribution of the features.

    Examples
    --------
    >>> model = GaussianBayesClassifier().fit([[-1], [1], [1], [3]], ["a", "a", "b", "b"])
    >>> model.coef_, model.intercept_, round(model.bayes_risk(), 4)
    (array([[2.]]), array([-2.]), 0.1587)
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        "covariance": [StrOptions(set(FORMS))],
        "shrinkage": [None, Interval(Real, 0, 1, closed="both"), StrOptions({"auto"})],
        "priors": [None, "array-like"],
        "n_components": [None, Interval(Integral, 1, None, closed="left")],
        "n_jobs": N_JOBS,
    }

    covariance: str
    shrinkage: Any
    priors: Any
    n_components: int | None
    classes_: Array
    _moments: Moments
    _mixture: Mixture
    _form: str
    #: Whether the parameters were given, not fitted.
    _is_known: bool
    #: Whether `partial_fit` has been told every label.
    _is_closed: bool

    def __init__(
        self,
        covariance: str = "shared",
        shrinkage: Any = None,
        priors: Any = None,
        *,
        n_components: int | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self._keep(locals())

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        if not _is_linear(self):
            tags.transformer_tags = None
        return tags

    @classmethod
    def from_parameters(
        cls, means: Any, covariance: Any, priors: Any = None, *, classes: Any = None, form: str | None = None
    ) -> Self:
        """Build the Bayes classifier of a known distribution, with no data.

        Parameters
        ----------
        means : array of shape (n_classes, d)
        covariance : array, shaped as `covariance_` is, or one variance for everything
        priors : array of shape (n_classes,), optional
            By default they are equal.
        classes : array of shape (n_classes,), optional
            The labels, in the order of the means. By default 0, 1, ...
        form : str, optional
            By default it follows from the covariance's shape, and a square is "shared".

        Returns
        -------
        model : GaussianBayesClassifier
            A fitted model, which cannot take `partial_fit`.

        Examples
        --------
        >>> known = GaussianBayesClassifier.from_parameters([[0, 0], [3, 4]], [[1, 0], [0, 1]])
        >>> round(known.bayes_risk(), 5)
        0.00621
        """
        moments, form = known_moments(means, covariance, form)
        n_classes, n_features = moments.origins.shape
        labels = np.arange(n_classes) if classes is None else np.asarray(classes)
        sorted_labels, indices = np.unique(labels, return_inverse=True)
        if labels.shape != (n_classes,) or len(sorted_labels) != n_classes:
            raise ValueError(f"classes must be {n_classes} different labels, one for each mean, not {classes!r}.")
        if priors is not None:
            priors = _check_priors(priors, n_classes)[np.argsort(indices)]
        model = cls(form, priors=priors)
        model.n_features_in_ = n_features
        model._is_known = True
        model._set_distribution(sorted_labels, moments.reindexed(indices, n_classes))
        return model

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
        self._validate_params()
        with all_or_nothing(self):
            X = check_matrix(self, X, reset=True, in_place=True)
            classes, labels = encode_labels(check_target(self, y, X.shape[0]))
            weights = check_weights(sample_weight, len(labels))
            if (self.n_components or 0) > (most := min(len(classes) - 1, X.shape[1])):
                raise ValueError(f"n_components can be at most {most}: the number of features, or of classes less one.")
            self._set_fitted(classes, self._moments_of(X, labels, len(classes), weights))
        return self

    def partial_fit(self, X: Rows, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Learn from one more batch. The model is that of `fit` on all rows so far. A refused batch changes nothing.

        Parameters
        ----------
        X, y, sample_weight
            As for `fit`.
        classes : array, optional
            Every label that will ever come. Until a call has listed them, a new label may come at any time.

        Returns
        -------
        self
        """
        self._validate_params()
        is_first = not self.__sklearn_is_fitted__()
        if not is_first and self._is_known:
            raise ValueError("A model from `from_parameters` has no rows to add to. Call fit, or use a new estimator.")
        if not is_first and self.covariance != self._form:
            raise ValueError(f"covariance cannot change from {self._form!r} between updates. Call fit to start again.")
        with all_or_nothing(self):
            X = check_matrix(self, X, reset=is_first, in_place=True)
            batch_classes, labels = encode_labels(check_target(self, y, X.shape[0]), may_be_one=True)
            weights = check_weights(sample_weight, len(labels), may_be_zero=not is_first)

            label_sets = [batch_classes]
            complete_sets = []
            if not is_first:
                label_sets.append(self.classes_)
                if self._is_closed:
                    complete_sets.append(self.classes_)
            if classes is not None:
                label_sets.append(np.unique(classes))
                complete_sets.append(label_sets[-1])
            all_classes = _union_of_labels(label_sets, complete_sets)

            labels = all_classes.searchsorted(batch_classes)[labels]
            moments = self._moments_of(X, labels, len(all_classes), weights)
            if not is_first:
                earlier = self._moments.reindexed(all_classes.searchsorted(self.classes_), len(all_classes))
                moments = earlier.merged(moments)
            self._set_fitted(all_classes, moments, is_closed=bool(complete_sets))
        return self

    def _moments_of(self, X: Rows, labels: Array, n_classes: int, weights: Vector) -> Moments:
        with self._workers() as workers:
            return Moments.of(X, labels, n_classes, weights, FORMS[self.covariance], workers)

    def _set_fitted(self, classes: Array, moments: Moments, *, is_closed: bool = False) -> None:
        """Become the model of the rows that have these moments. If `is_closed`, `partial_fit` refuses new labels."""
        self._is_known = False
        self._is_closed = is_closed
        self._set_distribution(classes, moments)

    def _set_distribution(self, classes: Array, moments: Moments) -> None:
        with np.errstate(over="ignore", invalid="ignore"):
            magnitudes = np.abs(moments.origins) + np.abs(moments.offsets)
            advice.on_magnitudes(magnitudes.max(axis=0) + np.sqrt(moments.pooled_variances))
        priors = moments.weights if self.priors is None else _check_priors(self.priors, len(classes))
        priors = np.where(moments.weights > 0, priors, 0.0)
        if not priors.any():
            raise ValueError("No class has both rows and a positive prior.")
        with self._workers():  # the BLAS must not choose its own threads
            self._mixture = Mixture.of(moments, priors / priors.sum(), self.shrinkage or 0.0)
        self._moments = moments
        self._form = self.covariance
        self.classes_ = classes
        self.certificate_ = objective_certificate(self._mixture.negative_log_likelihood(moments))
        self._set_public_attributes()

    def _set_public_attributes(self) -> None:
        """Derive the fitted attributes that a model file does not store."""
        self.priors_ = self._mixture.priors.copy()
        self.class_count_ = self._moments.weights.copy()
        self.means_ = self._moments.means
        shrinkages = np.array([covariance.shrinkage for covariance in self._mixture.covariances])
        self.shrinkage_ = float(shrinkages[0]) if self._moments.is_pooled else shrinkages

    @property
    def covariance_(self) -> Array:
        """The covariances after shrinkage, which are formed only when this is read."""
        self._check_fitted()
        moments = self._moments
        mixture = self._mixture
        variances = np.zeros(len(mixture.centre))
        variances[mixture.features] = np.square(mixture.scale)
        matrices = []
        for scatter, weight, fitted in zip(moments.scatters, moments.scatter_weights, mixture.covariances, strict=True):
            sums = scatter.diagonal if scatter.is_diagonal else scatter.matrix()
            target = variances if scatter.is_diagonal else np.diag(variances)
            matrices.append((1 - fitted.shrinkage) * sums / (weight or 1.0) + fitted.shrinkage * target)
        return matrices[0] if moments.is_pooled else np.array(matrices)

    def _linear_rule(self) -> tuple[Matrix, Vector]:
        """`coef_` and `intercept_`: the mixture's linear rule, in the units of X."""
        self._check_fitted()
        if not self._moments.is_pooled:
            raise AttributeError(f"The rule is linear only with a shared covariance, not with {self._form!r}.")
        mixture = self._mixture
        standardised_coef, intercept = mixture.linear_rule
        if len(intercept) == 2:
            standardised_coef = np.diff(standardised_coef, axis=0)
            intercept = np.diff(intercept)
        coef = np.zeros((len(intercept), len(mixture.centre)))
        coef[:, mixture.features] = standardised_coef / mixture.scale
        return coef, intercept - coef @ mixture.centre

    @property
    def coef_(self) -> Matrix:
        return self._linear_rule()[0]

    @property
    def intercept_(self) -> Vector:
        return self._linear_rule()[1]

    def _discriminants(self) -> tuple[Matrix, Vector]:
        """The mixture's first `n_components` discriminants, and their shares of the variance."""
        self._check_fitted()
        if not _is_linear(self):
            raise AttributeError(f"There are discriminants only with a shared covariance, not with {self._form!r}.")
        directions, variances = self._mixture.discriminants
        count = self.n_components or self.n_features_in_
        return directions[:count], variances[:count] / (variances.sum() or 1.0)

    @property
    def _n_features_out(self) -> int:
        return len(self._discriminants()[0])

    @property
    def scalings_(self) -> Matrix:
        directions, _ = self._discriminants()
        scalings = np.zeros((self.n_features_in_, len(directions)))
        scalings[self._mixture.features] = (directions / self._mixture.scale).T
        return scalings

    @property
    def xbar_(self) -> Vector:
        return self.priors_ @ self.means_

    @property
    def explained_variance_ratio_(self) -> Vector:
        return self._discriminants()[1]

    def transform(self, X: Rows) -> Matrix:
        """Project the rows on Fisher's discriminants, along which the classes lie furthest apart for their spread.

        Returns
        -------
        array of shape (n_samples, n_components)
            Within a class, the columns are uncorrelated and have a variance of 1.
        """
        directions, _ = self._discriminants()
        centre = self._mixture.priors @ self._mixture.means
        return check_scores(self._of_standardised(X, lambda z: (z - centre) @ directions.T))

    def fit_transform(self, X: Rows, y: Any, sample_weight: Any = None) -> Matrix:
        """`fit`, and then `transform`."""
        return self.fit(X, y, sample_weight).transform(X)

    def _of_standardised(self, X: Rows, function: Callable[[Matrix], Matrix]) -> Matrix:
        X = check_matrix(self, X, reset=False, in_place=True)
        blocks = row_blocks(X.shape[0], X.shape[1], min_rows=64)
        with np.errstate(over="ignore", invalid="ignore"):
            return np.vstack([function(self._mixture.standardise(dense_rows(X, rows))) for rows in blocks])

    def _scores(self, X: Rows) -> Matrix:
        """The log posterior of each class, plus a number that depends only on the row."""
        self._check_fitted()
        mixture = self._mixture
        scores = self._of_standardised(X, mixture.scores)
        check_scores(scores[:, mixture.priors > 0])
        # An infinite score would spoil the means that ensembles take. This one still gives a probability of 0.
        best = scores.max(axis=1, keepdims=True)
        return np.where(mixture.priors > 0, scores, best - CERTAIN - 1e-9 * np.abs(best))

    def decision_function(self, X: Rows) -> Array:
        """The scores of the rows of X.

        Returns
        -------
        scores : array of shape (n_samples,) or (n_samples, n_classes)
            With two classes, the log odds of `classes_[1]`. With more, each class's log posterior, up to a constant.
        """
        scores = self._scores(X)
        return scores[:, 1] - scores[:, 0] if len(self.classes_) == 2 else scores

    def predict(self, X: Rows) -> Array:
        """The likeliest class, for each row of X."""
        best = self._scores(X).argmax(axis=1)
        return self.classes_[best]

    def predict_proba(self, X: Rows) -> Matrix:
        """The posterior probability of each class."""
        return softmax(self._scores(X), axis=1)

    def predict_log_proba(self, X: Rows) -> Matrix:
        """The logarithm of `predict_proba`, which stays finite where that underflows."""
        return log_softmax(self._scores(X), axis=1)

    def sample(self, n: int, random_state: Any = None) -> tuple[Matrix, Array]:
        """Draw labelled rows from the model.

        Parameters
        ----------
        n : int
            The number of rows.
        random_state : int, Generator or RandomState, optional

        Returns
        -------
        X : array of shape (n, n_features)
        y : array of shape (n,)
        """
        self._check_fitted()
        z, labels = self._mixture.sample(check_scalar(n, "n", Integral, min_val=0), _generator(random_state))
        return self._mixture.unstandardise(z), self.classes_[labels]

    def bayes_risk(self, n_samples: int = 200_000, random_state: Any = 0) -> float:
        """The Bayes error rate: the least that any classifier can have, if the data follow this model.

        It is exact for one feature, and for a shared covariance with the means on a line, as two always are.
        Otherwise it is simulated.

        Parameters
        ----------
        n_samples : int, default=200_000
            The number of rows to simulate. The standard error is below 0.5 / sqrt(n_samples).
        random_state : int, Generator or RandomState, default=0

        Returns
        -------
        risk : float
        """
        self._check_fitted()
        check_scalar(n_samples, "n_samples", Integral, min_val=1)
        risk = exact_risk(self._mixture)
        return simulated_risk(self._mixture, n_samples, _generator(random_state)) if risk is None else risk


# As decorators in the class, these would be lost when scikit-learn wraps the two methods for `set_output`.
for _method in ("transform", "fit_transform"):
    setattr(GaussianBayesClassifier, _method, available_if(_is_linear)(getattr(GaussianBayesClassifier, _method)))


def _union_of_labels(label_sets: list[Array], complete_sets: list[Array]) -> Array:
    """The sorted union of some sets of labels. Those in `complete_sets` claim to list every label."""
    are_text = {isinstance(labels.tolist()[0], str) for labels in label_sets if len(labels)}
    if len(are_text) > 1:
        raise ValueError("The labels mix text and numbers, between batches or with `classes`.")
    union = np.unique(np.concatenate(label_sets))
    for allowed in complete_sets:
        if len(allowed) < len(union):
            extra = np.setdiff1d(union, allowed).tolist()
            raise ValueError(f"The labels {extra} are not among classes={allowed.tolist()}.")
    return union


def _generator(random_state: Any) -> np.random.Generator | np.random.RandomState:
    return random_state if isinstance(random_state, np.random.Generator) else check_random_state(random_state)


def _check_priors(priors: Any, n_classes: int) -> Vector:
    values = np.asarray(priors, dtype=np.float64)
    if values.shape != (n_classes,):
        raise ValueError(
            f"priors must have one entry for each of the {n_classes} classes, but has shape {values.shape}. "
            "With partial_fit, pass `classes` in the first call."
        )
    if not ((values >= 0).all() and abs(values.sum() - 1) <= 1e-5):
        raise ValueError(f"priors must not be negative, and must sum to 1, but they are {values.tolist()}.")
    return values
