"""A search of rows in blocks, which stay where they are.

Each fit is a distributed one, and several run at once. Only targets, weights and predictions come to this process.
"""

import copy
import functools
import itertools
import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from sklearn import config_context, get_config
from sklearn.base import clone, is_classifier

from riskmin._fit.folds import Fold
from riskmin._runtime.cores import on_one_core
from riskmin._runtime.types import Array, Indices
from riskmin._runtime.warnings import muted
from riskmin._runtime.workers import Cancelled, Workers
from riskmin.distributed._engine.chunk import Chunk, split_row_ids
from riskmin.distributed._engine.cluster import Cluster
from riskmin.distributed._engine.dataset import Dataset
from riskmin.distributed._engine.waiting import NoWorkersError
from riskmin.distributed._estimators import FitFunction
from riskmin.distributed._predict import PREDICTION_METHODS
from riskmin.distributed._statistics.first_round import check_dataset
from riskmin.distributed._statistics.raw import draw_raw_sample, scan_raw_rows
from riskmin.distributed._statistics.row_stats import RowStats, weights_of
from riskmin.selection import SearchCV
from riskmin.selection._folds import Sample
from riskmin.selection._grid import automatic_grid
from riskmin.selection._runs import Candidate, with_params
from riskmin.selection._search import Runner
from riskmin.selection._trials import Outcome, Trials
from riskmin.tables._base import TableModel

# Each fit that runs at once has a thread in this process.
_MAX_CONCURRENT_FITS = 16
# The rows from which an automatic grid is made.
_GRID_ROWS = 5000


def search_blocks(search: SearchCV, dataset: Dataset, fit: FitFunction) -> None:
    has_classes = is_classifier(search)
    row_stats, _, nbytes = scan_raw_rows(dataset, has_classes=has_classes, multi_output=not has_classes)
    dataset = dataset.cache_if_small(nbytes).with_fixed_order()
    if not isinstance(search.estimator, TableModel):  # A bad cell is an error, and not a failure of each fit.
        check_dataset(clone(search.estimator), dataset, may_cache=False)
    rows = dataset.map_reduce(_without_features, Chunk.concat)
    sample = Sample(rows.X, rows.y, rows.weights if dataset.is_weighted else None)
    search._fit(sample, _BlockRunner(dataset, row_stats, rows.ids, fit))


def _without_features(chunk: Chunk) -> Chunk:
    return chunk._replace(X=np.empty((len(chunk.ids), 0)), weights=weights_of(chunk))


class _RemoteRows(NamedTuple):
    """What a scorer gets in place of X. It can only pass it on to the model."""

    dataset: Dataset
    #: For each row that the scorer knows, its position among those of the dataset.
    positions: Indices

    def __array__(self, *arguments: Any, **options: Any) -> Array:
        raise TypeError("The rows stay on the workers, so a scorer can only ask the model about them.")


class _BlockRunner(Runner):
    """A runner whose samples have no features. Their rows are those of the dataset that have these `ids`."""

    def __init__(self, dataset: Dataset, row_stats: RowStats, ids: Indices, fit: FitFunction) -> None:
        self._dataset = dataset
        self._row_stats = row_stats
        self._ids = ids
        self._fit = fit

    def grid(self, estimator: Any, sample: Sample, *, needs_probabilities: bool) -> Any:
        rows = draw_raw_sample(self._dataset, self._row_stats, _GRID_ROWS)
        weights = rows.weights * (self._row_stats.check().total / rows.weights.sum())
        sample = Sample(rows.X, rows.y, weights)
        return automatic_grid(estimator, sample, needs_probabilities=needs_probabilities, may_adapt=False)

    def refit(self, estimator: Any, sample: Sample) -> Any:
        self._fit(estimator, self._dataset)
        return estimator

    def outcomes(
        self,
        trials: Trials,
        estimator: Any,
        candidates: list[Candidate],
        sample: Sample,
        folds: list[Fold],
        advance: Callable[..., None],
    ) -> list[Outcome]:
        cluster = self._dataset.cluster
        config = get_config() | {"enable_metadata_routing": False}
        n_concurrent = min(cluster.n_threads, _MAX_CONCURRENT_FITS) if cluster.client else 1

        def evaluate(task: tuple[Candidate, Fold]) -> Outcome:
            candidate, fold = task
            with on_one_core(), muted(), config_context(**config):
                model = with_params(estimator, candidate)
                outcome = self._fit_and_score(trials, model, sample, fold, cluster.shared_by(n_concurrent))
            advance(1 / len(candidates) / len(folds))
            return outcome

        with Workers(n_concurrent) as workers:
            return workers.map(evaluate, list(itertools.product(candidates, folds)))

    def _fit_and_score(self, trials: Trials, model: Any, sample: Sample, fold: Fold, cluster: Cluster) -> Outcome:
        start = time.perf_counter()
        try:
            self._fit(model, replace(self._subset(fold.train), cluster=cluster))
        except Exception as error:
            if trials.error_score == "raise" or isinstance(error, Cancelled | NoWorkersError):
                raise
            return trials.failure(time.perf_counter() - start)
        proxy = _remote_proxy(model)

        def score(rows: Indices) -> Any:
            _, positions = np.unique(rows, return_inverse=True)
            weights = None if sample.weights is None else sample.weights[rows]
            return trials.score(proxy, _RemoteRows(self._subset(rows), positions), sample.y[rows], weights)

        return trials.outcome(model, lambda: score(fold.test), lambda: score(fold.train), time.perf_counter() - start)

    def _subset(self, rows: Indices) -> Dataset:
        """Return these rows of the sample. One that comes several times has its weight multiplied."""
        counts = np.bincount(self._row_stats.positions(self._ids[rows]), minlength=self._row_stats.n_rows)
        counts = counts.astype(np.min_scalar_type(counts.max()))
        return self._dataset.map(functools.partial(_repeat, counts, self._row_stats.block_offsets))


def _repeat(counts: Array, block_offsets: Indices, chunk: Chunk) -> Chunk | None:
    blocks, rows = split_row_ids(chunk.ids)
    own_counts = counts[block_offsets[blocks] + rows]
    return chunk._replace(weights=weights_of(chunk) * own_counts).where(own_counts > 0)


def _remote_proxy(model: Any) -> Any:
    """Return a copy of a fitted model whose methods of prediction take `_RemoteRows`."""
    proxy = copy.copy(model)
    for name in PREDICTION_METHODS:
        if hasattr(model, name):
            vars(proxy)[name] = _remote_method(model, name)
    return proxy


def _remote_method(model: Any, name: str) -> Callable[[_RemoteRows], Array]:
    def method(rows: _RemoteRows) -> Array:
        outputs = rows.dataset.map_reduce(functools.partial(_call_model, model, name), _stack)
        return outputs[rows.positions]

    method.__name__ = name  # scikit-learn's scorers know by this what they have called.
    return method


def _call_model(model: Any, name: str, chunk: Chunk) -> Array:
    return getattr(model, name)(chunk.X)


def _stack(first: Array, second: Array) -> Array:
    return np.concatenate([first, second])
