"""The adaptive kernel models as a user meets them, on targets whose best predictions are known."""

import io
import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import expit
from sklearn.ensemble import GradientBoostingClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.kernel_ridge import KernelRidge
from sklearn.metrics import log_loss, r2_score, roc_auc_score, root_mean_squared_error
from sklearn.model_selection import GridSearchCV

import riskmin as rm
from riskmin import AdaptiveKernelClassifier, AdaptiveKernelRegressor
from riskmin._fit.adaptive import cells, training
from riskmin._runtime.monitor import Monitor

pytestmark = pytest.mark.slow

# Two of ten features matter, and every feature has units of its own.
RANDOM = np.random.default_rng(0)
NORMAL = RANDOM.normal(size=(2600, 10))
X_ALL = NORMAL * 10.0 ** np.arange(-4, 6) + 100
MEAN = np.sin(2 * NORMAL[:, 2]) * NORMAL[:, 7] + (NORMAL[:, 7] > 0.5)
VALUES = MEAN + 0.2 * RANDOM.normal(size=len(MEAN))
PROBA = expit(4 * MEAN - 1)
LABELS = RANDOM.random(len(MEAN)) < PROBA
TRAIN, TEST = slice(600), slice(600, None)


def round_trip(model):
    file = io.BytesIO()
    rm.save(model, file)
    return rm.load(file)


@pytest.fixture(scope="module")
def regressor():
    return AdaptiveKernelRegressor().fit(X_ALL[TRAIN], VALUES[TRAIN])


@pytest.fixture(scope="module")
def classifier():
    return AdaptiveKernelClassifier().fit(X_ALL[TRAIN], LABELS[TRAIN])


def test_a_regression_is_far_nearer_the_true_mean_than_a_tuned_gaussian_kernel(regressor):
    tuned = GridSearchCV(KernelRidge(kernel="rbf"), {"alpha": [0.01, 0.1, 1], "gamma": [0.03, 0.1, 0.3, 1]}, cv=3)
    fixed = tuned.fit(NORMAL[TRAIN], VALUES[TRAIN]).predict(NORMAL[TEST])
    error = root_mean_squared_error(MEAN[TEST], regressor.predict(X_ALL[TEST]))
    assert error < root_mean_squared_error(MEAN[TEST], fixed) / 3


def test_probabilities_are_calibrated_and_nearer_the_true_ones_than_boosting_gets(classifier):
    proba = classifier.predict_proba(X_ALL[TEST])
    of_peer = GradientBoostingClassifier(random_state=0).fit(X_ALL[TRAIN], LABELS[TRAIN]).predict_proba(X_ALL[TEST])
    assert np.abs(proba[:, 1] - PROBA[TEST]).mean() < np.abs(of_peer[:, 1] - PROBA[TEST]).mean()
    for low in (0, 0.25, 0.5, 0.75):
        is_in_bin = (low <= proba[:, 1]) & (proba[:, 1] < low + 0.25)
        assert proba[is_in_bin, 1].mean() == pytest.approx(PROBA[TEST][is_in_bin].mean(), abs=0.07)
    assert_allclose(expit(classifier.decision_function(X_ALL[TEST])), proba[:, 1])
    assert_allclose(np.exp(classifier.predict_log_proba(X_ALL[TEST])), proba)


def test_importances_name_the_features_that_matter(regressor, classifier):
    for model in regressor, classifier:
        assert model.feature_importances_.sum() == pytest.approx(1)
        assert model.feature_importances_[[2, 7]].sum() > 0.85


def test_out_of_fold_losses_foretell_those_of_new_rows(regressor, classifier):
    held_out = root_mean_squared_error(VALUES[TEST], regressor.predict(X_ALL[TEST]))
    assert root_mean_squared_error(VALUES[TRAIN], regressor.oof_predictions_) == pytest.approx(held_out, rel=0.15)
    held_out = log_loss(LABELS[TEST], classifier.predict_proba(X_ALL[TEST]))
    assert log_loss(LABELS[TRAIN], classifier.oof_predictions_) == pytest.approx(held_out, rel=0.15)


