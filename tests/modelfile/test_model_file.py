"""save and load: round trips, fixtures of each format, and what save refuses."""

import dataclasses
import datetime
import io
import json
import numbers
import os
import zipfile

import numpy as np
import pandas as pd
import pytest
from model_zoo import FIXTURES, INPUTS, MIXED, THREE, TWO, VALUES, ZOO, X, fit, outputs
from scipy import sparse
from sklearn import svm
from sklearn.base import BaseEstimator, clone
from sklearn.decomposition import PCA
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import RepeatedKFold, TimeSeriesSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import riskmin as rm
from riskmin import kernels
from riskmin.modelfile import ModelFileError, _archive
from riskmin.modelfile._migration import VERSION


def saved_bytes(model):
    file = io.BytesIO()
    rm.save(model, file)
    return file.getvalue()


def round_trip(model):
    return rm.load(io.BytesIO(saved_bytes(model)))


def assert_same(first, second):
    if isinstance(first, numbers.Real):
        np.testing.assert_equal(first, second)
        return
    assert type(first) is type(second)
    if isinstance(first, BaseEstimator):
        public = [name for name in dir(first) if name.endswith("_") and name[0] != "_" and hasattr(first, name)]
        for name in [*first.get_params(deep=False), *public]:
            if name not in ("function_", "scorer_"):
                assert_same(getattr(first, name), getattr(second, name))
    elif isinstance(first, dict):
        assert_same([*first.items()], [*second.items()])
    elif isinstance(first, list | tuple):
        for pair in zip(first, second, strict=True):
            assert_same(*pair)
    elif sparse.issparse(first):
        assert_same(first.toarray(), second.toarray())
    elif hasattr(second, "shape"):
        assert getattr(first, "dtype", None) == getattr(second, "dtype", None)
        np.testing.assert_array_equal(np.asarray(first), np.asarray(second))
    elif isinstance(first, np.random.RandomState):
        assert_same(first.get_state(), second.get_state())
    else:
        assert first == second or repr(first).split(" at ")[0] == repr(second).split(" at ")[0]


def test_the_zoo_has_every_estimator():
    estimators = {name for name in rm.__all__ if hasattr(getattr(rm, name), "fit")}
    assert estimators <= {type(case.model).__name__ for case in ZOO.values()}


@pytest.mark.slow
@pytest.mark.parametrize("name", ZOO)
def test_a_round_trip_keeps_every_prediction_and_attribute(name):
    model = fit(name)
    loaded = round_trip(model)
    assert_same(outputs(model, name), outputs(loaded, name))
    assert_same(model, loaded)
    assert saved_bytes(loaded) == saved_bytes(model)


FILES = sorted(FIXTURES.glob("version-?/*.riskmin"))


