"""Poisson, gamma and Tweedie regression, with features and with kernels."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from reference import kernel_matrix
from scipy import sparse
from scipy.optimize import minimize
from sklearn import linear_model
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import d2_tweedie_score, mean_tweedie_deviance

import riskmin as rm
from riskmin.losses import Gamma, Poisson, Tweedie

FAMILIES = [(0, "identity"), (0, "log"), (-1, "identity"), (1, "log"), (1, "identity"), (1.5, "log"), (2, "log")]
FAMILIES += [(3, "log")]


def amounts(power, n_rows=200, seed=0):
    """Rows, targets that are 0 now and then if the power allows it, and weights."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 3))
    y = np.exp(1 + X @ [0.2, -0.1, 0.0]) * rng.gamma(5, 0.2, n_rows)
    return X, y * (rng.random(n_rows) > 0.1 * (power < 2)), rng.uniform(0.5, 2, n_rows)


@pytest.mark.parametrize("power", [-1, 0, 1, 1.01, 1.5, 2, 3])
def test_the_loss_is_half_of_scikit_learns_deviance(power):
    _, y, weights = amounts(power)
    y = y - (power <= 0)
    means = np.linspace(0.1, 9, len(y))
    expected = mean_tweedie_deviance(y, means, sample_weight=weights, power=power) / 2
    assert np.average(Tweedie(power).value(y, means), weights=weights) == pytest.approx(expected, rel=1e-10)


def test_the_loss_of_huge_counts_keeps_its_digits():
    assert Poisson().value([1e14], [1e14 + 1e7]) == pytest.approx(0.5, rel=1e-6)


@pytest.mark.parametrize("alpha", [0, 0.1])
@pytest.mark.parametrize(("power", "link"), FAMILIES)
def test_the_model_is_scikit_learns(power, link, alpha):
    X, y, weights = amounts(power if link == "log" else 2)
    settings = {"power": power, "link": link, "alpha": alpha}
    ours = rm.TweedieRegressor(**settings).fit(X, y, weights)
    theirs = linear_model.TweedieRegressor(**settings, tol=1e-10, max_iter=1000).fit(X, y, weights)
    assert ours.certificate_.converged
    assert_allclose(ours.predict(X), theirs.predict(X), rtol=1e-5)
    expected = d2_tweedie_score(y, ours.predict(X), sample_weight=weights, power=power)
    assert ours.score(X, y, weights) == pytest.approx(expected)
    deviance = mean_tweedie_deviance(y, ours.predict(X), sample_weight=weights, power=power)
    assert ours.certificate_.objective == pytest.approx(deviance / 2 + alpha * ours.coef_ @ ours.coef_ / 2)


@given(st.integers(0, 1000), st.sampled_from([1, 1.3, 2]), st.floats(-4, 1), st.booleans())
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_the_bound_of_an_unfinished_fit_is_below_the_optimum(seed, power, log_alpha, fit_intercept):
    X, y, weights = amounts(power, 30, seed)
    model = rm.TweedieRegressor(power=power, alpha=10**log_alpha, fit_intercept=fit_intercept)
    best = model.fit(X, y, weights).certificate_
    early = model.set_params(max_iter=1).fit(X, y, weights).certificate_
    assert best.gap < 1e-10
    assert early.lower_bound <= best.objective * (1 + 1e-12) <= early.objective * (1 + 2e-12)


@pytest.mark.parametrize("unit", [1e-150, 1e150])
def test_the_units_of_y_go_to_the_intercept(unit):
    X, y, _ = amounts(2)
    plain, scaled = (rm.GammaRegressor(alpha=0.01).fit(X, factor * y) for factor in (1, unit))
    assert_allclose(scaled.predict(X), unit * plain.predict(X), rtol=1e-10)


