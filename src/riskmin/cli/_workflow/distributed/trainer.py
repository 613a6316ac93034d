"""A trainer that chooses and tunes a model on a sample, and fits it to all the files."""

from typing import Any

from riskmin._runtime.types import Indices
from riskmin.cli._workflow.distributed.data import DistributedData
from riskmin.cli._workflow.estimators import make_estimator
from riskmin.cli._workflow.trainer import FitOptions, Trainer, preprocess
from riskmin.distributed._estimators import check_supported
from riskmin.distributed._fit import fit_dataset
from riskmin.distributed._search.in_memory import search_in_memory
from riskmin.distributed._spaces import MAX_FEATURES
from riskmin.selection import SearchCV
from riskmin.selection._folds import Sample
from riskmin.selection._recommend import Task
from riskmin.selection._threshold import is_goal


def check_space(options: FitOptions, task: Task | None) -> None:
    """Refuse a tree or the adaptive model at once, rather than after the files have been read."""
    if options.space in ("tree", "optimal-tree", "adaptive"):
        check_supported(make_estimator(task or "classification", options.space))


class DistributedTrainer(Trainer):
    is_local = False
    _max_linear_features = MAX_FEATURES
    _may_adapt = False

    def __init__(self, files: DistributedData, options: FitOptions) -> None:
        super().__init__(files.in_memory, options, preprocess(files.in_memory, options))
        self._files = files
        check_supported(self.estimator)
        if is_goal(options.threshold):
            raise ValueError("for a distributed fit, --threshold must be a number. Choose it on one of the files.")

    def _run_search(self, search: SearchCV, sample: Sample) -> None:
        cluster = self._files.all_rows.cluster
        if cluster.client is None:
            super()._run_search(search, sample)
        else:
            search_in_memory(search, sample.X, sample.y, sample.weights, cluster)

    def _run_fit(self, model: Any, rows: Indices) -> None:
        """Fit to the files' rows for which these `rows` of the sample stand."""
        dataset = self._files.all_rows if len(rows) == self.data.n_train else self._files.training
        fit_dataset(model, dataset)
