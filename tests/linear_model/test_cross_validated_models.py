"""RidgeCV, LassoCV, ElasticNetCV and LogisticRegressionCV, against refits and against scikit-learn."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import config_context, linear_model
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import get_scorer
from sklearn.model_selection import GroupKFold, KFold

import riskmin as rm
from riskmin._solvers.linear.l1 import path

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning")  # scikit-learn's defaults are changing.


def noisy(n_rows=60, n_features=8, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, n_features)) + rng.normal(size=(n_rows, 1)) + 2
    return X, X[:, :3] @ [2.0, -1.0, 0.5] + rng.normal(size=n_rows), rng.uniform(0.5, 2, n_rows)


def assert_same_attributes(ours, theirs, **tolerances):
    for name, expected in vars(theirs).items():
        if name.endswith("_") and name not in ("n_iter_", "dual_gap_"):
            found = getattr(ours, name)
            if isinstance(expected, dict):
                assert list(found) == list(expected)
                found, expected = list(found.values()), list(expected.values())
            assert np.shape(found) == np.shape(expected), name
            assert_allclose(found, np.nan_to_num(np.array(expected, float)), err_msg=name, **tolerances)


def left_out_errors(X, y, weights, alpha, fit_intercept):
    errors = []
    for row in range(len(y)):
        model = rm.Ridge(alpha, fit_intercept=fit_intercept).fit(X, y, weights * (np.arange(len(y)) != row))
        errors.append(weights[row] * (y[row] - model.predict(X[[row]])[0]) ** 2)
    return errors


@given(st.integers(0, 1000), st.sampled_from([4, 11, 30]), st.booleans(), st.sampled_from([np.array, sparse.csr_array]))
def test_leave_one_out_is_that_of_refits(seed, n_features, fit_intercept, storage):
    X, y, weights = noisy(12, n_features, seed)
    X[:, 3] = X[:, 0] - X[:, 1]
    weights[seed % 12] = 0
    model = rm.RidgeCV([1e-3, 5.0], fit_intercept=fit_intercept, store_cv_results=True).fit(storage(X), y, weights)
    expected = [left_out_errors(X, y, weights, alpha, fit_intercept) for alpha in model.alphas]
    assert_allclose(model.cv_results_.T, expected, rtol=1e-6, atol=1e-10)


def test_leave_one_out_holds_whatever_the_features_units():
    X, y, weights = noisy(20, 4)
    X = X * [1e-4, 1, 1e9, 1] + [0, 1.7e9, 0, 0]
    model = rm.RidgeCV([1e-8], store_cv_results=True).fit(X, y, weights)
    assert_allclose(model.cv_results_[:, 0], left_out_errors(X, y, weights, 1e-8, True), rtol=1e-6)


@pytest.mark.parametrize("n_targets", [0, 1, 2])
@pytest.mark.parametrize(
    "settings",
    [
        {"store_cv_results": True},
        {"alpha_per_target": True},
        {"scoring": "neg_mean_absolute_error", "store_cv_results": True, "alpha_per_target": True},
        {"scoring": "r2"},
        {"cv": 3},
    ],
    ids=str,
)
def test_ridge_has_scikit_learns_attributes(settings, n_targets):
    X, y, weights = noisy()
    settings = settings | {"alpha_per_target": n_targets > 1 and "alpha_per_target" in settings}
    y = np.column_stack([y, np.cos(9 * y)])[:, :n_targets] if n_targets else y
    ours, theirs = (module.RidgeCV([0.1, 3, 100], **settings).fit(X, y, weights) for module in (rm, linear_model))
    assert_same_attributes(ours, theirs, rtol=1e-8)


@pytest.mark.parametrize("n_features", [8, 70])
@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("LassoCV", {"alphas": 12, "eps": 0.01}),
        ("LassoCV", {"alphas": [0.1, 1, 0.3], "positive": True, "fit_intercept": False}),
        ("ElasticNetCV", {"alphas": 6, "l1_ratio": [0.3, 0.9], "eps": 0.01}),
        ("ElasticNetCV", {"alphas": [0.1, 1], "l1_ratio": [0.3, 1.0]}),
    ],
    ids=str,
)
def test_the_lasso_has_scikit_learns_attributes(name, settings, n_features):
    X, y, weights = noisy(n_features=n_features)
    settings = settings | {"cv": 3, "tol": 1e-11, "max_iter": 10**5}
    ours, theirs = (getattr(module, name)(**settings).fit(X, y, weights) for module in (rm, linear_model))
    assert_same_attributes(ours, theirs, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("max_columns", [0, 2000])
@pytest.mark.parametrize("l1_ratio", [0.0, 1.0])
def test_a_path_has_the_errors_of_separate_fits(l1_ratio, max_columns, monkeypatch):
    monkeypatch.setattr(path, "_MAX_GRAM_COLUMNS", max_columns)
    X, y, _ = noisy()
    X[:, 7] = X[:, 0]
    alphas = [1.0, 0.05, 0.0]
    model = rm.ElasticNetCV(l1_ratio=l1_ratio, alphas=alphas, cv=2, tol=1e-12).fit(X, y)
    for k, (train, test) in enumerate(KFold(2).split(X)):
        fits = [rm.ElasticNet(alpha, l1_ratio=l1_ratio).fit(X[train], y[train]) for alpha in alphas]
        assert_allclose(model.mse_path_[:, k], [np.mean((fit.predict(X[test]) - y[test]) ** 2) for fit in fits], 1e-5)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize(
    "settings",
    [
        {"use_legacy_attributes": False, "l1_ratios": [0.0]},
        {"use_legacy_attributes": True, "l1_ratios": [0.0], "class_weight": "balanced", "fit_intercept": False},
        {"use_legacy_attributes": True, "l1_ratios": None, "refit": False},
    ],
    ids=str,
)
def test_logistic_regression_has_scikit_learns_attributes(settings, n_classes):
    X, y, weights = noisy(90, 4)
    y = np.digitize(y, [2.5, 4][: n_classes - 1])
    settings = settings | {"Cs": [3, 0.01, 0.2], "cv": 3, "scoring": "neg_log_loss", "tol": 1e-11}
    ours = rm.LogisticRegressionCV(**settings).fit(X, y, weights)
    theirs = linear_model.LogisticRegressionCV(**settings, solver="newton-cholesky").fit(X, y, weights)
    assert_same_attributes(ours, theirs, atol=1e-6)
    assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-6)
    assert ours.score(X, y) == pytest.approx(theirs.score(X, y))
    assert ours.n_iter_.shape == theirs.n_iter_.shape


def test_the_l1_penalty_wins_among_noise_features():
    X = np.random.default_rng(0).normal(size=(150, 60))
    model = rm.LogisticRegressionCV(Cs=[0.1, 1], l1_ratios=[0, 1], use_legacy_attributes=False).fit(X, X[:, 0] > 0)
    assert model.l1_ratio_ == 1
    assert_array_equal(model.coef_, rm.LogisticRegression(C=model.C_, l1_ratio=1).fit(X, X[:, 0] > 0).coef_)


@pytest.mark.parametrize("is_routed", [False, True])
def test_groups_reach_the_splitter(is_routed):
    X, y, _ = noisy()
    groups = np.arange(60) % 7
    with config_context(enable_metadata_routing=is_routed):
        model = rm.LassoCV(cv=GroupKFold(3), alphas=5).fit(X, y, groups=groups)
    expected = rm.LassoCV(cv=list(GroupKFold(3).split(X, y, groups)), alphas=5).fit(X, y)
    assert_array_equal(model.mse_path_, expected.mse_path_)


@pytest.mark.parametrize("model", [rm.LassoCV(time_limit=0), rm.LogisticRegressionCV(max_iter=1, Cs=[1e-9, 1e4])])
def test_trials_that_are_cut_short_warn_once(model):
    X, y, _ = noisy()
    with pytest.warns(ConvergenceWarning) as caught:
        model.fit(X, y > 3)
    assert len(caught) == 1
    assert np.isfinite(model.coef_).all()


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (rm.RidgeCV([1, 0]), r"alphas must be one or more numbers above 0, not \[1, 0\]"),
        (rm.RidgeCV([]), "alphas must be one or more"),
        (rm.RidgeCV(cv=2, store_cv_results=True), "incompatible"),
        (rm.ElasticNetCV(l1_ratio=[0.5, 2]), "l1_ratio must be .* at most 1"),
        (rm.ElasticNetCV(l1_ratio=0), "Give alphas"),
        (rm.LassoCV(cv=[(np.arange(9), np.arange(0))]), "no fold with weight"),
        (rm.LogisticRegressionCV(Cs=["a"]), "Cs must be"),
    ],
)
def test_refusals_name_their_cause(model, cause):
    X, y, _ = noisy()
    with pytest.raises(ValueError, match=cause):
        model.fit(X, y > 3)


@pytest.mark.parametrize("fit_intercept", [False, True])
@pytest.mark.parametrize("case", ["wild cell", "square", "wide with a huge column", "lone category"])
def test_leave_one_out_holds_where_leverages_are_near_one(case, fit_intercept):
    X, y, weights = noisy(16, {"square": 15, "wide with a huge column": 30}.get(case, 4))
    alpha = 1.0
    if case == "wild cell":
        X[3, 1] = 1e9
    elif case == "square":
        X *= 1e7
    elif case == "lone category":
        X[:, 3] = np.arange(16) == 5
        alpha = 1e-9
    else:
        X[:, 5] *= 1e9
    model = rm.RidgeCV([alpha], fit_intercept=fit_intercept, store_cv_results=True).fit(X, y, weights)
    assert_allclose(model.cv_results_[:, 0], left_out_errors(X, y, weights, alpha, fit_intercept), rtol=1e-4)


def test_groups_stay_whole_with_a_number_of_folds():
    X, y, _ = noisy()
    groups = np.arange(60) % 7
    ours, expected = (rm.RidgeCV(cv=cv).fit(X, y, groups=groups) for cv in (3, GroupKFold(3)))
    assert ours.best_score_ == expected.best_score_
    with pytest.raises(ValueError, match="cannot keep groups whole"):
        rm.RidgeCV().fit(X, y, groups=groups)


@pytest.mark.filterwarnings("ignore:The least populated class")
@pytest.mark.parametrize(("scoring", "rare"), [("neg_log_loss", "c"), ("neg_brier_score", "c"), ("f1", "b")])
def test_a_scorer_knows_every_class(scoring, rare):
    X, y, _ = noisy()
    y = np.where(y > 3, "b", "a")
    y[:3] = rare
    settings = {"Cs": [0.1, 1], "l1_ratios": [0], "scoring": scoring, "tol": 1e-10, "use_legacy_attributes": False}
    theirs = linear_model.LogisticRegressionCV(**settings, solver="newton-cholesky").fit(X, y)
    assert_allclose(rm.LogisticRegressionCV(**settings).fit(X, y).scores_, theirs.scores_, atol=1e-6)


@pytest.mark.parametrize("cv", [None, 3])
def test_a_scorer_that_takes_no_weights_warns(cv):
    with pytest.warns(UserWarning, match="takes no sample_weight"):
        assert rm.RidgeCV(scoring="neg_max_error", cv=cv).fit(*noisy()).best_score_ < 0


@pytest.mark.parametrize("request_", [False, "importance"])
def test_a_scorer_gets_what_it_requests(request_):
    X, y, weights = noisy()
    params = {"importance": weights[::-1]} if request_ else {}
    with config_context(enable_metadata_routing=True):
        scorer = get_scorer("neg_mean_absolute_error").set_score_request(sample_weight=request_)
        model = rm.RidgeCV([1.0], scoring=scorer, cv=2).fit(X, y, weights, **params)
    errors = []
    for train, test in KFold(2).split(X):
        residuals = rm.Ridge().fit(X[train], y[train], weights[train]).predict(X[test]) - y[test]
        errors.append(np.average(np.abs(residuals), weights=weights[::-1][test] if request_ else None))
    assert model.best_score_ == pytest.approx(-np.mean(errors))


def test_a_choice_with_no_scores_is_refused():
    X, y, _ = noisy()
    with pytest.raises(ValueError, match="No C has a score"):
        rm.LogisticRegressionCV(Cs=2, scoring=lambda *_: np.nan).fit(X, y > 3)
