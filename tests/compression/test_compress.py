"""`compress`: its distance against the Gram matrix, its bound anywhere, and the model that it returns."""

import io
import pickle

import numpy as np
import pandas as pd
import pytest
from commands import output
from exported import check_both
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from reference import blobs, wave
from scipy import sparse
from sklearn.base import clone, is_classifier
from sklearn.datasets import make_moons
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import riskmin as rm
from riskmin import kernels

X, Y = make_moons(1200, noise=0.3, random_state=0)
ANYWHERE = np.random.default_rng(0).normal(0, 2, (2000, 2))
MODELS = [
    rm.SVC(decision_function_shape="ovo"),
    rm.NuSVC(nu=0.7, probability=True, decision_function_shape="ovo"),
    rm.SVR(kernel=kernels.Laplacian(gamma=0.5)),
    rm.NuSVR(kernel=kernels.Gaussian(sigma=[1, 2])),
    rm.OneClassSVM(),
    rm.KernelRidge(kernel="rbf"),
    rm.ERMClassifier("logistic"),
    rm.ERMRegressor("huber", kernels.Matern(), landmarks=60),
]


def scores(model, X):
    return getattr(model, "decision_function", model.predict)(X)


def fitted(model, n_rows=300):
    X, y = blobs(n_rows, 3, 2, spread=3) if is_classifier(model) else wave(n_rows, 2)
    return clone(model).fit(X, y), X, y


def round_trip(model):
    file = io.BytesIO()
    rm.save(model, file)
    return rm.load(io.BytesIO(file.getvalue()))


@pytest.mark.parametrize("size", [{"n_vectors": 12}, {"tol": 2.0}])
def test_the_distance_is_that_of_the_gram_matrix_and_the_bound_is_met(size):
    model = rm.SVC(gamma=1).fit(X, Y)
    small = rm.compress(model, X, **size)
    points = np.vstack([model.support_vectors_, small.support_vectors_])
    difference = np.append(model.dual_coef_, -small.dual_coef_)
    assert small.distance_ == pytest.approx(np.sqrt(difference @ rbf_kernel(points, gamma=1) @ difference), rel=1e-6)
    expected = rbf_kernel(X, small.support_vectors_, gamma=1) @ small.dual_coef_[0] + small.intercept_
    assert_allclose(small.decision_function(X), expected, atol=1e-9)
    changes = np.abs(expected - model.decision_function(X))
    changed = np.mean(small.predict(X) != model.predict(X))
    assert small.change_ == pytest.approx((changes.max(), np.sqrt(np.mean(changes**2)), changed))


@pytest.mark.slow
@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_every_kernel_model_is_bounded_saved_exported_and_refitted(model):
    model, X, y = fitted(model)
    before = scores(model, ANYWHERE)
    small = rm.compress(model, X, n_vectors=15)
    assert_array_equal(scores(model, ANYWHERE), before)
    assert (type(small), len(small.support_vectors_)) == (type(model), 15)
    assert np.abs(scores(small, ANYWHERE) - before).max() <= small.distance_
    assert small.change_.rms < 0.2 * scores(model, X).std()
    assert not hasattr(small, "certificate_")

    for copy in round_trip(small), pickle.loads(pickle.dumps(small)):
        assert_array_equal(scores(copy, ANYWHERE), scores(small, ANYWHERE))
        assert (copy.distance_, copy.change_) == (small.distance_, small.change_)
    check_both(small, ANYWHERE[:99])
    assert vars(small.fit(X, y)).keys() == vars(model).keys()


@settings(max_examples=25)
@given(seed=st.integers(0, 999), n_rows=st.integers(2, 80), tol=st.floats(1e-9, 30), gamma=st.floats(0.01, 30))
def test_a_tolerance_is_met_at_any_point(seed, n_rows, tol, gamma):
    X, y = np.hsplit(np.random.default_rng(seed).normal(size=(n_rows, 3)).round(1), [2])
    model = rm.KernelRidge(0.1, kernel="rbf", gamma=gamma).fit(X, y[:, 0])
    small = rm.compress(model, X, tol=tol)
    assert np.abs(small.predict(ANYWHERE) - model.predict(ANYWHERE)).max() - 1e-12 <= small.distance_ <= tol


def test_a_looser_tolerance_keeps_fewer_vectors():
    model = rm.SVC().fit(X, Y)
    counts = [len(rm.compress(model, X, tol=tol).support_vectors_) for tol in (1e-2, 1e-1, 1)]
    assert len(model.support_) / 3 > counts[0] > counts[1] > counts[2]


def test_the_bound_of_a_polynomial_kernel_grows_with_the_point():
    model = rm.SVC(kernel="poly", coef0=1).fit(X, Y)
    small = rm.compress(model, X, n_vectors=5)
    changes = np.abs(scores(small, ANYWHERE) - scores(model, ANYWHERE))
    assert (changes <= small.distance_ * np.sqrt(model.kernel_.diag(ANYWHERE))).all()
    # The cubics of two variables have ten dimensions.
    exact = rm.compress(model, X, tol=1e-3)
    assert len(exact.support_vectors_) <= 10
    assert_allclose(scores(exact, X), scores(model, X), atol=1e-6)


