"""What a search ranks by, and how it divides the rows into folds, when it is not told."""

import io
import warnings

import numpy as np
import pandas as pd
import pytest
from commands import summary
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import linear_model
from sklearn.base import clone
from sklearn.compose import TransformedTargetRegressor
from sklearn.datasets import make_blobs, make_classification
from sklearn.metrics import make_scorer, mean_pinball_loss, roc_auc_score
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import riskmin as rm
from riskmin import SearchCV, losses
from riskmin.selection._scoring import AucAndAccuracy

pytestmark = pytest.mark.filterwarnings("ignore:The best point lies on the edge")

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(90, 2))
VALUES = X[:, 0] + RANDOM.exponential(size=90)
PINBALL = make_scorer(mean_pinball_loss, alpha=0.9, greater_is_better=False)
UPPER = rm.ERMRegressor(losses.Pinball(0.9), C=1)


@pytest.mark.parametrize(
    ("model", "grid", "scoring"),
    [
        (UPPER, {"C": [0.1, 10]}, PINBALL),
        (make_pipeline(StandardScaler(), rm.TableRegressor(UPPER)), {"tableregressor__estimator__C": [1, 9]}, PINBALL),
        (TransformedTargetRegressor(rm.QuantileRegressor(0.9)), {"regressor__alpha": [0, 0.1]}, PINBALL),
        (linear_model.QuantileRegressor(quantile=0.9), {"alpha": [0, 0.1]}, PINBALL),
        (rm.ERMRegressor(), {"loss": ["absolute", "huber"]}, "neg_mean_absolute_error"),
        (rm.QuantileRegressor(), {"quantile": [0.2, 0.5]}, "r2"),  # these losses cannot be compared
    ],
)
def test_a_model_is_tuned_by_its_own_loss(model, grid, scoring):
    ours = SearchCV(model, grid, cv=2).fit(X, VALUES)
    theirs = GridSearchCV(model, grid, cv=2, scoring=scoring).fit(X, VALUES)
    np.testing.assert_allclose(ours.cv_results_["mean_test_score"], theirs.cv_results_["mean_test_score"], atol=1e-3)
    assert ours.score(X, VALUES) == ours.best_estimator_.score(X, VALUES)


def test_a_saved_search_keeps_its_scorer():
    search = SearchCV(rm.QuantileRegressor(0.9), cv=2).fit(X, VALUES)
    file = io.BytesIO()
    rm.save(search, file)
    loaded = rm.load(io.BytesIO(file.getvalue()))
    assert loaded.default_scoring_ == losses.Pinball(0.9)
    assert loaded.scorer_(loaded, X, VALUES) == pytest.approx(PINBALL(search, X, VALUES))


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_tuned_upper_bound_on_prices_covers_what_it_should(data_file):
    homes = pd.read_csv(data_file("tables/sacramento.csv.gz"))
    train, test, prices, held_out = train_test_split(homes.drop(columns="price"), homes["price"], random_state=0)
    search = SearchCV(rm.TableRegressor(rm.QuantileRegressor(0.95)), cv=2).fit(train, prices)
    assert np.mean(held_out <= search.predict(test)) == pytest.approx(0.95, abs=0.03)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_the_automatic_search_sees_rare_bad_loans(data_file):
    loans = pd.read_csv(data_file("tables/credit_data.csv.gz"))
    good, bad = (loans[loans["Status"] == status] for status in ("good", "bad"))
    train = pd.concat([good[:1500], bad[:70]])
    test = loans.drop(train.index)
    search = SearchCV(rm.TableClassifier(rm.SVC())).fit(train.drop(columns="Status"), train["Status"])
    assert roc_auc_score(test["Status"], search.decision_function(test)) >= 0.74


@pytest.mark.slow
@pytest.mark.parametrize("model", [rm.SVC(), rm.LogisticRegression(), rm.DecisionTreeClassifier()], ids=repr)
def test_a_rare_class_that_is_easy_to_separate_is_predicted(model):
    """Here a model that never predicts it may have an AUC of 1 too."""
    X, y = make_blobs([80, 80, 6], centers=[[0, 0], [9, 0], [0, 9]], random_state=0)
    search = SearchCV(model, cv=2).fit(X, y)
    assert search.default_scoring_ == "auc_and_accuracy"
    assert search.best_score_ == 1
    assert search.score(X, y) == 1


