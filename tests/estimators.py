"""Every public estimator, found by walking the package, and data to try each on."""

import importlib
import inspect
import pkgutil

import numpy as np
import pytest
from reference import blobs, wave
from sklearn.base import BaseEstimator, clone, is_classifier
from sklearn.utils import get_tags

import riskmin as rm


def public_modules():
    names = (found.name for found in pkgutil.walk_packages(rm.__path__, "riskmin.") if "._" not in found.name)
    return [rm, *map(importlib.import_module, names)]


def discovered():
    things = (getattr(module, name) for module in public_modules() for name in module.__all__)
    kinds = {thing for thing in things if inspect.isclass(thing) and issubclass(thing, BaseEstimator)}
    return sorted(kinds, key=lambda kind: kind.__name__)


# Any other is tried at its defaults.
_SETTINGS = {
    rm.Lasso: {"alpha": 0.02},
    rm.ElasticNet: {"alpha": 0.02},
    rm.NuSVC: {"nu": 0.3},
    **{kind: {"alpha": 0.02} for kind in (rm.PoissonRegressor, rm.GammaRegressor, rm.TweedieRegressor)},
    rm.LassoCV: {"alphas": 10},
    rm.ElasticNetCV: {"alphas": 10},
    rm.LogisticRegressionCV: {"Cs": [0.1, 1.0], "cv": 2},
    rm.LandmarkFeatures: {"landmarks": 5},
    rm.SearchCV: {"estimator": rm.SVC(), "param_grid": {"C": [1, 2]}, "cv": 2, "error_score": "raise"},
    rm.TableClassifier: {"weights_are_counts": True},
    rm.ConformalClassifier: {"estimator": rm.LogisticRegression(), "cv": 2},
    rm.ConformalRegressor: {"estimator": rm.Ridge(), "cv": 2},
    rm.TableOutlierDetector: {"weights_are_counts": True},
    rm.TableEncoder: {"weights_are_counts": True},
    rm.TableRegressor: {"weights_are_counts": True},
}
DEFAULTS = [kind(**_SETTINGS.get(kind, {})) for kind in discovered()]

#: Settings that take another path through the code.
VARIANTS = [
    *(rm.SVC(probability=True), rm.SVC(kernel="linear"), rm.SVC(class_weight="balanced")),
    rm.SVC(kernel=rm.kernels.Gaussian(gamma=0.5) + rm.kernels.Laplacian()),
    *(rm.LinearRegression(solver="iterative"), rm.Ridge(solver="iterative"), rm.RecursiveLeastSquares(alpha=0.5)),
    *(rm.QuantileRegressor(0.3, alpha=0.01), rm.LogisticRegression(class_weight="balanced")),
    *(rm.LinearSVC(loss="hinge"), rm.LinearSVR(loss="squared_epsilon_insensitive", epsilon=0.2)),
    *(rm.GaussianBayesClassifier("diagonal"), rm.GaussianBayesClassifier("full", "auto")),
    *(rm.ERMClassifier("logistic"), rm.ERMClassifier("squared_hinge", "linear"), rm.ERMClassifier(landmarks=10)),
    *(rm.ERMRegressor("pinball", "linear"), rm.ERMRegressor("huber", landmarks=100), rm.KernelRidge(kernel="rbf")),
    rm.LogisticRegression(l1_ratio=1),
    rm.LinearSVC(multi_class="crammer_singer"),
    rm.TweedieRegressor(power=1.5, alpha=0),
    rm.ERMRegressor("poisson"),
    rm.LinearSVC("l1"),
    rm.LinearSVC("l1", "hinge"),
    rm.LinearRegression(positive=True),
    rm.Ridge(positive=True),
    rm.ERMRegressor("huber", "linear", l1_ratio=0.5),
    rm.ERMRegressor("epsilon_insensitive", "linear", l1_ratio=0.5),
]
MODELS = DEFAULTS + VARIANTS


def name_of(model):
    return " ".join(repr(model).split())


def over(models):
    return pytest.mark.parametrize("model", models, ids=name_of)


def having(parameter, models=MODELS):
    return [model for model in models if parameter in model.get_params(deep=False)]


def needs_positive_target(model):
    return get_tags(model).target_tags.positive_only


def data(model, count=120, features=4):
    """Features that float32 holds exactly, and that an offset of 2^30 does not round."""
    X, y = blobs(count, 3, features, spread=2) if is_classifier(model) else wave(count, features)
    return np.round(X * 256) / 256, np.exp(y / 2) if needs_positive_target(model) else y


def fitted(model, X, y, weights=None, **settings):
    return clone(model).set_params(**settings).fit(X, y, **{} if weights is None else {"sample_weight": weights})


def outputs(model, X):
    """The finest that the model gives."""
    method = next(
        name for name in ("decision_function", "predict_proba", "predict", "transform") if hasattr(model, name)
    )
    return getattr(model, method)(X)


def read_only(X):
    X = X.copy()
    X.flags.writeable = False
    return X
