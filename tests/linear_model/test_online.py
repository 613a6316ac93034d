"""RecursiveLeastSquares, against the batch fit to the same rows."""

import copy
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from linear_reference import KINDS, awkward_features, exact_least_squares, plain_least_squares
from numpy.testing import assert_allclose, assert_array_equal
from reference import wave

from riskmin import RecursiveLeastSquares


def batch_fit(model, X, y, weights, solve=plain_least_squares):
    """The coefficients and the intercept that the model should have after these rows."""
    weights = weights * model.forgetting ** np.arange(len(y))[::-1]
    last = slice(-(model.window or len(y)), None)
    if not weights[last].any():
        return np.zeros(X.shape[1]), 0.0
    return solve(X[last], y[last], weights[last], model.alpha, model.fit_intercept)


@pytest.mark.slow
@pytest.mark.parametrize("window", [None, 1, 2, 7, 16])
@given(
    st.integers(0, 2**32), st.sampled_from(KINDS), st.sampled_from([0, 0.5]), st.sampled_from([1, 0.8]), st.booleans()
)
def test_every_row_gives_the_batch_answer(window, seed, kind, alpha, forgetting, intercept):
    random = np.random.default_rng(seed)
    X = awkward_features(random, 36, 4, kind)
    y = random.normal(size=36)
    weights = random.integers(0, 4, 36)
    model = RecursiveLeastSquares(alpha, forgetting, window, intercept)
    answers = [batch_fit(model, X[:n_seen], y[:n_seen], weights[:n_seen]) for n_seen in range(37)]
    forecasts = copy.copy(model).predict_then_update(X, y, weights)
    assert_allclose(forecasts, [x @ w + b for x, (w, b) in zip(X, answers, strict=False)], rtol=1e-7, atol=1e-8)
    for rows in np.split(np.arange(36), np.unique([1, 2, *random.integers(3, 36, 5)])):
        model.partial_fit(X[rows], y[rows], weights[rows])
        assert_allclose(np.append(model.coef_, model.intercept_), np.append(*answers[rows[-1] + 1]), 1e-7, 1e-8)


@pytest.mark.parametrize("settings", [{}, {"window": 100}, {"window": 37, "forgetting": 0.95, "alpha": 2}])
def test_the_batches_do_not_matter(settings):
    X, y = wave(700)
    whole = RecursiveLeastSquares(**settings)
    parts = RecursiveLeastSquares(**settings)
    forecasts = whole.predict_then_update(X, y)
    for start in range(0, 700, 70):
        parts = pickle.loads(pickle.dumps(parts.partial_fit(X[start : start + 69], y[start : start + 69])))
        assert_array_equal(parts.predict_then_update(X[start + 69, None], y[start + 69, None]), forecasts[start + 69])
    assert_array_equal(parts.coef_, whole.coef_)
    assert parts.n_samples_seen_ == 700
    weights = whole.forgetting ** np.arange(700)[::-1] * (np.arange(700) >= 700 - (whole.window or 700))
    objective = weights @ (y - whole.predict(X)) ** 2 + whole.alpha * whole.coef_ @ whole.coef_
    assert_allclose(whole.certificate_.objective, objective)


def test_units_and_offsets_from_the_first_row():
    random = np.random.default_rng(0)
    X = awkward_features(random, 12, 3, "dependent") * [2.0**-20, 1, 2.0**20, 1, 8, 1] + [0, 1.7e9, 0, 0, 0, 0]
    y = random.normal(size=12)
    model = RecursiveLeastSquares()
    for n_seen in range(1, 13):
        slopes, _ = batch_fit(model, X[:n_seen], y[:n_seen], np.ones(n_seen), exact_least_squares)
        model.partial_fit(X[n_seen - 1 : n_seen], y[n_seen - 1 : n_seen])
        assert_allclose(model.coef_, slopes, atol=1e-9 * np.abs(slopes).max())


