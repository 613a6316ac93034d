"""What a distributed fit refuses, and how it names the cause."""

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pytest
from blocks import EVERY_ALGORITHM, RoundLog, make_rows, uneven_blocks, unreadable
from sklearn import svm
from sklearn.base import clone
from sklearn.pipeline import make_pipeline

import riskmin as rm
from riskmin.distributed import fit

pytestmark = pytest.mark.usefixtures("in_this_thread")


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (rm.NuSVC(), "NuSVC has no distributed form. These have one: LinearRegression"),
        (rm.DecisionTreeRegressor(), "DecisionTreeRegressor has no"),
        (svm.SVC(), "SVC has no"),
        (make_pipeline(rm.SVC()), "Pipeline has no"),
        (rm.SVC, r"an instance, such as SVC\(\)"),
        (rm.SVC(kernel="precomputed"), "SVC with kernel='precomputed' has no"),
        (rm.SVC(device="cuda"), "SVC with device='cuda' has no"),
        (rm.KernelRidge(kernel="rbf"), "KernelRidge without landmarks has no"),
        (rm.TableClassifier(rm.OptimalTreeClassifier()), "OptimalTreeClassifier has no"),
        (rm.SearchCV(rm.ERMClassifier(), {"landmarks": [10, None]}), "ERMClassifier without landmarks has no"),
        (rm.SearchCV(rm.SearchCV(rm.SVC())), "SearchCV around another search has no"),
        (rm.SVC(C=-1), "'C' parameter"),
    ],
    ids=lambda each: type(each).__name__,
)
def test_refusals_come_before_any_reading(model, message):
    with pytest.raises(ValueError, match=message):
        fit(model, unreadable(10, 2), unreadable(10))


@pytest.mark.parametrize(
    "model",
    [
        *EVERY_ALGORITHM,
        rm.DecisionTreeClassifier(),
        rm.RecursiveLeastSquares(),
        rm.TableClassifier(),
        rm.SearchCV(rm.SVC()),
    ],
    ids=str,
)
def test_an_ordinary_fit_does_not_gather_either(model):
    for X in (unreadable(10, 2), dd.from_dask_array(unreadable(10, 2))):
        with pytest.raises(ValueError, match=r"Use riskmin\.distributed\.fit"):
            clone(model).fit(X, np.arange(10) % 2)


def test_too_many_support_vectors_are_foreseen():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(50_000, 4))
    y = rng.integers(2, size=50_000)
    with RoundLog() as rounds, pytest.raises(ValueError, match=r"must fit on one machine.*ERMClassifier\(landmarks"):
        fit(rm.SVC(), *uneven_blocks(X, y), memory_limit="1MB")
    assert len(rounds.bytes_returned) == 2


def _spoilt(values, row, value):
    values = values.astype(type(value) if isinstance(value, float) else object)
    values[row] = value
    return values


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda X, y, w: (_spoilt(X, 7, np.inf), y, w), "infinity in feature 0, in row 7, which is row 1 of block 4"),
        (lambda X, y, w: (_spoilt(X, 7, "seven"), y, w), "In block 4: X must hold numbers.*TableClassifier"),
        (lambda X, y, w: (X, _spoilt(y, 99, None), w), "missing label in row 99"),
        (lambda X, y, w: (X, y, _spoilt(w, 0, -1.0)), "not negative, but it is -1.0 in row 0"),
        (lambda X, y, w: (X, y, 0 * w), "Every sample_weight is zero"),
        (lambda X, y, w: (X, np.zeros(100), w), "1 class|one class"),
        (lambda X, y, w: (X, X[:, 0], w), "continuous"),
        (lambda X, y, w: (X[:, 0], y, w), "X must have a row for each sample"),
    ],
)
def test_bad_rows_are_named_and_the_old_fit_stays(spoil, message):
    rows = make_rows(rm.SVC(), 100)
    model = rm.LogisticRegression().fit(*rows)
    before = model.coef_
    with pytest.raises(ValueError, match=message):
        fit(model, *uneven_blocks(*spoil(*rows)))
    assert model.coef_ is before


def test_bad_arguments():
    X = da.ones((10, 2))
    y = da.ones(10)
    for arguments, options, message in [
        ((X, y[1:]), {}, "X has 10 rows, y has 9"),
        ((X, None), {}, "requires y"),
        ((X[:0], y[:0]), {}, "no rows"),
        ((X, y), {"memory_limit": "plenty"}, "memory_limit must be"),
    ]:
        with pytest.raises(ValueError, match=message):
            fit(rm.Ridge(), *arguments, **options)
