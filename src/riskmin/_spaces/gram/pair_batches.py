"""Dividing the small class pairs of a one-vs-one fit into batches, each with a source for its kernel values.

Where most points become support vectors, it is best to compute every value once, in blocks. A class's own block then
serves all its pairs, and a tile between two runs of classes serves all the pairs across it. Where few do and values are
cheap, each pair computes just the rows that it reads. A pair that suits neither is left to a `Gram` of its own.
"""

import contextlib
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from riskmin._runtime.types import Indices, Vector
from riskmin._runtime.workers import Workers
from riskmin._spaces.gram.evaluator import KernelEvaluator
from riskmin._spaces.gram.pair_gram import PairKernels
from riskmin._spaces.gram.row_cache import NO_PROFILE, PointSet
from riskmin._spaces.gram.tiling import MIRRORING_NS, block, fill_square

Item = TypeVar("Item")

# The most points of a pair whose values are stored, and of one that computes its rows.
_MAX_STORED = 5000
_MAX_COMPUTED = 2500
# Small classes are taken in runs of up to so many points and classes. A tile is one run high, and a few wide.
# A run's own block has values that no pair needs twice, so runs of costly values are shorter.
_RUN_POINTS = 320
_COSTLY_RUN_POINTS = 192
_RUN_CLASSES = 48
_TILE_RUNS = 4
_TILE_ENTRIES = 250_000
# The bytes that batches may take beyond the working memory, out of the allowance that every fit has.
_SPARE_BYTES = 4e7
# The Python of a pair that has a solver of its own, and the least work that repays threads.
_SOLVER_NS = 1.2e6
_THREADS_NS = 1e6
# The work in a batch of pairs that compute their rows.
_BATCH_NS = 4e6

_NO_POINTS = PointSet(NO_PROFILE, np.empty((0, 0)))


class PairBatch(NamedTuple):
    """Pairs of a `first` and a `second` class, of at most `size` points."""

    first: Indices
    second: Indices
    size: int
    work_ns: float
    #: The positions, among the stored points, of the rows and columns of its tile. It has none if it computes its rows.
    rows: range = range(0)
    columns: range = range(0)


class _ClassRun(NamedTuple):
    """Consecutive stored classes, and the positions of their points among all that are stored."""

    classes: list[int]
    positions: range


