"""Cross-validated scores against the number of rows, or against a hyperparameter."""

import warnings
from collections.abc import Iterable
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from sklearn.base import is_classifier
from sklearn.model_selection import LearningCurveDisplay, ValidationCurveDisplay

from riskmin._base.estimator import generator
from riskmin._fit.folds import Fold
from riskmin._runtime.types import Matrix, Rows
from riskmin.plot._style import check_axes, metric_title
from riskmin.selection import SearchCV
from riskmin.selection._folds import Sample, folds_of
from riskmin.selection._halving import Subsampler


def learning_curve(
    model: Any,
    X: Rows,
    y: Any,
    *,
    train_sizes: Iterable[float] = (0.05, 0.1, 0.2, 0.4, 0.7, 1.0),
    cv: Any = 5,
    scoring: Any = None,
    groups: Any = None,
    sample_weight: Any = None,
    random_state: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot the training and validation scores against the number of training rows.

    The bands are standard deviations over the folds. If the two curves have met, more rows will not help.

    Parameters
    ----------
    model : estimator
        It is cloned for each fit.
    X, y
        As the model takes them.
    train_sizes : list of float
        Shares of each fold's training rows, above 0 and up to 1. The rows are drawn at random, stratified by class.
    cv, scoring, groups, sample_weight
        As in `SearchCV`, with one metric.
    random_state : int or random generator, optional
        For drawing the rows.
    ax : matplotlib.axes.Axes, optional
        By default, those of a new figure.

    Returns
    -------
    ax : matplotlib.axes.Axes

    See Also
    --------
    validation_curve : The same scores against a hyperparameter.
    riskmin.diagnose : A verdict on overfitting, in words.
    """
    sample = Sample.of(X, y, sample_weight, groups)
    shares = sorted(train_sizes)
    if not shares or not 0 < shares[0] <= shares[-1] <= 1:
        raise ValueError(f"train_sizes must be shares of the training rows, above 0 and up to 1, not {shares}.")
    subsampler = Subsampler(sample, generator(random_state), stratified=is_classifier(model))
    folds = folds_of(cv, model, sample)

    def shrink(fold: Fold, share: float) -> Fold:
        n_rows = np.count_nonzero(sample.all_weights[fold.train])
        return Fold(subsampler.draw(fold.train, round(share * n_rows)), fold.test)

    sizes = []
    searches = []
    for share in shares:
        smaller_folds = [shrink(fold, share) for fold in folds]
        sizes.append(np.mean([len(fold.train) for fold in smaller_folds]))
        searches.append(_cross_validate(model, {}, smaller_folds, scoring, sample))
    display = LearningCurveDisplay(
        train_sizes=np.array(sizes),
        train_scores=np.vstack([_fold_scores(search, "train") for search in searches]),
        test_scores=np.vstack([_fold_scores(search, "test") for search in searches]),
    )
    ax = _draw(display, "training rows", metric_title(searches[-1]), ax)
    if ax.get_xscale() != "linear":  # its own ticks would run into each other
        ax.set_xticks(sizes, [f"{size:,.0f}" for size in sizes])
        ax.set_xticks([], minor=True)
    return ax


def validation_curve(
    model: Any,
    X: Rows,
    y: Any,
    param_name: str,
    param_range: Iterable[float],
    *,
    cv: Any = 5,
    scoring: Any = None,
    groups: Any = None,
    sample_weight: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot the training and validation scores against one numeric hyperparameter.

    The bands are standard deviations over the folds. Where the two curves diverge, the model overfits.

    Parameters
    ----------
    model : estimator
        It is cloned for each fit.
    X, y
        As the model takes them.
    param_name : str
        The hyperparameter, as `set_params` names it.
    param_range : list of float
        Two or more values for it.
    cv, scoring, groups, sample_weight
        As in `SearchCV`, with one metric.
    ax : matplotlib.axes.Axes, optional
        By default, those of a new figure.

    Returns
    -------
    ax : matplotlib.axes.Axes

    See Also
    --------
    heat_map : The validation score over two hyperparameters.
    learning_curve : The same scores against the number of rows.
    """
    sample = Sample.of(X, y, sample_weight, groups)
    values = list(param_range)
    if len(values) < 2 or np.array(values).dtype.kind not in "iuf":
        raise ValueError(f"param_range must be two or more numbers, not {values}.")
    values.sort()
    search = _cross_validate(model, {param_name: values}, folds_of(cv, model, sample), scoring, sample)
    display = ValidationCurveDisplay(
        param_name=param_name,
        param_range=np.array(values),
        train_scores=_fold_scores(search, "train"),
        test_scores=_fold_scores(search, "test"),
    )
    return _draw(display, param_name, metric_title(search), ax)


def _cross_validate(model: Any, grid: dict[str, Any], folds: list[Fold], scoring: Any, sample: Sample) -> SearchCV:
    if isinstance(scoring, list | tuple | dict):
        raise ValueError("A curve shows one metric: scoring must be a name or a function.")
    search = SearchCV(model, grid, folds, scoring, refit=False, return_train_score=True, error_score="raise")
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The best point lies on the edge")
        return search.fit(sample.X, sample.y, sample.weights, sample.groups)


def _fold_scores(search: SearchCV, side: str) -> Matrix:
    """Return the "train" or "test" scores, with a row for each candidate and a column for each fold."""
    return np.column_stack([search.cv_results_[f"split{fold}_{side}_score"] for fold in range(search.n_splits_)])


def _draw(display: Any, x_label: str, score_title: str, ax: Axes | None) -> Axes:
    ax = check_axes(ax)
    display.plot(
        ax,
        negate_score=score_title.startswith("neg "),
        score_name=score_title.removeprefix("neg "),
        line_kw={"marker": "o"},
        fill_between_kw={"alpha": 0.2},
    )
    ax.set_xlabel(x_label)
    ax.legend(display.lines_, ["training", "validation"])
    return ax
