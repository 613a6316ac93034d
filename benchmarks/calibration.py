"""Test log loss with probability=True."""

import warnings
from pathlib import Path

from sklearn.metrics import log_loss

from benchmarks.contestants import estimator, print_header, print_row
from benchmarks.workloads import load

WORKLOADS = dict.fromkeys(["adult", "magic", "letter"])


def report(workloads: list[str], data: Path) -> None:
    print_header("Test log loss", "workload", "riskmin", "sklearn", "ratio")
    warnings.filterwarnings("ignore", "The `probability` parameter", FutureWarning)
    for name in workloads:
        workload, losses = load(name, data), []
        for who in ("riskmin", "sklearn"):
            model = estimator(who, workload, probability=True, random_state=0).fit(workload.X, workload.y)
            losses.append(log_loss(workload.y_test, model.predict_proba(workload.X_test)))
        print_row(name, *(f"{loss:.4f}" for loss in losses), f"{losses[0] / losses[1]:.3f}")