@pytest.mark.parametrize("copies", [1, 4])
def test_noise_in_a_small_wide_table_is_not_mistaken_for_signal(copies):
    """A metric that had seen the held-out rows, or copies of them, would fit these labels."""
    random = np.random.default_rng(1)
    X = random.normal(size=(1150, 60))
    y = random.integers(2, size=1150)
    model = AdaptiveKernelClassifier().fit(X[:150].repeat(copies, axis=0), y[:150].repeat(copies))
    assert log_loss(y[:150].repeat(copies), model.oof_predictions_) > 0.64
    assert log_loss(y[150:], model.predict_proba(X[150:])) < 0.74


def test_groups_keep_a_model_from_trusting_what_it_remembers_of_them():
    random = np.random.default_rng(2)
    groups = np.arange(400) // 10
    X = random.normal(size=(40, 5))[groups] + 0.01 * random.normal(size=(400, 5))
    y = random.integers(2, size=40)[groups]
    assert log_loss(y, AdaptiveKernelClassifier().fit(X, y).oof_predictions_) < 0.1
    assert log_loss(y, AdaptiveKernelClassifier().fit(X, y, groups=groups).oof_predictions_) > 0.6
    with pytest.raises(ValueError, match="groups cannot be sorted"):
        AdaptiveKernelClassifier().fit(X, y, groups=[None, "a"] * 200)


@pytest.mark.parametrize("n_groups", [1, 40])
def test_folds_of_groups_span_the_classes(n_groups):
    y = np.arange(160) % 4
    model = AdaptiveKernelClassifier().fit(NORMAL[:160, :4] + 5 * np.eye(4)[y], y, groups=np.arange(160) % n_groups)
    assert np.mean(model.oof_predictions_.argmax(axis=1) == y) > 0.95


@pytest.mark.parametrize("n_columns", [5, 8])
@pytest.mark.parametrize("class_weights", [(3, 3), (1, 4)])
def test_weights_do_not_make_noise_in_discrete_columns_look_like_signal(n_columns, class_weights):
    random = np.random.default_rng(6)
    X = random.integers(3, size=(400, n_columns))
    y = (random.random(400) < 0.3).astype(int)
    weights = np.take(class_weights, y)
    proba = AdaptiveKernelClassifier().fit(X, y, weights).oof_predictions_
    assert roc_auc_score(y, proba[:, 1]) < 0.62
    values = random.normal(size=400)
    assert r2_score(values, AdaptiveKernelRegressor().fit(X, values, weights).oof_predictions_) < 0.05


def test_collinear_features_are_followed_beyond_their_range_and_past_an_outlier():
    random = np.random.default_rng(7)
    X = 10 * random.normal(size=(1200, 1)) + random.normal(size=(1200, 12))
    y = X @ np.resize([1, -1], 12) + 0.01 * random.normal(size=1200)
    assert root_mean_squared_error(y[150:], AdaptiveKernelRegressor().fit(X[:150], y[:150]).predict(X[150:])) < 0.02
    X, y = NORMAL.copy(), NORMAL.sum(axis=1)
    X[0, 0] = 1000
    assert root_mean_squared_error(y[200:], AdaptiveKernelRegressor().fit(X[:200], y[:200]).predict(X[200:])) < 0.3


def test_one_wild_target_does_not_decide_the_fit_but_a_heavy_tail_is_kept():
    y = VALUES[:300].copy()
    y[0] = 9999
    with pytest.warns(UserWarning, match="One row has a target far beyond"):
        assert AdaptiveKernelRegressor().fit(X_ALL[:300], y).score(X_ALL[TEST], MEAN[TEST]) > 0.8
    is_rare = np.arange(300) % 60 == 0
    X = np.column_stack([NORMAL[:300, 0], is_rare])
    assert_allclose(AdaptiveKernelRegressor().fit(X, X[:, 0] + 1000 * is_rare).predict(X[is_rare]), 1000, rtol=0.02)


@pytest.mark.parametrize("extreme", [1e100, 1e-100])
@pytest.mark.filterwarnings("ignore:.*Narrow the range of the weights")
def test_extreme_weights_give_a_model(extreme):
    weights = np.append(extreme, np.ones(99))
    for model, y in (AdaptiveKernelRegressor(), VALUES[:100]), (AdaptiveKernelClassifier(), np.arange(100) == 0):
        assert np.isfinite(model.fit(X_ALL[:100], y, weights).oof_predictions_).all()
        if extreme > 1:
            assert model.predict(X_ALL[:1])[0] == pytest.approx(y[0], abs=1e-3)


