"""`device="cuda"` gives the CPU's model, and keeps the promises."""

import _thread
import pickle
import sys
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor

import cuda_emulator
import numpy as np
import pytest
from processes import run
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

import riskmin
from riskmin import SVC, SVR, ERMClassifier, ERMRegressor, KernelRidge, NuSVC, NuSVR, OneClassSVM, kernels
from riskmin._runtime.cuda import gpu as gpu_module
from riskmin._solvers.kernel.cuda import pools, rounds
from riskmin._spaces.gram.cuda.tiles import Tiles

MACHINES = [SVC(), NuSVC(), SVR(), NuSVR(), OneClassSVM()]
OTHERS = [
    KernelRidge(kernel="rbf"),
    KernelRidge(kernel="laplacian", landmarks=300, cache_size=20),
    ERMClassifier("logistic"),
    ERMClassifier("squared_hinge", landmarks=300, cache_size=20),
    ERMRegressor("huber"),
    ERMRegressor("absolute"),
    ERMRegressor("absolute", landmarks=300, tol=1e-6, cache_size=20),
]

on_a_real_gpu = [pytest.mark.gpu, pytest.mark.usefixtures("real_gpu")]


def needs_gpu(test):
    return on_a_real_gpu[0](on_a_real_gpu[1](test))


def data_for(model, n_rows, n_features=5, n_classes=2):
    random = np.random.default_rng(0)
    X = random.normal(size=(n_rows, n_features))
    y = X[:, 0] * X[:, 1] + X[:, 2] + random.normal(size=n_rows) / 2
    if model.__sklearn_tags__().estimator_type == "classifier":
        y = np.searchsorted(np.quantile(y, np.arange(1, n_classes) / n_classes), y)
    return X, y


def on_gpu(model, **parameters):
    return clone(model).set_params(device="cuda", **parameters)


def scores(model, X):
    return getattr(model, "decision_function", model.predict)(X)


def assert_same_optimum(model, reference, X, atol=0.01):
    """Both have converged, and each one's lower bound is below the other's objective."""
    ours, theirs = model.certificate_, reference.certificate_
    assert ours.converged
    assert theirs.converged
    if not hasattr(model, "nu") and ours.lower_bound is not None:  # A nu form's objective depends on its answer.
        slack = 1e-10 * abs(theirs.objective)
        assert max(ours.lower_bound, theirs.lower_bound) <= min(ours.objective, theirs.objective) + slack
    np.testing.assert_allclose(scores(model, X[:500]), scores(reference, X[:500]), atol=atol)


@pytest.fixture
def gpu_calls(monkeypatch):
    """The number of products on the GPU, and of its runs of rounds."""
    counts = {"multiply": 0, "run_rounds": 0}

    def count(owner, name):
        original = getattr(owner, name)

        def counted(*arguments, **keywords):
            counts[name] += 1
            return original(*arguments, **keywords)

        monkeypatch.setattr(owner, name, counted)

    count(Tiles, "multiply")
    count(rounds, "run_rounds")
    return counts


@pytest.mark.parametrize("model", [SVR(), NuSVR(), OneClassSVM()], ids=repr)
def test_small_working_sets_reach_the_same_optimum(any_gpu, gpu_calls, model):
    X, y = data_for(model, 300)
    assert_same_optimum(on_gpu(model).fit(X, y), clone(model).fit(X, y), X)
    assert gpu_calls["run_rounds"]


@needs_gpu
@pytest.mark.parametrize("n_features", [5, 70])
@pytest.mark.parametrize("model", MACHINES + OTHERS, ids=repr)
def test_it_reaches_the_same_optimum(gpu_calls, model, n_features):
    X, y = data_for(model, 8000, n_features)
    assert_same_optimum(on_gpu(model).fit(X, y), clone(model).fit(X, y), X)
    assert gpu_calls["multiply"]
    assert gpu_calls["run_rounds"] or model in OTHERS


