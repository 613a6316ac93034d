"""The time of a whole process that imports a library, fits and predicts."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import numpy as np
import pandas as pd

from benchmarks.contestants import print_header, print_row
from benchmarks.wheel import installed_wheel

PROGRAM = """
import numpy as np
{imports}
X, y = np.load({path!r}).values()
{model}.fit(X, y).{method}(X)
"""
_SAME_NAME = {
    "svm": ["SVC", "NuSVC", "OneClassSVM", "SVR", "NuSVR", "LinearSVC", "LinearSVR"],
    "linear_model": ["LinearRegression", "Ridge", "Lasso", "ElasticNet", "LogisticRegression", "QuantileRegressor"],
    "kernel_ridge": ["KernelRidge"],
    "tree": ["DecisionTreeClassifier", "DecisionTreeRegressor"],
}
#: For each of riskmin's estimators, the module and the name of scikit-learn's nearest.
PEERS = {name: (module, name) for module, names in _SAME_NAME.items() for name in names} | {
    "GaussianBayesClassifier": ("discriminant_analysis", "QuadraticDiscriminantAnalysis"),
    "RecursiveLeastSquares": ("linear_model", "LinearRegression"),
    "OptimalTreeClassifier": ("tree", "DecisionTreeClassifier"),
    "OptimalTreeRegressor": ("tree", "DecisionTreeRegressor"),
    "LandmarkFeatures": ("kernel_approximation", "Nystroem"),
    "SearchCV": ("model_selection", "GridSearchCV"),
    "ERMClassifier": ("svm", "SVC"),
    "ERMRegressor": ("svm", "SVR"),
    "TableEncoder": ("preprocessing", "StandardScaler"),
    "TableClassifier": ("ensemble", "GradientBoostingClassifier"),
    "TableRegressor": ("ensemble", "GradientBoostingRegressor"),
    "AdaptiveKernelClassifier": ("ensemble", "GradientBoostingClassifier"),
    "AdaptiveKernelRegressor": ("ensemble", "GradientBoostingRegressor"),
}


def seconds(*arguments: object, **environment: str) -> float:
    start = time.perf_counter()
    subprocess.run(
        [sys.executable, *map(str, arguments)], env=os.environ | environment, check=True, capture_output=True
    )
    return time.perf_counter() - start


def compare(job: str, ours: list[object], theirs: list[object], turns: int) -> None:
    times = zip(*((seconds(*ours), seconds(*theirs)) for _ in range(3 * turns)), strict=True)
    our_time, their_time = map(median, times)
    print_row(job, f"{our_time:.2f}", f"{their_time:.2f}", f"{our_time / their_time:.2f}")


def report(data: Path, turns: int) -> None:
    print_header("Whole processes, in seconds", "job", "riskmin", "peer", "riskmin over the peer")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        with np.load(data / "magic.npz") as file:
            X, y = file["X"].astype(float), np.unique(file["y"], return_inverse=True)[1]
        rows = np.random.default_rng(0).permutation(len(y))[:2000]
        np.savez(folder / "rows.npz", (X[rows] - X.mean(axis=0)) / X.std(axis=0), y[rows])

        def program(module: str, name: str) -> list[object]:
            imports = f"from {module} import {name}"
            model = f"{name}()"
            if name.endswith("SearchCV"):
                imports += f"\nfrom {module.partition('.')[0]}.svm import SVC"
                model = f"{name}(SVC(), {{'C': [1, 10]}})"
            method = (
                "transform" if name in ("LandmarkFeatures", "Nystroem", "TableEncoder", "StandardScaler") else "predict"
            )
            return ["-c", PROGRAM.format(imports=imports, path=str(folder / "rows.npz"), model=model, method=method)]

        with installed_wheel():
            for name, (module, peer) in PEERS.items():
                compare(name, program("riskmin", name), program(f"sklearn.{module}", peer), turns)
            table = pd.read_csv(data / "adult.csv.gz").drop(columns="split")
            table[:2000].to_csv(folder / "train.csv", index=False)
            table[2000:2100].to_csv(folder / "new.csv", index=False)
            seconds("-m", "riskmin", "fit", folder / "train.csv", "--target", "income", "-o", folder / "model")
            predict = ["-m", "riskmin", "predict", folder / "model", folder / "new.csv"]
            compare("`riskmin predict`", predict, ["-c", "import sklearn.svm, pandas"], turns)
        first = seconds(*program("riskmin", "SVC"), NUMBA_CACHE_DIR=str(folder / "cache"))
        print_row("SVC, first in a checkout", f"{first:.1f}", "", "")
