"""scikit-learn's own checks, the sample-weight ones included, on every public estimator."""

import numpy as np
import pytest
from estimators import MODELS
from sklearn.utils.estimator_checks import check_estimator

import riskmin as rm

pytestmark = pytest.mark.slow

# These take other input than the promises' tests give, or warn on it.
MORE = [
    *(rm.SVR(kernel="precomputed"), rm.KernelRidge(kernel="precomputed"), rm.LogisticRegression(C=np.inf)),
    *(rm.GaussianBayesClassifier("shared-diagonal"), rm.GaussianBayesClassifier("full")),
]
# These need an array API, a tree with a `decision_function`, and a ridge classifier with probabilities.
SKIPPED = {
    "check_array_api_input",
    "check_classifiers_multilabel_output_format_decision_function",
    "check_classifiers_multilabel_output_format_predict_proba",
}


@pytest.mark.filterwarnings("ignore")  # the checks' data draws advice, and they test warnings by their own filters
@pytest.mark.parametrize("estimator", MODELS + MORE, ids=repr)
def test_estimator_checks(estimator):
    expected = {}
    if isinstance(estimator, rm.NuSVC):
        expected = {"check_class_weight_classifiers": "nu is infeasible for those class weights"}
    results = check_estimator(estimator, expected_failed_checks=expected, on_skip=None)
    others = {result["check_name"] for result in results if result["status"] != "passed"}
    assert others - SKIPPED == set(expected)
