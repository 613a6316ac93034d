"""L1 and elastic-net penalties and positive coefficients, against peers, linear programs and the KKT conditions."""

import cvxopt
import numpy as np
import pandas as pd
import pytest
from estimators import data, fitted, over
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from reference import blobs, dense, wave
from scipy import optimize, sparse
from sklearn import datasets, linear_model, svm
from sklearn.base import clone, is_classifier
from sklearn.model_selection import GridSearchCV, KFold

import riskmin as rm
from riskmin import losses


def sparse_problem(n_rows, n_features, density=1.0, seed=0):
    """Features that are correlated and not centred, of which one in ten matters."""
    random = np.random.default_rng(seed)
    X = random.normal(size=(n_rows, n_features)) + random.normal(0.5, 0.5, size=(n_rows, 1))
    X *= random.random(X.shape) < density
    y = X[:, ::10] @ random.normal(size=len(X.T[::10])) + random.normal(size=n_rows)
    return X if density == 1 else sparse.csr_array(X), y + 3


def classes_of(y, n_classes):
    return np.digitize(y, np.quantile(y, np.arange(1, n_classes) ** 1.2 / n_classes**1.2))


def assert_kkt(X, slopes, coef, l1, l2, atol):
    """`slopes` are the weighted loss's in the scores, with a column for each row of `coef`."""
    gradient = (X.T @ slopes).T + l2 * coef
    assert_allclose(slopes.sum(axis=0), 0, atol=atol)
    assert_allclose(gradient[coef != 0], -l1 * np.sign(coef[coef != 0]), atol=atol)
    assert (np.abs(gradient[coef == 0]) <= l1 + atol).all()


# The squared loss.


def test_orthogonal_features_are_soft_thresholded():
    X = np.linalg.qr(np.column_stack([np.ones(16), wave(16, 5)[0]]))[0][:, 1:] * 4
    y = X @ [3.0, -2.0, 0.5, -0.99, 1.01] + 7
    assert_allclose(rm.Lasso().fit(X, y).coef_, [2, -1, 0, 0, 0.01], rtol=1e-11)
    assert_allclose(rm.Lasso(positive=True).fit(X, y).coef_, [2, 0, 0, 0, 0.01], rtol=1e-11)
    assert_allclose(rm.ElasticNet(2.0).fit(X, y).coef_, [1, -0.5, 0, 0, 0.005], rtol=1e-11)


@pytest.mark.slow
@pytest.mark.parametrize(("shape", "density"), [((80, 12), 1.0), ((260, 400), 1.0), ((500, 1500), 0.05)])
@pytest.mark.parametrize(
    "options", [{"l1_ratio": 1.0}, {"l1_ratio": 0.3, "fit_intercept": False}, {"l1_ratio": 0.9, "positive": True}]
)
def test_the_elastic_net_is_scikit_learns(shape, density, options):
    X, y = sparse_problem(*shape, density)
    weights = np.arange(len(y)) % 4 * 2.5
    ours = rm.ElasticNet(0.3 * density, tol=1e-12, **options).fit(X, y, weights)
    theirs = linear_model.ElasticNet(0.3 * density, tol=1e-13, max_iter=10**5, **options).fit(X, y, weights)
    assert_allclose(ours.coef_, theirs.coef_, atol=1e-5)
    assert_array_equal(ours.coef_ == 0, theirs.coef_ == 0)
    assert ours.intercept_ == pytest.approx(theirs.intercept_, abs=1e-5)
    ratio = options["l1_ratio"]
    penalty = ratio * np.abs(ours.coef_).sum() + (1 - ratio) * np.square(ours.coef_).sum() / 2
    loss = np.average(np.square(y - ours.predict(X)), weights=weights) / 2
    assert ours.certificate_.objective == pytest.approx(loss + 0.3 * density * penalty, rel=1e-12)