SETTINGS = [
    {"kernel": "poly", "coef0": 1.0, "degree": 2},
    {"kernel": "sigmoid", "gamma": 0.01},
    {"kernel": kernels.Laplacian(gamma=0.2)},
    {"kernel": kernels.Matern(nu=2.5, length_scale=[1, 2, 3, 4, 5])},
    {"kernel": kernels.Gaussian(gamma=0.3) + 0.1 * kernels.Linear()},
    {"kernel": (kernels.Polynomial(2) + kernels.Gaussian(gamma=0.3)).normalized()},
    {"C": 1000.0},
    {"C": 1e-30},
    {"C": np.inf, "gamma": 30.0},
    {"gamma": 100.0},
    {"gamma": 1e-4, "C": 1000.0},
    {"tol": 1e-9},
    {"shrinking": False},
    {"class_weight": {0: 0.02}},
]


@needs_gpu
@pytest.mark.parametrize("parameters", SETTINGS, ids=str)
def test_other_settings_reach_the_same_optimum(gpu_calls, parameters):
    model = SVC(**parameters)
    X, y = data_for(model, 6000)
    assert_same_optimum(on_gpu(model).fit(X, y), model.fit(X, y), X, atol=0.03)
    assert gpu_calls["multiply"]


@needs_gpu
@pytest.mark.parametrize("model", [SVC(probability=True), NuSVC(nu=0.6), ERMClassifier("logistic")], ids=repr)
def test_many_classes(model):
    X, y = data_for(model, 9000, n_classes=4)
    ours, theirs = on_gpu(model).fit(X, y), clone(model).fit(X, y)
    assert ours.certificate_.converged
    assert np.mean(ours.predict(X) == theirs.predict(X)) > 0.998
    if hasattr(model, "predict_proba"):
        np.testing.assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=0.01)


@needs_gpu
@pytest.mark.parametrize("takes_part", [False, True])
def test_the_certificate_is_that_of_plain_float64_scores(monkeypatch, takes_part):
    """With outliers, an offset and weights, whether the GPU takes all the variables at once or some at a time."""
    if takes_part:
        monkeypatch.setattr(pools, "_UPDATE_NS", 0)
    X, y = data_for(SVC(), 30_000, 20)
    X[:50] += 1e4
    X += 1e6
    weights = np.random.default_rng(1).integers(1, 4, len(y)).astype(float)
    model = SVC(gamma=0.05, device="cuda").fit(X, y, weights)

    beta = np.zeros(len(y))
    beta[model.support_] = model.dual_coef_[0]

    def plain_scores(rows):
        return np.exp(-0.05 * cdist(rows, model.support_vectors_, "sqeuclidean")) @ model.dual_coef_[0]

    with ThreadPoolExecutor() as pool:
        f = np.concatenate([*pool.map(plain_scores, np.array_split(X, 100))])
    signs = 2.0 * y - 1
    objective = weights @ np.maximum(1 - signs * (f + model.intercept_[0]), 0) + beta @ f / 2
    assert model.certificate_.objective == pytest.approx(objective, rel=1e-11)
    assert model.certificate_.lower_bound == pytest.approx(beta @ signs - beta @ f / 2, rel=1e-11)
    residual = signs - f
    assert residual[beta < weights * y].max() - residual[beta > weights * (y - 1)].min() <= 1e-3


@needs_gpu
@pytest.mark.parametrize("model", [*MACHINES, KernelRidge(kernel="rbf"), OTHERS[3]], ids=repr)
def test_a_fit_repeats_bit_for_bit_in_any_threads(model):
    X, y = data_for(model, 9000, n_classes=3)
    with ThreadPoolExecutor(3) as pool:
        first, *others = pool.map(lambda n_jobs: on_gpu(model, n_jobs=n_jobs).fit(X, y), [1, 2, 5])
    for other in others:
        assert other.certificate_.objective == first.certificate_.objective
        np.testing.assert_array_equal(scores(other, X), scores(first, X))


