"""Fits under threads, forks and unusual installations, and their stopping and progress."""

import _thread
import itertools
import os
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from processes import run
from reference import blobs
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import cross_val_score
from threadpoolctl import threadpool_info, threadpool_limits

import riskmin
from riskmin.kernels import Gaussian
from riskmin.svm import SVC

FIT = """
    import numpy as np
    from riskmin.svm import SVC
    X = np.random.default_rng(0).normal(size=(2000, 20))
    def fit(X=X):
        return SVC(tol=1e-9).fit(X, X[:, 0] * X[:, 1] > 0).certificate_.objective
"""


def objective_of_fit(n_rows):
    """What `fit(X[:n_rows])` of the program above gives in this process."""
    X = np.random.default_rng(0).normal(size=(2000, 20))[:n_rows]
    return SVC(tol=1e-9).fit(X, X[:, 0] * X[:, 1] > 0).certificate_.objective


@threadpool_limits.wrap(2)
def test_fits_from_several_threads():
    X, y = blobs(2000, classes=3)
    pools = threadpool_info()
    expected = SVC().fit(X, y).decision_function(X)
    with ThreadPoolExecutor(4) as pool:
        for found in pool.map(lambda _: SVC().fit(X, y).decision_function(X), range(8)):
            assert_array_equal(found, expected)
    assert threadpool_info() == pools


@pytest.mark.slow
@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_fit_fork_fit():
    program = """
    import multiprocessing
    first = fit()
    with multiprocessing.get_context("fork").Pool(1) as pool:
        print(pool.apply(fit) == first)
    """
    assert run(FIT + program) == "True"


def test_joblib_processes():
    X, y = blobs(600)
    assert_array_equal(cross_val_score(SVC(), X, y, n_jobs=2), cross_val_score(SVC(), X, y))


@pytest.mark.slow
def test_no_writable_folder(tmp_path):
    """Files in the places of the cache folders stop even a superuser."""
    shutil.copytree(Path(riskmin.__file__).parent, tmp_path / "riskmin", ignore=shutil.ignore_patterns("__pycache__"))
    for module in tmp_path.rglob("__init__.py"):
        (module.parent / "__pycache__").touch()
    blocked = str(tmp_path / "riskmin" / "__pycache__")
    program = """
        import numpy as np
        from riskmin import Ridge
        print(Ridge(fit_intercept=False).fit(np.eye(2), [2.0, 4.0]).coef_.sum())
    """
    found = run(program, tmp_path, HOME=blocked, XDG_CACHE_HOME=blocked, NUMBA_CACHE_DIR=blocked)
    assert float(found) == pytest.approx(3)
    assert not list(tmp_path.rglob("*.bin"))


@pytest.mark.slow
def test_other_vector_widths(tmp_path):
    """The code for AVX-512's 64-byte registers, compiled for this CPU, whatever its own are."""
    ending = """
    from scipy import sparse
    from riskmin._spaces.gram import binding
    binding._DENSE_DENSITY = 2.0
    print(fit(), SVC(tol=1e-9).fit(sparse.csr_array(X), X[:, 0] * X[:, 1] > 0).certificate_.objective)
    """
    program = FIT + ending
    wide = "    from riskmin._runtime.native import cpu\n    cpu.level = cpu.level._replace(register_bytes=64)\n"
    found = run(wide + program, NUMBA_CACHE_DIR=str(tmp_path))
    assert_allclose(np.array(found.split(), float), [objective_of_fit(2000)] * 2, rtol=1e-8)


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("failure", [KeyboardInterrupt, ZeroDivisionError])
def test_an_interrupted_fit_stops_its_threads_and_keeps_the_old_model(failure, n_classes):
    calls = itertools.count()
    stopped = threading.Event()

    def kernel(A, B):
        if armed and next(calls) == 150:
            if failure is not KeyboardInterrupt:
                raise failure
            _thread.interrupt_main()
        assert not stopped.is_set()
        return Gaussian()(A, B)

    armed = False
    X, y = blobs(4000, n_classes, spread=3)
    model = SVC(kernel=kernel, cache_size=20, C=100, n_jobs=2).fit(X[:50], y[:50])
    armed = True
    before = model.dual_coef_
    with pytest.raises(failure):
        model.fit(X, y)
    stopped.set()
    assert model.dual_coef_ is before
    assert not [thread for thread in threading.enumerate() if thread.name.startswith("riskmin")]


@pytest.mark.parametrize("n_classes", [2, 4])
def test_a_time_limit_returns_a_usable_model(n_classes):
    X, y = blobs(6000, n_classes)
    best = SVC().fit(X, y)
    with pytest.warns(ConvergenceWarning, match="time_limit=0 seconds") as caught:
        model = SVC(time_limit=0).fit(X, y)
    assert len(caught) == 1
    assert model.certificate_.lower_bound < best.certificate_.objective < model.certificate_.objective
    assert model.score(X, y) > 0.9 * best.score(X, y)
    assert_array_equal(SVC(time_limit=1e6).fit(X, y).dual_coef_, best.dual_coef_)


@pytest.mark.parametrize("verbose", [False, True])
def test_progress_goes_to_standard_error_when_asked(capsys, verbose):
    SVC(verbose=verbose, probability=True).fit(*blobs(900, classes=3))
    out, err = capsys.readouterr()
    assert out == ""
    assert "100%" in err if verbose else err == ""


def test_importing_the_package_and_its_command_loads_no_numerical_library():
    program = "import sys, riskmin.cli; print({'numpy', 'numba', 'sklearn', 'polars'} & set(sys.modules))"
    assert run(program) == "set()"
    assert all(hasattr(riskmin, name) for name in riskmin.__all__)


@pytest.mark.parametrize("setting", ["pass", "gc.disable()", "gc.freeze()"])
@pytest.mark.slow
def test_an_import_leaves_the_garbage_collector_as_it_was(setting):
    program = f"""
        import gc
        {setting}
        before = gc.isenabled(), gc.get_freeze_count() > 0
        import riskmin.tree
        print(before == (gc.isenabled(), gc.get_freeze_count() > 0))
    """
    assert run(program) == "True"
