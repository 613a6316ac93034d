"""Nested cross-validation: predictions for rows that neither tuning nor fitting has seen, and the final model."""

import contextlib
import functools
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from riskmin._fit.folds import Fold
from riskmin._runtime.types import Array, Indices
from riskmin._runtime.warnings import advise, muted
from riskmin.cli._workflow import Summary, baselines, splits
from riskmin.cli._workflow.confusion import summarise_confusion
from riskmin.cli._workflow.outputs import ModelOutputs
from riskmin.cli._workflow.scores import classification_scores, regression_scores
from riskmin.cli._workflow.splits import ValidationSplit
from riskmin.cli._workflow.trainer import Trainer
from riskmin.selection import SearchCV
from riskmin.selection._folds import Sample
from riskmin.selection._out_of_fold import held_out_of, positions_among
from riskmin.selection._threshold import is_goal

_N_PERIODS = 8
#: A function whose context shows the user that a step with the given title is under way.
ShowProgress = Callable[[str], contextlib.AbstractContextManager[None]]


class TrainedModel(NamedTuple):
    """A fitted model, the search that tuned it, and the time that both took."""

    model: Any
    search: SearchCV | None
    seconds: float


class Validation:
    """A trainer's results on some folds. Making one trains and scores a model for each fold.

    `with_intervals` says whether the final model is to give intervals or sets.
    """

    def __init__(
        self, trainer: Trainer, split: ValidationSplit, show_progress: ShowProgress, *, with_intervals: bool = False
    ) -> None:
        self.trainer = trainer
        self._with_intervals = with_intervals
        self.data = trainer.data
        self.folds = split.folds
        self.description = split.description
        self._show_progress = show_progress

        self.weights = self.data.sample.all_weights
        self.classes: Array | None = None
        #: Every row's target, or the index of its class.
        self.y_true: Array = self.data.sample.y
        if self.data.task == "classification":
            self.classes, self.y_true = np.unique(self.data.sample.y, return_inverse=True)
        #: The rows that are held out, fold by fold.
        self.held_out = np.concatenate([np.empty(0, np.intp), *(fold.test for fold in self.folds)])

        self.fold_models: list[TrainedModel] = []
        fold_outputs = []
        for number, fold in enumerate(self.folds, 1):
            label = f", fold {number} of {len(self.folds)}" if len(self.folds) > 1 else ""
            trained = self._train(fold.train, label)
            self.fold_models.append(trained)
            fold_outputs.append(self._predict(trained.model, fold, label))
        #: The outputs for the held-out rows, or None if there are no folds.
        self.outputs = ModelOutputs.concat(fold_outputs) if fold_outputs else None
        self._warn_of_unconverged_folds()

    def fit_final(self) -> TrainedModel:
        """Return the model of all the training rows, which remembers its file and these scores."""
        data = self.data
        if self._has_test_file:
            final = self.fold_models[0]
        else:
            # Many rows have been searched once already, and that choice is kept.
            keeps_search = len(self.folds) == 1 and data.n_train >= splits.MANY_ROWS
            search = self.fold_models[0].search if keeps_search else None
            final = self._train(np.arange(data.n_train), " on all rows", search)
            if self._with_intervals and not self._final_cross_validates:
                self._give_held_out_scores(final.model)
        y = data.y_train
        final.model._provenance = data.metadata.provenance(data.n_all_rows, self.description, self.scores())._replace(
            target_range=(float(y.min()), float(y.max())) if data.task == "regression" else None
        )
        return final

    def scores(self) -> dict[str, float]:
        """Return the scores of all the held-out rows together."""
        return {} if self.outputs is None else self._score_held_out(self.outputs)

    def confusion(self, positive: int) -> Summary:
        """Return the precision, recall and confusion matrix of the held-out rows, if they have classes."""
        if self.outputs is None or self.classes is None:
            return {}
        weights = self.weights[self.held_out]
        if not self.trainer.options.weights_are_counts:
            weights = weights / weights.mean()
        return summarise_confusion(
            self.y_true[self.held_out], self.outputs.predictions, weights, self.classes, positive
        )

    def baseline_scores(self) -> dict[str, dict[str, float]]:
        if not self.folds:
            return {}
        scores = {"constant": self._score_held_out(self._constant_baseline())}
        forecast = self.persistence_baseline()
        if forecast is not None:
            scores["same_as_last_time"] = self._score_held_out(ModelOutputs(forecast[self.held_out]))
        return scores

    def score(self, outputs: ModelOutputs, rows_by_fold: list[Indices]) -> dict[str, float]:
        """Score outputs that are for some rows of each fold in turn."""
        rows = np.concatenate(rows_by_fold)
        if self.classes is None:
            return regression_scores(self.y_true[rows], outputs.predictions, self.weights[rows], self.trainer.quantile)
        fold_ids = np.repeat(np.arange(len(rows_by_fold)), list(map(len, rows_by_fold)))
        return classification_scores(self.y_true[rows], outputs, self.weights[rows], fold_ids)

    def persistence_baseline(self) -> Array | None:
        """Return "same as last time" for every row, if there are times. A first held-out row gets the constant."""
        data = self.data
        if data.times is None:
            return None
        forecast = baselines.persistence_forecast(
            self.y_true, self.weights, data.times, data.sample.groups, is_classification=self.classes is not None
        )
        fallback = np.zeros(len(forecast))
        fallback[self.held_out] = self._constant_baseline().predictions
        return np.where(np.isnan(forecast), fallback, forecast).astype(self.y_true.dtype)

    @property
    def _has_test_file(self) -> bool:
        return any(len(fold.train) == self.data.n_train for fold in self.folds)

    @functools.cached_property
    def _final_cross_validates(self) -> bool:
        """Whether the final model has folds of its own: if they cost nothing, or if these will not do.

        A test file must stay unseen, a threshold needs the fitted model's own folds, and the scores of a fold that
        lacks a class may be on another scale.
        """
        has_free_folds = self.trainer.space == "adaptive" and self.data.times is None
        if has_free_folds or self._has_test_file or not self.folds or is_goal(self.trainer.options.threshold):
            return True
        if self.classes is None or not self.trainer.is_local:
            return False
        return any(len(own.model.classes_) < len(self.classes) for own in self.fold_models)

    def _give_held_out_scores(self, model: Any) -> None:
        """Set the final model's intervals or sets from the outputs for the held-out rows."""
        assert self.outputs is not None
        sample = self.data.sample.subset(model, self.held_out)
        weights = sample.all_weights / model._weight_unit
        if self.classes is None:
            outputs = model._in_units_of_estimator(self.outputs.predictions)
            sample = sample._replace(y=model._in_units_of_estimator(sample.y))
        else:
            outputs = np.full((len(weights), len(model.classes_)), -np.inf)
            outputs[:, positions_among(model.classes_, self.classes)] = self.outputs.class_scores(len(self.classes))
        groups = sample.groups if self.data.copies is None else self.data.copies[self.held_out]
        if self.data.times is not None:  # Errors that are close in time are alike, as those of a group are.
            times = self.data.times[self.held_out]
            groups = np.sort(times).searchsorted(times) * _N_PERIODS // len(times)
        with muted():
            features = model.prepare(sample.X)
        held_out = held_out_of([np.arange(len(weights))], [outputs], weights, groups)
        model._learn_from(held_out, Sample(features, sample.y, weights))

    def _train(self, rows: Indices, label: str, search: SearchCV | None = None) -> TrainedModel:
        start = time.perf_counter()
        is_final = len(rows) == self.data.n_train
        if self.trainer.options.tune and search is None and (is_final or self.trainer.has_choices):
            with self._show_progress(f"Tuning{label}"):
                search = self.trainer.tune(rows)
        with self._show_progress(f"Fitting{label}"), _muted_unless(is_final):
            cross_validates = is_final and self._with_intervals and self._final_cross_validates
            model = self.trainer.fit(rows, search, is_final=is_final, cross_validates=cross_validates)
        return TrainedModel(model, search, time.perf_counter() - start)

    def _predict(self, model: Any, fold: Fold, label: str) -> ModelOutputs:
        # Only a test file's odd cells are worth a warning: a fold's are among the final model's training rows.
        with self._show_progress(f"Scoring{label}"), _muted_unless(self._has_test_file):
            return ModelOutputs.compute(model, self.data.sample.subset(model, fold.test).X, self.classes)

    def _warn_of_unconverged_folds(self) -> None:
        n_unconverged = sum(not trained.model.certificate_.converged for trained in self.fold_models)
        if n_unconverged and not self._has_test_file:
            fits = f"{len(self.folds)} fits of the {self.trainer.space} model"
            advise(f"{n_unconverged} of the {fits} to folds did not converge.")

    def _score_held_out(self, outputs: ModelOutputs) -> dict[str, float]:
        return self.score(outputs, [fold.test for fold in self.folds])

    def _constant_baseline(self) -> ModelOutputs:
        quantile = {"mae": 0.5, "pinball": self.trainer.quantile}.get(self.trainer.metric)
        parts = []
        for fold in self.folds:
            y = self.y_true[fold.train]
            weights = self.weights[fold.train]
            if self.classes is None:
                parts.append(baselines.constant_value(y, weights, quantile, len(fold.test)))
            else:
                parts.append(baselines.constant_class(y, weights, len(self.classes), len(fold.test)))
        return ModelOutputs.concat(parts)


def _muted_unless(condition: bool) -> contextlib.AbstractContextManager[Any]:
    return contextlib.nullcontext() if condition else muted()
