"""A model's predictions, scores and probabilities for some rows, in one form for every kind of model."""

from typing import Any, Literal, NamedTuple, Self

import numpy as np

from riskmin._runtime.types import Array, Indices, Matrix, Rows
from riskmin.selection._out_of_fold import has_score_for_each_class
from riskmin.tables._base import TableModel

#: Which outputs to compute: predictions alone, probabilities too, or also scores for ranking.
OutputLevel = Literal["predictions", "proba", "all"]


class ModelOutputs(NamedTuple):
    """A model's outputs. A classifier's predictions are indices into the classes, for which the others have columns."""

    predictions: Array
    #: Scores by which rows can be ranked. They are NaN for a class that the model has never seen.
    scores: Matrix | None = None
    proba: Matrix | None = None

    @classmethod
    def compute(cls, model: Any, X: Rows, classes: Array | None, level: OutputLevel = "all") -> Self:
        """Ask a model for its outputs. The `classes` are sorted, include the model's, and are None for a regressor."""
        X = prepared_for(model, X)
        if classes is None:
            return cls(model.predict(X))
        predictions = np.searchsorted(classes, model.predict(X))
        shape = (len(predictions), len(classes))
        known = np.searchsorted(classes, getattr(model, "classes_", classes))
        known_proba = model.predict_proba(X) if level != "predictions" and hasattr(model, "predict_proba") else None
        known_scores = _ranking_scores(model, X, known_proba, len(known)) if level == "all" else None
        return cls(predictions, _widen(known_scores, known, shape, np.nan), _widen(known_proba, known, shape, 0.0))

    @classmethod
    def concat(cls, parts: list[Self]) -> Self:
        return cls(
            predictions=np.concatenate([part.predictions for part in parts]),
            scores=_concat_if_all([part.scores for part in parts]),
            proba=_concat_if_all([part.proba for part in parts]),
        )

    def class_scores(self, n_classes: int) -> Matrix:
        """Return what the library's `class_scores` gives: probabilities, or else scores, or else the predictions."""
        if self.proba is not None:
            return self.proba
        if self.scores is not None:
            return np.where(np.isnan(self.scores), -np.inf, self.scores)
        return np.eye(n_classes)[self.predictions]

    def filter(self, mask: Array) -> "ModelOutputs":
        return ModelOutputs(
            predictions=self.predictions[mask],
            scores=None if self.scores is None else self.scores[mask],
            proba=None if self.proba is None else self.proba[mask],
        )


def prepared_for(model: Any, X: Rows) -> Rows:
    """Return rows that a table model need not preprocess, or warn of, again for each kind of output."""
    return model._as_prepared(X) if isinstance(model, TableModel) else X


def _ranking_scores(model: Any, X: Rows, proba: Matrix | None, n_classes: int) -> Matrix | None:
    """Return a score for each of the model's classes. Probabilities are preferred, except between two classes."""
    is_binary = n_classes == 2
    if not hasattr(model, "decision_function") or (proba is not None and not is_binary):
        return proba
    if not (is_binary or has_score_for_each_class(model)):
        return None
    scores = np.asarray(model.decision_function(X))
    scores = scores.reshape(len(scores), -1)
    return np.column_stack([-scores, scores]) if is_binary and scores.shape[1] == 1 else scores


def _widen(values: Matrix | None, columns: Indices, shape: tuple[int, int], fill: float) -> Matrix | None:
    if values is None:
        return None
    wide = np.full(shape, fill)
    wide[:, columns] = values
    return wide


def _concat_if_all(parts: list[Matrix | None]) -> Matrix | None:
    present = [part for part in parts if part is not None]
    return np.concatenate(present) if len(present) == len(parts) else None
