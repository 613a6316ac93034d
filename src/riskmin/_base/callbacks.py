"""scikit-learn's callbacks, for an estimator whose solver reports its iterations."""

import copy
from collections.abc import Callable
from typing import Any

from riskmin._runtime.warnings import muted


class IterationTasks:
    """The tasks of one fit: the whole, and one for each iteration. As in scikit-learn, an empty one comes last.

    A callback that asks for the model so far gets that of a fit with so many iterations, which `fit` makes on demand.
    """

    def __init__(self, estimator: Any, fit: Callable[[Any], object], X: Any, y: Any, sample_weight: Any) -> None:
        from sklearn.callback import CallbackSupportMixin

        self._unfitted = copy.copy(estimator)
        self._fit = fit
        metadata = {} if sample_weight is None else {"sample_weight": sample_weight}
        self._arguments = {"estimator": estimator, "X": X, "y": y, "metadata": metadata}
        self._n_iter = 0
        self._latest: tuple[int, dict[str, Any]] | None = None
        #: Whether a callback has asked for the fit to end.
        self.is_stopped = False
        self._whole = CallbackSupportMixin._init_callback_context(
            estimator, max_subtasks=max(estimator.max_iter, 1) + 1
        )
        self._whole.call_on_fit_task_begin(**self._arguments)
        self._begin()

    def reach(self, n_iter: int) -> bool:
        """End the tasks of the first so many iterations. Return whether the fit is to stop."""
        while self._n_iter < n_iter:
            self._n_iter += 1
            ended = self._task.call_on_fit_task_end(**self._arguments, reconstruction_attributes=self._fitted_so_far)
            self.is_stopped |= bool(ended)
            self._begin()
        return self.is_stopped

    def finish(self, n_iter: int) -> None:
        self.reach(max(n_iter, 1))
        self._task.call_on_fit_task_end(**self._arguments)
        self._whole.call_on_fit_task_end(**self._arguments, reconstruction_attributes={})

    def _begin(self) -> None:
        self._task = self._whole.subcontext(task_name="newton-iter")
        self._task.call_on_fit_task_begin(**self._arguments, reconstruction_attributes=self._fitted_so_far)

    def _fitted_so_far(self) -> dict[str, Any]:
        if self._latest is None or self._latest[0] != self._n_iter:
            model = copy.copy(self._unfitted)
            model.max_iter = min(self._n_iter, model.max_iter)
            model.verbose = False
            with muted():
                self._fit(model)
            parameters = model._get_param_names()
            self._latest = self._n_iter, {name: value for name, value in vars(model).items() if name not in parameters}
        return self._latest[1]
