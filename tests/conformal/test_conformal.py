"""Conformal intervals and sets: the rank rule by hand, and their coverage of new rows."""

import math

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import KFold, RepeatedKFold, TimeSeriesSplit, cross_val_predict
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline

import riskmin as rm
from riskmin._fit.conformal.scores import NonconformityScores

REGRESSORS = [rm.ConformalRegressor, rm.TableRegressor]
CLASSIFIERS = [rm.ConformalClassifier, rm.TableClassifier]


def coverage(intervals, y):
    return np.mean((intervals[:, 0] <= y) & (y <= intervals[:, 1]))


def noisy_line(n_rows, seed=0):
    """The noise grows tenfold with the second column, which the mean does not depend on."""
    random = np.random.default_rng(seed)
    X = random.uniform(size=(n_rows, 2))
    return X, 3 * X[:, 0] + (0.1 + 0.9 * X[:, 1]) * random.normal(size=n_rows)


def three_classes(n_rows, seed=0):
    random = np.random.default_rng(seed)
    labels = random.integers(3, size=n_rows)
    return random.normal(size=(n_rows, 2)) + 1.5 * np.eye(3, 2)[labels], np.array(["c", "a", "b"])[labels]


@settings(max_examples=50, deadline=None, derandomize=True)
@given(st.lists(st.integers(1, 4), min_size=1, max_size=30), st.integers(1, 99))
@pytest.mark.filterwarnings("ignore:Infinite")
def test_a_limit_is_the_order_statistic_of_the_repeated_scores(counts, percent):
    values = np.sin(np.arange(len(counts)) * 7.0)
    ordered = [*np.sort(values.repeat(counts)), np.inf]
    scores = NonconformityScores.of(values, np.array(counts, float), 1.0)
    assert scores.limits(percent / 100, None, "Infinite") == ordered[-(-len(ordered) * percent // 100) - 1]


@pytest.mark.parametrize("kind", REGRESSORS)
def test_a_small_sample_gives_the_interval_of_the_textbook(kind):
    X, y = noisy_line(39)
    errors = np.sort(np.abs(y - cross_val_predict(LinearRegression(), X, y, cv=KFold(3))))
    model = kind(LinearRegression(), cv=KFold(3)).fit(X, y)
    for level in 0.5, 0.9, 0.975:
        expected = model.predict(X)[:, None] + errors[math.ceil(40 * level) - 1] * np.array([-1, 1])
        assert_allclose(model.predict_interval(X, level), expected)


def test_sets_are_those_of_the_textbook():
    X, y = three_classes(59)
    proba = cross_val_predict(LogisticRegression(), X, y, cv=KFold(3), method="predict_proba")
    limit = np.sort(proba[y[:, None] == np.unique(y)])[5]  # the 54th largest
    model = rm.ConformalClassifier(LogisticRegression(), cv=KFold(3)).fit(X, y)
    assert_array_equal(model.predict_set(X), model.predict_proba(X) >= limit)


@pytest.mark.parametrize(
    "model", [rm.ConformalRegressor(rm.Ridge()), rm.TableRegressor(rm.Ridge()), rm.TableRegressor()], ids=repr
)
def test_intervals_cover_and_follow_the_noise(model):
    model = clone(model).fit(*noisy_line(1500))
    X, y = noisy_line(6000, seed=1)
    for level in 0.5, 0.9:
        assert coverage(model.predict_interval(X, level), y) == pytest.approx(level, abs=0.03)
    intervals = model.predict_interval(X)
    is_calm, is_noisy = X[:, 1] < 0.2, X[:, 1] > 0.8
    assert np.ptp(intervals[is_noisy], axis=1).mean() > 3 * np.ptp(intervals[is_calm], axis=1).mean()
    assert coverage(intervals[is_noisy], y[is_noisy]) > 0.85  # One width for all would cover 0.74.


def test_skewed_errors_give_skewed_intervals():
    random = np.random.default_rng(0)
    X = random.uniform(size=(2000, 1))
    model = rm.ConformalRegressor(rm.Ridge()).fit(X, random.exponential(size=2000))
    assert_allclose(model.predict_interval(X).mean(axis=0), -np.log([0.95, 0.05]), atol=0.25)


def test_a_model_that_memorises_is_judged_on_rows_that_it_has_not_seen():
    model = rm.ConformalRegressor(KNeighborsRegressor(1)).fit(*noisy_line(1000))
    X, y = noisy_line(4000, seed=1)
    assert coverage(model.predict_interval(X), y) == pytest.approx(0.9, abs=0.03)


@pytest.mark.parametrize("kind", CLASSIFIERS)
@pytest.mark.parametrize("estimator", [rm.LogisticRegression(), rm.LinearSVC(), rm.SVC()], ids=repr)
def test_sets_cover(kind, estimator):
    model = kind(estimator).fit(*three_classes(1500))
    X, y = three_classes(4000, seed=1)
    sets = model.predict_set(X)
    assert sets.dtype == bool
    assert sets[y[:, None] == model.classes_].mean() == pytest.approx(0.9, abs=0.025)
    assert sets.sum(axis=1).mean() < 2.1
    assert (sets <= model.predict_set(X, 0.99)).all()


@pytest.mark.parametrize("kind", CLASSIFIERS)
def test_class_weights_do_not_tilt_the_coverage(kind):
    weights = {"class_weight": {"a": 30}}
    model = kind(rm.LogisticRegression(**weights)) if kind is rm.ConformalClassifier else kind(**weights)
    X, y = three_classes(4000, seed=1)
    sets = model.fit(*three_classes(800)).predict_set(X)
    assert sets[y[:, None] == model.classes_].mean() == pytest.approx(0.9, abs=0.03)


@pytest.mark.parametrize("kind", REGRESSORS)
def test_groups_are_held_out_whole(kind):
    def patients(seed):
        random = np.random.default_rng(seed)
        groups = np.arange(800).repeat(3)
        X = random.normal(size=(800, 2))[groups] + random.normal(size=(2400, 2)) / 10_000
        return X, random.normal(size=800)[groups] + random.normal(size=2400) / 10, groups

    X, y, groups = patients(0)
    X_new, y_new, _ = patients(1)
    model = kind(KNeighborsRegressor(1))
    assert coverage(model.fit(X, y).predict_interval(X_new), y_new) < 0.3
    assert coverage(model.fit(X, y, groups=groups).predict_interval(X_new), y_new) > 0.84


@pytest.mark.parametrize("kind", REGRESSORS)
def test_time_order_is_followed(kind):
    """A random walk is easy to interpolate, and hard to forecast."""
    found = []
    for seed in range(8):
        y = np.random.default_rng(seed).normal(size=350).cumsum()
        X = np.sqrt(np.arange(350.0))[:, None]
        models = [kind(KNeighborsRegressor(2), cv=cv).fit(X[:300], y[:300]) for cv in (None, TimeSeriesSplit())]
        found.append([coverage(model.predict_interval(X[300:]), y[300:]) for model in models])
    shuffled, forward = np.mean(found, axis=0)
    assert shuffled < 0.5
    assert forward > 0.75


@pytest.mark.parametrize("kind", REGRESSORS)
@pytest.mark.filterwarnings("ignore:.*effective")
def test_importance_weights_mend_a_shift_that_breaks_plain_intervals(kind):
    """A line is fitted to a curve, and the new rows lie where it fits worst."""

    def draw(centre, spread, seed):
        random = np.random.default_rng(seed)
        X = random.normal(centre, spread, (3000, 1))
        return X, X[:, 0] ** 3 - X[:, 0] + random.normal(size=3000) / 10

    X, y = draw(0, 1, seed=0)
    X_new, y_new = draw(2, 0.4, seed=1)
    model = kind(rm.Ridge())
    assert coverage(model.fit(X, y).predict_interval(X_new), y_new) < 0.7
    model.fit(X, y, rm.importance_weights(X, X_new))
    assert coverage(model.predict_interval(X_new), y_new) == pytest.approx(0.9, abs=0.05)


@pytest.mark.parametrize("kind", CLASSIFIERS)
def test_importance_weights_mend_the_sets_too(kind):
    """The new rows lie near the boundary, where the classes overlap."""

    def draw(spread, seed):
        random = np.random.default_rng(seed)
        X = random.normal(0, spread, (3000, 1))
        return X, X[:, 0] + random.logistic(size=3000) / 3 > 0

    X, y = draw(2, seed=0)
    X_new, y_new = draw(0.6, seed=1)
    model = kind(rm.LogisticRegression())
    assert model.fit(X, y).predict_set(X_new)[np.arange(3000), y_new.astype(int)].mean() < 0.8
    model.fit(X, y, rm.importance_weights(X, X_new))
    assert model.predict_set(X_new)[np.arange(3000), y_new.astype(int)].mean() == pytest.approx(0.9, abs=0.03)


@pytest.mark.parametrize("kind", REGRESSORS)
def test_a_new_row_has_its_own_weight_at_infinity(kind):
    X, y = noisy_line(40)
    model = kind(rm.Ridge()).fit(X, y, np.full(40, 2.0))
    with pytest.warns(UserWarning, match="worth 8 new rows"):
        light, usual, heavy = model.predict_interval(X[[0, 0, 0]], sample_weight=[0, 2, 10])
    assert_allclose(usual, model.predict_interval(X[:1])[0])
    assert light[1] < usual[1] < heavy[1] == np.inf


@pytest.mark.parametrize("model", [rm.ConformalRegressor(rm.Ridge()), rm.TableRegressor()], ids=repr)
def test_too_few_rows_give_infinite_intervals_and_say_why(model):
    X, y = noisy_line(9)
    assert np.isfinite(clone(model).fit(X, y).predict_interval(X)).all()
    with pytest.warns(UserWarning, match=r"infinite: a level of 0.9 needs at least 9 .* has 8\. .* to 0.888"):
        assert_array_equal(clone(model).fit(X[:8], y[:8]).predict_interval(X[:1]), [[-np.inf, np.inf]])


def test_repeated_folds_add_no_rows():
    X, y = noisy_line(8)
    model = rm.ConformalRegressor(rm.Ridge(), cv=RepeatedKFold(n_splits=2, n_repeats=9, random_state=0)).fit(X, y)
    with pytest.warns(UserWarning, match="worth 8 new rows"):
        model.predict_interval(X)


@pytest.mark.parametrize("kind", CLASSIFIERS)
def test_two_rows_give_sets_of_every_class(kind):
    with pytest.warns(UserWarning, match="hold every class.* the model has 0"):
        assert kind(rm.SVC()).fit([[0.0], [1.0]], [0, 1]).predict_set([[0.0]]).all()


def test_a_frozen_estimator_gives_split_conformal_intervals():
    fitted = LinearRegression().fit(*noisy_line(50, seed=1))
    X, y = noisy_line(19)
    intervals = rm.ConformalRegressor(FrozenEstimator(fitted)).fit(X, y).predict_interval(X)
    assert_allclose(intervals[:, 1] - fitted.predict(X), np.sort(np.abs(y - fitted.predict(X)))[17])


def test_rows_may_be_a_raw_table_texts_or_a_kernel_matrix():
    X, y = noisy_line(400)
    table = pd.DataFrame({"size": X[:, 0], "kind": np.where(X[:, 1] > 0.5, "wild", "calm")})
    for estimator in make_pipeline(rm.TableEncoder(), rm.Ridge()), rm.TableRegressor(rm.Ridge()):
        widths = np.ptp(rm.ConformalRegressor(estimator).fit(table, y).predict_interval(table), axis=1)
        assert widths[table.kind == "wild"].mean() > 1.5 * widths[table.kind == "calm"].mean()
    texts = [f"size{round(9 * size)}" for size in X[:, 0]]
    for estimator, rows in (rm.SVR(kernel=rm.kernels.BagOfWords()), texts), (rm.SVR(kernel="precomputed"), X @ X.T):
        assert 0.86 < coverage(rm.ConformalRegressor(estimator).fit(rows, y).predict_interval(rows), y) < 0.95


def test_intervals_of_a_logarithm_are_ratios():
    X, y = noisy_line(40)
    expected = np.exp(rm.TableRegressor(rm.Ridge()).fit(X, y).predict_interval(X))
    assert_allclose(rm.TableRegressor(rm.Ridge(), log_target=True).fit(X, np.exp(y)).predict_interval(X), expected)


def test_a_table_model_survives_an_estimator_that_fits_no_fold():
    X, y = noisy_line(20)
    search = rm.SearchCV(rm.Ridge(), {"alpha": [1, 2]}, cv=[(np.arange(10), np.arange(10, 20))])
    for model in rm.TableRegressor(search), rm.TableRegressor(rm.Ridge(), cv=False):
        with pytest.raises(ValueError, match="no held-out scores"):
            model.fit(X, y).predict_interval(X)


@pytest.mark.parametrize("level", [0, 1, 90, "0.9", None, np.nan])
@pytest.mark.parametrize("kind", REGRESSORS)
def test_a_bad_level_is_refused(kind, level):
    X, y = noisy_line(20)
    with pytest.raises(ValueError, match="confidence_level must be a number between 0 and 1"):
        kind(rm.Ridge()).fit(X, y).predict_interval(X, level)


def test_an_estimator_of_the_other_kind_is_refused():
    with pytest.raises(ValueError, match="of the kind 'classifier'"):
        rm.ConformalRegressor(rm.SVC()).fit(*noisy_line(20))


@pytest.mark.parametrize("kind", REGRESSORS)
def test_copies_of_a_row_are_held_out_together(kind):
    X, y = noisy_line(600)
    X_new, y_new = noisy_line(3000, seed=1)
    model = kind(rm.DecisionTreeRegressor()).fit(np.tile(X, (2, 1)), np.tile(y, 2))
    assert coverage(model.predict_interval(X_new), y_new) == pytest.approx(0.9, abs=0.04)


@pytest.mark.parametrize("kind", REGRESSORS)
def test_rows_that_recur_by_chance_are_not_copies(kind):
    random = np.random.default_rng(0)
    X = random.integers(3, size=(600, 1))
    y = 100.0 * X[:, 0] + random.integers(-1, 2, size=600)
    assert np.ptp(kind(rm.DecisionTreeRegressor()).fit(X, y).predict_interval([[1]])) < 3


def test_one_group_gives_the_default_model_infinite_intervals():
    X, y = noisy_line(100)
    model = rm.TableRegressor().fit(X, y, groups=np.zeros(100))
    with pytest.warns(UserWarning, match="The intervals are infinite"):
        assert np.isinf(model.predict_interval(X)).all()


@pytest.mark.parametrize("kind", CLASSIFIERS)
def test_a_class_of_one_row_does_not_inflate_the_sets_of_an_svm(kind):
    random = np.random.default_rng(0)
    X = random.normal(size=(4000, 2))
    y = (2 * X[:, 0] + random.logistic(size=4000) > 0).astype(int)
    y[0] = 2
    sets = kind(rm.SVC()).fit(X[:1000], y[:1000]).predict_set(X[1000:])
    assert sets[np.arange(3000), y[1000:]].mean() == pytest.approx(0.9, abs=0.025)


@pytest.mark.parametrize("kind", REGRESSORS)
def test_the_intervals_of_counts_are_not_negative(kind):
    random = np.random.default_rng(0)
    X = random.normal(size=(150, 1))
    assert kind(rm.PoissonRegressor()).fit(X, random.poisson(np.exp(X[:, 0]))).predict_interval(X).min() == 0


def test_a_search_has_the_intervals_of_its_best_model():
    X, y = noisy_line(100)
    search = rm.SearchCV(rm.TableRegressor(rm.Ridge()), cv=2).fit(X, y)
    assert_array_equal(search.predict_interval(X, 0.8), search.best_estimator_.predict_interval(X, 0.8))
    assert not hasattr(search, "predict_set")


def test_a_split_conformal_model_can_be_saved(tmp_path):
    X, y = noisy_line(100)
    model = rm.ConformalRegressor(FrozenEstimator(rm.Ridge().fit(X[:50], y[:50]))).fit(X[50:], y[50:])
    rm.save(model, tmp_path / "model")
    assert_array_equal(rm.load(tmp_path / "model").predict_interval(X), model.predict_interval(X))
