"""Each row's output from a copy of a model that was fitted without it."""

from numbers import Integral
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.model_selection import GroupKFold
from sklearn.utils import get_tags

from riskmin._fit.folds import Fold, HeldOut
from riskmin._runtime.types import Array, Indices, Matrix, Rows, Vector
from riskmin._runtime.warnings import muted
from riskmin._runtime.workers import Cancelled
from riskmin.selection._copies import copies_of, folds_with_copies
from riskmin.selection._folds import Sample, fit_estimator, folds_of, strata_of
from riskmin.selection._stages import fitted_final, fresh, without_intervals

_N_FOLDS = 5
# By default, no further fold is fitted once so many rows have been held out.
_ENOUGH_ROWS = 10_000
# Of more held-out rows, a sample of so many is kept.
_MAX_ROWS = 50_000


def class_scores(model: Any, X: Rows) -> Matrix:
    """A column for each class, in which greater is likelier: probabilities, or else scores, or else the prediction."""
    if hasattr(model, "predict_proba"):
        return np.asarray(model.predict_proba(X))
    if has_score_for_each_class(model):
        scores = np.asarray(model.decision_function(X))
        scores = scores.reshape(len(scores), -1) if scores.size else scores.reshape(0, len(model.classes_))
        return np.column_stack([-scores, scores]) if scores.shape[1] == 1 else scores
    return (np.asarray(model.predict(X))[:, None] == model.classes_).astype(np.float64)


def has_score_for_each_class(model: Any) -> bool:
    """Whether it has a `decision_function`, and that is not for pairs of several classes."""
    is_by_pair = len(model.classes_) > 2 and getattr(fitted_final(model), "decision_function_shape", None) == "ovo"
    return hasattr(model, "decision_function") and not is_by_pair


def out_of_fold(
    fitted: Any, sample: Sample, cv: Any, weights: Vector, *, skips_failures: bool = False
) -> HeldOut | None:
    """Cross-validate a model that has been fitted to the whole sample. Its outputs are predictions or `class_scores`.

    The rows count in the result by their `weights`, which may differ from those that they are fitted with. If it
    `skips_failures`, a fold that cannot be fitted is left out, and the result is None if that leaves none.
    """
    has_one_group = sample.groups is not None and len(np.unique(sample.groups)) == 1
    if cv is None and hasattr(fitted, "oof_predictions_") and not has_one_group:
        return held_out_of([np.arange(len(weights))], [fitted.oof_predictions_], weights, sample.groups)

    is_random = cv is None or isinstance(cv, Integral)
    copies = None
    if is_random and sample.groups is None:
        copies = copies_of(sample.X, sample.y, are_classes=is_classifier(fitted))
    folds = _random_folds(sample, cv, copies) if is_random else folds_of(cv, fitted, sample)
    if is_classifier(fitted):
        labels = np.asarray(sample.y).ravel()
        folds = [fold for fold in folds if len(np.unique(labels[fold.train][sample.all_weights[fold.train] > 0])) > 1]
    rows = []
    outputs = []
    for fold in folds:
        try:
            outputs.append(_outputs_of_fold(fitted, sample, fold))
        except Exception as error:
            if isinstance(error, Cancelled) or not skips_failures:
                raise
        else:
            rows.append(fold.test)
    if folds and not rows:
        return None
    if not rows:
        rows = [np.empty(0, np.intp)]
        outputs = [np.empty((0, len(fitted.classes_)) if is_classifier(fitted) else 0)]
    groups = sample.groups if copies is None else copies
    return held_out_of(rows, outputs, weights, groups, are_periods=not is_random)


def held_out_of(
    rows_by_fold: list[Indices], outputs: list[Array], weights: Vector, groups: Any, *, are_periods: bool = False
) -> HeldOut:
    """Join some folds' outputs. `weights` and `groups` are those of all rows.

    Folds that `are_periods`, or otherwise of the user's choice, may hold rows that depend on each other as groups do.
    """
    rows = np.concatenate(rows_by_fold)
    n_times = np.bincount(rows)[rows]
    clusters = None
    if groups is not None:
        clusters = np.asarray(groups)[rows]
    elif (n_times > 1).any():
        clusters = rows
    elif are_periods:
        clusters = np.repeat(np.arange(len(rows_by_fold)), list(map(len, rows_by_fold)))

    kept = np.flatnonzero(weights[rows])
    if len(kept) > _MAX_ROWS:
        kept = np.sort(np.random.default_rng(0).choice(kept, _MAX_ROWS, replace=False))
    if clusters is not None:
        distinct, clusters = np.unique(clusters[kept], return_inverse=True)
        clusters = clusters if len(distinct) > 1 else None
    return HeldOut(rows[kept], np.concatenate(outputs)[kept], (weights[rows] / n_times)[kept], clusters)


def _random_folds(sample: Sample, n_folds: int | None, copies: Indices | None) -> list[Fold]:
    """Shuffled folds of the rows that have weight, which keep groups and copies whole. Few of those give fewer."""
    rows = np.flatnonzero(sample.all_weights)
    groups = None if sample.groups is None else np.asarray(sample.groups)[rows]
    copies = None if copies is None else copies[rows]
    units = next(own for own in (groups, copies, rows) if own is not None)
    n_splits = min(n_folds or _N_FOLDS, len(np.unique(units)))
    if n_splits < 2:
        return []
    if groups is None:
        splits = folds_with_copies(strata_of(np.asarray(sample.y)[rows], len(rows)), copies, n_splits)
    else:
        splits = GroupKFold(n_splits, shuffle=True, random_state=0).split(rows, groups=groups)
    folds = [Fold(rows[train], rows[test]) for train, test in splits]
    if n_folds is not None:
        return folds
    return folds[: np.cumsum([len(fold.test) for fold in folds]).searchsorted(_ENOUGH_ROWS) + 1]


def _outputs_of_fold(fitted: Any, sample: Sample, fold: Fold) -> Array:
    model = without_intervals(fresh(fitted))
    is_unseen = None
    if is_classifier(model) and not hasattr(model, "predict_proba"):
        # Scores change their scale with the number of classes. So a class that the fold lacks is fitted all the same,
        # and its rows count as misses.
        labels = np.asarray(sample.y).ravel()
        is_unseen = ~np.isin(labels, labels[fold.train])
        fold = Fold(np.union1d(fold.train, np.flatnonzero(is_unseen)), fold.test) if is_unseen.any() else fold
    with muted():
        fit_estimator(model, sample.subset(model, fold.train))
        X = sample.subset(model, fold.test, fold.train).X
        if not is_classifier(model):
            return predictions_of(model, X)
        known = class_scores(model, X)
    scores = np.full((len(known), len(fitted.classes_)), 0.0 if hasattr(model, "predict_proba") else -np.inf)
    scores[:, positions_among(fitted.classes_, model.classes_)] = known
    if is_unseen is not None:
        scores[is_unseen[fold.test]] = -np.inf
    return scores


def predictions_of(model: Any, X: Rows) -> Vector:
    """A regressor's predictions as one vector."""
    return np.asarray(model.predict(X), np.float64).ravel()


def within_range_of(model: Any, intervals: Matrix) -> Matrix:
    """The intervals of a model that takes no negative target, such as one of counts, stop at 0."""
    return intervals.clip(min=0) if get_tags(model).target_tags.positive_only else intervals


def positions_among(classes: Array, labels: Any) -> Indices:
    """The position of each label among the classes, which need not be sorted."""
    order = np.argsort(classes)
    return order[np.searchsorted(classes, labels, sorter=order).clip(max=len(classes) - 1)]