@pytest.mark.parametrize("n_targets", [None, 1, 3])
def test_the_attributes_have_scikit_learns_shapes(n_targets):
    X, y = wave(50, 6)
    y = y if n_targets is None else y[:, None] * np.arange(1, n_targets + 1)
    options = {"alpha": 0.1, "precompute": True, "selection": "random", "random_state": 0, "tol": 1e-12}
    ours = rm.Lasso(**options).fit(X, y, check_input=True)
    theirs = linear_model.Lasso(**options).fit(X, y)
    for name in ("coef_", "intercept_", "n_iter_", "dual_gap_", "sparse_coef_"):
        assert np.shape(getattr(ours, name)) == np.shape(getattr(theirs, name)), name
    assert_allclose(ours.predict(X), theirs.predict(X), atol=1e-8)
    assert_allclose(ours.sparse_coef_.toarray(), np.atleast_2d(ours.coef_))
    assert np.max(ours.dual_gap_) < 1e-12


def test_the_ends_of_the_elastic_net_are_least_squares_and_ridge():
    X, y = wave(50, 6)
    assert_allclose(rm.Lasso(0).fit(X, y).coef_, rm.LinearRegression().fit(X, y).coef_)
    assert rm.Lasso(0).fit(X, y).dual_gap_ == 0
    assert_allclose(rm.ElasticNet(0.1, l1_ratio=0).fit(X, y).coef_, rm.Ridge(0.1 * 50).fit(X, y).coef_)


@pytest.mark.parametrize("options", [{"l1_ratio": 1.0}, {"positive": True}])
def test_the_path_is_scikit_learns(options):
    X, y = sparse_problem(60, 20)
    alphas, coefs, gaps = rm.Lasso.path(X, y, alphas=8, **options)
    their_alphas, their_coefs, _ = linear_model.enet_path(X, y, alphas=8, tol=1e-13, max_iter=10**5, **options)
    assert_allclose(alphas, their_alphas)
    assert_allclose(coefs, their_coefs, atol=1e-7)
    assert not coefs[:, 0].any()
    assert gaps.max() < 1e-10
    *_, n_iters = rm.Lasso.path(X, y, alphas=alphas[-1:], coef_init=coefs[:, -1], return_n_iter=True, **options)
    assert n_iters[0] <= 1


@pytest.mark.parametrize("shape", [(60, 8), (30, 80), (400, 300)])
@pytest.mark.parametrize("alpha", [0.0, 2.0])
def test_non_negative_least_squares_is_scipys(shape, alpha):
    X, y = sparse_problem(*shape)
    model = rm.Ridge(alpha, positive=True) if alpha else rm.LinearRegression(positive=True)
    model.fit(X, y)
    rows = np.vstack([X - X.mean(axis=0), np.sqrt(alpha) * np.eye(shape[1])])
    coef, norm = optimize.nnls(rows, np.append(y - y.mean(), np.zeros(shape[1])))
    certificate = model.certificate_
    assert_allclose([certificate.objective, certificate.lower_bound], norm**2, rtol=1e-9, atol=1e-20)
    assert (model.coef_ >= 0).all()
    if norm > 1e-6:  # An exact fit is one of many.
        assert_allclose(model.coef_, coef, atol=1e-8)
        assert_array_equal(model.coef_ == 0, coef == 0)


@pytest.mark.parametrize("n_features", [14, 25, 80])
def test_non_negative_least_squares_on_nearly_dependent_columns(n_features):
    random = np.random.default_rng(0)
    X = np.exp(-np.outer(np.linspace(0, 1, 200), np.geomspace(0.1, 30, n_features)))
    y = X @ random.random(n_features) + 1e-7 * random.normal(size=200)
    certificate = rm.LinearRegression(positive=True, fit_intercept=False).fit(X, y).certificate_
    assert certificate.objective == pytest.approx(optimize.nnls(X, y, maxiter=10**4)[1] ** 2, rel=1e-6, abs=0)


def test_positive_coefficients_have_no_classical_standard_errors():
    with pytest.raises(ValueError, match="positive=True"):
        rm.LinearRegression(positive=True).fit(*wave(30, 3)).standard_errors()


