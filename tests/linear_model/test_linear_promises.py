"""What the linear and generative estimators keep to, beyond the promises of them all."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from estimators import data, fitted, over, read_only
from numpy.testing import assert_allclose, assert_array_equal
from reference import blobs, scores, wave, wide_indices
from scipy import sparse
from sklearn.base import is_classifier
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import load_iris
from sklearn.ensemble import BaggingClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV

import riskmin as rm

ITERATIVE = [
    rm.LinearRegression(solver="iterative"),
    rm.Ridge(solver="gd"),
    rm.QuantileRegressor(0.37),
    rm.LogisticRegression(class_weight="balanced"),
    rm.LinearSVC(),
    rm.LinearSVC(loss="hinge", class_weight="balanced"),
    rm.LinearSVR(epsilon=0.1),
]
MODELS = [
    *ITERATIVE,
    rm.LinearRegression(),
    rm.Ridge(),
    rm.RecursiveLeastSquares(),
    rm.GaussianBayesClassifier(),
    rm.GaussianBayesClassifier("full", "auto"),
    rm.GaussianBayesClassifier("diagonal"),
]


STORAGE = {
    "float32": np.float32,
    "fortran": np.asfortranarray,
    "strided": lambda X: X.repeat(2, axis=1)[:, ::2],
    "read-only": read_only,
    "frame": pd.DataFrame,
    "csc": sparse.csc_matrix,
    "int64 indices": wide_indices,
    "timestamps": lambda X: X + np.eye(X.shape[1])[0] * 1.7e9,
    "sparse timestamps": lambda X: sparse.csr_array(X + np.eye(X.shape[1])[0] * 1.7e9),
    "constant columns": lambda X: np.column_stack([np.full(len(X), 0.1), X, np.zeros(len(X))]),
}


@pytest.mark.slow
@over(MODELS)
@pytest.mark.parametrize("storage", STORAGE)
@pytest.mark.parametrize("mostly_zero", [False, True])
def test_storage_and_offsets_do_not_matter(mostly_zero, storage, model):
    X, y = data(model, 120, 12)
    if mostly_zero:
        X *= np.random.default_rng(0).random(X.shape) < 0.15
    stored = STORAGE[storage](X)
    before = pickle.dumps(stored)
    found = scores(fitted(model, stored, y), stored)
    expected = scores(fitted(model, X, y), X)
    assert_allclose(
        found - found.mean(axis=-1, keepdims=True), expected - expected.mean(axis=-1, keepdims=True), 1e-8, 1e-8
    )
    assert pickle.dumps(stored) == before or storage in ("frame", "csc")  # those two cache facts about themselves


@over(
    [
        rm.LinearRegression(),
        rm.Ridge(),
        rm.Ridge(solver="iterative"),
        rm.QuantileRegressor(),
        rm.RecursiveLeastSquares(),
    ]
)
@pytest.mark.parametrize(("unit", "offset"), [(1e-200, 0), (1e200, 0), (1, 2.0**40)])
def test_the_targets_units_do_not_matter(unit, offset, model):
    X, y = data(model, 121)
    y = np.round(y * 4096) / 4096
    assert_allclose(fitted(model, X, y * unit + offset).coef_ / unit, fitted(model, X, y).coef_, rtol=1e-8)


@over([model for model in MODELS if not is_classifier(model)])
@pytest.mark.parametrize("n_rows", [1, 30])
def test_a_constant_target(n_rows, model):
    X, _ = data(model, n_rows)
    found = fitted(model, X, np.full(n_rows, 0.3))
    assert_allclose(np.append(found.coef_, found.intercept_), [0, 0, 0, 0, 0.3], atol=1e-15)


@over([model for model in MODELS if is_classifier(model)])
@pytest.mark.parametrize("n_classes", [2, 3, 4])
def test_a_class_of_no_weight_is_kept_and_never_predicted(n_classes, model):
    X, y = blobs(120, n_classes)
    weighted = fitted(model, X, y, y != 1)
    assert_array_equal(weighted.classes_, np.arange(n_classes))
    assert np.isfinite(weighted.decision_function(X)).all()
    assert 1 not in weighted.predict(1e6 * X)
    if n_classes == 2:
        return
    without = fitted(model, X[y != 1], y[y != 1])
    assert_array_equal(weighted.predict(X), without.predict(X))
    if hasattr(model, "predict_proba"):
        assert_allclose(weighted.predict_proba(X), np.insert(without.predict_proba(X), 1, 0, axis=1))


@pytest.mark.slow
@over([model for model in MODELS if "n_jobs" in model.get_params()])
def test_threads_do_not_change_a_bit(model):
    X, y = data(model, 60_000, 40)
    with ThreadPoolExecutor(2) as pool:
        one, several = pool.map(lambda n_jobs: fitted(model, X, y, n_jobs=n_jobs), [1, 3])
    assert_array_equal(scores(one, X[:99]), scores(several, X[:99]))
    assert one.certificate_ == several.certificate_


@pytest.mark.slow
@over(ITERATIVE)
@pytest.mark.parametrize("n_rows", [300, 20_000])
@pytest.mark.parametrize("limit", [{"time_limit": 0}, {"max_iter": 1}])
def test_a_limit_warns_and_leaves_a_model(limit, n_rows, model):
    X, y = data(model, n_rows)
    with pytest.warns(ConvergenceWarning, match=next(iter(limit))):
        early = fitted(model, X, y, **limit)
    best = fitted(model, X, y).certificate_.objective
    assert not early.certificate_.converged
    assert (early.certificate_.lower_bound or 0) <= best <= early.certificate_.objective
    assert np.isfinite(scores(early, X)).all()


@over([rm.LogisticRegression(), rm.LinearSVC(), rm.LinearSVC(loss="hinge"), rm.LinearSVR()])
def test_a_warm_start_saves_steps(model):
    X, y = data(model, 2000)
    cold = fitted(model, X + 50, y, C=1.1)
    warm = fitted(model, X + 50, y, warm_start=True)
    warm.set_params(C=1.1).fit(X + 50, y)
    assert_allclose(warm.certificate_.objective, cold.certificate_.objective, rtol=1e-4)
    assert warm.n_iter_ < cold.n_iter_
    assert warm.fit(X[:99, :2], y[:99]).certificate_.converged


@pytest.mark.slow
@over([rm.LogisticRegression(), rm.LinearSVC(), rm.GaussianBayesClassifier()])
@pytest.mark.parametrize("n_rows", [53, 105])
def test_calibrated_bagging_with_a_rare_class(n_rows, model):
    X, y = (part[:n_rows] for part in load_iris(return_X_y=True))
    bagging = BaggingClassifier(model, n_estimators=20, random_state=0)
    assert CalibratedClassifierCV(bagging, cv=3).fit(X, y).score(X, y) > 0.9


@pytest.mark.slow
def test_a_search_in_other_processes():
    X, y = blobs(90)
    search = GridSearchCV(rm.LinearSVC(), {"C": [1e-3, 1]}, cv=2)
    serial = search.fit(X, y).cv_results_["mean_test_score"]
    parallel = search.set_params(n_jobs=2).fit(X, y).cv_results_["mean_test_score"]
    assert_array_equal(parallel, serial)


def test_edited_coefficients_take_effect():
    X, y = wave(20, 1)
    model = rm.Ridge().fit(X + 100, y)
    model.coef_ = np.array([2.0])
    model.intercept_ = 1.0
    assert_allclose(model.predict([[3], [100]]), [7, 201])


@over([rm.LinearRegression(), rm.LogisticRegression(C=np.inf), rm.QuantileRegressor(), rm.GaussianBayesClassifier()])
@pytest.mark.parametrize("weight", [1e-30, 1e30])
def test_with_no_penalty_the_weights_scale_does_not_matter(weight, model):
    X, y = data(model, 121)
    assert_allclose(fitted(model, X, y, np.full(121, weight)).coef_, fitted(model, X, y).coef_)


@pytest.mark.parametrize(
    ("model", "name"),
    [
        (rm.Ridge([1, 2]), "each of the 1 targets"),
        (rm.LinearSVC(C=1e300), "out of range"),
    ],
)
def test_an_option_is_refused_by_name(model, name):
    with pytest.raises(ValueError, match=name):
        model.fit(*data(model))


@over([rm.Ridge(), rm.LogisticRegression()])
def test_scores_that_overflow_are_refused(model):
    X, y = data(model)
    weak_penalty = {"C": 1e9} if is_classifier(model) else {"alpha": 0}
    steep = fitted(model, X / 1000, y, **weak_penalty)
    with pytest.raises(ValueError, match="scores overflow"):
        steep.predict(np.full((1, 4), 1e307))


def test_sparse_coefficients_predict_the_same():
    X, y = blobs(90, 3)
    model = rm.LogisticRegression().fit(X, y)
    expected = model.predict_proba(X)
    coefficients = model.coef_
    assert sparse.issparse(model.sparsify().coef_)
    assert_allclose(model.predict_proba(X), expected)
    assert_array_equal(model.densify().coef_, coefficients)


def test_a_search_can_set_the_tube_of_a_loss_object():
    model = rm.LinearSVR(loss=rm.losses.EpsilonInsensitive()).set_params(loss__epsilon=1.0)
    assert model.loss == rm.losses.EpsilonInsensitive(1.0)
