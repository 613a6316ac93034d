"""The base class of the table models, which fits a preprocessor and then an estimator to its features."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from scipy import sparse
from sklearn.base import clone
from sklearn.utils import get_tags
from sklearn.utils.validation import check_is_fitted

from riskmin._base.compressed import Change, forget_compression, is_compressed
from riskmin._base.estimator import with_sections
from riskmin._base.private_sklearn import HasMethods
from riskmin._base.validation import all_or_nothing, check_target, check_weights
from riskmin._fit.conformal.scores import check_level, typical_weight
from riskmin._fit.folds import HeldOut
from riskmin._runtime.types import Array, Rows, Vector
from riskmin.certificate import Certificate
from riskmin.selection import SearchCV
from riskmin.selection._folds import Sample, fit_estimator
from riskmin.selection._out_of_fold import out_of_fold
from riskmin.selection._recommend import Task, recommendation
from riskmin.selection._stages import Prepared, fitted_final, unwrap_search
from riskmin.tables._coefficients import Coefficients, in_own_units, output_names
from riskmin.tables._counters import TargetSample
from riskmin.tables._input import COLUMN_PARAMETERS, TableInput
from riskmin.tables._preprocessor import FeatureRequirements, count_ordinary
from riskmin.tables._provenance import Provenance
from riskmin.tables._table import Table
from riskmin.tree._base import TreeModel

documented = with_sections(
    {
        "{parameters}": """\
estimator : estimator, default=None
    The model, of which a clone is fitted to the preprocessed features. None leaves the choice to `recommend`,
    which for most tables is the adaptive kernel model.
"""
        + COLUMN_PARAMETERS
        + """
cv : int, cross-validation splitter, iterable of folds or False, default=None
    The folds whose held-out rows say how sure a prediction is. None is those that the adaptive model has already, and
    for another estimator five shuffled folds, of which large data needs only the first few. For rows in time order,
    give `TimeSeriesSplit()`. False saves those fits, and leaves the model with no intervals or sets.""",
        "{attributes}": """\
estimator_ : estimator
    The fitted model. Its features are those of `prepare`, and are named in `feature_names_out_`.
columns_ : list of Column
    Each column's name, kind, treatment and number of features. `describe` gives them as text.
reason_ : str or None
    Why `recommend` chose the estimator, if it did.
certificate_ : Certificate
    The estimator's certificate.""",
    }
)


class PreparedRows(NamedTuple):
    """Rows that have been preprocessed already, which a table model passes straight to its estimator."""

    matrix: Rows


