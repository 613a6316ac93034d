"""The `fit` of a convex estimator to rows in memory: it checks them, and takes the route of `route.py`."""

import math
from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin

from riskmin._base.callbacks import IterationTasks
from riskmin._base.estimator import device_of
from riskmin._base.private_sklearn import callback_scope
from riskmin._base.route import fit_with, report
from riskmin._base.traits import Traits
from riskmin._base.validation import (
    all_or_nothing,
    check_groups,
    check_numbers,
    check_target,
    check_training_rows,
    check_weights,
    encode_labels,
)
from riskmin._fit.kernel_input import KernelInput
from riskmin._fit.local.backend import LocalBackend
from riskmin._fit.local.data import TrainingData
from riskmin._runtime.cuda import open_device
from riskmin._runtime.monitor import deadline_after
from riskmin._runtime.rows import count_rows
from riskmin._runtime.types import Rows


def fit(estimator: Any, X: Rows, y: Any, sample_weight: Any, groups: Any = None) -> None:
    """Fit a convex estimator to rows in memory. If this fails or is interrupted, the estimator stays as it was."""
    estimator._validate_params()
    deadline = deadline_after(estimator.time_limit)
    with all_or_nothing(estimator), estimator._workers() as workers:
        backend = LocalBackend(check_training_data(estimator, X, y, sample_weight, groups), workers)
        outcome = fit_with(estimator, backend, deadline)
    report(estimator, backend, outcome)


def fit_with_callbacks(estimator: Any, X: Rows, y: Any, sample_weight: Any) -> None:
    """`fit`, with the hooks of the estimator's scikit-learn callbacks around each iteration."""
    estimator._validate_params()
    deadline = deadline_after(estimator.time_limit)
    with all_or_nothing(estimator), callback_scope(estimator), estimator._workers() as workers:
        backend = LocalBackend(check_training_data(estimator, X, y, sample_weight), workers)
        tasks = IterationTasks(estimator, lambda model: fit_with(model, backend, math.inf), X, y, sample_weight)
        outcome = fit_with(estimator, backend, deadline, on_iteration=tasks.reach)
        tasks.finish(outcome.result.n_iter)
    if not tasks.is_stopped:
        report(estimator, backend, outcome)


def check_training_data(estimator: Any, X: Rows, y: Any, sample_weight: Any, groups: Any = None) -> TrainingData:
    """Check a fit's input, and record its features on the estimator."""
    traits: Traits = estimator._traits
    open_device(device_of(estimator))  # A missing GPU is an error even if the data is too small to need it.
    X = check_training_rows(estimator, X)
    n_rows = count_rows(X)
    if traits.requires_y:
        y = check_target(estimator, y, n_rows, multi_output=traits.multi_output)
    weights = check_weights(sample_weight, n_rows)
    check_groups(groups, n_rows)
    classes = None
    if isinstance(estimator, ClassifierMixin):
        classes, y = encode_labels(y)
    else:
        y = check_numbers(y, copy=False) if traits.requires_y else np.zeros(n_rows)
    return TrainingData(
        X=X,
        y=y,
        weights=weights,
        classes=classes,
        kernel_input=KernelInput.of(estimator.kernel) if traits.has_kernel else KernelInput.VECTORS,
        feature_names=getattr(estimator, "feature_names_in_", None),
        groups=groups,
    )
