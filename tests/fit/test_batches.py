"""Small pairs of classes that are fitted in batches, against plain arithmetic and against fitting them one by one."""

import contextlib
import dataclasses
import itertools
import pickle
import tracemalloc
from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from reference import blobs, kernel_of, violation
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV

from riskmin import SearchCV
from riskmin._fit.local.batches import BatchSolver
from riskmin._fit.local.exact import ExactSpace
from riskmin._fit.multiclass import class_pairs, pair_at, pair_numbers
from riskmin._runtime.monitor import Monitor, reporting_to
from riskmin._runtime.simd import aligned
from riskmin._solvers.kernel import pairs as pair_solver
from riskmin._solvers.kernel import smo
from riskmin._spaces.gram import PairBatches, dense, pair_gram
from riskmin.kernels import Laplacian
from riskmin.svm import SVC, NuSVC


def uneven_classes(sizes, seed=0):
    rng = np.random.default_rng(seed)
    y = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
    return 1.5 * rng.normal(size=(len(sizes), 4))[y] + rng.normal(size=(len(y), 4)), y


def one_by_one(model, *data):
    with mock.patch.object(BatchSolver, "solve"):
        return clone(model).fit(*data)


@contextlib.contextmanager
def pairs_solved_alone():
    """The pairs that get a solver of their own."""
    pairs = []
    solve_one = ExactSpace._solve_one

    def recording(space, plan, k, *arguments):
        pairs.append(class_pairs(plan.n_classes)[k])
        return solve_one(space, plan, k, *arguments)

    with mock.patch.object(ExactSpace, "_solve_one", recording):
        yield pairs


@pytest.fixture(params=["stored", "computed"])
def source(request):
    """Each source of the pairs' kernel values, whichever would be the quicker."""
    with mock.patch.object(PairBatches, "_is_best_stored", return_value=request.param == "stored"):
        yield request.param


def check_certificates(model, X, y, weights):
    """Check each pair's certificate, from the published coefficients alone."""
    support_labels = y[model.support_]
    pairs = itertools.combinations(range(len(model.classes_)), 2)
    for (i, j), b, margin, found in zip(pairs, model.intercept_, model.margin_, model.certificate_.parts, strict=True):
        beta = np.zeros(len(y))
        rows = np.flatnonzero((y == i) | (y == j))
        beta[model.support_] = np.where(support_labels == i, model.dual_coef_[j - 1], model.dual_coef_[i])
        beta = beta[rows]
        signs = np.where(y[rows] == i, 1.0, -1.0)
        f = kernel_of(model, X[rows], X[rows]) @ beta
        bounds = model.C * weights[rows] * signs
        objective = np.abs(bounds) @ np.maximum(0, 1 - signs * (f + b)) + beta @ f / 2
        assert found.converged
        assert found.objective == pytest.approx(objective, rel=1e-7)
        assert found.lower_bound == pytest.approx(signs @ beta - beta @ f / 2, rel=1e-7)
        squared_norm = np.sum((beta @ X[rows]) ** 2) if model.kernel == "linear" else beta @ f
        assert 4 / margin**2 == pytest.approx(squared_norm, rel=1e-7, abs=1e-9)
        assert violation(f, beta, signs, np.minimum(bounds, 0), np.maximum(bounds, 0)) <= model.tol


@pytest.mark.slow
@settings(max_examples=25)
@given(
    st.lists(st.sampled_from([1, 2, 7, 40, 120, 140, 200]), min_size=3, max_size=7),
    st.sampled_from(["rbf", "poly", "linear"]),
    st.sampled_from([1e-3, 1.0, 100.0]),
    st.sampled_from([1e-3, 1e-7]),
    st.integers(0, 2**32 - 1),
    st.sampled_from([0, 40, 1000]),
)
def test_each_pair_is_at_the_optimum_that_it_certifies(sizes, kernel, C, tol, seed, largest_stored):
    X, y = uneven_classes(sizes, seed)
    weights = np.random.default_rng(seed).choice([0.5, 1, 3], sum(sizes))
    with mock.patch.object(PairBatches, "_is_best_stored", lambda _, a, b, is_held: b <= largest_stored):
        check_certificates(SVC(kernel=kernel, C=C, tol=tol, coef0=1).fit(X, y, weights), X, y, weights)