# Other smooth losses.


@pytest.mark.parametrize(("shape", "density"), [((90, 10), 1.0), ((250, 500), 1.0), ((600, 900), 0.05)])
@pytest.mark.parametrize(("n_classes", "l1_ratio"), [(2, 1.0), (3, 0.5), (4, 1.0)])
def test_logistic_regression_meets_the_kkt_conditions(shape, density, n_classes, l1_ratio):
    X, y = sparse_problem(*shape, density)
    y = classes_of(y, n_classes)
    weights = np.arange(len(y)) % 3 + 0.5
    model = rm.LogisticRegression(C=0.2, l1_ratio=l1_ratio, tol=1e-12).fit(X, y, weights)
    slopes = 0.2 * weights[:, None] * (model.predict_proba(X) - np.eye(n_classes)[y])
    assert_kkt(X, slopes[:, -len(model.coef_) :], model.coef_, l1_ratio, 1 - l1_ratio, atol=1e-5)
    assert 0 < np.count_nonzero(model.coef_) < model.coef_.size


@pytest.mark.parametrize(("n_classes", "l1_ratio"), [(2, 1.0), (3, 0.4)])
def test_logistic_regression_is_scikit_learns(n_classes, l1_ratio):
    X, y = blobs(90, n_classes, 6, spread=2)
    theirs = linear_model.LogisticRegression(C=0.1, l1_ratio=l1_ratio, solver="saga", tol=1e-10, max_iter=10**5)
    theirs.set_params(random_state=0).fit(X, y)
    ours = rm.LogisticRegression(**theirs.get_params()).fit(X, y)
    assert_allclose(ours.coef_, theirs.coef_, atol=1e-6)
    assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-6)


@pytest.mark.parametrize("l1_ratio", [0.5, 1.0])
def test_a_far_row_that_agrees_does_not_hide_the_others(l1_ratio):
    X, y = blobs(90, 3, 4, spread=2)
    model = rm.LogisticRegression(l1_ratio=l1_ratio).fit(X, y)
    far = 1e20 * np.eye(4)[:1]
    with_far = fitted(model, np.vstack([X, far]), np.append(y, model.predict(far)))
    assert_allclose(with_far.predict_proba(X), model.predict_proba(X), atol=1e-6)


def test_the_ways_to_state_a_logistic_penalty():
    X, y = blobs(90, 2, 6, spread=2)

    def coef(**options):
        return rm.LogisticRegression(**options).fit(X, y).coef_

    lasso = coef(l1_ratio=1, C=0.25)
    assert_array_equal(coef(penalty="l1", C=0.25), lasso)
    assert_array_equal(coef(l1_ratio=1, alpha=4), lasso)
    assert_array_equal(coef(penalty="elasticnet", l1_ratio=1, C=0.25), lasso)
    assert_array_equal(coef(penalty="elasticnet", l1_ratio=0), coef())
    with pytest.warns(UserWarning, match=r"l1_ratio=0\.5 has no effect"):
        assert_array_equal(coef(penalty="l1", l1_ratio=0.5, C=0.25), lasso)
    with pytest.warns(UserWarning, match="has no effect beside penalty='l2'"):
        assert_array_equal(coef(penalty="l2", l1_ratio=0.5), coef())
    with pytest.raises(ValueError, match="l1_ratio must be specified"):
        coef(penalty="elasticnet", l1_ratio=None)


def test_the_squared_hinge_is_scikit_learns():
    X, y = blobs(90, 3, 8, spread=2)
    options = {"penalty": "l1", "C": 0.05, "fit_intercept": False, "tol": 1e-10, "max_iter": 10**5, "random_state": 0}
    assert_allclose(rm.LinearSVC(**options).fit(X, y).coef_, svm.LinearSVC(**options).fit(X, y).coef_, atol=1e-6)


SMOOTH = [losses.Squared(), losses.Huber(0.05), losses.Huber(2.0), losses.SquaredEpsilonInsensitive(0.7)]


