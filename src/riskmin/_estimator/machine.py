"""The fit that the five kernel machines share."""

import functools
from abc import abstractmethod
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils._param_validation import Interval, StrOptions

from riskmin._estimator import advice
from riskmin._estimator.base import N_JOBS, TIME_LIMIT
from riskmin._estimator.distinct import Distinct
from riskmin._estimator.fitted import FittedMachine
from riskmin._estimator.kernel_choice import resolve_kernel, takes_vectors
from riskmin._estimator.layout import Layout
from riskmin._estimator.spread import FeatureSpread
from riskmin._estimator.training import Part, Training
from riskmin._estimator.validation import all_or_nothing, check_rows, check_target, check_weights
from riskmin._gram import bind, bind_for_training, centred
from riskmin._rows import comparable, count_rows
from riskmin._runtime.watch import deadline_after, progress_bar
from riskmin._typing import Array, Rows, Vector
from riskmin.kernels import Gaussian, Linear

#: What an estimator that takes no target passes as y.
NO_TARGET = object()


class KernelMachine(FittedMachine):
    """A fit is five steps: validate, merge rows, bind the kernel, solve and certify each problem, store.

    A subclass says what its targets are, and how one problem is posed and solved.
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        "kernel": [StrOptions({"linear", "poly", "rbf", "sigmoid", "precomputed"}), callable],
        "degree": [Interval(Integral, 0, None, closed="left")],
        "gamma": [StrOptions({"scale", "auto"}), Interval(Real, 0, None, closed="left")],
        "coef0": [Interval(Real, None, None, closed="neither")],
        "tol": [Interval(Real, 0, None, closed="neither")],
        "shrinking": ["boolean"],
        "cache_size": [Interval(Real, 0, None, closed="neither")],
        "verbose": ["verbose"],
        "max_iter": [Interval(Integral, -1, None, closed="left")],
        "n_jobs": N_JOBS,
        "time_limit": TIME_LIMIT,
        "warm_start": ["boolean"],
    }

    #: Whether the dual coefficients sum to 0, so that moving the origin changes only a linear intercept.
    _sums_to_zero = True

    tol: float
    shrinking: bool
    verbose: bool | int
    max_iter: int
    time_limit: float | None
    warm_start: bool

    @abstractmethod
    def _check_targets(self, y: Array, weights: Vector) -> Array:
        """One finite number for each row: its target, or the index of its class."""

    @abstractmethod
    def _fit_parts(self, training: Training, y: Array) -> list[Part]:
        """Pose, solve and certify each class pair's problem, or the only one. `y` is by point."""

    def fit(self, X: Rows, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model. If this fails or is interrupted, the estimator stays as it was.

        Parameters
        ----------
        X : array, data frame or sparse matrix of shape (n_samples, n_features)
            With `kernel="precomputed"`, the square kernel matrix. With a callable kernel, any
            sequence that it takes.
        y : array of shape (n_samples,)
        sample_weight : array of shape (n_samples,), optional
            How many times each row counts.
        """
        self._validate_params()
        deadline = deadline_after(self.time_limit)
        with all_or_nothing(self), self._workers(self.cache_size * 1e6) as workers:
            X, y, weights = self._check_training_data(X, y, sample_weight)
            distinct = Distinct.of(self._comparable(X), y, weights, by_class=self._class_count() > 1)
            kernel = self._choose_kernel(X, distinct)
            linear = None
            if type(kernel) is Linear:
                linear = centred(X, distinct.first_rows) if self._sums_to_zero else (X[distinct.first_rows], None)

            with progress_bar(type(self).__name__, show=bool(self.verbose)) as advance:
                training = Training(
                    source=bind(kernel, linear[0])
                    if linear
                    else bind_for_training(kernel, X, distinct.first_rows, workers),
                    workers=workers,
                    distinct=distinct,
                    row_count=len(y),
                    earlier=self._earlier_layout(len(y)),
                    max_steps=None if self.max_iter == -1 else int(self.max_iter),
                    shrinking=self.shrinking,
                    deadline=deadline,
                    advance=advance,
                )
                parts = self._fit_parts(training, y[distinct.first_rows])
            del training  # its copies of the data make room for the support vectors
            self._store(X, y, distinct, kernel, parts, linear)

        if failed := next((part for part in parts if not part.certificate.converged), None):
            advice.on_failure(self, self.certificate_, failed.stop)
        return self

    def _check_training_data(self, X: Rows, y: Any, sample_weight: Any) -> tuple[Rows, Array, Vector]:
        X = check_rows(self, X, self.kernel, reset=True)
        count = count_rows(X)
        if self.kernel == "precomputed" and X.shape[1] != count:
            raise ValueError(f"A precomputed kernel must be a square matrix, but X has shape {X.shape}.")
        y = np.zeros(count) if y is NO_TARGET else check_target(self, y, count)
        weights = check_weights(sample_weight, count)
        if "C" in self._parameter_constraints:
            advice.on_weights(weights[weights > 0])
        return X, self._check_targets(y, weights), weights

    def _comparable(self, X: Rows) -> Rows | None:
        """X in a form whose equal rows are known to be the same point, if it has one."""
        if takes_vectors(self.kernel):
            return None if self.kernel == "precomputed" else X
        return comparable(X)

    def _choose_kernel(self, X: Rows, distinct: Distinct) -> Any:
        spread = functools.cache(lambda: FeatureSpread.of(X, distinct.first_rows, distinct.weights))
        kernel = resolve_kernel(self, spread)
        if type(kernel) is Gaussian and not kernel._rate.ndim:
            advice.on_feature_scales(spread(), getattr(self, "feature_names_in_", None))
        return kernel

    def _earlier_layout(self, row_count: int) -> Layout | None:
        """The last fit, if it had as many rows and classes. Other data would only make a poor start."""
        if not (self.warm_start and hasattr(self, "_layout")):
            return None
        return (
            self._layout if (self.shape_fit_[0], len(self._layout.counts)) == (row_count, self._class_count()) else None
        )
