"""LinearSVC and LinearSVR, by each of the methods for a piecewise loss."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from linear_reference import (
    KINDS,
    LOSSES,
    awkward_features,
    noisy_targets,
    optimal_svm_objective,
    svm_objective,
)
from numpy.testing import assert_allclose, assert_array_equal
from reference import blobs, column, wave
from scipy import sparse
from sklearn import svm

from riskmin import SVC, SVR, LinearSVC, LinearSVR, QuantileRegressor, losses
from riskmin._problem import Penalty, Problem
from riskmin._runtime.workers import Workers
from riskmin._solvers.linear.interior_point import InteriorPoint
from riskmin._solvers.solution import Limits, Stop
from riskmin._spaces.design import design_of
from riskmin.certificate import Tolerance, certify_piecewise


def linear_svm(loss, **settings):
    return LinearSVC(loss=loss, **settings) if "hinge" in loss else LinearSVR(loss=loss, epsilon=0.2, **settings)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:The fit of .* is flat")  # as some are, at C=0.01 on four rows
@pytest.mark.parametrize("loss", LOSSES)
@given(
    st.integers(0, 2**32),
    st.sampled_from(KINDS),
    st.sampled_from([4, 30]),
    st.sampled_from([0.01, 1, 30]),
    st.booleans(),
)
def test_small_svms_are_exact(loss, seed, kind, n_rows, C, intercept):
    random = np.random.default_rng(seed)
    X = awkward_features(random, n_rows, 5, kind)
    y = noisy_targets(random, X, loss)
    weights = random.uniform(0.2, 2, n_rows)
    model = linear_svm(loss, C=C, fit_intercept=intercept).fit(X, y, weights)
    objective = svm_objective(model, X, y, weights)
    certificate = model.certificate_
    assert_allclose(objective, optimal_svm_objective(model, X, y, weights), rtol=1e-8, atol=1e-9)
    assert_allclose([certificate.objective, certificate.lower_bound], objective, rtol=1e-9, atol=1e-12)


@pytest.mark.slow
@pytest.mark.parametrize("C", [1, 1e3])
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("n_features", [10, 2000, "sparse"])
@pytest.mark.parametrize("loss", LOSSES)
def test_the_bound_and_the_objective_enclose_the_optimum(loss, n_features, intercept, C):
    random = np.random.default_rng(0)
    if n_features == "sparse":
        X = sparse.random_array((270, 900), density=0.01, rng=random, format="csr")
    else:
        X = (random.normal(size=(270, n_features)) + 1) / np.sqrt(n_features)
    y = noisy_targets(random, X, loss)
    weights = random.uniform(0.2, 2, 270)
    model = linear_svm(loss, C=C, fit_intercept=intercept).fit(X, y, weights)
    optimum = optimal_svm_objective(model, X, y, weights)
    certificate = model.certificate_
    assert_allclose(certificate.objective, svm_objective(model, X, y, weights), rtol=1e-9)
    assert certificate.lower_bound * (1 - 1e-8) <= optimum <= certificate.objective * (1 + 1e-8)
    assert certificate.gap <= 1e-4


@pytest.mark.parametrize("loss", LOSSES)
def test_the_interior_point_method_by_itself(loss):
    random = np.random.default_rng(1)
    X = awkward_features(random, 80, 5, "dependent")
    y = noisy_targets(random, X, loss)
    weights = random.lognormal(0, 2, 80)
    model = linear_svm(loss)
    design, scaling = design_of(X, None, Workers(), intercept=True, copy=True)
    loss_object = losses.as_loss(loss) if "hinge" in loss else type(losses.as_loss(loss))(model.epsilon)
    problem = Problem(design, loss_object, y, weights, Penalty().scaled(scaling))
    solver = InteriorPoint(problem, Limits(Tolerance(1e-4), 60), np.zeros(scaling.n_columns), 1.0, 0)
    assert solver.run(1e-10) is Stop.SOLVED
    certificate = certify_piecewise(problem, solver.w, solver.duals, 1e-8)
    assert_allclose([certificate.objective, certificate.lower_bound], optimal_svm_objective(model, X, y, weights), 1e-8)


@pytest.mark.slow
@given(st.integers(0, 2**32), st.sampled_from([1e-6, 1e-2, 1]))
def test_the_bound_holds_for_any_coefficients_and_duals(seed, noise):
    X, y = blobs(40)
    random = np.random.default_rng(seed)
    y = 2.0 * y - 1
    model = LinearSVC(loss="hinge", warm_start=True)
    design, scaling = design_of(X, None, Workers(), intercept=True, copy=True)
    w = scaling.to_design(model.fit(X, y).coef_, model.intercept_)[0] + noise * random.normal(size=5)
    problem = Problem(design, losses.Hinge(), y, np.ones(40), Penalty().scaled(scaling))
    certificate = certify_piecewise(problem, w, model._unit_duals[0] + noise * random.normal(size=40), 1e-9)
    assert certificate.lower_bound <= optimal_svm_objective(model, X, y, np.ones(40)) + 1e-9
    assert not certificate.converged


@pytest.mark.parametrize("n_rows", [200, 20_000])
def test_they_agree_with_the_linear_kernel(n_rows):
    X, y = blobs(n_rows, 2, 2, spread=0.6)
    Z, z = wave(n_rows, 2)
    for ours, theirs, data in (
        (LinearSVC(loss="hinge", tol=1e-10), SVC(kernel="linear", tol=1e-8), (X, y)),
        (LinearSVR(epsilon=0.9, tol=1e-10), SVR(kernel="linear", epsilon=0.9, tol=1e-8), (Z, z)),
    ):
        assert_allclose(np.ravel(ours.fit(*data).coef_), np.ravel(theirs.fit(*data).coef_), atol=1e-6)
        assert_allclose(ours.intercept_, theirs.intercept_, atol=1e-6)
        assert_allclose(ours.margin_, theirs.margin_, rtol=1e-5)


@pytest.mark.parametrize("loss", LOSSES)
def test_without_an_intercept_they_agree_with_scikit_learn(loss):
    X, y = blobs(150, 3) if "hinge" in loss else wave(150)
    ours = linear_svm(loss, fit_intercept=False)
    theirs = getattr(svm, type(ours).__name__)()
    expected = theirs.get_params() | {"loss": loss, "fit_intercept": False}
    if "epsilon" in expected:
        expected["epsilon"] = ours.epsilon
    assert ours.get_params().items() >= expected.items()
    theirs.set_params(**expected)
    theirs.set_params(tol=1e-9, max_iter=10**6, random_state=0).fit(X, y)
    assert_allclose(ours.fit(X, y).coef_, theirs.coef_, atol=1e-6)


@pytest.mark.filterwarnings("ignore:The fit of .* is flat")
def test_an_undetermined_intercept_is_the_middle_of_its_interval():
    assert_allclose(
        LinearSVC(loss="hinge", C=0.01).fit(column(0, 4), [0, 1]).decision_function(column(2)), 0, atol=1e-12
    )
    assert_allclose(LinearSVR(epsilon=10).fit(column(0, 1, 2), [1, 2, 7]).intercept_, 4)


@pytest.mark.parametrize("loss", LOSSES)
def test_unscaled_features_and_a_large_C(loss):
    random = np.random.default_rng(0)
    X = awkward_features(random, 2000, 12, "one-hot")
    y = noisy_targets(random, X, loss)
    units = 10.0 ** random.integers(0, 7, 13)
    plain = linear_svm(loss, C=1e6).fit(X, y)
    scaled = linear_svm(loss, C=1e6).fit(X * units, y)
    assert_allclose(scaled.certificate_.objective, plain.certificate_.objective, rtol=2e-4)


@pytest.mark.slow
@pytest.mark.parametrize("loss", ["hinge", "epsilon_insensitive"])
def test_timestamps_beside_many_sparse_columns(loss):
    random = np.random.default_rng(0)
    words = sparse.random_array((1500, 1400), density=0.01, rng=random, format="csr")
    days = random.uniform(0, 365, (1500, 1))
    y = noisy_targets(random, words, loss)
    seconds, in_days = (linear_svm(loss).fit(sparse.hstack([words, 1.7e9 + unit * days]), y) for unit in (86400, 1))
    assert_allclose(seconds.certificate_.objective, in_days.certificate_.objective, rtol=2e-4)


@pytest.mark.parametrize("model", [LinearSVR(tol=1e-9), QuantileRegressor()])
def test_one_missing_timestamp_in_the_target(model):
    X, y = wave(501)
    y = np.append(-50, np.round(y[1:] * 256) / 256)
    expected = model.fit(X, y).coef_
    assert_allclose(model.fit(X, np.append(0, y[1:] + 1.7e12)).coef_, expected, rtol=1e-8)


@pytest.mark.parametrize("model", [LinearSVC(loss="hinge", tol=1e-12), LinearSVR(tol=1e-12), QuantileRegressor()])
@pytest.mark.parametrize("last", [0, 1])
def test_tall_rows_of_zeros_with_no_intercept(last, model):
    X = np.zeros((6000, 3))
    y = np.arange(6000) % 2
    X[-1, 0] = last
    assert_allclose(np.ravel(model.set_params(fit_intercept=False).fit(X, y).coef_), [last, 0, 0], atol=1e-6)


def test_an_unscaled_column_beside_sparse_ones():
    random = np.random.default_rng(0)
    words = sparse.random_array((280, 2000), density=0.01, rng=random)
    X = sparse.hstack([words, 300 * random.lognormal(size=(280, 1))], format="csr")
    y = noisy_targets(random, words.tocsr(), "hinge")
    model = LinearSVC(loss="hinge").fit(X, y)
    assert_allclose(svm_objective(model, X, y, np.ones(280)), optimal_svm_objective(model, X, y, np.ones(280)), 1e-4)


def test_a_loss_object_is_as_its_name():
    X, y = wave(50)
    assert_array_equal(
        LinearSVR(loss=losses.EpsilonInsensitive(0.3)).fit(X, y).coef_, LinearSVR(epsilon=0.3).fit(X, y).coef_
    )
    assert_array_equal(LinearSVC(loss=losses.Hinge()).fit(X, y > 0).coef_, LinearSVC(loss="hinge").fit(X, y > 0).coef_)
