"""scikit-learn's callbacks, around the stages of a search."""

import contextlib
from collections.abc import Iterator
from typing import Any

from riskmin.selection._folds import Sample


class SearchTasks:
    """The tasks that a search's callbacks see: the whole, each batch of candidates, and the refit."""

    def __init__(self, search: Any, sample: Sample) -> None:
        #: Whether there are any callbacks.
        self.is_watched = hasattr(search, "_skl_callbacks")
        #: Whether one has asked for the search to end.
        self.is_stopped = False
        metadata = None if sample.weights is None else {"sample_weight": sample.weights}
        self._arguments = {"estimator": search, "X": sample.X, "y": sample.y, "metadata": metadata}
        self._whole = search._init_callback_context(max_subtasks=None)
        self._whole.call_on_fit_task_begin(**self._arguments)

    @contextlib.contextmanager
    def task(self, name: str, inner: Any = None) -> Iterator[None]:
        """A task, during which an `inner` estimator gets the callbacks that pass themselves on."""
        context = self._whole.subcontext(task_name=name)
        passes_on = self.is_watched and inner is not None
        with context.propagate_callback_context(inner) if passes_on else contextlib.nullcontext():
            context.call_on_fit_task_begin(**self._arguments)
            yield
        self.is_stopped |= bool(context.call_on_fit_task_end(**self._arguments))

    def finish(self) -> None:
        self._whole.call_on_fit_task_end(**self._arguments, reconstruction_attributes={})
