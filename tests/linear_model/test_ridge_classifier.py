"""RidgeClassifier, against scikit-learn's."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from reference import blobs
from sklearn import linear_model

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
