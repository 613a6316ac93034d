"""Choosing an estimator, and tuning and fitting it on any subset of the data's rows."""

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.base import clone

from riskmin._runtime.types import Indices, Rows
from riskmin._runtime.warnings import muted, warn
from riskmin.cli._datafiles.errors import FileReporter, quote, quote_list
from riskmin.cli._workflow import splits
from riskmin.cli._workflow.data import FitData
from riskmin.cli._workflow.estimators import TASK_HINT, make_estimator, parameter_key, set_parameter
from riskmin.cli._workflow.metrics import METRICS
from riskmin.cli._workflow.scores import MetricScorer
from riskmin.selection import SearchCV
from riskmin.selection import _threshold as thresholds
from riskmin.selection._copies import copies_of
from riskmin.selection._folds import Sample, fit_estimator
from riskmin.selection._grid import automatic_grid
from riskmin.selection._recommend import Recommendation, recommendation
from riskmin.selection._scoring import AucAndAccuracy, has_rare_class
from riskmin.selection._stages import quantile_of
from riskmin.tables import Column, TableClassifier, TableRegressor
from riskmin.tables._preprocessor import count_ordinary
from riskmin.tables._spelling import KnownValues

#: What a table model puts before the names of its estimator's parameters.
PARAM_PREFIX = "estimator__"
# A full covariance matrix of more features is slow, and seldom well estimated.
_MAX_FULL_COVARIANCE_FEATURES = 1000


@dataclass(frozen=True, kw_only=True)
class FitOptions:
    """The user's choices about the model and its tuning."""

    space: str = "auto"
    loss: str | None = None
    parameters: dict[str, Any] = field(default_factory=dict)
    #: The parameters that were given several values to choose from.
    grid: dict[str, list[Any]] = field(default_factory=dict)
    device: str = "cpu"
    tune: bool = False
    metric: str | None = None
    balanced: bool = False
    log_target: bool = False
    weights_are_counts: bool = False
    #: As `TableClassifier` takes it, and the user's spelling of the positive class.
    threshold: float | str | dict[str, float] | None = None
    positive: str | None = None
    #: Whether an SVM is to give probabilities, which takes five more fits.
    calibrate: bool = True

    @property
    def parameter_names(self) -> set[str]:
        """The parameters that the user has set, to one value or to several."""
        return {*self.parameters, *self.grid}


class PreprocessedData(NamedTuple):
    """All the training rows as features, and how each column was treated to make them."""

    columns: list[Column]
    X: Rows


def preprocess(data: FitData, options: FitOptions) -> PreprocessedData:
    """Preprocess all the training rows, to settle the kinds of the columns and to choose a model."""
    if data.task == "regression" and options.balanced:
        raise ValueError("--balanced is for classification, and the task is regression.")
    if data.task == "classification" and options.log_target:
        raise ValueError("--log-target is for regression, and the task is classification. See --task.")
    model = _make_table_model(data, options, make_estimator(data.task, "linear"))
    train = data.sample.subset(model, np.arange(data.n_train))
    try:
        _, prepared = model._fit_preprocessor(train.X, train.y, train.weights, train.groups)
    except ValueError as error:
        raise FileReporter(data.name).error(str(error)) from error
    return PreprocessedData(model._preprocessor.report(), prepared.X)


def with_copies(data: FitData, preprocessed: PreprocessedData) -> FitData:
    """Find the rows whose features are copies of each other, unless groups or times decide the folds."""
    if data.times is not None or data.sample.groups is not None:
        return data
    return replace(data, copies=copies_of(preprocessed.X, data.y_train, are_classes=data.task == "classification"))


