"""RidgeClassifier, against scikit-learn's."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from reference import blobs
from sklearn import linear_model
from sklearn.model_selection import cross_val_score

import riskmin as rm


@pytest.mark.parametrize("settings", [{}, {"fit_intercept": False, "alpha": 30.0}, {"class_weight": "balanced"}])
@pytest.mark.parametrize("kind", ["two", "three", "labels"])
def test_the_model_is_scikit_learns(kind, settings):
    X, y = blobs(100, 3, spread=2)
    y = {"two": np.where(y, "yes", "no"), "three": 2 * y, "labels": np.column_stack([y > 0, y > 1]).astype(int)}[kind]
    weights = None if "class_weight" in settings else 1 + np.arange(100) % 3
    ours, theirs = (module.RidgeClassifier(**settings).fit(X, y, weights) for module in (rm, linear_model))
    assert_array_equal(ours.classes_, theirs.classes_)
    assert_allclose(ours.coef_, theirs.coef_, strict=True)
    assert_allclose(ours.decision_function(X), theirs.decision_function(X), strict=True)
    assert_array_equal(ours.predict(X), theirs.predict(X))
    assert_array_equal(rm.to_sklearn(ours).predict(X), theirs.predict(X))


def test_a_search_chooses_its_own_alphas():
    X, y = blobs(100, 3, spread=0.5)
    assert rm.SearchCV(rm.RidgeClassifier()).fit(X, y).best_score_ > 0.9


def test_a_search_scores_a_matrix_of_labels_by_whole_rows():
    X, y = blobs(100, 3, spread=2)
    labels = np.column_stack([y > 0, y > 1]).astype(int)
    search = rm.SearchCV(rm.RidgeClassifier(), {"alpha": [1.0]}, cv=2).fit(X, labels)
    assert search.best_score_ == pytest.approx(cross_val_score(linear_model.RidgeClassifier(), X, labels, cv=2).mean())


@pytest.mark.parametrize("absent", [0, 1])
def test_one_of_two_classes_with_no_weight_is_never_predicted(absent):
    X, y = blobs(60, 2, spread=2)
    model = rm.RidgeClassifier(fit_intercept=False).fit(X, y, y != absent)
    assert absent not in model.predict(np.vstack([X, -X]))


def test_labels_are_0_or_1():
    with pytest.raises(ValueError, match=r"must hold 0 and 1, but y holds \[1, 2\]"):
        rm.RidgeClassifier().fit(np.eye(3), [[1, 2], [2, 1], [1, 1]])