@settings(max_examples=40)
@given(
    loss=st.sampled_from(SMOOTH),
    n_rows=st.integers(2, 60),
    n_features=st.integers(1, 150),
    l1_ratio=st.sampled_from([0.1, 0.9, 1.0]),
    C=st.sampled_from([0.01, 1.0, 100.0]),
    seed=st.integers(0, 99),
)
def test_any_smooth_loss_meets_the_kkt_conditions(loss, n_rows, n_features, l1_ratio, C, seed):
    X, y = sparse_problem(n_rows, n_features, seed=seed)
    model = rm.ERMRegressor(loss, "linear", C=C, l1_ratio=l1_ratio).fit(X, y)
    slopes = C * loss.derivative(y, model.predict(X))
    assert_kkt(X, slopes[:, None], model.coef_, l1_ratio, 1 - l1_ratio, atol=1e-6)


# Losses with kinks.


def least_objective(pieces, X, cost, l1, l2):
    """The minimum for the loss max(0, a - s z) summed over `pieces` (a, s), as a linear or quadratic program."""
    n_rows, n_features = X.shape
    scores = np.hstack([X, -X, np.ones((n_rows, 1))])
    n_slacks = n_rows * len(pieces)
    G = np.hstack([np.vstack([-slopes[:, None] * scores for _, slopes in pieces]), -np.eye(n_slacks)])
    h = -np.concatenate([offsets for offsets, _ in pieces])
    prices = np.concatenate([np.full(2 * n_features, l1), [0], np.tile(cost, len(pieces))])
    signs = np.delete(-np.eye(len(prices)), 2 * n_features, axis=0)  # Only the intercept may be negative.
    G = np.vstack([G, signs])
    h = np.append(h, np.zeros(len(signs)))
    if not l2:
        return optimize.linprog(prices, G, h, bounds=(None, None)).fun
    P = np.diag(np.concatenate([np.full(2 * n_features, l2), np.zeros(1 + n_slacks)]))
    options = {"show_progress": False, "abstol": 1e-10, "reltol": 1e-10}
    return cvxopt.solvers.qp(*map(cvxopt.matrix, (P, prices, G, h)), options=options)["primal objective"]


def pieces_of(loss, y):
    ones = np.ones(len(y))
    match loss:
        case losses.Hinge():
            return [(ones, y)]
        case losses.Pinball(quantile=quantile):
            return [(quantile * y, quantile * ones), ((quantile - 1) * y, (quantile - 1) * ones)]
    epsilon = getattr(loss, "epsilon", 0.0)
    return [(y - epsilon, ones), (-y - epsilon, -ones)]


@pytest.mark.parametrize("loss", [losses.Hinge(), losses.Absolute(), losses.Pinball(0.8), losses.EpsilonInsensitive(1)])
@pytest.mark.parametrize(("n_features", "density", "l1_ratio"), [(12, 1.0, 0.6), (12, 1.0, 1.0), (300, 0.1, 1.0)])
def test_a_loss_with_kinks_reaches_the_optimum_of_its_program(loss, n_features, density, l1_ratio):
    X, y = sparse_problem(40, n_features, density)
    weights = np.arange(40) % 3 + 1.0
    estimator = rm.ERMRegressor
    if loss == losses.Hinge():
        estimator = rm.ERMClassifier
        y = 2.0 * classes_of(y, 2) - 1
    model = estimator(loss, "linear", C=0.15, l1_ratio=l1_ratio).fit(X, y, weights)
    coef = dense(model.coef_)[0]
    objective = 0.15 * weights @ loss.value(y, X @ coef + model.intercept_)
    objective += l1_ratio * np.abs(coef).sum() + (1 - l1_ratio) * coef @ coef / 2
    least = least_objective(pieces_of(loss, y), dense(X), 0.15 * weights, l1_ratio, 1 - l1_ratio)
    assert_allclose([objective, model.certificate_.objective, model.certificate_.lower_bound], least, rtol=1e-8)
    assert 0 < np.count_nonzero(coef) == np.count_nonzero(np.abs(coef) > 1e-9) < n_features


