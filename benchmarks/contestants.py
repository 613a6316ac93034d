"""riskmin with its defaults, and its peers at their best."""

from importlib import import_module
from importlib.util import find_spec
from typing import Any

import numpy as np

from benchmarks.workloads import Workload

MODULES = {
    "riskmin": "riskmin.svm",
    "sklearn": "sklearn.svm",
    "intelex64": "sklearnex.svm",
    "intelex32": "sklearnex.svm",
}


def available() -> list[str]:
    return [name for name, module in MODULES.items() if find_spec(module.partition(".")[0])]


def estimator(name: str, workload: Workload, **more: Any) -> Any:
    settings = workload.params | more | ({} if name == "riskmin" else {"cache_size": 2000})
    return getattr(import_module(MODULES[name]), workload.estimator)(**settings)


def rows_for(name: str, X: Any) -> Any:
    return X.astype(np.float32) if name == "intelex32" else X


def warm_up(name: str, workload: Workload) -> None:
    """Load the code that the fit will use. riskmin compiles some only for hard problems, so it runs in full."""
    rows = slice(None if name == "riskmin" else 1000)
    model = estimator(name, workload).fit(rows_for(name, workload.X[rows]), workload.y[rows])
    model.predict(rows_for(name, workload.X_test[:100]))


def print_header(title: str, *columns: str) -> None:
    print(f"\n### {title}\n")
    print_row(*columns)
    print_row("---", *["---:"] * (len(columns) - 1))


def print_row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)