@pytest.mark.parametrize("probability", [False, True])
@pytest.mark.parametrize(
    ("sizes", "C", "tol", "error"),
    [
        ([1, 2, 30, 35, 88, 100], 1.0, 1e-3, 1e-9),  # so few rows are solved to rounding error
        ([30, 31, 32, 33, 34], 1e-3, 1e-10, 1e-9),  # no coefficient is free, so the intercept is a convention
        ([150, 160, 170, 180, 300], 1.0, 1e-8, 1e-5),
        ([200, 250], 30.0, 1e-9, 1e-5),
    ],
)
@pytest.mark.usefixtures("source")
def test_batches_give_the_model_of_single_fits(sizes, C, tol, error, probability):
    X, y = uneven_classes(sizes)
    weights = np.random.default_rng(0).integers(1, 4, sum(sizes)) if C == 1 else None
    model = SVC(C=C, tol=tol, probability=probability, decision_function_shape="ovo", random_state=0)
    with pairs_solved_alone() as pairs:
        model.fit(X, y, weights)
    expected = one_by_one(model, X, y, weights)
    assert not pairs
    assert_allclose(model.decision_function(X), expected.decision_function(X), atol=error)
    assert_allclose([model.probA_, model.probB_], [expected.probA_, expected.probB_], rtol=100 * error, atol=error)


@pytest.mark.usefixtures("source")
@pytest.mark.parametrize("probability", [False, True])
@pytest.mark.parametrize("sizes", [[30, 40, 50], [130, 150, 200, 90], [300, 200]])
def test_batches_give_the_nu_model_of_single_fits(sizes, probability):
    X, y = uneven_classes(sizes)
    X, y = np.vstack([X, X[:40]]), np.concatenate([y, y[:40]])
    model = NuSVC(nu=0.4, tol=1e-8, probability=probability, decision_function_shape="ovo")
    with pairs_solved_alone() as pairs:
        model.fit(X, y)
    expected = one_by_one(model, X, y)
    assert not pairs
    assert_array_equal(model.support_, expected.support_)
    assert_allclose(model.dual_coef_, expected.dual_coef_, atol=1e-4)
    assert_allclose(model.decision_function(X), expected.decision_function(X), atol=1e-6)
    assert_allclose([model.probA_, model.probB_], [expected.probA_, expected.probB_], atol=1e-4)
    assert model.certificate_.objective == pytest.approx(expected.certificate_.objective, rel=1e-6)


@pytest.mark.parametrize(
    ("kernel", "storage"),
    [("rbf", sparse.csr_array), ("sigmoid", np.asarray), (Laplacian(gamma=0.3), np.asarray)],
)
def test_stored_blocks_serve_any_kernel_and_storage(kernel, storage):
    X, y = uneven_classes([3] * 60 + [100, 150, 200])
    X = storage(np.where(np.abs(X) < 1.5, 0, X))
    with pairs_solved_alone() as pairs:
        model = SVC(kernel=kernel).fit(X, y)
    assert not pairs
    scores = model.set_params(decision_function_shape="ovo").decision_function(X)
    for k in range(0, len(model.intercept_), 37):
        first, second = class_pairs(63)[k]
        losses = np.maximum(0, 1 - scores[y == first, k]).sum() + np.maximum(0, 1 + scores[y == second, k]).sum()
        signs = (y == first).astype(float) - (y == second)
        beta = np.zeros(len(y))
        duals = sparse.csr_array(model.dual_coef_)[[second - 1, first]].toarray()
        beta[model.support_] = np.where(y[model.support_] == first, *duals) * (signs[model.support_] != 0)
        f = scores[:, k] - model.intercept_[k]
        own = signs != 0
        assert model.certificate_.parts[k].objective == pytest.approx(losses + beta @ f / 2)
        assert violation(f[own], beta[own], signs[own], np.minimum(signs[own], 0), np.maximum(signs[own], 0)) <= 1e-3