@needs_gpu
def test_weights_are_repetitions_and_storage_does_not_matter():
    X, y = data_for(SVC(), 6000, 30)
    X[np.abs(X) < 1] = 0.0
    counts = np.random.default_rng(0).integers(0, 3, len(y))
    weighted = SVC(device="cuda").fit(X, y, counts)
    repeated = SVC(device="cuda").fit(X.repeat(counts, axis=0)[::-1], y.repeat(counts)[::-1])
    np.testing.assert_allclose(scores(weighted, X), scores(repeated, X), atol=1e-10)
    assert_same_optimum(SVC(device="cuda").fit(sparse.csr_array(X), y, counts), weighted, X)


@needs_gpu
@pytest.mark.parametrize("limit", [{"max_iter": 3000}, {"time_limit": 0.0}], ids=str)
def test_a_limit_leaves_a_model_with_an_honest_certificate(limit):
    X, y = data_for(SVC(), 100_000)
    with pytest.warns(ConvergenceWarning, match=next(iter(limit))):
        model = SVC(device="cuda", **limit).fit(X, y)
    best = SVC(device="cuda").fit(X, y)
    assert model.n_iter_[0] == limit.get("max_iter", model.n_iter_[0]) < best.n_iter_[0]
    assert model.certificate_.lower_bound <= best.certificate_.objective <= model.certificate_.objective <= len(y)


@needs_gpu
@pytest.mark.parametrize("n_classes", [2, 4])
def test_ctrl_c_leaves_the_last_model_and_a_working_gpu(monkeypatch, n_classes):
    X, y = data_for(SVC(), 60_000, n_classes=n_classes)
    model = SVC(device="cuda").fit(X[:5000], y[:5000])
    before = scores(model, X)
    once = threading.Lock()
    multiply = Tiles.multiply

    def interrupting(*arguments, **keywords):
        multiply(*arguments, **keywords)
        if once.acquire(blocking=False):
            _thread.interrupt_main()

    monkeypatch.setattr(Tiles, "multiply", interrupting)
    with pytest.raises(KeyboardInterrupt):
        model.fit(X, y)
    np.testing.assert_array_equal(scores(model, X), before)
    np.testing.assert_array_equal(scores(model.fit(X[:5000], y[:5000]), X), before)


@needs_gpu
@pytest.mark.parametrize("model", [SVC(), OTHERS[0]], ids=repr)
def test_the_model_predicts_the_same_where_there_is_no_gpu(model, gpu_calls, tmp_path):
    X, y = data_for(model, 20_000, n_classes=3)
    model = on_gpu(model).fit(X, y)
    n_calls = gpu_calls["multiply"]
    expected = scores(model, X)
    assert gpu_calls["multiply"] > n_calls
    (tmp_path / "model.pickle").write_bytes(pickle.dumps((model, X)))
    program = """
import pickle, numpy
model, X = pickle.load(open("model.pickle", "rb"))
numpy.save("scores", getattr(model, "decision_function", model.predict)(X))
"""
    run(program, cwd=tmp_path, CUDA_VISIBLE_DEVICES="")
    np.testing.assert_allclose(np.load(tmp_path / "scores.npy"), expected, atol=1e-9)


@needs_gpu
def test_a_warm_start_and_a_search_agree_with_the_cpu():
    X, y = data_for(SVC(), 8000)
    warm = SVC(device="cuda", warm_start=True).fit(X, y).set_params(C=3.0).fit(X, y)
    assert_same_optimum(warm, SVC(C=3.0).fit(X, y), X)
    grid = {"C": [0.1, 1, 10], "gamma": [0.05, 0.5]}
    ours, theirs = (riskmin.SearchCV(SVC(device=device), grid).fit(X, y) for device in ("cuda", "cpu"))
    np.testing.assert_allclose(ours.cv_results_["mean_test_score"], theirs.cv_results_["mean_test_score"], atol=1e-3)


