"""A small fitted model of every kind that a file can hold.

`python tests/model_zoo.py` adds a fixture for any that has none in the current format. Released fixtures never change.
"""

import datetime
import json
import warnings
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import polars as pl
from scipy import sparse
from sklearn.base import clone
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MaxAbsScaler, MinMaxScaler, Normalizer, RobustScaler, StandardScaler

import riskmin as rm
from riskmin import kernels, losses
from riskmin.modelfile._migration import VERSION
from riskmin.tables._provenance import Provenance

FIXTURES = Path(__file__).parent / "model_files"
METHODS = [
    "predict",
    "decision_function",
    "predict_proba",
    "transform",
    "score_samples",
    "predict_interval",
    "predict_set",
]

# No generator's stream is promised to last, and the fixtures' rows must.
X = np.sin(np.arange(1, 109).reshape(36, 3) ** 2 * 0.7).round(3)
VALUES = (X[:, 0] * 2 + X[:, 1] ** 2 + np.cos(np.arange(36) * 5.0) / 4).round(3)
TWO = (VALUES > 0.5).astype(int)
THREE = np.array(["low", "mid", "high"])[np.digitize(VALUES, [-0.5, 1.5])]
MANY = np.sin(np.arange(1, 481).reshape(240, 2) ** 2 * 0.7).round(3)
NOISY = (MANY[:, 0] + np.exp(2 * MANY[:, 1]) * np.cos(np.arange(240) * 5.0)).round(3)
WORDS = [f"{'good fine' if label else 'poor bad'} item number {row % 7} of {row}" for row, label in enumerate(TWO)]
COLUMNS = {
    "id": list(range(100, 136)),
    "size": [None if row % 11 == 3 else value for row, value in enumerate(X[:, 0].tolist())],
    "colour": [["red", "green", "blue", None][int(value * 1.99 + 2)] for value in X[:, 1]],
    "day": [datetime.date(2020, 1, 1) + datetime.timedelta(days=17 * row) for row in range(36)],
    "note": WORDS,
}
WRITTEN = {
    "share": [f"{50 + 40 * value:.1f}%" for value in X[:, 0]],
    "income": [9999 if row == 2 else 50 + 10 * value for row, value in enumerate(X[:, 1].tolist())],
    "month": [f"{row % 12 + 1:02}/{2020 + row // 12}" for row in range(36)],
    "vector": X[:, 1:].tolist(),
}
INPUTS = {
    "dense": X,
    "many": MANY,
    "far": X + np.array([1.7e9, 0, 0]),
    "sparse": sparse.csr_array(X * (np.abs(X) > 0.4)),
    "named": pd.DataFrame(X, columns=["a", "b", "c"]),
    "gram": X @ X.T,
    "positive": np.abs(X),
    "text": WORDS,
    "table": pl.DataFrame(COLUMNS),
    "written": pd.DataFrame(WRITTEN),
    "outliers": sparse.csr_array(np.where(np.arange(36)[:, None] == 2, 9999, X)),
    "categories": pd.DataFrame(COLUMNS)[["size", "colour"]],
    "pandas mix": pd.DataFrame({"a": X[:, 0], "note": WORDS}),
    "polars mix": pl.DataFrame({"a": X[:, 0], "note": WORDS}),
}
BOTH = np.column_stack([VALUES, X[:, 2]])
MIXED = kernels.Gaussian(sigma=1).on("a") + 0.5 * kernels.BagOfWords().normalized().on("note")
COMPOSED = (kernels.Matern(length_scale=[1, 2, 3]) * kernels.Laplacian(gamma=0.1) + kernels.Monomials(2) + 1) ** 2


class Case(NamedTuple):
    """An unfitted model, the name of its rows in `INPUTS`, and its target."""

    model: object
    rows: str
    y: object

    @property
    def X(self):
        return INPUTS[self.rows]


