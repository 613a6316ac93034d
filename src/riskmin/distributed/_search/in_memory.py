"""A search of rows that are in memory. They are copied to each worker, which then makes whole runs of fits."""

import itertools
from collections.abc import Callable
from typing import Any

from dask.delayed import delayed
from sklearn import config_context, get_config

from riskmin._fit.folds import Fold
from riskmin.distributed._engine.cluster import Cluster, broadcast, load_broadcast, task_context
from riskmin.selection import SearchCV
from riskmin.selection._folds import Sample
from riskmin.selection._runs import Candidate, runs_of
from riskmin.selection._search import Runner
from riskmin.selection._trials import Outcome, Trials


def search_in_memory(search: SearchCV, X: Any, y: Any, sample_weight: Any, cluster: Cluster) -> None:
    search._fit(Sample.of(X, y, sample_weight), _BroadcastRunner(cluster))


class _BroadcastRunner(Runner):
    """A runner that makes a task of each run of candidates on each fold."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster

    def outcomes(
        self,
        trials: Trials,
        estimator: Any,
        candidates: list[Candidate],
        sample: Sample,
        folds: list[Fold],
        advance: Callable[..., None],
    ) -> list[Outcome]:
        runs = runs_of(estimator, candidates, may_share=True)
        shared = broadcast((trials, sample, get_config()))
        run_payloads = [broadcast(run) for run in runs]
        fold_payloads = [broadcast(fold) for fold in folds]
        pairs = list(itertools.product(range(len(runs)), range(len(folds))))
        tasks = [delayed(_run_on_fold)(shared, run_payloads[run], fold_payloads[fold]) for run, fold in pairs]
        results = self._cluster.compute(*tasks)
        advance(1.0)

        by_candidate_and_fold = {}
        for (run, fold), outcomes in zip(pairs, results, strict=True):
            for candidate, outcome in zip(runs[run].indices, outcomes, strict=True):
                by_candidate_and_fold[candidate, fold] = outcome
        return [by_candidate_and_fold[key] for key in sorted(by_candidate_and_fold)]


def _run_on_fold(shared: bytes, run: bytes, fold: bytes) -> list[Outcome]:
    trials, sample, config = load_broadcast(shared)
    with task_context(), config_context(**config | {"enable_metadata_routing": False}):
        return list(trials.run(load_broadcast(run), sample, load_broadcast(fold), None, 1))