class Trainer:
    """The procedure that makes a model from some rows, which is the same for each fold and for the final fit.

    The kinds of the columns and the hypothesis space are settled once, on all the training rows.
    """

    is_local = True
    _max_linear_features = np.inf
    _may_adapt = True

    def __init__(self, data: FitData, options: FitOptions, preprocessed: PreprocessedData) -> None:
        _check_parameter_names(options)
        self.data = data
        self.options = options
        self._pos_label = _positive_label(data, options)
        self._columns = preprocessed.columns
        self._allows_full_covariance = preprocessed.X.shape[1] <= _MAX_FULL_COVARIANCE_FEATURES

        recommended = self._recommend(preprocessed.X) if options.space == "auto" else None
        self.space: str = recommended.kind if recommended else options.space
        #: Why the space was recommended, if it was.
        self.reason = recommended.reason.removesuffix(" C and epsilon follow the scale of y.") if recommended else None
        self.estimator = self._make_estimator(recommended)
        self._parameter_keys = {name: parameter_key(self.estimator, name) for name in options.parameter_names}
        self._set_device()
        self._set_parameters()
        self.quantile = None if options.loss == "absolute" else quantile_of(self.estimator)
        self.metric = self._choose_metric()
        if hasattr(self.estimator, "probability") and "probability" not in options.parameter_names:
            self.estimator.probability = options.calibrate or self._needs_proba
        if self._needs_proba and not hasattr(self.estimator, "predict_proba"):
            raise ValueError(
                f"--metric {self.metric} needs probabilities, which this model lacks. Try --loss logistic."
            )

    @property
    def has_choices(self) -> bool:
        """Whether a search would have more than one candidate."""
        return self.space != "adaptive" or bool(self.options.grid)

    def tune(self, rows: Indices) -> SearchCV:
        """Search on these rows for the best values of the hyperparameters that the user has not fixed."""
        model = self._unfitted_model(is_final=False)
        sample = self._training_sample(rows)
        if hasattr(model.estimator, "probability"):
            model.estimator.probability = self._needs_proba
        with muted():
            grid = self._grid(model, sample)
            folds = splits.tuning_folds(self.data, rows, needs_two_classes=self.metric == "auc")
            search = SearchCV(model, grid, folds, self._scorer(sample), refit=False, narrow=True)
            self._run_search(search, sample)
        return search

    def fit(self, rows: Indices, search: SearchCV | None, *, is_final: bool, cross_validates: bool = False) -> Any:
        """Fit a table model to these rows, with the best hyperparameters of any `search`.

        It `cross_validates` itself, for its intervals or sets, if asked to or if it must choose a threshold.
        """
        model = self._unfitted_model(is_final=is_final)
        if search is not None:
            model.set_params(**search.best_params_)
        if self.data.task == "classification":
            model.set_params(threshold=self.options.threshold, pos_label=self._pos_label)
        if cross_validates or model._chooses_threshold:
            model.cv = None if self.data.times is None else splits.inner_folds(self.data, rows) or None
        self._run_fit(model, rows)
        model.cv = None  # The folds were of these rows alone.
        model.reason_ = self.reason
        model._target_name = self.data.target_name
        if self.data.metadata.number_styles:
            model._preprocessor = model._preprocessor.with_styles(self.data.metadata.number_styles)
        return model

    def _run_search(self, search: SearchCV, sample: Sample) -> None:
        search.fit(sample.X, sample.y, sample.weights)

    def _run_fit(self, model: Any, rows: Indices) -> None:
        fit_estimator(model, self._training_sample(rows))

    def _recommend(self, X: Rows) -> Recommendation:
        data = self.data
        share_in_memory = data.n_train / data.n_all_rows
        weights = np.ones(data.n_train)
        # A loss, or a hyperparameter such as C, asks for a model that has one.
        own_parameters = make_estimator(data.task, "adaptive").get_params().keys()
        suits_options = self.options.loss is None and self.options.parameter_names <= own_parameters
        return recommendation(
            X,
            data.y_train,
            weights,
            data.task,
            fraction=share_in_memory,
            max_linear_features=self._max_linear_features,
            may_adapt=self._may_adapt and suits_options,
            n_ordinary=None if sparse.issparse(data.sample.X) else count_ordinary(self._columns),
        )

    def _make_estimator(self, recommended: Recommendation | None) -> Any:
        options = self.options
        task = self.data.task
        loss = options.loss
        if options.metric == "log_loss" and task == "classification" and self.space in ("linear", "landmarks"):
            loss = loss or "logistic"
        if recommended and self.space in ("linear", "landmarks") and options.loss is None:
            estimator = recommended.estimator
        else:
            estimator = make_estimator(task, self.space, loss, uses_nu="nu" in options.parameter_names)
        if self.space == "bayes" and not self._allows_full_covariance:
            estimator.covariance = "diagonal"
        return estimator

    def _set_device(self) -> None:
        device = self.options.device
        if self.space in ("kernel", "landmarks"):
            self.estimator.device = device
        elif device != "cpu":
            warn(f"The {self.space} model is fitted on the CPU. --device is for --model kernel and --model landmarks.")

    def _set_parameters(self) -> None:
        """Set the user's parameters, and check the values in the user's grid."""
        for name, value in self.options.parameters.items():
            set_parameter(self.estimator, self._parameter_keys[name], value)
        for name, values in self.options.grid.items():
            for value in values:
                set_parameter(clone(self.estimator), self._parameter_keys[name], value)

    def _choose_metric(self) -> str:
        task = self.data.task
        metric = self.options.metric
        if not metric:
            return self._default_metric()
        allowed = [name for name in METRICS if METRICS[name].task == task and (name != "pinball" or self.quantile)]
        if metric not in allowed:
            hint = TASK_HINT if metric in METRICS and METRICS[metric].task != task else ""
            raise ValueError(f"for {task}, --metric must be one of {', '.join(allowed)}, not {quote(metric)}.{hint}")
        return metric

    def _default_metric(self) -> str:
        if self.data.task == "classification":
            return "balanced_accuracy" if self.options.balanced else "accuracy"
        if self.quantile:
            return "pinball"
        return "mae" if self.options.loss in ("absolute", "huber") else "rmse"

    @property
    def _needs_proba(self) -> bool:
        return self.metric == "log_loss"

    def _unfitted_model(self, *, is_final: bool) -> Any:
        model = _make_table_model(self.data, self.options, clone(self.estimator))
        # On fewer rows than all, a column could seem to be of another kind, so a fold's model is told the kinds.
        if not is_final and not sparse.issparse(self.data.sample.X):
            kinds = {column.name: column.kind if column.n_features else "ignore" for column in self._columns}
            model.column_types = kinds | self.data.metadata.column_types
        return model

    def _training_sample(self, rows: Indices) -> Sample:
        sample = self.data.sample.subset(self.estimator, rows)
        if self.data.times is not None:  # the groups are then time series, which run through every fold
            sample = sample._replace(groups=None)
        return sample

    def _grid(self, model: Any, sample: Sample) -> dict[str, Any]:
        fixed = {PARAM_PREFIX + key for key in self._parameter_keys.values()}
        if not self._allows_full_covariance:
            fixed.add(f"{PARAM_PREFIX}covariance")
        automatic = {key: values for key, values in automatic_grid(model, sample).items() if key not in fixed}
        given = {PARAM_PREFIX + self._parameter_keys[name]: values for name, values in self.options.grid.items()}
        return automatic | given

    def _scorer(self, sample: Sample) -> MetricScorer | AucAndAccuracy:
        if self.options.metric is None and self.metric == "accuracy" and has_rare_class(sample):
            return AucAndAccuracy(getattr(self.estimator, "class_weight", None))
        classes = np.unique(sample.y) if self.data.task == "classification" else None
        # R^2 ranks as RMSE does, but is undefined on a fold whose target is constant.
        return MetricScorer("rmse" if self.metric == "r2" else self.metric, classes, self.quantile)