@pytest.mark.usefixtures("source")
def test_an_ill_conditioned_pair_is_finished_in_its_batch():
    X, y = blobs(900, classes=3, spread=3)
    with pairs_solved_alone() as pairs:
        model = SVC(kernel="linear", C=1e3).fit(X, y)
    assert not pairs
    assert model.n_iter_.max() < 100_000  # SMO alone takes millions of steps.
    check_certificates(model, X, y, np.ones(900))


def test_a_pair_that_its_batch_gives_up_is_finished_alone():
    X, y = blobs(900, classes=3, spread=3)
    rough = pair_solver.PairProblems

    def out_of_steps(**settings):
        return rough(**settings | {"max_iter": 50})

    with mock.patch("riskmin._fit.local.batches.PairProblems", out_of_steps), pairs_solved_alone() as pairs:
        model = SVC(C=10).fit(X, y)
    assert len(pairs) == 3
    check_certificates(model, X, y, np.ones(900))


@pytest.mark.slow
@pytest.mark.usefixtures("source")
def test_a_path_of_batches_scores_as_separate_fits_do():
    X, y = uneven_classes([40, 50, 60, 120, 130])
    grid = {"C": [0.01, 0.1, 1, 10, 1000], "gamma": [0.1, 1]}
    found, expected = (kind(SVC(tol=1e-7), grid, cv=3).fit(X, y) for kind in (SearchCV, GridSearchCV))
    assert_allclose(found.cv_results_["mean_test_score"], expected.cv_results_["mean_test_score"])


@given(st.integers(2, 40))
def test_pairs_are_numbered_in_libsvms_order(n_classes):
    pairs = class_pairs(n_classes)
    assert [pair_at(k, n_classes) for k in range(len(pairs))] == pairs
    assert pair_numbers(n_classes)[1].tolist() == [k for k, pair in enumerate(pairs) if 1 in pair]


def test_the_parts_of_a_certificate_are_an_ordinary_tuple():
    certificate = SVC().fit(*blobs(300, classes=4)).certificate_
    copy = pickle.loads(pickle.dumps(certificate))
    assert "<6 certificates>" in repr(certificate)
    assert type(certificate.parts) is tuple
    assert copy == certificate == dataclasses.replace(certificate)
    assert sum(part.objective for part in certificate.parts) == pytest.approx(certificate.objective, rel=1e-14)


@pytest.mark.slow
def test_a_pair_costs_no_python_objects():
    X, y = uneven_classes([3] * 300)
    SVC().fit(X[:300], y[:300] % 3)
    tracemalloc.start()
    model = SVC().fit(X, y)
    n_blocks = len(tracemalloc.take_snapshot().traces)
    tracemalloc.stop()
    assert n_blocks < len(model.intercept_) / 10


def test_a_function_of_zero_has_an_infinite_margin():
    X, y = uneven_classes([1, 140, 1, 1, 1, 1, 1])
    model = SVC(kernel="linear", C=1e-3)
    assert (model.fit(X, y).margin_ > 0).all()
    assert (one_by_one(model, X, y).margin_ > 0).all()


def test_a_gap_that_is_wide_within_tol_is_narrowed():
    X, y = blobs(750, classes=5, spread=0.3)
    with pairs_solved_alone() as pairs:
        model = SVC(C=1e4, gamma=1.0).fit(X, y)
    assert not pairs
    assert max(part.gap for part in model.certificate_.parts) < 0.05


def test_only_the_pairs_that_would_compute_the_rows_of_a_far_point_get_their_own_solver(source):
    X, y = blobs(300, classes=6)
    X[np.flatnonzero(y == 2)[:2]] += 1e7
    with pairs_solved_alone() as pairs:
        model = SVC(gamma=0.25).fit(X, y)
    assert sorted(pairs) == ([] if source == "stored" else [(0, 2), (1, 2), (2, 3), (2, 4), (2, 5)])
    check_certificates(model, X, y, np.ones(300))


def test_a_laplacian_kernel_is_not_taken_for_the_gaussian():
    X, y = blobs(200, classes=5)
    K = np.exp(-0.3 * np.abs(X[:, None] - X).sum(axis=2))
    expected = SVC(kernel="precomputed").fit(K, y).decision_function(K)
    assert_allclose(SVC(kernel=Laplacian(gamma=0.3)).fit(X, y).decision_function(X), expected, atol=1e-9)