class TableModel(TableInput, ABC):
    """A preprocessor and an estimator. A subclass says how the target is parsed and transformed."""

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        "estimator": [HasMethods(["fit", "predict"]), None],
        **TableInput._parameter_constraints,
        "cv": ["cv_object", "boolean"],
    }
    # With metadata routing, groups are for the splitter unless `set_fit_request` asks for them.
    __metadata_request__fit: ClassVar[dict[str, bool]] = {"groups": False}
    _task: ClassVar[Task]
    estimator: Any
    cv: Any
    reason_: str | None
    #: Only a compressed model has these two.
    distance_: float
    change_: Change
    #: It is None unless the estimator has been cross-validated.
    _conformal: Any = None
    _target_name: str | None = None
    _provenance: Provenance | None = None

    @abstractmethod
    def _parse_target(self, y: Array, weights: Vector) -> Array:
        """Return the target with its text read as a column's would be, or the same array if that changes nothing."""

    @abstractmethod
    def _fit_target(self, y: Array, weights: Vector) -> Array:
        """Check the target, learn any transformation of it, and return what the estimator is to be fitted to."""

    @abstractmethod
    def _learn_from(self, held_out: HeldOut, sample: Sample) -> None:
        """Set all that needs the estimator's outputs for rows of the preprocessed sample that it had not seen."""

    def _weigh_classes(self, model: Any, sample: Sample) -> Sample:
        """The sample with the weights to fit the estimator with. The model may be given class weights instead."""
        return sample

    @property
    def _chooses_threshold(self) -> bool:
        return False

    def __sklearn_is_fitted__(self) -> bool:
        return "estimator_" in vars(self)

    def fit(self, X: Rows, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Fit the preprocessing and the estimator, and cross-validate that. A failure leaves the model as it was.

        Parameters
        ----------
        X : pandas or Polars data frame, PyArrow table, list of dicts, array or sparse matrix
            The training rows.
        y : array of shape (n_samples,)
            The target.
        sample_weight : array of shape (n_samples,), optional
            The rows' weights. They count in the scaling, the medians, the document frequencies and the estimator.
        groups : array of shape (n_samples,), optional
            The rows' groups, which every fold keeps whole: those of `cv`, and those inside a search, the default model
            or an SVM that calibrates.

        Returns
        -------
        self
        """
        with all_or_nothing(self):
            model, sample = self._fit_preprocessor(X, y, sample_weight, groups)
            weighted = self._weigh_classes(model, sample)
            self._set_estimator(fit_estimator(model, weighted))
            if self.cv is not False:
                self._cross_validate(sample, weighted)
        return self

    def _set_estimator(self, fitted: Any) -> None:
        """Record a fitted estimator, and forget what was learnt of any earlier one."""
        forget_compression(self)
        self.estimator_ = fitted
        self._conformal = None

    def _cross_validate(self, sample: Sample, weighted: Sample) -> None:
        """Learn from the estimator's out-of-fold outputs. A fit that needs them only for intervals survives without."""
        cv = None if self.cv is True else self.cv
        skips_failures = cv is None and not self._chooses_threshold
        held_out = out_of_fold(self.estimator_, weighted, cv, sample.all_weights, skips_failures=skips_failures)
        if held_out is not None:
            self._learn_from(held_out, sample)

    def _new_row_weight(self, sample: Sample) -> float:
        return 1.0 if self.weights_are_counts else typical_weight(sample.all_weights)

    def _conformal_inputs(self, X: Rows, level: Any, sample_weight: Any) -> tuple[PreparedRows, float, Vector | None]:
        """The checked arguments of `predict_interval` or `predict_set`."""
        check_is_fitted(self, "estimator_")
        level = check_level(level)
        if is_compressed(self):
            raise ValueError(
                "A compressed model has no held-out scores to say how sure it is. Put it in a FrozenEstimator, and fit "
                "a ConformalRegressor or ConformalClassifier of that to rows that it has not seen."
            )
        if self._conformal is None:
            raise ValueError(
                "This model has no held-out scores to say how sure it is. It was fitted with cv=False, on Dask, or by "
                "an earlier release, or its estimator could not be fitted to any fold. Fit it again, with cv=5."
            )
        rows = self._as_prepared(X)
        if sample_weight is None:
            return rows, level, None
        return rows, level, check_weights(sample_weight, rows.matrix.shape[0], may_be_zero=True) / self._weight_unit

    def _validate_params(self) -> None:
        super()._validate_params()
        if self.estimator is None:
            return
        kind = get_tags(self.estimator).estimator_type
        if kind != get_tags(self).estimator_type:
            raise ValueError(
                f"{type(self).__name__} is for {self._task}, but {self.estimator!r} is of the kind {kind!r}."
            )

    def _fit_preprocessor(self, X: Rows, y: Any, sample_weight: Any, groups: Any) -> tuple[Any, Sample]:
        """Fit all but the estimator. Return that, unfitted, and the preprocessed rows to fit it to."""
        self._validate_params()
        table = Table(X)
        target_name = getattr(y, "name", None)
        y = check_target(self, y, table.n_rows)
        weights = check_weights(sample_weight, table.n_rows)
        self._refuse_target_among(table, target_name, y)

        weight_unit = self._unit_of(weights)
        weights = weights / weight_unit
        y = self._fit_target(self._parse_target(y, weights), weights)
        requirements = FeatureRequirements(
            standardised=not self._is_tree,
            dense=self.estimator is not None and not get_tags(self.estimator).input_tags.sparse,
        )
        target = TargetSample(y, are_classes=self._task == "classification")
        self._set_preprocessor(self._new_preprocessor(table, target, weights, requirements), table, weight_unit)
        self._set_target_name(target_name)
        features = self._preprocessor.transform(table, is_training=True)

        if self.estimator is None:
            n_ordinary = None if table.is_sparse else count_ordinary(self._preprocessor.report())
            model, self.reason_ = recommendation(features, y, weights, self._task, n_ordinary=n_ordinary)
        else:
            model = clone(self.estimator)
            self.reason_ = None
        features = _densify_if_needed(features, model)
        return model, Sample(features, y, None if sample_weight is None else weights, groups)

    def _set_target_name(self, name: Any) -> None:
        """Record the target's name, and forget any earlier fit's file."""
        self._provenance = None
        self._target_name = name if isinstance(name, str) and name else None

    @property
    def _is_tree(self) -> bool:
        """Whether the estimator is a tree, which is the same in any units, and whose rules read best in the user's."""
        model = self.estimator.estimator if isinstance(self.estimator, SearchCV) else self.estimator
        return isinstance(model, TreeModel)

    def _as_read(self, y: Any, weights: Vector) -> Any:
        """Parse a target that has yet to be checked, so that a search can score held-out rows against it."""
        values = np.asarray(y)
        if values.shape != weights.shape:
            return y
        parsed = self._parse_target(values, weights)
        return y if parsed is values else parsed

    def _prepared(self, sample: Sample) -> Prepared:
        """Fit only the preprocessing, for a search that fits the estimator itself."""
        model, preprocessed = self._fit_preprocessor(sample.X, sample.y, sample.weights, sample.groups)
        weighted = self._weigh_classes(model, preprocessed)

        def with_estimator(fitted: Any) -> Any:
            table_model = copy.copy(self)
            table_model._set_estimator(fitted)
            if self._chooses_threshold:
                table_model._cross_validate(preprocessed, weighted)
            return table_model

        return Prepared(
            model=model,
            sample=weighted,
            transform=lambda X: self._transform(X, model),
            whole=with_estimator,
            shortcut=lambda fitted, X: (with_estimator(fitted), PreparedRows(X)),
        )

    def prepare(self, X: Rows) -> Rows:
        """Transform raw rows into the features that the estimator gets.

        Parameters
        ----------
        X : pandas or Polars data frame, PyArrow table, dict, list of dicts, array or sparse matrix
            Rows with the training columns. An array's are matched by position, and any others by name. A dict is one
            row, or has a list for each column.

        Returns
        -------
        array or sparse array of shape (n_samples, len(feature_names_out_))
            It is sparse if the features are many and mostly zero, and the estimator takes sparse rows.
        """
        check_is_fitted(self, "estimator_")
        return X.matrix if isinstance(X, PreparedRows) else self._transform(X, self.estimator_)

    def _as_prepared(self, X: Rows) -> PreparedRows:
        """Preprocess rows once, for several calls such as `predict` and `predict_proba`."""
        return PreparedRows(self.prepare(X))

    def _transform(self, X: Rows, model: Any) -> Rows:
        return _densify_if_needed(self._features_of(X), model)

    def _call_estimator(self, method: str | Callable[[Any, Rows], Array], X: Rows) -> Array:
        """Call a method of the estimator, or a function of it, on the features of some rows."""
        features = self.prepare(X)
        call = getattr(self.estimator_, method) if isinstance(method, str) else partial(method, self.estimator_)
        if features.shape[0]:
            return call(features)
        return call(self._typical_features())[:0]  # Estimators refuse an empty batch.

    def _typical_features(self) -> Rows:
        return _densify_if_needed(self._preprocessor.typical_row(), self.estimator_)

    def coefficients(self) -> Coefficients:
        """Return a linear model's coefficients in the columns' own units, and against each one's commonest category.

        They are in the units of y, or of its logarithm under `log_target`. A classifier's are in those of the scores
        that `outputs` names, which for a logistic regression are log-odds.

        Returns
        -------
        Coefficients

        Examples
        --------
        >>> from riskmin import LinearRegression, TableRegressor
        >>> flats = {"area": [50, 60, 70, 80], "lift": ["no", "no", "yes", "no"]}
        >>> found = TableRegressor(LinearRegression()).fit(flats, [110, 130, 155, 170]).coefficients()
        >>> {name: round(value, 6) for name, value in found.terms.items()}, found.references
        ({'area': 2.0, 'lift = yes': 5.0}, {'lift': 'no'})
        """
        check_is_fitted(self, "estimator_")
        model = unwrap_search(self.estimator_)
        if not hasattr(model, "coef_"):
            raise ValueError(
                f"{type(model).__name__} is not a linear model, so it has no coefficients. Fit one, such as Ridge() or "
                "LogisticRegression(), or use riskmin.explain."
            )
        origin, unit = getattr(self, "target_mean_", 0.0), getattr(self, "target_scale_", 1.0)
        intercept = np.asarray(model.intercept_) * unit + origin
        return in_own_units(self._preprocessor, model.coef_ * unit, intercept, output_names(model))

    @property
    def feature_names_out_(self) -> Array:
        check_is_fitted(self, "estimator_")
        return np.array(self._preprocessor.feature_names, dtype=object)

    @property
    def certificate_(self) -> Certificate:
        check_is_fitted(self, "estimator_")
        return fitted_final(self).certificate_

    def _model_lines(self) -> list[str]:
        return [f"Model: {one_line_repr(self.estimator_)}. {self.reason_ or ''}".rstrip()]


def one_line_repr(estimator: Any) -> str:
    return " ".join(repr(estimator).split())


def _densify_if_needed(features: Rows, model: Any) -> Rows:
    return features.toarray() if sparse.issparse(features) and not get_tags(model).input_tags.sparse else features