class PairBatches:
    """The batches for an evaluator whose points are sorted by class. Only the listed `classes` take part.

    Each pair will be solved `n_solves` times in one visit, as for calibration, and visited `n_visits` times, as along a
    path. Up to `held_bytes` of tiles are kept from one visit to the next. At least `support_share` of a pair's
    points are expected to have a coefficient at some time in its solve.
    """

    def __init__(
        self,
        evaluator: KernelEvaluator,
        class_starts: Indices,
        classes: list[int],
        workers: Workers,
        *,
        n_solves: int = 1,
        n_visits: int = 1,
        held_bytes: float = 0.0,
        support_share: float = 0.0,
    ) -> None:
        self._evaluator = evaluator
        self._class_starts = class_starts
        self._sizes: list[int] = (class_starts[1:] - class_starts[:-1]).tolist()
        self._n_classes = len(classes)
        self._workers = workers
        self._memory = workers.memory + _SPARE_BYTES
        self._n_solves = n_solves
        self._n_visits = n_visits
        # A cheap value takes longer to store than to compute, however many are read.
        self._support_share = support_share if evaluator.ns_per_value >= MIRRORING_NS else 0.0
        self._max_computed = min(_MAX_COMPUTED, evaluator.row_cache_limit(), int(math.sqrt(self._memory / 8)))
        self._run_points = _RUN_POINTS if evaluator.ns_per_value < MIRRORING_NS else _COSTLY_RUN_POINTS
        self._all_points = np.arange(class_starts[-1])
        self._diagonal = evaluator.diagonal(self._all_points)
        self._layout = np.zeros((len(self._sizes), 3), np.intp)
        self._within = np.empty(0)
        self._stored_points = self._all_points
        self._point_set = _NO_POINTS
        self._tiles: dict[tuple[range, range], Vector] = {}

        self.batches: list[PairBatch] = []
        stored: list[int] = []
        # Rows are cached in float32, and the block of a pair stands for its transpose.
        if evaluator.symmetric and 1e-12 < np.abs(self._diagonal).max() < 1e18:
            stored = self._classes_to_store(classes, held_bytes)
            self.batches += self._store(stored)
            self.batches += self._computed_batches(classes, set(stored))
        self.batches.sort(key=lambda batch: -batch.work_ns)
        self._holds_tiles = self._whole_bytes(stored) <= held_bytes

    def run(self, task: Callable[[PairBatch], None]) -> None:
        """Run a task on each batch, in threads if that repays them."""
        self._map(task, self.batches, self._n_solves * sum(batch.work_ns for batch in self.batches))

    @contextlib.contextmanager
    def kernels(self, batch: PairBatch) -> Iterator[PairKernels]:
        """The source of a batch's values. Its memory, and that of a solver, is reserved meanwhile."""
        rows = batch.rows
        columns = batch.columns
        n_bytes = _pair_bytes(batch.size) + 8 * len(rows) * len(columns)
        share = n_bytes / max(self._memory - self._within.nbytes, n_bytes)
        with self._workers.reserve(int(share * self._workers.memory)):
            profile, points = _NO_POINTS if rows else self._point_set
            yield PairKernels(
                class_starts=self._class_starts,
                diagonal=self._diagonal,
                profile=profile,
                points=points,
                within=self._within,
                layout=self._layout,
                between=self._tile(batch),
                top=rows.start,
                left=columns.start,
                stride=len(columns),
            )

    def _map(self, task: Callable[[Item], None], items: Sequence[Item], work_ns: float) -> None:
        if work_ns > _THREADS_NS:
            self._workers.map(task, items)
        else:
            for item in items:
                task(item)

    # Models of the time that a pair takes in each way. Its support vectors grow about as the root of its points.

    def _touched_values(self, size: int) -> float:
        return min(max(5 * math.sqrt(size), self._support_share * size), size) * size

    def _stored_ns(self, n_first: int, n_second: int) -> float:
        ns_per_value = self._evaluator.ns_per_value
        own_values = (n_first**2 + n_second**2) / (self._n_classes - 1) / (1 if ns_per_value < MIRRORING_NS else 2)
        return ns_per_value * (n_first * n_second + own_values)

    def _computed_ns(self, size: int) -> float:
        return 1.55 * self._evaluator.ns_per_value * self._touched_values(size)

    def _is_best_stored(self, n_first: int, n_second: int, *, is_held: bool) -> bool:
        size = n_first + n_second
        touched = self._touched_values(size)
        stored_ns = self._stored_ns(n_first, n_second) / (self._n_visits if is_held else 1) + 0.6 * touched
        if size <= self._max_computed:
            return stored_ns < self._computed_ns(size) * math.sqrt(self._n_solves)
        own_ns = 2.2 * self._evaluator.ns_per_value * touched + _SOLVER_NS
        return stored_ns < own_ns * self._n_solves

    # Stored values.

    def _whole_bytes(self, classes: list[int]) -> int:
        """The bytes of all the blocks and tiles of these classes."""
        sizes = [self._sizes[label] for label in classes]
        return 4 * (sum(sizes) ** 2 + sum(size * max(size, _RUN_POINTS) for size in sizes))

    def _classes_to_store(self, classes: list[int], held_bytes: float) -> list[int]:
        """The smallest classes, up to one whose pair with the next smaller would not gain or would not fit."""
        by_size = sorted(classes, key=self._sizes.__getitem__)
        sizes = [self._sizes[label] for label in by_size]
        is_held = self._whole_bytes(classes) <= held_bytes
        within_bytes = 8 * sizes[0] * max(sizes[0], _RUN_POINTS)
        n_stored = 1
        for smaller, size in itertools.pairwise(sizes):
            within_bytes += 8 * size * max(size, _RUN_POINTS)
            fits = within_bytes + 8 * smaller * size + _pair_bytes(smaller + size) <= self._memory
            if not (fits and smaller + size <= _MAX_STORED and self._is_best_stored(smaller, size, is_held=is_held)):
                break
            n_stored += 1
        return sorted(by_size[:n_stored]) if n_stored > 1 else []

    def _store(self, classes: list[int]) -> list[PairBatch]:
        """Compute the block of each run of these classes with itself, and return the batches of all their pairs."""
        if not classes:
            return []
        starts = self._class_starts
        if len(classes) < len(self._sizes):
            self._stored_points = np.concatenate([np.arange(starts[label], starts[label + 1]) for label in classes])
        runs = self._runs(classes)
        corners = [0, *itertools.accumulate(len(run.positions) ** 2 for run in runs)]
        self._within = np.empty(corners[-1])
        for run, corner in zip(runs, corners, strict=False):
            stride = len(run.positions)
            offset = 0
            for label in run.classes:
                self._layout[label] = corner + offset * (stride + 1), stride, run.positions.start + offset
                offset += self._sizes[label]

        def fill_run(k: int) -> None:
            points = self._points_at(runs[k].positions)
            out = self._within[corners[k] : corners[k + 1]].reshape(len(points), len(points))
            fill_square(self._evaluator, points, out, self._workers)

        largest_first = sorted(range(len(runs)), key=lambda k: -len(runs[k].positions))
        self._map(fill_run, largest_first, self._evaluator.ns_per_value * len(self._within))

        batches = [self._tile_batch(run, [run]) for run in runs if len(run.classes) > 1]
        for k, run in enumerate(runs):
            batches += [self._tile_batch(run, others) for others in _side_by_side(run, runs[k + 1 :])]
        return batches

    def _runs(self, classes: list[int]) -> list[_ClassRun]:
        runs = [_ClassRun([], range(0))]
        for label in classes:
            members, positions = runs[-1]
            size = self._sizes[label]
            if members and (len(positions) + size > self._run_points or len(members) == _RUN_CLASSES):
                runs.append(_ClassRun([label], range(positions.stop, positions.stop + size)))
            else:
                runs[-1] = _ClassRun([*members, label], range(positions.start, positions.stop + size))
        return runs

    def _tile_batch(self, run: _ClassRun, others: list[_ClassRun]) -> PairBatch:
        other_classes = [label for other in others for label in other.classes]
        columns = range(others[0].positions.start, others[-1].positions.stop)
        first = np.array(run.classes)
        second = np.array(other_classes)
        of_first, of_second = (first[:, None] < second).nonzero()
        size = sum(max(self._sizes[label] for label in side) for side in (run.classes, other_classes))
        work_ns = (self._evaluator.ns_per_value + 8) * len(run.positions) * len(columns) + 3e3 * len(of_first)
        return PairBatch(first[of_first], second[of_second], size, work_ns, run.positions, columns)

    def _points_at(self, positions: range) -> Indices:
        return self._stored_points[positions.start : positions.stop]

    def _tile(self, batch: PairBatch) -> Vector:
        if batch.rows == batch.columns:
            return self._within[self._layout[batch.first[0], 0] :]
        key = batch.rows, batch.columns
        tile = self._tiles.get(key)
        if tile is None:
            rows, columns = map(self._points_at, key)
            tile = block(self._evaluator, rows, columns, self._workers).reshape(-1)
            if self._holds_tiles:
                self._tiles[key] = tile
        return tile

    # Computed rows.

    def _computed_batches(self, classes: list[int], stored: set[int]) -> Iterator[PairBatch]:
        """Yield batches of the other pairs that are small enough, and that have no far point."""
        sizes = self._sizes
        others = [label for label in classes if label not in stored]
        pairs = [
            (sizes[first] + sizes[second], min(first, second), max(first, second))
            for first, second in itertools.chain(itertools.combinations(others, 2), itertools.product(others, stored))
            if sizes[first] + sizes[second] <= self._max_computed
        ]
        if not pairs:
            return
        self._point_set = self._evaluator.point_set(self._all_points, np.float64)
        far_points = (~self._point_set.are_near()).nonzero()[0]
        far = set((self._class_starts.searchsorted(far_points, side="right") - 1).tolist())
        waiting = sorted(pair for pair in pairs if far.isdisjoint(pair[1:]))
        while waiting:
            size = waiting[-1][0]
            count = min(1 + int(_BATCH_NS / self._computed_ns(size)), len(waiting))
            _, first, second = np.array(waiting[-count:]).T.copy()
            del waiting[-count:]
            yield PairBatch(first, second, size, count * self._computed_ns(size))


def _side_by_side(run: _ClassRun, others: list[_ClassRun]) -> Iterator[list[_ClassRun]]:
    """Yield the later runs in groups that make one tile with this run."""
    group: list[_ClassRun] = []
    n_columns = 0
    for other in others:
        n_columns += len(other.positions)
        if group and (len(group) == _TILE_RUNS or len(run.positions) * n_columns > _TILE_ENTRIES):
            yield group
            group = []
            n_columns = len(other.positions)
        group.append(other)
    if group:
        yield group


def _pair_bytes(size: int) -> int:
    """The bytes of a pair's cached rows, and of the solver's copies of some."""
    return 4 * size**2 + min(18 * size**2, 2 * 10**7)