@pytest.mark.usefixtures("source")
def test_threads_and_old_memory_change_nothing(monkeypatch):
    def dirty(shape, dtype):
        out = aligned(shape, dtype)
        out.fill(np.nan)
        return out

    X, y = uneven_classes([20, 25, 90, 150, 160, 400])
    expected = SVC(n_jobs=1, probability=True, random_state=0).fit(X, y).predict_proba(X)
    for module in (dense, pair_gram, smo):
        monkeypatch.setattr(module, "aligned", dirty)
    assert_array_equal(SVC(n_jobs=3, probability=True, random_state=0).fit(X, y).predict_proba(X), expected)


def test_a_class_of_no_weight_is_left_out():
    X, y = blobs(300, classes=7)
    kept = y != 3
    found = SVC(gamma=0.2).fit(X, y, np.where(kept, 1.0, 0.0))
    assert_array_equal(found.predict(X), SVC(gamma=0.2).fit(X[kept], y[kept]).predict(X))


@pytest.mark.parametrize("limit", [{"max_iter": 3}, {"time_limit": 1e-9}])
def test_limits_hold(limit):
    with pytest.warns(ConvergenceWarning, match=next(iter(limit))):
        model = SVC(C=1e4, tol=1e-9, **limit).fit(*blobs(1000, classes=5))
    assert not model.certificate_.converged


@pytest.mark.usefixtures("source")
def test_the_progress_bar_fills_once():
    X, y = blobs(300, classes=6)
    X[0] = 1e7
    shares = []
    with reporting_to(shares.append):
        SVC(gamma=0.25, probability=True).fit(X, y)
    assert sum(shares) == pytest.approx(1)


def test_pairs_that_start_after_the_deadline_take_few_steps():
    def last_call(*arguments):
        calls.append(arguments)
        return solve_some(*arguments)

    solve_some = pair_solver._solve_some
    calls = []
    with (
        mock.patch.object(pair_solver, "_solve_some", last_call),
        mock.patch.object(PairBatches, "_is_best_stored", return_value=True),
        mock.patch.object(Monitor, "expired", property(lambda _: bool(calls))),
        pytest.warns(ConvergenceWarning, match="time_limit"),
    ):
        model = SVC(C=100, tol=1e-9, time_limit=100, n_jobs=1).fit(*blobs(1000, classes=5, spread=3))
    is_on_time = model.n_iter_ > pair_solver.LATE_MAX_ITER
    assert 0 < is_on_time.sum() <= len(calls[0][0]) < 10
    assert [part.converged for part in model.certificate_.parts] == is_on_time.tolist()


@pytest.mark.filterwarnings("ignore:The best point lies on the edge")
@pytest.mark.parametrize("seed", range(6))
def test_a_path_is_calibrated_as_single_fits_are_when_no_variable_is_free(seed):
    X = np.random.default_rng(seed).normal(size=(400, 120))
    y = np.arange(400) % 3
    model = SVC(kernel="poly", tol=1e-6, probability=True, random_state=0)
    grid = {"C": np.logspace(-2, -0.5, 4)}
    scores = [
        search(model, grid, scoring="neg_log_loss", cv=3, refit=False).fit(X, y).cv_results_["mean_test_score"]
        for search in (SearchCV, GridSearchCV)
    ]
    assert_allclose(*scores, rtol=1e-6)


def test_the_coefficients_of_many_classes_are_those_of_their_pairs():
    rng = np.random.default_rng(0)
    y = rng.permutation(np.arange(840) % 120)
    X = rng.normal(size=(840, 2)) + 3 * rng.normal(size=(120, 2))[y]
    model = SVC(C=10, gamma=0.02, tol=1e-9, decision_function_shape="ovo").fit(X, y)
    assert 420 < len(model.support_) < 840
    scores = model.decision_function(X[:5])
    for number, pair in list(enumerate(itertools.combinations(range(120), 2)))[::500]:
        alone = clone(model).fit(X[np.isin(y, pair)], y[np.isin(y, pair)])
        assert_allclose(scores[:, number], -alone.decision_function(X[:5]), atol=1e-6)