@pytest.mark.parametrize("l1_ratio", [0.5, 1.0])
@pytest.mark.parametrize("loss", [losses.Hinge(), losses.Absolute()])
def test_zeros_are_exact_with_most_rows_on_a_kink(loss, l1_ratio):
    for seed in range(12):
        random = np.random.default_rng(seed)
        X = (random.normal(size=(60, 4)) > 0.5).astype(float)
        y = np.maximum(np.round(X[:, 0] + random.normal(size=60) - 1), 0)
        estimator = rm.ERMRegressor
        if loss == losses.Hinge():
            estimator = rm.ERMClassifier
            y = np.where(y > 0, 1.0, -1.0)
        model = estimator(loss, "linear", C=2, l1_ratio=l1_ratio).fit(X, y)
        assert np.count_nonzero(model.coef_) == np.count_nonzero(np.abs(model.coef_) > 1e-9)
        least = least_objective(pieces_of(loss, y), X, np.full(60, 2.0), l1_ratio, 1 - l1_ratio)
        assert_allclose([model.certificate_.objective, model.certificate_.lower_bound], least, rtol=1e-8)


@pytest.mark.parametrize("model", [rm.Lasso(0.001), rm.LogisticRegression(l1_ratio=1), rm.LinearSVC("l1")], ids=str)
def test_the_copy_of_a_column_does_not_enter_by_rounding(model):
    for seed in range(10):
        random = np.random.default_rng(seed)
        X = np.tile(random.random((500, 10)) < 0.3, 2).astype(float)
        y = (2 * X[:, 0] + random.normal(size=500) > 1).astype(float)
        coef = fitted(model, X, y).coef_
        assert 0 < np.count_nonzero(coef) == np.count_nonzero(np.abs(coef) > 1e-13)


def test_the_hinge_of_linear_svc_is_that_of_erm():
    X, y = blobs(80, 2, 8, spread=3)
    general = rm.ERMClassifier("hinge", "linear", C=0.1, l1_ratio=1).fit(X, y)
    assert_allclose(rm.LinearSVC("l1", "hinge", C=0.1).fit(X, y).coef_, general.coef_, atol=1e-10)


@pytest.mark.parametrize("options", [{}, {"kernel": "linear", "landmarks": 5}])
@pytest.mark.parametrize("estimator", [rm.ERMClassifier, rm.ERMRegressor])
def test_an_l1_term_needs_the_features_themselves(estimator, options):
    with pytest.raises(ValueError, match=r"l1_ratio=0\.5 .* Use kernel='linear'"):
        estimator(l1_ratio=0.5, **options).fit(*blobs(30, 2))


@pytest.mark.parametrize("loss", ["squared", "huber", "absolute"])
def test_the_default_cost_follows_the_units_of_y(loss):
    X, y = wave(60, 5)
    model = rm.ERMRegressor(loss, "linear", l1_ratio=1)
    assert_allclose(fitted(model, X, 1024 * y).coef_, 1024 * fitted(model, X, y).coef_, rtol=1e-8)


@pytest.mark.parametrize("loss", [losses.Hinge(), losses.Pinball(0.3), losses.EpsilonInsensitive(1)])
def test_the_penalty_as_rows_finishes_what_rounded_kinks_leave(loss, monkeypatch):
    X, y = sparse_problem(50, 400)
    estimator = rm.ERMRegressor
    if loss == losses.Hinge():
        estimator = rm.ERMClassifier
        y = 2.0 * classes_of(y, 2) - 1
    monkeypatch.setattr("riskmin._solvers.linear.l1.augmented_lagrangian._MAX_ROUNDS", 1)
    certificate = estimator(loss, "linear", C=1, l1_ratio=1).fit(X, y).certificate_
    least = least_objective(pieces_of(loss, y), X, np.ones(50), 1.0, 0.0)
    assert_allclose([certificate.objective, certificate.lower_bound], least, rtol=1e-8)


