"""LinearRegression and Ridge, by each of their solvers."""

import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from linear_reference import KINDS, awkward_features, exact_least_squares, plain_least_squares
from numpy.testing import assert_allclose, assert_array_equal
from reference import wave
from scipy import sparse
from sklearn import linear_model
from sklearn.exceptions import ConvergenceWarning

from benchmarks import nist
from riskmin import LinearRegression, Ridge
from riskmin._spaces.design import qr


@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("name", nist.NAMES)
def test_nist(name, storage, data_file):
    case = nist.read(data_file(f"nist/{name}.dat"))
    model = LinearRegression(fit_intercept=case.has_intercept).fit(storage(case.X), case.y)
    found = nist.parameters(case, model.coef_, model.intercept_)
    assert nist.digits(found, case.values) >= (7 if name == "Filip" else 12)
    exact = exact_least_squares(case.X, case.y, intercept=case.has_intercept)
    assert_allclose(found, nist.parameters(case, *exact), rtol=1e-13 if name == "Filip" else 5e-16)
    errors = nist.parameters(case, *model.standard_errors())
    atol = 0 if case.errors.any() else 1e-13
    assert_allclose(errors, case.errors, rtol=1e-6 if name == "Filip" else 1e-10, atol=atol)


@pytest.mark.parametrize("degree", [3, 6, 9])
def test_polynomials_with_large_residuals_to_the_last_digit(degree):
    random = np.random.default_rng(degree)
    X = random.uniform(1, 4, (40, 1)) ** np.arange(1, degree + 1)
    y = X.sum(axis=1) + 1e4 * random.normal(size=40)
    weights = random.uniform(0.1, 3, 40)
    model = LinearRegression().fit(X, y, weights)
    slopes, intercept = exact_least_squares(X, y, weights)
    assert_allclose([*model.coef_, model.intercept_], [*slopes, intercept], rtol=1e-15)


@given(
    st.integers(0, 2**32),
    st.sampled_from(KINDS),
    st.sampled_from([2, 5, 20]),
    st.sampled_from([0, 1e-6, 3]),
    st.booleans(),
)
def test_the_exact_answer_of_least_norm_in_any_units(seed, kind, n_rows, alpha, intercept):
    random = np.random.default_rng(seed)
    X = awkward_features(random, n_rows, 3, kind)
    units = 2.0 ** random.integers(-15, 15, X.shape[1])
    y = random.normal(size=n_rows)
    weights = random.integers(1, 4, n_rows)
    model = Ridge(alpha, fit_intercept=intercept).fit(X * units, y, weights)
    slopes, offset = exact_least_squares(X * units, y, weights, alpha, intercept)
    assert_allclose(model.coef_ * units, slopes * units, atol=1e-10 * np.abs(slopes * units).max() + 1e-15)
    assert_allclose(model.predict(X * units), X * units @ slopes + offset, atol=1e-9)
    assert model.rank_ == np.linalg.matrix_rank(X - X[0] if intercept else X, tol=1e-10)


@pytest.mark.slow
@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("kind", [*KINDS, "nearly dependent"])
def test_tall_problems_go_through_the_gram_matrix_when_that_is_safe(kind, storage):
    random = np.random.default_rng(0)
    X = awkward_features(random, 40_000, 20, kind)
    if kind == "nearly dependent":
        X[:, 1] = X[:, 0] + 1e-7 * X[:, 1]
    y = X @ random.normal(size=X.shape[1]) + random.normal(size=len(X))
    weights = random.integers(0, 3, len(X))
    model = LinearRegression().fit(storage(X), y, weights)
    slopes, intercept = plain_least_squares(X, y, weights)
    rtol = 1e-6 if kind == "nearly dependent" else 0
    assert_allclose([*model.coef_, model.intercept_], [*slopes, intercept], rtol=rtol, atol=1e-10)


def test_a_column_that_differs_only_by_the_rounding_of_its_offset_is_dependent():
    X, y = wave(50, 1)
    model = LinearRegression().fit(np.hstack([X, X + 1e6]), y)
    assert model.rank_ == 1
    assert_allclose(model.coef_, np.full(2, LinearRegression().fit(X, y).coef_[0] / 2), rtol=1e-8)


@pytest.mark.slow
@pytest.mark.parametrize("solver", ["direct", "iterative", "gd"])
@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("alpha", [0.0, 2.0])
@pytest.mark.parametrize("n_rows", [8, 100])
def test_every_solver_reaches_the_answer_of_least_norm(n_rows, alpha, intercept, storage, solver):
    random = np.random.default_rng(n_rows)
    X = awkward_features(random, n_rows, 12, "dependent") * np.append(np.ones(14), 0.3)
    Y = random.normal(size=(n_rows, 2)) * [1, 1e6]
    weights = random.uniform(0.5, 2, n_rows)
    model = Ridge(alpha, fit_intercept=intercept, solver=solver).fit(storage(X), Y, weights)
    for k, y in enumerate(Y.T):
        slopes, offset = plain_least_squares(X, y, weights, alpha, intercept)
        assert_allclose([*model.coef_[k], model.intercept_[k]], [*slopes, offset], atol=1e-8 * np.abs(y).max())
        objective = weights @ (y - X @ slopes - offset) ** 2 + alpha * slopes @ slopes
        assert_allclose(model.certificate_.parts[k].objective, objective, atol=1e-15 * y @ y)
    assert (model.certificate_.kind, model.solver_) == ("duality-gap" if alpha else "residual", solver)