@needs_gpu
def test_landmark_features_are_the_same():
    X, _ = data_for(SVC(), 50_000, 40)
    ours, theirs = (riskmin.LandmarkFeatures(landmarks=500, device=each).fit(X) for each in ("cuda", "cpu"))
    np.testing.assert_allclose(ours.transform(X), theirs.transform(X), atol=1e-9)


@needs_gpu
def test_running_out_of_memory_says_what_to_do():
    pool = sys.modules["cupy"].get_default_memory_pool()
    X, y = data_for(SVC(), 50_000, 100)
    pool.free_all_blocks()
    pool.set_limit(pool.total_bytes() + 50 * 10**6)
    try:
        with pytest.raises(MemoryError, match=r"has no room for .* use fewer rows or features"):
            SVC(device="cuda").fit(X, y)
    finally:
        pool.set_limit(0)
    assert SVC(device="cuda").fit(X, y).certificate_.converged


@pytest.mark.parametrize("kernel", ["linear", "precomputed", kernels.Gaussian(gamma=0.1) ** 2], ids=str)
def test_a_kernel_that_the_gpu_does_not_serve_is_fitted_on_the_cpu_with_a_warning(any_gpu, kernel):
    X, y = data_for(SVC(), 150)
    X = X @ X.T if kernel == "precomputed" else X
    with pytest.warns(UserWarning, match="This fit runs on the CPU"):
        model = SVC(kernel=kernel, device="cuda").fit(X, y)
    np.testing.assert_array_equal(scores(model, X), scores(SVC(kernel=kernel).fit(X, y), X))


@pytest.fixture
def cupy_is(monkeypatch):
    """A function that replaces CuPy, by None for none."""
    monkeypatch.setattr(gpu_module, "_first_gpu", gpu_module._first_gpu.__wrapped__)
    return lambda module: monkeypatch.setitem(sys.modules, "cupy", module)


@pytest.mark.parametrize("model", [*MACHINES, *OTHERS[:3], OTHERS[4], riskmin.LandmarkFeatures()], ids=repr)
def test_asking_for_a_gpu_without_cupy_is_an_error_even_on_few_rows(cupy_is, model):
    cupy_is(None)
    with pytest.raises(ValueError, match=r"needs CuPy.* extra 'gpu', or use the device 'cpu'"):
        on_gpu(model).fit(*data_for(model, 20))


def test_a_missing_or_old_gpu_is_named(cupy_is, monkeypatch):
    def no_device(number):
        raise RuntimeError("cudaErrorNoDevice")

    cupy_is(cuda_emulator)
    monkeypatch.setitem(cuda_emulator.PROPERTIES, "major", 8)
    with pytest.raises(ValueError, match=r"9\.0 or later, but the emulator has 8\.0"):
        SVC(device="cuda").fit([[0], [1]], [0, 1])
    monkeypatch.setattr(cuda_emulator.cuda.runtime, "getDeviceProperties", no_device)
    with pytest.raises(ValueError, match=r"CUDA finds none \(cudaErrorNoDevice\)"):
        SVC(device="cuda").fit([[0], [1]], [0, 1])


def test_a_saved_model_that_asks_for_a_gpu_predicts_without_one(cupy_is, tmp_path):
    cupy_is(None)
    gpu_module.open_device_if_present.cache_clear()
    X, y = data_for(SVC(), 3000)
    model = SVC().fit(X, y)
    queries = np.tile(X, (8, 1))
    expected = scores(model, queries)
    riskmin.save(model.set_params(device="cuda"), tmp_path / "model.riskmin")
    with warnings.catch_warnings(action="error"):
        np.testing.assert_array_equal(scores(riskmin.load(tmp_path / "model.riskmin"), queries), expected)
    gpu_module.open_device_if_present.cache_clear()