@pytest.mark.parametrize("weight", [1.0, 1e-3, 50.0])
def test_a_table_of_few_different_rows_gets_the_mean_of_each(weight):
    random = np.random.default_rng(3)
    cell = random.integers(6, size=1200)
    X = np.column_stack([np.eye(3)[cell % 3], cell // 3])
    rates = np.array([0.9, 0.1, 0.5, 0.1, 0.9, 0.3])
    weights = np.full(1200, weight)
    y = random.random(1200) < rates[cell]
    shares = np.bincount(cell, y) / np.bincount(cell)
    assert_allclose(AdaptiveKernelClassifier().fit(X, y, weights).predict_proba(X)[:, 1], shares[cell], atol=0.04)
    assert_allclose(AdaptiveKernelRegressor().fit(X, rates[cell], weights).predict(X), rates[cell], atol=0.01)


def test_sparse_columns_add_to_the_dense_ones():
    random = np.random.default_rng(4)
    x = random.uniform(-3, 3, 2000)
    level = random.integers(500, size=2000)
    effects = random.normal(size=500)
    X = sparse.hstack([sparse.csr_array(x[:, None]), sparse.eye_array(500, format="csr")[level]], format="csr")
    y = 2 * np.cos(x) + effects[level]
    model = AdaptiveKernelRegressor().fit(X[:1500], y[:1500])
    assert model.member_weights_["sparse"] > 0.3
    assert root_mean_squared_error(y[1500:], model.predict(X[1500:])) < 0.7  # Either part alone leaves at least 1.
    assert_allclose(model.predict(X[1500:].toarray()), round_trip(model).predict(X[1500:]), atol=1e-10)


def test_a_rare_class_is_ranked_and_given_its_share():
    random = np.random.default_rng(5)
    X = random.normal(size=(6500, 5))
    proba = expit(-2 - 2 * np.square(X[:, :2] - 1).sum(axis=1) + 1.5)
    y = random.random(6500) < proba
    found = AdaptiveKernelClassifier().fit(X[:1500], y[:1500]).predict_proba(X[1500:])[:, 1]
    assert roc_auc_score(y[1500:], found) > roc_auc_score(y[1500:], proba[1500:]) - 0.03
    assert found.mean() == pytest.approx(y[:1500].mean(), rel=0.2)


# The learned kernel.


def test_the_kernel_serves_other_estimators_at_their_defaults(classifier, regressor):
    best = np.mean((PROBA[TEST] > 0.5) == LABELS[TEST])
    for model in rm.SVC(kernel=classifier.kernel_), rm.ERMClassifier("logistic", classifier.kernel_):
        model.fit(X_ALL[TRAIN], LABELS[TRAIN])
        assert model.certificate_.kind == "duality-gap"
        assert model.score(X_ALL[TEST], LABELS[TEST]) > best - 0.05
        assert_array_equal(round_trip(model).decision_function(X_ALL[TEST]), model.decision_function(X_ALL[TEST]))
    ridge = rm.KernelRidge(kernel=regressor.kernel_).fit(X_ALL[TRAIN], VALUES[TRAIN])
    assert root_mean_squared_error(MEAN[TEST], ridge.predict(X_ALL[TEST])) < 0.25


def test_the_kernel_is_a_value_with_a_hilbert_space(regressor, classifier):
    kernel = regressor.kernel_
    for copy in round_trip(regressor).kernel_, pickle.loads(pickle.dumps(kernel)):
        assert copy == kernel != classifier.kernel_
        assert hash(copy) == hash(kernel)
    K = kernel(X_ALL[:50])
    assert np.linalg.eigvalsh(K).min() > 0
    coef = np.sin(np.arange(50.0))
    assert rm.rkhs.Function(kernel, X_ALL[:50], coef).norm() ** 2 == pytest.approx(coef @ K @ coef)
    with pytest.raises(ValueError, match="9 features"):
        kernel(X_ALL[:2, :9])


# Cells, limits and small cases.


def test_cells_predict_nearly_as_one_fit_does(regressor, monkeypatch):
    for module in cells, training:
        monkeypatch.setattr(module, "MAX_WHOLE", 300)
    monkeypatch.setattr(cells, "_LEAF_POINTS", 100)
    monkeypatch.setattr(cells, "_CELL_POINTS", 200)
    one, several = (AdaptiveKernelRegressor(n_jobs=n).fit(X_ALL[TRAIN], VALUES[TRAIN]) for n in (1, 3))
    predictions = one.predict(X_ALL[TEST])
    assert one.certificate_.converged
    assert 0 < root_mean_squared_error(predictions, regressor.predict(X_ALL[TEST])) < 0.05
    assert_array_equal(predictions, several.predict(X_ALL[TEST]))
    assert_array_equal(predictions, round_trip(one).predict(X_ALL[TEST]))
    assert_allclose([one.predict(X_ALL[row : row + 1])[0] for row in range(600, 640)], predictions[:40], atol=1e-10)


@pytest.mark.parametrize("n_checks", [0, 60, 400])
def test_a_deadline_at_any_stage_leaves_a_model_no_worse_than_a_constant(n_checks, monkeypatch):
    checks = iter(range(n_checks))
    monkeypatch.setattr(Monitor, "expired", property(lambda _: next(checks, None) is None))
    with pytest.warns(ConvergenceWarning, match="time_limit=1000"):
        model = AdaptiveKernelRegressor(time_limit=1000, n_jobs=1).fit(X_ALL[TRAIN], VALUES[TRAIN])
    assert (model.certificate_.converged, model.certificate_.lower_bound) == (False, None)
    assert round_trip(model).score(X_ALL[TEST], VALUES[TEST]) > (0.6 if n_checks == 400 else 0.1)
    assert model.kernel_(X_ALL[:3]).shape == (3, 3)


def test_a_deadline_that_is_not_reached_changes_nothing(regressor):
    model = AdaptiveKernelRegressor(time_limit=1000).fit(X_ALL[TRAIN], VALUES[TRAIN])
    assert_array_equal(model.predict(X_ALL[TEST]), regressor.predict(X_ALL[TEST]))


def test_a_seed_repeats_its_own_model():
    models = (AdaptiveKernelRegressor(random_state=seed).fit(X_ALL[:60], VALUES[:60]) for seed in (1, 1, 2))
    first, again, other = (model.predict(X_ALL[TEST]).tolist() for model in models)
    assert first == again != other


def test_constant_features_or_targets_give_the_best_constant():
    flat = np.ones((8, 2))
    assert_allclose(round_trip(AdaptiveKernelRegressor().fit(flat, np.arange(8))).predict(flat), 3.5)
    assert_allclose(AdaptiveKernelRegressor().fit(NORMAL[:8], np.full(8, 7.0)).predict(NORMAL[:3]), 7.0)
    assert_allclose(AdaptiveKernelClassifier().fit(flat, list("aaaabbcc")).predict_proba(flat[:1]), [[0.5, 0.25, 0.25]])
    lone = round_trip(AdaptiveKernelClassifier().fit(NORMAL[:8], list("aaaabbcc"), [0, 0, 0, 0, 1, 1, 0, 0]))
    assert_array_equal(lone.predict_proba(NORMAL[:1]), [[0, 1, 0]])


@pytest.mark.parametrize("n_classes", [2, 5, 14])
@pytest.mark.filterwarnings("ignore:The number of unique classes")
def test_one_row_of_each_class_is_remembered(n_classes):
    X = NORMAL[:n_classes]
    assert_array_equal(AdaptiveKernelClassifier().fit(X, np.arange(n_classes)).predict(X), np.arange(n_classes))


@settings(max_examples=15)
@given(st.integers(2, 40), st.integers(1, 4), st.integers(1, 50), st.integers(-200, 200), st.integers(0, 99))
def test_any_small_table_gives_a_certified_model_whatever_its_order_and_units(
    n_rows, n_features, n_values, power, seed
):
    random = np.random.default_rng(seed)
    X = random.integers(n_values, size=(n_rows, n_features)).astype(float)
    y = X[:, 0] + random.integers(3, size=n_rows)
    weights = random.integers(1, 4, size=n_rows)
    model = AdaptiveKernelRegressor().fit(X, y, weights)
    assert model.certificate_.converged
    order = random.permutation(n_rows)
    unit = 2.0**power
    other = AdaptiveKernelRegressor().fit(X[order] * unit, y[order] / unit, weights[order])
    assert_allclose(other.predict(X * unit) * unit, model.predict(X), atol=1e-7)
    assert_allclose(other.oof_predictions_ * unit, model.oof_predictions_[order], atol=1e-7)
