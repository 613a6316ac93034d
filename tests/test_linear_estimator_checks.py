"""scikit-learn's own checks, the sample-weight ones included."""

import numpy as np
import pytest
from sklearn.utils.estimator_checks import parametrize_with_checks

import riskmin as rm


@pytest.mark.filterwarnings("ignore")  # the checks' data draws advice, and they test warnings by their own filters
@parametrize_with_checks(
    [
        *(rm.LinearRegression(), rm.Ridge(), rm.Ridge(solver="iterative"), rm.RecursiveLeastSquares()),
        *(rm.RecursiveLeastSquares(alpha=0.5), rm.QuantileRegressor(), rm.QuantileRegressor(0.3, alpha=0.01)),
        *(rm.LogisticRegression(), rm.LogisticRegression(C=np.inf), rm.LinearSVC(), rm.LinearSVC(loss="hinge")),
        *(rm.LinearSVR(), rm.LinearSVR(loss="squared_epsilon_insensitive", epsilon=0.2)),
        *(rm.GaussianBayesClassifier(form) for form in ["shared", "shared-diagonal", "diagonal", "full"]),
        rm.GaussianBayesClassifier("full", shrinkage="auto"),
    ]
)
def test_estimator_checks(estimator, check):
    check(estimator)