# Every sparse model.

SPARSE_MODELS = [
    rm.Lasso(0.05),
    rm.ElasticNet(0.05, positive=True),
    rm.LinearRegression(positive=True),
    rm.LogisticRegression(l1_ratio=1),
    rm.LogisticRegression(l1_ratio=0.5),
    rm.LinearSVC("l1"),
    rm.LinearSVC("l1", "hinge", C=0.1),
    rm.QuantileRegressor(alpha=0.05),
]


@pytest.mark.slow
@over(SPARSE_MODELS)
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_the_bound_of_an_unfinished_fit_is_true(model):
    X, y = sparse_problem(70, 400)
    y = classes_of(y, 3) if is_classifier(model) else y
    least = fitted(model, X, y).certificate_.objective
    for limit in ({"time_limit": 0}, {"max_iter": 1}, {"max_iter": 2}):
        certificate = fitted(model, X, y, **limit).certificate_
        assert certificate.lower_bound <= least * (1 + 1e-12)
        assert certificate.objective >= least * (1 - 1e-4)


@over(SPARSE_MODELS)
def test_raw_columns_with_copies_constants_and_offsets_converge(model):
    X, y = datasets.load_wine(return_X_y=True)
    X = np.column_stack([X, X[:, :2], -X[:, 12], np.ones(178), 1.7e9 + 1e6 * X[:, 3], np.eye(3)[np.arange(178) % 3]])
    X[7, 4] = 1e9
    assert fitted(model, X, y).certificate_.converged


@over([rm.Lasso(1e-6), rm.Ridge(1e-6, positive=True), rm.LinearSVC("l1", C=1e4)])
def test_a_model_that_nearly_interpolates_converges(model):
    X, y = sparse_problem(150, 600, 0.03)
    model = fitted(model, X, classes_of(y, 2) if is_classifier(model) else y)
    assert model.certificate_.converged
    assert np.max(model.n_iter_) < 40


@over([rm.Lasso(0.5), rm.LogisticRegression(l1_ratio=1, C=0.02)])
@pytest.mark.parametrize(("offset", "least_weight"), [(0.0, 1), (2.0**12, 1), (2.0**12, 0)])
def test_a_large_problem_is_the_same_in_any_storage_and_on_any_threads(model, offset, least_weight):
    X, y = sparse_problem(300, 500)
    X = np.round(X * 256) / 256
    X[:, 0] += offset
    X[:, 1] = 0.0
    y = classes_of(y, 3) if is_classifier(model) else y
    weights = np.arange(300) % 5 + least_weight
    coef = fitted(model, X, y, weights, n_jobs=1).coef_
    assert_array_equal(fitted(model, X, y, weights, n_jobs=3).coef_, coef)
    for store in (np.float32, np.asfortranarray, sparse.csr_array):
        assert_allclose(fitted(model, store(X), y, weights).coef_, coef, atol=1e-8)


@over([rm.Lasso(0.01), rm.LogisticRegression(l1_ratio=1), rm.LinearSVC("l1", "hinge")])
def test_a_warm_start_at_the_answer_has_little_to_do(model):
    X, y = sparse_problem(100, 400)
    y = classes_of(y, 2) if is_classifier(model) else y
    model = fitted(model, X, y, warm_start=True)
    coef = model.coef_
    n_iter = np.max(model.n_iter_)
    model.fit(X, y)
    assert np.max(model.n_iter_) < n_iter / 2
    assert_allclose(model.coef_, coef, atol=1e-8)