@pytest.mark.slow
def test_vectors_that_move_find_the_few_that_made_the_target():
    random = np.random.default_rng(0)
    X = random.normal(size=(2000, 5))
    y = rbf_kernel(X, random.normal(size=(4, 5)), gamma=0.2) @ [3, -3, 2, -2]
    small = rm.compress(rm.KernelRidge(1e-3, kernel="rbf", gamma=0.2).fit(X, y), X, n_vectors=6)
    assert small.score(X, y) > 0.995


@pytest.mark.parametrize("rows", [X[:1], X[:30], X + 1.7e9, sparse.csr_array(X)], ids=["one", "few", "far", "sparse"])
def test_any_rows_will_do(rows):
    training = rows if rows.shape[0] == len(X) else X
    model = rm.SVC(gamma=1).fit(training, Y)
    assert np.mean(rm.compress(model, rows, 30).predict(training) == model.predict(training)) > 0.97


@pytest.mark.filterwarnings("ignore:The fit of SVR is flat")
def test_a_model_of_few_vectors_is_unchanged():
    for model in rm.SVC().fit(*blobs(30, 4, 2)), rm.SVR(epsilon=99).fit(X, Y):
        small = round_trip(rm.compress(model, X, n_vectors=30))
        assert small.distance_ == 0
        assert_allclose(scores(small, X), scores(model, X), atol=1e-12)


def test_the_result_does_not_depend_on_the_threads():
    first, second = (rm.compress(rm.SVC(n_jobs=n_jobs).fit(X, Y), X, 20) for n_jobs in (1, 2))
    assert_array_equal(first.dual_coef_, second.dual_coef_)


def test_a_kernel_of_text_keeps_some_of_its_texts():
    random = np.random.default_rng(0)
    texts = ["".join(random.choice(list("ab"), 12)) for _ in range(200)]
    model = rm.SVR(kernel=kernels.Spectrum(2).normalized()).fit(texts, [text.count("a") / 12 for text in texts])
    small = rm.compress(model, texts, n_vectors=4)
    assert set(small.support_vectors_) < set(texts)
    assert_allclose(small.predict(texts), model.predict(texts), atol=1e-3)


@pytest.mark.slow
def test_a_table_model_is_bounded_in_the_units_of_its_target(folder):
    table = pd.DataFrame({"a": X[:400, 0], "town": np.where(X[:400, 1] > 0, "north", "south")})
    model = rm.TableRegressor(rm.SVR()).fit(table, 10 * np.sin(3 * table.a) + 5 * Y[:400])
    small = round_trip(rm.compress(model, table, tol=0.4))
    change = np.abs(small.predict(table) - model.predict(table)).max()
    assert 1e-4 < change == pytest.approx(small.change_.largest)
    assert change < small.distance_ <= 0.4
    check_both(small, table)
    with pytest.raises(ValueError, match="compressed model has no held-out scores"):
        small.predict_interval(table)
    rm.save(small, "model")
    assert f"distance from the original is {small.distance_:.3g}" in output("inspect model")


def test_a_search_of_a_pipeline_gives_a_pipeline():
    search = rm.SearchCV(make_pipeline(StandardScaler(), rm.SVC()), {"svc__C": [1, 3]}, cv=2).fit(X, Y)
    small = round_trip(rm.compress(search, X, 20))
    assert 0 < np.abs(small.decision_function(ANYWHERE) - search.decision_function(ANYWHERE)).max() <= small.distance_
    assert len(small[-1].support_vectors_) == 20 < len(search.best_estimator_[-1].support_vectors_)


@pytest.mark.parametrize(
    ("model", "arguments", "cause"),
    [
        (rm.SVC(), {}, "Give either"),
        (rm.SVC(), {"n_vectors": 5, "tol": 1}, "Give either"),
        (rm.SVC(), {"n_vectors": 0.05}, "whole number"),
        (rm.SVC(), {"tol": 0}, "above 0"),
        (rm.SVC(kernel="linear"), {"n_vectors": 5}, "one vector already"),
        (rm.SVC(kernel="sigmoid"), {"n_vectors": 5}, "positive definite"),
        (rm.LogisticRegression(), {"n_vectors": 5}, "not LogisticRegression"),
        (rm.TableClassifier(), {"n_vectors": 5}, r"pass SVC\(\)"),
    ],
)
@pytest.mark.filterwarnings("ignore")
def test_refusals(model, arguments, cause):
    with pytest.raises(ValueError, match=cause):
        rm.compress(model.fit(X[:40], Y[:40]), X, **arguments)


def test_a_compressed_model_is_neither_compressed_again_nor_converted():
    small = rm.compress(rm.SVC().fit(X, Y), X, 20)
    with pytest.raises(ValueError, match="compressed already"):
        rm.compress(small, X, 10)
    with pytest.raises(ValueError, match="it is compressed"):
        rm.to_sklearn(small)