@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
def test_each_group_gets_its_mean_even_if_that_is_0(storage):
    groups = np.arange(40) % 4
    y = groups * (np.arange(40) // 4)
    model = rm.PoissonRegressor(alpha=0).fit(storage(np.eye(4)[groups]), y)
    assert_allclose(model.predict(np.eye(4)), [0, 4.5, 9, 13.5], atol=1e-8)


def test_a_constant_target_is_fitted_exactly():
    X, _, _ = amounts(1)
    model = rm.PoissonRegressor().fit(X, np.full(len(X), 0.3))
    assert model.certificate_.converged
    assert_allclose(model.predict(X), 0.3)


def test_a_warm_start_at_the_answer_takes_one_step():
    X, y, _ = amounts(1)
    model = rm.PoissonRegressor(alpha=0.01, warm_start=True).fit(X, y)
    assert model.n_iter_ > 2
    assert model.fit(X, y).n_iter_ <= 1


def test_too_few_steps_warn():
    X, y, _ = amounts(1)
    with pytest.warns(ConvergenceWarning, match="max_iter=1"):
        rm.PoissonRegressor(alpha=1e-3, max_iter=1, tol=1e-10).fit(X, y)


@pytest.mark.parametrize(
    ("model", "y", "cause"),
    [
        (rm.PoissonRegressor(), [1, -2, 3], r"Poisson\(\) needs y of at least 0, but it has -2"),
        (rm.GammaRegressor(), [1, 0, 3], r"Gamma\(\) needs y above 0, but it has 0"),
        (rm.PoissonRegressor(), [0, 0, 0], "y has no positive value"),
        (rm.TweedieRegressor(power=0.5), [1, 2, 3], "'power' parameter"),
        (rm.TweedieRegressor(power=1, link="identity", fit_intercept=False), [1, 2, 3], "needs an intercept"),
        (rm.ERMRegressor("gamma"), [1, 0, 3], "needs y above 0"),
        (rm.ERMRegressor(Tweedie(3)), [1, 2, 3], "a power from 1 to 2"),
        (rm.ERMRegressor("poisson", "linear", l1_ratio=1), [1, 2, 3], "no L1 penalty"),
    ],
)
def test_refusals_name_their_cause(model, y, cause):
    with pytest.raises(ValueError, match=cause):
        model.fit([[0], [1], [2]], y)


@pytest.mark.parametrize("landmarks", [None, 40])
@pytest.mark.parametrize("loss", [Poisson(), Tweedie(1.5), Gamma()], ids=str)
def test_a_kernel_model_is_a_plain_minimisers(loss, landmarks):
    X, y, weights = amounts(loss.power, 40)
    model = rm.ERMRegressor(loss, C=3.0, gamma=0.3, landmarks=landmarks).fit(X, y, weights)
    features = np.linalg.cholesky(kernel_matrix(X, X, gamma=0.3).astype(float))

    def objective(w):
        means = np.exp(features @ w[1:] + w[0])
        deviance = mean_tweedie_deviance(y, means, sample_weight=weights, power=loss.power) * weights.sum()
        return 3 * deviance / 2 + w[1:] @ w[1:] / 2

    found = minimize(objective, np.zeros(41), method="BFGS")
    assert model.certificate_.objective == pytest.approx(found.fun, rel=1e-8)
    assert model.certificate_.lower_bound <= found.fun * (1 + 1e-12)
    assert_allclose(model.predict(X), np.exp(features @ found.x[1:] + found.x[0]), rtol=1e-4)


@pytest.mark.parametrize("loss", ["poisson", "tweedie", "gamma"])
def test_the_default_kernel_model_follows_the_units_of_y(loss):
    X, y, _ = amounts(2, 400)
    plain, scaled = (rm.ERMRegressor(loss).fit(X, unit * y).predict(X) for unit in (1, 1e6))
    assert_allclose(scaled, 1e6 * plain, rtol=1e-6)


def test_a_search_finds_a_weak_penalty_for_a_clear_signal():
    X, _, _ = amounts(1)
    y = np.random.default_rng(0).poisson(np.exp(5 + X[:, 0]))
    search = rm.SearchCV(rm.PoissonRegressor()).fit(X, y)
    assert_allclose(search.best_estimator_.coef_, [1, 0, 0], atol=0.02)


@pytest.mark.parametrize("power", [-1, 1])
def test_a_mean_that_falls_to_0_warns(power):
    X = np.arange(40.0)[:, None]
    y = np.maximum(X[:, 0] - 20, 0) - 3 * (power < 0)
    with pytest.warns(ConvergenceWarning, match="falls to 0.*link='log'"):
        model = rm.TweedieRegressor(power=power, link="identity", alpha=0).fit(X, y)
    assert model.predict(X).min() > 0


def test_the_counterpart_has_the_link_that_was_fitted():
    X, y, _ = amounts(1.5)
    model = rm.TweedieRegressor(power=1.5).fit(X, y).set_params(power=0)
    assert_allclose(rm.to_sklearn(model).predict(X), model.predict(X))


def test_a_diagnosis_is_in_the_models_own_deviance():
    X, y, _ = amounts(1)
    assert rm.diagnose(rm.PoissonRegressor(alpha=0.01), X, y).loss == Poisson()