def _check_parameter_names(options: FitOptions) -> None:
    names = options.parameter_names
    clashes = names & {"class_weight", "priors"}
    if options.balanced and clashes:
        raise ValueError(f"--balanced sets the classes' weights, so --param {clashes.pop()} cannot.")
    if "quantile" in options.grid or ("quantile" in names and options.loss != "pinball"):
        raise ValueError("--param quantile takes one value, and needs --loss pinball.")


def _positive_label(data: FitData, options: FitOptions) -> Any:
    """The class that `--positive` names, or None. This also checks that `--threshold` suits the target."""
    if options.threshold is None and options.positive is None:
        return None
    if isinstance(options.threshold, str | dict) and not thresholds.is_valid_goal(options.threshold):
        raise ValueError(
            f"--threshold takes a number; one of {', '.join(thresholds.METRICS)}; a least recall or precision, as in "
            "recall=0.8; or the costs of both errors, as in false_positive=1,false_negative=5."
        )
    flag = "--positive" if options.threshold is None else "--threshold"
    if data.task == "regression":
        raise ValueError(f"{flag} is for classification, and the task is regression.{TASK_HINT}")
    classes = np.unique(data.y_train).tolist()
    if len(classes) != 2:
        raise ValueError(f"{flag} is for two classes, and {quote(data.target_name)} has {len(classes):,}.")
    if options.positive is None:
        return None
    names = list(map(str, classes))
    position = KnownValues(names).find(options.positive.strip())
    if position is None:
        raise ValueError(f"--positive must be one of the classes, {quote_list(names)}, not {quote(options.positive)}.")
    return classes[position]


def _make_table_model(data: FitData, options: FitOptions, estimator: Any) -> Any:
    shared: dict[str, Any] = {
        "column_types": data.metadata.column_types or None,
        "weights_are_counts": options.weights_are_counts,
        "cv": False,
    }
    if data.task == "classification":
        return TableClassifier(estimator, class_weight="balanced" if options.balanced else None, **shared)
    return TableRegressor(estimator, log_target=options.log_target, **shared)
