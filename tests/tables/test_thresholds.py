"""A table classifier's class weights and threshold."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import metrics
from sklearn.model_selection import KFold, cross_val_predict

import riskmin as rm
from riskmin.selection._threshold import best_threshold

COSTS = {"false_positive": 1, "false_negative": 4}


def customers(n_rows=600, seed=0):
    random = np.random.default_rng(seed)
    X = random.normal(size=(n_rows, 2))
    return X, np.where(2 * X[:, 0] - 2.5 + random.logistic(size=n_rows) > 0, "yes", "no")


def merit(goal, y, predicted, weights):
    """What scikit-learn makes of a goal. Greater is better."""
    (_, false_positives), (false_negatives, _) = metrics.confusion_matrix(y, predicted, sample_weight=weights)
    options = {"sample_weight": weights}
    if goal == COSTS:
        return -false_positives - 4 * false_negatives
    if isinstance(goal, dict):
        recall = metrics.recall_score(y, predicted, **options)
        return metrics.precision_score(y, predicted, **options) if recall >= goal["recall"] - 1e-12 else -1
    if goal in ("f1", "f2"):
        return metrics.fbeta_score(y, predicted, beta=int(goal[1]), **options)
    return getattr(metrics, goal if goal.startswith("matthews") else f"{goal}_score")(y, predicted, **options)


@settings(max_examples=20, deadline=None, derandomize=True)
@given(
    st.sampled_from(["accuracy", "balanced_accuracy", "f1", "f2", "matthews_corrcoef", COSTS, {"recall": 0.6}]),
    st.integers(0, 1000),
)
def test_no_threshold_does_better(goal, seed):
    random = np.random.default_rng(seed)
    y = np.arange(20) % 3 == 0
    scores = random.integers(4, size=20) + 2.0 * y
    weights = random.integers(1, 4, 20).astype(float)
    best = max(merit(goal, y, scores >= threshold, weights) for threshold in range(7))
    assert merit(goal, y, scores >= best_threshold(goal, y, scores, weights), weights) == pytest.approx(best)


def test_a_number_is_the_least_probability_or_score_of_the_positive_class():
    X, y = customers()
    model = rm.TableClassifier(rm.LogisticRegression(), threshold=0.2).fit(X, y)
    assert_array_equal(model.predict(X) == "yes", model.predict_proba(X)[:, 1] >= 0.2)
    assert "Threshold: 'yes' from a probability of 0.2." in model.describe()
    model.set_params(pos_label="No").fit(X, y)
    assert_array_equal(model.predict(X) == "no", model.predict_proba(X)[:, 0] >= 0.2)
    model = rm.TableClassifier(rm.SVC(), threshold=-0.9).fit(X, y)
    assert_array_equal(model.predict(X) == "yes", model.decision_function(X) >= -0.9)
    assert model.set_params(threshold=None).fit(X, y).threshold_ is None


def test_it_is_chosen_on_rows_that_the_model_had_not_seen():
    X, y = customers(200)
    model = rm.TableClassifier(rm.SVC(C=1000, gamma=10), threshold="f1", cv=KFold(4)).fit(X, y)
    scores = cross_val_predict(model.estimator, model.prepare(X), y, cv=KFold(4), method="decision_function")
    assert model.threshold_ == pytest.approx(best_threshold("f1", y == "yes", scores, np.ones(200)))


@pytest.mark.parametrize("estimator", [None, rm.LogisticRegression()], ids=repr)
def test_costs_come_near_those_of_the_bayes_rule(estimator, tmp_path):
    model = rm.TableClassifier(estimator, threshold=COSTS).fit(*customers(1500))
    X, y = customers(20_000, seed=1)
    bayes_rule = 2 * X[:, 0] - 2.5 > np.log(1 / 4)
    least_cost = -merit(COSTS, y == "yes", bayes_rule, None)
    assert -merit(COSTS, y == "yes", model.predict(X) == "yes", None) < 1.08 * least_cost
    assert -merit(COSTS, y == "yes", model.predict_proba(X)[:, 1] > 0.5, None) > 1.2 * least_cost
    rm.save(model, tmp_path / "model")
    assert_array_equal(rm.load(tmp_path / "model").predict(X), model.predict(X))


def test_a_floor_on_precision_or_recall_holds_for_new_rows():
    X, y = customers(5000, seed=1)
    for name, score in ("precision", metrics.precision_score), ("recall", metrics.recall_score):
        model = rm.TableClassifier(rm.LogisticRegression(), threshold={name: 0.8}).fit(*customers(4000))
        assert score(y, model.predict(X), pos_label="yes") == pytest.approx(0.8, abs=0.05)
    with pytest.warns(UserWarning, match="No threshold has a held-out precision of 0.9. The one chosen has 0.5"):
        best_threshold({"precision": 0.9}, np.array([False, True]), np.array([2.0, 1.0]), np.ones(2))


def test_a_search_scores_each_candidate_at_its_own_threshold():
    X, y = customers(300)
    model = rm.TableClassifier(rm.LogisticRegression(), threshold="f2")
    search = rm.SearchCV(model, {"estimator__C": [0.001, 1.0]}, KFold(3), "balanced_accuracy").fit(X, y)
    assert search.cv_results_["mean_test_score"].min() > 0.7  # At a threshold of 1/2, the first would have 0.5.


def test_a_class_weight_multiplies_the_weights_of_its_rows():
    X, y = customers(200)
    for estimator in rm.GaussianBayesClassifier(), rm.LogisticRegression():
        model = rm.TableClassifier(estimator, class_weight={"Yes": 5}).fit(X, y)
        expected = estimator.fit(model.prepare(X), y, np.where(y == "yes", 5, 1))
        assert_allclose(model.predict_proba(X), expected.predict_proba(model.prepare(X)), atol=1e-7)
    plain, balanced = (rm.TableClassifier(class_weight=setting).fit(X, y).predict(X) for setting in (None, "balanced"))
    assert np.mean(balanced[y == "yes"] == "yes") > np.mean(plain[y == "yes"] == "yes") + 0.1


def test_a_positive_class_that_looks_wrong_warns():
    X, y = customers()
    with pytest.warns(UserWarning, match="takes 'stays' as the positive class"):
        rm.TableClassifier(rm.LogisticRegression(), threshold="f1").fit(X, np.where(y == "yes", "leaves", "stays"))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"threshold": 30}, "must be from 0 to 1"),
        ({"threshold": "auc"}, "'threshold' parameter"),
        ({"threshold": {"false_positive": 1}}, "a positive cost to both errors"),
        ({"threshold": {"recall": 80}}, "of up to 1"),
        ({"threshold": "f1", "cv": False}, "cv cannot be False"),
        ({"pos_label": "maybe"}, "pos_label must be one of two classes"),
        ({"class_weight": {"yse": 2}}, "which are not in y"),
        ({"class_weight": "balanced", "estimator": rm.SVC(class_weight="balanced")}, "Set only one"),
    ],
)
def test_bad_settings_are_refused(options, cause):
    with pytest.raises(ValueError, match=cause):
        rm.TableClassifier(**options).fit(*customers(40))


def test_a_threshold_needs_two_classes():
    with pytest.raises(ValueError, match="y has 3"):
        rm.TableClassifier(threshold=0.5).fit(customers(30)[0], np.arange(30) % 3)


def test_a_threshold_that_flags_every_row_warns():
    model = rm.TableClassifier(rm.DecisionTreeClassifier(), threshold={"recall": 0.95})
    with pytest.warns(UserWarning, match="flags every held-out row"):
        assert model.fit(*customers()).threshold_ == 0