@pytest.mark.parametrize("settings", [{"window": 20}, {"forgetting": 0.5}])
def test_a_huge_row_leaves_no_trace(settings):
    X, y = wave(400)
    X[[0, 50]] = 1e14
    y[[0, 50]] = -1e16
    model = RecursiveLeastSquares(**settings).fit(X, y)
    assert_allclose(
        np.append(model.coef_, model.intercept_), np.append(*batch_fit(model, X[60:], y[60:], np.ones(340))), 1e-11
    )


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("row", [[1, 0, 0], [0.3, 0.7, -0.1], [0, 0, 0]])
def test_a_long_run_of_one_row_causes_no_covariance_wind_up(row, intercept):
    X, y = wave(200)
    noise = np.random.default_rng(1).normal(0, 0.1, 30_000)
    model = RecursiveLeastSquares(forgetting=0.9, fit_intercept=intercept).fit(X, y)
    model.partial_fit(np.tile(row, (30_000, 1)), 3 + noise)
    assert np.abs(model.coef_).max() < 20
    if intercept or any(row):
        assert_allclose(model.predict([row]), 3 + np.average(noise[-500:], weights=0.9 ** np.arange(500)[::-1]))
    rows = np.vstack([np.tile(row, (500, 1)), X[:30]])
    targets = np.append(3 + noise[-500:], y[:30])
    assert_allclose(model.partial_fit(X[:30], y[:30]).coef_, batch_fit(model, rows, targets, np.ones(530))[0])