@pytest.mark.slow
@pytest.mark.parametrize("path", FILES, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_a_file_of_every_format_still_opens(path):
    expected = json.loads((path.parent / "outputs.json").read_text())[path.stem]
    found = outputs(rm.load(path), path.stem, list(expected))
    assert expected
    for method, values in expected.items():
        if found[method].dtype.kind == "f":
            np.testing.assert_allclose(found[method][:8], values, rtol=1e-10, atol=1e-10)
        else:
            assert found[method][:8].tolist() == values


def key_paths(node, path=""):
    """The path of every key in a file's JSON, with the names of the classes that it holds."""
    if isinstance(node, list):
        return {each for item in node for each in key_paths(item, path)}
    if not isinstance(node, dict):
        return {f"{path}={node}"} if path.endswith("/class") else set()
    return {each for key, value in node.items() for each in {f"{path}/{key}"} | key_paths(value, f"{path}/{key}")}


def keys_of(file):
    with zipfile.ZipFile(file) as archive:
        paths = key_paths(json.loads(archive.read("model.json"))["model"])
    # An estimator may gain a parameter, which an older file leaves at its default.
    return {path for path in paths if path.split("/")[-2] != "parameters"}


CURRENT_FILES = sorted(FIXTURES.glob(f"version-{VERSION}/*.riskmin"))
# A file may lack these keys, and some fixtures do.
OPTIONAL_KEYS = {"intervals", "medians", "positive", "reference", "sets", "standard_errors", "threshold", "variants"}


def test_some_fixture_has_each_optional_key():
    assert {key.rpartition("/")[2] for path in CURRENT_FILES for key in keys_of(path)} >= OPTIONAL_KEYS


@pytest.mark.slow
@pytest.mark.parametrize("path", CURRENT_FILES, ids=lambda path: path.stem)
def test_a_new_file_has_the_keys_of_its_fixture(path):
    new, old = keys_of(io.BytesIO(saved_bytes(fit(path.stem)))), keys_of(path)
    if getattr(ZOO[path.stem].model, "estimator", "") is None:  # A table model may have chosen another estimator.
        new, old = ({key for key in keys if not key.startswith("/fitted/estimator/")} for keys in (new, old))
    assert old <= new
    assert {key for key in new - old if OPTIONAL_KEYS.isdisjoint(key.split("/"))} == set()


def test_every_model_has_a_fixture():
    assert {path.stem for path in FILES} == set(ZOO)


def test_a_file_is_json_and_plain_arrays():
    with zipfile.ZipFile(io.BytesIO(saved_bytes(fit("svc")))) as archive:
        document = json.loads(archive.read("model.json"), parse_constant=pytest.fail)
        assert (document["format"], document["format_version"]) == ("riskmin", 2)
        member = document["model"]["fitted"]["vectors"]["member"]
        arrays = {name: np.load(archive.open(name), allow_pickle=False) for name in archive.namelist()[1:]}
    np.testing.assert_array_equal(arrays[member], fit("svc").support_vectors_)


@pytest.mark.parametrize("stop", [1, 5, 13, 16, 29])
@pytest.mark.parametrize(
    "settings", [{}, {"alpha": 2.0}, {"forgetting": 0.9}, {"window": 1}, {"window": 13, "alpha": 1}]
)
def test_online_least_squares_resumes(settings, stop):
    model = rm.RecursiveLeastSquares(**settings).fit(X[:stop], VALUES[:stop])
    loaded = round_trip(model)
    expected = model.predict_then_update(X[stop:], VALUES[stop:])
    assert_same(expected, loaded.predict_then_update(X[stop:], VALUES[stop:]))
    assert_same(model, loaded)


@pytest.mark.parametrize("form", ["shared", "shared-diagonal", "diagonal", "full"])
def test_bayes_resumes(form):
    model = rm.GaussianBayesClassifier(form).partial_fit(X[:3], THREE[:3], classes=np.unique(THREE))
    loaded = round_trip(model)
    expected = model.partial_fit(X[3:], THREE[3:]).predict_proba(X)
    assert_same(expected, loaded.partial_fit(X[3:], THREE[3:]).predict_proba(X))
    with pytest.raises(ValueError, match="not among classes"):
        loaded.partial_fit(X[:1], ["other"])


def test_what_a_model_offers_beyond_predictions_survives():
    assert_same(fit("least-squares").standard_errors(), round_trip(fit("least-squares")).standard_errors())
    assert rm.export_text(fit("tree")) == rm.export_text(round_trip(fit("tree")))
    assert fit("table").describe() == round_trip(fit("table")).describe()
    assert fit("svr").function_.norm() == round_trip(fit("svr")).function_.norm()
    assert fit("search").score(X, TWO) == round_trip(fit("search")).score(X, TWO)
    known = rm.GaussianBayesClassifier.from_parameters([[0, 0], [3, 4]], 1.0)
    assert_same(known.sample(5, 0), round_trip(known).sample(5, 0))
    scaler = round_trip(StandardScaler().set_output(transform="pandas").fit(X[:9])).partial_fit(X[9:])
    np.testing.assert_allclose(scaler.transform(X).to_numpy(), StandardScaler().fit_transform(X))
    warm = round_trip(rm.SVC(warm_start=True, tol=0.01).fit(X, TWO))
    assert warm.fit(X, TWO).n_iter_ == 0


@pytest.mark.slow
@pytest.mark.parametrize(
    "model",
    [
        rm.SearchCV(make_pipeline(StandardScaler(), rm.Ridge()), {"ridge__alpha": np.ones(2)}, TimeSeriesSplit(2)),
        rm.SearchCV(rm.Ridge(), [{}, {"alpha": range(2)}], RepeatedKFold(n_splits=2), ["r2"], refit="r2"),
        rm.TableRegressor(rm.SearchCV(rm.Ridge(), {}, [(np.arange(20), np.arange(20, 36))])),
        rm.SVR(kernel=kernels.Matern(nu=np.float32(1.2))),
        rm.SearchCV(rm.SVR(C=None), {"C": [1, 2]}, cv=2),
        rm.SVR(C=np.inf, gamma=50, kernel="rbf"),
    ],
)
def test_nested_and_unusual_parameters(model):
    model = clone(model).fit(X, VALUES)
    assert_same(model.predict(X), round_trip(model).predict(X))
    assert saved_bytes(model) == saved_bytes(round_trip(model))


NANOSECONDS = pd.to_datetime(TWO + 1_700_000_000_123_456_789, unit="ns")


@pytest.mark.parametrize(
    "column",
    [
        pd.cut(TWO, 2),
        pd.cut(pd.to_datetime(TWO, unit="D"), 2),
        NANOSECONDS,
        pd.to_datetime(1_635_640_200 + 3600 * TWO, unit="s", utc=True).tz_convert("Europe/Paris"),  # one hour, twice
        pd.to_timedelta(TWO, unit="h"),
        [datetime.time(hour) for hour in TWO],
        [bytes([value]) for value in TWO],
    ],
)
def test_categories_of_any_plain_type(column):
    frame = pd.DataFrame({"c": pd.Categorical(column)})
    assert round_trip(rm.DecisionTreeClassifier().fit(frame, TWO)).score(frame, TWO) == 1


def test_a_kernel_of_very_many_terms():
    model = rm.SVR(kernel=sum(kernels.Gaussian(gamma=k / 100).on(k % 3) for k in range(220))).fit(X, VALUES)
    assert_same(model.predict(X), round_trip(model).predict(X))


def test_columns_that_the_kernel_never_reads_stay_out_of_the_file():
    frame = INPUTS["pandas mix"].assign(name="Secret", month=pd.Period("2020-01"))
    for model in (rm.SVR(kernel=MIXED), rm.KernelRidge(kernel=MIXED), rm.ERMRegressor(kernel=MIXED, landmarks=5)):
        assert b"Secret" not in saved_bytes(model.fit(frame, VALUES))
        assert_same(model.predict(frame), round_trip(model).predict(frame))


def test_an_array_that_every_candidate_holds_does_not_make_a_file_look_like_a_bomb(monkeypatch):
    monkeypatch.setattr(_archive, "_ALLOWANCE", 0)
    large = np.full(10**5, 0.5)
    model = rm.SearchCV(rm.SVC(), {"C": [1]}, cv=2).fit(X, TWO)
    model.set_params(param_grid=[{"class_weight": [large]}] * 50)
    assert len(round_trip(model).param_grid) == 50


@dataclasses.dataclass(frozen=True)
class OwnKernel(kernels.Kernel):
    def __call__(self, X, Y=None):
        return X @ (X if Y is None else Y).T


class OwnSVC(rm.SVC):
    pass


@pytest.mark.parametrize(
    ("model", "words"),
    [
        (rm.SVC(kernel=lambda A, B: A @ B.T), r"parameters\.kernel is or holds a Python function"),
        (
            rm.SVC(kernel=kernels.Linear() + kernels.FeatureMap(np.sin)),
            r"kernel.*terms\[1\] is or holds a Python function",
        ),
        (rm.SVC(kernel=OwnKernel()), "your own class"),
        (rm.SearchCV(rm.SVC(), {}, scoring=lambda model, X, y: 0.0), "scoring is or holds a Python function"),
        (svm.SVC(), "foreign estimator, sklearn.svm"),
        (make_pipeline(PCA(), rm.SVC()), r"steps\[0\]\[1\] is a foreign estimator.*PCA"),
        (rm.TableClassifier(svm.SVC()), "foreign estimator"),
        (OwnSVC(), "foreign estimator.*OwnSVC"),
    ],
)
def test_code_is_refused_and_the_old_file_stays(model, words, tmp_path):
    path = tmp_path / "model"
    path.write_bytes(b"old")
    with pytest.raises(ModelFileError, match=words):
        rm.save(clone(model).fit(X, TWO), path)
    assert path.read_bytes() == b"old"
    assert os.listdir(tmp_path) == ["model"]


def test_other_mistakes_in_saving(tmp_path):
    with pytest.raises(NotFittedError):
        rm.save(make_pipeline(StandardScaler(), rm.SVC()), tmp_path / "model")
    with pytest.raises(ModelFileError, match="first argument"):
        rm.save(tmp_path / "model", fit("svc"))
    with pytest.raises(ModelFileError, match="'C' parameter"):
        rm.save(fit("svc").set_params(C=-1), tmp_path / "model")
    with pytest.raises(FileNotFoundError, match="no folder"):
        rm.save(fit("svc"), tmp_path / "absent" / "model")
    with pytest.raises(IsADirectoryError):
        rm.save(fit("svc"), tmp_path)
    assert not os.listdir(tmp_path)


@pytest.mark.parametrize("error", [KeyboardInterrupt(), OSError("No space left on device")])
def test_a_save_that_stops_half_way_leaves_the_old_model(error, tmp_path, monkeypatch):
    path = tmp_path / "model"
    rm.save(fit("ridge"), path)

    def fail(file, *_, **__):
        file.write(b"half")
        raise error

    monkeypatch.setattr(_archive.npy, "write_array", fail)
    with pytest.raises(type(error)):
        rm.save(fit("svc"), path)
    assert os.listdir(tmp_path) == ["model"]
    assert_same(rm.load(path).predict(INPUTS["sparse"]), fit("ridge").predict(INPUTS["sparse"]))


@pytest.mark.skipif(os.name != "posix", reason="links and modes are POSIX's")
def test_saving_keeps_a_link_and_the_permissions(tmp_path):
    target = tmp_path / "real"
    target.touch(0o600)
    link = tmp_path / "link"
    link.symlink_to(target)
    rm.save(fit("ridge"), str(link))
    assert link.is_symlink()
    assert target.stat().st_mode & 0o777 == 0o600
    assert isinstance(rm.load(target), rm.Ridge)
