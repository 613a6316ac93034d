"""The fit that the five kernel machines share."""

from abc import abstractmethod
from numbers import Integral, Real
from typing import Any, ClassVar, Self

from sklearn.utils._param_validation import Interval

from riskmin._estimator import advice
from riskmin._estimator.base import N_JOBS, TIME_LIMIT
from riskmin._estimator.distinct import Distinct
from riskmin._estimator.fitted import FittedMachine
from riskmin._estimator.kernel_choice import KERNEL_CONSTRAINTS
from riskmin._estimator.layout import Layout
from riskmin._estimator.training import Part, Training
from riskmin._estimator.validation import all_or_nothing
from riskmin._gram import bind, bind_for_training, centred
from riskmin._runtime.watch import deadline_after, progress_bar
from riskmin._typing import Array, Rows
from riskmin.kernels import Linear


class KernelMachine(FittedMachine):
    """A fit is five steps: validate, merge rows, bind the kernel, solve and certify each problem, store.

    A subclass says what its targets are, and how one problem is posed and solved.
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **KERNEL_CONSTRAINTS,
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
    def _fit_parts(self, training: Training, y: Array) -> list[Part]:
        """Pose, solve and certify each class pair's problem, or the only one. `y` is by point."""

    def fit(self, X: Rows, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model. If this fails or is interrupted, the estimator stays as it was.

        Parameters
        ----------
        X : array, data frame or sparse matrix of shape (n_samples, n_features)
            With `kernel="precomputed"`, the square kernel matrix. With another kernel, any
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
                if not linear:
                    advice.on_diagonal(training.source, len(distinct.weights))
                parts = self._fit_parts(training, y[distinct.first_rows])
            del training  # its copies of the data make room for the support vectors
            self._store(X, y, distinct, kernel, parts, linear)

        if failed := next((part for part in parts if not part.certificate.converged), None):
            advice.on_failure(self, self.certificate_, failed.stop)
        return self

    def _earlier_layout(self, row_count: int) -> Layout | None:
        """The last fit, if it had as many rows and classes. Other data would only make a poor start."""
        if not (self.warm_start and hasattr(self, "_layout")):
            return None
        return (
            self._layout if (self.shape_fit_[0], len(self._layout.counts)) == (row_count, self._class_count()) else None
        )