@pytest.mark.slow
@pytest.mark.parametrize("settings", [{}, {"forgetting": 0.999}, {"window": 1000}])
def test_no_drift_and_no_growth_after_ten_million_rows(settings):
    random = np.random.default_rng(0)
    X = awkward_features(random, 100_000, 2, "one-hot") + np.array([0, 0, 1000])
    y = X @ [1, 2, 3] + random.normal(size=100_000)
    model = RecursiveLeastSquares(**settings)
    sizes = set()
    for _ in range(100):
        sizes.add(len(pickle.dumps(model.partial_fit(X, y))) // 1000)
    assert_allclose(model.coef_, batch_fit(model, X, y, np.ones(100_000))[0], rtol=1e-11)
    assert max(sizes) < (200 if model.window else 3)


def test_several_targets():
    X, y = wave(40)
    both = RecursiveLeastSquares(window=9).predict_then_update(X, np.column_stack([y, y**2]))
    assert_allclose(both.T, [RecursiveLeastSquares(window=9).predict_then_update(X, each) for each in (y, y**2)])


@pytest.mark.parametrize("method", ["partial_fit", "predict_then_update"])
@pytest.mark.parametrize("window", [None, 10])
@pytest.mark.parametrize(
    ("corrupt", "cause"),
    [
        (lambda X, y: (np.vstack([X[1:], [np.nan] * 3]), y), "NaN"),
        (lambda X, y: (X, np.append(y[1:], np.inf)), "infinity"),
        (lambda X, y: (X, y, np.append(np.ones(len(y) - 1), -1)), "not negative"),
        (lambda X, y: (X[:, :2], y), "2 features"),
        (lambda X, y: (X, np.column_stack([y, y])), "2 targets"),
        (lambda X, y: (np.vstack([X[1:], [1e200] * 3]), y), "overflow"),
    ],
)
def test_a_refused_batch_leaves_the_state(corrupt, cause, window, method):
    X, y = wave(30)
    model = RecursiveLeastSquares(window=window).fit(X[:12], y[:12]).partial_fit(X[12:15], y[12:15])
    untouched = copy.deepcopy(model)
    with pytest.raises(ValueError, match=cause):
        getattr(model, method)(*corrupt(X[:4], y[:4]))
    assert_array_equal(model.predict_then_update(X[15:], y[15:]), untouched.predict_then_update(X[15:], y[15:]))


def test_shallow_copies_go_their_own_ways():
    X, y = wave(40)
    model = RecursiveLeastSquares(window=16).fit(X[:20], y[:20]).partial_fit(X[20:22], y[20:22])
    other = copy.copy(model)
    for start in range(22, 30):
        model.partial_fit(X[start, None], y[start, None])
        other.partial_fit(X[start, None], -y[start, None])
    assert_allclose(model.coef_, batch_fit(model, X[:30], y[:30], np.ones(30))[0])


def test_settings_cannot_change_in_mid_stream():
    X, y = wave(9)
    model = RecursiveLeastSquares().fit(X, y).set_params(forgetting=0.5)
    with pytest.raises(ValueError, match="call fit to start again"):
        model.partial_fit(X, y)
    assert model.fit(X, y).n_samples_seen_ == 9


def test_tomorrows_maximum_temperature(data_file):
    low, high = np.loadtxt(data_file("melbourne_temperature.csv"), delimiter=",", skiprows=1, usecols=(1, 2)).T
    X = np.column_stack([low[2:], low[1:-1], high[1:-1], high[:-2]])
    y = high[2:]
    model = RecursiveLeastSquares(forgetting=0.995)
    errors = model.predict_then_update(X, y) - y
    for day in (3, 365, len(y) - 1):
        slopes, intercept = batch_fit(model, X[:day], y[:day], np.ones(day))
        assert_allclose(errors[day], X[day] @ slopes + intercept - y[day])
    assert np.square(errors[30:]).mean() < np.square(np.diff(y)[30:]).mean()


@pytest.mark.slow
@pytest.mark.parametrize("alpha", [0, 1e-3, 1])
@pytest.mark.parametrize("seed", range(10))
def test_a_small_column_that_depends_on_large_ones(seed, alpha):
    random = np.random.default_rng(seed)
    start = 1.7e9 + random.integers(10**6, size=200)
    duration = random.integers(10, size=200)
    X = np.column_stack([start, start + duration, duration, 3 * start])
    y = 2 * duration + random.normal(size=200)
    model = RecursiveLeastSquares(alpha).fit(X, y)
    assert_allclose(model.coef_, batch_fit(model, X, y, np.ones(200), exact_least_squares)[0], atol=1e-8)


@pytest.mark.parametrize("forgetting", [0.9, 0.99])
@pytest.mark.parametrize("seed", range(5))
def test_categories_that_go_quiet_and_return(seed, forgetting):
    random = np.random.default_rng(seed)
    first, second = random.choice(4, (2, 20_000), p=[0.001, 0.6, 0.0003, 0.3987])
    first[:16], second[:16] = np.divmod(np.arange(16), 4)
    X = np.hstack([np.eye(4)[first], np.eye(4)[second]])
    y = first - second + random.normal(0, 0.1, 20_000)
    model = RecursiveLeastSquares(forgetting=forgetting)
    assert np.abs(model.predict_then_update(X, y) - y)[16:].max() < 1
    assert_allclose(model.coef_, np.array([-3, -1, 1, 3, 3, 1, -1, -3]) / 2, atol=0.5)


def test_an_ill_conditioned_polynomial_keeps_its_rank():
    random = np.random.default_rng(0)
    X = random.uniform(3, 9, (80, 1)) ** np.arange(1, 11)
    y = random.normal(size=80)
    assert_allclose(RecursiveLeastSquares().fit(X, y).coef_, exact_least_squares(X, y)[0], rtol=1e-5)


@pytest.mark.slow
def test_a_window_that_takes_several_calls_to_rebuild():
    X, y = wave(9000, 250)
    model = RecursiveLeastSquares(window=8200).fit(X[:8190], y[:8190])
    forecasts = model.predict_then_update(X[8190:8195], y[8190:8195])
    slopes, intercept = batch_fit(model, X[:8194], y[:8194], np.ones(8194))
    assert_allclose(forecasts[-1], X[8194] @ slopes + intercept)
    assert_allclose(model.partial_fit(X[8195:], y[8195:]).coef_, batch_fit(model, X, y, np.ones(9000))[0], atol=1e-12)


def test_weights_out_of_range_are_not_taken_in_silence():
    X, y = wave(9)
    with pytest.warns(UserWarning, match="underflow"):
        RecursiveLeastSquares().fit(X, y, np.full(9, 1e-300))
    with pytest.raises(ValueError, match="overflow"):
        RecursiveLeastSquares().fit(X * 1e10, y, np.full(9, 1e300))
