"""Blocks of rows on a cluster, and the rounds in which algorithms read them."""

import functools
import itertools
import logging
import pickle
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import cloudpickle
from dask.delayed import Delayed, delayed

from riskmin._runtime.blas import single_threaded_blas
from riskmin._runtime.cores import thread_count
from riskmin._runtime.types import Array
from riskmin._runtime.workers import Workers, checkpoint
from riskmin.distributed._engine.chunk import Chunk
from riskmin.distributed._engine.cluster import Cluster, broadcast, load_broadcast, task_context
from riskmin.distributed._engine.requests import Algorithm, Call, MapReduce, Merge, T, add, single_request, skip_none

_log = logging.getLogger("riskmin.distributed")
# The results that one task merges.
_FAN_IN = 4
# Many small solves are batched into so many tasks for each thread, as a task costs the scheduler about a millisecond.
_TASKS_PER_THREAD = 8

#: A function that is applied to each chunk before it is read. It may drop rows.
Transform = Callable[[Chunk], Chunk | None]


class BlockFingerprint(NamedTuple):
    """Evidence that a block has the same rows, in the same order, as when it was last computed."""

    n_rows: int
    checksums: tuple[int, ...]


@dataclass(frozen=True)
class Dataset:
    """Training rows on a cluster.

    Each of the `blocks` is a task whose result can be iterated over, any number of times, for its chunks. A result
    that might differ when it is computed again has a `fingerprint`.
    """

    blocks: Sequence[Delayed]
    cluster: Cluster
    is_weighted: bool = False
    target_name: str | None = None
    transforms: tuple[Transform, ...] = ()
    #: Whether the blocks are in the workers' memory.
    is_cached: bool = False
    #: All the classes of a classification, if the transforms may have dropped every row of some.
    classes: Array | None = None
    _fingerprints: dict[int, BlockFingerprint] = field(default_factory=dict)
    _has_fixed_order: bool = False
    _round_numbers: Iterator[int] = field(default_factory=lambda: itertools.count(1))

    def map(self, transform: Transform) -> "Dataset":
        """Apply a function to each chunk, lazily."""
        return replace(self, transforms=(*self.transforms, transform))

    def with_fixed_order(self) -> "Dataset":
        """Require the rows to keep their order from the next round on, for an algorithm that knows them by id."""
        return self if self._has_fixed_order else replace(self, _fingerprints={}, _has_fixed_order=True)

    def cache_if_small(self, nbytes: float) -> "Dataset":
        """Keep the transformed rows on the workers, if so many bytes fit there with ease."""
        if nbytes > self.cluster.cache_limit or (self.is_cached and not self.transforms):
            return self
        transforms = broadcast(self.transforms)
        blocks = self.cluster.persist(*(delayed(_cache_block)(block, transforms) for block in self.blocks))
        return replace(self, blocks=blocks, transforms=(), is_cached=True)

    def map_reduce(self, read: Callable[[Chunk], Any], merge: Merge = add) -> Any:
        """Read every chunk in one round, and merge the results. It returns None if there are no rows."""
        return self.run(single_request(MapReduce(read, merge)))

    def run(self, algorithm: Algorithm[T]) -> T:
        return self.run_all([algorithm])[0]

    def run_all(
        self, algorithms: Sequence[Algorithm[T]], max_active: int | None = None, n_jobs: int | None = None
    ) -> list[T]:
        """Run algorithms side by side, so that they share their rounds. `n_jobs` is for work in this process."""
        results: dict[int, T] = {}
        requests: dict[int, MapReduce | Call] = {}

        def advance(k: int, answer: Any) -> None:
            try:
                requests[k] = algorithms[k].send(answer)
            except StopIteration as end:
                results[k] = end.value

        n_started = 0
        while True:
            checkpoint()
            while n_started < len(algorithms) and len(requests) < (max_active or len(algorithms)):
                advance(n_started, None)
                n_started += 1
            if not requests:
                return [results[k] for k in range(len(algorithms))]
            # Calls go first, so that every algorithm is ready for the next round.
            calls = {k: request for k, request in requests.items() if isinstance(request, Call)}
            reads = {k: request for k, request in requests.items() if isinstance(request, MapReduce)}
            answers = self._call([*calls.values()], n_jobs) if calls else self._round([*reads.values()])
            for k, answer in zip(calls or reads, answers, strict=True):
                del requests[k]
                advance(k, answer)

    def _round(self, requests: list[MapReduce]) -> list[Any]:
        """Answer all the requests from one pass over the blocks, whose results are merged in a fixed tree."""
        start = time.perf_counter()
        payload = cloudpickle.dumps((self.transforms, requests))
        shared = delayed(payload)
        merges = broadcast([request.merge for request in requests])
        tasks = [delayed(_read_block)(block, shared) for block in self.blocks]
        while len(tasks) > 1:
            groups = [tasks[first : first + _FAN_IN] for first in range(0, len(tasks), _FAN_IN)]
            tasks = [delayed(_merge_answers)(merges, *group) for group in groups]
        (answers,) = self.cluster.compute(*tasks)
        self._check_unchanged(answers.fingerprints)
        _log.info(
            "round %(round)d: %(sent)d bytes sent to each worker, %(returned)d returned, %(seconds).2f s",
            {
                "round": next(self._round_numbers),
                "sent": len(payload),
                "returned": answers.traffic,
                "seconds": time.perf_counter() - start,
            },
        )
        return answers.values

    def _check_unchanged(self, fingerprints: Sequence[BlockFingerprint | None]) -> None:
        for block, fingerprint in enumerate(fingerprints):
            if fingerprint is None:
                continue
            first = self._fingerprints.setdefault(block, fingerprint)
            if first.n_rows != fingerprint.n_rows or (self._has_fixed_order and first != fingerprint):
                raise ValueError(
                    f"Block {block} had other rows, or had them in another order, when it was computed again. That "
                    "follows a shuffle, such as set_index, merge or sort_values, and anything random with no seed. "
                    "Write the data to Parquet first, or if it fits in memory, persist() it."
                )

    def _call(self, calls: list[Call], n_jobs: int | None) -> list[Any]:
        """Make a single call in this process, and several on the workers."""
        if len(calls) == 1 and not self.cluster.is_shared:
            with single_threaded_blas, Workers(thread_count(n_jobs)) as workers:
                return [calls[0].run(workers)]
        n_tasks = min(len(calls), _TASKS_PER_THREAD * self.cluster.n_threads)
        payloads = [cloudpickle.dumps(calls[first::n_tasks]) for first in range(n_tasks)]
        batches = self.cluster.compute(*(delayed(_run_calls)(payload) for payload in payloads))
        _log.info(
            "%(solves)d solves on the workers: %(sent)d bytes sent, %(returned)d returned",
            {
                "solves": len(calls),
                "sent": sum(map(len, payloads)),
                "returned": sum(batch.traffic for batch in batches),
            },
        )
        return [batches[k % n_tasks].values[k // n_tasks] for k in range(len(calls))]


# The rest runs on the workers.


class _Answers:
    """A task's result for each request.

    `traffic` is the bytes that the blocks gave for them, which would cross a network if no two shared a worker.
    """

    def __init__(
        self, values: list[Any], fingerprints: Sequence[BlockFingerprint | None] = (), traffic: int | None = None
    ) -> None:
        buffers: list[pickle.PickleBuffer] = []
        self._nbytes = len(cloudpickle.dumps(values, protocol=5, buffer_callback=buffers.append))
        self._nbytes += sum(buffer.raw().nbytes for buffer in buffers)
        self.values = values
        self.fingerprints = fingerprints
        self.traffic = self._nbytes if traffic is None else traffic

    def __sizeof__(self) -> int:
        return self._nbytes


class _CachedBlock(list[Chunk]):
    fingerprint: BlockFingerprint | None

    def __sizeof__(self) -> int:
        return sum(chunk.nbytes for chunk in self)


def _transformed(block: Iterable[Chunk], transforms: Sequence[Transform]) -> Iterable[Chunk]:
    chunks = block
    for transform in transforms:
        chunks = filter(None, map(transform, chunks))
    return chunks


def _cache_block(block: Iterable[Chunk], transforms: bytes) -> _CachedBlock:
    with task_context():
        cached = _CachedBlock(_transformed(block, load_broadcast(transforms)))
    cached.fingerprint = getattr(block, "fingerprint", None)
    return cached


def _read_block(block: Iterable[Chunk], payload: bytes) -> _Answers:
    transforms, requests = load_broadcast(payload)
    values = [None] * len(requests)
    with task_context():
        for chunk in _transformed(block, transforms):
            for k, request in enumerate(requests):
                values[k] = skip_none(request.merge)(values[k], request.read(chunk))
    return _Answers(values, [getattr(block, "fingerprint", None)])


def _merge_answers(merges: bytes, *parts: _Answers) -> _Answers:
    with task_context():
        values = [
            functools.reduce(skip_none(merge), [part.values[k] for part in parts])
            for k, merge in enumerate(load_broadcast(merges))
        ]
    fingerprints = [fingerprint for part in parts for fingerprint in part.fingerprints]
    return _Answers(values, fingerprints, traffic=sum(part.traffic for part in parts))


def _run_calls(payload: bytes) -> _Answers:
    with task_context():
        return _Answers([call.run(Workers()) for call in load_broadcast(payload)])
