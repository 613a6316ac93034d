"""The curves of a classifier and the errors of a regressor, read back from their axes."""

import io

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from sklearn import calibration, metrics

import riskmin as rm
from riskmin import plot

_random = np.random.default_rng(0)
X = _random.normal(size=(2000, 2))
VALUES = 2 * X[:, 0] + _random.logistic(size=2000)
Y = np.where(VALUES > 0, "$yes$", "_no")
WEIGHTS = _random.integers(4, size=2000)


@pytest.fixture
def ax():
    figure = Figure(figsize=(4, 4), dpi=40)
    yield figure.subplots()
    figure.savefig(io.BytesIO(), format="png")


def labelled(ax):
    return [line for line in ax.lines if not line.get_label().startswith("_")]


def test_the_roc_curve_is_scikit_learns_for_the_positive_class(ax):
    model = rm.TableClassifier(rm.LogisticRegression(), threshold=0.2, pos_label="$yes$", cv=False).fit(X, Y)
    assert plot.roc_curve(model, X, Y, sample_weight=WEIGHTS, ax=ax) is ax
    (curve,) = labelled(ax)
    auc = metrics.roc_auc_score(Y == "$yes$", model.predict_proba(X)[:, 0], sample_weight=WEIGHTS)
    assert np.trapezoid(curve.get_ydata(), curve.get_xdata()) == pytest.approx(auc)
    assert f"AUC {auc:.3f}" in curve.get_label()
    recall = metrics.recall_score(Y, model.predict(X), pos_label="$yes$", sample_weight=WEIGHTS)
    assert ax.lines[-1].get_ydata() == pytest.approx([recall])


def test_each_of_several_classes_has_its_average_precision(ax):
    y = np.digitize(VALUES, [-1, 1])
    model = rm.LinearSVC().fit(X, y)
    plot.precision_recall_curve(model, X, y, ax=ax)
    expected = metrics.average_precision_score(np.eye(3)[y], model.decision_function(X), average=None)
    assert [line.get_label() for line in labelled(ax)] == [f"{k} (AP {ap:.3f})" for k, ap in enumerate(expected)]


def test_the_calibration_curve_is_scikit_learns(ax):
    model = rm.LogisticRegression().fit(X, Y)
    (curve,) = labelled(plot.calibration_curve(model, X, Y, ax=ax))
    observed, predicted = calibration.calibration_curve(Y == "_no", model.predict_proba(X)[:, 1], n_bins=10)
    assert_allclose(curve.get_xydata(), np.column_stack([predicted, observed]))


def test_residuals_are_true_values_minus_predictions(ax):
    model = rm.Ridge().fit(X, VALUES)
    predicted, residuals = np.asarray(plot.residuals(model, X, VALUES, ax=ax).collections[0].get_offsets()).T
    assert_allclose(np.sort(predicted), np.sort(model.predict(X)))
    assert_allclose(np.sort(predicted + residuals), np.sort(VALUES))


@pytest.mark.parametrize("as_given", [lambda days: days, lambda days: days.dt.strftime("%Y-%m-%d")])
def test_rows_of_one_day_are_drawn_as_their_mean(ax, as_given):
    days = pd.Series(pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(2000) * 7 % 50, "D"))
    model = rm.Ridge().fit(X, VALUES)
    actual, predicted = labelled(plot.over_time(model, X, VALUES, as_given(days), ax=ax))
    means = pd.DataFrame({"actual": VALUES, "predicted": model.predict(X)}).groupby(days).mean()
    assert (actual.get_xdata() == means.index).all()
    assert_allclose(np.column_stack([actual.get_ydata(), predicted.get_ydata()]), means)


def test_a_plot_that_does_not_suit_the_model_is_refused(ax):
    regressor, classifier = rm.Ridge().fit(X, VALUES), rm.LinearSVC().fit(X, Y)
    with pytest.raises(ValueError, match="for a classifier"):
        plot.roc_curve(regressor, X, VALUES, ax=ax)
    with pytest.raises(ValueError, match="for a regressor"):
        plot.residuals(classifier, X, Y, ax=ax)
    with pytest.raises(ValueError, match="needs probabilities"):
        plot.calibration_curve(classifier, X, Y, ax=ax)
    with pytest.raises(ValueError, match="labels other than"):
        plot.roc_curve(classifier, X, VALUES > 0, ax=ax)
    with pytest.raises(ValueError, match="each of the 2,000 rows"):
        plot.over_time(regressor, X, VALUES, [1, 2], ax=ax)