ZOO = {
    "svc": Case(
        rm.SVC(probability=True, class_weight={"low": 2.0}, random_state=np.random.RandomState(1)), "named", THREE
    ),
    "svc-linear": Case(rm.SVC(kernel="linear"), "sparse", TWO),
    "svc-sparse": Case(rm.SVC(kernel="poly", degree=2, coef0=1), "sparse", THREE.astype(object)),
    "svc-precomputed": Case(rm.SVC(kernel="precomputed"), "gram", TWO == 1),
    "svc-text": Case(rm.SVC(kernel=kernels.Spectrum(3)), "text", TWO),
    "svc-pandas": Case(rm.SVC(kernel=MIXED), "pandas mix", TWO),
    "svr-polars": Case(rm.SVR(kernel=MIXED), "polars mix", VALUES),
    "nu-svc": Case(rm.NuSVC(nu=0.3, kernel=COMPOSED), "dense", TWO),
    "svr": Case(rm.SVR(C=np.float64(3)), "far", VALUES),
    "svr-flat": Case(rm.SVR(epsilon=100), "dense", VALUES),
    "nu-svr": Case(rm.NuSVR(kernel="sigmoid", gamma=0.1), "dense", VALUES),
    "one-class": Case(rm.OneClassSVM(nu=0.2), "dense", None),
    "erm-softmax": Case(rm.ERMClassifier("logistic"), "dense", THREE),
    "erm-pairs": Case(rm.ERMClassifier(losses.SquaredHinge(), landmarks=6), "dense", THREE),
    "erm-linear": Case(rm.ERMRegressor(losses.Huber(0.5), "linear"), "sparse", VALUES),
    "erm-given": Case(rm.ERMRegressor(losses.Pinball(0.8), landmarks=X[:5]), "dense", VALUES),
    "kernel-ridge": Case(rm.KernelRidge([0.1, 1.0], kernel="rbf"), "dense", BOTH),
    "kernel-ridge-chi2": Case(rm.KernelRidge(kernel="chi2"), "positive", VALUES),
    "kernel-ridge-linear": Case(rm.KernelRidge(), "dense", VALUES),
    "landmarks": Case(rm.LandmarkFeatures(landmarks=5), "dense", None),
    "landmarks-precomputed": Case(rm.LandmarkFeatures("precomputed", 3, whiten=False), "gram", None),
    "least-squares": Case(rm.LinearRegression(), "far", VALUES),
    "ridge": Case(rm.Ridge(solver="iterative"), "sparse", BOTH),
    "lasso": Case(rm.Lasso(0.05), "far", VALUES),
    "elastic-net": Case(rm.ElasticNet(0.05, positive=True), "sparse", BOTH),
    "non-negative": Case(rm.LinearRegression(positive=True), "dense", VALUES),
    "logistic-l1": Case(rm.LogisticRegression(l1_ratio=1), "dense", THREE),
    "erm-l1": Case(rm.ERMRegressor("absolute", "linear", l1_ratio=0.5), "dense", VALUES),
    "quantile": Case(rm.QuantileRegressor(0.7), "dense", VALUES),
    "logistic": Case(rm.LogisticRegression(C=10.0), "named", THREE),
    "logistic-cv": Case(rm.LogisticRegressionCV(Cs=3, cv=2, l1_ratios=[0.0, 0.5]), "dense", THREE),
    "lasso-cv": Case(rm.LassoCV(alphas=4, cv=2), "far", VALUES),
    "elastic-net-cv": Case(rm.ElasticNetCV(l1_ratio=[0.2, 0.8], alphas=4, cv=2), "sparse", VALUES),
    "ridge-cv": Case(rm.RidgeCV(alpha_per_target=True, store_cv_results=True), "dense", BOTH),
    "ridge-classifier": Case(rm.RidgeClassifier(), "named", TWO),
    "poisson": Case(rm.PoissonRegressor(alpha=0.1), "far", np.abs(VALUES)),
    "gamma": Case(rm.GammaRegressor(alpha=0.1), "sparse", np.exp(VALUES)),
    "tweedie": Case(rm.TweedieRegressor(power=1.5, alpha=0), "dense", np.abs(VALUES)),
    "erm-poisson": Case(rm.ERMRegressor(losses.Poisson()), "dense", np.abs(VALUES)),
    "crammer-singer": Case(rm.LinearSVC(multi_class="crammer_singer"), "dense", THREE),
    "linear-svc": Case(rm.LinearSVC(), "far", TWO),
    "linear-svr": Case(rm.LinearSVR(), "dense", VALUES),
    "online": Case(rm.RecursiveLeastSquares(alpha=0.5), "dense", BOTH),
    "online-window": Case(rm.RecursiveLeastSquares(forgetting=0.95, window=13), "far", VALUES),
    "bayes": Case(rm.GaussianBayesClassifier(shrinkage=0.1), "dense", TWO),
    "bayes-full": Case(rm.GaussianBayesClassifier("full", priors=[0.2, 0.3, 0.5]), "far", THREE),
    "bayes-naive": Case(rm.GaussianBayesClassifier("diagonal"), "dense", THREE),
    "tree": Case(rm.DecisionTreeClassifier(), "categories", np.where(X[:, 1] > 0, "top", THREE)),
    "tree-regressor": Case(rm.DecisionTreeRegressor(max_depth=3), "sparse", VALUES),
    "tree-outputs": Case(rm.DecisionTreeRegressor(max_depth=2), "dense", BOTH),
    "optimal-tree": Case(rm.OptimalTreeClassifier(), "dense", THREE),
    "optimal-regressor": Case(rm.OptimalTreeRegressor(), "named", VALUES),
    "adaptive": Case(rm.AdaptiveKernelClassifier(), "named", THREE),
    "adaptive-regressor": Case(rm.AdaptiveKernelRegressor(), "far", VALUES),
    "table-encoder": Case(rm.TableEncoder(), "table", None),
    "table": Case(rm.TableClassifier(), "table", THREE),
    "table-regressor": Case(
        rm.TableRegressor(rm.Ridge(), log_target=True, column_types={"day": "ignore"}),
        "table",
        VALUES + 3,
    ),
    "table-from-file": Case(rm.TableClassifier(rm.LogisticRegression()), "table", TWO),
    "table-sparse": Case(rm.TableRegressor(), "sparse", VALUES),
    "table-written": Case(rm.TableRegressor(rm.Ridge()), "written", VALUES),
    "table-strays": Case(rm.TableRegressor(rm.Ridge()), "outliers", VALUES),
    "table-threshold": Case(
        rm.TableClassifier(rm.SVC(), class_weight={1: 2}, threshold="f1", pos_label=0, cv=KFold(3)), "table", TWO
    ),
    "table-intervals": Case(rm.TableRegressor(), "many", NOISY),
    "outlier-detector": Case(rm.TableOutlierDetector(0.1), "table", None),
    "conformal": Case(rm.ConformalClassifier(rm.LogisticRegression(C=np.inf)), "dense", np.arange(36) % 3),
    "conformal-regressor": Case(rm.ConformalRegressor(rm.Ridge()), "many", NOISY),
    "compressed": Case(make_pipeline(StandardScaler(), rm.SVC(probability=True)), "named", THREE),
    "compressed-table": Case(rm.TableRegressor(rm.KernelRidge(kernel="rbf")), "categories", VALUES),
    "search": Case(
        rm.SearchCV(rm.SVC(), {"C": [1, 10], "kernel": ["rbf", kernels.Linear()]}, KFold(3), "f1"),
        "dense",
        TWO,
    ),
    "pipeline": Case(
        make_pipeline(StandardScaler(), rm.LandmarkFeatures(landmarks=4), "passthrough", rm.Ridge()),
        "named",
        VALUES,
    ),
    "scalers": Case(
        make_pipeline(MinMaxScaler((-1, 1)), RobustScaler(), MaxAbsScaler(), Normalizer(), rm.SVC()),
        "dense",
        TWO,
    ),
}


