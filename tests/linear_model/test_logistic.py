"""LogisticRegression, with two classes and with more."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from linear_reference import KINDS, awkward_features
from linear_reference import logistic_peer as peer
from numpy.testing import assert_allclose, assert_array_equal
from reference import blobs, column
from scipy import optimize, sparse
from sklearn import linear_model
from sklearn.datasets import load_breast_cancer, load_wine
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import log_loss

from riskmin import LogisticRegression


def objective(model, C, X, y, weights=None):
    loss = log_loss(y, model.predict_proba(X), normalize=False, sample_weight=weights)
    return loss if np.isinf(C) else C * loss + np.square(model.coef_).sum() / 2


@pytest.mark.slow
@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("C", [0.01, 10, np.inf])
@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("n_rows", [150, 20_000])
def test_it_agrees_with_scikit_learn(n_rows, n_classes, C, intercept, storage):
    X, y = blobs(n_rows, n_classes, 6, spread=2)
    weights = np.random.default_rng(0).uniform(0, 2, n_rows)
    X *= np.abs(X) > 3
    ours = LogisticRegression(C=C, fit_intercept=intercept)
    theirs = peer(C=C, fit_intercept=intercept)
    y[:24] = np.arange(24) % n_classes  # so that nothing is separable
    X[:24] = 3 * np.eye(6).repeat(4, axis=0)
    ours.fit(storage(X), y, weights)
    theirs.fit(X, y, weights)
    assert_allclose(ours.coef_, theirs.coef_, atol=1e-6)
    assert_allclose(ours.intercept_, theirs.intercept_, atol=1e-6)
    assert_allclose(ours.certificate_.objective, objective(theirs, C, X, y, weights), rtol=1e-10)
    assert ours.certificate_.kind == ("gradient" if np.isinf(C) else "duality-gap")


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("n_rows", [200, 1500])
def test_wide_sparse_rows_agree_with_scikit_learn(n_rows, n_classes):
    random = np.random.default_rng(0)
    X = sparse.random_array((n_rows, 5000), density=0.004, rng=random, format="csr")
    y = random.integers(n_classes, size=n_rows)
    ours = LogisticRegression(C=10).fit(X, y)
    theirs = peer(C=10, solver="newton-cg", tol=1e-9).fit(X, y)
    assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-5)


@pytest.mark.parametrize("load", [load_breast_cancer, load_wine])
def test_unscaled_data_takes_few_iterations(load):
    X, y = load(return_X_y=True)
    model = LogisticRegression().fit(X, y)
    assert_allclose(model.predict_proba(X), peer().fit(X, y).predict_proba(X), atol=1e-8)
    assert model.n_iter_[0] < 20


@pytest.mark.parametrize("n_classes", [2, 3])
def test_with_no_penalty_units_do_not_matter_and_duplicate_columns_share(n_classes):
    X, y = blobs(200, n_classes, 3, spread=2)
    units = np.array([1e-9, 1, 1e12])
    plain = LogisticRegression(C=np.inf).fit(X, y)
    assert_allclose(LogisticRegression(penalty=None).fit(X * units, y).coef_ * units, plain.coef_)
    assert_allclose(LogisticRegression(C=np.inf).fit(np.hstack([X, X]), y).coef_, np.tile(plain.coef_ / 2, 2))


@pytest.mark.parametrize("max_iter", [0, 1, 2, 3])
@pytest.mark.parametrize("n_classes", [2, 5])
def test_the_bound_holds_before_the_end(n_classes, max_iter):
    X, y = blobs(131, n_classes)
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        early = LogisticRegression(C=0.3, max_iter=max_iter, tol=0).fit(X + 1, y)
    assert_allclose(early.certificate_.objective, objective(early, 0.3, X + 1, y))
    assert early.certificate_.lower_bound <= objective(peer(C=0.3).fit(X + 1, y), 0.3, X + 1, y) + 1e-10


@pytest.mark.slow
@given(st.integers(0, 2**32), st.sampled_from(KINDS), st.sampled_from([6, 15, 60]), st.sampled_from([2, 3]))
def test_it_warns_exactly_when_a_linear_program_finds_a_separation(seed, kind, n_rows, n_classes):
    random = np.random.default_rng(seed)
    X = awkward_features(random, n_rows, 3, kind)
    y = random.permutation(n_rows) % n_classes
    eye = np.eye(n_classes)
    margins = np.array([np.kron(eye[k] - other, [*x, 1]) for x, k in zip(X, y, strict=True) for other in eye])
    if -optimize.linprog(-margins.sum(axis=0), -margins, np.zeros(len(margins)), bounds=(-1, 1)).fun > 1e-7:
        with pytest.warns(ConvergenceWarning, match="no minimiser exists"):
            assert not LogisticRegression(C=np.inf).fit(X, y).certificate_.converged
    else:
        assert LogisticRegression(C=np.inf).fit(X, y).certificate_.violation < 1e-8


@pytest.mark.parametrize("far", [1e6, 1e8, 1e12, 1e20, 1e300])
def test_a_far_row_on_the_right_side_is_not_a_separation(far):
    model = LogisticRegression(C=np.inf).fit(column(-2, -1, 0, 1, 2, 3, far), [0, 0, 1, 0, 1, 1, 1])
    assert_allclose([model.coef_[0, 0], model.intercept_[0]], [1.214028, -0.607014], atol=1e-6)


@pytest.mark.slow
@settings(max_examples=25)
@given(
    seed=st.integers(0, 2**32),
    n_classes=st.sampled_from([2, 3]),
    C=st.sampled_from([1, np.inf]),
    exponent=st.sampled_from([9, 20, 38, 200]),
    storage=st.sampled_from([np.asarray, sparse.csr_array]),
)
def test_far_rows_that_are_surely_right_change_nothing(seed, n_classes, C, exponent, storage):
    random = np.random.default_rng(seed)
    X = random.normal(size=(150, 3))
    y = (X[:, :n_classes] + random.gumbel(size=(150, n_classes))).argmax(axis=1)
    far = random.normal(size=(2, 3)) * 10.0 ** (exponent * np.array([[1, 0, 0], [1, 1, 1]]))
    expected = peer(C=C).fit(X, y)
    model = LogisticRegression(C=C).fit(storage(np.vstack([X, far])), np.append(y, expected.predict(far)))
    assert_allclose(model.coef_, expected.coef_, atol=1e-6)
    assert_allclose(model.certificate_.objective, objective(expected, C, X, y))


@pytest.mark.parametrize("C", [1, np.inf])
def test_a_far_row_on_the_wrong_side_holds_its_feature_at_zero(C):
    X, y = blobs(200, 2, 3, spread=2)
    far = np.array([[1e20, 0, 0]])
    model = LogisticRegression(C=C).fit(np.vstack([X, far]), np.append(y, 1 - peer(C=C).fit(X, y).predict(far)))
    assert_allclose(model.coef_[0], [0, *peer(C=C).fit(X[:, 1:], y).coef_[0]], atol=1e-4)


def test_a_far_row_does_not_hide_a_separation():
    with pytest.warns(ConvergenceWarning, match="no minimiser exists"):
        model = LogisticRegression(C=np.inf).fit(column(-2, -1, 1, 2, 1e20), [0, 0, 1, 1, 1])
    assert_array_equal(model.predict(column(-1, 1)), [0, 1])


def test_log_probabilities_do_not_underflow():
    model = LogisticRegression().fit(column(0, 1), [0, 1])
    assert_allclose(model.predict_log_proba(column(1e6)), [[-model.decision_function(column(1e6))[0], 0]])


def test_it_takes_scikit_learns_parameters():
    X, y = blobs(60)
    model = LogisticRegression(**linear_model.LogisticRegression().get_params()).fit(X, y)
    assert_array_equal(model.coef_, LogisticRegression().fit(X, y).coef_)


@pytest.mark.parametrize(("alpha", "C"), [(0.125, 8), (4, 0.25), (0, np.inf)])
def test_alpha_is_one_over_C(alpha, C):
    X, y = blobs(200, 3, 3, spread=2)
    expected = peer(C=C).fit(X, y)
    for parameters in ({"alpha": alpha}, {"alpha": alpha, "C": "deprecated"}, expected.get_params()):
        assert_allclose(LogisticRegression(**parameters).fit(X, y).coef_, expected.coef_, atol=1e-7)


def test_advice_names_alpha_where_that_is_set():
    with pytest.warns(ConvergenceWarning, match="Use an alpha above 0"):
        LogisticRegression(alpha=0).fit(column(0, 1), [0, 1])
    with pytest.warns(ConvergenceWarning, match="raise alpha"):
        LogisticRegression(alpha=0.01, max_iter=0).fit(column(0, 1), [0, 1])


def test_alpha_and_C_together_are_refused():
    with pytest.raises(ValueError, match="either alpha or C"):
        LogisticRegression(alpha=2, C=0.5).fit(*blobs(60))


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("C", [1, np.inf])
def test_a_warm_start_on_shifted_data(C, n_classes):
    X, y = blobs(300, n_classes, spread=2)
    model = LogisticRegression(C=C, warm_start=True).fit(X, y)
    before = model.coef_
    assert_allclose(model.fit(X + 100, y).coef_, before)