def test_a_very_light_row_still_sets_a_slope_at_an_offset():
    assert_allclose(LinearRegression().fit([[1.7e9], [1.7e9 + 1]], [0, 1], [1, 1e-14]).coef_, [1])


def test_gradient_descent_is_plain_and_records_its_risk():
    X, y = wave(60)
    X *= [1, 3, 0.5]
    model = LinearRegression(solver="gd").fit(X + 1e6, y)
    centred = X - X.mean(axis=0)
    step = 1 / np.linalg.eigvalsh(centred.T @ centred)[-1]
    w = np.zeros(3)
    curve = []
    for _ in range(20):
        residual = y - y.mean() - centred @ w
        curve.append(np.mean(residual**2))
        w += step * centred.T @ residual
    assert_allclose(model.risk_curve_[:20], curve, rtol=1e-8)
    assert (np.diff(model.risk_curve_) <= 1e-15).all()
    assert len(model.risk_curve_) == model.n_iter_[0] + 1


def test_gradient_descent_on_unscaled_features_says_so():
    X, y = wave(60)
    with pytest.warns(ConvergenceWarning, match="one scale"):
        assert not LinearRegression(solver="gd", max_iter=500).fit(X * [1e7, 1, 1], y).certificate_.converged


def test_very_many_features_are_never_squared():
    random = np.random.default_rng(0)
    X = sparse.random_array((500, 200_000), density=5e-4, rng=random, format="csr")
    y = random.normal(size=500)
    model = LinearRegression().fit(X, y)
    centring = np.eye(500) - 1 / 500
    expected = X.T @ (centring @ np.linalg.pinv(centring @ (X @ X.T).toarray() @ centring, rcond=1e-10) @ y)
    assert (model.solver_, model.rank_) == ("iterative", None)
    assert_allclose(model.coef_, expected, atol=1e-9)
    with pytest.raises(ValueError, match="solver='direct'"):
        model.standard_errors()


@pytest.mark.slow
@pytest.mark.parametrize("form", [np.asarray, np.asfortranarray, np.float32])
def test_dense_rows_are_not_copied(form):
    X, y = wave(100_000, 100)
    X = form(X + 50)
    LinearRegression().fit(X[:2000], y[:2000])
    tracemalloc.start()
    LinearRegression(n_jobs=2).fit(X, y, np.arange(len(y)) % 5)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes / 3


def test_ridge_matches_scikit_learn_with_an_alpha_for_each_target():
    X, y = wave(50)
    Y = np.column_stack([y, y**2, -y])
    alphas = np.array([0.5, 30, 0.5])
    ours = Ridge(alphas).fit(X, Y)
    theirs = linear_model.Ridge(alphas).fit(X, Y)
    assert_allclose(ours.coef_, theirs.coef_)
    assert_allclose(ours.intercept_, theirs.intercept_)


@pytest.mark.parametrize("estimator", [LinearRegression, Ridge])
def test_a_target_of_one_column_is_laid_out_as_in_scikit_learn(estimator):
    X, y = wave(9)
    ours = estimator().fit(X, y[:, None])
    theirs = getattr(linear_model, estimator.__name__)().fit(X, y[:, None])
    assert_allclose(ours.coef_, theirs.coef_, strict=True)
    assert_allclose(ours.intercept_, theirs.intercept_, strict=True)
    assert_allclose(ours.predict(X), theirs.predict(X), strict=True)


def test_r_factors_merge():
    X, _ = wave(50, 6)
    merged = qr.merge(np.linalg.qr(X[:4], mode="r"), np.linalg.qr(X[4:], mode="r"))
    assert_array_equal(merged, np.triu(merged))
    assert_allclose(merged.T @ merged, X.T @ X)


def test_iterating_does_not_stop_while_a_small_residual_can_still_fall():
    random = np.random.default_rng(0)
    start = 1.7e9 + random.integers(3e7, size=300)
    duration = random.integers(100, size=300)
    model = LinearRegression(solver="iterative").fit(np.column_stack([start, start + duration]), start + 2 * duration)
    assert_allclose(model.coef_, [-1, 2], rtol=1e-4)


@pytest.mark.slow
def test_auto_falls_back_on_a_factor_when_iterating_stalls():
    random = np.random.default_rng(0)
    X = sparse.random_array((1600, 2100), density=0.01, rng=random, format="csr") * np.logspace(0, 5, 2100)
    y = random.normal(size=1600)
    model = LinearRegression(fit_intercept=False).fit(X, y)
    assert (model.solver_, model.rank_) == ("direct", 1600)
    q, r = np.linalg.qr(X.T.toarray())  # the rows are independent, so this gives the least norm
    assert_allclose(model.coef_, q @ np.linalg.solve(r.T, y), atol=1e-7 * np.abs(model.coef_).max())


def test_a_penalty_on_a_feature_of_tiny_units():
    assert_allclose(Ridge().fit([[1e-200], [2e-200], [5e-200]], [1, 2, 6]).predict([[1e-200]]), 3)