def fit(name):
    case = ZOO[name]
    with warnings.catch_warnings(action="ignore"):
        model = clone(case.model).fit(case.X, case.y)
    if name.startswith("compressed"):
        return rm.compress(model, case.X, n_vectors=5)
    if name == "table-from-file":  # As `riskmin fit` leaves it.
        model._target_name = "kind"
        model._provenance = Provenance(
            first_index=1,
            decimal_mark=",",
            missing=("-",),
            target_unit="",
            n_rows=len(case.y),
            validation="5 folds",
            scores={"accuracy": 0.5},
        )
    return model


def outputs(model, name, methods=None):
    """The result of these methods, or else of each that the model has, on the rows of its case."""
    has_no_intervals = hasattr(model, "distance_")
    methods = methods or [method for method in METHODS[: -2 if has_no_intervals else None] if hasattr(model, method)]
    return {method: getattr(model, method)(ZOO[name].X) for method in methods}


def add_missing_fixtures():
    folder = FIXTURES / f"version-{VERSION}"
    folder.mkdir(parents=True, exist_ok=True)
    listing = folder / "outputs.json"
    expected = json.loads(listing.read_text()) if listing.exists() else {}
    for name in sorted(ZOO.keys() - expected.keys()):
        model = fit(name)
        rm.save(model, folder / f"{name}.riskmin")
        expected[name] = {method: values[:8].tolist() for method, values in outputs(model, name).items()}
    lines = [f'"{name}": {json.dumps(results)}' for name, results in expected.items()]
    listing.write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    add_missing_fixtures()