@pytest.mark.parametrize("kind", [rm.SVC, rm.ERMClassifier])
def test_an_order_within_the_solvers_tolerance_earns_nothing(kind):
    X, y = make_classification(600, 6, weights=[0.95], class_sep=0.5, random_state=0)
    rough = kind(C=0.1, gamma=0.01).fit(X, y)
    fine = kind(C=0.1, gamma=0.01, tol=1e-7).fit(X, y)
    assert AucAndAccuracy()(rough, X, y) == pytest.approx(0.5)
    assert AucAndAccuracy()(fine, X, y) == pytest.approx((roc_auc_score(y, fine.decision_function(X)) + 0.5) / 2)


@settings(max_examples=10)
@given(st.integers(0, 10**6), st.sampled_from([None, "balanced", {0: 1, 1: 3}]))
def test_the_measure_for_rare_classes_against_its_definition(seed, class_weight):
    X, y = make_classification(60, 4, weights=[0.8], class_sep=0.5, random_state=seed)
    weights = np.random.default_rng(seed).integers(1, 4, 60).astype(float)
    model = rm.DecisionTreeClassifier(max_depth=2).fit(X, y)  # whose scores tie
    if class_weight is None:
        class_costs = np.ones(2)
    elif class_weight == "balanced":
        class_costs = 1 / np.bincount(y, weights)
    else:
        class_costs = np.array([class_weight[0], class_weight[1]])
    costs = weights * class_costs[y]
    accuracy = 1 - costs[model.predict(X) != y].sum() / np.bincount(y, costs).min() / 2
    auc = roc_auc_score(y, model.predict_proba(X)[:, 1], sample_weight=weights)
    assert AucAndAccuracy(class_weight)(model, X, y, weights) == pytest.approx((auc + accuracy) / 2)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "n_features"), [(rm.TableClassifier(), 2), (rm.TableClassifier(), 120), (rm.NuSVC(), 2)], ids=str
)
def test_a_score_of_probabilities_gets_a_model_that_has_them(model, n_features):
    X = np.random.default_rng(0).normal(size=(40, n_features))
    y = X[:, 0] > 0
    X[:, 1:] += y[:, None]
    search = SearchCV(model, cv=2, scoring="neg_log_loss", error_score="raise").fit(X, y)
    assert search.best_score_ > np.log(0.5)
    assert search.predict_proba(X).shape == (40, 2)


@pytest.mark.slow
def test_with_no_grid_sorted_rows_are_shuffled_repeatably():
    x = np.linspace(0, 10, 60)[:, None]
    y = np.sin(x[:, 0])
    with warnings.catch_warnings(action="error"):  # an edge of the grid leads by too little to mention
        assert SearchCV(rm.SVR(), cv=3).fit(x, y).best_score_ > 0.98
    assert rm.diagnose(rm.SVR(gamma=1), x, y, probe=False).validation_risk < 0.02
    search = SearchCV(rm.Ridge(), cv=3, refit=False)
    first, again, other = (clone(search).set_params(random_state=seed).fit(x, y > 0) for seed in (None, None, 1))
    assert first.best_score_ == again.best_score_ != other.best_score_


@pytest.mark.parametrize(
    ("y", "words"), [(["a", "b", None] * 30, "cannot be sorted"), (VALUES, "continuous"), (X > 0, "1d array")]
)
def test_bad_labels_are_named_before_any_fit(y, words):
    with pytest.raises(ValueError, match=words):
        SearchCV(rm.SVC()).fit(X, y)


@pytest.mark.slow
def test_the_command_line_tunes_by_the_same_measures(folder):
    frame = pd.DataFrame({"a": X[:, 0], "rare": X[:, 0] > 1, "value": VALUES})
    frame[:60].to_csv("data.csv", index=False)
    frame[60:].to_csv("test.csv", index=False)
    for flags, metric in (
        ("--target rare --model linear", "auc_and_accuracy"),
        ("--target rare --model linear --metric accuracy", "accuracy"),
        ("--target value --model linear --loss huber --param C=1,10", "mae"),
    ):
        assert summary(f"fit data.csv --test test.csv {flags} --tune")["search"]["metric"] == metric