@pytest.mark.parametrize("loss", ["squared_hinge", "log"])
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("n_classes", [2, 4])
def test_the_first_feature_enters_at_l1_min_c(loss, fit_intercept, n_classes):
    X, y = sparse_problem(600, 200, 0.1)
    y = classes_of(y, n_classes)
    weights = np.arange(600) % 3
    C = rm.l1_min_c(X, y, loss=loss, fit_intercept=fit_intercept, sample_weight=weights)
    model = (rm.LogisticRegression if loss == "log" else rm.LinearSVC)(penalty="l1", fit_intercept=fit_intercept)
    assert not fitted(model, X, y, weights, C=C).coef_.any()
    assert fitted(model, X, y, weights, C=1.0001 * C).coef_.any()
    if n_classes == 2 and not fit_intercept:
        options = {"loss": loss, "fit_intercept": False}
        assert rm.l1_min_c(X, y, **options) == pytest.approx(svm.l1_min_c(X, y, **options))


def test_l1_min_c_refuses_what_has_no_answer():
    with pytest.raises(ValueError, match="0 at any C"):
        rm.l1_min_c(np.ones((4, 2)), [0, 1, 0, 1])
    with pytest.raises(ValueError, match="'squared_hinge' or 'log'"):
        rm.l1_min_c(np.eye(2), [0, 1], loss="hinge")


# Searches and tables.

SEARCHED = [
    rm.Lasso(),
    rm.ElasticNet(positive=True),
    rm.LogisticRegression(l1_ratio=0.5),
    rm.LogisticRegression(l1_ratio=1, alpha=2.0),
    rm.LinearSVC("l1"),
    rm.ERMRegressor("huber", "linear", l1_ratio=1),
    rm.QuantileRegressor(0.3),
]


@pytest.mark.slow
@over(SEARCHED)
def test_the_automatic_grid_starts_where_the_first_feature_enters(model):
    X, y = data(model, 61)
    first, second, *_ = rm.SearchCV(model, cv=2).fit(X, y).cv_results_["params"]
    assert not fitted(model, X, y, **first).coef_.any()
    assert fitted(model, X, y, **second).coef_.any()


@pytest.mark.slow
@over([rm.Lasso(), rm.QuantileRegressor(), rm.LogisticRegression(l1_ratio=1)])
@pytest.mark.filterwarnings("ignore:The best point lies on the edge")
def test_a_warm_path_scores_as_separate_fits_do(model):
    X, y = sparse_problem(60, 150)
    y = classes_of(y, 3) if is_classifier(model) else y
    options = {"cv": KFold(2), "scoring": "neg_log_loss" if is_classifier(model) else "r2"}
    searches = [kind(model, {"alpha": [0.3, 0.1, 0.03]}, **options).fit(X, y) for kind in (rm.SearchCV, GridSearchCV)]
    assert_allclose(*(search.cv_results_["mean_test_score"] for search in searches), rtol=1e-6)


def test_a_search_on_noise_chooses_the_constant_in_silence():
    X, _ = datasets.load_diabetes(return_X_y=True)
    y = np.random.default_rng(0).normal(size=(2, len(X)))[1]
    assert not rm.SearchCV(rm.Lasso()).fit(X, y).best_estimator_.coef_.any()


def test_the_automatic_grid_frees_the_ridge_term_in_any_units_of_y():
    X, y = sparse_problem(100, 5)
    y += 4 * X[:, 3]
    assert rm.SearchCV(rm.ElasticNet(), cv=3).fit(X, 1e6 * y).best_score_ > 0.9


def test_a_table_model_selects_features_and_is_diagnosed():
    X, y = sparse_problem(120, 8)
    y += 4 * X[:, 3]
    table = pd.DataFrame(X).add_prefix("x").assign(colour=["red", "green", "blue"] * 40)
    search = rm.SearchCV(rm.TableRegressor(rm.Lasso()), cv=3).fit(table, y)
    assert search.best_score_ > 0.9
    assert not search.best_estimator_.estimator_.coef_.all()
    crushed = clone(search.estimator).set_params(estimator__alpha=100.0)
    assert "lower estimator__alpha" in str(rm.diagnose(crushed, table, y))


def test_a_c_beside_no_penalty_draws_a_warning():
    with pytest.warns(UserWarning, match="penalty=None will ignore the C of 4"):
        rm.LogisticRegression(penalty=None, C=4).fit([[0], [0], [1], [1]], [0, 1, 0, 1])
